package replication

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
)

// vantageLife is how long further tables may start at a vantage, and so how long it keeps the log from being emptied.
const vantageLife = time.Second

// vantage is a snapshot of the target and a later one of the source. It takes new connections, which cost many times
// what a small table's comparison does, so a table that is found equal passes it on to the next.
type vantage struct {
	copy, source engine.Snapshot
	expires      time.Time
	// expiry releases the log while no table needs it.
	expiry *time.Timer

	// logHold puts off the emptying of PostgreSQL's log, which no snapshot would see through. Its lock stops no writer,
	// and its connection is outside the pool. On SQLite a snapshot keeps the entries, and there is no hold.
	logHold    engine.Tx
	releaseLog func()
	// confirmed is how far the log could have been emptied before the hold.
	confirmed queue.Position
}

// spareVantage has what the last table passed on, if anything.
type spareVantage struct{ *vantage }

func (s *spareVantage) drop() {
	if s.vantage != nil {
		s.close()
		s.vantage = nil
	}
}

func (c *comparison) needsLogHold() bool {
	return c.rec.active() && c.rec.Source.Dialect == engine.Postgres
}

// takeVantage returns the spare vantage if it will do, and otherwise a new one.
func (c *comparison) takeVantage(ctx context.Context) (v *vantage, secondHand bool, err error) {
	if v = c.spare.vantage; v != nil && (v.logHold != nil || !c.needsLogHold()) && v.expiry.Stop() {
		c.spare.vantage = nil
		return v, true, nil
	}
	c.spare.drop()
	v = &vantage{releaseLog: func() {}}
	if c.needsLogHold() {
		err = c.holdLog(ctx, v)
	}
	if err == nil {
		v.copy, err = c.copy.takeSnapshot(ctx, c.relay.budget)
	}
	if err == nil {
		v.source, err = c.source.takeSnapshot(ctx, c.relay.budget)
	}
	if err != nil {
		v.close()
		return nil, false, err
	}
	v.expires = time.Now().Add(vantageLife)
	return v, false, nil
}

func (s *side) takeSnapshot(ctx context.Context, budget *Budget) (engine.Snapshot, error) {
	if s.blocking {
		return s.db.Snapshot(ctx, 1)
	}
	return s.db.Snapshot(ctx, budget.Workers())
}

func (c *comparison) holdLog(ctx context.Context, v *vantage) error {
	tx, err := c.relay.source.Begin(ctx, engine.Autocommit)
	if err != nil {
		return err
	}
	v.logHold, v.releaseLog = tx, sync.OnceFunc(tx.Rollback)
	consumer := c.log().Consumer
	buffers := consumer.Buffer.Tables()
	_, err = tx.Exec(ctx, sqltext.Fill(`BEGIN ISOLATION LEVEL READ COMMITTED; LOCK TABLE {buffers} IN ACCESS SHARE MODE`,
		sqltext.Vars{"buffers": sqltext.Join(buffers[:], ", ", engine.Name.SQL)}))
	if err != nil {
		return fmt.Errorf("hold the source's log: %w", err)
	}
	batch, err := consumer.Begin(ctx)
	if err != nil {
		return explainRestored(err)
	}
	batch.Close()
	v.confirmed = batch.Confirmed
	return nil
}

// doneWithLog says that the present table has read its entries.
func (v *vantage) doneWithLog() { v.expiry = time.AfterFunc(time.Until(v.expires), v.releaseLog) }

func (v *vantage) close() {
	v.releaseLog()
	for _, snapshot := range []engine.Snapshot{v.source, v.copy} {
		if snapshot != nil {
			snapshot.Close()
		}
	}
}
