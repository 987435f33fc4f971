package trigger_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

// The dropped column gives the parent other column numbers than its partitions have.
const partitionedTable = `
	CREATE TABLE t (gone int, id integer PRIMARY KEY, v integer NOT NULL DEFAULT 0) PARTITION BY RANGE (id);
	ALTER TABLE t DROP gone;
	CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);
	CREATE TABLE mid PARTITION OF t FOR VALUES FROM (100) TO (9000) PARTITION BY RANGE (id);
	CREATE TABLE high PARTITION OF mid FOR VALUES FROM (100) TO (9000);`

// oneSession is a database whose application has one connection, so that its settings and cached plans last.
func oneSession(t *testing.T, url string) *dbtest.DB {
	db := dbtest.Open(t, url)
	db.SQL.SetMaxOpenConns(1)
	return db
}

// begin opens a transaction of the application's. The pool would discard a connection on which a script left one open.
func begin(t *testing.T, db *dbtest.DB, first string) (exec func(sql string), commit func()) {
	t.Helper()
	tx, err := db.SQL.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	exec = func(sql string) {
		t.Helper()
		_, err := tx.ExecContext(t.Context(), sql)
		require.NoError(t, err, sql)
	}
	exec(first)
	return exec, func() { require.NoError(t, tx.Commit()) }
}

// eachLayout runs a test on a table with statement triggers, and on one with row triggers.
func eachLayout(t *testing.T, test func(t *testing.T, db *dbtest.DB, w *watcher)) {
	for name, schema := range map[string]string{"plain": plainTable, "partitioned": partitionedTable} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := oneSession(t, pgtest.URL(t))
			db.Exec(t, schema)
			test(t, db, watch(t, db, "a", "t"))
		})
	}
}

func TestEveryKindOfWrite(t *testing.T) {
	eachLayout(t, func(t *testing.T, db *dbtest.DB, w *watcher) {
		_, err := pgtest.Pool(t, db.URL).CopyFrom(t.Context(), []string{"t"}, []string{"id"}, &counter{to: 3})
		require.NoError(t, err)
		require.False(t, w.logs(`SELECT`, "1 2 3").Removals)
		if db.Int(t, `SHOW server_version_num`) >= 150000 {
			w.logs(`MERGE INTO t USING (VALUES (1), (4)) s(id) ON s.id = t.id
				WHEN MATCHED THEN UPDATE SET v = 1 WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)`, "1 4")
		}
		s := w.logs(`SET session_replication_role = replica;
			INSERT INTO t VALUES (5); UPDATE t SET id = 6 WHERE id = 2; DELETE FROM t WHERE id = 3;
			RESET session_replication_role`, "5 2 6 3")
		require.Equal(t, []string{"2", "3", "6"}, s.removed)
		require.EqualValues(t, 4, s.Keys)

		w.logs(`CREATE FUNCTION shift() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.id := 7; RETURN NEW; END';
			CREATE TRIGGER shift BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.v = 9) EXECUTE FUNCTION shift();
			UPDATE t SET v = 9 WHERE id = 6`, "6 7")
		w.logs(`CREATE TABLE parent (v int PRIMARY KEY); INSERT INTO parent VALUES (0), (1), (9);
			ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES parent ON DELETE CASCADE; DELETE FROM parent WHERE v = 9`, "7")

		s = w.after(`TRUNCATE t; INSERT INTO t VALUES (8)`)
		require.True(t, s.Whole)
		require.Equal(t, []string{"8"}, s.keys)
		require.True(t, w.after(`SET session_replication_role = replica; TRUNCATE t`).Whole)
	})
}

type counter struct{ at, to int }

func (c *counter) Next() bool             { c.at++; return c.at <= c.to }
func (c *counter) Values() ([]any, error) { return []any{c.at}, nil }
func (c *counter) Err() error             { return nil }

func TestStatementsOfEverySize(t *testing.T) {
	eachLayout(t, func(t *testing.T, db *dbtest.DB, w *watcher) {
		for _, n := range []int{1, 160, 161, 2000, 1} {
			for _, sql := range []string{
				`INSERT INTO t SELECT generate_series(1, $1::int)`, `UPDATE t SET v = $1`, `DELETE FROM t WHERE v = $1`,
			} {
				db.Exec(t, sql, n)
				s := w.next()
				require.Len(t, s.keys, n, sql)
				require.EqualValues(t, n, s.Keys, sql)
				require.Equal(t, !strings.HasPrefix(sql, "INSERT"), s.Removals)
			}
		}
		require.Len(t, w.after(`INSERT INTO t SELECT generate_series(1, 500)`).keys, 500)
		require.Len(t, w.after(`UPDATE t SET id = id + 1000`).keys, 1000)
	})
}

