package compression_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/internal/dbtest"
)

func TestLedgerStepsGiveTheSameResult(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		fillFacts(t, db)
		original, sums, config := allRows(t, db), totals(t, db), factsConfig()
		config.SliceRows = 50
		run(t, db, config)
		want := contents(t, db)
		restore(t, db, "facts")
		ctx := t.Context()
		ledger := func() compression.Ledger { return compressor(t, db.Engine, config).Ledger() }

		_, err := ledger().Collapse(ctx)
		require.ErrorContains(t, err, "no ledger run is open")
		for range 2 {
			require.NoError(t, ledger().Repost(ctx))
			assert.Equal(t, []string{"90|folded"}, db.Strings(t, "SELECT count(*), author FROM facts WHERE id > 120 GROUP BY 2"))
		}
		_, err = ledger().Collapse(ctx)
		require.ErrorContains(t, err, "has postings to make")
		require.ErrorContains(t, runError(t, db, config), "has yet to take")

		require.NoError(t, ledger().Reverse(ctx))
		assert.Equal(t, sums, totals(t, db))
		require.ErrorContains(t, runError(t, db, config), "has yet to take")
		assert.Equal(t, original, allRows(t, db)[:120], "the steps so far only insert")
		byAuthor := "SELECT author, sum(quantity), sum(" + cents + ") FROM facts GROUP BY 1 HAVING sum(quantity) <> 0 ORDER BY 1"
		downstream := db.Strings(t, byAuthor)

		calls := 0
		hook := func(context.Context, compression.Report) error {
			if calls++; calls == 1 {
				return errCrash
			}
			return nil
		}
		require.ErrorIs(t, ledger().UpdateDownstream(ctx, hook), errCrash)
		require.NoError(t, ledger().UpdateDownstream(ctx, hook))
		report, err := ledger().Run(ctx, hook)
		require.NoError(t, err)
		assert.Equal(t, 2, calls)
		assert.Equal(t, compression.Done, report.State)
		assert.Equal(t, want, contents(t, db))
		assert.Equal(t, downstream, db.Strings(t, byAuthor), "a reader of the inserts agrees, by audit column too")
	})
}

func TestLedgerSurvivesCrashes(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		fillFacts(t, db)
		sums, config := totals(t, db), factsConfig()
		config.SliceRows = 60
		var posted int64
		hook := func(context.Context, compression.Report) error {
			posted = db.Int(t, "SELECT count(*) FROM facts")
			return nil
		}
		for point, err := 0, errCrash; errors.Is(err, errCrash); point += 7 {
			_, err = compressor(t, crashing(db.Engine, point), config).Ledger().Run(t.Context(), hook)
			if !errors.Is(err, errCrash) {
				require.NoError(t, err)
			}
			require.Equal(t, sums, totals(t, db))
			if db.Int(t, "SELECT count(*) FROM facts") == 30+12 {
				break
			}
		}
		assert.EqualValues(t, 120+2*90, posted)
		assert.Len(t, allRows(t, db), 30+12)
	})
}

func TestLedgerReversesTextExactly(t *testing.T) {
	db := dbtest.SQLite(t)
	db.Exec(t, `CREATE TABLE t (d, k TEXT, at, u);
		INSERT INTO t VALUES ('a', '12345678901234567890.10', '2020-01-01', 'x'), ('a', '-0.20', '2020-01-01', 'x')`)
	config := small()
	config.Audit = map[string]any{"u": nil}
	require.NoError(t, compressor(t, db.Engine, config).Ledger().Reverse(t.Context()))
	assert.Equal(t, []string{"-12345678901234567890.10", "0.20"}, db.Strings(t, "SELECT k FROM t WHERE rowid > 2"))
}
