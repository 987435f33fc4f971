package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
)

// StopOptions say what Stop stops.
type StopOptions struct {
	// Tables holds names and globs. Exactly one of Tables and All must be given.
	Tables []string
	All    bool
	// Abandon stops without applying the backlog, and does what can be done when one side is gone: it cleans up the
	// source if the target cannot be reached, and hands over the copy if the source is lost or was restored.
	Abandon bool
}

// Stop is the cutover. It applies the backlog, sets the sequences and adds the foreign keys; from then on the copy is
// the user's, and Stop goes on to validate those keys. Triggers go unless another target uses them, and with the
// last table all that is ours in the source. If it is interrupted, call it again.
func (t *Target) Stop(ctx context.Context, options StopOptions) error {
	if options.All == (len(options.Tables) > 0) {
		return errors.New("name the tables to stop, or stop all")
	}
	defer t.nudge()
	if !options.Abandon {
		return t.patiently(ctx, func(s *store) error { return t.stop(ctx, s, t.relay.source, options) })
	}

	source := t.relay.source
	info, sourceErr := source.Info(ctx)
	d, targetErr := openDestination(ctx, t.sink)
	switch {
	case targetErr != nil && sourceErr != nil:
		return errors.Join(sourceErr, targetErr)
	case targetErr != nil && !options.All:
		return fmt.Errorf("a target that is gone can only be abandoned with all its tables: %w", targetErr)
	case targetErr != nil:
		return t.abandonConsumers(ctx)
	case sourceErr != nil:
		source, info.Label = nil, "the source"
	}

	s := &store{destination: d, owner: owner{Source: info.ID, Name: t.config.Name}, source: info, parsed: &t.parsed}
	if d.dialect != "" {
		t.label.Store(new(d.info.Label))
	}
	if err := s.adoptOrphans(ctx, source); err != nil {
		return err
	}
	if s.owner.Source != info.ID {
		source = nil
	}
	err := t.stop(ctx, s, source, options)
	if !options.All || sourceErr != nil || err != nil && !errors.Is(err, ErrUnknownTable) {
		return err
	}
	// What the source still keeps under this target's label was for a database that has since been replaced.
	if cleanErr := t.abandonConsumers(ctx); !errors.Is(cleanErr, ErrUnknownTable) {
		return cleanErr
	}
	return err
}

// adoptOrphans turns the store to the replication of this name whose source is lost, if the present source has none.
func (s *store) adoptOrphans(ctx context.Context, source engine.Source) error {
	st, err := s.read(ctx, nil)
	if err != nil || len(st.own) > 0 {
		return err
	}
	var owners []owner
	for _, r := range st.all {
		if r.Owner.Name != s.owner.Name || !r.active() && !r.Unfinished || slices.Contains(owners, r.Owner) {
			continue
		}
		if source != nil {
			// A replaced source has the same tables; an unrelated one's replication is not ours to stop.
			if tables, err := describe(ctx, source, []engine.Name{r.Source.Name}); err != nil || tables[0] == nil {
				continue
			}
		}
		owners = append(owners, r.Owner)
	}
	switch len(owners) {
	case 0:
	case 1:
		s.owner = owners[0]
	default:
		return fmt.Errorf("%d sources replicate into %s under the name %q, and none can be told to be this one",
			len(owners), s.info.Label, s.owner.Name)
	}
	return nil
}

// stop stops tables of a target that can be reached. source is nil if it cannot.
func (t *Target) stop(ctx context.Context, s *store, source engine.Source, options StopOptions) error {
	st, err := s.read(ctx, nil)
	if err != nil {
		return err
	}
	var records []*record
	if len(st.own) > 0 || st.head.Consumer == "" || !options.All {
		if records, err = named(s, st.own, options.Tables); err != nil {
			if orphans, _ := t.ownConsumers(ctx); len(st.own) == 0 && len(orphans) > 0 && !options.Abandon {
				return fmt.Errorf(`%s has been emptied or replaced, so its backlog cannot be applied; `+
					`to give up on it, use "--all --abandon" (StopOptions.Abandon)`, t.Label())
			}
			return err
		}
	}
	records = slices.DeleteFunc(records, (*record).released)
	if !options.Abandon {
		if err := t.drain(ctx, s, records); err != nil {
			_ = s.update(ctx, func(e *edit) error { // the target may be what failed
				e.head.Hurry = false
				return nil
			})
			return err
		}
	}
	if st, err = t.release(ctx, s, records, options.Abandon); err != nil {
		return err
	}

	log := t.log(st)
	removeCapture := func() error {
		if source == nil {
			return nil
		}
		if err := t.removeHelpers(ctx, s, st.where(func(r *record) bool { return r.Unfinished })); err != nil || st.head.Consumer == "" {
			return err
		}
		var lanes []int
		for _, r := range st.where(func(r *record) bool { return r.captured() && r.released() && r.Unfinished }) {
			if !slices.Contains(lanesOf(st.where((*record).active)), r.Capture.Lane) {
				lanes = append(lanes, r.Capture.Lane)
			}
		}
		return log.Remove(ctx, lanes...)
	}
	err = handOver(ctx, s, source, removeCapture, func(r *record, note string) {
		t.relay.config.Logger.Warn(note, "table", r.Source.Name.String(), "target", t.Label())
	})
	if err != nil || st.head.Consumer == "" || slices.ContainsFunc(st.own, (*record).active) {
		return err
	}

	if source != nil {
		if err := t.closeConsumers(ctx, log.Name); err != nil {
			return err
		}
		if !options.Abandon {
			t.warnOfNamesakes(ctx, log.Name)
		}
	}
	return s.update(ctx, func(e *edit) error {
		e.head.Consumer = ""
		return nil
	})
}

