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
	// A slice of this many rows ends sooner than giving it up would help.
	briefSliceRows = 20_000
	lookEvery      = 100 * time.Millisecond

	postgresWaiters = `
SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND locktype IN ('transactionid', 'relation')
                                      AND $1::bigint = ANY (pg_blocking_pids(pid)))`
)

// errGaveWay says that a slice was rolled back, and that the table must be cut into slices afresh.
var errGaveWay = errors.New("another session waited for the slice")

// yielding runs the work of a large slice, and gives it up as soon as another session waits for it: a writer of an
// old row, or a migration with all writers queued behind it. Later slices are smaller, so the run always ends.
func (f *postgresFolder) yielding(ctx context.Context, tx engine.Tx, work func(context.Context) error) error {
	rows := min(f.census.old, int64(f.sliceRows))
	if f.period != "" {
		rows = f.census.old // one period may be most of the table
	}
	if rows <= briefSliceRows {
		return work(ctx)
	}
	pid, err := engine.QueryRow(ctx, tx, "SELECT pg_backend_pid()")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	var lookout sync.WaitGroup
	lookout.Go(func() {
		for retry.Sleep(ctx, lookEvery) == nil {
			// A look that fails, or finds no free connection, only leaves the waiter to wait for the slice.
			_ = engine.Transact(ctx, f.db, engine.Read, func(tx engine.Tx) error {
				waiting, err := engine.QueryRow(context.WithoutCancel(ctx), tx, postgresWaiters, pid[0].Int())
				if err == nil && waiting[0].Bool() {
					stop(errGaveWay)
				}
				return err
			})
		}
	})
	err = work(ctx)
	stop(nil)
	lookout.Wait()
	if err != nil && errors.Is(context.Cause(ctx), errGaveWay) {
		f.sliceRows, f.period = max(int(min(rows, int64(f.sliceRows))/16), briefSliceRows), ""
		return errGaveWay
	}
	return err
}
