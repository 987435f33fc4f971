package cases

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

// onInsert is the target with a hook before each chunk is written.
func onInsert(target *dbtest.DB, hook func(ctx context.Context, table string) error) engine.Sink {
	return enginetest.Inject(target.Engine, enginetest.Hooks{Before: func(ctx context.Context, call enginetest.Call) error {
		if call.Op != enginetest.OpInsert {
			return nil
		}
		return hook(ctx, call.Table.Name)
	}})
}

// logged is a log that calls hear with each line.
type logged func(line string)

func (hear logged) Write(p []byte) (int, error) {
	hear(string(p))
	return len(p), nil
}

func TestPriorityThenBiggestFirst(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
			for name, rows := range map[string]int{"a_last": 400, "b_small": 100, "c_big": 300, "d_urgent": 10} {
				makeTable(t, source, name, rows)
			}
			var order []string
			sink := onInsert(dbtest.SQLite(t), func(_ context.Context, table string) error {
				order = append(order, table)
				return nil
			})
			require.NoError(t, m.run(newReplicator(t, source.Engine, sink, replication.Config{
				ChunkRows: 100, Limits: replication.Limits{Workers: 1},
				PerTable: replication.PerTable{"a_last": {Priority: 1}, "d_urgent": {Priority: -1}},
			}), bounded(t)))
			assert.Equal(t, []string{"d_urgent", "c_big", "b_small", "a_last"}, slices.Compact(order))
		})
	})
}

func TestTemporaryIndexesAreMadeInOrderOfPriority(t *testing.T) {
	t.Parallel()
	source := dbtest.SQLite(t)
	makeTable(t, source, "a_last", 30)
	makeTable(t, source, "b_urgent", 30)
	var order []string
	look := onCall(1, func() {
		order = source.Strings(t, `SELECT tbl_name FROM sqlite_schema WHERE name LIKE 'tablerelay_reading%' ORDER BY rowid`)
	})
	require.NoError(t, between(t, source, dbtest.SQLite(t), replication.Config{
		ReadingType: accessplan.Index("amount").Temporary(), ChunkRows: 10, Limits: replication.Limits{Throttle: look},
		PerTable: replication.PerTable{"b_urgent": {Priority: -1}},
	}).Load(bounded(t)))
	assert.Equal(t, []string{"b_urgent", "a_last"}, order)
}

// crowd counts the workers that are inside it, and holds them there until it has been full once.
type crowd struct {
	mu       sync.Mutex
	inside   map[string]int
	most     map[string]int
	capacity int
	full     chan struct{}
}

func newCrowd(capacity int) *crowd {
	return &crowd{inside: map[string]int{}, most: map[string]int{}, capacity: capacity, full: make(chan struct{})}
}

func (c *crowd) count(table string, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inside["all"]+n == c.capacity && c.most["all"] < c.capacity {
		close(c.full)
	}
	for _, name := range []string{table, "all"} {
		c.inside[name] += n
		c.most[name] = max(c.most[name], c.inside[name])
	}
}

func (c *crowd) pass(ctx context.Context, table string) error {
	c.count(table, 1)
	defer c.count(table, -1)
	select {
	case <-c.full:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func TestWorkersAreLimitedPerTableAndInAll(t *testing.T) {
	t.Parallel()
	source := dbtest.Postgres(t)
	makeTable(t, source, "gentle", 900)
	makeTable(t, source, "other", 600)
	for tables, most := range map[string]int{"*": 5, "gentle": 2} {
		target, c := dbtest.Postgres(t), newCrowd(most)
		require.NoError(t, newReplicator(t, source.Engine, onInsert(target, c.pass), replication.Config{
			Tables: []string{tables}, ChunkRows: 60, Limits: replication.Limits{Workers: 5}, PerTable: replication.PerTable{"gentle": {Workers: 2}},
		}).Load(bounded(t)))
		assert.Equal(t, most, c.most["all"])
		assert.LessOrEqual(t, c.most["gentle"], 2)
		dbtest.RequireEqual(t, source, target, "gentle")
	}
}

func TestWorkersChangeDuringALoad(t *testing.T) {
	t.Parallel()
	for _, from := range []string{"this replicator", "another"} {
		parallel(t, from, func(t *testing.T) {
			eachMode(t, func(t *testing.T, m mode) {
				dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
					target := dbtest.Postgres(t)
					makeOrders(t, source, 600)
					var setter *replication.Replicator
					raise, c := onCall(1, func() { assert.NoError(t, setter.SetWorkers(bounded(t), 3)) }), newCrowd(3)
					ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
					defer cancel()
					r := newReplicator(t, source.Engine, onInsert(target, c.pass), replication.Config{
						ChunkRows: 60, Limits: replication.Limits{Workers: 1, Throttle: raise},
					})
					if setter = r; from == "another" {
						setter = between(t, dbtest.Open(t, source.URL), dbtest.Open(t, target.URL), replication.Config{})
					}
					require.NoError(t, m.run(r, ctx))
					assert.Equal(t, 3, c.most["all"])
					dbtest.RequireEqual(t, source, target)
				})
			})
		})
	}
}

