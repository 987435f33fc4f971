package replication_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

func TestSourceCrashTakesBackNothingThatWasCopied(t *testing.T) {
	t.Parallel()
	ctx, cluster := bounded(t), pgtest.Start(t, "wal_writer_delay=10s", "bgwriter_lru_maxpages=0", "autovacuum=off")
	source, target := dbtest.Open(t, cluster.URL(t)), dbtest.SQLite(t)
	source.SQL.SetMaxIdleConns(0)
	source.Exec(t, `CREATE TABLE t (id int PRIMARY KEY)`)
	r := between(t, source, target, replication.Config{})
	replicate(t, r)
	require.NoError(t, r.Wait(ctx))

	for round := range 2 {
		for range 20 {
			source.Exec(t, `BEGIN; INSERT INTO t VALUES (-1); ROLLBACK`)
		}
		source.Exec(t, fmt.Sprintf(`BEGIN; SET LOCAL synchronous_commit = off; INSERT INTO t VALUES (%d); COMMIT`, 10*round))
		require.NoError(t, r.Wait(ctx))
		cluster.Crash(t)
		cluster.Restart(t)
		source.Exec(t, `INSERT INTO t VALUES ($1)`, 10*round+1)
		require.NoError(t, r.Wait(ctx))
		dbtest.RequireEqual(t, source, target)
	}
	require.EqualValues(t, 4, target.Int(t, `SELECT count(*) FROM t`))
}

func TestTargetOutageIsRiddenOut(t *testing.T) {
	t.Parallel()
	ctx, cluster, source := bounded(t), pgtest.Start(t), dbtest.SQLite(t)
	target := dbtest.Open(t, cluster.URL(t))
	target.SQL.SetMaxIdleConns(0)
	makeOrders(t, source, 20)
	r := between(t, source, target, replication.Config{})
	replicate(t, r)
	require.NoError(t, r.Wait(ctx))
	cluster.Crash(t)
	source.Exec(t, `DELETE FROM orders WHERE id > 5`)
	cluster.Restart(t)
	require.NoError(t, r.Wait(ctx))
	dbtest.RequireEqual(t, source, target)
}

func TestRejectedRowStopsOneTableUntilItIsFixed(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 5)
		source.Exec(t, `CREATE TABLE notes (id integer PRIMARY KEY)`)
		r := between(t, source, target, replication.Config{})
		replicate(t, r)
		require.NoError(t, r.Wait(ctx))

		target.Exec(t, `CREATE UNIQUE INDEX one_each ON orders (amount)`)
		source.Exec(t, `DELETE FROM orders WHERE id = 1; INSERT INTO orders VALUES (6, 'eu', 20, NULL); INSERT INTO notes VALUES (1)`)
		require.ErrorContains(t, r.Wait(ctx), `run "tablerelay resume --table`)
		status := statusOf(t, r, "orders")
		require.Equal(t, replication.Failed, status.State)
		require.Regexp(t, `row (id=6|amount=20)`, status.LastError)
		require.False(t, status.LastErrorAt.IsZero())
		dbtest.RequireEqual(t, source, target, "notes")

		target.Exec(t, `DROP INDEX one_each`)
		require.NoError(t, r.Resume(ctx, "orders"))
		require.NoError(t, r.Wait(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}

func TestConstraintThatRejectsTheCommitStopsOnlyItsTable(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.SQLite(t), dbtest.Open(t, pgtest.Role(t, pgtest.URL(t)))
	source.Exec(t, `CREATE TABLE parent (id integer PRIMARY KEY); INSERT INTO parent VALUES (1); CREATE TABLE notes (id integer PRIMARY KEY)`)
	target.Exec(t, `CREATE TABLE parent (id bigint PRIMARY KEY); CREATE TABLE mine (parent bigint REFERENCES parent)`)
	r := between(t, source, target, replication.Config{})
	require.NoError(t, r.Once(ctx))

	target.Exec(t, `INSERT INTO mine VALUES (1)`)
	source.Exec(t, `DELETE FROM parent; INSERT INTO notes VALUES (1)`)
	require.ErrorContains(t, r.Once(ctx), "mine_parent_fkey")
	require.Equal(t, replication.Failed, statusOf(t, r, "parent").State)
	dbtest.RequireEqual(t, source, target, "notes")

	target.Exec(t, `DELETE FROM mine`)
	require.NoError(t, r.Once(ctx))
	dbtest.RequireEqual(t, source, target)
}

func TestFullTargetLosesNothing(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx, target := bounded(t), dbtest.SQLite(t)
		makeOrders(t, source, 5)
		require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
		source.Exec(t, fmt.Sprintf(`INSERT INTO orders SELECT n + 10, 'eu', n, '%02000d' FROM %s`, 0, series(300)))

		// A limit on pages gives the error of a full disk.
		full, err := sql.Open("sqlite", fmt.Sprintf("%s?_pragma=max_page_count(%d)", strings.TrimPrefix(target.URL, "sqlite:"), target.Int(t, `PRAGMA page_count`)+20))
		require.NoError(t, err)
		defer func() { require.NoError(t, full.Close()) }()
		r := newReplicator(t, source.Engine, sqlite.New(full), replication.Config{})
		require.ErrorContains(t, r.Once(ctx), "disk is full")
		require.Contains(t, statusOf(t, r, "orders").LastError, "disk is full")

		require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}
