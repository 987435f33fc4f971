package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

// stockShop gives a database 200 orders, half of them in region EU, and one customer.
func stockShop(t *testing.T, db *dbtest.DB) {
	t.Helper()
	db.Exec(t, `
		CREATE TABLE orders (id integer PRIMARY KEY, region text, total integer);
		CREATE TABLE customers (id integer PRIMARY KEY, name text);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
		INSERT INTO orders SELECT i, CASE i % 2 WHEN 0 THEN 'EU' ELSE 'US' END, i FROM n;
		INSERT INTO customers VALUES (1, 'Ann')`)
}

// between makes the arguments of commands from one database to another.
func between(source, target *dbtest.DB) func(args ...string) []string {
	return func(args ...string) []string {
		return slices.Concat(args, []string{"--source", source.URL, "--target", target.URL})
	}
}

// statusOf gives the tables of the only target, by their bare names.
func statusOf(t *testing.T, stdout string) map[string]replication.TableStatus {
	t.Helper()
	var statuses []replication.Status
	require.NoError(t, json.Unmarshal([]byte(stdout), &statuses))
	require.Len(t, statuses, 1)
	tables := map[string]replication.TableStatus{}
	for _, table := range statuses[0].Tables {
		tables[table.Table.Name] = table
	}
	return tables
}

// ownObjects counts what tablerelay keeps in a database.
func ownObjects(t *testing.T, db *dbtest.DB) int64 {
	t.Helper()
	if db.Dialect == engine.SQLite {
		return db.Int(t, `SELECT count(*) FROM sqlite_schema WHERE name LIKE 'tablerelay%'`)
	}
	return db.Int(t, `SELECT count(*) FROM pg_namespace WHERE nspname = 'tablerelay'`)
}

func TestCheckPlanAndLoad(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		stockShop(t, source)
		on := between(source, target)

		assert.Regexp(t, `(?s)orders +\S*orders +id +from the start.*Ready`, succeed(t, on("check")...))
		assert.Regexp(t, `orders +index +1 +\d+ +200 `, succeed(t, "plan", "--source", source.URL, "--reading-type", "index"))
		var plans []struct{ Tables []struct{ Chunks int } }
		require.NoError(t, json.Unmarshal([]byte(succeed(t, on("plan", "--json", "--table", "ord*", "--reading-type", "index", "--chunk-rows", "50")...)), &plans))
		require.Len(t, plans[0].Tables, 1)
		assert.InDelta(t, 4, plans[0].Tables[0].Chunks, 1)
		assert.Contains(t, succeed(t, on("status")...), "Nothing has been loaded")
		assert.Zero(t, ownObjects(t, source)+ownObjects(t, target))

		loaded := run(t, on("load", "--workers", "2", "--chunk-rows", "50")...)
		require.Zero(t, loaded.status, loaded.stderr)
		assert.Regexp(t, `^Loaded 2 tables, 201 rows, into .* rows/s\)`, loaded.stdout)
		assert.Contains(t, loaded.stderr, "orders: loaded 200 rows")
		assert.NotContains(t, loaded.stderr, "\x1b")
		dbtest.RequireEqual(t, source, target)
		assert.Zero(t, ownObjects(t, source))
		assert.Regexp(t, `^\S*customers, \S*orders: already loaded; nothing to do\n$`, succeed(t, on("load")...))

		source.Exec(t, `DELETE FROM orders WHERE id > 100`)
		succeed(t, on("reload", "--table", "orders")...)
		succeed(t, on("load", "--where", "orders=region = 'EU'", "--reading-type", "cluster-pointer")...)
		dbtest.RequireEqualQueries(t, source, `SELECT * FROM orders WHERE region = 'EU'`, target, `SELECT * FROM orders`)
	})
}

func TestPlanChoosesForTheTargetsEngine(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		source.Exec(t, `CREATE TABLE t (k text PRIMARY KEY); INSERT INTO t VALUES ('a'), ('b'), ('c'), ('d'); ANALYZE t`)
		reading := map[engine.Dialect]string{engine.Postgres: "range-scan", engine.SQLite: "index"}[target.Dialect]
		assert.Regexp(t, `t +`+reading, succeed(t, between(source, target)("plan", "--chunk-rows", "1")...))
		assert.Regexp(t, `t +range-scan`, succeed(t, "plan", "--source", source.URL, "--chunk-rows", "1"))
	})
}

