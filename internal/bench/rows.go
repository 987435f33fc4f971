package main

type group struct {
	name string
	rows []row
}

func groups() []group {
	return []group{
		{"main", mainRows()},
		{"wide", wideRows()},
		{"distributed", distributedRows()},
		{"long", []row{{name: "queue-steady", work: "Steady load on a queue", ours: steadyQueue, once: true}}},
	}
}

// mainRows are the headline figures, each against what users would otherwise run.
func mainRows() []row {
	big, medium, file, small := orders(5_000_000), orders(2_000_000), sqliteOrders(2_000_000), manyTables(500, 1000)
	const builtIn, leastByRow = "built-in logical replication", "the least row triggers"
	byRow := floorCapture(insertByRow, updateByRow)
	return []row{
		{name: "load", work: "Load 5M orders, PostgreSQL to PostgreSQL", ours: load(big, pg), warmUp: true, peers: []peer{
			{"pgcopydb", loadWith("pgcopydb", pgcopydb, big, pg), 2, 2.7},
			{"binary `psql | psql`", loadWith("psql", binaryPipe, big, pg), 1, 0},
			{"`pg_dump | psql`", loadWith("pg_dump", pgDump, big, pg), 0, 0},
		}},
		{name: "load-tables", work: "Load 500 tables of 1,000 rows", ours: load(small, pg), peers: []peer{
			{"`pg_dump | psql`", loadWith("pg_dump", pgDump, small, pg), 1, 2},
			{"pgcopydb", loadWith("pgcopydb", pgcopydb, small, pg), 0, 0},
		}},
		{name: "load-from-sqlite", work: "Load 2M orders, SQLite to PostgreSQL", ours: load(file, pg), peers: []peer{
			{"pgloader", loadWith("pgloader", pgloader, file, pg), 5, 0},
			{"`sqlite3 -csv | psql`", loadWith("sqlite3", csvPipe, file, pg), 1.3, 2},
			{"the least load", floorLoad(file), 0, 0},
		}},
		{name: "load-to-sqlite", work: "Load 2M orders, PostgreSQL to SQLite", ours: load(medium, lite), peers: []peer{
			{"`psql | sqlite3 .import`", loadWith("sqlite3", importPipe, medium, lite), 1.1, 1.5},
		}},
		{name: "load-sqlite", work: "Load 2M orders, SQLite to SQLite", ours: load(file, lite), peers: []peer{
			{"`.dump | sqlite3`", loadWith("sqlite3", sqliteDump, file, lite), 2.5, 5},
			{"`ATTACH` in sqlite3", loadWith("sqlite3", sqliteAttach, file, lite), 0, 0},
		}},

		{name: "catchup-pgbench", work: "Catch up 200k pgbench transactions", ours: catchUp(transfers, pg, near),
			peers: []peer{{builtIn, catchUpBuiltIn(transfers), 1.5, 2.5}}},
		{name: "catchup-updates", work: "Catch up 400k random one-row updates", ours: catchUp(randomUpdates, pg, near),
			peers: []peer{{builtIn, catchUpBuiltIn(randomUpdates), 2, 4}}},
		{name: "catchup-insert", work: "Catch up one insert of 1M rows", ours: catchUp(bulkInsert, pg, near),
			peers: []peer{{builtIn, catchUpBuiltIn(bulkInsert), 2, 4}}},

		{name: "capture-insert", work: "Capture, in a bulk insert", ours: captureCost(insertCounters, ourCapture), peers: []peer{
			{"Bucardo", captureCost(insertCounters, bucardoCapture), 3, 6},
			{leastByRow, captureCost(insertCounters, byRow), 0, 0},
		}},
		{name: "capture-bulk-update", work: "Capture, in a bulk update", ours: captureCost(updateAllCounters, ourCapture), peers: []peer{
			{"Bucardo", captureCost(updateAllCounters, bucardoCapture), 0, 0},
			{leastByRow, captureCost(updateAllCounters, byRow), 0, 0},
		}},
		{name: "capture-update", work: "Capture, in one-row updates", ours: captureCost(updateCounters, ourCapture),
			peers: []peer{{"Bucardo", captureCost(updateCounters, bucardoCapture), 0, 1}}},
		{name: "capture-pgbench", work: "Capture, in pgbench", ours: pgbenchRate(ourCapture), peers: []peer{
			{"no capture", pgbenchRate(noCapture), 0.88, 0},
			{"the least statement triggers", pgbenchRate(floorCapture(insertByStatement, updateByStatement)), 0, 0},
			{"the same, with updates by row", pgbenchRate(floorCapture(insertByStatement, updateByRow)), 0, 0},
			{leastByRow, pgbenchRate(byRow), 0, 0},
		}},

		{name: "delay", work: "Follow 1,000 pgbench transactions/s", ours: delayUnderLoad(ourFollower),
			peers: []peer{{builtIn, delayUnderLoad(builtInFollower), 0, 0}}},
		{name: "follow-tables", work: "Follow 1,000 tables, writing to one", ours: followManyTables, once: true},

		{name: "verify", work: "Verify 5M orders", ours: verify(big, pg),
			peers: []peer{{"summed hash of `row::text`", summedHash(big), 1.5, 3}}},

		{name: "queue-drain", work: "Drain 500k entries of 100 bytes", ours: drain(pg), peers: []peer{
			{"`DELETE … SKIP LOCKED`", drainSkipLocked, 2, 0},
			{"PgQ, as one batch", drainPgQ, 0, 2},
		}},

		{name: "compress", work: "Compress 3M audit rows", ours: compress(false),
			peers: []peer{{"three steps in SQL", compressInSteps, 3, 6}}},
		{name: "compress-backup", work: "Compress 3M audit rows, with a backup", ours: compress(true)},
	}
}
