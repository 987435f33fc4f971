package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/trigger"
)

const (
	// DefaultName is the name of a replication that was given none.
	DefaultName = "default"

	// defaultPatience outlasts a restart or a failover of a server.
	defaultPatience = 10 * time.Minute
	// mostRestarts ends the load of a table that is rewritten faster than it can be read.
	mostRestarts = 20
	// controlInterval is how soon a running load or replication notices what another process asked for.
	controlInterval = 500 * time.Millisecond
)

// Loader copies tables in parallel chunks, and builds their keys afterwards. All its state is in the sink, so after
// any fault the same call carries on.
type Loader struct {
	Source engine.Source
	Sink   engine.Sink

	// Log, if set, lets each chunk be read in a short transaction of its own, and leaves the tables ready for an
	// Applier. Without it all chunks share one snapshot, and the finished copy is the user's.
	Log *trigger.Log
	// Name tells apart loads without a Log. With one, its consumer's name does.
	Name string

	PerTable PerTable
	// Replace allows loading over rows that are the user's. They stay readable until the new ones are whole.
	Replace bool

	// Workers is the size of the pool, unless Budget is set.
	Workers int
	Budget  *Budget
	// Patience is how long passing faults are retried. The default is ten minutes.
	Patience time.Duration

	// Dispatch, if set, takes a table's chunks in place of the pool. It sees to it that LoadChunk is called for
	// each, in any process, and returns when they are done, or with the error of one.
	Dispatch func(ctx context.Context, chunks []Chunk) error
	// Worker names this process in the marks of the chunks that it loads.
	Worker string

	// Progress is called as tables advance, one call at a time.
	Progress func(Progress)
	Logger   *slog.Logger
}

