package pgcluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const bouncerConfig = `[databases]
* = host=%s port=%s user=%s

[pgbouncer]
listen_addr = %s
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
max_client_conn = 300
`

// Bouncer is a PgBouncer in transaction mode.
type Bouncer struct {
	// URL reaches the database through the pooler.
	URL string

	home   *home
	pooler *process
}

// StartBouncer puts a pooler in front of the database at a URL of a Cluster.
func StartBouncer(ctx context.Context, databaseURL string) (*Bouncer, error) {
	program, err := Program("pgbouncer")
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(databaseURL)
	if err != nil {
		return nil, err
	}
	b := &Bouncer{}
	if b.home, err = newHome(); err != nil {
		return nil, err
	}
	port, err := onFreePort(func(port int) (err error) {
		path := filepath.Join(b.home.dir, "pgbouncer.ini")
		config := fmt.Appendf(nil, bouncerConfig, address.Hostname(), address.Port(), address.User.Username(), loopback, port)
		if err := errors.Join(os.WriteFile(path, config, 0o600), b.home.owner.give(path)); err != nil {
			return err
		}
		if b.pooler, err = b.home.start(exec.Command(program, path), syscall.SIGKILL); err != nil {
			return err
		}
		return b.pooler.await(ctx, func() bool { return strings.Contains(b.home.log(), "process up") })
	})
	if err != nil {
		return nil, errors.Join(err, b.home.remove())
	}
	address.Host = hostPort(port)
	b.URL = address.String()
	return b, nil
}

// Stop ends the pooler.
func (b *Bouncer) Stop() error {
	b.pooler.end(syscall.SIGKILL)
	return b.home.remove()
}
