package replication

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
)

// smallTableRows is the size below which building indexes side by side gains less than their transactions cost.
const smallTableRows = 100_000

// complete turns the chunks into a whole table. With capture they were read at different times, so the first batch
// replaces every row that changed meanwhile; its snapshot is taken after the last chunk has committed.
func (t *tableLoad) complete(ctx context.Context) error {
	var batch *queue.Batch
	var since queue.Position
	if t.rec.captured() {
		endTurn, err := t.takeTurn(ctx)
		if err != nil {
			return err
		}
		defer endTurn()
		if batch, since, err = t.beginFirstBatch(ctx); err != nil {
			return err
		}
		defer batch.Close()
	}

	var found map[int]mark
	var position queue.Position
	publish := t.rec.Load.staged() && !t.rec.Ordered
	return t.save(ctx, engine.Write, func(w writer) (err error) {
		if found, err = t.allMarks(ctx, w); err != nil {
			return err
		}
		if batch != nil {
			if position, err = t.applyFirstBatch(ctx, w, batch, since); err != nil {
				return err
			}
		}
		if publish {
			return w.Publish(ctx, t.rec.target(), t.rec.Load.Stage)
		}
		return nil
	}, func(e *edit, r *record) error {
		r.sumUp(found)
		r.Phase, r.Position, r.Attached = phaseStaged, position, nil
		if publish || !r.Load.staged() {
			r.Phase, r.Load.Stage = phaseIndexing, engine.Name{}
		}
		if r.captured() {
			e.forget(r.Load)
			if r.Load.Cluster == "" {
				e.head.saw(position)
			}
		}
		return nil
	})
}

// catchUp applies one more batch to a table whose indexes could not be built, since the source may have mended the rows
// that stood in their way.
func (t *tableLoad) catchUp(ctx context.Context) error {
	endTurn, err := t.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer endTurn()
	batch, since, err := t.beginFirstBatch(ctx)
	if err != nil {
		return err
	}
	defer batch.Close()
	var position queue.Position
	return t.save(ctx, engine.Write, func(w writer) (err error) {
		position, err = t.applyFirstBatch(ctx, w, batch, since)
		return err
	}, func(e *edit, r *record) error {
		r.Position, r.Attached = position, nil
		e.head.saw(position)
		return nil
	})
}

// beginFirstBatch begins a batch in which the source table is as its record says.
func (t *tableLoad) beginFirstBatch(ctx context.Context) (*queue.Batch, queue.Position, error) {
	for {
		h, err := t.head(ctx)
		if err != nil {
			return nil, h.Position, err
		}
		consumer, since, newest := t.Log.Consumer, t.rec.Position, h.Newest
		if p := t.portion; p != nil {
			consumer, since, newest = p.log.Consumer, p.position, p.position
		}
		batch, err := beginChecked(ctx, consumer, newest)
		if t.portion != nil {
			err = closedMeanwhile(err)
		}
		if err != nil {
			return nil, since, err
		}
		drifts, err := findDrifts(ctx, batch.Tx, []*record{t.rec})
		if since.Before(batch.Confirmed) {
			err = queue.ErrGone
		}
		if err == nil && len(drifts) == 0 {
			return batch, since, nil
		}
		batch.Close()
		if err != nil {
			return nil, since, err
		}
		if drifts[0].Rows {
			return nil, since, restart{drifts[0].Reason}
		}
		st, err := t.read(ctx, nil)
		if err != nil {
			return nil, since, err
		}
		followed, err := follower{t.store, t.Source, st.rules()}.follow(ctx, drifts[0])
		if err != nil {
			return nil, since, err
		}
		if followed.Phase != t.rec.Phase {
			return nil, since, errAgain
		}
		t.rec = followed
	}
}

func (t *tableLoad) applyFirstBatch(ctx context.Context, w writer, batch *queue.Batch, since queue.Position) (queue.Position, error) {
	changes, err := findChanges(ctx, batch, since, []*record{t.rec})
	if err != nil {
		return since, err
	}
	// A chunk may already hold a row that the log says was inserted.
	if _, err := merge(ctx, w, batch, t.rec, changes[t.rec.Capture.Lane], since, false); err != nil {
		return since, err
	}
	return batch.Seal(ctx, since)
}

// allMarks reads the marks again: a crash of the target may have taken back a chunk that seemed done.
func (t *tableLoad) allMarks(ctx context.Context, w writer) (map[int]mark, error) {
	found, err := marks(ctx, w, t.rec.Load)
	switch {
	case err != nil:
		return nil, err
	case len(found) != t.rec.Load.Chunks:
		return nil, errAgain
	}
	return found, t.checkCount(ctx, w, found)
}

func (r *record) sumUp(found map[int]mark) {
	r.Load.Rows, r.Workers = 0, byWorker(found)
	for _, m := range found {
		r.Load.Rows += m.Written
	}
}

// indexBuild is an index, and the table or partition that gets it.
type indexBuild struct {
	table *engine.Table
	index engine.Index
}

// toBuild lists the indexes that come after the rows, the key's first.
func (r *record) toBuild() []indexBuild {
	var builds []indexBuild
	for _, index := range r.indexes() {
		if !r.Created {
			// A bare unique index stands in the way of no primary key that the user adds later, by hand or from a dump.
			index.Name, index.Primary, index.Constraint, index.Options = derivedName(r.Design.Name.Name, "relay_key"), false, false, ""
			return []indexBuild{{r.target(), index}}
		}
		builds = append(builds, indexBuild{r.target(), index})
	}
	for _, local := range r.Design.Locals {
		for _, index := range local.Indexes {
			// What could reject a row waits for the handover, since nothing relaxes it when the source does.
			if r.Created && !index.Unique && index.Definition == "" {
				builds = append(builds, indexBuild{local, index})
			}
		}
	}
	return builds
}

