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
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/trigger"
)

// errProgress ends an attempt that changed a table's record in place of applying rows. Another follows at once.
var errProgress = errors.New("a table's state changed")

// attempt is one try at applying a snapshot.
type attempt struct {
	*session
	batch *queue.Batch

	tables  []*record // those that move with this batch
	changes map[int]trigger.Change
	// reprinted are the tables whose fingerprint changed harmlessly.
	reprinted []drifted
	failures  []error
	idle      bool
	// countedTo is the moment up to which the head's Busy has the attempt's time.
	countedTo time.Time
}

func (a *attempt) run(ctx context.Context) (err error) {
	if time.Since(a.readAt) >= controlInterval {
		if err := a.refresh(ctx); err != nil {
			return err
		}
	}
	h := &a.state.head
	if a.idle = true; h.Position.IsZero() {
		return nil
	}
	if err := explainRestored(a.batch.Check(ctx, h.Newest)); err != nil {
		if engine.IsPassing(err) {
			return fmt.Errorf("%w: %w", errOvertaken, err)
		}
		return err
	}
	if err := a.chooseTables(ctx); err != nil {
		return err
	}
	if a.changes, err = backlog(ctx, a.batch, h, a.tables); err != nil {
		return err
	}

	work := slices.DeleteFunc(slices.Clone(a.tables), func(r *record) bool {
		_, changed := a.changes[r.Capture.Lane]
		return !changed && !r.owed()
	})
	if err := a.followSchemas(ctx, work); err != nil {
		return err
	}
	if a.idle = len(work) == 0; a.idle {
		if move, err := a.shouldMove(ctx); !move {
			return err
		}
	}

	err = a.apply(ctx, work)
	var refused commitError
	if errors.As(err, &refused) && isTablesOwn(ctx, err) && len(work) > 0 {
		return cmp.Or(a.failSuspects(ctx, work, refused.error), errProgress)
	}
	var failed *TableError
	if errors.As(err, &failed) && isTablesOwn(ctx, err) {
		i := slices.IndexFunc(work, func(r *record) bool { return r.Source.Name == failed.Table })
		return cmp.Or(a.widenOrFail(ctx, work[i], failed.Err), errProgress)
	}
	return err
}

// isTablesOwn reports whether an error in one table's work would come again however often the batch were tried.
func isTablesOwn(ctx context.Context, err error) bool {
	return ctx.Err() == nil && !engine.IsPassing(err) && !errors.Is(err, engine.ErrRewritten)
}

// chooseTables picks the tables that can move, and marks those whose part of the log is gone.
func (a *attempt) chooseTables(ctx context.Context) error {
	st := a.state
	// Tables that foreign keys tie together get their rows together.
	tiedAreWhole := !slices.ContainsFunc(st.own, func(r *record) bool { return r.active() && r.Ordered && r.filling() })
	a.tables = st.where(func(r *record) bool {
		return r.active() && !r.Suspended && !r.Failed &&
			(r.Phase == phaseReplicating || r.Phase == phaseReady || r.Phase == phaseStaged && tiedAreWhole)
	})

	var lost []*record
	for _, r := range a.tables {
		switch since := r.since(&st.head); {
		case a.batch.Position.Before(since):
			return errOvertaken
		case since.Before(a.batch.Confirmed):
			lost = append(lost, r)
		}
	}
	if len(lost) == 0 {
		return nil
	}
	a.batch.Close()
	const why = "the source no longer has its changes, because the log outgrew its cap or the target was restored"
	err := a.updateEach(ctx, lost, func(e *edit, r *record) error {
		if e.head.Revision != st.head.Revision || e.head.Position != st.head.Position {
			return errOvertaken
		}
		r.reload(&e.head, why)
		return nil
	})
	if err != nil {
		return err
	}
	for _, r := range lost {
		a.failures = append(a.failures, a.tableError(r.Source.Name, fmt.Errorf("%s: %w", why, ErrReloadDue)))
	}
	return errProgress
}

// followSchemas looks at the fingerprints of the tables about to be written, and from time to time at all.
func (a *attempt) followSchemas(ctx context.Context, work []*record) error {
	began := time.Now()
	sweep := began.After(a.sweepAt) || a.altered()
	if sweep {
		work = a.tables
	}
	drifts, err := findDrifts(ctx, a.batch.Tx, work)
	if err != nil {
		return err
	}
	if sweep && len(drifts) == 0 {
		a.sweepAt = time.Now().Add(sweepShare * time.Since(began))
	}
	// A fingerprint that only needs storing waits for the batch: a table that is truncated all the time always has one.
	if !slices.ContainsFunc(drifts, drifted.matters) {
		a.reprinted = drifts
		return nil
	}

	a.batch.Close()
	f := follower{a.store, a.Source, a.state.rules()}
	refused := map[*record]error{}
	progress := false
	for _, d := range drifts {
		next, err := f.follow(ctx, d)
		switch {
		case err != nil && !isTablesOwn(ctx, err):
			return err
		case err != nil:
			refused[d.rec] = err
		case next.Phase == phaseDue:
			why := strings.TrimPrefix(next.Notes[0], reloadNote)
			a.failures = append(a.failures, a.tableError(d.rec.Source.Name, fmt.Errorf("%s: %w", why, ErrReloadDue)))
			fallthrough
		default:
			progress = progress || d.matters()
		}
	}
	// One table's change may have stood in another's way, as when they swap names. Then the next attempt tells.
	if !progress {
		for r, cause := range refused {
			if err := a.fail(ctx, r, cause); err != nil {
				return err
			}
		}
	}
	return errProgress
}

