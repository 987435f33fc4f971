package compression_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func TestFoldsOldRowsAndMergesLaterOnes(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		createFacts(t, db)
		insertFacts(t, db,
			`'a', 1, 9, 9, 'ann', '2024-01-01 00:00:00'`, `'a', 1, 8, 8, 'ann', NULL`,
			`'a', 1, 0.1, NULL, 'ann', '2023-01-01 00:00:00'`, `'a', 1, 0.2, NULL, 'bob', '2023-12-31 23:59:59'`,
			`NULL, NULL, 1, 1, 'ann', '2023-02-01 00:00:00'`, `NULL, NULL, -1, 2, 'bob', '2023-02-02 00:00:00'`,
			`'zero', 1, 5, 1, 'ann', '2023-03-01 00:00:00'`, `'zero', 1, -5, -1, 'ann', '2023-03-01 00:00:00'`)
		original := allRows(t, db)

		predicted, err := compressor(t, db.Engine, factsConfig()).DryRun(t.Context())
		require.NoError(t, err)
		require.Equal(t, original, allRows(t, db))
		assert.Zero(t, db.Int(t, pick(db, "SELECT count(*) FROM pg_namespace WHERE nspname = 'tablerelay'",
			"SELECT count(*) FROM sqlite_schema WHERE name LIKE 'tablerelay%'")))

		first := run(t, db, factsConfig())
		folded := allRows(t, db)
		assert.Equal(t, original[:2], folded[:2])
		assert.ElementsMatch(t, []string{"a|1|30|NULL|folded|2023-12-31 23:59:59", "NULL|NULL|0|3|folded|2023-02-02 00:00:00"},
			db.Strings(t, "SELECT "+content+" FROM facts WHERE id > 8"))
		for _, r := range []compression.Report{predicted, first} {
			assert.Equal(t, []int64{8, 6, 2, 4}, []int64{r.Before.Rows, r.Removed, r.Added, r.After.Rows})
			assert.Greater(t, r.Before.Bytes, r.After.Bytes)
			assert.Positive(t, r.After.Bytes)
		}
		assert.EqualValues(t, 6, db.Int(t, "SELECT count(*) FROM "+first.Backup.SQL()))

		second := run(t, db, factsConfig())
		assert.Equal(t, folded, allRows(t, db))
		assert.Zero(t, second.Removed)
		assert.Zero(t, second.Backup)

		later := factsConfig()
		later.Cutoff = cutoff.Add(time.Second)
		third := run(t, db, later)
		assert.EqualValues(t, 2, third.Removed, "only the group with a new old row is touched")
		assert.Equal(t, []string{"a|1|930|9|folded|2024-01-01 00:00:00"},
			db.Strings(t, "SELECT "+content+" FROM facts WHERE id > 10"))

		_, err = compression.Restore(t.Context(), db.Engine, "facts", first.ID)
		require.ErrorContains(t, err, fmt.Sprintf("restore the later run %d first", third.ID))
		restore(t, db, "facts")
		assert.Equal(t, folded, allRows(t, db))
		restore(t, db, "facts")
		assert.Equal(t, original, allRows(t, db))
		_, err = compression.Restore(t.Context(), db.Engine, "facts", 0)
		require.ErrorIs(t, err, compression.ErrNoBackup)

		keep := factsConfig()
		keep.KeepZeros = true
		run(t, db, keep)
		assert.Equal(t, []string{"0|0"}, db.Strings(t, "SELECT "+cents+", quantity FROM facts WHERE account = 'zero'"))
	})
}

func TestRetentionIs183DaysByDefault(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		createFacts(t, db)
		limit := time.Now().UTC().AddDate(0, 0, -183)
		insertFacts(t, db, `'a', 1, 1, 1, 'old', '`+limit.Add(-time.Hour).Format(time.DateTime)+`'`,
			`'a', 1, 1, 1, 'new', '`+limit.Add(time.Hour).Format(time.DateTime)+`'`)
		config := factsConfig()
		config.Cutoff = time.Time{}
		run(t, db, config)
		assert.Equal(t, []string{"folded", "new"}, db.Strings(t, "SELECT author FROM facts ORDER BY at"))
	})
}

