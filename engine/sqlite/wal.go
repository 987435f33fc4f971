package sqlite

import (
	"context"
	"sync"

	"github.com/tablerelay/tablerelay/engine"
)

// Moving the WAL into the file, and waiting for the disk, takes a third as long as writing the rows. So a load leaves
// that to a second connection, which works while the next chunk is written. The WAL starts over only when it is all
// moved, so at this size, 100 MB of the usual pages, the writer moves the last part itself.
const lazyCheckpointPages = 25_000

// checkpointing makes a feed move the WAL into the file, once it has shown itself to be more than one batch. finish
// waits for that.
func (e *Engine) checkpointing(feed engine.Feed) (_ engine.Feed, finish func()) {
	read := feed.Rows
	if read == nil {
		return feed, func() {}
	}
	var work sync.WaitGroup
	connecting, giveUp := context.WithCancel(context.Background())
	start := sync.OnceFunc(func() {
		work.Go(func() {
			// A pool may have no connection to spare. That, or any fault, only leaves the work to a later commit.
			if conn, err := e.db.Conn(connecting); err == nil {
				_, _ = conn.ExecContext(context.Background(), "PRAGMA main.wal_checkpoint(PASSIVE)")
				_ = conn.Close()
			}
		})
	})
	feed.Rows = func(ctx context.Context, yield func(*engine.Rows) error) error {
		return read(ctx, func(rows *engine.Rows) error {
			if rows.Full() {
				start()
			}
			return yield(rows)
		})
	}
	return feed, func() {
		giveUp()
		work.Wait()
	}
}
