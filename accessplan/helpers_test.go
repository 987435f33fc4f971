package accessplan_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// series starts a query over the numbers i from 1 to n.
func series(n int) string {
	return fmt.Sprintf("WITH RECURSIVE s (i) AS (SELECT CAST(1 AS bigint) UNION ALL SELECT i + 1 FROM s WHERE i < %d) ", n)
}

// orders makes the table t with n rows.
func orders(t *testing.T, db *dbtest.DB, n int) {
	t.Helper()
	db.Exec(t, `CREATE TABLE t (id integer PRIMARY KEY, c integer, note text)`)
	db.Exec(t, `INSERT INTO t `+series(n)+`SELECT i, nullif(i % 7, 0), 'a note that takes some room: ' || i FROM s`)
}

func describe(t *testing.T, db *dbtest.DB, name string) *engine.Table {
	t.Helper()
	table, err := db.Engine.Describe(t.Context(), name)
	require.NoError(t, err)
	return table
}

// planOf plans a table, and passes the chunks through JSON as a checkpoint would.
func planOf(t *testing.T, db *dbtest.DB, name string, planner accessplan.AccessPlanner) accessplan.Plan {
	t.Helper()
	if planner.Source == nil {
		planner.Source = db.Engine
	}
	plan, err := planner.Plan(t.Context(), describe(t, db, name))
	require.NoError(t, err)
	stored, err := json.Marshal(plan.Chunks)
	require.NoError(t, err)
	plan.Chunks = nil
	require.NoError(t, json.Unmarshal(stored, &plan.Chunks))
	return plan
}

func collect(ctx context.Context, feed engine.Feed) (lines []string, err error) {
	err = feed.Rows(ctx, func(rows *engine.Rows) error {
		for row := range rows.All() {
			line, err := json.Marshal(row)
			if err != nil {
				return err
			}
			lines = append(lines, string(line))
		}
		return nil
	})
	return lines, err
}

// requireCover checks that the chunks' rows are the table's, each once, and returns the size of each chunk.
func requireCover(t *testing.T, plan accessplan.Plan) (sizes []int) {
	t.Helper()
	tx, err := plan.Planner.Source.Begin(t.Context(), engine.Read)
	require.NoError(t, err)
	defer tx.Rollback()
	read := func(r engine.Range) []string {
		rows, err := collect(t.Context(), tx.Read(plan.Table, engine.Selection{Filter: plan.Planner.Filter, Range: r}))
		require.NoError(t, err, "%+v", r)
		return rows
	}
	var got []string
	counted := make([]int, len(plan.AccessPlans))
	for i, chunk := range plan.Chunks {
		require.Equal(t, i, chunk.Number)
		counted[chunk.AccessPlan]++
		rows := read(chunk.Range)
		got, sizes = append(got, rows...), append(sizes, len(rows))
	}
	for i, access := range plan.AccessPlans {
		require.Equal(t, access.Chunks, counted[i])
	}
	want := read(engine.Range{})
	require.Equal(t, len(want), len(got), "rows in chunks of %v", sizes)
	slices.Sort(want)
	slices.Sort(got)
	require.Equal(t, want, got)
	return sizes
}

// requireEven checks that there are several chunks, none with more than twice the mean.
func requireEven(t *testing.T, sizes []int) {
	t.Helper()
	total := 0
	for _, size := range sizes {
		total += size
	}
	require.Greater(t, len(sizes), 4)
	require.LessOrEqual(t, slices.Max(sizes)*len(sizes), 2*total, "%v", sizes)
}

// counting counts the transactions and statements that pass through a source.
type counting struct {
	engine.Source
	transactions, statements atomic.Int64
}

type countingTx struct {
	engine.Tx
	statements *atomic.Int64
}

func (c *counting) Begin(ctx context.Context, mode engine.Mode) (engine.Tx, error) {
	c.transactions.Add(1)
	tx, err := c.Source.Begin(ctx, mode)
	return countingTx{tx, &c.statements}, err
}

func (tx countingTx) Exec(ctx context.Context, sql string, args ...any) (int64, error) {
	tx.statements.Add(1)
	return tx.Tx.Exec(ctx, sql, args...)
}

func (tx countingTx) Query(ctx context.Context, each func([]engine.Value) error, sql string, args ...any) error {
	tx.statements.Add(1)
	return tx.Tx.Query(ctx, each, sql, args...)
}

func pick(db *dbtest.DB, postgres, sqlite string) string {
	if db.Dialect == engine.Postgres {
		return postgres
	}
	return sqlite
}

// ownObjects counts what tablerelay has in a database.
func ownObjects(t *testing.T, db *dbtest.DB) int64 {
	t.Helper()
	return db.Int(t, pick(db,
		`SELECT (SELECT count(*) FROM pg_namespace WHERE nspname = 'tablerelay')
		      + (SELECT count(*) FROM pg_class WHERE relname LIKE 'tablerelay%')`,
		`SELECT count(*) FROM sqlite_schema WHERE name LIKE 'tablerelay%'`))
}
