package postgres

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
)

const (
	// A reading shorter than this is over before giving way would help. It is well below the default
	// deadlock_timeout of a second, so that we step back before the server picks the application as a victim.
	watchAfter    = 400 * time.Millisecond
	watchInterval = 100 * time.Millisecond
)

var errGaveWay = engine.Passing(errors.New("gave way to a session that waits for the table's lock"))

// Only those who wait for a relation count: whoever waits for our transaction to end gains nothing if a reading does.
const blockersSQL = `
SELECT DISTINCT blocker
FROM pg_catalog.pg_locks waiting, pg_catalog.unnest(pg_catalog.pg_blocking_pids(waiting.pid)) blocker
WHERE NOT waiting.granted AND waiting.locktype = 'relation' AND blocker = ANY ($1::int4[])`

// lookout tells long readings when someone waits for their locks. It has a goroutine and a connection only while
// there are such readings.
type lookout struct {
	connect func(context.Context) (*pgx.Conn, error)

	mu       sync.Mutex
	readings map[int64]context.CancelCauseFunc // by the server's process id
	stop     func()
}

// watchIfLong is watch, from the time that the work has lasted a while.
func (l *lookout) watchIfLong(pid int64, giveWay context.CancelCauseFunc) (unwatch func()) {
	watching := make(chan func(), 1)
	timer := time.AfterFunc(watchAfter, func() { watching <- l.watch(pid, giveWay) })
	return func() {
		if !timer.Stop() {
			(<-watching)()
		}
	}
}

// watch calls giveWay if the server process comes to block another, until the returned function is called.
func (l *lookout) watch(pid int64, giveWay context.CancelCauseFunc) (unwatch func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.readings) == 0 {
		l.readings = map[int64]context.CancelCauseFunc{}
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { l.run(ctx) })
		l.stop = func() {
			cancel()
			running.Wait()
		}
	}
	l.readings[pid] = giveWay
	return func() {
		l.mu.Lock()
		delete(l.readings, pid)
		last, stop := len(l.readings) == 0, l.stop
		l.mu.Unlock()
		if last {
			stop()
		}
	}
}

// run outlasts faults: a server with no connection to spare is no reason to fail the readings.
func (l *lookout) run(ctx context.Context) {
	var backoff retry.Backoff
	for {
		if conn, err := l.connect(ctx); err == nil {
			for l.look(ctx, &tx{conn: conn}) == nil && retry.Sleep(ctx, watchInterval) == nil {
				backoff = retry.Backoff{}
			}
			disconnect(conn)
		}
		if backoff.Wait(ctx) != nil {
			return
		}
	}
}

func (l *lookout) look(ctx context.Context, t *tx) error {
	l.mu.Lock()
	readings := maps.Clone(l.readings)
	l.mu.Unlock()
	return t.Query(ctx, func(row []engine.Value) error {
		readings[row[0].Int()](errGaveWay)
		return nil
	}, blockersSQL, slices.Collect(maps.Keys(readings)))
}