// index builds the table's indexes and statistics, and so makes it ready.
func (t *tableLoad) index(ctx context.Context) error {
	var mu sync.Mutex
	var omitted []string
	var indexes []indexBuild
	if t.designer != nil {
		indexes = t.rec.toBuild()
	}
	t.report(Indexing, "")
	if len(indexes) > 1 && max(t.rec.Load.Rows, t.gauge.rows) > smallTableRows {
		tasks := make([]task, len(indexes))
		for i, index := range indexes {
			tasks[i] = t.task(writing, func(ctx context.Context) error {
				return t.write(ctx, engine.Write, func(w writer) error {
					left, err := w.CreateIndex(ctx, index.table, index.index)
					mu.Lock()
					defer mu.Unlock()
					omitted = append(omitted, left...)
					return err
				})
			})
		}
		// The key locks the whole table, so the others come after it.
		for _, wave := range [][]task{tasks[:1], tasks[1:]} {
			if err := t.seat.run(ctx, wave...); err != nil {
				return err
			}
		}
		indexes = nil
	}

	return t.do(ctx, writing, func(ctx context.Context) error {
		var found map[int]mark
		err := t.save(ctx, engine.WriteLazily, func(w writer) (err error) {
			if !t.rec.captured() {
				if found, err = t.allMarks(ctx, w); err != nil {
					return err
				}
			}
			left, err := t.indexAndAnalyze(ctx, w, indexes)
			omitted = append(omitted, left...)
			return err
		}, func(_ *edit, r *record) error {
			if r.Phase = phaseReady; found != nil {
				r.sumUp(found)
			}
			r.note(leftOut(omitted)...)
			return nil
		})
		if err == nil {
			t.announceReady(omitted)
		}
		return err
	})
}

func (t *tableLoad) indexAndAnalyze(ctx context.Context, w writer, builds []indexBuild) (omitted []string, err error) {
	if t.designer == nil {
		return nil, nil
	}
	for _, build := range builds {
		left, err := w.CreateIndex(ctx, build.table, build.index)
		if err != nil {
			return nil, err
		}
		omitted = append(omitted, left...)
	}
	return omitted, w.Analyze(ctx, t.rec.target())
}

func (t *tableLoad) announceReady(omitted []string) {
	t.announce(leftOut(omitted)...)
	t.report(Loaded, "")
}

// conclude cleans up after the tables that did not fail. Without capture it hands them over to the user.
func (r *loadRun) conclude(ctx context.Context, tables []*tableLoad) error {
	if r.Log == nil {
		if err := r.release(ctx, accepted(tables)); err != nil {
			return err
		}
	}
	problems := []error{r.dropPortions(ctx, accepted(tables))}
	for _, t := range tables {
		// Only a table of several chunks can have a temporary index, made by this run or by one that crashed.
		if _, indexed := t.plan.Planner.ReadingType.(accessplan.IndexReading); indexed || t.rec.Load.Chunks > 1 {
			problems = append(problems, t.plan.Planner.Release(ctx, t.rec.Source))
		}
	}
	return errors.Join(problems...)
}

func (r *loadRun) release(ctx context.Context, tables []*tableLoad) error {
	byKey := map[string]*tableLoad{}
	var ordered, plain []*record
	for _, t := range tables {
		byKey[t.rec.key()] = t
		switch {
		case t.rec.released():
			t.report(Loaded, "already loaded; nothing to do")
		case t.rec.Ordered:
			ordered = append(ordered, t.rec)
		default:
			plain = append(plain, t.rec)
		}
	}
	slices.SortStableFunc(ordered, func(a, b *record) int { return cmp.Compare(a.Depth, b.Depth) })

	if all := slices.Concat(ordered, plain); len(all) > 0 {
		for _, rec := range all {
			if len(all) < len(tables) {
				byKey[rec.key()].announce("its rows are from a later moment than those of the tables that were already loaded")
			}
		}
		var culprit *tableLoad
		err := r.updateEach(ctx, all, func(e *edit, rec *record) error {
			switch rec.Phase {
			case phaseLoaded:
				return nil
			case phaseStaged:
				if err := publish(ctx, e.writer, rec); err != nil {
					culprit = byKey[rec.key()]
					return err
				}
			case phaseReady:
			default:
				return errors.New("the target lost the end of the load in a crash; run the load again")
			}
			e.forget(rec.Load)
			rec.Phase, rec.Direct, rec.Unfinished = phaseLoaded, false, true
			return nil
		})
		if culprit != nil && isTablesOwn(ctx, err) {
			culprit.outcome = culprit.fail(ctx, err)
			return r.release(ctx, accepted(tables))
		}
		if err != nil {
			return err
		}
	}
	return handOver(ctx, r.store, r.Source, func() error { return nil }, func(rec *record, note string) {
		if t := byKey[rec.key()]; t != nil {
			t.announce(note)
		}
	})
}

// publish puts the rows of a table that waited for others in their place.
func publish(ctx context.Context, w writer, r *record) error {
	for _, build := range r.toBuild() {
		if _, err := w.CreateIndex(ctx, build.table, build.index); err != nil {
			return err
		}
	}
	if err := w.Publish(ctx, r.target(), r.Load.Stage); err != nil {
		return err
	}
	r.Load.Stage = engine.Name{}
	return w.Analyze(ctx, r.target())
}
