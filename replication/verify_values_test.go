package replication_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

const verifiedTypes = `CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'so, "so"'); CREATE TYPE pair AS (m mood, s text);
	CREATE DOMAIN positive AS bigint CHECK (VALUE > 0); CREATE DOMAIN day AS date; CREATE DOMAIN flag AS boolean;
	CREATE DOMAIN cost AS numeric; CREATE DOMAIN label AS text; CREATE DOMAIN tag AS uuid;`

// lookalikes are pairs of values that an equality, a hash function or a cast to text could take for one.
var lookalikes = []struct{ typ, a, b string }{
	{"text", `NULL`, `''`}, {"text", `'a'`, `'A'`}, {"text", `'a'`, `'a '`}, {"text", `'NULL'`, `NULL`},
	{"label", `'é'`, `'è'`}, {"citext", `'a'`, `'A'`}, {"bpchar", `'a'`, `'a '`}, {"char(3)", `''`, `NULL`},
	{"varchar(3)", `''`, `NULL`}, {"varchar(3)[]", `'{}'`, `'{""}'`},
	{"numeric", `1.0`, `1.00`}, {"numeric", `1`, `-1`}, {"numeric", `'NaN'`, `'Infinity'`}, {"numeric(15,2)", `0`, `NULL`}, {"cost", `1.0`, `1`},
	{"integer", `0`, `NULL`}, {"bigint", `1`, `4294967296`}, {"bigint", `-1`, `4294967295`}, {"positive", `1`, `4294967296`},
	{"float8", `0`, `'-0'`}, {"float8", `0.3`, `0.30000000000000004`}, {"float8", `'NaN'`, `NULL`}, {"float4", `0.1`, `'Infinity'`},
	{"boolean", `false`, `NULL`}, {"flag", `true`, `false`}, {"bytea", `''`, `NULL`}, {"bytea", `'\x00'`, `'\x0000'`},
	{"date", `'2000-01-01'`, `NULL`}, {"date", `'infinity'`, `'-infinity'`}, {"day", `'0044-03-15 BC'`, `'5874897-12-31'`},
	{"time", `'00:00'`, `'24:00'`}, {"timetz", `'12:00+05:30'`, `'11:30+05'`}, {"interval", `'1 day'`, `'24 hours'`},
	{"timestamp", `'2000-01-01'`, `'2000-01-01 01:11:34.967297'`}, {"timestamptz", `'0044-03-15 12:00+00 BC'`, `'infinity'`},
	{"uuid", `'00000000-0000-0000-0000-000000000000'`, `NULL`}, {"tag", `'00000000-0000-0000-0000-000000000000'`, `NULL`},
	{"json", `'{"a":1}'`, `'{"a": 1}'`}, {"jsonb", `'[1.0]'`, `'[1.00]'`}, {"jsonb", `'null'`, `NULL`},
	{"integer[]", `'{1,2}'`, `'[0:1]={1,2}'`}, {"mood[]", `'{NULL}'`, `'{"so, \"so\""}'`}, {"pair", `'(,)'`, `NULL`},
	{"inet", `'10.0.0.1'`, `'10.0.0.1/8'`}, {"point", `'(0,1)'`, `'(1,0)'`}, {"box", `'(0,0),(1,2)'`, `'(0,0),(2,1)'`},
	{"xml", `'<a/>'`, `'<a></a>'`}, {"money", `1`, `-1`}, {"varbit", `'0'`, `'00'`}, {"tstzrange", `'empty'`, `'[2024-01-02 03:04+02,)'`},
}

// lookalikeRows is SQL that leaves a table with a row for each pair, in which only that pair's column is set: to its
// first value, or else its second.
func lookalikeRows(table string, first bool) string {
	script := fmt.Sprintf("DELETE FROM %s;", table)
	for i, pair := range lookalikes {
		value := pair.b
		if first {
			value = pair.a
		}
		script += fmt.Sprintf("INSERT INTO %s (id, c%d) VALUES (%[2]d, %s);", table, i, value)
	}
	return script
}

func lookalikeColumns() (columns string) {
	for i, pair := range lookalikes {
		columns += fmt.Sprintf(", c%d %s", i, pair.typ)
	}
	return columns
}

