package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/config"
	"github.com/tablerelay/tablerelay/internal/suggest"
)

type compressOptions struct {
	options
	flags                config.Compression
	dryRun, once, asJSON bool
}

// fold is one table's compressor, with its schedule if it has one.
type fold struct {
	*compression.Compressor
	table    string
	schedule compression.Schedule
}

func (a *app) compressCommand() *cobra.Command {
	var o compressOptions
	command := &cobra.Command{
		Use:   "compress",
		Short: "Fold the old history of a fact table",
		Long: `Fold the rows that are older than the retention into one for each combination of
dimensions, with the key figures summed exactly. Every column must be given a
part. The replaced rows go to a backup table, so that a run can be restored.`,
		Example: `  tablerelay compress --source postgres://app@db/plan --table facts \
    --dimensions account,month --key-figures amount --audit user=compressed \
    --timestamp changed_at --retention 183d --dry-run
  tablerelay compress --config tablerelay.yaml`,
		RunE: withSource(&o.options, func(ctx context.Context, db database, file *config.File) error {
			folds, err := a.folds(ctx, &o, db, file.Compress)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(folds, func(f fold) bool { return f.schedule != nil }) && !o.once && !o.dryRun {
				return a.compressOnSchedule(ctx, folds, o.asJSON)
			}
			return a.compressNow(ctx, folds, &o)
		}),
	}
	o.addFlags(command)
	command.AddCommand(a.compressRunsCommand(), a.compressRestoreCommand(), a.compressDropBackupCommand())
	return command
}

func (o *compressOptions) addFlags(command *cobra.Command) {
	o.addSourceFlags(command)
	flags, c := command.Flags(), &o.flags
	columns := func(name string, list *[]string, usage string) {
		flags.Func(name, usage, func(text string) error {
			*list = append(*list, splitList(text)...)
			return nil
		})
	}
	flags.StringVar(&c.Table, "table", "", "the table's `NAME` (default: all that the file lists)")
	columns("dimensions", &c.Dimensions, "the `COLUMNS` that say which rows belong together, with commas")
	columns("key-figures", &c.KeyFigures, "the `COLUMNS` to sum, with commas")
	flags.Func("audit", "an audit column and its fixed value, as `COL=VALUE`, or COL for NULL; repeats", func(text string) error {
		if c.Audit == nil {
			c.Audit = map[string]config.Value{}
		}
		column, value, given := strings.Cut(text, "=")
		if c.Audit[column] = (config.Value{}); given {
			c.Audit[column] = config.Value{Value: engine.TextValue(value)}
		}
		return nil
	})
	flags.StringVar(&c.Timestamp, "timestamp", "", "the `COLUMN` that tells a row's age")
	flags.StringVar(&c.Surrogate, "surrogate", "", "a key `COLUMN` that gets a fresh value")
	columns("derived", &c.Derived, "generated `COLUMNS` whose totals may change, with commas")
	flags.Func("retention", "keep rows as they are for this `DURATION` (default 183d)", c.Retention.Set)
	flags.Func("cutoff", "fold the rows before this `TIME`, in place of a retention", c.Cutoff.Set)
	flags.Func("time-unit", "the `UNIT` of a numeric timestamp: s, ms, us or ns", c.TimeUnit.Set)
	flags.Func("time-zone", "the `ZONE` of times that name none (default UTC)", c.TimeZone.Set)
	flags.StringVar(&c.Period, "period", "", "a dimension `COLUMN` to slice by")
	flags.Func("slice-rows", "fold about `N` rows in one transaction", c.SliceRows.Set)
	optionalBool(flags, &c.KeepZeros, "keep-zeros", "keep groups whose key figures all sum to zero")
	optionalBool(flags, &c.NoBackup, "no-backup", "discard the replaced rows; the run cannot be restored")
	optionalBool(flags, &c.FireTriggers, "fire-triggers", "accept a table with triggers of its own")
	flags.Func("cron", "keep running, and compress on this `SCHEDULE`", c.Cron.Set)
	flags.BoolVar(&o.once, "once", false, "compress now, whatever the file's schedule")
	flags.BoolVar(&o.dryRun, "dry-run", false, "report what would happen, and change nothing")
	flags.BoolVar(&o.asJSON, "json", false, "print JSON")
	command.MarkFlagsMutuallyExclusive("retention", "cutoff")
	command.MarkFlagsMutuallyExclusive("cron", "once")
	completeWith(command, "time-unit", "s", "ms", "us", "ns")
}

