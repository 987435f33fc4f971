package dbtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
)

// Both give a row for each column: schema, table, the word that keeps out inheritance children, column.
const (
	postgresColumns = `
		SELECT n.nspname::text, c.relname::text, CASE c.relkind WHEN 'r' THEN 'ONLY' ELSE '' END, a.attname::text
		FROM pg_class c
		JOIN pg_namespace n ON n.oid = c.relnamespace
		JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
		WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition
		  AND n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'tablerelay')
		  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
		ORDER BY 1, 2, a.attnum`
	sqliteColumns = `
		SELECT '', t.name, '', c.name
		FROM pragma_table_list t, pragma_table_xinfo(t.name) c
		WHERE t.schema = 'main' AND t.type = 'table' AND t.name NOT GLOB 'sqlite_*' AND t.name NOT GLOB 'tablerelay_*'
		ORDER BY t.name, c.cid`
)

type table struct {
	schema, name, only string
	columns            []string
}

func (t table) String() string { return strings.TrimPrefix(t.schema+"."+t.name, ".") }

func (t table) query(columns []string) string {
	quote := func(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
	from := quote(t.name)
	if t.schema != "" {
		from = quote(t.schema) + "." + from
	}
	list := make([]string, len(columns))
	for i, column := range columns {
		list[i] = "t." + quote(column) // qualified, or SQLite would read a missing column as a string
	}
	return fmt.Sprintf("SELECT %s FROM %s %s t", strings.Join(list, ", "), t.only, from)
}

// copyAmong finds the table under the name that its copy gets in a dialect.
func (t table) copyAmong(tables []table, dialect engine.Dialect) (table, error) {
	want := table{schema: t.schema, name: t.name}
	switch {
	case dialect == engine.Postgres && t.schema == "":
		want.schema = "public"
	case dialect == engine.SQLite && (t.schema == "public" || t.schema == ""):
		want.schema = ""
	case dialect == engine.SQLite:
		want = table{name: t.schema + "_" + t.name}
	}
	i := slices.IndexFunc(tables, func(c table) bool { return c.schema == want.schema && c.name == want.name })
	if i < 0 {
		return table{}, fmt.Errorf("the target has no table %s", want)
	}
	return tables[i], nil
}

func (db *DB) tables(ctx context.Context) ([]table, error) {
	query := postgresColumns
	if db.Dialect == engine.SQLite {
		query = sqliteColumns
	}
	var tables []table
	err := scan(ctx, db.SQL, query, nil, func(row []any) {
		schema, name, only, column := row[0].(string), row[1].(string), row[2].(string), row[3].(string)
		if n := len(tables); n == 0 || tables[n-1].schema != schema || tables[n-1].name != name {
			tables = append(tables, table{schema: schema, name: name, only: only})
		}
		last := &tables[len(tables)-1]
		last.columns = append(last.columns, column)
	})
	return tables, err
}

func (db *DB) choose(ctx context.Context, names []string) ([]table, error) {
	all, err := db.tables(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(all) == 0:
		return nil, errors.New("the source has no tables to compare")
	case len(names) == 0:
		return all, nil
	}
	chosen := make([]table, len(names))
	for n, name := range names {
		i := slices.IndexFunc(all, func(t table) bool { return t.String() == name || t.String() == "public."+name })
		if i < 0 {
			return nil, fmt.Errorf("the source has no table %s", name)
		}
		chosen[n] = all[i]
	}
	return chosen, nil
}
