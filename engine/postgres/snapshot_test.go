package postgres

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func (db sourceDB) snapshot() engine.Snapshot {
	snapshot, err := db.Snapshot(db.t.Context(), 1)
	require.NoError(db.t, err)
	db.t.Cleanup(snapshot.Close)
	return snapshot
}

func (db sourceDB) unchanged(sel engine.Selection, mark string) bool {
	now := db.snapshot()
	defer now.Close()
	same, err := now.Unchanged(db.t.Context(), db.table("t"), sel, mark, 2)
	require.NoError(db.t, err)
	return same
}

func TestSnapshotIsShared(t *testing.T) {
	db := newSourceDB(t, "CREATE TABLE t AS SELECT 1 id")
	snapshot := db.snapshot()
	db.run("DELETE FROM t")
	joined := New(db.app).Join(snapshot.Mark())
	joined.Close()
	tx, err := joined.Begin(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"1"}, db.rows(tx, db.table("t"), engine.Selection{}))
	tx.Rollback()
	snapshot.Close()
	_, err = joined.Begin(t.Context())
	require.ErrorIs(t, err, engine.ErrSnapshotLost)
}

const twoRows = `DROP TABLE IF EXISTS t, other; DROP TYPE IF EXISTS mood; CREATE TYPE mood AS ENUM ('a', 'b');
	CREATE TABLE t (id int, m mood); INSERT INTO t VALUES (1, 'a'), (2, 'b'); CREATE TABLE other (id int)`

func TestUnchanged(t *testing.T) {
	db := newSourceDB(t, "")
	for change, want := range map[string]bool{
		"INSERT INTO other VALUES (1)": true, "VACUUM (FREEZE, ANALYZE) t": true, "BEGIN; DELETE FROM t; ROLLBACK": true,
		"UPDATE t SET m = 'b' WHERE id = 1": false, "DELETE FROM t WHERE id = 1": false, "VACUUM FULL t": false,
		"ALTER TYPE mood RENAME VALUE 'a' TO 'c'": false, "ALTER TABLE t DROP id, ADD id int": false,
	} {
		db.run(twoRows)
		old := db.snapshot()
		old.Close()
		db.run(change)
		assert.Equal(t, want, db.unchanged(engine.Selection{}, old.Mark()), change)
	}
	db.run(twoRows) // the last change may have deleted one
	mark := db.snapshot().Mark()
	assert.True(t, db.unchanged(engine.Selection{Filter: engine.Condition{SQL: "true"}}, mark))
	assert.False(t, db.unchanged(engine.Selection{Filter: engine.Condition{SQL: "now() IS NOT NULL"}}, mark))
}

func TestUnchangedSeesLateSubtransactions(t *testing.T) {
	db := newSourceDB(t, twoRows)
	late := db.open(engine.Write)
	db.ask(late, "SAVEPOINT s; UPDATE t SET m = 'b' WHERE id = 1; RELEASE s")
	db.run("UPDATE t SET m = 'a' WHERE id = 2")
	mark := db.snapshot().Mark()
	assert.True(t, db.unchanged(engine.Selection{}, mark), "a row written after an open transaction began was still seen")
	require.NoError(t, late.Commit(t.Context()))
	assert.False(t, db.unchanged(engine.Selection{}, mark))
}
