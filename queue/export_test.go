package queue

import (
	"context"
	"time"
)

// SpanSample is the size from which a batch counts as large.
const SpanSample = postgresSpanSample

// LanesSQL is the query of Poll and Batch.Lanes.
func (b Buffer) LanesSQL(since, until Position) string { return b.lanesSQL(since, until) }

// AddToLog logs a run at a time of the test's choosing.
func (s Subscriber) AddToLog(ctx context.Context, done Totals, from, to time.Time, failure error) error {
	return s.log(ctx, done, from, to, failure)
}
