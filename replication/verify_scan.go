package replication

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
)

// buckets is the number of parts into which the hash of the key divides a table. Sums by bucket need no order, so
// each side is read in its own physical chunks, and no collation has to agree.
const buckets = 1024

// rowSum stands for a multiset of rows: their number, and the sum of their hashes.
type rowSum struct {
	rows int64
	sum  uint64
}

type tallies [buckets]rowSum

func (t *tallies) add(bucket int, rows int64, sum uint64) {
	t[bucket].rows += rows
	t[bucket].sum += sum
}

// hasher hashes rows as the copy holds them. It leaves out those that a side has excused.
type hasher interface {
	// hashKeys hashes the source's keys that sel gives.
	hashKeys(ctx context.Context, tx engine.Tx, sel engine.Selection, each func(hash int64)) error
	// tally adds up a chunk. Unless byBucket is set, a coarse hasher puts all in one bucket.
	tally(ctx context.Context, tx engine.Tx, s *side, chunk engine.Range, byBucket bool, into *tallies) error
	// coarse reports whether tally is faster without buckets.
	coarse() bool
	// fetch reads a chunk's rows in the given buckets.
	fetch(ctx context.Context, tx engine.Tx, s *side, chunk engine.Range, wanted []int, each rowFunc) error
}

// rowFunc takes a row as it was read, and as the copy holds or would hold it.
type rowFunc func(read, stored []engine.Value) error

func (c *comparison) chooseHasher() error {
	c.local = localHasher{comparison: c}
	c.local.predictor, _ = c.readable.(engine.Predictor)
	if c.local.predictor == nil && c.source.table.Dialect != c.copy.table.Dialect {
		return fmt.Errorf("the sink %T cannot be verified across engines: it must be an engine.Predictor", c.readable)
	}
	c.hasher = c.local
	if inServers := newPostgresHasher(c); inServers != nil {
		c.hasher = inServers
	}
	return nil
}

// findSuspects puts aside the rows of the buckets that differ, and returns the number of the source's rows.
func (c *comparison) findSuspects(ctx context.Context, suspects *piles) (rows int64, err error) {
	if err := c.bothSides(func(s *side) error { return s.divide(ctx, c.config.ChunkRows) }); err != nil {
		return 0, err
	}
	rows, differing, err := c.tallyBoth(ctx, false)
	if differing != nil && c.hasher.coarse() {
		rows, differing, err = c.tallyBoth(ctx, true)
	}
	if differing == nil {
		return rows, err
	}
	var mu sync.Mutex
	return rows, c.eachChunk(ctx, func(ctx context.Context, tx engine.Tx, s *side, chunk engine.Range) error {
		return c.hasher.fetch(ctx, tx, s, chunk, differing, func(read, stored []engine.Value) error {
			row := c.suspect(s, read, stored)
			mu.Lock()
			defer mu.Unlock()
			return suspects.add(row)
		})
	})
}

func (c *comparison) suspect(s *side, read, stored []engine.Value) suspect {
	row := suspect{key: spelling(pick(stored, c.key)), values: spelling(stored)}
	if s == &c.source {
		row.sourceKey = spelling(pick(read, c.key))
	}
	return row
}

// divide plans the side's chunks.
func (s *side) divide(ctx context.Context, chunkRows int64) error {
	if s.blocking && s.turn == nil {
		s.chunks = []engine.Range{{}} // a planner would queue behind a writer that waits for our snapshot
		return nil
	}
	planner := accessplan.AccessPlanner{Source: s.db, ReadingType: accessplan.RangeScan(), ChunkRows: chunkRows}
	if s.blocking {
		planner.Workers = 1
	}
	plan, err := planner.Plan(ctx, s.table)
	if s.blocking && slices.ContainsFunc(plan.Chunks, func(c accessplan.Chunk) bool { return c.Rows > glanceRows }) {
		planner.ChunkRows = glanceRows
		plan, err = planner.Plan(ctx, s.table)
	}
	for _, chunk := range plan.Chunks {
		s.chunks = append(s.chunks, chunk.Range)
	}
	return err
}

// tallyBoth returns the number of the source's rows, and the buckets that differ.
func (c *comparison) tallyBoth(ctx context.Context, byBucket bool) (rows int64, differing []int, err error) {
	var mu sync.Mutex
	totals := map[*side]*tallies{&c.source: {}, &c.copy: {}}
	err = c.eachChunk(ctx, func(ctx context.Context, tx engine.Tx, s *side, chunk engine.Range) error {
		var part tallies
		err := c.hasher.tally(ctx, tx, s, chunk, byBucket, &part)
		mu.Lock()
		defer mu.Unlock()
		for bucket, t := range part {
			totals[s].add(bucket, t.rows, t.sum)
		}
		return err
	})
	if err != nil {
		return 0, nil, err
	}
	for bucket, t := range totals[&c.source] {
		if rows += t.rows; t != totals[&c.copy][bucket] {
			differing = append(differing, bucket)
		}
	}
	return rows, differing, nil
}

