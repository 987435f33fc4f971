package sqlite_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/sqlite"
)

// Without a WAL, a writer waits for a snapshot's first reader, and so the others must not wait for that writer.
func TestTakingASnapshotStallsNoWriter(t *testing.T) {
	t.Parallel()
	// The writer gives up sooner than a reader would.
	db, err := sql.Open("sqlite", "file:"+filepath.Join(t.TempDir(), "test.db")+"?_pragma=busy_timeout(4000)&_pragma=synchronous(0)")
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), `CREATE TABLE t (n); INSERT INTO t VALUES (0)`)
	require.NoError(t, err)

	var readers sync.WaitGroup
	reading, done := context.WithCancel(t.Context())
	readers.Go(func() {
		defer done()
		for i := 0; i < 10 && !t.Failed(); i++ {
			if snapshot, err := sqlite.New(db).Snapshot(reading, 8); err == nil {
				snapshot.Close()
			} else {
				assert.True(t, engine.IsPassing(err), "%v", err)
			}
		}
	})
	for pace := time.Tick(time.Millisecond); reading.Err() == nil; <-pace {
		_, err := db.ExecContext(t.Context(), `UPDATE t SET n = n + 1`)
		assert.NoError(t, err)
	}
	readers.Wait()
}
