package compression_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/compression"
)

type hourly struct{ until time.Time }

func (h hourly) Next(after time.Time) time.Time {
	if next := after.Truncate(time.Hour).Add(time.Hour); !next.After(h.until) {
		return next
	}
	return time.Time{}
}

func TestSchedulerWaitsForTheTimeAndTheSignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var starts []time.Duration
		var outcomes []error
		s := compression.Scheduler{
			Schedule: hourly{start.Add(4 * time.Hour)},
			Ready: func(context.Context) error {
				time.Sleep(90 * time.Minute)
				return nil
			},
			Compress: func(context.Context) (compression.Report, error) {
				starts = append(starts, time.Since(start))
				return compression.Report{}, errCrash
			},
			Done: func(_ compression.Report, err error) { outcomes = append(outcomes, err) },
		}
		require.NoError(t, s.Run(t.Context()))
		assert.Equal(t, []time.Duration{150 * time.Minute, 270 * time.Minute}, starts)
		assert.Equal(t, []error{errCrash, errCrash}, outcomes)

		s.Schedule, s.Done = hourly{start.Add(99 * time.Hour)}, nil
		require.ErrorIs(t, s.Run(t.Context()), errCrash, "a failure that nobody is told of ends the schedule")

		s.Ready = func(context.Context) error { return context.Canceled }
		require.ErrorContains(t, s.Run(t.Context()), "wait for the signal")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.ErrorIs(t, s.Run(ctx), context.DeadlineExceeded)
		assert.Len(t, starts, 3)
	})
}
