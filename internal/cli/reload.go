package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) reloadCommand() *cobra.Command {
	o := options{acting: true}
	command := &cobra.Command{
		Use:   "reload (--table NAME | --all)",
		Short: "Have tables loaded again",
		Long: `Mark tables to be loaded again: by the running "replicate", or else by the next
"replicate" or "load", under the rules that it was started with. The old rows
stay readable until the new ones take their place.`,
		Example: `  tablerelay reload --config tablerelay.yaml --table orders`,
		RunE: a.withRelays(&o, func(ctx context.Context, all relays) error {
			err := all.control(func(r *relay) error { return r.Reload(ctx, o.tables...) })
			if err == nil {
				a.print(`The running or the next "replicate" or "load" will reload %s, under its own rules.`, o.named())
			}
			return err
		}),
	}
	o.addControlFlags(command)
	o.addAllFlag(command, true)
	return command
}
