package sqlite

import (
	"bytes"
	"context"
	"database/sql/driver"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const (
	// Beyond this many rows, a statement saves no more than it costs to prepare.
	rowsPerStatement = 64
	maxArguments     = 32766
	// One parcel is being filled, one written, and one lets either side be slow for a moment.
	parcels = 3
	// The feed may not run ahead by a parcel with huge values in it.
	heavyBytes = 4 << 20
)

// pump runs a statement for every row of a feed. SQLite has one writer, so all else that a row needs is done beside
// it, in the feed's goroutine.
type pump struct {
	table   *engine.Table
	columns []engine.Column
	slots   []slot

	// sql is the statement for some number of rows. Unless several is set, that is 1.
	sql     func(rows int) string
	several bool
	// skipMisfits is for keys: one that the table cannot hold matches no row.
	skipMisfits bool
}

// parcel is rows as the driver takes them.
type parcel []driver.NamedValue

// run returns the number of rows that its statements changed.
func (p pump) run(ctx context.Context, s *sinkTx, feed engine.Feed) (_ int64, err error) {
	if err := s.tx.usable(); err != nil || feed.Rows == nil {
		return 0, err
	}
	full, free := make(chan parcel, parcels), make(chan parcel, parcels)
	for range parcels {
		free <- nil
	}
	// A feed that is cancelled may lose its connection, so the writer's fault reaches it through yield.
	stopped, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var feeder errgroup.Group
	feeder.Go(func() error {
		defer close(full)
		return feed.Rows(ctx, func(batch *engine.Rows) error { return p.send(stopped, batch, full, free) })
	})
	w := writer{pump: p, sink: s, prepared: map[int]driver.Stmt{}}
	defer w.close()
	for args := range full {
		if err = w.write(ctx, args); err != nil {
			stop(err)
			break
		}
		clear(args)
		free <- args
	}
	return w.changed, first(err, feeder.Wait())
}

func (p pump) send(ctx context.Context, batch *engine.Rows, full, free chan parcel) error {
	needed := 1
	if batch.Bytes() > heavyBytes {
		needed = parcels
	}
	var args parcel
	for range needed {
		select {
		case args = <-free:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for range needed - 1 {
		free <- nil
	}
	args, err := p.pack(args[:0], batch)
	if err == nil {
		full <- args
	}
	return first(err, context.Cause(ctx))
}

func (p pump) pack(args parcel, batch *engine.Rows) (parcel, error) {
	if batch.Width() != len(p.slots) {
		return nil, fmt.Errorf("rows of %d values cannot fill %d columns of %s", batch.Width(), len(p.slots), p.table.Name)
	}
	// All text of a batch shares one allocation.
	var arena strings.Builder
	arena.Grow(batch.Bytes() - 8*batch.Len()*batch.Width())
	for row := range batch.All() {
		start := len(args)
		for i, value := range row {
			stored, ok := p.slots[i].fit(value)
			if !ok && !p.skipMisfits {
				return nil, engine.NewRowError(p.table.Key, p.columns, row, p.columns[i].Name, p.slots[i].misfit(value))
			}
			if !ok {
				args = args[:start]
				break
			}
			args = append(args, driver.NamedValue{Value: box(stored, &arena)})
		}
	}
	return args, nil
}

func box(v engine.Value, arena *strings.Builder) driver.Value {
	switch v.Class() {
	case engine.Text:
		start := arena.Len()
		arena.Write(v.Bytes())
		return arena.String()[start:]
	case engine.Blob:
		if len(v.Bytes()) == 0 {
			return []byte{} // The driver binds nil as NULL.
		}
		return bytes.Clone(v.Bytes())
	default:
		return v.Any()
	}
}

// writer is the half of a pump that has the connection.
type writer struct {
	pump
	sink     *sinkTx
	prepared map[int]driver.Stmt // by number of rows
	changed  int64
}

func (w *writer) write(ctx context.Context, args parcel) error {
	width := len(w.slots)
	for len(args) > 0 {
		rows := 1
		if w.several {
			// What is left of a parcel goes in eights and ones, so that three statements serve for all.
			for rows = rowsPerStatement; rows > 1 && rows*width > min(len(args), maxArguments); {
				rows /= 8
			}
		}
		if err := w.writeRows(ctx, args[:rows*width]); err != nil {
			return err
		}
		args = args[rows*width:]
	}
	return nil
}

// writeRows runs one statement. If that is refused, it finds the row to blame.
func (w *writer) writeRows(ctx context.Context, args parcel) error {
	err := w.sink.tx.outcome(ctx, first(ctx.Err(), w.exec(ctx, args)))
	width := len(w.slots)
	switch {
	case !isRowFault(err):
		return err
	case len(args) == width:
		row := make([]engine.Value, width)
		for i, arg := range args {
			row[i], _ = engine.ValueOf(arg.Value) // It came from a Value.
		}
		return engine.NewRowError(w.table.Key, w.columns, row, "", err)
	case w.sink.tx.usable() != nil:
		return &engine.RowError{Err: err}
	}
	for ; len(args) > 0; args = args[width:] {
		if err := w.writeRows(ctx, args[:width]); err != nil {
			return err
		}
	}
	return &engine.RowError{Err: err}
}

func (w *writer) exec(ctx context.Context, args parcel) error {
	for i := range args {
		args[i].Ordinal = i + 1
	}
	return w.sink.raw.with(func(conn driverConn) (err error) {
		rows := len(args) / len(w.slots)
		statement, ok := w.prepared[rows]
		if !ok {
			if statement, err = conn.PrepareContext(ctx, w.sql(rows)); err != nil {
				return err
			}
			w.prepared[rows] = statement
		}
		execer, ok := statement.(driver.StmtExecContext)
		if !ok {
			return errDriver
		}
		// The statement is brief, and the driver would start a goroutine to watch a context that can end.
		result, err := execer.ExecContext(context.Background(), args)
		if err != nil {
			return err
		}
		changed, err := result.RowsAffected()
		w.changed += changed
		return err
	})
}

func (w *writer) close() {
	// Closing only repeats the error of a statement's last run.
	_ = w.sink.raw.with(func(driverConn) error {
		for _, statement := range w.prepared {
			_ = statement.Close()
		}
		return nil
	})
}

// valueLists is the text of VALUES for some rows.
func valueLists(width, rows int) string {
	row := "(?" + strings.Repeat(", ?", width-1) + ")"
	return row + strings.Repeat(", "+row, rows-1)
}

func columnList(columns []engine.Column) string { return sqltext.Idents(engine.Names(columns)) }