// folds checks the settings of all tables before any is touched.
func (a *app) folds(ctx context.Context, o *compressOptions, db database, filed []config.Compression) (folds []fold, err error) {
	if table := o.flags.Table; table != "" {
		var names []string
		filed = slices.DeleteFunc(filed, func(c config.Compression) bool {
			names = append(names, c.Table)
			return c.Table != table
		})
		if len(filed) == 0 && len(names) > 0 && o.flags.KeyFigures == nil {
			return nil, fmt.Errorf("the file does not compress %q%s", table, choices(table, names))
		}
		if len(filed) == 0 {
			filed = []config.Compression{{Table: table}}
		}
	}
	if len(filed) == 0 {
		return nil, errors.New(`no table: give --table NAME, or a --config file with a "compress" section`)
	}
	for _, c := range filed {
		c = c.With(o.flags)
		if c.Dimensions == nil || c.KeyFigures == nil || c.Timestamp == "" {
			return nil, fmt.Errorf("%s needs dimensions, key-figures and a timestamp, as flags or in the file", c.Table)
		}
		if err := findTable(ctx, db, c.Table); err != nil {
			return nil, err
		}
		settings, shown := c.Config(), time.Now()
		settings.Progress = func(r compression.Report) {
			if a.verbose || time.Since(shown) >= plainEvery {
				shown = time.Now()
				a.say("%s: %s folded into %s so far", r.Table, count(r.Removed, "row"), number(r.Added))
			}
		}
		compressor, err := compression.New(db, settings)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Table, err)
		}
		folds = append(folds, fold{compressor, c.Table, c.Cron.Schedule})
	}
	return folds, nil
}

// findTable offers the nearest name to that of a table which does not exist.
func findTable(ctx context.Context, db database, name string) error {
	_, err := db.Describe(ctx, name)
	if !errors.Is(err, engine.ErrNotFound) {
		return err
	}
	var names []string
	_ = engine.Transact(ctx, db, engine.Read, func(tx engine.Tx) error { // if it fails, there is just no hint
		tables, err := tx.Tables(ctx)
		for _, table := range tables {
			names = append(names, table.Name, table.String())
		}
		return err
	})
	return fmt.Errorf("%w%s", err, suggest.Hint(name, names))
}

func (a *app) compressNow(ctx context.Context, folds []fold, o *compressOptions) error {
	reports := []compression.Report{}
	var errs []error
	for _, f := range folds {
		run := f.Run
		if o.dryRun {
			run = f.DryRun
		}
		report, err := run(ctx)
		if errs = append(errs, err); err != nil {
			continue
		}
		if reports = append(reports, report); !o.asJSON {
			a.print("%s", describeRun(report))
		}
	}
	if o.asJSON {
		errs = append(errs, a.printJSON(reports))
	}
	return errors.Join(errs...)
}

func (a *app) compressOnSchedule(ctx context.Context, folds []fold, asJSON bool) error {
	for _, f := range folds {
		if f.schedule == nil {
			return fmt.Errorf("%s has no schedule and others have; give it one, pick a --table, or run all with --once", f.table)
		}
		// A wrong address or column must not wait for next quarter to be found.
		if _, err := f.DryRun(ctx); err != nil {
			return err
		}
	}
	errs := make([]error, len(folds))
	var group sync.WaitGroup
	for i, f := range folds {
		announce := func() { a.say("%s: the next run is at %s", f.table, moment(f.schedule.Next(time.Now()))) }
		announce()
		scheduler := compression.Scheduler{Schedule: f.schedule, Compress: f.Run, Done: func(report compression.Report, err error) {
			if err == nil && asJSON {
				err = a.printJSON([]compression.Report{report})
			} else if err == nil {
				a.print("%s", describeRun(report))
			}
			if err != nil {
				a.logger().Error("a run failed; the schedule goes on", "table", f.table, "error", err)
			}
			announce()
		}}
		group.Go(func() { errs[i] = scheduler.Run(ctx) })
	}
	group.Wait()
	if ctx.Err() != nil {
		a.say("interrupted; the next run finishes any that was under way")
		return nil
	}
	return errors.Join(errs...)
}

func describeRun(r compression.Report) string {
	cutoff := r.Cutoff.Format("2006-01-02 15:04:05 MST")
	if r.Removed == 0 && r.Before.Rows == r.After.Rows {
		return fmt.Sprintf("%s: nothing to fold before %s.", r.Table, cutoff)
	}
	sizes := newGrid("", ">ROWS", ">SIZE")
	sizes.add("  before", number(r.Before.Rows), size(r.Before.Bytes))
	sizes.add("  after", number(r.After.Rows), size(r.After.Bytes))
	if r.State == compression.Predicted {
		return fmt.Sprintf("%s: a run would fold the rows before %s. Nothing was changed.\n%s", r.Table, cutoff, sizes)
	}
	text := fmt.Sprintf("%s: run %d folded the rows before %s, in %s.\n%s", r.Table, r.ID, cutoff, brief(r.Finished.Sub(r.Started)), sizes)
	if r.Backup != (engine.Name{}) {
		text += fmt.Sprintf("\nThe replaced rows are in %s, for \"compress restore\" or \"compress drop-backup --run %d\".", r.Backup, r.ID)
	}
	return text
}