func TestLateCommitIsNotLost(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	db.Exec(t, plainTable)
	w := watch(t, db, "a", "t")
	w.log.Buffer.FlipEvery = time.Nanosecond
	_, commitLate := begin(t, db, `INSERT INTO t VALUES (1)`)
	w.logs(`INSERT INTO t VALUES (2)`, "2")
	for range 3 {
		_, err := w.log.Buffer.Reclaim(t.Context())
		require.NoError(t, err)
		w.logs(`UPDATE t SET v = v + 1`, "2")
	}
	commitLate()
	w.logs(`SELECT`, "1")
}

func TestRowWrittenDuringABatchComesAgain(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, plainTable)
		w := watch(t, db, "a", "t")
		db.Exec(t, `INSERT INTO t (id) VALUES (1), (2)`)
		batch, err := w.log.Begin(t.Context())
		require.NoError(t, err)
		db.Exec(t, `UPDATE t SET v = 1 WHERE id = 1`)
		w.since, err = batch.Seal(t.Context(), w.since)
		require.NoError(t, err)
		require.Equal(t, []string{"1"}, w.next().keys)
	})
}

func TestKeysKeepTheirSpelling(t *testing.T) {
	t.Parallel()
	db := oneSession(t, pgtest.URL(t))
	db.Exec(t, `CREATE TYPE mood AS ENUM ('sad', 'a,b');
		SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'; SET IntervalStyle = sql_standard;
		SET extra_float_digits = -10; SET bytea_output = escape; SET standard_conforming_strings = off; SET array_nulls = off`)
	for _, c := range []struct{ kind, first, second, want string }{
		{"numeric", "1.0", "1.00", "1.0,1.00"},
		{"date", "2024-01-02", "infinity", "2024-01-02,infinity"},
		{"timestamptz", "2024-01-02 00:00Z", "2024-02-01 00:00Z", "2024-01-02 00:00:00+00:00,2024-02-01 00:00:00+00:00"},
		{"float8", "0.30000000000000004", "0.3", "0.3,0.30000000000000004"},
		{"interval", "-1 day -2 hours", "-26 hours", "-1 days -02:00:00,-26:00:00"},
		{"bytea", "a", "", `\x,\x61`},
		{"bpchar", "a ", "a", "a,a "},
		{"boolean", "t", "f", "false,true"},
		{"mood", "sad", "a,b", "a,b,sad"},
		{"int[]", "{1,2}", "{}", "{1,2},{}"},
		{"inet", "10.0.0.1", "10.0.0.1/8", "10.0.0.1,10.0.0.1/8"},
	} {
		db.Exec(t, `DROP TABLE IF EXISTS t; CREATE TABLE t (id `+c.kind+` PRIMARY KEY); INSERT INTO t VALUES ('`+c.first+`')`)
		w := watch(t, db, "a", "t")
		require.Equal(t, c.want, strings.Join(w.after(`UPDATE t SET id = '`+c.second+`'`).keys, ","), c.kind)
		s := w.after(`ALTER TABLE t RENAME id TO n; UPDATE t SET n = '` + c.first + `'`)
		require.Equal(t, c.want, strings.Join(s.keys, ","), "%s after a rename", c.kind)
	}
}

