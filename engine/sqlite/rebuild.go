package sqlite

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// edit replaces a stretch of a table's definition.
type edit struct {
	span
	text string
}

// relax widens types, and takes away the NOT NULL and the checks that the source no longer has.
func (a *alteration) relax(ctx context.Context) error {
	d, err := a.target(ctx, a.after.Name)
	if err != nil {
		return err
	}
	var edits []edit
	conversions := map[string]string{}
	for i, actual := range d.Columns {
		was, now := findColumn(a.before, actual.Name), findColumn(a.after, actual.Name)
		if now != nil {
			was = cmp.Or(counterpart(a.before, *now), was)
		}
		if was == nil {
			continue
		}
		if now == nil || was.NotNull && !now.NotNull {
			for _, place := range d.text.columns[i].notNull {
				edits = append(edits, edit{span: place})
			}
		}
		if now == nil {
			continue
		}
		if actual.Generated != "" && was.Generated != now.Generated {
			return fmt.Errorf("the expression of the generated column %s has changed: drop the table, and load it again", now.Name)
		}
		if conversions[actual.Name], err = a.conversion(ctx, d, actual, *was, *now); err != nil {
			return err
		}
		if conversions[actual.Name] != "" {
			edits = append(edits, edit{d.text.columns[i].typeSpan, typeSQL(now.Type) + " "})
		}
	}
	for _, check := range d.text.checks {
		same := func(other engine.Check) bool { return other.Expression == check.Expression }
		if slices.ContainsFunc(a.before.Checks, same) && !slices.ContainsFunc(a.after.Checks, same) {
			edits = append(edits, edit{span: check.span})
		}
	}
	if edits == nil {
		return nil
	}
	return a.rebuild(ctx, d, applyEdits(d.sql, edits), conversions)
}

// conversion is the SQL that takes a column's values to its new type. It is empty if the column can stay: the affinity
// is the same, or is one that the user chose.
func (a *alteration) conversion(ctx context.Context, d *described, actual, was, now engine.Column) (string, error) {
	from, to := affinityOf(was.Type, d.Strict), affinityOf(now.Type, d.Strict)
	sameClass := !d.Strict || strictClass(was.Type) == strictClass(now.Type)
	if from == to && sameClass || from != affinityOf(actual.Type, d.Strict) {
		return "", nil
	}
	column := "t." + sqltext.Ident(actual.Name)
	narrowing := fmt.Errorf("column %s cannot go from %s to %s without changing values: %w",
		now.Name, cmp.Or(was.Type, "no type"), now.Type, engine.ErrNarrows)
	switch {
	case isRowID(d.Table, actual.Name):
		return "", narrowing
	case to == affinityNone:
		return column, nil
	case from == affinityNone || from == affinityText:
		return "", narrowing
	case to == affinityText && was.Kind == engine.KindDecimal && was.Precision > 0:
		return sqltext.Fill("iif(typeof({c}) IN ('integer', 'real'), printf('%.{scale}f', {c}), {c})",
			sqltext.Vars{"c": column, "scale": fmt.Sprint(max(was.Scale, 0))}), nil
	case to == affinityReal:
		inexact, err := scalar(ctx, a.tx, sqltext.Fill(
			"SELECT 1 FROM {table} AS t WHERE typeof({c}) = 'integer' AND +{c} <> {c} + 0.0 LIMIT 1",
			sqltext.Vars{"table": inMain(d.Name), "c": column}))
		if inexact.Bool() {
			return "", narrowing
		}
		return column, err
	}
	return column, nil
}

func applyEdits(sql string, edits []edit) string {
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Or(b.from-a.from, b.to-a.to) })
	for _, e := range edits {
		sql = sql[:e.from] + e.text + sql[e.to:]
	}
	return sql
}

const (
	selectDependents = `
SELECT sql FROM main.sqlite_schema
WHERE type IN ('index', 'trigger') AND tbl_name = $1 COLLATE NOCASE AND sql IS NOT NULL ORDER BY rowid`
	rebuildTable = `
ALTER TABLE {table} RENAME TO tablerelay_rebuilt;
{create}
;
{sequence}
INSERT OR ABORT INTO {table} ({columns}) SELECT {values} FROM main.tablerelay_rebuilt AS t;
DROP TABLE main.tablerelay_rebuilt`
	carrySequence = `UPDATE main.sqlite_sequence SET name = {name} WHERE name = 'tablerelay_rebuilt';`
)

// rebuild gives a table a new definition, and keeps its rows, rowids, counter, indexes and triggers.
func (s *sinkTx) rebuild(ctx context.Context, d *described, create string, conversions map[string]string) error {
	var dependents []string
	err := s.tx.Query(ctx, func(row []engine.Value) error {
		dependents = append(dependents, text(row[0]))
		return nil
	}, selectDependents, d.Name.Name)
	if err != nil {
		return err
	}
	columns := engine.Names(d.Written())
	if d.RowID != "" && d.Column(d.RowID) == nil {
		columns = append(columns, d.RowID)
	}
	vars := sqltext.Vars{
		"table": inMain(d.Name), "create": create, "columns": sqltext.Idents(columns), "sequence": "",
		"values": sqltext.Join(columns, ", ", func(name string) string {
			return cmp.Or(conversions[name], "t."+sqltext.Ident(name))
		}),
	}
	if d.text.autoincrement {
		vars["sequence"] = sqltext.Fill(carrySequence, sqltext.Vars{"name": sqltext.SQLiteString(d.Name.Name)})
	}
	// With the legacy setting, views and other tables' foreign keys keep the name, and so come to mean the new table.
	return s.with(ctx, pragma{"legacy_alter_table", 1}, func() error {
		return s.tx.run(ctx, slices.Insert(dependents, 0, sqltext.Fill(rebuildTable, vars))...)
	})
}
