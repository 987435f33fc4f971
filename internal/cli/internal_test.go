package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/config"
	"github.com/tablerelay/tablerelay/replication"
)

func TestBarsOfManyTables(t *testing.T) {
	const tables = 500
	var stdout, stderr bytes.Buffer
	c := newConsole(&stdout, &stderr, nil)
	c.terminal = true
	p := newProgress(c)
	all := func(news replication.Progress) {
		for i := range tables {
			news.Table, news.TotalRows = engine.Name{Name: fmt.Sprint("t", i)}, 10
			p.report(news)
		}
	}

	all(replication.Progress{State: replication.Loading})
	assert.Len(t, c.bars.shown, mostWaitingBars)
	all(replication.Progress{State: replication.Loading, Rows: 5, RowsPerSecond: 5, Left: time.Second})
	assert.Len(t, c.bars.shown, mostBars)
	assert.EqualValues(t, tables-mostBars, c.bars.more.Load())
	all(replication.Progress{State: replication.Loaded, Rows: 10, Note: "left out: its trigger"})
	all(replication.Progress{State: replication.Loaded, Rows: 10})
	assert.Empty(t, c.bars.shown)

	p.summarize("there")
	assert.Nil(t, c.bars)
	assert.Equal(t, tables, strings.Count(stderr.String(), ": loaded 10 rows"), "no line is lost with the bars")
	assert.Regexp(t, `^Loaded 500 tables, 5,000 rows, into there .*\n  t0, t1, .* and 495 more: left out: its trigger\n$`, stdout.String())
}

func TestAnInterruptedSummaryCountsUnfinishedTables(t *testing.T) {
	var stdout, stderr bytes.Buffer
	p := newProgress(newConsole(&stdout, &stderr, nil))
	p.report(replication.Progress{State: replication.Loading, TotalRows: 10})
	p.report(replication.Progress{State: replication.Loading, TotalRows: 10, Rows: 4})
	p.summarize("there")
	assert.Contains(t, stdout.String(), "Loaded 0 of 1 table, 4 rows so far, into there")
}

func TestTheManualNamesEveryCommandAndFlag(t *testing.T) {
	commands, err := os.ReadFile("../../docs/commands.md")
	require.NoError(t, err)
	configuration, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		name := strings.TrimPrefix(command.CommandPath(), "tablerelay ")
		assert.True(t, bytes.Contains(commands, []byte("`"+name)), "the command %s", name)
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			// The flags of compress are described as the file's keys.
			asKey := name == "compress" && bytes.Contains(configuration, []byte("`"+flag.Name+"`"))
			assert.True(t, asKey || regexp.MustCompile("--"+flag.Name+"[ `]").Match(commands), "%s --%s", name, flag.Name)
		})
		for _, sub := range command.Commands() {
			visit(sub)
		}
	}
	visit(new(app).rootCommand())
}

func TestTheFileFillsInTheFlagsOfADistributedLoad(t *testing.T) {
	filed := config.Distribution{Jobs: config.Database{Address: "postgres://h/jobs"}, JobsSchema: "river", Takeover: config.Duration(time.Minute)}
	fill := func(command *cobra.Command, args ...string) (values []string) {
		require.NoError(t, command.ParseFlags(args))
		require.NoError(t, distributeAsFiled(command.Flags(), filed))
		for _, name := range []string{"distributed", "jobs", "jobs-schema", "takeover"} {
			if flag := command.Flag(name); flag != nil {
				values = append(values, flag.Value.String())
			}
		}
		return values
	}
	a := new(app)
	assert.Equal(t, []string{"postgres://h/jobs", "river"}, fill(a.workerCommand()))
	assert.Equal(t, []string{"true", "postgres://h/jobs", "mine", "1m0s"}, fill(a.loadCommand(), "--distributed", "--jobs-schema", "mine"))
	filed.Distributed = true
	assert.Equal(t, []string{"true", "postgres://h/jobs", "river", "1m0s"}, fill(a.replicateCommand()))
	assert.Equal(t, []string{"false", "", ""}, fill(a.loadCommand(), "--distributed=false")[:3])
}

func TestDemoNoticesAWrongCopy(t *testing.T) {
	for _, damage := range []string{
		`UPDATE orders SET total_cents = 0 WHERE id = 3`,
		`UPDATE customers SET id = 99 WHERE id = 1`,
		`INSERT INTO customers VALUES (99, '', '', 0)`,
	} {
		source, err := newShop(t.Context(), filepath.Join(t.TempDir(), "a b#?.db"), 10)
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "copy.db")
		copied, err := newShop(t.Context(), path, 10)
		require.NoError(t, err)
		require.NoError(t, copied.transact(t.Context(), statement{sql: damage}))

		_, err = source.compare(t.Context(), path)
		assert.ErrorContains(t, err, "the copy is wrong", damage)
		require.NoError(t, source.Close())
		require.NoError(t, copied.Close())
	}
}
