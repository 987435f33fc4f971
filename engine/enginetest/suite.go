package enginetest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

// patience is how long the suites retry passing faults where their own goroutines contend.
const patience = time.Minute

// row is values as engine.ValueOf takes them.
type row = []any

// check is one test of a suite.
type check[Fixture any] struct {
	name string
	run  func(Fixture)
}

func runChecks[Fixture any](t *testing.T, open func(*testing.T) Fixture, checks []check[Fixture]) {
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) { c.run(open(t)) })
	}
}

func batch(t *testing.T, rows ...row) *engine.Rows {
	b := engine.NewRows(len(rows[0]))
	for _, r := range rows {
		b.Append(values(t, r...)...)
	}
	return b
}

func values(t *testing.T, plain ...any) []engine.Value {
	converted := make([]engine.Value, len(plain))
	for i, v := range plain {
		var err error
		converted[i], err = engine.ValueOf(v)
		require.NoError(t, err)
	}
	return converted
}

// scribble spoils a batch, as its owner may once a call has returned.
func scribble(rows *engine.Rows) {
	for r := range rows.All() {
		for i := range r {
			clear(r[i].Bytes())
			r[i] = engine.Value{}
		}
	}
}

// feed gives each row in a batch of its own, and spoils it afterwards.
func feed(t *testing.T, columns []engine.Column, rows ...row) engine.Feed {
	return engine.Feed{
		Dialect: engine.SQLite,
		Columns: columns,
		Rows: func(_ context.Context, yield func(*engine.Rows) error) error {
			for _, r := range rows {
				b := batch(t, r)
				if err := yield(b); err != nil {
					return err
				}
				scribble(b)
			}
			return nil
		},
	}
}

// requireRows compares without regard to order, and lets want spell an int64 as an int.
func requireRows(t *testing.T, got [][]any, want ...row) {
	t.Helper()
	exact := make([][]any, len(want))
	for i, r := range want {
		exact[i] = plainRow(values(t, r...))
	}
	require.ElementsMatch(t, exact, got)
}

func query(t *testing.T, tx engine.Tx, sql string, args ...any) [][]any {
	t.Helper()
	var rows [][]any
	require.NoError(t, tx.Query(t.Context(), func(r []engine.Value) error {
		rows = append(rows, plainRow(r))
		return nil
	}, sql, args...))
	return rows
}

func queryAlone(t *testing.T, db engine.DB, sql string) (rows [][]any) {
	t.Helper()
	require.NoError(t, engine.Transact(t.Context(), db, engine.Read, func(tx engine.Tx) error {
		rows = query(t, tx, sql)
		return nil
	}))
	return rows
}

func execAlone(ctx context.Context, db engine.DB, sql string) error {
	return engine.Transact(ctx, db, engine.Write, func(tx engine.Tx) error {
		_, err := tx.Exec(ctx, sql)
		return err
	})
}

// defaultName is where a table goes that is created with a bare name.
func defaultName(database any, name string) engine.Name {
	if db, ok := database.(engine.DB); ok && db.Dialect() == engine.Postgres {
		return engine.Name{Schema: "public", Name: name}
	}
	return engine.Name{Name: name}
}
