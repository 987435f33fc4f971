package cases

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

func TestIndexReadingOverNullsAndRuns(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, story{
		schema: `CREATE TABLE runs (id integer PRIMARY KEY, v integer); CREATE INDEX runs_v ON runs (v);
			CREATE TABLE keyless (id integer, v integer); CREATE INDEX keyless_v ON keyless (v DESC)`,
		rows: `INSERT INTO runs SELECT n, CASE WHEN n % 3 = 0 THEN NULL WHEN n % 10 = 1 THEN n ELSE 7 END FROM ` + series(300) + `;
			INSERT INTO keyless SELECT id % 5, v FROM runs; ANALYZE`,
		changes: []string{`UPDATE runs SET v = NULL WHERE v = 7; DELETE FROM keyless WHERE id = 1`},
		config:  replication.Config{ReadingType: accessplan.Index("v"), ChunkRows: 40},
		check: func(t *testing.T, _ *dbtest.DB, r *replication.Replicator) {
			if s := statusOf(t, r, "runs"); s.State == replication.Loaded {
				assert.GreaterOrEqual(t, s.TotalChunks, 7)
			}
		},
	}.tell)
}

func TestHolesAndStaleStatisticsLoseNoRow(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		config := replication.Config{ChunkRows: 400, PerTable: replication.PerTable{}}
		for name, reading := range readingTypes {
			for _, statistics := range []string{"stale", "absent"} {
				table := strings.ReplaceAll(name, "-", "_") + "_" + statistics
				config.PerTable[table] = replication.TableConfig{ReadingType: reading}
				source.Exec(t, "CREATE TABLE "+table+" (id integer PRIMARY KEY); INSERT INTO "+table+" VALUES (0)")
				if statistics == "stale" {
					source.Exec(t, "ANALYZE "+table)
				}
				source.Exec(t, "INSERT INTO "+table+" SELECT n FROM "+series(2500))
				source.Exec(t, "DELETE FROM "+table+" WHERE id BETWEEN 501 AND 2000")
				if source.Dialect == engine.Postgres && statistics == "stale" {
					source.Exec(t, "VACUUM "+table)
				}
			}
		}
		if source.Dialect == engine.SQLite {
			source.Exec(t, "VACUUM")
		}
		for _, m := range modes {
			require.NoError(t, m.run(between(t, source, target, config), bounded(t)))
			dbtest.RequireEqual(t, source, target)
			target = dbtest.New(t, target.Dialect)
		}
	})
}

func TestCompositeKeyWithOneHugeGroupGivesEvenChunks(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		const rows, chunkRows = 2000, 200
		source.Exec(t, `CREATE TABLE lines (a integer, b integer, PRIMARY KEY (a, b));
			INSERT INTO lines SELECT CASE WHEN n % 100 = 0 THEN n ELSE 777 END, n FROM `+series(rows)+`; ANALYZE`)
		for _, m := range modes {
			var loaded, largest int64
			require.NoError(t, m.run(between(t, source, target, replication.Config{
				ReadingType: accessplan.Index(), ChunkRows: chunkRows, Limits: replication.Limits{Workers: 1},
				Progress: func(p replication.Progress) { loaded, largest = p.Rows, max(largest, p.Rows-loaded) },
			}), bounded(t)))
			assert.InDelta(t, chunkRows, largest, chunkRows/2)
			dbtest.RequireEqual(t, source, target)
			target = dbtest.New(t, target.Dialect)
		}
	})
}

