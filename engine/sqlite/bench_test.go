package sqlite_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/sqlite"
)

// BenchmarkInsert takes one row of an orders table from PostgreSQL as its unit.
func BenchmarkInsert(b *testing.B) {
	ctx, text := b.Context(), engine.TextValue[string]
	e, err := sqlite.Create(filepath.Join(b.TempDir(), "orders.db"))
	require.NoError(b, err)
	defer e.Close()
	table := &engine.Table{
		Name: engine.Name{Name: "orders"}, Dialect: engine.Postgres, Key: engine.Key{"id"},
		Indexes: []engine.Index{{Primary: true, Unique: true, Parts: []engine.IndexPart{{Column: "id"}}}},
		Columns: []engine.Column{
			{Name: "id", Kind: engine.KindInteger}, {Name: "customer", Kind: engine.KindInteger, NotNull: true}, {Name: "status"},
			{Name: "amount", Kind: engine.KindDecimal, Precision: 12, Scale: 2}, {Name: "ratio", Kind: engine.KindFloat},
			{Name: "placed_at"}, {Name: "ship_on"}, {Name: "ref"}, {Name: "paid", Kind: engine.KindBoolean}, {Name: "note"},
		},
	}
	rest := []engine.Value{
		engine.IntValue(654321), text("shipped"), text("54321.25"), engine.FloatValue(0.123), text("2024-01-02 03:04:05.678901+00:00"),
		text("2024-01-02"), text("c4ca4238-a0b9-2382-0dcc-509a6f75849b"), engine.BoolValue(true), text("8f14e45fceea167a5a36dedd4bea25438f14e45fceea"),
	}
	orders := engine.Feed{Dialect: engine.Postgres, Columns: table.Columns, Rows: func(_ context.Context, yield func(*engine.Rows) error) error {
		rows := engine.NewRows(len(table.Columns))
		for id := range b.N {
			rows.Append(engine.IntValue(int64(id)))
			if rows.Append(rest...); rows.Full() || id == b.N-1 {
				if err := yield(rows); err != nil {
					return err
				}
				rows.Reset()
			}
		}
		return nil
	}}
	design, _, err := e.Design(table)
	require.NoError(b, err)
	tx, err := e.BeginWrite(ctx, engine.Write)
	require.NoError(b, err)
	defer tx.Rollback()
	require.NoError(b, second(tx.(fullTx).Create(ctx, design)))
	b.ResetTimer()
	require.NoError(b, second(tx.(fullTx).Insert(ctx, design, orders)))
	require.NoError(b, tx.Commit(ctx))
}
