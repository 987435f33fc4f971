// Package shop stands in for an application, so that the examples need no set-up.
package shop

import (
	"database/sql"
	"log"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // registers the driver
)

// Orders makes a small table in either engine.
const Orders = `
	CREATE TABLE orders (id integer PRIMARY KEY, region text NOT NULL, amount integer NOT NULL, placed_at text);
	CREATE INDEX orders_placed_at ON orders (placed_at);
	INSERT INTO orders VALUES (1, 'eu', 10, '2027-01-01'), (2, 'us', 20, '2027-01-02'), (3, 'eu', 30, '2027-01-03')`

// TempDB opens a new SQLite file as a live application should: in WAL mode, with a busy timeout.
func TempDB() (db *sql.DB, remove func()) {
	dir, err := os.MkdirTemp("", "shop")
	Check(err)
	db, err = sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)")
	Check(err)
	return db, func() {
		Check(db.Close())
		Check(os.RemoveAll(dir))
	}
}

// Exec runs statements.
func Exec(db *sql.DB, statements string) {
	_, err := db.Exec(statements)
	Check(err)
}

// Summary describes a table of orders.
func Summary(db *sql.DB) (summary string) {
	Check(db.QueryRow(`SELECT count(*) || ' orders worth ' || sum(amount) FROM orders`).Scan(&summary))
	return summary
}

// Check ends the program on an error.
func Check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
