package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/queue"
)

const (
	// pollInterval is most of the delay from commit to target. A poll of an idle source is one trivial query.
	pollInterval = 20 * time.Millisecond
	// quietPollInterval takes over after quietAfter without changes.
	quietPollInterval = 100 * time.Millisecond
	quietAfter        = 5 * time.Second
	// tendInterval is how often the log is emptied and held to its cap, whatever the targets do.
	tendInterval = time.Second
	// overduePause lets running batches free the buffers' locks.
	overduePause = 100 * time.Millisecond
)

// Replicate installs capture, loads what is not loaded, and then follows the source's changes until the context ends
// or every table has been stopped. It picks up new tables that match, reloads those that need it, tries failed ones
// again with backoff, and rides out an outage of either database. A second process waits as a standby.
//
// What is wrong at the start is an error before anything changes. So is a source that was restored or replaced, at
// any time. Such an error ends one target; Replicate returns when none is left.
func (r *Replicator) Replicate(ctx context.Context) error {
	s := &supervision{ctx: ctx, relay: r, ended: make(chan struct{})}
	r.mu.Lock()
	if r.running != nil || len(r.targets) == 0 {
		r.mu.Unlock()
		return errors.New("this Replicator is already replicating, or has no target")
	}
	r.running = s
	for _, t := range r.targets {
		s.start(t)
	}
	r.mu.Unlock()

	stop := background(ctx, r.poll)
	<-s.ended
	stop()
	return cmp.Or(ctx.Err(), errors.Join(s.errs...))
}

// supervision is one call of Replicate. The Replicator's mutex guards it.
type supervision struct {
	ctx    context.Context
	relay  *Replicator
	active int
	errs   []error
	ended  chan struct{}
}

// run is a target's part in one call of Replicate.
type run struct {
	done chan struct{}
	err  error // set before done is closed
}

func (s *supervision) start(t *Target) {
	r := s.relay
	ctx, cancel := context.WithCancel(s.ctx)
	current := &run{done: make(chan struct{})}
	t.run.Store(current)
	t.halt = func() {
		cancel()
		<-current.done
	}
	s.active++

	go func() {
		defer close(current.done)
		defer cancel()
		current.err = t.supervise(ctx)
		r.mu.Lock()
		defer r.mu.Unlock()
		if err := current.err; err != nil && ctx.Err() == nil {
			if len(r.targets) > 1 {
				err = fmt.Errorf("%s: %w", t.Label(), err)
				r.config.Logger.Error("replication has ended for one target", "error", err)
			}
			s.errs = append(s.errs, err)
		}
		if s.active--; s.active == 0 {
			r.running = nil
			close(s.ended)
		}
	}()
}

// supervise keeps one target replicating.
func (t *Target) supervise(ctx context.Context) error {
	var backoff retry.Backoff
	var found *state // at the target's first answer
	for started := false; ; {
		began := time.Now()
		s, st, err := t.open(ctx)
		if err == nil {
			found = cmp.Or(found, st)
			err = t.lead(ctx, s, func(ctx context.Context) error {
				e, err := t.enrol(ctx, outset{found}, !started)
				if err != nil {
					return err
				}
				started = true
				return t.follow(ctx, e)
			}, nil)
		}
		if errors.Is(err, errStopped) {
			return nil
		}

		// A wrong address must be an error. But among several targets, one that is down is waited for.
		waitable := started || engine.IsPassing(err) && (found != nil || t.othersCanWork(ctx))
		if err == nil || ctx.Err() != nil || !waitable || isFinal(err) {
			return cmp.Or(ctx.Err(), err)
		}
		t.relay.config.Logger.Warn("replication is interrupted, and will be tried again", "target", t.Label(), "error", err)
		if s != nil && started {
			_ = s.update(ctx, func(e *edit) error { // the target may be what is down
				e.head.LastError = faultOf(err)
				return nil
			})
		}
		if time.Since(began) > time.Minute {
			backoff = retry.Backoff{}
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

func (t *Target) othersCanWork(ctx context.Context) bool {
	if len(t.relay.Targets()) == 1 {
		return false
	}
	_, err := t.relay.source.Info(ctx)
	return err == nil
}

func isFinal(err error) bool {
	return errors.Is(err, queue.ErrRestored) || errors.Is(err, engine.ErrNewerFormat) || errors.Is(err, ErrUsersTable)
}

// poll asks the source, once for all targets, which tables have new changes, and wakes the targets that copy them.
func (r *Replicator) poll(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	overdue := make(chan struct{}, 1)
	group.Go(func() {
		for retry.Sleep(ctx, tendInterval) == nil {
			if r.tend(ctx) {
				signal(overdue)
			}
		}
	})

	buffer := r.capture.Log("").Buffer
	var since queue.Position
	var backoff retry.Backoff
	for changedAt := time.Now(); ctx.Err() == nil; {
		now, lanes, err := buffer.Poll(ctx, since)
		if err != nil {
			// The targets meet the same fault at their next turn, and report it. Before the first, there is no log.
			since = queue.Position{}
			_ = backoff.Wait(ctx)
			continue
		}
		if len(lanes) > 0 || since.IsZero() {
			changedAt = time.Now()
			for _, t := range r.Targets() {
				t.offer(lanes)
			}
		}
		since, backoff = now, retry.Backoff{}

		pause := pollInterval
		if time.Since(changedAt) > quietAfter {
			pause = quietPollInterval
		}
		select {
		case <-overdue:
			_ = retry.Sleep(ctx, overduePause)
			r.tend(ctx)
		default:
			_ = retry.Sleep(ctx, pause)
		}
	}
}

// offer wakes the target if it copies one of the lanes. No lanes means that any may have changed.
func (t *Target) offer(lanes []int) {
	wanted := t.lanes.Load()
	if wanted == nil {
		return
	}
	for _, lane := range lanes {
		if (*wanted)[lane] {
			signal(t.wake)
		}
	}
	if len(lanes) == 0 {
		signal(t.wake)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// tend holds the log to its cap and empties what is consumed. It reports whether readers keep it from that.
func (r *Replicator) tend(ctx context.Context) (overdue bool) {
	buffer := r.capture.Log("").Buffer
	err := r.capLog(ctx, buffer)
	for reclaimed := (queue.Reclaimed{More: true}); err == nil && reclaimed.More; overdue = reclaimed.Overdue {
		reclaimed, err = buffer.Reclaim(ctx)
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, queue.ErrNoBuffer) && !engine.IsPassing(err) {
		r.config.Logger.Warn("the source's log could not be emptied", "error", err)
	}
	return overdue
}
