package replication_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

func TestTargetsJoinLeaveAndGoAtTheirOwnPace(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 20)
		whole, flaky := dbtest.Postgres(t), dbtest.SQLite(t)
		r := between(t, source, whole, replication.Config{})
		replicate(t, r)
		first := r.Targets()[0]
		require.NoError(t, first.Wait(ctx))

		var down atomic.Bool
		outage := func(context.Context, enginetest.Call) error {
			if down.Load() {
				return engine.Passing(errors.New("down"))
			}
			return nil
		}
		config := withRules("orders", replication.Rules{Where: engine.Condition{SQL: "region = 'eu'"}})
		second, err := r.Join(enginetest.Inject(flaky.Engine, enginetest.Hooks{Before: outage}), config)
		require.NoError(t, err)
		require.NoError(t, r.Wait(ctx))
		sameRegion := func() {
			t.Helper()
			dbtest.RequireEqualQueries(t, source, `SELECT * FROM orders WHERE region = 'eu'`, flaky, `SELECT * FROM orders`)
		}
		sameRegion()

		down.Store(true)
		source.Exec(t, `DELETE FROM orders WHERE id < 5`)
		require.NoError(t, first.Wait(ctx))
		dbtest.RequireEqual(t, source, whole)
		down.Store(false)
		require.NoError(t, second.Wait(ctx))
		sameRegion()

		r.Leave(second)
		source.Exec(t, `DELETE FROM orders WHERE id < 9`)
		require.NoError(t, r.Wait(ctx))
		require.EqualValues(t, 8, flaky.Int(t, `SELECT count(*) FROM orders`))
		second, err = r.Join(flaky.Engine, config)
		require.NoError(t, err)
		require.NoError(t, second.Wait(ctx))
		sameRegion()

		require.NoError(t, second.Stop(ctx, replication.StopOptions{All: true}))
		source.Exec(t, `DELETE FROM orders WHERE id < 12`)
		require.NoError(t, first.Wait(ctx))
		dbtest.RequireEqual(t, source, whole)
		require.NoError(t, first.Stop(ctx, replication.StopOptions{All: true}))
		require.Empty(t, ownObjects(t, source))
	})
}

func TestManySourcesShareOneTable(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, target *dbtest.DB) {
		ctx := bounded(t)
		sources := []*dbtest.DB{dbtest.Postgres(t), dbtest.Postgres(t), dbtest.Postgres(t)}
		var relays []*replication.Replicator
		for i, source := range sources {
			source.Exec(t, `CREATE TABLE sales (id serial PRIMARY KEY, receipt text UNIQUE); INSERT INTO sales (receipt) VALUES ('a'), ('b')`)
			origin := &engine.Share{Column: "shop", Value: fmt.Sprint("shop ", i)}
			relays = append(relays, between(t, source, target, withRules("*", replication.Rules{Origin: origin})))
			replicate(t, relays[i])
		}
		settle := func() {
			t.Helper()
			for i, source := range sources {
				require.NoError(t, relays[i].Wait(ctx))
				dbtest.RequireEqualQueries(t, source, `SELECT * FROM sales`, target, fmt.Sprintf(`SELECT id, receipt FROM sales WHERE shop = 'shop %d'`, i))
			}
		}
		settle()
		sources[0].Exec(t, `TRUNCATE sales`)
		sources[1].Exec(t, `DELETE FROM sales WHERE id = 1`)
		require.NoError(t, relays[2].Reload(ctx))
		settle()
		require.EqualValues(t, 3, target.Int(t, `SELECT count(*) FROM sales`))

		for _, source := range sources {
			source.Exec(t, `ALTER TABLE sales ADD till int; INSERT INTO sales (receipt, till) VALUES ('c', 1)`)
		}
		for _, r := range relays {
			require.NoError(t, r.Wait(ctx))
		}
		require.EqualValues(t, 3, target.Int(t, `SELECT sum(till) FROM sales`))
	})
}

