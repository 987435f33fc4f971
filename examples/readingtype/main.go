// Readingtype loads a table with a reading type of the caller's own. It works on temporary SQLite files.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/replication"
)

// Some orders have no date, and some lie outside the years that the reading type is told of.
const shop = `
CREATE TABLE orders (id INTEGER PRIMARY KEY, placed_on TEXT);
CREATE INDEX orders_placed_on ON orders (placed_on);
WITH RECURSIVE days (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM days WHERE n < 900)
INSERT INTO orders SELECT n, CASE WHEN n % 100 > 0 THEN date('2021-06-01', (2 * n) || ' days') END FROM days`

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "readingtype")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	source, err := sql.Open("sqlite", filepath.Join(dir, "shop.db"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	target, err := sql.Open("sqlite", filepath.Join(dir, "report.db"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	if _, err := source.ExecContext(ctx, shop); err != nil {
		return err
	}

	src := sqlite.New(source)
	orders, err := src.Describe(ctx, "orders")
	if err != nil {
		return err
	}
	plan, err := accessplan.AccessPlanner{
		Source:      src,
		ReadingType: byYear{column: "placed_on", first: 2023, last: 2025},
		ChunkRows:   300, // A table that fits in one chunk is not divided.
	}.Plan(ctx, orders)
	if err != nil {
		return err
	}
	for _, chunk := range plan.Chunks {
		fmt.Printf("%s chunk %d: %s %v\n", plan.ReadingType, chunk.Number, chunk.Range.Where.SQL, chunk.Range.Where.Args)
	}
	if err := (replication.Loader{Source: src, Sink: sqlite.New(target)}).Load(ctx, plan); err != nil {
		return err
	}

	var all, dated int
	if err := target.QueryRowContext(ctx, "SELECT count(*), count(placed_on) FROM orders").Scan(&all, &dated); err != nil {
		return err
	}
	fmt.Printf("the copy has %d orders, %d of them without a date\n", all, all-dated)
	return nil
}
