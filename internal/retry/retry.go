// Package retry repeats work that met a passing fault.
package retry

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	firstPause   = 20 * time.Millisecond
	longestPause = 5 * time.Second
)

// Backoff gives growing pauses. The zero value starts afresh.
type Backoff struct{ pause time.Duration }

// Wait pauses for about twice as long as the last time. Jitter keeps workers that failed together apart.
func (b *Backoff) Wait(ctx context.Context) error {
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	return Sleep(ctx, b.pause/2+rand.N(b.pause/2))
}

// Sleep waits for the duration, or returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
		return ctx.Err()
	}
}

// Do runs work until it succeeds, fails for good, or has met nothing but passing faults for as long as patience.
func Do(ctx context.Context, patience time.Duration, work func() error) error {
	var backoff Backoff
	var firstFault time.Time
	for {
		err := work()
		if !engine.IsPassing(err) {
			return err
		}
		if firstFault.IsZero() {
			firstFault = time.Now()
		}
		if time.Since(firstFault) >= patience {
			return err
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}
