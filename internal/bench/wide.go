package main

import (
	"fmt"
	"strings"
)

// wideRows time the other features, and shapes that nothing was tuned to. Where one has a peer, it is ourselves.
func wideRows() []row {
	base, file, tiny := orders(1_000_000), sqliteOrders(1_000_000), orders(10)
	tiny.least = 10
	alone := func(name, work string, ours contest) row { return row{name: name, work: work, ours: ours} }
	const upperStatus = `(SELECT id, customer_id, upper(status), amount, ratio, placed_at, ship_on, ref, paid, note FROM orders)`
	return []row{
		alone("range-scan", "Load 1M orders by range scan", load(base, pg, "--reading-type", "range-scan")),
		alone("index", "Load 1M orders by index", load(base, pg, "--reading-type", "index")),
		alone("cluster-pointer", "Load 1M orders by cluster pointer", load(base, pg, "--reading-type", "cluster-pointer")),
		alone("resume", "Resume a load of 1M orders, killed halfway", resume(base)),
		alone("where", "Load the paid half of 1M orders", loadWhere(base, "paid")),
		alone("library", "Load 1M orders through the library", loadInLibrary("load", base, "orders")),
		alone("sql-rule", "Load 1M orders with a SQL rule", loadInLibrary("sql-rule", base, upperStatus)),
		alone("go-rule", "Load 1M orders with a Go rule", loadInLibrary("go-rule", base, upperStatus)),
		{name: "fan-out", work: "Load 1M orders into three targets", ours: fanOut(base, 1, 3),
			peers: []peer{{name: "three runs of ours", run: fanOut(base, 3, 1)}}},

		alone("mixed-pg-pg", "Catch up 320k changes, PostgreSQL to PostgreSQL", catchUp(mixedChanges(base), pg, near)),
		alone("mixed-pg-sqlite", "Catch up 320k changes, PostgreSQL to SQLite", catchUp(mixedChanges(base), lite, near)),
		alone("mixed-sqlite-pg", "Catch up 320k changes, SQLite to PostgreSQL", catchUp(mixedChanges(file), pg, near)),
		alone("mixed-sqlite-sqlite", "Catch up 320k changes, SQLite to SQLite", catchUp(mixedChanges(file), lite, near)),
		alone("small-batch", "Catch up 100 changes to 20M rows, with no scan", smallBatch),
		alone("status", "Status with a backlog of 1M", status(bulkInsert)),

		alone("verify-pg-sqlite", "Verify 1M orders, PostgreSQL to SQLite", verify(base, lite)),
		alone("verify-sqlite-pg", "Verify 1M orders, SQLite to PostgreSQL", verify(file, pg)),
		alone("verify-sqlite-sqlite", "Verify 1M orders, SQLite to SQLite", verify(file, lite)),
		alone("start-tables", "Capture and load 1,000 tables", startTables(manyTables(1000, 1000))),
		alone("verify-tables", "Verify 1,000 replicating tables", verifyTables(manyTables(1000, 1000))),

		alone("enqueue", "Enqueue 500k entries, 500 a call", enqueue(pg, queuedEntries, 500)),
		alone("enqueue-one", "Enqueue 5,000 entries, one a call", enqueue(pg, 5000, 1)),
		alone("enqueue-sqlite", "Enqueue 500k entries in SQLite, 500 a call", enqueue(lite, queuedEntries, 500)),
		alone("drain-sqlite", "Drain 500k entries in SQLite", drain(lite)),

		alone("columns", "Load 100k rows of 200 columns", load(manyColumns(100_000, 200), pg)),
		alone("big-values", "Load 500 values of 1 MB", load(bigValues, pg)),
		alone("uuid-key", "Load 1M orders with a random uuid key", load(uuidKeyed, pg)),
		alone("text-key", "Load 1M orders with a composite text key", load(textKeyed, pg)),
		alone("uuid-key-to-sqlite", "Load 1M orders with a random uuid key, PostgreSQL to SQLite", load(uuidKeyed, lite)),
		{name: "text-key-sqlite", work: "Load 1M orders with a random text key, SQLite to SQLite", ours: load(sqliteTextKeyed, lite),
			peers: []peer{{name: "`.dump | sqlite3`", run: loadWith("sqlite3", sqliteDump, sqliteTextKeyed, lite)}}},
		alone("indexes", "Load 1M orders with five more indexes", load(indexed, pg)),
		alone("partitions", "Load 1M orders in 500 partitions", load(partitioned, pg)),
		alone("ten-rows", "Load ten rows", load(tiny, pg)),

		alone("mixed-uuid-key", "Catch up 200k updates by a random uuid key", catchUp(updates(uuidKeyed), pg, near)),
		alone("mixed-text-key", "Catch up 200k updates by a composite text key", catchUp(updates(textKeyed), pg, near)),
		alone("mixed-indexes", "Catch up 320k changes with five more indexes", catchUp(mixedChanges(indexed), pg, near)),
		alone("mixed-partitions", "Catch up 320k changes in 500 partitions", catchUp(mixedChanges(partitioned), pg, near)),

		alone("far-load", "Load 1M orders, 20 ms from each server", loadBy(far, base, pg)),
		alone("far-tables", "Load 100 tables, 20 ms from each server", loadBy(far, manyTables(100, 1000), pg)),
		alone("far-ten-rows", "Load ten rows, 20 ms from each server", loadBy(far, tiny, pg)),
		alone("far-catchup", "Catch up 320k changes, 20 ms from each server", catchUp(mixedChanges(base), pg, far)),
	}
}

