package main

type group struct {
	name string
	rows []row
}

func groups() []group {
	return []group{{"main", mainRows()}}
}

// mainRows are the headline figures, each against what users would otherwise run.
func mainRows() []row {
	big, medium, file, small := orders(5_000_000), orders(2_000_000), sqliteOrders(2_000_000), manyTables(500, 1000)
	const builtIn = "built-in logical replication"
	return []row{
		{name: "load", work: "Load 5M orders, PostgreSQL to PostgreSQL", ours: load(big, pg), peers: []peer{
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
	}
}
