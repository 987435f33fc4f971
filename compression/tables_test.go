package compression_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
)

// tableCase is a table t, and either its rows after compression or the error that leaves it as it was.
type tableCase struct {
	name    string
	only    engine.Dialect
	columns string // of t, unless schema creates it
	schema  string
	rows    string // in which @ is an old timestamp
	change  func(*compression.Config)
	read    string // by default d and k
	want    []string
	fails   string
}

const (
	pg, lite = engine.Postgres, engine.SQLite
	plain    = "d text, k integer, at timestamp"
)

func fire(c *compression.Config)    { c.FireTriggers = true }
func seconds(c *compression.Config) { c.TimeUnit = time.Second }

func pgTrigger(when, body string) string {
	return `CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ` + body + `; END $$;
		CREATE TRIGGER mine ` + when + ` ON t FOR EACH ROW EXECUTE FUNCTION f()`
}

var sumCases = []tableCase{
	{name: "largest integers", columns: "d text, k bigint, at timestamp",
		rows: "('a', 9223372036854775806, @), ('a', 1, @)", want: []string{"a|9223372036854775807"}},
	{name: "integer overflow", columns: "d text, k bigint, at timestamp",
		rows: "('a', 9223372036854775807, @), ('a', 1, @)", fails: "out of range|overflows"},
	{name: "decimal overflow", columns: "d text, k numeric(4,2), at timestamp",
		rows: "('a', 99.99, @), ('a', 0.01, @)", fails: "overflow"},
	{name: "floats", columns: "d text, k double precision, at timestamp",
		rows: "('a', 0.1, @), ('a', 0.2, @), ('z', 0.1, @), ('z', 0.2, @), ('z', -0.3, @)", want: []string{"a|0.3"}},
	{name: "floats that would round", columns: "d text, k double precision, at timestamp",
		rows: "('a', 1e20, @), ('a', 0.5, @)", fails: "totals would change"},
	{name: "null figures", columns: plain, rows: "('a', NULL, @), ('a', 2, @), ('n', NULL, @)",
		change: func(c *compression.Config) { c.KeepZeros = true }, want: []string{"a|2", "n|NULL"}},
	{name: "long decimals", only: pg, columns: "d text, k numeric, at timestamp",
		rows: "('a', 12345678901234567890.10, @), ('a', 0.20, @)", want: []string{"a|12345678901234567890.30"}},
	{name: "decimals as text", only: lite, columns: "d text, k text, at timestamp",
		rows: "('a', '12345678901234567890.10', @), ('a', '0.20', @)", want: []string{"a|12345678901234567890.30"}},
	{name: "text that is no number", only: lite, columns: plain, rows: "('a', 1, @), ('a', '1,5', @)",
		fails: `column k: "1,5" is not a number`},
	{name: "text figure", only: pg, columns: "d text, k text, at timestamp", rows: "('a', '1', @)", fails: "not a number"},
	{name: "money", only: pg, columns: "d money, k money, at timestamp", rows: "(1, 1.10, @), (1, 2, @)",
		read: "d::numeric, k::numeric", want: []string{"1.00|3.10"}},
}

var dimensionCases = []tableCase{
	{name: "equal numbers", only: pg, columns: "d numeric, k integer, at timestamp",
		rows: "(1.0, 1, @), (1.00, 2, @)", read: "d::integer, k", want: []string{"1|3"}},
	{name: "case-blind text", only: lite, columns: "d text COLLATE NOCASE, k integer, at timestamp",
		rows: "('a', 1, @), ('b', 5, @), ('A', 2, @)", read: "lower(d), k", want: []string{"a|3", "b|5"}},
	{name: "classes", only: lite, columns: "d, k integer, at timestamp",
		rows: "(1, 1, @), ('1', 2, @), (x'31', 4, @), (1.0, 8, @), ('1', 16, @)", read: "k", want: []string{"9", "18", "4"}},
	{name: "empty is not null", columns: plain, rows: "('', 1, @), (NULL, 2, @), ('', 4, @), (NULL, 8, @)",
		want: []string{"|5", "NULL|10"}},
	{name: "odd names", columns: `"a ""{d}"" $1;" text, k integer, at timestamp, "select" text`,
		rows: "('a', 1, @, 'x'), ('a', 2, @, 'y')", read: `k, "select"`, want: []string{`3|it's {k} \ $1`},
		change: func(c *compression.Config) {
			c.Dimensions, c.Audit = []string{`a "{d}" $1;`}, map[string]any{"select": `it's {k} \ $1`}
		}},
	{name: "audit types", only: pg, columns: plain + ", j json, n integer, b boolean, x bytea",
		rows: "('a', 1, @, '[1]', 1, true, 'x')", read: "j::text, n, b::text, x::text", want: []string{`{}|NULL|false|\x00`},
		change: func(c *compression.Config) { c.Audit = map[string]any{"j": "{}", "n": nil, "b": false, "x": []byte{0}} }},
	{name: "audit value too long", only: pg, columns: plain + ", u varchar(3)", rows: "('a', 1, @, 'x')", fails: "too long",
		change: func(c *compression.Config) { c.Audit = map[string]any{"u": "folded"} }},
}

