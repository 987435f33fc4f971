// Package replication copies tables in parallel chunks and keeps the copies current.
//
// # The short way
//
// A [Replicator] does the whole job:
//
//	r, err := replication.New(postgres.New(pool), sqlite.New(db), replication.Config{Tables: []string{"orders"}})
//	err = r.Load(ctx)      // copy once
//	err = r.Replicate(ctx) // or: copy, then follow changes
//	err = r.Once(ctx)      // or: copy, catch up, return
//
// [Replicator.Join] adds more targets. [Rules] filter and reshape a table. Suspend, Resume, Reload, Stop, Status and
// Wait work from any process, since all state is in the target.
//
// # The long way
//
// A Replicator is made of parts that can be wired by hand, with the same guarantees:
//
//	orders, err := src.Describe(ctx, "orders")
//	log, err := trigger.Capture{Source: src}.Install(ctx, "reporting", orders)
//	plan, err := accessplan.AccessPlanner{Source: src}.Plan(ctx, orders)
//	err = replication.Loader{Source: src, Sink: dst, Log: log}.Load(ctx, plan)
//	err = queue.Processor{Queue: log, Handler: replication.Applier{Source: src, Sink: dst}}.Run(ctx)
//
// [Loader.LoadChunk] and queue.Processor.Step are synchronous, so a test or a job queue can drive them.
//
// # How a copy stays right
//
// A chunk commits with its mark, and a batch with its position, so a process can be killed anywhere. With capture,
// chunks are read at different times; a first batch then replaces every row that changed meanwhile, and only after
// that are the keys built. From there on each batch takes all replicating tables from one snapshot of the source to
// a later one, in one transaction of the target.
package replication
