package replication_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/trigger"
)

// brittleSink panics on every row while it is broken.
type brittleSink struct {
	enginetest.Recorder
	broken bool
}

func (s *brittleSink) Upsert(ctx context.Context, t *engine.Table, rows *engine.Rows) error {
	if s.broken {
		panic("the sink is broken")
	}
	return s.Recorder.Upsert(ctx, t, rows)
}

// countedSource counts the transactions that have not ended.
type countedSource struct {
	engine.Source
	open *atomic.Int64
}

func (s countedSource) Begin(ctx context.Context, mode engine.Mode) (engine.Tx, error) {
	tx, err := s.Source.Begin(ctx, mode)
	if err != nil {
		return nil, err
	}
	s.open.Add(1)
	return &countedTx{Tx: tx, open: s.open}, nil
}

type countedTx struct {
	engine.Tx
	open  *atomic.Int64
	ended bool
}

func (t *countedTx) Rollback() {
	if t.Tx.Rollback(); !t.ended {
		t.ended = true
		t.open.Add(-1)
	}
}

func TestPanicOfASinkLosesNoChangeAndNoConnection(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 3)
		src, sink := countedSource{source.Engine, new(atomic.Int64)}, new(brittleSink)
		orders, err := src.Describe(ctx, "orders")
		require.NoError(t, err)
		log, err := trigger.Capture{Source: src}.Install(ctx, "reporting", orders)
		require.NoError(t, err)
		plan, err := accessplan.AccessPlanner{Source: src}.Plan(ctx, orders)
		require.NoError(t, err)
		require.NoError(t, replication.Loader{Source: src, Sink: sink, Log: log}.Load(ctx, plan))
		processor := queue.Processor{Queue: log, Handler: replication.Applier{Source: src, Sink: sink}}

		source.Exec(t, `UPDATE orders SET id = 9 WHERE id = 1`)
		sink.broken = true
		require.ErrorContains(t, processor.Step(ctx), "panicked: the sink is broken")
		require.Zero(t, src.open.Load())

		sink.broken = false
		require.NoError(t, processor.Step(ctx))
		var ids []any
		for _, row := range sink.Rows(sink.Tables()[0]) {
			ids = append(ids, row[0])
		}
		require.Equal(t, []any{int64(2), int64(3), int64(9)}, ids)
	})
}

func TestReplicatorOutlivesAPanicInABatch(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 3)
		require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
		source.Exec(t, `UPDATE orders SET id = 9 WHERE id = 1`)
		var merges atomic.Int64
		sink := enginetest.Inject(target.Engine, enginetest.Hooks{After: func(_ context.Context, call enginetest.Call) error {
			if call.Op == enginetest.OpMerge && merges.Add(1) == 1 {
				panic("the sink is broken")
			}
			return nil
		}})
		r := newReplicator(t, source.Engine, sink, replication.Config{})
		replicate(t, r)
		eventually(t, "the batch is tried again", func() bool { return merges.Load() > 1 })
		require.NoError(t, r.Wait(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}
