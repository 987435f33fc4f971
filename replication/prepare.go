package replication

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/trigger"
)

const (
	// tablesAtOnce keeps our locks well inside PostgreSQL's shared lock table.
	tablesAtOnce = 100
	// creators is the number of transactions that share those tables, since making one is mostly waiting for the disk.
	creators = 4
)

var errSourceChanged = engine.Passing(errors.New("a source table changed while its load was being prepared"))

// prepare gives each fresh table its capture, its place in the target and its record. What fails for one table alone
// goes into its outcome.
func (r *loadRun) prepare(ctx context.Context, tables []*tableLoad) error {
	r.started = true
	if !slices.ContainsFunc(tables, (*tableLoad).busy) {
		return nil
	}
	// A concurrent index build waits for older snapshots, so it must come before ours.
	byPriority := func(a, b *tableLoad) int { return cmp.Compare(a.config.Priority, b.config.Priority) }
	for _, t := range slices.SortedStableFunc(slices.Values(tables), byPriority) {
		if t.fresh || t.rec.Phase == phaseLoading {
			if err := t.keepOwn(ctx, t.plan.Planner.Prepare(ctx, t.rec.Source)); err != nil {
				return err
			}
		}
	}

	fresh := freshOf(tables)
	start, err := r.fixStart(ctx, fresh)
	if err != nil {
		return err
	}
	if err := r.clearSites(ctx, accepted(fresh)); err != nil {
		return err
	}
	if err := r.beginAll(ctx, fresh, start); err != nil {
		return err
	}
	for _, t := range tables {
		if t.outcome != nil {
			t.report(Failed, "")
		} else if t.fresh {
			r.seen[t.rec.key()] = true
			t.announce(t.rec.Notes...)
		}
	}
	return nil
}

// keepOwn makes an error the table's outcome if it is the table's own, and otherwise returns it.
func (t *tableLoad) keepOwn(ctx context.Context, err error) error {
	if err != nil && isTablesOwn(ctx, err) {
		t.outcome = err
		return nil
	}
	return t.tableError(t.plan.Table.Name, err)
}

