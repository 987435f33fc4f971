package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tablerelay/tablerelay/engine"
)

// busyTimeout is how long a statement waits for another program's lock before it fails with a passing fault.
const busyTimeout = 5 * time.Second

// The values of PRAGMA synchronous.
const (
	syncNormal = 1
	syncFull   = 2
)

// beginRead fixes the snapshot at once; BEGIN alone would wait for the first read.
const beginRead = "BEGIN; SELECT 1 FROM main.sqlite_schema LIMIT 1"

// pragma is a setting of a connection.
type pragma struct {
	name  string
	value int64
}

func (p pragma) sql() string { return fmt.Sprintf("PRAGMA %s = %d", p.name, p.value) }

// Begin starts a transaction. Read is deferred; Write and WriteLazily are IMMEDIATE.
func (e *Engine) Begin(ctx context.Context, mode engine.Mode) (engine.Tx, error) {
	var queue *semaphore.Weighted
	switch mode {
	case engine.Read:
		queue = e.readers()
	case engine.Write, engine.WriteLazily:
		queue = e.writer
	case engine.Autocommit:
	}
	tx, err := e.begin(ctx, mode, queue)
	if err != nil {
		return nil, err
	}
	return tx, nil
}

// look runs a brief read. It waits for nothing else, so it may take a pool's last connection.
func (e *Engine) look(ctx context.Context, read func(*transaction) error) error {
	tx, err := e.begin(ctx, engine.Read, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	return read(tx)
}

// begin takes its turn in the queue, if there is one, before it takes a connection: those who wait hold none.
func (e *Engine) begin(ctx context.Context, mode engine.Mode, queue *semaphore.Weighted, settings ...pragma,
) (*transaction, error) {
	l := &lease{mode: mode, leave: func() {}}
	if queue != nil {
		if err := queue.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		l.leave = func() { queue.Release(1) }
	}
	conn, err := e.connect(ctx, mode)
	if err != nil {
		l.leave()
		return nil, classify(err)
	}
	l.rawLink = rawLink{conn}
	tx := &transaction{link: l.rawLink, end: l.end, guarded: mode == engine.Write || mode == engine.WriteLazily}
	if err := l.start(ctx, settings); err != nil {
		tx.Rollback()
		return nil, err
	}
	return tx, nil
}

func (e *Engine) connect(ctx context.Context, mode engine.Mode) (*sql.Conn, error) {
	if e.unborn() {
		if mode == engine.Read {
			return e.blank.Conn(ctx)
		}
		if err := e.createFile(ctx); err != nil {
			return nil, err
		}
	}
	return e.db.Conn(ctx)
}

// lease is a pool's connection, for the length of one transaction.
type lease struct {
	rawLink
	mode     engine.Mode
	original []pragma
	leave    func()
}

func (l *lease) start(ctx context.Context, settings []pragma) error {
	if err := l.set(ctx, pragma{"busy_timeout", busyTimeout.Milliseconds()}); err != nil {
		return err
	}
	if l.mode == engine.Read {
		return l.run(ctx, beginRead)
	}
	durability := pragma{"synchronous", syncFull}
	if l.mode == engine.WriteLazily {
		journal, err := l.pragma(ctx, "journal_mode")
		if err != nil {
			return err
		}
		// With a rollback journal, NORMAL would risk the file and not just the last commits.
		if text(journal) == "wal" {
			durability.value = syncNormal
		}
	}
	for _, setting := range append(settings, durability) {
		if err := l.set(ctx, setting); err != nil {
			return err
		}
	}
	if l.mode == engine.Autocommit {
		return nil
	}
	return l.run(ctx, "BEGIN IMMEDIATE")
}

// set changes a setting until the lease ends.
func (l *lease) set(ctx context.Context, p pragma) error {
	was, err := l.pragma(ctx, p.name)
	if err != nil || was.Int() == p.value {
		return err
	}
	l.original = append(l.original, pragma{p.name, was.Int()})
	return l.run(ctx, p.sql())
}

func (l *lease) end(ctx context.Context, commit bool) error {
	defer l.leave()
	var err error
	if commit = commit && l.mode != engine.Autocommit; commit {
		err = l.run(ctx, "COMMIT")
	}
	ctx = context.WithoutCancel(ctx)
	clean := commit && err == nil || l.run(ctx, "ROLLBACK") == nil || !l.inTransaction(ctx)
	for _, setting := range slices.Backward(l.original) {
		clean = clean && l.run(ctx, setting.sql()) == nil
	}
	if !clean {
		// This makes the pool close the connection rather than hand it out again.
		_ = l.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	_ = l.conn.Close() // It fails only if the connection is closed already.
	return err
}
