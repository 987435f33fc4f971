package trigger_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/trigger"
)

func sqliteSession(t *testing.T, schema string) *dbtest.DB {
	db := dbtest.SQLite(t)
	db.SQL.SetMaxOpenConns(1)
	db.Exec(t, `PRAGMA trusted_schema = OFF; PRAGMA synchronous = OFF;`+schema)
	return db
}

func TestReplaceLogsWhatItDisplaces(t *testing.T) {
	const id = `CREATE TABLE t (id INTEGER PRIMARY KEY, `
	for name, c := range map[string]struct{ schema, write, keys string }{
		"second index": {id + `u UNIQUE); INSERT INTO t VALUES (1, 'a')`, `REPLACE INTO t (u) VALUES ('a')`, "1 2"},
		"by update": {
			id + `u UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b')`, `UPDATE OR REPLACE t SET u = 'a' WHERE id = 2`, "1 2",
		},
		"declared policy": {
			id + `u INT UNIQUE ON CONFLICT REPLACE); INSERT INTO t VALUES (1, 5)`, `INSERT INTO t VALUES (2, '5')`, "1 2",
		},
		"index's collation": {
			id + `u); CREATE UNIQUE INDEX i ON t (u COLLATE NOCASE); INSERT INTO t VALUES (1, 'a')`,
			`REPLACE INTO t VALUES (2, 'A')`, "1 2",
		},
		"key spelt otherwise": {
			`CREATE TABLE t (k TEXT COLLATE NOCASE PRIMARY KEY) WITHOUT ROWID; INSERT INTO t VALUES ('a'), ('b')`,
			`REPLACE INTO t VALUES ('A'); UPDATE t SET k = 'B' WHERE k = 'b'`, "a A b B",
		},
		"predicate": {
			id + `u, s); CREATE UNIQUE INDEX i ON t (u) WHERE t.s = "on" -- note
			; INSERT INTO t VALUES (1, 1, 'on'), (2, 1, 'off'), (3, 1, 'off')`,
			`UPDATE OR REPLACE t SET s = 'on' WHERE id = 2`, "1 2",
		},
		"expression": {
			id + `u); CREATE UNIQUE INDEX i ON t (lower(u)); INSERT INTO t VALUES (1, 'a')`, `REPLACE INTO t VALUES (2, 'A')`, "1 2",
		},
		"expression with affinity": {
			id + `u INT); CREATE UNIQUE INDEX i ON t (u = '5'); INSERT INTO t VALUES (1, 5)`, `REPLACE INTO t VALUES (2, 5)`, "1 2",
		},
		"expression that is never evaluated": {
			id + `u CHECK (u <> 'bad'), s); CREATE UNIQUE INDEX i ON t (json_extract(u, '$.a')) WHERE s;
			INSERT INTO t VALUES (1, '{"a":1}', 1)`,
			`INSERT INTO t VALUES (2, 'not json', 0); INSERT OR IGNORE INTO t VALUES (3, 'bad', 1)`, "2",
		},
		"default for NULL": {
			id + `u NOT NULL DEFAULT 'd' UNIQUE); INSERT INTO t (id) VALUES (1)`, `REPLACE INTO t VALUES (2, NULL)`, "1 2",
		},
		"generated": {
			id + `a, b, c AS (b), g AS (a + c) UNIQUE); INSERT INTO t VALUES (1, 1, 2), (2, 5, 1)`,
			`UPDATE OR REPLACE t SET a = 2 WHERE id = 2`, "1 2",
		},
		"hidden rowid": {
			`CREATE TABLE t (k TEXT PRIMARY KEY, rowid); INSERT INTO t (_rowid_, k) VALUES (1, 'a'), (2, 'b'), (3, 'c')`,
			`REPLACE INTO t (oid, k) VALUES (1, 'x'); UPDATE OR REPLACE t SET _rowid_ = 2 WHERE k = 'c'`, "a x b c",
		},
		"rowid alias": {id + `u); INSERT INTO t VALUES (1, 0), (2, 0)`, `UPDATE OR REPLACE t SET rowid = 1 WHERE id = 2`, "1 2"},
		"NULL key":    {`CREATE TABLE t (k TEXT PRIMARY KEY, u UNIQUE); INSERT INTO t VALUES (NULL, 1)`, `REPLACE INTO t VALUES ('a', 1)`, "NULL a"},
		"classes": {
			`CREATE TABLE t (k PRIMARY KEY)`, `INSERT INTO t VALUES (x'00ff'), ('007'), (1.5)`, `\x00ff 007 1.5`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			watch(t, sqliteSession(t, c.schema), "a", "t").logs(c.write, c.keys)
		})
	}
}