// altered reports whether the source's schema has been altered since the head's position. The head then moves even
// without rows, so that harmless alterations do not add up to a suspicious number.
func (a *attempt) altered() bool {
	return a.batch.Position.Alterations != a.state.head.Position.Alterations
}

func (a *attempt) fail(ctx context.Context, r *record, cause error) error {
	err := a.updateEach(ctx, []*record{r}, func(e *edit, r *record) error {
		r.fail(&e.head, cause)
		return nil
	})
	if err == nil {
		a.failures = append(a.failures, a.tableError(r.Source.Name, cause))
	}
	return err
}

// commitError is the target's refusal of a whole batch at its end, which names no table.
type commitError struct{ error }

func (e commitError) Unwrap() error { return e.error }

// failSuspects fails the tables of a refused batch that foreign keys tie, since those are checked last; or else all.
func (a *attempt) failSuspects(ctx context.Context, work []*record, cause error) error {
	tied := slices.ContainsFunc(work, func(r *record) bool { return r.Ordered })
	for _, r := range work {
		if r.Ordered == tied {
			if err := a.fail(ctx, r, resumable(r, cause)); err != nil {
				return err
			}
		}
	}
	return nil
}

// shouldMove reports whether a batch without rows for this target is worth storing.
func (a *attempt) shouldMove(ctx context.Context) (bool, error) {
	if len(a.reprinted) > 0 || a.altered() {
		return true, nil
	}
	if time.Since(a.movedAt) < idleMoveInterval {
		return false, nil
	}
	lanes, err := a.batch.Lanes(ctx, a.state.head.Position)
	return len(lanes) > 0, err
}

// apply writes the tables' changes and the new position in one transaction.
func (a *attempt) apply(ctx context.Context, work []*record) error {
	// A TRUNCATE after the snapshot spoils the batch, so a table that is given to them is read before others take their time.
	rank := func(r *record) int {
		if a.changes[r.Capture.Lane].Whole {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(work, func(x, y *record) int { return cmp.Or(x.Depth-y.Depth, rank(x)-rank(y)) })
	known := a.state.head
	var stored *edit
	err := a.update(ctx, func(e *edit) error {
		if e.head.Revision != known.Revision || e.head.Position != known.Position {
			return errOvertaken
		}
		touched := map[*record]*record{}
		for _, r := range work {
			next, err := a.applyTable(ctx, e, r)
			if err != nil {
				return a.tableError(r.Source.Name, err)
			}
			if r.Phase != next.Phase || r.owed() {
				touched[r] = next
			}
		}
		for _, d := range a.reprinted {
			next := *cmp.Or(touched[d.rec], d.rec)
			next.Capture, touched[d.rec] = d.now, &next
		}
		if err := a.move(ctx, e); err != nil {
			return err
		}
		// The source's snapshot has ended, so a long build holds back no vacuum.
		for r, next := range touched {
			if err := buildNewIndexes(ctx, e.writer, next); err != nil {
				return a.tableError(r.Source.Name, err)
			}
			e.put(next)
		}
		stored = e
		return nil
	})
	if err != nil && stored != nil {
		return commitError{err}
	} else if err != nil {
		return err
	}
	if a.movedAt = time.Now(); !a.idle {
		a.committing = a.movedAt.Sub(a.countedTo)
	}
	if stored.changed {
		return a.refresh(ctx)
	}
	a.state.head = stored.head
	return nil
}

// applyTable merges one table, and returns its record as it stands once it moves with the head.
func (a *attempt) applyTable(ctx context.Context, e *edit, stored *record) (*record, error) {
	r := *stored
	config, err := a.PerTable.of(r.Source.Dialect, r.Chosen)
	if err == nil {
		err = r.bind(config.Rules)
	}
	if err != nil {
		return nil, err
	}
	changes, err := merge(ctx, e.writer, a.batch, &r, a.changes[r.Capture.Lane], r.since(&e.head), a.exact)
	if err == nil && r.Phase == phaseStaged {
		err = publish(ctx, e.writer, &r)
	}
	e.head.Applied += changes
	r.Phase, r.Direct, r.Position, r.Attached = phaseReplicating, false, queue.Position{}, nil
	return &r, err
}

func buildNewIndexes(ctx context.Context, w writer, r *record) error {
	for _, index := range r.Design.Indexes {
		if slices.Contains(r.Unbuilt, index.Name) {
			omitted, err := w.CreateIndex(ctx, r.target(), index)
			if err != nil {
				return err
			}
			r.note(leftOut(omitted)...)
		}
	}
	r.Unbuilt = nil
	return nil
}

// move seals the batch, and makes it the head's position.
func (a *attempt) move(ctx context.Context, e *edit) error {
	var oldest queue.Position
	for _, r := range a.tables {
		if since := r.since(&e.head); oldest.IsZero() || since.Before(oldest) {
			oldest = since
		}
	}
	if a.batch.Position.Before(e.head.Position) {
		return errOvertaken
	}
	position, err := a.batch.Seal(ctx, oldest)
	if err != nil {
		return err
	}
	e.head.Position = position
	e.head.saw(position)
	if !a.idle {
		now := time.Now()
		e.head.Busy += a.committing + now.Sub(a.countedTo)
		e.head.AppliedAt, a.countedTo = now.UTC(), now
	}
	return nil
}
