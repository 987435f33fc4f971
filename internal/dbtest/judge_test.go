package dbtest_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestJudgeCountsRows(t *testing.T) {
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		require.ErrorContains(t, dbtest.Compare(t.Context(), source, target), "no tables")
		source.Exec(t, `CREATE TABLE "a ""T" (a text, b text); INSERT INTO "a ""T" VALUES ('x', ''), ('x', ''), ('y', 'z')`)
		require.ErrorContains(t, dbtest.Compare(t.Context(), source, target, "other"), "the source has no table")
		require.ErrorContains(t, dbtest.Compare(t.Context(), source, target), "the target has no table")
		target.Exec(t, `CREATE TABLE "a ""T" (extra int, b text)`)
		require.ErrorContains(t, dbtest.Compare(t.Context(), source, target), "t.a")
		target.Exec(t, `ALTER TABLE "a ""T" ADD a text`)

		fill := func(rows string) { target.Exec(t, `DELETE FROM "a ""T"; INSERT INTO "a ""T" (a, b) VALUES `+rows) }
		fill(`('y', 'z'), ('x', ''), ('x', '')`)
		dbtest.RequireEqual(t, source, target, `a "T`)
		for _, rows := range []string{
			`('x', ''), ('y', 'z')`,
			`('x', ''), ('y', 'z'), ('y', 'z')`,
			`('x', ''), ('x', ''), ('x', ''), ('y', 'z')`,
			`('x', ''), ('x', NULL), ('y', 'z')`,
			`('x', ''), ('x', ''), ('yz', '')`,
		} {
			fill(rows)
			assert.ErrorIs(t, dbtest.Compare(t.Context(), source, target), dbtest.ErrDiffer, rows)
		}
		assert.ErrorContains(t, dbtest.Compare(t.Context(), source, target), `target: text:"yz" text:""`)

		dbtest.RequireEqualQueries(t, source, `SELECT count(*), sum(1.5) FROM "a ""T"`, target, "SELECT 3, 4.5")
		assert.ErrorIs(t, dbtest.CompareQueries(t.Context(), source, "SELECT 1", target, "SELECT 2"), dbtest.ErrDiffer)
		assert.ErrorIs(t, dbtest.CompareQueries(t.Context(), source, "SELECT 1", target, "SELECT 1, 1"), dbtest.ErrDiffer)
	})
}

