package queue

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const (
	// Up to this many entries are quicker to read than the lanes are to probe.
	sqliteFewEntries = 256

	// What can be removed while the application waits only a moment: a table whole, which just frees its pages, or a
	// slice of one, row by row.
	sqliteWholeBytes = 32 << 20
	sqliteSliceBytes = 4 << 20
	sqliteSliceRows  = 10_000

	// How long one Reclaim goes on with slices, and how long it waits for the write lock.
	sqliteEmptyingTime = time.Second
	sqliteLockMillis   = 100

	sqliteEntryOverhead = 28 // an entry's header, lane, number and share of the index
	sqliteSamples       = 32
	sqliteSyncFull      = 2
)

// sqliteBuffer numbers entries in the order of their commits, which one writer at a time guarantees. The number is an
// INTEGER PRIMARY KEY, which VACUUM keeps, and an empty table goes on from "base". AUTOINCREMENT would do that for
// one table only, and leave sqlite_sequence behind.
type sqliteBuffer struct{}

func (sqliteBuffer) literal(text string) string { return sqltext.SQLiteString(text) }

func (sqliteBuffer) vars(b Buffer, vars sqltext.Vars) {
	vars["entrance"] = b.own("_append").SQL()
	vars["pointer"] = "(SELECT pointer FROM " + vars["active"] + ")"
	vars["last"] = "max((SELECT base FROM " + vars["active"] + "), coalesce((SELECT max(seq) FROM " + vars["table0"] +
		"), 0), coalesce((SELECT max(seq) FROM " + vars["table1"] + "), 0))"
	vars["now"] = "CAST(" + vars["last"] + " AS TEXT)"
	vars["copied"] = "0" // numbers mean the same in any copy of the file
	vars["begin"] = "BEGIN"
	vars["for_update"] = ""
}

func (sqliteBuffer) hasTable(ctx context.Context, tx engine.Tx, table engine.Name) (bool, error) {
	row, err := engine.QueryRow(ctx, tx, `SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = $1`, table.Name)
	return row != nil, err
}

func (sqliteBuffer) lockSchema(context.Context, engine.Tx) error { return nil }

func (sqliteBuffer) sharedDDL(b Buffer) string {
	return b.fill(`CREATE TABLE IF NOT EXISTS {buffers} (name TEXT PRIMARY KEY, format INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS {consumers} (
  buffer TEXT, name TEXT, snapshot TEXT NOT NULL, serial INTEGER NOT NULL, token TEXT NOT NULL, moved INTEGER NOT NULL,
  PRIMARY KEY (buffer, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS {tokens} (
  buffer TEXT, consumer TEXT, serial INTEGER, token TEXT NOT NULL, PRIMARY KEY (buffer, consumer, serial)) WITHOUT ROWID;
`)
}

// bufferDDL routes appends through a view, so that a flip changes one row and not the schema. Its triggers run in the
// application's own SQLite, and use nothing recent.
func (sqliteBuffer) bufferDDL(b Buffer) string {
	names := []string{"lane"}
	for _, definition := range b.Columns {
		for token := range sqltext.SQLite.Tokens(definition) {
			if token.Class != sqltext.Space {
				names = append(names, token.Name())
				break
			}
		}
	}
	vars := sqltext.Vars{
		"columns": b.columnList(),
		"names":   sqltext.Idents(names),
		"nulls":   sqltext.Join(names, ", ", func(name string) string { return "NULL AS " + engine.Quote(name) }),
		"values":  sqltext.Join(names, ", ", func(name string) string { return "NEW." + engine.Quote(name) }),
	}
	return b.fill(`CREATE TABLE {active} (pointer INTEGER NOT NULL, base INTEGER NOT NULL);
CREATE VIEW {entrance} AS SELECT {nulls} WHERE 0;
`, vars) + bothTables("", func(side int) string {
		table := b.Tables()[side]
		return b.fill(`CREATE TABLE {table} (seq INTEGER PRIMARY KEY, lane INTEGER{columns});
CREATE INDEX {index} ON {table} (lane);
CREATE TRIGGER {route} INSTEAD OF INSERT ON {entrance} WHEN {pointer} & 1 = {side} BEGIN
  INSERT INTO {table} (seq, {names})
  VALUES (coalesce((SELECT max(seq) FROM {table}), (SELECT base FROM {active})) + 1, {values});
END;
`, vars, sqltext.Vars{
			"table": table.SQL(), "side": number(int64(side)),
			"index": engine.Quote(table.Name + "_lane"), "route": engine.Quote(table.Name + "_route"),
		})
	})
}

