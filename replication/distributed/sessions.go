package distributed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// A worker's sessions carry the label of their job as their application_name. So the servers themselves tell whether
// a chunk is moving, and which transactions a frozen worker has left open.

func (s *site) label(job int64) string { return fmt.Sprintf("%s job %d", s.queue, job) }

type labelKey struct{}

// labelledPool makes a pool like the caller's, whose connections take their label from the context.
func labelledPool(ctx context.Context, like *pgxpool.Pool) (*pgxpool.Pool, error) {
	config := like.Config()
	prepare := config.PrepareConn
	if older := config.BeforeAcquire; prepare == nil && older != nil { //nolint:staticcheck // the caller may still use it
		prepare = func(ctx context.Context, conn *pgx.Conn) (bool, error) { return older(ctx, conn), nil }
	}
	config.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (bool, error) {
		if label, ok := ctx.Value(labelKey{}).(string); ok && conn.PgConn().ParameterStatus("application_name") != label {
			if err := conn.PgConn().Exec(ctx, "SET application_name = "+sqltext.PostgresString(label)).Close(); err != nil {
				return false, err
			}
		}
		if prepare == nil {
			return true, nil
		}
		return prepare(ctx, conn)
	}
	return pgxpool.NewWithConfig(ctx, config)
}

// The result changes for as long as a job's sessions start statements, copy bytes, or wait on anything but the worker.
const activitySQL = `
SELECT a.application_name, string_agg(concat_ws(' ', a.pid, a.state_change, p.bytes_processed,
	CASE WHEN a.state = 'active' AND a.wait_event_type IS DISTINCT FROM 'Client' THEN now() END), ',' ORDER BY a.pid)
FROM pg_catalog.pg_stat_activity a LEFT JOIN pg_catalog.pg_stat_progress_copy p USING (pid)
WHERE a.datname = current_database() AND starts_with(a.application_name, $1) AND a.state IS DISTINCT FROM 'idle'
GROUP BY a.application_name`

const endSessionsSQL = `
SELECT count(pg_catalog.pg_terminate_backend(pid)) FROM pg_catalog.pg_stat_activity
WHERE datname = current_database() AND application_name = $1 AND state IS DISTINCT FROM 'idle'
	AND ($2 OR pid IN (SELECT unnest(pg_catalog.pg_blocking_pids(pid)) FROM pg_catalog.pg_locks WHERE NOT granted))`

// activity gives, by label, a text that stays the same only while nothing happens in the job's sessions.
type activity struct {
	at      time.Time
	byLabel map[string]string
}

func (s *site) activity(ctx context.Context) (activity, error) {
	found := activity{at: time.Now(), byLabel: map[string]string{}}
	for _, pool := range []*pgxpool.Pool{s.Source, s.Target} {
		err := engine.Transact(ctx, postgres.New(pool), engine.WriteLazily, func(tx engine.Tx) error {
			return tx.Query(ctx, func(row []engine.Value) error {
				found.byLabel[row[0].Clone().String()] += row[1].Clone().String()
				return nil
			}, activitySQL, s.queue)
		})
		if err != nil {
			return found, err
		}
	}
	return found, nil
}

// which says which of a job's open transactions to end.
type which bool

const (
	every    which = true
	blocking which = false // only those that another session waits for
)

// endSessions rolls back a job's transactions in one database. To a worker that is alive after all, that is a passing
// fault. If the server will not have it, the load can still go on, or wait.
func (c *Coordinator) endSessions(ctx context.Context, pool *pgxpool.Pool, label string, choice which) error {
	err := engine.Transact(ctx, postgres.New(pool), engine.WriteLazily, func(tx engine.Tx) error {
		_, err := tx.Exec(ctx, endSessionsSQL, label, bool(choice))
		return err
	})
	if err == nil || engine.IsPassing(err) || ctx.Err() != nil {
		return err
	}
	c.news.warnOnce("cannot end a worker's open transaction", fmt.Errorf(
		"%w; if the load waits, end the sessions whose application_name is %q", err, label))
	return nil
}

func (c *Coordinator) endAllSessions(ctx context.Context, label string) error {
	return errors.Join(c.endSessions(ctx, c.Target, label, every), c.endSessions(ctx, c.Source, label, every))
}

// endLeftSessions rolls back the transactions of workers that stalled under an earlier coordinator. It cannot wait for
// Dispatch, since a load that starts a table again first needs that table's lock.
func (c *Coordinator) endLeftSessions(ctx context.Context) error {
	before, err := c.activity(ctx)
	if err != nil || len(before.byLabel) == 0 {
		return err
	}
	if err := retry.Sleep(ctx, giveWayAfter); err != nil {
		return err
	}
	after, err := c.activity(ctx)
	if err != nil {
		return err
	}
	for label, sessions := range after.byLabel {
		if sessions == before.byLabel[label] {
			err = errors.Join(err, c.endAllSessions(ctx, label))
		}
	}
	return err
}
