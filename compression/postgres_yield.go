package compression

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
)

const (
	// A transaction shorter than this is over before giving way would help. It is well below the default
	// deadlock_timeout of a second, so that we step back before the server picks the application as a victim.
	lookAfter = 300 * time.Millisecond
	lookEvery = 100 * time.Millisecond

	postgresWaiters = `
SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND locktype IN ('transactionid', 'relation')
                                      AND $1::bigint = ANY (pg_blocking_pids(pid)))`
)

var errGaveWay = errors.New("other sessions keep waiting for the table, and they go first; try again at a quieter time")

// yielding runs the work of a PostgreSQL transaction, and ends it with errGaveWay if it lasts and another session waits
// for it: a writer of one of its rows, or a migration with all writers queued behind it.
func yielding(ctx context.Context, db engine.DB, tx engine.Tx, work func(engine.Tx) error) error {
	pid, err := engine.QueryRow(ctx, tx, "SELECT pg_backend_pid()")
	if err != nil {
		return err
	}
	watched, stop := context.WithCancelCause(ctx)
	var lookout sync.WaitGroup
	defer lookout.Wait()
	defer stop(nil)
	lookout.Go(func() {
		// A server with no connection to spare only leaves the waiter to wait until a later look.
		for retry.Sleep(watched, lookAfter) == nil {
			if awaitWaiter(watched, db, pid[0].Int()) == nil {
				stop(errGaveWay)
			}
		}
	})
	tx = yieldingTx{tx, func(statement func(context.Context) error) error {
		err := statement(watched)
		if err != nil && errors.Is(context.Cause(watched), errGaveWay) {
			return errGaveWay
		}
		return err
	}}
	if err := work(tx); err != nil {
		return err
	}
	// Deferred checks would otherwise run in the commit, which cannot give way.
	_, err = tx.Exec(ctx, postgresCheckNow)
	return err
}

// awaitWaiter returns nil once a session waits for the server process. Its connection is outside the pool, which may
// have none to spare.
func awaitWaiter(ctx context.Context, db engine.DB, pid int64) error {
	return engine.Transact(ctx, db, engine.Autocommit, func(tx engine.Tx) error {
		for {
			waiting, err := engine.QueryRow(ctx, tx, postgresWaiters, pid)
			if err != nil || waiting[0].Bool() {
				return err
			}
			if err := retry.Sleep(ctx, lookEvery); err != nil {
				return err
			}
		}
	})
}

// yieldingTx runs each statement under the context of the whole transaction, which also ends to give way.
type yieldingTx struct {
	engine.Tx
	run func(statement func(context.Context) error) error
}

func (t yieldingTx) Exec(_ context.Context, sql string, args ...any) (changed int64, err error) {
	err = t.run(func(ctx context.Context) error {
		changed, err = t.Tx.Exec(ctx, sql, args...)
		return err
	})
	return changed, err
}

func (t yieldingTx) Query(_ context.Context, each func([]engine.Value) error, sql string, args ...any) error {
	return t.run(func(ctx context.Context) error { return t.Tx.Query(ctx, each, sql, args...) })
}
