package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"

	modernc "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tablerelay/tablerelay/engine"
)

// link runs single calls on a connection. Its errors are the driver's own.
type link interface {
	exec(ctx context.Context, sql string, args []any) (sql.Result, error)
	// query gives visit the rows of one statement, and closes them.
	query(ctx context.Context, sql string, args []any, visit func(cursor) error) error
}

// cursor is the part of the driver's rows that we use.
type cursor interface {
	Columns() []string
	ColumnTypeDatabaseTypeName(index int) string
	Next(dest []driver.Value) error
}

// rawLink goes to the driver itself, which saves database/sql's work on every value.
type rawLink struct{ conn *sql.Conn }

type driverConn interface {
	driver.ExecerContext
	driver.QueryerContext
	driver.ConnPrepareContext
}

var errDriver = errors.New(`the pool must be one of the driver modernc.org/sqlite, as from sql.Open("sqlite", path)`)

func (l rawLink) with(use func(driverConn) error) error {
	return l.conn.Raw(func(raw any) error {
		conn, ok := raw.(driverConn)
		if !ok {
			return errDriver
		}
		return use(conn)
	})
}

func (l rawLink) exec(ctx context.Context, sql string, args []any) (result sql.Result, err error) {
	err = l.with(func(conn driverConn) error {
		result, err = conn.ExecContext(ctx, sql, numbered(args))
		return err
	})
	return result, err
}

func (l rawLink) query(ctx context.Context, sql string, args []any, visit func(cursor) error) error {
	return l.with(func(conn driverConn) (err error) {
		rows, err := conn.QueryContext(ctx, sql, numbered(args))
		if err != nil {
			return err
		}
		defer func() { err = first(err, rows.Close()) }()
		c, ok := rows.(cursor)
		if !ok {
			return errDriver
		}
		return visit(c)
	})
}

func (l rawLink) run(ctx context.Context, sql string) error {
	_, err := l.exec(ctx, sql, nil)
	return classify(err)
}

func (l rawLink) pragma(ctx context.Context, name string) (engine.Value, error) {
	return scalar(ctx, &transaction{link: l}, "PRAGMA "+name)
}

// inTransaction asks by trying to begin one, since the driver does not tell.
func (l rawLink) inTransaction(ctx context.Context) bool {
	return l.run(context.WithoutCancel(ctx), "BEGIN; ROLLBACK") != nil
}

func numbered(args []any) []driver.NamedValue {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	return named
}

// callerLink goes through a caller's transaction, which hides its connection.
type callerLink struct{ tx *sql.Tx }

func (l callerLink) exec(ctx context.Context, sql string, args []any) (sql.Result, error) {
	return l.tx.ExecContext(ctx, sql, args...)
}

func (l callerLink) query(ctx context.Context, sql string, args []any, visit func(cursor) error) (err error) {
	rows, err := l.tx.QueryContext(ctx, sql, args...)
	if err != nil {
		return err
	}
	defer func() { err = first(err, rows.Err(), rows.Close()) }()
	c := callerCursor{rows: rows}
	if c.types, err = rows.ColumnTypes(); err != nil {
		return err
	}
	for _, column := range c.types {
		c.names, c.cells = append(c.names, column.Name()), append(c.cells, new(any))
	}
	return visit(c)
}

type callerCursor struct {
	rows  *sql.Rows
	types []*sql.ColumnType
	names []string
	cells []any
}

func (c callerCursor) Columns() []string { return c.names }

func (c callerCursor) ColumnTypeDatabaseTypeName(i int) string { return c.types[i].DatabaseTypeName() }

func (c callerCursor) Next(dest []driver.Value) error {
	if !c.rows.Next() {
		return first(c.rows.Err(), io.EOF)
	}
	for i := range dest {
		c.cells[i] = (*any)(&dest[i])
	}
	return c.rows.Scan(c.cells...)
}

// first is the first of the errors that is not nil.
func first(errs ...error) error {
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

// resultCode is SQLite's primary result code in an error, or 0.
func resultCode(err error) int {
	if fault, ok := errors.AsType[*modernc.Error](err); ok {
		return fault.Code() & 0xff
	}
	return 0
}

// classify marks the faults that pass: another connection holds a lock.
func classify(err error) error {
	switch resultCode(err) {
	case sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL:
		return engine.Passing(err)
	}
	return err
}

// driverArgs converts the arguments of a statement.
func driverArgs(args []any) ([]any, error) {
	converted := make([]any, len(args))
	for i, arg := range args {
		value, err := engine.ValueOf(arg)
		if err != nil {
			return nil, fmt.Errorf("argument $%d: %w", i+1, err)
		}
		converted[i] = value.Any()
	}
	return converted, nil
}

// isRowFault reports whether a statement was refused for the values of a row.
func isRowFault(err error) bool {
	code := resultCode(err)
	return code == sqlite3.SQLITE_CONSTRAINT || code == sqlite3.SQLITE_MISMATCH || code == sqlite3.SQLITE_TOOBIG
}

// isUnknown reports whether a statement names something that the database lacks, such as a function or a collation.
func isUnknown(err error) bool {
	return resultCode(err) == sqlite3.SQLITE_ERROR &&
		containsAny(err.Error(), "no such function", "no such collation", "no such column", "unknown function")
}
