package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
)

const (
	pollEvery    = 20 * time.Millisecond
	stepEvery    = time.Second // even with no entries, so that a handler notices what leaves none
	reclaimEvery = 250 * time.Millisecond
	standbyEvery = 250 * time.Millisecond

	// A poll that has become slow takes no more than a fifth of the time.
	pollRest = 4

	// Bounds on a pause in reading, for emptying that is overdue.
	shortestYield = 100 * time.Millisecond
	longestYield  = 5 * time.Second

	// How long a step whose context has ended may take to record what its handler did.
	windUpTime = 5 * time.Second
)

// Queue is what a Processor works: a Consumer, or a struct that embeds one.
type Queue interface {
	Subscription() Consumer
}

// Handler takes whole batches. Its panic counts as an error.
//
// A handler that also has the method Session() Handler is asked for a session at the start of each Run, and that is
// used in its place; so a plain value can keep a cache. A session that has panicked is replaced.
type Handler interface {
	Handle(ctx context.Context, batch *Batch) error
}

// HandlerFunc makes a function a Handler.
type HandlerFunc func(ctx context.Context, batch *Batch) error

// Handle calls f.
func (f HandlerFunc) Handle(ctx context.Context, batch *Batch) error { return f(ctx, batch) }

// Processor hands the batches of one consumer to a handler, and reclaims the space of what is done.
type Processor struct {
	Queue   Queue
	Handler Handler
	// Delay is the least time from the end of one step to the start of the next.
	Delay time.Duration
	// Logger is told of failures that Run retries. The default is slog.Default().
	Logger *slog.Logger
}

func (p Processor) validate() error {
	switch {
	case p.Queue == nil || p.Queue.Subscription().Buffer.DB == nil:
		return errors.New("queue.Processor needs a Queue with a DB")
	case p.Handler == nil:
		return errors.New("queue.Processor needs a Handler")
	case p.Delay < 0:
		return errors.New("queue.Processor has a negative Delay")
	}
	return nil
}

// Step handles one batch. If the handler called Done, it confirms that and reclaims. It takes no lock.
func (p Processor) Step(ctx context.Context) error {
	if err := p.validate(); err != nil {
		return err
	}
	w := worker{Processor: p, consumer: p.Queue.Subscription()}
	err := w.step(ctx)
	return errors.Join(err, w.reclaimFault)
}

