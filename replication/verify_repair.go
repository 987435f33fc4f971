package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
)

// One transaction repairs up to so many keys or bytes, so that batches never wait long for it.
const (
	repairKeys  = 20_000
	repairBytes = 8 << 20
)

// mend repairs the rows under some keys. If the target refuses, it tries the extra rows and the others apart: a foreign
// key may forbid removing the former until their children have gone, and those may be waiting for the latter.
func (c *comparison) mend(ctx context.Context, wrong []*keyRows) error {
	err := c.rewrite(ctx, wrong)
	*c.rewrote = *c.rewrote || err == nil
	if !repairRefused(ctx, err) {
		return err
	}
	extra := slices.DeleteFunc(slices.Clone(wrong), func(k *keyRows) bool { return k.sourceKey != "" })
	others := slices.DeleteFunc(slices.Clone(wrong), func(k *keyRows) bool { return k.sourceKey == "" })
	if len(extra) == 0 || len(others) == 0 {
		return err
	}
	return cmp.Or(c.mend(ctx, extra), c.mend(ctx, others))
}

// repairRefused reports whether a repair failed for a cause that other rows may not share.
func repairRefused(ctx context.Context, err error) bool {
	return err != nil && isTablesOwn(ctx, err) && !errors.As(err, new(unsettledError))
}

// rewrite repairs in one transaction. It reads the rows from the source anew, since both sides may have moved on.
func (c *comparison) rewrite(ctx context.Context, wrong []*keyRows) error {
	keyed := len(c.rec.Design.Key) > 0
	if !keyed && !c.rec.active() {
		return c.writeReleased(ctx, func(w writer) error { return c.rewriteKeyless(ctx, w, wrong) })
	}
	sel := c.source.sel
	if keyed {
		var err error
		if sel.Keys, err = c.sourceKeys(ctx, wrong); err != nil {
			return err
		}
	}
	if c.rec.active() {
		return retry.Do(ctx, settlePatience, func() error { return c.rewriteAtPosition(ctx, wrong, sel) })
	}
	return engine.Transact(ctx, c.relay.source, engine.Read, func(tx engine.Tx) error {
		return c.writeReleased(ctx, func(w writer) error { return c.replace(ctx, w, tx, wrong, sel, nil, nil) })
	})
}

// writeReleased writes to a copy that is the user's, whose next insert must not get the id of a row that we add.
func (c *comparison) writeReleased(ctx context.Context, work func(writer) error) error {
	return c.store.write(ctx, engine.Write, func(w writer) error {
		if err := work(w); err != nil || w.Builder == nil {
			return err
		}
		return w.SetSequences(ctx, c.into)
	})
}

// rewriteAtPosition repairs a captured table without moving it, under the lock that batches take. A row that has not
// been logged since the table's position is now what it was then, so writing it keeps the copy at one snapshot. A row
// that has been is the next batch's to write.
func (c *comparison) rewriteAtPosition(ctx context.Context, wrong []*keyRows, sel engine.Selection) error {
	batch, err := c.log().Begin(ctx)
	if err != nil {
		return explainRestored(err)
	}
	defer batch.Close()
	defer c.nudge()
	return c.store.update(ctx, func(e *edit) error {
		r, err := e.hold(ctx, c.rec.key())
		if err != nil {
			return err
		}
		if r == nil || !r.active() || settled(r) != nil || encode(r.mapping) != encode(c.rec.mapping) {
			return unsettledError{"it was changed during the repair"}
		}
		if r.Failed { // a wrong row may have been the cause
			r.Failed = false
			e.put(r)
		}
		return c.replaceUnlogged(ctx, e.writer, batch, r, r.since(&e.head), wrong, sel)
	})
}

func (c *comparison) replaceUnlogged(ctx context.Context, w writer, batch *queue.Batch, r *record, since queue.Position,
	wrong []*keyRows, sel engine.Selection,
) error {
	change, err := c.backlogSince(ctx, batch, since)
	switch {
	case change.Whole:
		return nil // the next batch replaces every row
	case err != nil:
		return err
	case since.Before(batch.Confirmed):
		return errLogGone
	}
	if err := refuseDrift(ctx, batch.Tx, r); err != nil {
		return err
	}
	if sel.Keys == nil {
		_, err := w.Merge(ctx, r.target(), engine.Change{All: true, Rows: c.rec.convert(batch.Tx.Read(r.Source, r.selection()))})
		return err
	}
	logged, removed, err := c.loggedKeys(ctx, batch, since, change, c.within(w))
	if err != nil {
		return err
	}
	return c.replace(ctx, w, batch.Tx, wrong, sel, logged, removed)
}

