package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/trigger"
)

// mendPatience is short because other tables wait meanwhile, and the triggers log all writes even unmended.
const mendPatience = 2 * time.Second

// drifted is a table whose fingerprint is not the one in its record.
type drifted struct {
	trigger.Drift
	rec *record
	now trigger.Captured
	// table is the present description, if the shape may have changed.
	table *engine.Table
}

// matters reports whether the copy is behind, and not just its fingerprint.
func (d drifted) matters() bool { return d.Shape || d.Rows || len(d.Attached) > 0 }

// findDrifts looks for the changes that fire no trigger, as of a transaction's snapshot.
func findDrifts(ctx context.Context, tx engine.Tx, records []*record) ([]drifted, error) {
	if len(records) == 0 {
		return nil, nil
	}
	captured, err := trigger.Inspect(ctx, tx, lanesOf(records))
	if err != nil {
		return nil, err
	}
	byLane := make(map[int]trigger.Captured, len(captured))
	for _, c := range captured {
		byLane[c.Lane] = c
	}

	var drifts []drifted
	var names []engine.Name
	for _, r := range records {
		now := byLane[r.Capture.Lane]
		if now.Name == r.Capture.Name && now.Print.Equal(r.Capture.Print) {
			continue
		}
		d := drifted{Drift: now.Print.Since(r.Capture.Print), rec: r, now: now}
		if d.Shape = d.Shape || now.Name != r.Capture.Name; d.matters() && now.Name != (engine.Name{}) {
			names = append(names, now.Name)
		}
		drifts = append(drifts, d)
	}
	if len(names) == 0 {
		return drifts, nil
	}
	tables, err := tx.DescribeAll(ctx, names)
	if err != nil {
		return nil, err
	}
	for i := range drifts {
		if at := slices.Index(names, drifts[i].now.Name); at >= 0 {
			drifts[i].table = tables[at]
		}
	}
	return drifts, nil
}

// follower makes a copy follow its source's schema.
type follower struct {
	*store
	source engine.Source
	chosen map[engine.Name]Rules
}

// follow alters the target and the record, or marks the table for a reload, and returns the new record. It moves no
// position: the next batch finds the table as the record says, or drifted further. The caller holds no batch.
func (f follower) follow(ctx context.Context, d drifted) (*record, error) {
	old := d.rec
	if d.table != nil && d.table.Name != old.Source.Name {
		if swapped, err := f.followSwap(ctx, old); swapped != nil || err != nil {
			return swapped, err
		}
	}
	next := *old
	next.Capture, next.Attached = d.now, slices.Concat(old.Attached, d.Attached)

	reloadFor := ""
	switch {
	case d.matters() && d.table == nil:
		return f.followReplacement(ctx, old)
	case d.matters() && !keepsKey(old, d.table):
		return nil, errors.New(`its key changed; run "tablerelay reload" on it`)
	case d.matters() && d.table.Dialect == engine.Postgres && old.confusedBy(d.table) != "":
		return nil, fmt.Errorf(`a rule names the column %q, which is now another column; check the rules, `+
			`and run "tablerelay reload" on it`, old.confusedBy(d.table))
	case d.Rows:
		reloadFor = d.Reason
	case d.Shape:
		if err := f.remap(ctx, &next, d.table); err != nil {
			return nil, resumable(old, fmt.Errorf("its schema changed: %w", err))
		}
		if old.Load.staged() && !slices.Equal(next.Reads, old.Reads) || f.designer == nil && !sameColumns(old, &next) {
			reloadFor = "its columns changed"
		} else if !keepsPartitions(old.Design, next.Design) {
			reloadFor = "a partition was renamed or redefined"
		}
	}

	result, err := f.save(ctx, old, &next, d.Shape, reloadFor)
	if errors.Is(err, engine.ErrNarrows) && old.Created && old.Design.Share == nil {
		return f.save(ctx, old, &next, d.Shape, "a column has another type")
	}
	return result, err
}

// save stores the table's next record, or else marks it for a reload if there is a reason.
func (f follower) save(ctx context.Context, old, next *record, reshaped bool, reloadFor string) (result *record, err error) {
	err = f.update(ctx, func(e *edit) (err error) {
		if result, err = e.hold(ctx, old.key()); err != nil {
			return err
		}
		if result == nil || result.Phase != old.Phase || encode(result.Capture) != encode(old.Capture) {
			return errOvertaken
		}
		if reloadFor != "" {
			result.reload(&e.head, reloadFor)
		} else if err := f.adjust(ctx, e, result, next, reshaped); err != nil {
			return resumable(old, fmt.Errorf("its schema changed, and the target's could not: %w", err))
		}
		result.Rules.Convert = old.Rules.Convert
		e.put(result)
		return nil
	})
	return result, err
}

// confusedBy returns a name that the rules rely on, and that has passed to another column in a newer description.
func (m *mapping) confusedBy(now *engine.Table) string {
	for _, was := range m.Source.Columns {
		if column := now.Column(was.Name); column != nil && column.ID != was.ID && m.Rules.names(now.Dialect, was.Name) {
			return was.Name
		}
	}
	return ""
}

