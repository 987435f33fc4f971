package replication

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/trigger"
)

// portionsConsumer starts the name of the consumer that holds the log for as long as a staged set exists.
const portionsConsumer = "portions "

// portions is a table's staged set, which targets with the same selection share.
type portions struct {
	*accessplan.Cluster
	id     string
	staged map[int]int64

	// With capture, the set's consumer, and a position from before its first chunk was read.
	log      *trigger.Log
	position queue.Position
}

// fillFromPortions scans the chunks that are not yet staged, and loads each from the store once it is.
func (t *tableLoad) fillFromPortions(ctx context.Context, pointer accessplan.ClusterPointer) error {
	if t.rec.Phase != phaseLoading {
		return nil
	}
	if !t.fresh && !t.repeatable() {
		return restart{"the target has no transactions, and may hold a part of a chunk"}
	}
	if err := t.do(ctx, planning, func(ctx context.Context) error { return t.openPortions(ctx, pointer) }); err != nil {
		return err
	}
	p := t.portion

	// One process scans, so that without capture all portions are of one snapshot. The others wait for it.
	var release func()
	err := t.seat.aside(func() (err error) {
		release, err = t.claimScan(ctx, pointer)
		return err
	})
	if err != nil {
		return t.explainPortions(ctx, err)
	}
	defer release()
	if err := t.checkStaged(ctx); err != nil {
		return t.explainPortions(ctx, err)
	}

	// A scan into its own SQLite source cannot show after a kill that nobody else wrote, and would start over. So it
	// gets all workers, and nothing is loaded that would be lost with it.
	scanFirst := t.Source.Dialect() == engine.SQLite && pointer.Store == nil && p.log == nil
	var scans, loads []task
	var unstaged atomic.Int64
	countUnstaged := func(n int) {
		if unstaged.Add(int64(n)) == 0 {
			release()
			t.doneReading()
		}
	}
	countUnstaged(len(p.Chunks) - len(p.staged))
	for _, chunk := range t.chunks {
		load := t.task(writing, func(ctx context.Context) error { return t.loadStaged(ctx, chunk) })
		_, loaded := t.marks[chunk.Number]
		_, staged := p.staged[chunk.Number]
		if !loaded && (staged || scanFirst) {
			loads = append(loads, load)
		}
		if staged {
			continue
		}
		scans = append(scans, t.task(scanning, func(ctx context.Context) error {
			err := t.readChunk(ctx, chunk, func(feed engine.Feed, finish func() error) error {
				_, err := p.Stage(ctx, chunk.Number, feed, finish)
				return err
			})
			if err != nil {
				return err
			}
			if countUnstaged(-1); !scanFirst {
				t.seat.add(load)
			}
			return nil
		}))
	}
	if !scanFirst {
		scans, loads = append(scans, loads...), nil
	}
	if err = t.seat.run(ctx, scans...); err == nil {
		err = t.seat.run(ctx, loads...)
	}
	return t.explainPortions(ctx, err)
}

func (t *tableLoad) openPortions(ctx context.Context, pointer accessplan.ClusterPointer) (err error) {
	rec := t.rec
	p := &portions{id: sqltext.Digest(t.owner.Source, t.owner.Name, rec.Source.Name.SQL(), encode(rec.selection()), encode(rec.Capture))}
	if rec.Portions != p.id {
		if err := t.leavePortions(ctx, t.Source, pointer, rec); err != nil {
			return err
		}
		err := t.save(ctx, engine.Write, nil, func(_ *edit, r *record) error {
			r.Portions = p.id
			return nil
		})
		if err != nil {
			return err
		}
	}
	if rec.captured() {
		if p.log, err = (trigger.Capture{Source: t.Source, AllowPublished: true}).Install(ctx, portionsConsumer+p.id, rec.Source); err != nil {
			return closedMeanwhile(err)
		}
	}

	p.Cluster, err = pointer.Open(ctx, t.Source, p.id, t.reader(), func() ([]accessplan.Chunk, string, error) {
		origin, err := t.origin(ctx, p)
		if err != nil {
			return nil, "", err
		}
		chunks, err := t.calculate(ctx)
		return chunks, origin, err
	})
	if err == nil && rec.captured() {
		err = decode(p.Origin, &p.position)
	}
	if err != nil {
		return err
	}
	t.portion = p
	stored := func(context.Context) ([]accessplan.Chunk, error) { return p.Chunks, nil }
	return t.fixChunks(ctx, stored, load{Cluster: p.id, Generation: p.Generation})
}

// origin notes the state of the source that a new set starts from.
func (t *tableLoad) origin(ctx context.Context, p *portions) (string, error) {
	if p.log == nil {
		return t.snapshot.Mark(), nil
	}
	batch, err := p.log.Begin(ctx)
	if err != nil {
		return "", closedMeanwhile(err)
	}
	defer batch.Close()
	position, err := batch.Seal(ctx, queue.Position{})
	return encode(position), closedMeanwhile(err)
}

// closedMeanwhile explains the loss of a set's consumer: the last reader of an earlier set closed it as we came. A
// source that was really restored is found when the load starts again.
func closedMeanwhile(err error) error {
	if errors.Is(err, queue.ErrUnknownConsumer) || errors.Is(err, queue.ErrRestored) {
		return fmt.Errorf("its portions lost their place in the log: %w", queue.ErrGone)
	}
	return err
}

