package replication

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
)

// conclude cleans up after the tables that did not fail. Without capture it hands them over to the user.
func (r *loadRun) conclude(ctx context.Context, tables []*tableLoad) error {
	if r.Log == nil {
		if err := r.release(ctx, accepted(tables)); err != nil {
			return err
		}
	}
	problems := []error{r.dropPortions(ctx, accepted(tables))}
	for _, t := range tables {
		// Only a table of several chunks can have a temporary index, made by this run or by one that crashed.
		if _, indexed := t.plan.Planner.ReadingType.(accessplan.IndexReading); indexed || t.rec.Load.Chunks > 1 {
			problems = append(problems, t.plan.Planner.Release(ctx, t.rec.Source))
		}
	}
	return errors.Join(problems...)
}

func (r *loadRun) release(ctx context.Context, tables []*tableLoad) error {
	byKey := map[string]*tableLoad{}
	var ordered, plain []*record
	for _, t := range tables {
		byKey[t.rec.key()] = t
		switch {
		case t.rec.released():
			t.report(Loaded, "already loaded; nothing to do")
		case t.rec.Ordered:
			ordered = append(ordered, t.rec)
		default:
			plain = append(plain, t.rec)
		}
	}
	slices.SortStableFunc(ordered, func(a, b *record) int { return cmp.Compare(a.Depth, b.Depth) })

	if all := slices.Concat(ordered, plain); len(all) > 0 {
		if len(all) < len(tables) {
			for _, rec := range all {
				byKey[rec.key()].announce("its rows are from a later moment than those of the tables that were already loaded")
			}
		}
		var culprit *tableLoad
		err := r.updateEach(ctx, all, func(e *edit, rec *record) error {
			switch rec.Phase {
			case phaseLoaded:
				return nil
			case phaseStaged:
				if err := publish(ctx, e.writer, rec); err != nil {
					culprit = byKey[rec.key()]
					return err
				}
			case phaseReady:
			default:
				return errAgain // a reload was asked for, or a crash of the target took back the table's last steps
			}
			e.forget(rec.Load)
			rec.Phase, rec.Direct, rec.Unfinished = phaseLoaded, false, true
			return nil
		})
		if culprit != nil && isTablesOwn(ctx, err) {
			culprit.outcome = culprit.fail(ctx, err)
			return r.release(ctx, accepted(tables))
		}
		if err != nil {
			return err
		}
		for _, rec := range ordered {
			byKey[rec.key()].report(Loaded, "")
		}
	}
	return handOver(ctx, r.store, r.Source, func() error { return nil }, func(rec *record, note string) {
		if t := byKey[rec.key()]; t != nil {
			t.announce(note)
		}
	})
}

// publish puts the rows of a table that waited for others in their place.
func publish(ctx context.Context, w writer, r *record) error {
	if _, err := createIndexes(ctx, w, r.toBuild()...); err != nil {
		return err
	}
	if err := w.Publish(ctx, r.target(), r.Load.Stage); err != nil {
		return err
	}
	r.Load.Stage = engine.Name{}
	return w.Analyze(ctx, r.target())
}
