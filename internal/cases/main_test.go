package cases

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/internal/relaytest"
	"github.com/tablerelay/tablerelay/replication"
)

var (
	bounded       = relaytest.Bounded
	newReplicator = relaytest.NewReplicator
	between       = relaytest.Between
	series        = relaytest.Series
	statusOf      = relaytest.StatusOf
	ownObjects    = relaytest.OwnObjects
	onCall        = relaytest.OnCall
	withParameter = relaytest.WithParameter
)

func TestMain(m *testing.M) {
	if job := os.Getenv(childVariable); job != "" {
		os.Exit(runChild(job))
	}
	pgtest.Main(m)
}

var dialects = []engine.Dialect{engine.Postgres, engine.SQLite}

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

// notesOf joins what the status says that a table's copy lacks, and why it was loaded again.
func notesOf(t *testing.T, r *replication.Replicator, table string) string {
	t.Helper()
	return strings.Join(statusOf(t, r, table).Notes, "\n")
}