func TestVerifyTellsLookalikesApart(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *dbtest.DB{
		"postgres": dbtest.Postgres,
		"latin1": func(t testing.TB) *dbtest.DB {
			return dbtest.Open(t, withParameter(pgtest.URL(t, pgtest.Latin1), "client_encoding=UTF8"))
		},
		"sqlite": dbtest.SQLite,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, target := dbtest.Postgres(t), open(t)
			source.Exec(t, fmt.Sprintf(verifiedTypes+`CREATE TABLE keyed (id int PRIMARY KEY %s); CREATE TABLE bag (LIKE keyed)`, lookalikeColumns()))
			fill := func(first bool) { source.Exec(t, lookalikeRows("keyed", first)+lookalikeRows("bag", first)) }
			fill(false)
			r := between(t, source, target, replication.Config{})
			require.NoError(t, r.Load(bounded(t)))
			var limits replication.Limits
			if target.Dialect == engine.Postgres {
				limits.BytesPerSecond = 1 // the servers hash every type, so no row travels
			}
			requireHealthy(t, between(t, source, target, replication.Config{Limits: limits}))

			var want []string
			for i := range lookalikes {
				want = append(want, fmt.Sprintf("different id=%d c%[1]d", i))
			}
			fill(true)
			report := verify(t, r, repairing)
			bag, all := report.Tables[0], int64(len(want))
			assert.Equal(t, []int64{all, all, 0}, []int64{bag.Missing, bag.Extra, bag.Remaining})
			assert.Equal(t, want, findings(replication.VerifyReport{Tables: report.Tables[1:]}))
			dbtest.RequireEqual(t, source, target)

			// Removing a wrong row by its values must spare the right one that looks like it.
			source.Exec(t, `CREATE TEMP TABLE kept AS TABLE bag;`+lookalikeRows("bag", false)+`INSERT INTO bag TABLE kept; DROP TABLE kept`)
			onlyBag := replication.VerifyOptions{Tables: []string{"bag"}, Repair: true}
			assert.Equal(t, all, verify(t, r, onlyBag).Tables[0].Missing)
			fill(true)
			assert.Equal(t, all, verify(t, r, onlyBag).Tables[0].Extra)
			dbtest.RequireEqual(t, source, target)
		})
	}
}

// Each change comes by itself, since one that is seen has its neighbours compared value by value.
func TestVerifySeesValuesThatMoved(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		for _, db := range []*dbtest.DB{source, target} {
			key := map[*dbtest.DB]string{source: "PRIMARY KEY"}[db]
			db.Exec(t, `CREATE TABLE t (id integer `+key+`, a integer, b integer, x text, y text);
				INSERT INTO t VALUES (1, 1, 2, 'ab', 'c'), (2, 3, NULL, 'd', 'd')`)
		}
		r := between(t, source, target, replication.Config{})
		for change, want := range map[string][]string{
			`UPDATE t SET a = b, b = a WHERE id = 1`:                     {"different id=1 a b"},
			`UPDATE t SET a = b, b = a WHERE id = 2`:                     {"different id=2 a b"},
			`UPDATE t SET x = 'a', y = 'bc' WHERE id = 1`:                {"different id=1 x y"},
			`UPDATE t SET x = 'e', y = 'e' WHERE id = 2`:                 {"different id=2 x y"},
			`UPDATE t SET a = 4 - a`:                                     {"different id=1 a", "different id=2 a"},
			`INSERT INTO t SELECT * FROM t WHERE id = 1`:                 {"extra id=1"},
			`INSERT INTO t SELECT t.* FROM t, t AS twice WHERE t.id = 1`: {"extra id=1 x2"},
			`INSERT INTO t (id) VALUES (NULL)`:                           {"extra id=NULL"},
		} {
			target.Exec(t, change)
			requireRepairs(t, r, want...)
		}
		dbtest.RequireEqual(t, source, target)
	})
}

