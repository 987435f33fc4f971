package replication_test

import (
	"context"
	"errors"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/trigger"
)

func TestColumnThatTakesANarrowerTypeIsReplaced(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		source.Exec(t, `CREATE TABLE t (id integer PRIMARY KEY, v text NOT NULL); INSERT INTO t VALUES (1, 'one')`)
		r := between(t, source, target, replication.Config{})
		require.NoError(t, r.Once(bounded(t)))

		if source.Dialect == engine.Postgres {
			source.Exec(t, `ALTER TABLE t ALTER v TYPE integer USING length(v)`)
		} else {
			source.Exec(t, `ALTER TABLE t DROP COLUMN v; ALTER TABLE t ADD COLUMN v integer`)
		}
		source.Exec(t, `INSERT INTO t VALUES (2, 2)`)
		require.NoError(t, r.Once(bounded(t)))
		dbtest.RequireEqual(t, source, target)
	})
}

// migratingSource runs a migration between a table's description and its first use.
type migratingSource struct {
	engine.Source
	migrate func()
}

func (s migratingSource) Examine(ctx context.Context, table *engine.Table, sel engine.Selection) (engine.Examination, error) {
	s.migrate()
	return s.Source.Examine(ctx, table, sel)
}

func TestColumnDroppedAsALoadStarts(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		makeOrders(t, db, 10)
		target := dbtest.SQLite(t)
		source := migratingSource{db.Engine, sync.OnceFunc(func() { db.Exec(t, `ALTER TABLE orders DROP COLUMN note`) })}
		require.NoError(t, newReplicator(t, source, target.Engine, replication.Config{}).Once(bounded(t)))
		dbtest.RequireEqual(t, db, target)
	})
}

func TestInterruptedLoadLeavesNoPortionsHoldingTheLog(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		makeOrders(t, source, 10)
		target := dbtest.SQLite(t)
		config := replication.Config{ReadingType: accessplan.ClusterPointer{}}

		// The process dies with its set open and its plan not yet stored, and the table then changes.
		ctx, die := context.WithCancel(bounded(t))
		dying := enginetest.Inject(target.Engine, enginetest.Hooks{Before: func(_ context.Context, call enginetest.Call) error {
			for _, checkpoint := range call.Checkpoints {
				if strings.HasPrefix(checkpoint.Key, "plan/") {
					die()
					return errors.New("killed")
				}
			}
			return nil
		}})
		require.Error(t, newReplicator(t, source.Engine, dying, config).Once(ctx))
		source.Exec(t, `ALTER TABLE orders DROP COLUMN note`)

		require.NoError(t, between(t, source, target, config).Once(bounded(t)))
		dbtest.RequireEqual(t, source, target)
		status, err := trigger.Capture{Source: source.Engine}.Log("").Buffer.Status(bounded(t))
		require.NoError(t, err)
		require.Len(t, status.Consumers, 1, "only the target's")
	})
}

func TestFaultWhileALoadIsPreparedAgainDropsNoTable(t *testing.T) {
	source, target := dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 10)

	// Creating the table fails, and so does the first read of the next try.
	outage := engine.Passing(errors.New("the connection broke"))
	failCreate, failRead := enginetest.FailNth(enginetest.OpCreate, 1, outage), enginetest.FailNth(enginetest.OpCheckpoints, 1, outage)
	var preparing atomic.Bool
	sink := enginetest.Inject(target.Engine, enginetest.Hooks{Before: func(ctx context.Context, call enginetest.Call) error {
		if call.Op == enginetest.OpCreate {
			preparing.Store(true)
			return failCreate(ctx, call)
		}
		if !preparing.Load() {
			return nil
		}
		return failRead(ctx, call)
	}})
	require.NoError(t, newReplicator(t, source.Engine, sink, replication.Config{}).Load(bounded(t)))
	dbtest.RequireEqual(t, source, target, "orders")
}

func TestEmptyColumnThatComesBackWithAnotherType(t *testing.T) {
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		source.Exec(t, `CREATE TABLE t (id integer PRIMARY KEY, v text); INSERT INTO t VALUES (1, NULL)`)
		r := between(t, source, target, replication.Config{})
		require.NoError(t, r.Once(bounded(t)))
		source.Exec(t, `ALTER TABLE t DROP COLUMN v`)
		require.NoError(t, r.Once(bounded(t)))

		source.Exec(t, `ALTER TABLE t ADD COLUMN v bigint; UPDATE t SET v = 7`)
		require.NoError(t, r.Once(bounded(t)))
		dbtest.RequireEqual(t, source, target)
	})
}

// blinkingSource is out of reach when a Loader first asks who it is.
type blinkingSource struct {
	dbtest.Engine
	blinked *atomic.Bool
}

func (s blinkingSource) Info(ctx context.Context) (engine.Info, error) {
	if strings.Contains(string(debug.Stack()), "replication.Loader.Load(") && !s.blinked.Swap(true) {
		return engine.Info{}, engine.Passing(errors.New("the connection broke"))
	}
	return s.Engine.Info(ctx)
}

func TestOutageAsALoadStartsFailsNoTable(t *testing.T) {
	db, target := dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, db, 10)
	require.NoError(t, between(t, db, target, replication.Config{}).Once(bounded(t)))

	var failed atomic.Bool
	sink := enginetest.Inject(target.Engine, enginetest.Hooks{Before: func(_ context.Context, call enginetest.Call) error {
		for _, checkpoint := range call.Checkpoints {
			failed.CompareAndSwap(false, strings.Contains(checkpoint.Value, `"failed":true`))
		}
		return nil
	}})
	source := blinkingSource{db.Engine, new(atomic.Bool)}
	r := newReplicator(t, source, sink, replication.Config{})
	require.NoError(t, r.Reload(bounded(t), "orders"))
	replicate(t, r)
	require.NoError(t, r.Wait(bounded(t)))
	require.True(t, source.blinked.Load())
	require.False(t, failed.Load())
}

func TestCommandWhileAReloadIsPreparedHolds(t *testing.T) {
	source, target := dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 10)
	other := between(t, source, target, replication.Config{})
	require.NoError(t, other.Once(bounded(t)))
	require.NoError(t, other.Reload(bounded(t), "orders"))

	// The table is inspected again between the end of its old load and the start of the new.
	var cleared atomic.Bool
	suspend := sync.OnceValue(func() error { return other.Suspend(bounded(t), "orders") })
	sink := enginetest.Inject(target.Engine, enginetest.Hooks{Before: func(_ context.Context, call enginetest.Call) error {
		if cleared.CompareAndSwap(false, call.Op == enginetest.OpAlter); cleared.Load() && call.Op == enginetest.OpInspect {
			return suspend()
		}
		return nil
	}})
	require.ErrorIs(t, newReplicator(t, source.Engine, sink, replication.Config{}).Once(bounded(t)), replication.ErrSuspended)
}
