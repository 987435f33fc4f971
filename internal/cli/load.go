package cli

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"
)

// collectorSlack is added to the heap, untouched. A load keeps about 5 MB alive while SQLite's driver allocates for
// every value, so the collector would otherwise run thirty times a second.
const collectorSlack = 20 << 20

func (a *app) loadCommand() *cobra.Command {
	var o options
	var d distribution
	command := &cobra.Command{
		Use:   "load",
		Short: "Copy tables once",
		Long: `Copy tables once, as they stood at one moment, with no trigger on the source.
Run again, it carries on where it was interrupted, or does nothing.`,
		Example: `  tablerelay load --source postgres://app@db/shop --target postgres://app@new/shop
  tablerelay load --source postgres://app@db/shop --target sqlite:eu.db \
    --table orders --table 'sales.*' --where "orders=region = 'EU'"`,
		RunE: a.withRelays(&o, func(ctx context.Context, all relays) error {
			defer all.summarize()
			defer runtime.KeepAlive(make([]byte, collectorSlack))
			return all.each(func(r *relay) error { return r.Load(ctx) })
		}, d.coordinate),
	}
	o.addFlags(command)
	o.addReplaceFlag(command)
	d.addFlags(command)
	return command
}
