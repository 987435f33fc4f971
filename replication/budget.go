package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/tablerelay/tablerelay/engine"
)

// Limits bound what loading may take from a source.
type Limits struct {
	// Workers is the number of chunks, plans and indexes worked on at once. The default is 4 to 8, by the processors.
	Workers int
	// RowsPerSecond and BytesPerSecond limit reading; 0 is no limit. Rows must be decoded to be counted, so a limit
	// on bytes is the cheaper one.
	RowsPerSecond  int
	BytesPerSecond int
	// Throttle is called before each chunk is read, with no lock held. It may block while the source is busy.
	Throttle func(ctx context.Context) error
}

// Budget shares Limits among Loaders, and hands out its workers in order of priority.
type Budget struct {
	rows, bytes *rate.Limiter
	throttle    func(ctx context.Context) error
	turn        *semaphore.Weighted // see loadRun.takeTurn

	mu       sync.Mutex
	workers  int
	running  int
	scanning int
	seats    []*seat
	// deciding counts the seats that are between two waves. Nothing starts until they have queued their next, so
	// that a table does not lose its turn in the gap.
	deciding int
}

// NewBudget makes a Budget.
func NewBudget(limits Limits) (*Budget, error) {
	if limits.Workers < 0 || limits.RowsPerSecond < 0 || limits.BytesPerSecond < 0 {
		return nil, fmt.Errorf("limits cannot be negative: Workers %d, RowsPerSecond %d, BytesPerSecond %d",
			limits.Workers, limits.RowsPerSecond, limits.BytesPerSecond)
	}
	return &Budget{
		rows: limiter(limits.RowsPerSecond), bytes: limiter(limits.BytesPerSecond), throttle: limits.Throttle,
		turn:    semaphore.NewWeighted(1),
		workers: cmp.Or(limits.Workers, defaultWorkers()),
	}, nil
}

func defaultWorkers() int { return min(max(runtime.GOMAXPROCS(0), 4), 8) }

func limiter(perSecond int) *rate.Limiter {
	if perSecond == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(perSecond), max(1, perSecond/10))
}

// Workers is the present number of workers.
func (b *Budget) Workers() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.workers
}

// SetWorkers changes the number of workers, to at least one. Chunks under way finish.
func (b *Budget) SetWorkers(workers int) { b.change(func() { b.workers = max(1, workers) }) }

// job is what a task does, in the order in which jobs get a worker.
type job int

const (
	planning job = iota // ahead of all loading, which could otherwise starve it
	scanning            // ahead of writing, so that the source's snapshot is soon let go
	writing
)

type task struct {
	job job
	run func(ctx context.Context) error
}

// seat is one table's place in a Budget. Its goroutine hands in waves of tasks, and must not block between them.
type seat struct {
	*crew
	priority, workers int
	bytes             int64

	wave    context.Context
	abort   context.CancelCauseFunc
	queued  [writing + 1][]task
	running int
	failure error
	done    chan struct{}
}

// crew is the seats that write to one target. It never has more tasks under way than the budget has workers, even
// while they are stalled.
type crew struct {
	budget   *Budget
	underWay int
}

// seat makes a seat with a crew of its own.
func (b *Budget) seat(priority, workers int) *seat { return (&crew{budget: b}).seat(priority, workers) }

func (c *crew) seat(priority, workers int) *seat {
	s := &seat{crew: c, priority: priority, workers: workers}
	c.budget.change(func() {
		c.budget.seats = append(c.budget.seats, s)
		c.budget.deciding++
	})
	return s
}

// stall lends a task's worker to other crews, until the task calls end and returns. A target that is down would
// otherwise come to hold them all.
func (c *crew) stall() (end func()) {
	c.budget.change(func() { c.budget.running-- })
	return func() { c.budget.change(func() { c.budget.running++ }) }
}

func (s *seat) leave() {
	s.budget.change(func() {
		s.budget.seats = slices.DeleteFunc(s.budget.seats, func(other *seat) bool { return other == s })
		s.budget.deciding--
	})
}