var timeCases = []tableCase{
	{name: "forms of text", only: lite, columns: plain, want: []string{"a|63", "a|100", "a|200"},
		rows: `('a', 1, '2023-12-31'), ('a', 2, '2023-12-31T23:59:59.9999Z'), ('a', 4, '2023-12-31 23:59'),
			('a', 8, '2024-01-01T00:30:00+01:00'), ('a', 16, '2024-01-01 00:30:00.5 +0100 CET m=+0.1'),
			('a', 32, '2023-06-01 00:00:00+00'), ('a', 100, '2023-12-31 23:30:00-01:00'), ('a', 200, '2024-01-01')`},
	{name: "unreadable text", only: lite, columns: plain, rows: "('a', 1, @), ('a', 1, @), ('a', 2, '01/02/2023')",
		fails: "column at: .* neither"},
	{name: "numbers without a unit", columns: "d text, k integer, at bigint", rows: "('a', 1, 1704067199)",
		fails: "set Config.TimeUnit"},
	{name: "seconds", columns: "d text, k integer, at bigint", change: seconds,
		rows: "('a', 1, 1704067199), ('a', 2, 0), ('a', 4, 1704067200)", want: []string{"a|3", "a|4"}},
	{name: "milliseconds", columns: "d text, k integer, at bigint",
		change: func(c *compression.Config) { c.TimeUnit = time.Millisecond },
		rows:   "('a', 1, 1704067199999), ('a', 2, 0), ('a', 4, 1704067200000)", want: []string{"a|3", "a|4"}},
	{name: "numbers beside text", only: lite, columns: plain, change: seconds,
		rows: "('a', 1, 1704067199.5), ('a', 2, @), ('a', 4, 1704067200)", want: []string{"a|3", "a|4"}},
	{name: "local time", columns: plain, change: func(c *compression.Config) { c.Location = time.FixedZone("", 3600) },
		rows: "('a', 1, @), ('a', 2, '2024-01-01 00:59:00'), ('a', 4, '2024-01-01 01:00:00')", want: []string{"a|3", "a|4"}},
	{name: "dates", columns: "d text, k integer, at date",
		change: func(c *compression.Config) { c.Cutoff = cutoff.Add(time.Hour) },
		rows:   "('a', 1, '2023-12-31'), ('a', 2, '2023-12-30'), ('a', 4, '2024-01-01')", want: []string{"a|3", "a|4"}},
	{name: "timestamp as a dimension", columns: plain, rows: "('a', 1, @), ('a', 2, @), ('a', 4, '2020-01-01')",
		change: func(c *compression.Config) { c.Dimensions = []string{"d", "at"} }, want: []string{"a|3", "a|4"}},
}

