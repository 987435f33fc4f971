package distributed_test

import (
	"context"
	"log"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/replication/distributed"
)

// The examples need PostgreSQL, and so are compiled but not run.
var source, target *pgxpool.Pool

func ExampleCoordinator() {
	ctx, config := context.Background(), replication.Config{Tables: []string{"orders"}}
	coordinator, err := distributed.NewCoordinator(ctx, distributed.Databases{Source: source, Target: target}, config)
	if err != nil {
		log.Fatal(err)
	}
	config.Dispatch = coordinator.Dispatch
	r, err := replication.New(postgres.New(source), postgres.New(target), config)
	if err != nil {
		log.Fatal(err)
	}
	log.Print(r.Replicate(ctx))
}

func ExampleRegister() {
	ctx := context.Background()
	// The application's River tables are in the target's schema public. The coordinator is given the same Databases.
	worker, err := distributed.NewWorker(ctx, distributed.Databases{Source: source, Target: target, Schema: "public"}, replication.Config{})
	if err != nil {
		log.Fatal(err)
	}
	config := &river.Config{} // with the application's own workers and queues
	if err := distributed.Register(config, worker); err != nil {
		log.Fatal(err)
	}
	client, err := river.NewClient(riverpgxv5.New(target), config)
	if err != nil {
		log.Fatal(err)
	}
	log.Print(client.Start(ctx))
	<-client.Stopped()
	worker.Close()
}
