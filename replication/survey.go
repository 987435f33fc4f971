package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/trigger"
)

// mostKeylessRows is the size up to which a table with no key is copied whole in every batch that changes it.
const mostKeylessRows = 100_000

// survey decides what becomes of each table, and changes nothing. It returns the tables that can go ahead, and an
// error that joins every refusal.
func (r *loadRun) survey(ctx context.Context, plans []accessplan.Plan) ([]*tableLoad, error) {
	st, err := r.read(ctx, nil)
	if err != nil {
		return nil, err
	}
	underWay, err := presentNames(ctx, r.Log, st)
	if err != nil {
		return nil, err
	}

	p := mapper{source: r.Source, sink: r.destination, capturing: r.Log != nil, chosen: st.rules()}
	tables := make([]*tableLoad, len(plans))
	for i, plan := range plans {
		if plan.Table == nil {
			return nil, errors.New("a plan has no Table")
		}
		t := &tableLoad{loadRun: r, plan: plan, prior: underWay[plan.Table.Name], chosen: plan.Table.Name}
		if t.plan.Planner.Source == nil {
			t.plan.Planner.Source = r.Source
		}
		if t.prior != nil {
			t.chosen = t.prior.Chosen
		}
		t.config, t.outcome = r.PerTable.of(plan.Table.Dialect, t.chosen)
		if t.config.Where.SQL == "" && t.outcome == nil {
			t.config.Where, t.outcome = plan.Table.Dialect.And(plan.Planner.Filter)
		}
		tables[i], p.chosen[plan.Table.Name] = t, t.config.Rules
	}

	var group errgroup.Group
	group.SetLimit(r.Budget.Workers())
	for _, t := range accepted(tables) {
		group.Go(func() error {
			t.outcome = t.examinePresent(ctx, p, st)
			return nil
		})
	}
	_ = group.Wait() // faults are in the outcomes
	if err := r.refuseCollisions(accepted(tables)); err != nil {
		return nil, err
	}
	if err := r.lookAtSites(ctx, freshOf(accepted(tables))); err != nil {
		return nil, err
	}

	var refusals []error
	for _, t := range tables {
		refusals = append(refusals, r.tableError(t.plan.Table.Name, t.outcome))
	}
	return accepted(tables), errors.Join(refusals...)
}

func accepted(tables []*tableLoad) []*tableLoad {
	return slices.DeleteFunc(slices.Clone(tables), func(t *tableLoad) bool { return t.outcome != nil })
}

func freshOf(tables []*tableLoad) []*tableLoad {
	return slices.DeleteFunc(slices.Clone(tables), func(t *tableLoad) bool { return !t.fresh })
}

// presentNames finds the replication's unreleased records by the names that their source tables have now.
func presentNames(ctx context.Context, log *trigger.Log, st *state) (map[engine.Name]*record, error) {
	names := map[int]engine.Name{}
	if log != nil && slices.ContainsFunc(st.own, (*record).active) {
		captured, err := log.Tables(ctx)
		if err != nil {
			return nil, err
		}
		for _, c := range captured {
			names[c.Lane] = c.Name
		}
	}
	records := map[engine.Name]*record{}
	for _, r := range st.own {
		if r.active() {
			records[cmp.Or(names[r.Capture.Lane], r.Source.Name)] = r
		} else if !r.released() {
			records[r.Source.Name] = r
		}
	}
	return records, nil
}

// examinePresent is examine for a table that a migration may have changed since it was described.
func (t *tableLoad) examinePresent(ctx context.Context, p mapper, st *state) error {
	for try := 1; ; try++ {
		err := t.examine(ctx, p, st)
		if !errors.Is(err, errSourceChanged) || try == mostRestarts {
			return err
		}
		now, err := describe(ctx, t.Source, []engine.Name{t.plan.Table.Name})
		if err != nil || now[0] == nil {
			return cmp.Or(err, engine.ErrNotFound)
		}
		t.plan.Table, t.plan.Chunks = now[0], nil
	}
}

