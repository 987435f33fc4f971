package trigger_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/trigger"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	db := must(sql.Open("sqlite", filepath.Join(dir, "shop.db")))
	defer db.Close()
	must(db.ExecContext(ctx, `CREATE TABLE orders (id INTEGER PRIMARY KEY, state TEXT);
		INSERT INTO orders VALUES (1, 'new'), (2, 'new')`))

	source := sqlite.New(db)
	orders := must(source.Describe(ctx, "orders"))
	log := must(trigger.Capture{Source: source}.Install(ctx, "reporting", orders))
	before := must(log.Tables(ctx))[0]

	must(db.ExecContext(ctx, `UPDATE orders SET state = 'paid' WHERE id = 2`))

	batch := must(log.Begin(ctx))
	defer batch.Close()
	lanes := []int{before.Lane}
	now := must(trigger.Inspect(ctx, batch.Tx, lanes))[0]
	fmt.Println("copy again:", now.Print.Since(before.Print).Rows)

	for _, change := range must(trigger.Changes(ctx, batch, batch.Confirmed, lanes)) {
		keys := trigger.Keys(batch, batch.Confirmed, change, orders, false)
		err := batch.Tx.Read(orders, engine.Selection{Keys: keys}).Rows(ctx, func(rows *engine.Rows) error {
			for row := range rows.All() {
				fmt.Println("changed:", row)
			}
			return nil
		})
		if err != nil {
			panic(err)
		}
	}
	// Output:
	// copy again: false
	// changed: [2 paid]
}
