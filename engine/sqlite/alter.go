package sqlite

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// alteration takes a table from one design to the next.
type alteration struct {
	*sinkTx
	before, after *engine.Table
	omitted       []string
}

func (s *sinkTx) Alter(ctx context.Context, before, after *engine.Table) (omitted []string, err error) {
	a := &alteration{sinkTx: s, before: before, after: after}
	for _, step := range []func(context.Context) error{
		a.renameTable, a.dropUniqueIndexes, a.freeNames, a.renameColumns, a.addColumns, a.relax,
	} {
		// With the legacy setting, views and triggers would not follow a rename.
		if err := s.with(ctx, pragma{"legacy_alter_table", 0}, func() error { return step(ctx) }); err != nil {
			return nil, fmt.Errorf("alter table %s: %w", after.Name, err)
		}
	}
	return a.omitted, nil
}

// counterpart finds a column of one design in the other.
func counterpart(in *engine.Table, c engine.Column) *engine.Column {
	for i, other := range in.Columns {
		if c.ID != 0 && c.ID == other.ID || (c.ID == 0 || other.ID == 0) && sameName(c.Name, other.Name) {
			return &in.Columns[i]
		}
	}
	return nil
}

func (a *alteration) alter(ctx context.Context, action string) error {
	return a.tx.run(ctx, "ALTER TABLE "+inMain(a.after.Name)+" "+action)
}

func (a *alteration) renameTable(ctx context.Context) error {
	if sameName(a.before.Name.Name, a.after.Name.Name) {
		return nil
	}
	if found, err := exists(ctx, a.tx, a.before.Name); err != nil || !found {
		return err // The user has renamed it already, or the next step says that it is missing.
	}
	return a.tx.run(ctx, "ALTER TABLE "+inMain(a.before.Name)+" RENAME TO "+sqltext.Ident(a.after.Name.Name))
}

// lostUnique reports whether an index, with the columns named as they were, enforces what the source no longer does.
func (a *alteration) lostUnique(index engine.Index) bool {
	same := func(other engine.Index) bool { return other.Unique && index.Unique && serves(index, other) }
	if !slices.ContainsFunc(a.before.Indexes, same) {
		return false
	}
	index.Parts = slices.Clone(index.Parts)
	for i, part := range index.Parts {
		if was := findColumn(a.before, part.Column); was != nil {
			now := counterpart(a.after, *was)
			if now == nil {
				return true
			}
			index.Parts[i].Column = now.Name
		}
	}
	return !slices.ContainsFunc(a.after.Indexes, same)
}

func (a *alteration) dropUniqueIndexes(ctx context.Context) error {
	d, err := a.target(ctx, a.after.Name)
	if err != nil {
		return err
	}
	for _, index := range d.Indexes {
		if !a.lostUnique(index) {
			continue
		}
		if index.Constraint {
			a.omitted = append(a.omitted, fmt.Sprintf("the removal of the unique constraint on (%s), which is part of "+
				"the table's definition", strings.Join(index.Columns(), ", ")))
		} else if err := a.tx.run(ctx, "DROP INDEX main."+sqltext.Ident(index.Name)); err != nil {
			return err
		}
	}
	return nil
}

// freeNames moves aside each left-behind column whose name is wanted again, so that its values cannot pass for the new
// column's. In a shared table the column is another source's, which came to the change first.
func (a *alteration) freeNames(ctx context.Context) error {
	for _, now := range a.after.Columns {
		d, err := a.target(ctx, a.after.Name)
		if err != nil || a.after.Share != nil {
			return err
		}
		taken, err := a.nameTaken(ctx, d, now)
		if err != nil {
			return err
		}
		if !taken {
			continue
		}
		aside := now.Name + "_dropped"
		for n := 2; findColumn(d.Table, aside) != nil || findColumn(a.after, aside) != nil; n++ {
			aside = fmt.Sprintf("%s_dropped_%d", now.Name, n)
		}
		if err := a.alter(ctx, "RENAME COLUMN "+sqltext.Ident(now.Name)+" TO "+sqltext.Ident(aside)); err != nil {
			return err
		}
		// A column that goes in this very change has yet to be relaxed, under its new name.
		before := *a.before
		before.Columns, a.before = slices.Clone(before.Columns), &before
		if gone := findColumn(a.before, now.Name); gone != nil {
			gone.Name = aside
		}
	}
	return nil
}

// nameTaken reports whether the table has another column under this one's name. One that the user added or renamed in
// advance is the same column.
func (a *alteration) nameTaken(ctx context.Context, d *described, now engine.Column) (bool, error) {
	holder, designed := findColumn(d.Table, now.Name), findColumn(a.before, now.Name)
	if holder == nil || designed != nil && counterpart(a.after, *designed) != nil {
		return false, nil
	}
	if was := counterpart(a.before, now); was != nil {
		return findColumn(d.Table, was.Name) != nil, nil
	}
	// Even an empty one is of no use if its type would change the new column's values.
	held := affinityOf(holder.Type, d.Strict)
	if designed != nil || held != affinityNone && held != affinityOf(now.Type, d.Strict) {
		return true, nil
	}
	stale, err := scalar(ctx, a.tx, sqltext.Fill("SELECT 1 FROM {table} AS t WHERE t.{column} IS NOT ({fresh}) LIMIT 1",
		sqltext.Vars{"table": inMain(d.Name), "column": sqltext.Ident(now.Name), "fresh": cmp.Or(now.Default, "NULL")}))
	return stale.Bool() && (holder.Generated == "" || holder.Generated != now.Generated), err
}

// renameColumns goes through names of its own, so that two columns can swap theirs.
func (a *alteration) renameColumns(ctx context.Context) error {
	d, err := a.target(ctx, a.after.Name)
	if err != nil {
		return err
	}
	var away, back []string
	for i, now := range a.after.Columns {
		if was := counterpart(a.before, now); was != nil && was.Name != now.Name && findColumn(d.Table, was.Name) != nil {
			passing := sqltext.Ident(fmt.Sprint("tablerelay_renamed", i))
			away = append(away, "RENAME COLUMN "+sqltext.Ident(was.Name)+" TO "+passing)
			back = append(back, "RENAME COLUMN "+passing+" TO "+sqltext.Ident(now.Name))
		}
	}
	for _, action := range append(away, back...) {
		if err := a.alter(ctx, action); err != nil {
			return err
		}
	}
	return nil
}

func (a *alteration) addColumns(ctx context.Context) error {
	d, err := a.target(ctx, a.after.Name)
	if err != nil {
		return err
	}
	for _, c := range a.after.Columns {
		if findColumn(d.Table, c.Name) != nil {
			continue
		}
		c.Virtual = true // SQLite cannot add a stored one, and the values are the same.
		err := a.alter(ctx, "ADD COLUMN "+columnSQL(c))
		if err != nil && a.tx.usable() == nil && !engine.IsPassing(err) {
			// For a table with rows SQLite wants a constant default, and one at all if the column is NOT NULL.
			a.omitted = append(a.omitted, fmt.Sprintf("NOT NULL, default and collation of the new column %s: %v", c.Name, err))
			c.NotNull, c.Default, c.Collation = false, "", ""
			err = a.alter(ctx, "ADD COLUMN "+columnSQL(c))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
