package replication

import (
	"context"
	"fmt"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
)

// mostCounted bounds the distinct rows of a census, far above what a table without a key may have to be replicated.
const mostCounted = 1_000_000

// census counts the rows of a table by their hashes.
type census map[int64]int64

// sighting is what the source held at a position.
type sighting struct {
	rows census
	at   queue.Position
}

var errRestless = unsettledError{"it has no key and is written to all the time, and its copy has rows that those writes do not explain"}

// bracket compares a table without a key that has been written to since its last batch. Its log names no rows, and a
// busy one never rests at the copy's position. So the copy is held against the source both before and after that
// position, which takes two looks. Only agreement proves anything: a row may have come and gone between the two.
func (c *comparison) bracket(ctx context.Context) error {
	earlier := *c.earlier
	if earlier.rows != nil && c.since.Before(earlier.at) {
		return errAllPending
	}
	now, err := c.count(ctx, &c.source)
	if err != nil {
		return err
	}
	if *c.earlier = (sighting{now, c.until}); earlier.rows == nil {
		return errAllPending
	}
	held, err := c.count(ctx, &c.copy)
	if err != nil {
		return err
	}
	steady, pending, ok := held.between(earlier.rows, now)
	if !ok {
		return errRestless
	}
	c.result = new(c.outcome(steady, pending))
	return nil
}

func (c *comparison) count(ctx context.Context, s *side) (census, error) {
	rows := census{}
	return rows, s.look(ctx, func(tx engine.Tx) error {
		return c.local.read(ctx, tx, s, s.sel, func(_, stored []engine.Value) error {
			if rows[c.local.hash(stored, nil)]++; len(rows) > mostCounted {
				return fmt.Errorf("it has no key, is being written to, and has more than %d rows; give it a key", mostCounted)
			}
			return nil
		})
	})
}

// between reports whether a table could have held these rows on its way from one census to another, and counts the
// rows that stayed and those that changed. All that stayed must be here. A row that neither census has passes only as
// a version between two others: one that has already gone, and one that is yet to come.
func (held census) between(before, after census) (steady, pending int64, ok bool) {
	var left, came, gone, coming, strangers int64
	for row, n := range before {
		stayed := min(n, after[row])
		if held[row] < stayed {
			return 0, 0, false
		}
		steady, left, gone = steady+stayed, left+n-stayed, gone+max(n-held[row], 0)
	}
	for row, n := range after {
		came, coming = came+max(n-before[row], 0), coming+max(n-held[row], 0)
	}
	for row, n := range held {
		strangers += max(n-max(before[row], after[row]), 0)
	}
	return steady, max(left, came), strangers <= min(gone, coming)
}
