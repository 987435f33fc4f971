package accessplan_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
)

func TestIndexChunksAreEven(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		// Nine keys in ten lie in the first hundredth of the range.
		db.Exec(t, `CREATE TABLE t (id bigint PRIMARY KEY, n integer);
			INSERT INTO t `+series(2000)+`SELECT CASE WHEN i <= 1800 THEN i ELSE (i - 1798) * 1000 END, i FROM s`)
		for filter, chunkRows := range map[string]int64{"": 100, "n % 20 = 0": 10, "n > 1900": 10} {
			for _, planRows := range []int64{0, 4*chunkRows + 1} {
				requireEven(t, requireCover(t, planOf(t, db, "t", accessplan.AccessPlanner{
					ReadingType: accessplan.Index(), Filter: engine.Condition{SQL: filter},
					ChunkRows: chunkRows, PlanRows: planRows,
				})))
			}
		}
	})
}

// requireOneRowEach plans the values of a column at one row a chunk: as a key, and doubled under an index.
func requireOneRowEach(t *testing.T, db *dbtest.DB, declaration, values string) {
	t.Helper()
	name := engine.Quote(`it's a "{table}"; $1`)
	db.Exec(t, `DROP TABLE IF EXISTS t; DROP TABLE IF EXISTS `+name)
	db.Exec(t, `CREATE TABLE `+name+` ("$2 %" `+declaration+` PRIMARY KEY)`+pick(db, "", " WITHOUT ROWID")+`;
		CREATE TABLE t (v `+declaration+`);
		INSERT INTO t VALUES (NULL), `+values+`; INSERT INTO t SELECT v FROM t;
		INSERT INTO `+name+` VALUES `+values+` ON CONFLICT DO NOTHING`)
	check := func(table string, reading accessplan.ReadingType) {
		sizes := requireCover(t, planOf(t, db, table, accessplan.AccessPlanner{ReadingType: reading, ChunkRows: 1}))
		require.Equal(t, slices.Repeat([]int{1}, len(sizes)), sizes, declaration)
	}
	check(name, accessplan.Index())
	check("t", accessplan.Index("v").Temporary())
	db.Exec(t, `CREATE INDEX i ON t (v DESC)`)
	check("t", accessplan.Index("v"))
}

// createCaseBlind makes a collation. On a server built without ICU it is an ordinary one, and the result is false.
func createCaseBlind(t *testing.T, db *dbtest.DB, name string) bool {
	if db.Int(t, `SELECT count(*) FROM pg_collation WHERE collprovider = 'i'`) == 0 {
		db.Exec(t, `CREATE COLLATION `+name+` FROM "C"`)
		return false
	}
	db.Exec(t, `CREATE COLLATION `+name+` (provider = icu, locale = 'und-u-ks-level2', deterministic = false)`)
	return true
}

func TestPostgresBoundariesAreExact(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	hasICU := createCaseBlind(t, db, "blind")
	db.Exec(t, `CREATE SCHEMA "ex t"; CREATE EXTENSION citext SCHEMA "ex t";
		CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy'); CREATE DOMAIN feeling AS mood;
		CREATE DOMAIN mail AS "ex t".citext; CREATE DOMAIN word AS text COLLATE blind;
		CREATE TYPE pair AS (a integer, b text)`)
	const letters = `('a'), ('B'), ('c'), ('D'), ('A'), ('b'), (''), ('\''é')`
	for declaration, values := range map[string]string{
		`text COLLATE "en-x-icu"`: letters,
		`text COLLATE blind`:      letters,
		`"ex t".citext`:           letters,
		`mail`:                    letters,
		`word`:                    letters,
		`varchar(5)`:              letters,
		`char(5)`:                 letters,
		`mood`:                    `('sad'), ('ok'), ('happy')`,
		`feeling`:                 `('sad'), ('ok'), ('happy')`,
		`bigint`:                  `(-9223372036854775808), (9223372036854775807), (0), (9007199254740993)`,
		`real`:                    `(0.1), (0.3), ('NaN'), ('Infinity'), ('-Infinity'), ('1e-45'), ('-0'), (0)`,
		`double precision`:        `(0.1), (0.30000000000000004), (0.3), ('NaN'), ('-Infinity'), ('5e-324')`,
		`numeric`:                 `(1.0), (1.00), ('NaN'), (1e-40), (0)`,
		`uuid`:                    `(gen_random_uuid()), (gen_random_uuid()), (gen_random_uuid())`,
		`bytea`:                   `(''), ('\x00'), ('\x0000'), ('\xff'), ('\x5c27')`,
		`boolean`:                 `(true), (false)`,
		`bit(3)`:                  `('001'), ('010'), ('100')`,
		`timestamptz`:             `('infinity'), ('0044-03-15 BC'), ('2024-01-02 03:04:05.000001+05'), ('12000-01-01')`,
		`interval`:                `('1 day'), ('24 hours'), ('-1 month 2 days'), ('-1 second')`,
		`integer[]`:               `('{}'), ('{NULL}'), ('{1,2}')`,
		`jsonb`:                   `('null'), ('{"a": 1}'), ('1.0'), ('1')`,
		`pair`:                    `('(,)'), ('(1,)'), ('(1,a)'), ('(0,b)')`,
	} {
		t.Run(declaration, func(t *testing.T) {
			if !hasICU && strings.Contains(declaration, "COLLATE") {
				t.Skip("this server was built without ICU")
			}
			requireOneRowEach(t, db, declaration, values)
		})
	}
}

