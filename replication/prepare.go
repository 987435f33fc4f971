package replication

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
)

// tablesPerTransaction keeps a transaction's locks well inside PostgreSQL's shared lock table.
const tablesPerTransaction = 100

var errSourceChanged = engine.Passing(errors.New("a source table changed while its load was being prepared"))

// prepare gives each fresh table its capture, its place in the target and its record.
func (r *loadRun) prepare(ctx context.Context, tables []*tableLoad) error {
	r.started = true
	if !slices.ContainsFunc(tables, (*tableLoad).busy) {
		return nil
	}
	// A concurrent index build waits for older snapshots, so it must come before ours.
	for _, t := range tables {
		if t.fresh || t.rec.Phase == phaseLoading {
			if err := t.plan.Planner.Prepare(ctx, t.rec.Source); err != nil {
				return r.tableError(t.plan.Table.Name, err)
			}
		}
	}

	fresh := freshOf(tables)
	start, err := r.fixStart(ctx, fresh)
	if err != nil {
		return err
	}
	if err := r.clearSites(ctx, fresh); err != nil {
		return err
	}
	if len(fresh) > tablesPerTransaction {
		defer background(ctx, func(ctx context.Context) { r.planAhead(ctx, fresh) })()
	}
	for group := range slices.Chunk(fresh, tablesPerTransaction) {
		if err := r.update(ctx, func(e *edit) error { return r.begin(ctx, e, group, start) }); err != nil {
			return r.explainRace(ctx, group, err)
		}
	}
	for _, t := range fresh {
		r.seen[t.rec.key()] = true
		t.announce(t.rec.Notes...)
	}
	return nil
}

// planAhead gives the source work while the target creates many tables, which it does one by one. A plan that is cut
// short or fails is made again in its turn.
func (r *loadRun) planAhead(ctx context.Context, tables []*tableLoad) {
	seat := r.Budget.seat(0, 1)
	defer seat.leave()
	_ = seat.run(ctx, task{planning, func(ctx context.Context) error {
		for _, t := range tables {
			if ctx.Err() == nil && t.plan.Planner.ReadingType == nil {
				t.plan.Chunks, _ = t.calculate(ctx)
			}
		}
		return nil
	}})
}

// explainRace makes an error passing if one of the tables has appeared since the survey, as when several sources
// start on a table that they share.
func (r *loadRun) explainRace(ctx context.Context, tables []*tableLoad, err error) error {
	for _, t := range tables {
		if t.site.Existing != nil || engine.IsPassing(err) {
			continue
		}
		if sites, lookErr := r.inspect(ctx, []*mapping{&t.rec.mapping}); lookErr == nil && sites[0].Existing != nil {
			return engine.Passing(err)
		}
	}
	return err
}

// fixStart fixes the state that the load begins from: a position in the log, or else the snapshot. Only then can it
// tell that the fresh tables still are as described.
func (r *loadRun) fixStart(ctx context.Context, fresh []*tableLoad) (start queue.Position, err error) {
	sources := make([]*engine.Table, len(fresh))
	for i, t := range fresh {
		sources[i] = t.rec.Source
	}

	if r.Log == nil {
		if err := r.takeSnapshot(ctx); err != nil {
			return start, err
		}
		tx, err := r.snapshot.Begin(ctx)
		if err == nil {
			err = stillAsDescribed(ctx, tx, sources)
			tx.Rollback()
		}
		if errors.Is(err, errSourceChanged) || errors.Is(err, engine.ErrSnapshotLost) {
			r.dropSnapshot()
			err = engine.Passing(err)
		}
		return start, err
	}

	if len(fresh) == 0 {
		return start, nil
	}
	captured, err := r.Log.Add(ctx, sources...)
	if err != nil {
		return start, err
	}
	for i, t := range fresh {
		t.rec.Capture = captured[i]
	}
	h, err := r.head(ctx)
	if err != nil {
		return start, err
	}
	batch, err := beginChecked(ctx, r.Log.Consumer, h.Newest)
	if err != nil {
		return start, err
	}
	defer batch.Close()
	if err := stillAsDescribed(ctx, batch.Tx, sources); err != nil {
		return start, err
	}
	return batch.Seal(ctx, queue.Position{})
}

