package distributed_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgcluster"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/replication/distributed"
)

// These make the test binary a worker process with a name, or a coordinator process with a command.
const (
	workerEnv      = "TABLERELAY_TEST_WORKER"
	coordinatorEnv = "TABLERELAY_TEST_COORDINATOR"
)

func TestMain(m *testing.M) {
	for variable, run := range map[string]role{workerEnv: runWorkerProcess, coordinatorEnv: runCoordinatorProcess} {
		if value := os.Getenv(variable); value != "" {
			if err := runProcess(run, value, os.Args[1], os.Args[2]); err != nil {
				fmt.Fprintln(os.Stderr, err)
				os.Exit(1)
			}
			return
		}
	}
	// An Example cannot skip itself.
	if _, err := pgcluster.Program("initdb"); err != nil {
		_ = flag.Set("test.skip", "^Example") // fails only for a flag that does not exist
	}
	pgtest.Main(m)
}

// longEnough bounds a wait that fails only if something hangs.
const longEnough = 90 * time.Second

// rig is a source with tables, an empty target, and the settings that a coordinator and its workers share.
type rig struct {
	*testing.T
	source, target *dbtest.DB
	databases      distributed.Databases
	config         replication.Config
	takeover       time.Duration
	log            *output
}

func newRig(t *testing.T, rows int, tables ...string) *rig {
	r := &rig{T: t, source: dbtest.Postgres(t), log: &output{}}
	for _, table := range tables {
		r.source.Exec(t, fmt.Sprintf(`CREATE TABLE %[1]s (id bigint PRIMARY KEY, n int NOT NULL, note text);
			INSERT INTO %[1]s SELECT i, 0, md5(i::text) FROM generate_series(1, %d) i; ANALYZE %[1]s`, table, rows))
	}
	r.databases.Source = pgtest.Pool(t, r.source.URL)
	r.config = replication.Config{
		ChunkRows: 500, Limits: replication.Limits{Workers: 2}, Logger: slog.New(slog.NewTextHandler(r.log, nil)),
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.log.String())
		}
	})
	return r.withNewTarget()
}

func (r rig) withNewTarget() *rig {
	r.target = dbtest.Postgres(r.T)
	r.databases.Target = pgtest.Pool(r.T, r.target.URL)
	return &r
}

func (r rig) withRules(rules replication.Rules) *rig {
	r.config.PerTable = replication.PerTable{"*": {Rules: rules}}
	return &r
}

func (r *rig) coordinator() *distributed.Coordinator {
	coordinator, err := distributed.NewCoordinator(r.Context(), r.databases, r.config)
	require.NoError(r, err)
	coordinator.Takeover = r.takeover
	return coordinator
}

func (r *rig) replicator() *replication.Replicator { return r.replicatorWith(r.coordinator().Dispatch) }

func (r *rig) replicatorWith(dispatch func(context.Context, []replication.Chunk) error) *replication.Replicator {
	config := r.config
	config.Dispatch = dispatch
	replicator, err := replication.New(r.source.Engine, r.target.Engine, config)
	require.NoError(r, err)
	return replicator
}

func (r *rig) worker(name string) *distributed.Worker {
	worker, err := distributed.NewWorker(r.Context(), r.databases, r.config)
	require.NoError(r, err)
	r.Cleanup(worker.Close)
	worker.Name = name
	return worker
}

func (r *rig) startWorker(name string) *task {
	running := r.start(r.worker(name).Run)
	r.Cleanup(func() { assert.NoError(r, running.stop()) })
	return running
}

// task is work in the background. The test's end stops it.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (r *rig) start(work func(context.Context) error) *task {
	ctx, cancel := context.WithTimeout(r.Context(), longEnough)
	t := &task{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		t.err = work(ctx)
	}()
	r.Cleanup(func() { <-t.done })
	return t
}

func (t *task) wait() error {
	<-t.done
	return t.err
}

func (t *task) stop() error {
	t.cancel()
	return t.wait()
}

func (r *rig) await(what string, happened func() bool) {
	r.Helper()
	for began := time.Now(); !happened(); time.Sleep(10 * time.Millisecond) {
		require.Less(r, time.Since(began), longEnough, "gave up waiting for %s", what)
	}
}

func (r *rig) awaitLog(text string) {
	r.Helper()
	r.await(text, func() bool { return strings.Contains(r.log.String(), text) })
}

// jobs counts the jobs in the target that meet a condition.
func (r *rig) jobs(condition string) int {
	if r.target.Int(r, `SELECT count(to_regclass('tablerelay.river_job'))`) == 0 {
		return 0
	}
	return int(r.target.Int(r, `SELECT count(*) FROM tablerelay.river_job WHERE `+condition))
}

// chunksByWorker is who loaded the first table.
func (r *rig) chunksByWorker() map[string]int {
	statuses, err := r.replicatorWith(nil).Status(r.Context())
	require.NoError(r, err)
	return statuses[0].Tables[0].Workers
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
