package dbtest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tablerelay/tablerelay/engine"
)

// The storage classes, as SQLite names them.
const (
	null    = "null"
	integer = "integer"
	float   = "real"
	text    = "text"
	blob    = "blob"
)

// cell is a value. One from PostgreSQL is null or text; a real is in the shortest digits that give back its bits.
type cell struct{ class, content string }

func (c cell) appendTo(line []byte) []byte {
	return strconv.AppendQuote(append(append(line, c.class...), ':'), c.content)
}

// One query string is one transaction, so these end with it.
const fixedSettings = `
	SET LOCAL client_encoding = 'UTF8'; SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD';
	SET LOCAL IntervalStyle = 'postgres'; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex';
	SET LOCAL lc_monetary = 'C'; SET LOCAL row_security = off; SET LOCAL statement_timeout = 0;`

// types describes the columns of a query. On SQLite only their number means anything.
func (db *DB) types(ctx context.Context, query string) ([]pgType, error) {
	query = "SELECT * FROM (" + query + "\n) q LIMIT 0"
	var types []pgType
	if db.Dialect == engine.Postgres {
		err := db.withPostgres(ctx, func(conn *pgconn.PgConn) error {
			statement, err := conn.Prepare(ctx, "", query, nil)
			if err != nil {
				return err
			}
			for _, field := range statement.Fields {
				types = append(types, pgType{oid: field.DataTypeOID, modifier: field.TypeModifier})
			}
			return nil
		})
		return types, err
	}
	rows, err := db.SQL.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	return make([]pgType, len(columns)), errors.Join(err, rows.Err())
}

func (db *DB) read(ctx context.Context, query string, each func(row []cell)) error {
	if db.Dialect == engine.SQLite {
		return db.readSQLite(ctx, query, each)
	}
	return db.withPostgres(ctx, func(conn *pgconn.PgConn) error {
		results := conn.Exec(ctx, fixedSettings+query)
		var row []cell
		for results.NextResult() {
			for rows := results.ResultReader(); rows.NextRow(); {
				row = row[:0]
				for _, value := range rows.Values() {
					if value == nil {
						row = append(row, cell{class: null})
					} else {
						row = append(row, cell{text, string(value)})
					}
				}
				each(row)
			}
		}
		return results.Close()
	})
}

func (db *DB) withPostgres(ctx context.Context, use func(*pgconn.PgConn) error) error {
	conn, err := db.SQL.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(raw any) error { return use(raw.(*stdlib.Conn).Conn().PgConn()) })
}

func (db *DB) readSQLite(ctx context.Context, query string, each func(row []cell)) error {
	types, err := db.types(ctx, query)
	if err != nil {
		return err
	}
	var names, values []string
	for i := range types {
		names = append(names, fmt.Sprintf("c%d", i))
		// The plus hides the declared type, by which the driver would turn text into times.
		values = append(values, fmt.Sprintf("+c%d", i))
	}
	query = fmt.Sprintf("WITH judged(%s) AS (%s\n) SELECT %s FROM judged",
		strings.Join(names, ", "), query, strings.Join(values, ", "))
	row := make([]cell, len(types))
	return scan(ctx, db.SQL, query, nil, func(values []any) {
		for i, value := range values {
			switch value := value.(type) {
			case nil:
				row[i] = cell{class: null}
			case int64:
				row[i] = cell{integer, strconv.FormatInt(value, 10)}
			case float64:
				row[i] = cell{float, strconv.FormatFloat(value, 'g', -1, 64)}
			case string:
				row[i] = cell{text, value}
			default:
				row[i] = cell{blob, string(value.([]byte))}
			}
		}
		each(row)
	})
}
