package replication_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

var stopAll = replication.StopOptions{All: true}

func TestStopSetsSequencesAndForeignKeys(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.Postgres(t), dbtest.Postgres(t)
	source.Exec(t, `CREATE TABLE parent (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
		CREATE TABLE child (id serial PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE)`)
	r := between(t, source, target, replication.Config{})
	require.NoError(t, r.Once(ctx))
	source.Exec(t, `INSERT INTO parent SELECT FROM generate_series(1, 9); DELETE FROM parent WHERE id > 1; INSERT INTO child (parent) VALUES (1)`)
	keys := `SELECT convalidated::text FROM pg_constraint WHERE contype = 'f'`

	require.NoError(t, r.Stop(ctx, replication.StopOptions{Tables: []string{"child"}}))
	require.Empty(t, target.Strings(t, keys), "its parent is still being written")
	interrupted := enginetest.Inject(target.Engine, enginetest.Hooks{Before: func(_ context.Context, call enginetest.Call) error {
		if call.Op == enginetest.OpValidateForeignKeys {
			assert.Equal(t, []string{"false"}, target.Strings(t, keys), "the copy is usable before its keys are validated")
			assert.EqualValues(t, 10, target.Int(t, `INSERT INTO parent DEFAULT VALUES RETURNING id`))
		}
		return nil
	}})
	require.NoError(t, newReplicator(t, source.Engine, interrupted, replication.Config{}).Stop(ctx, stopAll))
	require.Equal(t, []string{"true"}, target.Strings(t, keys))
	require.EqualValues(t, 2, target.Int(t, `INSERT INTO child (parent) VALUES (10) RETURNING id`))
}

func TestInterruptedStopCanBeRepeated(t *testing.T) {
	t.Parallel()
	for n, hit := 1, true; hit; n++ {
		ctx, source, target := bounded(t), dbtest.SQLite(t), dbtest.SQLite(t)
		makeOrders(t, source, 3)
		r := between(t, source, target, replication.Config{})
		require.NoError(t, r.Once(ctx))
		source.Exec(t, `DELETE FROM orders WHERE id = 1`)

		fault := errors.New("injected")
		hook := enginetest.FailNth(enginetest.OpCommit, n, fault)
		err := newReplicator(t, source.Engine, enginetest.Inject(target.Engine, enginetest.Hooks{Before: hook, After: hook}), replication.Config{}).Stop(ctx, stopAll)
		if hit = err != nil; hit {
			require.NoError(t, r.Stop(ctx, stopAll), "after a fault at commit %d", n)
		}
		dbtest.RequireEqual(t, source, target)
		require.Empty(t, ownObjects(t, source))
		require.ErrorIs(t, r.Once(ctx), replication.ErrUsersTable)
	}
}

func TestStopWithATargetThatIsGone(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx, cluster, kept := bounded(t), pgtest.Start(t), dbtest.SQLite(t)
		lost := dbtest.Open(t, cluster.URL(t))
		makeOrders(t, source, 5)
		config := replication.Config{Label: "the warehouse"}
		require.NoError(t, between(t, source, lost, config).Once(ctx))
		other := between(t, source, kept, replication.Config{})
		require.NoError(t, other.Once(ctx))
		cluster.Crash(t)

		r := between(t, source, lost, config)
		require.Error(t, r.Stop(ctx, stopAll))
		require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true, Abandon: true}))
		require.Error(t, between(t, source, lost, replication.Config{}).Stop(ctx, replication.StopOptions{All: true, Abandon: true}),
			"the remaining consumer is another target's")
		source.Exec(t, `DELETE FROM orders WHERE id = 1`)
		require.NoError(t, other.Stop(ctx, stopAll))
		dbtest.RequireEqual(t, source, kept)
		require.Empty(t, ownObjects(t, source))
	})
}

func TestStopWithATargetThatWasReplaced(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx, config := bounded(t), replication.Config{Label: "the report"}
		makeOrders(t, source, 5)
		require.NoError(t, between(t, source, dbtest.SQLite(t), config).Once(ctx))
		r := between(t, source, dbtest.SQLite(t), config)
		require.ErrorContains(t, r.Stop(ctx, stopAll), "--abandon")
		require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true, Abandon: true}))
		require.Empty(t, ownObjects(t, source))
	})
}

func TestCutoverWithASourceThatIsGone(t *testing.T) {
	t.Parallel()
	ctx, cluster, target := bounded(t), pgtest.Start(t), dbtest.Postgres(t)
	source := dbtest.Open(t, cluster.URL(t))
	source.Exec(t, `CREATE TABLE t (id serial PRIMARY KEY)`)
	r := between(t, source, target, replication.Config{})
	require.NoError(t, r.Once(ctx))
	source.Exec(t, `INSERT INTO t SELECT FROM generate_series(1, 5)`)
	require.NoError(t, r.Once(ctx))
	cluster.Crash(t)
	require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true, Abandon: true}))
	require.EqualValues(t, 6, target.Int(t, `INSERT INTO t DEFAULT VALUES RETURNING id`))
}

