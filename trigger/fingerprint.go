package trigger

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
)

// Captured is a captured table at one moment.
type Captured struct {
	// Lane numbers the table's entries in the log. It stays through a rename, and is not given to another table.
	Lane int `json:"lane"`
	// Name is zero if the table has been dropped.
	Name  engine.Name `json:"name,omitzero"`
	Print Fingerprint `json:"print"`
}

// Fingerprint is the part of the catalog that betrays changes which fire no trigger. Store it, as JSON, with the
// position of a copy, and compare it with that of each later batch.
type Fingerprint struct{ marks marks }

// Drift is what happened to a table between two fingerprints.
type Drift struct {
	// Shape says that the table's description may differ: name, columns, constraints, indexes, enum labels or
	// partitions. Call Log.Add, which follows such changes.
	Shape bool
	// Rows says that rows may have changed with no entry in the log, or that the triggers need mending. Call Log.Add
	// and copy the table again.
	Rows bool
	// Reason explains Rows to people.
	Reason string
	// Attached lists new leaf partitions. The rows that they came with were never logged.
	Attached []engine.Name
}

// marks holds only what is read from the source, never what a consumer has seen, so that one consumer's mending hides
// nothing from another: mending that follows a loss always changes Triggers or a leaf's marks.
type marks struct {
	Shape    string `json:"shape,omitempty"`    // a digest of all that a description holds
	Triggers string `json:"triggers,omitempty"` // a digest that changes whenever our triggers are touched
	Fault    string `json:"fault,omitempty"`    // why the triggers need mending

	// The rest is PostgreSQL's alone.
	Storage storage      `json:"storage,omitzero"`
	Uptime  string       `json:"uptime,omitempty"` // of an unlogged table: changes when the server crashes
	Columns []columnMark `json:"columns,omitempty"`
	Leaves  []leafMark   `json:"leaves,omitempty"`
	// Types holds each enum label and the layout of each composite type that the columns reach.
	Types map[string]string `json:"types,omitempty"`
}

type storage struct {
	File  uint32 `json:"file,omitempty"`
	Toast uint32 `json:"toast,omitempty"`
}

type columnMark struct {
	ID        int    `json:"id"`
	Name      string `json:"name"`
	Type      uint32 `json:"type"`
	Version   uint32 `json:"version"`           // xmin of its pg_attribute row
	Default   uint32 `json:"default,omitempty"` // OID of its default or generation expression
	Filled    bool   `json:"filled,omitempty"`  // older rows take their value from the catalog
	Generated bool   `json:"generated,omitempty"`
}

type leafMark struct {
	ID      uint32      `json:"id"`
	Name    engine.Name `json:"name"`
	Storage storage     `json:"storage,omitzero"`
	// Row and Truncate are the versions of our triggers on the leaf; empty if they are missing or would not fire.
	Row      string `json:"row,omitempty"`
	Truncate string `json:"truncate,omitempty"`
}

