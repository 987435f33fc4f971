package compression

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const (
	sqliteMeasure = `SELECT count(*), coalesce(sum({bytes}), 0) FROM {table} t`

	sqliteLastPlace = `SELECT {bare place} FROM {table} t ORDER BY {place backwards} LIMIT 1`

	sqlitePeriods = `SELECT +{period}, min({lead}), max({lead}) FROM {table} t GROUP BY {period} ORDER BY {period}`

	sqlitePage = `
SELECT {place literal}, +{stamp}, {marked}, {bare place} FROM {table} t WHERE {where} ORDER BY {place} LIMIT {limit}`

	sqliteCreateDirectory = `
DROP TABLE IF EXISTS {directory};
CREATE TABLE {directory} ({own place}, {collated d}, PRIMARY KEY ({own place})) WITHOUT ROWID;
CREATE INDEX {directory index} ON {directory} ({d})`

	sqliteIndex = `
INSERT OR REPLACE INTO {directory} SELECT {place}, {dimensions} FROM {table} t
WHERE {slice} AND NOT EXISTS (SELECT 1 FROM {directory} f WHERE {same group}) GROUP BY {dimensions}`
)

func (f *sqliteFolder) measure(ctx context.Context) (size Size, err error) {
	err = transact(ctx, f.db, engine.Read, func(tx engine.Tx) error {
		row, err := engine.QueryRow(ctx, tx, fill(sqliteMeasure, f.vars))
		if err == nil {
			size = Size{Rows: row[0].Int(), Bytes: row[1].Int()}
		}
		return err
	})
	return size, err
}

// index reads every timestamp, so one that cannot be understood stops the run before it has changed a row.
func (f *sqliteFolder) index(ctx context.Context) error {
	exec := func(statement string) error {
		return transact(ctx, f.db, engine.Write, func(tx engine.Tx) error {
			_, err := tx.Exec(ctx, statement)
			return err
		})
	}
	if err := exec(fill(sqliteCreateDirectory, f.vars)); err != nil {
		return err
	}
	return f.scan(ctx, []engine.Condition{{}}, true, func(slice string) error {
		return exec(fill(sqliteIndex, f.vars, sqltext.Vars{"slice": slice}))
	})
}

func (f *sqliteFolder) sweep(ctx context.Context, visit func(slice string) error) error {
	if f.Period == "" {
		return f.scan(ctx, []engine.Condition{{}}, false, visit)
	}
	vars := sqltext.Vars{"period": of("t", f.Period), "lead": of("t", sqlitePlace(f.table)[0])}
	var periods []engine.Condition
	err := transact(ctx, f.db, engine.Read, func(tx engine.Tx) error {
		periods = nil
		return tx.Query(ctx, func(row []engine.Value) error {
			periods = append(periods, engine.Condition{
				SQL: fill("{period} IS $1 AND {lead} BETWEEN $2 AND $3", vars), Args: cloned(row),
			})
			return nil
		}, fill(sqlitePeriods, f.vars, vars))
	})
	if err != nil {
		return err
	}
	return f.scan(ctx, periods, false, visit)
}

// scan pages through parts of the table without the write lock, and visits the old rows of each page. It stops at
// the row that was last when it began, so it does not chase writers, or its own folded rows.
func (f *sqliteFolder) scan(ctx context.Context, parts []engine.Condition, onlyMarked bool, visit func(string) error,
) error {
	var last []engine.Value
	err := transact(ctx, f.db, engine.Read, func(tx engine.Tx) (err error) {
		last, err = engine.QueryRow(ctx, tx, fill(sqliteLastPlace, f.vars))
		return err
	})
	if err != nil || last == nil {
		return err
	}
	for _, part := range parts {
		for after := (engine.Condition{}); ; {
			where, err := engine.SQLite.And(after, part, f.placeIs("<=", last))
			if err != nil {
				return err
			}
			places, end, err := f.page(ctx, where, onlyMarked)
			if err == nil && places != nil {
				err = visit(among(f.vars["place"], places))
			}
			if err != nil {
				return err
			}
			if end == nil {
				break
			}
			after = f.placeIs(">", end)
		}
	}
	return nil
}

func (f *sqliteFolder) placeIs(operator string, place []engine.Value) engine.Condition {
	parameters := strings.Join(numbered("$", len(place)+1)[1:], ", ")
	return engine.Condition{SQL: fmt.Sprintf("(%s) %s (%s)", f.vars["place"], operator, parameters), Args: place}
}

// page returns the places of the old rows among the next SliceRows, and where the page ended if another may follow.
func (f *sqliteFolder) page(ctx context.Context, where engine.Condition, onlyMarked bool,
) (places []string, end []engine.Value, err error) {
	query := fill(sqlitePage, f.vars, sqltext.Vars{"where": where.SQL, "limit": fmt.Sprint(f.SliceRows)})
	err = transact(ctx, f.db, engine.Read, func(tx engine.Tx) error {
		places, end = nil, nil
		rows := 0
		return tx.Query(ctx, func(row []engine.Value) error {
			if rows++; rows == f.SliceRows {
				end = cloned(row[3:])
			}
			_, old, err := f.age(row[0], row[1])
			if old && (row[2].Bool() || !onlyMarked) {
				places = append(places, row[0].String())
			}
			return err
		}, query, arguments(where.Args)...)
	})
	return places, end, err
}

func cloned(row []engine.Value) []engine.Value {
	row = slices.Clone(row)
	for i, v := range row {
		row[i] = v.Clone()
	}
	return row
}

func arguments(values []engine.Value) []any {
	args := make([]any, len(values))
	for i, v := range values {
		args[i] = v
	}
	return args
}
