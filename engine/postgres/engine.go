package postgres

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	// Connections are made on demand, so a large pool costs nothing until the workers ask for it.
	defaultPoolSize = 64
	connectTimeout  = 15 * time.Second
	// pgx alone would make a system call for every 8 KB of rows.
	readBytes = 128 << 10
	// cleanupTimeout bounds what is done without the caller's context: rolling back, cancelling and closing.
	cleanupTimeout = 5 * time.Second
)

// Engine is a PostgreSQL database. It is safe for concurrent use.
type Engine struct {
	// AllowPublished confirms that the subscribers of a FOR ALL TABLES publication in this database have the tables
	// that are written to it as a target. Set it before the first use.
	AllowPublished bool

	pool     *pgxpool.Pool
	ownsPool bool

	// readers has a slot for each Read transaction, and one fewer than the pool has connections: a reader that goes
	// on to write to the same database must find one.
	readers chan struct{}
	lookout *lookout
	sink    sinkState
}

// New uses a pool that stays the caller's: it is never closed, and no setting of its connections is left changed.
func New(pool *pgxpool.Pool) *Engine {
	e := &Engine{pool: pool, readers: make(chan struct{}, max(1, pool.Stat().MaxConns()-1))}
	e.lookout = &lookout{connect: e.connect}
	return e
}

// Open makes a pool of its own from a URL or a keyword/value string, as pgxpool reads them. It connects on first use.
// No error holds the password.
func Open(ctx context.Context, url string) (*Engine, error) {
	// A parser's complaint may quote any part of the text, so none of it is passed on.
	errUnreadable := errors.New("the PostgreSQL URL is not valid: write postgres://user:password@host:port/database, " +
		"percent-encode special characters, and check its options and the files that they name")
	stated, err := pgconn.ParseConfig(url)
	if err != nil {
		return nil, errUnreadable
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errUnreadable
	}
	if stated.RuntimeParams["pool_max_conns"] == "" {
		config.MaxConns = defaultPoolSize
	}
	conn := config.ConnConfig
	conn.RuntimeParams["client_encoding"] = "UTF8"
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "tablerelay"
	}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	conn.DialFunc = (&net.Dialer{
		Timeout:         conn.ConnectTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 4},
	}).DialContext
	conn.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, readBytes), w)
	}

	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("open PostgreSQL: %w", err)
	}
	e := New(pool)
	e.ownsPool = true
	return e, nil
}

// Close closes the pool if Open made it, once all transactions have ended.
func (e *Engine) Close() {
	if e.ownsPool {
		e.pool.Close()
	}
}

// Dialect is engine.Postgres.
func (e *Engine) Dialect() engine.Dialect { return engine.Postgres }

// connect makes a connection like those of the pool, but outside it, so it never waits for a busy pool.
func (e *Engine) connect(ctx context.Context) (*pgx.Conn, error) {
	config := e.pool.Config()
	if config.BeforeConnect != nil {
		if err := config.BeforeConnect(ctx, config.ConnConfig); err != nil {
			return nil, classify(err)
		}
	}
	conn, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return nil, fault(ctx, err)
	}
	if config.AfterConnect != nil {
		if err := config.AfterConnect(ctx, conn); err != nil {
			disconnect(conn)
			return nil, fault(ctx, err)
		}
	}
	return conn, nil
}

func disconnect(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed whatever the outcome.
}
