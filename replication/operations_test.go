package replication_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/replication"
)

var stopAll = replication.StopOptions{All: true}

// wholeJob loads, replaces that copy by a replica, follows a change, and stops.
func wholeJob(t *testing.T, source, target *dbtest.DB, through engine.Source, into engine.Sink) {
	t.Helper()
	ctx, config := bounded(t), replication.Config{ChunkRows: 100}
	require.NoError(t, newReplicator(t, through, into, config).Load(ctx))
	dbtest.RequireEqual(t, source, target)

	config.Replace = true
	r := newReplicator(t, through, into, config)
	replicate(t, r)
	require.NoError(t, r.Wait(ctx))
	source.Exec(t, `UPDATE orders SET amount = 0 WHERE id < 50; ALTER TABLE orders ADD extra int`)
	require.NoError(t, r.Wait(ctx))
	dbtest.RequireEqual(t, source, target)
	require.NoError(t, r.Stop(ctx, stopAll))
	require.Empty(t, ownObjects(t, source))
}

func TestOrdinaryRoleWithShortTimeouts(t *testing.T) {
	t.Parallel()
	var dbs, limited [2]*dbtest.DB
	for i := range dbs {
		superuser := pgtest.URL(t)
		owner := pgtest.Role(t, superuser)
		dbs[i] = dbtest.Open(t, withParameter(owner, "statement_timeout=0&idle_in_transaction_session_timeout=0"))
		dbs[i].Exec(t, `ALTER ROLE CURRENT_USER SET statement_timeout = 200; ALTER ROLE CURRENT_USER SET idle_in_transaction_session_timeout = 200`)
		limited[i] = dbtest.Open(t, owner)
	}
	makeOrders(t, dbs[0], 300)

	// Every chunk and batch keeps a transaction on each side idle for longer than the timeout.
	slow := enginetest.Inject(limited[1].Engine, enginetest.Hooks{After: func(_ context.Context, call enginetest.Call) error {
		if call.Op == enginetest.OpInsert || call.Op == enginetest.OpMerge {
			dbs[0].Exec(t, `SELECT pg_sleep(0.3)`)
		}
		return nil
	}})
	wholeJob(t, dbs[0], dbs[1], limited[0].Engine, slow)
}

func TestCheckPrintsTheMissingGrant(t *testing.T) {
	t.Parallel()
	ctx, superuser := bounded(t), pgtest.URL(t)
	admin, role := dbtest.Open(t, superuser), dbtest.Open(t, pgtest.Role(t, superuser))
	makeOrders(t, admin, 3)
	target := dbtest.Postgres(t)
	r := between(t, role, target, replication.Config{})
	name := role.Strings(t, `SELECT current_user::text`)[0]

	_, err := r.Check(ctx)
	require.ErrorContains(t, err, "GRANT SELECT")
	admin.Exec(t, `GRANT SELECT ON orders TO `+name)
	_, err = r.Check(ctx)
	require.ErrorContains(t, err, "orders")
	require.Error(t, r.Once(ctx))
	admin.Exec(t, `ALTER TABLE orders OWNER TO `+name)
	reports, err := r.Check(ctx)
	require.NoError(t, err)
	require.Equal(t, engine.Key{"id"}, reports[0].Tables[0].Source.Key)
	require.Empty(t, ownObjects(t, admin))
	require.Empty(t, ownObjects(t, target))
}

func TestThroughPgBouncer(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	makeOrders(t, source, 300)
	pooledSource, pooledTarget := pgtest.Bouncer(t, source.URL), pgtest.Bouncer(t, target.URL)
	wholeJob(t, source, target, dbtest.Open(t, pooledSource).Engine, dbtest.Open(t, pooledTarget).Engine)

	// Open transactions pin different server connections, so these see all that were used.
	for _, pooled := range []string{pooledSource, pooledTarget} {
		db := dbtest.Open(t, withParameter(pooled, "default_query_exec_mode=simple_protocol"))
		for range 8 {
			var leaked string
			require.NoError(t, begin(t, db, `SELECT 1`).QueryRow(`SELECT coalesce(string_agg(name, ' '), '') FROM pg_settings WHERE source = 'session'
				AND name NOT IN ('application_name', 'client_encoding', 'DateStyle', 'TimeZone', 'standard_conforming_strings')`).Scan(&leaked))
			require.Empty(t, leaked)
		}
	}
}

