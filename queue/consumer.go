package queue

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tablerelay/tablerelay/engine"
)

// Consumer is a named reader of a buffer. Entries are kept until every registered consumer has confirmed them.
type Consumer struct {
	Buffer Buffer
	Name   string
}

// Subscription makes a Consumer, and any struct that embeds one, a Queue.
func (c Consumer) Subscription() Consumer { return c }

// Register makes the consumer start at the present, unless it is registered already.
func (c Consumer) Register(ctx context.Context) error {
	return c.describe("register", c.Buffer.explain(ctx, c.register(ctx)))
}

// register commits twice. First the consumer holds every entry, and only then is its snapshot taken: a Reclaim that
// missed the first commit has an older snapshot, and so cannot remove what the consumer needs.
func (c Consumer) register(ctx context.Context) error {
	if err := validConsumer(c.Name); err != nil {
		return err
	}
	b := c.Buffer
	err := engine.Transact(ctx, b.DB, engine.Write, func(tx engine.Tx) error {
		// The lock keeps the buffer from being dropped under a new consumer.
		if err := b.dialect().lockSchema(ctx, tx); err != nil {
			return err
		}
		s, err := b.readState(ctx, tx, c.Name)
		if err != nil {
			return err
		}
		if err := s.sound(); err != nil || len(s.Consumers) > 0 {
			return err
		}
		_, err = tx.Exec(ctx, b.fill(`INSERT INTO {consumers} VALUES ($1, $2, '', 0, '', $3)`),
			b.Name, c.Name, time.Now().UnixMicro())
		return err
	})
	if err != nil {
		return err
	}
	return engine.Transact(ctx, b.DB, engine.Write, func(tx engine.Tx) error {
		_, err := c.moveToNow(ctx, tx, Position{})
		return err
	})
}

// moveToNow moves the consumer if it is still at from. The durable commit that follows does a token's work.
func (c Consumer) moveToNow(ctx context.Context, tx engine.Tx, from Position) (bool, error) {
	n, err := tx.Exec(ctx, c.Buffer.fill(`
		UPDATE {consumers} SET snapshot = {now}, moved = $4 WHERE buffer = $1 AND name = $2 AND snapshot = $3`),
		c.Buffer.Name, c.Name, from.Snapshot, time.Now().UnixMicro())
	return n > 0, err
}

// Unregister forgets the consumer and releases its entries. A consumer or buffer that is not there is no error.
func (c Consumer) Unregister(ctx context.Context) error {
	err := engine.Transact(ctx, c.Buffer.DB, engine.Write, func(tx engine.Tx) error { return c.unregister(ctx, tx) })
	return c.describe("unregister", err)
}

func (c Consumer) unregister(ctx context.Context, tx engine.Tx) error {
	b := c.Buffer
	if exists, err := b.exists(ctx, tx); err != nil || !exists {
		return err
	}
	if _, err := tx.Exec(ctx, b.fill(`DELETE FROM {consumers} WHERE buffer = $1 AND name = $2`), b.Name, c.Name); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, b.fill(`DELETE FROM {tokens} WHERE buffer = $1 AND consumer = $2`), b.Name, c.Name)
	return err
}

// Begin starts a batch: a Read transaction and its snapshot. The caller must Close it.
func (c Consumer) Begin(ctx context.Context) (*Batch, error) {
	tx, err := c.Buffer.DB.Begin(ctx, engine.Read)
	if err != nil {
		return nil, c.describe("begin a batch for", err)
	}
	s, err := c.readState(ctx, tx)
	if err == nil && c.Buffer.Alterations != "" {
		err = tx.Query(ctx, func(row []engine.Value) error {
			s.Position.Alterations = row[0].Int()
			return nil
		}, c.Buffer.Alterations)
	}
	if err != nil {
		tx.Rollback()
		return nil, c.describe("begin a batch for", c.explain(ctx, err))
	}
	return &Batch{Tx: tx, Position: s.Position, Confirmed: s.Consumers[0].Confirmed, Consumer: c}, nil
}

