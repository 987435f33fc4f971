package distributed_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/netproxy"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/replication/distributed"
)

func keys(m map[string]int) []string { return slices.Sorted(maps.Keys(m)) }

// enqueue starts a load with no worker, and returns once so many tables have their jobs.
func (r *rig) enqueue(tables int64) *task {
	load := r.start(r.replicator().Load)
	r.await("the jobs", func() bool {
		return r.jobs("true") > 0 && r.target.Int(r, `SELECT count(DISTINCT args->>'record') FROM tablerelay.river_job`) == tables
	})
	return load
}

func TestLoadWaitsForAWorker(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2000, "orders", "items")
	load := r.enqueue(2)
	assert.Zero(t, r.jobs(`args::text ~ 'postgres://|127\.0\.0\.1|password'`))
	r.awaitLog("waiting for a worker")
	r.startWorker("late")
	require.NoError(t, load.wait())
	dbtest.RequireEqual(t, r.source, r.target, "orders", "items")
	assert.Equal(t, []string{"late"}, keys(r.chunksByWorker()))
	assert.Zero(t, r.jobs("true"))
}

func TestPriorityOrder(t *testing.T) {
	t.Parallel()
	want := []string{"f", "b", "big", "e", "a", "d", "c"}
	r := newRig(t, 1000, want...)
	r.source.Exec(t, `INSERT INTO big SELECT i, 0, md5(i::text) FROM generate_series(1001, 5000) i; ANALYZE big`)
	var order []string
	r.config.PerTable, r.config.Limits.Workers = replication.PerTable{}, 1
	for table, priority := range map[string]int{"f": -1 << 30, "b": -1, "big": 0, "e": 0, "a": 5, "d": 6, "c": 1 << 30} {
		r.config.PerTable[table] = replication.TableConfig{Priority: priority, Convert: func(*replication.Row) error {
			order = slices.Compact(append(order, table))
			return nil
		}}
	}
	// The tables arrive in the worst order.
	coordinator, all := r.coordinator(), int64(len(want))
	load := r.start(r.replicatorWith(func(ctx context.Context, chunks []replication.Chunk) error {
		time.Sleep(time.Duration(len(want)-slices.Index(want, chunks[0].Table.Name)) * 100 * time.Millisecond)
		return coordinator.Dispatch(ctx, chunks)
	}).Load)
	r.await("the jobs", func() bool {
		return r.jobs("true") > 0 && r.target.Int(t, `SELECT count(DISTINCT args->>'record') FROM tablerelay.river_job`) == all
	})
	worker := r.startWorker("one")
	require.NoError(t, load.wait())
	require.NoError(t, worker.stop())
	assert.Equal(t, want, order)
}

func TestTableKeepsToItsWorkers(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3000, "orders")
	r.config.PerTable = replication.PerTable{"orders": {Workers: 2}}
	load := r.enqueue(1)
	assert.Equal(t, 2, r.jobs("true"))
	r.startWorker("one")
	require.NoError(t, load.wait())
	dbtest.RequireEqual(t, r.source, r.target, "orders")
}

func TestLoadsShareAnotherDatabaseForJobs(t *testing.T) {
	t.Parallel()
	first, jobs := newRig(t, 1000, "orders"), pgtest.Role(t, pgtest.URL(t))
	first.databases.Jobs = pgtest.Pool(t, jobs)
	rigs := map[string]*rig{"first": first, "second": first.withNewTarget(), "third": first.withNewTarget()}
	loads := map[string]*task{}
	for name, r := range rigs {
		r.startWorker(name)
		loads[name] = r.start(r.replicator().Load) // all migrate at once
	}
	for name, r := range rigs {
		require.NoError(t, loads[name].wait())
		dbtest.RequireEqual(t, r.source, r.target, "orders")
		assert.Equal(t, []string{name}, keys(r.chunksByWorker()))
		assert.Zero(t, r.target.Int(t, `SELECT count(to_regclass('tablerelay.river_job'))`))
	}
}

