package sqlite_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/sqlite"
)

// db is a file of one test.
type db struct {
	*sqlite.Engine
	t    *testing.T
	path string
}

type fullTx interface {
	engine.SinkTx
	engine.Merger
	engine.Builder
}

func newDB(t *testing.T, script string) db {
	t.Helper()
	path := filepath.Join(t.TempDir(), "test.db")
	e, err := sqlite.Create(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	d := db{e, t, path}
	if script != "" {
		d.exec(script)
	}
	return d
}

func (d db) exec(script string) {
	d.t.Helper()
	require.NoError(d.t, engine.Transact(d.t.Context(), d, engine.Autocommit, func(tx engine.Tx) error {
		_, err := tx.Exec(d.t.Context(), script)
		return err
	}))
}

func (d db) reader() engine.Tx {
	d.t.Helper()
	tx, err := d.Begin(d.t.Context(), engine.Read)
	require.NoError(d.t, err)
	d.t.Cleanup(tx.Rollback)
	return tx
}

// show spells a row so that every class and byte can be told.
func show(row []engine.Value) string {
	parts := make([]string, len(row))
	for i, v := range row {
		switch parts[i] = v.String(); v.Class() {
		case engine.Text:
			parts[i] = "'" + parts[i] + "'"
		case engine.Float:
			parts[i] += "f"
		default:
		}
	}
	return strings.Join(parts, " ")
}

func (d db) query(sql string, args ...any) (rows []string) {
	d.t.Helper()
	tx := d.reader()
	defer tx.Rollback()
	require.NoError(d.t, tx.Query(d.t.Context(), func(row []engine.Value) error {
		rows = append(rows, show(row))
		return nil
	}, sql, args...))
	return rows
}

func drain(ctx context.Context, feed engine.Feed) (rows []string, err error) {
	err = feed.Rows(ctx, func(batch *engine.Rows) error {
		for row := range batch.All() {
			rows = append(rows, show(row))
		}
		return nil
	})
	return rows, err
}

func (d db) read(table string, sel engine.Selection) []string {
	d.t.Helper()
	tx := d.reader()
	defer tx.Rollback()
	rows, err := drain(d.t.Context(), tx.Read(d.table(table), sel))
	require.NoError(d.t, err)
	return rows
}

func (d db) table(name string) *engine.Table {
	d.t.Helper()
	table, err := d.Describe(d.t.Context(), name)
	require.NoError(d.t, err)
	return table
}

func (d db) design(table *engine.Table) *engine.Table {
	d.t.Helper()
	design, _, err := d.Design(table)
	require.NoError(d.t, err)
	return design
}

func (d db) write(work func(fullTx) error) error {
	tx, err := d.BeginWrite(d.t.Context(), engine.WriteLazily)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := work(tx.(fullTx)); err != nil {
		return err
	}
	return tx.Commit(d.t.Context())
}

func (d db) insert(table *engine.Table, rows engine.Feed) error {
	return d.write(func(tx fullTx) error { return second(tx.Insert(d.t.Context(), table, rows)) })
}

func (d db) merge(table *engine.Table, keys, rows engine.Feed) error {
	return d.write(func(tx fullTx) error {
		return second(tx.Merge(d.t.Context(), table, engine.Change{Keys: &keys, Rows: rows}))
	})
}

// build makes a table as a load does, and returns what was left out.
func (d db) build(design *engine.Table, rows engine.Feed) (omitted []string) {
	d.t.Helper()
	ctx := d.t.Context()
	require.NoError(d.t, d.write(func(tx fullTx) (err error) {
		omitted, err = tx.Create(ctx, design)
		require.NoError(d.t, err)
		require.NoError(d.t, second(tx.Insert(ctx, design, rows)))
		for _, index := range design.Indexes {
			more, err := tx.CreateIndex(ctx, design, index)
			require.NoError(d.t, err)
			omitted = append(omitted, more...)
		}
		require.NoError(d.t, tx.Analyze(ctx, design))
		return tx.SetSequences(ctx, design)
	}))
	return omitted
}

func second[T any](_ T, err error) error { return err }

// feed makes rows of the given width, as if from SQLite.
func feed(width int, values ...any) engine.Feed {
	return engine.Feed{Dialect: engine.SQLite, Rows: func(_ context.Context, yield func(*engine.Rows) error) error {
		rows := engine.NewRows(width)
		for _, v := range values {
			value, err := engine.ValueOf(v)
			if err != nil {
				return err
			}
			rows.Append(value)
		}
		if rows.Len() == 0 {
			return nil
		}
		return yield(rows)
	}}
}

func fromPostgres(rows engine.Feed, columns ...engine.Column) engine.Feed {
	rows.Dialect, rows.Columns = engine.Postgres, columns
	return rows
}

func series(n int) string {
	return fmt.Sprintf("(WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT n FROM s)", n)
}
