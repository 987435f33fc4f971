package enginetest

import (
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
)

// FullSink is a sink with every optional part, as both engines are. Its transactions are Mergers and Builders.
type FullSink interface {
	engine.Sink
	engine.Transactor
	engine.Designer
}

// Inject returns the sink with hooks around each call that writes to its database or reads its state, those of its
// transactions included. If the sink is an engine.Source or an engine.Locker so is the result, and those calls go
// straight through, as do Design, Widen and Rollback.
//
// To fail at each point of a run in turn, give one FailNth(AnyOp, n, err) as both hooks, for n = 1, 2 and so on.
func Inject(sink FullSink, hooks Hooks) FullSink {
	hooked := &hookedFull{hookedSink{sink, hooks}, sink}
	switch sink := sink.(type) {
	case engine.Source:
		return &struct {
			*hookedFull
			engine.Source
		}{hooked, sink}
	case engine.Locker:
		return &struct {
			*hookedFull
			engine.Locker
		}{hooked, sink}
	}
	return hooked
}

// aroundResult is Hooks.around for a call with a result.
func aroundResult[T any](ctx context.Context, h Hooks, call Call, work func() (T, error)) (T, error) {
	var result, zero T
	err := h.around(ctx, call, func() (err error) {
		result, err = work()
		return err
	})
	if err != nil {
		return zero, err
	}
	return result, nil
}

type hookedSink struct {
	sink  engine.Sink
	hooks Hooks
}

func (s hookedSink) Upsert(ctx context.Context, t *engine.Table, rows *engine.Rows) error {
	call := Call{Op: OpUpsert, Table: t.Name, Rows: plainRows(rows)}
	return s.hooks.around(ctx, call, func() error { return s.sink.Upsert(ctx, t, rows) })
}

func (s hookedSink) Delete(ctx context.Context, t *engine.Table, keys *engine.Rows) error {
	call := Call{Op: OpDelete, Table: t.Name, Rows: plainRows(keys)}
	return s.hooks.around(ctx, call, func() error { return s.sink.Delete(ctx, t, keys) })
}

func (s hookedSink) Truncate(ctx context.Context, t *engine.Table) error {
	return s.hooks.around(ctx, Call{Op: OpTruncate, Table: t.Name}, func() error { return s.sink.Truncate(ctx, t) })
}

func (s hookedSink) Checkpoints(ctx context.Context, prefix string) ([]engine.Checkpoint, error) {
	return aroundResult(ctx, s.hooks, Call{Op: OpCheckpoints}, func() ([]engine.Checkpoint, error) {
		return s.sink.Checkpoints(ctx, prefix)
	})
}

func (s hookedSink) Save(ctx context.Context, checkpoints ...engine.Checkpoint) error {
	call := Call{Op: OpSave, Checkpoints: slices.Clone(checkpoints)}
	return s.hooks.around(ctx, call, func() error { return s.sink.Save(ctx, checkpoints...) })
}

type hookedFull struct {
	hookedSink
	full FullSink
}

func (s *hookedFull) Design(t *engine.Table) (*engine.Table, []string, error) {
	return s.full.Design(t)
}

func (s *hookedFull) Widen(ctx context.Context, design *engine.Table, rows engine.Feed) (*engine.Table, []string, error) {
	return s.full.Widen(ctx, design, rows)
}

func (s *hookedFull) Inspect(ctx context.Context, designs []*engine.Table, sources []engine.Feed) ([]engine.Site, error) {
	return aroundResult(ctx, s.hooks, Call{Op: OpInspect}, func() ([]engine.Site, error) {
		return s.full.Inspect(ctx, designs, sources)
	})
}

func (s *hookedFull) BeginWrite(ctx context.Context, mode engine.Mode) (engine.SinkTx, error) {
	var begun engine.SinkTx
	tx, err := aroundResult(ctx, s.hooks, Call{Op: OpBeginWrite}, func() (engine.SinkTx, error) {
		tx, err := s.full.BeginWrite(ctx, mode)
		if err != nil {
			return nil, err
		}
		begun = tx
		full, ok := tx.(fullTx)
		if !ok {
			return nil, fmt.Errorf("enginetest.Inject: a %T is not both an engine.Merger and an engine.Builder", tx)
		}
		return &hookedTx{hookedSink{tx, s.hooks}, full}, nil
	})
	if err != nil && begun != nil {
		begun.Rollback()
	}
	return tx, err
}
