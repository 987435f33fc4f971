package cli

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/replication"
)

func (a *app) stopCommand() *cobra.Command {
	o := options{acting: true, tolerant: true}
	var stop replication.StopOptions
	command := &cobra.Command{
		Use:   "stop (--table NAME | --all)",
		Short: "End replication for good: the cutover",
		Long: `Apply the backlog, set the sequences, add the foreign keys, and remove the
triggers from the source. From then on the copy is yours.

For a cutover, halt the application's writes first.`,
		Example: `  tablerelay stop --source postgres://app@db/shop --target postgres://app@new/shop --all
  tablerelay stop --source postgres://app@db/shop --target sqlite:lost.db --all --abandon`,
		RunE: a.withRelays(&o, func(ctx context.Context, all relays) error {
			stop.Tables, stop.All = o.tables, len(o.tables) == 0
			if !stop.Abandon && a.terminal {
				a.say("applying the backlog, then handing over the copy")
			}
			if err := all.control(func(r *relay) error { return r.Stop(ctx, stop) }); err != nil {
				return err
			}
			if stop.Abandon {
				a.print("Abandoned %s, without applying the backlog.", o.named())
			} else {
				a.print("Stopped %s. The copy is yours.", o.named())
			}
			return nil
		}, func(_ context.Context, _ *relay, to *route) error {
			// That a running replicator applies the backlog is the usual case, and no news.
			to.config.Logger = slog.New(logLines{app: a, least: slog.LevelWarn})
			return nil
		}),
	}
	o.addControlFlags(command)
	o.addAllFlag(command, true)
	command.Flags().BoolVar(&stop.Abandon, "abandon", false, "stop without the backlog, when the target or the source is gone")
	return command
}
