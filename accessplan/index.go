package accessplan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/suggest"
)

// IndexReading divides a table into ordered ranges of an index. The boundaries come from the rows, so skewed values,
// long runs of one value and filters still give even chunks.
type IndexReading struct {
	columns   []string
	temporary bool
}

// Index reads through a B-tree index that starts with these columns. Without columns it reads by the key, and a table
// that has no indexed key by RangeScan.
func Index(columns ...string) IndexReading { return IndexReading{columns: slices.Clone(columns)} }

// Temporary lets AccessPlanner.Prepare make an index if the table has none that fits.
func (x IndexReading) Temporary() IndexReading {
	x.temporary = true
	return x
}

// Name is "index".
func (IndexReading) Name() string { return "index" }

// Split implements ReadingType. While a temporary index is yet to be made, it takes the boundaries from a sample.
func (x IndexReading) Split(ctx context.Context, r Request) ([]Chunk, error) {
	if len(x.over(r.Table)) == 0 {
		return RangeScan().Split(ctx, r)
	}
	if err := x.validate(r.Table); err != nil {
		return nil, err
	}
	index, cutter := x.fitting(r.Table), walkIndex
	if index == nil {
		index = x.temporaryIndex(r)
		made, err := temporaryIndexes(ctx, r.Source, r.Table)
		if err != nil {
			return nil, err
		}
		if !made[engine.Name{Schema: r.Relation().Schema, Name: index.Name}] {
			cutter = func(ctx context.Context, r Request, o order) ([]cut, error) { return sample(ctx, r, o, r.ChunkRows) }
		}
	}
	o := orderOf(r.Table, index)
	if r.postgres() {
		if err := typeParts(ctx, r, o); err != nil {
			return nil, err
		}
	}
	return o.split(ctx, r, cutter)
}

// over lists the columns to read by, if any. A key has no index if rules name it, or if only partitions have it.
func (x IndexReading) over(t *engine.Table) []string {
	switch {
	case len(x.columns) > 0:
		return x.columns
	case len(t.Key) > 0 && (x.temporary || Index(t.Key...).fitting(t) != nil):
		return t.Key
	}
	return nil
}

func (x IndexReading) validate(t *engine.Table) error {
	columns := x.over(t)
	for _, name := range columns {
		if t.Column(name) == nil {
			return fmt.Errorf("the index reading names column %q, which the table does not have%s",
				name, suggest.Hint(name, engine.Names(t.Columns)))
		}
	}
	if len(columns) > 0 && !x.temporary && x.fitting(t) == nil {
		return fmt.Errorf("no whole B-tree index starts with (%s): create one, ask for a temporary index, "+
			"or use the range-scan reading type", strings.Join(columns, ", "))
	}
	return nil
}

// fitting finds the index to read through, or returns nil. A longer one breaks more ties.
func (x IndexReading) fitting(t *engine.Table) *engine.Index {
	columns := x.over(t)
	if len(columns) == 0 {
		return nil
	}
	if len(columns) == 1 && columns[0] == t.RowID {
		return &engine.Index{Parts: []engine.IndexPart{{Column: t.RowID}}, Unique: true}
	}
	var best *engine.Index
	for _, index := range t.Indexes {
		if index.Method != "" || index.Where != "" || index.Definition != "" || isTemporary(index.Name) {
			continue
		}
		if n := slices.IndexFunc(index.Parts, func(p engine.IndexPart) bool { return p.Column == "" || p.Class != "" }); n >= 0 {
			index.Parts, index.Unique = index.Parts[:n], false
		}
		if len(index.Parts) < len(columns) || !slices.Equal(index.Columns()[:len(columns)], columns) {
			continue
		}
		if identifies(t, &index) {
			return &index
		}
		if best == nil || len(index.Parts) > len(best.Parts) {
			best = &index
		}
	}
	return best
}

// identifies reports whether no two rows are equal in an index.
func identifies(t *engine.Table, index *engine.Index) bool {
	return index.Unique && !slices.ContainsFunc(index.Parts, func(p engine.IndexPart) bool { return partOf(t, p).nullable })
}

// orderOf is the order of an index, with ties broken. Every SQLite index ends in the rowid, so that comes first there.
func orderOf(t *engine.Table, index *engine.Index) order {
	var o order
	add := func(p part) {
		if !slices.ContainsFunc(o, func(q part) bool { return q.value == p.value && q.collation == p.collation }) {
			o = append(o, p)
		}
	}
	for _, p := range index.Parts {
		add(partOf(t, p))
	}
	switch key := Index().fitting(t); {
	case identifies(t, index):
	case t.RowID != "":
		add(rowIDPart(t))
	case key != nil:
		for _, p := range key.Parts {
			tie := partOf(t, p)
			tie.loose = t.Dialect == engine.Postgres
			add(tie)
		}
	case t.Dialect == engine.Postgres:
		add(ctidPart())
	}
	return o
}

func partOf(t *engine.Table, in engine.IndexPart) part {
	if in.Column == t.RowID {
		return rowIDPart(t)
	}
	column, postgres := t.Column(in.Column), t.Dialect == engine.Postgres
	p := part{
		column: in.Column, value: qualified(t, in.Column), collation: in.Collation, descending: in.Descending,
		nullable: !column.NotNull,
		// NULL is the greatest value to PostgreSQL, and the least to SQLite.
		nullsFirst: in.Nulls == "FIRST" || in.Nulls == "" && in.Descending == postgres,
		integer:    column.Kind == engine.KindInteger && (postgres || t.Strict) && in.Collation == "",
		record:     postgres && column.Kind == engine.KindOther,
	}
	if p.integer {
		// A copy may have another name.
		p.value = engine.Quote(in.Column)
	}
	return p
}