func TestEverySlicingGivesTheSameResult(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		fillFacts(t, db)
		original, sums := allRows(t, db), totals(t, db)
		assert.Equal(t, 1, run(t, db, factsConfig()).Slices)
		want := contents(t, db)
		require.Len(t, want, 30+12)
		for _, period := range []string{"", "period", "account"} {
			restore(t, db, "facts")
			require.Equal(t, original, allRows(t, db))
			config, reports := factsConfig(), 0
			config.Period, config.SliceRows = period, 25
			config.Progress = func(compression.Report) {
				reports++
				assert.Equal(t, sums, totals(t, db))
			}
			report := run(t, db, config)
			assert.GreaterOrEqual(t, report.Slices, 3)
			assert.Equal(t, report.Slices, reports)
			assert.Equal(t, want, contents(t, db))
			assert.Zero(t, run(t, db, config).Removed)
		}
	})
}

func TestBackupCanBeLeftOutOrDropped(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		fillFacts(t, db)
		report := run(t, db, factsConfig())
		for range 2 {
			require.NoError(t, compression.DropBackup(t.Context(), db.Engine, report.ID))
		}
		require.ErrorIs(t, compression.DropBackup(t.Context(), db.Engine, 99), compression.ErrNoBackup)
		config := factsConfig()
		config.NoBackup, config.Cutoff = true, cutoff.AddDate(1, 0, 0)
		assert.Positive(t, run(t, db, config).Removed)

		runs, err := compression.Runs(t.Context(), db.Engine, "facts")
		require.NoError(t, err)
		require.Len(t, runs, 2)
		for _, r := range runs {
			assert.Equal(t, compression.Done, r.State)
			_, err := compression.Restore(t.Context(), db.Engine, "facts", r.ID)
			require.ErrorIs(t, err, compression.ErrNoBackup)
		}
		assert.EqualValues(t, 1, db.Int(t, pick(db, "SELECT count(*) FROM pg_tables WHERE schemaname = 'tablerelay'",
			"SELECT count(*) FROM sqlite_schema WHERE type = 'table' AND name LIKE 'tablerelay%'")), "only the list of runs")

		db.Exec(t, "UPDATE "+db.Dialect.Own("compression_runs").SQL()+" SET format = format + 1")
		require.ErrorIs(t, runError(t, db, config), engine.ErrNewerFormat)
	})
}

func TestRestoreRefusesToUndoTheApplicationsWrites(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		fillFacts(t, db)
		original := allRows(t, db)
		run(t, db, factsConfig())
		db.Exec(t, "UPDATE facts SET quantity = quantity + 1 WHERE id = 121")
		changed := allRows(t, db)
		_, err := compression.Restore(t.Context(), db.Engine, "facts", 0)
		require.ErrorIs(t, err, compression.ErrChanged)
		require.Equal(t, changed, allRows(t, db))
		db.Exec(t, "UPDATE facts SET quantity = quantity - 1 WHERE id = 121")

		db.Exec(t, "INSERT INTO facts (id, author) "+pick(db, "OVERRIDING SYSTEM VALUE", "")+" VALUES (1, 'reused')")
		changed = allRows(t, db)
		_, err = compression.Restore(t.Context(), db.Engine, "facts", 0)
		require.ErrorContains(t, err, "give that row another key")
		require.Equal(t, changed, allRows(t, db))
		db.Exec(t, "DELETE FROM facts WHERE id = 1")

		restore(t, db, "facts")
		assert.Equal(t, original, allRows(t, db))
	})
}

func TestOneCompressorAtATime(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		fillFacts(t, db)
		other, config := dbtest.Open(t, db.URL), factsConfig()
		var refusals []error
		config.Progress = func(r compression.Report) {
			_, err := compression.Restore(t.Context(), other.Engine, "facts", 0)
			refusals = append(refusals, err, runError(t, other, factsConfig()),
				compression.DropBackup(t.Context(), other.Engine, r.ID))
		}
		run(t, db, config)
		require.Len(t, refusals, 3)
		for _, err := range refusals {
			assert.ErrorIs(t, err, engine.ErrLocked)
		}
	})
}

