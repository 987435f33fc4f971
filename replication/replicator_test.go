package replication_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/trigger"
)

func TestLoadCopiesOnceAndLeavesTheSourceAlone(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 500)
		source.Exec(t, `CREATE TABLE empty (a integer); CREATE TABLE keyless (a integer); INSERT INTO keyless VALUES (1), (1), (NULL)`)
		var notes []string
		r := between(t, source, target, replication.Config{ChunkRows: 100, Progress: func(p replication.Progress) {
			if p.Note != "" {
				notes = append(notes, p.Table.Name+": "+p.Note)
			}
		}})

		require.NoError(t, r.Load(ctx))
		dbtest.RequireEqual(t, source, target)
		require.Empty(t, ownObjects(t, source))
		status := statusOf(t, r, "orders")
		require.Equal(t, replication.Loaded, status.State)
		require.EqualValues(t, 500, status.RowsLoaded)
		require.Greater(t, status.TotalChunks, 2)

		target.Exec(t, `DELETE FROM orders WHERE id = 1`)
		require.NoError(t, r.Load(ctx))
		require.Contains(t, notes, "orders: already loaded; nothing to do")
		require.EqualValues(t, 499, target.Int(t, `SELECT count(*) FROM orders`))

		require.ErrorIs(t, r.Once(ctx), replication.ErrUsersTable, "replication trusts no plain load")
		require.Empty(t, ownObjects(t, source))

		require.NoError(t, between(t, source, target, replication.Config{Replace: true}).Load(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}

func TestReplicateFollowsUntilStop(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 300)
		r := between(t, source, target, replication.Config{ChunkRows: 100})
		ended := make(chan error, 1)
		go func() { ended <- r.Replicate(ctx) }()

		require.NoError(t, r.Wait(ctx))
		dbtest.RequireEqual(t, source, target)
		source.Exec(t, `INSERT INTO orders VALUES (1000, 'eu', 1, NULL); UPDATE orders SET id = -id WHERE id < 5;
			UPDATE orders SET amount = 0 WHERE id > 290; DELETE FROM orders WHERE id = 100`)
		require.NoError(t, r.Wait(ctx))
		dbtest.RequireEqual(t, source, target)
		require.Equal(t, replication.Replicating, statusOf(t, r, "orders").State)

		source.Exec(t, `DELETE FROM orders WHERE id > 200`)
		other := between(t, source, target, replication.Config{})
		require.NoError(t, other.Stop(ctx, replication.StopOptions{All: true}))
		require.NoError(t, <-ended)
		dbtest.RequireEqual(t, source, target)
		require.Empty(t, ownObjects(t, source))

		target.Exec(t, `INSERT INTO orders VALUES (2000, 'mine', 1, NULL)`)
		require.ErrorIs(t, r.Replicate(ctx), replication.ErrUsersTable)
		require.EqualValues(t, 1, target.Int(t, `SELECT count(*) FROM orders WHERE id = 2000`))
		require.Empty(t, ownObjects(t, source))
	})
}

func TestLifecycle(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 50)
		source.Exec(t, `CREATE TABLE notes (id integer PRIMARY KEY)`)
		r := between(t, source, target, replication.Config{})
		require.NoError(t, r.Once(ctx))

		require.NoError(t, r.Suspend(ctx, "orders"))
		source.Exec(t, `DELETE FROM orders WHERE id <= 10; INSERT INTO notes VALUES (1)`)
		require.ErrorIs(t, r.Once(ctx), replication.ErrSuspended)
		dbtest.RequireEqual(t, source, target, "notes")
		require.EqualValues(t, 50, target.Int(t, `SELECT count(*) FROM orders`))
		status := statusOf(t, r, "orders")
		require.Equal(t, replication.Suspended, status.State)
		require.EqualValues(t, 10, status.Backlog)
		require.Positive(t, status.Latency)

		// A row that only the target has shows whether the table was loaded again.
		target.Exec(t, `INSERT INTO orders VALUES (777, 'stray', 0, NULL)`)
		require.NoError(t, r.Resume(ctx, "orders"))
		require.NoError(t, r.Once(ctx))
		require.EqualValues(t, 41, target.Int(t, `SELECT count(*) FROM orders`))

		require.NoError(t, r.Reload(ctx, "orders"))
		require.NoError(t, r.Once(ctx))
		dbtest.RequireEqual(t, source, target)

		require.ErrorContains(t, r.Suspend(ctx, "ordres"), `did you mean "orders"?`)
		require.NoError(t, r.Stop(ctx, replication.StopOptions{Tables: []string{"orders"}}))
		source.Exec(t, `DELETE FROM orders; INSERT INTO notes VALUES (2)`)
		require.NoError(t, r.Once(ctx))
		dbtest.RequireEqual(t, source, target, "notes")
		require.EqualValues(t, 40, target.Int(t, `SELECT count(*) FROM orders`))
	})
}

