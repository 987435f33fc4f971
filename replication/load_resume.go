package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
)

// mostRedoneChunks bounds the ranges that one scan of an unindexed copy tests every row against.
const mostRedoneChunks = 100

var errChangedSince = restart{"the source changed since the snapshot of the interrupted load, which is gone"}

// resume makes sure that the chunks which an earlier run finished can stand beside those to come. With capture they
// always can. Without, they must hold what the present snapshot would give.
func (t *tableLoad) resume(ctx context.Context) error {
	interrupted := !t.fresh && t.rec.Phase == phaseLoading
	outdated := t.rec.Load.Snapshot != "" && t.rec.Load.Snapshot != t.snapshot.Mark()
	switch {
	case interrupted && (!t.repeatable() || outdated && !t.exact):
		return restart{"the target has no transactions, and may hold a part of a chunk"}
	case !outdated:
		return nil
	}

	finished := map[int]int64{}
	for chunk, m := range t.marks {
		finished[chunk] = m.Read
	}
	changed, err := t.changedChunks(ctx, finished, t.rec.Load.Snapshot, t.canRedo)
	if err != nil {
		return err
	}
	err = t.do(ctx, writing, func(ctx context.Context) error {
		return t.save(ctx, engine.Write, func(w writer) error { return t.deleteChunks(ctx, w, changed) }, func(e *edit, r *record) error {
			// A worker of the old snapshot may have finished one more chunk since the marks were read.
			if now, err := marks(ctx, e, r.Load); err != nil || len(now) != len(t.marks) {
				return errors.Join(err, errAgain)
			}
			for _, chunk := range changed {
				e.set(r.Load.markKey(chunk.Number), "")
				r.Phase = phaseLoading
			}
			r.Load.Snapshot = t.snapshot.Mark()
			return nil
		})
	})
	if err != nil {
		return err
	}
	for _, chunk := range changed {
		delete(t.marks, chunk.Number)
	}
	t.startGauge()
	if len(changed) > 0 {
		t.announce(fmt.Sprintf("%d of %d finished chunks changed in the source, and are loaded again", len(changed), len(finished)))
	}
	return nil
}

// lostRows reports whether the target's table was dropped or emptied under an unfinished load: by someone who meant to
// start afresh, or by a crash if it is unlogged. The marks outlive that.
func (r *loadRun) lostRows(ctx context.Context, stored *record) (bool, error) {
	if r.designer == nil || stored.captured() && !stored.filling() {
		return false, nil
	}
	rec := *stored
	if rec.Phase == phaseLoading {
		found, err := marks(ctx, r.store, rec.Load)
		if err != nil {
			return false, err
		}
		rec.sumUp(found)
	}
	sites, err := r.inspect(ctx, []*mapping{&rec.mapping})
	if err != nil || sites[0].Err != nil {
		return false, err
	}
	return sites[0].Existing == nil || !rec.Load.staged() && rec.Load.Rows > 0 && !sites[0].HasRows, nil
}

// checkCount makes sure that a table which was filled over several runs has the rows that its marks say. It reads the
// whole copy, and so is done once, at the end.
func (t *tableLoad) checkCount(ctx context.Context, w writer, found map[int]mark) error {
	if t.fresh || !t.rec.Direct || t.designer == nil || !t.exact {
		return nil
	}
	rec := *t.rec
	rec.sumUp(found)
	count, err := w.Count(ctx, rec.target())
	if err == nil && count != rec.Load.Rows {
		return fmt.Errorf("the target's %s holds %d rows, but the load wrote %d, so something else has changed it; "+
			"empty it or drop it, and run again", rec.Design.Name, count, rec.Load.Rows)
	}
	return err
}

// changedChunks lists the chunks that cannot be shown to have the rows which they had in an earlier snapshot. It
// gives up on the table at the first that cannot be redone.
func (t *tableLoad) changedChunks(ctx context.Context, rows map[int]int64, snapshot string, canRedo func(accessplan.Chunk) bool) ([]accessplan.Chunk, error) {
	var mu sync.Mutex
	var changed []accessplan.Chunk
	var tasks []task
	for number, count := range rows {
		chunk := t.chunks[number]
		tasks = append(tasks, t.task(writing, func(ctx context.Context) error {
			same, err := t.snapshot.Unchanged(ctx, t.rec.Source, t.selectChunk(chunk), snapshot, count)
			if same || err != nil && !errors.Is(err, engine.ErrRewritten) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if changed = append(changed, chunk); !canRedo(chunk) || len(changed) > mostRedoneChunks {
				return errChangedSince
			}
			return nil
		}))
	}
	err := t.seat.run(ctx, tasks...)
	return changed, err
}

// canRedo reports whether a chunk's own condition finds its rows in the target.
func (t *tableLoad) canRedo(chunk accessplan.Chunk) bool {
	columns, rules := chunk.Range.Portable, t.rec.Rules
	return t.designer != nil && (t.rec.Direct || t.rec.Load.staged()) && rules.ConvertVersion == "" &&
		len(columns) > 0 && chunk.Range.Partition == engine.Name{} &&
		!slices.ContainsFunc(columns, func(name string) bool { return rules.drops(name) || rules.rule(name).changes() })
}

func (t *tableLoad) deleteChunks(ctx context.Context, w writer, chunks []accessplan.Chunk) error {
	if len(chunks) == 0 {
		return nil
	}
	var written int64
	outside := make([]engine.Condition, len(chunks))
	for i, chunk := range chunks {
		written += t.marks[chunk.Number].Written
		outside[i] = not(chunk.Range.Where)
	}
	outsideAll, err := t.dialect.And(outside...)
	if err != nil {
		return err
	}
	deleted, err := w.DeleteWhere(ctx, t.rec.into(), not(outsideAll))
	if !engine.IsPassing(err) && deleted != written {
		return errChangedSince
	}
	return err
}

func not(c engine.Condition) engine.Condition {
	return engine.Condition{SQL: "NOT (" + c.SQL + ")", Args: c.Args}
}
