package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Buffer is a pair of tables. Writers append to the active one; the idle one is emptied whole once every consumer is
// past its entries. A Buffer is a plain value, and all its state is in the database.
//
// Every entry has an integer "lane", by which readers pick entries; its place, which is "xid" on PostgreSQL and
// "seq" on SQLite; and the owner's Columns.
type Buffer struct {
	DB engine.DB

	// Name is up to 46 lower-case letters, digits and underscores.
	Name string

	// Columns are column definitions, such as "key text". Only Create and DDL need them. On SQLite, a column that
	// Append is not given is NULL whatever its default.
	Columns []string

	// Lanes, if set, is a query that lists every lane in which entries matter. Without it, finding the lanes on
	// PostgreSQL steps over uncommitted entries one by one, which is slow beside a huge open transaction.
	Lanes string

	// Alterations, if set, is a query that counts changes of the database which leave no entry. A batch's position
	// carries the count.
	Alterations string

	// FlipEvery is the least time between two flips, since each ends in a TRUNCATE that rewrites catalog rows.
	// The default is a second.
	FlipEvery time.Duration

	// Emptying is how Reclaim removes entries. The default is Truncate.
	Emptying Emptying
}

// Emptying is a way to remove entries that every consumer is past.
type Emptying string

// The ways of emptying.
const (
	// Truncate empties the idle table whole.
	Truncate Emptying = "truncate"
	// Delete removes entries row by row, and takes no table lock.
	Delete Emptying = "delete"
)

// dialect is what differs between the engines' buffers.
type dialect interface {
	// vars adds the dialect's own placeholders.
	vars(b Buffer, vars sqltext.Vars)
	literal(text string) string

	hasTable(ctx context.Context, tx engine.Tx, table engine.Name) (bool, error)
	// lockSchema keeps others from creating or dropping our objects until the transaction ends.
	lockSchema(ctx context.Context, tx engine.Tx) error
	sharedDDL(b Buffer) string
	bufferDDL(b Buffer) string
	createShared(ctx context.Context, b Buffer, tx engine.Tx) error
	enrol(ctx context.Context, b Buffer, tx engine.Tx) error
	drop(ctx context.Context, b Buffer, tx engine.Tx, last bool) error

	appendSQL(b Buffer, columns, query string) string
	// entriesSQL selects all columns of one table's entries in a lane, between two snapshots.
	entriesSQL(b Buffer, side int, lane string, since, until view) string
	// lanesSQL selects the lanes of one table that have entries between two snapshots.
	lanesSQL(b Buffer, side int, since, until view) string
	// pollMode is the kind of transaction that waits for no other, on a connection of the pool.
	pollMode() engine.Mode
	// briefly makes a query in a transaction free its locks and settings as soon as it ends.
	briefly(query string) string
	// probing holds a query to plain index scans, which stop at the first row that they need.
	probing(query string) string

	bytes(ctx context.Context, b Buffer, tx engine.Tx) ([2]int64, error)
	backlogBytes(ctx context.Context, b Buffer, tx engine.Tx, s state, since Position) (int64, error)
	flip(ctx context.Context, b Buffer, from, to pointer) (bool, error)
	// truncate empties the idle table, unless it has an entry after oldest.
	truncate(ctx context.Context, b Buffer, s state) (Reclaimed, error)
	// deleteConsumed removes the entries up to oldest from both tables.
	deleteConsumed(ctx context.Context, b Buffer, s state) (Reclaimed, error)

	// seal ends the transaction's snapshot and, on the same connection, durably commits a token if accept agrees
	// with its serial, the consumer's confirmed snapshot and the present one.
	seal(ctx context.Context, c Consumer, tx engine.Tx, token string, accept func(row []engine.Value) error) error
}

func (b Buffer) dialect() dialect {
	if b.DB.Dialect() == engine.SQLite {
		return sqliteBuffer{}
	}
	return postgresBuffer{}
}

