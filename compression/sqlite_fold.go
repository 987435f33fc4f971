package compression

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const (
	// The slice's rows, and the folded rows of their groups wherever those are.
	sqliteWithEarlier = `
({place}) IN (
  SELECT {place} FROM {table} t WHERE {slice}
  UNION SELECT {f.place} FROM {table} t CROSS JOIN {directory} f ON {same group} WHERE {slice})`

	sqliteHighestID = `SELECT coalesce(max({place}), 0) FROM {table} t`

	// OR ABORT overrides a constraint's ON CONFLICT REPLACE, which would delete another row.
	sqliteInsert = `INSERT OR ABORT INTO {table} ({inserted}) VALUES ({values}) RETURNING {new place literal}`

	sqliteRemember = `
DELETE FROM {directory} WHERE {gone};
INSERT OR REPLACE INTO {directory} SELECT {place}, {dimensions} FROM {table} t WHERE {slice}`

	sqlitePost = `
INSERT OR ABORT INTO {table} ({inserted}) SELECT {values} FROM {journal} t WHERE t.tablerelay_slice = {number}`

	// Text keeps its digits, and abs fails on the one integer that has no opposite.
	sqliteNegated = `
CASE WHEN typeof({x}) = 'text' THEN iif({x} GLOB '-*', substr({x}, 2), '-' || ltrim({x}, '+'))
     WHEN {x} < 0 THEN abs({x}) ELSE -{x} END`
)

// sqliteFolder folds small slices, since each holds the database's one write lock.
type sqliteFolder struct {
	*layout
	cutoff   time.Time
	vars     sqltext.Vars
	computed []string // the columns whose values differ between folded rows

	// SQLite would hand out the ids of rows just deleted again, unless the key is AUTOINCREMENT. So we count on from
	// the highest that we have seen.
	assignsIDs bool
	highestID  int64
}

func newSQLiteFolder(l *layout, cutoff time.Time) (*sqliteFolder, error) {
	place := sqlitePlace(l.table)
	if len(place) == 0 {
		return nil, errors.New("the table has no key, and its columns hide the rowid; rename the column rowid")
	}
	if stamp, fixed := l.fixed[l.Timestamp]; fixed {
		at, err := instant(stamp, l.TimeUnit, l.Location)
		if err != nil {
			return nil, fmt.Errorf("Config.Audit: column %q: %w", l.Timestamp, err)
		}
		if !at.Before(cutoff) {
			return nil, l.errFixedTimestamp(cutoff)
		}
	}
	f := &sqliteFolder{layout: l, cutoff: cutoff, vars: sqliteVars(l.table)}
	f.assignsIDs = l.Surrogate != "" && l.Surrogate == l.table.RowID && len(l.table.Sequences) == 0

	inserted := l.inserted()
	var values, collated, sameGroup []string
	for _, name := range inserted {
		if value, fixed := l.fixed[name]; fixed {
			values = append(values, sqliteLiteral(value))
		} else {
			f.computed = append(f.computed, name)
			values = append(values, fmt.Sprint("$", len(f.computed)))
		}
	}
	if f.assignsIDs {
		inserted, values = append(inserted, l.Surrogate), append(values, fmt.Sprint("$", len(f.computed)+1))
	}
	d := numbered("d", len(l.Dimensions))
	for i, name := range l.Dimensions {
		collated = append(collated, d[i])
		if collation := l.table.Column(name).Collation; collation != "" {
			collated[i] += " COLLATE " + collation
		}
		sameGroup = append(sameGroup, of("f", d[i])+" IS +"+of("t", name))
	}
	bare := func(name string) string { return "+" + of("t", name) }
	maps.Copy(f.vars, sqltext.Vars{
		"inserted": sqltext.Idents(inserted), "values": strings.Join(values, ", "),
		"new place literal": placeLiteral(l.table.Name.SQL(), place),
		"directory":         directory(l.table).SQL(),
		"directory index":   engine.Quote(directory(l.table).Name + "_index"),
		"d":                 strings.Join(d, ", "),
		"collated d":        strings.Join(collated, ", "),
		"same group":        strings.Join(sameGroup, " AND "),
		"stamp":             of("t", l.Timestamp),
		"dimensions":        of("t", l.Dimensions...),
		"bare dimensions":   sqltext.Join(l.Dimensions, ", ", bare),
		"bare figures":      sqltext.Join(l.KeyFigures, ", ", bare),
		"bare place":        sqltext.Join(place, ", ", bare),
		"place backwards":   sqltext.Join(place, ", ", func(name string) string { return of("t", name) + " DESC" }),
		"marked": "(1" + sqltext.Join(l.auditColumns(), "", func(name string) string {
			return " AND " + of("t", name) + " IS " + sqliteLiteral(l.fixed[name])
		}) + ")",
		"bytes": sqltext.Join(l.table.Columns, " + ", func(c engine.Column) string {
			return "coalesce(length(CAST(" + of("t", c.Name) + " AS BLOB)), 0)"
		}),
	})
	return f, nil
}

func (f *sqliteFolder) at(places []string) sqltext.Vars {
	return sqltext.Vars{"slice": among(f.vars["place"], places)}
}