func TestInstallAndStopQueueNobody(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.Postgres(t), dbtest.SQLite(t)
	makeOrders(t, source, 3)
	r := between(t, source, target, replication.Config{})
	for i, command := range []func(context.Context) error{r.Once, func(ctx context.Context) error { return r.Stop(ctx, stopAll) }} {
		long := begin(t, source, `UPDATE orders SET amount = amount + 1 WHERE id = 1`)
		done := make(chan error, 1)
		go func() { done <- command(ctx) }()

		// Writes go on through several of our tries for the lock; one that queued behind us for good would time out.
		tries := map[string]bool{}
		eventually(t, "three tries for the lock", func() bool {
			source.Exec(t, `BEGIN; SET LOCAL lock_timeout = '5s'; UPDATE orders SET amount = amount + 1 WHERE id = 2; COMMIT`)
			for _, try := range source.Strings(t, `SELECT virtualtransaction FROM pg_locks WHERE relation = 'orders'::regclass AND NOT granted
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`) {
				tries[try] = true
			}
			return len(tries) >= 3
		})
		_, err := long.Exec(`UPDATE orders SET amount = amount + 1 WHERE id = 3`)
		require.NoError(t, err)
		require.NoError(t, long.Commit())
		require.NoError(t, <-done)
		if i == 0 {
			dbtest.RequireEqual(t, source, target)
		}
	}
	require.Empty(t, ownObjects(t, source))
}

func TestPublicationForAllTablesIsNeverHalted(t *testing.T) {
	t.Parallel()
	for _, side := range []string{"source", "target"} {
		t.Run(side, func(t *testing.T) {
			t.Parallel()
			ctx, cluster := bounded(t), pgtest.Start(t, "wal_level=logical", "fsync=off")
			source, target, subscriber := dbtest.Open(t, cluster.URL(t)), dbtest.Open(t, cluster.URL(t)), dbtest.Open(t, cluster.URL(t))
			for _, db := range []*dbtest.DB{source, target, subscriber} {
				db.Exec(t, `CREATE TABLE t (id int PRIMARY KEY)`)
			}
			publisher := map[string]*dbtest.DB{"source": source, "target": target}[side]
			subscribe(t, publisher, subscriber, "FOR ALL TABLES")

			err := between(t, source, target, replication.Config{}).Once(ctx)
			require.ErrorContains(t, err, "FOR ALL TABLES")
			require.Empty(t, ownObjects(t, source))
			require.Empty(t, ownObjects(t, target))
			message := err.Error()
			subscriber.Exec(t, message[strings.Index(message, "CREATE SCHEMA"):strings.LastIndex(message, ";")])

			sink := postgres.New(pgtest.Pool(t, target.URL))
			sink.AllowPublished = true
			r := newReplicator(t, source.Engine, sink, replication.Config{AllowPublished: true})
			source.Exec(t, `INSERT INTO t VALUES (1)`)
			require.NoError(t, r.Once(ctx))
			source.Exec(t, `UPDATE t SET id = 2`)
			require.NoError(t, r.Reload(ctx))
			require.NoError(t, r.Once(ctx))
			source.Exec(t, `UPDATE t SET id = 3`)
			require.NoError(t, r.Stop(ctx, stopAll))
			eventually(t, "the subscriber has the last change", func() bool { return subscriber.Int(t, `SELECT count(*) FROM t WHERE id = 3`) == 1 })
		})
	}
}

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

// backUp copies a database as it is now, and returns a function that puts the copy back in its place.
func backUp(t *testing.T, db *dbtest.DB) (restore func()) {
	t.Helper()
	file := t.TempDir() + "/backup"
	if db.Dialect == engine.Postgres {
		run := func(program string, args ...string) {
			out, err := exec.Command(pgtest.Program(t, program), append(args, "-d", db.URL)...).CombinedOutput()
			require.NoError(t, err, "%s", out)
		}
		run("pg_dump", "-f", file)
		return func() {
			db.Exec(t, `DROP SCHEMA IF EXISTS tablerelay CASCADE; DROP SCHEMA public CASCADE; CREATE SCHEMA public`)
			run("psql", "-q", "-v", "ON_ERROR_STOP=1", "-f", file)
		}
	}
	db.Exec(t, `VACUUM INTO $1`, file)
	return func() {
		path := strings.TrimPrefix(db.URL, "sqlite:")
		for _, suffix := range []string{"", "-wal", "-shm"} {
			require.NoError(t, os.RemoveAll(path+suffix))
		}
		require.NoError(t, os.Rename(file, path))
		*db = *dbtest.Open(t, db.URL)
	}
}