func TestEveryKindOfKeyGivesEachRowOnce(t *testing.T) {
	t.Parallel()
	const letters, extremes = `('a'), ('B'), ('c'), ('D'), ('')`, `(-9223372036854775808), (-1), (0), (9223372036854775807)`
	type key struct{ typ, values, options string }
	keys := map[engine.Dialect][]key{
		engine.Postgres: {
			{typ: `text COLLATE blind`, values: letters},
			{typ: `text COLLATE "en-x-icu"`, values: letters},
			{typ: `size`, values: `('small'), ('medium'), ('large')`},
			{typ: `uuid`, values: `('00000000-0000-0000-0000-000000000000'), ('80000000-0000-0000-0000-00000000000a'), ('ffffffff-ffff-ffff-ffff-ffffffffffff')`},
			{typ: `bytea`, values: `(''), ('\x00'), ('\x0000'), ('\x5c27'), ('\xff')`},
			{typ: `bigint`, values: extremes},
			{typ: `float8`, values: `('NaN'), ('-Infinity'), (0.1), (0.30000000000000004)`},
		},
		engine.SQLite: {
			{typ: `TEXT COLLATE NOCASE`, values: letters},
			{typ: `TEXT COLLATE NOCASE`, values: letters, options: "WITHOUT ROWID"},
			{typ: `BLOB`, values: `(x''), (x'00'), (x'0000'), (x'5c27'), (x'ff')`, options: "WITHOUT ROWID"},
			{typ: `INTEGER`, values: extremes},
			{typ: `TEXT`, values: `(NULL), (NULL), ('a'), ('b'), (NULL)`},
		},
	}
	for _, name := range []string{"range-scan", "index"} {
		parallel(t, name, func(t *testing.T) {
			dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
				s := story{config: replication.Config{ReadingType: readingTypes[name], ChunkRows: 1}, changes: make([]string, 2)}
				if source.Dialect == engine.Postgres {
					if source.Int(t, `SELECT count(*) FROM pg_collation WHERE collname = 'en-x-icu'`) == 0 {
						t.Skip("the server has no ICU")
					}
					s.schema = `CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
						CREATE TYPE size AS ENUM ('small', 'medium', 'large');`
				}
				for i, k := range keys[source.Dialect] {
					s.schema += fmt.Sprintf("CREATE TABLE t%d (k %s PRIMARY KEY, v integer DEFAULT 1) %s;", i, k.typ, k.options)
					s.rows += fmt.Sprintf("INSERT INTO t%d (k) VALUES %s; ANALYZE t%[1]d;", i, k.values)
					s.changes[0] += fmt.Sprintf("UPDATE t%d SET v = 2;", i)
					s.changes[1] += fmt.Sprintf("DELETE FROM t%d WHERE k IN (SELECT k FROM t%[1]d ORDER BY k DESC LIMIT 2);", i)
				}
				s.changes = append(s.changes, "UPDATE t0 SET k = upper(k)")
				s.tell(t, source, target)
			})
		})
	}
}

func TestKeysThatTheTargetTakesForOneAreAnError(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
			tables := map[string]string{"plain": `(k text COLLATE NOCASE PRIMARY KEY)`, "replacing": `(k text COLLATE NOCASE PRIMARY KEY ON CONFLICT REPLACE)`}
			if target.Dialect == engine.Postgres {
				target.Exec(t, `CREATE EXTENSION citext`)
				tables = map[string]string{
					"plain": `(k citext PRIMARY KEY)`, "deferring": `(k citext PRIMARY KEY DEFERRABLE)`,
					"postponing": `(k citext PRIMARY KEY DEFERRABLE INITIALLY DEFERRED)`,
					"excluding":  `(k text PRIMARY KEY, EXCLUDE (lower(k) WITH =) DEFERRABLE)`,
				}
			}
			for name, definition := range tables {
				source.Exec(t, "CREATE TABLE "+name+" (k text NOT NULL PRIMARY KEY); INSERT INTO "+name+" VALUES ('ab')")
				target.Exec(t, "CREATE TABLE "+name+definition)
			}
			r := between(t, source, target, replication.Config{})
			if m.captures {
				require.NoError(t, r.Once(bounded(t)))
			}
			for name := range tables {
				source.Exec(t, "INSERT INTO "+name+" VALUES ('AB')")
			}
			require.Error(t, m.run(r, bounded(t)))
			for name := range tables {
				assert.Equal(t, replication.Failed, statusOf(t, r, name).State, name)
				assert.NotContains(t, target.Strings(t, "SELECT CAST(k AS text) FROM "+name), "AB", name)
			}
		})
	})
}

func TestSQLiteTablesWithoutAUsualRowID(t *testing.T) {
	t.Parallel()
	for name, reading := range readingTypes {
		parallel(t, name, func(t *testing.T) {
			fromEngine(t, engine.SQLite, story{
				schema: `CREATE TABLE clustered (a TEXT, b INTEGER, v, PRIMARY KEY (a, b DESC)) WITHOUT ROWID;
					CREATE TABLE shadowed (rowid INTEGER, k TEXT PRIMARY KEY);
					CREATE TABLE hidden (rowid INTEGER, _rowid_ INTEGER, oid INTEGER);
					CREATE TABLE nullable (a INTEGER, b INTEGER, v INTEGER, PRIMARY KEY (a, b))`,
				rows: `INSERT INTO clustered SELECT n % 2, n, n FROM ` + series(30) + `;
					INSERT INTO shadowed SELECT nullif(b % 3, 0), b FROM clustered;
					INSERT INTO hidden SELECT b % 2, NULL, 1 FROM clustered;
					INSERT INTO nullable SELECT b % 2, CASE WHEN b % 3 > 0 THEN b END, b FROM clustered`,
				changes: []string{`UPDATE clustered SET b = -b WHERE b < 9; UPDATE shadowed SET rowid = 5 WHERE rowid = 1;
					DELETE FROM hidden WHERE rowid = 0; DELETE FROM nullable WHERE v = 6; UPDATE nullable SET b = NULL WHERE v = 7`},
				config: replication.Config{ReadingType: reading, ChunkRows: 7},
			}.tell)
		})
	}
}

