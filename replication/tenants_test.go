package replication_test

import (
	"flag"
	"fmt"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

// tenants makes a Replicator that feeds a file for each tenant, from a source that allows it only so many connections.
func tenants(t *testing.T, count, connections int) (source *dbtest.DB, files []*dbtest.DB, r *replication.Replicator) {
	t.Helper()
	source = dbtest.Postgres(t)
	owner := dbtest.Open(t, pgtest.Role(t, source.URL))
	owner.SQL.SetMaxIdleConns(0)
	makeOrders(t, owner, 2*count)
	source.Exec(t, fmt.Sprintf(`ALTER ROLE %s CONNECTION LIMIT %d`, owner.Strings(t, `SELECT current_user::text`)[0], connections))

	for tenant := range count {
		files = append(files, dbtest.SQLite(t))
		config := withRules("orders", replication.Rules{Where: engine.Condition{SQL: fmt.Sprintf("id %% %d = %d", count, tenant)}})
		if tenant == 0 {
			refusal := messageWatch{text: "too many connections", seen: make(chan struct{}, 1)}
			t.Cleanup(func() { require.Empty(t, refusal.seen, "it ran out of connections") })
			config.Logger = slog.New(slog.NewTextHandler(refusal, nil))
			r = between(t, dbtest.Open(t, withParameter(owner.URL, "pool_max_conns=4")), files[0], config)
			continue
		}
		_, err := r.Join(files[tenant].Engine, config)
		require.NoError(t, err)
	}
	return source, files, r
}

func requireTenantsEqual(t *testing.T, source *dbtest.DB, files []*dbtest.DB) {
	t.Helper()
	for tenant, file := range files {
		dbtest.RequireEqualQueries(t, source, fmt.Sprintf(`SELECT * FROM orders WHERE id %% %d = %d`, len(files), tenant), file, `SELECT * FROM orders`)
	}
}

var tenantCount = flag.Int("tenants", 12, "the number of SQLite files that one source feeds")

func TestTenantsShareTheSourcesConnections(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	source, files, r := tenants(t, *tenantCount, 9)
	replicate(t, r)
	require.NoError(t, r.Wait(ctx))
	source.Exec(t, `UPDATE orders SET id = id + 1001 WHERE id % 3 = 0; UPDATE orders SET amount = 0`)
	require.NoError(t, r.Wait(ctx))
	requireTenantsEqual(t, source, files)
	require.NoError(t, r.Stop(ctx, stopAll))
	require.Empty(t, ownObjects(t, source))
}

func TestLoadOfManyTenantsHoldsFewSnapshots(t *testing.T) {
	t.Parallel()
	source, files, r := tenants(t, *tenantCount+8, 15)
	require.NoError(t, r.Load(bounded(t)))
	requireTenantsEqual(t, source, files)
}