// MarshalJSON writes the fingerprint. Its form is private.
func (f Fingerprint) MarshalJSON() ([]byte, error) { return json.Marshal(f.marks) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (f *Fingerprint) UnmarshalJSON(data []byte) error {
	f.marks = marks{}
	return json.Unmarshal(data, &f.marks)
}

// Equal reports whether two fingerprints are the same. They can differ with no Drift, as after VACUUM FULL; keep the
// newer one then, since harmless changes that add up can look like a harmful one.
func (f Fingerprint) Equal(g Fingerprint) bool {
	a, b := f.marks, g.marks
	return a.Shape == b.Shape && a.Triggers == b.Triggers && a.Fault == b.Fault && a.Storage == b.Storage &&
		a.Uptime == b.Uptime && slices.Equal(a.Columns, b.Columns) && slices.Equal(a.Leaves, b.Leaves) &&
		maps.Equal(a.Types, b.Types)
}

// Since says what has happened to the table since an older fingerprint. In doubt it reports Rows.
func (f Fingerprint) Since(old Fingerprint) Drift {
	drift := Drift{Shape: f.marks.Shape != old.marks.Shape}
	rewrite := f.marks.Storage.since(old.marks.Storage)
	var leafReason string

	oldLeaves := make(map[uint32]leafMark, len(old.marks.Leaves))
	for _, leaf := range old.marks.Leaves {
		oldLeaves[leaf.ID] = leaf
	}
	for _, leaf := range f.marks.Leaves {
		was, known := oldLeaves[leaf.ID]
		if !known {
			drift.Attached = append(drift.Attached, leaf.Name)
			continue
		}
		delete(oldLeaves, leaf.ID)
		rewrite = max(rewrite, leaf.Storage.since(was.Storage))
		if leafReason == "" {
			leafReason = leaf.lossSince(was)
		}
	}
	for _, leaf := range old.marks.Leaves {
		if _, gone := oldLeaves[leaf.ID]; gone {
			leafReason = fmt.Sprintf("partition %s was detached or dropped", leaf.Name)
			break
		}
	}

	if drift.Reason = f.marks.lossSince(old.marks, rewrite); drift.Reason == "" {
		drift.Reason = leafReason
	}
	drift.Rows = drift.Reason != ""
	return drift
}

// lossSince says why rows may have changed unlogged, or returns "".
func (m marks) lossSince(old marks, rewrite rewrite) string {
	switch {
	case m.Fault != "":
		return m.Fault
	case m.Triggers != old.Triggers:
		return "the table's capture was interrupted or rebuilt"
	case old.Uptime != "" && m.Uptime != old.Uptime:
		return "the table is unlogged, and a crash of the server may have emptied it"
	}
	for _, column := range m.Columns {
		if reason := column.lossSince(old.Columns, rewrite); reason != "" {
			return fmt.Sprintf("column %s %s", column.Name, reason)
		}
	}
	for id, was := range old.Types {
		if now, used := m.Types[id]; used && now != was {
			return "an enum label was renamed, or a composite type altered"
		}
	}
	return ""
}

func (c columnMark) lossSince(columns []columnMark, rewrite rewrite) string {
	i, known := slices.BinarySearchFunc(columns, c.ID, func(c columnMark, id int) int { return c.ID - id })
	if !known {
		// Any rewrite stores a default in the rows, and clears the catalog's note of it.
		if c.Filled || c.Generated || rewrite != untouched {
			return "was added with values"
		}
		return ""
	}
	old := columns[i]
	// ALTER TYPE makes a column's default anew, so the same default clears the column of suspicion.
	altered := c.Version != old.Version && (c.Default == 0 || c.Default != old.Default)
	switch {
	case c.Type != old.Type && (!isText(c.Type) || !isText(old.Type)):
		return "has another type"
	case c.Generated && c.Default != old.Default:
		return "has another expression"
	case altered && rewrite == perhapsAltered:
		return "was altered and the table rewritten"
	}
	return ""
}

// isText reports whether a type is text or varchar, between which values stay as they are.
func isText(oid uint32) bool { return oid == 25 || oid == 1043 }

func (l leafMark) lossSince(old leafMark) string {
	switch {
	case l.Row != old.Row, old.Truncate != "" && l.Truncate != old.Truncate:
		return fmt.Sprintf("the capture of partition %s was interrupted", l.Name)
	case old.Truncate == "" && l.Storage.File != old.Storage.File:
		return fmt.Sprintf("partition %s may have been truncated before it had a trigger for that", l.Name)
	}
	return ""
}

// rewrite is what can be told of a change of storage, in rising order of suspicion.
type rewrite uint8

const (
	untouched rewrite = iota
	copiedOrEmptied
	perhapsAltered
)

func (s storage) since(old storage) rewrite {
	switch {
	case s.File == old.File:
		return untouched
	case s.Toast != 0 && s.Toast == old.Toast:
		// VACUUM FULL, CLUSTER and TRUNCATE keep the TOAST table's identity; ALTER TABLE makes a new one.
		return copiedOrEmptied
	}
	return perhapsAltered
}

// dropped is what Inspect returns for a lane with no table.
func dropped(lane int) Captured {
	return Captured{Lane: lane, Print: Fingerprint{marks{Fault: "the table was dropped, or is no longer captured"}}}
}
