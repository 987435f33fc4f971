package compression

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// A row's "place" is its rowid or, without one, its primary key. Our own tables keep it in tablerelay_0 and so on.
// A unary plus keeps a value from being converted, by the driver or by a comparison.
const (
	sqliteFindTable = `SELECT name FROM sqlite_schema WHERE type = 'table' AND name = $1`

	sqliteReferrers = `
SELECT DISTINCT s.name FROM sqlite_schema s, pragma_foreign_key_list(s.name) k
WHERE s.type = 'table' AND k."table" = $1 COLLATE NOCASE`

	sqliteListTriggers = `
SELECT name, sql FROM sqlite_schema
WHERE type = 'trigger' AND tbl_name = $1 COLLATE NOCASE AND name NOT GLOB 'tablerelay_*'`

	// The columns have no type, so they keep each value's class.
	sqliteCreateCopy = `
CREATE TABLE {copy} (tablerelay_slice INTEGER, {own place}, {written});
CREATE INDEX {index} ON {copy} (tablerelay_slice)`

	sqliteCopy = `INSERT INTO {copy} SELECT {number}, {place}, {t.written} FROM {table} t WHERE {slice}`

	sqliteDelete = `DELETE FROM {table} AS t WHERE {slice}`

	sqliteWatch = `
CREATE TEMP TABLE tablerelay_writes AS SELECT 0 AS n;
CREATE TEMP TRIGGER tablerelay_inserts AFTER INSERT ON main.{table} BEGIN UPDATE tablerelay_writes SET n = n + 1; END;
CREATE TEMP TRIGGER tablerelay_updates AFTER UPDATE ON main.{table} BEGIN UPDATE tablerelay_writes SET n = n + 1; END;
CREATE TEMP TRIGGER tablerelay_deletes AFTER DELETE ON main.{table} BEGIN UPDATE tablerelay_writes SET n = n + 1; END`

	sqliteUnwatch = `
DROP TRIGGER temp.tablerelay_inserts; DROP TRIGGER temp.tablerelay_updates; DROP TRIGGER temp.tablerelay_deletes;
DROP TABLE temp.tablerelay_writes`

	sqliteCountCopy = `SELECT count(*) FROM {copy} WHERE tablerelay_slice = {number}`

	sqliteDrain = `DELETE FROM {copy} WHERE tablerelay_slice = (SELECT min(tablerelay_slice) FROM {copy})`

	sqliteFindInPlace = `
SELECT {place literal} FROM {folded} f CROSS JOIN {table} t ON ({place}) = ({f.place}) AND {same row}
WHERE f.tablerelay_slice = {number}`

	// VACUUM renumbers rowids that are not a column. This finds such rows in one scan.
	sqliteFindAnywhere = `
WITH f AS MATERIALIZED (SELECT * FROM {folded} WHERE tablerelay_slice = {number})
SELECT min({place literal}) FROM {table} t CROSS JOIN f ON {same row} GROUP BY {f.place}`

	// OR ABORT overrides a constraint's ON CONFLICT REPLACE, which would delete another row.
	sqlitePutBack = `
INSERT OR ABORT INTO {table} ({rowid} {written})
SELECT {free rowid} {f.written} FROM {backup} f WHERE f.tablerelay_slice = {number} {free first}`
)

func sqlitePlace(table *engine.Table) []string {
	if table.RowID != "" {
		return []string{table.RowID}
	}
	return table.Key
}

// sqliteVars gives the placeholders that depend on the table alone.
func sqliteVars(table *engine.Table) sqltext.Vars {
	place, written := sqlitePlace(table), engine.Names(table.Written())
	own := numbered("tablerelay_", len(place))
	return sqltext.Vars{
		"table": table.Name.SQL(), "place": of("t", place...), "own place": sqltext.Idents(own), "f.place": of("f", own...),
		"place literal": placeLiteral("t", place),
		"written":       sqltext.Idents(written), "t.written": of("t", written...), "f.written": of("f", written...),
	}
}

// placeLiteral is an expression for a row's place as SQL text, which SQLite quotes itself.
func placeLiteral(alias string, place []string) string {
	quoted := sqltext.Join(place, " || ',' || ", func(c string) string { return "quote(" + of(alias, c) + ")" })
	return "'(' || " + quoted + " || ')'"
}

// among is the condition that columns hold one of the places.
func among(columns string, places []string) string {
	if len(places) == 0 {
		return "0"
	}
	return "(" + columns + ") IN (SELECT * FROM (VALUES " + strings.Join(places, ",") + "))"
}

func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	return names
}

