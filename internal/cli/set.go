package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) setCommand() *cobra.Command {
	o := options{acting: true}
	command := &cobra.Command{
		Use:     "set --workers N",
		Short:   "Change the number of workers of a running load",
		Long:    `Change the number of workers of a running "load" or "replicate", until it ends.`,
		Example: `  tablerelay set --config tablerelay.yaml --workers 2`,
		RunE: a.withRelays(&o, func(ctx context.Context, all relays) error {
			workers := int(o.given.Workers)
			err := all.each(func(r *relay) error { return r.SetWorkers(ctx, workers) })
			if err == nil {
				a.print("Set to %s.", count(workers, "worker"))
			}
			return err
		}),
	}
	o.addControlFlags(command)
	workers := command.Flag("workers")
	workers.Hidden, workers.Usage = false, "work on `N` chunks at once"
	_ = command.MarkFlagRequired("workers") // fails only for a flag that does not exist
	command.Flag("table").Hidden = true
	return command
}
