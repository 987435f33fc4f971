package trigger

import (
	"context"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
)

// A column that is dropped and added again loses its values with no trigger firing, and can leave the table's SQL as
// it was. SQLite keeps no other trace, so the rows have to tell: columns are added at the end, and a new one has one
// value, its default, in all rows that have not been written since.

// alterationsSQL grows with each ALTER, DROP and VACUUM. Every statement that changes the schema raises its version; a
// CREATE also adds one object, which cancels that. The triggers that we dropped are taken off, at two each.
func (sqlite) alterationsSQL() string {
	return sqliteSQL(`
		SELECT (SELECT schema_version FROM pragma_schema_version) - count(*) - 2 * (SELECT seal FROM {captures} WHERE lane = {member})
		FROM sqlite_master WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_*'`)
}

const sqliteLastColumn = `
	SELECT name, dflt_value IS NOT NULL FROM pragma_table_xinfo($1, 'main') WHERE hidden = 0 ORDER BY cid DESC LIMIT 1`

// The default is taken from a row, since its text may not evaluate to what the rows show. A NULL among the keys hides
// rows, which only adds doubt. Bytes are compared, since a column's collation may be one that only the application has.
const (
	sqliteLooksNew = `
	SELECT EXISTS (SELECT 1 FROM {table}) AND NOT EXISTS (SELECT 1 FROM {table} t WHERE {value} IS NOT {default} AND {unwritten})`
	sqliteShownDefault = `(SELECT {value} FROM {table} t WHERE {unwritten} LIMIT 1) COLLATE BINARY`
	sqliteUnwritten    = `({key}) NOT IN (SELECT {slots} FROM ({entries}))`
)

func (sqlite) replaced(ctx context.Context, b *queue.Batch, since queue.Position, lanes []int) (suspects []int, err error) {
	// It takes two alterations. One alone shows in the fingerprint, or is a VACUUM or another table's.
	if n := b.Position.Alterations - since.Alterations; n == 0 || n == 1 {
		return nil, nil
	}
	schema, captures, err := readSQLiteCaptures(ctx, b.Tx, lanes, "")
	if err != nil {
		return nil, err
	}
	intact := make(map[int]*sqliteCapture, len(captures))
	for _, c := range captures {
		if c.table != nil && c.captured(schema).Print.marks.Fault == "" {
			intact[c.lane] = c
		}
	}
	for _, lane := range lanes {
		if c := intact[lane]; c != nil {
			if isNew, err := c.lastColumnLooksNew(ctx, b, since); err != nil {
				return nil, err
			} else if isNew {
				suspects = append(suspects, lane)
			}
		}
	}
	return suspects, nil
}

// lastColumnLooksNew reads the table up to the first row that shows otherwise.
func (c *sqliteCapture) lastColumnLooksNew(ctx context.Context, b *queue.Batch, since queue.Position) (bool, error) {
	column, err := engine.QueryRow(ctx, b.Tx, sqliteLastColumn, c.table.name)
	if err != nil {
		return false, err
	}
	qualified := func(name string) string { return "t." + engine.Quote(name) }
	vars := sqltext.Vars{
		"table": "main." + engine.Quote(c.table.name), "value": qualified(column[0].String()), "default": "NULL", "unwritten": "1",
	}
	// Without a key, any write marks the whole table anyway.
	if len(c.key) > 0 {
		vars["unwritten"] = sqltext.Fill(sqliteUnwritten, sqltext.Vars{
			"key":   sqltext.Join(c.key, ", ", func(name string) string { return qualified(name) + " COLLATE BINARY" }),
			"slots": commas(keySlots(len(c.key))), "entries": b.Entries(since, strconv.Itoa(c.lane), "*"),
		})
	}
	if column[1].Bool() {
		vars["default"] = sqltext.Fill(sqliteShownDefault, vars)
	}
	row, err := engine.QueryRow(ctx, b.Tx, sqltext.Fill(sqliteLooksNew, vars))
	return err == nil && row[0].Bool(), err
}
