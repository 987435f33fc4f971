package queue_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/queue"
)

// mending is a handler whose first session always panics, in the middle of a query.
type mending struct {
	collector
	opened int
}

func (s *mending) Session() queue.Handler {
	if s.opened++; s.opened > 1 {
		return &s.collector
	}
	return queue.HandlerFunc(func(ctx context.Context, batch *queue.Batch) error {
		return batch.Query(ctx, func([]engine.Value) error { panic("the handler is broken") }, batch.Entries(batch.Confirmed, "1", "n"))
	})
}

func TestPanicOfABatchHandlerIsAFailure(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		c := registered(t, captured(t, db), "reader")
		db.Exec(t, insertSQL(1, 1, 3))
		require.ErrorContains(t, step(t, c, new(mending).Session()), "panicked: the handler is broken")

		handler := new(mending)
		start(t, queue.Processor{Queue: c, Handler: handler})
		require.Eventually(t, func() bool { return len(handler.got()) > 0 }, patience, glance)
		require.Equal(t, upTo(1, 3), handler.got())
	})
}
