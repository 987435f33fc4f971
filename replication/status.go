package replication

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/trigger"
)

// State is what is happening to a table.
type State string

// The states.
const (
	Loading     State = "loading"     // its rows are being copied, or are due to be
	Indexing    State = "indexing"    // its keys are being built
	Loaded      State = "loaded"      // copied once; without capture the copy is the user's
	Replicating State = "replicating" // it follows the source
	Suspended   State = "suspended"   // its changes are kept, and not applied
	Failed      State = "failed"      // as Suspended, for the cause in LastError
	Stopped     State = "stopped"     // cut over; the copy is the user's
)

// Status describes a replication to one target.
type Status struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	Target string `json:"target"`
	// Running says that some process is loading or replicating.
	Running bool `json:"running"`
	// Workers is the count that SetWorkers gave the running process, if it did.
	Workers int `json:"workers,omitempty"`

	// Applied counts the changes applied so far, and AppliedAt is the time of the last.
	Applied   int64     `json:"applied"`
	AppliedAt time.Time `json:"appliedAt,omitzero"`
	// Busy is the time spent applying them. Its growth per second is the processor's load.
	Busy time.Duration `json:"busyNanos"`

	// LogBytes is the size of each of the source's two buffers, which all targets share.
	LogBytes     [2]int64 `json:"logBytes"`
	ActiveBuffer int      `json:"activeBuffer"`

	// LastError is the last that was no single table's.
	LastError   string    `json:"lastError,omitempty"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`

	Tables []TableStatus `json:"tables"`
}

// TableStatus describes one table.
type TableStatus struct {
	Table engine.Name `json:"table"`
	Copy  engine.Name `json:"copy"`
	State State       `json:"state"`

	// RowsLoaded counts the rows of the last load; TotalRows is an estimate until that has all its chunks.
	RowsLoaded  int64 `json:"rowsLoaded"`
	TotalRows   int64 `json:"totalRows"`
	Chunks      int   `json:"chunks"`
	TotalChunks int   `json:"totalChunks"`
	// Finished lists the numbers of a running load's finished chunks, and Workers counts them by who loaded them.
	Finished []int          `json:"finished,omitempty"`
	Workers  map[string]int `json:"workers,omitempty"`

	// Backlog counts the logged changes that are not yet applied. Latency is the age of the oldest.
	Backlog int64         `json:"backlog"`
	Latency time.Duration `json:"latencyNanos"`

	LastError   string    `json:"lastError,omitempty"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`
	// Notes say what the copy lacks, and why it was loaded again.
	Notes []string `json:"notes,omitempty"`
}

// Status describes the replication, whether or not it is running. It changes nothing. If the source's log cannot be
// read, it returns what the target knows, with the error.
func (t *Target) Status(ctx context.Context) (Status, error) {
	s, st, err := t.open(ctx)
	status := Status{Name: t.config.Name, Target: t.Label(), Tables: []TableStatus{}}
	if err != nil {
		return status, err
	}
	h := &st.head
	status.Source, status.Workers, status.Applied, status.AppliedAt = s.source.Label, h.Workers, h.Applied, h.AppliedAt
	status.Busy, status.LastError, status.LastErrorAt = h.Busy, h.LastError.Text, h.LastError.At

	if len(st.own) > 0 {
		_, release, err := t.tryLead(ctx, s)
		if status.Running = errors.Is(err, engine.ErrLocked); err == nil {
			release()
		}
	}
	changes, logErr := t.readLog(ctx, st, &status)
	for _, r := range st.own {
		table, err := tableStatus(ctx, s, r)
		if err != nil {
			return status, err
		}
		if change, ok := changes[r.Capture.Lane]; ok && r.active() {
			table.Backlog, table.Latency = max(change.Keys, 1), max(time.Since(change.Oldest), 0)
		}
		status.Tables = append(status.Tables, table)
	}
	return status, logErr
}

func (t *Target) readLog(ctx context.Context, st *state, status *Status) (map[int]trigger.Change, error) {
	active := st.where((*record).active)
	if len(active) == 0 {
		return nil, nil
	}
	log := t.log(st)
	batch, err := beginChecked(ctx, log.Consumer, st.head.Newest)
	if err != nil {
		return nil, err
	}
	changes, err := backlog(ctx, batch, &st.head, active)
	batch.Close()
	if err != nil {
		return nil, err
	}
	buffer, err := log.Buffer.Status(ctx)
	status.LogBytes, status.ActiveBuffer = buffer.Bytes, buffer.Active
	return changes, err
}

func tableStatus(ctx context.Context, s *store, r *record) (TableStatus, error) {
	l := r.Load
	table := TableStatus{
		Table: r.Source.Name, Copy: r.Design.Name, State: r.state(), Notes: r.Notes,
		RowsLoaded: l.Rows, TotalRows: l.Rows, Chunks: l.Chunks, TotalChunks: l.Chunks,
		LastError: r.LastError.Text, LastErrorAt: r.LastError.At, Workers: r.Workers,
	}
	if r.Phase != phaseLoading && r.Phase != phaseDue {
		return table, nil
	}
	table.RowsLoaded, table.Chunks, table.TotalRows = 0, 0, cmp.Or(l.Rows, l.Estimate)
	if r.Phase == phaseDue {
		return table, nil
	}
	found, err := marks(ctx, s, l)
	for chunk, m := range found {
		table.RowsLoaded += m.Written
		table.Finished = append(table.Finished, chunk)
	}
	slices.Sort(table.Finished)
	table.Chunks, table.Workers, table.TotalRows = len(found), byWorker(found), max(table.TotalRows, table.RowsLoaded)
	return table, err
}

// byWorker counts marks by the worker that made them, if any has a name.
func byWorker(found map[int]mark) map[string]int {
	var counts map[string]int
	for _, m := range found {
		if m.Worker != "" {
			if counts == nil {
				counts = map[string]int{}
			}
			counts[m.Worker]++
		}
	}
	return counts
}

func (r *record) state() State {
	switch {
	case r.Phase == phaseLoaded:
		return Loaded
	case r.Phase == phaseStopped:
		return Stopped
	case r.Failed:
		return Failed
	case r.Suspended:
		return Suspended
	case r.Phase == phaseReplicating:
		return Replicating
	case r.Phase == phaseDue, r.Phase == phaseLoading:
		return Loading
	default:
		return Indexing
	}
}
