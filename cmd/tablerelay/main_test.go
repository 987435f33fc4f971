//go:build unix

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	longEnough = 3 * time.Minute
	lookEvery  = 20 * time.Millisecond
)

func TestBinary(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "tablerelay")
	mustRun(t, "go", "build", "-o", binary, ".")

	t.Run("killed under pgbench", func(t *testing.T) {
		dbtest.Each(t, func(t *testing.T, target *dbtest.DB) { testKills(t, binary, target) })
	})
	t.Run("the manual's cutover", func(t *testing.T) { testCutover(t, binary) })
	t.Run("signals", func(t *testing.T) { testSignals(t, binary) })
}

func mustRun(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	require.NoError(t, err, "%v\n%s%s", args, stdout, &stderr)
	return stdout
}

// process runs in the background until it is killed, at the latest by the test's end.
type process struct {
	*exec.Cmd
	output bytes.Buffer
	ended  chan struct{}
}

func start(t *testing.T, program string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), program, args...), ended: make(chan struct{})}
	p.Stdout, p.Stderr = &p.output, &p.output
	require.NoError(t, p.Start())
	go func() {
		defer close(p.ended)
		_ = p.Wait() // it is meant to be killed
	}()
	t.Cleanup(func() { <-p.ended })
	return p
}

func (p *process) requireRunning(t *testing.T) {
	t.Helper()
	select {
	case <-p.ended:
		require.FailNow(t, "it ended by itself", "%v\n%s", p.Args, &p.output)
	default:
	}
}

func (p *process) kill(t *testing.T) {
	t.Helper()
	p.requireRunning(t)
	require.NoError(t, p.Process.Kill())
	<-p.ended
}

// Every pgbench transaction adds one amount to an account, a teller, a branch and the history.
const sums = `SELECT (SELECT sum(abalance) FROM pgbench_accounts), (SELECT sum(tbalance) FROM pgbench_tellers),
	(SELECT sum(bbalance) FROM pgbench_branches), (SELECT coalesce(sum(delta), 0) FROM pgbench_history)`

func testKills(t *testing.T, binary string, target *dbtest.DB) {
	source, pgbench := dbtest.Postgres(t), pgtest.Program(t, "pgbench")
	mustRun(t, pgbench, "--initialize", "--quiet", "--scale=1", source.URL)
	source.Exec(t, `ALTER TABLE pgbench_history ADD id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY`)
	writers := start(t, pgbench, "--no-vacuum", "--client=3", "--rate=150", "--time=3600", source.URL)

	on := func(args ...string) []string {
		return slices.Concat(args, []string{"--source", source.URL, "--target", target.URL})
	}
	// killWhen runs replicate, and kills it once a look at the status says so.
	killWhen := func(due func(replication.Status) bool, args ...string) {
		t.Helper()
		replicator := start(t, binary, on(append([]string{"replicate", "--chunk-rows", "4000", "--workers", "2"}, args...)...)...)
		for deadline := time.Now().Add(longEnough); ; time.Sleep(lookEvery) {
			replicator.requireRunning(t)
			var statuses []replication.Status
			require.NoError(t, json.Unmarshal(mustRun(t, binary, on("status", "--json")...), &statuses))
			if due(statuses[0]) {
				replicator.kill(t)
				return
			}
			require.True(t, time.Now().Before(deadline), "no progress: %+v", statuses)
		}
	}

	// A limit on the rate keeps the load from finishing between two looks.
	slowly := filepath.Join(t.TempDir(), "slowly.yaml")
	require.NoError(t, os.WriteFile(slowly, []byte("rows-per-second: 10k"), 0o600))
	chunks := 0
	for range 3 {
		killWhen(func(s replication.Status) bool {
			i := slices.IndexFunc(s.Tables, func(table replication.TableStatus) bool { return table.Table.Name == "pgbench_accounts" })
			if i < 0 || s.Tables[i].Chunks <= chunks {
				return false
			}
			require.Equal(t, replication.Loading, s.Tables[i].State)
			chunks = s.Tables[i].Chunks
			return true
		}, "--config", slowly)
	}

	totals := map[string]bool{}
	for round := 1; round <= 4; round++ {
		killWhen(func(s replication.Status) bool {
			if slices.ContainsFunc(s.Tables, func(table replication.TableStatus) bool { return table.State != replication.Replicating }) {
				require.Empty(t, totals, "a table has ceased to replicate: %+v", s)
				return false
			}
			look := strings.Split(target.Strings(t, sums)[0], "|")
			require.Len(t, slices.Compact(slices.Clone(look)), 1, "the target shows part of a transaction: %v", look)
			totals[look[0]] = true
			return len(totals) >= 5*round
		})
	}

	writers.kill(t)
	require.Eventually(t, func() bool {
		return source.Int(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pgbench'`) == 0
	}, longEnough, lookEvery)
	mustRun(t, binary, on("replicate", "--once")...)
	dbtest.RequireEqual(t, source, target)
}

func testSignals(t *testing.T, binary string) {
	source, target := dbtest.SQLite(t), dbtest.SQLite(t)
	source.Exec(t, `CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)`)
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		replicator := exec.CommandContext(t.Context(), binary, "replicate", "--source", source.URL, "--target", target.URL)
		stderr, err := replicator.StderrPipe()
		require.NoError(t, err)
		require.NoError(t, replicator.Start())
		var said string
		for lines := bufio.NewScanner(stderr); lines.Scan(); said += lines.Text() + "\n" {
			if strings.HasPrefix(lines.Text(), "live:") {
				require.NoError(t, replicator.Process.Signal(signal))
			}
		}
		require.NoError(t, replicator.Wait(), said)
		assert.Contains(t, said, "run the same command to carry on")
	}

	var exit *exec.ExitError
	require.ErrorAs(t, exec.CommandContext(t.Context(), binary, "load").Run(), &exit)
	assert.Equal(t, 2, exit.ExitCode())
}
