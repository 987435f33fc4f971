// Package distributed spreads the initial load of PostgreSQL tables over several machines, through a River job queue.
//
// One process is the coordinator. It is an ordinary Replicator or Loader whose Dispatch is a [Coordinator]'s: it
// plans, enqueues a job for each chunk, builds the keys once all have landed, and goes on to replicate. Any number
// of processes run a [Worker], and may come and go at any time:
//
//	databases := distributed.Databases{Source: source, Target: target}
//
//	coordinator, err := distributed.NewCoordinator(ctx, databases, config)
//	config.Dispatch = coordinator.Dispatch
//	r, err := replication.New(postgres.New(source), postgres.New(target), config)
//	err = r.Replicate(ctx)
//
//	worker, err := distributed.NewWorker(ctx, databases, config) // elsewhere
//	err = worker.Run(ctx)
//
// A job only says that a chunk is wanted. What has landed is known from the marks that commit with the rows, so a job
// may run twice, even at once, or be lost, and the copy is still right. Jobs hold no credentials.
package distributed