func (b Buffer) own(suffix string) engine.Name { return b.DB.Dialect().Own(b.Name + suffix) }

// fill fills in the names of the buffer's objects, and any further placeholders.
func (b Buffer) fill(statement string, more ...sqltext.Vars) string {
	d, tables := b.DB.Dialect(), b.Tables()
	vars := sqltext.Vars{
		"buffers":   d.Own("buffers").SQL(),
		"consumers": d.Own("buffer_consumers").SQL(),
		"tokens":    d.Own("buffer_tokens").SQL(),
		"buffer":    b.dialect().literal(b.Name),
		"table0":    tables[0].SQL(),
		"table1":    tables[1].SQL(),
		"active":    b.own("_active").SQL(),
	}
	b.dialect().vars(b, vars)
	for _, m := range more {
		maps.Copy(vars, m)
	}
	return sqltext.Fill(statement, vars)
}

// Tables names the two tables.
func (b Buffer) Tables() [2]engine.Name { return [2]engine.Name{b.own("_0"), b.own("_1")} }

// Consumer names a consumer of the buffer. It touches no database.
func (b Buffer) Consumer(name string) Consumer { return Consumer{Buffer: b, Name: name} }

// DDL is the script that makes the buffer's tables, empty. A subscriber to a publication FOR ALL TABLES needs them.
func (b Buffer) DDL() string {
	script := b.dialect().sharedDDL(b) + b.dialect().bufferDDL(b)
	if b.DB.Dialect() == engine.Postgres {
		script = createSchema + script
	}
	return script
}

// Append is text for a trigger's body, which appends the rows of a SELECT or VALUES to the active table. columns
// lists the columns that query gives, lane among them.
//
// On PostgreSQL it is one PL/pgSQL statement that reads no table, is safe under any search_path, and sets FOUND.
// On SQLite it is one statement, on which the conflict policy of the outer statement has no effect.
func (b Buffer) Append(columns, query string) string { return b.dialect().appendSQL(b, columns, query) }

// The longest suffix still fits PostgreSQL's 63 bytes, and SQLite ignores letter case.
var validName = regexp.MustCompile(`^[a-z0-9_]{1,46}$`)

// Create makes the buffer in a Write transaction, unless it exists.
func (b Buffer) Create(ctx context.Context, tx engine.Tx) error {
	return b.describe("create", b.create(ctx, tx))
}

func (b Buffer) create(ctx context.Context, tx engine.Tx) error {
	if !validName.MatchString(b.Name) {
		return errors.New("a name is 1 to 46 lower-case letters, digits and underscores")
	}
	d := b.dialect()
	if err := d.lockSchema(ctx, tx); err != nil {
		return err
	}
	switch exists, err := b.exists(ctx, tx); {
	case err != nil:
		return err
	case exists:
		_, err := b.readState(ctx, tx, "")
		return err
	}
	shared, err := d.hasTable(ctx, tx, tx.Dialect().Own("buffers"))
	if err == nil && !shared {
		err = d.createShared(ctx, b, tx)
	}
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, d.bufferDDL(b)); err != nil {
		return err
	}
	return d.enrol(ctx, b, tx)
}

// Drop removes the buffer with its entries and consumers in a Write transaction, if it exists. With the last buffer
// the tables that buffers share go too, and so does the schema tablerelay if it is then empty.
func (b Buffer) Drop(ctx context.Context, tx engine.Tx) error {
	return b.describe("drop", b.drop(ctx, tx))
}

func (b Buffer) drop(ctx context.Context, tx engine.Tx) error {
	if err := b.dialect().lockSchema(ctx, tx); err != nil {
		return err
	}
	if exists, err := b.exists(ctx, tx); err != nil || !exists {
		return err
	}
	others, err := engine.QueryRow(ctx, tx, b.fill(`SELECT count(*) FROM {buffers} WHERE name <> {buffer}`))
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, b.fill(`
		DELETE FROM {consumers} WHERE buffer = {buffer};
		DELETE FROM {tokens} WHERE buffer = {buffer};
		DELETE FROM {buffers} WHERE name = {buffer}`))
	if err != nil {
		return err
	}
	return b.dialect().drop(ctx, b, tx, others[0].Int() == 0)
}

