package replication

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/queue"
)

const (
	// discoveryInterval is how soon a new table that matches the selection is picked up. Where looking takes long, as
	// among a thousand tables, it is put off for up to longestDiscovery.
	discoveryInterval = 5 * time.Second
	longestDiscovery  = time.Minute
	// A failed table is tried again after firstRetry, then twice as long each time, up to longestRetry.
	firstRetry   = 5 * time.Second
	longestRetry = 5 * time.Minute
	// turnPerTarget spaces the idle turns of many targets, so that together they cost the source no more than a few.
	turnPerTarget = 25 * time.Millisecond
)

// tracker keeps one target current while this process leads it. One goroutine applies batches and decides what to
// load; the loads run beside it.
type tracker struct {
	*Target
	*enrolment
	session *session
	logger  *slog.Logger

	loads    sync.WaitGroup
	finished chan loadResult
	loading  map[engine.Name]bool
	// setbacks holds the tables that failed or were refused.
	setbacks map[engine.Name]*setback

	revision            int64
	applyAt, discoverAt time.Time
	wasActive           bool
}

type loadResult struct {
	plans []accessplan.Plan
	err   error
}

type setback struct {
	pause   time.Duration
	retryAt time.Time
}

// follow runs until every table is stopped, or a fault that is not one table's.
func (t *Target) follow(ctx context.Context, e *enrolment) error {
	k := &tracker{
		Target: t, enrolment: e, session: t.session(), logger: t.relay.config.Logger.With("target", t.Label()),
		finished: make(chan loadResult), loading: map[engine.Name]bool{}, setbacks: map[engine.Name]*setback{}, revision: -1,
	}
	k.session.store = e.store
	ctx, cancel := context.WithCancel(ctx)
	defer k.loads.Wait()
	defer cancel()
	defer t.lanes.Store(nil)

	k.startLoad(ctx, e.plans, t.config.Replace)
	e.plans = nil // or their descriptions would stay in memory for good
	var backoff retry.Backoff
	for faults := 0; ; {
		stopped, err := k.turn(ctx)
		switch {
		case stopped:
			return nil
		case engine.IsPassing(err) && faults < 3:
			// A busy lock is no reason to interrupt the loads.
			faults++
			if err := backoff.Wait(ctx); err != nil {
				return err
			}
			continue
		case engine.IsPassing(err) && len(k.loading) > 0:
			k.logger.Warn("a batch will be tried again", "error", err)
		case err != nil:
			return err
		default:
			faults, backoff = 0, retry.Backoff{}
		}
		if err := k.rest(ctx); err != nil {
			return err
		}
	}
}

// rest waits for changes, for a load to end, or for the time to look at the state again.
func (k *tracker) rest(ctx context.Context) error {
	timer := time.NewTimer(max(controlInterval, time.Duration(len(k.relay.Targets()))*turnPerTarget))
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-timer.C:
	case <-k.wake:
	case result := <-k.finished:
		return k.endLoad(ctx, result)
	}
	return nil
}

// turn applies a batch if one is due, and starts the loads that are.
func (k *tracker) turn(ctx context.Context) (stopped bool, err error) {
	if k.restless.Swap(false) {
		k.session.distrust()
		k.discoverAt = time.Time{}
	}
	applyErr := k.applyIfDue(ctx)
	if applyErr != nil || k.session.state == nil || time.Since(k.session.readAt) >= controlInterval {
		if err := k.session.refresh(ctx); err != nil {
			return false, err
		}
	}
	st := k.session.state

	active := slices.ContainsFunc(st.own, (*record).active)
	if !active && (k.wasActive || st.head.Consumer == "") && len(k.loading) == 0 {
		return true, nil
	}
	k.wasActive = k.wasActive || active
	if applyErr != nil {
		return false, applyErr
	}

	if st.head.Revision != k.revision {
		k.revision = st.head.Revision
		k.watchLanes(st)
		if slices.ContainsFunc(st.own, func(r *record) bool { return r.Phase == phaseDue && !k.loading[r.Source.Name] }) {
			k.discoverAt = time.Time{}
		}
	}
	if err := k.retryFailures(ctx, st); err != nil {
		return false, err
	}
	return false, k.discover(ctx, st)
}

