package main

import (
	"fmt"
	"time"
)

// A capturer puts its triggers on a source. What it returns checks that they caught so many changes.
type capturer func(t *trial, source *database) (requireCaught func(changes int))

func noCapture(*trial, *database) func(int) { return func(int) {} }

func ourCapture(t *trial, source *database) func(int) {
	target := t.replica(source, pg)
	return func(int) {
		t.tablerelay(source, target, once...).wait()
		t.requireEqual(source, target)
	}
}

// bucardoCapture has Bucardo install its triggers on the table counters. Its daemon never runs.
func bucardoCapture(t *trial, source *database) func(int) {
	t.need("bucardo")
	t.needExtension("plperlu")
	target := t.emptyTarget(pg)
	t.cleanup(func() { t.exec(t.sourceServer.admin, "DROP DATABASE IF EXISTS bucardo WITH (FORCE)") })
	t.shell(source, target, fmt.Sprintf(`
		pg_dump --schema-only "$SOURCE" | psql "$TARGET"
		bucardo() { command bucardo --no-bucardorc --dbhost 127.0.0.1 --dbport %[1]d --dbuser postgres "$@"; }
		bucardo install --batch --dbname postgres --piddir "$WORK"
		bucardo add db source host=127.0.0.1 port=%[1]d user=postgres dbname=%[2]s
		bucardo add db target host=127.0.0.1 port=%[3]d user=postgres dbname=%[4]s
		bucardo add sync bench dbs=source:source,target:target tables=counters`,
		t.sourceServer.Port(), source.name, t.targetServer.Port(), target.name))
	return func(changes int) {
		caught := t.count(source, `SELECT count(*) FROM bucardo.delta_public_counters`)
		require(caught == changes, "Bucardo logged %d changes, not %d", caught, changes)
	}
}

var (
	insertCounters = backlog{counters(0),
		`INSERT INTO counters SELECT {rows} + n, 0 FROM generate_series(1, {changes}) AS n`, 1_000_000}
	updateAllCounters = backlog{counters(1_000_000), `UPDATE counters SET n = n + 1`, 1_000_000}
	// One transaction holds them all, since commits would hide the trigger's cost.
	updateCounters = backlog{counters(200_000),
		`DO $$ BEGIN FOR i IN 1..{changes} LOOP UPDATE counters SET n = n + 1 WHERE id = i; END LOOP; END $$`, 200_000}
)

var addedCost = figure{label: "cost added to a row", format: "%.2f µs"}

// captureCost makes the same changes to a bare table and to a captured one, and records the difference.
func captureCost(b backlog, install capturer) contest {
	return func(t *trial) {
		bare, captured := t.ownSource(b.fixture), t.ownSource(b.fixture)
		requireCaught := install(t, captured)
		added := t.stopwatch(func() { t.write(b, captured) }) - t.stopwatch(func() { t.write(b, bare) })
		t.record(addedCost, float64(added)/float64(time.Microsecond)/float64(t.scaled(b.count)))
		requireCaught(t.scaled(b.count))
	}
}

// pgbench runs the standard transaction for a time, and returns the rate that it reached.
func (t *trial) pgbench(source *database, d time.Duration, flags string) float64 {
	t.need("pgbench")
	output := t.shell(source, nil, fmt.Sprintf(`pgbench --no-vacuum --client 4 --time %.0f %s "$SOURCE"`, d.Seconds(), flags))
	rate := number(`tps = ([\d.]+)`, output)
	require(rate > 0, "pgbench gave no rate:\n%s", output)
	return rate
}

var transactionTime = figure{label: "time for 1,000 transactions", format: "%.0f ms"}

// pgbenchRate runs pgbench as fast as it goes, with nothing applying the changes.
func pgbenchRate(install capturer) contest {
	return func(t *trial) {
		source := t.ownSource(bank)
		requireCaught := install(t, source)
		t.settle()
		t.record(transactionTime, 1e6/t.pgbench(source, t.window(10), ""))
		requireCaught(4 * t.count(source, `SELECT count(*) FROM pgbench_history`))
	}
}
