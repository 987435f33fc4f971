package retry_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
)

// These tests run on synctest's clock, so none of them really waits.

func TestDoRepeatsOnlyPassingFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, last := range []error{nil, io.ErrShortWrite} {
			results, calls := []error{engine.Passing(io.EOF), engine.Passing(io.EOF), last}, 0
			err := retry.Do(t.Context(), time.Minute, func() error {
				calls++
				return results[calls-1]
			})
			assert.Equal(t, last, err)
			assert.Equal(t, 3, calls)
		}
	})
}

func TestPatienceCountsFromTheFirstFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		firstFault := time.Now().Add(time.Hour)
		err := retry.Do(t.Context(), time.Minute, func() error {
			time.Sleep(time.Until(firstFault))
			return engine.Passing(io.EOF)
		})
		require.ErrorIs(t, err, io.EOF)
		assert.WithinRange(t, time.Now(), firstFault.Add(time.Minute), firstFault.Add(65*time.Second))
	})
}

func TestDoEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		require.ErrorIs(t, retry.Do(ctx, time.Hour, func() error { return engine.Passing(io.EOF) }), context.DeadlineExceeded)
		assert.Equal(t, time.Minute, time.Since(start))
		assert.Error(t, retry.Sleep(ctx, 0))
	})
}

func TestBackoffDoublesUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var backoff retry.Backoff
		for n := range 20 {
			start, most := time.Now(), min(20*time.Millisecond<<n, 5*time.Second)
			require.NoError(t, backoff.Wait(t.Context()))
			assert.WithinRange(t, time.Now(), start.Add(most/2), start.Add(most))
		}
	})
}
