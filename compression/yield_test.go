package compression_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
)

// stalling makes the first statement that holds a text last for an hour, with the table facts locked.
type stalling struct {
	engine.Source
	text    string
	done    *atomic.Bool
	stalled chan struct{}
}

func (s stalling) Begin(ctx context.Context, mode engine.Mode) (engine.Tx, error) {
	tx, err := s.Source.Begin(ctx, mode)
	return stallingTx{tx, s}, err
}

type stallingTx struct {
	engine.Tx
	stalling stalling
}

func (t stallingTx) stall(ctx context.Context, sql string) error {
	if !strings.Contains(sql, t.stalling.text) || t.stalling.done.Swap(true) {
		return nil
	}
	if _, err := t.Tx.Exec(ctx, "LOCK facts IN ACCESS SHARE MODE"); err != nil {
		return err
	}
	close(t.stalling.stalled)
	_, err := t.Tx.Exec(ctx, "SELECT pg_sleep(3600)")
	return err
}

func (t stallingTx) Exec(ctx context.Context, sql string, args ...any) (int64, error) {
	if err := t.stall(ctx, sql); err != nil {
		return 0, err
	}
	return t.Tx.Exec(ctx, sql, args...)
}

func (t stallingTx) Query(ctx context.Context, each func([]engine.Value) error, sql string, args ...any) error {
	if err := t.stall(ctx, sql); err != nil {
		return err
	}
	return t.Tx.Query(ctx, each, sql, args...)
}

// rewrite is a migration that moves every row, and that leaves the table empty to older snapshots.
const rewrite = `ALTER TABLE facts SET (fillfactor = 100), ALTER quantity TYPE integer USING quantity + 0`

func TestEveryLongStatementGivesWayToAMigration(t *testing.T) {
	type work func(context.Context, engine.Source, compression.Config) (compression.Report, error)
	plain := func(ctx context.Context, db engine.Source, config compression.Config) (compression.Report, error) {
		return must(compression.New(db, config)).Run(ctx)
	}
	dry := func(ctx context.Context, db engine.Source, config compression.Config) (compression.Report, error) {
		return must(compression.New(db, config)).DryRun(ctx)
	}
	ledger := func(ctx context.Context, db engine.Source, config compression.Config) (compression.Report, error) {
		return must(compression.New(db, config)).Ledger().Run(ctx, func(context.Context, compression.Report) error { return nil })
	}
	undo := func(ctx context.Context, db engine.Source, config compression.Config) (compression.Report, error) {
		if _, err := plain(ctx, db, config); err != nil {
			return compression.Report{}, err
		}
		return compression.Restore(ctx, db, "facts", 0)
	}
	for name, c := range map[string]struct {
		work           work
		text, period   string
		rowsAfterwards int64
	}{
		"count":    {dry, "pg_column_size", "", 120},
		"predict":  {dry, "bool_and(marked)", "", 120},
		"index":    {plain, "CREATE UNLOGGED TABLE", "", 42},
		"periods":  {plain, "min(t.ctid)", "period", 42},
		"fold":     {plain, "WITH raw AS", "", 42},
		"deferred": {plain, "SET CONSTRAINTS", "", 42},
		"list":     {ledger, `INSERT INTO "tablerelay"."compression_journal`, "", 42},
		"post":     {ledger, "tablerelay_old", "", 42},
		"remove":   {undo, "WITH found AS", "", 120},
		"put back": {undo, "AS digest", "", 120},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := dbtest.Postgres(t)
			fillFacts(t, db)
			sums, config := totals(t, db), factsConfig()
			config.SliceRows, config.Period = 50, c.period
			source := stalling{db.Engine, c.text, new(atomic.Bool), make(chan struct{})}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			migrated := make(chan error, 1)
			go func() {
				select {
				case <-source.stalled:
				case <-ctx.Done():
				}
				_, err := db.SQL.ExecContext(ctx, rewrite)
				migrated <- err
			}()

			report, err := c.work(ctx, source, config)
			require.NoError(t, err)
			require.NoError(t, <-migrated)
			assert.EqualValues(t, 120, report.Before.Rows)
			assert.EqualValues(t, 42, report.After.Rows)
			assert.Equal(t, c.rowsAfterwards, db.Int(t, "SELECT count(*) FROM facts"))
			assert.Equal(t, sums, totals(t, db))
		})
	}
}