func TestUnforeseeableDisplacementMarksTheTable(t *testing.T) {
	t.Parallel()
	db := sqliteSession(t, `
		CREATE TABLE t (id INTEGER PRIMARY KEY, u NOT NULL DEFAULT (abs(-1)) UNIQUE); INSERT INTO t (id) VALUES (1);
		CREATE TABLE new (id INTEGER PRIMARY KEY, g AS (id % 2) UNIQUE); INSERT INTO new VALUES (1), (2)`)
	require.True(t, watch(t, db, "a", "t").after(`REPLACE INTO t VALUES (2, NULL)`).Whole)
	w := watch(t, db, "b", "new")
	require.True(t, w.after(`REPLACE INTO new VALUES (NULL)`).Whole)
	w.logs(`REPLACE INTO new VALUES (4)`, "2 4")
}

// Whatever the statement and its conflict policy, it ends as it does without capture, and each changed row is logged.
func TestRandomWritesAreLogged(t *testing.T) {
	const schema = `CREATE TABLE t (k TEXT COLLATE NOCASE PRIMARY KEY, a INT NOT NULL DEFAULT 1, b, g AS (a || b) UNIQUE);
		CREATE UNIQUE INDEX partial ON t (a) WHERE b > 1; CREATE UNIQUE INDEX computed ON t (upper(b), a % 2)`
	const rows = `SELECT k, a, quote(b) FROM t ORDER BY k`
	for seed, recursive := range []string{"OFF", "ON"} {
		t.Run("recursive_triggers "+recursive, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 1))
			pick := func(choices string) string { all := strings.Fields(choices); return all[random.IntN(len(all))] }
			setup := `PRAGMA recursive_triggers = ` + recursive + `;` + schema
			db, bare := sqliteSession(t, setup), sqliteSession(t, setup)
			w := watch(t, db, "a", "t")
			for range 80 {
				policy := pick(`REPLACE REPLACE REPLACE IGNORE FAIL ABORT`)
				k, a, b, rowid := pick(`'a' 'A' 'b' 'c' 'd' 'e'`), pick(`1 '2' 3 4 NULL`), pick(`1 2 'x' 'X' NULL`), pick(`1 2 3 4 5 6`)
				sql := []string{
					fmt.Sprintf(`INSERT OR %s INTO t VALUES (%s, %s, %s)`, policy, k, a, b),
					fmt.Sprintf(`INSERT OR %s INTO t (rowid, k, a, b) VALUES (%s, %s, %s, %s)`, policy, rowid, k, a, b),
					fmt.Sprintf(`UPDATE OR %s t SET %s WHERE k <= %s`, policy, pick("a="+a+" b="+b+" k="+k+" rowid="+rowid), pick(`'b' 'd'`)),
				}[random.IntN(3)]
				before := db.Strings(t, rows)
				_, want := bare.SQL.ExecContext(t.Context(), sql)
				_, got := db.SQL.ExecContext(t.Context(), sql)
				require.Equal(t, fmt.Sprint(want), fmt.Sprint(got), sql)
				after, s := db.Strings(t, rows), w.next()
				require.Equal(t, bare.Strings(t, rows), after, sql)
				require.False(t, s.Whole && a != "NULL", sql)
				for _, row := range slices.Concat(before, after) {
					if key, _, _ := strings.Cut(row, "|"); !s.Whole && slices.Contains(before, row) != slices.Contains(after, row) {
						require.Contains(t, s.keys, key, sql)
					}
				}
			}
		})
	}
}

func TestSQLiteApplicationIsUndisturbed(t *testing.T) {
	t.Parallel()
	db := sqliteSession(t, `PRAGMA foreign_keys = ON; CREATE TABLE p (id INTEGER PRIMARY KEY); INSERT INTO p VALUES (1);
		CREATE TABLE t (id INTEGER PRIMARY KEY, p REFERENCES p ON DELETE CASCADE, spare)`)
	w := watch(t, db, "a", "t")
	db.Exec(t, `INSERT INTO t VALUES (70, 1, 0)`)
	require.Equal(t, []string{"70|1"}, db.Strings(t, `SELECT last_insert_rowid(), changes()`))
	w.next()
	w.logs(`REPLACE INTO p VALUES (1)`, "70")
	db.Exec(t, `ALTER TABLE t DROP spare; INSERT INTO t VALUES (71, 1)`)
}

