package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/tablerelay/tablerelay/engine"
)

// pointer says which table is active, in its lowest bit, and when it became so. Keeping both in one number lets a
// PostgreSQL sequence hold them, which writers read without a lock or a snapshot.
type pointer int64

func (p pointer) active() int { return int(p & 1) }
func (p pointer) idle() int   { return 1 - p.active() }

// age is the time since the last flip. A clock that was set back must not stop flips, hence the Abs.
func (p pointer) age() time.Duration { return time.Since(time.UnixMilli(int64(p >> 1))).Abs() }

func (p pointer) flipped() pointer { return pointer(time.Now().UnixMilli()<<1 | int64(p.idle())) }

// BufferStatus is the state of a buffer.
type BufferStatus struct {
	// Active is the table that writers append to: 0 or 1.
	Active int `json:"active"`
	// Bytes is each table's size on disk with its indexes, or 0 if it is empty. On SQLite it is an estimate.
	Bytes [2]int64 `json:"bytes"`
	// Position is the present one, unsealed.
	Position  Position         `json:"position"`
	Consumers []ConsumerStatus `json:"consumers"`
}

// ConsumerStatus is the state of a buffer's consumer.
type ConsumerStatus struct {
	Name string `json:"name"`
	// Confirmed has the snapshot up to which the consumer needs nothing, and the newest token that it confirmed.
	Confirmed Position `json:"confirmed"`
	// Moved is when the snapshot last changed.
	Moved time.Time `json:"moved"`
}

// state is a buffer's bookkeeping, as one statement saw it.
type state struct {
	BufferStatus
	pointer pointer
	// copied says that the bookkeeping came out of a dump, so its transaction ids mean nothing here.
	copied bool
}

const selectState = `
	SELECT {now}, b.format, {copied}, {pointer}, c.name, c.snapshot, c.serial, c.token, c.moved
	FROM {buffers} b LEFT JOIN {consumers} c ON c.buffer = b.name AND (c.name = $2 OR $2 = '')
	WHERE b.name = $1 ORDER BY c.name`

// readState reads all but the sizes. A name limits it to that consumer.
func (b Buffer) readState(ctx context.Context, tx engine.Tx, consumer string) (state, error) {
	var s state
	err := tx.Query(ctx, func(row []engine.Value) error {
		s.Position.Snapshot, s.copied, s.pointer = text(row[0]), row[2].Bool(), pointer(row[3].Int())
		s.Active = s.pointer.active()
		if !row[4].IsNull() {
			s.Consumers = append(s.Consumers, ConsumerStatus{
				Name:      text(row[4]),
				Confirmed: Position{Snapshot: text(row[5]), Serial: row[6].Int(), Token: text(row[7])},
				Moved:     time.UnixMicro(row[8].Int()),
			})
		}
		return engine.CheckFormat("the buffer", int(row[1].Int()))
	}, b.fill(selectState), b.Name, consumer)
	if err == nil && s.Position.IsZero() {
		err = ErrNoBuffer
	}
	return s, err
}

func (b Buffer) readStateAndSizes(ctx context.Context, tx engine.Tx) (state, error) {
	s, err := b.readState(ctx, tx, "")
	if err == nil {
		s.Bytes, err = b.dialect().bytes(ctx, b, tx)
	}
	return s, err
}

// sound refuses positions that were taken in another history of the database.
func (s state) sound() error {
	if s.copied {
		return fmt.Errorf("its positions came from a dump, and mean nothing in this cluster: %w", ErrRestored)
	}
	for _, c := range s.Consumers {
		if s.Position.Before(c.Confirmed) {
			return errFuture(c.Confirmed, s.Position)
		}
	}
	return nil
}

// oldest is the position that every consumer is past. One that registers later starts after it.
func (s state) oldest() Position {
	oldest := s.Position
	for _, c := range s.Consumers {
		if c.Confirmed.Before(oldest) {
			oldest = c.Confirmed
		}
	}
	return oldest
}

// Status describes the buffer without reading its entries, or fails with ErrNoBuffer.
func (b Buffer) Status(ctx context.Context) (BufferStatus, error) {
	var s state
	err := engine.Transact(ctx, b.DB, engine.Read, func(tx engine.Tx) error {
		exists, err := b.exists(ctx, tx)
		if err != nil {
			return err
		}
		if !exists {
			return ErrNoBuffer
		}
		s, err = b.readStateAndSizes(ctx, tx)
		return err
	})
	return s.BufferStatus, b.describe("look at", b.explain(ctx, err))
}
