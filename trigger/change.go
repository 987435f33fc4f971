package trigger

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
)

// The kinds of entry, as they stand in the column "op".
const (
	opInserted = "0" // keys of new rows
	opRemoved  = "1" // keys of rows that were updated, deleted or displaced
	opWhole    = "2" // any row may have changed
	opBroken   = "3" // a write whose keys could not be read
)

// Change sums up a table's entries in a batch.
type Change struct {
	Lane int
	// Keys is the number of keys logged, repeats included.
	Keys int64
	// Removals says that not all keys are those of plain inserts. It is always true on SQLite.
	Removals bool
	// Whole says that any row may have changed: the table was truncated, or has no key and was written to, or on SQLite
	// its last column may have been dropped and added again.
	Whole bool
	// Broken says that a write could not be logged, because a column of the key is gone.
	Broken bool
	// Oldest is when the first entry was logged, by the source's clock.
	Oldest time.Time
}

// summary is a Change as the source gives it.
type summary struct {
	Keys, Removals, Whole, Broken int64
	Oldest                        int64 // microseconds since 1970
}

// Changes sums up what changed after since, for those of the lanes that have changes, in one round trip or two. It misses
// nothing only if each lane's fingerprint is compared too whenever a position with other Alterations is stored.
// A lane that is no longer captured may be left out: Inspect shows that.
func Changes(ctx context.Context, b *queue.Batch, since queue.Position, lanes []int) ([]Change, error) {
	if len(lanes) == 0 {
		return nil, nil
	}
	changes, err := logged(ctx, b, since, lanes)
	if err != nil {
		return nil, fmt.Errorf("read the log of changes: %w", err)
	}
	suspects, err := dialectOf(b.Tx.Dialect()).replaced(ctx, b, since, lanes)
	if err != nil {
		return nil, fmt.Errorf("look for replaced columns: %w", err)
	}
	for _, lane := range suspects {
		i := slices.IndexFunc(changes, func(c Change) bool { return c.Lane == lane })
		if i < 0 {
			i, changes = len(changes), append(changes, Change{Lane: lane, Removals: true, Oldest: time.Now()})
		}
		changes[i].Whole = true
	}
	return changes, nil
}

// manyLanes is the number from which probing each lane costs more than a round trip to ask which have entries.
const manyLanes = 200

func logged(ctx context.Context, b *queue.Batch, since queue.Position, lanes []int) (changes []Change, err error) {
	if len(lanes) >= manyLanes {
		written, err := b.Lanes(ctx, since)
		if err != nil {
			return nil, err
		}
		lanes = slices.DeleteFunc(slices.Clone(lanes), func(lane int) bool {
			_, found := slices.BinarySearch(written, lane)
			return !found
		})
	}
	if len(lanes) == 0 || since.Snapshot == b.Position.Snapshot {
		return nil, nil
	}
	err = b.Query(ctx, func(row []engine.Value) error {
		if row[1].IsNull() {
			return nil
		}
		var s summary
		if err := json.Unmarshal(row[1].Bytes(), &s); err != nil {
			return err
		}
		changes = append(changes, Change{
			Lane: int(row[0].Int()), Keys: s.Keys, Oldest: time.UnixMicro(s.Oldest),
			Removals: s.Removals > 0, Whole: s.Whole > 0, Broken: s.Broken > 0,
		})
		return nil
	}, dialectOf(b.Tx.Dialect()).changesSQL(b, since, lanes))
	return changes, err
}

// Keys is the set of keys that a change logged, for reading in the batch's transaction. Its columns have the names
// and types that t gives them. removalsOnly leaves out the keys that only inserts logged. A table without a key has
// no such set: the result is nil.
func Keys(b *queue.Batch, since queue.Position, change Change, t *engine.Table, removalsOnly bool) *engine.KeySet {
	if len(t.Key) == 0 {
		return nil
	}
	d := b.Tx.Dialect()
	statement := `SELECT * FROM ({entries}) logged WHERE logged.op <= {removed}`
	if removalsOnly {
		statement = `SELECT * FROM ({entries}) logged WHERE logged.op = {removed}`
	}
	entries := fill(d, statement, sqltext.Vars{"entries": b.Entries(since, strconv.Itoa(change.Lane), "*")})
	return &engine.KeySet{Key: t.Key, Query: dialectOf(d).keysSQL(entries, t.KeyColumns()), Count: change.Keys}
}

// Inspect returns the table of each lane, in the same order, as the transaction's snapshot has it. It takes no table
// lock, and on PostgreSQL one round trip. A lane whose table is dropped or no longer captured has a zero Name.
func Inspect(ctx context.Context, tx engine.Tx, lanes []int) ([]Captured, error) {
	if len(lanes) == 0 {
		return nil, nil
	}
	found, err := dialectOf(tx.Dialect()).inspect(ctx, tx, lanes)
	if err != nil {
		return nil, fmt.Errorf("inspect the captured tables: %w", err)
	}
	captured := make([]Captured, len(lanes))
	for i, lane := range lanes {
		var ok bool
		if captured[i], ok = found[lane]; !ok {
			captured[i] = dropped(lane)
		}
	}
	return captured, nil
}

func laneList(lanes []int) string { return sqltext.Join(lanes, ",", strconv.Itoa) }

const triggerNames = "tablerelay_%d_%s"

// triggerName names one of a lane's triggers. It needs no quoting.
func triggerName(lane int, purpose string) string {
	return fmt.Sprintf(triggerNames, lane, purpose)
}

func commas(items []string) string { return strings.Join(items, ", ") }