func TestSQLiteBoundariesAreExact(t *testing.T) {
	t.Parallel()
	db := dbtest.SQLite(t)
	const mixed = `(1), (1.0), (2.5), (0.1 + 0.2), ('1'), ('a'), ('A'), ('B'), ('a '), (''), (x''), (x'00'), (x'61'),
		(9223372036854775807), (-9223372036854775808), (9e999), (5e-324), ('2024-01-02T03:04:05Z'),
		(CAST(x'61ff' AS text)), (CAST(x'610062' AS text))`
	for _, declaration := range []string{"", "INT", "REAL", "DATETIME", "TEXT COLLATE NOCASE", "COLLATE RTRIM"} {
		t.Run(declaration, func(t *testing.T) { requireOneRowEach(t, db, declaration, mixed) })
	}
}

// Indexes of random shape over few values, which are often NULL, or equal and spelt differently.
func TestAnyIndexCoversAnyLaterState(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		random := rand.New(rand.NewPCG(1, 2))
		one := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		id := 0
		insert := func(n int, more ...string) {
			var rows []string
			for range n {
				id++
				rows = append(rows, fmt.Sprintf("(%d, %s, %s, %s)", id,
					one("NULL", "'a'", "'A'", "'b'", "'B'"), one(append(more, "NULL", "1", "1.0", "2")...), one("NULL", "1", "2")))
			}
			db.Exec(t, `INSERT INTO t VALUES `+strings.Join(rows, ", "))
		}
		if db.Dialect == engine.Postgres {
			createCaseBlind(t, db, "nocase")
		}
		for range 30 {
			columns := []string{"a", "b", "c"}
			random.Shuffle(3, func(i, j int) { columns[i], columns[j] = columns[j], columns[i] })
			var parts []string
			for _, column := range columns[:1+random.IntN(3)] {
				if column == "a" {
					column += one("", " COLLATE nocase")
				}
				parts = append(parts, column+one("", " DESC")+pick(db, one("", " NULLS FIRST", " NULLS LAST"), ""))
			}
			schema := fmt.Sprintf(`DROP TABLE IF EXISTS t; CREATE TABLE t (id integer %s, a text, b %s, c integer);
				CREATE INDEX i ON t (%s)`, one("", "PRIMARY KEY"), pick(db, "numeric", ""), strings.Join(parts, ", "))
			t.Log(schema)
			db.Exec(t, schema)
			insert(40)
			chunkRows := 1 + random.Int64N(9)
			plan := planOf(t, db, "t", accessplan.AccessPlanner{
				ReadingType: accessplan.Index(columns[0]), ChunkRows: chunkRows, PlanRows: 5 + random.Int64N(50),
				Filter: engine.Condition{SQL: one("", "id % 3 > 0")},
			})
			for i, size := range requireCover(t, plan) {
				require.EqualValues(t, plan.Chunks[i].Rows, size)
				require.LessOrEqual(t, int64(size), chunkRows)
			}
			insert(30, "0", "1.5", "3")
			requireCover(t, plan)
		}
	})
}

