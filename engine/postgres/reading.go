package postgres

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	// A reading that is no longer wanted gets drainTime to end by itself, and then cancelTime to obey a request to
	// cancel. A server that is stuck sending to a stalled consumer never does, so then the connection is cut.
	drainTime  = 20 * time.Millisecond
	cancelTime = 300 * time.Millisecond
)

// reading is one pass over a query. All its requests go out together, so it takes one round trip, and the server
// lets go of the locks without waiting to hear from us. If a request fails, so do the rest, up to the last, which
// rolls back.
type reading struct {
	conn *pgconn.PgConn
	// wanted ends, with the first fault as its cause, when the rest of the answer is of no use.
	wanted context.Context
	fail   context.CancelCauseFunc
	failed bool // fail was called on this goroutine
	broken bool // the connection gives no more answers

	complete bool
}

func (t *tx) readOnce(ctx context.Context, q query, out receiver) error {
	sql, settings, err := q.build()
	if err != nil {
		return err
	}
	conn := t.conn.PgConn()
	if ctx.Err() != nil || conn.IsClosed() {
		return fault(ctx, pgconn.ErrConnClosed)
	}
	enter, leave := t.bracket()
	guard := "SELECT"
	if !q.sel.KeysOnly {
		guard = q.guard(sql)
		settings += "LOCK TABLE " + q.from() + " IN ACCESS SHARE MODE NOWAIT;"
	}
	// ATTACH PARTITION does not wait for readers, so a partitioned table is checked after the reading too.
	recheck := q.partitioned && !q.sel.KeysOnly

	requests := []pgproto3.FrontendMessage{
		&pgproto3.Query{String: enter + settings + "SELECT pg_catalog.pg_backend_pid();" + guard},
	}
	requests = append(requests, out.request(q, sql)...)
	if recheck {
		requests = append(requests, &pgproto3.Query{String: guard})
	}
	requests = append(requests, &pgproto3.Query{String: leave})

	r := &reading{conn: conn}
	r.wanted, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	t.reading = true
	defer func() {
		t.reading = false
		switch {
		case r.broken || !r.complete: // A consumer that panics leaves answers unread.
			disconnect(t.conn)
		case conn.TxStatus() == txFailed: // The request to cancel struck the rollback itself.
			t.cleanUp(leave)
		}
	}()
	defer r.interruptWhenUnwanted()()

	r.send(requests)
	pid := r.checkGuard(q)
	refused := r.failed
	defer r.giveWay(t.lookout, pid)()
	r.answer(out.receive)
	if recheck {
		r.checkGuard(q)
	}
	r.answer(func(pgproto3.BackendMessage) error { return nil })
	r.complete = true

	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case refused:
		return notFound(context.Cause(r.wanted))
	}
	return context.Cause(r.wanted)
}

func (r *reading) abandon(err error) {
	r.failed = true
	r.fail(err)
}

func (r *reading) send(requests []pgproto3.FrontendMessage) {
	for _, request := range requests {
		r.conn.Frontend().Send(request)
	}
	if err := r.conn.Frontend().Flush(); err != nil {
		r.broken = true
		r.abandon(classify(err))
	}
}

// answer reads the answer to one request. After a fault it only discards.
func (r *reading) answer(receive func(pgproto3.BackendMessage) error) {
	for !r.broken {
		// A context here would be watched anew for each row.
		message, err := r.conn.ReceiveMessage(context.Background())
		if err != nil {
			r.broken = true
			r.abandon(classify(err))
			return
		}
		switch message := message.(type) {
		case *pgproto3.ReadyForQuery:
			return
		case *pgproto3.ErrorResponse:
			r.abandon(classify(pgconn.ErrorResponseToPgError(message)))
		default:
			if r.wanted.Err() != nil {
				continue
			}
			if err := receive(message); err != nil {
				r.abandon(err)
			}
		}
	}
}

// checkGuard reads an answer that ends in the guard's, and returns the server's process id if it gave that too.
func (r *reading) checkGuard(q query) (pid int64) {
	verdict := q.verdict(nil)
	r.answer(func(message pgproto3.BackendMessage) (err error) {
		if row, ok := message.(*pgproto3.DataRow); ok {
			switch len(row.Values) {
			case 0: // Keys alone need no guard.
				verdict = nil
			case 1:
				pid, err = strconv.ParseInt(string(row.Values[0]), 10, 64)
			default:
				verdict = q.verdict(row.Values)
			}
		}
		return err
	})
	if verdict != nil {
		r.abandon(fmt.Errorf("read %s: %w", q.relation(), verdict))
	}
	return pid
}

// giveWay hands the reading to the lookout.
func (r *reading) giveWay(l *lookout, pid int64) (stop func()) {
	if l == nil || r.failed {
		return func() {}
	}
	return l.watchIfLong(pid, r.fail)
}

// interruptWhenUnwanted stops the server's work when the reading is no longer wanted, whatever the reading's own
// goroutine is doing. Once finish returns, no request to cancel is under way.
func (r *reading) interruptWhenUnwanted() (finish func()) {
	finished := make(chan struct{})
	endsWithin := func(d time.Duration) bool {
		select {
		case <-finished:
			return true
		case <-time.After(d):
			return false
		}
	}
	var interrupting sync.WaitGroup
	interrupting.Add(1)
	stop := context.AfterFunc(r.wanted, func() {
		defer interrupting.Done()
		if endsWithin(drainTime) {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
		defer cancel()
		if r.conn.CancelRequest(ctx) != nil || !endsWithin(cancelTime) {
			_ = r.conn.Conn().Close() // The reading reports why it ended.
		}
	})
	return func() {
		close(finished)
		if !stop() {
			interrupting.Wait()
		}
	}
}

// notFound turns the server's complaint about a missing table or schema into engine.ErrNotFound.
func notFound(err error) error {
	if state := sqlState(err); state == "42P01" || state == "3F000" {
		return fmt.Errorf("%w: %w", engine.ErrNotFound, err)
	}
	return err
}
