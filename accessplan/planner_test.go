package accessplan_test

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/dbtest"
)

func readingTypes() []accessplan.ReadingType {
	return []accessplan.ReadingType{
		nil, accessplan.RangeScan(), accessplan.Index(), accessplan.Index("c").Temporary(), accessplan.ClusterPointer{},
	}
}

// limited is an engine on the same database with a pool of the given size.
func limited(t *testing.T, db *dbtest.DB, connections int) engine.Source {
	t.Helper()
	if db.Dialect == engine.SQLite {
		pool, err := sql.Open("sqlite", strings.TrimPrefix(db.URL, "sqlite:"))
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, pool.Close()) })
		pool.SetMaxOpenConns(connections)
		return sqlite.New(pool)
	}
	config, err := pgxpool.ParseConfig(db.URL)
	require.NoError(t, err)
	config.MaxConns = int32(connections)
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return postgres.New(pool)
}

func TestSmallTableCostsOneQuery(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		orders(t, db, 10)
		for _, rows := range []int64{10, 0} {
			for _, reading := range readingTypes() {
				source := &counting{Source: db.Engine}
				plan := planOf(t, db, "t", accessplan.AccessPlanner{Source: source, ReadingType: reading})
				require.Len(t, plan.Chunks, 1)
				require.Zero(t, plan.Chunks[0].Range)
				require.Equal(t, rows, plan.Rows)
				require.NotEmpty(t, plan.Reason)
				require.EqualValues(t, 1, source.transactions.Load())
				require.EqualValues(t, 1, source.statements.Load())
			}
			db.Exec(t, `DELETE FROM t`)
		}
	})
}

func TestChunksCoverLaterStatesOnOneConnection(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		orders(t, db, 1060)
		source := limited(t, db, 1)
		var plans []accessplan.Plan
		for _, reading := range readingTypes() {
			plan := planOf(t, db, "t", accessplan.AccessPlanner{Source: source, ReadingType: reading, ChunkRows: 125, PlanRows: 250})
			requireEven(t, requireCover(t, plan))
			require.EqualValues(t, 1060, plan.Rows)
			plans = append(plans, plan)
		}
		require.Len(t, plans[2].AccessPlans, 5)
		require.Zero(t, ownObjects(t, db), "planning changes nothing")

		db.Exec(t, `INSERT INTO t `+series(300)+`SELECT -i, -i, 'before' FROM s UNION ALL SELECT 5000 + i, i, 'after' FROM s`)
		db.Exec(t, `UPDATE t SET id = id + 100000, c = NULL WHERE id % 5 = 0; DELETE FROM t WHERE id % 3 = 0`)
		for _, plan := range plans {
			requireCover(t, plan)
		}
	})
}

func TestHolesAndStaleStatistics(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		n := map[engine.Dialect]int{engine.Postgres: 20_000, engine.SQLite: 1000}[db.Dialect]
		orders(t, db, n)
		planner := accessplan.AccessPlanner{ChunkRows: int64(n / 20)}
		check := func() {
			for _, planner.ReadingType = range readingTypes()[1:3] {
				require.Greater(t, len(requireCover(t, planOf(t, db, "t", planner))), 5)
			}
		}
		check()
		db.Exec(t, `ANALYZE`)
		db.Exec(t, `DELETE FROM t WHERE id > $1 AND id <= $2`, n/5, n*4/5)
		check()
		db.Exec(t, `VACUUM`)
		check()
	})
}

func TestRewriteIsNoticed(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, `CREATE TABLE t (n integer); INSERT INTO t `+series(1000)+`SELECT i FROM s`)
		plan := planOf(t, db, "t", accessplan.AccessPlanner{ChunkRows: 200})
		require.Empty(t, plan.Chunks[1].Range.Portable)
		db.Exec(t, `DELETE FROM t WHERE n < 500`)
		db.Exec(t, pick(db, `VACUUM FULL t`, `VACUUM`))
		err := engine.Transact(t.Context(), db.Engine, engine.Read, func(tx engine.Tx) error {
			_, err := collect(t.Context(), tx.Read(plan.Table, engine.Selection{Range: plan.Chunks[1].Range}))
			return err
		})
		require.ErrorIs(t, err, engine.ErrRewritten)
	})
}

