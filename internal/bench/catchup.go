package main

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
)

// A backlog is a source, and the changes that are made to it while replication is paused.
//
// Each contender gets a source of its own. On a shared one, built-in replication would have to decode the writes
// to our log as well.
type backlog struct {
	fixture
	// changes is SQL, in which {changes} is count after scaling.
	changes string
	count   int
}

// transactions commits a body many times inside the server, which leaves the same changes as a client would, sooner.
func transactions(variables, body string) string {
	return `DO $$ DECLARE ` + variables + ` BEGIN
		PERFORM setseed(0.42), set_config('synchronous_commit', 'off', false);
		FOR i IN 1..{changes} LOOP ` + body + ` COMMIT; END LOOP;
		RESET synchronous_commit;
	END $$`
}

var (
	transfers = backlog{bank, transactions(`account integer; teller integer; branch integer; amount integer;`, `
		account := 1 + floor(random() * {rows} * 100000);
		teller := 1 + floor(random() * {rows} * 10);
		branch := 1 + floor(random() * {rows});
		amount := 10000 * random() - 5000;
		UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = account;
		UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = teller;
		UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = branch;
		INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (teller, branch, account, amount, now());`,
	), 200_000}

	randomUpdates = backlog{orders(1_000_000), transactions(`chosen bigint;`, `
		chosen := 1 + floor(random() * {rows});
		UPDATE orders SET amount = amount + 1 WHERE id = chosen;`,
	), 400_000}

	bulkInsert = backlog{table(0, ordersTable+ordersKey), strings.ReplaceAll(insertOrders, "{rows}", "{changes}"), 1_000_000}
)

// mixedChanges updates a fifth of orders, adds a tenth and deletes a fiftieth, in either engine.
func mixedChanges(f fixture) backlog {
	return backlog{fixture: f, changes: `
		UPDATE orders SET customer_id = customer_id + 1 WHERE id % 5 = 0;
		INSERT INTO orders
		SELECT id + {rows}, customer_id, status, amount, ratio, placed_at, ship_on, ref, paid, note
		FROM orders WHERE id % 10 = 2;
		DELETE FROM orders WHERE id % 50 = 1;`}
}

func (t *trial) write(b backlog, source *database) {
	t.exec(source, strings.ReplaceAll(t.fill(b.fixture, b.changes), "{changes}", strconv.Itoa(t.scaled(b.count))))
}

var once = []string{"replicate", "--once"}

// replica loads a source with capture on, and returns the target.
func (t *trial) replica(source *database, to engine.Dialect, args ...string) *database {
	target := t.emptyTarget(to)
	t.tablerelay(source, target, slices.Concat(once, args)...).wait()
	if to == pg {
		t.exec(target, "VACUUM ANALYZE")
	}
	return target
}

// catchUp times "tablerelay replicate --once" on a backlog.
func catchUp(b backlog, to engine.Dialect, way route) contest {
	return func(t *trial) {
		source := t.ownSource(b.fixture)
		target := t.replica(source, to)
		t.write(b, source)
		t.timeCommand(way(t, source), way(t, target), once...)
		t.requireEqual(source, target)
	}
}

// startTables times the first "tablerelay replicate --once".
func startTables(f fixture) contest {
	return func(t *trial) {
		source, target := t.ownSource(f), t.emptyTarget(pg)
		t.timeCommand(source, target, once...)
		t.requireEqual(source, target)
	}
}

// probeTable takes rows whose arrival shows that all earlier commits have arrived.
const probeTable = `CREATE TABLE probe (id integer PRIMARY KEY)`

func (t *trial) lastProbe(db *database) int {
	return t.count(db, `SELECT coalesce(max(id), 0) FROM probe`)
}

// subscriber starts built-in logical replication, and returns the target once it has all rows.
func (t *trial) subscriber(source *database) *database {
	target := t.emptyTarget(pg)
	t.shell(source, target, `pg_dump --schema-only "$SOURCE" | psql "$TARGET"`)
	t.exec(source, `CREATE PUBLICATION bench FOR ALL TABLES`)
	t.exec(target, `CREATE SUBSCRIPTION bench CONNECTION '`+source.URL+`' PUBLICATION bench`)
	t.cleanup(func() { t.exec(target, `DROP SUBSCRIPTION bench`) })
	t.await("the subscription's first copy", func() bool {
		return t.count(target, `SELECT count(*) FROM pg_subscription_rel WHERE srsubstate <> 'r'`) == 0
	})
	t.exec(target, "VACUUM ANALYZE")
	return target
}

func catchUpBuiltIn(b backlog) contest {
	return func(t *trial) {
		source := t.ownSource(b.fixture)
		t.exec(source, probeTable)
		target := t.subscriber(source)
		t.exec(target, `ALTER SUBSCRIPTION bench DISABLE`)
		t.await("the subscription to pause", func() bool {
			return t.count(source, `SELECT count(*) FROM pg_replication_slots WHERE active`) == 0
		})
		t.write(b, source)
		t.exec(source, `INSERT INTO probe VALUES (1)`)
		t.time(func() {
			t.exec(target, `ALTER SUBSCRIPTION bench ENABLE`)
			t.await("the subscription to catch up", func() bool { return t.lastProbe(target) == 1 })
		})
		t.requireEqual(source, target)
	}
}
