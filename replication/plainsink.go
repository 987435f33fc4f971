package replication

import (
	"context"
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/tablerelay/tablerelay/engine"
)

// withTransactions returns a sink that is an engine.Transactor.
func withTransactions(sink engine.Sink) engine.Sink {
	if _, ok := sink.(engine.Transactor); ok {
		return sink
	}
	return &plainSink{Sink: sink, lock: semaphore.NewWeighted(1)}
}

// plainSink gives a least Sink what it can have of transactions: rows are written at once, and checkpoints together
// after them, so that a fault repeats work and never skips it.
type plainSink struct {
	engine.Sink
	lock *semaphore.Weighted
}

func (s *plainSink) BeginWrite(context.Context, engine.Mode) (engine.SinkTx, error) {
	return &plainTx{Sink: s.Sink, lock: s.lock, pending: map[string]engine.Checkpoint{}}, nil
}

type plainTx struct {
	engine.Sink
	lock    *semaphore.Weighted
	holding bool
	pending map[string]engine.Checkpoint
}

func (t *plainTx) Hold(ctx context.Context, key string, _ bool) (string, error) {
	if !t.holding {
		if err := t.lock.Acquire(ctx, 1); err != nil {
			return "", err
		}
		t.holding = true
	}
	if checkpoint, ok := t.pending[key]; ok {
		return checkpoint.Value, nil
	}
	return checkpointValue(ctx, t.Sink, key)
}

func (t *plainTx) Save(_ context.Context, checkpoints ...engine.Checkpoint) error {
	for _, checkpoint := range checkpoints {
		t.pending[checkpoint.Key] = checkpoint
	}
	return nil
}

func (t *plainTx) Commit(ctx context.Context) error {
	defer t.Rollback()
	if len(t.pending) == 0 {
		return nil
	}
	return t.Sink.Save(ctx, slices.Collect(maps.Values(t.pending))...)
}

func (t *plainTx) Rollback() {
	if t.holding {
		t.lock.Release(1)
		t.holding = false
	}
}

// heldKeyBytes bounds the keys that a rowMerger keeps in memory.
const heldKeyBytes = 4 << 20

// rowMerger merges through the methods of the least Sink.
type rowMerger struct{ sink engine.Sink }

func (m rowMerger) Insert(ctx context.Context, t *engine.Table, feed engine.Feed) (int64, error) {
	return m.upsert(ctx, t, feed, func(*engine.Rows) {})
}

func (m rowMerger) upsert(ctx context.Context, t *engine.Table, feed engine.Feed, each func(*engine.Rows)) (int64, error) {
	var count int64
	err := feed.Rows(ctx, func(rows *engine.Rows) error {
		count += int64(rows.Len())
		each(rows)
		return m.sink.Upsert(ctx, t, rows)
	})
	return count, err
}

// Merge deletes only the keys that get no new row, so that an updated row is never missing from a sink without
// transactions. Keys beyond what memory should hold are deleted first, and written again.
func (m rowMerger) Merge(ctx context.Context, t *engine.Table, change engine.Change) (int64, error) {
	gone := map[string][]engine.Value{}
	var err error
	if change.All {
		err = m.sink.Truncate(ctx, t)
	} else if change.Keys != nil {
		held := 0
		err = change.Keys.Rows(ctx, func(keys *engine.Rows) error {
			if held += keys.Bytes(); held > heldKeyBytes {
				return m.sink.Delete(ctx, t, keys)
			}
			for key := range keys.All() {
				gone[spelling(key)] = cloneRow(key)
			}
			return nil
		})
	}
	if err != nil {
		return 0, err
	}

	names, key := engine.Names(t.Written()), make([]engine.Value, len(t.Key))
	count, err := m.upsert(ctx, t, change.Rows, func(rows *engine.Rows) {
		for i := 0; i < rows.Len() && len(gone) > 0; i++ {
			for k, name := range t.Key {
				key[k] = rows.Row(i)[slices.Index(names, name)]
			}
			delete(gone, spelling(key))
		}
	})
	if err != nil || len(gone) == 0 {
		return count, err
	}
	keys := engine.NewRows(len(t.Key))
	for _, key := range gone {
		keys.Append(key...)
	}
	return count, m.sink.Delete(ctx, t, keys)
}

// spelling is the same for two lists of values exactly when they are Equal.
func spelling(values []engine.Value) string {
	var text []byte
	for _, v := range values {
		text = binary.AppendUvarint(append(text, byte(v.Class())), math.Float64bits(v.Float()))
		text = append(binary.AppendUvarint(text, uint64(len(v.Bytes()))), v.Bytes()...)
	}
	return string(text)
}

func cloneRow(row []engine.Value) []engine.Value {
	clone := make([]engine.Value, len(row))
	for i, v := range row {
		clone[i] = v.Clone()
	}
	return clone
}
