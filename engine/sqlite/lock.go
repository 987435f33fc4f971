package sqlite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// lockWatch is how soon a holder notices that someone has removed its lock file.
const lockWatch = 500 * time.Millisecond

// TryLock locks an empty file next to the database, which release removes. The system frees the lock when its process
// ends, and a file that is left behind then means nothing.
func (e *Engine) TryLock(ctx context.Context, name string) (held context.Context, release func(), err error) {
	path, err := e.file(ctx)
	if err != nil {
		return nil, nil, err
	}
	file, err := lockFile(path + "-" + sqltext.Digest(name) + ".lock")
	if err != nil {
		return nil, nil, fmt.Errorf("lock %s: %w", name, err)
	}
	held, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for retry.Sleep(held, lockWatch) == nil {
			if !stillLocked(file) {
				cancel(engine.Passing(errors.New("the lock file " + file.Name() + " was removed")))
			}
		}
	})
	return held, sync.OnceFunc(func() {
		cancel(nil)
		watcher.Wait()
		// Neither can fail in a way that keeps the lock.
		if stillLocked(file) {
			_ = os.Remove(file.Name())
		}
		_ = file.Close()
	}), nil
}
