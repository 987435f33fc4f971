package enginetest

import (
	"context"

	"github.com/tablerelay/tablerelay/engine"
)

type fullTx interface {
	engine.SinkTx
	engine.Merger
	engine.Builder
}

type hookedTx struct {
	hookedSink
	tx fullTx
}

var _ fullTx = (*hookedTx)(nil)

// Commit ends the transaction even if a hook fails it, as a real fault would.
func (h *hookedTx) Commit(ctx context.Context) error {
	defer h.tx.Rollback()
	return h.hooks.around(ctx, Call{Op: OpCommit}, func() error { return h.tx.Commit(ctx) })
}

func (h *hookedTx) Rollback() { h.tx.Rollback() }

func (h *hookedTx) Hold(ctx context.Context, key string, shared bool) (string, error) {
	return aroundResult(ctx, h.hooks, Call{Op: OpHold}, func() (string, error) {
		return h.tx.Hold(ctx, key, shared)
	})
}

func (h *hookedTx) Insert(ctx context.Context, t *engine.Table, rows engine.Feed) (int64, error) {
	return aroundResult(ctx, h.hooks, Call{Op: OpInsert, Table: t.Name}, func() (int64, error) {
		return h.tx.Insert(ctx, t, rows)
	})
}

func (h *hookedTx) Merge(ctx context.Context, t *engine.Table, change engine.Change) (int64, error) {
	return aroundResult(ctx, h.hooks, Call{Op: OpMerge, Table: t.Name}, func() (int64, error) {
		return h.tx.Merge(ctx, t, change)
	})
}

func (h *hookedTx) Create(ctx context.Context, tables ...*engine.Table) ([]string, error) {
	return aroundResult(ctx, h.hooks, Call{Op: OpCreate}, func() ([]string, error) {
		return h.tx.Create(ctx, tables...)
	})
}

func (h *hookedTx) Alter(ctx context.Context, from, to *engine.Table) ([]string, error) {
	return aroundResult(ctx, h.hooks, Call{Op: OpAlter, Table: to.Name}, func() ([]string, error) {
		return h.tx.Alter(ctx, from, to)
	})
}

func (h *hookedTx) CreateStage(ctx context.Context, t *engine.Table, stage engine.Name) error {
	return h.hooks.around(ctx, Call{Op: OpCreateStage, Table: t.Name}, func() error {
		return h.tx.CreateStage(ctx, t, stage)
	})
}

func (h *hookedTx) Publish(ctx context.Context, t *engine.Table, stage engine.Name) error {
	return h.hooks.around(ctx, Call{Op: OpPublish, Table: t.Name}, func() error {
		return h.tx.Publish(ctx, t, stage)
	})
}

func (h *hookedTx) Drop(ctx context.Context, table engine.Name) error {
	return h.hooks.around(ctx, Call{Op: OpDrop, Table: table}, func() error {
		return h.tx.Drop(ctx, table)
	})
}

func (h *hookedTx) CreateIndex(ctx context.Context, t *engine.Table, index engine.Index) ([]string, error) {
	return aroundResult(ctx, h.hooks, Call{Op: OpCreateIndex, Table: t.Name}, func() ([]string, error) {
		return h.tx.CreateIndex(ctx, t, index)
	})
}

func (h *hookedTx) Analyze(ctx context.Context, t *engine.Table) error {
	return h.hooks.around(ctx, Call{Op: OpAnalyze, Table: t.Name}, func() error {
		return h.tx.Analyze(ctx, t)
	})
}

func (h *hookedTx) SetSequences(ctx context.Context, t *engine.Table) error {
	return h.hooks.around(ctx, Call{Op: OpSetSequences, Table: t.Name}, func() error {
		return h.tx.SetSequences(ctx, t)
	})
}

func (h *hookedTx) AddForeignKeys(ctx context.Context, t *engine.Table) ([]string, error) {
	return aroundResult(ctx, h.hooks, Call{Op: OpAddForeignKeys, Table: t.Name}, func() ([]string, error) {
		return h.tx.AddForeignKeys(ctx, t)
	})
}

func (h *hookedTx) ValidateForeignKeys(ctx context.Context, t *engine.Table) error {
	return h.hooks.around(ctx, Call{Op: OpValidateForeignKeys, Table: t.Name}, func() error {
		return h.tx.ValidateForeignKeys(ctx, t)
	})
}

func (h *hookedTx) Count(ctx context.Context, t *engine.Table) (int64, error) {
	return aroundResult(ctx, h.hooks, Call{Op: OpCount, Table: t.Name}, func() (int64, error) {
		return h.tx.Count(ctx, t)
	})
}

func (h *hookedTx) DeleteWhere(ctx context.Context, t *engine.Table, where engine.Condition) (int64, error) {
	return aroundResult(ctx, h.hooks, Call{Op: OpDeleteWhere, Table: t.Name}, func() (int64, error) {
		return h.tx.DeleteWhere(ctx, t, where)
	})
}