func TestDelimitations(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		orders(t, db, 700)
		planner := accessplan.AccessPlanner{
			Filter: engine.Condition{SQL: "t.id > $1", Args: []engine.Value{engine.IntValue(70)}},
			Delimitations: []engine.Condition{
				{SQL: "c <= $1 -- low", Args: []engine.Value{engine.IntValue(2)}},
				{SQL: "c = $1 OR c = 3", Args: []engine.Value{engine.IntValue(2)}},
			},
		}
		for _, planner.ChunkRows = range []int64{0, 100} {
			for _, planner.ReadingType = range readingTypes() {
				plan := planOf(t, db, "t", planner)
				rows := make([]int, len(plan.AccessPlans))
				for i, size := range requireCover(t, plan) {
					rows[plan.Chunks[i].AccessPlan] += size
					require.Empty(t, plan.Chunks[i].Range.Portable)
				}
				require.Equal(t, []int{180, 90, 360}, rows, "the last plan has the NULLs too")
				require.Equal(t, "c = 2 OR c = 3", plan.AccessPlans[1].Label)
			}
		}
	})
}

func TestPartitions(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	db.Exec(t, `CREATE TABLE t (id integer PRIMARY KEY, c integer) PARTITION BY RANGE (id)`)
	require.Len(t, requireCover(t, planOf(t, db, "t", accessplan.AccessPlanner{ChunkRows: 1})), 1)

	db.Exec(t, `CREATE SCHEMA "o'ther";
		CREATE TABLE "o'ther"."lo w" PARTITION OF t FOR VALUES FROM (0) TO (1000);
		CREATE TABLE empty PARTITION OF t FOR VALUES FROM (MINVALUE) TO (0);
		CREATE TABLE high PARTITION OF t DEFAULT PARTITION BY HASH (id);
		CREATE TABLE h0 PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE h1 PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO t SELECT i, i % 3 FROM generate_series(1, 3000) i;
		CREATE TABLE parent (id integer PRIMARY KEY, c integer); CREATE TABLE child () INHERITS (parent);
		INSERT INTO parent SELECT * FROM t; INSERT INTO child SELECT * FROM t`)
	for _, reading := range readingTypes() {
		planner := accessplan.AccessPlanner{Source: db.Engine, ReadingType: reading, ChunkRows: 300}
		require.NoError(t, planner.Prepare(t.Context(), describe(t, db, "t")))
		plan := planOf(t, db, "t", planner)
		db.Exec(t, `INSERT INTO t VALUES (-1, 1) ON CONFLICT DO NOTHING`)
		require.Greater(t, len(requireCover(t, plan)), 10)
		require.Len(t, plan.AccessPlans, 4)
		for _, chunk := range plan.Chunks {
			require.NotZero(t, chunk.Range.Partition)
			require.Empty(t, chunk.Range.Portable)
		}
		require.NoError(t, planner.Release(t.Context(), plan.Table))
		require.Zero(t, ownObjects(t, db))

		plan = planOf(t, db, "parent", planner)
		requireCover(t, plan)
		require.EqualValues(t, 3000, plan.Rows)
	}
}

func TestDefaultChunksCountLargeValues(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, pick(db,
			`CREATE TABLE t (id integer PRIMARY KEY, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL`,
			`CREATE TABLE t (id integer PRIMARY KEY, v blob)`))
		db.Exec(t, `INSERT INTO t `+series(500)+`SELECT i, `+pick(db, `repeat('x', 20000)`, `zeroblob(20000)`)+` FROM s`)
		plan := planOf(t, db, "t", accessplan.AccessPlanner{})
		require.Len(t, plan.Chunks, 3)
		require.InEpsilon(t, 10_000_000, plan.Bytes, 0.15)
	})
}

func TestAutoSaysWhy(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	orders(t, db, 5000)
	db.Exec(t, `CREATE INDEX ON t (c); ANALYZE`)
	for _, c := range []struct{ filter, delimitation, reading, reason string }{
		{"", "", "range-scan", "physical order"},
		{"id > 4900", "", "index", "2% of the rows, and id is indexed"},
		{"id > 100", "", "range-scan", "physical order"},
		{"note = 'x'", "", "range-scan", "physical order"},
		{"", "c = 1", "index", "every delimitation uses c"},
	} {
		planner := accessplan.AccessPlanner{ChunkRows: 500, Filter: engine.Condition{SQL: c.filter}}
		if c.delimitation != "" {
			planner.Delimitations = []engine.Condition{{SQL: c.delimitation}}
		}
		plan := planOf(t, db, "t", planner)
		require.Equal(t, c.reading, plan.ReadingType, c)
		require.Contains(t, plan.Reason, c.reason)
		requireCover(t, plan)
	}
}

func TestAutoFollowsTheKeyOnlyWhereThatIsCheap(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ order, cache, reading string }{
		{"n", "8kB", "index"}, {"md5(n::text)", "8kB", "range-scan"}, {"md5(n::text)", "1GB", "index"},
	} {
		db := dbtest.Postgres(t)
		db.Exec(t, `DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET effective_cache_size = %L', current_database(), '`+c.cache+`'); END $$;
			CREATE TABLE t (id integer PRIMARY KEY);
			INSERT INTO t SELECT n FROM generate_series(1, 5000) n ORDER BY `+c.order+`; ANALYZE t`)
		plan := planOf(t, db, "t", accessplan.AccessPlanner{ChunkRows: 500, KeyOrder: true})
		require.Equal(t, c.reading, plan.ReadingType, c)
		requireCover(t, plan)
	}
}

