package replication_test

import (
	"context"
	"errors"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/trigger"
)

var errOutage = engine.Passing(errors.New("the connection broke"))

// hookedSource calls before ahead of each transaction.
type hookedSource struct {
	dbtest.Engine
	before func() error
}

func (s hookedSource) Begin(ctx context.Context, mode engine.Mode) (engine.Tx, error) {
	if err := s.before(); err != nil {
		return nil, err
	}
	return s.Engine.Begin(ctx, mode)
}

func TestPassingFaultOfAnySourceTransactionFailsNoTable(t *testing.T) {
	t.Parallel()
	for name, reading := range map[string]accessplan.ReadingType{"range-scan": accessplan.RangeScan(), "cluster-pointer": accessplan.ClusterPointer{}} {
		t.Run(name, func(t *testing.T) {
			for n, struck := int64(1), true; struck; n++ {
				db, target := dbtest.SQLite(t), dbtest.SQLite(t)
				makeOrders(t, db, 10)
				var begun atomic.Int64
				source := hookedSource{db.Engine, func() error {
					if begun.Add(1) == n {
						return errOutage
					}
					return nil
				}}
				r := newReplicator(t, source, target.Engine, replication.Config{ReadingType: reading, ChunkRows: 5})
				require.NoError(t, r.Once(bounded(t)), "transaction %d", n)
				dbtest.RequireEqual(t, db, target, "orders")
				struck = begun.Load() >= n
			}
		})
	}
}

func TestPassingFaultInOneTablesChangesRepeatsTheBatch(t *testing.T) {
	t.Parallel()
	source, target := dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 10)
	require.NoError(t, between(t, source, target, replication.Config{}).Once(bounded(t)))

	source.Exec(t, `DELETE FROM orders WHERE id > 5`)
	sink := enginetest.Inject(target.Engine, enginetest.Hooks{Before: enginetest.FailNth(enginetest.OpMerge, 1, errOutage)})
	require.NoError(t, newReplicator(t, source.Engine, sink, replication.Config{}).Once(bounded(t)))
	dbtest.RequireEqual(t, source, target, "orders")
}

func TestPortionsWhoseConsumerIsClosedAsItIsInstalled(t *testing.T) {
	t.Parallel()
	db, target := dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, db, 10)
	var closed atomic.Bool
	// The last reader of an earlier set leaves between the two steps of the installation.
	source := hookedSource{db.Engine, func() error {
		if stack := string(debug.Stack()); !strings.Contains(stack, "openPortions(") || !strings.Contains(stack, "(*Log).Add(") || closed.Swap(true) {
			return nil
		}
		consumer := db.Strings(t, `SELECT name FROM tablerelay_buffer_consumers WHERE name LIKE 'portions %'`)[0]
		return trigger.Capture{Source: db.Engine}.Log(consumer).Close(t.Context())
	}}
	require.NoError(t, newReplicator(t, source, target.Engine, replication.Config{ReadingType: accessplan.ClusterPointer{}}).Once(bounded(t)))
	require.True(t, closed.Load())
	dbtest.RequireEqual(t, db, target, "orders")
}

func TestLoadSaysWhenATableIsLaterThanTheOthers(t *testing.T) {
	t.Parallel()
	source, target := dbtest.SQLite(t), dbtest.SQLite(t)
	source.Exec(t, `CREATE TABLE a (id integer PRIMARY KEY); CREATE TABLE b (id integer PRIMARY KEY);
		INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)`)
	var later []string
	config := replication.Config{Progress: func(p replication.Progress) {
		if strings.Contains(p.Note, "later moment") {
			later = append(later, p.Table.Name)
		}
	}}
	refused := errors.New("the target refuses")
	sink := enginetest.Inject(target.Engine, enginetest.Hooks{Before: enginetest.FailNth(enginetest.OpInsert, 1, refused)})
	failed, ok := errors.AsType[*replication.TableError](newReplicator(t, source.Engine, sink, config).Load(bounded(t)))
	require.True(t, ok)
	assert.Empty(t, later)

	require.NoError(t, between(t, source, target, config).Load(bounded(t)))
	assert.Equal(t, []string{failed.Table.Name}, later)
}

func TestCommitThatOnlySeemsToFailLeavesNoStage(t *testing.T) {
	t.Parallel()
	source := dbtest.SQLite(t)
	makeOrders(t, source, 10)
	for n, struck := int64(1), true; struck; n++ {
		target := dbtest.SQLite(t)
		makeOrders(t, target, 3)
		var commits atomic.Int64
		sink := enginetest.Inject(target.Engine, enginetest.Hooks{After: func(_ context.Context, call enginetest.Call) error {
			if call.Op == enginetest.OpCommit && commits.Add(1) == n {
				return errors.New("the answer makes no sense")
			}
			return nil
		}})
		r := newReplicator(t, source.Engine, sink, replication.Config{Replace: true})
		err := r.Load(bounded(t))
		if struck = commits.Load() >= n; err != nil {
			require.NoError(t, r.Load(bounded(t)), "commit %d", n)
		}
		dbtest.RequireEqual(t, source, target, "orders")
		require.Equal(t, []string{"tablerelay_checkpoints"}, ownObjects(t, target), "commit %d", n)
	}
}

func TestSecondOutageAfterACommitThatOnlySeemedToFail(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, target *dbtest.DB) {
		source := dbtest.SQLite(t)
		makeOrders(t, source, 10)
		for n, struck := int64(1), true; struck; n++ {
			for later := 1; later <= 3; later++ {
				var commits atomic.Int64
				second := enginetest.FailNth(enginetest.OpBeginWrite, later, errOutage)
				sink := enginetest.Inject(target.Engine, enginetest.Hooks{After: func(ctx context.Context, call enginetest.Call) error {
					switch {
					case commits.Load() >= n:
						return second(ctx, call)
					case call.Op == enginetest.OpCommit && commits.Add(1) == n:
						return errOutage
					}
					return nil
				}})
				require.NoError(t, newReplicator(t, source.Engine, sink, replication.Config{}).Load(bounded(t)), "commit %d, transaction %d after it", n, later)
				dbtest.RequireEqual(t, source, target, "orders")
				target.Exec(t, `DROP TABLE orders`)
				struck = commits.Load() >= n
			}
		}
	})
}

func TestMigrationIsFoundToExplainAnErrorAfterAnOutage(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"examined", "read"} {
		t.Run(when, func(t *testing.T) {
			db, target := dbtest.SQLite(t), dbtest.SQLite(t)
			makeOrders(t, db, 10)
			var migrated, struck atomic.Bool
			migrate := func(now string) {
				if now == when && !migrated.Swap(true) {
					db.Exec(t, `ALTER TABLE orders DROP COLUMN note`)
				}
			}
			source := migratingSource{hookedSource{db.Engine, func() error {
				stack := string(debug.Stack())
				if (strings.Contains(stack, ".mapTable(") || strings.Contains(stack, ".reshaped(")) && !struck.Swap(true) {
					return errOutage
				}
				return nil
			}}, func() { migrate("examined") }}
			config := replication.Config{Limits: replication.Limits{Throttle: onCall(1, func() { migrate("read") })}}
			require.NoError(t, newReplicator(t, source, target.Engine, config).Once(bounded(t)))
			require.True(t, struck.Load())
			dbtest.RequireEqual(t, db, target, "orders")
		})
	}
}
