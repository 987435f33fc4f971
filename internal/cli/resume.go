package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) resumeCommand() *cobra.Command {
	o := options{acting: true}
	command := &cobra.Command{
		Use:     "resume",
		Short:   "Let suspended or failed tables carry on",
		Long:    `Let suspended or failed tables carry on where they stood, with no new load.`,
		Example: `  tablerelay resume --config tablerelay.yaml --table orders`,
		RunE: a.withRelays(&o, func(ctx context.Context, all relays) error {
			err := all.control(func(r *relay) error { return r.Resume(ctx, o.tables...) })
			if err == nil {
				a.print("Resumed %s.", o.named())
			}
			return err
		}),
	}
	o.addControlFlags(command)
	o.addAllFlag(command, false)
	return command
}