// standingBy is a Logger that signals when its process has found another at work.
func standingBy() (*slog.Logger, <-chan struct{}) {
	w := messageWatch{text: "standing by", seen: make(chan struct{}, 1)}
	return slog.New(slog.NewTextHandler(w, nil)), w.seen
}

type messageWatch struct {
	text string
	seen chan struct{}
}

func (w messageWatch) Write(line []byte) (int, error) {
	if strings.Contains(string(line), w.text) && len(w.seen) == 0 {
		w.seen <- struct{}{}
	}
	return len(line), nil
}

func TestStandbyWithReplaceSparesWhatWasStoppedMeanwhile(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx, target := bounded(t), dbtest.SQLite(t)
		makeOrders(t, source, 3)
		source.Exec(t, `CREATE TABLE notes (id integer PRIMARY KEY)`)
		leader := between(t, source, target, replication.Config{Replace: true})
		stopLeader := replicate(t, leader)
		require.NoError(t, leader.Wait(ctx))
		standBy := func() (*replication.Replicator, <-chan error) {
			logger, waiting := standingBy()
			r, ended := between(t, source, target, replication.Config{Replace: true, Logger: logger}), make(chan error, 1)
			go func() { ended <- r.Replicate(ctx) }()
			<-waiting
			return r, ended
		}

		second, secondEnded := standBy()
		require.NoError(t, leader.Stop(ctx, replication.StopOptions{Tables: []string{"orders"}}))
		target.Exec(t, `INSERT INTO orders VALUES (4, 'mine', 0, NULL)`)
		stopLeader()
		source.Exec(t, `INSERT INTO notes VALUES (1)`)
		require.NoError(t, second.Wait(ctx))
		require.Equal(t, replication.Stopped, statusOf(t, second, "orders").State)

		_, thirdEnded := standBy()
		require.NoError(t, second.Stop(ctx, stopAll))
		require.NoError(t, <-secondEnded)
		require.NoError(t, <-thirdEnded)
		require.EqualValues(t, 4, target.Int(t, `SELECT count(*) FROM orders`))
		require.Empty(t, ownObjects(t, source))
	})
}

func TestReplicatorWithReplaceThatMissedTheStopEnds(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 3)
	var down atomic.Bool
	cutOff := enginetest.Inject(target.Engine, enginetest.Hooks{Before: func(context.Context, enginetest.Call) error {
		if down.Load() {
			return engine.Passing(errors.New("down"))
		}
		return nil
	}})
	interruption := messageWatch{text: "interrupted", seen: make(chan struct{}, 1)}
	r := newReplicator(t, source.Engine, cutOff, replication.Config{Replace: true, Logger: slog.New(slog.NewTextHandler(interruption, nil))})
	ended := make(chan error, 1)
	go func() { ended <- r.Replicate(ctx) }()
	require.NoError(t, r.Wait(ctx))

	down.Store(true)
	<-interruption.seen
	require.NoError(t, between(t, source, target, replication.Config{}).Stop(ctx, stopAll))
	target.Exec(t, `INSERT INTO orders VALUES (4, 'mine', 0, NULL)`)
	down.Store(false)
	require.NoError(t, <-ended)
	require.EqualValues(t, 4, target.Int(t, `SELECT count(*) FROM orders`))
}

func TestFailedStopLeavesTheScheduleInForce(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 3)
	r := between(t, source, target, replication.Config{})
	require.NoError(t, r.Once(ctx))
	target.Exec(t, `CREATE UNIQUE INDEX one_each ON orders (amount)`)
	source.Exec(t, `UPDATE orders SET amount = 0`)
	require.ErrorContains(t, r.Stop(ctx, stopAll), "orders")
	require.Zero(t, target.Int(t, `SELECT count(*) FROM tablerelay_checkpoints WHERE value LIKE '%"hurry"%'`))
}

func TestStopTellsOfAnEarlierTargetInTheSamePlace(t *testing.T) {
	t.Parallel()
	ctx, source := bounded(t), dbtest.SQLite(t)
	makeOrders(t, source, 3)
	warning := messageWatch{text: "--abandon", seen: make(chan struct{}, 1)}
	config := replication.Config{Label: "the report", Logger: slog.New(slog.NewTextHandler(warning, nil))}
	require.NoError(t, between(t, source, dbtest.SQLite(t), config).Once(ctx))
	require.Empty(t, warning.seen)

	r := between(t, source, dbtest.SQLite(t), config)
	require.NoError(t, r.Once(ctx))
	require.Len(t, warning.seen, 1)
	<-warning.seen
	require.NoError(t, r.Stop(ctx, stopAll))
	require.Len(t, warning.seen, 1)
	require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true, Abandon: true}))
	require.Empty(t, ownObjects(t, source))
}