func TestRatesAreHeldTo(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string]replication.Limits{"rows": {RowsPerSecond: 200}, "bytes": {BytesPerSecond: 40_000}} {
		parallel(t, name, func(t *testing.T) {
			dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
				makeOrders(t, source, 200)
				var began time.Time
				var took time.Duration
				limits := limits
				limits.Throttle = onCall(1, func() { began = time.Now() })
				finish(t, loading, source, dbtest.New(t, source.Dialect), replication.Config{
					ChunkRows: 50, Limits: limits,
					Progress: func(p replication.Progress) {
						if p.State == replication.Indexing {
							took = time.Since(began)
						}
					},
				})
				assert.Greater(t, took, 800*time.Millisecond)
			})
		})
	}
}

func TestThrottleHoldsNoLockOnTheSource(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		source, target := dbtest.Postgres(t), dbtest.Postgres(t)
		makeOrders(t, source, 300)
		calls := 0
		finish(t, m, source, target, replication.Config{
			ReadingType: accessplan.Index(), ChunkRows: 100,
			Limits: replication.Limits{Workers: 1, Throttle: func(ctx context.Context) error {
				calls++
				_, err := source.SQL.ExecContext(ctx, `DO 'BEGIN LOCK orders NOWAIT; END'`)
				return err
			}},
		})
		assert.Equal(t, 3, calls)
	})
}

func TestServerCrashIsRiddenOut(t *testing.T) {
	t.Parallel()
	cluster := pgtest.Start(t)
	for _, m := range modes {
		source, target := dbtest.Open(t, cluster.URL(t)), dbtest.Open(t, cluster.URL(t))
		source.SQL.SetMaxIdleConns(0)
		target.SQL.SetMaxIdleConns(0)
		makeOrders(t, source, 600)
		// The crash empties this copy, and leaves the marks of its chunks.
		makeTable(t, source, "unlogged", 100)
		target.Exec(t, `CREATE UNLOGGED TABLE unlogged (id integer, region text, amount integer, note text)`)
		if m.captures {
			require.ErrorContains(t, between(t, source, target, replication.Config{}).Once(bounded(t)), "public.unlogged is unlogged")
			target.Exec(t, `ALTER TABLE unlogged SET LOGGED`)
		}
		crash := onCall(7, func() {
			cluster.Crash(t)
			cluster.Restart(t)
		})
		finish(t, m, source, target, replication.Config{
			ChunkRows: 60, Limits: replication.Limits{Workers: 2, Throttle: crash}, PerTable: replication.PerTable{"unlogged": {Priority: -1}},
		})
	}
}

func TestTerminatedBackendIsRetried(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		source, target := dbtest.Postgres(t), dbtest.Postgres(t)
		makeOrders(t, source, 400)
		var calls atomic.Int64
		sink := onInsert(target, func(context.Context, string) error {
			if victim := map[int64]*dbtest.DB{2: target, 5: source}[calls.Add(1)]; victim != nil {
				assert.Positive(t, victim.Int(t, terminateOthers))
			}
			return nil
		})
		require.NoError(t, m.run(newReplicator(t, source.Engine, sink, replication.Config{ChunkRows: 60}), bounded(t)))
		dbtest.RequireEqual(t, source, target)
	})
}

func TestBusySQLiteTargetIsWaitedFor(t *testing.T) {
	t.Parallel()
	source, target := dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 300)
	impatient, err := sql.Open("sqlite", strings.TrimPrefix(target.URL, "sqlite:"))
	require.NoError(t, err)
	defer impatient.Close()

	var holder atomic.Pointer[sql.Tx]
	hold := onCall(2, func() {
		tx, err := target.SQL.Begin()
		assert.NoError(t, err)
		holder.Store(tx)
	})
	retried := false
	logger := slog.New(slog.NewTextHandler(logged(func(line string) {
		if tx := holder.Load(); tx != nil && strings.Contains(line, "trying again") {
			retried = true
			_ = tx.Rollback() // a later line finds it done
		}
	}), nil))
	require.NoError(t, newReplicator(t, source.Engine, sqlite.New(impatient), replication.Config{
		ChunkRows: 100, Logger: logger, Limits: replication.Limits{Workers: 1, Throttle: hold},
	}).Load(bounded(t)))
	assert.True(t, retried)
	dbtest.RequireEqual(t, source, target)
}

