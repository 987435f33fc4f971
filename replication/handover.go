package replication

import (
	"context"
	"maps"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
)

// handOver finishes the copies that have just become the user's. It sets their sequences and adds their foreign
// keys, which is quick; calls usable; and only then validates the keys, which takes as long as the tables are large.
// source is nil if it is gone.
func handOver(ctx context.Context, s *store, source engine.Source, usable func() error, tell func(*record, string)) error {
	st, err := s.read(ctx, nil)
	if err != nil {
		return err
	}
	records := st.where(func(r *record) bool { return r.Unfinished })
	notes := map[string][]string{}
	var tables []*engine.Table
	if s.designer != nil && len(records) > 0 {
		if tables, err = finalTables(ctx, s, source, st, records); err != nil {
			return err
		}
	}
	add := func(table *engine.Table, more ...string) {
		key := (&mapping{Design: table}).key()
		notes[key] = append(notes[key], more...)
	}

	for group := range slices.Chunk(tables, tablesAtOnce) {
		err := s.write(ctx, engine.Write, func(w writer) error {
			for _, table := range group {
				omitted, err := makeUsable(ctx, w, table)
				if err != nil {
					return s.tableError(table.Name, err)
				}
				add(table, leftOut(omitted)...)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if err := usable(); err != nil {
		return err
	}

	for _, table := range tables {
		more, err := validate(ctx, s, table)
		if err != nil {
			return err
		}
		add(table, more...)
	}
	if len(records) == 0 {
		return nil
	}
	err = s.updateEach(ctx, records, func(_ *edit, r *record) error {
		r.Unfinished = st.awaitsParent(r)
		r.note(notes[r.key()]...)
		return nil
	})
	for _, r := range records {
		for _, note := range notes[r.key()] {
			if !slices.Contains(r.Notes, note) {
				tell(r, note)
			}
		}
	}
	return err
}

// awaitsParent reports whether a loaded table refers to one whose load failed, and so has yet to get that foreign key.
func (st *state) awaitsParent(child *record) bool {
	return child.Phase == phaseLoaded && slices.ContainsFunc(child.Design.ForeignKeys, func(key engine.ForeignKey) bool {
		return slices.ContainsFunc(st.own, func(r *record) bool {
			return r.Design.Name == key.Parent && !r.captured() && !r.released()
		})
	})
}

func constrained(table *engine.Table) bool { return len(table.ForeignKeys)+len(table.Checks) > 0 }

// validate does what takes as long as the table is large. What the rows refuse is only noted: SQLite does not enforce
// foreign keys by default, so a right copy may well break one.
func validate(ctx context.Context, s *store, table *engine.Table) (notes []string, err error) {
	step := func(failure string, work func(writer) ([]string, error)) {
		if err != nil {
			return
		}
		var omitted []string
		err = s.write(ctx, engine.WriteLazily, func(w writer) (err error) {
			omitted, err = work(w)
			return err
		})
		notes = append(notes, leftOut(omitted)...)
		if err != nil && isTablesOwn(ctx, err) {
			notes, err = append(notes, failure+": "+err.Error()), nil
		}
	}
	for _, local := range table.Locals {
		failure := "left out: a part of partition " + local.Name.String()
		for _, index := range local.Indexes {
			step(failure, func(w writer) ([]string, error) { return w.CreateIndex(ctx, local, index) })
		}
		step(failure, func(w writer) ([]string, error) { return w.AddForeignKeys(ctx, local) })
	}
	for _, part := range append([]*engine.Table{table}, table.Locals...) {
		if constrained(part) {
			step("a foreign key could not be validated", func(w writer) ([]string, error) { return nil, w.ValidateForeignKeys(ctx, part) })
		}
	}
	return notes, err
}

func makeUsable(ctx context.Context, w writer, table *engine.Table) (omitted []string, err error) {
	if err := w.SetSequences(ctx, table); err != nil || !constrained(table) {
		return nil, err
	}
	return w.AddForeignKeys(ctx, table)
}

// finalTables gives the records' target tables, with the source's present sequence values, and with the foreign keys
// whose two ends are now the user's. An earlier copy comes too if it refers to one of them.
func finalTables(ctx context.Context, s *store, source engine.Source, st *state, records []*record) ([]*engine.Table, error) {
	p := mapper{sink: s.destination, chosen: map[engine.Name]Rules{}}
	for _, r := range st.where((*record).released) {
		p.chosen[r.Source.Name] = r.Rules
	}
	sequences, err := presentSequences(ctx, source, records)
	if err != nil {
		return nil, err
	}
	parents := map[engine.Name]bool{}
	for _, r := range records {
		parents[r.Design.Name] = true
	}

	var tables []*engine.Table
	for _, r := range st.where((*record).released) {
		if !r.Unfinished && (r.Phase != phaseStopped || len(r.Source.ForeignKeys) == 0) {
			continue
		}
		m, table, described := r.mapping, *r.target(), *r.Source
		described.Sequences, m.Source = slices.Clone(described.Sequences), &described
		for i, sequence := range described.Sequences {
			if last, ok := sequences[sequence.Name]; ok {
				described.Sequences[i].Last = last
			}
		}
		if err := p.design(&m); err != nil {
			return nil, s.tableError(r.Source.Name, err)
		}
		table.Sequences, table.ForeignKeys = m.Design.Sequences, m.Design.ForeignKeys
		table.Sequences = slices.DeleteFunc(table.Sequences, func(q engine.Sequence) bool {
			return !slices.ContainsFunc(r.Design.Sequences, func(kept engine.Sequence) bool { return kept.Column == q.Column })
		})
		table.ForeignKeys = slices.DeleteFunc(table.ForeignKeys, func(key engine.ForeignKey) bool {
			return !r.Created || !r.Unfinished && !parents[key.Parent]
		})
		table.Checks, table.Locals = nil, nil
		if r.Created && r.Unfinished {
			table.Checks, table.Locals = m.Design.Checks, m.Design.Locals
		}
		// A table that the user has had may have counters that the design lacks.
		if r.Unfinished && (r.Existing != nil || r.Phase == phaseStopped || len(r.Design.Sequences)+len(table.Locals) > 0) || constrained(&table) {
			tables = append(tables, &table)
		}
	}
	return tables, nil
}

// presentSequences reads the last values of the sequences that feed the records' source tables.
func presentSequences(ctx context.Context, source engine.Source, records []*record) (map[engine.Name]*int64, error) {
	names := map[engine.Name]bool{}
	for _, r := range records {
		if len(r.Source.Sequences) > 0 {
			names[r.Source.Name] = true
		}
	}
	last := map[engine.Name]*int64{}
	if source == nil || len(names) == 0 {
		return last, nil
	}
	tables, err := describe(ctx, source, slices.Collect(maps.Keys(names)))
	for _, table := range tables {
		if table != nil {
			for _, sequence := range table.Sequences {
				last[sequence.Name] = sequence.Last
			}
		}
	}
	return last, err
}
