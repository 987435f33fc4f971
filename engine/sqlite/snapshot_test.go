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
	"github.com/tablerelay/tablerelay/internal/dbtest"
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

func TestSnapshotsCacheFitsTheReading(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), dbtest.SQLite(t)
	db.Exec(t, `CREATE TABLE t (k text PRIMARY KEY)`)
	table, err := db.Engine.Describe(ctx, "t")
	require.NoError(t, err)
	snapshot, err := db.Engine.Snapshot(ctx, 1)
	require.NoError(t, err)
	defer snapshot.Close()
	tx, err := snapshot.Begin(ctx)
	require.NoError(t, err)
	defer tx.Rollback()

	for where, kiB := range map[string]int64{"": 256, "rowid > 1": 256, "k > 'a'": 1024, "k = 'a' AND rowid > 1 OR k > 'a'": 1024} {
		feed := tx.Read(table, engine.Selection{Range: engine.Range{Where: engine.Condition{SQL: where}}})
		require.NoError(t, feed.Rows(ctx, func(*engine.Rows) error { return nil }))
		size, err := engine.QueryRow(ctx, tx, "PRAGMA cache_size")
		require.NoError(t, err)
		assert.Equal(t, -kiB, size[0].Int(), where)
	}
}