func TestKeyMovedIntoAFinishedChunk(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
			makeOrders(t, source, 100)
			move := onCall(3, func() {
				source.Exec(t, `UPDATE orders SET id = -1 WHERE id = 99; UPDATE orders SET id = 1000 WHERE id = 2`)
			})
			require.NoError(t, m.run(between(t, source, target, replication.Config{
				ReadingType: accessplan.Index(), ChunkRows: 25, Limits: replication.Limits{Workers: 1, Throttle: move},
			}), bounded(t)))

			want := []string{"2", "99"} // a load is of one snapshot
			if m.captures {
				want = []string{"-1", "1000"}
			}
			assert.Equal(t, want, target.Strings(t, `SELECT id FROM orders WHERE amount IN (20, 990) ORDER BY id`))
			assert.EqualValues(t, 100, target.Int(t, `SELECT count(*) FROM orders`))
		})
	})
}

func TestRowsSwapAUniqueValue(t *testing.T) {
	t.Parallel()
	const swap = `BEGIN; UPDATE seats SET seat = -seat; UPDATE seats SET seat = 101 + seat; COMMIT`
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		source.Exec(t, `CREATE TABLE seats (id integer PRIMARY KEY, seat integer NOT NULL UNIQUE); INSERT INTO seats SELECT n, n FROM `+series(100))
		r := between(t, source, target, replication.Config{
			ReadingType: accessplan.Index(), ChunkRows: 25,
			Limits: replication.Limits{Workers: 1, Throttle: onCall(3, func() { source.Exec(t, swap) })},
		})
		for _, first := range []int64{100, 1} { // during the load, and after it
			require.NoError(t, r.Once(bounded(t)))
			dbtest.RequireEqual(t, source, target)
			assert.Equal(t, first, target.Int(t, `SELECT seat FROM seats WHERE id = 1`))
			source.Exec(t, swap)
		}
	})
}

func TestIndexReadingOfAKeyWithoutAnIndex(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	source.Exec(t, `CREATE TABLE sales (id integer NOT NULL, year integer) PARTITION BY LIST (year);
		CREATE TABLE sales_old PARTITION OF sales (PRIMARY KEY (id)) FOR VALUES IN (2020);
		INSERT INTO sales SELECT n, 2020 FROM `+series(600))
	for column, message := range map[string]string{"year": "no whole B-tree index", "yeer": `did you mean "year"`} {
		r := between(t, source, target, replication.Config{ReadingType: accessplan.Index(column)})
		_, err := r.Check(bounded(t))
		assert.ErrorContains(t, err, message)
		assert.ErrorContains(t, r.Load(bounded(t)), message)
	}
	assert.Empty(t, ownObjects(t, target))
	finish(t, loading, source, target, replication.Config{ReadingType: accessplan.Index(), ChunkRows: 200})
}

func TestSQLiteGetsTheRowsOfAShuffledTableInKeyOrder(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, testKeyOrder)
}

func testKeyOrder(t *testing.T, source *dbtest.DB) {
	target := dbtest.SQLite(t)
	source.Exec(t, `CREATE TABLE things (k text PRIMARY KEY, n integer);
		INSERT INTO things SELECT CAST(1000 + n * 1237 % 3001 AS text), n FROM `+series(3000)+`; ANALYZE things`)
	// With several workers, a chunk may now and then overtake the one before it.
	config := replication.Config{ChunkRows: 1000, Limits: replication.Limits{Workers: 1}}
	require.NoError(t, between(t, source, target, config).Load(bounded(t)))
	dbtest.RequireEqual(t, source, target)
	require.Zero(t, target.Int(t, `SELECT count(*) FROM things a JOIN things b ON b.rowid = a.rowid + 1 WHERE b.k < a.k`))
}
