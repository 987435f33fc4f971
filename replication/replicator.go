package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/trigger"
)

// mostSnapshots is the number of targets that may each hold a snapshot, which takes a connection beyond the source's pool.
const mostSnapshots = 4

// Config configures a Replicator and one of its targets. The zero value copies every table.
type Config struct {
	// Name tells several replications of one source apart. The default is DefaultName.
	Name string
	// Label names the target for people. The default is the engine's own label.
	Label string

	// Tables holds names and globs. Empty means every user table.
	Tables   []string
	PerTable PerTable
	// Replace allows loading over rows that are the user's. It never restarts a table that is loading or replicating,
	// nor one that is stopped while the call runs.
	Replace bool

	// ReadingType, ChunkRows and PlanRows are given to the AccessPlanner.
	ReadingType accessplan.ReadingType
	ChunkRows   int64
	PlanRows    int64
	// Dispatch and Patience are given to the Loader.
	Dispatch func(ctx context.Context, chunks []Chunk) error
	Patience time.Duration

	// Schedule says when changes are applied. Nil means as they come.
	Schedule Schedule

	// The rest is shared by all targets, and is taken from the Config given to New.

	Limits Limits
	// LogCap is the size in bytes beyond which the source's log gives up on a target that lags, and has it
	// reloaded. The default is 10 GB.
	LogCap int64
	// AllowPublished confirms that the subscribers of a FOR ALL TABLES publication on the source have our tables.
	AllowPublished bool
	// Progress is called as loads advance, one call at a time.
	Progress func(Progress)
	// Logger is silent by default.
	Logger *slog.Logger
}

// Schedule gives the next time after t at which to apply changes. A robfig/cron schedule is one.
type Schedule interface {
	Next(t time.Time) time.Time
}

// Every is the Schedule of a fixed interval.
type Every time.Duration

// Next is one interval after t.
func (e Every) Next(t time.Time) time.Time { return t.Add(time.Duration(e)) }

func (c Config) validate() error {
	switch {
	case strings.Contains(c.Name, consumerSeparator), strings.HasPrefix(c.Name, portionsConsumer):
		return fmt.Errorf("the Name %q is reserved: it cannot hold %q or start with %q", c.Name, consumerSeparator, portionsConsumer)
	case c.ChunkRows < 0, c.PlanRows < 0, c.LogCap < 0, c.Patience < 0:
		return errors.New("ChunkRows, PlanRows, LogCap and Patience cannot be negative")
	case slices.Contains(c.Tables, ""):
		return errors.New("an entry of Tables is empty")
	}
	if every, ok := c.Schedule.(Every); ok && every <= 0 {
		return errors.New("the Schedule's interval must be positive")
	}
	for pattern, table := range c.PerTable {
		if table.Workers < 0 || table.ChunkRows < 0 {
			return fmt.Errorf("the Workers and ChunkRows of %s cannot be negative", pattern)
		}
	}
	return nil
}

// Replicator copies one source to any number of targets, and keeps the copies current. Its methods act on all of its
// targets at once, and join their errors. All state is in the databases, so those that inspect or control a
// replication work from any process, whether or not one is running.
type Replicator struct {
	source  engine.Source
	config  Config
	capture trigger.Capture
	budget  *Budget

	mu      sync.Mutex
	targets []*Target
	joined  int
	// running is the Replicate under way, if any.
	running *supervision

	reporting sync.Mutex
}

// New makes a Replicator with one target. It touches no database.
func New(source engine.Source, sink engine.Sink, config Config) (*Replicator, error) {
	if source == nil {
		return nil, errors.New("the source is nil")
	}
	budget, err := NewBudget(config.Limits)
	if err != nil {
		return nil, err
	}
	config.Name, config.Logger = cmp.Or(config.Name, DefaultName), orSilent(config.Logger)
	r := &Replicator{
		source: source, config: config, budget: budget,
		capture: trigger.Capture{Source: source, AllowPublished: config.AllowPublished},
	}
	if _, err := r.Join(sink, config); err != nil {
		return nil, err
	}
	return r, nil
}

// Join adds a target, which shares the source's capture, poll, connections and workers, and goes at its own pace.
// If Replicate is running, the target starts at once.
func (r *Replicator) Join(sink engine.Sink, config Config) (*Target, error) {
	if sink == nil {
		return nil, errors.New("the sink is nil")
	}
	config.Name = cmp.Or(config.Name, r.config.Name)
	if err := config.validate(); err != nil {
		return nil, err
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.joined++
	t := &Target{relay: r, sink: withTransactions(sink), config: config, number: r.joined, wake: make(chan struct{}, 1)}
	r.targets = append(r.targets, t)
	if r.running != nil {
		r.running.start(t)
	}
	return t, nil
}

// Leave takes a target out of this Replicator, and returns once nothing works on it. The source goes on keeping its
// changes, so that it can join again; call Target.Stop first to end its replication.
func (r *Replicator) Leave(t *Target) {
	r.mu.Lock()
	r.targets = slices.DeleteFunc(r.targets, func(other *Target) bool { return other == t })
	halt := t.halt
	r.mu.Unlock()
	if halt != nil {
		halt()
	}
}

// Targets lists the targets in the order in which they joined.
func (r *Replicator) Targets() []*Target {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.targets)
}

