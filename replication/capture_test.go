package replication_test

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/trigger"
)

func begin(t *testing.T, db *dbtest.DB, statements string) *sql.Tx {
	t.Helper()
	tx, err := db.SQL.BeginTx(bounded(t), nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	_, err = tx.Exec(statements)
	require.NoError(t, err)
	return tx
}

// eventually waits for a state of a database that sends no signal.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for ctx := bounded(t); !holds(); time.Sleep(5 * time.Millisecond) {
		require.NoError(t, ctx.Err(), what)
	}
}

func TestLateCommitIsNeitherLostNorInTheWay(t *testing.T) {
	t.Parallel()
	toEach(t, engine.Postgres, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		source.Exec(t, `CREATE TABLE t (id int PRIMARY KEY)`)
		r := between(t, source, target, replication.Config{})
		require.NoError(t, r.Once(ctx))
		buffer := trigger.Capture{Source: source.Engine}.Log("").Buffer
		buffer.FlipEvery = time.Nanosecond

		late := begin(t, source, `INSERT INTO t VALUES (0)`)
		flips := 0
		for id := 1; id <= 4; id++ {
			source.Exec(t, `INSERT INTO t VALUES ($1)`, id)
			require.NoError(t, r.Once(ctx))
			require.EqualValues(t, id, target.Int(t, `SELECT count(*) FROM t`))
			status, err := buffer.Status(ctx)
			require.NoError(t, err)
			flips += status.Active
			_, err = buffer.Reclaim(ctx)
			require.NoError(t, err)
		}
		require.Positive(t, flips)
		require.NoError(t, late.Commit())
		require.NoError(t, r.Once(ctx))
		dbtest.RequireEqual(t, source, target)
	})
}

func TestRowWrittenAgainDuringItsBatch(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 3)
		require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
		source.Exec(t, `UPDATE orders SET amount = 1`)
		again := sync.OnceFunc(func() { source.Exec(t, `UPDATE orders SET amount = 2`) })
		sink := enginetest.Inject(target.Engine, enginetest.Hooks{Before: func(_ context.Context, call enginetest.Call) error {
			if call.Op == enginetest.OpMerge {
				again()
			}
			return nil
		}})
		r := newReplicator(t, source.Engine, sink, replication.Config{})
		require.NoError(t, r.Once(ctx))
		require.EqualValues(t, 3, target.Int(t, `SELECT sum(amount) FROM orders`), "the batch is one snapshot")
		require.NoError(t, r.Once(ctx))
		require.EqualValues(t, 6, target.Int(t, `SELECT sum(amount) FROM orders`))
	})
}

func TestEveryKindOfPostgresWrite(t *testing.T) {
	t.Parallel()
	toEach(t, engine.Postgres, func(t *testing.T, source, target *dbtest.DB) {
		stranger := fmt.Sprintf("stranger_%d", source.Int(t, `SELECT oid::int8 FROM pg_database WHERE datname = current_database()`))
		source.Exec(t, `CREATE EXTENSION citext;
			CREATE TABLE t (id int PRIMARY KEY, v text UNIQUE);
			CREATE TABLE child (id int PRIMARY KEY, t int REFERENCES t ON DELETE CASCADE);
			CREATE TABLE numbers (k numeric PRIMARY KEY); INSERT INTO numbers VALUES (1.0);
			CREATE TABLE words (k citext PRIMARY KEY); INSERT INTO words VALUES ('ab');
			CREATE TABLE spelt (d date, f float8, i interval, z timestamptz, b bytea, v int, PRIMARY KEY (d, f, i, z, b));
			CREATE ROLE `+stranger+`; GRANT ALL ON t TO `+stranger+`;
			CREATE SCHEMA trap; GRANT USAGE ON SCHEMA trap TO PUBLIC;
			CREATE FUNCTION trap.pg_current_xact_id() RETURNS xid8 LANGUAGE plpgsql AS 'BEGIN RAISE ''trapped''; END';
			CREATE FUNCTION trap.cardinality(text[]) RETURNS int LANGUAGE plpgsql AS 'BEGIN RAISE ''trapped''; END';
			CREATE DOMAIN trap.text AS int`)
		steps := []step{
			{sql: `INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO child VALUES (1, 1), (2, 2)`},
			{sql: `DELETE FROM t WHERE id = 1`},
			{sql: `BEGIN; TRUNCATE t CASCADE; INSERT INTO t VALUES (2, 'c'), (3, 'd'); COMMIT`},
			{sql: `TRUNCATE t CASCADE`},
			{sql: `COPY t FROM PROGRAM 'printf "4\tx\n5\ty\n"'`},
			{sql: `INSERT INTO t VALUES (4, 'z'), (6, 'w') ON CONFLICT (id) DO UPDATE SET v = excluded.v`},
			{sql: `BEGIN; INSERT INTO t VALUES (7); SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; COMMIT`},
			{sql: `BEGIN; UPDATE t SET v = NULL WHERE id = 4; UPDATE t SET v = 'z' WHERE id = 5; UPDATE t SET v = 'y' WHERE id = 4; COMMIT`},
			{sql: `BEGIN; SET LOCAL session_replication_role = replica; INSERT INTO t VALUES (8); UPDATE t SET id = 9 WHERE id = 7; DELETE FROM t WHERE id = 6; COMMIT`},
			{sql: `BEGIN; SET LOCAL ROLE ` + stranger + `; SET LOCAL search_path = trap, pg_catalog; INSERT INTO public.t VALUES (10); DELETE FROM public.t WHERE id = 8; COMMIT`},
			{sql: `UPDATE numbers SET k = 1.00; UPDATE words SET k = 'AB'`},
		}
		for _, write := range []string{
			`INSERT INTO spelt VALUES ('2024-03-04', 0.1::float8 + 0.2, '-1 day -2 hours', '2024-03-04 05:06:07+00', '\x5c00')`,
			`UPDATE spelt SET v = 1`, `DELETE FROM spelt`,
		} {
			steps = append(steps, step{sql: `BEGIN; SET LOCAL DateStyle = 'SQL, DMY'; SET LOCAL extra_float_digits = -5; SET LOCAL IntervalStyle = sql_standard;
				SET LOCAL TimeZone = 'Asia/Kolkata'; SET LOCAL bytea_output = escape; ` + write + `; COMMIT`})
		}
		if source.Int(t, `SELECT current_setting('server_version_num')::int`) >= 150000 {
			steps = append(steps, step{sql: `MERGE INTO t USING (VALUES (4), (5), (11)) s(id) ON t.id = s.id
				WHEN MATCHED AND t.id = 4 THEN DELETE WHEN MATCHED THEN UPDATE SET v = 'merged' WHEN NOT MATCHED THEN INSERT VALUES (s.id)`})
		}
		followSteps(t, source, target, steps)
	})
}

