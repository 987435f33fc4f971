package compression

import (
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
)

// Restore undoes a run of the table: it removes the folded rows, puts the replaced ones back, and drops the backup.
// An id of 0 means the latest run that changed rows and has not been restored. Later runs must be restored first.
//
// It undoes one slice in each transaction, so totals are right throughout, and a restore that stopped can be
// repeated. It stops with ErrChanged at a slice whose folded rows have since been updated or deleted.
func Restore(ctx context.Context, db engine.Source, table string, id int64) (Report, error) {
	var run record
	described, err := db.Describe(ctx, table)
	if err == nil {
		err = withLock(ctx, db, described.Name, func(ctx context.Context) (err error) {
			if run, err = restorable(ctx, db, described.Name, id); err != nil {
				return err
			}
			return restore(ctx, db, described, &run)
		})
	}
	if err != nil {
		return run.Report, fmt.Errorf("restore %s: %w", table, err)
	}
	return run.Report, nil
}

func restorable(ctx context.Context, db engine.DB, table engine.Name, id int64) (record, error) {
	runs, err := readRuns(ctx, db, table)
	if err != nil {
		return record{}, err
	}
	var inForce int64
	for _, run := range runs {
		if run.State != Restored && run.Removed > 0 {
			inForce = run.ID
		}
	}
	i := slices.IndexFunc(runs, func(r record) bool { return r.ID == id || id == 0 && r.ID == inForce })
	switch {
	case i < 0 && id == 0:
		return record{}, fmt.Errorf("%w: no run is left to undo", ErrNoBackup)
	case i < 0:
		return record{}, fmt.Errorf("%w: the table has no run %d", ErrNoBackup, id)
	case runs[i].State == Restored:
		return runs[i], nil
	case runs[i].Backup == engine.Name{}:
		return record{}, fmt.Errorf("%w of run %d", ErrNoBackup, runs[i].ID)
	case inForce > runs[i].ID:
		return record{}, fmt.Errorf("%w: restore the later run %d first", ErrChanged, inForce)
	}
	return runs[i], nil
}

func restore(ctx context.Context, db engine.DB, table *engine.Table, run *record) error {
	for run.State != Restored {
		if run.Undone == run.Slices {
			if err := drain(ctx, db, run, backupTable, foldedTable); err != nil {
				return err
			}
		}
		amended, err := amend(ctx, db, run.ID, func(tx engine.Tx, run *record) error {
			if run.Undone < run.Slices {
				if err := undoSlice(ctx, tx, table, run); err != nil {
					return fmt.Errorf("run %d, slice %d of %d: %w", run.ID, run.Slices-run.Undone, run.Slices, err)
				}
				run.State = Restoring
				run.Undone++
				return nil
			}
			if err := run.dropBackup(ctx, tx); err != nil {
				return err
			}
			return run.end(ctx, tx, Restored)
		})
		if err != nil {
			return err
		}
		*run = amended
	}
	return nil
}

// undoSlice undoes the last slice that is still in force. Going backwards matters: a slice may have replaced a row
// that the one before it added.
func undoSlice(ctx context.Context, tx engine.Tx, table *engine.Table, run *record) error {
	if err := guard(ctx, tx, table, run); err != nil {
		return err
	}
	triggers, err := userTriggers(ctx, tx, table)
	if err != nil {
		return err
	}
	undo := undoPostgres
	if tx.Dialect() == engine.SQLite {
		undo = undoSQLite
	}
	_, err = watch(ctx, tx, table, triggers, func() (change, error) {
		return undo(ctx, tx, table, run.vars(tx.Dialect(), run.Slices-run.Undone))
	})
	return err
}

func errFoldedRowsGone(missing int64, folded string) error {
	return fmt.Errorf("%w: %d of its folded rows were updated or deleted, and restoring would undo that; put them "+
		"back as they are in %s, then restore again", ErrChanged, missing, folded)
}

func errPuttingBack(err error) error {
	return fmt.Errorf("put the replaced rows back (if a newer row has taken the key of one, give that row another "+
		"key and restore again): %w", err)
}

var errAlteredOnReturn = fmt.Errorf("%w: a trigger alters or skips the rows that are put back", ErrInexact)

// DropBackup drops the backup of a run that has ended, for good. Dropping it twice is no error, and finishes a drop
// that was cut short.
func DropBackup(ctx context.Context, db engine.Source, id int64) error {
	if err := dropBackup(ctx, db, id); err != nil {
		return fmt.Errorf("drop the backup of compression run %d: %w", id, err)
	}
	return nil
}

func dropBackup(ctx context.Context, db engine.DB, id int64) error {
	runs, err := readRuns(ctx, db, engine.Name{})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(runs, func(r record) bool { return r.ID == id })
	if i < 0 {
		return fmt.Errorf("%w: there is no such run", ErrNoBackup)
	}
	return withLock(ctx, db, runs[i].Table, func(ctx context.Context) error {
		// The backup is given up first, so that no restore can meet a half-drained one.
		run, err := amend(ctx, db, id, func(_ engine.Tx, run *record) error {
			if run.State.unfinished() {
				return fmt.Errorf("the run is still %s; finish it or restore it first", run.State)
			}
			run.Backup = engine.Name{}
			return nil
		})
		if err == nil {
			err = drain(ctx, db, &run, backupTable, foldedTable)
		}
		if err == nil {
			_, err = amend(ctx, db, id, func(tx engine.Tx, run *record) error { return run.dropBackup(ctx, tx) })
		}
		return err
	})
}
