package pgtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/pgcluster"
)

// defaults suit tests. A crash of the server alone loses nothing for want of fsync, since the kernel has the writes.
func defaults() []string {
	return []string{"fsync=off", "full_page_writes=off", "max_connections=300", "wal_level=logical", "jit=off"}
}

// Cluster is a server that one test has to itself.
type Cluster struct {
	// Server gives the process, the data directory and the log.
	Server *pgcluster.Cluster
}

// Start starts a cluster that is removed when the test ends. Each setting is name=value, and overrides those of the
// shared cluster.
func Start(t testing.TB, settings ...string) *Cluster {
	t.Helper()
	need(t, nil)
	server, err := pgcluster.Start(t.Context(), append(defaults(), settings...)...)
	need(t, err)
	t.Cleanup(func() { require.NoError(t, server.Stop()) })
	return &Cluster{Server: server}
}

// URL makes a database, and returns the superuser's address of it. Options are clauses of CREATE DATABASE.
func (c *Cluster) URL(t testing.TB, options ...string) string {
	t.Helper()
	return c.Server.URL(createDatabase(t, c.Server, options))
}

// Crash ends the server at once, with no checkpoint. It stays down until Restart.
func (c *Cluster) Crash(testing.TB) { c.Server.Crash() }

// Restart shuts the server down if it runs, starts it on the same port, and waits until it has recovered.
func (c *Cluster) Restart(t testing.TB) {
	t.Helper()
	require.NoError(t, c.Server.Restart(t.Context()))
}
