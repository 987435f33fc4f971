package enginetest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tablerelay/tablerelay/engine"
)

// Recorder is the least engine.Sink, in memory. The zero value is ready, and it is safe for concurrent use. It keeps
// every call with its rows, so it is for tests only.
type Recorder struct {
	// Before and After are as in Hooks. Set them before the first call.
	Before, After Hook

	mu          sync.Mutex
	tables      map[string]recordedTable
	checkpoints map[string]string
	calls       []Call
	unkeyed     int           // rows added to tables without a key, which gives each an identity
	changed     chan struct{} // closed when the next call ends; nil if nobody waits
}

// recordedTable holds rows by their identity.
type recordedTable map[string][]engine.Value

// Upsert implements engine.Sink.
func (r *Recorder) Upsert(ctx context.Context, t *engine.Table, rows *engine.Rows) error {
	return r.record(ctx, Call{Op: OpUpsert, Table: t.Name, Rows: plainRows(rows)}, func() error {
		at, err := positions(t, t.Key...)
		if err != nil {
			return err
		}
		table, key := r.table(t), make([]engine.Value, len(at))
		for row := range rows.All() {
			kept := make([]engine.Value, len(row))
			for i, value := range row {
				kept[i] = value.Clone()
			}
			for i, position := range at {
				key[i] = row[position]
			}
			if len(key) == 0 {
				r.unkeyed++
				table[fmt.Sprint(r.unkeyed)] = kept
			} else {
				table[identity(key)] = kept
			}
		}
		return nil
	})
}

// Delete implements engine.Sink.
func (r *Recorder) Delete(ctx context.Context, t *engine.Table, keys *engine.Rows) error {
	return r.record(ctx, Call{Op: OpDelete, Table: t.Name, Rows: plainRows(keys)}, func() error {
		for key := range keys.All() {
			delete(r.table(t), identity(key))
		}
		return nil
	})
}

// Truncate implements engine.Sink.
func (r *Recorder) Truncate(ctx context.Context, t *engine.Table) error {
	return r.record(ctx, Call{Op: OpTruncate, Table: t.Name}, func() error {
		if t.Share == nil {
			clear(r.table(t))
			return nil
		}
		at, err := positions(t, t.Share.Column)
		if err != nil {
			return err
		}
		maps.DeleteFunc(r.table(t), func(_ string, row []engine.Value) bool {
			return !row[at[0]].IsNull() && row[at[0]].String() == t.Share.Value
		})
		return nil
	})
}

// Checkpoints implements engine.Sink.
func (r *Recorder) Checkpoints(ctx context.Context, prefix string) ([]engine.Checkpoint, error) {
	var found []engine.Checkpoint
	err := r.record(ctx, Call{Op: OpCheckpoints}, func() error {
		for key, value := range r.checkpoints {
			if strings.HasPrefix(key, prefix) {
				found = append(found, engine.Checkpoint{Key: key, Value: value})
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// Save implements engine.Sink.
func (r *Recorder) Save(ctx context.Context, checkpoints ...engine.Checkpoint) error {
	return r.record(ctx, Call{Op: OpSave, Checkpoints: slices.Clone(checkpoints)}, func() error {
		if r.checkpoints == nil {
			r.checkpoints = map[string]string{}
		}
		for _, c := range checkpoints {
			if c.Value == "" {
				delete(r.checkpoints, c.Key)
			} else {
				r.checkpoints[c.Key] = c.Value
			}
		}
		return nil
	})
}

// Tables lists the tables that it has been called for, in order of name.
func (r *Recorder) Tables() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.tables))
}

// Rows returns a copy of a table's rows, sorted by their values. The table is named as engine.Name.String does it:
// orders from SQLite, public.orders from PostgreSQL. Values are as engine.Value.Any gives them.
func (r *Recorder) Rows(table string) [][]any {
	r.mu.Lock()
	defer r.mu.Unlock()
	var rows [][]any
	byValues := func(a, b []engine.Value) int { return slices.CompareFunc(a, b, compareValues) }
	for _, row := range slices.SortedFunc(maps.Values(r.tables[table]), byValues) {
		rows = append(rows, plainRow(row))
	}
	return rows
}

// Calls lists the calls of an operation, failed ones included, in the order in which they ended.
func (r *Recorder) Calls(op Op) []Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(call Call) bool { return !op.covers(call.Op) })
}

// Wait returns the first call that matches, once it has ended. Calls that ended before Wait count too.
func (r *Recorder) Wait(ctx context.Context, match func(Call) bool) (Call, error) {
	var found Call
	err := r.WaitUntil(ctx, func() bool {
		calls := r.Calls(AnyOp)
		i := slices.IndexFunc(calls, match)
		if i >= 0 {
			found = calls[i]
		}
		return i >= 0
	})
	return found, err
}

// WaitUntil asks done now and after each call, until it says yes or the context ends. It may use Rows and Calls.
func (r *Recorder) WaitUntil(ctx context.Context, done func() bool) error {
	for {
		r.mu.Lock()
		if r.changed == nil {
			r.changed = make(chan struct{})
		}
		changed := r.changed
		r.mu.Unlock()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// record runs work under the lock, and the hooks outside it, so that they may block or look at the Recorder.
func (r *Recorder) record(ctx context.Context, call Call, work func() error) error {
	call.Err = Hooks{r.Before, r.After}.around(ctx, call, func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		return work()
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call)
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
	return call.Err
}

func (r *Recorder) table(t *engine.Table) recordedTable {
	if r.tables == nil {
		r.tables = map[string]recordedTable{}
	}
	name := t.Name.String()
	if r.tables[name] == nil {
		r.tables[name] = recordedTable{}
	}
	return r.tables[name]
}

// positions finds columns in the rows that a sink is given.
func positions(t *engine.Table, columns ...string) ([]int, error) {
	written, at := engine.Names(t.Written()), make([]int, len(columns))
	for i, column := range columns {
		if at[i] = slices.Index(written, column); at[i] < 0 {
			return nil, fmt.Errorf("table %s: the rows lack column %s, which is generated or missing", t.Name, column)
		}
	}
	return at, nil
}

func identity(key []engine.Value) string {
	var id strings.Builder
	for _, value := range key {
		fmt.Fprintf(&id, "%d%q", value.Class(), value)
	}
	return id.String()
}

func compareValues(a, b engine.Value) int {
	if a.Class() == engine.Float && b.Class() == engine.Float {
		return cmp.Compare(a.Float(), b.Float())
	}
	return cmp.Or(cmp.Compare(a.Class(), b.Class()), cmp.Compare(a.Int(), b.Int()), bytes.Compare(a.Bytes(), b.Bytes()))
}