func TestApplicationsOwnClient(t *testing.T) {
	t.Parallel()
	first := newRig(t, 1000, "orders")
	first.databases.Jobs, first.databases.Schema = pgtest.Pool(t, pgtest.URL(t)), "public"
	_, err := distributed.NewCoordinator(t.Context(), first.databases, first.config)
	require.ErrorContains(t, err, "river migrate-up")

	driver, silent := riverpgxv5.New(first.databases.Jobs), slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: silent})
	require.NoError(t, err)
	_, err = migrator.Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	require.NoError(t, err)

	second, config := first.withNewTarget(), &river.Config{Logger: silent}
	require.NoError(t, distributed.Register(config, first.worker("app"), second.worker("app")))
	client, err := river.NewClient(driver, config)
	require.NoError(t, err)
	require.NoError(t, client.Start(t.Context()))
	t.Cleanup(func() { <-client.Stopped() })
	for _, r := range []*rig{first, second} {
		require.NoError(t, r.start(r.replicator().Load).wait())
		dbtest.RequireEqual(t, r.source, r.target, "orders")
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, 10, "orders")
	r.target.Exec(t, `CREATE TABLE orders (id bigint, n int, note text); INSERT INTO orders VALUES (1, 1, 'mine')`)
	r.startWorker("early")
	require.ErrorIs(t, r.replicator().Load(t.Context()), replication.ErrUsersTable)

	config := r.config
	config.PerTable = replication.PerTable{"orders": {ReadingType: accessplan.ClusterPointer{}}}
	_, err := distributed.NewCoordinator(t.Context(), r.databases, config)
	require.ErrorContains(t, err, "cluster-pointer")

	r.target.Exec(t, `CREATE PUBLICATION everything FOR ALL TABLES`)
	_, err = distributed.NewCoordinator(t.Context(), r.databases, r.config)
	require.ErrorContains(t, err, "publication everything")
	assert.Zero(t, r.target.Int(t, `SELECT count(*) FROM pg_class WHERE relname LIKE 'river%'`))
}

func TestWorkerWithOtherRulesRefuses(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2000, "orders")
	load := r.start(r.replicator().Load)
	r.withRules(replication.Rules{Where: engine.Condition{SQL: "id < 10"}}).startWorker("wrong")
	r.awaitLog(`msg="waiting for a worker that does not refuse the chunks" error="worker wrong: this worker's rules for public.orders`)
	assert.NotContains(t, r.log.String(), "reload")

	r.startWorker("right")
	require.NoError(t, load.wait())
	dbtest.RequireEqual(t, r.source, r.target, "orders")
	assert.Equal(t, []string{"right"}, keys(r.chunksByWorker()))
}

func TestWorkerOfAnotherFormatRefuses(t *testing.T) {
	t.Parallel()
	r := newRig(t, 10, "orders")
	load := r.enqueue(1)
	r.target.Exec(t, `UPDATE tablerelay.river_job SET args = args || '{"format": 99}'`)
	r.startWorker("old")
	r.awaitLog("worker old: the plan has format version 99")
	require.ErrorIs(t, load.stop(), context.Canceled)
	assert.Zero(t, r.jobs("true"), "an interrupted coordinator withdraws its jobs")
}

// abandon leaves the jobs as a killed coordinator would, and returns their ids.
func (r *rig) abandon(work func(*replication.Replicator, context.Context) error) []string {
	const ids = `SELECT id::text FROM tablerelay.river_job ORDER BY id`
	replicator := r.replicator()
	load := r.start(func(ctx context.Context) error { return work(replicator, ctx) })
	r.await("the jobs", func() bool { return r.jobs("true") > 0 })
	r.target.Exec(r, `CREATE TABLE tablerelay.kept AS TABLE tablerelay.river_job`)
	require.ErrorIs(r, load.stop(), context.Canceled)
	r.target.Exec(r, `INSERT INTO tablerelay.river_job TABLE tablerelay.kept; DROP TABLE tablerelay.kept`)
	return r.target.Strings(r, ids)
}

func TestResumedCoordinatorAdoptsJobs(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3000, "orders")
	ids := r.abandon((*replication.Replicator).Once)
	// As after a crash of the target that took the chunk back.
	r.target.Exec(t, `UPDATE tablerelay.river_job SET state = 'completed', finalized_at = now() WHERE id = `+ids[0])

	load, last := r.start(r.replicator().Once), ids[len(ids)-1]
	r.await("the new job", func() bool { return r.jobs("id > "+last) > 0 })
	assert.Equal(t, 1, r.jobs("id > "+last))
	assert.Equal(t, len(ids), r.jobs("true"))
	r.startWorker("one")
	require.NoError(t, load.wait())
	dbtest.RequireEqual(t, r.source, r.target, "orders")
}

func TestJobsOfAnOlderPlanAreDiscarded(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2000, "orders")
	ids := r.abandon((*replication.Replicator).Load)
	r.source.Exec(t, `UPDATE orders SET n = 1`)
	require.NoError(t, r.replicatorWith(nil).Load(t.Context()))

	r.startWorker("one")
	r.await("the end of the jobs", func() bool { return r.jobs(`state = 'cancelled' AND errors::text ~ 'older plan'`) == len(ids) })
	dbtest.RequireEqual(t, r.source, r.target, "orders")
}

func TestLostJobsAreEnqueuedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2000, "orders")
	r.takeover = time.Second
	load := r.enqueue(1)
	r.target.Exec(t, `DELETE FROM tablerelay.river_job`)
	r.startWorker("one")
	require.NoError(t, load.wait())
	dbtest.RequireEqual(t, r.source, r.target, "orders")
}

func TestWorkersErrorsDriveRecovery(t *testing.T) {
	for _, c := range []struct {
		want error
		sql  string
	}{
		{engine.ErrRewritten, `DELETE FROM orders WHERE id % 2 = 0; CLUSTER orders USING orders_pkey`},
		{engine.ErrSnapshotLost, `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
			WHERE datname = current_database() AND query LIKE '%tcp_keepalives%' AND backend_xmin IS NOT NULL AND pid <> pg_backend_pid()`},
	} {
		t.Run(c.want.Error(), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 2000, "orders")
			coordinator := r.coordinator()
			var seen []error
			load := r.start(r.replicatorWith(func(ctx context.Context, chunks []replication.Chunk) error {
				seen = append(seen, coordinator.Dispatch(ctx, chunks))
				return seen[len(seen)-1]
			}).Load)
			r.await("the jobs", func() bool { return r.jobs("true") > 0 })
			r.source.Exec(t, c.sql)
			r.startWorker("one")
			require.NoError(t, load.wait())
			require.ErrorIs(t, seen[0], c.want)
			dbtest.RequireEqual(t, r.source, r.target, "orders")
		})
	}
}

func TestTablesOwnErrorFailsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2000, "orders", "items")
	r.config.PerTable = replication.PerTable{"orders": {Rules: replication.Rules{
		Convert: func(*replication.Row) error { return errors.New("no \x00 good") },
	}}}
	r.startWorker("one")
	err := r.start(r.replicator().Load).wait()
	require.ErrorContains(t, err, "worker one: row id=")
	require.ErrorContains(t, err, "good")
	dbtest.RequireEqual(t, r.source, r.target, "items")
	assert.Zero(t, r.jobs("true"))
}

// behind is the rig of a worker that reaches the source through a proxy.
func (r rig) behind() (*rig, *netproxy.Proxy) {
	proxy, err := netproxy.Start(r.source.URL)
	require.NoError(r.T, err)
	r.Cleanup(func() { assert.NoError(r.T, proxy.Close()) })
	r.databases.Source = pgtest.Pool(r.T, proxy.URL())
	return &r, proxy
}

func TestPassingFaults(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2000, "orders")
	r.config.Patience = 200 * time.Millisecond
	far, proxy := r.behind()
	far.startWorker("cut off")
	proxy.SetDown(true)
	require.ErrorContains(t, r.start(r.replicator().Load).wait(), "worker cut off:", "patience has an end")

	r.config.Patience = 0
	load := r.start(r.replicator().Load)
	r.await("a chunk that is handed back", func() bool { return r.jobs(`metadata ? 'output'`) > 0 })
	proxy.SetDown(false)
	require.NoError(t, load.wait())
	dbtest.RequireEqual(t, r.source, r.target, "orders")
}

func TestMovingChunkIsNotTakenOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, 40_000, "orders")
	r.takeover, r.config.ChunkRows = 3*time.Second, 1_000_000
	far, proxy := r.behind()
	proxy.Shape(netproxy.Link{}, netproxy.Link{BytesPerSecond: 400_000}) // twice the takeover
	far.startWorker("slow")
	require.NoError(t, r.start(r.replicator().Load).wait())
	assert.NotContains(t, r.log.String(), "stood still")
	dbtest.RequireEqual(t, r.source, r.target, "orders")
}

func TestStalledChunkMayStillLand(t *testing.T) {
	t.Parallel()
	r := newRig(t, 100, "orders")
	var stall sync.Once
	var rows atomic.Int64
	goOn := make(chan struct{})
	r = r.withRules(replication.Rules{Convert: func(*replication.Row) error {
		rows.Add(1)
		stall.Do(func() { <-goOn })
		return nil
	}})
	r.takeover, r.config.Limits.Workers = 500*time.Millisecond, 1
	r.startWorker("slow")
	load := r.start(r.replicator().Load)
	r.awaitLog("stood still")
	close(goOn)
	require.NoError(t, load.wait())
	assert.EqualValues(t, 100, rows.Load())
	dbtest.RequireEqual(t, r.source, r.target, "orders")
}

func TestOnlyThisPackageLinksRiver(t *testing.T) {
	t.Parallel()
	linksRiver := func(packages ...string) bool {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, packages...)...).Output()
		require.NoError(t, err)
		return strings.Contains(string(out), "riverqueue")
	}
	assert.True(t, linksRiver("."))
	assert.False(t, linksRiver("..", "../../engine/...", "../../queue", "../../trigger", "../../accessplan", "../../compression"))
}
