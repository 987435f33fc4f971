package pgcluster

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	loopback = "127.0.0.1"

	// These lie below the ports of outgoing connections, one of which could take the place of a server that is down.
	firstPort = 15000
	lastPort  = 32000

	portAttempts = 5
)

// onFreePort starts a server on a port that nothing listens on. Another process may take it first, so a server that
// exits gets a few more tries.
func onFreePort(start func(port int) error) (port int, err error) {
	for range portAttempts {
		port = firstPort + rand.N(lastPort-firstPort)
		var probe net.Listener
		if probe, err = net.Listen("tcp", hostPort(port)); err != nil {
			continue
		}
		if err = errors.Join(probe.Close(), start(port)); !errors.Is(err, errExited) {
			break
		}
	}
	return port, err
}

func hostPort(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
