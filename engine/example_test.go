package engine_test

import (
	"fmt"
	"log"

	"github.com/tablerelay/tablerelay/engine"
)

func ExampleCondition_Expand() {
	where := engine.Condition{SQL: `region = $1 AND note <> '$1'`, Args: []engine.Value{engine.TextValue("eu")}}
	var args []engine.Value
	sql, err := where.Expand(engine.SQLite, func(v engine.Value) string {
		args = append(args, v)
		return "?"
	})
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("%q %v\n", sql, args) // the line break ends a comment, should the condition close with one
	// Output: "(region = ? AND note <> '$1'\n)" [eu]
}

func ExampleRows() {
	rows := engine.NewRows(2)
	rows.Append(engine.IntValue(1), engine.TextValue("ann"))
	rows.Append(engine.IntValue(2), engine.TextValue("bo"))
	for row := range rows.All() {
		fmt.Println(row)
	}
	// Output:
	// [1 ann]
	// [2 bo]
}
