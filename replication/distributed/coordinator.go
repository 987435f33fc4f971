package distributed

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/replication"
)

const (
	// DefaultTakeover leaves most of a minute for another worker to have a free slot.
	DefaultTakeover = 20 * time.Second

	defaultPatience = 10 * time.Minute
	// lookInterval is how soon a table goes on after its last chunk.
	lookInterval = 50 * time.Millisecond
	pageSize     = 2000
)

// Coordinator hands the chunks of one replication to its workers.
type Coordinator struct {
	// Takeover is how long a chunk may stand still before another worker is given it too. Set it before the first
	// Dispatch. The default is DefaultTakeover.
	Takeover time.Duration

	*site
	name     string
	patience time.Duration
	news     *news

	preparing sync.Mutex
	prepared  bool

	// All tables share one view of the queue, so that hundreds cost no more queries than one.
	looking sync.Mutex
	latest  view

	mu sync.Mutex
	// tables counts the calls of Dispatch under way.
	tables int
	// worked is when a chunk last moved, and faulted when passing faults began, if none has landed since.
	worked, faulted time.Time
	refusal         *trouble
}

// NewCoordinator identifies the databases, checks that the jobs can be kept, and rolls back what stalled workers have
// left open. It writes nothing. It uses the Config's Name, Patience and Logger, and refuses the cluster-pointer reading
// type.
func NewCoordinator(ctx context.Context, databases Databases, config replication.Config) (*Coordinator, error) {
	s, err := openSite(ctx, databases, config)
	if err != nil {
		return nil, err
	}
	if err := s.checkGround(ctx); err != nil {
		return nil, err
	}
	c := &Coordinator{
		site: s, name: cmp.Or(config.Name, replication.DefaultName), patience: cmp.Or(config.Patience, defaultPatience),
		news: &news{logger: s.logger},
	}
	if err := c.endLeftSessions(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// Dispatch is for the field of that name in a replication.Config or Loader. It enqueues a job for each of a table's
// chunks that has none, and returns when all have landed, or with a worker's error. However it ends, it withdraws the
// jobs that are left. While there is no worker it waits, and logs that.
//
// The first call migrates River's tables, so a load that is refused leaves none behind.
func (c *Coordinator) Dispatch(ctx context.Context, chunks []replication.Chunk) error {
	if len(chunks) == 0 {
		return nil
	}
	if name := chunks[0].Replication; name != c.name {
		return fmt.Errorf("the coordinator was made for the replication %q, not for %q", c.name, name)
	}
	if err := c.patiently(ctx, c.prepare); err != nil {
		return err
	}
	defer c.enter()()

	d := c.newDispatch(chunks)
	defer d.withdraw(ctx)
	for {
		if err := c.patiently(ctx, d.step); err != nil || d.left == 0 {
			return err
		}
		c.explainSilence()
		if err := retry.Sleep(ctx, lookInterval); err != nil {
			return err
		}
	}
}

func (c *Coordinator) takeover() time.Duration { return cmp.Or(max(c.Takeover, 0), DefaultTakeover) }

func (c *Coordinator) patiently(ctx context.Context, work func(context.Context) error) error {
	err := retry.Do(ctx, c.patience, func() error { return work(ctx) })
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// prepare makes River's tables, and clears away the jobs that ended while there was no coordinator.
func (c *Coordinator) prepare(ctx context.Context) error {
	c.preparing.Lock()
	defer c.preparing.Unlock()
	if c.prepared {
		return nil
	}
	if err := c.migrate(ctx); err != nil {
		return err
	}
	_, err := c.Jobs.Exec(ctx, c.fill(deleteEndedSQL), c.queue)
	c.prepared = err == nil
	return jobsFault(err)
}

// job is a row of River's, with its arguments.
type job struct {
	*rivertype.JobRow
	args chunkArgs
}

func (c *Coordinator) list(ctx context.Context, params *river.JobListParams) ([]job, error) {
	var jobs []job
	for params = params.Queues(c.queue).First(pageSize); ; {
		page, err := c.client.JobList(ctx, params)
		if err != nil {
			return nil, jobsFault(err)
		}
		for _, row := range page.Jobs {
			j := job{JobRow: row}
			_ = json.Unmarshal(row.EncodedArgs, &j.args) // what cannot be read belongs to no plan
			jobs = append(jobs, j)
		}
		if len(page.Jobs) < pageSize {
			return jobs, nil
		}
		params = params.After(page.LastCursor)
	}
}

// view holds the jobs that are running or have ended. It is shared, and never changed.
type view struct {
	at       time.Time
	byRecord map[string][]job
	activity activity
}

func (c *Coordinator) look(ctx context.Context) (view, error) {
	c.looking.Lock()
	defer c.looking.Unlock()
	if time.Since(c.latest.at) < lookInterval {
		return c.latest, nil
	}
	jobs, err := c.list(ctx, river.NewJobListParams().States(
		rivertype.JobStateRunning, rivertype.JobStateCompleted, rivertype.JobStateCancelled, rivertype.JobStateDiscarded))
	if err != nil {
		return view{}, err
	}
	v := view{byRecord: map[string][]job{}, activity: c.latest.activity}
	for _, j := range jobs {
		v.byRecord[j.args.Record] = append(v.byRecord[j.args.Record], j)
	}
	if len(jobs) > 0 && time.Since(v.activity.at) > min(time.Second, c.takeover()/4) {
		if v.activity, err = c.activity(ctx); err != nil {
			return view{}, err
		}
	}
	v.at = time.Now()
	c.latest = v
	return v, nil
}

func (c *Coordinator) enter() (leave func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tables++; c.tables == 1 {
		c.worked, c.faulted, c.refusal = time.Now(), time.Time{}, nil
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.tables--
	}
}

func (c *Coordinator) sawWork(landed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.worked = time.Now()
	if landed {
		c.faulted, c.refusal = time.Time{}, nil
	}
}

// sawTrouble reports a job that a worker hands back. It gives up once there has been nothing but passing faults for
// too long.
func (c *Coordinator) sawTrouble(t *trouble) error {
	c.news.warnOnce("a chunk was "+string(t.Verdict), t)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case t.Verdict == refused:
		c.refusal = t
	case c.faulted.IsZero():
		c.faulted = time.Now()
	case time.Since(c.faulted) > c.patience:
		return t
	}
	return nil
}

func (c *Coordinator) explainSilence() {
	c.mu.Lock()
	silent, refusal := time.Since(c.worked) > sayWaitingAfter && c.faulted.IsZero(), c.refusal
	c.mu.Unlock()
	switch {
	case silent && refusal != nil:
		c.news.warnOnce("waiting for a worker that does not refuse the chunks", refusal)
	case silent:
		c.news.warnOnce(`waiting for a worker; run "tablerelay worker" with the same source, target, name and rules`, nil)
	}
}