func TestWorkersOnASQLiteSourceWithoutWALDoNotBlockEachOther(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Open(t, "sqlite:"+filepath.Join(t.TempDir(), "journal.db")), dbtest.SQLite(t)
	makeTable(t, source, "first", 300)
	makeTable(t, source, "second", 300)
	ctx, cancel := context.WithCancel(bounded(t))
	defer cancel()
	logger := slog.New(slog.NewTextHandler(logged(func(line string) {
		if !assert.NotContains(t, line, "trying again") {
			cancel()
		}
	}), nil))
	require.NoError(t, between(t, source, target, replication.Config{ChunkRows: 50, Logger: logger}).Once(ctx))
	dbtest.RequireEqual(t, source, target)
}

func TestFailedTableStopsNoOtherAndIsNamed(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
			makeTable(t, source, "bad", 300)
			makeTable(t, source, "good", 200)
			target.Exec(t, `CREATE TABLE bad (id integer PRIMARY KEY, region text, amount bigint CHECK (amount <> 1500), note text)`)
			config := replication.Config{ChunkRows: 60}
			err := m.run(between(t, source, target, config), bounded(t))
			failure, named := errors.AsType[*replication.TableError](err)
			require.True(t, named, err)
			assert.Equal(t, "bad", failure.Table.Name)
			assert.Regexp(t, `id=150|contains \(150,`, err)
			assert.NotContains(t, err.Error(), "good")
			dbtest.RequireEqual(t, source, target, "good")

			source.Exec(t, `UPDATE bad SET amount = 0 WHERE id = 150`)
			finish(t, m, source, target, config)
		})
	})
}

func TestProgressAddsUp(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		makeOrders(t, source, 400)
		var reports []replication.Progress
		config := replication.Config{
			ReadingType: accessplan.Index(), ChunkRows: 100, Progress: func(p replication.Progress) { reports = append(reports, p) },
		}
		finish(t, loading, source, target, config)
		require.Len(t, reports, 7)
		for chunks, p := range reports[:5] {
			assert.Equal(t, replication.Loading, p.State)
			assert.EqualValues(t, []int64{int64(chunks), 4, int64(100 * chunks)}, []int64{int64(p.Chunks), int64(p.TotalChunks), p.Rows})
			assert.InDelta(t, 400, p.TotalRows, 40)
			assert.InDelta(t, 225*p.Rows, p.Bytes, float64(25*p.Rows))
			assert.Equal(t, chunks > 0, p.RowsPerSecond > 0)
			assert.Equal(t, chunks > 0 && chunks < 4, p.Left > 0)
		}
		assert.Equal(t, []replication.State{replication.Indexing, replication.Loaded}, []replication.State{reports[5].State, reports[6].State})
		assert.EqualValues(t, 400, reports[6].Rows)

		reports = nil
		assert.Zero(t, finish(t, loading, source, target, config))
		require.Len(t, reports, 1)
		assert.Equal(t, "already loaded; nothing to do", reports[0].Note)
	})
}

func TestSilentByDefault(t *testing.T) {
	t.Parallel()
	source, target := dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 10)
	child := childJob{Source: source.URL, Target: target.URL, Captures: true}.command(t)
	child.Stderr = nil
	out, err := child.CombinedOutput()
	require.NoError(t, err)
	assert.Regexp(t, `^\d+$`, string(out), "only the child's own figure")
	dbtest.RequireEqual(t, source, target)
}

func TestDelimitationsLoadEachRowOnce(t *testing.T) {
	t.Parallel()
	for name, reading := range readingTypes {
		parallel(t, name, func(t *testing.T) {
			eachMode(t, func(t *testing.T, m mode) {
				dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
					makeOrders(t, source, 300)
					source.Exec(t, `UPDATE orders SET amount = NULL WHERE id % 7 = 0`)
					assert.EqualValues(t, 300, finish(t, m, source, dbtest.SQLite(t), replication.Config{
						ReadingType: reading, ChunkRows: 100,
						PerTable: replication.PerTable{"orders": {Delimitations: []engine.Condition{
							{SQL: "amount < $1", Args: []engine.Value{engine.IntValue(1000)}}, {SQL: "region = 'eu'"},
						}}},
					}))
				})
			})
		})
	}
}

