package queue

import (
	"cmp"
	"context"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const (
	defaultFlipEvery = time.Second
	// Emptying is overdue once this many flips could have passed.
	overdueFlips = 3
	// A consumer that holds the idle table and has not moved for this long is not about to release it.
	stalledAfter = time.Minute
)

// Reclaimed is what Buffer.Reclaim did.
type Reclaimed struct {
	Emptied bool // entries were removed
	Flipped bool // the other table became the active one
	Busy    bool // a lock put emptying off
	More    bool // a large table is being emptied in slices, and the next call goes on
	Overdue bool // readers' locks have put emptying off for some time, and a pause in reading would help
}

func (b Buffer) flipEvery() time.Duration { return cmp.Or(b.FlipEvery, defaultFlipEvery) }

// Reclaim empties the idle table if every consumer is past its entries, and flips when the idle table is empty and
// the active one is not. Once all is consumed, a call that comes FlipEvery after the last flip leaves both empty.
// A busy lock postpones the work and is no error. With nothing to do, it writes nothing.
func (b Buffer) Reclaim(ctx context.Context) (Reclaimed, error) {
	done, err := b.reclaim(ctx)
	return done, b.describe("reclaim", b.explain(ctx, err))
}

func (b Buffer) reclaim(ctx context.Context) (Reclaimed, error) {
	s, consumed, err := b.survey(ctx)
	if err != nil || s.Bytes == [2]int64{} {
		return Reclaimed{}, err
	}
	if b.Emptying == Delete {
		return b.dialect().deleteConsumed(ctx, b, s)
	}
	var done Reclaimed
	if s.Bytes[s.pointer.idle()] > 0 {
		if !consumed {
			return done, nil
		}
		if done, err = b.dialect().truncate(ctx, b, s); err != nil || !done.Emptied || done.More {
			return done, err
		}
	}
	if s.Bytes[s.Active] == 0 || s.pointer.age() < b.flipEvery() {
		return done, nil
	}
	if done.Flipped, err = b.dialect().flip(ctx, b, s.pointer, s.pointer.flipped()); err != nil || !done.Flipped {
		return done, err
	}
	if s, consumed, err = b.survey(ctx); err != nil || !consumed {
		return done, err
	}
	next, err := b.dialect().truncate(ctx, b, s)
	next.Flipped, next.Emptied = true, next.Emptied || done.Emptied
	return next, err
}

// survey reads the state, and whether the idle table takes space for nothing but entries that everyone is past.
func (b Buffer) survey(ctx context.Context) (s state, consumed bool, err error) {
	err = engine.Transact(ctx, b.DB, engine.Read, func(tx engine.Tx) error {
		if s, err = b.readStateAndSizes(ctx, tx); err != nil {
			return err
		}
		if err := s.sound(); err != nil || s.Bytes[s.pointer.idle()] == 0 {
			return err
		}
		needed, err := b.needsIdle(ctx, tx, s, s.oldest())
		consumed = !needed
		return err
	})
	return s, consumed, err
}

func (b Buffer) needsIdle(ctx context.Context, tx engine.Tx, s state, since Position) (bool, error) {
	d := b.dialect()
	lanes := d.lanesSQL(b, s.pointer.idle(), since.view(), s.Position.view())
	row, err := engine.QueryRow(ctx, tx, d.briefly(d.probing(lanes+" LIMIT 1")))
	return row != nil, err
}

// Cap keeps the buffer from filling the disk. If it takes more than bytes, the consumers that hold the space are moved
// up to the present, so that Reclaim can free it, and their names are returned. Their next Seal fails with ErrGone.
//
// A consumer holds the space if its own backlog is over half the cap, or if it needs the idle table and has not moved
// for a minute. So one that keeps up does not pay for another's backlog, or for a writer's long transaction.
func (b Buffer) Cap(ctx context.Context, bytes int64) (lapsed []string, err error) {
	holders, err := b.Holders(ctx, bytes)
	if err != nil || len(holders) == 0 {
		return nil, err
	}
	err = engine.Transact(ctx, b.DB, engine.Write, func(tx engine.Tx) error {
		for _, c := range holders {
			moved, err := b.Consumer(c.Name).moveToNow(ctx, tx, c.Confirmed)
			if err != nil {
				return err
			}
			if moved {
				lapsed = append(lapsed, c.Name)
			}
		}
		return nil
	})
	if err != nil {
		return nil, b.describe("cap", b.explain(ctx, err))
	}
	return lapsed, nil
}

// Holders lists the consumers that Cap would give up on, and changes nothing.
func (b Buffer) Holders(ctx context.Context, limit int64) (holders []ConsumerStatus, err error) {
	err = engine.Transact(ctx, b.DB, engine.Read, func(tx engine.Tx) error {
		s, err := b.readStateAndSizes(ctx, tx)
		if err != nil || s.Bytes[0]+s.Bytes[1] <= limit {
			return err
		}
		if err := s.sound(); err != nil {
			return err
		}
		for _, c := range s.Consumers {
			holds, err := b.holdsSpace(ctx, tx, s, c, limit)
			if err != nil {
				return err
			}
			if holds {
				holders = append(holders, c)
			}
		}
		return nil
	})
	return holders, b.describe("cap", b.explain(ctx, err))
}

func (b Buffer) holdsSpace(ctx context.Context, tx engine.Tx, s state, c ConsumerStatus, limit int64) (bool, error) {
	if time.Since(c.Moved) > stalledAfter {
		if needed, err := b.needsIdle(ctx, tx, s, c.Confirmed); err != nil || needed {
			return needed, err
		}
	}
	backlog, err := b.dialect().backlogBytes(ctx, b, tx, s, c.Confirmed)
	return backlog > limit/2, err
}

// bothTables joins what render makes of each table.
func bothTables(separator string, render func(side int) string) string {
	return sqltext.Join([]int{0, 1}, separator, render)
}