func (d sqliteBuffer) createShared(ctx context.Context, b Buffer, tx engine.Tx) error {
	_, err := tx.Exec(ctx, d.sharedDDL(b))
	return err
}

func (sqliteBuffer) enrol(ctx context.Context, b Buffer, tx engine.Tx) error {
	_, err := tx.Exec(ctx, b.fill(`INSERT INTO {active} VALUES (0, 0); INSERT INTO {buffers} VALUES ({buffer}, {format})`,
		sqltext.Vars{"format": number(engine.FormatVersion)}))
	return err
}

func (sqliteBuffer) drop(ctx context.Context, b Buffer, tx engine.Tx, last bool) error {
	script := `DROP VIEW IF EXISTS {entrance}; DROP TABLE IF EXISTS {table0}; DROP TABLE IF EXISTS {table1}; DROP TABLE {active}`
	if last {
		script += `; DROP TABLE {buffers}; DROP TABLE {consumers}; DROP TABLE {tokens}`
	}
	_, err := tx.Exec(ctx, b.fill(script))
	return err
}

func (sqliteBuffer) appendSQL(b Buffer, columns, query string) string {
	return b.fill(`INSERT INTO {entrance} ({columns}) {query};`, sqltext.Vars{"columns": columns, "query": query})
}

func sqliteRange(b Buffer, side int, since, until view) sqltext.Vars {
	table := b.Tables()[side]
	return sqltext.Vars{
		"table": table.SQL(), "index": engine.Quote(table.Name + "_lane"),
		"from": number(since.horizon), "to": number(until.horizon),
	}
}

func (sqliteBuffer) entriesSQL(b Buffer, side int, lane string, since, until view) string {
	vars := sqliteRange(b, side, since, until)
	vars["lane"] = "(" + lane + ")"
	return sqltext.Fill(`SELECT * FROM {table} entry INDEXED BY {index}
		WHERE entry.lane = {lane} AND entry.seq > {from} AND entry.seq <= {to}`, vars)
}

func (sqliteBuffer) lanesSQL(b Buffer, side int, since, until view) string {
	vars := sqliteRange(b, side, since, until)
	if until.horizon-since.horizon <= sqliteFewEntries {
		return sqltext.Fill(`SELECT DISTINCT lane FROM {table} NOT INDEXED WHERE seq > {from} AND seq <= {to}`, vars)
	}
	return sqltext.Fill(`
		WITH RECURSIVE found(lane) AS (
			SELECT min(lane) FROM {table} INDEXED BY {index}
			UNION ALL
			SELECT (SELECT min(e.lane) FROM {table} e INDEXED BY {index} WHERE e.lane > found.lane)
			FROM found WHERE found.lane IS NOT NULL)
		SELECT lane FROM found WHERE EXISTS (
			SELECT 1 FROM {table} e INDEXED BY {index} WHERE e.lane = found.lane AND e.seq > {from} AND e.seq <= {to} LIMIT 1)`, vars)
}

func (sqliteBuffer) pollMode() engine.Mode       { return engine.Read }
func (sqliteBuffer) briefly(query string) string { return query }
func (sqliteBuffer) probing(query string) string { return query }

// extent is the entries of one table, whose numbers have no gaps.
type extent struct{ first, last int64 }

func (e extent) rows() int64 { return e.last - e.first + 1 }

func sqliteExtent(ctx context.Context, tx engine.Tx, table engine.Name) (extent, error) {
	row, err := engine.QueryRow(ctx, tx, sqltext.Fill(
		`SELECT coalesce((SELECT min(seq) FROM {table}), 1), coalesce((SELECT max(seq) FROM {table}), 0)`,
		sqltext.Vars{"table": table.SQL()}))
	if err != nil {
		return extent{}, err
	}
	return extent{row[0].Int(), row[1].Int()}, nil
}

