// Three SQLite files feed one PostgreSQL table, whose key gains a column that says where each row is from.
//
//	go run ./examples/fanin TARGET_URL
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/examples/internal/shop"
	"github.com/tablerelay/tablerelay/replication"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: fanin TARGET_URL")
	}
	run(context.Background(), os.Stdout, os.Args[1])
}

func run(ctx context.Context, out io.Writer, targetURL string) {
	pool, err := pgxpool.New(ctx, targetURL)
	shop.Check(err)
	defer pool.Close()
	headOffice := postgres.New(pool)

	for i, branch := range []string{"lisbon", "oslo", "rome"} {
		till, remove := shop.TempDB()
		defer remove()
		shop.Exec(till, shop.Orders)

		r, err := replication.New(sqlite.New(till), headOffice, replication.Config{PerTable: replication.PerTable{
			"*": {Rules: replication.Rules{Origin: &engine.Share{Column: "branch", Value: branch}}},
		}})
		shop.Check(err)
		shop.Check(r.Once(ctx))

		// All branches use the same ids, and each one's deletes touch only its own rows.
		shop.Exec(till, fmt.Sprintf(`DELETE FROM orders WHERE id <= %d`, i))
		shop.Check(r.Once(ctx))
	}

	var summary string
	shop.Check(pool.QueryRow(ctx, `SELECT string_agg(branch || ' ' || id, ', ' ORDER BY branch, id) FROM orders`).Scan(&summary))
	_, err = fmt.Fprintln(out, summary)
	shop.Check(err)
}
