package replication_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

func TestReloadKeepsOldRowsReadable(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 300)
		source.Exec(t, `CREATE TABLE notes (id integer PRIMARY KEY)`)
		require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))

		reading, goOn := make(chan struct{}), make(chan struct{})
		r := between(t, source, target, replication.Config{ChunkRows: 100, Limits: replication.Limits{Workers: 1, Throttle: onCall(2, func() {
			close(reading)
			<-goOn
		})}})
		replicate(t, r)
		require.NoError(t, r.Reload(ctx, "orders"))
		<-reading
		source.Exec(t, `DELETE FROM orders WHERE id <= 150; INSERT INTO notes VALUES (1)`)
		eventually(t, "the other table keeps replicating", func() bool { return target.Int(t, `SELECT count(*) FROM notes`) == 1 })
		assert.EqualValues(t, 300, target.Int(t, `SELECT count(*) FROM orders`))
		assert.Equal(t, replication.Loading, statusOf(t, r, "orders").State)
		close(goOn)
		require.NoError(t, r.Wait(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}

func TestTableLeftOutOfALaterStartIsStillReloaded(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.Postgres(t), dbtest.SQLite(t)
	makeOrders(t, source, 3)
	source.Exec(t, `CREATE TABLE notes (id int PRIMARY KEY); CREATE TABLE people (id int PRIMARY KEY, ssn text); INSERT INTO people VALUES (1, 'secret')`)
	require.NoError(t, between(t, source, target, withRules("people", replication.Rules{Drop: []string{"ssn"}})).Once(ctx))

	r := between(t, source, target, replication.Config{Tables: []string{"notes"}})
	source.Exec(t, `ALTER TABLE orders ADD extra int DEFAULT 1`)
	require.NoError(t, r.Once(ctx))
	dbtest.RequireEqual(t, source, target, "orders")

	// A process that was not given a table's rules must not load it without them.
	replicate(t, r)
	source.Exec(t, `ALTER TABLE people ADD extra int DEFAULT 1`)
	require.ErrorContains(t, r.Wait(ctx), "not among the selected tables")
	require.Equal(t, []string{"1"}, target.Strings(t, `SELECT * FROM people`))
}

func TestReloadOfADroppedTableFailsIt(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 3)
	source.Exec(t, `CREATE TABLE notes (id integer PRIMARY KEY)`)
	r := between(t, source, target, replication.Config{})
	require.NoError(t, r.Once(ctx))
	source.Exec(t, `DROP TABLE orders`)
	require.NoError(t, r.Reload(ctx))
	require.ErrorContains(t, r.Once(ctx), "gone from the source")
	replicate(t, r)
	require.ErrorContains(t, r.Wait(ctx), "gone from the source")
	require.EqualValues(t, 3, target.Int(t, `SELECT count(*) FROM orders`))
}

func TestLogCapReloadsOnlyTheTableThatLags(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx, target := bounded(t), dbtest.SQLite(t)
		makeOrders(t, source, 10)
		source.Exec(t, `CREATE TABLE notes (id integer PRIMARY KEY)`)
		r := between(t, source, target, replication.Config{LogCap: 1})
		require.NoError(t, r.Once(ctx))
		require.NoError(t, r.Suspend(ctx, "orders"))
		source.Exec(t, `UPDATE orders SET amount = 0`)
		for id := range 3 {
			source.Exec(t, `INSERT INTO notes VALUES ($1)`, id)
			require.ErrorIs(t, r.Once(ctx), replication.ErrSuspended)
		}

		require.NoError(t, r.Resume(ctx))
		require.NoError(t, r.Once(ctx))
		dbtest.RequireEqual(t, source, target)
		require.Contains(t, fmt.Sprint(statusOf(t, r, "orders").Notes), "outgrew its cap")
		require.Empty(t, statusOf(t, r, "notes").Notes)
	})
}

func TestReloadOfATableThatARunningLoadHasFinished(t *testing.T) {
	t.Parallel()
	source, target := dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 10)
	source.Exec(t, `CREATE TABLE other (id integer PRIMARY KEY)`)
	var loads int
	latest := map[string]replication.State{}
	r := between(t, source, target, replication.Config{Progress: func(p replication.Progress) {
		if p.Note != "" {
			return
		}
		if latest[p.Table.Name] = p.State; p.Table.Name == "orders" && p.State == replication.Loaded {
			if loads++; loads == 1 {
				assert.NoError(t, between(t, source, target, replication.Config{}).Reload(bounded(t), "orders"))
			}
		}
	}})
	require.NoError(t, r.Load(bounded(t)))
	assert.Equal(t, 2, loads)
	assert.Equal(t, map[string]replication.State{"orders": replication.Loaded, "other": replication.Loaded}, latest)
	dbtest.RequireEqual(t, source, target)
}

func TestRestartedReloadKeepsAnEmptyCopyAndWhatTheUserAdded(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	source.Exec(t, `CREATE TABLE notes (id integer PRIMARY KEY, body text)`)
	require.NoError(t, between(t, source, target, replication.Config{}).Load(bounded(t)))
	target.Exec(t, `CREATE INDEX mine ON notes (body)`)
	source.Exec(t, `INSERT INTO notes VALUES (1, 'first')`)

	rewrite := onCall(1, func() { source.Exec(t, `TRUNCATE notes; INSERT INTO notes VALUES (2, 'second')`) })
	r := between(t, source, target, replication.Config{Limits: replication.Limits{Throttle: rewrite}})
	require.NoError(t, r.Reload(bounded(t), "notes"))
	require.NoError(t, r.Load(bounded(t)))
	dbtest.RequireEqual(t, source, target)
	assert.EqualValues(t, 1, target.Int(t, `SELECT count(*) FROM pg_indexes WHERE indexname = 'mine'`))
}
