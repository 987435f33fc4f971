package replication_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

// wholeJob loads, replaces that copy by a replica, follows a change, and stops.
func wholeJob(t *testing.T, source, target *dbtest.DB, through engine.Source, into engine.Sink) {
	t.Helper()
	ctx, config := bounded(t), replication.Config{ChunkRows: 100}
	require.NoError(t, newReplicator(t, through, into, config).Load(ctx))
	dbtest.RequireEqual(t, source, target)

	config.Replace = true
	r := newReplicator(t, through, into, config)
	replicate(t, r)
	require.NoError(t, r.Wait(ctx))
	source.Exec(t, `UPDATE orders SET amount = 0 WHERE id < 50; ALTER TABLE orders ADD extra int`)
	require.NoError(t, r.Wait(ctx))
	dbtest.RequireEqual(t, source, target)
	require.NoError(t, r.Stop(ctx, stopAll))
	require.Empty(t, ownObjects(t, source))
}

func TestOrdinaryRoleWithShortTimeouts(t *testing.T) {
	t.Parallel()
	var dbs, limited [2]*dbtest.DB
	for i := range dbs {
		superuser := pgtest.URL(t)
		owner := pgtest.Role(t, superuser)
		dbs[i] = dbtest.Open(t, withParameter(owner, "statement_timeout=0&idle_in_transaction_session_timeout=0"))
		dbs[i].Exec(t, `ALTER ROLE CURRENT_USER SET statement_timeout = 200; ALTER ROLE CURRENT_USER SET idle_in_transaction_session_timeout = 200`)
		limited[i] = dbtest.Open(t, owner)
	}
	makeOrders(t, dbs[0], 300)

	// Every chunk and batch keeps a transaction on each side idle for longer than the timeout.
	slow := enginetest.Inject(limited[1].Engine, enginetest.Hooks{After: func(_ context.Context, call enginetest.Call) error {
		if call.Op == enginetest.OpInsert || call.Op == enginetest.OpMerge {
			dbs[0].Exec(t, `SELECT pg_sleep(0.3)`)
		}
		return nil
	}})
	wholeJob(t, dbs[0], dbs[1], limited[0].Engine, slow)
}

func TestCheckPrintsTheMissingGrant(t *testing.T) {
	t.Parallel()
	ctx, superuser := bounded(t), pgtest.URL(t)
	admin, role := dbtest.Open(t, superuser), dbtest.Open(t, pgtest.Role(t, superuser))
	makeOrders(t, admin, 3)
	target := dbtest.Postgres(t)
	r := between(t, role, target, replication.Config{})
	name := role.Strings(t, `SELECT current_user::text`)[0]

	_, err := r.Check(ctx)
	require.ErrorContains(t, err, "GRANT SELECT")
	admin.Exec(t, `GRANT SELECT ON orders TO `+name)
	_, err = r.Check(ctx)
	require.ErrorContains(t, err, "orders")
	require.Error(t, r.Once(ctx))
	admin.Exec(t, `ALTER TABLE orders OWNER TO `+name)
	reports, err := r.Check(ctx)
	require.NoError(t, err)
	require.Equal(t, engine.Key{"id"}, reports[0].Tables[0].Source.Key)
	require.Empty(t, ownObjects(t, admin))
	require.Empty(t, ownObjects(t, target))
}

func TestThroughPgBouncer(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	makeOrders(t, source, 300)
	pooledSource, pooledTarget := pgtest.Bouncer(t, source.URL), pgtest.Bouncer(t, target.URL)
	wholeJob(t, source, target, dbtest.Open(t, pooledSource).Engine, dbtest.Open(t, pooledTarget).Engine)

	// Open transactions pin different server connections, so these see all that were used.
	for _, pooled := range []string{pooledSource, pooledTarget} {
		db := dbtest.Open(t, withParameter(pooled, "default_query_exec_mode=simple_protocol"))
		for range 8 {
			var leaked string
			require.NoError(t, begin(t, db, `SELECT 1`).QueryRow(`SELECT coalesce(string_agg(name, ' '), '') FROM pg_settings WHERE source = 'session'
				AND name NOT IN ('application_name', 'client_encoding', 'DateStyle', 'TimeZone', 'standard_conforming_strings')`).Scan(&leaked))
			require.Empty(t, leaked)
		}
	}
}