// beginChecked begins a batch on a source that has not been restored since newest.
func beginChecked(ctx context.Context, consumer queue.Consumer, newest queue.Position) (*queue.Batch, error) {
	batch, err := consumer.Begin(ctx)
	if err != nil {
		return nil, explainRestored(err)
	}
	return batch, explainRestored(batch.Check(ctx, newest))
}

func stillAsDescribed(ctx context.Context, tx engine.Tx, tables []*engine.Table) error {
	names := make([]engine.Name, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	now, err := tx.DescribeAll(ctx, names)
	if err == nil && !slices.EqualFunc(now, tables, sameShape) {
		return errSourceChanged
	}
	return err
}

// clearSites removes what earlier loads left of the fresh tables, and fits their tables to the new designs.
func (r *loadRun) clearSites(ctx context.Context, fresh []*tableLoad) error {
	var cleared []*mapping
	used := slices.DeleteFunc(slices.Clone(fresh), func(t *tableLoad) bool { return t.prior == nil && t.former == nil })
	for _, t := range used {
		err := r.update(ctx, func(e *edit) error { return t.clearSite(ctx, e, false) })
		if errors.Is(err, engine.ErrNarrows) && t.rec.Created {
			err = r.update(ctx, func(e *edit) error { return t.clearSite(ctx, e, true) })
		}
		if errors.Is(err, engine.ErrNarrows) {
			err = fmt.Errorf(`%w; drop the target's table, and run "tablerelay reload" on it`, err)
		}
		if err != nil {
			return r.tableError(t.plan.Table.Name, err)
		}
		if old := t.prior; old != nil && old.captured() && old.Capture.Lane != t.rec.Capture.Lane {
			if err := r.Log.Remove(ctx, old.Capture.Lane); err != nil {
				return err
			}
		}
		cleared = append(cleared, &t.rec.mapping)
	}
	if len(used) == 0 {
		return nil
	}
	// The other fresh tables come too: whether one can be written may depend on which others are.
	rest := slices.DeleteFunc(slices.Clone(fresh), func(t *tableLoad) bool { return slices.Contains(used, t) })
	for _, t := range rest {
		cleared = append(cleared, &t.rec.mapping)
	}
	sites, err := r.inspect(ctx, cleared)
	if err != nil {
		return err
	}
	for i, t := range slices.Concat(used, rest) {
		if t.site = sites[i]; t.site.Err != nil {
			return r.tableError(t.plan.Table.Name, t.site.Err)
		}
	}
	return nil
}

// clearSite, if it is replacing, treats each column that has another type as one that was dropped and added again.
func (t *tableLoad) clearSite(ctx context.Context, e *edit, replacing bool) error {
	old := t.predecessor()
	for _, known := range []*record{t.prior, t.former} {
		if known == nil {
			continue
		}
		latest, err := e.hold(ctx, known.key())
		if err != nil {
			return err
		}
		if latest == nil || latest.Phase != known.Phase || latest.Load != known.Load {
			return engine.Passing(errors.New("its state changed while its load was being prepared"))
		}
		if err := e.abandon(ctx, latest.Load); err != nil {
			return err
		}
		if known == t.prior || t.owns(latest) && t.rec.Portions == "" {
			t.rec.Portions = latest.Portions
		}
		if known == t.prior {
			t.rec.Suspended, t.rec.Position, t.rec.LastError = latest.Suspended, latest.Position, latest.LastError
			if latest.Phase == phaseDue {
				t.rec.Notes = latest.Notes
			}
		}
		if known == t.prior && known != old {
			// The new rules name another table. The old copy stays as it is.
			latest.Phase, latest.Load = phaseStopped, load{}
			e.put(latest)
		} else {
			e.set(known.key(), "")
		}
	}

	var err error
	switch {
	case old == nil, t.designer == nil, t.site.Existing == nil:
	case old == t.prior && old.Direct && old.Created && !t.emptied:
		err = e.Drop(ctx, old.Design.Name)
	default:
		if old == t.prior && old.Direct && !t.emptied {
			if err := e.Truncate(ctx, old.target()); err != nil {
				return err
			}
		}
		t.rec.Created = old.Created
		err = alter(ctx, e, t.rec, old, replacing)
	}
	t.rec.Phase = phaseDue
	e.put(t.rec)
	return err
}

// alter makes the target's table follow from an old record's design to the new one's.
func alter(ctx context.Context, e *edit, rec, old *record, replacing bool) error {
	from, to := old.Design, rec.Design
	if !old.active() || old.Capture.Lane != rec.Capture.Lane {
		// It may be another table of the same name, whose column numbers mean something else.
		from, to = withoutColumnIDs(from), withoutColumnIDs(to)
	}
	if old.Created {
		// The rows that such a check excuses are about to be written again. The handover puts it back.
		relaxed := *to
		relaxed.Checks = slices.DeleteFunc(slices.Clone(to.Checks), func(c engine.Check) bool { return c.NotValid })
		to = &relaxed
	}
	if replacing {
		from, to = partRetyped(from, to)
	}
	omitted, err := e.Alter(ctx, from, to)
	rec.note(leftOut(omitted)...)
	return err
}

// partRetyped gives each column outside the key whose type changes two numbers, so that it counts as two columns.
func partRetyped(old, next *engine.Table) (*engine.Table, *engine.Table) {
	from, to := *old, *next
	from.Columns, to.Columns = slices.Clone(from.Columns), slices.Clone(to.Columns)
	for i, now := range to.Columns {
		j := slices.IndexFunc(from.Columns, func(was engine.Column) bool {
			return was.ID == now.ID && (was.ID != 0 || was.Name == now.Name) && was.Type != now.Type
		})
		if j >= 0 && !slices.Contains(to.Key, now.Name) {
			from.Columns[j].ID, to.Columns[i].ID = -2*i-1, -2*i-2
		}
	}
	return &from, &to
}

func withoutColumnIDs(t *engine.Table) *engine.Table {
	table := *t
	table.Columns = slices.Clone(t.Columns)
	for i := range table.Columns {
		table.Columns[i].ID = 0
	}
	return &table
}

// begin creates the tables or their stages, and stores their records.
func (r *loadRun) begin(ctx context.Context, e *edit, tables []*tableLoad, start queue.Position) error {
	if r.Log != nil {
		e.head.Consumer = r.Log.Name
		if e.head.Position.IsZero() {
			e.head.Position = start
		}
		e.head.saw(start)
		// The head may have moved on, and the log behind it gone. Any position before the chunks are read will do.
		if start.Before(e.head.Position) {
			start = e.head.Position
		}
	}

	var missing []*engine.Table
	for _, t := range tables {
		if r.designer != nil && t.site.Existing == nil {
			missing, t.rec.Created = append(missing, t.rec.Design), true
		}
	}
	if len(missing) > 0 {
		omitted, err := e.Create(ctx, missing...)
		if err != nil {
			return err
		}
		for _, what := range omitted {
			// Create does not say whose it is, but names the table.
			i := slices.IndexFunc(tables, func(t *tableLoad) bool { return r.dialect.Mentions(what, t.rec.Design.Name.Name) })
			tables[max(i, 0)].rec.omitted = append(tables[max(i, 0)].rec.omitted, what)
		}
	}

	for _, t := range tables {
		if err := t.begin(ctx, e, start); err != nil {
			return r.tableError(t.plan.Table.Name, err)
		}
	}
	return nil
}

func (t *tableLoad) begin(ctx context.Context, e *edit, start queue.Position) error {
	rec, site := t.rec, t.site
	if t.prior != nil {
		// A command may have come since the site was cleared.
		latest, err := e.hold(ctx, rec.key())
		if err != nil {
			return err
		}
		if latest != nil {
			rec.Suspended = latest.Suspended
		}
	}
	rec.Phase, rec.Position, rec.Load = phaseLoading, start, load{ID: newID()}
	rec.Existing, rec.Ordered, rec.Depth = site.Existing, site.Ordered, site.Depth
	if rec.Created || t.designer == nil {
		rec.note(leftOut(rec.omitted)...)
	}

	// Chunks go straight into the table only if no row of it matters, and nothing in it could reject a chunk.
	rec.Direct = t.designer == nil ||
		!site.HasRows && !site.Ordered && rec.Design.Share == nil && (t.Log == nil || !site.HasUnique)
	var err error
	switch {
	case !rec.Direct:
		rec.Load.Stage = t.dialect.Own("stage_" + rec.Load.ID)
		err = e.CreateStage(ctx, rec.target(), rec.Load.Stage)
	case t.designer == nil && (t.prior != nil || t.Replace):
		err = e.Truncate(ctx, rec.Design)
	}
	e.put(rec)
	return err
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }
