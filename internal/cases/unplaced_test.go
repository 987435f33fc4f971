package cases

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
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