var schemaCases = []tableCase{
	{name: "unique index and a fixed timestamp", columns: plain + ", u text, UNIQUE (d, at, u)",
		rows:   "('a', 1, @, 'x'), ('a', 2, @, 'y'), ('a', 4, '2000-01-01 00:00:00', '-')",
		change: func(c *compression.Config) { c.Audit = map[string]any{"u": "-", "at": "2000-01-01 00:00:00"} },
		read:   "k, CAST(at AS text)", want: []string{"7|2000-01-01 00:00:00"}},
	{name: "unique audit column", only: pg, columns: plain + ", u text UNIQUE", rows: "('a', 1, @, 'x'), ('b', 2, @, 'y')",
		change: func(c *compression.Config) { c.Audit = map[string]any{"u": "-"} }, fails: "unique"},
	{name: "constraint that replaces", only: lite, columns: plain + ", u text UNIQUE ON CONFLICT REPLACE",
		rows:   "('a', 1, @, 'x'), ('b', 2, '2030-01-01', '-')",
		change: func(c *compression.Config) { c.Audit = map[string]any{"u": "-"} }, fails: "UNIQUE"},
	{name: "without rowid", only: lite,
		schema: "CREATE TABLE t (" + plain + ", u text, PRIMARY KEY (u, d)) WITHOUT ROWID",
		rows:   "('a', 1, @, 'x'), ('a', 2, @, 'y'), ('b''', 4, @, 'x'), ('b''', 8, @, 'z')",
		change: func(c *compression.Config) { c.Audit = map[string]any{"u": "y"} }, want: []string{"a|3", "b'|12"}},
	{name: "autoincrement", only: lite, columns: plain + ", id INTEGER PRIMARY KEY AUTOINCREMENT",
		rows: "('a', 1, @, 1), ('a', 2, @, 2)", change: func(c *compression.Config) { c.Surrogate = "id" },
		read: "k, id > 2", want: []string{"3|1"}},
	{name: "generated columns", read: "g, h", want: []string{"A|6"}, rows: "('a', 1, @), ('a', 2, @)",
		columns: plain + ", g text GENERATED ALWAYS AS (upper(d)) STORED, h integer GENERATED ALWAYS AS (k * 2) STORED",
		change:  func(c *compression.Config) { c.KeyFigures = []string{"k", "h"} }},
	{name: "generated square, unnamed", columns: square, rows: "('a', 1, @), ('a', 2, @)", fails: "generated from a key figure"},
	{name: "generated square as a figure", columns: square, rows: "('a', 1, @), ('a', 2, @)", fails: "totals would change",
		change: func(c *compression.Config) { c.KeyFigures = []string{"k", "g"} }},
	{name: "generated square as derived", columns: square, rows: "('a', 1, @), ('a', 2, @)", read: "g", want: []string{"9"},
		change: func(c *compression.Config) { c.Derived = []string{"g"} }},
	{name: "referenced", columns: "d text UNIQUE, k integer, at timestamp", rows: "('a', 1, @)",
		schema: "CREATE TABLE child (d text REFERENCES T (d))", fails: "foreign key references its rows, from .*child"},
	{name: "partitions", only: pg, want: []string{"a|7", "b|8", "a|16"},
		schema: `CREATE TABLE t (d text, k integer, at timestamptz) PARTITION BY RANGE (at);
			CREATE TABLE t1 PARTITION OF t FOR VALUES FROM ('2020-01-01') TO ('2023-01-01');
			CREATE TABLE t2 PARTITION OF t FOR VALUES FROM ('2023-01-01') TO ('2030-01-01')`,
		rows: "('b', 8, '2021-01-01'), ('a', 1, '2021-01-01'), ('a', 2, @), ('a', 4, @), ('a', 16, '2025-01-01')"},
	{name: "inheritance child", only: pg, columns: plain, rows: "('a', 1, @), ('a', 2, @)", want: []string{"a|3", "a|4"},
		schema: "CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES ('a', 4, '2020-01-01')"},
}

const square = plain + ", g integer GENERATED ALWAYS AS (k * k) STORED"

const two = "('a', 1, @), ('a', 2, @)"

var triggerCases = []tableCase{
	{name: "refused", only: pg, columns: plain, rows: two, schema: pgTrigger("AFTER DELETE", "RETURN NULL"), fails: "mine .*FireTriggers"},
	{name: "allowed", only: pg, columns: plain, rows: two, schema: pgTrigger("AFTER DELETE", "RETURN NULL"), change: fire,
		want: []string{"a|3"}},
	{name: "on update", only: pg, columns: plain, rows: two, schema: pgTrigger("AFTER UPDATE", "RETURN NULL"), want: []string{"a|3"}},
	{name: "alters", only: pg, columns: plain, rows: two, change: fire, fails: "totals would change",
		schema: pgTrigger("BEFORE INSERT", "NEW.k := least(NEW.k, 2); RETURN NEW")},
	{name: "writes", only: pg, columns: plain, rows: two, change: fire, fails: "writes to the table itself",
		schema: pgTrigger("AFTER DELETE", "INSERT INTO public.t VALUES (OLD.d, -OLD.k, now()); RETURN NULL")},
	{name: "rule", only: pg, columns: plain, rows: two, change: fire, fails: "the rules keep would",
		schema: "CREATE RULE keep AS ON DELETE TO t DO INSTEAD UPDATE t SET d = d WHERE k = OLD.k RETURNING t.*"},
	{name: "refused", only: lite, columns: plain, rows: two, fails: "mine .*FireTriggers",
		schema: "CREATE TRIGGER mine AFTER DELETE ON t BEGIN SELECT 1; END"},
	{name: "allowed", only: lite, columns: plain, rows: two, change: fire, want: []string{"a|3"},
		schema: "CREATE TABLE log (k); CREATE TRIGGER mine AFTER DELETE ON t BEGIN INSERT INTO log VALUES (OLD.k); END"},
	{name: "on update", only: lite, columns: plain, rows: two, want: []string{"a|3"},
		schema: "CREATE TRIGGER mine AFTER UPDATE ON t BEGIN DELETE FROM t; END"},
	{name: "keeps a row", only: lite, columns: plain, rows: two, change: fire, fails: "totals would change",
		schema: "CREATE TRIGGER mine BEFORE DELETE ON t WHEN OLD.k = 1 BEGIN SELECT RAISE(IGNORE); END"},
	{name: "writes", only: lite, columns: plain, rows: two, change: fire, fails: "writes to the table itself",
		schema: "CREATE TRIGGER mine AFTER DELETE ON t BEGIN INSERT INTO t VALUES (OLD.d, -OLD.k, datetime()); END"},
}

