package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Batch is one snapshot of a buffer and of the database around it, for one goroutine at a time.
type Batch struct {
	// Tx is the Read transaction. It ends with Seal or Close.
	Tx engine.Tx
	// Position is the transaction's snapshot, unsealed: it must not be stored.
	Position Position
	// Confirmed has the snapshot up to which the consumer needs nothing, and the newest token that it confirmed.
	Confirmed Position
	Consumer  Consumer

	done           bool
	oldest, newest Position

	// Packages confirms in its own transaction, may ask for a longer delay, and is told how the step ended.
	confirmed bool
	delay     time.Duration
	// readDelay finds out whether the delay has been changed meanwhile.
	readDelay func(ctx context.Context) (time.Duration, error)
	finish    func(ctx context.Context, emptying time.Duration, failure error) error
}

// Lanes lists the lanes that have entries after since, in ascending order.
func (b *Batch) Lanes(ctx context.Context, since Position) ([]int, error) {
	if since.Snapshot == b.Position.Snapshot {
		return nil, nil
	}
	buffer := b.Consumer.Buffer
	d := buffer.dialect()
	lanes, err := queryLanes(ctx, b.Tx, d.briefly(d.probing(buffer.lanesSQL(since, b.Position))))
	return lanes, buffer.describe("read", err)
}

// Entries is a SELECT, without parameters and in no order, of one lane's entries after since. lane is SQL: a number,
// or a qualified column of an outer query. The statement holds only in the batch's transaction.
func (b *Batch) Entries(since Position, lane, columns string) string {
	return b.Consumer.Buffer.entriesSQL(since, b.Position, lane, columns)
}

func (b Buffer) entriesSQL(since, until Position, lane, columns string) string {
	from, to := since.view(), until.view()
	// Read both tables: a writer that saw the old pointer may commit into the idle one long after the flip.
	both := bothTables(" UNION ALL ", func(side int) string { return b.dialect().entriesSQL(b, side, lane, from, to) })
	return sqltext.Fill(`SELECT {columns} FROM ({both}) entries`, sqltext.Vars{"columns": columns, "both": both})
}

// Query runs a query over Entries, and frees its locks at once, so that a long batch does not put emptying off.
func (b *Batch) Query(ctx context.Context, each func(row []engine.Value) error, sql string) error {
	return b.Tx.Query(ctx, each, b.Consumer.Buffer.dialect().briefly(sql))
}

// Check fails with ErrRestored if the database lacks the token of a position that Seal returned, and has not
// discarded it in Confirm. A position without a token passes.
//
// If the token was committed after the batch began, the fault is a passing one. After any error the batch is closed.
func (b *Batch) Check(ctx context.Context, newest Position) error {
	c := b.Consumer
	if newest.Token == "" || newest.Token == b.Confirmed.Token || newest.Serial < b.Confirmed.Serial {
		return nil
	}
	err := c.vouch(ctx, b.Tx, newest)
	if errors.Is(err, ErrRestored) {
		// The batch's snapshot cannot tell a token that is lost from one that is newer than itself.
		if _, err = b.Tx.Exec(ctx, c.Buffer.fill(`ROLLBACK; {begin}`)); err == nil {
			err = c.vouch(ctx, b.Tx, newest)
		}
		if err == nil {
			err = engine.Passing(errStale)
		}
	}
	if err != nil {
		b.Close()
	}
	return c.describe("check the position of", err)
}

// Seal ends the transaction and returns the batch's position with a token, which makes it safe to store: a crash can
// no longer take back what the snapshot saw, or hand out its transaction ids again. Call it after the last read.
//
// It fails with ErrGone if the consumer's confirmed position is by now after since, for then entries may have been
// emptied under the reader. A zero since skips that check.
func (b *Batch) Seal(ctx context.Context, since Position) (Position, error) {
	defer b.Close()
	c := b.Consumer
	sealed := Position{Snapshot: b.Position.Snapshot, Alterations: b.Position.Alterations, Token: rand.Text()}
	err := c.Buffer.dialect().seal(ctx, c, b.Tx, sealed.Token, func(row []engine.Value) error {
		if row == nil {
			return ErrUnknownConsumer
		}
		sealed.Serial = row[0].Int()
		confirmed, now := Position{Snapshot: text(row[1])}, Position{Snapshot: text(row[2])}
		switch {
		case now.Before(since):
			return errFuture(since, now)
		case !since.IsZero() && since.Before(confirmed):
			return ErrGone
		}
		return nil
	})
	if err != nil {
		return Position{}, c.describe("seal a batch of", err)
	}
	return sealed, nil
}

// Done is the handler's word that its work up to oldest is durable, and that it holds no token newer than newest's.
// The Processor confirms both once Handle returns, even with an error.
func (b *Batch) Done(oldest, newest Position) { b.done, b.oldest, b.newest = true, oldest, newest }

// Close ends the transaction, if it is still open.
func (b *Batch) Close() { b.Tx.Rollback() }
