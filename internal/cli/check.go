package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/replication"
)

func (a *app) checkCommand() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "check",
		Short: "Test connections, privileges, keys and types",
		Long: `Find all that would make "replicate" refuse to start: connections, versions,
privileges, keys and types. It changes nothing, and prints a missing GRANT.`,
		Example: `  tablerelay check --source postgres://app@db/shop --target sqlite:shop.db`,
		RunE: a.withRelays(&o, func(ctx context.Context, all relays) error {
			reports, err := gather(all, func(r *relay) ([]replication.Report, error) { return r.Check(ctx) })
			for _, report := range reports {
				if report.Source.Label != "" {
					a.print("%s\n", describeCheck(report))
				}
			}
			if err == nil {
				a.print("Ready to replicate.")
			}
			return err
		}),
	}
	o.addFlags(command)
	o.addReplaceFlag(command)
	return command
}

func describeCheck(report replication.Report) string {
	lines := []string{
		fmt.Sprintf("Source: %s (version %s)", report.Source.Label, report.Source.Version),
		fmt.Sprintf("Target: %s (version %s)", report.Target.Label, report.Target.Version),
	}
	for _, advice := range report.Source.Advice {
		lines = append(lines, "Warning about the source: "+advice)
	}
	tables := newGrid("TABLE", "COPY", "KEY", "LOAD")
	var leftOut []string
	for _, t := range report.Tables {
		key, load := strings.Join(t.Source.Key, ", "), "begun or done"
		if key == "" {
			key = "(none)"
		}
		if t.Fresh {
			load = "from the start"
		}
		tables.add(t.Source.Name.String(), t.Target.Name.String(), key, load)
		for _, what := range t.LeftOut {
			leftOut = append(leftOut, fmt.Sprintf("  %s: %s", t.Source.Name, what))
		}
	}
	if len(report.Tables) > 0 {
		lines = append(lines, "", tables.String())
	}
	if len(leftOut) > 0 {
		lines = append(lines, "", "Left out of the copy:", strings.Join(leftOut, "\n"))
	}
	return strings.Join(lines, "\n")
}
