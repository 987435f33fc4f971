package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Topic is a queue of entries: any number of producers enqueue, and each Subscriber gets them in order. It is a plain
// value over a Buffer, and safe for concurrent use.
type Topic struct {
	DB engine.DB

	// Name is up to 40 lower-case letters, digits and underscores.
	Name string

	// AllowPublished lets Create go on in a database with a publication FOR ALL TABLES. Set it once every
	// subscriber to that publication has run DDL.
	AllowPublished bool
}

// Entry is one item in a topic.
type Entry struct {
	// ID rises in the order of enqueuing, with gaps, and is the same when an entry is delivered again.
	// Enqueue ignores it.
	ID int64 `json:"id"`
	// Kind is any text. The default is Event.
	Kind    string `json:"kind"`
	Payload []byte `json:"payload"`
	// Enqueued is the producer's time. Enqueue ignores it.
	Enqueued time.Time `json:"enqueued"`
}

// The kinds that have a meaning of their own.
const (
	// Event is the kind of an entry that names none.
	Event = "event"
	// Metric is the one kind that a subscriber gets only if it asks for it.
	Metric = "metric"
)

const topicPrefix = "queue_"

// topicDialect is what differs between the engines' topics.
type topicDialect interface {
	columns() []string
	// ddl makes what the topic has beside its buffer.
	ddl(t Topic) string
	refusePublication(ctx context.Context, t Topic, tx engine.Tx) error
	dropSQL(t Topic) string
	enqueue(ctx context.Context, t Topic, tx engine.Tx, entries []Entry, now int64) error
	putBack(ctx context.Context, t Topic, tx engine.Tx, where string) (int64, error)
	prepareEmptying(ctx context.Context, t Topic, tx engine.Tx, emptying Emptying) error
	adopt(ctx context.Context, t Topic, tx engine.Tx) error

	// span finds a range that has all the ids of a batch. Last is 0 if it is empty.
	span(ctx context.Context, batch *Batch, since Position) (progress, error)
	// seal ends a batch, and returns a position that is safe to store in the same database.
	seal(ctx context.Context, batch *Batch) (Position, error)

	// start is the position before every entry.
	start() Position
	// id names the column that orders entries.
	id() string
	// within is a condition that picks the entries between two positions, in any later transaction.
	within(since, until Position) string
	// ordered holds a query to reading in the order of the ids.
	ordered(query string) string
}

func (t Topic) dialect() topicDialect {
	if t.DB.Dialect() == engine.SQLite {
		return sqliteTopic{}
	}
	return postgresTopic{}
}

func (t Topic) buffer() Buffer {
	return Buffer{DB: t.DB, Name: topicPrefix + t.Name, Lanes: "VALUES (0)"}
}

// fill fills in the names of the topic's objects, and any further placeholders.
func (t Topic) fill(statement string, more ...sqltext.Vars) string {
	b := t.buffer()
	vars := sqltext.Vars{"id": t.dialect().id()}
	for _, name := range []string{"settings", "subscribers", "dead", "runs", "failures", "ids", "enqueue"} {
		vars[name] = b.own("_" + name).SQL()
	}
	return b.fill(statement, append([]sqltext.Vars{vars}, more...)...)
}

// Topics lists the names of a database's topics, in order.
func Topics(ctx context.Context, db engine.DB) (names []string, err error) {
	b := Buffer{DB: db}
	err = engine.Transact(ctx, db, engine.Read, func(tx engine.Tx) error {
		if exists, err := b.dialect().hasTable(ctx, tx, db.Dialect().Own("buffers")); err != nil || !exists {
			return err
		}
		return tx.Query(ctx, func(row []engine.Value) error {
			if name, ok := strings.CutPrefix(text(row[0]), topicPrefix); ok {
				names = append(names, name)
			}
			return nil
		}, b.fill(`SELECT name FROM {buffers} ORDER BY name`))
	})
	if err != nil {
		return nil, fmt.Errorf("list queues: %w", err)
	}
	return names, nil
}

