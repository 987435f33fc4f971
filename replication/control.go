package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/suggest"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/trigger"
)

// Suspend pauses the applying of changes to the named tables, or to all. Capture goes on. No batch reaches them
// after it returns.
func (t *Target) Suspend(ctx context.Context, tables ...string) error {
	return t.command(ctx, tables, (*record).active, func(e *edit, r *record) {
		r.detach(&e.head)
		r.Suspended = true
	})
}

// Resume lets suspended or failed tables carry on where they stood, with no new load. Without names it means all.
func (t *Target) Resume(ctx context.Context, tables ...string) error {
	return t.command(ctx, tables, (*record).active, func(_ *edit, r *record) { r.Suspended, r.Failed = false, false })
}

// Reload has the named tables, or all, loaded again under the present rules: by the running Replicate, or else by the
// next Replicate or Load. That goes for a named copy that is the user's too, and without names for all such if none
// is replicating. The old rows stay readable until the new ones take their place.
func (t *Target) Reload(ctx context.Context, tables ...string) error {
	_, st, err := t.open(ctx)
	if err != nil {
		return err
	}
	if err := t.checkLineage(ctx, st); err != nil {
		return err
	}
	replicating := slices.ContainsFunc(st.own, (*record).active)
	eligible := func(r *record) bool {
		superseded := slices.ContainsFunc(st.own, func(o *record) bool { return o.Source.Name == r.Source.Name && !o.released() })
		return !r.released() || !superseded && (len(tables) > 0 || !replicating)
	}
	return t.command(ctx, tables, eligible, func(e *edit, r *record) {
		if r.released() {
			r.Capture, r.Unfinished = trigger.Captured{}, false
		}
		r.reload(&e.head, "a reload was asked for")
		if r.Suspended = false; !r.captured() {
			r.Position = queue.Position{}
		}
	})
}

// command changes the records of the named tables, among those that are eligible.
func (t *Target) command(ctx context.Context, tables []string, eligible func(*record) bool, change func(*edit, *record)) error {
	defer t.nudge()
	return t.patiently(ctx, func(s *store) error {
		st, err := s.read(ctx, nil)
		if err != nil {
			return err
		}
		records, err := named(s, st.where(eligible), tables)
		if err != nil {
			return err
		}
		return s.updateEach(ctx, records, func(e *edit, r *record) error {
			if eligible(r) {
				change(e, r)
			}
			return nil
		})
	})
}

// named picks the records that names or globs select, or all if there are none.
func named(s *store, records []*record, patterns []string) ([]*record, error) {
	if len(records) == 0 {
		return nil, fmt.Errorf("%w: %q from %s has none in %s", ErrUnknownTable, s.owner.Name, s.source.Label, s.info.Label)
	}
	if len(patterns) == 0 {
		return records, nil
	}
	var picked []*record
	for _, pattern := range patterns {
		near := func(r *record) int { return max(closeness(pattern, r.Source.Name), closeness(pattern, r.Chosen)) }
		best := near(slices.MaxFunc(records, func(a, b *record) int { return near(a) - near(b) }))
		matches := slices.DeleteFunc(slices.Clone(records), func(r *record) bool { return near(r) != best })
		switch {
		case best == unrelated:
			var names []engine.Name
			for _, r := range records {
				names = append(names, r.Source.Name)
			}
			return nil, fmt.Errorf("%q is %w%s", pattern, ErrUnknownTable, suggest.Hint(pattern, spellings(names)))
		case best != byGlob && slices.ContainsFunc(matches, func(r *record) bool { return r.Source.Name != matches[0].Source.Name }):
			return nil, fmt.Errorf("%q could be %s or %s; give its full name", pattern, matches[0].Source.Name, matches[len(matches)-1].Source.Name)
		}
		for _, r := range matches {
			if !slices.Contains(picked, r) {
				picked = append(picked, r)
			}
		}
	}
	return picked, nil
}

func (t *Target) storeWorkers(ctx context.Context, workers int) error {
	s, st, err := t.open(ctx)
	if err != nil {
		return err
	}
	if len(st.own) == 0 {
		if t.run.Load() != nil {
			return nil // it is starting in this process, whose budget is already set
		}
		return errors.New("no load or replication has been started under this name")
	}
	return s.update(ctx, func(e *edit) error {
		e.head.Workers = workers
		return nil
	})
}
