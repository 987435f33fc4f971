package replication_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

func TestInstallAndStopQueueNobody(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.Postgres(t), dbtest.SQLite(t)
	makeOrders(t, source, 3)
	r := between(t, source, target, replication.Config{})
	for i, command := range []func(context.Context) error{r.Once, func(ctx context.Context) error { return r.Stop(ctx, stopAll) }} {
		long := begin(t, source, `UPDATE orders SET amount = amount + 1 WHERE id = 1`)
		done := make(chan error, 1)
		go func() { done <- command(ctx) }()

		// A write follows each of our tries for the lock; one that queued behind us for good would time out.
		tries := map[string]bool{}
		eventually(t, "two tries for the lock", func() bool {
			for _, try := range source.Strings(t, `SELECT virtualtransaction FROM pg_locks WHERE relation = 'orders'::regclass AND NOT granted
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`) {
				tries[try] = true
				source.Exec(t, `BEGIN; SET LOCAL lock_timeout = '5s'; UPDATE orders SET amount = amount + 1 WHERE id = 2; COMMIT`)
			}
			return len(tries) >= 2
		})
		_, err := long.Exec(`UPDATE orders SET amount = amount + 1 WHERE id = 3`)
		require.NoError(t, err)
		require.NoError(t, long.Commit())
		require.NoError(t, <-done)
		if i == 0 {
			dbtest.RequireEqual(t, source, target)
		}
	}
	require.Empty(t, ownObjects(t, source))
}

func TestPublicationForAllTablesIsNeverHalted(t *testing.T) {
	t.Parallel()
	for _, side := range []string{"source", "target"} {
		t.Run(side, func(t *testing.T) {
			t.Parallel()
			ctx, cluster := bounded(t), pgtest.Start(t, "wal_level=logical", "fsync=off")
			source, target, subscriber := dbtest.Open(t, cluster.URL(t)), dbtest.Open(t, cluster.URL(t)), dbtest.Open(t, cluster.URL(t))
			for _, db := range []*dbtest.DB{source, target, subscriber} {
				db.Exec(t, `CREATE TABLE t (id int PRIMARY KEY)`)
			}
			publisher := map[string]*dbtest.DB{"source": source, "target": target}[side]
			subscribe(t, publisher, subscriber, "FOR ALL TABLES")

			err := between(t, source, target, replication.Config{}).Once(ctx)
			require.ErrorContains(t, err, "FOR ALL TABLES")
			require.Empty(t, ownObjects(t, source))
			require.Empty(t, ownObjects(t, target))
			message := err.Error()
			subscriber.Exec(t, message[strings.Index(message, "CREATE SCHEMA"):strings.LastIndex(message, ";")])

			sink := postgres.New(pgtest.Pool(t, target.URL))
			sink.AllowPublished = true
			r := newReplicator(t, source.Engine, sink, replication.Config{AllowPublished: true})
			source.Exec(t, `INSERT INTO t VALUES (1)`)
			require.NoError(t, r.Once(ctx))
			source.Exec(t, `UPDATE t SET id = 2`)
			require.NoError(t, r.Reload(ctx))
			require.NoError(t, r.Once(ctx))
			source.Exec(t, `UPDATE t SET id = 3`)
			require.NoError(t, r.Stop(ctx, stopAll))
			eventually(t, "the subscriber has the last change", func() bool { return subscriber.Int(t, `SELECT count(*) FROM t WHERE id = 3`) == 1 })
		})
	}
}

func TestMigrationDuringALargeBatch(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.Postgres(t), dbtest.Postgres(t)
	source.Exec(t, `CREATE TABLE a (id int PRIMARY KEY, v text); CREATE TABLE b (LIKE a INCLUDING ALL)`)
	require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
	source.Exec(t, `INSERT INTO a SELECT n, repeat('x', 10000) FROM generate_series(1, 3000) n; INSERT INTO b VALUES (1)`)

	// The target stalls in the middle of reading a. The migration takes b, and then needs a.
	blocker := begin(t, target, `INSERT INTO a VALUES (1)`)
	r := between(t, source, target, replication.Config{})
	replicate(t, r)
	eventually(t, "the batch is stalled", func() bool {
		return target.Int(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'`) > 0
	})
	require.NoError(t, begin(t, source, `ALTER TABLE b ADD x int; ALTER TABLE a ADD y int`).Commit())
	require.NoError(t, blocker.Rollback())
	require.NoError(t, r.Wait(ctx))
	dbtest.RequireEqual(t, source, target)
}

func TestSerializableWritersNeverFail(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.Postgres(t), dbtest.Postgres(t)
	const writers = 3
	for i := range writers {
		source.Exec(t, fmt.Sprintf(`CREATE TABLE t%d (id int PRIMARY KEY, n int); INSERT INTO t%[1]d VALUES (1, 0)`, i))
	}
	app := dbtest.Open(t, withParameter(source.URL, "default_transaction_isolation=serializable"))
	r := between(t, app, target, replication.Config{})
	replicate(t, r)
	require.NoError(t, r.Wait(ctx))

	// Each writer has its own table, so only we could make two of them conflict.
	var group sync.WaitGroup
	for i := range writers {
		group.Go(func() {
			for range 200 {
				_, err := app.SQL.ExecContext(ctx, fmt.Sprintf(`BEGIN; SELECT sum(n) FROM t%d; UPDATE t%[1]d SET n = n + 1; COMMIT`, i))
				assert.NoError(t, err)
			}
		})
	}
	group.Wait()
	require.NoError(t, r.Wait(ctx))
	dbtest.RequireEqual(t, source, target)
}

func TestTableThatIsTruncatedAllTheTimeStarvesNoBatch(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.Postgres(t), dbtest.SQLite(t)
	makeOrders(t, source, 3)
	source.Exec(t, `CREATE TABLE scratch (id int PRIMARY KEY)`)
	require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))

	const refill = `TRUNCATE scratch; INSERT INTO scratch VALUES (1)`
	source.Exec(t, `DELETE FROM orders WHERE id = 1; `+refill)
	slow := enginetest.Inject(target.Engine, enginetest.Hooks{After: func(_ context.Context, call enginetest.Call) error {
		if call.Op == enginetest.OpMerge && call.Table.Name == "orders" {
			source.Exec(t, refill)
		}
		return nil
	}})
	require.NoError(t, newReplicator(t, source.Engine, slow, replication.Config{Patience: time.Millisecond}).Once(ctx))
	dbtest.RequireEqual(t, source, target)
}