// ownPool is an engine on a pool of some size, and the number of that pool's connections which are in use.
func ownPool(t *testing.T, db *dbtest.DB, size int) (dbtest.Engine, func() int) {
	if db.Dialect == engine.Postgres {
		pool := pgtest.Pool(t, withParameter(db.URL, fmt.Sprint("application_name=ours&pool_max_conns=", size)))
		return postgres.New(pool), func() int {
			stat := pool.Stat()
			return int(db.Int(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'ours'`)) -
				int(stat.IdleConns())
		}
	}
	pool := dbtest.Open(t, db.URL).SQL
	pool.SetMaxOpenConns(size)
	return sqlite.New(pool), func() int { return pool.Stats().InUse }
}

func TestPoolsOfOneConnection(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
			config := replication.Config{ChunkRows: 60, PerTable: replication.PerTable{
				"indexed": {ReadingType: accessplan.Index("amount").Temporary()},
				"staged":  {ReadingType: accessplan.ClusterPointer{Store: dbtest.SQLite(t).Engine}},
			}}
			for _, name := range []string{"scanned", "indexed", "staged"} {
				makeTable(t, source, name, 200)
			}
			from, _ := ownPool(t, source, 1)
			to, _ := ownPool(t, target, 1)
			r := newReplicator(t, from, to, config)
			require.NoError(t, m.run(r, bounded(t)))
			if m.captures {
				source.Exec(t, `UPDATE scanned SET amount = 0; DELETE FROM staged WHERE id > 9`)
			}
			m.handOver(t, r)
			dbtest.RequireEqual(t, source, target)
		})
	})
}

// It is not parallel, since it looks at all goroutines.
func TestCancellingLeaksNothing(t *testing.T) {
	for _, dialect := range dialects {
		source, target := dbtest.New(t, dialect), dbtest.New(t, dialect)
		makeOrders(t, source, 600)
		from, fromInUse := ownPool(t, source, 8)
		to, toInUse := ownPool(t, target, 8)
		for _, run := range []func(*replication.Replicator, context.Context) error{loading.run, (*replication.Replicator).Replicate} {
			ctx, cancel := context.WithCancel(bounded(t))
			r := newReplicator(t, from, to, replication.Config{ChunkRows: 40, Replace: true, Limits: replication.Limits{Throttle: onCall(6, cancel)}})
			require.ErrorIs(t, run(r, ctx), context.Canceled)
			assert.EventuallyWithT(t, func(t *assert.CollectT) {
				stacks := make([]byte, 4<<20)
				assert.NotRegexp(t, `tablerelay/(replication|engine|queue|trigger|accessplan)[./]`, string(stacks[:runtime.Stack(stacks, true)]))
				assert.Zero(t, fromInUse())
				assert.Zero(t, toInUse())
			}, 20*time.Second, 20*time.Millisecond)
		}
	}
}

func TestTargetThatIsDownLeavesTheWorkersToTheOthers(t *testing.T) {
	t.Parallel()
	source, down, up := dbtest.SQLite(t), dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 300)
	budget, err := replication.NewBudget(replication.Limits{Workers: 2})
	require.NoError(t, err)
	orders, err := source.Engine.Describe(bounded(t), "orders")
	require.NoError(t, err)
	load := func(ctx context.Context, sink engine.Sink) error {
		plan := accessplan.Plan{Table: orders, Planner: accessplan.AccessPlanner{ChunkRows: 30}}
		return replication.Loader{Source: source.Engine, Sink: sink, Budget: budget}.Load(ctx, plan)
	}

	var back atomic.Bool
	failing, result := make(chan struct{}), make(chan error, 1)
	announce := onCall(2, func() { close(failing) })
	go func() {
		result <- load(bounded(t), onInsert(down, func(ctx context.Context, _ string) error {
			if back.Load() {
				return nil
			}
			return errors.Join(announce(ctx), engine.Passing(errInjected))
		}))
	}()
	<-failing
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	assert.NoError(t, load(ctx, up.Engine))
	back.Store(true)
	require.NoError(t, <-result)
	dbtest.RequireEqual(t, source, up)
	dbtest.RequireEqual(t, source, down)
}