func TestWriterWithoutRightsAndWithItsOwnSearchPath(t *testing.T) {
	eachLayout(t, func(t *testing.T, db *dbtest.DB, w *watcher) {
		// Every function, operator and type that the trigger could use has a twin that fails.
		db.Exec(t, `CREATE SCHEMA twins; GRANT USAGE ON SCHEMA twins TO PUBLIC; GRANT ALL ON t TO PUBLIC;
			CREATE DOMAIN twins.text AS int CHECK (false); CREATE DOMAIN twins.regclass AS int CHECK (false);
			DO $do$ DECLARE f record; BEGIN
				FOR f IN
					SELECT DISTINCT p.proname AS name, oidvectortypes(p.proargtypes) AS args, format_type(p.prorettype, NULL) AS result
					FROM pg_proc p, pg_proc ours
					WHERE ours.pronamespace = 'tablerelay'::regnamespace AND p.pronamespace = 'pg_catalog'::regnamespace
					AND (p.proname IN ('texteq', 'nameeq', 'nameeqtext', 'oideq', 'int4eq', 'int4lt', 'int84div', 'array_eq')
						OR strpos(ours.prosrc, p.proname || '(') > 0)
					AND oidvectortypes(p.proargtypes) !~ '"any"|cstring' AND p.prorettype <> 'record'::regtype
				LOOP
					EXECUTE format('CREATE FUNCTION twins.%I(%s) RETURNS %s LANGUAGE plpgsql AS ''BEGIN RAISE ''''twin''''; END''',
						f.name, f.args, f.result);
				END LOOP;
				FOR f IN SELECT oprname, oprcode, oprleft::regtype AS l, oprright::regtype AS r FROM pg_operator
					WHERE oprcode::text IN ('texteq', 'nameeq', 'nameeqtext', 'oideq', 'int4eq', 'int4lt', 'int84div', 'array_eq')
				LOOP
					EXECUTE format('CREATE OPERATOR twins.%s (FUNCTION = twins.%s, LEFTARG = %s, RIGHTARG = %s)',
						f.oprname, f.oprcode, f.l, f.r);
				END LOOP;
			END $do$`)
		const writes = `SET ROLE pg_monitor; SET search_path = twins, pg_catalog;
			INSERT INTO public.t VALUES (1); UPDATE public.t SET v = 1; DELETE FROM public.t; DELETE FROM public.t;
			INSERT INTO public.t SELECT generate_series(1, 200); UPDATE public.t SET v = 1; TRUNCATE public.t;
			RESET ROLE; RESET search_path`
		require.Len(t, w.after(writes).keys, 200)
		w.logs(`ALTER TABLE t RENAME id TO n`, "")
		require.Len(t, w.after(writes).keys, 200)
		require.Zero(t, db.Int(t, `SELECT count(*) FROM pg_proc
			WHERE pronamespace = 'tablerelay'::regnamespace AND has_function_privilege('pg_monitor', oid, 'EXECUTE')`))
	})
}

func TestKeyMigrations(t *testing.T) {
	for name, role := range map[string]string{"statements": "origin", "rows": "replica"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := oneSession(t, pgtest.URL(t))
			db.Exec(t, plainTable+`SET session_replication_role = `+role)
			w := watch(t, db, "a", "t")
			w.logs(`INSERT INTO t VALUES (1, 10)`, "1")
			for _, sql := range []string{
				`ALTER TABLE t ALTER id TYPE bigint`,
				`ALTER TABLE t DROP id`,
				`CREATE TABLE p (LIKE t) PARTITION BY LIST (id); ALTER TABLE p ATTACH PARTITION t DEFAULT`,
				`CREATE TABLE p (LIKE t); ALTER TABLE t INHERIT p`,
			} {
				_, err := db.SQL.ExecContext(t.Context(), sql)
				require.ErrorContains(t, err, "SQLSTATE", sql)
			}
			w.logs(`ALTER TABLE t RENAME id TO x; ALTER TABLE t RENAME v TO id; INSERT INTO t VALUES (2, 20)`, "2")
			w.logs(`UPDATE t SET x = 3 WHERE x = 2; DELETE FROM t WHERE x = 1`, "1 2 3")
			w.add()
			w.logs(`INSERT INTO t VALUES (4, 40)`, "4")

			require.True(t, w.after(`DROP TRIGGER tablerelay_1_pin ON t; ALTER TABLE t ALTER x TYPE bigint;
				INSERT INTO t VALUES (5000000000, 50)`).Rows)
			w.table = w.add()
			s := w.after(`ALTER TABLE t DROP x CASCADE; INSERT INTO t VALUES (60)`)
			require.True(t, s.Broken && s.Rows)
			w.key = engine.Key{"id"}
			w.table = w.add()
			w.logs(`INSERT INTO t VALUES (70)`, "70")
		})
	}
}

