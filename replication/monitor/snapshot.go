package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/replication"
)

// Snapshot is the latest sample of every target.
type Snapshot struct {
	// Light is the worst of the targets'.
	Light   Light    `json:"light"`
	Targets []Target `json:"targets"`
}

// Target is a replication.Status, judged. Its Workers is the count in effect. Slices and maps in it and in its tables
// are shared, and must not be changed.
type Target struct {
	// ID names the target to the controls. Targets are numbered from 1, in the order in which they are found.
	ID int `json:"id"`
	Verdict
	// SampledAt is the time of the figures. Current says that the latest sample worked.
	SampledAt time.Time `json:"sampledAt,omitzero"`
	Current   bool      `json:"current"`

	// Backlog is the sum of the tables', and Latency the greatest.
	Backlog int64         `json:"backlog"`
	Latency time.Duration `json:"latencyNanos"`
	// RowsPerSecond counts rows loaded and changes applied. Load is the share of time spent applying, from 0 to 1.
	// Both cover the last few samples.
	RowsPerSecond float64 `json:"rowsPerSecond"`
	Load          float64 `json:"load"`

	replication.Status
	Tables []Table `json:"tables"`
	// Faults are the recent errors, newest first.
	Faults []Fault `json:"faults,omitempty"`
}

// Table is a replication.TableStatus, judged.
type Table struct {
	Verdict
	replication.TableStatus
}

// Fault is an error, with the last time that it was seen. Table is empty if it was no single table's.
type Fault struct {
	At    time.Time `json:"at"`
	Table string    `json:"table,omitempty"`
	Text  string    `json:"text"`
}

// Snapshot returns what the Monitor knows now. It asks no database.
func (m *Monitor) Snapshot() Snapshot {
	snapshot := Snapshot{Targets: []Target{}}
	for _, r := range m.read() {
		r.Tables = r.tables()
		snapshot.Light, snapshot.Targets = max(snapshot.Light, r.Light), append(snapshot.Targets, r.Target)
	}
	return snapshot
}

// reading is a Target without its Tables, which are many and seldom all wanted.
type reading struct {
	Target
	judge  judge
	points []point
}

func (r reading) tables() []Table {
	tables := make([]Table, len(r.Status.Tables))
	for i, table := range r.Status.Tables {
		tables[i] = Table{r.judge.table(table), table}
	}
	return tables
}

func (m *Monitor) read() []reading {
	var watches []watch
	labels := map[*source]string{} // a target that never answered knows nothing of its source
	m.mu.Lock()
	for _, s := range m.sources {
		for _, w := range s.watches {
			watches, labels[s] = append(watches, *w), cmp.Or(labels[s], w.seen.status.Source)
		}
	}
	m.mu.Unlock()

	readings := make([]reading, len(watches))
	for i, w := range watches {
		j := judge{config: m.config, schedule: w.target.Schedule(), seen: w.seen, askedAt: w.askedAt, now: time.Now()}
		t := Target{ID: w.id, Verdict: j.target(), Current: j.current(), Status: w.seen.status, Faults: slices.Clip(w.seen.faults)}
		t.Source, t.Target, t.Workers = labels[w.source], w.target.Label(), cmp.Or(t.Workers, w.source.Workers())
		if n := len(w.seen.points); n > 0 {
			last := w.seen.points[n-1]
			t.SampledAt, t.Backlog, t.Latency = last.at, last.backlog, last.latency
			t.RowsPerSecond, t.Load = recent(w.seen.points)
		}
		readings[i] = reading{t, j, w.seen.points}
	}
	return readings
}
