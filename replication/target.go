package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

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
	parsed parsedRecords
	// leading is the lock of a sink that has none of its own.
	leading atomic.Bool

	// wake asks a running replication to look at the log and at its state now.
	wake     chan struct{}
	restless atomic.Bool                  // the state has changed, and is to be read at the next waking
	lanes    atomic.Pointer[map[int]bool] // those whose entries wake it
	refusals sync.Map                     // the error by engine.Name of each table that could not be loaded
	pace     atomic.Pointer[pace]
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
	s.parsed = &t.parsed
	st, err := s.read(ctx, nil)
	return s, st, err
}

func (t *Target) loader(log *trigger.Log) Loader {
	r := t.relay
	return Loader{
		Source: r.source, Sink: t.sink, Log: log, Name: t.config.Name, PerTable: t.config.PerTable, Replace: t.config.Replace,
		Budget: r.budget, Patience: t.config.Patience, Dispatch: t.config.Dispatch, Progress: t.report, Logger: r.config.Logger,
	}
}

func (t *Target) report(p Progress) {
	if r := t.relay; r.config.Progress != nil {
		r.reporting.Lock()
		defer r.reporting.Unlock()
		p.Target = t.Label()
		r.config.Progress(p)
	}
}

func (t *Target) session() *session {
	s := Applier{Source: t.relay.source, Sink: t.sink, PerTable: t.config.PerTable, Logger: t.relay.config.Logger}.session()
	s.pace = &t.pace
	return s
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
