// Package compression folds the old history of a fact table and keeps the recent.
//
// A table in audit mode gets a row for every change, stamped with time, user and source, so it never shrinks:
//
//	account  month    amount  user  changed_at
//	rent     2020-01  100.10  ann   2020-01-05
//	rent     2020-01   -0.10  bob   2020-01-09
//
// Once nobody asks who changed what, those rows can become one, and every report gives the same totals:
//
//	rent     2020-01  100.00  -     2020-01-09
//
// A [Config] gives each column its part: dimensions say which rows belong together, key figures are summed, audit
// columns get fixed values, and the timestamp tells which rows are old. [Compressor.DryRun] says what would happen,
// and [Compressor.Run] does it, on PostgreSQL or SQLite.
//
// # Safety
//
// A run works in slices, one transaction each, with ordinary DELETE and INSERT, beside the application's writers.
// Before a slice commits, each folded row is compared with the exact sums of the rows that it replaces. So the totals
// are right wherever a run is killed; the next run finishes it, at the same cut-off; and a run that finds nothing new
// changes nothing.
//
// The replaced rows go to a backup table in the same transaction. [Runs] lists the runs, [Restore] undoes one, and
// [DropBackup] frees its space.
//
// # Ledgers and schedules
//
// [Ledger] reaches the same result in steps, for downstream readers that take only inserts. [Scheduler] runs on a
// [Schedule], and can wait for the caller's signal too.
package compression
