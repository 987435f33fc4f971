package sqlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

func (s *sinkTx) Insert(ctx context.Context, t *engine.Table, rows engine.Feed) (int64, error) {
	d, err := s.target(ctx, t.Name)
	if err != nil {
		return 0, err
	}
	conflict := ""
	if t.Overlapping && repeatsAreLogged(t, d, rows) {
		conflict = " ON CONFLICT (" + sqltext.Join(primaryIndex(d.Table).Parts, ", ", indexPartSQL) + ") DO NOTHING"
	}
	rows, finish := s.checkpointing(ctx, rows)
	defer finish()
	return s.insert(ctx, t, d, rows, conflict)
}

// repeatsAreLogged reports whether two rows that the target's primary key takes for one are one to the source as
// well. The source then never held both, so they changed during the load, and the Merge that follows replaces both
// spellings. Any other collision is real, and must fail.
func repeatsAreLogged(t *engine.Table, d *described, rows engine.Feed) bool {
	actual, designed := primaryIndex(d.Table), primaryIndex(t)
	if actual == nil || designed == nil || !slices.EqualFunc(actual.Columns(), designed.Columns(), sameName) {
		return false
	}
	for i, part := range actual.Parts {
		column := findColumn(t, part.Column)
		if column == nil {
			return false
		}
		inSource := "BINARY"
		if rows.Dialect == engine.SQLite {
			inSource = collationName(designed.Parts[i].Collation, column.Collation)
		}
		inTarget := collationName(part.Collation, d.Column(part.Column).Collation)
		// A type that the user chose may make one value of two, such as 7 and '7'.
		retyped := column.TargetType != "" && rows.Dialect == engine.SQLite
		if retyped || !sameName(inTarget, "BINARY") && !sameName(inTarget, inSource) {
			return false
		}
	}
	return true
}

func (s *sinkTx) insert(ctx context.Context, t *engine.Table, d *described, feed engine.Feed, tail string) (int64, error) {
	p, err := rowPump(t, d, feed)
	if err != nil {
		return 0, err
	}
	p.several, p.sql = true, func(rows int) string {
		return sqltext.Fill("{insert} INTO {table} ({columns}) VALUES {rows}{tail}", sqltext.Vars{
			"insert": d.insertVerb(), "table": inMain(t.Name), "columns": columnList(p.columns),
			"rows": valueLists(len(p.columns), rows), "tail": tail,
		})
	}
	return p.run(ctx, s, feed)
}

func rowPump(t *engine.Table, d *described, feed engine.Feed) (pump, error) {
	columns := t.Written()
	slots, err := slotsFor(d.Table, columns, feed)
	return pump{table: t, columns: columns, slots: slots}, err
}

// insertVerb overrides the table's own ON CONFLICT clauses, which could skip or replace rows. It does so only if there
// are any, since it overrides those in the table's triggers too.
func (d *described) insertVerb() string {
	if d.text.onConflict {
		return "INSERT OR ABORT"
	}
	return "INSERT"
}

// Merge deletes all that is replaced before it inserts anything, so that rows can swap unique values.
func (s *sinkTx) Merge(ctx context.Context, t *engine.Table, change engine.Change) (int64, error) {
	d, err := s.target(ctx, t.Name)
	if err != nil {
		return 0, err
	}
	remove := func() error {
		if change.All {
			return s.Truncate(ctx, t)
		}
		if change.Keys != nil {
			return s.deleteKeys(ctx, t, d, *change.Keys)
		}
		return nil
	}
	if extras := d.extraColumns(t); len(extras) > 0 && len(t.Key) > 0 {
		return s.mergeKeeping(ctx, t, d, extras, remove, change.Rows)
	}
	if err := remove(); err != nil {
		return 0, err
	}
	return s.insert(ctx, t, d, change.Rows, "")
}

