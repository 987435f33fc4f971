package netproxy_test

import (
	"crypto/rand"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/netproxy"
)

// echo is a proxy to a server that sends back what it gets.
func echo(t *testing.T) *netproxy.Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	proxy, err := netproxy.Start("echo://me@" + listener.Addr().String() + "/db?a=b")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, proxy.Close()) })
	require.Equal(t, "echo://me@"+proxy.Addr()+"/db?a=b", proxy.URL())
	return proxy
}

func dial(t *testing.T, proxy *netproxy.Proxy) net.Conn {
	conn, err := net.Dial("tcp", proxy.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func roundTrip(t *testing.T, conn net.Conn, size int) error {
	sent, got := make([]byte, size), make([]byte, size)
	_, _ = rand.Read(sent)
	go func() { _, _ = conn.Write(sent) }()
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	require.Equal(t, sent, got)
	return nil
}

func TestShapeSlowsAPresentConnection(t *testing.T) {
	proxy := echo(t)
	conn := dial(t, proxy)
	require.NoError(t, roundTrip(t, conn, 1<<20))

	proxy.Shape(netproxy.Link{Delay: 20 * time.Millisecond}, netproxy.Link{Delay: 30 * time.Millisecond})
	start := time.Now()
	require.NoError(t, roundTrip(t, conn, 1))
	require.GreaterOrEqual(t, time.Since(start), 50*time.Millisecond)

	proxy.Shape(netproxy.Link{}, netproxy.Link{BytesPerSecond: 8 << 20})
	start = time.Now()
	require.NoError(t, roundTrip(t, conn, 1<<20))
	require.GreaterOrEqual(t, time.Since(start), 100*time.Millisecond)
}

func TestCutEndsOnlyPresentConnections(t *testing.T) {
	proxy := echo(t)
	conn := dial(t, proxy)
	require.NoError(t, roundTrip(t, conn, 1))
	proxy.Cut()
	require.Error(t, roundTrip(t, conn, 1))
	require.NoError(t, roundTrip(t, dial(t, proxy), 1))
}

func TestOutageLastsUntilItIsEnded(t *testing.T) {
	proxy := echo(t)
	proxy.SetDown(true)
	proxy.Cut()
	require.Error(t, roundTrip(t, dial(t, proxy), 1))
	proxy.SetDown(false)
	require.NoError(t, roundTrip(t, dial(t, proxy), 1))
}
