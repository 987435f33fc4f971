package distributed_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/replication/distributed"
)

const (
	midChunk  = "in the middle of a chunk"
	stallsAt  = 300 // rows
	afterward = "the stalled chunk goes on"
)

type role func(ctx context.Context, value string, databases distributed.Databases) error

func runProcess(run role, value, source, target string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var databases distributed.Databases
	if databases.Source, err = pgxpool.New(ctx, source); err != nil {
		return err
	}
	if databases.Target, err = pgxpool.New(ctx, target); err != nil {
		return err
	}
	return run(ctx, value, databases)
}

func keepRow(*replication.Row) error { return nil }

var commands = map[string]func(*replication.Replicator, context.Context) error{
	"load": (*replication.Replicator).Load, "replicate": (*replication.Replicator).Once,
}

func runCoordinatorProcess(ctx context.Context, command string, databases distributed.Databases) error {
	config := replication.Config{ChunkRows: 500, PerTable: replication.PerTable{"*": {Rules: replication.Rules{Convert: keepRow}}}}
	coordinator, err := distributed.NewCoordinator(ctx, databases, config)
	if err != nil {
		return err
	}
	config.Dispatch = coordinator.Dispatch
	r, err := replication.New(postgres.New(databases.Source), postgres.New(databases.Target), config)
	if err != nil {
		return err
	}
	return commands[command](r, ctx)
}

// runWorkerProcess is a worker that stalls in its first chunk, until its standard input is closed.
func runWorkerProcess(ctx context.Context, name string, databases distributed.Databases) error {
	var rows atomic.Int64
	worker, err := distributed.NewWorker(ctx, databases, replication.Config{
		Limits: replication.Limits{Workers: 1}, Logger: slog.New(slog.NewTextHandler(os.Stdout, nil)),
		PerTable: replication.PerTable{"*": {Rules: replication.Rules{Convert: func(*replication.Row) error {
			if rows.Add(1) == stallsAt {
				fmt.Println(midChunk)
				_, _ = io.Copy(io.Discard, os.Stdin)
				fmt.Println(afterward)
			}
			return nil
		}}}},
	})
	if err != nil {
		return err
	}
	defer worker.Close()
	worker.Name = name
	return worker.Run(ctx)
}
