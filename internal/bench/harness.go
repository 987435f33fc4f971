package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/internal/pgcluster"
)

// A row is one piece of work, as we do it and as others do.
type row struct {
	name, work string
	ours       contest
	peers      []peer
	// once is for a row too long to repeat.
	once bool
	// warmUp adds a run that does not count: a new server's first large load also makes its WAL files.
	warmUp bool
}

// A contest is one run of one contender: it prepares, measures, and checks the outcome.
type contest func(*trial)

type peer struct {
	name string
	run  contest
	// must and aim are how many times our figure the peer's should be. Zero sets no goal.
	must, aim float64
}

// A figure is something measured. Where it has a goal or a peer, less is better.
type figure struct {
	label, format string
	// must and aim are upper limits. Zero sets none.
	must, aim float64
}

var (
	elapsed = figure{format: "%.2f s"}
	memory  = figure{label: "memory", format: "%.0f MB", must: 100}
)

// A score holds all that one contender measured in a row.
type score struct {
	figures []figure
	values  map[figure][]float64
	err     error
}

func (s *score) median(f figure) float64 { return quantile(s.values[f], 0.5) }

func (s *score) missing() bool { return errors.Is(s.err, pgcluster.ErrMissing) }

func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	place := q * float64(len(sorted)-1)
	below := int(place)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (sorted[above]-sorted[below])*(place-float64(below))
}

// An outcome is our score, and then the scores of the peers that took part.
type outcome []*score

func (o outcome) failed() bool {
	return o[0].err != nil || slices.ContainsFunc(o, func(s *score) bool { return s.err != nil && !s.missing() })
}

// bench is what all rows share.
type bench struct {
	options
	log io.Writer
	dir string
	// command is the built program. It has no profiler, so for profiles this is empty and a job stands in.
	command                    string
	sourceServer, targetServer *server
	// whole is the trial that lasts as long as the program, and owns the databases in kept.
	whole     *trial
	kept      map[string]*database
	databases int
}

func (b *bench) start(t *trial) {
	b.whole, b.kept = t, map[string]*database{}
	b.dir = must(os.MkdirTemp("", "tablerelay-bench-"))
	t.cleanup(func() { check(os.RemoveAll(b.dir)) })
	if b.profiles == "" {
		b.command = filepath.Join(b.dir, "tablerelay")
		t.spawn(nil, "go", "build", "-o", b.command, "github.com/tablerelay/tablerelay/cmd/tablerelay").wait()
	}
	b.sourceServer, b.targetServer = t.startServer(), t.startServer()
}

// play runs a row's contenders in turn. The order alternates, so that none always goes first.
func (b *bench) play(ctx context.Context, r row) outcome {
	contenders := append([]peer{{name: "ours", run: r.ours}}, r.peers...)
	scores := make(outcome, len(contenders))
	for i := range scores {
		scores[i] = &score{values: map[figure][]float64{}}
	}
	if r.warmUp && b.runs > 1 {
		fmt.Fprintf(b.log, "%s, warming up:", r.name)
		scores[0].err = b.try(ctx, "", func(t *trial) { t.score = &score{values: map[figure][]float64{}}; r.ours(t) })
		fmt.Fprintln(b.log)
	}
	for round := 0; round < b.runs && (round == 0 || !r.once); round++ {
		for i := range contenders {
			if round%2 == 1 {
				i = len(contenders) - 1 - i
			}
			s, c := scores[i], contenders[i]
			if s.err != nil || ctx.Err() != nil {
				continue
			}
			profile := ""
			if b.profiles != "" && i == 0 {
				profile = filepath.Join(b.profiles, r.name+".pprof")
			}
			fmt.Fprintf(b.log, "%s, run %d, %s:", r.name, round+1, c.name)
			if s.err = b.try(ctx, profile, func(t *trial) { t.score = s; c.run(t) }); s.err != nil {
				fmt.Fprint(b.log, " ", s.err)
			}
			fmt.Fprintln(b.log)
		}
	}
	return scores
}

// A trial is the scope of one run. As in a test, the first fault ends it, and what it made is then removed.
type trial struct {
	*bench
	ctx      context.Context
	score    *score
	profile  string
	cleanups []func()
}

func (b *bench) try(ctx context.Context, profile string, run contest) error {
	ctx, cancel := context.WithCancel(ctx)
	t := &trial{bench: b, ctx: ctx, profile: profile}
	err := catch(func() { run(t) })
	cancel()
	t.ctx = context.WithoutCancel(ctx)
	for _, cleanup := range slices.Backward(t.cleanups) {
		err = errors.Join(err, catch(cleanup))
	}
	return err
}

func (t *trial) cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *trial) record(f figure, value float64) {
	if t.score.values[f] == nil {
		t.score.figures = append(t.score.figures, f)
	}
	t.score.values[f] = append(t.score.values[f], value)
	fmt.Fprintf(t.log, " "+f.format, value)
}

// time records how long some work takes.
func (t *trial) time(work func()) { t.record(elapsed, t.stopwatch(work).Seconds()) }

// stopwatch times some work, once all earlier writes are on disk.
func (t *trial) stopwatch(work func()) time.Duration {
	t.settle()
	start := time.Now()
	work()
	return time.Since(start)
}

func (t *trial) settle() {
	t.exec(t.sourceServer.admin, "CHECKPOINT")
	t.exec(t.targetServer.admin, "CHECKPOINT")
	t.spawn(nil, "sync", "-f", t.dir).wait()
}

// scaled applies -scale to a count of rows.
func (t *trial) scaled(rows int) int { return max(1, int(float64(rows)*t.scale)) }

// window shortens a time of watching when -scale is below 1.
func (t *trial) window(seconds int) time.Duration {
	return time.Duration(min(seconds, t.scaled(seconds))) * time.Second
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		check(t.ctx.Err())
	}
}

// await polls until something has happened.
func (t *trial) await(what string, happened func() bool) {
	for start := time.Now(); !happened(); t.sleep(10 * time.Millisecond) {
		require(time.Since(start) < time.Duration(max(1, t.scale)*float64(5*time.Minute)), "gave up waiting for %s", what)
	}
}

// A fault is the panic that ends a trial.
type fault struct{ error }

func check(err error) {
	if err != nil {
		panic(fault{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func require(holds bool, format string, args ...any) {
	if !holds {
		check(fmt.Errorf(format, args...))
	}
}

func catch(work func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case fault:
			err = r.error
		default:
			panic(r)
		}
	}()
	work()
	return nil
}

// background starts some work. The function that it returns waits for the end, and passes on any fault.
func background(work func()) (wait func()) {
	done := make(chan error, 1)
	go func() { done <- catch(work) }()
	return func() { check(<-done) }
}