func updates(f fixture) backlog {
	return backlog{fixture: f, changes: `UPDATE orders SET customer_id = customer_id + 1 WHERE id % 5 = 0`}
}

var (
	uuidKeyed = table(1_000_000, ordersTable+insertOrders+`ALTER TABLE orders ADD PRIMARY KEY (ref)`)
	textKeyed = table(1_000_000, ordersTable+insertOrders+`ALTER TABLE orders ALTER ref TYPE text, ADD PRIMARY KEY (status, ref)`)
	indexed   = table(1_000_000, ordersTable+insertOrders+ordersKey+`
		CREATE INDEX ON orders (customer_id);
		CREATE INDEX ON orders (placed_at);
		CREATE INDEX ON orders (status, ship_on);
		CREATE INDEX ON orders (ref);
		CREATE INDEX ON orders (amount) WHERE paid;`)

	sqliteTextKeyed = sqliteOrdersIn(`CREATE TABLE orders (id INTEGER NOT NULL, `+plainColumns+`, PRIMARY KEY (ref));`, 1_000_000)

	partitioned = table(1_000_000, strings.TrimSuffix(ordersTable, ";")+` PARTITION BY HASH (id);
		DO $$ BEGIN FOR i IN 0..499 LOOP
			EXECUTE format('CREATE TABLE orders_%1$s PARTITION OF orders FOR VALUES WITH (MODULUS 500, REMAINDER %1$s)', i);
		END LOOP; END $$;`+insertOrders+ordersKey)

	// Each value is 32 KB of hashes, 32 times over. That period is too long for PostgreSQL's compression to find.
	bigValues = table(500, `
		CREATE TABLE documents (id integer PRIMARY KEY, body text NOT NULL);
		INSERT INTO documents
		SELECT n, (SELECT repeat(string_agg(md5(n || ' ' || part), ''), 32) FROM generate_series(1, 1024) AS part)
		FROM generate_series(1, {rows}) AS n;`)
)

func manyColumns(rows, columns int) fixture {
	kinds := []string{"n + %d", "'value ' || n + %d", "(n + %d) / 7.0::float8", "to_timestamp(n + %d)", "(n + %d) * 0.01"}
	list := []string{"n AS id"}
	for i := 1; i < columns; i++ {
		list = append(list, fmt.Sprintf(kinds[i%len(kinds)]+" AS c%[1]d", i))
	}
	return table(rows, `
		CREATE TABLE wide AS SELECT `+strings.Join(list, ", ")+` FROM generate_series(1, {rows}) AS n;
		ALTER TABLE wide ADD PRIMARY KEY (id);`)
}
