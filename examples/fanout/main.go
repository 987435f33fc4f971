// One PostgreSQL source feeds a PostgreSQL target and a filtered SQLite file, each at its own pace.
//
//	go run ./examples/fanout SOURCE_URL TARGET_URL
//
// Both must be empty databases: the example makes a table of orders.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/examples/internal/shop"
	"github.com/tablerelay/tablerelay/replication"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: fanout SOURCE_URL TARGET_URL")
	}
	run(context.Background(), os.Stdout, os.Args[1], os.Args[2])
}

func run(ctx context.Context, out io.Writer, sourceURL, targetURL string) {
	source, err := pgxpool.New(ctx, sourceURL)
	shop.Check(err)
	defer source.Close()
	warehouse, err := pgxpool.New(ctx, targetURL)
	shop.Check(err)
	defer warehouse.Close()
	europe, remove := shop.TempDB()
	defer remove()
	_, err = source.Exec(ctx, shop.Orders)
	shop.Check(err)

	r, err := replication.New(postgres.New(source), postgres.New(warehouse), replication.Config{})
	shop.Check(err)
	whole := r.Targets()[0]
	regional, err := r.Join(sqlite.New(europe), replication.Config{PerTable: replication.PerTable{
		"orders": {Rules: replication.Rules{
			Where: engine.Condition{SQL: "region = $1", Args: []engine.Value{engine.TextValue("eu")}},
		}},
	}})
	shop.Check(err)
	ended := make(chan error)
	go func() { ended <- r.Replicate(ctx) }()

	show := func(moment string) {
		db := stdlib.OpenDBFromPool(warehouse)
		_, err := fmt.Fprintf(out, "%s: warehouse %s; europe %s\n", moment, shop.Summary(db), shop.Summary(europe))
		shop.Check(err)
		shop.Check(db.Close())
	}
	shop.Check(r.Wait(ctx))
	show("loaded")

	shop.Check(regional.Suspend(ctx))
	_, err = source.Exec(ctx, `INSERT INTO orders VALUES (4, 'eu', 40, '2027-01-04')`)
	shop.Check(err)
	shop.Check(whole.Wait(ctx))
	show("suspended")

	shop.Check(regional.Resume(ctx))
	shop.Check(regional.Wait(ctx))
	show("resumed")

	shop.Check(r.Stop(ctx, replication.StopOptions{All: true}))
	shop.Check(<-ended)
}
