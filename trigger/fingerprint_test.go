package trigger_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

type migration struct {
	sql         string
	shape, rows bool
}

// requireDrifts runs migrations one after another, and follows each as a replicator would.
func requireDrifts(t *testing.T, w *watcher, migrations []migration) {
	for _, m := range migrations {
		s := w.after(m.sql)
		assert.Equal(t, m.rows, s.Rows, "%s: %s", m.sql, s.Reason)
		if !m.rows {
			assert.Equal(t, m.shape, s.Shape, m.sql)
		}
		assert.False(t, m.shape && !s.Shape, m.sql)
		if mended := w.add(); s.Rows {
			w.table = mended
		}
		assert.Zero(t, w.next().Drift, "after mending %s", m.sql)
	}
}

func TestPostgresDrift(t *testing.T) {
	eachLayout(t, func(t *testing.T, db *dbtest.DB, w *watcher) {
		db.Exec(t, `INSERT INTO t VALUES (1), (101);
			CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN moods AS mood[]; CREATE TYPE pair AS (a int, m moods)`)
		requireDrifts(t, w, []migration{
			{sql: `VACUUM FULL t`},
			{sql: `ANALYZE t; GRANT SELECT ON t TO PUBLIC; GRANT UPDATE (v) ON t TO PUBLIC`},
			{sql: `ALTER TABLE t ADD n int`, shape: true},
			{sql: `ALTER TABLE t ALTER n TYPE int USING 5`, rows: true},
			{sql: `ALTER TABLE t ALTER v TYPE int USING 5`, rows: true},
			{sql: `ALTER TABLE t ADD d int DEFAULT 7`, shape: true, rows: true},
			{sql: `VACUUM FULL t`},
			{sql: `ALTER TABLE t ADD s varchar(5000) DEFAULT 'x'; ALTER TABLE t ALTER s DROP DEFAULT`, shape: true, rows: true},
			{sql: `VACUUM FULL t`},
			{sql: `ALTER TABLE t ALTER s TYPE varchar(9000)`, shape: true},
			{sql: `ALTER TABLE t ALTER s TYPE text`, shape: true},
			{sql: `ALTER TABLE t ALTER s TYPE text USING upper(s)`, rows: true},
			{sql: `ALTER TABLE t ALTER s SET NOT NULL`, shape: true},
			{sql: `ALTER TABLE t ALTER s SET DEFAULT 'y'`, shape: true},
			{sql: `ALTER TABLE t ALTER s DROP NOT NULL; TRUNCATE t; INSERT INTO t VALUES (1)`, shape: true},
			{sql: `ALTER TABLE t ADD r float DEFAULT random()`, shape: true, rows: true},
			{sql: `ALTER TABLE t ADD g int GENERATED ALWAYS AS (v + 1) STORED`, shape: true, rows: true},
			{sql: `ALTER TABLE t ADD at timestamp, ADD p pair, DROP r`, shape: true},
			{sql: `SET TimeZone = 'UTC'; ALTER TABLE t ALTER at TYPE timestamptz`, shape: true, rows: true},
			{sql: `CREATE INDEX ON t (v)`, shape: true},
			{sql: `ALTER TABLE t ADD CHECK (v < 100)`, shape: true},
			{sql: `ALTER TYPE mood ADD VALUE 'glad' BEFORE 'sad'`, shape: true},
			{sql: `ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'`, shape: true, rows: true},
			{sql: `ALTER TYPE pair ADD ATTRIBUTE z int`, shape: true, rows: true},
			{sql: `ALTER TABLE t DISABLE TRIGGER USER; DELETE FROM t; ALTER TABLE t ENABLE TRIGGER USER`, rows: true},
			{sql: `ALTER TABLE t DISABLE TRIGGER tablerelay_1_truncate; ALTER TABLE t ENABLE ALWAYS TRIGGER tablerelay_1_truncate`, rows: true},
			{sql: `DROP FUNCTION tablerelay.capture_1 CASCADE`, rows: true},
			{sql: `VACUUM (FULL, FREEZE) pg_trigger, pg_attribute, pg_constraint`},
			{sql: `ALTER TABLE t RENAME id TO n2; ALTER TABLE t RENAME s TO s2`, shape: true},
			{sql: `ALTER TABLE t RENAME TO u; CREATE SCHEMA s; ALTER TABLE u SET SCHEMA s`, shape: true},
		})
		w.logs(`INSERT INTO s.u VALUES (2)`, "2")
	})
}

func TestClusterIsNoDrift(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	db.Exec(t, plainTable)
	requireDrifts(t, watch(t, db, "a", "t"), []migration{
		{sql: `CLUSTER t USING t_pkey`},
		{sql: `CREATE TABLE child () INHERITS (t)`},
		{sql: `CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
			CREATE FOREIGN TABLE far () INHERITS (t) SERVER s`, rows: true},
	})
}

func TestCrashEmptiesUnloggedTable(t *testing.T) {
	t.Parallel()
	cluster := pgtest.Start(t)
	url := cluster.URL(t)
	db := dbtest.Open(t, url)
	db.Exec(t, strings.Replace(plainTable, "TABLE", "UNLOGGED TABLE", 1))
	w := watch(t, db, "a", "t")
	w.logs(`INSERT INTO t VALUES (1)`, "1")
	cluster.Crash(t)
	cluster.Restart(t)
	after := watch(t, dbtest.Open(t, url), "a", "t")
	require.Contains(t, after.table.Print.Since(w.table.Print).Reason, "unlogged")
}

func TestSQLiteDrift(t *testing.T) {
	t.Parallel()
	db := dbtest.SQLite(t)
	db.Exec(t, `CREATE TABLE other (x);`+plainTable)
	w := watch(t, db, "a", "t")
	last := db.Strings(t, `SELECT sql FROM sqlite_master WHERE name = 'tablerelay_1_delete'`)[0]
	requireDrifts(t, w, []migration{
		{sql: `DROP TABLE other; CREATE TABLE more (x); ANALYZE`},
		{sql: `VACUUM`},
		{sql: `CREATE INDEX by_v ON t (v)`, shape: true},
		{sql: `VACUUM`},
		{sql: `DROP TRIGGER tablerelay_1_delete;` + last + `; VACUUM`, rows: true},
		{sql: `CREATE TRIGGER harmless AFTER INSERT ON t BEGIN SELECT RAISE(ABORT, 'no') WHERE NEW.v < 0; END`},
		{sql: `CREATE TRIGGER quiet AFTER INSERT ON t BEGIN SELECT RAISE(IGNORE); END`, rows: true},
		{sql: `ALTER TABLE t ADD n`, shape: true, rows: true},
		{sql: `CREATE UNIQUE INDEX by_n ON t (n)`, shape: true, rows: true},
	})
	w.logs(`INSERT INTO t VALUES (1, 0, 'x')`, "1")
	w.logs(`REPLACE INTO t VALUES (2, 0, 'x')`, "1 2")

	s := w.after(`CREATE TABLE new_t (id integer PRIMARY KEY); INSERT INTO new_t SELECT id FROM t;
		DROP TABLE t; ALTER TABLE new_t RENAME TO t`)
	require.True(t, s.Rows)
	require.Equal(t, "t", w.table.Name.Name)
	w.table = w.add()
	require.Equal(t, 1, w.table.Lane)
	w.logs(`INSERT INTO t VALUES (3)`, "3")
}
