// Package queue is a double-buffer queue in PostgreSQL or SQLite. Many producers write quickly, inside their own
// transactions if they like, and a processor moves the entries in order to a slower store.
//
// # Topics
//
// A [Topic] takes entries. Each [Subscriber] gets them through a [Processor], whose handler is a [Packages] function:
//
//	events := queue.Topic{DB: db, Name: "events"}
//	err := events.Create(ctx)
//	archive, err := events.Subscribe(ctx, "archive", queue.Settings{})
//
//	err = events.Enqueue(ctx, queue.Entry{Payload: payload})
//
//	err = queue.Processor{Queue: archive, Handler: queue.Packages(store)}.Run(ctx)
//
// A committed entry is never lost, and one producer's entries keep their order. Delivery is at least once, and a crash
// repeats at most one package; what a handler writes in [Package.Tx] happens exactly once.
//
// # The double buffer
//
// Under a topic, and under tablerelay's change log, is a [Buffer]: two tables, of which writers append to the active
// one. Nothing is deleted row by row. Once every [Consumer] is past the idle table, [Buffer.Reclaim] empties it whole,
// and the two change roles.
//
// To flip, drain and truncate would lose a transaction that commits late, and on PostgreSQL no counter follows the
// order of commits. So a [Position] is a snapshot, and a [Batch] is every entry, in either table, that a new snapshot
// sees and the last one did not. A long transaction delays only its own entries.
//
// A [Handler] of whole batches, which keeps its position elsewhere, does this in each:
//
//  1. [Batch.Check] the position, in case the database was restored.
//  2. Read what is new, with [Batch.Lanes] and [Batch.Entries].
//  3. [Batch.Seal] the batch. That commits a token, after which no crash can take back what the snapshot saw.
//  4. Store the sealed position together with the work, and say [Batch.Done].
package queue