const (
	deleteByIndex = `DELETE FROM {table} AS t {hint} WHERE {match} AND +({share})`

	createKeys = `
DROP TABLE IF EXISTS temp.tablerelay_keys;
CREATE TEMP TABLE tablerelay_keys ({keys})`
	deleteByScan = `
CREATE INDEX temp.tablerelay_keys_index ON tablerelay_keys ({keys});
DELETE FROM {table} AS t
WHERE {share} AND (SELECT 1 FROM temp.tablerelay_keys AS k INDEXED BY tablerelay_keys_index WHERE {match});
DROP TABLE temp.tablerelay_keys`
)

// deleteKeys finds each key through an index. If there is none, it gathers the keys and scans the table once.
func (s *sinkTx) deleteKeys(ctx context.Context, t *engine.Table, d *described, keys engine.Feed) error {
	if len(t.Key) == 0 {
		return fmt.Errorf("table %s has no key to find rows by", t.Name)
	}
	slots, err := slotsFor(d.Table, t.KeyColumns(), keys)
	if err != nil {
		return err
	}
	way, err := s.lookup(ctx, t)
	if err != nil {
		return err
	}
	p := pump{table: t, columns: t.KeyColumns(), slots: slots, skipMisfits: true}
	vars := sqltext.Vars{"table": inMain(t.Name), "hint": way.hint, "share": inShare(t, "t")}
	if way.indexed {
		// One key a statement: given a list, stale statistics could make SQLite scan the table for each list.
		vars["match"] = way.matchExactly("t", sequence("?", len(t.Key)))
		p.sql = func(int) string { return sqltext.Fill(deleteByIndex, vars) }
	} else {
		vars["keys"] = strings.Join(sequence("key", len(t.Key)), ", ")
		vars["match"] = way.matchExactly("t", sequence("k.key", len(t.Key)))
		p.several, p.sql = true, func(rows int) string {
			return "INSERT INTO temp.tablerelay_keys VALUES " + valueLists(len(t.Key), rows)
		}
		if err := s.tx.run(ctx, sqltext.Fill(createKeys, vars)); err != nil {
			return err
		}
	}
	count, err := p.run(ctx, s, keys)
	switch {
	case err != nil || way.indexed:
		return err
	case count == 0:
		return s.tx.run(ctx, "DROP TABLE temp.tablerelay_keys")
	}
	return s.tx.run(ctx, sqltext.Fill(deleteByScan, vars))
}

const (
	// The trigger saves what the deleted rows held, however they are found.
	startKeeping = `
DROP TRIGGER IF EXISTS temp.tablerelay_keep;
DROP TABLE IF EXISTS temp.tablerelay_kept;
CREATE TEMP TABLE tablerelay_kept ({keys}, {kept});
CREATE INDEX temp.tablerelay_kept_index ON tablerelay_kept ({keys});
CREATE TEMP TRIGGER tablerelay_keep BEFORE DELETE ON {table} BEGIN
	INSERT INTO tablerelay_kept VALUES ({old});
END`
	insertKeeping = `
{insert} INTO {table} ({columns}, {extras})
SELECT {values}, {restored} FROM (SELECT 1) LEFT JOIN temp.tablerelay_kept AS k ON {match} LIMIT 1`
)