func TestRangesAreReadThroughTheIndex(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		n := map[engine.Dialect]int{engine.Postgres: 30_000, engine.SQLite: 1500}[db.Dialect]
		db.Exec(t, `CREATE TABLE t (a integer NOT NULL, b integer NOT NULL, c text, note text, PRIMARY KEY (a, b));
			CREATE INDEX mixed ON t (c DESC, b);
			INSERT INTO t `+series(n)+fmt.Sprintf(`SELECT CASE WHEN i > %d THEN i %% 50 ELSE 7 END, i,
				nullif('v' || (i %% 3), 'v0'), 'a note that takes some room, so that a scan of the table has its price' FROM s;
			ANALYZE`, n*9/10))
		for _, reading := range []accessplan.ReadingType{accessplan.Index(), accessplan.Index("c")} {
			plan := planOf(t, db, "t", accessplan.AccessPlanner{ReadingType: reading, ChunkRows: int64(n / 50)})
			requireEven(t, requireCover(t, plan))
			for _, chunk := range plan.Chunks {
				where, err := chunk.Range.Where.Expand(db.Dialect, func(v engine.Value) string {
					if v.Class() == engine.Text {
						return "'" + v.String() + "'"
					}
					return v.String()
				})
				require.NoError(t, err)
				explain := pick(db, "EXPLAIN (ANALYZE) ", "EXPLAIN QUERY PLAN ")
				explained := strings.Join(db.Strings(t, explain+`SELECT * FROM t WHERE `+where), "\n")
				require.NotRegexp(t, `Seq Scan|SCAN t|Removed by Filter: \d{4}`, explained, where)
			}
		}
	})
}

func TestLongRunsArePlannedInLinearWork(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	const rows = 20_000
	for _, key := range []string{"PRIMARY KEY", ""} {
		db.Exec(t, `DROP TABLE IF EXISTS t; DROP SEQUENCE IF EXISTS seen; CREATE SEQUENCE seen;
			CREATE TABLE t (id integer `+key+`, c integer); CREATE INDEX ON t (c);
			INSERT INTO t `+series(rows)+`SELECT i, nullif(i % 2, 0) FROM s; ANALYZE t`)
		plan := planOf(t, db, "t", accessplan.AccessPlanner{
			ReadingType: accessplan.Index("c"), ChunkRows: 200, Filter: engine.Condition{SQL: "nextval('public.seen') > 0"},
		})
		require.Len(t, plan.Chunks, 100)
		require.Less(t, db.Int(t, `SELECT last_value FROM seen`), int64(8*rows), key)
	}
}

func TestPortableRangesPickTheSameRowsInACopy(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.SQLite(t)
	for db, name := range map[*dbtest.DB]string{source: "t", target: "copy"} {
		db.Exec(t, `CREATE TABLE `+name+` (a integer, b bigint, c text UNIQUE, PRIMARY KEY (a, b));
			INSERT INTO `+name+` `+series(100)+`SELECT i % 3, -i, 'v' || i FROM s`)
	}
	plan := planOf(t, source, "t", accessplan.AccessPlanner{ReadingType: accessplan.Index(), ChunkRows: 10})
	require.Equal(t, []string{"a", "b"}, plan.Chunks[0].Range.Portable)
	sizes := requireCover(t, plan)
	plan.Table, plan.Planner.Source = describe(t, target, "copy"), target.Engine
	require.Equal(t, sizes, requireCover(t, plan))

	plan = planOf(t, source, "t", accessplan.AccessPlanner{ReadingType: accessplan.Index("c"), ChunkRows: 10})
	require.Empty(t, plan.Chunks[0].Range.Portable)
}

