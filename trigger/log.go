package trigger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
)

// memberLane is no table's. A consumer uses it from Install to Close, so that the log stays while it has no tables.
const memberLane = 0

// addRounds bounds Add beside migrations that keep undoing its work.
const addRounds = 5

// Log is one consumer's view of a source's log of changes. It is a queue.Queue, and safe for concurrent use.
type Log struct {
	queue.Consumer
	capture Capture
	dialect dialect
}

// site is the state of one table's capture.
type site struct {
	Captured // Lane is 0 if the table is not captured

	used, shared bool // by this consumer; by another

	// key is the one that is logged; keyLost says that the table no longer has its columns.
	key     engine.Key
	keyLost bool

	// mend makes the capture what it should be, and returns its lane. It is nil if all is in place.
	mend func(ctx context.Context, tx engine.Tx) (int, error)
}

func (s site) ready() bool { return s.used && s.mend == nil }

func (l *Log) fill(statement string) string { return fill(l.Buffer.DB.Dialect(), statement) }

// join makes our objects if need be, and reports whether the consumer is new.
func (l *Log) join(ctx context.Context) (joined bool, err error) {
	err = l.capture.change(ctx, engine.Write, func(tx engine.Tx) error {
		if err := l.Buffer.Create(ctx, tx); err != nil {
			return err
		}
		installed, err := l.dialect.installed(ctx, tx)
		if err == nil && !installed {
			err = l.dialect.create(ctx, tx, l.Buffer)
		}
		if err != nil {
			return err
		}
		if err := l.dialect.identify(ctx, tx); err != nil {
			return err
		}
		joined, err = l.use(ctx, tx, memberLane)
		return err
	})
	return joined, err
}

func (l *Log) use(ctx context.Context, tx engine.Tx, lane int) (bool, error) {
	n, err := tx.Exec(ctx, l.fill(`INSERT INTO {users} (lane, consumer) VALUES ($1, $2) ON CONFLICT DO NOTHING`), lane, l.Name)
	return n > 0, err
}

// Add captures tables by their Key for this consumer, and returns them in the same order. It mends triggers that are
// missing, disabled or out of date; when all is in place it takes no table lock and changes nothing. Every write
// that commits after it returns is logged.
//
// A fingerprint that it returns suits a copy that is read afterwards. An older copy keeps its own fingerprint, so
// that it misses no Drift.
func (l *Log) Add(ctx context.Context, tables ...*engine.Table) ([]Captured, error) {
	for round := 0; ; round++ {
		var sites []site
		err := l.capture.persist(ctx, func() error {
			return engine.Transact(ctx, l.Buffer.DB, engine.Read, func(tx engine.Tx) (err error) {
				sites, err = l.survey(ctx, tx, tables)
				return err
			})
		})
		if err != nil {
			return nil, err
		}
		captured := make([]Captured, len(tables))
		var pending []*engine.Table
		for i, s := range sites {
			if captured[i] = s.Captured; !s.ready() {
				pending = append(pending, tables[i])
			}
		}
		switch {
		case pending == nil:
			return captured, nil
		case round == addRounds:
			return nil, tableError(pending[0].Name, engine.Passing(errors.New("its triggers keep being changed")))
		}
		if err := l.capture.Check(ctx, pending...); err != nil {
			return nil, err
		}
		if err := inGroups(ctx, l, pending, l.mend); err != nil {
			return nil, err
		}
	}
}

// inGroups changes a few tables in each transaction. Only the last commit waits for the disk, which covers them all.
func inGroups[T any](ctx context.Context, l *Log, items []T, work func(context.Context, engine.Tx, []T) error) error {
	left := len(items)
	for group := range slices.Chunk(items, l.dialect.together()) {
		mode := engine.WriteLazily
		if left -= len(group); left == 0 {
			mode = engine.Write
		}
		if err := l.capture.change(ctx, mode, func(tx engine.Tx) error { return work(ctx, tx, group) }); err != nil {
			return err
		}
	}
	return nil
}

// survey is the dialect's, for a consumer that is installed and asks for no key that another's excludes.
func (l *Log) survey(ctx context.Context, tx engine.Tx, tables []*engine.Table) ([]site, error) {
	member, err := l.dialect.installed(ctx, tx)
	if err == nil && member {
		var row []engine.Value
		row, err = engine.QueryRow(ctx, tx, l.fill(`SELECT 1 FROM {users} WHERE lane = $1 AND consumer = $2`), memberLane, l.Name)
		member = row != nil
	}
	if err != nil {
		return nil, err
	}
	if !member {
		return nil, fmt.Errorf("capture is not installed for %q: %w", l.Name, queue.ErrUnknownConsumer)
	}
	sites, err := l.dialect.survey(ctx, tx, l, tables)
	for i, s := range sites {
		if t := tables[i]; s.shared && !s.keyLost && !slices.Equal(s.key, t.Key) {
			return nil, tableError(t.Name, fmt.Errorf(
				"another replication captures it by the key (%s), not (%s); use that key, or stop the other for this table: %w",
				strings.Join(s.key, ", "), strings.Join(t.Key, ", "), ErrOtherKey))
		}
	}
	return sites, err
}

