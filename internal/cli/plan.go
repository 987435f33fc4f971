package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
)

// routePlan is how the tables of one source would be read for one target.
type routePlan struct {
	Source string      `json:"source"`
	Target string      `json:"target,omitempty"`
	Tables []tablePlan `json:"tables"`
}

// tablePlan leaves out the chunks' conditions, which hold values of the source's rows.
type tablePlan struct {
	Table       engine.Name             `json:"table"`
	ReadingType string                  `json:"readingType"`
	Reason      string                  `json:"reason"`
	Chunks      int                     `json:"chunks"`
	Rows        int64                   `json:"rows"`
	Bytes       int64                   `json:"bytes"`
	AccessPlans []accessplan.AccessPlan `json:"accessPlans"`
}

func (a *app) planCommand() *cobra.Command {
	o := options{sourceOnly: true}
	var asJSON bool
	command := &cobra.Command{
		Use:   "plan",
		Short: "Show how a load would divide the tables",
		Long: `Show the tables in the order of loading, each with its reading type, chunks and
estimated size. It changes nothing, and needs no target.`,
		Example: `  tablerelay plan --source postgres://app@db/shop
  tablerelay plan --source sqlite:shop.db --table orders --reading-type index --json`,
		RunE: a.withRelays(&o, func(ctx context.Context, all relays) error {
			plans, err := gather(all, func(r *relay) ([]routePlan, error) { return r.plan(ctx) })
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.printJSON(plans)
			}
			var blocks []string
			for _, plan := range plans {
				blocks = append(blocks, plan.describe(len(plans) > 1))
			}
			a.print("%s", strings.Join(blocks, "\n\n"))
			return nil
		}),
	}
	o.addFlags(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (r *relay) plan(ctx context.Context) (all []routePlan, err error) {
	for _, to := range r.routes {
		plans, err := to.Plan(ctx)
		if err != nil {
			return nil, err
		}
		route := routePlan{Source: r.url.Label, Target: to.url.Label}
		for _, p := range plans {
			route.Tables = append(route.Tables, tablePlan{p.Table.Name, p.ReadingType, p.Reason, len(p.Chunks), p.Rows, p.Bytes, p.AccessPlans})
		}
		all = append(all, route)
	}
	return all, nil
}

func (p routePlan) describe(withHeading bool) string {
	tables := newGrid("TABLE", "READING TYPE", ">PLANS", ">CHUNKS", ">ROWS", ">SIZE", "WHY")
	var total tablePlan
	for _, t := range p.Tables {
		tables.add(t.Table.String(), t.ReadingType, number(int64(len(t.AccessPlans))), number(int64(t.Chunks)), number(t.Rows), size(t.Bytes), t.Reason)
		total.Chunks, total.Rows, total.Bytes = total.Chunks+t.Chunks, total.Rows+t.Rows, total.Bytes+t.Bytes
	}
	text := fmt.Sprintf("%s\n\n%s in %s: about %s and %s.", tables, count(len(p.Tables), "table"), count(total.Chunks, "chunk"),
		count(total.Rows, "row"), size(total.Bytes))
	if withHeading {
		text = strings.TrimSuffix(p.Source+" → "+p.Target, " → ") + "\n" + text
	}
	return text
}
