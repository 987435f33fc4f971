package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/replication"
)

func (a *app) verifyCommand() *cobra.Command {
	o := options{acting: true}
	var verify replication.VerifyOptions
	var asJSON bool
	command := &cobra.Command{
		Use:   "verify",
		Short: "Compare the copies with the source, and repair them",
		Long: `Compare each copy with its source, and name the rows that are missing, extra or
different. The source may be written to and replication may run meanwhile.

It exits with 1 if rows differ; under --repair, only if some still do.`,
		Example: `  tablerelay verify --source postgres://app@db/shop --target sqlite:shop.db
  tablerelay verify --config tablerelay.yaml --table orders --repair`,
		PreRunE: func(*cobra.Command, []string) error {
			if verify.Limit < 0 {
				return errors.New("--limit cannot be negative")
			}
			verify.Limit = cmp.Or(verify.Limit, -1)
			return nil
		},
		RunE: a.withRelays(&o, func(ctx context.Context, all relays) error {
			verify.Tables = o.tables
			bySource := make([][]replication.VerifyReport, len(all))
			err := all.control(func(r *relay) (err error) {
				reports, err := r.Verify(ctx, verify)
				for i := range reports {
					reports[i].Source = r.url.Label
				}
				bySource[slices.Index(all, r)] = reports
				return err
			})
			reports := slices.Concat(bySource...)
			if asJSON {
				err = errors.Join(err, a.printJSON(reports))
			} else {
				a.printVerifyReports(reports, verify.Repair)
			}
			return cmp.Or(err, remainingDifferences(reports, verify.Repair))
		}),
	}
	o.addFlags(command)
	command.Flag("reading-type").Hidden, command.Flag("allow-published").Hidden = true, true
	flags := command.Flags()
	flags.BoolVar(&verify.Repair, "repair", false, "rewrite the rows that differ, and compare again")
	flags.IntVar(&verify.Limit, "limit", 20, "name up to `N` differing rows of each table")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func remainingDifferences(reports []replication.VerifyReport, repaired bool) error {
	var rows int64
	usersOwn := false
	for _, report := range reports {
		rows += report.Remaining()
		usersOwn = usersOwn || slices.ContainsFunc(report.Tables, func(t replication.TableVerification) bool { return t.Remaining > 0 && !t.Replicating })
	}
	var advice string
	switch {
	case rows == 0:
		return nil
	case repaired && usersOwn:
		advice = "a copy that is not replicating cannot keep up with a source that is written to"
	case repaired:
		advice = "something else writes to the copy, or changes rows as they are stored"
	case usersOwn:
		advice = `a copy that is not replicating may hold writes of your own, which "--repair" would destroy`
	default:
		advice = `"--repair" rewrites just those`
	}
	return differencesError{fmt.Errorf("%s unlike the source; %s", count(rows, "row"), advice)}
}

func (a *app) printVerifyReports(reports []replication.VerifyReport, repaired bool) {
	var blocks []string
	for _, report := range reports {
		if len(report.Tables) == 0 {
			continue
		}
		tables := newGrid("TABLE", ">COMPARED", ">PENDING", ">MISSING", ">EXTRA", ">DIFFERENT", "RESULT")
		var details []string
		for _, t := range report.Tables {
			wrong, result := t.Missing+t.Extra+t.Different, "equal"
			switch {
			case t.Remaining > 0:
				result = "differs"
			case wrong > 0 && repaired:
				result = "repaired"
			}
			tables.add(t.Table.String(), number(t.Rows), number(t.Pending), number(t.Missing), number(t.Extra), number(t.Different), result)
			for _, d := range t.Differences {
				wrong -= d.Count
				details = append(details, fmt.Sprintf("%s: %s", t.Table, describeDifference(d)))
			}
			if wrong > 0 && len(t.Differences) > 0 {
				details = append(details, fmt.Sprintf("%s: and %s", t.Table, count(wrong, "more row")))
			}
		}
		blocks = append(blocks, fmt.Sprintf("%s → %s\n%s", report.Source, report.Target, tables))
		if len(details) > 0 {
			blocks = append(blocks, strings.Join(details, "\n"))
		}
	}
	if len(blocks) > 0 {
		a.print("%s", strings.Join(blocks, "\n\n"))
	}
}

func describeDifference(d replication.Difference) string {
	text := fmt.Sprintf("%s row %s", d.Kind, d.Key)
	if d.Count > 1 {
		text += fmt.Sprintf(" (%s times)", number(d.Count))
	}
	for _, c := range d.Columns {
		text += fmt.Sprintf("\n  %s: source %s, target %s", c.Column, c.Source, c.Target)
	}
	return text
}
