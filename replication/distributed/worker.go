package distributed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/replication"
)

const (
	// fetchInterval finds what no notification announces: jobs that were handed back, and all jobs behind a pooler.
	fetchInterval = 250 * time.Millisecond
	// retryFor is how long a worker retries passing faults before it lets another have the chunk.
	retryFor = 3 * time.Second
	// handBackAfter keeps a worker that can load nothing from taking jobs faster than those that can.
	handBackAfter = time.Second
	// stopGrace is the time in which a stopping worker may finish its chunks.
	stopGrace = 10 * time.Second
	// longestClientID is a limit of River's.
	longestClientID = 100
)

// Worker loads the chunks of one replication from one source to one target.
type Worker struct {
	// Name tells this worker from others in a Status. The default is the host's name and the process id. Set it
	// before Run or Register.
	Name string

	site   *site
	loader replication.Loader
	pools  []*pgxpool.Pool
	news   *news
}

// NewWorker identifies the databases, and changes nothing in them. It uses the Config's Name, PerTable, Limits and
// Logger; the first two must be the coordinator's. It loads through pools of its own, configured like those given.
func NewWorker(ctx context.Context, databases Databases, config replication.Config) (*Worker, error) {
	budget, err := replication.NewBudget(config.Limits)
	if err != nil {
		return nil, err
	}
	s, err := openSite(ctx, databases, config)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // the process id alone is still a name
	w := &Worker{Name: fmt.Sprintf("%s:%d", host, os.Getpid()), site: s, news: &news{logger: s.logger}}
	for _, like := range []*pgxpool.Pool{s.Source, s.Target} {
		pool, err := labelledPool(context.WithoutCancel(ctx), like)
		if err != nil {
			w.Close()
			return nil, err
		}
		w.pools = append(w.pools, pool)
	}
	w.loader = replication.Loader{
		Source: postgres.New(w.pools[0]), Sink: postgres.New(w.pools[1]), PerTable: config.PerTable, Budget: budget,
	}
	return w, nil
}

// Close closes the worker's own connections, once its jobs have ended.
func (w *Worker) Close() {
	for _, pool := range w.pools {
		pool.Close()
	}
}

// Register adds workers and their queues to the settings of an application's own River client, which must use their
// Databases' Jobs and Schema. It changes nothing else there. Call it once for a client, with all its workers.
func Register(config *river.Config, workers ...*Worker) error {
	if config.Workers == nil {
		config.Workers = river.NewWorkers()
	}
	if config.Queues == nil {
		config.Queues = map[string]river.QueueConfig{}
	}
	router := &router{byQueue: map[string]*Worker{}}
	for _, w := range workers {
		router.byQueue[w.site.queue] = w
		config.Queues[w.site.queue] = river.QueueConfig{
			MaxWorkers: w.loader.Budget.Workers(), FetchCooldown: river.FetchCooldownMin, FetchPollInterval: fetchInterval,
		}
	}
	return river.AddWorkerSafely(config.Workers, router)
}

// Run works on a River client of its own until the context ends, and then finishes its chunks or hands them back.
// Until a coordinator has made River's tables, it waits.
func (w *Worker) Run(ctx context.Context) error {
	config := w.site.riverConfig()
	// These jobs need none of River's upkeep, and a leader would discard an application's jobs as of unknown kinds.
	config.LeaderElectionDisabled = true
	config.ID, config.SoftStopTimeout = w.Name[:min(len(w.Name), longestClientID)], stopGrace
	if err := Register(config, w); err != nil {
		return err
	}
	client, err := river.NewClient(riverpgxv5.New(w.site.Jobs), config)
	if err != nil {
		return err
	}
	for {
		ready, err := w.site.migrated(ctx)
		if ready {
			if err = jobsFault(client.Start(ctx)); err == nil {
				<-client.Stopped()
				return nil
			}
		}
		if retry.Sleep(ctx, fetchInterval/4) != nil {
			return nil //nolint:nilerr // the context's end is how a worker is stopped
		}
		if engine.IsPassing(err) {
			w.news.warnOnce("trying again", err)
		} else if err != nil {
			return err
		}
	}
}

// router is the one worker that a River client can have for a kind of job.
type router struct {
	river.WorkerDefaults[chunkArgs]
	byQueue map[string]*Worker
}

// Timeout is none: the coordinator tells a slow chunk from a stalled one.
func (*router) Timeout(*river.Job[chunkArgs]) time.Duration { return -1 }

func (r *router) Work(ctx context.Context, job *river.Job[chunkArgs]) error {
	if w := r.byQueue[job.Queue]; w != nil {
		return w.work(ctx, job)
	}
	return river.JobSnooze(handBackAfter)
}

func (w *Worker) work(ctx context.Context, job *river.Job[chunkArgs]) error {
	err := w.load(context.WithValue(ctx, labelKey{}, w.site.label(job.ID)), job.Args)
	switch {
	case err == nil:
		_ = w.complete(ctx, job) // River completes it otherwise
		return nil
	case errors.Is(context.Cause(ctx), river.ErrJobCancelledRemotely):
		return context.Cause(ctx)
	case ctx.Err() != nil:
		return river.JobSnooze(0)
	}

	t := troubleOf(err, w.Name, *job.AttemptedAt)
	if t.Verdict == failed {
		if !errors.Is(err, replication.ErrStaleChunk) {
			w.news.warnOnce("a chunk failed", err)
		}
		return river.JobCancel(errors.Join(errors.New(t.Text), river.RecordOutput(ctx, t)))
	}
	w.news.warnOnce(string(t.Verdict)+" a chunk", errors.New(t.Text))
	// Whatever comes of these two, the job goes back, and a snooze uses up no attempt.
	_, _ = w.site.client.JobUpdate(ctx, job.ID, &river.JobUpdateParams{Output: t})
	_ = retry.Sleep(ctx, handBackAfter)
	return river.JobSnooze(0)
}

func (w *Worker) load(ctx context.Context, args chunkArgs) error {
	if args.Format != engine.FormatVersion {
		return fmt.Errorf("the plan has format version %d, and this worker %d: %w", args.Format, engine.FormatVersion, errOtherFormat)
	}
	var chunk replication.Chunk
	if err := json.Unmarshal([]byte(args.Chunk), &chunk); err != nil {
		return fmt.Errorf("the job is damaged: %w", err)
	}
	loader := w.loader
	loader.Worker = w.Name
	if err := retry.Do(ctx, retryFor, func() error { return loader.LoadChunk(ctx, chunk) }); err != nil {
		return err
	}
	w.site.logger.Info("loaded a chunk", "table", chunk.Table.String(), "chunk", chunk.Number)
	return nil
}

// A completion that a crash takes back costs only a second run, and a worker that freezes must not keep the row locked.
const completionSQL = `BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL synchronous_commit = off; SET LOCAL idle_in_transaction_session_timeout = '5s'`

// complete finishes a job now. River's own batches would keep the table waiting for a quarter of a second.
func (w *Worker) complete(ctx context.Context, job *river.Job[chunkArgs]) error {
	if _, err := river.ClientFromContextSafely[pgx.Tx](ctx); err != nil {
		return err // the application's client has another driver
	}
	return pgx.BeginTxFunc(ctx, w.site.Jobs, pgx.TxOptions{BeginQuery: completionSQL}, func(tx pgx.Tx) error {
		_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
		return err
	})
}
