package sqlite

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// object is an entry of the schema.
type object struct {
	form  string // table, view, index, trigger, virtual or shadow
	name  string
	table string
	sql   string
}

// schema is all that a database holds.
type schema struct {
	byName   map[string]object   // by folded name; triggers have a namespace of their own
	triggers map[string][]object // the user's, by the folded name of their table
}

// A virtual table has no pages. SQLite knows its shadow tables only if it has the module. Our own
// triggers are most of a captured schema, and are not worth fetching.
const listObjects = `
SELECT iif(type = 'table' AND rootpage = 0, 'virtual', type), name, tbl_name, sql FROM main.sqlite_schema
WHERE type <> 'trigger' OR name NOT GLOB 'tablerelay_*'`

const listShadows = `SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'shadow'`

func (t *transaction) schema(ctx context.Context) (schema, error) {
	s := schema{byName: map[string]object{}, triggers: map[string][]object{}}
	var shadows []string
	err := t.Query(ctx, func(row []engine.Value) error {
		o := object{form: text(row[0]), name: text(row[1]), table: text(row[2]), sql: text(row[3])}
		if o.form != "trigger" {
			s.byName[fold(o.name)] = o
		} else if !isOwn(o.name) {
			s.triggers[fold(o.table)] = append(s.triggers[fold(o.table)], o)
		}
		if o.form == "virtual" {
			shadows = append(shadows, legacyShadows(o)...)
		}
		return nil
	}, listObjects)
	if err != nil {
		return s, err
	}
	if shadows != nil {
		err = t.Query(ctx, func(row []engine.Value) error {
			shadows = append(shadows, text(row[0]))
			return nil
		}, listShadows)
	}
	for _, name := range shadows {
		if o, ok := s.byName[fold(name)]; ok && o.form == "table" {
			o.form = "shadow"
			s.byName[fold(name)] = o
		}
	}
	return s, err
}

// legacyShadows names the shadow tables of FTS3 and FTS4, which the driver lacks. For any other module it gives one
// name that no table has.
func legacyShadows(virtual object) []string {
	if module := fold(lex(virtual.sql).after("USING").at(0).name()); module != "fts3" && module != "fts4" {
		return []string{virtual.name}
	}
	names := []string{"_content", "_segments", "_segdir", "_docsize", "_stat"}
	for i, suffix := range names {
		names[i] = virtual.name + suffix
	}
	return names
}

func isOwn(name string) bool      { return strings.HasPrefix(fold(name), engine.SQLite.Own("").Name) }
func isReserved(name string) bool { return strings.HasPrefix(fold(name), "sqlite_") }

func (t *transaction) Tables(ctx context.Context) ([]engine.Name, error) {
	s, err := t.schema(ctx)
	if err != nil {
		return nil, err
	}
	var names []engine.Name
	for _, o := range s.byName {
		if o.form == "table" && !isOwn(o.name) && !isReserved(o.name) {
			names = append(names, engine.Name{Name: o.name})
		}
	}
	slices.SortFunc(names, func(a, b engine.Name) int { return strings.Compare(a.Name, b.Name) })
	return names, nil
}

func (t *transaction) Others(ctx context.Context) (map[engine.Name]string, error) {
	s, err := t.schema(ctx)
	others := map[engine.Name]string{}
	for _, o := range s.byName {
		if (o.form == "view" || o.form == "virtual") && !isOwn(o.name) {
			others[engine.Name{Name: o.name}] = o.description()
		}
	}
	return others, err
}

func (t *transaction) DescribeAll(ctx context.Context, names []engine.Name) ([]*engine.Table, error) {
	s, err := t.schema(ctx)
	if err != nil {
		return nil, err
	}
	tables := make([]*engine.Table, len(names))
	for i, name := range names {
		switch o := s.byName[fold(name.Name)]; {
		case name.Schema != "" && name.Schema != "main":
		case o.form == "virtual" || o.form == "shadow":
			return nil, fmt.Errorf("%s is %s, which cannot be copied: copy the table that it is built from, "+
				"and build it again on the target", name, o.description())
		case o.form == "table":
			d, err := t.describe(ctx, s, o)
			if err != nil {
				return nil, err
			}
			tables[i] = d.Table
		}
	}
	return tables, nil
}

func (o object) description() string {
	switch o.form {
	case "virtual":
		return "a virtual table"
	case "shadow":
		return "part of a virtual table"
	case "index":
		return "an index"
	}
	return "a " + o.form
}

// Describe describes one table, named bare or in SQL's quotes, in any letter case.
func (e *Engine) Describe(ctx context.Context, name string) (table *engine.Table, err error) {
	spellings := []engine.Name{{Name: name}}
	ws := lex(name)
	if len(ws) == 3 && ws[1].Is(".") && sameName(ws[0].name(), "main") {
		ws = ws[2:]
	}
	if len(ws) == 1 {
		spellings = append(spellings, engine.Name{Name: ws[0].name()})
	}
	err = e.look(ctx, func(tx *transaction) error {
		for _, spelling := range spellings {
			tables, err := tx.DescribeAll(ctx, []engine.Name{spelling})
			if err != nil {
				return err
			}
			if table = tables[0]; table != nil {
				return nil
			}
		}
		return fmt.Errorf("%s: %w", name, engine.ErrNotFound)
	})
	return table, err
}

// The schema version rises with every VACUUM and every change of the schema. Creating one of our own objects adds one
// to both terms, so their difference stays; nothing makes it fall.
const selectStorage = `
SELECT s.sql, s.rootpage,
	(SELECT schema_version FROM pragma_schema_version)
		- (SELECT count(*) FROM main.sqlite_schema WHERE name GLOB 'tablerelay_*'),
	EXISTS (SELECT 1 FROM pragma_table_xinfo(s.name, 'main') WHERE pk)
		AND NOT EXISTS (SELECT 1 FROM pragma_index_list(s.name, 'main') WHERE origin = 'pk')
FROM main.sqlite_schema AS s
WHERE s.type = 'table' AND s.name = $1 COLLATE NOCASE`

func (t *transaction) Storage(ctx context.Context, table engine.Name) (string, error) {
	row, err := engine.QueryRow(ctx, t, selectStorage, table.Name)
	if err != nil {
		return "", err
	}
	if row == nil {
		return "", fmt.Errorf("%s: %w", table, engine.ErrNotFound)
	}
	if rowIDIsKey := row[3].Bool(); rowIDIsKey {
		// Such rowids are the user's values, which nothing renumbers.
		return sqltext.Digest(text(row[0])), nil
	}
	return sqltext.Digest(text(row[0]), row[1].String(), row[2].String()), nil
}
