//go:build unix

package distributed_test

import (
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

type process struct {
	*rig
	cmd   *exec.Cmd
	stdin io.Closer
	said  *output
}

// spawn returns once a worker process is in the middle of a chunk.
func (r *rig) spawn(name string) *process {
	p := r.spawnAs(workerEnv, name)
	p.awaitSaid(midChunk)
	return p
}

func (r *rig) spawnAs(variable, name string) *process {
	p := &process{rig: r, cmd: exec.CommandContext(r.Context(), os.Args[0], r.source.URL, r.target.URL), said: &output{}}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(os.Environ(), variable+"="+name), p.said, p.said
	var err error
	p.stdin, err = p.cmd.StdinPipe()
	require.NoError(r, err)
	require.NoError(r, p.cmd.Start())
	r.Cleanup(func() {
		if _ = p.cmd.Wait(); r.Failed() {
			r.Logf("%s:\n%s", name, p.said)
		}
	})
	return p
}

func (p *process) awaitSaid(text string) {
	p.await(text, func() bool { return strings.Contains(p.said.String(), text) })
}

func (p *process) signal(s os.Signal) { require.NoError(p, p.cmd.Process.Signal(s)) }

func (p *process) goOn() { require.NoError(p, p.stdin.Close()) }

func (p *process) thaw() {
	p.goOn()
	p.signal(syscall.SIGCONT)
	p.awaitSaid(afterward)
}

// leave returns once the worker has finished what it was doing.
func (p *process) leave() {
	p.signal(os.Interrupt)
	require.NoError(p, p.cmd.Wait())
}

func (r *rig) openTransactions(db *dbtest.DB) int64 {
	return db.Int(r, `SELECT count(*) FROM pg_stat_activity
		WHERE datname = current_database() AND application_name LIKE 'tablerelay\_% job %' AND xact_start IS NOT NULL`)
}

func (r *rig) write(ctx context.Context) error {
	for i := 1; ctx.Err() == nil; i++ {
		// A statement is not cancelled, so that none commits after the writer has stopped.
		_, err := r.source.SQL.ExecContext(context.WithoutCancel(ctx), `
			WITH changed AS (UPDATE orders SET n = n + 1, note = note || 'x' WHERE id = $1::int * 7919 % 3000 * 2),
			removed AS (DELETE FROM orders WHERE id = $1::int * 4001 % 3000 * 2 + 1)
			INSERT INTO orders VALUES (100000 + $1::int, 0, 'new')`, i)
		if err != nil {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}

func TestKilledAndFrozenWorkers(t *testing.T) {
	for _, thawed := range []string{"during the load", "after the load"} {
		t.Run("thawed "+thawed, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 6000, "orders").withRules(replication.Rules{Convert: keepRow})
			r.takeover = time.Second
			writer, load := r.start(r.write), r.start(r.replicator().Once)

			killed, frozen := r.spawn("killed"), r.spawn("frozen")
			killed.signal(syscall.SIGKILL)
			frozen.signal(syscall.SIGSTOP)
			r.awaitLog("worker=killed")
			r.awaitLog("worker=frozen")
			require.Positive(t, r.openTransactions(r.target))
			require.Positive(t, r.openTransactions(r.source))

			// It starts on a chunk that was taken over.
			steady := r.spawn("steady")
			if thawed == "during the load" {
				frozen.thaw()
			}
			steady.goOn()
			require.NoError(t, load.wait())
			if thawed == "after the load" {
				assert.Zero(t, r.openTransactions(r.source), "the frozen worker holds back the source's vacuum")
				assert.Equal(t, []string{"steady"}, keys(r.chunksByWorker()))
				frozen.thaw()
			}
			frozen.leave()
			steady.leave()

			require.NoError(t, writer.stop())
			require.NoError(t, r.replicator().Once(t.Context()))
			dbtest.RequireEqual(t, r.source, r.target, "orders")
			assert.Positive(t, r.target.Int(t, `SELECT count(*) FROM orders WHERE n > 0`))
			assert.NotContains(t, r.chunksByWorker(), "killed")
			assert.Zero(t, r.jobs("true"))
		})
	}
}

func TestFrozenWorkerGivesWay(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2000, "orders").withRules(replication.Rules{Convert: keepRow})
	r.takeover = time.Second
	load := r.start(r.replicator().Load)
	frozen := r.spawn("frozen")
	frozen.signal(syscall.SIGSTOP)

	// Nobody else has a chunk, so only the end of the frozen transactions lets these through.
	r.source.Exec(t, `BEGIN; SET LOCAL lock_timeout = '60s'; LOCK orders; COMMIT`)
	r.target.Exec(t, `BEGIN; SET LOCAL lock_timeout = '60s'; LOCK orders; COMMIT`)

	r.startWorker("steady")
	require.NoError(t, load.wait())
	frozen.thaw()
	frozen.leave()
	dbtest.RequireEqual(t, r.source, r.target, "orders")
}

// A worker is frozen in the middle of a chunk as well, and holds its locks while the next coordinator starts.
func TestKilledCoordinatorResumes(t *testing.T) {
	for command, work := range commands {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 3000, "orders").withRules(replication.Rules{Convert: keepRow})
			r.takeover = time.Second
			killed := r.spawnAs(coordinatorEnv, command)
			frozen := r.spawn("frozen")
			frozen.signal(syscall.SIGSTOP)
			r.startWorker("steady")
			r.await("the other chunks", func() bool { return r.jobs("true") == 1 })
			killed.signal(syscall.SIGKILL)
			r.await("the end of its lock", func() bool {
				return r.target.Int(t, `SELECT count(*) FROM pg_locks l JOIN pg_stat_activity a USING (pid)
					WHERE a.datname = current_database() AND l.locktype = 'advisory' AND a.application_name = ''`) == 0
			})
			r.source.Exec(t, `UPDATE orders SET n = 1 WHERE id % 100 = 0`)

			next := r.replicator()
			require.NoError(t, r.start(func(ctx context.Context) error { return work(next, ctx) }).wait())
			frozen.thaw()
			frozen.leave()
			dbtest.RequireEqual(t, r.source, r.target, "orders")
			assert.Zero(t, r.jobs("true"))
		})
	}
}