func sqliteLiteral(v engine.Value) string {
	switch v.Class() {
	case engine.Null:
		return "NULL"
	case engine.Int, engine.Bool:
		return fmt.Sprint(v.Int())
	case engine.Float:
		return fmt.Sprintf("%.17e", v.Float())
	case engine.Blob:
		return fmt.Sprintf("x'%x'", v.Bytes())
	default:
		return sqltext.SQLiteString(v.String())
	}
}

func sqliteTriggers(ctx context.Context, tx engine.Tx, table *engine.Table) (names []string, err error) {
	err = tx.Query(ctx, func(row []engine.Value) error {
		for token := range sqltext.SQLite.Tokens(row[1].String()) {
			if token.Is("UPDATE") {
				break
			}
			if token.Is("INSERT") || token.Is("DELETE") {
				names = append(names, row[0].String())
				break
			}
		}
		return nil
	}, sqliteListTriggers, table.Name.Name)
	return names, err
}

// countSQLiteWrites counts through temporary triggers. After an error the rollback removes them.
func countSQLiteWrites(ctx context.Context, tx engine.Tx, table *engine.Table, work func() error) (int64, error) {
	if _, err := tx.Exec(ctx, fill(sqliteWatch, sqliteVars(table))); err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	row, err := engine.QueryRow(ctx, tx, "SELECT n FROM temp.tablerelay_writes")
	if err != nil {
		return 0, err
	}
	_, err = tx.Exec(ctx, sqliteUnwatch)
	return row[0].Int(), err
}

func countCopy(ctx context.Context, tx engine.Tx, slice sqltext.Vars, kind string) (int64, error) {
	row, err := engine.QueryRow(ctx, tx, fill(sqliteCountCopy, slice, sqltext.Vars{"copy": slice[kind]}))
	if err != nil {
		return 0, err
	}
	return row[0].Int(), nil
}

// drain empties some of a run's tables on SQLite, a slice at a time. Dropping a full one would hold the write lock
// until all its pages were freed.
func drain(ctx context.Context, db engine.DB, run *record, kinds ...string) error {
	for _, kind := range kinds {
		name := run.own(db.Dialect(), kind)
		for more := db.Dialect() == engine.SQLite; more; {
			err := transact(ctx, db, engine.WriteLazily, func(tx engine.Tx) error {
				found, err := texts(ctx, tx, sqliteFindTable, name.Name)
				var deleted int64
				if err == nil && found != nil {
					deleted, err = tx.Exec(ctx, fill(sqliteDrain, sqltext.Vars{"copy": name.SQL()}))
				}
				more = deleted > 0
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func undoSQLite(ctx context.Context, tx engine.Tx, table *engine.Table, slice sqltext.Vars) (undone change, err error) {
	vars := sqliteVars(table)
	vars["same row"] = sqltext.Join(engine.Names(table.Written()), " AND ", func(c string) string {
		return of("f", c) + " IS +" + of("t", c)
	})
	vars["rowid"], vars["free rowid"], vars["free first"] = "", "", ""
	hiddenRowID := table.RowID != "" && !slices.Contains(engine.Names(table.Columns), table.RowID)
	if hiddenRowID {
		// Rows get their rowids back where those are free, so that the slice before finds its rows in place.
		taken := fill(`EXISTS (SELECT 1 FROM {table} t WHERE {place} = {f.place})`, vars)
		vars["rowid"] = engine.Quote(table.RowID) + ","
		vars["free rowid"] = "iif(" + taken + ", NULL, " + vars["f.place"] + "),"
		vars["free first"] = "ORDER BY " + taken
	}

	if undone.removed, err = countCopy(ctx, tx, slice, foldedTable); err != nil {
		return undone, err
	}
	places, err := texts(ctx, tx, fill(sqliteFindInPlace, vars, slice))
	if err == nil && hiddenRowID && int64(len(places)) < undone.removed {
		places, err = texts(ctx, tx, fill(sqliteFindAnywhere, vars, slice))
	}
	if err != nil {
		return undone, err
	}
	vars["slice"] = among(vars["place"], places)
	removed, err := tx.Exec(ctx, fill(sqliteDelete, vars))
	if err != nil {
		return undone, err
	}
	if removed != undone.removed {
		return undone, errFoldedRowsGone(undone.removed-removed, slice[foldedTable])
	}

	if undone.added, err = countCopy(ctx, tx, slice, backupTable); err != nil {
		return undone, err
	}
	added, err := tx.Exec(ctx, fill(sqlitePutBack, vars, slice))
	if err != nil {
		return undone, errPuttingBack(err)
	}
	if added != undone.added {
		return undone, errAlteredOnReturn
	}
	return undone, nil
}