// readState reads a sound state that has just this consumer.
func (c Consumer) readState(ctx context.Context, tx engine.Tx) (state, error) {
	s, err := c.Buffer.readState(ctx, tx, c.Name)
	if err != nil {
		return s, err
	}
	if c.Name == "" || len(s.Consumers) == 0 || s.Consumers[0].Confirmed.IsZero() {
		return s, ErrUnknownConsumer
	}
	return s, s.sound()
}

// Confirm says that the consumer needs no entry up to oldest, and no token before newest's. Neither ever moves
// backwards, and a zero Position leaves its part alone.
func (c Consumer) Confirm(ctx context.Context, oldest, newest Position) error {
	// A crash that takes this commit back also takes back any emptying that followed it.
	err := engine.Transact(ctx, c.Buffer.DB, engine.WriteLazily, func(tx engine.Tx) error {
		return c.confirm(ctx, tx, oldest, newest)
	})
	return c.describe("confirm", c.explain(ctx, err))
}

// Tokens may commit out of the order of their serials. Sweeping this far back finds those, and spares each Confirm the
// dead rows that a long transaction keeps.
const tokenSweep = 256

func (c Consumer) confirm(ctx context.Context, tx engine.Tx, oldest, newest Position) error {
	b := c.Buffer
	err := tx.Query(ctx, func([]engine.Value) error { return nil },
		b.fill(`SELECT 1 FROM {consumers} WHERE buffer = $1 AND name = $2 {for_update}`), b.Name, c.Name)
	if err != nil {
		return err
	}
	s, err := c.readState(ctx, tx)
	if err != nil {
		return err
	}
	if s.Position.Before(oldest) {
		return errFuture(oldest, s.Position)
	}
	was := s.Consumers[0]
	next := was
	if was.Confirmed.Before(oldest) {
		next.Confirmed.Snapshot, next.Moved = oldest.Snapshot, time.Now()
	}
	if newest.Serial > was.Confirmed.Serial {
		// To confirm a token that is missing would hide a restore from Check.
		if err := c.vouch(ctx, tx, newest); err != nil {
			return err
		}
		next.Confirmed.Serial, next.Confirmed.Token = newest.Serial, newest.Token
		_, err := tx.Exec(ctx, b.fill(`
			DELETE FROM {tokens} WHERE buffer = $1 AND consumer = $2 AND serial >= $3 AND serial < $4`),
			b.Name, c.Name, was.Confirmed.Serial-tokenSweep, newest.Serial)
		if err != nil {
			return err
		}
	}
	if next.Confirmed == was.Confirmed {
		return nil
	}
	_, err = tx.Exec(ctx, b.fill(`
		UPDATE {consumers} SET snapshot = $3, serial = $4, token = $5, moved = $6 WHERE buffer = $1 AND name = $2`),
		b.Name, c.Name, next.Confirmed.Snapshot, next.Confirmed.Serial, next.Confirmed.Token, next.Moved.UnixMicro())
	return err
}

// vouch fails with ErrRestored unless the database has the position's token, or has discarded it for a later one.
func (c Consumer) vouch(ctx context.Context, tx engine.Tx, p Position) error {
	row, err := engine.QueryRow(ctx, tx, c.Buffer.fill(`
		SELECT 1 FROM {tokens} WHERE buffer = $1 AND consumer = $2 AND serial = $3 AND token = $4
		UNION ALL
		SELECT 1 FROM {consumers} WHERE buffer = $1 AND name = $2 AND serial > $3`),
		c.Buffer.Name, c.Name, p.Serial, p.Token)
	if err == nil && row == nil {
		return fmt.Errorf("token %d is missing: %w", p.Serial, ErrRestored)
	}
	return err
}

// explain is Buffer.explain for calls that need a registered consumer.
func (c Consumer) explain(ctx context.Context, err error) error {
	if err = c.Buffer.explain(ctx, err); errors.Is(err, ErrNoBuffer) {
		return fmt.Errorf("%w: %w", ErrUnknownConsumer, err)
	}
	return err
}

func (c Consumer) describe(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s consumer %q of buffer %q: %w", operation, c.Name, c.Buffer.Name, err)
}

func validConsumer(name string) error {
	if name == "" || !isText(name) {
		return errors.New("a consumer needs a name, in UTF-8 without NUL")
	}
	return nil
}

// isText reports whether both engines can store s as text.
func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }
