package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/trigger"
)

// tableLoad is one table in one round of a load.
type tableLoad struct {
	*loadRun
	plan   accessplan.Plan
	config TableConfig
	chosen engine.Name

	prior  *record // this replication's unreleased record of the source table
	former *record // another record of the target table
	site   engine.Site
	fresh  bool
	rec    *record // the working copy; replaced only between waves, or by the only task of one
	// emptied says that the target's table has lost the rows of prior's load, and may be another table by now.
	emptied bool

	seat    *seat
	chunks  []accessplan.Chunk
	marks   map[int]mark
	portion *portions
	gauge   gauge
	letGo   sync.Once
	outcome error

	lastSeen atomic.Pointer[loadState]
}

// restart says why a table's load must begin again.
type restart struct{ why string }

func (r restart) Error() string { return r.why }

// busy reports whether the round has work to do on the table. Without capture even a finished one is checked against
// the snapshot, until the whole load ends.
func (t *tableLoad) busy() bool {
	if t.rec.captured() && !t.fresh {
		return t.rec.filling()
	}
	return !t.rec.released()
}

// advance takes the table from its phase to ready, or to staged.
func (t *tableLoad) advance(ctx context.Context) error {
	wasReady := t.rec.Phase == phaseReady
	if t.rec.Phase == phaseLoading || !t.rec.captured() {
		if err := t.fill(ctx); err != nil {
			return err
		}
	}
	t.doneReading()
	if t.rec.Phase == phaseIndexing && t.rec.captured() && t.rec.LastError.Text != "" {
		if err := t.do(ctx, writing, t.catchUp); err != nil {
			return err
		}
	}
	if t.rec.Phase == phaseLoading && (t.rec.captured() || t.rec.Load.staged()) {
		if err := t.do(ctx, writing, t.complete); err != nil {
			return t.explainPortions(ctx, err)
		}
	}
	if t.rec.Phase == phaseLoading || t.rec.Phase == phaseIndexing {
		return t.index(ctx)
	}
	if wasReady {
		t.report(Loaded, "") // it was loading again while it was checked against the snapshot
	}
	return nil
}

// task wraps work so that it outlasts passing faults.
func (t *tableLoad) task(j job, work func(context.Context) error) task {
	return task{j, func(ctx context.Context) error {
		var endStall func()
		err := t.patiently(ctx, func() error {
			err := work(ctx)
			if engine.IsPassing(err) && endStall == nil {
				endStall = t.seat.stall()
			}
			return err
		})
		if endStall != nil {
			endStall()
		}
		return err
	}}
}

// do runs a wave of one task.
func (t *tableLoad) do(ctx context.Context, j job, work func(context.Context) error) error {
	return t.seat.run(ctx, t.task(j, work))
}

// doneReading closes the snapshot once no table needs it, since it holds back the source's vacuum.
func (t *tableLoad) doneReading() {
	t.letGo.Do(func() {
		if t.readers.Add(-1) == 0 && t.snapshot != nil {
			t.snapshot.Close()
		}
	})
}

// save does work, and then changes the table's record, in one transaction. It fails with errAgain if the record has
// moved on meanwhile: by a command, or by a commit of ours that seemed to fail.
func (t *tableLoad) save(ctx context.Context, mode engine.Mode, work func(writer) error, change func(*edit, *record) error) error {
	var latest *record
	err := t.write(ctx, mode, func(w writer) error {
		if work != nil {
			if err := work(w); err != nil {
				return err
			}
		}
		return t.edit(ctx, w, func(e *edit) (err error) {
			if latest, err = e.hold(ctx, t.rec.key()); err != nil {
				return err
			}
			if latest == nil || latest.Phase != t.rec.Phase || latest.Load != t.rec.Load {
				return errAgain
			}
			latest.Failed, latest.Rules.Convert = false, t.rec.Rules.Convert
			if err := change(e, latest); err != nil {
				return err
			}
			e.put(latest)
			return nil
		})
	})
	if err == nil {
		t.rec = latest
	}
	return err
}