// drain applies the tables' backlog, or waits for the running replicator to.
func (t *Target) drain(ctx context.Context, s *store, records []*record) error {
	for _, r := range records {
		if !r.active() || r.filling() {
			return s.tableError(r.Source.Name, errors.New(
				`its load has not finished; let it finish, or give up on it with "--abandon" (StopOptions.Abandon)`))
		}
	}
	if len(records) == 0 {
		return nil
	}
	err := s.updateEach(ctx, records, func(e *edit, r *record) error {
		r.Suspended, r.Failed, e.head.Hurry = false, false, true
		return nil
	})
	if err != nil {
		return err
	}
	t.nudge()

	lanes := lanesOf(records)
	g := goal{only: func(r *record) bool { return slices.Contains(lanes, r.Capture.Lane) }}
	return t.lead(ctx, s, func(ctx context.Context) error {
		st, err := s.read(ctx, nil)
		if err != nil {
			return err
		}
		err = queue.Processor{Queue: t.log(st), Handler: t.session()}.Step(ctx)
		failures := map[engine.Name]error{}
		if err := collectFailures(err, failures); err != nil {
			return explainRestored(err)
		}
		if st, err = s.read(ctx, st); err != nil {
			return err
		}
		st.own = st.where(g.only)
		return unfinished(s, st, nil)
	}, func() (bool, error) { return t.reached(ctx, &g, false) })
}

// release makes the tables the user's, and returns the state after that.
func (t *Target) release(ctx context.Context, s *store, records []*record, abandon bool) (*state, error) {
	for {
		st, err := s.read(ctx, nil)
		if err != nil {
			return nil, err
		}
		// The records are picked again, since a renamed table's has moved.
		chosen := st.where(func(r *record) bool {
			return !r.released() && slices.ContainsFunc(records, func(o *record) bool {
				return o.key() == r.key() || o.active() && o.Capture.Lane == r.Capture.Lane && o.Chosen == r.Chosen
			})
		})
		last := !slices.ContainsFunc(st.own, func(r *record) bool { return r.active() && !slices.Contains(chosen, r) })
		if len(chosen) == 0 {
			return st, nil
		}
		err = s.updateEach(ctx, chosen, func(e *edit, r *record) error {
			if e.head.Revision != st.head.Revision {
				return errOvertaken
			}
			if e.head.Hurry = false; last {
				e.head.Position, e.head.Newest = queue.Position{}, queue.Position{}
			}
			return stopRecord(ctx, e, r, abandon)
		})
		if err != nil && !errors.Is(err, errOvertaken) {
			return nil, err
		}
	}
}

func stopRecord(ctx context.Context, e *edit, r *record, abandon bool) error {
	whole := r.Phase == phaseReplicating || r.Phase == phaseReady
	switch {
	case !whole && !abandon:
		return fmt.Errorf(`%w before it is stopped; run "tablerelay replicate --once"`, ErrReloadDue)
	case !whole:
		r.note("abandoned before its load had finished")
	}
	if err := e.abandon(ctx, r.Load); err != nil {
		return err
	}
	r.Phase, r.Unfinished, r.Load.Stage, r.Position = phaseStopped, true, engine.Name{}, queue.Position{}
	r.Suspended, r.Failed, r.Direct = false, false, false
	return nil
}

// removeHelpers removes the portions and temporary indexes of loads that did not get to it.
func (t *Target) removeHelpers(ctx context.Context, s *store, records []*record) error {
	for _, r := range records {
		config, err := t.config.PerTable.of(r.Source.Dialect, r.Chosen)
		if err != nil {
			return err
		}
		pointer, ok := config.ReadingType.(accessplan.ClusterPointer)
		if !ok {
			pointer, _ = t.config.ReadingType.(accessplan.ClusterPointer)
		}
		if err := s.leavePortions(ctx, t.relay.source, pointer, r); err != nil {
			return err
		}
		if r.Load.Chunks != 1 {
			err := accessplan.AccessPlanner{Source: t.relay.source}.Release(ctx, r.Source)
			if err != nil && !errors.Is(err, engine.ErrNotFound) {
				return err
			}
		}
	}
	return nil
}
