package replication

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/queue"
)

const (
	// confirmInterval spaces the writes that tell the source how far we are, which only serve to reclaim space.
	confirmInterval = 250 * time.Millisecond
	// idleMoveInterval is how often a target stores a position just to get past entries for other tables.
	idleMoveInterval = time.Second
	// sweepShare: looking at the fingerprints of unchanged tables takes at most one part in so many of the time.
	sweepShare = 200
	// mostAttempts hands a batch that keeps being overtaken back to the caller's backoff.
	mostAttempts = 8
)

// Applier is the queue.Handler of a change log. It applies one source snapshot in one target transaction, to all
// tables that a Loader has made ready under the log's consumer. Its positions are in the target, and commit with the
// rows; so two Appliers at once waste work, but do no harm.
//
// A table that fails stays behind, with its changes kept, and the others go on. Handle then returns a *TableError
// for it, once, marked by queue.Fatal.
type Applier struct {
	Source engine.Source
	Sink   engine.Sink
	// PerTable supplies the Go functions of the rules. The other rules are stored with each table.
	PerTable PerTable
	Logger   *slog.Logger
}

// Handle applies a batch.
func (a Applier) Handle(ctx context.Context, batch *queue.Batch) error {
	return a.Session().Handle(ctx, batch)
}

// Session returns a handler that keeps the target's state in memory between batches, for one goroutine at a time.
func (a Applier) Session() queue.Handler { return a.session() }

func (a Applier) session() *session {
	a.Sink, a.Logger = withTransactions(a.Sink), orSilent(a.Logger)
	return &session{Applier: a}
}

type session struct {
	Applier
	*store
	state *state

	readAt, sweepAt, movedAt, confirmedAt time.Time
	confirmed                             [2]queue.Position
	// committing is how long the last commit took. A batch cannot store its own, so the next one does.
	committing time.Duration
	// pace, if set, is where it tells a Replicator how far it has come.
	pace *atomic.Pointer[pace]
}

// distrust makes the next batch read the state again, and look at every table's fingerprint.
func (s *session) distrust() { s.readAt, s.sweepAt = time.Time{}, time.Time{} }

func (s *session) refresh(ctx context.Context) error {
	st, err := s.read(ctx, s.state)
	if err == nil {
		s.state, s.readAt = st, time.Now()
	}
	return err
}

// Handle applies the batch, or a later one in its place.
func (s *session) Handle(ctx context.Context, first *queue.Batch) (err error) {
	batch := first
	defer func() {
		if batch != nil {
			batch.Close() // after a panic, which the processor outlives
		}
	}()
	if s.store == nil {
		first.Close() // identifying the source takes a connection of its own
		batch = nil
		if s.store, err = openStore(ctx, s.Source, s.Sink, first.Consumer.Name); err != nil {
			return err
		}
	}

	var failures []error
	var backoff retry.Backoff
	for attempts := 0; ; batch = nil {
		if batch == nil {
			if batch, err = first.Consumer.Begin(ctx); err != nil {
				return explainRestored(err)
			}
		}
		a := &attempt{session: s, batch: batch, countedTo: time.Now()}
		err := a.run(ctx)
		batch.Close()
		failures = append(failures, a.failures...)
		if err == nil {
			s.confirm(first, batch.Confirmed, a.idle)
			if len(failures) > 0 {
				return queue.Fatal(errors.Join(failures...))
			}
			return nil
		}

		s.readAt = time.Time{}
		if errors.Is(err, errProgress) {
			continue
		}
		overtaken := errors.Is(err, errOvertaken) || errors.Is(err, engine.ErrRewritten) || errors.Is(err, queue.ErrGone)
		if attempts++; overtaken && attempts < mostAttempts {
			if attempts == 1 || backoff.Wait(ctx) == nil {
				continue
			}
		}
		if overtaken {
			err = engine.Passing(err)
		}
		if len(failures) > 0 {
			s.Logger.Warn("the batch will be tried again", "error", err)
			return queue.Fatal(errors.Join(failures...))
		}
		if engine.IsPassing(err) {
			// Whichever table met it, the fault is the whole batch's, and no table has failed.
			return fmt.Errorf("apply a batch: %w", err)
		}
		return err
	}
}

// confirm tells the source the oldest position that any table needs. One that is behind kept has lost its changes
// already, and needs none.
func (s *session) confirm(batch *queue.Batch, kept queue.Position, idle bool) {
	h := &s.state.head
	oldest, moving := h.Position, h.Position
	for _, r := range s.state.own {
		if !r.active() || r.Position.IsZero() || r.Position.Before(kept) {
			continue
		}
		if r.Position.Before(oldest) {
			oldest = r.Position
		}
		if r.Position.Before(moving) && !r.Suspended && !r.Failed {
			moving = r.Position
		}
	}
	if s.pace != nil {
		s.pace.Store(&pace{batch.Consumer.Name, moving})
	}
	if now := [2]queue.Position{oldest, h.Newest}; now != s.confirmed && (idle || time.Since(s.confirmedAt) >= confirmInterval) {
		batch.Done(oldest, h.Newest)
		s.confirmed, s.confirmedAt = now, time.Now()
	}
}
