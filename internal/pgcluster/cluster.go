// Package pgcluster runs throwaway PostgreSQL servers on loopback, for tests and benchmarks. It works as root too.
// On Linux a server dies with the process that started it, however that ends.
package pgcluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Superuser is the role that every cluster has. No role needs a password.
const Superuser = "postgres"

// Cluster is a server with a data directory of its own. Stop, Crash and Restart are for one goroutine at a time.
type Cluster struct {
	home     *home
	program  string
	settings []string
	port     int
	server   *process
}

// Start makes a UTF-8 cluster in the C locale and starts it. Each setting is name=value; of two for one name the
// later wins. The context limits only the start.
func Start(ctx context.Context, settings ...string) (*Cluster, error) {
	initdb, err := Program("initdb")
	if err != nil {
		return nil, err
	}
	c := &Cluster{settings: settings}
	if c.program, err = Program("postgres"); err != nil {
		return nil, err
	}
	if c.home, err = newHome(); err != nil {
		return nil, err
	}
	err = c.home.run(ctx, initdb, "--pgdata", c.DataDir(), "--username", Superuser, "--auth", "trust",
		"--encoding", "UTF8", "--locale", "C", "--no-sync")
	if err == nil {
		c.port, err = onFreePort(func(port int) error { return c.start(ctx, port) })
	}
	if err != nil {
		return nil, errors.Join(err, c.home.remove())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, port int) error {
	args := []string{"-D", c.DataDir(), "-h", loopback, "-p", strconv.Itoa(port), "-c", "unix_socket_directories="}
	for _, setting := range c.settings {
		args = append(args, "-c", setting)
	}
	server, err := c.home.start(exec.Command(c.program, args...), syscall.SIGQUIT)
	if err != nil {
		return err
	}
	if err := server.await(ctx, func() bool { return c.ready(server.pid()) }); err != nil {
		return err
	}
	c.server = server
	return nil
}

// ready reads the server's own report, as pg_ctl does. A connection could reach a rival that took the port.
func (c *Cluster) ready(pid int) bool {
	const statusLine = 7
	report, _ := os.ReadFile(filepath.Join(c.DataDir(), "postmaster.pid"))
	lines := strings.Split(string(report), "\n")
	return len(lines) > statusLine && lines[0] == strconv.Itoa(pid) && strings.TrimSpace(lines[statusLine]) == "ready"
}

// URL is the superuser's address of a database. The database "postgres" exists from the start.
func (c *Cluster) URL(database string) string {
	address := url.URL{
		Scheme:   "postgres",
		User:     url.User(Superuser),
		Host:     hostPort(c.port),
		Path:     "/" + database,
		RawQuery: "sslmode=disable",
	}
	return address.String()
}

// Port is the port on 127.0.0.1. A restart keeps it.
func (c *Cluster) Port() int { return c.port }

// PID is the process id of the postmaster that was started last.
func (c *Cluster) PID() int { return c.server.pid() }

// DataDir is the data directory.
func (c *Cluster) DataDir() string { return filepath.Join(c.home.dir, "data") }

// Log is what the server has logged so far.
func (c *Cluster) Log() string { return c.home.log() }

// Crash ends the server at once, with no checkpoint: WAL that it has not written out is lost.
func (c *Cluster) Crash() { c.server.end(syscall.SIGQUIT) }

// Shutdown ends the server cleanly, and keeps its data.
func (c *Cluster) Shutdown() { c.server.end(syscall.SIGINT) }

// Restart shuts the server down if it runs, starts it again, and waits until it has recovered.
func (c *Cluster) Restart(ctx context.Context) error {
	c.Shutdown()
	if err := c.start(ctx, c.port); err != nil {
		return fmt.Errorf("restart: %w", err)
	}
	return nil
}

// Stop ends the server and removes its data.
func (c *Cluster) Stop() error {
	c.Crash()
	return c.home.remove()
}
