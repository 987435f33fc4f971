package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

var (
	_ engine.Sink       = (*Engine)(nil)
	_ engine.Transactor = (*Engine)(nil)
	_ engine.Designer   = (*Engine)(nil)
	_ engine.Merger     = (*sinkTx)(nil)
	_ engine.Builder    = (*sinkTx)(nil)
)

// sinkState is what an Engine has found out about its database as a target.
type sinkState struct {
	ready   atomic.Bool // the checkpoint table exists, and replica is known
	replica atomic.Bool // the role may switch triggers and foreign keys off
}

// sinkTx is a transaction that writes to a target.
type sinkTx struct {
	tx      *tx
	engine  *Engine
	replica bool

	temporaries int
	// atCommit holds the deletes from referenced tables, parents first. They run backwards.
	atCommit []string
	// vanished names, for each table, the temporary tables with the keys that those deletes remove.
	vanished map[engine.Name][]string
}

// At the default cost of a page, a few thousand keys scan a table that its index would serve sooner.
const sinkSettings = `SET LOCAL random_page_cost = 1.1`

// BeginWrite implements engine.Transactor. The first call creates the table of checkpoints, in a transaction of its
// own, so that writers never wait for one another to commit it.
func (e *Engine) BeginWrite(ctx context.Context, mode engine.Mode) (engine.SinkTx, error) {
	s, err := e.beginWrite(ctx, mode)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (e *Engine) beginWrite(ctx context.Context, mode engine.Mode) (*sinkTx, error) {
	if mode != engine.Write && mode != engine.WriteLazily {
		return nil, errors.New("BeginWrite takes the mode Write or WriteLazily")
	}
	if !e.sink.ready.Load() {
		if err := e.prepareSink(ctx); err != nil {
			return nil, err
		}
	}
	replica, settings := e.sink.replica.Load(), sinkSettings
	if replica {
		settings += "; SET LOCAL session_replication_role = replica"
	}
	s, err := e.beginSink(ctx, mode, settings)
	if err != nil {
		if sqlState(err) == stateNoPrivilege {
			e.sink.ready.Store(false) // the grant was revoked
		}
		return nil, err
	}
	s.replica = replica
	return s, nil
}

func (e *Engine) beginSink(ctx context.Context, mode engine.Mode, settings string) (*sinkTx, error) {
	t, err := e.begin(ctx, mode, settings)
	if err != nil {
		return nil, err
	}
	return &sinkTx{tx: t, engine: e, vanished: map[engine.Name][]string{}}, nil
}

// Trying is the one test that works on every version, and on hosted servers with rules of their own.
const tryReplicaSQL = `
DO $$ BEGIN SET LOCAL session_replication_role = replica; EXCEPTION WHEN insufficient_privilege THEN END $$;
SELECT current_setting('session_replication_role') = 'replica'`

func (s *sinkTx) tryReplica(ctx context.Context) (err error) {
	if s.replica, err = s.ask(ctx, tryReplicaSQL); err == nil {
		s.engine.sink.replica.Store(s.replica)
	}
	return err
}

func (e *Engine) write(ctx context.Context, work func(*sinkTx) error) error {
	s, err := e.beginWrite(ctx, engine.Write)
	if err != nil {
		return err
	}
	defer s.Rollback()
	if err := work(s); err != nil {
		return err
	}
	return s.Commit(ctx)
}

// Upsert implements engine.Sink.
func (e *Engine) Upsert(ctx context.Context, t *engine.Table, rows *engine.Rows) error {
	return e.write(ctx, func(s *sinkTx) error { return s.Upsert(ctx, t, rows) })
}

// Delete implements engine.Sink.
func (e *Engine) Delete(ctx context.Context, t *engine.Table, keys *engine.Rows) error {
	return e.write(ctx, func(s *sinkTx) error { return s.Delete(ctx, t, keys) })
}

// Truncate implements engine.Sink. It deletes, so readers see the old rows until it commits.
func (e *Engine) Truncate(ctx context.Context, t *engine.Table) error {
	return e.write(ctx, func(s *sinkTx) error { return s.Truncate(ctx, t) })
}

func (s *sinkTx) Upsert(ctx context.Context, t *engine.Table, rows *engine.Rows) error {
	written := t.Written()
	if len(t.Key) == 0 {
		_, err := s.Insert(ctx, t, batchFeed(written, rows))
		return err
	}
	var positions []int
	for _, name := range t.Key {
		positions = append(positions, slices.Index(engine.Names(written), name))
	}
	if slices.Contains(positions, -1) || rows.Width() != len(written) {
		return fmt.Errorf("upsert into %s: the rows must have its written columns, and its key must be among them", t.Name)
	}
	// Of several rows with one key, the last stands.
	keys, latest, seen := engine.NewRows(len(t.Key)), engine.NewRows(len(written)), map[string]bool{}
	for i := rows.Len() - 1; i >= 0; i-- {
		var spelling []byte
		for _, position := range positions {
			v := rows.Row(i)[position]
			keys.Append(v)
			spelling = fmt.Appendf(spelling, "%d%q", v.Class(), v)
		}
		if !seen[string(spelling)] {
			seen[string(spelling)] = true
			latest.Append(rows.Row(i)...)
		}
	}
	keyFeed := batchFeed(t.KeyColumns(), keys)
	_, err := s.Merge(ctx, t, engine.Change{Keys: &keyFeed, Rows: batchFeed(written, latest)})
	return err
}

func (s *sinkTx) Delete(ctx context.Context, t *engine.Table, keys *engine.Rows) error {
	d, err := s.open(ctx, t)
	if err != nil {
		return err
	}
	feed := batchFeed(t.KeyColumns(), keys)
	old, err := d.scope(ctx, engine.Change{Keys: &feed})
	if err != nil {
		return err
	}
	_, err = d.remove(ctx, old)
	return err
}

func (s *sinkTx) Truncate(ctx context.Context, t *engine.Table) error {
	_, err := s.DeleteWhere(ctx, t, engine.Condition{})
	return err
}

func (s *sinkTx) Count(ctx context.Context, t *engine.Table) (int64, error) {
	d, err := s.open(ctx, t)
	if err != nil {
		return 0, err
	}
	rows, err := s.query(ctx, "SELECT count(*) FROM "+d.only+" WHERE "+shareCondition(t))
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(rows[0][0], 10, 64)
}

func (s *sinkTx) DeleteWhere(ctx context.Context, t *engine.Table, where engine.Condition) (int64, error) {
	condition, err := where.Expand(engine.Postgres, literal)
	if err != nil {
		return 0, err
	}
	d, err := s.open(ctx, t)
	if err != nil {
		return 0, err
	}
	if err := d.mayDelete(); err != nil {
		return 0, err
	}
	return s.exec(ctx, "DELETE FROM "+d.only+" WHERE "+shareCondition(t)+" AND "+condition)
}

func (s *sinkTx) Commit(ctx context.Context) error {
	slices.Reverse(s.atCommit)
	deletes := s.atCommit
	s.atCommit = nil
	if _, err := s.exec(ctx, deletes...); err != nil {
		s.Rollback()
		return err
	}
	return s.tx.Commit(ctx)
}

func (s *sinkTx) Rollback() { s.tx.Rollback() }

func batchFeed(columns []engine.Column, rows *engine.Rows) engine.Feed {
	return engine.Feed{Dialect: engine.Postgres, Columns: columns,
		Rows: func(_ context.Context, yield func(*engine.Rows) error) error {
			if rows.Len() == 0 {
				return nil
			}
			return yield(rows)
		}}
}

// answer is what one statement gave. NULL reads as the empty string.
type answer struct {
	fields []pgconn.FieldDescription
	rows   [][]string
	tag    pgconn.CommandTag
}

// run sends statements in one round trip.
func (s *sinkTx) run(ctx context.Context, statements ...string) ([]answer, error) {
	if len(statements) == 0 {
		return nil, nil
	}
	if s.tx.ended {
		return nil, pgx.ErrTxClosed
	}
	var answers []answer
	results := s.tx.conn.PgConn().Exec(ctx, strings.Join(statements, ";\n"))
	for results.NextResult() {
		result := results.ResultReader()
		a := answer{fields: slices.Clone(result.FieldDescriptions())}
		for result.NextRow() {
			row := make([]string, len(a.fields))
			for i, value := range result.Values() {
				row[i] = string(value)
			}
			a.rows = append(a.rows, row)
		}
		a.tag, _ = result.Close() // results.Close repeats the error
		answers = append(answers, a)
	}
	return answers, explainWrite(ctx, results.Close())
}

// exec runs statements, and returns the number of rows that the last one changed.
func (s *sinkTx) exec(ctx context.Context, statements ...string) (int64, error) {
	answers, err := s.run(ctx, statements...)
	if err != nil || len(answers) == 0 {
		return 0, err
	}
	return answers[len(answers)-1].tag.RowsAffected(), nil
}

// query runs statements, and returns the rows of the last one.
func (s *sinkTx) query(ctx context.Context, statements ...string) ([][]string, error) {
	answers, err := s.run(ctx, statements...)
	if err != nil || len(answers) == 0 {
		return nil, err
	}
	return answers[len(answers)-1].rows, nil
}

// ask runs statements of which the last gives one truth value.
func (s *sinkTx) ask(ctx context.Context, statements ...string) (bool, error) {
	rows, err := s.query(ctx, statements...)
	return len(rows) > 0 && rows[0][0] == "t", err
}

// lockSQL takes a lock of ours until the transaction ends.
func lockSQL(function, name string) string {
	return "SELECT " + function + "(hashtextextended(" + sqltext.PostgresString("tablerelay "+name) + ", 0))"
}

func textArraySQL(items []string) string {
	return "ARRAY[" + sqltext.Join(items, ", ", sqltext.PostgresString) + "]::text[]"
}

func regclassSQL(name engine.Name) string {
	return "to_regclass(" + sqltext.PostgresString(name.SQL()) + ")"
}

func shareCondition(t *engine.Table) string {
	if t.Share == nil {
		return "TRUE"
	}
	return engine.Quote(t.Share.Column) + " = " + sqltext.PostgresString(t.Share.Value)
}
