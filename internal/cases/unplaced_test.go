package cases

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

const doubling = `CREATE FUNCTION twice(n integer) RETURNS integer IMMUTABLE LANGUAGE sql AS 'SELECT 2 * n'`

// failToCreate runs on three tables, of which the target cannot make the middle one.
func failToCreate(t *testing.T, m mode) (r *replication.Replicator, source, target *dbtest.DB) {
	source, target = dbtest.New(t, engine.Postgres), dbtest.New(t, engine.Postgres)
	source.Exec(t, doubling+`;
		CREATE TABLE bad (id integer PRIMARY KEY, doubled integer GENERATED ALWAYS AS (twice(id)) STORED);
		CREATE TABLE a (id integer PRIMARY KEY);
		CREATE TABLE child (id integer PRIMARY KEY REFERENCES bad);
		INSERT INTO a VALUES (1); INSERT INTO bad VALUES (2); INSERT INTO child VALUES (2)`)
	r = between(t, source, target, replication.Config{})
	err := m.run(r, bounded(t))
	failure, named := errors.AsType[*replication.TableError](err)
	require.True(t, named, err)
	assert.Equal(t, "bad", failure.Table.Name)
	assert.EqualError(t, err, failure.Error())
	dbtest.RequireEqual(t, source, target, "a")
	dbtest.RequireEqual(t, source, target, "child")
	return r, source, target
}

func TestTableThatCannotBeCreatedStopsNoOther(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		r, source, target := failToCreate(t, m)
		status := statusOf(t, r, "bad")
		assert.Equal(t, replication.Failed, status.State)
		assert.Contains(t, status.LastError, "twice")
		assert.ErrorContains(t, m.run(r, bounded(t)), "twice")
		assert.ErrorContains(t, r.Stop(bounded(t), replication.StopOptions{All: true}), "its load has not finished")

		target.Exec(t, doubling)
		require.NoError(t, m.run(r, bounded(t)))
		require.NoError(t, r.Stop(bounded(t), replication.StopOptions{All: true}))
		dbtest.RequireEqual(t, source, target, "bad")
		assert.Equal(t, []string{"child"}, target.Strings(t, `SELECT conrelid::regclass::text FROM pg_constraint WHERE contype = 'f'`))
		assert.Empty(t, ownObjects(t, source))
	})
}

func TestTableMadeByHandAfterAFailedCreationIsTheUsers(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		r, source, target := failToCreate(t, m)
		require.Error(t, m.run(r, bounded(t)))
		target.Exec(t, `CREATE TABLE bad (id integer PRIMARY KEY, doubled integer); INSERT INTO bad VALUES (7, 7)`)
		require.ErrorIs(t, m.run(r, bounded(t)), replication.ErrUsersTable)
		assert.Equal(t, []string{"7"}, target.Strings(t, `SELECT id::text FROM bad`))

		target.Exec(t, `DELETE FROM bad`)
		require.NoError(t, m.run(r, bounded(t)))
		dbtest.RequireEqual(t, source, target, "bad")
	})
}

func TestTableThatCannotBeCreatedCanBeAbandoned(t *testing.T) {
	t.Parallel()
	r, source, _ := failToCreate(t, replicating)
	require.NoError(t, r.Stop(bounded(t), replication.StopOptions{Tables: []string{"bad"}, Abandon: true}))
	require.NoError(t, r.Once(bounded(t)))
	require.NoError(t, r.Stop(bounded(t), replication.StopOptions{All: true}))
	assert.Empty(t, ownObjects(t, source))
}

func TestViewsAndVirtualTablesAreNamedAsLeftOut(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
			makeTable(t, source, "shop_orders", 3)
			source.Exec(t, `CREATE VIEW shop_view AS SELECT 1 AS n; CREATE VIEW unselected AS SELECT 1 AS n`)
			create, kind := `CREATE MATERIALIZED VIEW shop_more AS SELECT 1 AS n`, "a materialized view"
			if source.Dialect == engine.SQLite {
				create, kind = `CREATE VIRTUAL TABLE shop_more USING fts5(note)`, "a virtual table"
			}
			source.Exec(t, create)
			notes := map[string]string{}
			config := replication.Config{Tables: []string{"shop_*"}, Progress: func(p replication.Progress) {
				if p.Note != "" {
					notes[p.Table.Name] = p.Note
				}
			}}
			require.NoError(t, m.run(between(t, source, dbtest.SQLite(t), config), bounded(t)))
			assert.Equal(t, map[string]string{"shop_view": "left out: it is a view", "shop_more": "left out: it is " + kind}, notes)
		})
	})
}