// mergeKeeping is Merge for a target with columns of its own. It sets their values aside, and puts them back.
func (s *sinkTx) mergeKeeping(ctx context.Context, t *engine.Table, d *described, extras []engine.Column,
	remove func() error, rows engine.Feed,
) (int64, error) {
	p, err := rowPump(t, d, rows)
	places, keyErr := keyPlaces(t)
	if err = first(err, keyErr); err != nil {
		return 0, err
	}
	keys, kept, values := sequence("key", len(t.Key)), sequence("kept", len(extras)), sequence("?", len(p.columns))
	keyValues, restored := make([]string, len(places)), make([]string, len(extras))
	for i, place := range places {
		keyValues[i] = values[place]
	}
	for i, extra := range extras {
		fresh, err := s.freshValue(ctx, d, extra)
		if err != nil {
			return 0, err
		}
		restored[i] = "iif(k.rowid IS NULL, (" + fresh + "), k." + kept[i] + ")"
	}
	byKey := lookup{key: keys, collations: map[string]string{}}
	for _, key := range keys {
		byKey.collations[key] = "BINARY"
	}
	vars := sqltext.Vars{
		"table": inMain(t.Name), "keys": strings.Join(keys, ", "), "kept": strings.Join(kept, ", "),
		"old": "old." + sqltext.Join(slices.Concat([]string(t.Key), engine.Names(extras)), ", old.", sqltext.Ident),

		"insert": d.insertVerb(), "columns": columnList(p.columns), "extras": columnList(extras),
		"values": strings.Join(values, ", "), "restored": strings.Join(restored, ", "),
		"match": byKey.matchExactly("k", keyValues),
	}
	if err := s.tx.run(ctx, sqltext.Fill(startKeeping, vars)); err != nil {
		return 0, err
	}
	// The trigger must not outlive a failure either: the connection may be the caller's.
	if err := first(remove(), s.tx.run(context.WithoutCancel(ctx), "DROP TRIGGER temp.tablerelay_keep")); err != nil {
		return 0, err
	}
	p.sql = func(int) string { return sqltext.Fill(insertKeeping, vars) }
	count, err := p.run(ctx, s, rows)
	return count, first(err, s.tx.run(ctx, "DROP TABLE temp.tablerelay_kept"))
}

// freshValue is the SQL for what a new row gets in a column that only the target has.
func (s *sinkTx) freshValue(ctx context.Context, d *described, extra engine.Column) (string, error) {
	if !isRowID(d.Table, extra.Name) {
		return cmp.Or(extra.Default, "NULL"), nil
	}
	// Left to itself, SQLite could hand out the rowid of a row that is about to come back.
	highest := "(SELECT coalesce(max(" + sqltext.Ident(extra.Name) + "), 0) FROM " + inMain(d.Name) + ")"
	query := "SELECT " + highest
	if d.text.autoincrement {
		query = "SELECT max(" + highest + ", coalesce(max(seq), 0)) FROM main.sqlite_sequence WHERE name = $1"
	}
	before, err := scalar(ctx, s.tx, query, d.Name.Name)
	return fmt.Sprintf("max(%d, %s) + 1", before.Int(), highest), err
}

func (s *sinkTx) Publish(ctx context.Context, t *engine.Table, stage engine.Name) error {
	if _, err := s.Merge(ctx, t, engine.Change{All: true, Rows: s.readStage(t, stage)}); err != nil {
		return err
	}
	return s.Drop(ctx, stage)
}

var errBatchFull = errors.New("the batch is full")

// readStage feeds a stage's rows. It lets go of the connection before each yield, since the writer shares it.
func (s *sinkTx) readStage(t *engine.Table, stage engine.Name) engine.Feed {
	columns := t.Written()
	query := sqltext.Fill("SELECT {rowid}, +s.{values} FROM {stage} AS s WHERE {rowid} > $1 ORDER BY {rowid}", sqltext.Vars{
		"rowid": hiddenRowID(t), "stage": inMain(stage),
		"values": sqltext.Join(engine.Names(columns), ", +s.", sqltext.Ident),
	})
	return engine.Feed{Columns: columns, Rows: func(ctx context.Context, yield func(*engine.Rows) error) error {
		if hiddenRowID(t) == "" {
			return fmt.Errorf("%s has columns named rowid, _rowid_ and oid, so it cannot be staged: rename one", t.Name)
		}
		rows := engine.NewRows(len(columns))
		for last := int64(0); ; rows.Reset() {
			err := s.tx.Query(ctx, func(row []engine.Value) error {
				last = row[0].Int()
				if rows.Append(row[1:]...); rows.Full() {
					return errBatchFull
				}
				return nil
			}, query, last)
			if err != nil && !errors.Is(err, errBatchFull) || rows.Len() == 0 {
				return err
			}
			if err := yield(rows); err != nil {
				return err
			}
		}
	}}
}
