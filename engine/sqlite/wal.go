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
func (s *sinkTx) checkpointing(ctx context.Context, feed engine.Feed) (_ engine.Feed, finish func()) {
	read := feed.Rows
	if journal, err := s.raw.pragma(ctx, "journal_mode"); err != nil || text(journal) != "wal" || read == nil {
		return feed, func() {}
	}
	var work sync.WaitGroup
	connecting, giveUp := context.WithCancel(ctx)
	start := sync.OnceFunc(func() {
		work.Go(func() {
			// A pool may have no connection to spare. That, or any fault, only leaves the work to a later commit.
			if tx, err := s.engine.Begin(connecting, engine.Autocommit); err == nil {
				_, _ = tx.Exec(ctx, "PRAGMA main.wal_checkpoint(PASSIVE)")
				tx.Rollback()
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