const addDoubled = doubling + `; ALTER TABLE a ADD doubled integer GENERATED ALWAYS AS (twice(id)) STORED`

// copyOfA copies one small table.
func copyOfA(t *testing.T, m mode) (r *replication.Replicator, source, target *dbtest.DB) {
	source, target = dbtest.Postgres(t), dbtest.Postgres(t)
	source.Exec(t, `CREATE TABLE a (id integer PRIMARY KEY); INSERT INTO a VALUES (1)`)
	r = between(t, source, target, replication.Config{})
	require.NoError(t, m.run(r, bounded(t)))
	return r, source, target
}

func TestTableMadeByHandAfterAFailedRecreationIsTheUsers(t *testing.T) {
	t.Parallel()
	r, source, target := copyOfA(t, loading)
	source.Exec(t, addDoubled)
	target.Exec(t, `DROP TABLE a`)
	require.ErrorContains(t, r.Load(bounded(t)), "twice")
	target.Exec(t, `CREATE TABLE a (id integer PRIMARY KEY, doubled integer); INSERT INTO a VALUES (7, 7)`)
	require.ErrorIs(t, r.Load(bounded(t)), replication.ErrUsersTable)
	assert.Equal(t, []string{"7"}, target.Strings(t, `SELECT id::text FROM a`))
}

func TestReloadOfARenamedTableSparesTheUsersTableOfItsNewName(t *testing.T) {
	t.Parallel()
	r, source, target := copyOfA(t, replicating)
	require.NoError(t, r.Reload(bounded(t), "a"))
	source.Exec(t, `ALTER TABLE a RENAME TO b`)
	target.Exec(t, `DROP TABLE a; CREATE TABLE b (id integer PRIMARY KEY); INSERT INTO b VALUES (7)`)
	require.ErrorIs(t, r.Once(bounded(t)), replication.ErrUsersTable)
	assert.Equal(t, []string{"7"}, target.Strings(t, `SELECT id::text FROM b`))
}

func TestCutoverIsRefusedWhileAnOldCopyCannotBeReplaced(t *testing.T) {
	t.Parallel()
	_, source, target := copyOfA(t, loading)
	source.Exec(t, addDoubled+`; INSERT INTO a VALUES (2); CREATE TABLE b (id integer PRIMARY KEY)`)
	r := between(t, source, target, replication.Config{Replace: true})
	require.ErrorContains(t, r.Once(bounded(t)), "twice")
	require.ErrorContains(t, r.Stop(bounded(t), replication.StopOptions{All: true}), "its load has not finished")
	assert.Equal(t, replication.Failed, statusOf(t, r, "a").State)

	target.Exec(t, doubling)
	require.NoError(t, r.Once(bounded(t)))
	require.NoError(t, r.Stop(bounded(t), replication.StopOptions{All: true}))
	dbtest.RequireEqual(t, source, target)
	assert.Empty(t, ownObjects(t, source))
}

func TestLeastSinkIsNotEmptiedForALoadThatNeverBegan(t *testing.T) {
	t.Parallel()
	source, sink := dbtest.Postgres(t), new(enginetest.Recorder)
	source.Exec(t, `CREATE TABLE a (id integer PRIMARY KEY, unordered json); INSERT INTO a SELECT n, '{}' FROM `+series(10))
	config := replication.Config{ReadingType: accessplan.Index("unordered").Temporary(), ChunkRows: 2}
	require.ErrorContains(t, newReplicator(t, source.Engine, sink, config).Load(bounded(t)), "make a temporary index")
	require.NoError(t, newReplicator(t, source.Engine, sink, replication.Config{}).Load(bounded(t)))
	assert.Len(t, sink.Rows("public.a"), 10)
	assert.Empty(t, sink.Calls(enginetest.OpTruncate))
}