func TestRestoredSourceStopsReplication(t *testing.T) {
	t.Parallel()
	for _, backup := range []string{"before capture", "with capture"} {
		t.Run(backup, func(t *testing.T) {
			t.Parallel()
			dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
				ctx := bounded(t)
				makeOrders(t, source, 5)
				restore := backUp(t, source)
				require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
				if backup == "with capture" {
					restore = backUp(t, source)
				}
				source.Exec(t, `INSERT INTO orders VALUES (6, 'only good copy', 0, NULL)`)
				require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))

				restore()
				source.Exec(t, `DELETE FROM orders WHERE id = 1`)
				r := between(t, source, target, replication.Config{Replace: true})
				require.ErrorIs(t, r.Replicate(ctx), queue.ErrRestored)
				require.ErrorIs(t, r.Once(ctx), queue.ErrRestored)
				require.Error(t, r.Reload(ctx))
				require.Error(t, r.Stop(ctx, stopAll))
				require.EqualValues(t, 6, target.Int(t, `SELECT count(*) FROM orders`))

				// The way out that the error names.
				require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true, Abandon: true}))
				require.EqualValues(t, 6, target.Int(t, `SELECT count(*) FROM orders`))
				require.Empty(t, ownObjects(t, source))
				require.NoError(t, r.Once(ctx))
				dbtest.RequireEqual(t, source, target)
			})
		})
	}
}

func TestSourceRestoredUnderARunningReplicator(t *testing.T) {
	t.Parallel()
	ctx, cluster, target := bounded(t), pgtest.Start(t), dbtest.SQLite(t)
	source := dbtest.Open(t, cluster.URL(t))
	source.SQL.SetMaxIdleConns(0)
	makeOrders(t, source, 5)
	r := between(t, source, target, replication.Config{})
	ended := make(chan error, 1)
	go func() { ended <- r.Replicate(ctx) }()
	require.NoError(t, r.Wait(ctx))

	// A physical backup keeps the system identifier, the OIDs and the transaction ids.
	data, backup := cluster.Server.DataDir(), cluster.Server.DataDir()+".backup"
	cluster.Server.Shutdown()
	require.NoError(t, exec.Command("cp", "-a", data, backup).Run())
	cluster.Restart(t)
	source.Exec(t, `INSERT INTO orders VALUES (6, 'only good copy')`)
	require.NoError(t, r.Wait(ctx))
	cluster.Server.Shutdown()
	require.NoError(t, errors.Join(os.RemoveAll(data), os.Rename(backup, data)))
	cluster.Restart(t)
	for range 50 {
		source.Exec(t, `UPDATE orders SET amount = -1`)
	}

	require.ErrorIs(t, <-ended, queue.ErrRestored)
	require.EqualValues(t, 6, target.Int(t, `SELECT count(*) FROM orders WHERE coalesce(amount, 0) >= 0`))
}

func TestRestoredTargetIsReloaded(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 5)
		require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
		restore := backUp(t, target)
		for id := range 2 {
			source.Exec(t, `DELETE FROM orders WHERE id = $1`, id+1)
			require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
		}
		restore()
		require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}

func TestStopWithATargetThatIsGone(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx, cluster, kept := bounded(t), pgtest.Start(t), dbtest.SQLite(t)
		lost := dbtest.Open(t, cluster.URL(t))
		makeOrders(t, source, 5)
		config := replication.Config{Label: "the warehouse"}
		require.NoError(t, between(t, source, lost, config).Once(ctx))
		other := between(t, source, kept, replication.Config{})
		require.NoError(t, other.Once(ctx))
		cluster.Crash(t)

		r := between(t, source, lost, config)
		require.Error(t, r.Stop(ctx, stopAll))
		require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true, Abandon: true}))
		require.Error(t, between(t, source, lost, replication.Config{}).Stop(ctx, replication.StopOptions{All: true, Abandon: true}),
			"the remaining consumer is another target's")
		source.Exec(t, `DELETE FROM orders WHERE id = 1`)
		require.NoError(t, other.Stop(ctx, stopAll))
		dbtest.RequireEqual(t, source, kept)
		require.Empty(t, ownObjects(t, source))
	})
}

func TestCutoverWithASourceThatIsGone(t *testing.T) {
	t.Parallel()
	ctx, cluster, target := bounded(t), pgtest.Start(t), dbtest.Postgres(t)
	source := dbtest.Open(t, cluster.URL(t))
	source.Exec(t, `CREATE TABLE t (id serial PRIMARY KEY)`)
	r := between(t, source, target, replication.Config{})
	require.NoError(t, r.Once(ctx))
	source.Exec(t, `INSERT INTO t SELECT FROM generate_series(1, 5)`)
	require.NoError(t, r.Once(ctx))
	cluster.Crash(t)
	require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true, Abandon: true}))
	require.EqualValues(t, 6, target.Int(t, `INSERT INTO t DEFAULT VALUES RETURNING id`))
}

