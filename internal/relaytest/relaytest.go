// Package relaytest has what the tests of whole loads and replications share.
package relaytest

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

// Bounded is the test's context, with a deadline that turns a hang into a failure.
func Bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// NewReplicator makes a Replicator that logs to the test.
func NewReplicator(t *testing.T, source engine.Source, sink engine.Sink, config replication.Config) *replication.Replicator {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	r, err := replication.New(source, sink, config)
	require.NoError(t, err)
	return r
}

// Between is NewReplicator for two test databases.
func Between(t *testing.T, source, target *dbtest.DB, config replication.Config) *replication.Replicator {
	t.Helper()
	return NewReplicator(t, source.Engine, target.Engine, config)
}

// Series is a FROM item with the numbers 1 to n in its column n, in SQL that both engines read.
func Series(n int) string {
	return fmt.Sprintf("(WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT n FROM s) AS s", n)
}

// StatusOf is a table's status in the first target.
func StatusOf(t *testing.T, r *replication.Replicator, table string) replication.TableStatus {
	t.Helper()
	status, err := r.Targets()[0].Status(Bounded(t))
	require.NoError(t, err)
	for _, s := range status.Tables {
		if s.Table.Name == table {
			return s
		}
	}
	require.Failf(t, "no status", "table %s is not in %+v", table, status)
	return replication.TableStatus{}
}

// OwnObjects lists what tablerelay has in a database.
func OwnObjects(t *testing.T, db *dbtest.DB) []string {
	t.Helper()
	if db.Dialect == engine.SQLite {
		return db.Strings(t, `SELECT name FROM sqlite_schema WHERE name LIKE 'tablerelay%' ORDER BY 1`)
	}
	return db.Strings(t, `SELECT nspname::text FROM pg_namespace WHERE nspname = 'tablerelay'
		UNION ALL SELECT tgname FROM pg_trigger WHERE tgname LIKE 'tablerelay%'
		UNION ALL SELECT relname FROM pg_class WHERE relname LIKE 'tablerelay%'`)
}

// OnCall is a Limits.Throttle that does something before the nth chunk is read.
func OnCall(n int64, do func()) func(context.Context) error {
	var calls atomic.Int64
	return func(context.Context) error {
		if calls.Add(1) == n {
			do()
		}
		return nil
	}
}

// WithParameter adds a parameter to a URL.
func WithParameter(url, parameter string) string {
	if strings.Contains(url, "?") {
		return url + "&" + parameter
	}
	return url + "?" + parameter
}