// eachChunk works on the chunks of both sides in turn, so that both servers are busy. A worker reads one side only.
func (c *comparison) eachChunk(ctx context.Context, work func(context.Context, engine.Tx, *side, engine.Range) error) error {
	budget := c.relay.budget
	var tasks []task
	for i := range max(len(c.source.chunks), len(c.copy.chunks)) {
		for _, s := range []*side{&c.source, &c.copy} {
			if i >= len(s.chunks) {
				continue
			}
			tasks = append(tasks, task{scanning, func(ctx context.Context) error {
				if s == &c.source && budget.throttle != nil && !c.holdsWriters() {
					if err := budget.throttle(ctx); err != nil {
						return err
					}
				}
				return s.look(ctx, func(tx engine.Tx) error { return work(ctx, tx, s, s.chunks[i]) })
			}})
		}
	}
	seat := budget.seat(0, 0)
	defer seat.leave()
	return seat.run(ctx, tasks...)
}

// localHasher reads all rows, and hashes them in this process.
type localHasher struct {
	*comparison
	predictor engine.Predictor // nil if the sink stores values as they come
}

func (h localHasher) coarse() bool { return false }

func (h localHasher) hash(values []engine.Value, places []int) int64 {
	type scalar struct {
		before, bytes uint64
		number, class int64
	}
	var sum uint64
	mix := func(v engine.Value) {
		sum = maphash.Comparable(h.seed, scalar{sum, maphash.Bytes(h.seed, v.Bytes()), v.Int(), int64(v.Class())})
	}
	if places == nil {
		for _, v := range values {
			mix(v)
		}
	}
	for _, place := range places {
		mix(values[place])
	}
	return int64(sum)
}

func (h localHasher) hashKeys(ctx context.Context, tx engine.Tx, sel engine.Selection, each func(int64)) error {
	sel.Columns = pick(h.source.sel.Columns, h.key)
	return h.predict(ctx, tx.Read(h.source.table, sel), pick(h.copy.sel.Columns, h.key), func(_, stored []engine.Value) error {
		each(h.hash(stored, nil))
		return nil
	})
}

func (h localHasher) tally(ctx context.Context, tx engine.Tx, s *side, chunk engine.Range, _ bool, into *tallies) error {
	return h.unexcused(ctx, tx, s, chunk, func(bucket int, _, stored []engine.Value) error {
		into.add(bucket, 1, uint64(h.hash(stored, nil)))
		return nil
	})
}

func (h localHasher) fetch(ctx context.Context, tx engine.Tx, s *side, chunk engine.Range, wanted []int, each rowFunc) error {
	return h.unexcused(ctx, tx, s, chunk, func(bucket int, read, stored []engine.Value) error {
		if _, found := slices.BinarySearch(wanted, bucket); !found {
			return nil
		}
		return each(read, stored)
	})
}

func (h localHasher) unexcused(ctx context.Context, tx engine.Tx, s *side, chunk engine.Range,
	each func(bucket int, read, stored []engine.Value) error,
) error {
	sel := s.sel
	sel.Range = chunk
	return h.read(ctx, tx, s, sel, func(read, stored []engine.Value) error {
		if key := h.hash(stored, h.key); !s.excused.has(key) {
			return each(int(key&(buckets-1)), read, stored)
		}
		return nil
	})
}

// read reads the compared columns of either side.
func (h localHasher) read(ctx context.Context, tx engine.Tx, s *side, sel engine.Selection, each rowFunc) error {
	feed := tx.Read(s.table, sel)
	if s == &h.source {
		if _, brief := tx.(glance); !h.holdsWriters() && (brief || !s.blocking) { // a repair reads in one transaction
			feed = h.relay.budget.limit(feed)
		}
		return h.predict(ctx, h.rec.convert(feed), h.copy.sel.Columns, each)
	}
	return feed.Rows(ctx, func(rows *engine.Rows) error { return eachPair(rows, rows, each) })
}

// predict reads a feed of the source for some columns of the copy. A value that the copy cannot hold stays as it is,
// and so differs from whatever the copy has.
func (h localHasher) predict(ctx context.Context, feed engine.Feed, columns []engine.Column, each rowFunc) error {
	table := *h.copy.table
	table.Columns, table.Key = columns, h.rec.Design.Key
	stored := engine.NewRows(len(columns))
	return feed.Rows(ctx, func(rows *engine.Rows) error {
		if h.predictor == nil {
			return eachPair(rows, rows, each)
		}
		stored.Reset()
		for row := range rows.All() {
			stored.Append(row...)
		}
		if _, err := h.predictor.Predict(ctx, &table, feed, stored); err != nil {
			return err
		}
		return eachPair(rows, stored, each)
	})
}

func eachPair(read, stored *engine.Rows, each rowFunc) error {
	for i := range read.Len() {
		if err := each(read.Row(i), stored.Row(i)); err != nil {
			return err
		}
	}
	return nil
}