// topicTables are the same in both engines, but for the type of bytes.
const topicTables = `CREATE TABLE {settings} (id integer PRIMARY KEY, emptying text NOT NULL);
CREATE TABLE {subscribers} (
  name text PRIMARY KEY, settings text NOT NULL, paused bigint NOT NULL,
  version bigint NOT NULL, progress text NOT NULL, processed bigint NOT NULL);
CREATE TABLE {dead} (
  subscriber text, id bigint, kind text NOT NULL, payload {bytes} NOT NULL, enqueued bigint NOT NULL,
  failed bigint NOT NULL, error text NOT NULL, PRIMARY KEY (subscriber, id));
CREATE TABLE {failures} (subscriber text, failed bigint, error text NOT NULL, PRIMARY KEY (subscriber, failed));
CREATE TABLE {runs} (subscriber text, width integer, slot bigint, {counters}, PRIMARY KEY (subscriber, width, slot));
`

func (t Topic) tablesDDL(bytesType string) string {
	return t.fill(topicTables, sqltext.Vars{
		"bytes":    bytesType,
		"counters": sqltext.Join(counterNames, ", ", func(name string) string { return name + " bigint NOT NULL" }),
	})
}

// DDL is the script that makes the topic's tables, empty. A subscriber to a publication FOR ALL TABLES needs them.
func (t Topic) DDL() string {
	b := t.buffer()
	b.Columns = t.dialect().columns()
	return b.DDL() + t.dialect().ddl(t)
}

// Create makes the topic, unless it exists.
func (t Topic) Create(ctx context.Context) error {
	return t.transact(ctx, "create", engine.Write, func(tx engine.Tx) error {
		b, d := t.buffer(), t.dialect()
		if err := b.dialect().lockSchema(ctx, tx); err != nil {
			return err
		}
		exists, err := b.exists(ctx, tx)
		if err == nil && !exists && !t.AllowPublished {
			err = d.refusePublication(ctx, t, tx)
		}
		if err != nil {
			return err
		}
		b.Columns = d.columns()
		if err := b.create(ctx, tx); err != nil || exists {
			return err
		}
		_, err = tx.Exec(ctx, d.ddl(t)+t.fill(`INSERT INTO {settings} VALUES (1, 'truncate')`))
		return err
	})
}

// Drop removes the topic with its entries, subscribers, dead letters and run log, if it exists.
func (t Topic) Drop(ctx context.Context) error {
	return t.transact(ctx, "drop", engine.Write, func(tx engine.Tx) error {
		b := t.buffer()
		if err := b.dialect().lockSchema(ctx, tx); err != nil {
			return err
		}
		if exists, err := b.exists(ctx, tx); err != nil || !exists {
			return err
		}
		_, err := tx.Exec(ctx, t.dialect().dropSQL(t)+t.fill(`
			DROP TABLE {settings}; DROP TABLE {subscribers}; DROP TABLE {dead}; DROP TABLE {failures}; DROP TABLE {runs}`))
		if err != nil {
			return err
		}
		return b.drop(ctx, tx)
	})
}

// Enqueue commits entries, all or none.
func (t Topic) Enqueue(ctx context.Context, entries ...Entry) error {
	return t.use(ctx, "enqueue in", engine.Write, func(tx engine.Tx) error { return t.enqueue(ctx, tx, entries) })
}

// EnqueueTx adds entries in the caller's transaction, so that they are delivered if and only if it commits.
// postgres.Wrap and sqlite.Wrap make an engine.Tx of a driver's own.
func (t Topic) EnqueueTx(ctx context.Context, tx engine.Tx, entries ...Entry) error {
	err := t.validate()
	if err == nil {
		err = t.enqueue(ctx, tx, entries)
	}
	return t.describe("enqueue in", err)
}

