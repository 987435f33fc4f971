package cli

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/internal/config"
)

func (a *app) compressRunsCommand() *cobra.Command {
	var o options
	var table string
	var asJSON bool
	command := &cobra.Command{
		Use:     "runs",
		Short:   "List the runs and their backups",
		Example: `  tablerelay compress runs --source postgres://app@db/plan --table facts`,
		RunE: withSource(&o, func(ctx context.Context, db database, _ *config.File) error {
			runs, err := compression.Runs(ctx, db, table)
			list := newGrid("RUN", "TABLE", "STATE", "STARTED", "CUT-OFF", ">ROWS BEFORE", ">AFTER", "BACKUP")
			return printList(a, runs, err, asJSON, "There are no runs.", list, func(r compression.Report) []string {
				return []string{
					strconv.FormatInt(r.ID, 10), r.Table.String(), string(r.State), moment(r.Started), moment(r.Cutoff),
					number(r.Before.Rows), number(r.After.Rows), cmp.Or(r.Backup.String(), "-"),
				}
			})
		}),
	}
	o.addSourceFlags(command)
	command.Flags().StringVar(&table, "table", "", "the table's `NAME` (default: every table)")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (a *app) compressRestoreCommand() *cobra.Command {
	var o options
	var table string
	var run config.Count
	command := &cobra.Command{
		Use:   "restore",
		Short: "Undo a run",
		Long: `Remove the folded rows of a run, put the replaced ones back, and drop the backup.
Later runs must be restored first.`,
		Example: `  tablerelay compress restore --source postgres://app@db/plan --table facts`,
		RunE: withSource(&o, func(ctx context.Context, db database, file *config.File) error {
			if table == "" && len(file.Compress) != 1 {
				return errors.New("give --table NAME")
			}
			if table == "" {
				table = file.Compress[0].Table
			}
			if err := findTable(ctx, db, table); err != nil {
				return err
			}
			report, err := compression.Restore(ctx, db, table, int64(run))
			if err == nil {
				a.print("%s: restored run %d.", report.Table, report.ID)
			}
			return err
		}),
	}
	o.addSourceFlags(command)
	command.Flags().StringVar(&table, "table", "", "the table's `NAME` (default: the file's only one)")
	command.Flags().Func("run", "the run's `NUMBER` (default: the latest that changed rows)", run.Set)
	return command
}

func (a *app) compressDropBackupCommand() *cobra.Command {
	var o options
	var run config.Count
	command := &cobra.Command{
		Use:     "drop-backup --run NUMBER",
		Short:   "Drop the backup of a run, for good",
		Example: `  tablerelay compress drop-backup --source postgres://app@db/plan --run 3`,
		RunE: withSource(&o, func(ctx context.Context, db database, _ *config.File) error {
			err := compression.DropBackup(ctx, db, int64(run))
			if err == nil {
				a.print("Dropped the backup of run %d.", run)
			}
			return err
		}),
	}
	o.addSourceFlags(command)
	command.Flags().Func("run", "the run's `NUMBER`", run.Set)
	_ = command.MarkFlagRequired("run") // fails only for a flag that does not exist
	return command
}
