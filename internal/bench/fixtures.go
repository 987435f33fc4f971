package main

import (
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
)

// A fixture is a source database. In its SQL, {rows} is the number of rows after scaling.
type fixture struct {
	dialect engine.Dialect
	sql     string
	rows    int
	// least is the number of rows below which the work would not be the same.
	least int
}

func (t *trial) size(f fixture) int { return max(f.least, t.scaled(f.rows)) }

func (t *trial) fill(f fixture, sql string) string {
	return strings.ReplaceAll(sql, "{rows}", strconv.Itoa(t.size(f)))
}

func table(rows int, sql string) fixture {
	return fixture{dialect: pg, sql: "SELECT setseed(0.42);" + sql, rows: rows}
}

const ordersTable = `
	CREATE TABLE orders (
		id          bigint NOT NULL,
		customer_id integer NOT NULL,
		status      text NOT NULL,
		amount      numeric(12, 2) NOT NULL,
		ratio       double precision,
		placed_at   timestamptz NOT NULL,
		ship_on     date,
		ref         uuid NOT NULL,
		paid        boolean NOT NULL,
		note        text
	);`

const insertOrders = `
	INSERT INTO orders
	SELECT n,
	       round(1000000 * random()),
	       CASE round(3 * random()) WHEN 0 THEN 'new' WHEN 1 THEN 'paid' WHEN 2 THEN 'shipped' ELSE 'returned' END,
	       100000 * random(),
	       random(),
	       to_timestamp(1577836800 + 2000 * 86400 * random()),
	       CASE WHEN random() >= 0.1 THEN make_date(2020, 1, 1) + CAST(2000 * random() AS integer) END,
	       CAST(md5('ref' || n) AS uuid),
	       random() >= 0.5,
	       CASE WHEN random() >= 0.3 THEN repeat(md5('note' || n), CAST(1 + 2 * random() AS integer)) END
	FROM generate_series(1, {rows}) AS n;`

const ordersKey = `ALTER TABLE orders ADD PRIMARY KEY (id);`

func orders(rows int) fixture { return table(rows, ordersTable+insertOrders+ordersKey) }

// plainColumns are the columns of orders after id, in types that both engines know.
const plainColumns = `customer_id BIGINT NOT NULL, status TEXT NOT NULL, amount NUMERIC(12, 2) NOT NULL,
	ratio DOUBLE PRECISION, placed_at TIMESTAMP NOT NULL, ship_on DATE, ref TEXT NOT NULL, paid BOOLEAN NOT NULL, note TEXT`

const sqliteOrdersTable = `CREATE TABLE orders (id INTEGER PRIMARY KEY, ` + plainColumns + `);`

func sqliteOrders(rows int) fixture { return sqliteOrdersIn(sqliteOrdersTable, rows) }

func sqliteOrdersIn(table string, rows int) fixture {
	return fixture{dialect: lite, rows: rows, sql: table + `
		WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < {rows})
		INSERT INTO orders
		SELECT n,
		       abs(random() % 1000000),
		       CASE abs(random() % 6) WHEN 0 THEN 'new' WHEN 1 THEN 'returned' WHEN 2 THEN 'paid' WHEN 3 THEN 'paid'
		            ELSE 'shipped' END,
		       abs(random() % 10000000) / 100.0,
		       abs(random() / 9223372036854775808.0),
		       datetime(1577836800 + abs(random() % (2000 * 86400)), 'unixepoch') || printf('.%06d', random() & 524287),
		       CASE WHEN random() % 10 THEN date(2458850 + abs(random() % 2000)) END,
		       printf('%08x-%04x-%04x-%04x-%012x', random() & 0xffffffff, random() & 0xffff, random() & 0xffff,
		              random() & 0xffff, random() & 0xffffffffffff),
		       random() & 1,
		       CASE WHEN abs(random() % 10) >= 3 THEN lower(hex(randomblob(16 * (1 + (random() & 1) + (random() & 1))))) END
		FROM series;
		PRAGMA journal_mode = WAL;`}
}

// manyTables has tables t1, t2 and so on, with so many rows each. It is their number that scales.
func manyTables(tables, rows int) fixture {
	return fixture{dialect: pg, rows: tables, sql: `
		DO $$ BEGIN FOR i IN 1..{rows} LOOP
			EXECUTE format($sql$
				CREATE TABLE t%1$s (id integer PRIMARY KEY, name text NOT NULL, amount numeric(12, 2), at timestamptz);
				INSERT INTO t%1$s
				SELECT n, md5(random()::text), 1000 * random(), to_timestamp(1.6e9 + 1e8 * random())
				FROM generate_series(1, ` + strconv.Itoa(rows) + `) AS n$sql$, i);
			COMMIT; -- or thousands of tables would use up the server's locks
		END LOOP; END $$`}
}

// bank is pgbench's database at scale 10, with a key on its history.
var bank = fixture{dialect: pg, rows: 10, sql: `
	CREATE TABLE pgbench_branches (bid integer PRIMARY KEY, bbalance integer, filler char(88));
	CREATE TABLE pgbench_tellers (tid integer PRIMARY KEY, bid integer, tbalance integer, filler char(84));
	CREATE TABLE pgbench_accounts (aid integer NOT NULL, bid integer, abalance integer, filler char(84));
	CREATE TABLE pgbench_history (
		tid integer, bid integer, aid integer, delta integer, mtime timestamp, filler char(22), id bigserial PRIMARY KEY);
	INSERT INTO pgbench_branches SELECT n, 0 FROM generate_series(1, {rows}) AS n;
	INSERT INTO pgbench_tellers SELECT n, (n + 9) / 10, 0 FROM generate_series(1, {rows} * 10) AS n;
	INSERT INTO pgbench_accounts SELECT n, (n + 99999) / 100000, 0, '' FROM generate_series(1, {rows} * 100000) AS n;
	ALTER TABLE pgbench_accounts ADD PRIMARY KEY (aid);`}

// counters is a narrow table, on which the cost of capture shows most.
func counters(rows int) fixture {
	return table(rows, `
		CREATE TABLE counters (id bigint NOT NULL, n integer NOT NULL);
		INSERT INTO counters SELECT id, 0 FROM generate_series(1, {rows}) AS id;
		ALTER TABLE counters ADD PRIMARY KEY (id);`)
}
