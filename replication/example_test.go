package replication_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/replication"
)

// people makes a source with one table.
func people(ctx context.Context) (source *sqlite.Engine, exec func(string), remove func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	source, err = sqlite.Create(filepath.Join(dir, "people.db"))
	check(err)
	exec = func(sql string) {
		check(engine.Transact(ctx, source, engine.Write, func(tx engine.Tx) error {
			_, err := tx.Exec(ctx, sql)
			return err
		}))
	}
	exec(`CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT, password TEXT);
		INSERT INTO people VALUES (1, 'ann', 'secret'), (2, 'bo', 'secret')`)
	return source, exec, func() {
		check(source.Close())
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func ExampleReplicator_Once() {
	ctx := context.Background()
	source, exec, remove := people(ctx)
	defer remove()
	sink := new(enginetest.Recorder)

	r, err := replication.New(source, sink, replication.Config{})
	check(err)
	check(r.Once(ctx))
	fmt.Println(sink.Rows("people"))

	exec(`DELETE FROM people WHERE name = 'bo'`)
	check(r.Once(ctx))
	fmt.Println(sink.Rows("people"))
	// Output:
	// [[1 ann secret] [2 bo secret]]
	// [[1 ann secret]]
}

func ExampleRules() {
	ctx := context.Background()
	source, _, remove := people(ctx)
	defer remove()
	sink := new(enginetest.Recorder)

	rules := replication.Rules{
		Drop:    []string{"password"},
		Columns: []replication.ColumnRule{{Name: "letters", SQL: "length(name)"}},
		Convert: func(row *replication.Row) error {
			row.Set("name", engine.TextValue(strings.ToUpper(row.Get("name").String())))
			return nil
		},
	}
	r, err := replication.New(source, sink, replication.Config{PerTable: replication.PerTable{"people": {Rules: rules}}})
	check(err)
	check(r.Load(ctx))
	fmt.Println(sink.Rows("people"))
	// Output: [[1 ANN 3] [2 BO 2]]
}
