package replication

import (
	"cmp"
	"context"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/trigger"
)

const whyReplaced = "another table has taken its place"

// changeTogether changes records if the state is still st, and returns the new one of old, which is among them.
func (f follower) changeTogether(ctx context.Context, st *state, old *record, records []*record, change func(*edit, *record) error,
) (result *record, err error) {
	err = f.updateEach(ctx, records, func(e *edit, r *record) error {
		if e.head.Revision != st.head.Revision {
			return errOvertaken
		}
		if r.key() == old.key() {
			result = r
		}
		return change(e, r)
	})
	if result == nil {
		return nil, cmp.Or(err, errOvertaken)
	}
	return result, err
}

// followReplacement answers the loss of a table. SQLite's usual migration fills a new table and gives it the old one's
// name. If that was picked up meanwhile, its replication ends, and the old table's goes on with a reload.
func (f follower) followReplacement(ctx context.Context, old *record) (*record, error) {
	if old.Source.Dialect != engine.SQLite {
		return nil, errGone
	}
	st, err := f.read(ctx, nil)
	if err != nil {
		return nil, err
	}
	captured, err := trigger.Capture{Source: f.source}.Log(st.head.Consumer).Tables(ctx)
	if err != nil {
		return nil, err
	}
	scratch := st.where(func(r *record) bool {
		return r.active() && r.key() != old.key() && slices.ContainsFunc(captured, func(c trigger.Captured) bool {
			return c.Lane == r.Capture.Lane && c.Name == old.Source.Name
		})
	})
	if len(scratch) == 0 {
		return nil, errGone
	}
	return f.changeTogether(ctx, st, old, append(scratch, old), func(e *edit, r *record) error {
		if r.key() == old.key() {
			r.reload(&e.head, whyReplaced)
			return nil
		}
		err := stopRecord(ctx, e, r, true)
		r.Unfinished, r.Notes = false, []string{"it has taken the place of " + old.Source.Name.String() + "; this copy can be dropped"}
		return err
	})
}

// followSwap answers tables that have taken each other's names, so that no copy can be renamed first. Each copy keeps
// its name, and is loaded again from the table that has it now. The result is nil if the table is in no such ring, or
// if the ring's copies are not interchangeable.
func (f follower) followSwap(ctx context.Context, old *record) (*record, error) {
	st, err := f.read(ctx, nil)
	if err != nil {
		return nil, err
	}
	present, err := presentNames(ctx, trigger.Capture{Source: f.source}.Log(st.head.Consumer), st)
	if err != nil {
		return nil, err
	}
	var ring []*record
	successors := map[string]trigger.Captured{}
	for r := old; len(ring) == 0 || r.key() != old.key(); {
		next := present[r.Source.Name]
		if next == nil || !next.active() || next.key() == r.key() || slices.Contains(ring, next) || !interchangeable(next, old) {
			return nil, nil
		}
		successors[r.key()] = trigger.Captured{Lane: next.Capture.Lane, Name: r.Source.Name}
		ring, r = append(ring, next), next
	}
	return f.changeTogether(ctx, st, old, ring, func(e *edit, r *record) error {
		r.Capture = successors[r.key()]
		r.reload(&e.head, whyReplaced)
		return nil
	})
}

// interchangeable reports whether either copy can take the other's rows. Under other rules a hidden column could reach
// it, and with other columns it would keep its old values beside rows that they never belonged to.
func interchangeable(a, b *record) bool {
	return a.Rules.digest() == b.Rules.digest() && slices.Equal(a.Source.Key, b.Source.Key) &&
		slices.EqualFunc(a.Source.Columns, b.Source.Columns, func(x, y engine.Column) bool {
			return x.Name == y.Name && x.ID == y.ID && x.Type == y.Type
		})
}