// examine decides whether the table goes on from its record or starts afresh, and gives it a working record.
func (t *tableLoad) examine(ctx context.Context, p mapper, st *state) error {
	if prior := t.prior; prior != nil {
		sameRules := prior.Rules.digest() == t.config.digest()
		switch {
		case prior.captured() && !p.capturing:
			return errors.New(`it is being replicated; run "tablerelay reload" to load it again, or "tablerelay stop" first`)
		case prior.Phase == phaseDue:
		case prior.captured() && !sameRules && !prior.Direct:
			return fmt.Errorf("its rules are not those that it was loaded with: %w", ErrRulesChanged)
		case sameRules && prior.captured() == p.capturing && (p.capturing || sameShape(prior.Source, t.plan.Table)):
			var err error
			if t.emptied, err = t.lostRows(ctx, prior); err != nil {
				return err
			}
			if !t.emptied {
				return t.adopt(prior)
			}
		}
	}

	m, err := p.mapTable(ctx, t.plan.Table, t.config.Rules)
	if err != nil {
		return err
	}
	if err := t.plan.Planner.Check(m.Source); err != nil {
		return err
	}
	t.rec, t.fresh = &record{Owner: t.owner, Place: t.source.Place, mapping: *m, Chosen: t.chosen}, true
	if t.emptied {
		t.rec.note(reloadNote + "the target's table was emptied or dropped during its load")
	}
	if p.capturing && len(m.Source.Key) == 0 {
		if err := refuseLargeKeyless(ctx, t.Source, m.Source); err != nil {
			return err
		}
	}

	switch holder := st.all[m.key()]; {
	case holder == nil, holder == t.prior:
	case holder.active() && holder.Owner.Name == t.owner.Name && holder.Owner != t.owner && holder.Source.Name == m.Source.Name:
		return fmt.Errorf("the target's %s is replicated from another database: %w", m.Design.Name, explainRestored(queue.ErrRestored))
	case holder.active():
		return fmt.Errorf("the target's %s is being filled from %s by the replication %q; stop that, or give this copy another name",
			m.Design.Name, holder.Source.Name, holder.Owner.Name)
	case holder.released() && t.seen[m.key()]:
		return t.adopt(holder) // stopped while we were loading it
	default:
		t.former = holder
	}
	return nil
}

// adopt goes on with a stored record.
func (t *tableLoad) adopt(stored *record) error {
	rec := *stored
	t.rec, t.fresh = &rec, false
	return rec.bind(t.config.Rules)
}

func refuseLargeKeyless(ctx context.Context, source engine.Source, table *engine.Table) error {
	only := ""
	if table.Dialect == engine.Postgres && table.PartitionBy == "" {
		only = "ONLY"
	}
	return engine.Transact(ctx, source, engine.Read, func(tx engine.Tx) error {
		beyond, err := engine.QueryRow(ctx, tx, sqltext.Fill(`SELECT 1 FROM {only} {table} LIMIT 1 OFFSET $1`,
			sqltext.Vars{"only": only, "table": table.Name.SQL()}), mostKeylessRows)
		if beyond != nil {
			return fmt.Errorf("it has no key and more than %d rows, too many to copy again at every change; add a primary key "+
				"or a unique index on NOT NULL columns, name a key in its rules, or load it without replicating", mostKeylessRows)
		}
		return err
	})
}

// refuseCollisions refuses two tables with one copy, and a copy that is itself read.
func (r *loadRun) refuseCollisions(tables []*tableLoad) error {
	sameDatabase := r.source.Place == r.info.Place
	switch {
	case sameDatabase && r.dialect == engine.SQLite:
		return errors.New("the source is its own target: they are one SQLite file")
	case sameDatabase && r.source.Connections == 1 && r.info.Connections == 1:
		return errors.New("source and target are one database, which takes a pool of at least two connections")
	}
	read := map[engine.Name]bool{}
	for _, t := range tables {
		read[t.rec.Source.Name] = sameDatabase
	}
	written := map[string]engine.Name{}
	for _, t := range tables {
		source, target := t.rec.Source.Name, t.rec.Design.Name
		if read[target] {
			return fmt.Errorf("the source is its own target: %s would be written to %s in the same database", source, target)
		}
		name := target.SQL()
		if r.dialect == engine.SQLite {
			name = strings.ToLower(name)
		}
		if share := t.rec.Design.Share; share != nil {
			name += share.Value
		}
		if other, taken := written[name]; taken {
			return fmt.Errorf("%s and %s would both be copied to %s; rename one in its rules", other, source, target)
		}
		written[name] = source
	}
	return nil
}

// lookAtSites refuses the fresh tables that have no place in the target.
func (r *loadRun) lookAtSites(ctx context.Context, fresh []*tableLoad) error {
	if len(fresh) == 0 {
		return nil
	}
	probes := make([]*mapping, len(fresh))
	for i, t := range fresh {
		probes[i] = &t.rec.mapping
		if old := t.predecessor(); old != nil {
			t.rec.keepWidened(old)
			probes[i] = &old.mapping // it will be altered to fit
		}
	}
	sites, err := r.inspect(ctx, probes)
	if err != nil {
		return err
	}
	for i, t := range fresh {
		t.site = sites[i]
		t.outcome = t.claim()
	}
	return nil
}

// predecessor is the record from whose design the target's table was made or last altered, if any.
func (t *tableLoad) predecessor() *record {
	if prior := t.prior; prior != nil && !prior.Unplaced && (prior.key() == t.rec.key() || prior.Rules.digest() == t.rec.Rules.digest()) {
		return prior
	}
	if t.former != nil && t.former.Created && t.former.Source.Dialect == t.rec.Source.Dialect {
		return t.former
	}
	return nil
}

// claim decides whether the load may have the target's table.
func (t *tableLoad) claim() error {
	name, former := t.rec.Design.Name, t.former
	exists := t.site.Existing != nil || t.site.Err != nil || t.designer == nil
	hasRows := t.site.HasRows || t.designer == nil && former != nil
	switch {
	case !exists, t.Replace, t.prior != nil && t.prior == t.predecessor():
	case former != nil && former.Phase == phaseStopped:
		return fmt.Errorf("replication was stopped, and the target's %s is now yours: %w", name, ErrUsersTable)
	case former != nil && former.Phase == phaseLoaded && t.Log == nil && t.owns(former) &&
		former.Source.Name == t.rec.Source.Name && former.Rules.digest() == t.rec.Rules.digest() &&
		(hasRows || former.Load.Rows == 0):
		return t.adopt(former)
	case hasRows:
		return alreadyHoldsRows(name)
	}
	if t.site.Volatile && t.Log != nil {
		return fmt.Errorf("the target's %s is unlogged, so a crash would empty it and leave its place in the log; "+
			"run there: ALTER TABLE %s SET LOGGED, on each partition if it has any", name, name.SQL())
	}
	return cmp.Or(t.site.Err, t.refuseComputed())
}

func alreadyHoldsRows(name engine.Name) error {
	return fmt.Errorf("the target's %s already holds rows: %w", name, ErrUsersTable)
}

// refuseComputed refuses a table of the user's that would put values of its own in the place of the source's.
func (t *tableLoad) refuseComputed() error {
	if t.site.Existing == nil || t.predecessor() != nil {
		return nil
	}
	for i, column := range t.site.Existing.Columns {
		if column.Generated != "" && t.rec.Reads[i].Generated == "" {
			return fmt.Errorf("column %s is generated in the target's %s, and so cannot take the source's values; "+
				"make it an ordinary column, or leave it out by a rule", column.Name, t.rec.Design.Name)
		}
	}
	return nil
}

// keepWidened keeps the types that a table's values forced on its copy.
func (m *mapping) keepWidened(old *record) {
	if !old.Widened || m.Rules.digest() != old.Rules.digest() {
		return
	}
	for i, read := range m.Reads {
		j := slices.IndexFunc(old.Reads, func(c engine.Column) bool {
			return c.ID == read.ID && (c.ID != 0 || c.Name == read.Name) && c.Type == read.Type
		})
		if j < 0 {
			continue
		}
		column, before := &m.Design.Columns[i], old.Design.Columns[j]
		before.Name, before.NotNull = column.Name, before.NotNull && column.NotNull
		if before.Type != column.Type {
			*column = before
		}
		column.NotNull = before.NotNull
	}
	if encode(m.Source.Indexes) == encode(old.Source.Indexes) {
		m.Design.Indexes, m.Design.Sequences = old.Design.Indexes, old.Design.Sequences
	}
	m.Widened = true
}

func explainRestored(err error) error {
	if errors.Is(err, queue.ErrUnknownConsumer) {
		err = fmt.Errorf("%w: %w", queue.ErrRestored, err)
	}
	if !errors.Is(err, queue.ErrRestored) {
		return err
	}
	return fmt.Errorf(`%w; the target is untouched, as it may be the better copy: keep it with "tablerelay stop --all --abandon", `+
		`and then, to overwrite it, run "tablerelay replicate --replace"`, err)
}
