package pgtest_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// ask runs statements on a new connection, and returns the last one's value.
func ask(t *testing.T, url, sql string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	require.NoError(t, err)
	return string(results[len(results)-1].Rows[0][0])
}

func TestDatabases(t *testing.T) {
	assert.Equal(t, "UTF8", ask(t, pgtest.URL(t), "SHOW server_encoding"))
	assert.Equal(t, "LATIN1", ask(t, pgtest.URL(t, pgtest.Latin1), "SHOW server_encoding"))
	assert.Equal(t, "f", ask(t, pgtest.URL(t), "SELECT 'a' < 'B'"))
	assert.Equal(t, "t", ask(t, pgtest.URL(t, pgtest.ICU), "SELECT 'a' < 'B'"))
}

func TestRoleIsAnOrdinaryOwner(t *testing.T) {
	url := pgtest.Role(t, pgtest.URL(t))
	assert.Equal(t, "off", ask(t, url, "CREATE SCHEMA s; CREATE TABLE public.t (); SHOW is_superuser"))
}

func TestBouncerSharesServerConnections(t *testing.T) {
	url := pgtest.Bouncer(t, pgtest.URL(t))
	first, err := pgtest.Pool(t, url).Acquire(t.Context())
	require.NoError(t, err)
	defer first.Release()
	_, err = first.Exec(t.Context(), "SET test.mark = 'shared'")
	require.NoError(t, err)
	assert.Equal(t, "shared", ask(t, url, "SHOW test.mark"))
}

func TestCrashIsNoCleanShutdown(t *testing.T) {
	cluster := pgtest.Start(t, "max_connections=17")
	url := cluster.URL(t)
	assert.Equal(t, "17", ask(t, url, `
		CREATE TABLE logged AS SELECT 1; CREATE UNLOGGED TABLE unlogged AS SELECT 1; SHOW max_connections`))
	const counts = "SELECT concat((SELECT count(*) FROM logged), (SELECT count(*) FROM unlogged))"

	cluster.Restart(t)
	assert.Equal(t, "11", ask(t, url, counts))

	cluster.Crash(t)
	require.Error(t, pgtest.Pool(t, url).Ping(t.Context()))
	cluster.Restart(t)
	assert.Equal(t, "10", ask(t, url, counts))
}
