package compression_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func TestMain(m *testing.M) {
	if url := os.Getenv(victimURL); url != "" {
		runUntilKilled(url)
	}
	pgtest.Main(m)
}

var cutoff = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

func factsConfig() compression.Config {
	return compression.Config{
		Table: "facts", Dimensions: []string{"account", "period"}, KeyFigures: []string{"amount", "quantity"},
		Audit: map[string]any{"author": "folded"}, Timestamp: "at", Surrogate: "id", Cutoff: cutoff,
	}
}

// small is the config of the table t (d, k, at).
func small() compression.Config {
	return compression.Config{Table: "t", Dimensions: []string{"d"}, KeyFigures: []string{"k"}, Timestamp: "at", Cutoff: cutoff}
}

func pick(db *dbtest.DB, postgres, sqlite string) string {
	if db.Dialect == engine.SQLite {
		return sqlite
	}
	return postgres
}

// createFacts pads PostgreSQL's pages, so that a few rows span several slices.
func createFacts(t testing.TB, db *dbtest.DB) {
	db.Exec(t, `CREATE TABLE facts (id `+pick(db, "bigint GENERATED ALWAYS AS IDENTITY", "INTEGER")+` PRIMARY KEY,
		account text, period integer, amount numeric(12,2), quantity integer, author text NOT NULL, at timestamp)`+
		pick(db, " WITH (fillfactor = 10)", ""))
}

func insertFacts(t testing.TB, db *dbtest.DB, rows ...string) {
	db.Exec(t, "INSERT INTO facts (account, period, amount, quantity, author, at) VALUES ("+strings.Join(rows, "), (")+")")
}

// fillFacts makes a table of 90 old rows in 12 groups, and 30 new rows.
func fillFacts(t testing.TB, db *dbtest.DB) {
	createFacts(t, db)
	var rows []string
	for i := range 120 {
		rows = append(rows, fmt.Sprintf("%s, %s, %d.10, 1, 'user%d', '%d-03-01 00:%02d:00'",
			[]string{"'a'", "'b'", "'c'", "NULL"}[i/4%4], []string{"1", "2", "NULL"}[i/40], i, i, 2021+i%4, i/2))
	}
	insertFacts(t, db, rows...)
}

const (
	cents   = "CAST(round(amount * 100) AS bigint)"
	content = "account, period, " + cents + ", quantity, author, CAST(at AS text)"
)

func allRows(t testing.TB, db *dbtest.DB) []string {
	return db.Strings(t, "SELECT id, "+content+" FROM facts ORDER BY id")
}

func contents(t testing.TB, db *dbtest.DB) []string {
	return db.Strings(t, "SELECT "+content+" FROM facts ORDER BY at, account NULLS FIRST, period NULLS FIRST, author, amount")
}

// totals leaves out groups that sum to zero, as compression may.
func totals(t testing.TB, db *dbtest.DB) []string {
	return db.Strings(t, `SELECT account, period, coalesce(sum(`+cents+`), 0), coalesce(sum(quantity), 0) FROM facts
		GROUP BY 1, 2 HAVING sum(`+cents+`) <> 0 OR sum(quantity) <> 0 ORDER BY 1, 2`)
}

func compressor(t testing.TB, db engine.Source, config compression.Config) *compression.Compressor {
	c, err := compression.New(db, config)
	require.NoError(t, err)
	return c
}

func run(t testing.TB, db *dbtest.DB, config compression.Config) compression.Report {
	t.Helper()
	report, err := compressor(t, db.Engine, config).Run(t.Context())
	require.NoError(t, err)
	return report
}

func runError(t testing.TB, db *dbtest.DB, config compression.Config) error {
	_, err := compressor(t, db.Engine, config).Run(t.Context())
	return err
}

func restore(t testing.TB, db *dbtest.DB, table string) {
	t.Helper()
	report, err := compression.Restore(t.Context(), db.Engine, table, 0)
	require.NoError(t, err)
	require.Equal(t, compression.Restored, report.State)
}

var errCrash = errors.New("crashed")

// hooked calls a hook before each statement and on both sides of each commit.
type hooked struct {
	engine.Source
	hook func(sql string) error
}

// crashing fails from the n-th point on, as if its process had died there.
func crashing(db engine.Source, n int) hooked {
	return hooked{db, func(string) error {
		if n--; n < 0 {
			return errCrash
		}
		return nil
	}}
}

func (h hooked) Begin(ctx context.Context, mode engine.Mode) (engine.Tx, error) {
	tx, err := h.Source.Begin(ctx, mode)
	if mode == engine.Autocommit { // the lookout for waiting sessions, which has a goroutine of its own
		return tx, err
	}
	return hookedTx{tx, h.hook, mode}, err
}

type hookedTx struct {
	engine.Tx
	hook func(string) error
	mode engine.Mode
}

func (h hookedTx) Exec(ctx context.Context, sql string, args ...any) (int64, error) {
	if err := h.hook(sql); err != nil {
		return 0, err
	}
	return h.Tx.Exec(ctx, sql, args...)
}

func (h hookedTx) Query(ctx context.Context, each func([]engine.Value) error, sql string, args ...any) error {
	if err := h.hook(sql); err != nil {
		return err
	}
	return h.Tx.Query(ctx, each, sql, args...)
}

func (h hookedTx) Commit(ctx context.Context) error {
	if h.mode == engine.Read {
		return h.Tx.Commit(ctx)
	}
	if err := h.hook("COMMIT"); err != nil {
		return err
	}
	if err := h.Tx.Commit(ctx); err != nil {
		return err
	}
	return h.hook("committed")
}