// Load loads the tables of the plans, and skips those that are loaded already. A plan without chunks needs only its
// Table and Planner, and is calculated when its turn comes.
//
// What Check refuses, Load refuses before it changes anything. After that a failed table stops no other, and the
// result joins a *TableError for each.
func (l Loader) Load(ctx context.Context, plans ...accessplan.Plan) error {
	run, err := l.open(ctx)
	if err != nil {
		return err
	}
	defer run.dropSnapshot()
	stop := watchWorkers(ctx, run.store, run.Budget)
	defer stop()

	var failures []error
	var backoff retry.Backoff
	for round := 1; ; round++ {
		tables, err := run.round(ctx, plans)
		if err != nil {
			return errors.Join(append(failures, err)...)
		}
		goesAgain := func(err error) bool { return errors.Is(err, errAgain) && round < mostRestarts }
		if !slices.ContainsFunc(tables, func(t *tableLoad) bool { return goesAgain(t.outcome) }) {
			run.dropSnapshot()
			err = run.patiently(ctx, func() error { return run.conclude(ctx, tables) })
		}
		again := goesAgain(err)
		plans = nil
		for _, t := range tables {
			if goesAgain(t.outcome) {
				again, t.plan.Chunks = true, nil
			} else if t.outcome != nil {
				failures = append(failures, run.tableError(t.plan.Table.Name, t.outcome))
				continue
			}
			plans = append(plans, t.plan)
		}
		if !again {
			return errors.Join(append(failures, err)...)
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

// Check finds what would make Load refuse, and changes nothing.
func (l Loader) Check(ctx context.Context, plans ...accessplan.Plan) ([]TableCheck, error) {
	run, err := l.open(ctx)
	if err != nil {
		return nil, err
	}
	tables, err := run.survey(ctx, plans)
	checks := make([]TableCheck, len(tables))
	for i, t := range tables {
		checks[i] = TableCheck{Source: t.rec.Source, Target: t.rec.Design, LeftOut: t.rec.omitted, Fresh: t.fresh}
	}
	return checks, err
}

// TableCheck is how a table would be copied.
type TableCheck struct {
	// Source has the key that the rules name, if any.
	Source, Target *engine.Table
	// Fresh says that the table would be loaded from its start.
	Fresh bool
	// LeftOut lists what a fresh copy would not get.
	LeftOut []string
}

// errAgain sends a table round again: its record says where to go on.
var errAgain = errors.New("it kept changing while it was being loaded")

// loadRun is one call of Load.
type loadRun struct {
	Loader
	*store

	started   bool            // a round has got past its survey
	seen      map[string]bool // the keys of the records that it has begun
	reporting sync.Mutex

	snapshot engine.Snapshot
	readers  atomic.Int64 // tables that may still read the snapshot
	outdated atomic.Bool  // the next round needs a new one
}

func (l Loader) open(ctx context.Context) (*loadRun, error) {
	var err error
	if l.Budget == nil {
		if l.Budget, err = NewBudget(Limits{Workers: l.Workers}); err != nil {
			return nil, err
		}
	}
	if l.Log != nil {
		l.Name = l.Log.Name
	}
	l.Patience = cmp.Or(l.Patience, defaultPatience)
	l.Logger = orSilent(l.Logger)
	s, err := openStore(ctx, l.Source, l.Sink, l.Name)
	return &loadRun{Loader: l, store: s, seen: map[string]bool{}}, err
}

func orSilent(logger *slog.Logger) *slog.Logger {
	return cmp.Or(logger, slog.New(slog.DiscardHandler))
}

func (r *loadRun) patiently(ctx context.Context, work func() error) error {
	return retry.Do(ctx, r.Patience, func() error {
		err := work()
		if engine.IsPassing(err) && ctx.Err() == nil {
			r.Logger.Warn("trying again", "target", r.info.Label, "error", err)
		}
		return err
	})
}

// round takes each table as far as it can go, and leaves the result in its outcome.
func (r *loadRun) round(ctx context.Context, plans []accessplan.Plan) ([]*tableLoad, error) {
	var tables []*tableLoad
	err := r.patiently(ctx, func() (err error) {
		if r.started {
			current, err := r.describeAgain(ctx, plans)
			if err != nil {
				return err // and the next try has the plans as they were
			}
			plans = current
		}
		if tables, err = r.survey(ctx, plans); err != nil {
			return err
		}
		return r.prepare(ctx, tables)
	})
	if err != nil {
		return nil, err
	}

	busy := slices.DeleteFunc(accepted(tables), func(t *tableLoad) bool { return !t.busy() })
	r.readers.Store(int64(len(busy)))
	team := &crew{budget: r.Budget}
	for _, t := range busy {
		t.seat = team.seat(t.config.Priority, t.config.Workers)
	}
	var group sync.WaitGroup
	for _, t := range busy {
		group.Go(func() {
			err := t.advance(ctx)
			t.seat.leave()
			t.outcome = t.recover(ctx, err)
		})
	}
	group.Wait()
	if r.outdated.Swap(false) || r.readers.Load() == 0 {
		r.dropSnapshot()
	}
	return tables, context.Cause(ctx)
}

// describeAgain brings the plans' tables up to date.
func (r *loadRun) describeAgain(ctx context.Context, plans []accessplan.Plan) ([]accessplan.Plan, error) {
	st, err := r.read(ctx, nil)
	if err != nil {
		return nil, err
	}
	current, err := presentNames(ctx, r.Log, st)
	if err != nil {
		return nil, err
	}
	renamed := map[engine.Name]engine.Name{}
	for name, rec := range current {
		renamed[rec.Source.Name] = name
	}
	names := make([]engine.Name, len(plans))
	for i, plan := range plans {
		names[i] = plan.Table.Name
		if current[names[i]] == nil {
			names[i] = cmp.Or(renamed[names[i]], names[i])
		}
	}
	tables, err := describe(ctx, r.Source, names)
	if err != nil {
		return nil, err
	}
	plans = slices.Clone(plans)
	for i, table := range tables {
		if table != nil && !sameShape(table, plans[i].Table) {
			plans[i].Table, plans[i].Chunks = table, nil
		}
	}
	return plans, nil
}

func describe(ctx context.Context, source engine.Source, names []engine.Name) (tables []*engine.Table, err error) {
	err = engine.Transact(ctx, source, engine.Read, func(tx engine.Tx) error {
		tables, err = tx.DescribeAll(ctx, names)
		return err
	})
	return tables, err
}

// sameShape reports whether rows of one description fit a copy made from the other.
func sameShape(a, b *engine.Table) bool {
	return a != nil && b != nil && a.Name == b.Name && slices.Equal(a.Columns, b.Columns) &&
		slices.Equal(a.Partitions, b.Partitions) && encode(a.Types) == encode(b.Types)
}

// takeSnapshot makes sure that a load without capture has its snapshot.
func (r *loadRun) takeSnapshot(ctx context.Context) error {
	if r.snapshot != nil {
		return nil
	}
	// SQLite's snapshot can gain no readers later, so it leaves room for SetWorkers.
	snapshot, err := r.Source.Snapshot(ctx, max(r.Budget.Workers(), defaultWorkers()))
	if err != nil {
		return fmt.Errorf("take a snapshot of the source: %w", err)
	}
	r.snapshot = &closeOnce{Snapshot: snapshot}
	return nil
}

func (r *loadRun) dropSnapshot() {
	if r.snapshot != nil {
		r.snapshot.Close()
		r.snapshot = nil
	}
}

type closeOnce struct {
	engine.Snapshot
	once sync.Once
}

func (s *closeOnce) Close() { s.once.Do(s.Snapshot.Close) }

// watchWorkers applies the worker count that SetWorkers stored, until stop is called.
func watchWorkers(ctx context.Context, s *store, budget *Budget) (stop func()) {
	return background(ctx, func(ctx context.Context) {
		applied := 0
		for retry.Sleep(ctx, controlInterval) == nil {
			if h, err := s.head(ctx); err == nil && h.Workers != applied && h.Workers > 0 {
				budget.SetWorkers(h.Workers)
				applied = h.Workers
			}
		}
	})
}

// background runs work in a goroutine. stop cancels it and waits for it.
func background(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var group sync.WaitGroup
	group.Go(func() { work(ctx) })
	return func() {
		cancel()
		group.Wait()
	}
}
