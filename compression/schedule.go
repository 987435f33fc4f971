package compression

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tablerelay/tablerelay/internal/retry"
)

// Schedule says when runs are due. The schedules of the common cron libraries satisfy it.
type Schedule interface {
	// Next returns the first time after the given one, or the zero time if there is none.
	Next(time.Time) time.Time
}

// Scheduler compresses on a schedule.
type Scheduler struct {
	Schedule Schedule
	// Compress does one run. It is usually the Run method of a Compressor.
	Compress func(context.Context) (Report, error)
	// Ready, if set, is called when a run is due, and returns once it may start: when the nightly loads have ended,
	// say. If it fails, that run is left out.
	Ready func(context.Context) error
	// Done, if set, is told how each run ended, and the schedule goes on after a failure. Without it the first
	// failure ends the schedule, so that none goes unseen.
	Done func(Report, error)
}

// Run follows the schedule until that or the context ends. Times that pass during a run are skipped.
func (s Scheduler) Run(ctx context.Context) error {
	switch {
	case s.Schedule == nil:
		return errors.New("compression: Scheduler.Schedule is required")
	case s.Compress == nil:
		return errors.New("compression: Scheduler.Compress is required")
	}
	for due := s.Schedule.Next(time.Now()); !due.IsZero(); due = s.Schedule.Next(time.Now()) {
		if err := waitUntil(ctx, due); err != nil {
			return err
		}
		report, err := s.once(ctx)
		switch {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case s.Done != nil:
			s.Done(report, err)
		case err != nil:
			return err
		}
	}
	return nil
}

func (s Scheduler) once(ctx context.Context) (Report, error) {
	if s.Ready != nil {
		if err := s.Ready(ctx); err != nil {
			return Report{}, fmt.Errorf("wait for the signal to compress: %w", err)
		}
	}
	return s.Compress(ctx)
}

// waitUntil looks at the wall clock every minute: over months it is reset, and timers stop while a machine sleeps.
func waitUntil(ctx context.Context, due time.Time) error {
	for due = due.Round(0); time.Now().Before(due); {
		if err := retry.Sleep(ctx, min(time.Until(due), time.Minute)); err != nil {
			return err
		}
	}
	return ctx.Err()
}
