package queue

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Position is a place in a buffer: all entries that are visible in one snapshot. The zero Position is no place, and
// comes before all others.
type Position struct {
	// Snapshot is a pg_snapshot on PostgreSQL, and the last sequence number on SQLite.
	Snapshot string `json:"snapshot,omitempty"`

	// Alterations is what Buffer.Alterations gave in a batch's snapshot.
	Alterations int64 `json:"alterations,omitempty"`

	// Serial and Token name the token that was committed after the snapshot; see Batch.Seal. Of two tokens, a
	// database that has the one with the greater Serial has everything in both snapshots.
	Serial int64  `json:"serial,omitempty"`
	Token  string `json:"token,omitempty"`
}

// IsZero reports whether p is no place.
func (p Position) IsZero() bool { return p.Snapshot == "" }

// Before reports whether q's snapshot is later than p's. The other fields play no part.
func (p Position) Before(q Position) bool {
	if p.IsZero() || q.IsZero() {
		return !q.IsZero()
	}
	a, b := p.view(), q.view()
	// Below one horizon no transaction can start, so the later snapshot is the one with fewer of them open.
	return cmp.Or(cmp.Compare(a.horizon, b.horizon), cmp.Compare(len(b.open), len(a.open))) < 0
}

// view is a parsed snapshot. Only its numbers ever reach SQL, so a damaged Position cannot inject any.
type view struct {
	horizon int64   // PostgreSQL: the first transaction not seen. SQLite: the last entry seen.
	open    []int64 // transactions below the horizon that had not ended
}

// endOfTime sees every entry.
var endOfTime = view{horizon: math.MaxInt64}

// view reads what it cannot parse as the start of the buffer, which repeats entries and never skips one.
func (p Position) view() view {
	horizon, open := p.Snapshot, ""
	if parts := strings.Split(p.Snapshot, ":"); len(parts) == 3 {
		horizon, open = parts[1], parts[2]
	}
	n, err := strconv.ParseInt(horizon, 10, 64)
	if err != nil || n < 0 {
		return view{}
	}
	v := view{horizon: n}
	for id := range strings.FieldsFuncSeq(open, func(r rune) bool { return r == ',' }) {
		if n, err = strconv.ParseInt(id, 10, 64); err != nil {
			return view{}
		}
		v.open = append(v.open, n)
	}
	return v
}

// endedBy lists the transactions that were open in v and are not in later.
func (v view) endedBy(later view) []int64 {
	return slices.DeleteFunc(slices.Clone(v.open), func(id int64) bool {
		return id >= later.horizon || slices.Contains(later.open, id)
	})
}

func number(n int64) string { return strconv.FormatInt(n, 10) }