// fill brings every chunk into the target.
func (t *tableLoad) fill(ctx context.Context) error {
	if pointer, ok := t.plan.Planner.ReadingType.(accessplan.ClusterPointer); ok {
		return t.fillFromPortions(ctx, pointer)
	}
	if t.rec.Load.Cluster != "" {
		return restart{"its reading type changed"}
	}
	if err := t.do(ctx, planning, func(ctx context.Context) error { return t.fixChunks(ctx, t.calculate, load{}) }); err != nil {
		return err
	}
	if t.small() {
		return t.do(ctx, writing, t.loadSmall)
	}
	if err := t.resume(ctx); err != nil {
		return err
	}

	pending := t.pending()
	if t.Dispatch != nil && len(pending) > 0 {
		return t.seat.aside(func() error { return t.dispatch(ctx, pending) })
	}
	tasks := make([]task, len(pending))
	var last place
	for i, chunk := range pending {
		if t.dialect == engine.SQLite {
			last = last.behind()
		}
		own := last
		tasks[i] = t.task(writing, func(ctx context.Context) error { return t.copyChunk(ctx, chunk, own) })
	}
	return t.seat.run(ctx, tasks...)
}

// calculate returns the chunks of the caller's plan, or of a new one.
func (t *tableLoad) calculate(ctx context.Context) ([]accessplan.Chunk, error) {
	if len(t.plan.Chunks) > 0 {
		return t.plan.Chunks, nil
	}
	planner := t.plan.Planner
	planner.Filter = t.rec.Rules.Where
	plan, err := planner.Plan(ctx, t.rec.Source)
	return plan.Chunks, err
}

// fixChunks reads the load's chunks and marks from the target, or stores new chunks there. Those of a small
// table wait for its rows.
func (t *tableLoad) fixChunks(ctx context.Context, calculate func(context.Context) ([]accessplan.Chunk, error), from load) (err error) {
	if l := t.rec.Load; l.Chunks > 0 {
		if l.Cluster != from.Cluster || l.Generation != from.Generation {
			return restart{"the portions that it was loaded from are gone"}
		}
		text, err := t.checkpoint(ctx, l.planKey())
		if err == nil {
			err = decode(text, &t.chunks)
		}
		if err == nil {
			t.marks, err = marks(ctx, t.store, l)
		}
		t.startGauge()
		return err
	}

	if t.chunks, err = calculate(ctx); err != nil {
		return err
	}
	if len(t.chunks) == 0 {
		return errors.New("its plan has no chunks")
	}
	if err := t.stillAsCaptured(ctx); err != nil {
		return err
	}
	t.marks = map[int]mark{}
	defer t.startGauge()
	if from.Cluster == "" && t.small() {
		return nil
	}
	return t.save(ctx, engine.WriteLazily, nil, func(e *edit, r *record) error {
		t.storeChunks(e, r, from)
		return nil
	})
}

// stillAsCaptured makes sure that the table has not changed between its fingerprint and the position that its load
// starts from, which may be later. The first batch would follow the change, but lack the writes that came with it.
func (t *tableLoad) stillAsCaptured(ctx context.Context) error {
	if !t.rec.captured() {
		return nil
	}
	return engine.Transact(ctx, t.Source, engine.Read, func(tx engine.Tx) error {
		drifts, err := findDrifts(ctx, tx, []*record{t.rec})
		if slices.ContainsFunc(drifts, drifted.matters) {
			return restart{"it was changed as its load began"}
		}
		return err
	})
}

func (t *tableLoad) storeChunks(e *edit, r *record, from load) {
	r.Load = load{ID: newID(), Stage: r.Load.Stage, Cluster: from.Cluster, Generation: from.Generation, Chunks: len(t.chunks)}
	if t.snapshot != nil && from.Cluster == "" {
		r.Load.Snapshot = t.snapshot.Mark()
	}
	for i := range t.chunks {
		t.chunks[i].Number = i
		r.Load.Estimate += t.chunks[i].Rows
	}
	e.set(r.Load.planKey(), encode(t.chunks))
}