// keepsPartitions reports whether altering a copy leaves it all its partitions, and so their rows.
func keepsPartitions(old, next *engine.Table) bool {
	return !slices.ContainsFunc(old.Partitions, func(p engine.Partition) bool {
		if p.Parent == old.Name {
			p.Parent = next.Name
		}
		return !slices.Contains(next.Partitions, p)
	})
}

// resumable adds the way out to an error that loses nothing.
func resumable(r *record, err error) error {
	return fmt.Errorf(`%w; once that is put right, run "tablerelay resume --table %s"`, err, r.Source.Name)
}

// errOvertaken says that the stored state is not the one that the work was based on.
var errOvertaken = engine.Passing(errors.New("the replication's state changed meanwhile"))

// keepsKey reports whether the columns that are logged still identify the table's rows.
func keepsKey(old *record, table *engine.Table) bool {
	if old.Rules.Key != nil || table.Dialect == engine.SQLite || len(old.Source.Key) == 0 {
		return true // checked when the table is mapped; and on SQLite any change of key leads to a reload
	}
	return keyByNumber(old.Source, table) != nil
}

// keyByNumber finds an old key's columns in a newer description, if they are still unique and NOT NULL.
func keyByNumber(old, now *engine.Table) engine.Key {
	var key engine.Key
	for _, was := range old.KeyColumns() {
		i := slices.IndexFunc(now.Columns, func(c engine.Column) bool { return c.ID == was.ID && c.NotNull })
		if i < 0 {
			return nil
		}
		key = append(key, now.Columns[i].Name)
	}
	if slices.Equal(key, now.Key) || slices.ContainsFunc(now.Indexes, func(index engine.Index) bool {
		return index.Unique && index.Where == "" && slices.Equal(index.Columns(), key)
	}) {
		return key
	}
	return nil
}

func sameColumns(a, b *record) bool {
	return a.Design.Name == b.Design.Name && slices.Equal(engine.Names(a.Design.Columns), engine.Names(b.Design.Columns))
}

// remap works out the mapping of a table's new description, and lets the triggers follow it.
func (f follower) remap(ctx context.Context, r *record, table *engine.Table) error {
	old := *r
	if old.Rules.Key == nil && table.Dialect == engine.Postgres {
		// The logged key stays until a reload, even if the table now has a better one.
		table.Key = keyByNumber(old.Source, table)
	}
	m, err := mapper{source: f.source, sink: f.destination, capturing: true, chosen: f.chosen}.mapTable(ctx, table, old.Rules)
	if err != nil {
		return err
	}
	m.keepWidened(&old)
	r.mapping = *m

	h, err := f.head(ctx)
	if err != nil {
		return err
	}
	capture := trigger.Capture{Source: f.source, AllowPublished: true, Patience: mendPatience}
	if _, err := capture.Log(h.Consumer).Add(ctx, m.Source); err != nil && !engine.IsPassing(err) {
		return err
	}
	return nil
}

// adjust gives a stored record the new fingerprint and, if reshaped, the new mapping.
func (f follower) adjust(ctx context.Context, e *edit, stored, next *record, reshaped bool) error {
	old := *stored
	stored.Capture, stored.Attached = next.Capture, next.Attached
	if !reshaped {
		return nil
	}
	stored.mapping = next.mapping
	if stored.key() != old.key() {
		taken, err := e.hold(ctx, stored.key())
		if err != nil {
			return err
		}
		if taken != nil && !taken.released() {
			return fmt.Errorf("it was renamed, but the target's %s is the copy of %s", stored.Design.Name, taken.Source.Name)
		}
		e.set(old.key(), "")
	}
	if f.designer == nil {
		return nil
	}
	for _, index := range stored.Design.Indexes {
		known := slices.ContainsFunc(old.Design.Indexes, func(was engine.Index) bool { return encode(was) == encode(index) })
		if !known && stored.Created && stored.Design.Share == nil {
			stored.Unbuilt = append(stored.Unbuilt, index.Name)
		}
	}
	if old.Existing != nil {
		stored.Existing = asFound(stored.Design, &old)
	}
	return alter(ctx, e, stored, &old, false)
}

// asFound is a new design with the real types of those columns of the user's table whose design stays.
func asFound(design *engine.Table, old *record) *engine.Table {
	table := *design
	table.Columns = slices.Clone(design.Columns)
	for i, column := range table.Columns {
		j := slices.IndexFunc(old.Design.Columns, func(c engine.Column) bool {
			return c.ID == column.ID && (c.ID != 0 || c.Name == column.Name) && c.Type == column.Type
		})
		if j >= 0 {
			found := old.Existing.Columns[j]
			found.Name, found.NotNull = column.Name, found.NotNull && (column.NotNull || !old.Design.Columns[j].NotNull)
			table.Columns[i] = found
		}
	}
	return &table
}
