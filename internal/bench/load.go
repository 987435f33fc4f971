package main

import "github.com/tablerelay/tablerelay/engine"

// The peers' loads. Each ends with the target durable, keyed and analysed.
const (
	pgcopydb   = `pgcopydb clone --source "$SOURCE" --target "$TARGET" --dir "$WORK/state"`
	pgDump     = `pg_dump "$SOURCE" | psql "$TARGET"; psql "$TARGET" -c ANALYZE`
	binaryPipe = `psql "$SOURCE" -c 'COPY orders TO STDOUT (FORMAT binary)' |
		psql "$TARGET" -1 -c '` + ordersTable + `' -c 'COPY orders FROM STDIN (FORMAT binary)' \
			-c '` + ordersKey + `' -c 'ANALYZE orders'`

	pgloader = `pgloader --root-dir "$WORK" "sqlite://$SOURCE" "$TARGET"; psql "$TARGET" -c ANALYZE`
	csvPipe  = `sqlite3 -csv "$SOURCE" 'SELECT * FROM orders' |
		psql "$TARGET" -1 -c 'CREATE TABLE orders (id bigint, ` + plainColumns + `)' \
			-c 'COPY orders FROM STDIN (FORMAT csv)' -c '` + ordersKey + `' -c 'ANALYZE orders'`

	importPipe = `psql "$SOURCE" -c 'COPY orders TO STDOUT (FORMAT csv)' |
		sqlite3 -bail "$TARGET" '` + sqliteOrdersTable + `' '.import --csv /dev/stdin orders' ANALYZE`

	sqliteDump   = `sqlite3 "$SOURCE" .dump | sqlite3 -bail "$TARGET"; sqlite3 "$TARGET" ANALYZE`
	sqliteAttach = `sqlite3 -bail "$TARGET" '` + sqliteOrdersTable + `' "ATTACH '$SOURCE' AS source" \
		'INSERT INTO main.orders SELECT * FROM source.orders' 'ANALYZE main'`
)

// load times "tablerelay load".
func load(f fixture, to engine.Dialect, args ...string) contest {
	return loadBy(near, f, to, args...)
}

func loadBy(way route, f fixture, to engine.Dialect, args ...string) contest {
	return func(t *trial) {
		source, target := t.source(f), t.emptyTarget(to)
		t.timeCommand(way(t, source), way(t, target), append([]string{"load"}, args...)...)
		t.requireFinished(source, target)
		t.requireEqual(source, target)
	}
}

// loadWith times a peer's script, which needs a program.
func loadWith(program, script string, f fixture, to engine.Dialect) contest {
	return func(t *trial) {
		t.need(program)
		source, target := t.source(f), t.emptyTarget(to)
		t.time(func() { t.shell(source, target, script) })
		t.requireFinished(source, target)
		t.requireAlike(source, target)
	}
}