func TestLifecycle(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		stockShop(t, source)
		on := between(source, target)
		assert.Contains(t, succeed(t, on("replicate", "--once")...), "Caught up")
		source.Exec(t, `UPDATE orders SET total = 0 WHERE id <= 3`)
		assert.EqualValues(t, 3, statusOf(t, succeed(t, on("status", "--json")...))["orders"].Backlog)

		waiting := start(t, on("status", "--wait")...)
		waiting.await(t, "no replicator is running")
		replicator := start(t, on("replicate")...)
		replicator.await(t, "live: ")
		assert.Regexp(t, `(?s); running;.*orders +replicating +200 +0 `, waiting.wait(t).stdout)
		dbtest.RequireEqual(t, source, target)
		succeed(t, on("set", "--workers", "3")...)
		assert.Contains(t, succeed(t, on("status")...), "3 workers")

		succeed(t, on("suspend", "--table", "orders")...)
		source.Exec(t, `DELETE FROM orders WHERE id = 1`)
		assert.Contains(t, refuse(t, on("replicate", "--once")...), "suspended")
		assert.Contains(t, refuse(t, on("status", "--wait")...), "suspended")
		tables := statusOf(t, succeed(t, on("status", "--json", "--table", "orders")...))
		assert.Len(t, tables, 1)
		assert.Equal(t, replication.Suspended, tables["orders"].State)
		assert.Contains(t, refuse(t, on("resume", "--table", "ordres")...), `did you mean "orders"?`)
		assert.Contains(t, refuse(t, on("status", "--table", "ordres")...), `did you mean "orders"?`)
		succeed(t, on("resume")...)

		target.Exec(t, `DELETE FROM customers`)
		succeed(t, on("reload", "--table", "customers")...)
		succeed(t, on("status", "--wait")...)
		dbtest.RequireEqual(t, source, target)

		replicator.interrupt()
		interrupted := replicator.wait(t)
		assert.Zero(t, interrupted.status, interrupted.stderr)
		assert.Contains(t, interrupted.stderr, "run the same command")

		replicator = start(t, on("replicate", "--interval", "1h")...)
		replicator.await(t, "live: ")
		source.Exec(t, `INSERT INTO customers VALUES (2, 'Bob')`)
		assert.Equal(t, result{stdout: "Stopped all tables. The copy is yours.\n"}, run(t, on("stop", "--all")...))
		assert.Contains(t, replicator.wait(t).stdout, "Every table has been stopped")
		dbtest.RequireEqual(t, source, target)
		assert.Zero(t, ownObjects(t, source))
		assert.Contains(t, refuse(t, on("replicate", "--once")...), "--replace")
	})
}

func TestInterruptedLoadCarriesOn(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		stockShop(t, source)
		target := dbtest.SQLite(t)
		on := between(source, target)
		slow := writeConfig(t, "rows-per-second: 5\nworkers: 1\nper-table: {customers: {priority: -1}}")
		load := start(t, on("load", "--config", slow)...)
		load.await(t, "customers: loaded")
		load.interrupt()
		r := load.wait(t)
		assert.Equal(t, 2, r.status)
		assert.Contains(t, r.stderr, "interrupted; run the same command again")
		assert.NotContains(t, r.stderr, "failed")
		succeed(t, on("load")...)
		dbtest.RequireEqual(t, source, target)
	})
}

func TestFailedTable(t *testing.T) {
	t.Parallel()
	source, target := dbtest.SQLite(t), dbtest.Postgres(t)
	stockShop(t, source)
	on := between(source, target)
	succeed(t, on("replicate", "--once")...)
	target.Exec(t, `ALTER TABLE orders ADD CHECK (total > 0)`)
	source.Exec(t, `UPDATE orders SET total = -1 WHERE id = 7; UPDATE customers SET name = 'Amy'`)

	replicator := start(t, on("replicate")...)
	replicator.await(t, "error: a table has stopped")
	replicator.interrupt()
	replicator.wait(t)
	assert.Contains(t, refuse(t, on("replicate", "--once")...), "orders")
	status := run(t, on("status")...)
	assert.Equal(t, 2, status.status)
	assert.Regexp(t, `(?s)orders +failed.*orders: last error.*check constraint`, status.stdout)
	dbtest.RequireEqual(t, source, target, "customers")
}

func TestSeveralTargets(t *testing.T) {
	t.Parallel()
	source, whole, eu := dbtest.Postgres(t), dbtest.Postgres(t), dbtest.SQLite(t)
	stockShop(t, source)
	file := writeConfig(t, fmt.Sprintf(`
source: %s
reading-type: {type: cluster-pointer, store: sqlite:portions.db}
targets:
  - %s
  - url: %s
    tables: orders
    per-table:
      orders: {where: {sql: region = $1, args: EU}, drop: region, columns: {name: twice, sql: 2 * total}}
`, source.URL, whole.URL, eu.URL))
	succeed(t, "replicate", "--once", "--config", file)
	assert.NotContains(t, succeed(t, "plan", "--config", file, "--table", "customers"), "orders", "rules for other tables are no obstacle")
	assert.FileExists(t, filepath.Join(filepath.Dir(file), "portions.db"))
	source.Exec(t, `UPDATE orders SET region = 'EU' WHERE id = 1; DELETE FROM customers`)

	succeed(t, "replicate", "--once", "--config", file, "--target", eu.URL)
	dbtest.RequireEqualQueries(t, source, `SELECT id, total, 2 * total FROM orders WHERE region = 'EU'`, eu, `SELECT * FROM orders`)
	assert.EqualValues(t, 1, whole.Int(t, `SELECT count(*) FROM customers`))
	succeed(t, "stop", "--table", "customers", "--config", file)
	dbtest.RequireEqual(t, source, whole, "customers")

	one, two := dbtest.SQLite(t), dbtest.SQLite(t)
	succeed(t, "load", "--source", source.URL, "--target", one.URL, "--target", two.URL)
	dbtest.RequireEqual(t, source, one)
	dbtest.RequireEqual(t, source, two)
}

