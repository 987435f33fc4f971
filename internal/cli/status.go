package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/internal/suggest"
	"github.com/tablerelay/tablerelay/replication"
)

func (a *app) statusCommand() *cobra.Command {
	o := options{tolerant: true}
	var wait, asJSON bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show each table's state, backlog and last error",
		Long: `Show each table's state, backlog, latency and last error, whether or not a
replicator is running. It changes nothing. A failed table makes it exit with 2.`,
		Example: `  tablerelay status --source postgres://app@db/shop --target sqlite:shop.db
  tablerelay status --config tablerelay.yaml --wait --json`,
		RunE: a.withRelays(&o, func(ctx context.Context, all relays) error {
			var waitErr error
			if wait {
				if waitErr = a.wait(ctx, all); ctx.Err() != nil {
					return waitErr
				}
			}
			statuses, err := gather(all, func(r *relay) ([]replication.Status, error) { return r.statuses(ctx) })
			if err := keepTables(statuses, o.tables); err != nil {
				return err
			}
			if asJSON {
				err = errors.Join(err, a.printJSON(statuses))
			} else {
				a.printStatuses(statuses, err == nil)
			}
			return cmp.Or(waitErr, err, failedTables(statuses))
		}),
	}
	o.addControlFlags(command)
	command.Flags().BoolVar(&wait, "wait", false, "first wait until all that is committed by now has been applied")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// statuses names the source even where it cannot be reached.
func (r *relay) statuses(ctx context.Context) ([]replication.Status, error) {
	statuses, err := r.Status(ctx)
	for i := range statuses {
		statuses[i].Source = r.url.Label
	}
	return statuses, err
}

// wait also tells of targets that nobody works on, but only once it is clear that it has to wait.
func (a *app) wait(ctx context.Context, all relays) error {
	const patience = time.Second
	return all.each(func(r *relay) error {
		looking, stop := context.WithCancel(ctx)
		looked := make(chan struct{})
		go func() {
			defer close(looked)
			told := map[string]bool{}
			for pause := patience; retry.Sleep(looking, pause) == nil; pause = min(2*pause, time.Minute) {
				statuses, err := r.Status(looking)
				for _, s := range statuses {
					if err != nil || s.Running || told[s.Target] {
						continue
					}
					// Until it has its first table, a replicator that is starting cannot be seen.
					if told[s.Target] = true; len(s.Tables) == 0 {
						a.say(`waiting for "tablerelay replicate" to begin with %s`, s.Target)
					} else {
						a.say(`no replicator is running for %s; waiting for one. Start "tablerelay replicate".`, s.Target)
					}
				}
			}
		}()
		err := r.Wait(ctx)
		stop()
		<-looked
		return err
	})
}

// keepTables leaves only the tables that --table names, if it names any.
func keepTables(statuses []replication.Status, patterns []string) error {
	if len(patterns) == 0 {
		return nil
	}
	var names []string
	matched := map[string]bool{}
	for i := range statuses {
		statuses[i].Tables = slices.DeleteFunc(statuses[i].Tables, func(t replication.TableStatus) bool {
			names = append(names, t.Table.Name, t.Table.String())
			keep := false
			for _, pattern := range patterns {
				if matches(pattern, t.Table) {
					keep, matched[pattern] = true, true
				}
			}
			return !keep
		})
	}
	for _, pattern := range patterns {
		if !matched[pattern] && len(names) > 0 {
			return fmt.Errorf("%q is %w%s", pattern, replication.ErrUnknownTable, suggest.Hint(pattern, names))
		}
	}
	return nil
}

func matches(pattern string, table engine.Name) bool {
	return slices.ContainsFunc([]string{table.String(), table.Name, table.SQL(), engine.Quote(table.Name)}, func(name string) bool {
		globbed, _ := path.Match(pattern, name) // a malformed glob may still be a name
		return globbed || strings.EqualFold(pattern, name)
	})
}

func failedTables(statuses []replication.Status) error {
	var failed []string
	for _, s := range statuses {
		for _, t := range s.Tables {
			if t.State == replication.Failed {
				failed = append(failed, t.Table.String())
			}
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("%s failed: %s", count(len(failed), "table"), someOf(failed))
}

// printStatuses takes a status with no tables for one that could not be read, unless all were.
func (a *app) printStatuses(statuses []replication.Status, complete bool) {
	var blocks []string
	for _, s := range statuses {
		heading := fmt.Sprintf("%s → %s", s.Source, s.Target)
		switch {
		case len(s.Tables) > 0:
			blocks = append(blocks, heading+"\n"+describeStatus(s))
		case complete:
			blocks = append(blocks, fmt.Sprintf("%s\nNothing has been loaded or replicated under the name %q.", heading, s.Name))
		}
	}
	if len(blocks) > 0 {
		a.print("%s", strings.Join(blocks, "\n\n"))
	}
}

func describeStatus(s replication.Status) string {
	facts := []string{fmt.Sprintf("Name %q", s.Name), "not running"}
	if s.Running {
		facts[1] = "running"
	}
	if s.Running && s.Workers > 0 {
		facts = append(facts, count(s.Workers, "worker"))
	}
	if s.Applied > 0 {
		facts = append(facts, fmt.Sprintf("%s applied, the last at %s", count(s.Applied, "change"), moment(s.AppliedAt)))
	}

	tables := newGrid("TABLE", "STATE", ">ROWS LOADED", ">BACKLOG", ">LATENCY")
	var remarks []string
	if s.LastError != "" {
		remarks = append(remarks, fmt.Sprintf("Last error, at %s: %s", moment(s.LastErrorAt), s.LastError))
	}
	captured := false
	for _, t := range s.Tables {
		rows, backlog, latency := number(t.RowsLoaded), "-", "-"
		if t.State == replication.Loading && t.TotalRows > 0 {
			rows += fmt.Sprintf(" (%d%%)", percent(t.RowsLoaded, t.TotalRows))
		}
		if t.State != replication.Loaded && t.State != replication.Stopped {
			captured, backlog, latency = true, number(t.Backlog), brief(t.Latency)
		}
		tables.add(t.Table.String(), string(t.State), rows, backlog, latency)
		if t.LastError != "" {
			remarks = append(remarks, fmt.Sprintf("%s: last error, at %s: %s", t.Table, moment(t.LastErrorAt), t.LastError))
		}
		remarks = append(remarks, describeWorkers(t)...)
		for _, note := range t.Notes {
			remarks = append(remarks, fmt.Sprintf("%s: %s", t.Table, note))
		}
	}
	if captured {
		facts = append(facts, "log size "+size(s.LogBytes[0]+s.LogBytes[1]))
	}
	text := strings.Join(facts, "; ") + ".\n\n" + tables.String()
	if len(remarks) > 0 {
		text += "\n\n" + strings.Join(remarks, "\n")
	}
	return text
}
