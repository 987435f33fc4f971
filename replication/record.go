package replication

import (
	"slices"
	"strconv"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/trigger"
)

// The checkpoints in a target. All values are JSON.
const (
	headPrefix   = "head/"  // a head for each replication
	recordPrefix = "table/" // a record for each target table, or share of one
	planPrefix   = "plan/"  // the chunks of each unfinished load
	markPrefix   = "chunk/" // a mark for each of its finished chunks
)

// owner identifies a replication.
type owner struct {
	Source string `json:"source"`
	Name   string `json:"name"`
}

func (o owner) key() string { return headPrefix + sqltext.Digest(o.Source, o.Name) }

// head is the state that a replication's tables share. Whoever changes it, or a record, holds it first.
type head struct {
	Format int `json:"format"`
	// Revision grows whenever a record changes, so one read tells whether any did.
	Revision int64 `json:"revision"`

	// Consumer is the replication's name in the source's log.
	Consumer string `json:"consumer,omitempty"`
	// Position is where the tables that move together stand, so that a batch stores one position however many they
	// are. The source never reclaims its log beyond it, which makes it a safe start for a new table.
	Position queue.Position `json:"position,omitzero"`
	// Newest holds the latest token stored here. A source that lacks it was restored.
	Newest queue.Position `json:"newest,omitzero"`

	AppliedAt time.Time `json:"appliedAt,omitzero"`
	Applied   int64     `json:"applied,omitempty"` // changes, ever
	Workers   int       `json:"workers,omitempty"` // set while running; overrides the configuration
	LastError fault     `json:"lastError,omitzero"`
	// Hurry asks a replicator that keeps to a schedule to apply now, for a Stop.
	Hurry bool `json:"hurry,omitempty"`
	// Busy is the time spent on batches that had changes, ever.
	Busy time.Duration `json:"busy,omitempty"`
}

func (h *head) saw(p queue.Position) {
	if p.Serial > h.Newest.Serial {
		h.Newest = p
	}
}

type fault struct {
	Text string    `json:"text"`
	At   time.Time `json:"at"`
}

func faultOf(err error) fault { return fault{err.Error(), time.Now().UTC()} }

// phase is how far a table has come. With capture it ends in replicating and then stopped; without, in loaded.
type phase string

const (
	phaseDue         phase = "due"         // must be loaded again
	phaseLoading     phase = "loading"     // chunks are being written
	phaseStaged      phase = "staged"      // whole in its stage, and waiting for the tables that it refers to
	phaseIndexing    phase = "indexing"    // whole in the target
	phaseReady       phase = "ready"       // indexed; waiting to join a batch, or for the load's end
	phaseReplicating phase = "replicating" // moves with the head, unless it has a Position of its own
	phaseLoaded      phase = "loaded"      // the user's
	phaseStopped     phase = "stopped"     // the user's
)

// record is the state of one table. One that was read from a store is shared, and only its copies are changed.
type record struct {
	Format int   `json:"format"`
	Owner  owner `json:"owner"`
	// Place is where the source was. A SQLite file has its id only while it is captured, and is known by this otherwise.
	Place string `json:"place"`
	mapping
	// Chosen is the name under which settings find the table, even after the source renames it.
	Chosen engine.Name `json:"chosen"`

	Phase     phase `json:"phase"`
	Suspended bool  `json:"suspended,omitempty"`
	Failed    bool  `json:"failed,omitempty"`
	// Unfinished says that a copy which is now the user's still lacks its sequence values or foreign keys.
	Unfinished bool     `json:"unfinished,omitempty"`
	LastError  fault    `json:"lastError,omitzero"`
	Notes      []string `json:"notes,omitempty"`

	// Unplaced says that its load has yet to get a table, so a table of its name in the target is not ours.
	Unplaced bool `json:"unplaced,omitempty"`
	// Created says that we made the table, and so build all its indexes.
	Created bool `json:"created,omitempty"`
	// Direct says that all rows in the table come from the unfinished load, which may therefore throw them away.
	Direct  bool `json:"direct,omitempty"`
	Ordered bool `json:"ordered,omitempty"`
	Depth   int  `json:"depth,omitempty"`

	Load load `json:"load,omitzero"`
	// Portions names the staged set that the table may be a reader of. It is stored before the set is opened and
	// cleared after it is left, since a set that nobody remembers would hold the source's log for ever.
	Portions string `json:"portions,omitempty"`
	// Workers counts the last load's chunks by the named worker that loaded them.
	Workers map[string]int `json:"workers,omitempty"`

	// Capture is zero for a load without capture.
	Capture trigger.Captured `json:"capture,omitzero"`
	// Position is zero while the table moves with the head.
	Position queue.Position `json:"position,omitzero"`
	// Attached lists new partitions whose rows the log does not know of.
	Attached []engine.Name `json:"attached,omitempty"`
	// Unbuilt names new indexes. They wait for the next batch, since older rows need not fit them.
	Unbuilt []string `json:"unbuilt,omitempty"`
}