func TestVerifyKnowsWhatSQLiteValuesBecome(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, target *dbtest.DB) {
		source := dbtest.SQLite(t)
		source.Exec(t, `CREATE TABLE keyed (id INTEGER, halves INTEGER, untyped, b BLOB, nul TEXT, r REAL, n NUMERIC(6,2), yes BOOLEAN,
				at DATETIME, zoned DATETIME, mixed DATETIME, day DATE, clock TIME, u UUID, j JSON, name TEXT COLLATE NOCASE, PRIMARY KEY (id, r, b));
			INSERT INTO keyed VALUES
				(1, 1, 1, 'a-b', 'a' || char(0) || 'b', 9e999, 1.5, 1, '2024-01-02T03:04', '2024-01-02T03:04:05Z', 1704164645, '2024-01-02 00:00:00',
					'03:04', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{ "a" :1}', 'a'),
				(2, 2.5, 'x', 'c', CAST(x'ff' AS TEXT), 0.1 + 0.2, 2, 0, '2024-01-02', '2024-01-02 03:04:05+05:30', '2024-01-02', '2024-01-02',
					'03:04:05.60', NULL, 12, ''),
				(NULL, 9007199254740993, 2.5, '', '', 5e-324, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
			CREATE TABLE bag AS SELECT * FROM keyed`)
		r := between(t, source, target, withRules("keyed", replication.Rules{Columns: []replication.ColumnRule{{Name: "b", Type: "text"}}}))
		require.NoError(t, r.Load(bounded(t)))
		requireHealthy(t, r)

		target.Exec(t, `UPDATE keyed SET name = 'A'; UPDATE bag SET name = 'A'`)
		report := verify(t, r, repairing)
		assert.Equal(t, []int64{3, 3, 3}, []int64{report.Tables[0].Missing, report.Tables[0].Extra, report.Tables[1].Different})
		dbtest.RequireEqual(t, source, target)
	})
}

func TestVerifyAcrossTypes(t *testing.T) {
	t.Parallel()
	type column struct{ from, to, value string }
	// A wider column takes values as the server reads their text, and one that a rule asks for as we encode them.
	wider := []column{
		{"integer", "bigint", `5`}, {"integer", "numeric(12,2)", `5`}, {"bigint", "numeric", `5`}, {"numeric(4,1)", "numeric(8,3)", `1.5`},
		{"numeric(4,2)", "numeric", `1.5`}, {"real", "double precision", `0.1`}, {"varchar(3)", "text", `'a '`},
		{"timestamp(0)", "timestamp", `'2024-01-02 03:04'`},
	}
	others := []column{
		{"char(3)", "text", `'a'`}, {"char(2)", "char(4)", `'a'`}, {"date", "timestamp", `'2024-01-02'`}, {"integer", "double precision", `5`},
		{"boolean", "text", `true`}, {"timestamptz", "text", `'2024-01-02 03:04+02'`}, {"float8", "text", `1e20`}, {"real", "text", `0.1`},
		{"uuid", "text", `'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'`}, {"jsonb", "json", `'{"a":1}'`}, {"json", "jsonb", `'{"a":1}'`},
		{"integer[]", "bigint[]", `'{1}'`}, {"inet", "text", `'10.0.0.1'`}, {"text", "integer", `'7'`},
	}
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	config := replication.Config{PerTable: replication.PerTable{}}
	create := func(table string, byRule bool, columns []column) {
		var from, to, values string
		var rules replication.Rules
		for i, c := range columns {
			name := fmt.Sprint("c", i)
			from, to, values = from+", "+name+" "+c.from, to+", "+name+" "+c.to, values+", "+c.value
			rules.Columns = append(rules.Columns, replication.ColumnRule{Name: name, Type: c.to})
		}
		source.Exec(t, fmt.Sprintf(`CREATE TABLE %s (id int PRIMARY KEY %s); INSERT INTO %[1]s VALUES (1 %[3]s)`, table, from, values))
		if byRule {
			config.PerTable[table] = replication.TableConfig{Rules: rules}
		} else {
			target.Exec(t, fmt.Sprintf(`CREATE TABLE %s (id int PRIMARY KEY %s)`, table, to))
		}
	}
	create("wider_made", false, wider)
	create("wider_asked", true, wider)
	create("others", true, slices.Concat(wider, others))
	r := between(t, source, target, config)
	require.NoError(t, r.Load(bounded(t)))
	requireHealthy(t, r)
	requireHealthy(t, between(t, source, target, replication.Config{Tables: []string{"wider*"}, Limits: replication.Limits{BytesPerSecond: 1}}))

	// A difference has the other columns compared in this process, which must agree.
	target.Exec(t, `UPDATE wider_made SET c0 = 6; UPDATE wider_asked SET c0 = 6; UPDATE others SET c0 = 6`)
	requireRepairs(t, r, "different id=1 c0", "different id=1 c0", "different id=1 c0")
}
