package replication

import (
	"context"
	"io"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
)

// Progress is the news of one table's load.
type Progress struct {
	Table  engine.Name
	Target string
	// State is Loading, Indexing, Loaded or Failed; or empty, with a Note on a view or its like that is left out.
	State State

	// Rows and Chunks include what earlier runs finished; TotalRows is an estimate. Bytes counts this run alone.
	Rows, TotalRows     int64
	Chunks, TotalChunks int
	Bytes               int64

	RowsPerSecond float64
	// Left is the time until the last chunk at the present rate, or 0 if that is not known.
	Left time.Duration

	// Note, if not empty, is something that the user should be told: what is left out, or why work is redone.
	Note string
}

// gauge measures a table's load. The run's reporting mutex guards it. That is never taken inside a transaction of
// the target, for which a caller's Progress may be waiting, as when it calls SetWorkers.
type gauge struct {
	began                  time.Time
	rows, bytes, rowsFound int64
	chunks, chunksFound    int
	moving                 bool
}

func (t *tableLoad) startGauge() {
	var bytes int64
	for _, chunk := range t.chunks {
		bytes += chunk.Bytes
	}
	t.seat.setSize(bytes)

	g := gauge{began: time.Now(), chunksFound: len(t.marks)}
	for _, m := range t.marks {
		g.rowsFound += m.Read
	}
	g.rows, g.chunks = g.rowsFound, g.chunksFound
	t.reporting.Lock()
	t.gauge = g
	t.reporting.Unlock()
	t.report(Loading, "")
}

// startClock has the rate count from the first chunk, since a table may wait hours for its turn.
func (t *tableLoad) startClock() {
	t.reporting.Lock()
	defer t.reporting.Unlock()
	if !t.gauge.moving {
		t.gauge.began, t.gauge.moving = time.Now(), true
	}
}

func (t *tableLoad) advanceGauge(chunks int, read tally) {
	t.reporting.Lock()
	t.gauge.chunks += chunks
	t.gauge.rows += read.rows
	t.gauge.bytes += read.bytes
	t.reporting.Unlock()
	t.report(Loading, "")
}

// watchMarks reports the chunks that other processes finish, until stop is called.
func (t *tableLoad) watchMarks(ctx context.Context) (stop func()) {
	look := func(ctx context.Context) {
		found, _ := marks(ctx, t.store, t.rec.Load) // the next look makes up for a failed one
		for chunk, m := range found {
			if _, known := t.marks[chunk]; !known {
				t.marks[chunk] = m
				t.advanceGauge(1, tally{rows: m.Read})
			}
		}
	}
	halt := background(ctx, func(ctx context.Context) {
		for retry.Sleep(ctx, time.Second) == nil {
			look(ctx)
		}
	})
	return func() {
		halt()
		look(ctx)
	}
}

func (t *tableLoad) announce(notes ...string) {
	for _, note := range notes {
		state := Loading
		if t.rec.Phase == phaseReady || t.rec.released() {
			state = Loaded
		}
		t.report(state, note)
	}
}

func (t *tableLoad) report(state State, note string) {
	t.reporting.Lock()
	defer t.reporting.Unlock()
	g, l := t.gauge, t.rec.Load
	p := Progress{
		Table: t.rec.Source.Name, Target: t.info.Label, State: state, Note: note,
		Rows: g.rows, TotalRows: max(l.Estimate, g.rows), Chunks: g.chunks, TotalChunks: l.Chunks, Bytes: g.bytes,
	}
	if done := g.chunks - g.chunksFound; done > 0 {
		elapsed := time.Since(g.began)
		p.RowsPerSecond = float64(g.rows-g.rowsFound) / elapsed.Seconds()
		p.Left = elapsed / time.Duration(done) * time.Duration(l.Chunks-g.chunks)
	}
	if state == Loaded {
		p.Rows, p.TotalRows, p.Chunks = l.Rows, l.Rows, l.Chunks
	}

	switch {
	case note != "":
		t.Logger.Info(note, "table", p.Table.String(), "target", p.Target)
	case state == Loaded:
		t.Logger.Info("loaded", "table", p.Table.String(), "target", p.Target, "rows", p.Rows)
	}
	if t.Progress != nil {
		t.Progress(p)
	}
}

// tally is what one reading of a feed gave.
type tally struct{ rows, bytes int64 }

// counted counts each reading of a feed.
func counted(feed engine.Feed, count *tally) engine.Feed {
	read, relay := feed.Rows, feed.Copy
	feed.Rows = func(ctx context.Context, yield func(*engine.Rows) error) error {
		*count = tally{}
		return read(ctx, func(rows *engine.Rows) error {
			count.rows += int64(rows.Len())
			count.bytes += int64(rows.Bytes())
			return yield(rows)
		})
	}
	if relay != nil {
		feed.Copy = func(ctx context.Context, w io.Writer, format engine.CopyFormat) (_ int64, err error) {
			*count = tally{}
			count.rows, err = relay(ctx, writerFunc(func(p []byte) (int, error) {
				count.bytes += int64(len(p))
				return w.Write(p)
			}), format)
			return count.rows, err
		}
	}
	return feed
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
