package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/trigger"
)

// Target is one target of a Replicator.
type Target struct {
	relay  *Replicator
	sink   engine.Sink
	config Config
	number int
	label  atomic.Pointer[string]
	// leading is the lock of a sink that has none of its own.
	leading atomic.Bool

	// wake asks a running replication to look at the log and at its state now.
	wake     chan struct{}
	restless atomic.Bool                  // the state has changed, and is to be read at the next waking
	lanes    atomic.Pointer[map[int]bool] // those whose entries wake it
	refusals sync.Map                     // the error by engine.Name of each table that could not be loaded
	run      atomic.Pointer[run]
	halt     func() // ends its part in Replicate; guarded by the Replicator's mutex
}

// Label names the target for people.
func (t *Target) Label() string {
	if found := t.label.Load(); found != nil && t.config.Label == "" {
		return *found
	}
	return cmp.Or(t.config.Label, fmt.Sprintf("target %d", t.number))
}

// Schedule says when the target's changes are applied. Nil means as they come.
func (t *Target) Schedule() Schedule { return t.config.Schedule }

func (t *Target) open(ctx context.Context) (*store, *state, error) {
	s, err := openStore(ctx, t.relay.source, t.sink, t.config.Name)
	if err != nil {
		return nil, nil, err
	}
	if s.dialect != "" {
		t.label.Store(new(s.info.Label))
	}
	st, err := s.read(ctx, nil)
	return s, st, err
}

func (t *Target) loader(log *trigger.Log) Loader {
	r := t.relay
	l := Loader{
		Source: r.source, Sink: t.sink, Log: log, Name: t.config.Name, PerTable: t.config.PerTable, Replace: t.config.Replace,
		Budget: r.budget, Patience: t.config.Patience, Dispatch: t.config.Dispatch, Logger: r.config.Logger,
	}
	if r.config.Progress != nil {
		l.Progress = func(p Progress) {
			r.reporting.Lock()
			defer r.reporting.Unlock()
			p.Target = t.Label()
			r.config.Progress(p)
		}
	}
	return l
}

func (t *Target) session() *session {
	return Applier{Source: t.relay.source, Sink: t.sink, PerTable: t.config.PerTable, Logger: t.relay.config.Logger}.session()
}

// log is the target's view of the source's log. Until it has a consumer, the name serves for checks.
func (t *Target) log(st *state) *trigger.Log {
	return t.relay.capture.Log(cmp.Or(st.head.Consumer, t.config.Name))
}

// tryLead makes this process the one that works on the replication, or fails with engine.ErrLocked.
func (t *Target) tryLead(ctx context.Context, s *store) (context.Context, func(), error) {
	// The lock is in the target where it can be, so that many targets cost the source no connection each.
	if locker, ok := t.sink.(engine.Locker); ok {
		return locker.TryLock(ctx, "replication "+s.source.Place+" "+s.owner.Name)
	}
	if t.leading.Swap(true) {
		return nil, nil, engine.ErrLocked
	}
	return ctx, func() { t.leading.Store(false) }, nil
}

// lead runs work as the replication's only process. While another is that, it calls standBy from time to time, and
// gives up if that says so.
func (t *Target) lead(ctx context.Context, s *store, work func(context.Context) error, standBy func() (done bool, err error)) error {
	for waited := false; ; waited = true {
		held, release, err := t.tryLead(ctx, s)
		if err == nil {
			defer release()
			err = work(held)
			if cause := context.Cause(held); err != nil && cause != nil && ctx.Err() == nil {
				return cause
			}
			return err
		}
		if !errors.Is(err, engine.ErrLocked) {
			return err
		}
		if !waited {
			t.relay.config.Logger.Info("another process is working on this replication; standing by", "target", t.Label())
		}
		if standBy != nil {
			if done, err := standBy(); done || err != nil {
				return err
			}
		}
		if err := retry.Sleep(ctx, waitInterval); err != nil {
			return err
		}
	}
}

// patiently repeats work through passing faults, but not before both databases have answered once: a wrong address
// must be an error, not a wait.
func (t *Target) patiently(ctx context.Context, work func(*store) error) error {
	s, _, err := t.open(ctx)
	if err != nil {
		return err
	}
	return retry.Do(ctx, cmp.Or(t.config.Patience, defaultPatience), func() error { return work(s) })
}

func (t *Target) load(ctx context.Context) error {
	var outcome error
	err := t.patiently(ctx, func(s *store) error {
		return t.lead(ctx, s, func(ctx context.Context) error {
			st, err := s.read(ctx, nil)
			if err != nil {
				return err
			}
			plans, err := t.choose(ctx, s, st, nil)
			if err != nil {
				return err
			}
			if err := forgetWorkers(ctx, s, st); err != nil {
				return err
			}
			// The Loader has had its own patience, so only the loss of the lock is a reason to go round again.
			outcome = t.loader(nil).Load(ctx, plans...)
			return context.Cause(ctx)
		}, nil)
	})
	return cmp.Or(err, outcome)
}

// forgetWorkers drops a worker count that was set for an earlier process.
func forgetWorkers(ctx context.Context, s *store, st *state) error {
	if st.head.Workers == 0 {
		return nil
	}
	return s.update(ctx, func(e *edit) error {
		e.head.Workers = 0
		return nil
	})
}

// enrolment is a target that is ready to replicate.
type enrolment struct {
	*store
	log   *trigger.Log
	plans []accessplan.Plan // of the tables that it copies
}

// enrol checks all that can be checked, and only then registers the target with the source. After an interruption
// it checks only that the source is the same: what one table lacks by now must not hold up the others.
func (t *Target) enrol(ctx context.Context, first bool) (*enrolment, error) {
	s, st, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	if !first && slices.ContainsFunc(st.own, (*record).active) {
		return &enrolment{store: s, log: t.log(st)}, t.checkLineage(ctx, st)
	}
	plans, _, err := t.admit(ctx, s, st)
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
	return &enrolment{s, log, plans}, t.retryFailed(ctx, s, st.where(func(r *record) bool { return r.Failed }))
}

// consumerPrefix starts the name of this target's consumer. The label lets Stop find it when the target is gone.
func (t *Target) consumerPrefix() string {
	return t.config.Name + consumerSeparator + t.Label() + " #"
}

// admit picks the tables to replicate and checks them, changing nothing.
func (t *Target) admit(ctx context.Context, s *store, st *state) ([]accessplan.Plan, []TableCheck, error) {
	if err := t.checkLineage(ctx, st); err != nil {
		return nil, nil, err
	}
	log := t.log(st)
	plans, err := t.choose(ctx, s, st, log)
	if err != nil {
		return nil, nil, err
	}
	// A table that was stopped stays so while the others go on. If none does, the Loader refuses them all.
	if slices.ContainsFunc(st.own, (*record).active) && !t.config.Replace {
		plans = slices.DeleteFunc(plans, func(plan accessplan.Plan) bool {
			stopped := st.isStopped(plan.Table.Name)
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