// gather runs work on all targets at once, and returns the results in their order.
func gather[T any](r *Replicator, work func(*Target) (T, error)) ([]T, error) {
	targets := r.Targets()
	results, errs := make([]T, len(targets)), make([]error, len(targets))
	var group sync.WaitGroup
	for i, t := range targets {
		group.Go(func() {
			results[i], errs[i] = work(t)
			var named *TableError
			if errs[i] != nil && len(targets) > 1 && !errors.As(errs[i], &named) {
				errs[i] = fmt.Errorf("%s: %w", t.Label(), errs[i])
			}
		})
	}
	group.Wait()
	return results, errors.Join(errs...)
}

func (r *Replicator) each(work func(*Target) error) error {
	_, err := gather(r, func(t *Target) (struct{}, error) { return struct{}{}, work(t) })
	return err
}

// Load copies the tables once, as they stood at one snapshot, with no trigger or log. Run again, it carries on where
// it was interrupted, or does nothing. The finished copy is the user's.
func (r *Replicator) Load(ctx context.Context) error {
	turns := make(chan struct{}, mostSnapshots)
	return r.each(func(t *Target) error {
		turns <- struct{}{}
		defer func() { <-turns }()
		return t.load(ctx)
	})
}

// Once installs capture, loads what is not loaded, applies all that was committed before the call, and returns.
// Beside a running Replicate it waits for that one to catch up. A failed or suspended table is an error.
func (r *Replicator) Once(ctx context.Context) error {
	err := r.each(func(t *Target) error { return t.once(ctx) })
	if ctx.Err() == nil {
		r.tend(ctx)
	}
	return err
}

// Check tests connections, versions, privileges, keys and types, and changes nothing. The error joins all that would
// make Replicate refuse.
func (r *Replicator) Check(ctx context.Context) ([]Report, error) {
	return gather(r, func(t *Target) (Report, error) { return t.Check(ctx) })
}

// Status describes each target. One that cannot be reached has only its label, and adds to the error.
func (r *Replicator) Status(ctx context.Context) ([]Status, error) {
	return gather(r, func(t *Target) (Status, error) { return t.Status(ctx) })
}

// Wait is Target.Wait for all targets.
func (r *Replicator) Wait(ctx context.Context) error {
	return r.each(func(t *Target) error { return t.Wait(ctx) })
}

// Suspend is Target.Suspend for all targets.
func (r *Replicator) Suspend(ctx context.Context, tables ...string) error {
	return r.control(func(t *Target) error { return t.Suspend(ctx, tables...) })
}

// Resume is Target.Resume for all targets.
func (r *Replicator) Resume(ctx context.Context, tables ...string) error {
	return r.control(func(t *Target) error { return t.Resume(ctx, tables...) })
}

// Reload is Target.Reload for all targets.
func (r *Replicator) Reload(ctx context.Context, tables ...string) error {
	return r.control(func(t *Target) error { return t.Reload(ctx, tables...) })
}

// Stop is Target.Stop for all targets.
func (r *Replicator) Stop(ctx context.Context, options StopOptions) error {
	return r.control(func(t *Target) error { return t.Stop(ctx, options) })
}

// control is each for a command on named tables, which only some targets may have.
func (r *Replicator) control(work func(*Target) error) error {
	unknown, err := gather(r, func(t *Target) (error, error) {
		err := work(t)
		if errors.Is(err, ErrUnknownTable) {
			return err, nil
		}
		return nil, err
	})
	if err == nil && len(unknown) > 0 && !slices.Contains(unknown, nil) {
		return unknown[0]
	}
	return err
}

// Workers is the number of workers that loads have in this process.
func (r *Replicator) Workers() int { return r.budget.Workers() }

// SetWorkers changes the number of workers of the loads that are running, here or in another process.
func (r *Replicator) SetWorkers(ctx context.Context, workers int) error {
	if workers < 1 {
		return fmt.Errorf("workers must be at least 1, not %d", workers)
	}
	r.budget.SetWorkers(workers)
	return r.each(func(t *Target) error { return t.storeWorkers(ctx, workers) })
}
