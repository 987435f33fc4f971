package replication_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/replication"
)

// backUp copies a database as it is now, and returns a function that puts the copy back in its place.
func backUp(t *testing.T, db *dbtest.DB) (restore func()) {
	t.Helper()
	file := t.TempDir() + "/backup"
	if db.Dialect == engine.Postgres {
		run := func(program string, args ...string) {
			out, err := exec.Command(pgtest.Program(t, program), append(args, "-d", db.URL)...).CombinedOutput()
			require.NoError(t, err, "%s", out)
		}
		run("pg_dump", "-f", file)
		return func() {
			db.Exec(t, `DROP SCHEMA IF EXISTS tablerelay CASCADE; DROP SCHEMA public CASCADE; CREATE SCHEMA public`)
			run("psql", "-q", "-v", "ON_ERROR_STOP=1", "-f", file)
		}
	}
	db.Exec(t, `VACUUM INTO $1`, file)
	return func() {
		path := strings.TrimPrefix(db.URL, "sqlite:")
		for _, suffix := range []string{"", "-wal", "-shm"} {
			require.NoError(t, os.RemoveAll(path+suffix))
		}
		require.NoError(t, os.Rename(file, path))
		*db = *dbtest.Open(t, db.URL)
	}
}

func TestRestoredSourceStopsReplication(t *testing.T) {
	t.Parallel()
	for _, backup := range []string{"before capture", "with capture"} {
		t.Run(backup, func(t *testing.T) {
			t.Parallel()
			dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
				ctx := bounded(t)
				makeOrders(t, source, 5)
				restore := backUp(t, source)
				require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
				if backup == "with capture" {
					restore = backUp(t, source)
				}
				source.Exec(t, `INSERT INTO orders VALUES (6, 'only good copy', 0, NULL)`)
				require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))

				restore()
				source.Exec(t, `DELETE FROM orders WHERE id = 1`)
				r := between(t, source, target, replication.Config{Replace: true})
				require.ErrorIs(t, r.Replicate(ctx), queue.ErrRestored)
				require.ErrorIs(t, r.Once(ctx), queue.ErrRestored)
				require.Error(t, r.Reload(ctx))
				require.Error(t, r.Stop(ctx, stopAll))
				require.EqualValues(t, 6, target.Int(t, `SELECT count(*) FROM orders`))

				// The way out that the error names.
				require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true, Abandon: true}))
				require.EqualValues(t, 6, target.Int(t, `SELECT count(*) FROM orders`))
				require.Empty(t, ownObjects(t, source))
				require.NoError(t, r.Once(ctx))
				dbtest.RequireEqual(t, source, target)
			})
		})
	}
}

func TestSourceRestoredUnderARunningReplicator(t *testing.T) {
	t.Parallel()
	ctx, cluster, target := bounded(t), pgtest.Start(t), dbtest.SQLite(t)
	source := dbtest.Open(t, cluster.URL(t))
	source.SQL.SetMaxIdleConns(0)
	makeOrders(t, source, 5)
	r := between(t, source, target, replication.Config{})
	ended := make(chan error, 1)
	go func() { ended <- r.Replicate(ctx) }()
	require.NoError(t, r.Wait(ctx))

	// A physical backup keeps the system identifier, the OIDs and the transaction ids.
	data, backup := cluster.Server.DataDir(), cluster.Server.DataDir()+".backup"
	cluster.Server.Shutdown()
	require.NoError(t, exec.Command("cp", "-a", data, backup).Run())
	cluster.Restart(t)
	source.Exec(t, `INSERT INTO orders VALUES (6, 'only good copy')`)
	require.NoError(t, r.Wait(ctx))
	cluster.Server.Shutdown()
	require.NoError(t, errors.Join(os.RemoveAll(data), os.Rename(backup, data)))
	cluster.Restart(t)
	for range 50 {
		source.Exec(t, `UPDATE orders SET amount = -1`)
	}

	require.ErrorIs(t, <-ended, queue.ErrRestored)
	require.EqualValues(t, 6, target.Int(t, `SELECT count(*) FROM orders WHERE coalesce(amount, 0) >= 0`))
}

func TestRestoredTargetIsReloaded(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 5)
		require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
		restore := backUp(t, target)
		for id := range 2 {
			source.Exec(t, `DELETE FROM orders WHERE id = $1`, id+1)
			require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
		}
		restore()
		require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}
