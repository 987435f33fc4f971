package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tablerelay/tablerelay/engine"
)

// tx speaks through pgconn alone, so that no statement is prepared under a name, whatever the pool's configuration.
type tx struct {
	conn          *pgx.Conn
	settings      string   // what Begin set
	lookout       *lookout // nil in a caller's transaction
	release       func()   // nil in a caller's transaction
	reading       bool     // the connection has a reading's answers outstanding, which pgconn does not know
	ended         bool
	autocommitPID int64          // the server's process, in mode Autocommit
	opening       []engine.Value // the row that the setup of a Read transaction selected, if any
}

func (t *tx) usable() error {
	switch {
	case t.ended:
		return pgx.ErrTxClosed
	case t.reading, t.conn.PgConn().IsBusy():
		return errors.New("the transaction was used while it was delivering rows")
	}
	return nil
}

// Wrap lets tablerelay work in the caller's own transaction. It changes no setting, so values read as the session
// spells them, and Commit and Rollback leave the transaction open.
func Wrap(own pgx.Tx) engine.Tx { return &tx{conn: own.Conn()} }

// Unwrap returns the connection of a transaction of this package, to use until that transaction ends.
func Unwrap(t engine.Tx) (*pgx.Conn, bool) {
	if ours, ok := t.(interface{ connection() *pgx.Conn }); ok {
		return ours.connection(), true
	}
	return nil, false
}

func (t *tx) connection() *pgx.Conn { return t.conn }

func (t *tx) Dialect() engine.Dialect { return engine.Postgres }

func (t *tx) Exec(ctx context.Context, sql string, args ...any) (int64, error) {
	if t.autocommitPID == 0 {
		return t.exec(ctx, sql, args)
	}
	// A concurrent index build holds its table and waits for other transactions. A migration that waited for it in
	// turn could be the deadlock's victim, and would have all writers queued behind it.
	watched, giveWay := context.WithCancelCause(ctx)
	defer giveWay(nil)
	defer t.lookout.watchIfLong(t.autocommitPID, giveWay)()
	changed, err := t.exec(watched, sql, args)
	if err != nil && errors.Is(context.Cause(watched), errGaveWay) {
		err = errGaveWay
	}
	return changed, err
}

func (t *tx) exec(ctx context.Context, sql string, args []any) (int64, error) {
	var changed, selected int64
	var writes bool
	err := t.eachResult(ctx, sql, args, func(*pgconn.ResultReader) error { return nil }, func(tag pgconn.CommandTag) {
		if tag.Select() {
			selected = tag.RowsAffected()
			return
		}
		changed += tag.RowsAffected()
		writes = writes || changed > 0 || tag.Insert() || tag.Update() || tag.Delete()
	})
	if !writes {
		return selected, err // CREATE TABLE AS reports its rows as a SELECT does.
	}
	return changed, err
}

func (t *tx) Query(ctx context.Context, each func(row []engine.Value) error, sql string, args ...any) error {
	return t.eachResult(ctx, sql, args, func(result *pgconn.ResultReader) error {
		var row *rowDecoder
		for result.NextRow() {
			if row == nil {
				row = decoderOfFields(result.FieldDescriptions())
			}
			values, err := row.decode(result.Values())
			if err != nil {
				return err
			}
			if err := each(values); err != nil {
				return err
			}
		}
		return nil
	}, func(pgconn.CommandTag) {})
}

// eachResult runs SQL in one round trip. It always reads the answer to its end, so the connection stays usable.
func (t *tx) eachResult(
	ctx context.Context, sql string, args []any, read func(*pgconn.ResultReader) error, done func(pgconn.CommandTag),
) error {
	if err := t.usable(); err != nil {
		return err
	}
	var results *pgconn.MultiResultReader
	if len(args) == 0 {
		results = t.conn.PgConn().Exec(ctx, t.keepSettings(sql))
	} else {
		p, err := bind(t.conn.TypeMap(), args)
		if err != nil {
			return err
		}
		var batch pgconn.Batch
		batch.ExecParams(sql, p.values, p.types, p.formats, nil)
		results = t.conn.PgConn().ExecBatch(ctx, &batch)
	}
	var readErr error
	for results.NextResult() {
		result := results.ResultReader()
		if readErr == nil {
			readErr = read(result)
		}
		if tag, err := result.Close(); err == nil {
			done(tag)
		}
	}
	if err := results.Close(); readErr == nil {
		return fault(ctx, err)
	}
	return readErr
}

func (t *tx) Commit(ctx context.Context) error {
	if t.ended {
		return pgx.ErrTxClosed
	}
	if t.release == nil {
		return nil
	}
	defer t.Rollback()
	switch conn := t.conn.PgConn(); {
	case conn.IsClosed():
		return fault(ctx, pgconn.ErrConnClosed)
	case conn.TxStatus() == txIdle:
		return nil
	case conn.TxStatus() == txFailed:
		return errors.New("commit: the transaction was rolled back, because one of its statements had failed")
	}
	_, err := t.Exec(ctx, "COMMIT")
	return err
}

// The states of a connection's transaction, as the protocol spells them.
const (
	txIdle   = 'I'
	txFailed = 'E'
)

func (t *tx) Rollback() {
	if t.ended || t.release == nil {
		return
	}
	if t.conn.PgConn().TxStatus() != txIdle {
		t.cleanUp("ROLLBACK")
	}
	t.ended = true
	t.release()
}

// cleanUp runs SQL whatever the state of the caller's context. If it fails, the connection is closed or its
// transaction has failed, so it can do no further work, and the pool discards it.
func (t *tx) cleanUp(sql string) {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	_, _ = t.Exec(ctx, sql)
}

// aside runs work and then takes back all that it did, its settings and locks included.
func (t *tx) aside(ctx context.Context, setupSQL string, work func() error) error {
	enter, leave := t.bracket()
	_, err := t.Exec(ctx, enter+setupSQL)
	defer t.cleanUp(leave)
	if err != nil {
		return err
	}
	return work()
}

// bracket gives the SQL that opens a scope, and the SQL that undoes and closes it.
func (t *tx) bracket() (enter, leave string) {
	if t.conn.PgConn().TxStatus() == txIdle {
		return "BEGIN ISOLATION LEVEL REPEATABLE READ;", "ROLLBACK"
	}
	return "SAVEPOINT tablerelay_aside;", "ROLLBACK TO tablerelay_aside; RELEASE tablerelay_aside"
}