// within is the local hasher on a transaction's connection, since the pool may have no other.
func (c *comparison) within(w writer) localHasher {
	h := c.local
	if predictor, ok := w.SinkTx.(engine.Predictor); ok {
		h.predictor = predictor
	}
	return h
}

// replace removes the rows under the wrong keys, and writes the source's. It writes none under a key that is logged,
// and leaves alone one that the next batch removes.
func (c *comparison) replace(ctx context.Context, w writer, tx engine.Tx, wrong []*keyRows, sel engine.Selection, logged, removed keyHashes) error {
	h := c.within(w)
	keys, wanted := engine.NewRows(len(c.key)), map[string]bool{}
	for _, k := range wrong {
		key := unspell(k.key)
		if hash := h.hash(key, nil); !removed.has(hash) {
			keys.Append(key...)
			wanted[k.key] = !logged.has(hash)
		}
	}
	written := c.written()
	rows := engine.NewRows(len(written))
	err := h.read(ctx, tx, &c.source, sel, func(read, stored []engine.Value) error {
		if wanted[spelling(pick(stored, c.key))] {
			rows.Append(pick(read, written)...)
		}
		return nil
	})
	if err != nil {
		return err
	}
	stale := c.copy.feed(c.key, keys)
	_, err = w.Merge(ctx, c.into, engine.Change{Keys: &stale, Rows: c.source.feed(written, rows)})
	return err
}

// rewriteKeyless removes all copies of each wrong row, by its values, and adds as many as the source has.
func (c *comparison) rewriteKeyless(ctx context.Context, w writer, wrong []*keyRows) error {
	gone := engine.NewRows(len(c.key))
	for _, k := range wrong {
		if k.versions[0].copy > 0 {
			gone.Append(unspell(k.key)...)
		}
	}
	if err := c.removeByValue(ctx, w, gone); err != nil {
		return err
	}

	written := c.written()
	rows := engine.NewRows(len(written))
	fresh := c.source.feed(written, rows)
	flush := fresh.Rows
	fresh.Rows = func(ctx context.Context, yield func(*engine.Rows) error) error {
		rows.Reset()
		for _, k := range wrong {
			for range k.versions[0].source {
				if rows.Append(pick(unspell(k.sourceKey), written)...); rows.Full() {
					if err := flush(ctx, yield); err != nil {
						return err
					}
					rows.Reset()
				}
			}
		}
		return flush(ctx, yield)
	}
	_, err := w.Insert(ctx, c.into, fresh)
	return err
}

// removeByValue removes the rows of the copy that are identical to any of these.
func (c *comparison) removeByValue(ctx context.Context, w writer, rows *engine.Rows) (err error) {
	if c.copy.table.Dialect == engine.Postgres && w.Builder != nil {
		_, err = w.DeleteWhere(ctx, c.into, postgresAmong(c.copy.sel.Columns, rows))
		return err
	}
	byValue := *c.into
	byValue.Key = engine.Names(c.copy.sel.Columns)
	stale, written := c.copy.feed(c.key, rows), c.written()
	_, err = w.Merge(ctx, &byValue, engine.Change{Keys: &stale, Rows: c.copy.feed(written, engine.NewRows(len(written)))})
	return err
}

// written has the places of the columns that a sink is given values for.
func (c *comparison) written() (places []int) {
	for i, column := range c.copy.sel.Columns {
		if column.Generated == "" {
			places = append(places, i)
		}
	}
	return places
}

// feed feeds rows that have some of the side's columns.
func (s *side) feed(places []int, rows *engine.Rows) engine.Feed {
	return engine.Feed{
		Dialect: s.table.Dialect, Columns: pick(s.sel.Columns, places),
		Rows: func(_ context.Context, yield func(*engine.Rows) error) error {
			if rows.Len() == 0 {
				return nil
			}
			return yield(rows)
		},
	}
}