func TestManySourcesInSeparateSchemas(t *testing.T) {
	t.Parallel()
	ctx, target := bounded(t), dbtest.Postgres(t)
	for i, source := range []*dbtest.DB{dbtest.Postgres(t), dbtest.Postgres(t), dbtest.SQLite(t)} {
		makeOrders(t, source, 3+i)
		if source.Dialect == engine.Postgres {
			source.Exec(t, `CREATE TABLE counted (a serial PRIMARY KEY, b int GENERATED ALWAYS AS IDENTITY); INSERT INTO counted DEFAULT VALUES`)
		}
		r := between(t, source, target, withRules("*", replication.Rules{Schema: fmt.Sprint("shop", i)}))
		require.NoError(t, r.Once(ctx))
		require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true}))
		dbtest.RequireEqualQueries(t, source, `SELECT * FROM orders`, target, fmt.Sprintf(`SELECT * FROM shop%d.orders`, i))
	}
	require.EqualValues(t, 4, target.Int(t, `INSERT INTO shop1.counted DEFAULT VALUES RETURNING a + b`))
}

func TestChain(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, a, b *dbtest.DB) {
		ctx, c := bounded(t), dbtest.New(t, a.Dialect)
		makeOrders(t, a, 20)
		ab, bc := between(t, a, b, replication.Config{}), between(t, b, c, replication.Config{})
		require.NoError(t, ab.Once(ctx))
		replicate(t, ab)
		replicate(t, bc)
		for _, change := range []string{
			`UPDATE orders SET id = id + 100 WHERE id < 5`,
			`ALTER TABLE orders ADD extra integer DEFAULT 4`,
			`DELETE FROM orders`,
		} {
			require.NoError(t, bc.Wait(ctx))
			a.Exec(t, change)
			require.NoError(t, ab.Wait(ctx))
			require.NoError(t, bc.Wait(ctx))
			dbtest.RequireEqual(t, a, c)
		}
	})
}

func TestCopyWithinOneDatabase(t *testing.T) {
	t.Parallel()
	ctx, db := bounded(t), dbtest.Postgres(t)
	makeOrders(t, db, 300)
	small := dbtest.Open(t, withParameter(db.URL, "pool_max_conns=2"))
	config := withRules("*", replication.Rules{Schema: "copy"})
	config.ChunkRows = 50
	r := between(t, small, small, config)
	require.NoError(t, r.Once(ctx))
	db.Exec(t, `DELETE FROM orders WHERE id < 100`)
	require.NoError(t, r.Once(ctx))
	require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true}))
	dbtest.RequireEqualQueries(t, db, `SELECT * FROM orders`, db, `SELECT * FROM copy.orders`)
}

func TestTargetsShareStagedPortions(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"load", "replicate"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
				ctx, first, second := bounded(t), dbtest.SQLite(t), dbtest.Postgres(t)
				makeOrders(t, source, 400)
				var scans atomic.Int64
				config := replication.Config{ChunkRows: 100, ReadingType: accessplan.ClusterPointer{}}
				config.Limits.Throttle = func(context.Context) error {
					scans.Add(1)
					return nil
				}
				run := func(sink engine.Sink) error {
					r := newReplicator(t, source.Engine, sink, config)
					if mode == "load" {
						return r.Load(ctx)
					}
					return r.Once(ctx)
				}

				// The first target fails at its very end, so its portions stay.
				broken := enginetest.Inject(first.Engine, enginetest.Hooks{Before: enginetest.FailNth(enginetest.OpAnalyze, 1, errors.New("full"))})
				require.ErrorContains(t, run(broken), "full")
				staged := scans.Load()
				if mode == "replicate" {
					source.Exec(t, `DELETE FROM orders WHERE id % 7 = 0`)
				}
				require.NoError(t, run(second.Engine))
				require.NoError(t, run(first.Engine))
				require.Equal(t, staged, scans.Load())
				dbtest.RequireEqual(t, source, first)
				dbtest.RequireEqual(t, source, second)
				sets, err := accessplan.ClusterPointer{}.Sets(ctx, source.Engine)
				require.NoError(t, err)
				require.Empty(t, sets)
			})
		})
	}
}