// load is one attempt to fill a table.
type load struct {
	ID string `json:"id"`
	// Stage, if set, takes the rows until they are whole.
	Stage engine.Name `json:"stage,omitzero"`
	// Snapshot is the mark of the snapshot whose rows the chunks hold, without capture.
	Snapshot string `json:"snapshot,omitempty"`
	// Cluster and Generation name the portions that the chunks come from, if any.
	Cluster    string `json:"cluster,omitempty"`
	Generation string `json:"generation,omitempty"`

	Chunks   int   `json:"chunks,omitempty"`
	Estimate int64 `json:"estimate,omitempty"` // rows
	Rows     int64 `json:"rows,omitempty"`     // once all chunks are in
}

// mark says that a chunk is in the target.
type mark struct {
	Read    int64  `json:"read"` // before a Go rule skipped any
	Written int64  `json:"written"`
	Worker  string `json:"worker,omitempty"`
}

func (l load) planKey() string          { return planPrefix + l.ID }
func (l load) marksPrefix() string      { return markPrefix + l.ID + "/" }
func (l load) markKey(chunk int) string { return l.marksPrefix() + strconv.Itoa(chunk) }
func (l load) staged() bool             { return l.Stage != engine.Name{} }

func (m *mapping) key() string {
	share := ""
	if m.Design.Share != nil {
		share = m.Design.Share.Value
	}
	return recordPrefix + sqltext.Digest(m.Design.Name.Schema, m.Design.Name.Name, share)
}

// into is the table that takes rows at present.
func (r *record) into() *engine.Table {
	if r.Load.staged() {
		return r.target().Stage(r.Load.Stage)
	}
	return r.target()
}

func (r *record) captured() bool { return r.Capture.Name != engine.Name{} }

// released reports whether the copy is the user's.
func (r *record) released() bool { return r.Phase == phaseLoaded || r.Phase == phaseStopped }

// active reports whether the table needs the source's log.
func (r *record) active() bool { return r.captured() && !r.released() }

// filling reports whether a Loader has work to do on a captured table.
func (r *record) filling() bool {
	return r.Phase == phaseDue || r.Phase == phaseLoading || r.Phase == phaseIndexing
}

// since is the position up to which the table has its changes.
func (r *record) since(h *head) queue.Position {
	if r.Position.IsZero() {
		return h.Position
	}
	return r.Position
}

// owed reports whether the next batch has work on the table, even if nothing is logged for it.
func (r *record) owed() bool { return !r.Position.IsZero() || len(r.Attached)+len(r.Unbuilt) > 0 }

// detach makes the table stay behind when the head moves on.
func (r *record) detach(h *head) { r.Position = r.since(h) }

func (r *record) fail(h *head, err error) {
	r.detach(h)
	r.Failed, r.LastError = true, faultOf(err)
}

const reloadNote = "loaded again: "

func (r *record) reload(h *head, why string) {
	r.detach(h)
	r.Phase, r.Failed, r.Attached, r.Unbuilt = phaseDue, false, nil, nil
	r.Notes = []string{reloadNote + why}
}

func (r *record) note(notes ...string) {
	for _, note := range notes {
		if !slices.Contains(r.Notes, note) {
			r.Notes = append(slices.Clip(r.Notes), note)
		}
	}
}

func leftOut(omitted []string) []string {
	notes := make([]string, len(omitted))
	for i, what := range omitted {
		notes[i] = "left out: " + what
	}
	return notes
}

// indexes are those that the load builds: all on a table of ours, and on the user's only the key that capture needs.
func (r *record) indexes() []engine.Index {
	switch {
	case r.Created:
		return r.Design.Indexes
	case r.captured() && len(r.Design.Key) > 0 && len(r.Design.Indexes) > 0:
		return r.Design.Indexes[:1]
	}
	return nil
}