func (t *tableLoad) pending() []accessplan.Chunk {
	var pending []accessplan.Chunk
	for _, chunk := range t.chunks {
		if _, done := t.marks[chunk.Number]; !done {
			pending = append(pending, chunk)
		}
	}
	return pending
}

// recover decides what an error of advance means for the table, and stores that. The result is errAgain if another
// round can carry on.
func (t *tableLoad) recover(ctx context.Context, err error) error {
	var again restart
	switch {
	case err == nil, ctx.Err() != nil:
		return err
	case errors.Is(err, errAgain), errors.Is(err, ErrStaleChunk):
		return errAgain
	case errors.Is(err, engine.ErrSnapshotLost):
		t.outdated.Store(true)
		return fmt.Errorf("%w: %w", errAgain, err)
	case errors.Is(err, queue.ErrRestored):
		t.doneReading()
		return err
	case errors.As(err, &again):
		return t.startAgain(ctx, again.why, nil)
	case t.overtaken(ctx, err):
		return t.startAnew(ctx, err)
	case errors.Is(err, engine.ErrMisfit) && t.rec.canWiden():
		return t.widen(ctx, err)
	default:
		return t.fail(ctx, err)
	}
}

// overtaken reports whether a change of the source explains an error.
func (t *tableLoad) overtaken(ctx context.Context, err error) bool {
	return errors.Is(err, engine.ErrRewritten) || errors.Is(err, queue.ErrGone) || !engine.IsPassing(err) && t.reshaped(ctx)
}

// startAnew starts again from a later state of the source.
func (t *tableLoad) startAnew(ctx context.Context, cause error) error {
	t.outdated.Store(true)
	return t.startAgain(ctx, cause.Error(), nil)
}

func (t *tableLoad) startAgain(ctx context.Context, why string, change func(*edit, *record) error) error {
	err := t.patiently(ctx, func() error {
		return t.save(ctx, engine.Write, nil, func(e *edit, r *record) error {
			r.reload(&e.head, why)
			if change == nil {
				return nil
			}
			return change(e, r)
		})
	})
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: %s", errAgain, why)
}

// fail stores that the table has failed, or returns errAgain if its record has moved on. It waits for that answer,
// since the cause may be no more than a retry meeting the work of a commit that only seemed to fail.
func (t *tableLoad) fail(ctx context.Context, cause error) error {
	// Without a log, only a new scan can show that the source has mended the row.
	rescan := isRowError(cause) && t.rec.Load.Cluster != "" && !t.rec.captured()
	store := func() error {
		return t.save(ctx, engine.Write, nil, func(e *edit, r *record) error {
			if rescan {
				r.reload(&e.head, "its portions held a row that the target refused")
			}
			r.fail(&e.head, cause)
			return nil
		})
	}
	var err error
	if engine.IsPassing(cause) { // it has used up the patience
		err = store()
	} else if err = t.patiently(ctx, store); err != nil {
		cause = fmt.Errorf("%w; storing this failure: %w", cause, err)
	}
	if errors.Is(err, errAgain) {
		return err
	}
	t.doneReading()
	t.report(Failed, "")
	if rescan {
		pointer, _ := t.plan.Planner.ReadingType.(accessplan.ClusterPointer)
		return errors.Join(cause, t.leavePortions(ctx, t.Source, pointer, t.rec))
	}
	return cause
}

// reshaped reports whether the source table is no longer as the load knows it, which explains any error.
func (t *tableLoad) reshaped(ctx context.Context) (reshaped bool) {
	look := func(tx engine.Tx) error {
		name := t.rec.Source.Name
		if t.rec.captured() {
			captured, err := trigger.Inspect(ctx, tx, []int{t.rec.Capture.Lane})
			if err != nil || len(captured) == 0 || captured[0].Name == (engine.Name{}) {
				return err
			}
			name = captured[0].Name
		}
		now, err := tx.DescribeAll(ctx, []engine.Name{name})
		reshaped = err == nil && now[0] != nil && !sameShape(now[0], t.rec.Source)
		return err
	}
	// If it stays unanswered, the error stands as it is.
	_ = t.patiently(ctx, func() error { return engine.Transact(ctx, t.Source, engine.Read, look) })
	return reshaped
}
