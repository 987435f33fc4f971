package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
)

const defaultPatience = 5 * time.Minute

// Errors that callers tell apart with errors.Is.
var (
	// ErrPublished says that a publication would send the log to its subscribers. See Capture.AllowPublished.
	ErrPublished = errors.New("a publication FOR ALL TABLES would send tablerelay's tables to its subscribers")

	// ErrOtherKey says that another consumer captures a table by a different key.
	ErrOtherKey = errors.New("all consumers of a table must use the same key")
)

// Capture installs triggers in a source.
type Capture struct {
	Source engine.Source

	// AllowPublished confirms that every subscriber to a publication FOR ALL TABLES has been given our tables.
	AllowPublished bool

	// Patience is how long to keep trying for a table's lock. The default is five minutes.
	Patience time.Duration
}

// dialect is what differs between the engines' captures. Methods that change the source need exclude first.
type dialect interface {
	// columns are those of an entry of the log.
	columns() []string
	check(ctx context.Context, tx engine.Tx, c Capture, tables []*engine.Table) error

	// exclude keeps other processes from changing our objects until the transaction ends.
	exclude(ctx context.Context, tx engine.Tx) error
	installed(ctx context.Context, tx engine.Tx) (bool, error)
	identify(ctx context.Context, tx engine.Tx) error
	create(ctx context.Context, tx engine.Tx, buffer queue.Buffer) error
	// drop removes what create and identify made, apart from the buffer. Any of it may be missing.
	drop(ctx context.Context, tx engine.Tx, installed bool) error

	// survey finds the state of each table's capture. It takes no table lock.
	survey(ctx context.Context, tx engine.Tx, l *Log, tables []*engine.Table) ([]site, error)
	// together is the number of tables to change in one transaction.
	together() int
	// release drops a lane's triggers.
	release(ctx context.Context, tx engine.Tx, lane int) error
	// inspect returns the lanes that still have a table.
	inspect(ctx context.Context, tx engine.Tx, lanes []int) (map[int]Captured, error)

	// changesSQL selects, for each lane, NULL or a summary as JSON.
	changesSQL(b *queue.Batch, since queue.Position, lanes []int) string
	// alterationsSQL is the buffer's Alterations, for replaced.
	alterationsSQL() string
	// replaced lists those of the lanes whose table may have had a column replaced after since, with no trace in its
	// fingerprint.
	replaced(ctx context.Context, b *queue.Batch, since queue.Position, lanes []int) ([]int, error)
	// keysSQL selects the keys in entries, which is a query of whole entries.
	keysSQL(entries string, key []engine.Column) string
}

func dialectOf(d engine.Dialect) dialect {
	if d == engine.SQLite {
		return sqlite{}
	}
	return postgres{}
}

// fill fills in the names of our tables, the kinds of entry, and any further placeholders.
func fill(d engine.Dialect, statement string, more ...sqltext.Vars) string {
	vars := sqltext.Vars{
		"captures": d.Own("captures").SQL(),
		"users":    d.Own("capture_users").SQL(),
		"format":   strconv.Itoa(engine.FormatVersion),
		"inserted": opInserted, "removed": opRemoved, "whole": opWhole, "broken": opBroken,
	}
	for _, m := range more {
		maps.Copy(vars, m)
	}
	return sqltext.Fill(statement, vars)
}

// Log returns a consumer's view of the log. It touches no database.
func (c Capture) Log(consumer string) *Log {
	d := dialectOf(c.Source.Dialect())
	return &Log{Consumer: c.buffer().Consumer(consumer), capture: c, dialect: d}
}

func (c Capture) buffer() queue.Buffer {
	d := c.Source.Dialect()
	return queue.Buffer{
		DB: c.Source, Name: "log", Columns: dialectOf(d).columns(), Lanes: fill(d, `SELECT lane FROM {captures}`),
		Alterations: dialectOf(d).alterationsSQL(),
	}
}

// Check reports all that would keep the tables from being captured, each with its way out. It changes nothing.
func (c Capture) Check(ctx context.Context, tables ...*engine.Table) error {
	if c.Source == nil {
		return errors.New("trigger.Capture needs a Source")
	}
	for _, t := range tables {
		if err := checkKey(t); err != nil {
			return tableError(t.Name, err)
		}
	}
	return engine.Transact(ctx, c.Source, engine.Read, func(tx engine.Tx) error {
		return dialectOf(tx.Dialect()).check(ctx, tx, c, tables)
	})
}

func checkKey(t *engine.Table) error {
	seen := make(map[string]bool, len(t.Key))
	for _, name := range t.Key {
		switch {
		case t.Column(name) == nil:
			return fmt.Errorf("the key names %s, which is no column of the table", name)
		case seen[name]:
			return fmt.Errorf("the key names column %s twice", name)
		}
		seen[name] = true
	}
	return nil
}

// Install checks the tables, makes the log if it is not there, registers the consumer at the present unless it is
// registered already, and adds the tables. If that fails for a new consumer, it is taken out again.
func (c Capture) Install(ctx context.Context, consumer string, tables ...*engine.Table) (*Log, error) {
	if consumer == "" {
		return nil, errors.New("install capture: the consumer needs a name")
	}
	if err := c.Check(ctx, tables...); err != nil {
		return nil, err
	}
	l := c.Log(consumer)
	joined, err := l.join(ctx)
	if err != nil {
		return nil, fmt.Errorf("install capture: %w", err)
	}
	if err = c.persist(ctx, func() error { return l.Register(ctx) }); err == nil {
		_, err = l.Add(ctx, tables...)
	}
	if err == nil {
		return l, nil
	}
	if joined && ctx.Err() == nil {
		// A consumer that never reads would keep the log growing.
		err = errors.Join(err, l.Close(ctx))
	}
	return nil, err
}

// Identify makes sure that the source has an id that lasts, and returns it. Only a SQLite file has to be given one.
func (c Capture) Identify(ctx context.Context) (string, error) {
	info, err := c.Source.Info(ctx)
	if err != nil || c.Source.Dialect() != engine.SQLite || info.ID != info.Place {
		return info.ID, err
	}
	if err := c.change(ctx, engine.Write, func(tx engine.Tx) error { return sqlite{}.identify(ctx, tx) }); err != nil {
		return "", fmt.Errorf("store an id in %s: %w", info.Label, err)
	}
	info, err = c.Source.Info(ctx)
	return info.ID, err
}

// persist repeats work that meets a busy lock.
func (c Capture) persist(ctx context.Context, work func() error) error {
	return retry.Do(ctx, cmp.Or(c.Patience, defaultPatience), work)
}

// change runs work in a transaction that has our objects to itself, and repeats it if it meets a busy lock.
func (c Capture) change(ctx context.Context, mode engine.Mode, work func(engine.Tx) error) error {
	return c.persist(ctx, func() error {
		return engine.Transact(ctx, c.Source, mode, func(tx engine.Tx) error {
			if err := dialectOf(tx.Dialect()).exclude(ctx, tx); err != nil {
				return err
			}
			return work(tx)
		})
	})
}

func tableError(table engine.Name, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("capture %s: %w", table, err)
}
