package compression

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
)

// Errors that callers tell apart with errors.Is. A table that another process is compressing or restoring gives
// engine.ErrLocked.
var (
	ErrReferenced = errors.New("a foreign key references its rows")
	ErrInexact    = errors.New("the totals would change")
	ErrNoBackup   = errors.New("there is no backup")
	ErrChanged    = errors.New("the table has changed since the run")
)

const (
	// patience outlasts a restart of the server.
	patience = 2 * time.Minute
	// mostYields outlasts a long series of migrations, yet ends work that never gets its turn.
	mostYields = 100
	// mostPasses leaves room for slices to shrink and for a few rewrites, yet ends a run whose rows never stay put.
	mostPasses = 10
)

// Compressor folds the old rows of one table. It is safe for concurrent use, though only one run at a time works on
// a table.
type Compressor struct {
	db     engine.Source
	config Config
}

// New checks the config. It touches no database: each run looks at the table afresh.
func New(db engine.Source, config Config) (*Compressor, error) {
	if db == nil {
		return nil, errors.New("compression: the database is nil")
	}
	config = config.withDefaults(db.Dialect())
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("compression: %w", err)
	}
	return &Compressor{db: db, config: config}, nil
}

// Run folds the rows that are older than the cut-off. If the table's last run was cut short and had the same
// settings, Run finishes that one, at its cut-off. After an error the report tells what has been committed.
func (c *Compressor) Run(ctx context.Context) (Report, error) {
	var report Report
	err := c.exclusively(ctx, func(ctx context.Context, l *layout) error {
		j, err := l.begin(ctx, false)
		if err != nil {
			return err
		}
		err = j.collapse(ctx)
		report = j.run.Report
		return err
	})
	return report, err
}

// DryRun reports what Run would do, and writes nothing. The bytes after are an estimate.
func (c *Compressor) DryRun(ctx context.Context) (report Report, err error) {
	defer func() { err = c.explain(err) }()
	l, err := c.inspect(ctx)
	if err != nil {
		return Report{}, err
	}
	j, _, err := l.nextJob(ctx, false)
	if err != nil {
		return Report{}, err
	}
	predicted, err := j.predict(ctx)
	if err != nil {
		return Report{}, err
	}
	before := j.size
	after := Size{Rows: before.Rows - predicted.removed + predicted.added}
	after.Bytes = int64(float64(before.Bytes) * (float64(after.Rows) / float64(max(before.Rows, 1))))
	return Report{
		Table: l.table.Name, State: Predicted, Cutoff: j.run.Cutoff, Started: j.run.Started,
		Removed: predicted.removed, Added: predicted.added, Before: before, After: after,
	}, nil
}

func (c *Compressor) explain(err error) error {
	if err != nil {
		return fmt.Errorf("compress %s: %w", c.config.Table, err)
	}
	return nil
}

func (c *Compressor) exclusively(ctx context.Context, work func(context.Context, *layout) error) error {
	l, err := c.inspect(ctx)
	if err == nil {
		err = withLock(ctx, c.db, l.table.Name, func(ctx context.Context) error { return work(ctx, l) })
	}
	return c.explain(err)
}

// inspect describes the table, and refuses one that cannot be compressed safely.
func (c *Compressor) inspect(ctx context.Context) (*layout, error) {
	table, err := c.db.Describe(ctx, c.config.Table)
	if err != nil {
		return nil, err
	}
	l, err := newLayout(c.db, table, c.config)
	if err != nil {
		return nil, err
	}
	return l, transact(ctx, c.db, engine.Read, func(tx engine.Tx) error {
		if err := refuseEntangled(ctx, tx, table); err != nil {
			return err
		}
		return l.checkTriggers(ctx, tx)
	})
}

func withLock(ctx context.Context, db engine.DB, table engine.Name, work func(context.Context) error) error {
	held, release, err := db.TryLock(ctx, "compression "+table.SQL())
	if err != nil {
		return err
	}
	defer release()
	if err = work(held); err != nil && held.Err() != nil && ctx.Err() == nil {
		return context.Cause(held)
	}
	return err
}

// transact runs work in a transaction until no passing fault stops it, and no other session needs it to give way.
func transact(ctx context.Context, db engine.DB, mode engine.Mode, work func(engine.Tx) error) error {
	if db.Dialect() == engine.SQLite {
		return transactSQLite(ctx, db, mode, work)
	}
	var backoff retry.Backoff
	for range mostYields {
		err := retry.Do(ctx, patience, func() error {
			return engine.Transact(ctx, db, mode, func(tx engine.Tx) error { return yielding(ctx, db, tx, work) })
		})
		if !errors.Is(err, errGaveWay) {
			return err
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
	return errGaveWay
}

func transactSQLite(ctx context.Context, db engine.DB, mode engine.Mode, work func(engine.Tx) error) error {
	var locked time.Time
	err := retry.Do(ctx, patience, func() error {
		return engine.Transact(ctx, db, mode, func(tx engine.Tx) error {
			locked = time.Now()
			return work(tx)
		})
	})
	if err == nil && mode != engine.Read {
		// SQLite's writers poll for the lock and do not queue, so they starve unless it is often free. The commit
		// stands whatever becomes of the context, which the next transaction will notice.
		_ = retry.Sleep(ctx, time.Since(locked))
	}
	return err
}
