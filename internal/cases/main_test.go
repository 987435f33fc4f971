package cases

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(childVariable); job != "" {
		os.Exit(runChild(job))
	}
	pgtest.Main(m)
}

var dialects = []engine.Dialect{engine.Postgres, engine.SQLite}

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

// mode is one of the two ways to bring a copy up to date.
type mode struct {
	name     string
	captures bool
	run      func(*replication.Replicator, context.Context) error
}

var (
	loading     = mode{"load", false, (*replication.Replicator).Load}
	replicating = mode{"replicate", true, (*replication.Replicator).Once}
	modes       = []mode{loading, replicating}
)

// parallel runs a parallel subtest.
func parallel(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

// eachMode runs a parallel subtest for a load and for a replication.
func eachMode(t *testing.T, test func(t *testing.T, m mode)) {
	for _, m := range modes {
		parallel(t, m.name, func(t *testing.T) { test(t, m) })
	}
}

// fromEngine runs a parallel subtest from an empty database of one engine to one of each.
func fromEngine(t *testing.T, from engine.Dialect, test func(t *testing.T, source, target *dbtest.DB)) {
	dbtest.Each(t, func(t *testing.T, target *dbtest.DB) { test(t, dbtest.New(t, from), target) })
}

// series is a FROM item with the numbers 1 to n in its column n, in SQL that both engines read.
func series(n int) string {
	return fmt.Sprintf("(WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT n FROM s) AS s", n)
}

// makeOrders makes a table whose rows are wide enough for a few hundred to span several pages.
func makeOrders(t *testing.T, db *dbtest.DB, rows int) {
	t.Helper()
	makeTable(t, db, "orders", rows)
}

// makeTable is makeOrders under another name.
func makeTable(t *testing.T, db *dbtest.DB, name string, rows int) {
	t.Helper()
	db.Exec(t, fmt.Sprintf(`CREATE TABLE %s (id integer PRIMARY KEY, region text NOT NULL, amount integer, note text);
		INSERT INTO %[1]s SELECT n, CASE n %% 2 WHEN 0 THEN 'eu' ELSE 'us' END, n * 10, '%0200d' FROM %s;
		ANALYZE %[1]s`, name, 0, series(rows)))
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

// notesOf joins what the status says that a table's copy lacks, and why it was loaded again.
func notesOf(t *testing.T, r *replication.Replicator, table string) string {
	t.Helper()
	return strings.Join(statusOf(t, r, table).Notes, "\n")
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
