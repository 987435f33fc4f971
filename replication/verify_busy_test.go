package replication_test

import (
	"context"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/trigger"
)

// restless is a source that does something before each snapshot.
type restless struct {
	engine.Source
	before func()
}

func (r restless) Snapshot(ctx context.Context, readers int) (engine.Snapshot, error) {
	r.before()
	return r.Source.Snapshot(ctx, readers)
}

// neverAtRest verifies a table without a key, which is written to between the two snapshots of every look.
func neverAtRest(t *testing.T, source, target *dbtest.DB, afterBatch string) ([]replication.VerifyReport, error) {
	source.Exec(t, `CREATE TABLE bag (a text, n integer); INSERT INTO bag VALUES ('a', 1), ('a', 1), ('b', 2), ('hot', 0)`)
	replicator := between(t, source, target, replication.Config{})
	require.NoError(t, replicator.Once(bounded(t)))
	target.Exec(t, afterBatch)
	const write = `UPDATE bag SET n = n + 1 WHERE a = 'hot'; INSERT INTO bag VALUES ('new', 0)`
	source.Exec(t, write)
	return newReplicator(t, restless{source.Engine, func() {
		source.Exec(t, write)
		// The source is never told, so its log stays as it would under a replicator that is a little behind.
		batch, err := logOf(t, source).Begin(bounded(t))
		require.NoError(t, err)
		require.NoError(t, replication.Applier{Source: source.Engine, Sink: target.Engine}.Handle(bounded(t), batch))
		target.Exec(t, afterBatch)
		source.Exec(t, write)
	}}, target.Engine, replication.Config{}).Verify(bounded(t), replication.VerifyOptions{})
}

func logOf(t *testing.T, source *dbtest.DB) *trigger.Log {
	consumers := source.Strings(t, `SELECT name FROM `+source.Dialect.Own("buffer_consumers").SQL())
	require.Len(t, consumers, 1)
	return trigger.Capture{Source: source.Engine}.Log(consumers[0])
}

func TestVerifyAKeylessTableThatNeverRests(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		reports, err := neverAtRest(t, source, target, `SELECT 1`)
		require.NoError(t, err)
		bag := reports[0].Tables[0]
		assert.GreaterOrEqual(t, bag.Rows, int64(3))
		assert.Positive(t, bag.Pending)
		assert.Zero(t, bag.Remaining)
	})
}

func TestVerifyNeverPassesAWrongKeylessTable(t *testing.T) {
	t.Parallel()
	reports, err := neverAtRest(t, dbtest.SQLite(t), dbtest.SQLite(t), `UPDATE bag SET a = 'B' WHERE a = 'b'`)
	require.ErrorContains(t, err, "cannot be compared")
	assert.Empty(t, reports[0].Tables)
}

// journalled makes a SQLite file that is not in WAL mode.
func journalled(t testing.TB) *dbtest.DB {
	return dbtest.Open(t, "sqlite:"+filepath.Join(t.TempDir(), "test.db"))
}

func TestVerifyWithoutWALLooksUpAnyKey(t *testing.T) {
	t.Parallel()
	source, target := journalled(t), journalled(t)
	source.Exec(t, `CREATE TABLE odd (k PRIMARY KEY COLLATE NOCASE, n); INSERT INTO odd VALUES ('a', 1), (0.1, 1)`)
	r := between(t, source, target, replication.Config{})
	require.NoError(t, r.Once(bounded(t)))
	target.Exec(t, `UPDATE odd SET k = 'A' WHERE k = 'a'; UPDATE odd SET n = 2 WHERE k = 0.1; INSERT INTO odd VALUES (NULL, 1), (x'00', 1)`)
	table := verify(t, r, repairing).Tables[0]
	assert.Equal(t, []int64{1, 3, 1, 0}, []int64{table.Missing, table.Extra, table.Different, table.Remaining})
	dbtest.RequireEqual(t, source, target)
}

func TestVerifyWithoutWALBesideAPoolOfOne(t *testing.T) {
	t.Parallel()
	single := func(t testing.TB) *dbtest.DB {
		db := dbtest.Postgres(t)
		db.Engine = dbtest.Open(t, withParameter(db.URL, "pool_max_conns=1")).Engine
		return db
	}
	for name, open := range map[string][2]func(testing.TB) *dbtest.DB{"source": {journalled, single}, "target": {single, journalled}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, target := open[0](t), open[1](t)
			source.Exec(t, `CREATE TABLE days (day date, price numeric(9,2), n integer, PRIMARY KEY (day, price));
				INSERT INTO days VALUES ('2024-01-01', 1.5, 1), ('2024-01-02', 2, 1), ('2024-01-03', 2.25, 1)`)
			r := between(t, source, target, replication.Config{})
			require.NoError(t, r.Once(bounded(t)))
			target.Exec(t, `UPDATE days SET n = 2 WHERE price = 1.5; UPDATE days SET day = '2024-02-02' WHERE price = 2`)
			table := verify(t, r, repairing).Tables[0]
			assert.Equal(t, []int64{1, 1, 1, 0}, []int64{table.Missing, table.Extra, table.Different, table.Remaining})
		})
	}
}

func TestVerifyNeverWaitsWhileItHoldsWriters(t *testing.T) {
	t.Parallel()
	source, target := journalled(t), dbtest.SQLite(t)
	source.Exec(t, `CREATE TABLE bag (n integer); INSERT INTO bag SELECT n FROM `+series(1000))
	require.NoError(t, between(t, source, target, replication.Config{}).Once(bounded(t)))
	requireHealthy(t, between(t, source, target, replication.Config{Limits: replication.Limits{
		RowsPerSecond: 1, Throttle: onCall(1, func() { t.Error("throttled under a lock") }),
	}}))
}

func TestVerifyLetsWritersIntoAFileWithoutWAL(t *testing.T) {
	t.Parallel()
	for name, open := range map[string][2]func(testing.TB) *dbtest.DB{
		"source": {journalled, dbtest.Postgres}, "target": {dbtest.Postgres, journalled}, "both": {journalled, journalled},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, source, target := bounded(t), open[0](t), open[1](t)
			makeOrders(t, source, 60)
			replicator := between(t, source, target, replication.Config{})
			require.NoError(t, replicator.Once(ctx))
			target.Exec(t, spoilOrders)

			// Rows move from chunk to chunk in mid-scan. The first changes reach the copy, and the rest stay pending.
			var chunks atomic.Int64
			r := between(t, source, target, replication.Config{ChunkRows: 20, Limits: replication.Limits{Workers: 1, Throttle: func(context.Context) error {
				n := chunks.Add(1)
				if n > 6 {
					return nil
				}
				_, err := source.SQL.ExecContext(ctx, `UPDATE orders SET id = -id WHERE id = 61 - $1`, n)
				if err == nil {
					_, err = source.SQL.ExecContext(ctx, `UPDATE orders SET amount = 0 WHERE id = 30 + $1`, n)
				}
				if err == nil && n == 2 {
					err = replicator.Once(ctx)
				}
				assert.NoError(t, err)
				return err
			}}})
			requireRepairs(t, r, spoiltOrders...)
			require.NoError(t, replicator.Once(ctx))
			dbtest.RequireEqual(t, source, target)
		})
	}
}
