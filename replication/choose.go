package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/suggest"
	"github.com/tablerelay/tablerelay/trigger"
)

// choice is the source's tables that a target's configuration selects.
type choice struct {
	all, names []engine.Name
	// underWay holds the records of those that are being copied.
	underWay map[engine.Name]*record
	// missing has an error for each entry of the configuration that selects nothing.
	missing []error
	// others holds the source's views and their like, until the replication has its first table.
	others map[engine.Name]string
}

// chosenAs is the name under which the configuration knows a table.
func (c choice) chosenAs(name engine.Name) engine.Name {
	if r := c.underWay[name]; r != nil {
		return r.Chosen
	}
	return name
}

// list works out the choice without describing tables, cheaply enough to be repeated while replicating.
func (t *Target) list(ctx context.Context, s *store, st *state, log *trigger.Log) (c choice, err error) {
	if c.underWay, err = presentNames(ctx, log, st); err != nil {
		return c, err
	}
	err = engine.Transact(ctx, t.relay.source, engine.Read, func(tx engine.Tx) error {
		if c.all, err = tx.Tables(ctx); err == nil && len(st.own) == 0 {
			c.others, err = tx.Others(ctx)
		}
		return err
	})
	if err != nil {
		return c, fmt.Errorf("source: %w", err)
	}

	// Neither our own copies in the same database, nor a table whose name the target still uses otherwise: for a
	// table that has been renamed, or for a partition that has been detached.
	passOver := map[engine.Name]bool{}
	for _, r := range st.all {
		passOver[r.Design.Name] = passOver[r.Design.Name] || s.source.Place == s.info.Place
	}
	for name, r := range c.underWay {
		passOver[r.Source.Name] = passOver[r.Source.Name] || name != r.Source.Name && c.underWay[r.Source.Name] == nil
		for _, partition := range r.Source.Partitions {
			passOver[partition.Name] = r.active() && c.underWay[partition.Name] == nil
		}
	}

	chosen := map[engine.Name]bool{}
	for _, pattern := range t.patterns() {
		names, err := t.resolve(ctx, pattern, c)
		if errors.Is(err, engine.ErrNotFound) {
			c.missing = append(c.missing, err)
		} else if err != nil {
			return c, err
		}
		for _, name := range names {
			if !chosen[name] && !passOver[name] {
				chosen[name], c.names = true, append(c.names, name)
			}
		}
	}
	for _, name := range c.all {
		if r := c.underWay[name]; log != nil && r != nil && !chosen[name] && t.carriesOn(r) {
			c.names = append(c.names, name)
		}
	}
	return c, nil
}

func (t *Target) patterns() []string {
	if len(t.config.Tables) == 0 {
		return []string{"*"}
	}
	return t.config.Tables
}

// carriesOn reports whether a table that an earlier start selected needs a load, and this process has its rules.
func (t *Target) carriesOn(r *record) bool {
	if !r.active() || !r.filling() {
		return false
	}
	config, err := t.config.PerTable.of(r.Source.Dialect, r.Chosen)
	return err == nil && config.digest() == r.Rules.digest()
}

// resolve finds the tables that one entry of Config.Tables selects.
func (t *Target) resolve(ctx context.Context, pattern string, c choice) ([]engine.Name, error) {
	best, found := unrelated, []engine.Name(nil)
	for _, name := range c.all {
		switch near := max(closeness(pattern, name), closeness(pattern, c.chosenAs(name))); {
		case near > best:
			best, found = near, []engine.Name{name}
		case near == best && near != unrelated:
			found = append(found, name)
		}
	}
	renamed := slices.ContainsFunc(found, func(name engine.Name) bool { return c.chosenAs(name) != name })
	if best == byGlob || len(found) == 1 || renamed {
		return found, nil
	}
	for _, r := range c.underWay {
		if found == nil && closeness(pattern, r.Chosen) != unrelated {
			return nil, nil // dropped; its record says so
		}
	}

	// The source knows its search path, its quoting, and why something is no table to copy.
	table, err := t.relay.source.Describe(ctx, pattern)
	switch {
	case errors.Is(err, engine.ErrNotFound) && len(t.config.Tables) == 0:
		return nil, fmt.Errorf("the source has no tables: %w", engine.ErrNotFound)
	case errors.Is(err, engine.ErrNotFound):
		return nil, fmt.Errorf("source: %q: %w%s", pattern, engine.ErrNotFound, suggest.Hint(pattern, spellings(c.all)))
	case err != nil:
		return nil, fmt.Errorf("source: %w", err)
	}
	return []engine.Name{table.Name}, nil
}

func spellings(names []engine.Name) []string {
	var all []string
	for _, name := range names {
		all = append(all, name.Name, name.String())
	}
	return all
}

// choose gives an uncalculated plan for each selected table. An entry of the configuration that matches nothing is
// an error: a mistyped name would otherwise leave a filter off.
func (t *Target) choose(ctx context.Context, s *store, st *state, log *trigger.Log) ([]accessplan.Plan, error) {
	c, err := t.list(ctx, s, st, log)
	if err != nil {
		return nil, err
	}
	known := slices.Concat(c.all, c.names)
	for _, r := range st.own {
		known = append(known, r.Chosen)
	}
	for _, pattern := range slices.Sorted(maps.Keys(t.config.PerTable)) {
		if c.missing == nil && !slices.ContainsFunc(known, func(name engine.Name) bool { return closeness(pattern, name) != unrelated }) {
			return nil, fmt.Errorf("there are settings for %q, which matches no table of the source%s", pattern, suggest.Hint(pattern, spellings(known)))
		}
	}
	if err := errors.Join(c.missing...); err != nil {
		return nil, err
	}
	t.tellLeftOut(c.others)
	return t.plansFor(ctx, c, c.names)
}