func TestSums(t *testing.T)       { runCases(t, sumCases) }
func TestDimensions(t *testing.T) { runCases(t, dimensionCases) }
func TestTimestamps(t *testing.T) { runCases(t, timeCases) }
func TestSchemas(t *testing.T)    { runCases(t, schemaCases) }
func TestTriggers(t *testing.T)   { runCases(t, triggerCases) }

func runCases(t *testing.T, cases []tableCase) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		for _, c := range cases {
			if c.only == "" || c.only == db.Dialect {
				t.Run(c.name, func(t *testing.T) { c.check(t, db) })
			}
		}
	})
}

// check compresses the table in one slice and in the smallest, and restores it each time.
func (c tableCase) check(t *testing.T, db *dbtest.DB) {
	db.Exec(t, pick(db, "DROP SCHEMA IF EXISTS public, tablerelay CASCADE; CREATE SCHEMA public",
		"DROP TABLE IF EXISTS child; DROP TABLE IF EXISTS t"))
	if c.columns != "" {
		db.Exec(t, "CREATE TABLE t ("+c.columns+")")
	}
	if c.schema != "" {
		db.Exec(t, c.schema)
	}
	db.Exec(t, "INSERT INTO t VALUES "+strings.ReplaceAll(c.rows, "@", "'2023-05-06 07:08:09'"))
	whole := pick(db, "SELECT t::text FROM t", fmt.Sprintf("SELECT %s FROM t",
		db.Strings(t, pick(db, "SELECT 1", `SELECT group_concat(format('quote("%w")', name)) FROM pragma_table_info('t')`))[0]))
	original := db.Strings(t, whole)
	config := small()
	if c.change != nil {
		c.change(&config)
	}
	if c.fails != "" {
		err := runError(t, db, config)
		require.Error(t, err)
		assert.Regexp(t, c.fails, err.Error())
		assert.ElementsMatch(t, original, db.Strings(t, whole))
		return
	}
	if c.read == "" {
		c.read = "d, CAST(k AS text)"
	}
	for _, config.SliceRows = range []int{0, 1} {
		predicted, err := compressor(t, db.Engine, config).DryRun(t.Context())
		require.NoError(t, err)
		assert.Equal(t, predicted.After.Rows, run(t, db, config).After.Rows)
		assert.ElementsMatch(t, c.want, db.Strings(t, "SELECT "+c.read+" FROM t"))
		assert.Zero(t, run(t, db, config).Removed)
		restore(t, db, "t")
		assert.ElementsMatch(t, original, db.Strings(t, whole))
	}
}

func TestRestoreFindsRowsThatVacuumMoved(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, "CREATE TABLE t ("+plain+")")
		db.Exec(t, `INSERT INTO t VALUES ('a', 1, '2020-01-01'), ('b', 1, '2020-01-01'), ('a', 1, '2020-01-01'),
			('b', 2, '2020-01-01'), ('a', 2, '2020-01-01'), ('c', 9, '2030-01-01')`)
		original, config := db.Strings(t, "SELECT d, k FROM t"), small()
		config.SliceRows = 2
		run(t, db, config)
		db.Exec(t, "INSERT INTO t VALUES ('a', 4, '2020-01-01')") // the twin of a folded row
		db.Exec(t, pick(db, "VACUUM FULL t", "VACUUM"))
		restore(t, db, "t")
		assert.ElementsMatch(t, append(original, "a|4"), db.Strings(t, "SELECT d, k FROM t"))
	})
}