func TestSecondProcessStandsBy(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 10)
		leader := between(t, source, target, replication.Config{})
		stopLeader := replicate(t, leader)
		require.NoError(t, leader.Wait(ctx))

		var writes atomic.Int64
		watched := enginetest.Inject(dbtest.Open(t, target.URL).Engine, enginetest.Hooks{Before: func(_ context.Context, call enginetest.Call) error {
			if call.Op == enginetest.OpBeginWrite {
				writes.Add(1)
			}
			return nil
		}})
		standby := newReplicator(t, source.Engine, watched, replication.Config{})
		replicate(t, standby)
		source.Exec(t, `DELETE FROM orders WHERE id = 1`)
		require.NoError(t, newReplicator(t, source.Engine, watched, replication.Config{}).Once(ctx))
		dbtest.RequireEqual(t, source, target)
		require.Zero(t, writes.Load())

		stopLeader()
		source.Exec(t, `DELETE FROM orders WHERE id = 2`)
		require.NoError(t, standby.Wait(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}

func TestSchedule(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 10)
	punctual := dbtest.SQLite(t)
	r := between(t, source, target, replication.Config{Schedule: replication.Every(time.Hour)})
	often, err := r.Join(punctual.Engine, replication.Config{Schedule: replication.Every(time.Millisecond)})
	require.NoError(t, err)
	replicate(t, r)
	require.NoError(t, r.Wait(ctx))

	for id := range 2 {
		source.Exec(t, `DELETE FROM orders WHERE id = $1`, id+1)
		require.NoError(t, often.Wait(ctx))
	}
	require.EqualValues(t, 10, target.Int(t, `SELECT count(*) FROM orders`))
	require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true}), "a cutover does not wait for the schedule")
	dbtest.RequireEqual(t, source, target)
}

func TestLogCapGivesUpOnALaggingTarget(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx, target := bounded(t), dbtest.SQLite(t)
		makeOrders(t, source, 10)
		var notes []string
		r := between(t, source, target, replication.Config{LogCap: 1, Progress: func(p replication.Progress) { notes = append(notes, p.Note) }})
		require.NoError(t, r.Once(ctx))
		require.NoError(t, r.Suspend(ctx))
		source.Exec(t, `UPDATE orders SET amount = 0`)
		require.ErrorIs(t, r.Once(ctx), replication.ErrSuspended)

		require.NoError(t, r.Resume(ctx))
		require.NoError(t, r.Once(ctx))
		dbtest.RequireEqual(t, source, target)
		require.Contains(t, fmt.Sprint(notes), "outgrew its cap")
	})
}

func TestPartitionThatOneSourceDropsKeepsTheOthersRows(t *testing.T) {
	t.Parallel()
	ctx, target := bounded(t), dbtest.Postgres(t)
	for _, shop := range []string{"keeps", "drops"} {
		source := dbtest.Postgres(t)
		source.Exec(t, `CREATE TABLE sales (id int PRIMARY KEY) PARTITION BY RANGE (id);
			CREATE TABLE early PARTITION OF sales FOR VALUES FROM (0) TO (10); INSERT INTO sales VALUES (1)`)
		r := between(t, source, target, withRules("*", replication.Rules{Origin: &engine.Share{Column: "shop", Value: shop}}))
		require.NoError(t, r.Once(ctx))
		if shop == "drops" {
			source.Exec(t, `DROP TABLE early`)
			require.NoError(t, r.Once(ctx))
		}
	}
	require.Equal(t, []string{"keeps"}, target.Strings(t, `SELECT shop FROM sales`))
}
