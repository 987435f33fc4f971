package enginetest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
)

func orders() *engine.Table {
	return &engine.Table{Name: engine.Name{Name: "orders"}, Columns: []engine.Column{{Name: "id"}}, Key: engine.Key{"id"}}
}

func ids(ids ...int64) *engine.Rows {
	rows := engine.NewRows(1)
	for _, id := range ids {
		rows.Append(engine.IntValue(id))
	}
	return rows
}

func ExampleRecorder() {
	ctx := context.Background()
	sink := &enginetest.Recorder{Before: enginetest.FailNth(enginetest.OpUpsert, 1, errors.New("disk full"))}

	go func() { // stands for the code under test
		for sink.Upsert(ctx, orders(), ids(10, 9)) != nil {
			continue
		}
	}()

	_, err := sink.Wait(ctx, func(call enginetest.Call) bool { return call.Err == nil })
	fmt.Println(sink.Rows("orders"), err)
	for _, call := range sink.Calls(enginetest.OpUpsert) {
		fmt.Println(call.Op, call.Table, call.Rows, call.Err)
	}
	// Output:
	// [[9] [10]] <nil>
	// Upsert orders [[10] [9]] disk full
	// Upsert orders [[10] [9]] <nil>
}

func TestRecorderConforms(t *testing.T) {
	enginetest.TestSink(t, enginetest.SinkHarness{
		New: func(*testing.T) engine.Sink { return &enginetest.Recorder{} },
		Rows: func(_ *testing.T, sink engine.Sink, table *engine.Table) [][]any {
			return sink.(*enginetest.Recorder).Rows(table.Name.String())
		},
	})
}

func TestRecorderFailsBeforeOrAfterTheWork(t *testing.T) {
	ctx, early, late := t.Context(), errors.New("early"), errors.New("late")
	sink := &enginetest.Recorder{
		Before: enginetest.FailNth(enginetest.OpUpsert, 1, early),
		After:  enginetest.FailNth(enginetest.OpUpsert, 1, late),
	}
	require.NoError(t, sink.Truncate(ctx, orders()))
	require.ErrorIs(t, sink.Upsert(ctx, orders(), ids(1)), early)
	require.ErrorIs(t, sink.Upsert(ctx, orders(), ids(2)), late)
	require.NoError(t, sink.Upsert(ctx, orders(), ids(3)))

	assert.Equal(t, [][]any{{int64(2)}, {int64(3)}}, sink.Rows("orders"))
	assert.Equal(t, []string{"orders"}, sink.Tables())
	assert.Len(t, sink.Calls(enginetest.AnyOp), 4)
}

func TestRecorderWaits(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	sink := &enginetest.Recorder{}
	// Each look makes one more call, which has ended before the waiting starts and must still wake it.
	require.NoError(t, sink.WaitUntil(ctx, func() bool {
		n := len(sink.Rows("orders"))
		require.NoError(t, sink.Upsert(ctx, orders(), ids(int64(n))))
		return n == 3
	}))

	cancel()
	_, err := sink.Wait(ctx, func(call enginetest.Call) bool { return call.Op == enginetest.OpDelete })
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, sink.Truncate(ctx, orders()), context.Canceled)
	assert.Len(t, sink.Rows("orders"), 4)
}

func TestRecorderRefusesAKeyThatItIsNotGiven(t *testing.T) {
	table := orders()
	table.Columns = []engine.Column{{Name: "id", Generated: "n + 1"}, {Name: "n"}}
	require.ErrorContains(t, new(enginetest.Recorder).Upsert(t.Context(), table, ids(1)), "column id")
}
