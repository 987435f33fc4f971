package queue_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/queue"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func temporaryDatabase() (db *sqlite.Engine, remove func()) {
	dir, err := os.MkdirTemp("", "queue")
	must(err)
	db, err = sqlite.Create(filepath.Join(dir, "app.db"))
	must(err)
	return db, func() { must(errors.Join(db.Close(), os.RemoveAll(dir))) }
}

func Example() {
	ctx := context.Background()
	db, remove := temporaryDatabase()
	defer remove()

	events := queue.Topic{DB: db, Name: "events"}
	must(events.Create(ctx))
	archive, err := events.Subscribe(ctx, "archive", queue.Settings{PackageSize: 2})
	must(err)

	must(events.Enqueue(ctx,
		queue.Entry{Payload: []byte("signed up")},
		queue.Entry{Payload: []byte("cpu=0.4"), Kind: queue.Metric},
		queue.Entry{Payload: []byte("ordered")},
		queue.Entry{Payload: []byte("paid")},
	))

	show := queue.Packages(func(_ context.Context, p *queue.Package) error {
		fmt.Println("package:")
		for _, entry := range p.Entries {
			fmt.Printf("  %s\n", entry.Payload)
		}
		return nil
	})
	// Run does this again and again.
	must(queue.Processor{Queue: archive, Handler: show}.Step(ctx))
	// Output:
	// package:
	//   signed up
	//   ordered
	// package:
	//   paid
}

func ExampleSubscriber_PutBack() {
	ctx := context.Background()
	db, remove := temporaryDatabase()
	defer remove()
	events := queue.Topic{DB: db, Name: "events"}
	must(events.Create(ctx))
	mailer, err := events.Subscribe(ctx, "mailer", queue.Settings{MaxAttempts: 1})
	must(err)
	must(events.Enqueue(ctx, queue.Entry{Payload: []byte("welcome")}))

	broken := queue.Packages(func(context.Context, *queue.Package) error { return errors.New("no such template") })
	must(queue.Processor{Queue: mailer, Handler: broken}.Step(ctx))
	letters, err := mailer.DeadLetters(ctx, 0, 10)
	must(err)
	fmt.Printf("set aside: %s (%s)\n", letters[0].Payload, letters[0].Error)

	_, err = mailer.PutBack(ctx)
	must(err)
	waiting, err := mailer.Peek(ctx, 10)
	must(err)
	fmt.Printf("waiting: %s\n", waiting[0].Payload)
	// Output:
	// set aside: welcome (no such template)
	// waiting: welcome
}

// A trigger fills a buffer, and a handler takes whole batches.
func ExampleBuffer() {
	ctx := context.Background()
	db, remove := temporaryDatabase()
	defer remove()
	exec := func(sql string) {
		must(engine.Transact(ctx, db, engine.Write, func(tx engine.Tx) error {
			_, err := tx.Exec(ctx, sql)
			return err
		}))
	}

	signups := queue.Buffer{DB: db, Name: "signups", Columns: []string{"name text"}}
	must(engine.Transact(ctx, db, engine.Write, func(tx engine.Tx) error { return signups.Create(ctx, tx) }))
	counter := signups.Consumer("counter")
	must(counter.Register(ctx))
	exec(`CREATE TABLE users (name text);
		CREATE TRIGGER signup AFTER INSERT ON users BEGIN ` + signups.Append("lane, name", "VALUES (1, NEW.name)") + ` END`)

	count := queue.HandlerFunc(func(ctx context.Context, batch *queue.Batch) error {
		err := batch.Query(ctx, func(row []engine.Value) error {
			fmt.Println("new users:", row[0])
			return nil
		}, batch.Entries(batch.Confirmed, "1", "count(*)"))
		if err != nil {
			return err
		}
		position, err := batch.Seal(ctx, batch.Confirmed)
		if err == nil {
			batch.Done(position, position)
		}
		return err
	})
	for _, names := range []string{"('Ada'), ('Bo')", "('Cy')"} {
		exec(`INSERT INTO users VALUES ` + names)
		must(queue.Processor{Queue: counter, Handler: count}.Step(ctx))
	}
	// Output:
	// new users: 2
	// new users: 1
}
