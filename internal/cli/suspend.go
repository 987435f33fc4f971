package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) suspendCommand() *cobra.Command {
	o := options{acting: true}
	command := &cobra.Command{
		Use:   "suspend",
		Short: "Pause the applying of changes",
		Long: `Pause the applying of changes to some tables, or to all. The source goes on
logging them, up to the cap on its log.`,
		Example: `  tablerelay suspend --config tablerelay.yaml --table orders`,
		RunE: a.withRelays(&o, func(ctx context.Context, all relays) error {
			err := all.control(func(r *relay) error { return r.Suspend(ctx, o.tables...) })
			if err == nil {
				a.print(`Suspended %s. Changes are kept for "tablerelay resume".`, o.named())
			}
			return err
		}),
	}
	o.addControlFlags(command)
	o.addAllFlag(command, false)
	return command
}
