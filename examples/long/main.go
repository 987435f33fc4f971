// The long way: capture, plan, load and apply, wired by hand.
package main

import (
	"context"
	"fmt"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/examples/internal/shop"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/trigger"
)

func main() {
	ctx := context.Background()
	live, removeLive := shop.TempDB()
	defer removeLive()
	report, removeReport := shop.TempDB()
	defer removeReport()
	shop.Exec(live, shop.Orders)
	src, dst := sqlite.New(live), sqlite.New(report)

	orders, err := src.Describe(ctx, "orders")
	shop.Check(err)
	log, err := trigger.Capture{Source: src}.Install(ctx, "reporting", orders)
	shop.Check(err)

	plan, err := accessplan.AccessPlanner{Source: src, ReadingType: accessplan.Index("placed_at"), ChunkRows: 1}.Plan(ctx, orders)
	shop.Check(err)
	shop.Check(replication.Loader{Source: src, Sink: dst, Log: log, Workers: 8}.Load(ctx, plan))
	fmt.Printf("loaded by %s: %s\n", plan.ReadingType, shop.Summary(report))

	// Step applies one batch. Run would go on until the context ends.
	shop.Exec(live, `DELETE FROM orders WHERE region = 'us'`)
	processor := queue.Processor{Queue: log, Handler: replication.Applier{Source: src, Sink: dst}}
	shop.Check(processor.Step(ctx))
	fmt.Println("applied:", shop.Summary(report))

	shop.Check(log.Close(ctx))
}