func TestColumnThatIsReplacedByItsLikeMarksTheTable(t *testing.T) {
	const rows = `; INSERT INTO t VALUES (1, 'a', 'x'), (2, 'b', 'y'), (3, 'c', 'z')`
	const again = `ALTER TABLE t DROP v; ALTER TABLE t ADD v TEXT`
	const plain, others = `k INTEGER PRIMARY KEY, u TEXT, v TEXT`, `CREATE TABLE other (x, y); ALTER TABLE other DROP y; DROP TABLE other`
	for name, c := range map[string]struct {
		columns, change string
		whole           bool
	}{
		"alone":            {plain, again, true},
		"partly filled":    {plain, again + `; UPDATE t SET v = 'new' WHERE k = 1; INSERT INTO t VALUES (4, 'd', 'w')`, true},
		"two":              {plain, `ALTER TABLE t DROP u; ALTER TABLE t DROP v; ALTER TABLE t ADD u TEXT; ALTER TABLE t ADD v TEXT`, true},
		"by another name":  {plain, `ALTER TABLE t ADD w TEXT; ALTER TABLE t DROP v; ALTER TABLE t RENAME w TO v`, true},
		"shifted":          {plain, `ALTER TABLE t DROP u; ALTER TABLE t RENAME v TO u; ALTER TABLE t ADD v TEXT`, true},
		"no key":           {`k, u TEXT, v TEXT`, again, true},
		"composite key":    {`k, u TEXT, v TEXT, PRIMARY KEY (u, k)`, again + `; UPDATE t SET v = 'new', u = NULL WHERE k = 1`, true},
		"with a default":   {plain + ` DEFAULT 1e3`, again + ` DEFAULT 1e3; UPDATE t SET v = 'new' WHERE k = 1`, true},
		"before a virtual": {plain + `, g AS (k)`, `ALTER TABLE t DROP g;` + again + `; ALTER TABLE t ADD g AS (k)`, true},
		"among creations": {plain, again + `; CREATE TABLE a (x INTEGER PRIMARY KEY AUTOINCREMENT, y UNIQUE, z UNIQUE);
			CREATE VIRTUAL TABLE b USING fts5(x)`, true},

		"another table's":           {plain, others, false},
		"another's, with a default": {plain + ` DEFAULT 'x'`, others, false},
		"another's, beside a write": {`k, u TEXT, v TEXT, PRIMARY KEY (u, k)`, others + `; UPDATE t SET v = NULL WHERE k < 3`, false},
		"another's, beside no rows": {plain, others + `; DELETE FROM t`, false},
		"a vacuum, of a blank":      {plain, `UPDATE t SET v = NULL; VACUUM`, false},
		"creations, beside a blank": {plain, `UPDATE t SET v = NULL; CREATE TABLE a (x); CREATE INDEX i ON a (x); CREATE VIEW b AS SELECT 1`, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := watch(t, sqliteSession(t, `CREATE TABLE t (`+c.columns+`)`+rows), "a", "t")
			s := w.after(c.change)
			require.Zero(t, s.Drift, "the fingerprint shows nothing")
			require.Equal(t, c.whole, s.Whole)
			require.Zero(t, w.next())
		})
	}
}

func TestOurOwnTriggersCastNoDoubtOnOtherTables(t *testing.T) {
	t.Parallel()
	db := sqliteSession(t, `CREATE TABLE t (k INTEGER PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, NULL);
		CREATE TABLE other (k INTEGER PRIMARY KEY, u UNIQUE)`)
	w, other := watch(t, db, "a", "t"), watch(t, db, "b", "other")
	db.Exec(t, `ALTER TABLE other ADD x`)
	other.add()
	require.NoError(t, other.log.Close(t.Context()))
	require.Zero(t, w.next())

	// Nor do they hide anything.
	other = watch(t, db, "b", "other")
	db.Exec(t, `ALTER TABLE t DROP v; ALTER TABLE t ADD v TEXT`)
	require.NoError(t, other.log.Close(t.Context()))
	require.True(t, w.next().Whole)
}

func TestReplacedColumnIsFoundWithoutTheApplicationsCollation(t *testing.T) {
	t.Parallel()
	for _, key := range []string{`k COLLATE BINARY`, `k COLLATE BINARY, n`} {
		db := sqliteSession(t, `CREATE TABLE t (k TEXT COLLATE NOCASE, n, v TEXT COLLATE NOCASE DEFAULT '', PRIMARY KEY (`+key+`));
			INSERT INTO t VALUES ('a', 1, 'x'), ('b', 2, 'y'), ('c', 3, 'y');
			PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = replace(sql, 'NOCASE', 'theirs'); PRAGMA writable_schema = RESET`)
		w := watch(t, db, "a", "t")
		const others = `CREATE TABLE other (x); DROP TABLE other`
		require.False(t, w.after(others).Whole)
		require.True(t, w.after(others+`; UPDATE t SET v = 'z' WHERE n = 1`).Whole, "the unwritten rows have one value")
	}
}

func TestSQLiteKeyLimit(t *testing.T) {
	t.Parallel()
	columns := strings.Join(strings.Split("abcdefghijklmnopq", ""), ", ")
	db := sqliteSession(t, `CREATE TABLE t (`+columns+`, PRIMARY KEY (`+columns+`))`)
	table := describe(t, db, "t")
	require.ErrorContains(t, trigger.Capture{Source: db.Engine}.Check(t.Context(), table), "room for 16")
	w := watch(t, db, "a", "t", table.Key[1:]...)
	w.logs(`INSERT INTO t (q) VALUES (1)`, strings.Repeat("NULL|", 15)+"1")
}