func TestOtherSettingsAbandonAnUnfinishedRun(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		fillFacts(t, db)
		original, config := allRows(t, db), factsConfig()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		config.SliceRows, config.Progress = 25, func(compression.Report) { cancel() }
		stopped, err := compressor(t, db.Engine, config).Run(ctx)
		require.ErrorIs(t, err, context.Canceled)
		require.ErrorContains(t, compression.DropBackup(t.Context(), db.Engine, stopped.ID), "still folding")

		config.KeepZeros = true
		assert.NotEqual(t, stopped.ID, run(t, db, config).ID)
		runs, err := compression.Runs(t.Context(), db.Engine, "")
		require.NoError(t, err)
		assert.Equal(t, compression.Abandoned, runs[0].State)
		restore(t, db, "facts")
		restore(t, db, "facts")
		assert.Equal(t, original, allRows(t, db))
	})
}

func TestMigrationDuringARunStopsIt(t *testing.T) {
	for migration, want := range map[string]error{
		"ALTER TABLE facts ADD COLUMN note text":                              compression.ErrChanged,
		"CREATE TABLE notes (fact bigint REFERENCES facts ON DELETE CASCADE)": compression.ErrReferenced,
	} {
		t.Run(want.Error(), func(t *testing.T) {
			dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
				fillFacts(t, db)
				config := factsConfig()
				config.SliceRows, config.Progress = 25, func(compression.Report) { db.Exec(t, migration) }
				report, err := compressor(t, db.Engine, config).Run(t.Context())
				require.ErrorIs(t, err, want)
				assert.Equal(t, 1, report.Slices)
			})
		})
	}
}

func TestRowThatAWriterHoldsIsLeftForTheNextRun(t *testing.T) {
	db := dbtest.Open(t, pgtest.Role(t, pgtest.URL(t)))
	fillFacts(t, db)
	writer, err := db.SQL.Begin()
	require.NoError(t, err)
	_, err = writer.Exec("UPDATE facts SET quantity = 100 WHERE id = 50")
	require.NoError(t, err)

	assert.EqualValues(t, 89, run(t, db, factsConfig()).Removed)
	require.NoError(t, writer.Commit())
	assert.EqualValues(t, 2, run(t, db, factsConfig()).Removed)
	assert.EqualValues(t, 119+100, db.Int(t, "SELECT sum(quantity) FROM facts"))

	// So is a row that an earlier run folded.
	writer, err = db.SQL.Begin()
	require.NoError(t, err)
	_, err = writer.Exec("UPDATE facts SET quantity = quantity + 1 WHERE author = 'folded'")
	require.NoError(t, err)
	later := factsConfig()
	later.Cutoff, later.SliceRows = cutoff.AddDate(1, 0, 0), 20
	run(t, db, later)
	require.NoError(t, writer.Commit())
	run(t, db, later)
	assert.Equal(t, []string{"12|231"}, db.Strings(t, "SELECT count(*), sum(quantity) FROM facts"))
}

