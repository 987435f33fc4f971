// Package sqlite makes a SQLite file a source and a target of tablerelay. It uses the pure Go driver
// modernc.org/sqlite.
//
// [Open] is for a file that must exist, such as a source. [Create] is for a target, and makes the file at the first
// write. [New] borrows a pool of your own, and [Wrap] a transaction.
//
// # Values
//
// Reading gives each value's storage class and bytes, whatever the column's declared type. Writing never lets a
// column's affinity change a value: the text 007 in an INTEGER column, or 2^53+1 in a REAL one, is an
// [engine.RowError] that wraps [engine.ErrMisfit].
//
// # Sharing the file
//
// SQLite has one writer at a time. The writers of one Engine take turns in order, and wait up to five seconds for
// those of other programs before they fail with a passing fault. Unless the file is in WAL mode, readers hold up
// writers too; [Engine.Info] warns of that, and the journal mode of an existing file is never changed.
//
// Foreign keys are not enforced while a copy is written, so nothing cascades. SQLite cannot switch triggers off:
// those on a target table fire, and see an update as a delete and an insert.
package sqlite