func TestSlowFilterIsWalkedInShortSteps(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	orders(t, db, 200)
	// Only the first statement to ask is slow.
	db.Exec(t, `CREATE SEQUENCE calls; CREATE FUNCTION keep(id integer) RETURNS boolean LANGUAGE plpgsql AS $$
		BEGIN IF nextval('public.calls') = 1 THEN PERFORM pg_sleep(3600); END IF; RETURN id % 4 = 0; END $$`)
	plan := planOf(t, db, "t", accessplan.AccessPlanner{
		ReadingType: accessplan.Index(), ChunkRows: 10, Filter: engine.Condition{SQL: "public.keep(id)"},
	})
	require.Equal(t, []int{10, 10, 10, 10, 10}, requireCover(t, plan))
}

func TestChunksAreCompact(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		orders(t, db, 1000)
		stored, err := json.Marshal(planOf(t, db, "t", accessplan.AccessPlanner{ChunkRows: 200}).Chunks[1])
		require.NoError(t, err)
		require.Less(t, len(stored), 300, "%s", stored)
	})
}

func TestTemporaryIndex(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		ctx := t.Context()
		orders(t, db, 700)
		db.Exec(t, `CREATE TABLE u (c integer); INSERT INTO u SELECT c FROM t`)
		table, other := describe(t, db, "t"), describe(t, db, "u")
		planner := accessplan.AccessPlanner{Source: db.Engine, ReadingType: accessplan.Index("c").Temporary()}
		require.NoError(t, planner.Prepare(ctx, table))
		require.Zero(t, ownObjects(t, db), "one chunk needs no index")

		planner.ChunkRows = 70
		var group errgroup.Group
		for range 3 {
			group.Go(func() error { return planner.Prepare(ctx, table) })
		}
		require.NoError(t, group.Wait())
		require.EqualValues(t, 1, ownObjects(t, db))
		require.Equal(t, slices.Repeat([]int{70}, 10), requireCover(t, planOf(t, db, "t", planner)))

		if db.Dialect == engine.Postgres {
			const ours = `indexrelid::regclass::text LIKE 'tablerelay%'`
			db.Exec(t, `UPDATE pg_index SET indisvalid = false WHERE `+ours)
			require.NoError(t, planner.Prepare(ctx, table))
			require.EqualValues(t, 1, db.Int(t, `SELECT count(*) FROM pg_index WHERE indisvalid AND `+ours))
			db.Exec(t, `UPDATE pg_index SET indisvalid = false WHERE `+ours)
		}

		require.NoError(t, planner.Prepare(ctx, other))
		db.Exec(t, `CREATE INDEX tablerelay_reading_by_the_user ON t (note)`)
		require.NoError(t, accessplan.AccessPlanner{Source: db.Engine}.Release(ctx, table))
		require.EqualValues(t, 2, ownObjects(t, db))
		require.NoError(t, accessplan.ReleaseAll(ctx, db.Engine))
		require.EqualValues(t, 1, ownObjects(t, db))

		source := &counting{Source: db.Engine}
		require.NoError(t, accessplan.ReleaseAll(ctx, source))
		require.EqualValues(t, 1, source.statements.Load())
	})
}

func TestTemporaryIndexGivesWayToAMigration(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	orders(t, db, 1000)
	table := describe(t, db, "t")
	planner := accessplan.AccessPlanner{Source: db.Engine, ReadingType: accessplan.Index("c").Temporary(), ChunkRows: 100}

	// The build waits for this writer, which then needs the build's lock.
	migration, err := db.SQL.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = migration.ExecContext(t.Context(), `SET LOCAL deadlock_timeout = '5s'; UPDATE t SET c = 1 WHERE id = 1`)
	require.NoError(t, err)
	db.Exec(t, `DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET deadlock_timeout = ''1min''', current_database()); END $$`)
	prepared := make(chan error, 1)
	go func() { prepared <- planner.Prepare(t.Context(), table) }()
	for db.Int(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'virtualxid'`) == 0 {
		require.Empty(t, prepared)
	}
	_, err = migration.ExecContext(t.Context(), `ALTER TABLE t ADD more integer`)
	require.NoError(t, err)
	require.NoError(t, migration.Commit())
	err = <-prepared
	require.True(t, engine.IsPassing(err), err)

	require.NoError(t, planner.Prepare(t.Context(), table))
	require.Equal(t, []string{"true"}, db.Strings(t, `SELECT indisvalid::text FROM pg_index WHERE indexrelid::regclass::text LIKE 'tablerelay%'`))
}
