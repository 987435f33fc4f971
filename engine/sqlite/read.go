package sqlite

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

func (t *transaction) Read(table *engine.Table, sel engine.Selection) engine.Feed {
	sel.Columns = selectedColumns(table, sel)
	return engine.Feed{
		Dialect: engine.SQLite,
		Columns: sel.Columns,
		Rows: func(ctx context.Context, yield func(*engine.Rows) error) error {
			if err := first(t.checkStorage(ctx, table.Name, sel), t.fitCache(ctx, table, sel)); err != nil {
				return err
			}
			sql, args, err := t.selectSQL(ctx, table, sel)
			if err != nil {
				return err
			}
			return t.readBatches(ctx, len(sel.Columns), sql, args, yield)
		},
	}
}

func selectedColumns(table *engine.Table, sel engine.Selection) []engine.Column {
	if sel.Columns != nil {
		return sel.Columns
	}
	if !sel.KeysOnly || sel.Keys == nil {
		return table.Columns
	}
	keyed := engine.Table{Columns: table.Columns, Key: sel.Keys.Key}
	return keyed.KeyColumns()
}

func (t *transaction) checkStorage(ctx context.Context, table engine.Name, sel engine.Selection) error {
	if sel.Range.Storage == "" || sel.KeysOnly {
		return nil
	}
	storage, err := t.Storage(ctx, table)
	if err == nil && storage != sel.Range.Storage {
		return fmt.Errorf("%s: %w", table, engine.ErrRewritten)
	}
	return err
}

const (
	// A scan reads each page once, so a small cache serves as well, and stays in the processor's own.
	scanCacheKiB = 256
	// Rows that an index points to need the table's inner pages again and again.
	seekCacheKiB = 1 << 10
)

func (t *transaction) fitCache(ctx context.Context, table *engine.Table, sel engine.Selection) error {
	if !t.private {
		return nil
	}
	size := int64(scanCacheKiB)
	// The rowid may be there too, to break an index's ties.
	bounds := func(c engine.Column) bool {
		return c.Name != table.RowID && engine.SQLite.Mentions(sel.Range.Where.SQL, c.Name)
	}
	if !table.WithoutRowID && slices.ContainsFunc(table.Columns, bounds) {
		size = seekCacheKiB
	}
	return t.run(ctx, pragma{"cache_size", -size}.sql())
}

func (t *transaction) readBatches(ctx context.Context, width int, sql string, args []any,
	yield func(*engine.Rows) error,
) error {
	rows := engine.NewRows(width)
	var row []engine.Value
	err := t.scan(ctx, sql, args, func(cells []driver.Value) (err error) {
		if row, err = decode(row[:0], cells); err != nil {
			return err
		}
		if rows.Adopt(row...); !rows.Full() {
			return nil
		}
		defer rows.Reset()
		return yield(rows)
	})
	if err != nil || rows.Len() == 0 {
		return err
	}
	return yield(rows)
}

const (
	selectRows = `SELECT {values} FROM {table} AS {alias} WHERE {where}`

	selectKeys = `SELECT {values} FROM (SELECT DISTINCT {keys}, {classes} FROM ({query}
) AS k) AS {alias}`

	// CROSS JOIN fixes the order of the loops. The unary plus keeps the filter from choosing another index.
	selectByIndex = `SELECT {values}
FROM (SELECT DISTINCT {keys} FROM ({query}
) AS k) AS tablerelay_keys CROSS JOIN {table} AS {alias} {hint}
WHERE {match} AND +({where})`

	// Unlike a join, IN scans once whatever the statistics say.
	selectByScan = `SELECT {values} FROM {table} AS {alias}
WHERE ({row}) IN (SELECT {keys} FROM ({query}
) AS k) AND {where}`
)

