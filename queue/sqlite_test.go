package queue_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/queue"
)

func TestAnOlderBackupOfSQLiteIsNoticed(t *testing.T) {
	t.Parallel()
	db := dbtest.SQLite(t)
	c := registered(t, captured(t, db), "c")
	var got collector
	backup := filepath.Join(t.TempDir(), "backup.db")
	db.Exec(t, `VACUUM INTO $1`, backup)
	db.Exec(t, insertSQL(1, 1, 2))
	require.NoError(t, step(t, c, &got))

	db = dbtest.Open(t, "sqlite:"+backup)
	c.Buffer.DB = db.Engine
	db.Exec(t, insertSQL(1, 10, 20))
	require.ErrorIs(t, queue.Processor{Queue: c, Handler: &got}.Run(t.Context()), queue.ErrRestored)
}

func TestConflictPolicyAndFlipsLeaveTheApplicationAlone(t *testing.T) {
	t.Parallel()
	db := dbtest.SQLite(t)
	b := captured(t, db)
	c := registered(t, b, "c")
	version := db.Int(t, "PRAGMA schema_version")
	var got collector
	for n, policy := range []string{"REPLACE", "IGNORE", "FAIL", "ROLLBACK"} {
		result, err := db.SQL.Exec(`INSERT OR `+policy+` INTO app (rowid, lane, n) VALUES (70 + $1, 1, $1)`, n)
		require.NoError(t, err)
		id, err := result.LastInsertId()
		require.NoError(t, err)
		require.Equal(t, int64(70+n), id)
		require.NoError(t, step(t, c, &got))
	}
	require.Equal(t, upTo(0, 3), got.got())
	require.Equal(t, version, db.Int(t, "PRAGMA schema_version"))
}

func TestReclaimDoesNotWaitForASQLiteWriter(t *testing.T) {
	t.Parallel()
	db := dbtest.SQLite(t)
	b := captured(t, db)
	db.Exec(t, insertSQL(1, 1, 1))
	writer := open(t, db, insertSQL(1, 2, 2))
	require.False(t, reclaim(t, b).Flipped)
	require.NoError(t, writer.Commit())
	require.Equal(t, queue.Reclaimed{Emptied: true, Flipped: true}, reclaim(t, b))
}

func TestALargeSQLiteTableIsEmptiedInSlices(t *testing.T) {
	t.Parallel()
	db := dbtest.SQLite(t)
	b := captured(t, db)
	const rows, size = 36, 1 << 20
	db.Exec(t, `WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < $1)
		INSERT INTO `+b.Tables()[0].SQL()+` SELECT n, 1, n, zeroblob($2) FROM s`, rows, size)
	require.InEpsilon(t, rows*size, bufferStatus(t, b).Bytes[0], 0.01)

	// Each transaction of the emptying updates this table once.
	db.Exec(t, `CREATE TABLE commits (remaining integer);
		CREATE TRIGGER tally AFTER UPDATE ON `+engine.SQLite.Own("log_active").SQL()+`
		BEGIN INSERT INTO commits SELECT count(*) FROM `+b.Tables()[0].SQL()+`; END`)
	awaitEmpty(t, b, func() { reclaim(t, b) })
	require.Equal(t, int64(2), db.Int(t, `SELECT count(DISTINCT remaining) FROM commits WHERE remaining >= 32`))
	require.Equal(t, "36", bufferStatus(t, b).Position.Snapshot)
}