// beginAll begins groups of tables side by side. A group that the target refuses is tried again alone, since two may
// have wanted one name, as for the array types of tables with long names.
func (r *loadRun) beginAll(ctx context.Context, tables []*tableLoad, start queue.Position) error {
	groups := slices.Collect(slices.Chunk(tables, tablesAtOnce/creators))
	errs := make([]error, len(groups))
	var together errgroup.Group
	together.SetLimit(min(creators, r.Budget.Workers()))
	for i, group := range groups {
		together.Go(func() error {
			errs[i] = r.begin(ctx, group, start)
			return nil
		})
	}
	_ = together.Wait() // faults are in errs
	for i, err := range errs {
		if err != nil && isTablesOwn(ctx, err) {
			err = r.beginGroup(ctx, groups[i], start)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// beginGroup is begin, but finds out which of the tables the target refuses, and goes on without them.
func (r *loadRun) beginGroup(ctx context.Context, tables []*tableLoad, start queue.Position) error {
	err := r.begin(ctx, tables, start)
	if err == nil || !isTablesOwn(ctx, err) || len(accepted(tables)) == 0 {
		return err
	}
	if half := len(tables) / 2; half > 0 {
		if err := r.beginGroup(ctx, tables[:half], start); err != nil {
			return err
		}
		return r.beginGroup(ctx, tables[half:], start)
	}
	if err := tables[0].keepOwn(ctx, tables[0].explainRace(ctx, err)); err != nil {
		return err
	}
	return r.beginGroup(ctx, tables, start) // to store the failure
}

// explainRace makes an error passing if the table has appeared since the survey, as when several sources start on a
// table that they share.
func (t *tableLoad) explainRace(ctx context.Context, err error) error {
	sites, lookErr := t.inspect(ctx, []*mapping{&t.rec.mapping})
	if engine.IsPassing(lookErr) || lookErr == nil && t.site.Existing == nil && sites[0].Existing != nil {
		return engine.Passing(err)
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

// begin creates the tables or their stages, and stores their records, in one transaction.
func (r *loadRun) begin(ctx context.Context, tables []*tableLoad, start queue.Position) error {
	return r.write(ctx, engine.Write, func(w writer) error {
		if err := r.create(ctx, w, accepted(tables)); err != nil {
			return err
		}
		return r.edit(ctx, w, func(e *edit) (err error) {
			if r.Log != nil {
				start = e.head.admit(r.Log.Name, start)
			}
			for _, t := range tables {
				if t.outcome != nil {
					err = t.storeFailure(ctx, e)
				} else {
					err = t.begin(ctx, e, start)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// admit gives the position from which a new table's load can start.
func (h *head) admit(consumer string, start queue.Position) queue.Position {
	h.Consumer = consumer
	if h.Position.IsZero() {
		h.Position = start
	}
	h.saw(start)
	// The head may have moved on, and the log behind it gone. Any position before the chunks are read will do,
	// if the table is still as captured then.
	if start.Before(h.Position) {
		return h.Position
	}
	return start
}

// create makes those of the tables that the target lacks.
func (r *loadRun) create(ctx context.Context, w writer, tables []*tableLoad) error {
	var missing []*engine.Table
	for _, t := range tables {
		if r.designer != nil && t.site.Existing == nil {
			missing, t.rec.Created = append(missing, t.rec.Design), true
		}
	}
	if len(missing) == 0 {
		return nil
	}
	omitted, err := w.Create(ctx, missing...)
	if err != nil {
		return err
	}
	for _, what := range omitted {
		// Create does not say whose it is, but names the table.
		i := slices.IndexFunc(tables, func(t *tableLoad) bool { return r.dialect.Mentions(what, t.rec.Design.Name.Name) })
		tables[max(i, 0)].rec.omitted = append(tables[max(i, 0)].rec.omitted, what)
	}
	return nil
}

// storeFailure makes a table that could not begin known to status and stop, and to the tables that refer to it.
func (t *tableLoad) storeFailure(ctx context.Context, e *edit) error {
	r, err := e.hold(ctx, t.rec.key())
	if r == nil && t.prior == nil {
		r = &record{
			Owner: t.owner, Place: t.rec.Place, mapping: t.rec.mapping, Chosen: t.chosen, Capture: t.rec.Capture,
			Phase: phaseDue, Unplaced: true,
		}
	}
	if r != nil && t.Log != nil && t.supersedes(r) {
		// Left as it is, the old copy would pass for a finished one at the cutover.
		r.Phase, r.Capture, r.Unfinished, r.Unplaced = phaseDue, trigger.Captured{}, false, r.Unplaced || !t.Replace
	}
	if err == nil && r != nil && r.Phase == phaseDue && t.owns(r) {
		r.fail(&e.head, t.outcome)
		e.put(r)
	}
	return err
}

// supersedes reports whether a record is the finished copy of this table that the survey found.
func (t *tableLoad) supersedes(r *record) bool {
	return t.prior == nil && t.former != nil && r.released() && r.Load == t.former.Load && r.Source.Name == t.rec.Source.Name
}

func (t *tableLoad) begin(ctx context.Context, e *edit, start queue.Position) error {
	rec, site := t.rec, t.site
	if t.prior != nil || rec.Load.ID != "" {
		// A command may have come since the site was cleared, or an attempt that seemed to fail may have committed.
		latest, err := e.hold(ctx, rec.key())
		if err != nil {
			return err
		}
		if latest != nil && latest.Phase != phaseDue {
			return errOvertaken
		} else if latest != nil {
			rec.Suspended = latest.Suspended
		}
	}
	rec.Phase, rec.Position, rec.Load, rec.Unplaced = phaseLoading, start, load{ID: newID()}, false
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
	case t.designer == nil && (t.prior != nil && t.prior == t.predecessor() || t.Replace):
		err = e.Truncate(ctx, rec.Design)
	}
	e.put(rec)
	return err
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }
