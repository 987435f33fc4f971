package compression

import (
	"context"
	"errors"
	"fmt"
	"strings"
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

// patience outlasts a restart of the server.
const patience = 2 * time.Minute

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

// folder is what differs between engines in folding one table at one cut-off. A slice is a SQL condition on the
// table, under the alias t.
type folder interface {
	// measure sizes the table. It comes before sweep.
	measure(ctx context.Context) (Size, error)
	// predict counts the rows that folding would remove and add.
	predict(ctx context.Context) (change, error)
	// index fills the directory with the rows that earlier runs folded.
	index(ctx context.Context) error
	// sweep visits slices that together cover the old rows. It holds no connection during a visit.
	sweep(ctx context.Context, visit func(slice string) error) error
	// fold folds a slice as the next step of the run, and checks the result. If wary it waits for no row.
	fold(ctx context.Context, tx engine.Tx, run *record, slice string, wary bool) (change, error)
	// list copies the rows of a slice that lack the fixed audit values to the journal, as its next page.
	list(ctx context.Context, tx engine.Tx, run *record, slice string) (int64, error)
	// post inserts a page of the journal into the table.
	post(ctx context.Context, tx engine.Tx, run *record, page int, reversed bool) error
}

type change struct{ removed, added int64 }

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
	err = transact(ctx, c.db, engine.Read, func(tx engine.Tx) (err error) {
		if err := refuseReferenced(ctx, tx, table); err != nil {
			return err
		}
		l.triggers, err = userTriggers(ctx, tx, table)
		return err
	})
	if err == nil && l.triggers != nil && !l.FireTriggers {
		err = fmt.Errorf("the triggers %s would take folding for real deletes and inserts; if that is harmless, "+
			"set Config.FireTriggers", strings.Join(l.triggers, ", "))
	}
	return l, err
}

// job is a run at work.
type job struct {
	*layout
	folder
	run  record // as last committed
	size Size   // when this process took the run up
}

// nextJob finds the run to finish, or else drafts one, whose ID is 0. It also returns the table's earlier runs.
func (l *layout) nextJob(ctx context.Context, ledger bool) (*job, []record, error) {
	runs, err := readRuns(ctx, l.db, l.table.Name)
	if err != nil {
		return nil, nil, err
	}
	now := time.Now().UTC()
	run := record{
		Report:   Report{Table: l.table.Name, State: Folding, Cutoff: l.cutoffAt(now), Started: now},
		Settings: l.digest(l.table), Columns: signature(l.table),
	}
	if ledger {
		run.State = Listing
	}
	if n := len(runs); n > 0 {
		last := runs[n-1]
		same := last.Settings == run.Settings
		switch {
		case last.State == Posting && !(ledger && same) && (last.Reposted != last.Reversed):
			return nil, nil, fmt.Errorf("ledger run %d has postings that are not yet balanced; finish its steps, "+
				"with the settings that it began with", last.ID)
		case same && last.State.unfinished() && last.Ledger == ledger:
			run = last
		}
	}
	run.Ledger = ledger
	j, err := l.job(ctx, run)
	return j, runs, err
}

func (l *layout) job(ctx context.Context, run record) (j *job, err error) {
	j = &job{layout: l, run: run}
	if l.table.Dialect == engine.SQLite {
		j.folder, err = newSQLiteFolder(l, run.Cutoff)
	} else {
		j.folder, err = newPostgresFolder(ctx, l, run.Cutoff)
	}
	if err != nil {
		return nil, err
	}
	j.size, err = j.measure(ctx)
	return j, err
}

// begin takes up the unfinished run, or records a new one.
func (l *layout) begin(ctx context.Context, ledger bool) (*job, error) {
	j, earlier, err := l.nextJob(ctx, ledger)
	if err != nil || j.run.ID != 0 {
		return j, err
	}
	if n := len(earlier); n > 0 && earlier[n-1].State.unfinished() {
		_, err := amend(ctx, l.db, earlier[n-1].ID, func(tx engine.Tx, run *record) error {
			return run.end(ctx, tx, Abandoned)
		})
		if err != nil {
			return nil, err
		}
	}
	j.run.Before = j.size
	return j, createRun(ctx, l.db, &j.run)
}

// step commits work together with what it changes in the run's record, provided that the run is in the given state.
func (j *job) step(ctx context.Context, state State, work func(engine.Tx, *record) error) error {
	run, err := amend(ctx, j.db, j.run.ID, func(tx engine.Tx, run *record) error {
		if run.State != state {
			return fmt.Errorf("run %d is %s, no longer %s", run.ID, run.State, state)
		}
		return work(tx, run)
	})
	if err == nil {
		j.run = run
	}
	return err
}

// collapse folds slice after slice, and ends the run. Folding a slice again changes nothing, so a run that was cut
// short needs to remember no position, and a commit whose answer was lost can be repeated.
func (j *job) collapse(ctx context.Context) error {
	if err := j.index(ctx); err != nil {
		return err
	}
	if err := j.sweep(ctx, func(slice string) error { return j.foldSlice(ctx, slice) }); err != nil {
		return err
	}
	after, err := j.measure(ctx)
	if err != nil {
		return err
	}
	run, err := amend(ctx, j.db, j.run.ID, func(tx engine.Tx, run *record) error {
		run.After = after
		return run.end(ctx, tx, Done)
	})
	if err == nil {
		j.run = run
	}
	return err
}

func (j *job) foldSlice(ctx context.Context, slice string) error {
	before, attempts := j.run.Slices, 0
	err := j.step(ctx, Folding, func(tx engine.Tx, run *record) error {
		attempts++
		if !j.NoBackup && run.Backup == (engine.Name{}) {
			if err := createBackup(ctx, tx, j.table, run); err != nil {
				return err
			}
		}
		if err := guard(ctx, tx, j.table, run); err != nil {
			return err
		}
		folded, err := j.fold(ctx, tx, run, slice, attempts > 1)
		if folded.removed > 0 {
			run.Slices++
			run.Removed += folded.removed
			run.Added += folded.added
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("slice %d was rolled back: %w", before+1, err)
	}
	if j.Progress != nil && j.run.Slices > before {
		j.Progress(j.run.Report)
	}
	return nil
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

// transact runs work in a transaction until no passing fault stops it.
func transact(ctx context.Context, db engine.DB, mode engine.Mode, work func(engine.Tx) error) error {
	var locked time.Time
	err := retry.Do(ctx, patience, func() error {
		return engine.Transact(ctx, db, mode, func(tx engine.Tx) error {
			locked = time.Now()
			return work(tx)
		})
	})
	if err == nil && mode != engine.Read && db.Dialect() == engine.SQLite {
		// SQLite's writers poll for the lock and do not queue, so they starve unless it is often free. The commit
		// stands whatever becomes of the context, which the next transaction will notice.
		_ = retry.Sleep(ctx, time.Since(locked))
	}
	return err
}
