// This program compresses three years of audit history in a temporary SQLite file, and restores it.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/engine/sqlite"
)

const history = `
CREATE TABLE facts (
  id INTEGER PRIMARY KEY, account TEXT, region TEXT, amount DECIMAL(12,2), author TEXT, changed_at DATETIME);

WITH RECURSIVE days(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM days WHERE n < 999)
INSERT INTO facts (account, region, amount, author, changed_at)
SELECT 'account ' || (n % 5), iif(n % 2, 'north', 'south'), 0.10, 'user ' || (n % 7),
       datetime('now', -n || ' days', '-12 hours')
FROM days`

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "compression")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "books.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, history); err != nil {
		return err
	}

	source := sqlite.New(db) // or postgres.New(pool)
	compressor, err := compression.New(source, compression.Config{
		Table:      "facts",
		Dimensions: []string{"account", "region"},
		KeyFigures: []string{"amount"},
		Audit:      map[string]any{"author": "compression"},
		Timestamp:  "changed_at",
		Surrogate:  "id",
	})
	if err != nil {
		return err
	}

	plan, err := compressor.DryRun(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "dry run: %d old rows would become %d\n", plan.Removed, plan.Added)

	report, err := compressor.Run(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "run %d: %d rows became %d; the old ones are in %s\n",
		report.ID, report.Before.Rows, report.After.Rows, report.Backup)

	if _, err := compression.Restore(ctx, source, "facts", report.ID); err != nil {
		return err
	}
	var rows int
	if err := db.QueryRowContext(ctx, "SELECT count(*) FROM facts").Scan(&rows); err != nil {
		return err
	}
	fmt.Fprintf(out, "restored: %d rows\n", rows)
	return nil
}
