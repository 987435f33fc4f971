// Package postgres makes a PostgreSQL database, version 14 or later, a source and a target of copies. It needs no
// superuser and no extension.
//
// [New] borrows a pool, and [Open] makes one from a URL:
//
//	source := postgres.New(pool)
//	orders, err := source.Describe(ctx, "sales.orders")
//	...
//	err = engine.Transact(ctx, source, engine.Read, func(tx engine.Tx) error {
//		return tx.Read(orders, engine.Selection{}).Rows(ctx, func(rows *engine.Rows) error {
//			fmt.Println(rows.Len())
//			return nil
//		})
//	})
//
// [Wrap] lets tablerelay work inside a transaction of yours, and [Unwrap] lets you work inside one of its own.
//
// # Connections
//
// Every setting is local to its transaction and no statement is prepared under a name. So a borrowed pool stays as
// it was, and PgBouncer in transaction mode works. Read transactions leave one connection of the pool for writers.
//
// A snapshot, a lock and an Autocommit transaction each have a connection outside the pool, made with the pool's
// configuration and its BeforeConnect and AfterConnect hooks. One more is shared by all long readings. Behind a
// pooler, Autocommit runs under the role's own settings, timeouts included.
//
// # Reading
//
// A reading takes one round trip, and holds the table's lock only while the server works on it. It never queues for
// that lock. If it lasts and another session comes to wait for the lock, it fails with a passing fault, so a
// migration waits about half a second, or up to a second if the consumer has stalled.
//
// TRUNCATE, VACUUM FULL and some forms of ALTER TABLE ignore snapshots: an older transaction would find the table
// empty, or a column holding another's values. Each reading checks for them, and fails with engine.ErrRewritten.
//
// After a failed reading the transaction can go on, unless the server could be stopped only by closing the connection.
package postgres