func TestSeveralSources(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, target *dbtest.DB) {
		a, b, c := dbtest.SQLite(t), dbtest.SQLite(t), dbtest.Postgres(t)
		for _, source := range []*dbtest.DB{a, b, c} {
			stockShop(t, source)
		}
		file := writeConfig(t, fmt.Sprintf(`
target: %s
tables: orders
sources:
  - {url: %q, origin: {column: shop, value: a}}
  - {url: %q, origin: {column: shop, value: b}}
  - {url: %q, schema: crm, tables: customers}
`, target.URL, a.URL, b.URL, c.URL))
		succeed(t, "replicate", "--once", "--config", file)
		b.Exec(t, `DELETE FROM orders WHERE id > 5`)
		succeed(t, "suspend", "--config", file, "--table", "customers")
		assert.Contains(t, refuse(t, "suspend", "--config", file, "--table", "nothing"), "not a table")
		succeed(t, "stop", "--config", file, "--all")
		assert.Equal(t, []string{"a|200", "b|5"}, target.Strings(t, `SELECT shop, count(*) FROM orders GROUP BY 1 ORDER BY 1`))
		customers := map[engine.Dialect]string{engine.Postgres: "crm.customers", engine.SQLite: "crm_customers"}[target.Dialect]
		assert.Equal(t, []string{"1|Ann"}, target.Strings(t, `SELECT * FROM `+customers))
	})
}

func TestOneSourceDownHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	source, target := dbtest.SQLite(t), dbtest.SQLite(t)
	stockShop(t, source)
	file := writeConfig(t, fmt.Sprintf("{target: %q, sources: [%q, 'postgres://%s/down']}", target.URL, source.URL, closedPort(t)))
	replicator := start(t, "replicate", "--config", file)
	replicator.await(t, "one source will be tried again")
	replicator.await(t, "live: ")
	dbtest.RequireEqual(t, source, target)
}

func TestAbandon(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		stockShop(t, source)
		folder := filepath.Join(t.TempDir(), "disk")
		require.NoError(t, os.Mkdir(folder, 0o700))
		on := between(source, &dbtest.DB{URL: "sqlite:" + filepath.Join(folder, "copy.db")})
		succeed(t, on("replicate", "--once")...)
		require.NoError(t, os.RemoveAll(folder))

		refuse(t, on("stop", "--all")...)
		assert.NotZero(t, ownObjects(t, source))
		succeed(t, on("stop", "--all", "--abandon")...)
		assert.Zero(t, ownObjects(t, source))
	})
}

func TestAdviceAndNotes(t *testing.T) {
	t.Parallel()
	source := dbtest.SQLite(t)
	source.Exec(t, `PRAGMA journal_mode = delete`)
	source.Exec(t, `CREATE TABLE t (a integer NOT NULL, b text); INSERT INTO t VALUES (1, 'x');
		CREATE TRIGGER mine AFTER INSERT ON t BEGIN SELECT 1; END`)
	on := between(source, dbtest.SQLite(t))
	assert.Regexp(t, `(?s)Warning.*WAL.*t +t +a .*Left out.*mine`, succeed(t, on("check", "--key", "t=a")...))
	r := run(t, on("replicate", "--once", "--key", "t=a")...)
	assert.Regexp(t, `warning: .*WAL`, r.stderr)
	assert.Regexp(t, `t: left out: .*mine`, r.stdout)
}

func TestDemo(t *testing.T) {
	t.Parallel()
	folderOf := func(stdout string) string {
		first, _, _ := strings.Cut(stdout, "\n")
		_, folder, _ := strings.Cut(first, " in ")
		require.Contains(t, folder, "tablerelay-demo-")
		return folder
	}
	stdout := succeed(t, "demo", "--rows", "500")
	assert.Contains(t, stdout, "The copy is identical")
	assert.NoDirExists(t, folderOf(stdout))

	demo := start(t, "demo", "--rows", "500")
	demo.await(t, "2. Replicating")
	demo.interrupt()
	r := demo.wait(t)
	assert.Equal(t, 2, r.status)
	assert.NoDirExists(t, folderOf(r.stdout))
}
