package sqlite

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

var (
	_ engine.Source     = (*Engine)(nil)
	_ engine.Sink       = (*Engine)(nil)
	_ engine.Transactor = (*Engine)(nil)
	_ engine.Designer   = (*Engine)(nil)
	_ engine.Merger     = (*sinkTx)(nil)
	_ engine.Builder    = (*sinkTx)(nil)
)

// writerCacheKiB is the writer's page cache, and the memory that sorting an index takes. The driver allocates twice
// as much for each.
const writerCacheKiB = 8 << 10

// sinkTx is an engine.SinkTx, Merger and Builder.
type sinkTx struct {
	tx     *transaction
	raw    rawLink
	engine *Engine
	cache  *targetCache
}

// BeginWrite starts the one write transaction, with foreign keys switched off. SQLite cannot switch triggers off.
func (e *Engine) BeginWrite(ctx context.Context, mode engine.Mode) (engine.SinkTx, error) {
	if mode != engine.Write && mode != engine.WriteLazily {
		return nil, fmt.Errorf("BeginWrite takes the mode Write or WriteLazily, not %d", mode)
	}
	settings := []pragma{{"foreign_keys", 0}, {"cache_size", -writerCacheKiB}}
	if mode == engine.WriteLazily {
		settings = append(settings, pragma{"wal_autocheckpoint", lazyCheckpointPages})
	}
	tx, err := e.begin(ctx, mode, e.writer, settings...)
	if err != nil {
		return nil, err
	}
	s := &sinkTx{tx: tx, engine: e, cache: cmp.Or(e.targets.Swap(nil), &targetCache{})}
	s.raw, _ = tx.link.(rawLink)
	return s, nil
}

func (s *sinkTx) Commit(ctx context.Context) error {
	err := s.tx.Commit(ctx)
	if err == nil {
		// A rollback frees its schema versions for other changes, so only a commit passes the cache on.
		s.engine.targets.Store(s.cache)
	}
	return err
}

func (s *sinkTx) Rollback() { s.tx.Rollback() }

func (e *Engine) write(ctx context.Context, work func(engine.Sink) error) error {
	tx, err := e.BeginWrite(ctx, engine.Write)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// Upsert stores rows in place of any with the same key, in a transaction of its own.
func (e *Engine) Upsert(ctx context.Context, t *engine.Table, rows *engine.Rows) error {
	return e.write(ctx, func(s engine.Sink) error { return s.Upsert(ctx, t, rows) })
}

// Delete removes the rows with these keys, in a transaction of its own.
func (e *Engine) Delete(ctx context.Context, t *engine.Table, keys *engine.Rows) error {
	return e.write(ctx, func(s engine.Sink) error { return s.Delete(ctx, t, keys) })
}

// Truncate removes all rows of the table or of its share, in a transaction of its own.
func (e *Engine) Truncate(ctx context.Context, t *engine.Table) error {
	return e.write(ctx, func(s engine.Sink) error { return s.Truncate(ctx, t) })
}

func (s *sinkTx) Upsert(ctx context.Context, t *engine.Table, rows *engine.Rows) error {
	written := t.Written()
	change := engine.Change{Rows: feedOf(written, rows)}
	if len(t.Key) > 0 {
		places, err := keyPlaces(t)
		if err != nil {
			return err
		}
		keys := engine.NewRows(len(places))
		for row := range rows.All() {
			for _, place := range places {
				keys.Append(row[place])
			}
		}
		change.Keys = new(feedOf(t.KeyColumns(), keys))
	}
	_, err := s.Merge(ctx, t, change)
	return err
}

func (s *sinkTx) Delete(ctx context.Context, t *engine.Table, keys *engine.Rows) error {
	d, err := s.target(ctx, t.Name)
	if err != nil {
		return err
	}
	return s.deleteKeys(ctx, t, d, feedOf(t.KeyColumns(), keys))
}

func (s *sinkTx) Truncate(ctx context.Context, t *engine.Table) error {
	_, err := s.DeleteWhere(ctx, t, engine.Condition{})
	return err
}

func (s *sinkTx) Count(ctx context.Context, t *engine.Table) (int64, error) {
	count, err := scalar(ctx, s.tx, "SELECT count(*) FROM "+inMain(t.Name)+" AS t WHERE "+inShare(t, "t"))
	return count.Int(), err
}

func (s *sinkTx) DeleteWhere(ctx context.Context, t *engine.Table, where engine.Condition) (int64, error) {
	if where.SQL == "" && t.Share == nil {
		// With no WHERE, SQLite frees whole pages.
		return s.tx.Exec(ctx, "DELETE FROM "+inMain(t.Name))
	}
	condition, args, err := whereSQL(where)
	if err != nil {
		return 0, err
	}
	alias := sqltext.Ident(t.Name.Name)
	return s.tx.Exec(ctx, sqltext.Fill("DELETE FROM {table} AS {alias} WHERE {where} AND {share}", sqltext.Vars{
		"table": inMain(t.Name), "alias": alias, "where": condition, "share": inShare(t, alias),
	}), args...)
}

// inShare is the condition that a row of the aliased table is ours to touch.
func inShare(t *engine.Table, alias string) string {
	if t.Share == nil {
		return "1"
	}
	return alias + "." + sqltext.Ident(t.Share.Column) + " = " + sqltext.SQLiteString(t.Share.Value) + " COLLATE BINARY"
}

// keyPlaces finds the key among the written columns.
func keyPlaces(t *engine.Table) ([]int, error) {
	written := engine.Names(t.Written())
	places := make([]int, len(t.Key))
	for i, name := range t.Key {
		if places[i] = slices.Index(written, name); places[i] < 0 {
			return nil, fmt.Errorf("the key of %s holds the generated column %s: name another key", t.Name, name)
		}
	}
	return places, nil
}

// feedOf feeds one batch, of no known dialect.
func feedOf(columns []engine.Column, rows *engine.Rows) engine.Feed {
	return engine.Feed{Columns: columns, Rows: func(_ context.Context, yield func(*engine.Rows) error) error {
		if rows.Len() == 0 {
			return nil
		}
		return yield(rows)
	}}
}
