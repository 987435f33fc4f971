package distributed_test

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/internal/pgcluster"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/replication/distributed"
)

// A coordinator and a worker usually run on different machines.
func Example() {
	ctx := context.Background()
	source, target, remove := twoDatabases(`CREATE TABLE orders AS SELECT generate_series(1, 1000) AS id`)
	defer remove()
	databases, config := distributed.Databases{Source: source, Target: target}, replication.Config{Tables: []string{"orders"}}

	worker, err := distributed.NewWorker(ctx, databases, config)
	check(err)
	defer worker.Close()
	worker.Name = "first"
	working, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- worker.Run(working) }()

	coordinator, err := distributed.NewCoordinator(ctx, databases, config)
	check(err)
	config.Dispatch = coordinator.Dispatch
	r, err := replication.New(postgres.New(source), postgres.New(target), config)
	check(err)
	check(r.Load(ctx))
	stop()
	check(<-stopped)

	statuses, err := r.Status(ctx)
	check(err)
	orders := statuses[0].Tables[0]
	fmt.Println(orders.RowsLoaded, "rows; chunks by worker:", orders.Workers)
	// Output: 1000 rows; chunks by worker: map[first:1]
}

func ExampleRegister() {
	ctx := context.Background()
	var source, target *pgxpool.Pool // the application's
	// The application's River tables are in the target's schema public. The coordinator is given the same Databases.
	worker, err := distributed.NewWorker(ctx, distributed.Databases{Source: source, Target: target, Schema: "public"}, replication.Config{})
	check(err)
	config := &river.Config{} // with the application's own workers and queues
	check(distributed.Register(config, worker))
	client, err := river.NewClient(riverpgxv5.New(target), config)
	check(err)
	check(client.Start(ctx))
	<-client.Stopped()
	worker.Close()
}

// twoDatabases starts a throwaway server, and fills the first database.
func twoDatabases(fill string) (source, target *pgxpool.Pool, remove func()) {
	ctx := context.Background()
	server, err := pgcluster.Start(ctx, "fsync=off")
	check(err)
	source, err = pgxpool.New(ctx, server.URL("postgres"))
	check(err)
	for _, sql := range []string{fill, `CREATE DATABASE target`} {
		_, err = source.Exec(ctx, sql)
		check(err)
	}
	target, err = pgxpool.New(ctx, server.URL("target"))
	check(err)
	return source, target, func() {
		source.Close()
		target.Close()
		check(server.Stop())
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
