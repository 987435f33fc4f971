package postgres_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
)

// Design shows what a table would become. It needs no server, and Open connects only on first use.
func ExampleEngine_Design() {
	target, err := postgres.Open(context.Background(), "postgres://app@localhost/shop")
	if err != nil {
		log.Panic(err)
	}
	defer target.Close()

	design, omitted, err := target.Design(&engine.Table{
		Name: engine.Name{Schema: "public", Name: "orders"}, Dialect: engine.SQLite,
		Columns: []engine.Column{
			{Name: "id", Type: "INTEGER", Kind: engine.KindInteger},
			{Name: "placed_at", Type: "DATETIME", Kind: engine.KindTimestamp},
			{Name: "code", Type: "TEXT", Kind: engine.KindText, Default: "(random())"},
		},
	})
	if err != nil {
		log.Panic(err)
	}
	for _, column := range design.Columns {
		fmt.Println(column.Name, column.Type)
	}
	fmt.Println("left out:", omitted)
	// Output:
	// id bigint
	// placed_at timestamp without time zone
	// code text
	// left out: [public.orders: default (random()) of column code]
}
