package accessplan_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/sqlite"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// shop makes a SQLite source with 1,000 orders, whose ids grow ever sparser.
func shop(ctx context.Context) (src *sqlite.Engine, remove func()) {
	dir := must(os.MkdirTemp("", "shop"))
	db := must(sql.Open("sqlite", filepath.Join(dir, "shop.db")))
	must(db.ExecContext(ctx, `
		CREATE TABLE orders (id INTEGER PRIMARY KEY, year INTEGER);
		CREATE INDEX orders_year ON orders (year);
		WITH RECURSIVE s (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 1000)
		INSERT INTO orders SELECT i * i, 2022 + i % 4 FROM s`))
	return sqlite.New(db), func() {
		_ = db.Close()
		_ = os.RemoveAll(dir)
	}
}

func ExampleIndex() {
	ctx := context.Background()
	src, remove := shop(ctx)
	defer remove()

	planner := accessplan.AccessPlanner{Source: src, ReadingType: accessplan.Index(), ChunkRows: 400}
	plan := must(planner.Plan(ctx, must(src.Describe(ctx, "orders"))))
	for _, chunk := range plan.Chunks {
		fmt.Println(chunk.Rows, "rows:", chunk.Range.Where.SQL, chunk.Range.Where.Args)
	}
	// Output:
	// 400 rows: "id" < $1 [160801]
	// 400 rows: "id" >= $1 AND "id" < $2 [160801 641601]
	// 200 rows: "id" >= $1 [641601]
}

func ExampleAccessPlanner_delimitations() {
	ctx := context.Background()
	src, remove := shop(ctx)
	defer remove()

	planner := accessplan.AccessPlanner{
		Source:        src,
		Delimitations: []engine.Condition{{SQL: "year = 2025"}, {SQL: "year >= 2023"}},
		ChunkRows:     200,
	}
	plan := must(planner.Plan(ctx, must(src.Describe(ctx, "orders"))))
	fmt.Printf("%s: %s\n", plan.ReadingType, plan.Reason)
	for _, access := range plan.AccessPlans {
		fmt.Printf("%s: %d rows in %d chunks\n", access.Label, access.Rows, access.Chunks)
	}
	// Output:
	// index: every delimitation uses year, whose index spares each a whole scan
	// year = 2025: 250 rows in 2 chunks
	// year >= 2023: 500 rows in 3 chunks
	// all other rows: 250 rows in 2 chunks
}
