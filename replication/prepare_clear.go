package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
)

// clearSites removes what earlier loads left of the fresh tables, and fits their tables to the new designs.
func (r *loadRun) clearSites(ctx context.Context, fresh []*tableLoad) error {
	used := slices.DeleteFunc(slices.Clone(fresh), func(t *tableLoad) bool { return t.prior == nil && t.former == nil })
	for _, t := range used {
		err := r.update(ctx, func(e *edit) error { return t.clearSite(ctx, e, false) })
		if errors.Is(err, engine.ErrNarrows) && t.rec.Created {
			err = r.update(ctx, func(e *edit) error { return t.clearSite(ctx, e, true) })
		}
		if errors.Is(err, engine.ErrNarrows) {
			err = fmt.Errorf(`%w; drop the target's table, and run "tablerelay reload" on it`, err)
		}
		if err := t.keepOwn(ctx, err); err != nil {
			return err
		}
		if old := t.prior; t.outcome == nil && old != nil && old.captured() && old.Capture.Lane != t.rec.Capture.Lane {
			if err := r.Log.Remove(ctx, old.Capture.Lane); err != nil {
				return err
			}
		}
	}
	if len(used) == 0 {
		return nil
	}
	// The other fresh tables come too: whether one can be written may depend on which others are.
	fresh = accepted(fresh)
	cleared := make([]*mapping, len(fresh))
	for i, t := range fresh {
		cleared[i] = &t.rec.mapping
	}
	sites, err := r.inspect(ctx, cleared)
	if err != nil {
		return err
	}
	for i, t := range fresh {
		t.site, t.outcome = sites[i], sites[i].Err
		if t.rec.Unplaced && t.site.HasRows && !t.Replace { // the survey looked under the table's old name
			t.outcome = alreadyHoldsRows(t.rec.Design.Name)
		}
	}
	return nil
}

// clearSite, if it is replacing, treats each column that has another type as one that was dropped and added again.
func (t *tableLoad) clearSite(ctx context.Context, e *edit, replacing bool) error {
	old := t.predecessor()
	for _, known := range []*record{t.prior, t.former} {
		if known == nil {
			continue
		}
		latest, err := e.hold(ctx, known.key())
		if err != nil {
			return err
		}
		if latest == nil || latest.Phase != known.Phase || latest.Load != known.Load {
			return engine.Passing(errors.New("its state changed while its load was being prepared"))
		}
		if err := e.abandon(ctx, latest.Load); err != nil {
			return err
		}
		if known == t.prior || t.owns(latest) && t.rec.Portions == "" {
			t.rec.Portions = latest.Portions
		}
		if known == t.prior {
			t.rec.Suspended, t.rec.Position, t.rec.LastError = latest.Suspended, latest.Position, latest.LastError
			if latest.Phase == phaseDue {
				t.rec.Notes = latest.Notes
			}
		}
		if known == t.prior && known != old && !known.Unplaced {
			// The new rules name another table. The old copy stays as it is.
			latest.Phase, latest.Load = phaseStopped, load{}
			e.put(latest)
		} else {
			e.set(known.key(), "")
		}
	}

	// Unless the old table is kept, none of this name is ours until the load has begun. A least sink's are always kept.
	t.rec.Phase, t.rec.Unplaced = phaseDue, t.designer != nil || t.prior != nil && t.prior.Unplaced
	var err error
	switch {
	case old == nil, t.designer == nil, t.site.Existing == nil:
	case old == t.prior && old.Direct && old.Created && old.Existing == nil && !t.emptied:
		// The unfinished load made it. One that was there before may have readers, and the user's grants and indexes.
		err = e.Drop(ctx, old.Design.Name)
	default:
		if old == t.prior && old.Direct && !t.emptied {
			if err := e.Truncate(ctx, old.target()); err != nil {
				return err
			}
		}
		t.rec.Created, t.rec.Unplaced = old.Created, false
		err = alter(ctx, e, t.rec, old, replacing)
	}
	e.put(t.rec)
	return err
}

// alter makes the target's table follow from an old record's design to the new one's.
func alter(ctx context.Context, e *edit, rec, old *record, replacing bool) error {
	from, to := old.Design, rec.Design
	if !old.active() || old.Capture.Lane != rec.Capture.Lane {
		// It may be another table of the same name, whose column numbers mean something else.
		from, to = withoutColumnIDs(from), withoutColumnIDs(to)
	}
	if old.Created {
		// The rows that such a check excuses are about to be written again. The handover puts it back.
		relaxed := *to
		relaxed.Checks = slices.DeleteFunc(slices.Clone(to.Checks), func(c engine.Check) bool { return c.NotValid })
		to = &relaxed
	}
	if replacing {
		from, to = partRetyped(from, to)
	}
	omitted, err := e.Alter(ctx, from, to)
	rec.note(leftOut(omitted)...)
	return err
}

// partRetyped gives each column outside the key whose type changes two numbers, so that it counts as two columns.
func partRetyped(old, next *engine.Table) (*engine.Table, *engine.Table) {
	from, to := *old, *next
	from.Columns, to.Columns = slices.Clone(from.Columns), slices.Clone(to.Columns)
	for i, now := range to.Columns {
		j := slices.IndexFunc(from.Columns, func(was engine.Column) bool {
			return was.ID == now.ID && (was.ID != 0 || was.Name == now.Name) && was.Type != now.Type
		})
		if j >= 0 && !slices.Contains(to.Key, now.Name) {
			from.Columns[j].ID, to.Columns[i].ID = -2*i-1, -2*i-2
		}
	}
	return &from, &to
}

func withoutColumnIDs(t *engine.Table) *engine.Table {
	table := *t
	table.Columns = slices.Clone(t.Columns)
	for i := range table.Columns {
		table.Columns[i].ID = 0
	}
	return &table
}
