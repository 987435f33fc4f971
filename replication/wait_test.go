package replication_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

func TestWaitingBesideAnotherProcessEnds(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 3)
	source.Exec(t, `CREATE TABLE notes (id integer PRIMARY KEY)`)
	leader := between(t, source, target, replication.Config{Tables: []string{"o*"}})
	replicate(t, leader)
	require.NoError(t, leader.Wait(ctx))

	wider := between(t, source, target, replication.Config{Patience: time.Millisecond})
	require.ErrorContains(t, wider.Once(ctx), "has not taken up notes")

	target.Exec(t, `CREATE TABLE offers (id integer PRIMARY KEY); INSERT INTO offers VALUES (1)`)
	source.Exec(t, `CREATE TABLE offers (id integer PRIMARY KEY)`)
	require.ErrorIs(t, leader.Wait(ctx), replication.ErrUsersTable)
	require.ErrorContains(t, between(t, source, target, replication.Config{Tables: []string{"o*"}}).Once(ctx), "already holds rows")
}

func TestWaitEndsWhenTheReplicationIsStopped(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.SQLite(t), dbtest.SQLite(t)
	makeOrders(t, source, 3)
	r := between(t, source, target, replication.Config{})
	require.NoError(t, r.Once(ctx))
	source.Exec(t, `DELETE FROM orders`)

	// The first look reads the head and the records. The stop comes before the second.
	var reads atomic.Int64
	watched := enginetest.Inject(target.Engine, enginetest.Hooks{Before: func(_ context.Context, call enginetest.Call) error {
		if call.Op == enginetest.OpCheckpoints && reads.Add(1) == 3 {
			return r.Stop(ctx, replication.StopOptions{All: true, Abandon: true})
		}
		return nil
	}})
	require.ErrorContains(t, newReplicator(t, source.Engine, watched, replication.Config{}).Wait(ctx), "was stopped")
}