// bytes multiplies the number of entries by the size of a few, spread evenly. The dbstat table would read every page.
func (sqliteBuffer) bytes(ctx context.Context, b Buffer, tx engine.Tx) (bytes [2]int64, err error) {
	for side, table := range b.Tables() {
		e, err := sqliteExtent(ctx, tx, table)
		if err != nil {
			return bytes, err
		}
		if e.rows() == 0 {
			continue
		}
		lengths := []string{number(sqliteEntryOverhead)}
		err = tx.Query(ctx, func(row []engine.Value) error {
			lengths = append(lengths, "coalesce(octet_length("+engine.Quote(text(row[0]))+"), 0)")
			return nil
		}, `SELECT name FROM pragma_table_info($1) WHERE name NOT IN ('seq', 'lane')`, table.Name)
		if err != nil {
			return bytes, err
		}
		samples := make([]int64, sqliteSamples)
		for i := range samples {
			samples[i] = e.first + e.rows()*int64(i)/sqliteSamples
		}
		row, err := engine.QueryRow(ctx, tx, sqltext.Fill(
			`SELECT CAST(avg({length}) AS INTEGER) FROM {table} WHERE seq IN ({samples})`, sqltext.Vars{
				"table": table.SQL(), "length": strings.Join(lengths, " + "), "samples": sqltext.Join(samples, ",", number),
			}))
		if err != nil {
			return bytes, err
		}
		bytes[side] = e.rows() * row[0].Int()
	}
	return bytes, nil
}

func (sqliteBuffer) backlogBytes(ctx context.Context, b Buffer, tx engine.Tx, s state, since Position) (int64, error) {
	var backlog int64
	for side, table := range b.Tables() {
		e, err := sqliteExtent(ctx, tx, table)
		if err != nil {
			return 0, err
		}
		if waiting := min(e.last-since.view().horizon, e.rows()); waiting > 0 {
			backlog += s.Bytes[side] / e.rows() * waiting
		}
	}
	return backlog, nil
}

// sqliteWrite ends tx and commits work on its connection, with a pragma changed for just that long. Some pragmas
// cannot change inside a transaction. It leaves tx with an empty transaction to end.
func sqliteWrite(ctx context.Context, tx engine.Tx, pragma string, value func(was int64) int64, work func() error) error {
	was, err := engine.QueryRow(ctx, tx, "PRAGMA "+pragma)
	if err != nil {
		return err
	}
	set := func(value int64) string { return "PRAGMA " + pragma + " = " + number(value) + "; " }
	// From here on the connection must be put back as it was, whatever becomes of the context.
	firm := context.WithoutCancel(ctx)
	if _, err := tx.Exec(firm, "COMMIT"); err != nil {
		return err
	}
	if _, err = tx.Exec(ctx, set(value(was[0].Int()))+"BEGIN IMMEDIATE"); err == nil {
		if err = work(); err == nil {
			_, err = tx.Exec(firm, "COMMIT")
		}
	}
	if err != nil {
		_, _ = tx.Exec(firm, "ROLLBACK") // fails only if there is nothing to roll back
	}
	_, restoreErr := tx.Exec(firm, set(was[0].Int())+"BEGIN")
	return errors.Join(err, restoreErr)
}

// sqliteTry commits work if the write lock comes free within a moment.
func sqliteTry(ctx context.Context, b Buffer, work func(engine.Tx) error) (busy bool, err error) {
	err = engine.Transact(ctx, b.DB, engine.Read, func(tx engine.Tx) error {
		return sqliteWrite(ctx, tx, "busy_timeout", func(int64) int64 { return sqliteLockMillis },
			func() error { return work(tx) })
	})
	if engine.IsPassing(err) {
		return true, nil
	}
	return false, err
}

