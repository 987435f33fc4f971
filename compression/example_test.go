package compression_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/engine/sqlite"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func openBooks() (db *sql.DB, remove func()) {
	dir := must(os.MkdirTemp("", "books"))
	db = must(sql.Open("sqlite", filepath.Join(dir, "books.db")))
	must(db.Exec(`
		CREATE TABLE facts (account TEXT, amount DECIMAL(12,2), author TEXT, changed_at DATETIME);
		INSERT INTO facts VALUES
			('rent', 0.1, 'ann', '2020-01-05'), ('rent', 0.2, 'bob', '2020-01-09'),
			('fuel', 40, 'ann', '2020-01-05'), ('fuel', -40, 'ann', '2020-01-06'),
			('rent', 7, 'bob', datetime('now'))`))
	return db, func() { _, _ = db.Close(), os.RemoveAll(dir) }
}

func printBooks(db *sql.DB) {
	var books string
	must(0, db.QueryRow(`
		SELECT group_concat(concat_ws(' ', account, amount, author), ', ' ORDER BY changed_at, account) FROM facts`,
	).Scan(&books))
	fmt.Println(books)
}

var books = compression.Config{
	Table:      "facts",
	Dimensions: []string{"account"},
	KeyFigures: []string{"amount"},
	Audit:      map[string]any{"author": "folded"},
	Timestamp:  "changed_at",
}

func Example() {
	ctx := context.Background()
	db, remove := openBooks()
	defer remove()
	source := sqlite.New(db)

	report := must(must(compression.New(source, books)).Run(ctx))
	fmt.Println(report.Before.Rows, "rows became", report.After.Rows)
	printBooks(db)

	must(compression.Restore(ctx, source, "facts", report.ID))
	printBooks(db)
	// Output:
	// 5 rows became 2
	// rent 0.3 folded, rent 7 bob
	// fuel 40 ann, rent 0.1 ann, fuel -40 ann, rent 0.2 bob, rent 7 bob
}

func ExampleLedger_Run() {
	db, remove := openBooks()
	defer remove()

	ledger := must(compression.New(sqlite.New(db), books)).Ledger()
	must(ledger.Run(context.Background(), func(ctx context.Context, _ compression.Report) error {
		var postings int
		err := db.QueryRowContext(ctx, `SELECT count(*) FROM facts WHERE rowid > 5`).Scan(&postings)
		fmt.Println("downstream takes", postings, "postings")
		return err
	}))
	printBooks(db)
	// Output:
	// downstream takes 8 postings
	// rent 0.3 folded, rent 7 bob
}