func TestTheLongWay(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 400)
		src, dst := source.Engine, target.Engine
		orders, err := src.Describe(ctx, "orders")
		require.NoError(t, err)
		log, err := trigger.Capture{Source: src}.Install(ctx, "reporting", orders)
		require.NoError(t, err)
		plan, err := accessplan.AccessPlanner{Source: src, ChunkRows: 100}.Plan(ctx, orders)
		require.NoError(t, err)

		// Keys move from an unread chunk into a finished one and back, and every chunk is delivered twice.
		loader := replication.Loader{Source: src, Sink: dst, Log: log}
		loader.Dispatch = func(ctx context.Context, chunks []replication.Chunk) error {
			require.Greater(t, len(chunks), 2)
			for i, chunk := range chunks {
				require.NoError(t, loader.LoadChunk(ctx, chunk))
				require.NoError(t, loader.LoadChunk(ctx, chunk))
				if i == 0 {
					source.Exec(t, `UPDATE orders SET id = -1 WHERE id = 400; UPDATE orders SET id = 500 WHERE id = 1;
						UPDATE orders SET amount = 0 WHERE id = 2`)
				}
			}
			return nil
		}
		require.NoError(t, loader.Load(ctx, plan))
		dbtest.RequireEqual(t, source, target)

		source.Exec(t, `DELETE FROM orders WHERE region = 'eu'`)
		require.NoError(t, queue.Processor{Queue: log, Handler: replication.Applier{Source: src, Sink: dst}}.Step(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}

func TestReadingTypes(t *testing.T) {
	t.Parallel()
	for _, reading := range []accessplan.ReadingType{accessplan.Index("amount").Temporary(), accessplan.ClusterPointer{}} {
		t.Run(reading.Name(), func(t *testing.T) {
			t.Parallel()
			dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
				ctx := bounded(t)
				makeOrders(t, source, 400)
				config := replication.Config{ReadingType: reading, ChunkRows: 100}
				require.NoError(t, between(t, source, target, config).Load(ctx))
				dbtest.RequireEqual(t, source, target)
				require.Empty(t, ownObjects(t, source))

				source.Exec(t, `DELETE FROM orders WHERE id < 10`)
				config.Replace = true
				r := between(t, source, target, config)
				require.NoError(t, r.Once(ctx))
				dbtest.RequireEqual(t, source, target)
				require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true}))
				require.Empty(t, ownObjects(t, source))
			})
		})
	}
}

func TestBadInputChangesNothing(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 5)
		source.Exec(t, `CREATE TABLE notes (id integer PRIMARY KEY)`)
		target.Exec(t, `CREATE TABLE notes (id bigint); INSERT INTO notes VALUES (7)`)
		where := func(table, sql string) replication.PerTable {
			return replication.PerTable{table: {Rules: replication.Rules{Where: engine.Condition{SQL: sql}}}}
		}
		for want, config := range map[string]replication.Config{
			`did you mean "orders"?`: {Tables: []string{"ordres"}},
			"already holds rows":     {},
			"matches no table":       {Tables: []string{"orders"}, PerTable: where("order", "id > 1")},
			"nonesuch":               {Tables: []string{"orders"}, PerTable: where("orders", "nonesuch > 1")},
			"not one SQL expression": {Tables: []string{"orders"}, PerTable: where("orders", "true); DROP TABLE orders; --")},
		} {
			r := between(t, source, target, config)
			require.ErrorContains(t, r.Load(ctx), want)
			require.ErrorContains(t, r.Replicate(ctx), want)
		}
		itself := between(t, source, dbtest.Open(t, source.URL), replication.Config{Replace: true})
		require.ErrorContains(t, itself.Load(ctx), "its own target")
		require.ErrorContains(t, itself.Once(ctx), "its own target")

		require.Empty(t, ownObjects(t, source))
		require.Empty(t, ownObjects(t, target))
		require.Equal(t, []string{"7"}, target.Strings(t, `SELECT * FROM notes`))
		require.EqualValues(t, 5, source.Int(t, `SELECT count(*) FROM orders`))
	})
}