func (sqliteBuffer) flip(ctx context.Context, b Buffer, from, to pointer) (bool, error) {
	var changed int64
	busy, err := sqliteTry(ctx, b, func(tx engine.Tx) (err error) {
		changed, err = tx.Exec(ctx, b.fill(`
			UPDATE {active} SET pointer = $2, base = {last} WHERE pointer = $1 AND NOT EXISTS (SELECT 1 FROM {idle})`,
			sqltext.Vars{"idle": b.Tables()[from.idle()].SQL()}), int64(from), int64(to))
		return err
	})
	return changed > 0 && !busy, err
}

func (sqliteBuffer) truncate(ctx context.Context, b Buffer, s state) (Reclaimed, error) {
	return sqliteEmpty(ctx, b, s, s.pointer.idle())
}

func (sqliteBuffer) deleteConsumed(ctx context.Context, b Buffer, s state) (Reclaimed, error) {
	idle, err := sqliteEmpty(ctx, b, s, s.pointer.idle())
	if err != nil || idle.Busy || idle.More {
		return idle, err
	}
	active, err := sqliteEmpty(ctx, b, s, s.Active)
	active.Emptied = active.Emptied || idle.Emptied
	return active, err
}

// sqliteEmpty removes a table's entries up to the oldest position. Between slices it leaves the lock free for as long
// as it held it, since SQLite's waiting writers poll for the lock and do not queue.
func sqliteEmpty(ctx context.Context, b Buffer, s state, side int) (done Reclaimed, err error) {
	table, upTo := b.Tables()[side], s.oldest().view().horizon
	var e extent
	err = engine.Transact(ctx, b.DB, engine.Read, func(tx engine.Tx) error {
		e, err = sqliteExtent(ctx, tx, table)
		return err
	})
	if err != nil || e.rows() == 0 || e.first > upTo {
		return done, err
	}
	entryBytes := max(s.Bytes[side]/e.rows(), 1)
	for deadline := time.Now().Add(sqliteEmptyingTime); ; {
		started := time.Now()
		done.Busy, err = sqliteTry(ctx, b, func(tx engine.Tx) (err error) {
			done.More, err = sqliteSlice(ctx, b, tx, table, upTo, entryBytes)
			return err
		})
		if err != nil || done.Busy {
			return done, err
		}
		if done.Emptied = true; !done.More || time.Now().After(deadline) {
			return done, nil
		}
		if err := retry.Sleep(ctx, time.Since(started)); err != nil {
			return done, err
		}
	}
}

func sqliteSlice(ctx context.Context, b Buffer, tx engine.Tx, table engine.Name, upTo, entryBytes int64) (more bool, err error) {
	e, err := sqliteExtent(ctx, tx, table)
	if err != nil {
		return false, err
	}
	last := min(upTo, e.first+min(sqliteSliceRows-1, sqliteSliceBytes/entryBytes))
	script := `UPDATE {active} SET base = {last}; DELETE FROM {table} WHERE seq <= {slice}`
	if b.Emptying != Delete && e.last <= upTo && e.rows()*entryBytes <= sqliteWholeBytes {
		script, last = `UPDATE {active} SET base = {last}; DELETE FROM {table}`, e.last
	}
	_, err = tx.Exec(ctx, b.fill(script, sqltext.Vars{"table": table.SQL(), "slice": number(last)}))
	return last < min(upTo, e.last), err
}

const sqliteSeal = `
	INSERT INTO {tokens}
	SELECT c.buffer, c.name,
		1 + coalesce((SELECT max(t.serial) FROM {tokens} t WHERE t.buffer = c.buffer AND t.consumer = c.name), 0), $3
	FROM {consumers} c WHERE c.buffer = $1 AND c.name = $2 AND c.snapshot <> ''
	RETURNING serial, (SELECT c.snapshot FROM {consumers} c WHERE c.buffer = $1 AND c.name = $2), {now}`

func (sqliteBuffer) seal(ctx context.Context, c Consumer, tx engine.Tx, token string, accept func([]engine.Value) error) error {
	return sqliteWrite(ctx, tx, "synchronous", func(was int64) int64 { return max(was, sqliteSyncFull) }, func() error {
		row, err := engine.QueryRow(ctx, tx, c.Buffer.fill(sqliteSeal), c.Buffer.Name, c.Name, token)
		if err != nil {
			return err
		}
		return accept(row)
	})
}
