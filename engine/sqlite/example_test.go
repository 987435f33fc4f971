package sqlite_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/sqlite"
)

func ExampleCreate() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	db, err := sqlite.Create(filepath.Join(dir, "shop.db"))
	if err != nil {
		panic(err)
	}
	defer db.Close()
	err = engine.Transact(ctx, db, engine.Write, func(tx engine.Tx) error {
		_, err := tx.Exec(ctx, "CREATE TABLE agents (id INTEGER PRIMARY KEY, code INTEGER)")
		return err
	})
	if err != nil {
		panic(err)
	}
	agents, err := db.Describe(ctx, "agents")
	if err != nil {
		panic(err)
	}

	// SQLite by itself would store 7.
	rows := engine.NewRows(2)
	rows.Append(engine.IntValue(1), engine.TextValue("007"))
	fmt.Println(db.Upsert(ctx, agents, rows))
	// Output:
	// row id=1, column code: a column of type INTEGER would change or refuse the value "007", and one with no type would keep it: the target cannot store it exactly
}