// applyIfDue applies a batch, unless the schedule says to wait. A table that has just been loaded does not wait, and
// nor does a Stop.
func (k *tracker) applyIfDue(ctx context.Context) error {
	if st := k.session.state; k.config.Schedule != nil && st != nil && time.Now().Before(k.applyAt) && !st.head.Hurry &&
		!slices.ContainsFunc(st.own, func(r *record) bool { return r.Phase == phaseReady && r.obstacle() == nil }) {
		return nil
	}
	failures := map[engine.Name]error{}
	err := queue.Processor{Queue: k.enrolment.log, Handler: k.session}.Step(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(err, ErrReloadDue) {
		k.logger.Warn("reloading", "cause", err)
	}
	if err := collectFailures(err, failures); err != nil {
		return explainRestored(err)
	}
	for _, failure := range failures {
		k.logger.Error("a table has stopped; the others go on", "error", failure)
	}
	if k.config.Schedule != nil {
		k.applyAt = k.config.Schedule.Next(time.Now())
	}
	return nil
}

func (k *tracker) watchLanes(st *state) {
	lanes := map[int]bool{}
	for _, r := range st.own {
		if r.Phase == phaseReplicating && r.obstacle() == nil && k.config.Schedule == nil {
			lanes[r.Capture.Lane] = true
		}
	}
	k.lanes.Store(&lanes)
}

// setBack starts a table's next pause.
func (k *tracker) setBack(table engine.Name) {
	s := k.setbacks[table]
	if s == nil {
		s = new(setback)
		k.setbacks[table] = s
	}
	s.pause = min(max(2*s.pause, firstRetry), longestRetry)
	s.retryAt = time.Now().Add(s.pause)
}

// retryFailures lets failed tables go on once their pause is over, since the cause may be gone.
func (k *tracker) retryFailures(ctx context.Context, st *state) error {
	var due []*record
	for _, r := range st.own {
		switch s := k.setbacks[r.Source.Name]; {
		case !r.Failed && s != nil && r.Phase == phaseReplicating && r.Position.IsZero():
			delete(k.setbacks, r.Source.Name)
		case !r.Failed && s != nil:
			s.retryAt = time.Time{}
		case !r.Failed || !r.active():
		case s == nil || s.retryAt.IsZero():
			k.setBack(r.Source.Name)
		case time.Now().After(s.retryAt):
			s.retryAt, due = time.Time{}, append(due, r)
		}
	}
	if len(due) > 0 {
		k.nudge()
	}
	return k.retryFailed(ctx, k.store, due)
}

// discover starts the loads of new, due and unfinished tables.
func (k *tracker) discover(ctx context.Context, st *state) error {
	if time.Now().Before(k.discoverAt) {
		return nil
	}
	began := time.Now()
	c, err := k.list(ctx, k.store, st, k.enrolment.log)
	k.discoverAt = began.Add(max(discoveryInterval, time.Duration(len(k.relay.Targets()))*10*turnPerTarget,
		min(sweepShare*time.Since(began), longestDiscovery)))
	if err != nil {
		return err
	}
	stranded := c.stranded(k.store, st)
	maps.DeleteFunc(stranded, func(table engine.Name, _ error) bool { return k.loading[table] })
	if err := k.refuse(ctx, st, stranded); err != nil {
		return err
	}
	names := slices.DeleteFunc(c.outstanding(st), func(name engine.Name) bool {
		s, r := k.setbacks[name], c.underWay[name]
		return k.loading[name] || r != nil && k.loading[r.Source.Name] || s != nil && time.Now().Before(s.retryAt)
	})
	plans, err := k.plansFor(ctx, c, names)
	if err != nil || len(plans) == 0 {
		return err
	}

	// One table that is refused must not keep the others from loading.
	refusals := map[engine.Name]error{}
	if _, err := k.loader(k.enrolment.log).Check(ctx, plans...); engine.IsPassing(err) {
		k.discoverAt = time.Time{}
		return err
	} else if collectFailures(err, refusals) != nil {
		return k.endLoad(ctx, loadResult{plans, err})
	}
	plans = slices.DeleteFunc(plans, func(plan accessplan.Plan) bool { return refusals[plan.Table.Name] != nil })
	k.startLoad(ctx, plans, false)
	return k.refuse(ctx, st, refusals)
}

func (k *tracker) startLoad(ctx context.Context, plans []accessplan.Plan, replace bool) {
	if len(plans) == 0 {
		return
	}
	for _, plan := range plans {
		k.loading[plan.Table.Name] = true
		k.refusals.Delete(plan.Table.Name)
	}
	loader := k.loader(k.enrolment.log)
	loader.Replace = replace
	loader.Progress = func(p Progress) {
		if p.State == Loaded {
			k.nudge()
		}
		k.report(p)
	}
	k.loads.Go(func() {
		result := loadResult{plans, loader.Load(ctx, plans...)}
		select {
		case k.finished <- result:
		case <-ctx.Done():
		}
	})
}

func (k *tracker) endLoad(ctx context.Context, result loadResult) error {
	failures := map[engine.Name]error{}
	err := collectFailures(result.err, failures)
	// An outage is no fault of the tables': the replication starts again, and with it their loads.
	if isFinal(err) || engine.IsPassing(err) || errors.Is(result.err, queue.ErrRestored) {
		return result.err
	}
	for _, plan := range result.plans {
		delete(k.loading, plan.Table.Name)
		if err != nil {
			failures[plan.Table.Name] = err
		}
	}
	if result.err == nil {
		k.applyAt = time.Time{} // staged rows take their place in a batch
	}
	k.nudge()
	st, readErr := k.read(ctx, k.session.state)
	if readErr != nil {
		return readErr
	}
	return k.refuse(ctx, st, failures)
}

// refuse makes the failure of tables' loads known, in their records where they have one.
func (k *tracker) refuse(ctx context.Context, st *state, failures map[engine.Name]error) error {
	for table, failure := range failures {
		k.logger.Error("a table could not be loaded; the others go on", "error", failure)
		k.setBack(table)
		k.refusals.Store(table, failure)
		cause := failure
		if named, ok := errors.AsType[*TableError](failure); ok {
			cause = named.Err
		}
		records := st.where(func(r *record) bool { return r.Source.Name == table && r.active() && r.filling() })
		err := k.update(ctx, func(e *edit) error {
			if len(records) == 0 {
				e.head.LastError = faultOf(failure)
				return nil
			}
			r, err := e.hold(ctx, records[0].key())
			if r != nil && r.filling() {
				r.fail(&e.head, cause)
				e.put(r)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// nudge makes a running replication read its state now.
func (t *Target) nudge() {
	t.restless.Store(true)
	signal(t.wake)
}