func (t Topic) enqueue(ctx context.Context, tx engine.Tx, entries []Entry) error {
	if tx.Dialect() != t.DB.Dialect() {
		return fmt.Errorf("the queue is in %s, but the transaction is in %s", t.DB.Dialect(), tx.Dialect())
	}
	for i, entry := range entries {
		if !isText(entry.Kind) {
			return fmt.Errorf("entry %d: the kind %q is not UTF-8 without NUL", i, entry.Kind)
		}
	}
	return t.dialect().enqueue(ctx, t, tx, entries, time.Now().UnixMicro())
}

func (e Entry) kind() string { return cmp.Or(e.Kind, Event) }

// payload is never nil, which drivers take for NULL.
func (e Entry) payload() []byte {
	if e.Payload == nil {
		return []byte{}
	}
	return e.Payload
}

// SetEmptying chooses how the topic's processors remove entries, from their next run on.
func (t Topic) SetEmptying(ctx context.Context, emptying Emptying) error {
	return t.use(ctx, "set the emptying of", engine.Write, func(tx engine.Tx) error {
		if emptying != Truncate && emptying != Delete {
			return fmt.Errorf("%q is neither %q nor %q", emptying, Truncate, Delete)
		}
		if _, err := tx.Exec(ctx, t.fill(`UPDATE {settings} SET emptying = $1`), string(emptying)); err != nil {
			return err
		}
		return t.dialect().prepareEmptying(ctx, t, tx, emptying)
	})
}

// Recover makes a topic usable again after it has come out of a pg_dump, which its processors report as ErrRestored.
// Every entry that is still in the buffer is delivered again, to every subscriber. On a sound topic it does nothing.
func (t Topic) Recover(ctx context.Context) error {
	return t.use(ctx, "recover", engine.Write, func(tx engine.Tx) error {
		b := t.buffer()
		if err := b.dialect().lockSchema(ctx, tx); err != nil {
			return err
		}
		if s, err := b.readState(ctx, tx, ""); err != nil || s.sound() == nil {
			return err
		}
		if err := t.dialect().adopt(ctx, t, tx); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, t.fill(`
			UPDATE {consumers} SET snapshot = {start} WHERE buffer = {buffer};
			UPDATE {subscribers} SET version = version + 1, progress = '{}'`,
			sqltext.Vars{"start": b.dialect().literal(t.dialect().start().Snapshot)}))
		return err
	})
}

func (t Topic) validate() error {
	switch {
	case t.DB == nil:
		return errors.New("queue.Topic needs a DB")
	case t.Name == "" || !validName.MatchString(topicPrefix+t.Name):
		return errors.New("a name is 1 to 40 lower-case letters, digits and underscores")
	}
	return nil
}

func (t Topic) transact(ctx context.Context, operation string, mode engine.Mode, work func(engine.Tx) error) error {
	err := t.validate()
	if err == nil {
		err = engine.Transact(ctx, t.DB, mode, work)
	}
	return t.describe(operation, err)
}

// queryAlone runs a script in a transaction of its own, in one round trip where the engine can.
func (t Topic) queryAlone(ctx context.Context, mode engine.Mode, each func([]engine.Value) error, script string) error {
	if db, ok := t.DB.(aloneQuerier); ok {
		return db.QueryAlone(ctx, each, script)
	}
	return engine.Transact(ctx, t.DB, mode, func(tx engine.Tx) error { return tx.Query(ctx, each, script) })
}

// use is transact for a topic that should exist.
func (t Topic) use(ctx context.Context, operation string, mode engine.Mode, work func(engine.Tx) error) error {
	err := t.validate()
	if err == nil {
		err = t.buffer().explain(ctx, engine.Transact(ctx, t.DB, mode, work))
	}
	return t.describe(operation, err)
}

func (t Topic) describe(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s queue %q: %w", operation, t.Name, err)
}