// Run steps whenever there are entries, and at least once a second, until the context ends, and returns its error.
// Only one Run works a consumer at a time; another waits as a standby, and takes over.
//
// Failures are logged and retried with backoff, except those that Run returns: ErrRestored,
// engine.ErrNewerFormat and any marked by Fatal.
func (p Processor) Run(ctx context.Context) error {
	if err := p.validate(); err != nil {
		return err
	}
	p.Logger = cmp.Or(p.Logger, slog.Default())
	w := worker{Processor: p, consumer: p.Queue.Subscription(), running: true}
	var backoff retry.Backoff
	for {
		err := w.lead(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case isFatal(err):
			return err
		case errors.Is(err, engine.ErrLocked):
			backoff = retry.Backoff{}
			err = retry.Sleep(ctx, standbyEvery)
		default:
			w.warn(ctx, "the processor does not hold its lock, and will try again", err)
			err = backoff.Wait(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// worker is a Processor with what it remembers from step to step.
type worker struct {
	Processor
	consumer Consumer
	running  bool
	session  Handler // nil until the first batch, and after a panic

	seen Position // the last batch or poll

	// The delay that the handler asked for, and how to ask again.
	delay     time.Duration
	readDelay func(ctx context.Context) (time.Duration, error)

	reclaimed    Reclaimed
	reclaimFault error
	reclaimedAt  time.Time
	yieldedAt    time.Time
}

// lead works the consumer for as long as it holds the lock.
func (w *worker) lead(ctx context.Context) error {
	b := w.consumer.Buffer
	held, release, err := b.DB.TryLock(ctx, "queue/"+b.Name+"/"+w.consumer.Name)
	if err != nil {
		return err
	}
	defer release()
	var backoff retry.Backoff
	for held.Err() == nil {
		started := time.Now()
		switch err := w.step(held); {
		case held.Err() != nil, errors.Is(err, errStale) && !isFatal(err):
		case isFatal(err):
			return err
		case err != nil:
			w.warn(held, "a batch failed, and will be tried again", err)
			ended := time.Now()
			if backoff.Wait(held) == nil {
				w.rest(held, ended)
			}
		default:
			backoff = retry.Backoff{}
			w.await(held, started)
		}
	}
	return context.Cause(held)
}

func (w *worker) step(ctx context.Context) error {
	batch, err := w.consumer.Begin(ctx)
	if err != nil {
		return err
	}
	w.seen = batch.Position
	err = w.handle(ctx, batch)
	w.delay, w.readDelay, w.consumer.Buffer.Emptying = batch.delay, batch.readDelay, batch.Consumer.Buffer.Emptying

	windUp, cancel := outlast(ctx, windUpTime)
	defer cancel()
	if batch.done {
		err = errors.Join(err, w.consumer.Confirm(windUp, batch.oldest, batch.newest))
	}
	started := time.Now()
	if ctx.Err() == nil && w.reclaimDue(batch.done || batch.confirmed) {
		w.reclaim(ctx)
	}
	if batch.finish != nil {
		err = errors.Join(err, batch.finish(windUp, time.Since(started), err))
	}
	return err
}

func (w *worker) handle(ctx context.Context, batch *Batch) error {
	defer batch.Close()
	err := recovering(func() error {
		if w.session == nil {
			w.session = w.newSession()
		}
		return w.session.Handle(ctx, batch)
	})
	if errors.Is(err, errPanicked) {
		w.session = nil // what it remembers may be half changed
	}
	return err
}

func (w *worker) newSession() Handler {
	if h, ok := w.Handler.(interface{ Session() Handler }); ok && w.running {
		return h.Session()
	}
	return w.Handler
}

// outlast returns a context that ends a while after its parent.
func outlast(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		_ = retry.Sleep(ctx, grace) // cut short only when there is nothing left to cancel
		cancel()
	})
	return ctx, func() { stop(); cancel() }
}

func (w *worker) reclaimDue(confirmed bool) bool {
	if !w.running {
		return confirmed
	}
	since := time.Since(w.reclaimedAt)
	return w.reclaimed.More || since >= stepEvery || confirmed && since >= reclaimEvery
}

// reclaim never fails a Run: entries that stay too long are no reason to stop delivering them.
func (w *worker) reclaim(ctx context.Context) {
	previous := w.reclaimFault
	w.reclaimed, w.reclaimFault = w.consumer.Buffer.Reclaim(ctx)
	w.reclaimedAt = time.Now()
	if w.running && w.reclaimFault != nil && ctx.Err() == nil && fmt.Sprint(previous) != w.reclaimFault.Error() {
		w.warn(ctx, "emptying failed, and will be tried again", w.reclaimFault)
	}
}

// await returns when the next step is due. A poll that fails makes it due, since the step will meet the same fault.
func (w *worker) await(ctx context.Context, started time.Time) {
	ended := time.Now()
	w.yield(ctx, ended.Sub(started))
	w.rest(ctx, ended)
	for pause := pollEvery - time.Since(started); retry.Sleep(ctx, pause) == nil; {
		polled := time.Now()
		if polled.Sub(ended) >= stepEvery || w.reclaimed.More {
			return
		}
		now, lanes, err := w.consumer.Buffer.Poll(ctx, w.seen)
		if err != nil || len(lanes) > 0 {
			return
		}
		w.seen, pause = now, min(max(pollEvery, pollRest*time.Since(polled)), stepEvery)
	}
}

// rest waits out the delay, and goes on emptying meanwhile.
func (w *worker) rest(ctx context.Context, ended time.Time) {
	left := func() time.Duration { return max(w.Delay, w.delay) - time.Since(ended) }
	for left() > stepEvery && retry.Sleep(ctx, stepEvery) == nil {
		w.reclaim(ctx)
		if w.readDelay == nil {
			continue
		}
		if delay, err := w.readDelay(ctx); err == nil {
			w.delay = delay
		}
	}
	_ = retry.Sleep(ctx, left()) // the caller looks at the context
}

// yield stops reading while emptying is overdue, for about as long as another consumer's batch may last. Every
// processor of the buffer does the same, so the last to stop finds the lock free. The lock may also be a dump's,
// which no pause frees; so most of the time is still spent working.
func (w *worker) yield(ctx context.Context, stepTime time.Duration) {
	pause := min(max(shortestYield, 2*stepTime), longestYield)
	if !w.reclaimed.Overdue || time.Since(w.yieldedAt) < max(stepEvery, 2*pause) {
		return
	}
	for end := time.Now().Add(pause); w.reclaimed.Overdue && time.Now().Before(end); {
		if retry.Sleep(ctx, pause/5) != nil {
			return
		}
		w.reclaim(ctx)
	}
	w.yieldedAt = time.Now()
}

func (w *worker) warn(ctx context.Context, message string, err error) {
	w.Logger.WarnContext(ctx, message, "buffer", w.consumer.Buffer.Name, "consumer", w.consumer.Name, "error", err)
}
