package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/replication/distributed"
)

func (a *app) workerCommand() *cobra.Command {
	var o options
	var d distribution
	var name string
	command := &cobra.Command{
		Use:   "worker",
		Short: "Load chunks for a load or replicate that runs with --distributed",
		Long: `Load chunks for a "load --distributed" or "replicate --distributed", until it is
interrupted. Give it the same source, target, name and rules as that command.
Any number of workers may join or leave at any time.`,
		Example: `  tablerelay worker --source postgres://app@db/shop --target postgres://app@new/shop
  tablerelay worker --config tablerelay.yaml --workers 16`,
		RunE: a.withRelays(&o, func(ctx context.Context, all relays) error {
			var runs []func(context.Context) error
			for _, from := range all {
				for _, to := range from.routes {
					databases, err := d.databases(ctx, from, to)
					if err != nil {
						return err
					}
					worker, err := distributed.NewWorker(ctx, databases, to.config)
					if err != nil {
						return err
					}
					defer worker.Close()
					worker.Name = cmp.Or(name, worker.Name)
					a.say("worker %s takes chunks from %s to %s", worker.Name, from.url, to.url)
					runs = append(runs, worker.Run)
				}
			}
			group, ctx := errgroup.WithContext(ctx)
			for _, run := range runs {
				group.Go(func() error { return run(ctx) })
			}
			return group.Wait()
		}),
	}
	o.addFlags(command)
	d.addJobsFlags(command)
	command.Flags().StringVar(&name, "worker-name", "", "the `NAME` that status shows for this worker (default: host and process id)")
	// They are the coordinator's to decide, and are accepted so that one set of flags serves both.
	for _, flag := range []string{"table", "chunk-rows", "reading-type", "allow-published"} {
		command.Flag(flag).Hidden = true
	}
	return command
}