func TestLargeSliceGivesWayToAWaitingWriter(t *testing.T) {
	db := dbtest.Postgres(t)
	db.Exec(t, `CREATE TABLE t AS
		SELECT n % 7 AS d, 1 AS k, timestamp '2020-01-01' + n * interval '1 s' AS at FROM generate_series(1, 25000) n;
		CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN PERFORM pg_sleep(3600) FROM gone HAVING count(*) = 25000; RETURN NULL; END $$;
		CREATE TRIGGER stall AFTER DELETE ON t REFERENCING OLD TABLE AS gone EXECUTE FUNCTION stall()`)
	config := small()
	config.FireTriggers = true
	done := make(chan error, 1)
	go func() { done <- runError(t, db, config) }()
	require.Eventually(t, func() bool {
		return db.Int(t, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()") > 0
	}, time.Minute, 10*time.Millisecond)

	updated := db.Int(t, `WITH u AS (UPDATE t SET k = k + 5 WHERE at = '2020-01-01 00:00:01' RETURNING 1) SELECT count(*) FROM u`)
	require.NoError(t, <-done)
	assert.Equal(t, 25000+5*updated, db.Int(t, "SELECT sum(k) FROM t"))
	assert.LessOrEqual(t, db.Int(t, "SELECT count(*) FROM t"), int64(7+1))
}

func TestOneConnectionIsEnough(t *testing.T) {
	db := dbtest.Postgres(t)
	db.Exec(t, `CREATE TABLE t AS SELECT n % 7 AS d, 1 AS k, date '2020-01-01' AS at FROM generate_series(1, 25000) n`)
	poolConfig := must(pgxpool.ParseConfig(db.URL))
	poolConfig.MaxConns = 1
	pool := must(pgxpool.NewWithConfig(t.Context(), poolConfig))
	defer pool.Close()
	report, err := compressor(t, postgres.New(pool), small()).Run(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 7, report.After.Rows)
}

func TestSubscribersToAllTablesGetNoneOfOurs(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	fillFacts(t, db)
	db.Exec(t, "CREATE PUBLICATION everything FOR ALL TABLES")
	original, config := allRows(t, db), factsConfig()
	const published = "SELECT tablename FROM pg_publication_tables"

	_, err := compressor(t, db.Engine, config).DryRun(t.Context())
	assert.ErrorContains(t, err, "publication everything")
	assert.ErrorContains(t, runError(t, db, config), "publication everything")
	config.NoBackup = true
	assert.ErrorContains(t, compressor(t, db.Engine, config).Ledger().Post(t.Context()), "publication everything")
	require.Equal(t, []string{"facts"}, db.Strings(t, published))
	require.Equal(t, original, allRows(t, db))

	config.SliceRows = 25
	config.Progress = func(compression.Report) { assert.Equal(t, []string{"facts"}, db.Strings(t, published)) }
	assert.Positive(t, run(t, db, config).Removed)

	// A backup is of use only if the list of runs outlasts a crash.
	db.Exec(t, "DROP PUBLICATION everything")
	later := factsConfig()
	later.Cutoff = cutoff.AddDate(1, 0, 0)
	assert.NotZero(t, run(t, db, later).Backup)
	assert.Empty(t, db.Strings(t, "SELECT relname FROM pg_class WHERE relpersistence = 'u'"))
}

func TestConfigErrorsNameTheField(t *testing.T) {
	db := dbtest.SQLite(t)
	createFacts(t, db)
	type config = compression.Config
	for want, spoil := range map[string]func(*config){
		"Config.Table":                      func(c *config) { c.Table = "" },
		"Config.Dimensions needs":           func(c *config) { c.Dimensions = nil },
		"Config.KeyFigures needs":           func(c *config) { c.KeyFigures = nil },
		"Config.Timestamp is":               func(c *config) { c.Timestamp = "" },
		"Config.Retention is negative":      func(c *config) { c.Retention = -1 },
		"Config.Cutoff are both":            func(c *config) { c.Retention = 1 },
		"Config.TimeUnit":                   func(c *config) { c.TimeUnit = time.Hour },
		"Config.SliceRows":                  func(c *config) { c.SliceRows = -1 },
		"Config.Period":                     func(c *config) { c.Period = "at" },
		`"amount" is already in KeyFigures`: func(c *config) { c.Audit["amount"] = 1 },
		"cannot be a column value":          func(c *config) { c.Audit["author"] = struct{}{} },
		"is NOT NULL and needs a value":     func(c *config) { c.Audit["author"] = nil },
		"is not before the cut-off":         func(c *config) { c.Audit["at"] = "2030-01-01" },
		`"acount", which Config.Dimensions`: func(c *config) { c.Dimensions = []string{"acount"} },
		`what becomes of "id", "author"`:    func(c *config) { c.Surrogate, c.Audit = "", nil },
		"has no default or identity":        func(c *config) { c.Surrogate, c.Audit = "author", map[string]any{"id": 1} },
		"no such table":                     func(c *config) { c.Table = "fats" },
	} {
		spoilt := factsConfig()
		spoil(&spoilt)
		c, err := compression.New(db.Engine, spoilt)
		if err == nil {
			_, err = c.Run(t.Context())
		}
		assert.ErrorContains(t, err, want)
	}
}
