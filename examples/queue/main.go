// Command queue counts page views exactly once: four producers enqueue them, and one processor adds them up.
// It works on a temporary SQLite file, and needs no set-up.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/queue"
)

const producers, visits = 4, 25

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "queue")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sqlite.Create(filepath.Join(dir, "site.db")) // or postgres.New(pool)
	if err != nil {
		return err
	}
	defer db.Close()
	err = engine.Transact(ctx, db, engine.Write, func(tx engine.Tx) error {
		_, err := tx.Exec(ctx, `CREATE TABLE totals (page text PRIMARY KEY, views integer)`)
		return err
	})
	if err != nil {
		return err
	}

	views := queue.Topic{DB: db, Name: "views"}
	if err := views.Create(ctx); err != nil {
		return err
	}
	totals, err := views.Subscribe(ctx, "totals", queue.Settings{PackageSize: 100})
	if err != nil {
		return err
	}
	processor := queue.Processor{Queue: totals, Handler: queue.Packages(count)}

	// A service would leave Run going. This program stops it when the producers are done, and takes one last step.
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- processor.Run(running) }()
	err = produce(ctx, views)
	stop()
	if runErr := <-stopped; err != nil || !errors.Is(runErr, context.Canceled) {
		return errors.Join(err, runErr)
	}
	if err := processor.Step(ctx); err != nil {
		return err
	}
	return report(ctx, views)
}

func produce(ctx context.Context, views queue.Topic) error {
	var group errgroup.Group
	for range producers {
		group.Go(func() error {
			for range visits {
				err := views.Enqueue(ctx,
					queue.Entry{Payload: []byte("/")},
					queue.Entry{Payload: []byte("/pricing")},
					queue.Entry{Payload: []byte("/")},
					queue.Entry{Payload: []byte("render=3ms"), Kind: queue.Metric}, // only for subscribers that ask
				)
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// count writes in the transaction that marks the package as done, so no crash can make it count a view twice.
func count(ctx context.Context, p *queue.Package) error {
	views := map[string]int{}
	for _, entry := range p.Entries {
		views[string(entry.Payload)]++
	}
	tx, err := p.Tx(ctx)
	if err != nil {
		return err
	}
	for page, n := range views {
		_, err := tx.Exec(ctx, `
			INSERT INTO totals VALUES ($1, $2) ON CONFLICT (page) DO UPDATE SET views = totals.views + excluded.views`, page, n)
		if err != nil {
			return err
		}
	}
	return nil
}

func report(ctx context.Context, views queue.Topic) error {
	status, err := views.Status(ctx)
	if err != nil {
		return err
	}
	fmt.Println("waiting:", status.Subscribers[0].Waiting)
	return engine.Transact(ctx, views.DB, engine.Read, func(tx engine.Tx) error {
		return tx.Query(ctx, func(row []engine.Value) error {
			fmt.Printf("%s: %s views\n", row[0], row[1])
			return nil
		}, `SELECT page, views FROM totals ORDER BY page`)
	})
}
