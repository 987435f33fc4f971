// The short way: a Replicator loads a table, follows its changes, and hands the copy over.
package main

import (
	"context"
	"fmt"

	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/examples/internal/shop"
	"github.com/tablerelay/tablerelay/replication"
)

func main() {
	ctx := context.Background()
	live, removeLive := shop.TempDB()
	defer removeLive()
	report, removeReport := shop.TempDB()
	defer removeReport()
	shop.Exec(live, shop.Orders)

	r, err := replication.New(sqlite.New(live), sqlite.New(report), replication.Config{Tables: []string{"orders"}})
	shop.Check(err)
	ended := make(chan error)
	go func() { ended <- r.Replicate(ctx) }()

	shop.Check(r.Wait(ctx))
	fmt.Println("loaded:", shop.Summary(report))

	shop.Exec(live, `INSERT INTO orders VALUES (4, 'us', 40, '2027-01-04')`)
	shop.Check(r.Wait(ctx))
	fmt.Println("followed:", shop.Summary(report))

	// Stopping the last table ends Replicate, and removes the triggers.
	shop.Check(r.Stop(ctx, replication.StopOptions{All: true}))
	shop.Check(<-ended)
}