func TestAutoFollowsOnlyASQLiteKeyThatPaysAndCanBeWalked(t *testing.T) {
	t.Parallel()
	const keyed = `CREATE TABLE t (k text PRIMARY KEY, n, z)`
	for schema, reading := range map[string]string{
		keyed: "index",
		`CREATE TABLE t (k text COLLATE nocase PRIMARY KEY, n, z)`:     "index",
		`CREATE TABLE t (k integer PRIMARY KEY, n, z)`:                 "range-scan",
		`CREATE TABLE t (k text NOT NULL UNIQUE, n, z)`:                "range-scan",
		`CREATE TABLE t (k text COLLATE rtrim PRIMARY KEY, n, z)`:      "range-scan",
		`CREATE TABLE t (k text, n, z, PRIMARY KEY (k COLLATE rtrim))`: "range-scan",
		keyed + `; CREATE INDEX i ON t (k, n COLLATE rtrim)`:           "range-scan",
		`PRAGMA encoding = 'UTF-16le'; ` + keyed:                       "range-scan",
	} {
		db := dbtest.SQLite(t)
		// The rename stands for a collation that only the application has.
		db.Exec(t, schema+`; INSERT INTO t `+series(50)+`SELECT i, i, i FROM s;
			PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, 'rtrim', 'own'); PRAGMA writable_schema = RESET`)
		plan := planOf(t, db, "t", accessplan.AccessPlanner{ChunkRows: 10, KeyOrder: true})
		require.Equal(t, reading, plan.ReadingType, schema)
		require.EqualValues(t, 50, plan.Rows, schema)
	}
}

func TestWalkThatGoesInACircleIsAnError(t *testing.T) {
	t.Parallel()
	db := dbtest.SQLite(t)
	// Each key starts with half of a surrogate pair, and is read as another, lesser text.
	db.Exec(t, `PRAGMA encoding = 'UTF-16be'; CREATE TABLE t (k text PRIMARY KEY);
		INSERT INTO t `+series(50)+`SELECT CAST(unhex(printf('DC0000%02X', i)) AS text) FROM s`)
	planner := accessplan.AccessPlanner{Source: db.Engine, ReadingType: accessplan.Index(), ChunkRows: 10}
	_, err := planner.Plan(t.Context(), describe(t, db, "t"))
	require.ErrorContains(t, err, "do not sort as their rows do")
}

func TestPlanningGivesWayToAMigration(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	orders(t, db, 1000)
	table := describe(t, db, "t")
	migration, err := db.SQL.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, migration.Rollback()) }()
	_, err = migration.ExecContext(t.Context(), `ALTER TABLE t ADD more integer`)
	require.NoError(t, err)

	_, err = accessplan.AccessPlanner{Source: db.Engine}.Plan(t.Context(), table)
	require.True(t, engine.IsPassing(err), err)
	request := accessplan.Request{Source: db.Engine, Table: table, ChunkRows: 100, Rows: 1000}
	for _, reading := range readingTypes()[1:] {
		_, err = reading.Split(t.Context(), request)
		require.True(t, engine.IsPassing(err), err)
	}
	require.NoError(t, accessplan.AccessPlanner{Source: db.Engine}.Release(t.Context(), table))
}

type nothing struct{}

func (nothing) Name() string { return "nothing" }

func (nothing) Split(context.Context, accessplan.Request) ([]accessplan.Chunk, error) {
	return nil, nil
}

func TestBadInput(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		orders(t, db, 10)
		db.Exec(t, `CREATE INDEX partial ON t (c) WHERE c > 2`)
		for message, planner := range map[string]accessplan.AccessPlanner{
			"must not be negative":         {ChunkRows: -1},
			`names column "cc"`:            {ReadingType: accessplan.Index("cc")},
			"ask for a temporary index":    {ReadingType: accessplan.Index("c")},
			"not one SQL expression":       {Filter: engine.Condition{SQL: "c = 1) OR (c = 2"}},
			"delimitation 2 is empty":      {Delimitations: []engine.Condition{{SQL: "c = 1"}, {}}},
			"uses $1, but has 0 arguments": {Delimitations: []engine.Condition{{SQL: "c = $1"}}},
			`"nothing" gave no chunk`:      {ReadingType: nothing{}, ChunkRows: 1},
			"nosuch":                       {Filter: engine.Condition{SQL: "nosuch = 1"}, ChunkRows: 1},
		} {
			planner.Source = db.Engine
			_, err := planner.Plan(t.Context(), describe(t, db, "t"))
			require.ErrorContains(t, err, message)
		}
	})
}

