package replication

import (
	"context"
	"errors"
	"fmt"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/trigger"
)

const whyWidened = "its values do not all fit their declared types"

// canWiden reports whether the copy's types were only proposed, as they are to and from SQLite. Finding out
// beforehand would cost every load a second reading.
func (r *record) canWiden() bool {
	return (r.Source.Dialect == engine.SQLite || r.Design.Dialect == engine.SQLite) && r.Created && r.Design.Share == nil
}

// widenTo gives a table that is to be loaded again its wider design.
func (r *record) widenTo(ctx context.Context, e *edit, wider *engine.Table, changes []string) (err error) {
	if !r.Direct {
		_, err = e.Alter(ctx, r.Design, wider)
	}
	r.Design, r.Widened = wider, true
	r.note(changes...)
	return err
}

func (t *tableLoad) widen(ctx context.Context, misfit error) error {
	var wider *engine.Table
	var changes []string
	err := t.patiently(ctx, func() error {
		widen := func(tx engine.Tx) (err error) {
			wider, changes, err = t.designer.Widen(ctx, t.rec.Design, t.rec.convert(tx.Read(t.rec.Source, t.rec.selection())))
			return err
		}
		reading, err := t.beginReading(ctx)
		if errors.Is(err, engine.ErrSnapshotLost) { // it is let go as soon as a scan has staged its portions
			return engine.Transact(ctx, t.Source, engine.Read, widen)
		} else if err != nil {
			return err
		}
		defer reading.close()
		return widen(reading.Tx)
	})
	if err != nil && t.overtaken(ctx, err) {
		return t.startAnew(ctx, err)
	}
	if err != nil || len(changes) == 0 {
		return t.fail(ctx, errors.Join(misfit, err))
	}
	return t.startAgain(ctx, whyWidened, func(e *edit, r *record) error { return r.widenTo(ctx, e, wider, changes) })
}

// widenOrFail answers an error in one table's changes. If wider types would hold them the table is loaded again, since
// the old rows, converted in place, need not be spelt as the source has them.
func (a *attempt) widenOrFail(ctx context.Context, stored *record, cause error) error {
	r := *stored
	if !errors.Is(cause, engine.ErrMisfit) || !r.canWiden() {
		return a.fail(ctx, stored, resumable(stored, cause))
	}
	config, _ := a.PerTable.of(r.Source.Dialect, r.Chosen) // the merge has checked it
	r.Rules.Convert = config.Convert
	rows := r.selection()
	if logged := a.changes[r.Capture.Lane]; logged.Keys > 0 && !logged.Whole && !logged.Broken && len(r.Attached) == 0 {
		rows.Keys = trigger.Keys(a.batch, r.since(&a.state.head), logged, r.Source, false)
	}
	wider, changes, err := a.designer.Widen(ctx, r.Design, r.convert(a.batch.Tx.Read(r.Source, rows)))
	a.batch.Close()
	if err == nil && len(changes) > 0 {
		err = a.updateEach(ctx, []*record{stored}, func(e *edit, latest *record) error {
			if e.head.Revision != a.state.head.Revision {
				return errOvertaken
			}
			latest.reload(&e.head, whyWidened)
			return latest.widenTo(ctx, e, wider, changes)
		})
	}
	switch {
	case err != nil && !isTablesOwn(ctx, err):
		return err
	case err != nil, len(changes) == 0:
		return a.fail(ctx, stored, resumable(stored, errors.Join(cause, err)))
	}
	a.failures = append(a.failures, a.tableError(r.Source.Name, fmt.Errorf("%s: %w", whyWidened, ErrReloadDue)))
	return nil
}