func TestCountThatWaitedForARewriteSeesItsRows(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	fillFacts(t, db)
	migration := must(db.SQL.Begin())
	defer migration.Rollback()
	counted := make(chan compression.Report, 1)
	go func() {
		report, err := must(compression.New(hooked{db.Engine, func(sql string) (err error) {
			if strings.Contains(sql, "pg_column_size") {
				_, err = migration.Exec(rewrite)
			}
			return err
		}}, factsConfig())).DryRun(t.Context())
		assert.NoError(t, err)
		counted <- report
	}()
	require.Eventually(t, func() bool {
		return db.Int(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'`) > 0
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, migration.Commit())
	assert.EqualValues(t, 120, (<-counted).Before.Rows)
}

func TestRewriteBetweenSlicesMissesAndRepeatsNoRow(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"WITH raw AS", `INSERT INTO "tablerelay"."compression_journal`} {
		db := dbtest.Postgres(t)
		fillFacts(t, db)
		config, begun, rewritten := factsConfig(), false, false
		config.SliceRows = 50
		source := hooked{db.Engine, func(sql string) error {
			if begun = begun || strings.Contains(sql, step); begun && !rewritten && sql == "committed" {
				rewritten = true
				db.Exec(t, rewrite)
			}
			return nil
		}}
		if c := compressor(t, source, config); step == "WITH raw AS" {
			assert.EqualValues(t, 30+12, must(c.Run(t.Context())).After.Rows)
		} else {
			require.NoError(t, c.Ledger().Post(t.Context()))
			assert.Len(t, allRows(t, db), 120+2*90)
		}
		assert.True(t, rewritten)
	}
}

func TestPartitionThatIsTruncatedAllTheTimeLetsARunEnd(t *testing.T) {
	for name, c := range map[string]struct{ at, failure string }{
		"new rows": {"2025-01-01", ""},
		"old rows": {"2020-01-01", "during every pass"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := dbtest.Postgres(t)
			db.Exec(t, `CREATE TABLE t (d integer, k integer, at date) PARTITION BY LIST (d);
				CREATE TABLE history PARTITION OF t FOR VALUES IN (1); CREATE TABLE staging PARTITION OF t DEFAULT;
				INSERT INTO t SELECT 1, 1, '2020-01-01' FROM generate_series(1, 9)`)
			refill := `TRUNCATE staging; INSERT INTO t VALUES (2, 1, '` + c.at + `')`
			db.Exec(t, refill)
			config := small()
			config.SliceRows = 1
			source := hooked{db.Engine, func(sql string) error {
				if sql == "committed" {
					db.Exec(t, refill)
				}
				return nil
			}}
			_, err := compressor(t, source, config).Run(t.Context())
			if c.failure != "" {
				require.ErrorContains(t, err, c.failure)
				err = runError(t, db, config)
			}
			require.NoError(t, err)
			assert.Equal(t, []string{"1|9", "2|1"}, db.Strings(t, "SELECT d, k FROM t ORDER BY d"))
		})
	}
}

func TestScanForAFewOldRowsGivesWayAndIsCutUp(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	db.Exec(t, `CREATE TABLE facts AS
		SELECT 1 AS d, 1 AS k, CASE WHEN n % 5000 = 0 THEN date '2020-01-01' END AS at FROM generate_series(1, 25000) n`)
	config := small()
	config.Table = "facts"
	source := stalling{db.Engine, "WITH raw AS", new(atomic.Bool), make(chan struct{})}
	go func() {
		<-source.stalled
		_, err := db.SQL.Exec("ALTER TABLE facts ALTER k SET DEFAULT 0")
		assert.NoError(t, err)
	}()
	report, err := compressor(t, source, config).Run(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 2, report.Slices)
	assert.Equal(t, []string{"5"}, db.Strings(t, "SELECT k FROM facts WHERE at IS NOT NULL"))
}

func TestSQLiteDropsOnlyEmptyCopies(t *testing.T) {
	t.Parallel()
	db := dbtest.SQLite(t)
	fillFacts(t, db)
	config, dropped := factsConfig(), 0
	config.SliceRows = 50
	source := hooked{db.Engine, func(sql string) error {
		if strings.HasPrefix(sql, "DROP TABLE") {
			for _, table := range db.Strings(t, "SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB '*_[12]'") {
				if strings.Contains(sql, engine.Quote(table)) {
					dropped++
					assert.Zero(t, db.Int(t, "SELECT count(*) FROM "+table), table)
				}
			}
		}
		return nil
	}}
	ctx, c := t.Context(), compressor(t, source, config)
	must(c.Run(ctx))
	must(compression.Restore(ctx, source, "facts", 0))
	report := must(c.Ledger().Run(ctx, func(context.Context, compression.Report) error { return nil }))
	require.NoError(t, compression.DropBackup(ctx, source, report.ID))
	assert.Equal(t, 5, dropped)
}