// tellLeftOut notes the relations that a glob would select if they were tables.
func (t *Target) tellLeftOut(others map[engine.Name]string) {
	for _, name := range sortedNames(others) {
		if slices.ContainsFunc(t.patterns(), func(pattern string) bool { return closeness(pattern, name) == byGlob }) {
			note := "left out: it is " + others[name]
			t.relay.config.Logger.Info(note, "table", name.String(), "target", t.Label())
			t.report(Progress{Table: name, Note: note})
		}
	}
}

func sortedNames[T any](byName map[engine.Name]T) []engine.Name {
	return slices.SortedFunc(maps.Keys(byName), func(a, b engine.Name) int { return cmp.Compare(a.String(), b.String()) })
}

func (t *Target) plansFor(ctx context.Context, c choice, names []engine.Name) ([]accessplan.Plan, error) {
	if len(names) == 0 {
		return nil, nil
	}
	tables, err := describe(ctx, t.relay.source, names)
	if err != nil {
		return nil, fmt.Errorf("source: %w", err)
	}
	var plans []accessplan.Plan
	for _, table := range tables {
		if table == nil {
			continue // dropped since it was listed
		}
		config, err := t.config.PerTable.of(table.Dialect, c.chosenAs(table.Name))
		if err != nil {
			return nil, fmt.Errorf("the filter of %s: %w", table.Name, err)
		}
		planner := accessplan.AccessPlanner{
			Source: t.relay.source, ReadingType: config.ReadingType, Filter: config.Where, Delimitations: config.Delimitations,
			ChunkRows: cmp.Or(config.ChunkRows, t.config.ChunkRows), PlanRows: t.config.PlanRows,
		}
		if db, ok := t.sink.(database); ok {
			planner.KeyOrder = db.Dialect() == engine.SQLite
		}
		if planner.ReadingType == nil {
			planner.ReadingType = t.config.ReadingType
		}
		plans = append(plans, accessplan.Plan{Table: table, Planner: planner})
	}
	return plans, nil
}

// stranded gives the error of each table that waits for a load which this choice will never bring.
func (c choice) stranded(s *store, st *state) map[engine.Name]error {
	failures := map[engine.Name]error{}
	for _, r := range st.where(func(r *record) bool { return r.active() && r.filling() && r.obstacle() == nil }) {
		isIt := func(name engine.Name) bool { return c.underWay[name] == r }
		switch {
		case slices.ContainsFunc(c.names, isIt):
		case slices.ContainsFunc(c.all, isIt):
			failures[r.Source.Name] = s.tableError(r.Source.Name, errors.New(`it must be loaded again, but is not among the `+
				`selected tables; select it, with its rules, or run "tablerelay stop --abandon" on it`))
		default:
			failures[r.Source.Name] = s.tableError(r.Source.Name, errGone)
		}
	}
	return failures
}

// outstanding lists the selected tables that are new, or that a load has yet to finish.
func (c choice) outstanding(st *state) []engine.Name {
	return slices.DeleteFunc(slices.Clone(c.names), func(name engine.Name) bool {
		if r := c.underWay[name]; r != nil {
			return r.captured() && !r.filling() && r.Portions == "" || r.Failed || r.Suspended
		}
		return st.isStopped(name)
	})
}

// Plan divides the selected tables as a load would, in the order in which it would take them. It changes nothing,
// and needs only the source.
func (t *Target) Plan(ctx context.Context) ([]accessplan.Plan, error) {
	nowhere := &store{destination: &destination{}, source: engine.Info{Place: "elsewhere"}}
	plans, err := t.choose(ctx, nowhere, &state{}, nil)
	if err != nil {
		return nil, err
	}
	priorities := map[engine.Name]int{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(t.relay.budget.Workers())
	for i, plan := range plans {
		config, _ := t.config.PerTable.of(plan.Table.Dialect, plan.Table.Name) // choose has checked it
		priorities[plan.Table.Name] = config.Priority
		group.Go(func() error {
			table, err := keyed(plan.Table, config.Rules)
			if err != nil {
				return fmt.Errorf("plan %s: %w", plan.Table.Name, err)
			}
			plans[i], err = plan.Planner.Plan(ctx, table)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(plans, func(a, b accessplan.Plan) int {
		return cmp.Or(cmp.Compare(priorities[a.Table.Name], priorities[b.Table.Name]), cmp.Compare(b.Bytes, a.Bytes))
	})
	return plans, nil
}

// Report is what Check found for one target.
type Report struct {
	// Source.Advice lists settings that could hurt a live source.
	Source, Target engine.Info
	// Tables lists those that can be replicated.
	Tables []TableCheck
}

// Check tests connections, versions, privileges, keys and types, and changes nothing. The error joins all that would
// make Replicate refuse.
func (t *Target) Check(ctx context.Context) (Report, error) {
	s, st, err := t.open(ctx)
	if err != nil {
		return Report{}, err
	}
	_, checks, err := t.admit(ctx, s, st, outset{st})
	return Report{Source: s.source, Target: s.info, Tables: checks}, err
}
