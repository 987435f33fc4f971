package replication

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/trigger"
)

// Chunk is one piece of a load, as Loader.Dispatch gets it. It is plain data, and holds no credentials.
type Chunk struct {
	accessplan.Chunk
	Table    engine.Name `json:"table"`
	Priority int         `json:"priority,omitempty"`
	// Workers, if not 0, is the most chunks of the table that may be loaded at once.
	Workers int `json:"workers,omitempty"`

	// The rest finds the load in its target, and tells whether the chunk still belongs to it.
	Format      int    `json:"format"`
	Replication string `json:"replication"`
	Record      string `json:"record"`
	Load        string `json:"load"`
	Snapshot    string `json:"snapshot,omitempty"`

	// local serves a snapshot that only this process can read.
	local engine.Snapshot
}

func (t *tableLoad) dispatch(ctx context.Context, pending []accessplan.Chunk) error {
	chunks := make([]Chunk, len(pending))
	for i, chunk := range pending {
		chunks[i] = Chunk{
			Chunk: chunk, Table: t.rec.Source.Name, Priority: t.config.Priority, Workers: t.config.Workers, Format: engine.FormatVersion,
			Replication: t.owner.Name, Record: t.rec.key(), Load: t.rec.Load.ID, Snapshot: t.rec.Load.Snapshot, local: t.snapshot,
		}
	}
	stop := t.watchMarks(ctx)
	defer stop()
	return t.Dispatch(ctx, chunks)
}

// LoadChunk loads one chunk of a running Load, in one target transaction and with no retry. It uses the Loader's
// Source, Sink, PerTable, Budget and Worker. A chunk may be loaded twice, even at once, and lands once.
//
// It fails with ErrStaleChunk if the table has been planned again, and with ErrRulesChanged if this Loader's rules
// are not the plan's.
func (l Loader) LoadChunk(ctx context.Context, chunk Chunk) error {
	if err := engine.CheckFormat("the chunk", chunk.Format); err != nil {
		return err
	}
	l.Log, l.Name = nil, chunk.Replication
	run, err := l.open(ctx)
	if err != nil {
		return err
	}
	t := &tableLoad{loadRun: run, rec: new(record)}
	text, err := run.checkpoint(ctx, chunk.Record)
	if err != nil {
		return err
	}
	if err := decode(text, t.rec); err != nil {
		return err
	}
	switch rec := t.rec; {
	case rec.Phase != phaseLoading, rec.Load.ID != chunk.Load, rec.Load.Snapshot != chunk.Snapshot:
		return ErrStaleChunk
	case rec.Owner != run.owner:
		return fmt.Errorf("%s is not the source that %s was planned on", run.source.Label, chunk.Table)
	}
	if err := t.join(ctx, chunk); err != nil {
		return err
	}
	if done, err := t.isMarked(ctx, chunk.Number); done || err != nil {
		return err
	}
	return t.copyChunk(ctx, chunk.Chunk, place{})
}

// join gives a worker the rules and the view of the source that the chunk's load has.
func (t *tableLoad) join(ctx context.Context, chunk Chunk) (err error) {
	if t.config, err = t.PerTable.of(t.rec.Source.Dialect, t.rec.Chosen); err != nil {
		return err
	}
	if t.config.digest() != t.rec.Rules.digest() {
		return fmt.Errorf("this worker's rules for %s are not those of the plan: %w", chunk.Table, ErrRulesChanged)
	}
	t.rec.Rules.Convert = t.config.Convert

	joiner, joinable := t.Source.(engine.Joiner)
	switch {
	case t.rec.captured():
		h, err := t.head(ctx)
		t.Log = trigger.Capture{Source: t.Source}.Log(h.Consumer)
		return err
	case chunk.local != nil:
		t.snapshot = chunk.local
	case joinable:
		t.snapshot = joiner.Join(chunk.Snapshot)
	default:
		return errors.New("only the process that holds this source's snapshot can read it")
	}
	return nil
}

// reading is a source transaction in which a table's rows are read.
type reading struct {
	engine.Tx
	// finish ends it, and must succeed before the rows are committed.
	finish func() error
	close  func()
}

func (t *tableLoad) beginReading(ctx context.Context) (reading, error) {
	if !t.rec.captured() {
		tx, err := t.snapshot.Begin(ctx)
		if err != nil {
			return reading{}, err
		}
		return reading{Tx: tx, finish: func() error { return tx.Commit(ctx) }, close: tx.Rollback}, nil
	}
	endTurn, err := t.takeTurn(ctx)
	if err != nil {
		return reading{}, err
	}
	batch, err := t.Log.Begin(ctx)
	if err != nil {
		endTurn()
		return reading{}, explainRestored(err)
	}
	// Sealing flushes the source, whose crash could otherwise take back a row that we have read, and its log entry.
	seal := func() error {
		_, err := batch.Seal(ctx, queue.Position{})
		return err
	}
	return reading{Tx: batch.Tx, finish: seal, close: func() {
		batch.Close()
		endTurn()
	}}, nil
}

// blocksWriters is true of a SQLite file that is not in WAL mode, which is all that its Advice can be about.
func blocksWriters(db engine.Source, info engine.Info) bool {
	return db.Dialect() == engine.SQLite && len(info.Advice) > 0
}