// A writer keeps the test of the key's name in its plans, which another session's migration must discard.
func TestWriterWithPlansSeesOthersRenames(t *testing.T) {
	eachLayout(t, func(t *testing.T, db *dbtest.DB, w *watcher) {
		migrator, table := dbtest.Open(t, db.URL), "t"
		if db.Int(t, `SELECT count(*) FROM pg_class WHERE relname = 'low'`) > 0 {
			table = "low"
		}
		for _, migration := range []string{
			`SELECT`,
			`ALTER TABLE t RENAME id TO n; ALTER TABLE t RENAME v TO id`,
			`ALTER TABLE t RENAME id TO v; ALTER TABLE t RENAME n TO id`,
			`ALTER TABLE t RENAME id TO n`,
		} {
			exec, commit := begin(t, db, `SELECT`)
			migrator.Exec(t, migration)
			// From its sixth run on, a statement has a plan that lasts.
			exec(strings.Repeat(`INSERT INTO `+table+` VALUES (1, 2); DELETE FROM `+table+`;`, 7))
			commit()
			require.Equal(t, []string{"1"}, w.next().keys, migration)
		}
	})
}

func TestOldSnapshotWritesAfterARename(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	db.Exec(t, plainTable)
	w := watch(t, db, "a", "t")
	exec, commit := begin(t, db, `SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT 1`)
	db.Exec(t, `ALTER TABLE t RENAME id TO n`)
	exec(`INSERT INTO t VALUES (1)`)
	commit()
	w.logs(`SELECT`, "1")
}

func TestPartitions(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	db.Exec(t, partitionedTable)
	w := watch(t, db, "a", "t")
	w.logs(`INSERT INTO low VALUES (1); INSERT INTO mid VALUES (101); INSERT INTO high VALUES (102)`, "1 101 102")
	w.logs(`UPDATE t SET id = 103 WHERE id = 1`, "1 103")
	truncated := func(table string) {
		s := w.after(`TRUNCATE ` + table)
		require.True(t, s.Whole)
		require.Empty(t, s.Reason)
	}
	truncated("high")

	s := w.logs(`CREATE TABLE made PARTITION OF t FOR VALUES FROM (9000) TO (9100); INSERT INTO made VALUES (9001);
		CREATE TABLE joined (v int NOT NULL, id int NOT NULL); INSERT INTO joined VALUES (0, 9101);
		ALTER TABLE t ATTACH PARTITION joined DEFAULT; INSERT INTO joined VALUES (0, 9102)`, "9001 9102")
	require.True(t, s.Shape)
	require.Equal(t, []engine.Name{{Schema: "public", Name: "made"}, {Schema: "public", Name: "joined"}}, s.Attached)
	require.Contains(t, w.after(`TRUNCATE made`).Reason, "public.made may have been truncated")
	w.add()
	require.Zero(t, w.next().Drift)
	truncated("made")

	w.logs(`ALTER TABLE t RENAME id TO n; INSERT INTO joined VALUES (0, 9103)`, "9103")
	require.Contains(t, w.after(`ALTER TABLE t DETACH PARTITION joined`).Reason, "public.joined was detached")
	w.logs(`INSERT INTO joined VALUES (0, 1); TRUNCATE joined`, "")
	require.True(t, w.after(`ALTER TABLE t DETACH PARTITION made; DELETE FROM made;
		ALTER TABLE t ATTACH PARTITION made FOR VALUES FROM (9000) TO (9100)`).Rows)
	require.True(t, w.after(`DROP TABLE made`).Rows)

	require.True(t, w.after(`ALTER TABLE high DISABLE TRIGGER USER; ALTER TABLE high ENABLE TRIGGER USER`).Rows)
	w.table = w.add()
	w.logs(`SET LOCAL session_replication_role = replica; INSERT INTO high VALUES (104)`, "104")
	require.NoError(t, w.log.Close(t.Context()))
	require.Empty(t, ours(t, db))
}

func TestInheritance(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	db.Exec(t, plainTable+`CREATE TABLE child (PRIMARY KEY (id)) INHERITS (t)`)
	parent, child := watch(t, db, "a", "t"), watch(t, db, "b", "child")
	parent.logs(`INSERT INTO t VALUES (1); INSERT INTO child VALUES (2)`, "1")
	require.Equal(t, []string{"2"}, child.next().keys)
	parent.logs(`UPDATE t SET id = id + 10`, "1 11")
	require.Equal(t, []string{"12", "2"}, child.next().keys)
	require.True(t, child.after(`TRUNCATE t`).Whole)
}
