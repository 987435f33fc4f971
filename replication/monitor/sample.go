package monitor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/replication"
)

const (
	// turn is how long the other targets of a source wait for one that is slow to answer.
	turn = 250 * time.Millisecond
	// restFactor keeps sampling to a fifth of one connection's time, however many targets or changes there are,
	// unless the rest would pass longestRest.
	restFactor  = 4
	longestRest = time.Minute
	// keptPoints is ten minutes at the default interval.
	keptPoints = 300
	keptFaults = 20
)

// watch samples one target.
type watch struct {
	id     int
	source *source
	target *replication.Target

	seen seen
	// askedAt is the start of the sample under way, if any. The next one does not start before dueAt.
	askedAt, dueAt time.Time
}

// seen is what the samples of one target have shown. Its slices are replaced, never changed, so a copy is safe to read.
type seen struct {
	// at is the start of the latest sample, and err its failure. status is then from the last one that worked.
	at     time.Time
	err    error
	status replication.Status
	points []point
	faults []Fault
}

// point is one sample in the plots. Its rates cover the span since the point before.
type point struct {
	at, since  time.Time
	latency    time.Duration
	backlog    int64
	rows, load float64
}

// keepSampling asks a source's targets one after another, so that many of them never crowd it.
func (m *Monitor) keepSampling(ctx context.Context, s *source) {
	for {
		began := time.Now()
		for _, w := range m.followTargets(s) {
			if ctx.Err() == nil {
				m.takeTurn(ctx, w)
			}
		}
		if retry.Sleep(ctx, max(m.config.Interval, rest(began))) != nil {
			return
		}
	}
}

func rest(began time.Time) time.Duration { return min(restFactor*time.Since(began), longestRest) }

func (m *Monitor) takeTurn(ctx context.Context, w *watch) {
	now := time.Now()
	m.mu.Lock()
	due := w.askedAt.IsZero() && !now.Before(w.dueAt)
	if due {
		w.askedAt = now
	}
	m.mu.Unlock()
	if !due {
		return
	}

	done := make(chan struct{})
	m.sampling.Go(func() {
		defer close(done)
		m.sample(ctx, w)
		m.mu.Lock()
		defer m.mu.Unlock()
		w.askedAt, w.dueAt = time.Time{}, time.Now().Add(rest(now))
	})
	select {
	case <-done:
	case <-time.After(turn):
	}
}

func (m *Monitor) sample(ctx context.Context, w *watch) {
	began := time.Now()
	bounded, cancel := context.WithTimeout(ctx, m.config.Timeout)
	defer cancel()
	status, err := w.target.Status(bounded)
	if ctx.Err() != nil {
		return // that says nothing about the target
	}
	if err != nil && bounded.Err() != nil {
		err = fmt.Errorf("no answer within %v: %w", m.config.Timeout, err)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if began.After(w.seen.at) { // a control's own sample may have overtaken this one
		w.seen.add(began, status, err)
	}
}

func (s *seen) add(at time.Time, status replication.Status, err error) {
	s.at, s.err = at, err
	s.addFaults(status)
	if err == nil {
		s.addPoint(status)
	}
	if err == nil || len(s.points) == 0 {
		s.status = status
	}
}

func (s *seen) addPoint(status replication.Status) {
	p := point{at: s.at, since: s.at}
	for _, table := range status.Tables {
		p.latency, p.backlog = max(p.latency, table.Latency), p.backlog+table.Backlog
	}
	var busy time.Duration
	if n := len(s.points); n > 0 {
		p.since, p.rows, busy = s.points[n-1].at, float64(rowsBetween(s.status, status)), status.Busy-s.status.Busy
	}
	points := slices.Concat(s.points[max(0, len(s.points)-keptPoints+1):], []point{p})

	// A batch reports its time when it commits, so a long one is spread back over the samples that it spanned.
	for i := len(points) - 1; i >= 0 && busy > 0; i-- {
		if span := points[i].span(); span > 0 {
			share := min(busy, time.Duration((1-points[i].load)*float64(span)))
			points[i].load += float64(share) / float64(span)
			busy -= share
		}
	}
	s.points = points
}

func (p point) span() time.Duration { return p.at.Sub(p.since) }

// rowsBetween counts the rows loaded and the changes applied. A count that fell belongs to a load that began again.
func rowsBetween(before, after replication.Status) int64 {
	loaded := make(map[engine.Name]int64, len(before.Tables))
	for _, table := range before.Tables {
		loaded[table.Copy] = table.RowsLoaded
	}
	rows := max(0, after.Applied-before.Applied)
	for _, table := range after.Tables {
		rows += max(0, table.RowsLoaded-loaded[table.Copy])
	}
	return rows
}

// addFaults keeps the latest errors, each once. The databases store only the last of each table.
func (s *seen) addFaults(status replication.Status) {
	faults := slices.Clone(s.faults)
	if s.err != nil {
		faults = append(faults, Fault{At: s.at, Text: s.err.Error()})
	}
	if status.LastError != "" {
		faults = append(faults, Fault{At: status.LastErrorAt, Text: status.LastError})
	}
	for _, table := range status.Tables {
		if table.LastError != "" {
			faults = append(faults, Fault{At: table.LastErrorAt, Table: table.Table.String(), Text: table.LastError})
		}
	}
	slices.SortStableFunc(faults, newestFirst)
	s.faults = nil
	for _, f := range faults {
		repeated := slices.ContainsFunc(s.faults, func(kept Fault) bool { return kept.Table == f.Table && kept.Text == f.Text })
		if !repeated && len(s.faults) < keptFaults {
			s.faults = append(s.faults, f)
		}
	}
}

func newestFirst(a, b Fault) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.Table, b.Table)) }

// recent gives the rates over the last few points, since a chunk's rows arrive all at once.
func recent(points []point) (rowsPerSecond, load float64) {
	const few = 5
	var seconds float64
	for _, p := range points[max(0, len(points)-few):] {
		seconds += p.span().Seconds()
		rowsPerSecond += p.rows
		load += p.load * p.span().Seconds()
	}
	if seconds == 0 {
		return 0, 0
	}
	return rowsPerSecond / seconds, load / seconds
}
