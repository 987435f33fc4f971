package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/queue"
)

// waitInterval is the longest pause between two looks at another process's progress.
const waitInterval = 100 * time.Millisecond

// Wait returns once all that was committed on the source before the call is in the target, loads included. It does
// no work itself: a Replicate must be running, or about to, here or in another process.
//
// A failed or suspended table is an error, and so is the end of this Replicator's own Replicate.
func (t *Target) Wait(ctx context.Context) error {
	var g goal
	if before := t.run.Load(); before != nil && before.ended() && errors.Is(before.err, context.Canceled) {
		g.ignore = before
	}
	t.nudge()
	return t.await(ctx, &g)
}

func (t *Target) await(ctx context.Context, g *goal) error {
	for pause := time.Millisecond; ; pause = min(2*pause, waitInterval) {
		current := t.run.Load()
		ended := current != nil && current != g.ignore && current.ended()
		done, err := t.reached(ctx, g, current != nil && !ended || len(t.config.Tables) > 0)
		switch {
		case ended && !done:
			return cmp.Or(current.err, err, errors.New("the replication has ended"))
		case done, err != nil && (!engine.IsPassing(err) || g.store == nil):
			return err
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (r *run) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// goal is a state of the source that a target is to reach.
type goal struct {
	// position is that of the first look at the log, which is no earlier than the call.
	position queue.Position
	// only limits the goal to some tables.
	only   func(*record) bool
	ignore *run
	// missedSince is when a selected table was first found to have no record.
	missedSince time.Time

	store *store
	state *state
}

// reached looks once at whether the target has reached a goal. expectAll makes it wait for selected tables that have
// no record yet, which is right only if our selection is the running replicator's.
func (t *Target) reached(ctx context.Context, g *goal, expectAll bool) (bool, error) {
	var err error
	if g.state == nil || g.state.head.Position.IsZero() {
		// A SQLite source gets its lasting identity only when capture is installed.
		g.store, g.state, err = t.open(ctx)
	} else {
		var st *state
		if st, err = g.store.read(ctx, g.state); err == nil {
			g.state = st
		}
	}
	if err != nil {
		return false, err
	}
	st := g.state
	tables := st.where(func(r *record) bool { return r.active() && (g.only == nil || g.only(r)) })
	if len(tables) == 0 {
		if g.only == nil && !g.position.IsZero() {
			return false, errStopped
		}
		return g.only != nil, nil
	}

	batch, err := beginChecked(ctx, t.log(st).Consumer, st.head.Newest)
	if err != nil {
		return false, err
	}
	defer batch.Close()
	g.position = cmp.Or(g.position, batch.Position)

	var obstacles []error
	var behind, altered []*record
	for _, r := range tables {
		switch since := r.since(&st.head); {
		case r.obstacle() != nil:
			obstacles = append(obstacles, g.store.tableError(r.Source.Name, r.obstacle()))
		case r.Phase != phaseReplicating, r.owed(), since.Before(batch.Confirmed):
			return false, nil
		case since.Alterations != g.position.Alterations && !g.position.Before(since):
			altered = append(altered, r)
		case since.Before(g.position):
			behind = append(behind, r)
		}
	}
	// An empty poll moves no position, so a table that is behind may still have everything.
	if len(behind) > 0 {
		lanes, err := batch.Lanes(ctx, st.head.Position)
		if err != nil || slices.ContainsFunc(behind, func(r *record) bool { return slices.Contains(lanes, r.Capture.Lane) }) {
			return false, err
		}
	}
	if changes, err := backlog(ctx, batch, &st.head, altered); err != nil || len(changes) > 0 {
		return false, err
	}
	drifts, err := findDrifts(ctx, batch.Tx, slices.DeleteFunc(tables, func(r *record) bool { return r.obstacle() != nil }))
	if err != nil || slices.ContainsFunc(drifts, drifted.matters) {
		return false, err
	}
	batch.Close()

	if expectAll && g.only == nil {
		c, err := t.list(ctx, g.store, st, t.log(st))
		if err != nil {
			return false, err
		}
		if awaited := c.outstanding(st); len(awaited) > 0 {
			return false, cmp.Or(t.refusalOf(awaited), t.neglectOf(g, awaited))
		}
	}
	return true, errors.Join(obstacles...)
}

// refusalOf is the error with which this process last refused to load one of the tables, if it did.
func (t *Target) refusalOf(tables []engine.Name) error {
	var errs []error
	for _, table := range tables {
		if refusal, ok := t.refusals.Load(table); ok {
			errs = append(errs, refusal.(error))
		}
	}
	return errors.Join(errs...)
}

// neglectOf says why another process will not load one of the tables: it has refused it, or does not seem to select it.
func (t *Target) neglectOf(g *goal, tables []engine.Name) error {
	if current := t.run.Load(); current != nil && !current.ended() {
		return nil
	}
	for _, table := range tables {
		if last := g.state.head.LastError.Text; strings.HasPrefix(last, table.String()+" to ") {
			return errors.New(last)
		}
	}
	g.missedSince = cmp.Or(g.missedSince, time.Now())
	if time.Since(g.missedSince) > cmp.Or(t.config.Patience, defaultPatience) {
		return fmt.Errorf("the running replicator has not taken up %s; select the tables that it selects", tables[0])
	}
	return nil
}
