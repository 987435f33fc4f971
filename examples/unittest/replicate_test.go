package unittest

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/examples/internal/shop"
	"github.com/tablerelay/tablerelay/replication"
)

func TestOnlyLargeOrdersArrive(t *testing.T) {
	db, remove := shop.TempDB()
	defer remove()
	shop.Exec(db, shop.Orders)

	// The sink keeps rows in memory. Its first write fails as a dropped connection would.
	sink := &enginetest.Recorder{Before: enginetest.FailNth(enginetest.OpUpsert, 1, engine.Passing(io.EOF))}
	r, err := replication.New(sqlite.New(db), sink, replication.Config{PerTable: replication.PerTable{
		"orders": {Rules: replication.Rules{Only: []string{"id", "amount"}, Where: engine.Condition{SQL: "amount >= 20"}}},
	}})
	require.NoError(t, err)

	// Once returns when all that was committed is in the sink.
	require.NoError(t, r.Once(t.Context()))
	require.Equal(t, [][]any{{int64(2), int64(20)}, {int64(3), int64(30)}}, sink.Rows("orders"))
	require.Len(t, sink.Calls(enginetest.OpUpsert), 2, "the failed write was tried again")

	shop.Exec(db, `UPDATE orders SET amount = 5 WHERE id = 2`)
	require.NoError(t, r.Once(t.Context()))
	require.Equal(t, [][]any{{int64(3), int64(30)}}, sink.Rows("orders"))
}