func TestEveryKindOfSQLiteWrite(t *testing.T) {
	t.Parallel()
	toEach(t, engine.SQLite, func(t *testing.T, source, target *dbtest.DB) {
		source.Exec(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT UNIQUE); CREATE TABLE words (k TEXT COLLATE NOCASE PRIMARY KEY, n INTEGER);
			CREATE TABLE child (id INTEGER PRIMARY KEY, t INTEGER REFERENCES t ON DELETE CASCADE)`)
		followSteps(t, source, target, []step{
			{sql: `INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'); INSERT INTO child VALUES (1, 3); INSERT INTO words VALUES ('ab', 1), ('cd', 2)`},
			{sql: `INSERT OR REPLACE INTO t VALUES (4, 'a')`},
			{sql: `UPDATE OR REPLACE t SET v = 'b' WHERE id = 4`},
			{sql: `INSERT INTO t VALUES (4, 'x'), (5, 'y') ON CONFLICT (id) DO UPDATE SET v = excluded.v`},
			{sql: `INSERT OR IGNORE INTO words VALUES ('AB', 5)`},
			{sql: `UPDATE words SET k = 'AB' WHERE k = 'ab'; REPLACE INTO words VALUES ('CD', 3)`},
			{sql: `BEGIN; INSERT INTO t VALUES (6, NULL); SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; COMMIT`},
			{sql: `PRAGMA foreign_keys = ON; DELETE FROM t WHERE id = 3; PRAGMA foreign_keys = OFF`},
			{sql: `DELETE FROM words WHERE n = 1; VACUUM; UPDATE words SET n = 9`},
			{sql: `DELETE FROM t`},
		})
	})
}

func TestSourceThatIsALogicalSubscriber(t *testing.T) {
	t.Parallel()
	ctx, cluster, target := bounded(t), pgtest.Start(t, "wal_level=logical", "fsync=off"), dbtest.SQLite(t)
	origin, source := dbtest.Open(t, cluster.URL(t)), dbtest.Open(t, cluster.URL(t))
	makeOrders(t, origin, 5)
	makeOrders(t, source, 5)
	subscribe(t, origin, source, "FOR TABLE orders")
	r := between(t, source, target, replication.Config{})
	require.NoError(t, r.Once(ctx))

	for i, change := range []string{`UPDATE orders SET id = 10 WHERE id = 1; DELETE FROM orders WHERE id = 2`, `TRUNCATE orders`} {
		origin.Exec(t, change+fmt.Sprintf(`; INSERT INTO orders VALUES (%d, 'last')`, 100+i))
		eventually(t, "the subscriber has the change", func() bool { return source.Int(t, `SELECT count(*) FROM orders WHERE id = $1`, 100+i) == 1 })
		require.NoError(t, r.Once(ctx))
		dbtest.RequireEqual(t, origin, target)
	}
}

// subscribe starts built-in logical replication between two databases of one cluster.
func subscribe(t *testing.T, publisher, subscriber *dbtest.DB, what string) {
	t.Helper()
	publisher.Exec(t, `CREATE PUBLICATION everything `+what)
	slot := publisher.Strings(t, `SELECT slot_name::text FROM pg_create_logical_replication_slot(current_database(), 'pgoutput')`)[0]
	subscriber.Exec(t, fmt.Sprintf(`CREATE SUBSCRIPTION everything CONNECTION '%s' PUBLICATION everything
		WITH (create_slot = false, slot_name = '%s', copy_data = false)`, publisher.URL, slot))
}
