//go:build linux

package torture

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/netproxy"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

// server is a PostgreSQL cluster, which tablerelay reaches through a proxy and everyone else directly.
type server struct {
	*pgtest.Cluster
	name  string
	proxy *netproxy.Proxy
	// epoch is odd from a crash until the restart.
	epoch atomic.Int64
}

func startServer(t *testing.T, name string) *server {
	// A slow WAL writer gives a crash more asynchronous commits to take back.
	s := &server{name: name, Cluster: pgtest.Start(t, "wal_writer_delay=2s", "autovacuum_naptime=5s", "shared_buffers=32MB",
		"log_line_prefix=%m [%p] %a ")}
	var err error
	s.proxy, err = netproxy.Start(s.Server.URL("postgres"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.proxy.Close()) })
	return s
}

// database makes one for the rest of a test, and returns its direct address and the one through the proxy.
func (s *server) database(t *testing.T, superuser bool) (direct, proxied string) {
	direct = s.URL(t)
	if !superuser {
		direct = pgtest.Role(t, direct)
	}
	address, err := url.Parse(direct)
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := s.admin("DROP DATABASE " + strings.TrimPrefix(address.Path, "/") + " WITH (FORCE)")
		require.NoError(t, err)
	})
	address.Host = s.proxy.Addr()
	return direct, address.String()
}

// admin runs a statement as the superuser, and returns its number of rows.
func (s *server) admin(sql string) (int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), *hangAfter)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.Server.URL("postgres"))
	if err != nil {
		return 0, err
	}
	tag, err := conn.Exec(ctx, sql)
	return tag.RowsAffected(), errors.Join(err, conn.Close(ctx))
}

func (s *server) crash(t *testing.T) {
	s.epoch.Add(1)
	s.Crash(t)
	s.Restart(t)
	s.epoch.Add(1)
}
