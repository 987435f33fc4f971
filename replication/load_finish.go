package replication

import (
	"context"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
)

// complete turns the chunks into a whole table. With capture they were read at different times, so the first batch
// replaces every row that changed meanwhile; its snapshot is taken after the last chunk has committed.
func (t *tableLoad) complete(ctx context.Context) error {
	first, err := t.beginFirstBatch(ctx)
	if err != nil {
		return err
	}
	defer first.close()

	var found map[int]mark
	var position queue.Position
	publish := t.rec.Load.staged() && !t.rec.Ordered
	return t.save(ctx, engine.Write, func(w writer) (err error) {
		if found, err = t.allMarks(ctx, w); err != nil {
			return err
		}
		if position, err = first.apply(ctx, w, t.rec); err != nil {
			return err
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
	first, err := t.beginFirstBatch(ctx)
	if err != nil {
		return err
	}
	defer first.close()
	var position queue.Position
	return t.save(ctx, engine.Write, func(w writer) (err error) {
		position, err = first.apply(ctx, w, t.rec)
		return err
	}, func(e *edit, r *record) error {
		r.Position, r.Attached = position, nil
		e.head.saw(position)
		return nil
	})
}

// firstBatch is what changed in a table while it was being loaded. Without capture it is nil, and does nothing.
type firstBatch struct {
	batch   *queue.Batch
	since   queue.Position
	endTurn func()
}

func (t *tableLoad) beginFirstBatch(ctx context.Context) (_ *firstBatch, err error) {
	if !t.rec.captured() {
		return nil, nil
	}
	first := new(firstBatch)
	if first.endTurn, err = t.takeTurn(ctx); err != nil {
		return nil, err
	}
	if first.batch, first.since, err = t.beginAsRecorded(ctx); err != nil {
		first.endTurn()
		return nil, err
	}
	return first, nil
}

func (f *firstBatch) close() {
	if f != nil {
		f.batch.Close()
		f.endTurn()
	}
}

// apply returns the position that the table then has.
func (f *firstBatch) apply(ctx context.Context, w writer, r *record) (queue.Position, error) {
	if f == nil {
		return queue.Position{}, nil
	}
	changes, err := findChanges(ctx, f.batch, f.since, []*record{r})
	if err != nil {
		return f.since, err
	}
	// A chunk may already hold a row that the log says was inserted.
	if _, err := merge(ctx, w, f.batch, r, changes[r.Capture.Lane], f.since, false); err != nil {
		return f.since, err
	}
	return f.batch.Seal(ctx, f.since)
}

// beginAsRecorded begins a batch in which the source table is as its record says.
func (t *tableLoad) beginAsRecorded(ctx context.Context) (*queue.Batch, queue.Position, error) {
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