// claimScan returns once the set is whole, or is ours to scan until release is called.
func (t *tableLoad) claimScan(ctx context.Context, pointer accessplan.ClusterPointer) (release func(), err error) {
	var locker engine.Locker = t.Source
	if pointer.Store != nil {
		locker = pointer.Store
	}
	p := t.portion
	release = func() {}
	for backoff, locked := new(retry.Backoff), false; ; {
		err = t.patiently(ctx, func() (err error) {
			p.staged, err = p.Staged(ctx)
			return err
		})
		if err != nil {
			release()
			return nil, err
		}
		if locked || len(p.staged) == len(p.Chunks) {
			return release, nil
		}
		_, unlock, err := locker.TryLock(ctx, portionsConsumer+p.id)
		switch {
		case err == nil:
			release, locked = sync.OnceFunc(unlock), true
		case !errors.Is(err, engine.ErrLocked) && !engine.IsPassing(err):
			return nil, err
		case backoff.Wait(ctx) != nil:
			return nil, ctx.Err()
		}
	}
}

// checkStaged lets a scan without capture go on under a new snapshot only if what it has staged is unchanged.
func (t *tableLoad) checkStaged(ctx context.Context) error {
	p := t.portion
	for chunk := range t.marks {
		if _, staged := p.staged[chunk]; !staged {
			return restart{"the store lost portions that it was loaded from"}
		}
	}
	if p.log != nil || p.Origin == t.snapshot.Mark() {
		return nil
	}
	if len(p.staged) == len(p.Chunks) {
		t.announce("its rows are those of the portions that an earlier scan staged")
		return nil
	}
	if _, err := t.changedChunks(ctx, p.staged, p.Origin, func(accessplan.Chunk) bool { return false }); err != nil {
		return err
	}
	return t.do(ctx, planning, func(ctx context.Context) error { return p.SetOrigin(ctx, t.snapshot.Mark()) })
}

// loadStaged loads a chunk from its portions. They would keep a row that the target refuses even after the source has
// mended it, so such a chunk is read anew if the log makes up for the later reading.
func (t *tableLoad) loadStaged(ctx context.Context, chunk accessplan.Chunk) error {
	err := t.loadPortions(ctx, chunk.Number)
	if isRowError(err) && t.rec.captured() && t.repeatable() {
		return t.copyChunk(ctx, chunk, place{})
	}
	return err
}

func isRowError(err error) bool {
	_, is := errors.AsType[*engine.RowError](err)
	return is
}

func (t *tableLoad) loadPortions(ctx context.Context, chunk int) error {
	feed, done, err := t.portion.Read(ctx, chunk)
	if err != nil {
		return err
	}
	defer done()
	feed.Dialect, feed.Columns = t.rec.Source.Dialect, t.rec.selection().Columns
	return t.writeChunk(ctx, chunk, feed, func() error { return nil })
}

// explainPortions discards a set that an error shows to be of no more use, so that the next try stages a new one.
func (t *tableLoad) explainPortions(ctx context.Context, err error) error {
	if errors.Is(err, accessplan.ErrGone) {
		t.outdated.Store(true)
		return restart{err.Error()}
	}
	for _, fatal := range []error{accessplan.ErrDamaged, engine.ErrRewritten, queue.ErrGone, errChangedSince} {
		if errors.Is(err, fatal) && t.portion != nil {
			discarded := t.seat.aside(func() error { return t.portion.Discard(ctx) })
			return errors.Join(err, discarded)
		}
	}
	return err
}

// reader is the target's name among the users of a set.
func (s *store) reader() string { return sqltext.Digest(s.info.Place, s.owner.Name) }

// leavePortions ends a table's use of its set. The last to leave frees the log.
func (s *store) leavePortions(ctx context.Context, source engine.Source, pointer accessplan.ClusterPointer, r *record) error {
	if r.Portions == "" {
		return nil
	}
	gone, err := pointer.Leave(ctx, source, r.Portions, s.reader())
	if err == nil && gone && r.captured() {
		err = trigger.Capture{Source: source}.Log(portionsConsumer + r.Portions).Close(ctx)
	}
	if err != nil {
		return fmt.Errorf("remove the portions of %s: %w", r.Source.Name, err)
	}
	return nil
}

// dropPortions leaves the sets of the tables that no longer need them, and forgets them.
func (r *loadRun) dropPortions(ctx context.Context, tables []*tableLoad) error {
	var left []*record
	for _, t := range tables {
		if t.rec.Portions == "" {
			continue
		}
		pointer, _ := t.plan.Planner.ReadingType.(accessplan.ClusterPointer)
		if err := r.leavePortions(ctx, r.Source, pointer, t.rec); err != nil {
			return err
		}
		left = append(left, t.rec)
	}
	if len(left) == 0 {
		return nil
	}
	return r.updateEach(ctx, left, func(_ *edit, rec *record) error {
		if rec.Phase != phaseLoading {
			rec.Portions = ""
		}
		return nil
	})
}
