package compression

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tablerelay/tablerelay/engine"
)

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

// errStaleSlices says that the table must be measured and swept afresh: its slices are too large, or its rows have moved.
var errStaleSlices = errors.New("the table must be cut into slices afresh")

var errRestless = errors.New("old rows were truncated or rewritten during every pass over the table; try again at a quieter time")

type change struct{ removed, added int64 }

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
		Table: l.table.Name, State: Folding, Cutoff: l.cutoffAt(now), Started: now,
		Settings: l.digest(l.table), Columns: signature(l.table),
	}
	if ledger {
		run.State = Listing
	}
	if n := len(runs); n > 0 {
		last := runs[n-1]
		same := last.Settings == run.Settings
		switch {
		case same && last.State.unfinished() && last.Ledger == ledger:
			run = last
		case last.owesDownstream(run.Columns):
			return nil, nil, fmt.Errorf("ledger run %d has postings that downstream has yet to take; finish its "+
				"steps, with the settings and columns that it began with", last.ID)
		}
	}
	run.Ledger = ledger
	if run.ID == 0 && (ledger || !l.NoBackup) {
		if err := transact(ctx, l.db, engine.Read, func(tx engine.Tx) error { return refusePublished(ctx, tx) }); err != nil {
			return nil, nil, err
		}
	}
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

// untilFresh repeats a pass over the table for as long as its slices go stale, within reason.
func (j *job) untilFresh(ctx context.Context, pass func(context.Context) error) error {
	for range mostPasses {
		if err := pass(ctx); !errors.Is(err, errStaleSlices) {
			return err
		}
		if _, err := j.measure(ctx); err != nil {
			return err
		}
	}
	return errRestless
}

// collapse folds slice after slice, and ends the run. Folding a slice again changes nothing, so a run that was cut
// short needs to remember no position, and a commit whose answer was lost can be repeated.
func (j *job) collapse(ctx context.Context) error {
	err := j.untilFresh(ctx, func(ctx context.Context) error {
		if err := j.index(ctx); err != nil {
			return err
		}
		return j.sweep(ctx, func(slice string) error { return j.foldSlice(ctx, slice) })
	})
	if err != nil {
		return err
	}
	after, err := j.measure(ctx)
	if err != nil {
		return err
	}
	if j.run.Ledger {
		if err := drain(ctx, j.db, &j.run, journalTable); err != nil {
			return err
		}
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
		if err := j.guard(ctx, tx, run); err != nil {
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