func (b Buffer) exists(ctx context.Context, tx engine.Tx) (bool, error) {
	return b.dialect().hasTable(ctx, tx, b.own("_active"))
}

// Poll tells the present position, unsealed, and the lanes that have entries after since, in ascending order. With a
// zero since it tells only the position. It writes nothing, and reads no table if nothing at all has been committed.
func (b Buffer) Poll(ctx context.Context, since Position) (now Position, lanes []int, err error) {
	if b.standsAt(ctx, since) {
		return Position{Snapshot: since.Snapshot}, nil, nil
	}
	err = engine.Transact(ctx, b.DB, b.dialect().pollMode(), func(tx engine.Tx) error {
		row, err := engine.QueryRow(ctx, tx, b.fill(`SELECT {now}`))
		if err != nil {
			return err
		}
		now = Position{Snapshot: text(row[0])}
		switch {
		case since.IsZero(), since.Snapshot == now.Snapshot:
			return nil
		case now.Before(since) && since.Token != "":
			return errFuture(since, now)
		case now.Before(since):
			// A crash took back what an earlier poll saw, so any entry may be new.
			since = Position{}
		}
		lanes, err = queryLanes(ctx, tx, b.dialect().probing(b.lanesSQL(since, now)))
		return err
	})
	return now, lanes, b.describe("poll", b.explain(ctx, err))
}

func (b Buffer) lanesSQL(since, until Position) string {
	d, from, to := b.dialect(), since.view(), until.view()
	return sqltext.Fill(`SELECT lane FROM ({first}) a UNION SELECT lane FROM ({second}) b ORDER BY 1`,
		sqltext.Vars{"first": d.lanesSQL(b, 0, from, to), "second": d.lanesSQL(b, 1, from, to)})
}

func queryLanes(ctx context.Context, tx engine.Tx, query string) (lanes []int, err error) {
	err = tx.Query(ctx, func(row []engine.Value) error {
		lanes = append(lanes, int(row[0].Int()))
		return nil
	}, query)
	return lanes, err
}

// explain turns the failure of a statement on a buffer that does not exist into ErrNoBuffer. Looking only after a
// failure saves every other call a round trip. The caller must hold no connection.
func (b Buffer) explain(ctx context.Context, cause error) error {
	if cause == nil || engine.IsPassing(cause) || ctx.Err() != nil {
		return cause
	}
	var exists bool
	err := engine.Transact(ctx, b.DB, engine.Read, func(tx engine.Tx) (err error) {
		exists, err = b.exists(ctx, tx)
		return err
	})
	if err == nil && !exists {
		return ErrNoBuffer
	}
	return cause
}

func (b Buffer) describe(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s buffer %q: %w", operation, b.Name, err)
}

// columnList is the owner's column definitions, each after a comma.
func (b Buffer) columnList() string { return strings.Join(append([]string{""}, b.Columns...), ", ") }

func errFuture(p, now Position) error {
	return fmt.Errorf("position %s is ahead of the database, which is at %s: %w", p.Snapshot, now.Snapshot, ErrRestored)
}

func text(v engine.Value) string { return string(v.Bytes()) }

// standsAt tells in one round trip, where the engine can, that nothing has committed since. Poll reports any fault.
func (b Buffer) standsAt(ctx context.Context, since Position) (same bool) {
	db, ok := b.DB.(aloneQuerier)
	return ok && !since.IsZero() && db.QueryAlone(ctx, func(row []engine.Value) error {
		same = text(row[0]) == since.Snapshot
		return nil
	}, b.fill(`SELECT {now}`)) == nil && same
}