// takeTurn lets one batch at a time read a source whose readers block writers. There a seal waits for every other
// reader, and that reader may be waiting for the sealer's target.
func (r *loadRun) takeTurn(ctx context.Context) (end func(), err error) {
	if !blocksWriters(r.Source, r.source) {
		return func() {}, nil
	}
	return func() { r.Budget.turn.Release(1) }, r.Budget.turn.Acquire(ctx, 1)
}

// readChunk hands a chunk's rows to use, within the limits.
func (t *tableLoad) readChunk(ctx context.Context, chunk accessplan.Chunk, use func(engine.Feed, func() error) error) error {
	if throttle := t.Budget.throttle; throttle != nil {
		if err := throttle(ctx); err != nil {
			return err
		}
	}
	reading, err := t.beginReading(ctx)
	if err != nil {
		return err
	}
	defer reading.close()
	source, sel := t.rec.Source, t.selectChunk(chunk)
	// SQLite has a table's key from the start, and takes rows in its order many times faster.
	sel.ByKey = t.dialect == engine.SQLite && source.IsPrimary(source.Key)
	return use(t.Budget.limit(reading.Read(source, sel)), reading.finish)
}

func (t *tableLoad) selectChunk(chunk accessplan.Chunk) engine.Selection {
	sel := t.rec.selection()
	sel.Range = chunk.Range
	return sel
}

// place is a chunk's place in the line for SQLite's one writer. Chunks that keep their order are appended, which is
// several times faster than inserting them, and leaves the pages full. The zero place is in no line.
type place struct {
	ahead, left <-chan struct{}
	leave       func()
}

func (p place) behind() place {
	left := make(chan struct{})
	return place{ahead: p.left, left: left, leave: sync.OnceFunc(func() { close(left) })}
}

func (t *tableLoad) copyChunk(ctx context.Context, chunk accessplan.Chunk, p place) error {
	if p.ahead != nil {
		select {
		case <-p.ahead:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if p.leave == nil {
		p.leave = func() {}
	}
	defer p.leave()
	return t.readChunk(ctx, chunk, func(feed engine.Feed, finish func() error) error {
		p.leave()
		return t.writeChunk(ctx, chunk.Number, feed, finish)
	})
}

var errMarked = errors.New("the chunk is already in the target")

// writeChunk commits a chunk's rows with its mark. It checks the load's state last, so that a worker which stalls
// midway holds no lock that another needs.
func (t *tableLoad) writeChunk(ctx context.Context, chunk int, feed engine.Feed, finish func() error) error {
	t.startClock()
	var read tally
	err := t.write(ctx, engine.WriteLazily, func(w writer) error {
		done, err := t.insert(ctx, w, feed, finish, &read)
		if err != nil {
			return err
		}
		return t.markChunk(ctx, w, chunk, done)
	})
	if err != nil {
		// An earlier try may have committed after all, and its rows be the cause of this error.
		if done, lookErr := t.isMarked(ctx, chunk); !done {
			if engine.IsPassing(lookErr) {
				err = lookErr
			}
			if engine.IsPassing(err) && !t.repeatable() {
				return restart{"a chunk failed, and the target can neither take it back nor tell its rows apart: " + err.Error()}
			}
			return err
		}
	}
	t.advanceGauge(1, read)
	return nil
}

// insert writes a chunk's rows, ends their reading, and returns the chunk's mark.
func (t *tableLoad) insert(ctx context.Context, w writer, feed engine.Feed, finish func() error, read *tally) (mark, error) {
	into := *t.rec.into()
	into.Overlapping = t.rec.captured()
	written, err := w.Insert(ctx, &into, t.rec.convert(counted(feed, read)))
	if err == nil {
		err = finish()
	}
	return mark{Read: read.rows, Written: written, Worker: t.Worker}, err
}

// repeatable reports whether a chunk can be written again over a part of itself.
func (t *tableLoad) repeatable() bool { return t.exact || len(t.rec.Design.Key) > 0 }

func (t *tableLoad) markChunk(ctx context.Context, w writer, chunk int, m mark) error {
	text, err := w.Hold(ctx, t.rec.key(), true)
	if err != nil {
		return err
	}
	if err := t.checkLoading(text); err != nil {
		return err
	}
	key := t.rec.Load.markKey(chunk)
	if text, err = w.Hold(ctx, key, false); err != nil {
		return err
	}
	if text != "" {
		return errMarked
	}
	return w.Save(ctx, engine.Checkpoint{Key: key, Value: encode(m)})
}

// loadState is the part of a stored record that its chunks depend on.
type loadState struct {
	Phase phase `json:"phase"`
	Load  load  `json:"load"`
	text  string
}

// checkLoading fails if a stored record has left this load. It decodes only a new one, since the record of a table
// with many partitions is long, and has many chunks.
func (t *tableLoad) checkLoading(text string) error {
	latest := t.lastSeen.Load()
	if latest == nil || latest.text != text {
		latest = &loadState{text: text}
		if err := decode(text, latest); err != nil {
			return err
		}
		t.lastSeen.Store(latest)
	}
	if latest.Phase != phaseLoading || latest.Load != t.rec.Load {
		return ErrStaleChunk
	}
	return nil
}

func (t *tableLoad) isMarked(ctx context.Context, chunk int) (bool, error) {
	text, err := t.checkpoint(ctx, t.rec.Load.markKey(chunk))
	return text != "", err
}
