// Package pgtest gives tests real PostgreSQL databases on throwaway clusters.
//
// Where PostgreSQL is not installed such a test is skipped, or fails if TABLERELAY_REQUIRE_POSTGRES is 1.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/pgcluster"
)

// shared is the state of one test binary.
var shared struct {
	inMain bool

	once    sync.Once
	cluster *pgcluster.Cluster
	err     error

	mu      sync.Mutex
	skipped map[string]int // tests, by reason
}

// Main runs a package's tests and then removes the cluster that they shared. Call it from TestMain.
func Main(m *testing.M) {
	shared.inMain, shared.skipped = true, map[string]int{}
	code := m.Run()
	if shared.cluster != nil {
		if err := shared.cluster.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	reportSkips()
	os.Exit(code)
}

// reportSkips writes to the terminal if there is one, since "go test ./..." hides the output of a package that passes.
func reportSkips() {
	if len(shared.skipped) == 0 {
		return
	}
	out := os.Stderr
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer terminal.Close()
		out = terminal
	}
	name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".test")
	for _, reason := range slices.Sorted(maps.Keys(shared.skipped)) {
		fmt.Fprintf(out, "%s: skipped %d tests: %s; \"make test\" installs it\n", name, shared.skipped[reason], reason)
	}
}

// need ends the test unless err is nil: with a skip if a program is missing and may be.
func need(t testing.TB, err error) {
	t.Helper()
	require.True(t, shared.inMain, "add: func TestMain(m *testing.M) { pgtest.Main(m) }")
	if errors.Is(err, pgcluster.ErrMissing) && os.Getenv("TABLERELAY_REQUIRE_POSTGRES") != "1" {
		shared.mu.Lock()
		shared.skipped[err.Error()]++
		shared.mu.Unlock()
		t.Skip(err)
	}
	require.NoError(t, err)
}

// Program is the path of one of PostgreSQL's programs, such as pgbench or psql.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := pgcluster.Program(name)
	need(t, err)
	return path
}

// URL makes a database on the shared cluster, and returns the superuser's address of it. Options are clauses of
// CREATE DATABASE, such as Latin1 or ICU.
func URL(t testing.TB, options ...string) string {
	t.Helper()
	need(t, nil)
	shared.once.Do(func() { shared.cluster, shared.err = pgcluster.Start(context.Background(), defaults()...) })
	need(t, shared.err)
	name := createDatabase(t, shared.cluster, options)
	t.Cleanup(func() {
		// This only saves space. It fails if the test left a subscription, and the cluster goes soon anyway.
		_ = execute(shared.cluster.URL("postgres"), "DROP DATABASE "+name+" WITH (FORCE)")
	})
	return shared.cluster.URL(name)
}

// Pool opens a pool that is closed when the test ends. It has up to 16 connections unless the URL sets
// pool_max_conns, so that tests behave alike on any number of cores.
func Pool(t testing.TB, url string) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	require.NoError(t, err)
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 16
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	require.NoError(t, err)
	t.Cleanup(func() { closePool(t, pool) })
	return pool
}

// closePool fails the test, where Close alone would hang it, if a connection was never released.
func closePool(t testing.TB, pool *pgxpool.Pool) {
	closed := make(chan struct{})
	go func() {
		pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(30 * time.Second):
		t.Errorf("%d connections were never released", pool.Stat().AcquiredConns())
	}
}

// Bouncer puts a PgBouncer in transaction mode in front of a database, and returns the address through it.
func Bouncer(t testing.TB, url string) string {
	t.Helper()
	bouncer, err := pgcluster.StartBouncer(t.Context(), url)
	need(t, err)
	t.Cleanup(func() { require.NoError(t, bouncer.Stop()) })
	return bouncer.URL
}