// run runs a wave of tasks, and any that they add. The first to fail cancels the others.
func (s *seat) run(ctx context.Context, tasks ...task) error {
	wave, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	done := make(chan struct{})
	s.budget.change(func() {
		s.wave, s.abort, s.done, s.failure = wave, abort, done, nil
		s.enqueue(tasks)
		s.budget.deciding--
		s.settle()
	})
	// A cancelled wave must not wait for workers that other loads keep busy.
	stop := context.AfterFunc(ctx, func() { s.budget.change(s.settle) })
	defer stop()
	<-done
	return cmp.Or(s.failure, context.Cause(ctx))
}

// aside runs work that mostly waits, without a worker.
func (s *seat) aside(work func() error) error {
	s.budget.change(func() { s.budget.deciding-- })
	defer s.budget.change(func() { s.budget.deciding++ })
	return work()
}

// add queues a task from within a task of the same wave.
func (s *seat) add(t task) { s.budget.change(func() { s.enqueue([]task{t}) }) }

func (s *seat) setSize(bytes int64) { s.budget.change(func() { s.bytes = bytes }) }

func (s *seat) enqueue(tasks []task) {
	for _, t := range tasks {
		s.queued[t.job] = append(s.queued[t.job], t)
	}
}

// settle ends the wave if nothing is left of it.
func (s *seat) settle() {
	if s.done == nil {
		return
	}
	if s.wave.Err() != nil {
		clear(s.queued[:])
	}
	if s.running == 0 && len(s.queued[planning])+len(s.queued[scanning])+len(s.queued[writing]) == 0 {
		s.budget.deciding++
		close(s.done)
		s.done = nil
	}
}

// change changes the budget's state, and starts whatever can start then.
func (b *Budget) change(apply func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	apply()
	for b.deciding == 0 && b.running < b.workers {
		s, next := b.next()
		if s == nil {
			return
		}
		t, wave := s.queued[next][0], s.wave
		s.queued[next] = s.queued[next][1:]
		s.count(t, 1)
		go func() {
			err := t.run(wave)
			b.change(func() {
				s.count(t, -1)
				if err != nil && s.failure == nil {
					s.failure = err
					s.abort(errors.New("another chunk of the table failed"))
				}
				s.settle()
			})
		}()
	}
}

func (s *seat) count(t task, n int) {
	s.running += n
	s.underWay += n
	s.budget.running += n
	if t.job == scanning {
		s.budget.scanning += n
	}
}

// next picks the seat and the job that get the next worker.
func (b *Budget) next() (*seat, job) {
	jobs := []job{planning, scanning, writing}
	if b.workers > 1 && b.scanning >= b.workers-1 {
		jobs = []job{planning, writing, scanning} // the last worker writes what the others have staged
	}
	for _, j := range jobs {
		var best *seat
		for _, s := range b.seats {
			if len(s.queued[j]) > 0 && (s.workers == 0 || s.running < s.workers) && s.underWay < b.workers &&
				(best == nil || cmp.Or(cmp.Compare(s.priority, best.priority), cmp.Compare(best.bytes, s.bytes)) < 0) {
				best = s
			}
		}
		if best != nil {
			return best, j
		}
	}
	return nil, 0
}

// limit holds a feed of the source to the budget's rates.
func (b *Budget) limit(feed engine.Feed) engine.Feed {
	read, relay := feed.Rows, feed.Copy
	feed.Rows = func(ctx context.Context, yield func(*engine.Rows) error) error {
		return read(ctx, func(rows *engine.Rows) error {
			if err := cmp.Or(spend(ctx, b.rows, rows.Len()), spend(ctx, b.bytes, rows.Bytes())); err != nil {
				return err
			}
			return yield(rows)
		})
	}
	if b.rows != nil {
		feed.Copy = nil
	} else if relay != nil && b.bytes != nil {
		feed.Copy = func(ctx context.Context, w io.Writer, format engine.CopyFormat) (int64, error) {
			return relay(ctx, writerFunc(func(p []byte) (int, error) {
				if err := spend(ctx, b.bytes, len(p)); err != nil {
					return 0, err
				}
				return w.Write(p)
			}), format)
		}
	}
	return feed
}

func spend(ctx context.Context, limit *rate.Limiter, n int) error {
	for ; limit != nil && n > 0; n -= limit.Burst() {
		if err := limit.WaitN(ctx, min(n, limit.Burst())); err != nil {
			return err
		}
	}
	return nil
}
