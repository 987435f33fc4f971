package replication

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/trigger"
)

// mostExcused bounds the backlog whose keys a comparison keeps in memory, at 16 bytes each.
const mostExcused = 4_000_000

// keyHashes is a set of keys, in ascending order.
type keyHashes []int64

func (k keyHashes) has(hash int64) bool {
	_, found := slices.BinarySearch(k, hash)
	return found
}

// frozen is a database whose transactions all see one snapshot.
type frozen struct {
	engine.DB
	snapshot engine.Snapshot
}

func (f frozen) Begin(ctx context.Context, _ engine.Mode) (engine.Tx, error) {
	return f.snapshot.Begin(ctx)
}

// excuse finds the keys that were logged between the copy's position and the source's snapshot.
func (c *comparison) excuse(ctx context.Context, v *vantage) error {
	if !c.rec.active() {
		return nil
	}
	consumer := c.log().Consumer
	consumer.Buffer.DB = frozen{c.relay.source, c.source.snapshot}
	batch, err := consumer.Begin(ctx)
	if err != nil {
		return explainRestored(err)
	}
	defer batch.Close()
	if c.until = batch.Position; c.since.Before(cmp.Or(v.confirmed, batch.Confirmed)) {
		return errLogGone
	}
	change, err := c.backlogSince(ctx, batch, c.since)
	if err != nil {
		return err
	}
	if change.Keys > mostInQuery {
		c.hasher = c.local
	}
	c.source.excused, c.copy.excused, err = c.loggedKeys(ctx, batch, c.since, change, c.hasher)
	if err == nil && v.logHold != nil {
		_, err = v.logHold.Exec(ctx, "SELECT") // the lock has lasted
	}
	return err
}

var errLogGone = unsettledError{"the source no longer has the changes that it lacks"}

// backlogSince sums up the table's entries after a position, if keys can stand for them.
func (c *comparison) backlogSince(ctx context.Context, batch *queue.Batch, since queue.Position) (trigger.Change, error) {
	if batch.Position.Before(since) {
		return trigger.Change{}, errOvertaken
	}
	changes, err := findChanges(ctx, batch, since, []*record{c.rec})
	change := changes[c.rec.Capture.Lane]
	switch {
	case change.Whole || change.Broken:
		return change, errAllPending
	case change.Keys > mostExcused:
		return change, unsettledError{fmt.Sprintf("more than %d of its changes are waiting", mostExcused)}
	}
	return change, err
}

// loggedKeys reads the keys of a change, and those of them whose rows the batch will remove first. Under a key that
// only an insert logged the copy must have no row: the batch would trip over it.
func (c *comparison) loggedKeys(ctx context.Context, batch *queue.Batch, since queue.Position, change trigger.Change, h hasher,
) (all, removed keyHashes, err error) {
	if change.Keys == 0 {
		return nil, nil, nil
	}
	read := func(removalsOnly bool) (keys keyHashes, err error) {
		sel := engine.Selection{KeysOnly: true, Keys: trigger.Keys(batch, since, change, c.rec.Source, removalsOnly)}
		err = h.hashKeys(ctx, batch.Tx, sel, func(hash int64) { keys = append(keys, hash) })
		slices.Sort(keys)
		return slices.Compact(keys), err
	}
	all, err = read(false)
	removed, removedErr := read(c.store.exact)
	return all, removed, cmp.Or(err, removedErr)
}