// sourceKeys lists the keys under which the source has, or may since have got, the wrong rows. For a row that only the
// copy had, those are the values that the source's columns would make of its key.
func (c *comparison) sourceKeys(ctx context.Context, wrong []*keyRows) (*engine.KeySet, error) {
	places := c.key[len(c.key)-len(c.rec.Source.Key):] // without a Share's column
	table := *c.source.table
	table.Columns, table.Key = pick(c.source.sel.Columns, places), nil

	var keys [][]engine.Value
	guesses := engine.NewRows(len(places))
	for _, k := range wrong {
		if k.sourceKey != "" {
			keys = append(keys, unspell(k.sourceKey)[len(c.key)-len(places):])
			continue
		}
		key := unspell(k.key)[len(c.key)-len(places):]
		guesses.Append(key...)
		if slices.ContainsFunc(key, func(v engine.Value) bool { return v.Class() == engine.Blob }) {
			for i, v := range key {
				if v.Class() == engine.Blob && table.Columns[i].Kind != engine.KindBytes {
					key[i] = engine.TextValue(v.Bytes()) // text may have been stored as its bytes
				}
			}
			guesses.Append(key...)
		}
	}
	impossible := map[int]bool{}
	if predictor, ok := c.relay.source.(engine.Predictor); ok && table.Dialect == engine.Postgres {
		// PostgreSQL fails on a value that its column cannot read, where SQLite just finds no row.
		misfits, err := predictor.Predict(ctx, &table, engine.Feed{Dialect: table.Dialect, Columns: table.Columns}, guesses)
		if err != nil {
			return nil, err
		}
		for _, n := range misfits {
			impossible[n] = true
		}
	}
	for n := range guesses.Len() {
		if !impossible[n] {
			keys = append(keys, guesses.Row(n))
		}
	}
	return &engine.KeySet{Key: c.rec.Source.Key, Query: keysSQL(&table, keys), Count: int64(len(keys))}, nil
}

// keysSQL is a query whose rows are the given values of a table's columns.
func keysSQL(t *engine.Table, keys [][]engine.Value) string {
	columns := make([]string, len(t.Columns))
	for i, column := range t.Columns {
		value := "column" + strconv.Itoa(i+1)
		if t.Dialect == engine.Postgres {
			value = "CAST(" + value + " AS " + column.Type + ")"
		}
		columns[i] = value + " AS " + engine.Quote(column.Name)
	}
	vars := sqltext.Vars{"columns": strings.Join(columns, ", "), "any": strconv.FormatBool(len(keys) > 0)}
	if len(keys) == 0 {
		keys = append(keys, make([]engine.Value, len(columns))) // VALUES needs a row
	}
	vars["rows"] = sqltext.Join(keys, ", ", func(key []engine.Value) string {
		return "(" + sqltext.Join(key, ", ", func(v engine.Value) string { return exactLiteral(t.Dialect, v) }) + ")"
	})
	return sqltext.Fill(`SELECT {columns} FROM (VALUES {rows}) AS given WHERE {any}`, vars)
}

// exactLiteral is SQL for just this value. For PostgreSQL it is the value's text, which a cast must follow.
func exactLiteral(dialect engine.Dialect, v engine.Value) string {
	switch {
	case v.IsNull():
		return "NULL"
	case dialect == engine.Postgres:
		return sqltext.PostgresString(v.String())
	case v.Class() == engine.Float && !math.IsInf(v.Float(), 0) && !math.IsNaN(v.Float()):
		// SQLite may read a decimal as a neighbouring float.
		const bits = 53
		fraction, exponent := math.Frexp(v.Float())
		return fmt.Sprintf("(%d * pow(2, %d) * pow(2, %d))", int64(fraction*(1<<bits)), -bits+1, exponent-1)
	case v.Class() == engine.Text && slices.Contains(v.Bytes(), 0):
		parts := strings.Split(v.String(), "\x00")
		return "(" + sqltext.Join(parts, " || char(0) || ", sqltext.SQLiteString) + ")"
	}
	return literal(dialect, v)
}
