//go:build linux

package torture

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
)

// application writes to the source, and fails the episode if tablerelay makes a write fail.
type application struct {
	*episode
	accounts     int
	asynchronous int // the percentage of commits

	ids      atomic.Int64
	backends sync.Map
	// settled puts migrations off.
	settled atomic.Bool
	// turn keeps writers to SQLite from starving each other, so that a busy file is tablerelay's doing.
	turn sync.Mutex
	// commitNow, by the buffer that it wrote to, ends the long transaction, which closes the channel that it was sent.
	commitNow [2]chan chan struct{}
}

// client is one connection of the application.
type client struct {
	*application
	dice
	db *sql.DB
	// epoch is the server's when the connection was last known to be good.
	epoch int64
}

func (a *application) connect(d dice) *client {
	c := &client{application: a, dice: d, epoch: a.world.source.epoch.Load()}
	if a.source.Dialect == engine.SQLite {
		c.db = a.source.connect(a.t).SQL
		return c
	}
	config, err := pgx.ParseConfig(a.source.URL + "&application_name=application")
	require.NoError(a.t, err)
	c.db = stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		a.backends.Store(strconv.Itoa(int(conn.PgConn().PID())), true)
		return nil
	}))
	a.t.Cleanup(func() { c.db.Close() })
	return c
}

// start starts the writers. stop waits for their transactions to end.
func (a *application) start(d dice) (stop func()) {
	ctx, cancel := context.WithCancel(a.ctx)
	var group sync.WaitGroup
	repeat := func(longestPause int, work func(*client)) {
		c := a.connect(d.fork())
		group.Go(func() {
			for retry.Sleep(ctx, c.millis(1, longestPause)) == nil {
				work(c)
			}
		})
	}
	for range d.between(1, 3) {
		repeat(pick(d, 20, 60, 200), (*client).transact)
	}
	if d.chance(80) || a.embedded {
		repeat(400, func(c *client) { c.linger(ctx) })
	}
	if d.chance(80) {
		repeat(pick(d, 400, 1500), (*client).migrate)
	}
	return func() {
		cancel()
		group.Wait()
	}
}

// transfer moves money between two holders, and sometimes gives an account a new key.
func (c *client) transfer(from, to int) []string {
	amount, rekey := c.between(-50, 50)|1, ""
	if c.chance(20) {
		rekey = fmt.Sprintf(", id = %d", c.ids.Add(1))
	}
	return []string{
		fmt.Sprintf("UPDATE checking SET balance = balance - (%d)%s WHERE holder = %d", amount, rekey, from),
		fmt.Sprintf("UPDATE savings SET balance = balance + (%d) WHERE holder = %d", amount, to),
		fmt.Sprintf("INSERT INTO journal (id, holder, amount) VALUES (%d, %d, %d)", c.ids.Add(1), to, amount),
	}
}

func (c *client) transact() {
	var steps, kinds []string
	if c.chance(60) {
		// Holder 0 is the long transaction's.
		steps, kinds = c.transfer(c.between(1, c.accounts-1), c.between(1, c.accounts-1)), []string{"transfer"}
	}
	for _, t := range c.tables {
		for len(steps) == 0 || c.chance(30) {
			kind, statements := t.write(c.dice)
			if steps, kinds = append(steps, statements...), append(kinds, kind); c.chance(8) {
				_, statements = t.write(c.dice)
				steps = append(steps, "SAVEPOINT s", strings.Join(statements, "; "), "ROLLBACK TO s")
			}
		}
	}
	if c.chance(10) {
		c.attempt("rolled back", func() error { return c.run(steps, (*sql.Tx).Rollback) })
		return
	}
	c.attempt(kinds[len(kinds)-1], func() error { return c.run(steps, (*sql.Tx).Commit) })
}

const writtenBufferSQL = `
	SELECT count(*) FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
	WHERE l.pid = pg_backend_pid() AND l.mode = 'RowExclusiveLock' AND c.relname = 'log_1'`

// linger commits a transfer long after it was written: on PostgreSQL, often after the buffers have flipped.
func (c *client) linger(ctx context.Context) {
	hold := c.millis(10, 150)
	if c.source.Dialect == engine.Postgres && c.followed.Load() {
		hold = c.millis(100, 4000)
	}
	var asked chan struct{}
	c.attempt("long", func() error {
		return c.run(c.transfer(0, 0), func(tx *sql.Tx) error {
			buffer := 0
			if c.source.Dialect == engine.Postgres {
				if err := tx.QueryRowContext(c.ctx, writtenBufferSQL).Scan(&buffer); err != nil {
					return err
				}
			}
			select {
			case <-ctx.Done():
			case <-time.After(hold):
			case asked = <-c.commitNow[buffer]:
			}
			return tx.Commit()
		})
	})
	if asked != nil {
		close(asked)
	}
}

// commitLate has the long transaction, if one is open and has written to this buffer, commit at this very moment.
func (a *application) commitLate(buffer int) bool {
	done := make(chan struct{})
	select {
	case a.commitNow[buffer] <- done:
		<-done
		return true
	default:
		return false
	}
}

func (c *client) run(steps []string, end func(*sql.Tx) error) error {
	if c.source.Dialect == engine.Postgres && c.chance(c.asynchronous) {
		steps = append(steps, "SET LOCAL synchronous_commit = off")
	}
	tx, err := c.db.BeginTx(c.ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for _, step := range steps {
		if _, err := tx.ExecContext(c.ctx, step); err != nil {
			return fmt.Errorf("%.200s: %w", step, err)
		}
	}
	return end(tx)
}

// attempt runs a transaction, and judges its error.
func (c *client) attempt(kind string, work func() error) {
	if c.source.Dialect == engine.SQLite {
		c.turn.Lock()
		defer c.turn.Unlock()
		// On a slow machine the clients would hold the file's one lock all the time, and tablerelay never get it.
		locked := time.Now()
		defer func() { time.Sleep(time.Since(locked)) }()
	}
	began := c.world.source.epoch.Load()
	err := work()
	crashed := c.source.Dialect == engine.Postgres && (c.epoch%2 == 1 || c.epoch != c.world.source.epoch.Load())
	c.epoch = began

	pgErr, fromServer := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil:
		c.world.tally.add("transactions", kind)
	case crashed && (!fromServer || strings.HasPrefix(pgErr.Code, "57P")):
		c.world.tally.add("transactions", "ended by a crash of their server")
	case c.isOwnFault(err):
		c.world.tally.add("transactions", "ended by the application's own conflicts")
	case fromServer:
		c.fail(fmt.Errorf("an application write failed: %w\n%s\n%s", err, pgErr.Detail, pgErr.Where))
	default:
		c.fail(fmt.Errorf("an application write failed: %w", err))
	}
}

var (
	deadlocked  = regexp.MustCompile(`Process (\d+) waits`)
	ownConflict = regexp.MustCompile(`unique constraint "t\d|UNIQUE constraint failed: t\d|already moved to another partition`)
)

// isOwnFault reports whether an error would have come without tablerelay too.
func (a *application) isOwnFault(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || pgErr.Code != "40P01" {
		return ownConflict.MatchString(err.Error())
	}
	for _, match := range deadlocked.FindAllStringSubmatch(pgErr.Detail, -1) {
		if _, ours := a.backends.Load(match[1]); !ours {
			return false
		}
	}
	return true
}