func (l *Log) mend(ctx context.Context, tx engine.Tx, tables []*engine.Table) error {
	sites, err := l.survey(ctx, tx, tables)
	if err != nil {
		return err
	}
	for i, s := range sites {
		if slices.ContainsFunc(tables[:i], func(t *engine.Table) bool { return t.Name == tables[i].Name }) {
			continue
		}
		if s.mend != nil {
			s.Lane, err = s.mend(ctx, tx)
		}
		if err == nil {
			_, err = l.use(ctx, tx, s.Lane)
		}
		if err != nil {
			return tableError(tables[i].Name, err)
		}
	}
	return nil
}

// Remove ends this consumer's use of lanes. A table's triggers go with its last user. A lane that is not in use, or
// whose table is gone, is no error.
func (l *Log) Remove(ctx context.Context, lanes ...int) error {
	return inGroups(ctx, l, lanes, func(ctx context.Context, tx engine.Tx, lanes []int) error {
		if installed, err := l.dialect.installed(ctx, tx); err != nil || !installed {
			return err
		}
		for _, lane := range lanes {
			if err := l.remove(ctx, tx, lane); err != nil {
				return fmt.Errorf("remove capture: %w", err)
			}
		}
		return nil
	})
}

func (l *Log) remove(ctx context.Context, tx engine.Tx, lane int) error {
	if lane == memberLane {
		return nil
	}
	n, err := tx.Exec(ctx, l.fill(`DELETE FROM {users} WHERE lane = $1 AND consumer = $2`), lane, l.Name)
	if err != nil || n == 0 {
		return err
	}
	if other, err := engine.QueryRow(ctx, tx, l.fill(`SELECT 1 FROM {users} WHERE lane = $1`), lane); err != nil || other != nil {
		return err
	}
	if err := l.dialect.release(ctx, tx, lane); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, l.fill(`DELETE FROM {captures} WHERE lane = $1`), lane)
	return err
}

// Close removes all the consumer's tables and unregisters it. After the last consumer, nothing of capture is left in
// the source. It may be repeated.
func (l *Log) Close(ctx context.Context) error {
	for {
		if err := l.capture.persist(ctx, func() error { return l.Unregister(ctx) }); err != nil {
			return err
		}
		var lanes []int
		err := l.capture.change(ctx, engine.Write, func(tx engine.Tx) (err error) {
			if lanes, err = l.lanes(ctx, tx); err != nil || len(lanes) > 0 {
				return err
			}
			return l.leave(ctx, tx)
		})
		if err != nil {
			return fmt.Errorf("remove capture: %w", err)
		}
		if len(lanes) == 0 {
			return nil
		}
		if err := l.Remove(ctx, lanes...); err != nil {
			return err
		}
	}
}

// leave forgets a consumer that has no tables, and drops our objects if it was the last.
func (l *Log) leave(ctx context.Context, tx engine.Tx) error {
	installed, err := l.dialect.installed(ctx, tx)
	if err != nil {
		return err
	}
	if installed {
		if _, err := tx.Exec(ctx, l.fill(`DELETE FROM {users} WHERE consumer = $1`), l.Name); err != nil {
			return err
		}
		if other, err := engine.QueryRow(ctx, tx, l.fill(`SELECT 1 FROM {users} LIMIT 1`)); err != nil || other != nil {
			return err
		}
	}
	if err := l.dialect.drop(ctx, tx, installed); err != nil {
		return err
	}
	return l.Buffer.Drop(ctx, tx)
}

// Tables lists this consumer's tables in order of lane, under their present names.
func (l *Log) Tables(ctx context.Context) (captured []Captured, err error) {
	err = engine.Transact(ctx, l.Buffer.DB, engine.Read, func(tx engine.Tx) error {
		lanes, err := l.lanes(ctx, tx)
		if err == nil {
			captured, err = Inspect(ctx, tx, lanes)
		}
		return err
	})
	return captured, err
}

func (l *Log) lanes(ctx context.Context, tx engine.Tx) (lanes []int, err error) {
	if installed, err := l.dialect.installed(ctx, tx); err != nil || !installed {
		return nil, err
	}
	err = tx.Query(ctx, func(row []engine.Value) error {
		lanes = append(lanes, int(row[0].Int()))
		return nil
	}, l.fill(`SELECT lane FROM {users} WHERE consumer = $1 AND lane <> $2 ORDER BY lane`), l.Name, memberLane)
	return lanes, err
}
