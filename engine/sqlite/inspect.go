package sqlite

import (
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Inspect looks at where each design would go. It refuses no column for its type, since any column holds most values
// and each value is checked as it is written.
func (e *Engine) Inspect(ctx context.Context, designs []*engine.Table, _ []engine.Feed) ([]engine.Site, error) {
	copies := map[string][]string{} // the spellings of the designs' names, by folded name
	for _, design := range designs {
		if name := design.Name.Name; !slices.Contains(copies[fold(name)], name) {
			copies[fold(name)] = append(copies[fold(name)], name)
		}
	}
	sites := make([]engine.Site, len(designs))
	err := e.look(ctx, func(tx *transaction) error {
		s, err := tx.schema(ctx)
		for i := 0; i < len(designs) && err == nil; i++ {
			sites[i], err = tx.inspect(ctx, s, designs[i], copies)
		}
		return err
	})
	return sites, err
}

func (t *transaction) inspect(ctx context.Context, s schema, design *engine.Table, copies map[string][]string,
) (engine.Site, error) {
	name := fold(design.Name.Name)
	o, found := s.byName[name]
	switch spellings := copies[name]; {
	case len(spellings) > 1:
		return engine.Site{Err: fmt.Errorf("SQLite takes the tables %s and %s for one: rename one", spellings[0], spellings[1])}, nil
	case !found:
		return engine.Site{}, nil
	case o.form != "table":
		return engine.Site{Err: fmt.Errorf("the target's %s is %s: drop it, or rename the copy", o.name, o.description())}, nil
	}
	d, err := t.describe(ctx, s, o)
	if err != nil {
		return engine.Site{}, err
	}
	site := engine.Site{
		Existing:  d.asDesigned(design),
		HasUnique: slices.ContainsFunc(d.Indexes, func(index engine.Index) bool { return index.Unique }),
		Err:       first(d.checkColumns(design), s.checkTriggers(o.name, copies)),
	}
	if design.Share != nil && findColumn(d.Table, design.Share.Column) == nil {
		return site, nil
	}
	row, err := scalar(ctx, t, sqltext.Fill("SELECT 1 FROM {table} AS t WHERE {share} LIMIT 1",
		sqltext.Vars{"table": inMain(d.Name), "share": inShare(design, "t")}))
	site.HasRows = row.Bool()
	return site, err
}

// asDesigned is the design, with the types that its columns really have.
func (d *described) asDesigned(design *engine.Table) *engine.Table {
	existing := *design
	existing.RowID, existing.WithoutRowID, existing.Strict = d.RowID, d.WithoutRowID, d.Strict
	existing.Columns = slices.Clone(design.Columns)
	for i, column := range existing.Columns {
		if actual := findColumn(d.Table, column.Name); actual != nil {
			column.Generated, column.Virtual = actual.Generated, actual.Virtual
			existing.Columns[i] = withType(column, actual.Type)
		}
	}
	return &existing
}

func (d *described) checkColumns(design *engine.Table) error {
	for _, column := range design.Columns {
		if findColumn(d.Table, column.Name) == nil {
			return fmt.Errorf("the target's table %s has no column %s: add it, or leave it out by a rule", d.Name, column.Name)
		}
	}
	for _, extra := range d.extraColumns(design) {
		if extra.NotNull && !isRowID(d.Table, extra.Name) && (extra.Default == "" || sameName(extra.Default, "NULL")) {
			return fmt.Errorf("column %s of the target's table %s is NOT NULL, and the source has nothing for it: "+
				"give it a default, or fill it by a rule", extra.Name, d.Name)
		}
	}
	return nil
}

// checkTriggers refuses triggers that could make a copy differ from its source, by themselves or by firing others.
func (s schema) checkTriggers(table string, copies map[string][]string) error {
	const wayOut = "SQLite cannot switch it off, so drop it until the copy is done"
	for reached, next := []string{fold(table)}, 0; next < len(reached); next++ {
		for _, trigger := range s.triggers[reached[next]] {
			body := parseTrigger(trigger.sql)
			if body.ignores && next == 0 {
				return fmt.Errorf("the target's trigger %s can skip rows of %s: %s", trigger.name, table, wayOut)
			}
			for _, written := range body.writes {
				if copies[written] != nil {
					return fmt.Errorf("the target's trigger %s would write to the copy of %s: %s",
						trigger.name, copies[written][0], wayOut)
				}
				if !slices.Contains(reached, written) {
					reached = append(reached, written)
				}
			}
		}
	}
	return nil
}
