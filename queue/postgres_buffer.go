package queue

import (
	"context"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

type postgresBuffer struct{}

func (postgresBuffer) literal(text string) string { return sqltext.PostgresString(text) }

func (d postgresBuffer) vars(_ Buffer, vars sqltext.Vars) {
	vars["sequence"] = d.literal(vars["active"]) + "::pg_catalog.regclass"
	vars["pointer"] = "coalesce(pg_catalog.pg_sequence_last_value(" + vars["sequence"] + "), 0)"
	vars["now"] = "pg_catalog.pg_current_snapshot()::text"
	// A row keeps its xmin through freezing, VACUUM FULL, failover and pg_upgrade, but not through a dump.
	vars["copied"] = "b.xmin::text <> b.born"
	vars["begin"] = "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE"
	vars["for_update"] = "FOR UPDATE"
}

// hasTable reads the catalog, since a backend's cache may not know yet what the last holder of the lock created.
func (postgresBuffer) hasTable(ctx context.Context, tx engine.Tx, table engine.Name) (bool, error) {
	row, err := engine.QueryRow(ctx, tx, `
		SELECT 1 FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE n.nspname = $1 AND c.relname = $2`, table.Schema, table.Name)
	return row != nil, err
}

func (postgresBuffer) lockSchema(ctx context.Context, tx engine.Tx) error {
	_, err := tx.Exec(ctx, `SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('tablerelay'))`)
	return err
}

const createSchema = "CREATE SCHEMA IF NOT EXISTS tablerelay;\n"

func (postgresBuffer) sharedDDL(b Buffer) string {
	return b.fill(`CREATE TABLE IF NOT EXISTS {buffers} (name text PRIMARY KEY, format integer NOT NULL, born text NOT NULL);
CREATE TABLE IF NOT EXISTS {consumers} (
  buffer text, name text, snapshot text NOT NULL, serial bigint NOT NULL, token text NOT NULL, moved bigint NOT NULL,
  PRIMARY KEY (buffer, name));
CREATE TABLE IF NOT EXISTS {tokens} (
  buffer text, consumer text, serial bigint GENERATED ALWAYS AS IDENTITY, token text NOT NULL,
  PRIMARY KEY (buffer, consumer, serial));
`)
}

// bufferDDL keeps autovacuum away, whose lock would put emptying off, and keeps no statistics on the index's columns:
// they would be stale within a second, and without them the planner always takes the index.
func (postgresBuffer) bufferDDL(b Buffer) string {
	return b.fill("CREATE SEQUENCE {active} MINVALUE 0;\n") + bothTables("", func(side int) string {
		table := b.Tables()[side]
		return sqltext.Fill(`CREATE TABLE {table} (
  lane integer NOT NULL DEFAULT 0, xid xid8 NOT NULL DEFAULT pg_catalog.pg_current_xact_id(){columns}
) WITH (autovacuum_enabled = false);
ALTER TABLE {table} ALTER lane SET STATISTICS 0, ALTER xid SET STATISTICS 0, REPLICA IDENTITY FULL;
CREATE INDEX {index} ON {table} (lane, xid);
`, sqltext.Vars{"table": table.SQL(), "index": engine.Quote(table.Name + "_lane"), "columns": b.columnList()})
	})
}

func (d postgresBuffer) createShared(ctx context.Context, b Buffer, tx engine.Tx) error {
	script := d.sharedDDL(b)
	row, err := engine.QueryRow(ctx, tx, `SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = 'tablerelay'`)
	if err != nil {
		return err
	}
	if row == nil {
		script = createSchema + script
	}
	_, err = tx.Exec(ctx, script)
	return err
}

func (postgresBuffer) enrol(ctx context.Context, b Buffer, tx engine.Tx) error {
	_, err := tx.Exec(ctx, b.fill(`
		SELECT pg_catalog.setval({sequence}, 0);
		INSERT INTO {buffers} VALUES ({buffer}, {format}, '');
		UPDATE {buffers} SET born = xmin::text WHERE name = {buffer}`,
		sqltext.Vars{"format": number(engine.FormatVersion)}))
	return err
}

func (postgresBuffer) drop(ctx context.Context, b Buffer, tx engine.Tx, last bool) error {
	// The sequence goes first because writers take it first.
	if _, err := tx.Exec(ctx, b.fill(`DROP SEQUENCE {active}; DROP TABLE IF EXISTS {table0}, {table1}`)); err != nil || !last {
		return err
	}
	_, err := tx.Exec(ctx, b.fill(`
		DROP TABLE {buffers}, {consumers}, {tokens};
		DO $$ BEGIN
			DROP SCHEMA tablerelay;
		EXCEPTION WHEN dependent_objects_still_exist OR insufficient_privilege THEN
		END $$`))
	return err
}

// appendSQL lets a NULL pointer pick the first table.
func (postgresBuffer) appendSQL(b Buffer, columns, query string) string {
	return b.fill(`IF pg_catalog.int8eq(pg_catalog.int8and(pg_catalog.pg_sequence_last_value({sequence}), 1), 1) THEN
  INSERT INTO {table1} ({columns}) {query};
ELSE
  INSERT INTO {table0} ({columns}) {query};
END IF;`, sqltext.Vars{"columns": columns, "query": query})
}

func xid(id int64) string { return "'" + number(id) + "'::pg_catalog.xid8" }

func xids(ids []int64) string { return "'{" + sqltext.Join(ids, ",", number) + "}'::pg_catalog.xid8[]" }

// entriesSQL reads a range of the index, and probes for the few transactions that have ended since the old snapshot.
// A range from the old xmin, or an OR, would read everything since the oldest open transaction began.
func (postgresBuffer) entriesSQL(b Buffer, side int, lane string, since, until view) string {
	query := `SELECT * FROM {table} entry WHERE entry.lane = {lane} AND entry.xid >= {from} AND entry.xid < {to}`
	ended := since.endedBy(until)
	if len(ended) > 0 {
		query += ` UNION ALL SELECT * FROM {table} entry WHERE entry.lane = {lane} AND entry.xid = ANY ({ended})`
	}
	return sqltext.Fill(query, sqltext.Vars{
		"table": b.Tables()[side].SQL(), "lane": "(" + lane + ")",
		"from": xid(since.horizon), "to": xid(until.horizon), "ended": xids(ended),
	})
}

// postgresLanes is a loose index scan: one probe for each lane.
const postgresLanes = `
	WITH RECURSIVE found(lane) AS (
		(SELECT lane FROM {table} ORDER BY lane LIMIT 1)
		UNION ALL
		SELECT (SELECT e.lane FROM {table} e WHERE e.lane > found.lane ORDER BY e.lane LIMIT 1)
		FROM found WHERE found.lane IS NOT NULL)
	SELECT lane FROM found WHERE lane IS NOT NULL`

func (d postgresBuffer) lanesSQL(b Buffer, side int, since, until view) string {
	lanes := sqltext.Fill(postgresLanes, sqltext.Vars{"table": b.Tables()[side].SQL()})
	if b.Lanes != "" && len(since.endedBy(until)) < len(since.open) {
		// A transaction has outlasted both snapshots, and may have written any number of entries.
		lanes = b.Lanes
	}
	return sqltext.Fill(`SELECT l.lane FROM ({lanes}) l(lane) WHERE (SELECT true FROM ({entries}) e LIMIT 1)`,
		sqltext.Vars{"lanes": lanes, "entries": d.entriesSQL(b, side, "l.lane", since, until)})
}

// pollMode is not Read, of which long ones may hold every turn.
func (postgresBuffer) pollMode() engine.Mode { return engine.WriteLazily }

func (postgresBuffer) briefly(query string) string {
	return "SAVEPOINT entries; SET LOCAL jit = off; " + strings.TrimRight(query, "; \t\n") +
		"\n; ROLLBACK TO entries; RELEASE entries"
}

func (postgresBuffer) probing(query string) string {
	return "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off; " + query
}

func (d postgresBuffer) bytes(ctx context.Context, b Buffer, tx engine.Tx) (bytes [2]int64, err error) {
	tables := b.Tables()
	err = tx.Query(ctx, func(row []engine.Value) error {
		bytes[row[0].Int()] = row[1].Int()
		return nil
	}, `SELECT side, pg_catalog.pg_total_relation_size(name::regclass)
		FROM (VALUES (0, $1::text), (1, $2::text)) t(side, name)
		WHERE pg_catalog.pg_relation_size(name::regclass) > 0`, tables[0].SQL(), tables[1].SQL())
	return bytes, err
}

func (d postgresBuffer) backlogBytes(ctx context.Context, b Buffer, tx engine.Tx, s state, since Position) (int64, error) {
	// 24 bytes stand for an entry's line pointer and its share of the index.
	row, err := engine.QueryRow(ctx, tx, d.briefly(sqltext.Fill(
		`SELECT coalesce(sum(({bytes})), 0)::bigint FROM ({lanes}) pending`, sqltext.Vars{
			"lanes": b.lanesSQL(since, s.Position),
			"bytes": b.entriesSQL(since, s.Position, "pending.lane", "sum(pg_catalog.pg_column_size(entries.*) + 24)"),
		})))
	if err != nil {
		return 0, err
	}
	return row[0].Int(), nil
}

func (postgresBuffer) flip(ctx context.Context, b Buffer, from, to pointer) (flipped bool, err error) {
	err = engine.Transact(ctx, b.DB, engine.WriteLazily, func(tx engine.Tx) error {
		row, err := engine.QueryRow(ctx, tx, b.fill(`SELECT pg_catalog.setval({sequence}, $2) WHERE {pointer} = $1`),
			int64(from), int64(to))
		flipped = row != nil
		return err
	})
	return flipped, err
}

// postgresTruncate locks, checks, truncates and commits with no round trip between. Under the lock no writer is
// open, and READ COMMITTED gives the check a snapshot that sees all that they wrote.
const postgresTruncate = `
	SET LOCAL lock_timeout = '50ms';
	DO $$ BEGIN
		IF {pointer} = {expected} THEN
			LOCK TABLE {idle} IN ACCESS EXCLUSIVE MODE NOWAIT;
			IF NOT EXISTS ({needed}) THEN
				TRUNCATE {idle};
			END IF;
		END IF;
	EXCEPTION WHEN lock_not_available THEN
	END $$;
	COMMIT; {begin};
	SELECT pg_catalog.pg_relation_size({idle_name}::regclass) = 0`

func (d postgresBuffer) truncate(ctx context.Context, b Buffer, s state) (done Reclaimed, err error) {
	idle := b.Tables()[s.pointer.idle()].SQL()
	err = engine.Transact(ctx, b.DB, engine.WriteLazily, func(tx engine.Tx) error {
		row, err := engine.QueryRow(ctx, tx, d.probing(b.fill(postgresTruncate, sqltext.Vars{
			"idle": idle, "idle_name": d.literal(idle), "expected": number(int64(s.pointer)),
			"needed": d.lanesSQL(b, s.pointer.idle(), s.oldest().view(), endOfTime),
		})))
		if err != nil {
			return err
		}
		done.Emptied, done.Busy = row[0].Bool(), !row[0].Bool()
		if done.Emptied || s.pointer.age() < overdueFlips*b.flipEvery() {
			return nil
		}
		// No pause in reading frees a writer's lock.
		row, err = engine.QueryRow(ctx, tx, `
			SELECT 1 FROM pg_catalog.pg_locks
			WHERE relation = $1::text::regclass AND mode <> 'AccessShareLock'
			AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())`, idle)
		done.Overdue = row == nil
		return err
	})
	return done, err
}

func (postgresBuffer) deleteConsumed(ctx context.Context, b Buffer, s state) (done Reclaimed, err error) {
	oldest := s.oldest().view()
	err = engine.Transact(ctx, b.DB, engine.WriteLazily, func(tx engine.Tx) error {
		// Two that delete the same rows would wait for each other.
		row, err := engine.QueryRow(ctx, tx,
			`SELECT pg_catalog.pg_try_advisory_xact_lock(pg_catalog.hashtext('tablerelay'), pg_catalog.hashtext($1))`, b.Name)
		if err != nil {
			return err
		}
		if done.Busy = !row[0].Bool(); done.Busy {
			return nil
		}
		for _, table := range b.Tables() {
			vars := sqltext.Vars{"table": table.SQL(), "horizon": xid(oldest.horizon), "open": xids(oldest.open)}
			vars["lanes"] = sqltext.Fill(postgresLanes, vars)
			n, err := tx.Exec(ctx, sqltext.Fill(`
				DELETE FROM {table} WHERE lane = ANY (ARRAY({lanes})) AND xid < {horizon} AND xid <> ALL ({open})`, vars))
			if err != nil {
				return err
			}
			done.Emptied = done.Emptied || n > 0
		}
		return nil
	})
	return done, err
}

// postgresSeal leaves the snapshot and enters the token's transaction in one message, so that even a pooler keeps
// both on one server process: if that is still alive, there has been no crash between them.
const postgresSeal = `
	COMMIT; {begin}; SET LOCAL synchronous_commit = on;
	WITH consumer AS (
		SELECT buffer, name, snapshot FROM {consumers} WHERE buffer = {buffer} AND name = {consumer} AND snapshot <> '')
	INSERT INTO {tokens} (buffer, consumer, token) SELECT buffer, name, {token} FROM consumer
	RETURNING serial, (SELECT snapshot FROM consumer), {now}`

func (d postgresBuffer) seal(ctx context.Context, c Consumer, tx engine.Tx, token string, accept func([]engine.Value) error) error {
	row, err := engine.QueryRow(ctx, tx,
		c.Buffer.fill(postgresSeal, sqltext.Vars{"consumer": d.literal(c.Name), "token": d.literal(token)}))
	if err != nil {
		return err
	}
	if err := accept(row); err != nil {
		return err
	}
	return tx.Commit(ctx)
}
