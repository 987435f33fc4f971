package replication_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

// churnOrders updates, deletes, inserts and renumbers the orders from 21 to 60 until stop is called.
func churnOrders(t *testing.T, source *dbtest.DB) (stop func()) {
	statements := []string{
		`UPDATE orders SET amount = amount + 1 WHERE id = $1`,
		`DELETE FROM orders WHERE id = $1 OR -id = $1`,
		`INSERT INTO orders VALUES ($1, 'eu', 0, '') ON CONFLICT DO NOTHING`,
		`UPDATE orders SET id = -id WHERE id = $1 AND -id NOT IN (SELECT id FROM orders)`,
	}
	ctx, cancel := context.WithCancel(context.Background())
	var writer sync.WaitGroup
	writer.Go(func() {
		for pace := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-pace {
			_, err := source.SQL.ExecContext(context.Background(), statements[rand.N(len(statements))], 21+rand.N(40))
			assert.NoError(t, err)
		}
	})
	stop = func() {
		cancel()
		writer.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestVerifyBesideAWriterAndAReplicator(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 60)
		replicator := between(t, source, target, replication.Config{})
		replicate(t, replicator)
		require.NoError(t, replicator.Wait(ctx))
		stop := churnOrders(t, source)

		r := between(t, source, target, replication.Config{Limits: replication.Limits{Workers: 2}})
		for range 20 {
			require.GreaterOrEqual(t, requireHealthy(t, r).Tables[0].Rows, int64(20))
		}
		target.Exec(t, spoilOrders)
		requireRepairs(t, r, spoiltOrders...)

		stop()
		require.NoError(t, replicator.Wait(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}

func TestVerifyASuspendedTableWithABacklog(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 20)
		source.Exec(t, `CREATE TABLE other (id integer PRIMARY KEY)`)
		r := between(t, source, target, replication.Config{})
		require.NoError(t, r.Once(ctx))
		require.NoError(t, r.Suspend(ctx, "orders"))
		source.Exec(t, `UPDATE orders SET amount = 0 WHERE id = 1; DELETE FROM orders WHERE id = 2; UPDATE orders SET id = 30 WHERE id = 3;
			INSERT INTO orders VALUES (31, 'eu', 0, ''); INSERT INTO other VALUES (1)`)
		require.ErrorIs(t, r.Once(ctx), replication.ErrSuspended) // the head moves on without it
		orders := requireHealthy(t, r).Tables[0]
		assert.True(t, orders.Replicating)
		assert.Equal(t, []int64{17, 5}, []int64{orders.Rows, orders.Pending})

		const all = `SELECT id, region, amount FROM orders ORDER BY id`
		atItsPosition := target.Strings(t, all)
		target.Exec(t, spoilOrders)
		requireRepairs(t, r, spoiltOrders...)
		assert.Equal(t, atItsPosition, target.Strings(t, all))

		require.NoError(t, r.Resume(ctx))
		require.NoError(t, r.Once(ctx))
		dbtest.RequireEqual(t, source, target)

		require.NoError(t, r.Suspend(ctx))
		source.Exec(t, `ALTER TABLE orders ADD till integer`)
		reports, err := r.Verify(ctx, replication.VerifyOptions{})
		require.ErrorContains(t, err, "cannot be compared yet")
		assert.Len(t, reports[0].Tables, 1, "the other table is compared all the same")
	})
}

// The source and the copy both move on between the comparison and the repair, which must not put old rows back.
func TestRepairDoesNotUndoLaterChanges(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 20)
		replicator := between(t, source, target, replication.Config{})
		require.NoError(t, replicator.Once(ctx))
		target.Exec(t, `UPDATE orders SET amount = -1 WHERE id < 5; INSERT INTO orders VALUES (30, 'eu', -1, '')`)

		r := between(t, source, target, replication.Config{Limits: replication.Limits{Throttle: onCall(1, func() {
			source.Exec(t, `UPDATE orders SET amount = 1 WHERE id = 1; DELETE FROM orders WHERE id = 2; UPDATE orders SET id = 30 WHERE id = 20`)
			assert.NoError(t, replicator.Once(ctx))
			source.Exec(t, `UPDATE orders SET amount = 3 WHERE id = 3`)
		})}})
		assert.Len(t, findings(verify(t, r, repairing)), 5)
		assert.Equal(t, []string{"1|1", "3|-1", "4|40", "30|200"},
			target.Strings(t, `SELECT id, amount FROM orders WHERE id < 5 OR id > 19 ORDER BY id`), "row 3 is the next batch's")
		require.NoError(t, replicator.Once(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}

func TestRepairLetsAFailedTableGoOn(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, target *dbtest.DB) {
		ctx, source := bounded(t), dbtest.Postgres(t)
		makeOrders(t, source, 3)
		r := between(t, source, target, replication.Config{})
		require.NoError(t, r.Once(ctx))
		target.Exec(t, `INSERT INTO orders VALUES (4, 'stray', 0, '')`)
		source.Exec(t, `INSERT INTO orders VALUES (4, 'eu', 0, '')`)
		require.Error(t, r.Once(ctx))

		requireRepairs(t, r, "extra id=4")
		assert.NotEqual(t, replication.Failed, statusOf(t, r, "orders").State)
		require.NoError(t, r.Once(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}

func TestVerifyOnSmallPoolsAndThroughPgBouncer(t *testing.T) {
	t.Parallel()
	for name, reach := range map[string]func(t *testing.T, url string) string{
		"pool of one": func(_ *testing.T, url string) string { return withParameter(url, "pool_max_conns=1") },
		"pgbouncer":   func(t *testing.T, url string) string { return pgtest.Bouncer(t, url) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, target := dbtest.Postgres(t), dbtest.Postgres(t)
			makeOrders(t, source, 150)
			source.Exec(t, `ALTER TABLE orders ADD cost numeric DEFAULT 1.5`)
			require.NoError(t, between(t, source, target, replication.Config{}).Once(bounded(t)))
			source.Exec(t, `UPDATE orders SET amount = 0 WHERE id > 100`)
			target.Exec(t, spoilOrders)
			r := between(t, dbtest.Open(t, reach(t, source.URL)), dbtest.Open(t, reach(t, target.URL)), replication.Config{ChunkRows: 60})
			requireRepairs(t, r, spoiltOrders...)
		})
	}
}

// The tables after the first start at its snapshots, and are changed and replicated while it is being read.
func TestVerifyTablesThatChangeAfterTheirSnapshot(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		for _, table := range []string{"a", "b", "c", "d", "e"} {
			source.Exec(t, `CREATE TABLE `+table+` (id integer PRIMARY KEY, n integer, gone integer, note text);
				INSERT INTO `+table+` VALUES (1, 1, 1, 'x'), (2, 2, 2, 'y')`)
		}
		replicator := between(t, source, target, replication.Config{})
		require.NoError(t, replicator.Once(bounded(t)))
		source.Exec(t, `UPDATE b SET n = 10 WHERE id = 1`)
		target.Exec(t, `UPDATE d SET n = 0 WHERE id = 2`)

		change := sync.OnceValue(func() error {
			_, err := source.SQL.ExecContext(t.Context(), `UPDATE b SET n = n + 1; ALTER TABLE c DROP COLUMN gone; DELETE FROM e`)
			return errors.Join(err, replicator.Once(bounded(t)))
		})
		limits := replication.Limits{Throttle: func(context.Context) error { return change() }}
		requireRepairs(t, between(t, source, target, replication.Config{Limits: limits}), "different id=2 n")
		dbtest.RequireEqual(t, source, target, "a", "b", "d", "e")
	})
}
