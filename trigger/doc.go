// Package trigger captures the changes of tables in PostgreSQL or SQLite, with triggers that log the keys of changed
// rows into one [queue.Buffer]. It needs no superuser, replication slot or extension.
//
// [Capture.Install] registers a consumer and returns its [Log]. All consumers share one capture of each table, whose
// entries form a lane of the buffer. For each [queue.Batch] of the log, a consumer
//
//  1. calls [Inspect], and compares each table's [Fingerprint] with the one that it stored, because some changes fire
//     no trigger. The [Drift] says whether to describe the table again, or to copy it again;
//  2. calls [Changes] to learn which tables have entries;
//  3. removes the [Keys] of each from its copy, and adds the rows that have those keys at the batch's snapshot.
//
// Since the log holds keys and not rows, a batch can be applied twice, and a row that changed often is read once.
//
// [Log.Close] takes the triggers out with their last consumer, and leaves nothing behind.
package trigger