// selectSQL is the statement for a selection whose Columns are set.
func (t *transaction) selectSQL(ctx context.Context, table *engine.Table, sel engine.Selection) (string, []any, error) {
	alias := sqltext.Ident(table.Name.Name)
	values, err := selectList(alias, sel.Columns)
	if err != nil {
		return "", nil, err
	}
	vars := sqltext.Vars{"table": inMain(table.Name), "alias": alias, "values": values}
	if sel.KeysOnly && sel.Keys != nil {
		vars["query"], vars["keys"] = sel.Keys.Query, keyList(sel.Keys.Key, sel.Keys.Key)
		vars["classes"] = sqltext.Join(sel.Keys.Key, ", ", func(name string) string {
			return "typeof(k." + sqltext.Ident(name) + ")"
		})
		return sqltext.Fill(selectKeys, vars), nil, nil
	}
	var args []any
	if vars["where"], args, err = whereSQL(sel.Filter, sel.Range.Where); err != nil || sel.Keys == nil {
		if sel.Grouped {
			vars["where"] += " GROUP BY 1"
		}
		return sqltext.Fill(selectRows, vars), args, err
	}
	way, err := t.lookup(ctx, table.Name, sel.Keys.Key)
	if err == nil && way.indexed && way.hint == "" {
		way.indexed, err = t.plannerSeeks(ctx, table.Name)
	}
	vars["query"] = sel.Keys.Query
	if !way.indexed {
		vars["row"], vars["keys"] = withoutNulls(alias, way.key), withoutNulls("k", way.key)
		return sqltext.Fill(selectByScan, vars), args, err
	}
	// These names leave those of the table's columns free for the filter to use bare.
	names := sequence("tablerelay_key", len(way.key))
	vars["keys"], vars["hint"], vars["match"] = keyList(way.key, names), way.hint, way.match(alias, names)
	return sqltext.Fill(selectByIndex, vars), args, err
}

// withoutNulls spells a key so that IN, which never matches NULL, can compare it.
func withoutNulls(alias string, key engine.Key) string {
	return sqltext.Join(key, ", ", func(name string) string {
		column := alias + "." + sqltext.Ident(name)
		return column + " IS NULL, coalesce(" + column + ", 0) COLLATE BINARY"
	})
}

// selectList puts a unary plus before each value. That hides its declared type, from which the driver would guess.
func selectList(alias string, columns []engine.Column) (string, error) {
	values := make([]string, len(columns))
	for i, column := range columns {
		value := alias + "." + sqltext.Ident(column.Name)
		if column.Expression != "" {
			var err error
			if value, _, err = whereSQL(engine.Condition{SQL: column.Expression}); err != nil {
				return "", fmt.Errorf("column %s: %w", column.Name, err)
			}
		}
		values[i] = "+" + value
	}
	return strings.Join(values, ", "), nil
}

// keyList selects the columns of a key set under the given names, so that DISTINCT keeps all spellings.
func keyList(key engine.Key, names []string) string {
	items := make([]string, len(key))
	for i, column := range key {
		items[i] = "+k." + sqltext.Ident(column) + " COLLATE BINARY AS " + sqltext.Ident(names[i])
	}
	return strings.Join(items, ", ")
}

// whereSQL joins conditions that people may have written.
func whereSQL(conditions ...engine.Condition) (sql string, args []any, err error) {
	var out strings.Builder
	for _, condition := range conditions {
		if condition.SQL == "" {
			continue
		}
		expanded, err := condition.Expand(engine.SQLite, func(v engine.Value) string {
			args = append(args, v)
			return "$" + strconv.Itoa(len(args))
		})
		if err != nil {
			return "", nil, err
		}
		if out.Len() > 0 {
			out.WriteString(" AND ")
		}
		for token := range sqltext.SQLite.Tokens(expanded) {
			switch {
			case token.Class == sqltext.QuotedName:
				// SQLite takes an unknown "name" for a string, but never an unknown `name`.
				token.Text = "`" + strings.ReplaceAll(token.Name(), "`", "``") + "`"
			case token.Class == sqltext.Punctuation && strings.ContainsAny(token.Text, "?:@$"):
				return "", nil, fmt.Errorf("%q: name arguments $1, $2 and so on, not with %s", condition.SQL, token.Text)
			}
			out.WriteString(token.Text)
		}
	}
	if out.Len() == 0 {
		return "1", nil, nil
	}
	return out.String(), args, nil
}
