package cli

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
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
