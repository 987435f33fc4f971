package replication

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
)

// glanceRows is about the most rows that are read while writers wait.
const glanceRows = 20_000

// loosen gives up the snapshots that keep writers out, so that each chunk is read at a moment of its own. A row that
// nobody writes is read alike at all of them, so no lasting difference is missed. Others may only seem to differ.
//
// A replicating table without a key keeps its snapshots: it is small, and its rows could not be looked up again.
func (c *comparison) loosen() {
	if c.rec.active() && len(c.rec.Source.Key) == 0 {
		return
	}
	for s, turn := range map[*side]*semaphore.Weighted{&c.source: c.relay.budget.turn, &c.copy: semaphore.NewWeighted(1)} {
		if s.blocking {
			s.snapshot.Close()
			s.turn = turn
		}
	}
}

// doubtful reports whether a difference may be a write that came during the scan, and that replication answers for.
func (c *comparison) doubtful() bool {
	return c.rec.active() && (c.source.turn != nil || c.copy.turn != nil)
}

// holdsWriters reports whether a snapshot keeps writers waiting, so that no limit may draw the reading out.
func (c *comparison) holdsWriters() bool {
	return c.source.blocking && c.source.turn == nil || c.copy.blocking && c.copy.turn == nil
}

// glance is a transaction for one reading. It ends before any row is worked on, or waits for a rate limit.
type glance struct {
	engine.Tx
	end func()
}

// glance reads one chunk at a time, and leaves the file free for as long as it held it.
func (s *side) glance(ctx context.Context, work func(engine.Tx) error) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	tx, err := s.db.Begin(ctx, engine.Read)
	if err != nil {
		s.turn.Release(1)
		return err
	}
	began := time.Now()
	end := sync.OnceFunc(func() {
		tx.Rollback()
		_ = retry.Sleep(ctx, time.Since(began)) // the next step meets the context's end
		s.turn.Release(1)
	})
	defer end()
	return work(glance{tx, end})
}

func (g glance) Read(t *engine.Table, sel engine.Selection) engine.Feed {
	feed := g.Tx.Read(t, sel)
	read := feed.Rows
	feed.Rows = func(ctx context.Context, yield func(*engine.Rows) error) error {
		var batches []*engine.Rows
		err := read(ctx, func(rows *engine.Rows) error {
			kept := engine.NewRows(len(feed.Columns))
			for row := range rows.All() {
				kept.Append(row...)
			}
			batches = append(batches, kept)
			return nil
		})
		g.end()
		for i := 0; err == nil && i < len(batches); i++ {
			err = yield(batches[i])
		}
		return err
	}
	return feed
}

// recheck judges the rows under some keys at snapshots, which are short because they read no others.
func (j *judge) recheck(ctx context.Context, doubts []*keyRows) error {
	return retry.Do(ctx, settlePatience, func() error {
		again := &comparison{verifier: j.verifier, rec: j.rec}
		byKey := map[string]*keyRows{}
		for _, k := range doubts {
			byKey[k.key] = &keyRows{key: k.key}
		}
		err := again.pinned(ctx, func() error {
			if !again.rec.active() || encode(again.rec.mapping) != encode(j.rec.mapping) {
				return unsettledError{"it was changed during the comparison"}
			}
			return again.lookUp(ctx, doubts, byKey)
		})
		if errors.Is(err, errLogGone) {
			return engine.Passing(err)
		} else if err != nil {
			return err
		}
		for _, k := range doubts {
			if hash := j.local.hash(unspell(k.key), nil); again.source.excused.has(hash) && !j.source.excused.has(hash) {
				j.found.Pending++
				for _, v := range k.versions {
					j.found.Rows -= v.source
				}
			}
			j.judge(byKey[k.key])
		}
		return nil
	})
}

// lookUp adds to byKey what both sides have under the keys, unless it is excused.
func (c *comparison) lookUp(ctx context.Context, keys []*keyRows, byKey map[string]*keyRows) (err error) {
	if c.source.sel.Keys, err = c.sourceKeys(ctx, keys); err != nil {
		return err
	}
	held := engine.Table{Dialect: c.copy.table.Dialect, Columns: pick(c.copy.sel.Columns, c.key)}
	var values [][]engine.Value
	for _, k := range keys {
		values = append(values, unspell(k.key))
	}
	c.copy.sel.Keys = &engine.KeySet{Key: engine.Names(held.Columns), Query: keysSQL(&held, values), Count: int64(len(values))}
	for _, s := range []*side{&c.source, &c.copy} {
		err := s.look(ctx, func(tx engine.Tx) error {
			return c.local.unexcused(ctx, tx, s, engine.Range{}, func(_ int, read, stored []engine.Value) error {
				if row := c.suspect(s, read, stored); byKey[row.key] != nil {
					byKey[row.key].add(row)
				}
				return nil
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (k *keyRows) differs() bool {
	return slices.ContainsFunc(k.versions, func(v version) bool { return v.source != v.copy })
}
