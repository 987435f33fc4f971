package replication_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

func requireRecorded(t *testing.T, source *dbtest.DB, sink *enginetest.Recorder, table string) {
	t.Helper()
	name := table
	if source.Dialect == engine.Postgres {
		name = "public." + table
	}
	var rows []string
	for _, row := range sink.Rows(name) {
		rows = append(rows, fmt.Sprintf("%v|%v", row[0], row[1]))
	}
	require.ElementsMatch(t, source.Strings(t, `SELECT a, b FROM `+table), rows)
}

func TestLeastSinkLoadsAndReplicates(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx, sink := bounded(t), new(enginetest.Recorder)
		source.Exec(t, `CREATE TABLE t (a integer PRIMARY KEY, b text); INSERT INTO t VALUES (1, 'x'), (2, 'y'), (3, 'z')`)
		r := newReplicator(t, source.Engine, sink, replication.Config{})
		replicate(t, r)
		require.NoError(t, r.Wait(ctx))
		source.Exec(t, `UPDATE t SET b = 'new' WHERE a = 1; DELETE FROM t WHERE a = 2`)
		require.NoError(t, r.Wait(ctx))
		requireRecorded(t, source, sink, "t")

		deletes := sink.Calls(enginetest.OpDelete)
		require.Len(t, deletes, 1)
		require.Equal(t, [][]any{{int64(2)}}, deletes[0].Rows, "an updated row is never missing")
		require.Empty(t, sink.Calls(enginetest.OpTruncate))

		require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true}))
		require.Empty(t, ownObjects(t, source))
	})
}

// A fault at any call, before or after its effect, is followed by a change of the source and a new run.
func TestLeastSinkSurvivesAFaultAnywhere(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"load", "replicate"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			for n, hit := 1, true; hit; n++ {
				ctx, source, fault := bounded(t), dbtest.SQLite(t), errors.New("injected")
				source.Exec(t, `CREATE TABLE t (a integer PRIMARY KEY, b text); CREATE TABLE bag (a integer, b text);
					INSERT INTO t VALUES (1, 'x'), (2, 'y'); INSERT INTO bag VALUES (1, 'x'), (1, 'x')`)
				nth := enginetest.FailNth(enginetest.AnyOp, n, fault)
				hook := func(ctx context.Context, call enginetest.Call) error {
					if call.Op == enginetest.OpCheckpoints {
						return nil
					}
					return nth(ctx, call)
				}
				sink := &enginetest.Recorder{Before: hook, After: hook}
				r := newReplicator(t, source.Engine, sink, replication.Config{Limits: replication.Limits{Workers: 1}})
				run := r.Once
				if mode == "load" {
					run = r.Load
				}
				err := run(ctx)
				hit = slices.ContainsFunc(sink.Calls(enginetest.AnyOp), func(c enginetest.Call) bool { return c.Err != nil })
				if !hit {
					require.NoError(t, err)
					break
				}
				if mode == "replicate" {
					source.Exec(t, `DELETE FROM t WHERE a = 1; INSERT INTO bag VALUES (2, 'y')`)
				}
				require.NoError(t, run(ctx), "after a fault at call %d", n)
				requireRecorded(t, source, sink, "t")
				requireRecorded(t, source, sink, "bag")
			}
		})
	}
}
