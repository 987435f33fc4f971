package replication

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/trigger"
)

// enrolment is a target that is ready to replicate.
type enrolment struct {
	*store
	log   *trigger.Log
	plans []accessplan.Plan // of the tables that it copies
}

// outset is the state in which a call of Replicate or Once found its target. Replace is consent to overwrite what was
// the user's then. A process that stood by, or was cut off, during a Stop has none for the new production database.
type outset struct{ *state }

// sawStop reports whether a record has been stopped since.
func (o outset) sawStop(r *record) bool {
	was := o.all[r.key()]
	return r.Phase == phaseStopped && (was == nil || was.Phase != phaseStopped || was.Load.ID != r.Load.ID)
}

// enrol checks all that can be checked, and only then registers the target with the source. After an interruption
// it checks only that the source is the same: what one table lacks by now must not hold up the others.
func (t *Target) enrol(ctx context.Context, from outset, first bool) (*enrolment, error) {
	s, st, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	if !first && slices.ContainsFunc(st.own, (*record).active) {
		return &enrolment{store: s, log: t.log(st)}, t.checkLineage(ctx, st)
	}
	if slices.ContainsFunc(st.own, from.sawStop) && !slices.ContainsFunc(st.own, (*record).active) {
		return nil, errStopped
	}
	plans, _, err := t.admit(ctx, s, st, from)
	if err != nil {
		return nil, err
	}

	if s.owner.Source, err = t.relay.capture.Identify(ctx); err != nil {
		return nil, err
	}
	var consumer string
	err = s.update(ctx, func(e *edit) error {
		// Stored before it is registered, so that no crash leaves the source with a consumer that nobody knows.
		e.head.Consumer = cmp.Or(e.head.Consumer, t.consumerPrefix()+newID())
		e.head.Workers, consumer = 0, e.head.Consumer
		return nil
	})
	if err != nil {
		return nil, err
	}
	log, err := t.relay.capture.Install(ctx, consumer)
	if err != nil {
		return nil, err
	}
	t.warnOfNamesakes(ctx, consumer)
	return &enrolment{s, log, plans}, t.retryFailed(ctx, s, st.where(func(r *record) bool { return r.Failed }))
}

// consumerPrefix starts the name of this target's consumer. The label lets Stop find it when the target is gone.
func (t *Target) consumerPrefix() string {
	return t.config.Name + consumerSeparator + t.Label() + " #"
}

// admit picks the tables to replicate and checks them, changing nothing.
func (t *Target) admit(ctx context.Context, s *store, st *state, from outset) ([]accessplan.Plan, []TableCheck, error) {
	if err := t.checkLineage(ctx, st); err != nil {
		return nil, nil, err
	}
	log := t.log(st)
	plans, err := t.choose(ctx, s, st, log)
	if err != nil {
		return nil, nil, err
	}
	// A table that was stopped stays so while the others go on. If none does, the Loader refuses them all.
	if slices.ContainsFunc(st.own, (*record).active) {
		spared := st.where(func(r *record) bool { return !t.config.Replace || from.sawStop(r) })
		plans = slices.DeleteFunc(plans, func(plan accessplan.Plan) bool {
			stopped := st.isStopped(plan.Table.Name) &&
				slices.ContainsFunc(spared, func(r *record) bool { return r.Source.Name == plan.Table.Name })
			if stopped {
				t.relay.config.Logger.Warn("stopped, and left as it is", "table", plan.Table.Name.String(), "target", t.Label())
			}
			return stopped
		})
	}
	checks, err := t.check(ctx, log, plans)
	return plans, checks, err
}

// checkLineage refuses a source that was restored since the target last read it.
func (t *Target) checkLineage(ctx context.Context, st *state) error {
	if !slices.ContainsFunc(st.own, (*record).active) {
		return nil
	}
	batch, err := beginChecked(ctx, t.log(st).Consumer, st.head.Newest)
	if err == nil {
		batch.Close()
	}
	return err
}

func (t *Target) check(ctx context.Context, log *trigger.Log, plans []accessplan.Plan) ([]TableCheck, error) {
	checks, err := t.loader(log).Check(ctx, plans...)
	var fresh []*engine.Table
	for _, check := range checks {
		if check.Fresh {
			fresh = append(fresh, check.Source)
		}
	}
	if len(fresh) == 0 {
		return checks, err
	}
	return checks, errors.Join(err, t.relay.capture.Check(ctx, fresh...))
}

func (st *state) isStopped(source engine.Name) bool {
	records := st.where(func(r *record) bool { return r.Source.Name == source })
	return len(records) > 0 && !slices.ContainsFunc(records, func(r *record) bool { return r.Phase != phaseStopped })
}

func (t *Target) retryFailed(ctx context.Context, s *store, failed []*record) error {
	if len(failed) == 0 {
		return nil
	}
	return s.updateEach(ctx, failed, func(_ *edit, r *record) error {
		r.Failed = false
		return nil
	})
}