func TestStopSetsSequencesAndForeignKeys(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.Postgres(t), dbtest.Postgres(t)
	source.Exec(t, `CREATE TABLE parent (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
		CREATE TABLE child (id serial PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE)`)
	r := between(t, source, target, replication.Config{})
	require.NoError(t, r.Once(ctx))
	source.Exec(t, `INSERT INTO parent SELECT FROM generate_series(1, 9); DELETE FROM parent WHERE id > 1; INSERT INTO child (parent) VALUES (1)`)
	keys := `SELECT convalidated::text FROM pg_constraint WHERE contype = 'f'`

	require.NoError(t, r.Stop(ctx, replication.StopOptions{Tables: []string{"child"}}))
	require.Empty(t, target.Strings(t, keys), "its parent is still being written")
	interrupted := enginetest.Inject(target.Engine, enginetest.Hooks{Before: func(_ context.Context, call enginetest.Call) error {
		if call.Op == enginetest.OpValidateForeignKeys {
			assert.Equal(t, []string{"false"}, target.Strings(t, keys), "the copy is usable before its keys are validated")
			assert.EqualValues(t, 10, target.Int(t, `INSERT INTO parent DEFAULT VALUES RETURNING id`))
		}
		return nil
	}})
	require.NoError(t, newReplicator(t, source.Engine, interrupted, replication.Config{}).Stop(ctx, stopAll))
	require.Equal(t, []string{"true"}, target.Strings(t, keys))
	require.EqualValues(t, 2, target.Int(t, `INSERT INTO child (parent) VALUES (10) RETURNING id`))
}

func TestInterruptedStopCanBeRepeated(t *testing.T) {
	t.Parallel()
	for n, hit := 1, true; hit; n++ {
		ctx, source, target := bounded(t), dbtest.SQLite(t), dbtest.SQLite(t)
		makeOrders(t, source, 3)
		r := between(t, source, target, replication.Config{})
		require.NoError(t, r.Once(ctx))
		source.Exec(t, `DELETE FROM orders WHERE id = 1`)

		fault := errors.New("injected")
		hook := enginetest.FailNth(enginetest.OpCommit, n, fault)
		err := newReplicator(t, source.Engine, enginetest.Inject(target.Engine, enginetest.Hooks{Before: hook, After: hook}), replication.Config{}).Stop(ctx, stopAll)
		if hit = err != nil; hit {
			require.NoError(t, r.Stop(ctx, stopAll), "after a fault at commit %d", n)
		}
		dbtest.RequireEqual(t, source, target)
		require.Empty(t, ownObjects(t, source))
		require.ErrorIs(t, r.Once(ctx), replication.ErrUsersTable)
	}
}

func TestMigrationDuringALargeBatch(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.Postgres(t), dbtest.Postgres(t)
	source.Exec(t, `CREATE TABLE a (id int PRIMARY KEY, v text); CREATE TABLE b (LIKE a INCLUDING ALL)`)
	require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
	source.Exec(t, `INSERT INTO a SELECT n, repeat('x', 10000) FROM generate_series(1, 3000) n; INSERT INTO b VALUES (1)`)

	// The target stalls in the middle of reading a. The migration takes b, and then needs a.
	blocker := begin(t, target, `INSERT INTO a VALUES (1)`)
	r := between(t, source, target, replication.Config{})
	replicate(t, r)
	eventually(t, "the batch is stalled", func() bool {
		return target.Int(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'`) > 0
	})
	require.NoError(t, begin(t, source, `ALTER TABLE b ADD x int; ALTER TABLE a ADD y int`).Commit())
	require.NoError(t, blocker.Rollback())
	require.NoError(t, r.Wait(ctx))
	dbtest.RequireEqual(t, source, target)
}

func TestSerializableWritersNeverFail(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.Postgres(t), dbtest.Postgres(t)
	const writers = 3
	for i := range writers {
		source.Exec(t, fmt.Sprintf(`CREATE TABLE t%d (id int PRIMARY KEY, n int); INSERT INTO t%[1]d VALUES (1, 0)`, i))
	}
	app := dbtest.Open(t, withParameter(source.URL, "default_transaction_isolation=serializable"))
	r := between(t, app, target, replication.Config{})
	replicate(t, r)
	require.NoError(t, r.Wait(ctx))

	// Each writer has its own table, so only we could make two of them conflict.
	var group sync.WaitGroup
	for i := range writers {
		group.Go(func() {
			for range 200 {
				_, err := app.SQL.ExecContext(ctx, fmt.Sprintf(`BEGIN; SELECT sum(n) FROM t%d; UPDATE t%[1]d SET n = n + 1; COMMIT`, i))
				assert.NoError(t, err)
			}
		})
	}
	group.Wait()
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

func TestStopWithATargetThatWasReplaced(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx, config := bounded(t), replication.Config{Label: "the report"}
		makeOrders(t, source, 5)
		require.NoError(t, between(t, source, dbtest.SQLite(t), config).Once(ctx))
		r := between(t, source, dbtest.SQLite(t), config)
		require.ErrorContains(t, r.Stop(ctx, stopAll), "--abandon")
		require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true, Abandon: true}))
		require.Empty(t, ownObjects(t, source))
	})
}