func TestJudgeComparesValues(t *testing.T) {
	const pg, lite = engine.Postgres, engine.SQLite
	type values []string
	cases := []struct {
		from, to                    engine.Dialect
		sourceType, value, copyType string
		right, wrong                values
	}{
		{pg, pg, "numeric", "1.0", "numeric", values{"1.0"}, values{"1.00"}},
		{pg, pg, "float8", "0.3", "float8", values{"0.3"}, values{"0.30000000000000004"}},
		{pg, pg, "json", `'{"a": 1}'`, "json", values{`'{"a": 1}'`}, values{`'{"a":1}'`}},

		{lite, lite, "", "1", "", values{"1"}, values{"1.0", "'1'", "x'31'"}},
		{lite, lite, "", "x''", "", values{"x''"}, values{"''", "NULL"}},
		{lite, lite, "", "'a'||char(0)||'b'", "", values{"'a'||char(0)||'b'"}, values{"'a'", "'a'||char(0)||'c'"}},
		{lite, lite, "DATETIME", "'2024-01-02 03:04'", "DATETIME", values{"'2024-01-02 03:04'"}, values{"'2024-01-02 03:04:00'"}},

		{pg, lite, "bigint", "9007199254740993", "", values{"9007199254740993"}, values{"9007199254740993.0", "'9007199254740993'"}},
		{pg, lite, "boolean", "true", "", values{"1"}, values{"0", "'t'"}},
		{pg, lite, "float8", "'NaN'", "", values{"'NaN'"}, values{"NULL"}},
		{pg, lite, "float8", "'-Infinity'", "", values{"-9e999"}, values{"9e999", "'-Infinity'"}},
		{pg, lite, "real", "0.1", "", values{"0.1", "0.10000000149011612"}, values{"0.100000001", "'0.1'"}},
		{pg, lite, "numeric(15,2)", "12.50", "", values{"12.5"}, values{"'12.50'", "12.51"}},
		{pg, lite, "numeric(16,2)", "12.50", "", values{"'12.50'"}, values{"12.5", "'12.5'"}},
		{pg, lite, "timestamptz", "'2024-01-02 04:04:05.6+01'", "", values{"'2024-01-02 03:04:05.6+00:00'"},
			values{"'2024-01-02 03:04:05.6+00'", "'2024-01-02 03:04:05+00:00'"}},
		{pg, lite, "bytea", "'ab'", "", values{"x'6162'"}, values{"'ab'"}},
		{pg, lite, "text", "'1'", "", values{"'1'"}, values{"1"}},

		{lite, pg, "", "1", "boolean", values{"true"}, values{"false"}},
		{lite, pg, "", "2", "boolean", nil, values{"true"}},
		{lite, pg, "", "2.5", "numeric", values{"2.50"}, values{"2", "2.51"}},
		{lite, pg, "", "2.5", "bigint", nil, values{"2", "3"}},
		{lite, pg, "", "9007199254740993", "float8", nil, values{"9007199254740993"}},
		{lite, pg, "", "7", "text", values{"'7'"}, values{"'7.0'"}},
		{lite, pg, "", "2.5e-7", "text", values{"'0.00000025'"}, values{"'0.0000003'"}},
		{lite, pg, "", "'a-b'", "bytea", values{`'\x612d62'`}, values{`'\x61'`}},
		{lite, pg, "", "'2024-01-02T03:04'", "timestamp", values{"'2024-01-02 03:04'"}, values{"'2024-01-02 03:04:01'"}},
		{lite, pg, "", "'2024-01-02 03:04'", "date", nil, values{"'2024-01-02'"}},
		{lite, pg, "", "'2024-01-02 03:04:05+01:00'", "timestamp", nil, values{"'2024-01-02 03:04:05'"}},
		{lite, pg, "", "'2024-01-02 03:04:05+01:00'", "timestamptz", values{"'2024-01-02 02:04:05Z'"}, values{"'2024-01-02 03:04:05Z'"}},
	}
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		set := func(db *dbtest.DB, typ, value string) {
			db.Exec(t, fmt.Sprintf("DROP TABLE IF EXISTS t; CREATE TABLE t (v %s); INSERT INTO t VALUES (%s)", typ, value))
		}
		for _, c := range cases {
			if c.from != source.Dialect || c.to != target.Dialect {
				continue
			}
			set(source, c.sourceType, c.value)
			for _, value := range c.right {
				set(target, c.copyType, value)
				assert.NoError(t, dbtest.Compare(t.Context(), source, target), "%s as %s", c.value, value)
			}
			for _, value := range c.wrong {
				set(target, c.copyType, value)
				assert.ErrorIs(t, dbtest.Compare(t.Context(), source, target), dbtest.ErrDiffer, "%s as %s", c.value, value)
			}
		}
	})
}

func TestJudgeFollowsSchemasAndTrees(t *testing.T) {
	source, target := dbtest.Postgres(t), dbtest.SQLite(t)
	source.Exec(t, `
		CREATE SCHEMA s; CREATE TABLE s.parent (n int); CREATE TABLE child () INHERITS (s.parent);
		CREATE TABLE parted (n int) PARTITION BY LIST (n); CREATE TABLE leaf PARTITION OF parted DEFAULT;
		INSERT INTO s.parent VALUES (1); INSERT INTO child VALUES (2); INSERT INTO parted VALUES (3)`)
	target.Exec(t, `
		CREATE TABLE s_parent AS SELECT 1 n; CREATE TABLE child AS SELECT 2 n; CREATE TABLE parted AS SELECT 3 n`)
	dbtest.RequireEqual(t, source, target)

	target.Exec(t, "DELETE FROM parted")
	dbtest.RequireEqual(t, source, target, "s.parent", "public.child")
	require.ErrorIs(t, dbtest.Compare(t.Context(), source, target), dbtest.ErrDiffer)
}

func TestHelpers(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, "CREATE TABLE t (n bigint, s text)")
		db.Exec(t, "INSERT INTO t VALUES ($1, $2), (2, NULL)", 1, "a")
		assert.EqualValues(t, 2, db.Int(t, "SELECT count(*) FROM t"))
		assert.Equal(t, []string{"1|a", "2|NULL"}, db.Strings(t, "SELECT * FROM t ORDER BY n"))
		assert.Equal(t, db.Dialect, db.Engine.Dialect())
	})
}
