package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// transaction is an engine.Tx.
type transaction struct {
	link link
	end  func(ctx context.Context, commit bool) error

	// SQLite answers some faults, such as a full disk, by rolling back. Later statements would then each commit by
	// themselves, so a guarded transaction refuses them.
	guarded bool
	aborted atomic.Pointer[error]
	done    bool

	// private says that the connection is of no pool, so its settings are ours.
	private bool
}

// Wrap lets tablerelay work inside a transaction of your own. The result's Commit and Rollback do not end it.
func Wrap(tx *sql.Tx) engine.Tx { return &transaction{link: callerLink{tx}} }

func (*transaction) Dialect() engine.Dialect { return engine.SQLite }

func (t *transaction) Commit(ctx context.Context) error {
	if t.end == nil {
		return nil
	}
	if err := t.usable(); err != nil {
		t.Rollback()
		return err
	}
	t.done = true
	return t.end(ctx, true)
}

func (t *transaction) Rollback() {
	if t.end != nil && !t.done {
		t.done = true
		_ = t.end(context.Background(), false) // Only a commit can fail.
	}
}

func (t *transaction) usable() error {
	if t.done {
		return sql.ErrTxDone
	}
	if cause := t.aborted.Load(); cause != nil {
		return fmt.Errorf("the transaction was rolled back: %w", *cause)
	}
	return nil
}

// outcome classifies the result of a statement, and notes whether it ended the transaction.
func (t *transaction) outcome(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	fault := classify(err)
	if raw, ok := t.link.(rawLink); ok && t.guarded && !raw.inTransaction(ctx) {
		t.aborted.CompareAndSwap(nil, &fault)
	}
	return fault
}

func (t *transaction) Exec(ctx context.Context, sql string, args ...any) (int64, error) {
	args, err := driverArgs(args)
	if err = first(t.usable(), err); err != nil {
		return 0, err
	}
	if strings.TrimSpace(sql) == "" {
		return 0, nil
	}
	result, err := t.link.exec(ctx, sql, args)
	if err != nil || result == nil {
		return 0, t.outcome(ctx, err)
	}
	return result.RowsAffected()
}

// run executes statements in turn.
func (t *transaction) run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := t.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) Query(ctx context.Context, each func([]engine.Value) error, sql string, args ...any) error {
	var row []engine.Value
	// The driver would give only the rows of the last statement.
	for _, statement := range statements(sql) {
		err := t.scan(ctx, statement, args, func(cells []driver.Value) (err error) {
			if row, err = decode(row[:0], cells); err != nil {
				return err
			}
			return each(row)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// scan calls each for the rows of one statement.
func (t *transaction) scan(ctx context.Context, sql string, args []any, each func([]driver.Value) error) error {
	bound, err := driverArgs(args)
	if err = first(t.usable(), err); err != nil {
		return err
	}
	var undated string
	err = t.link.query(ctx, sql, bound, func(rows cursor) error {
		if undated = withoutDates(sql, rows); undated != "" {
			return nil
		}
		cells := make([]driver.Value, len(rows.Columns()))
		for {
			if err := rows.Next(cells); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if err := each(cells); err != nil {
				return err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
		}
	})
	if err == nil && undated != "" {
		return t.scan(ctx, undated, args, each)
	}
	return t.outcome(ctx, err)
}

// withoutDates rewrites a SELECT that has columns declared as dates, whose text the driver would parse and so respell.
// A unary plus hides the declared type. For any other statement the result is empty.
func withoutDates(sql string, rows cursor) string {
	dated := false
	for i := range rows.Columns() {
		declared := rows.ColumnTypeDatabaseTypeName(i)
		dated = dated || declared == "DATE" || declared == "DATETIME" || declared == "TIMESTAMP"
	}
	if !dated {
		return ""
	}
	if words := lex(sql); words.index("RETURNING") >= 0 {
		return ""
	}
	names := sequence("c", len(rows.Columns()))
	return sqltext.Fill("WITH tablerelay_dated ({names}) AS ({query}\n) SELECT +{values} FROM tablerelay_dated",
		sqltext.Vars{"names": strings.Join(names, ", "), "values": strings.Join(names, ", +"), "query": sql})
}

// decode appends the driver's values to row.
func decode(row []engine.Value, cells []driver.Value) ([]engine.Value, error) {
	for _, cell := range cells {
		var value engine.Value
		switch cell := cell.(type) {
		case nil:
		case int64:
			value = engine.IntValue(cell)
		case float64:
			value = engine.FloatValue(cell)
		case []byte:
			value = engine.BlobValue(cell)
		case string:
			// The driver made the string for this row alone, so it needs no copy.
			value = engine.TextValue(unsafe.Slice(unsafe.StringData(cell), len(cell)))
		default:
			return nil, fmt.Errorf("the driver turned a value into a %T, which loses its spelling: "+
				"use a pool without the option _texttotime", cell)
		}
		row = append(row, value)
	}
	return row, nil
}

// scalar is the first value of a query's last row, or NULL.
func scalar(ctx context.Context, tx engine.Tx, sql string, args ...any) (engine.Value, error) {
	row, err := engine.QueryRow(ctx, tx, sql, args...)
	if err != nil || len(row) == 0 {
		return engine.Value{}, err
	}
	return row[0], nil
}

// exists reports whether there is a table or view of this name.
func exists(ctx context.Context, tx engine.Tx, name engine.Name) (bool, error) {
	found, err := scalar(ctx, tx, "SELECT 1 FROM pragma_table_xinfo($1, 'main') LIMIT 1", name.Name)
	return found.Bool(), err
}

func text(v engine.Value) string { return string(v.Bytes()) }

// inMain names a table so that no temporary one can stand in for it.
func inMain(name engine.Name) string { return "main." + sqltext.Ident(name.Name) }

// sequence lists prefix1, prefix2 and so on.
func sequence(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i+1)
	}
	return names
}
