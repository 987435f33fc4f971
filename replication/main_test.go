package replication_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/trigger"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// bounded is the test's context, with a deadline that turns a hang into a failure.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// newReplicator makes a Replicator that logs to the test.
func newReplicator(t *testing.T, source engine.Source, sink engine.Sink, config replication.Config) *replication.Replicator {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	r, err := replication.New(source, sink, config)
	require.NoError(t, err)
	return r
}

func between(t *testing.T, source, target *dbtest.DB, config replication.Config) *replication.Replicator {
	t.Helper()
	return newReplicator(t, source.Engine, target.Engine, config)
}

// replicate runs Replicate until stop is called or the test ends. It must then have ended for no other reason.
func replicate(t *testing.T, r *replication.Replicator) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	result := make(chan error, 1)
	go func() { result <- r.Replicate(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			assert.ErrorIs(t, err, context.Canceled)
		}
	})
	t.Cleanup(stop)
	return stop
}

// series is a FROM item with the numbers 1 to n in its column n, in SQL that both engines read.
func series(n int) string {
	return fmt.Sprintf("(WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT n FROM s) AS s", n)
}

// makeOrders makes a table whose rows are wide enough for a few hundred to span several pages.
func makeOrders(t *testing.T, db *dbtest.DB, rows int) {
	t.Helper()
	db.Exec(t, `CREATE TABLE orders (id integer PRIMARY KEY, region text NOT NULL, amount integer, note text)`)
	db.Exec(t, fmt.Sprintf(`INSERT INTO orders SELECT n, CASE n %% 2 WHEN 0 THEN 'eu' ELSE 'us' END, n * 10, '%0200d' FROM %s`, 0, series(rows)))
}

func statusOf(t *testing.T, r *replication.Replicator, table string) replication.TableStatus {
	t.Helper()
	status, err := r.Targets()[0].Status(bounded(t))
	require.NoError(t, err)
	for _, s := range status.Tables {
		if s.Table.Name == table {
			return s
		}
	}
	require.Failf(t, "no status", "table %s is not in %+v", table, status)
	return replication.TableStatus{}
}

// ownObjects lists what tablerelay has in a database.
func ownObjects(t *testing.T, db *dbtest.DB) []string {
	t.Helper()
	if db.Dialect == engine.SQLite {
		return db.Strings(t, `SELECT name FROM sqlite_schema WHERE name LIKE 'tablerelay%' ORDER BY 1`)
	}
	return db.Strings(t, `SELECT nspname::text FROM pg_namespace WHERE nspname = 'tablerelay'
		UNION ALL SELECT tgname FROM pg_trigger WHERE tgname LIKE 'tablerelay%'
		UNION ALL SELECT relname FROM pg_class WHERE relname LIKE 'tablerelay%'`)
}

// logTables names the two buffers of a source's log.
func logTables(source *dbtest.DB) [2]engine.Name {
	return trigger.Capture{Source: source.Engine}.Log("").Buffer.Tables()
}

// onCall is a Limits.Throttle that does something before the nth chunk is read.
func onCall(n int64, do func()) func(context.Context) error {
	var calls atomic.Int64
	return func(context.Context) error {
		if calls.Add(1) == n {
			do()
		}
		return nil
	}
}

func withParameter(url, parameter string) string {
	if strings.Contains(url, "?") {
		return url + "&" + parameter
	}
	return url + "?" + parameter
}