func TestRowIDs(t *testing.T) {
	t.Parallel()
	db := dbtest.SQLite(t)
	rows := series(300) + `SELECT nullif(i % 5, 0), i * i * i * i, i FROM s`
	for name, c := range map[string]struct {
		columns  string
		position bool
		portable []string
	}{
		"sparse":        {columns: `(a, b INTEGER PRIMARY KEY, c)`, portable: []string{"b"}},
		"dense":         {columns: `(a, b, c INTEGER PRIMARY KEY)`, portable: []string{"c"}},
		"keyless":       {columns: `(a, b, c)`, position: true},
		"named rowid":   {columns: `(rowid, b, c)`, position: true},
		"null in key":   {columns: `(a, b, c, PRIMARY KEY (a, c))`, position: true},
		"hidden":        {columns: `(rowid, oid, _rowid_, PRIMARY KEY (rowid, oid))`},
		"without rowid": {columns: `(a, b INTEGER, c, PRIMARY KEY (b DESC, c)) WITHOUT ROWID`},
		"strict":        {columns: `(a INT, b INT PRIMARY KEY, c INT) WITHOUT ROWID, STRICT`, portable: []string{"b"}},
	} {
		db.Exec(t, `CREATE TABLE "`+name+`" `+c.columns+`; INSERT INTO "`+name+`" `+rows)
		plan := planOf(t, db, name, accessplan.AccessPlanner{ReadingType: accessplan.RangeScan(), ChunkRows: 30})
		require.Equal(t, slices.Repeat([]int{30}, 10), requireCover(t, plan), name)
		require.Equal(t, c.position, plan.Chunks[1].Range.Storage != "", name)
		require.Equal(t, c.portable, plan.Chunks[1].Range.Portable, name)
		requireEven(t, requireCover(t, planOf(t, db, name, accessplan.AccessPlanner{ReadingType: accessplan.Index(), ChunkRows: 30})))
	}

	db.Exec(t, `CREATE TABLE blind (rowid, oid, _rowid_); INSERT INTO blind `+rows)
	plan := planOf(t, db, "blind", accessplan.AccessPlanner{ChunkRows: 30})
	require.Equal(t, []int{300}, requireCover(t, plan))
	require.Contains(t, plan.Reason, "cannot be divided")
	db.Exec(t, `CREATE INDEX ties ON blind (rowid)`)
	plan = planOf(t, db, "blind", accessplan.AccessPlanner{ReadingType: accessplan.Index("rowid"), ChunkRows: 30})
	require.Greater(t, len(requireCover(t, plan)), 4)

	for _, ids := range []string{
		`(-9223372036854775808), (0), (9223372036854775807)`,
		`(9223372036854775805), (9223372036854775806), (9223372036854775807)`,
		`(-9223372036854775808), (-9223372036854775807), (-9223372036854775806)`,
	} {
		db.Exec(t, `DELETE FROM dense; INSERT INTO dense (c) VALUES `+ids)
		require.Equal(t, []int{1, 1, 1}, requireCover(t, planOf(t, db, "dense", accessplan.AccessPlanner{ChunkRows: 1})))
	}
}

func TestLargeSQLiteTableIsSampledOnlyWhereItsRowIDsAreDense(t *testing.T) {
	t.Parallel()
	db := dbtest.SQLite(t)
	db.Exec(t, `CREATE TABLE t (first INTEGER PRIMARY KEY, start); INSERT INTO t `+series(120_000)+`SELECT i - 500, 0 FROM s WHERE i % 20 > 0`)
	planner := accessplan.AccessPlanner{ChunkRows: 20_000}
	plan := planOf(t, db, "t", planner)
	require.InEpsilon(t, 114_000, plan.Rows, 0.01)

	db.Exec(t, `DELETE FROM t WHERE first BETWEEN 30000 AND 70000; INSERT INTO t VALUES (-9223372036854775808, 0)`)
	for range 2 {
		require.Equal(t, db.Int(t, `SELECT count(*) FROM t`), planOf(t, db, "t", planner).Rows)
		db.Exec(t, `DELETE FROM t WHERE first < -500`)
	}
}

func TestAutoDividesOnePageOfLargeValues(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	db.Exec(t, `CREATE TABLE t (id integer PRIMARY KEY, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
		INSERT INTO t SELECT n, repeat('x', 500000) FROM generate_series(1, 24) n`)
	plan := planOf(t, db, "t", accessplan.AccessPlanner{})
	require.Equal(t, "index", plan.ReadingType)
	require.GreaterOrEqual(t, len(plan.Chunks), 3)
}