func (f *sqliteFolder) fold(ctx context.Context, tx engine.Tx, run *record, slice string, _ bool) (change, error) {
	var due []*group
	var removed, settled, added []string
	slice = fill(sqliteWithEarlier, f.vars, sqltext.Vars{"slice": slice})
	err := f.groups(ctx, tx, slice, true, func(g *group) error {
		if f.settled(g) {
			settled = append(settled, g.places...)
			return nil
		}
		if removed = append(removed, g.places...); !f.void(g) {
			due = append(due, g)
		}
		return nil
	})
	if err != nil {
		return change{}, err
	}
	if err := f.save(ctx, tx, run, backupTable, removed); err != nil {
		return change{}, err
	}
	folded, err := watch(ctx, tx, f.table, f.triggers, func() (_ change, err error) {
		added, err = f.replace(ctx, tx, removed, due)
		return change{removed: int64(len(removed)), added: int64(len(added))}, err
	})
	if err != nil {
		return change{}, err
	}
	if err := f.check(ctx, tx, due, added); err != nil {
		return change{}, err
	}
	if err := f.save(ctx, tx, run, foldedTable, added); err != nil {
		return change{}, err
	}
	gone := sqltext.Vars{"gone": among(f.vars["own place"], removed)}
	_, err = tx.Exec(ctx, fill(sqliteRemember, f.vars, gone, f.at(slices.Concat(settled, added))))
	return folded, err
}

func (f *sqliteFolder) save(ctx context.Context, tx engine.Tx, run *record, kind string, places []string) error {
	if f.NoBackup {
		return nil
	}
	vars := run.vars(engine.SQLite, run.Slices+1)
	vars["copy"] = vars[kind]
	_, err := tx.Exec(ctx, fill(sqliteCopy, f.vars, vars, f.at(places)))
	return err
}

// replace deletes rows and inserts one for each group. It returns the places of those, in order.
func (f *sqliteFolder) replace(ctx context.Context, tx engine.Tx, places []string, groups []*group) ([]string, error) {
	if f.assignsIDs {
		row, err := engine.QueryRow(ctx, tx, fill(sqliteHighestID, f.vars))
		if err != nil {
			return nil, err
		}
		f.highestID = max(f.highestID, row[0].Int())
		if f.highestID > math.MaxInt64-int64(len(groups)) {
			return nil, fmt.Errorf("column %q has no fresh values left", f.Surrogate)
		}
	}
	deleted, err := tx.Exec(ctx, fill(sqliteDelete, f.vars, f.at(places)))
	if err != nil {
		return nil, err
	}
	if deleted != int64(len(places)) {
		return nil, fmt.Errorf("%w: only %d of %d old rows could be deleted", ErrInexact, deleted, len(places))
	}
	insert := fill(sqliteInsert, f.vars)
	added := make([]string, len(groups))
	for i, g := range groups {
		row, err := f.foldedRow(g)
		if err != nil {
			return nil, err
		}
		if f.assignsIDs {
			f.highestID++
			row = append(row, engine.IntValue(f.highestID))
		}
		place, err := texts(ctx, tx, insert, arguments(row)...)
		if err != nil {
			return nil, fmt.Errorf("insert the folded row of group %s: %w", g, err)
		}
		if place == nil {
			return nil, errNotStored(g.String())
		}
		added[i] = place[0]
	}
	return added, nil
}

// check reads the folded rows back, and compares each with the group that it stands for.
func (f *sqliteFolder) check(ctx context.Context, tx engine.Tx, groups []*group, places []string) error {
	stored := make(map[string]*group, len(groups))
	err := f.groups(ctx, tx, f.at(places)["slice"], true, func(g *group) error {
		stored[g.places[0]] = g
		return nil
	})
	if err != nil {
		return err
	}
	for i, want := range groups {
		got := stored[places[i]]
		if got == nil || got.unmarked || !slices.EqualFunc(got.dimensions, want.dimensions, engine.Value.Equal) ||
			!slices.EqualFunc(got.sums, want.sums, func(a, b sum) bool { return a.total.Cmp(&b.total) == 0 }) {
			return errNotStored(want.String())
		}
	}
	return nil
}

func (f *sqliteFolder) list(ctx context.Context, tx engine.Tx, run *record, slice string) (int64, error) {
	vars := run.vars(engine.SQLite, run.Pages+1)
	vars["copy"], vars["slice"] = vars[journalTable], slice+" AND NOT "+f.vars["marked"]
	return tx.Exec(ctx, fill(sqliteCopy, f.vars, vars))
}

func (f *sqliteFolder) post(ctx context.Context, tx engine.Tx, run *record, page int, reversed bool) error {
	vars := run.vars(engine.SQLite, page)
	vars["inserted"] = sqltext.Idents(f.inserted())
	vars["values"] = sqltext.Join(f.inserted(), ", ", func(name string) string {
		if fixed, ok := f.fixed[name]; ok && !reversed {
			return sqliteLiteral(fixed)
		}
		if reversed && f.isKeyFigure(name) {
			return fill(sqliteNegated, sqltext.Vars{"x": of("t", name)})
		}
		return of("t", name)
	})
	listed, err := countCopy(ctx, tx, vars, journalTable)
	if err != nil {
		return err
	}
	_, err = watch(ctx, tx, f.table, f.triggers, func() (change, error) {
		added, err := tx.Exec(ctx, fill(sqlitePost, f.vars, vars))
		if err == nil && added != listed {
			err = errPostingAltered
		}
		return change{added: added}, err
	})
	return err
}
