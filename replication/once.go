package replication

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
)

// mostPasses bounds the reloads of one Once, on a table whose schema never stands still.
const mostPasses = 10

func (t *Target) once(ctx context.Context) error {
	var goal goal
	var outcome error
	var found *state
	err := t.patiently(ctx, func(s *store) (err error) {
		if found == nil {
			if found, err = s.read(ctx, nil); err != nil {
				return err
			}
		}
		return t.lead(ctx, s, func(ctx context.Context) (err error) {
			outcome, err = t.catchUp(ctx, outset{found})
			return err
		}, func() (bool, error) { return t.reached(ctx, &goal, true) })
	})
	return cmp.Or(err, outcome)
}

// catchUp loads and applies until no table is due. outcome joins the failures of single tables.
func (t *Target) catchUp(ctx context.Context, from outset) (outcome, err error) {
	e, err := t.enrol(ctx, from, true)
	if err != nil {
		return nil, err
	}
	session, loader := t.session(), t.loader(e.log)
	failures := map[engine.Name]error{}
	for pass := 1; ; pass++ {
		if err := collectFailures(loader.Load(ctx, e.plans...), failures); err != nil {
			return nil, err
		}
		session.distrust()
		if err := collectFailures(queue.Processor{Queue: e.log, Handler: session}.Step(ctx), failures); err != nil {
			return nil, err
		}

		st, err := e.read(ctx, nil)
		if err != nil {
			return nil, err
		}
		c, err := t.list(ctx, e.store, st, e.log)
		if err != nil {
			return nil, err
		}
		if e.plans, err = t.plansFor(ctx, c, c.outstanding(st)); err != nil {
			return nil, err
		}
		maps.Copy(failures, c.stranded(e.store, st))
		e.plans = slices.DeleteFunc(e.plans, func(plan accessplan.Plan) bool { return failures[plan.Table.Name] != nil })
		if len(e.plans) == 0 || pass == mostPasses {
			return unfinished(e.store, st, failures), nil
		}
		loader.Replace = false
	}
}

// collectFailures notes the tables that an error names, and returns whatever else is in it. A due reload is no failure.
func collectFailures(err error, failures map[engine.Name]error) error {
	switch e := err.(type) { //nolint:errorlint // it walks the tree itself
	case nil:
		return nil
	case *TableError:
		if !errors.Is(e, ErrReloadDue) {
			failures[e.Table] = e
		}
		return nil
	case interface{ Unwrap() []error }:
		var rest []error
		for _, part := range e.Unwrap() {
			rest = append(rest, collectFailures(part, failures))
		}
		if errors.As(err, new(*TableError)) {
			return errors.Join(rest...)
		}
	case interface{ Unwrap() error }:
		if !engine.IsPassing(err) && errors.As(err, new(*TableError)) {
			return collectFailures(e.Unwrap(), failures)
		}
	}
	return err
}

// unfinished names the tables that are not replicating, with the error that this process met if there is one.
func unfinished(s *store, st *state, failures map[engine.Name]error) error {
	var errs []error
	for _, r := range st.where((*record).active) {
		if failures[r.Source.Name] != nil {
			continue
		}
		if err := r.obstacle(); err != nil {
			errs = append(errs, s.tableError(r.Source.Name, err))
		} else if r.Phase != phaseReplicating {
			errs = append(errs, s.tableError(r.Source.Name, ErrReloadDue))
		}
	}
	for _, name := range sortedNames(failures) {
		errs = append(errs, failures[name])
	}
	return errors.Join(errs...)
}

// obstacle says why a table will not catch up by itself.
func (r *record) obstacle() error {
	switch {
	case r.Suspended:
		return ErrSuspended
	case r.Failed:
		return errors.New(r.LastError.Text)
	}
	return nil
}
