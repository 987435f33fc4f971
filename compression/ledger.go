package compression

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
)

// Ledger compresses in separate steps, for a table whose downstream readers take only its inserts:
//
//  1. Repost inserts each old row again, with the fixed audit values.
//  2. Reverse inserts each old row again, with its key figures negated.
//  3. UpdateDownstream lets the readers take those inserts.
//  4. Collapse folds the old rows and the postings, with the same result as Run.
//
// The first step fixes the cut-off and notes the old rows. Progress is stored in the database, so the steps may run
// in different processes, and a step that was cut short carries on where it stopped.
type Ledger struct{ c *Compressor }

// Ledger returns the steps.
func (c *Compressor) Ledger() Ledger { return Ledger{c} }

// Repost posts the old rows again with the fixed audit values. They count twice until Reverse has run; Post avoids
// that.
func (l Ledger) Repost(ctx context.Context) error { return l.post(ctx, true, false) }

// Reverse posts the reversal of each old row, with that row's own audit values.
func (l Ledger) Reverse(ctx context.Context) error { return l.post(ctx, false, true) }

// Post is Repost and Reverse with both postings of a row in one transaction, so that totals are right throughout.
func (l Ledger) Post(ctx context.Context) error { return l.post(ctx, true, true) }

// UpdateDownstream calls the hook, unless one has succeeded for this run. All postings are committed by then. After
// a crash the hook may be called again.
func (l Ledger) UpdateDownstream(ctx context.Context, hook func(context.Context, Report) error) error {
	if hook == nil {
		return errNoHook
	}
	return l.c.exclusively(ctx, func(ctx context.Context, layout *layout) error {
		run, err := layout.postedRun(ctx)
		if err != nil || run.Updated || run.State == Folding {
			return err
		}
		if err := hook(ctx, run.Report); err != nil {
			return fmt.Errorf("update downstream: %w", err)
		}
		_, err = amend(ctx, layout.db, run.ID, func(_ engine.Tx, run *record) error {
			run.Updated = true
			return nil
		})
		return err
	})
}

// Collapse folds the old rows with their postings, and ends the run. Downstream readers must skip what it writes.
func (l Ledger) Collapse(ctx context.Context) (Report, error) {
	var report Report
	err := l.c.exclusively(ctx, func(ctx context.Context, layout *layout) error {
		run, err := layout.postedRun(ctx)
		if err != nil {
			return err
		}
		run, err = amend(ctx, layout.db, run.ID, func(_ engine.Tx, run *record) error {
			run.State = Folding
			return nil
		})
		if err != nil {
			return err
		}
		j, err := layout.job(ctx, run)
		if err != nil {
			return err
		}
		err = j.collapse(ctx)
		report = j.run.Report
		return err
	})
	return report, err
}

// Run takes all the steps: Post, UpdateDownstream and Collapse.
func (l Ledger) Run(ctx context.Context, hook func(context.Context, Report) error) (Report, error) {
	if hook == nil {
		return Report{}, errNoHook
	}
	if err := l.Post(ctx); err != nil {
		return Report{}, err
	}
	if err := l.UpdateDownstream(ctx, hook); err != nil {
		return Report{}, err
	}
	return l.Collapse(ctx)
}

// owesDownstream reports whether folding now could take postings away from readers that have seen only some of them.
// A run whose table has other columns by now can never finish, so it is let go once its postings balance.
func (r *record) owesDownstream(columns []string) bool {
	if r.State != Posting || r.Updated || r.Reposted+r.Reversed == 0 {
		return false
	}
	return r.Reposted != r.Reversed || slices.Equal(r.Columns, columns)
}

// postedRun returns the open ledger run, if all its postings are made.
func (l *layout) postedRun(ctx context.Context) (record, error) {
	runs, err := readRuns(ctx, l.db, l.table.Name)
	if err != nil {
		return record{}, err
	}
	var run record
	if len(runs) > 0 {
		run = runs[len(runs)-1]
	}
	switch {
	case !run.Ledger || !run.State.unfinished():
		return run, errors.New("no ledger run is open; Repost and Reverse come first")
	case run.Settings != l.digest(l.table):
		return run, fmt.Errorf("ledger run %d began with other settings or columns", run.ID)
	case run.State == Listing || run.Reposted < run.Pages || run.Reversed < run.Pages:
		return run, fmt.Errorf("ledger run %d has postings to make; finish Repost and Reverse first", run.ID)
	}
	return run, nil
}

func (l Ledger) post(ctx context.Context, repost, reverse bool) error {
	return l.c.exclusively(ctx, func(ctx context.Context, layout *layout) error {
		j, err := layout.begin(ctx, true)
		if err == nil && j.run.State == Listing {
			err = j.writeJournal(ctx)
		}
		for err == nil && (repost && j.run.Reposted < j.run.Pages || reverse && j.run.Reversed < j.run.Pages) {
			err = j.step(ctx, Posting, func(tx engine.Tx, run *record) error {
				if err := j.guard(ctx, tx, run); err != nil {
					return err
				}
				// Whichever kind of posting is behind catches up first.
				repostNow := repost && (!reverse || run.Reposted <= run.Reversed)
				reverseNow := reverse && (!repost || run.Reversed <= run.Reposted)
				if repostNow && run.Reposted < run.Pages {
					run.Reposted++
					if err := j.post(ctx, tx, run, run.Reposted, false); err != nil {
						return err
					}
				}
				if reverseNow && run.Reversed < run.Pages {
					run.Reversed++
					return j.post(ctx, tx, run, run.Reversed, true)
				}
				return nil
			})
		}
		return err
	})
}

// writeJournal notes the old rows. Both kinds of posting are made from it, and so cancel out whatever writers do to
// the table between the steps.
func (j *job) writeJournal(ctx context.Context) error {
	// Postings cannot be taken back, so find out first whether the rows can be summed.
	if _, err := j.predict(ctx); err != nil {
		return err
	}
	if err := j.untilFresh(ctx, j.listAfresh); err != nil {
		return err
	}
	run, err := amend(ctx, j.db, j.run.ID, func(_ engine.Tx, run *record) error {
		run.State = Posting
		return nil
	})
	j.run = run
	return err
}

func (j *job) listAfresh(ctx context.Context) error {
	err := j.step(ctx, Listing, func(tx engine.Tx, run *record) error {
		run.Pages = 0
		journal := run.own(tx.Dialect(), journalTable)
		if err := drop(ctx, tx, journal); err != nil {
			return err
		}
		return createCopy(ctx, tx, j.table, journal)
	})
	if err != nil {
		return err
	}
	return j.sweep(ctx, func(slice string) error {
		return j.step(ctx, Listing, func(tx engine.Tx, run *record) error {
			if run.Pages > j.run.Pages {
				return nil // committed by an attempt whose answer was lost
			}
			listed, err := j.list(ctx, tx, run, slice)
			if listed > 0 {
				run.Pages++
			}
			return err
		})
	})
}

var (
	errNoHook         = errors.New("compression: the downstream hook is nil")
	errPostingAltered = fmt.Errorf("%w: a trigger alters the postings", ErrInexact)
)
