package accessplan

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// order is an order of a table's rows that an index delivers.
type order []part

// part is one column of an order.
type part struct {
	column    string // empty for a physical position
	value     string // the SQL that reads it
	collation string
	cast      string    // the type of its arguments, if they need one
	operators [5]string // by comparison; empty for the usual one

	descending, nullable, nullsFirst bool

	integer  bool // it holds only integers, so any engine compares it alike
	position bool
	loose    bool // it breaks ties, and the index does not hold it
	record   bool // it may be of a composite type, for which IS NULL also means that all fields are
}

// boundary is a place in an order: a value for each part. Nil is an open end.
//
// Values can be equal and yet be spelt differently, like a and A under a case-blind collation, and only the database
// can tell. Whoever makes boundaries sees to it that neighbours spell their equal leading values alike.
type boundary []engine.Value

// cut is a chunk that runs from the end of the one before it to just before its own.
type cut struct {
	end  boundary
	rows int64
}

// The comparisons, in the order of PostgreSQL's B-tree strategies.
const (
	less = iota
	lessOrEqual
	equal
	greaterOrEqual
	greater
)

// arguments collects the values of a statement's parameters.
type arguments []engine.Value

func (a *arguments) bind(v engine.Value) string {
	*a = append(*a, v)
	return "$" + strconv.Itoa(len(*a))
}

func (a *arguments) any() []any {
	values := make([]any, len(*a))
	for i, v := range *a {
		values[i] = v
	}
	return values
}

// term is a test of one part. It binds its values only when it is written out.
type term func(bind binder) string

// binder gives the SQL for a value.
type binder = func(engine.Value) string

// box is a conjunction that an index reads as one stretch: leading parts that are equal, and a range of the next.
type box struct {
	terms []term
	fixed int // the number of leading parts that are equal
}

func (b box) sql(bind binder) string {
	return cmp.Or(sqltext.Join(b.terms, " AND ", func(t term) string { return t(bind) }), "TRUE")
}

// small tells SQLite that a box has few rows. Its statistics are too coarse to show that, and would overrule the hint
// if they could see the value.
func (b box) small() box {
	if n := len(b.terms); n > 0 {
		last := b.terms[n-1]
		b.terms[n-1] = func(bind binder) string {
			hidden := func(v engine.Value) string { return "CASE WHEN 1 THEN " + bind(v) + " END" }
			return "likelihood(" + last(hidden) + ", 0.00001)"
		}
	}
	return b
}

func qualified(t *engine.Table, column string) string {
	return engine.Quote(t.Name.Name) + "." + engine.Quote(column)
}

func (p part) collated() string {
	if p.collation == "" {
		return p.value
	}
	return p.value + " COLLATE " + p.collation
}

// compare tests a value that is not NULL. Less means earlier in the order.
func (p part) compare(comparison int, v engine.Value) term {
	if p.descending {
		comparison = greater - comparison
	}
	operator := cmp.Or(p.operators[comparison], [...]string{"<", "<=", "=", ">=", ">"}[comparison])
	return func(bind binder) string {
		argument := bind(v)
		if p.cast != "" {
			argument = "CAST(" + argument + " AS " + p.cast + ")"
		}
		return p.collated() + " " + operator + " " + argument
	}
}

func (p part) null(is bool) term {
	test := " IS NOT NULL"
	switch {
	case is && p.record:
		test = " IS NOT DISTINCT FROM NULL"
	case p.record:
		test = " IS DISTINCT FROM NULL"
	case is:
		test = " IS NULL"
	}
	return func(binder) string { return p.value + test }
}

func (p part) is(v engine.Value) term {
	if v.IsNull() {
		return p.null(true)
	}
	return p.compare(equal, v)
}

// between lists, in order, the boxes of values after the first of from, or at it if inclusive, and before the first
// of to.
func (p part) between(from, to boundary, inclusive bool) []box {
	fromNull, toNull := from != nil && from[0].IsNull(), to != nil && to[0].IsNull()
	var values []term
	switch {
	case from == nil || fromNull:
	case inclusive:
		values = append(values, p.compare(greaterOrEqual, from[0]))
	default:
		values = append(values, p.compare(greater, from[0]))
	}
	if to != nil && !toNull {
		values = append(values, p.compare(less, to[0]))
	}
	if values == nil && p.nullable {
		values = []term{p.null(false)}
	}

	var boxes []box
	nulls := box{terms: []term{p.null(true)}}
	if p.nullable && p.nullsFirst && !toNull && (from == nil || fromNull && inclusive) {
		boxes = append(boxes, nulls)
	}
	if p.nullsFirst && !toNull || !p.nullsFirst && !fromNull {
		boxes = append(boxes, box{terms: values})
	}
	if p.nullable && !p.nullsFirst && to == nil && (!fromNull || inclusive) {
		boxes = append(boxes, nulls)
	}
	return boxes
}

// between lists, in order, the boxes of rows after from, or at it if inclusive, and before to.
//
// A row comparison would be shorter, but it knows no NULLs or mixed directions, and PostgreSQL ends its scan only
// where the first column changes.
func (o order) between(from, to boundary, inclusive bool) []box {
	head, tail := o[0], o[1:]
	if len(tail) == 0 {
		return head.between(from, to, inclusive)
	}
	under := func(v engine.Value, from, to boundary) []box {
		boxes := tail.between(from, to, inclusive)
		for i, b := range boxes {
			boxes[i] = box{append([]term{head.is(v)}, b.terms...), b.fixed + 1}
		}
		return boxes
	}
	if from != nil && to != nil && from[0].Equal(to[0]) {
		return under(from[0], from[1:], to[1:])
	}
	boxes := head.between(from, to, false)
	if from != nil {
		boxes = append(under(from[0], from[1:], nil), boxes...)
	}
	if to != nil {
		boxes = append(boxes, under(to[0], nil, to[1:])...)
	}
	return boxes
}

func (o order) values() string { return sqltext.Join(o, ", ", func(p part) string { return p.value }) }

func (o order) orderBy() string {
	return sqltext.Join(o, ", ", func(p part) string {
		sql := p.collated()
		if p.descending {
			sql += " DESC"
		}
		if p.nullsFirst {
			return sql + " NULLS FIRST"
		}
		return sql + " NULLS LAST"
	})
}

// split makes the chunks whose ends a cutter finds.
func (o order) split(ctx context.Context, r Request, cutter func(context.Context, Request, order) ([]cut, error)) (
	chunks []Chunk, err error,
) {
	var storage string
	if slices.ContainsFunc(o, func(p part) bool { return p.position }) {
		if storage, err = r.storage(ctx); err != nil {
			return nil, err
		}
	}
	cuts, err := cutter(ctx, r, o)
	if err != nil {
		return nil, err
	}
	return o.chunks(r.Source.Dialect(), cuts, storage), nil
}

// chunks writes out cuts, of which the last is open-ended.
func (o order) chunks(d engine.Dialect, cuts []cut, storage string) []Chunk {
	if len(cuts) == 1 {
		return []Chunk{{Rows: cuts[0].rows}}
	}
	// Without hints SQLite may scan the whole table for a union of boxes.
	hinted := d == engine.SQLite && (len(o) > 1 || o[0].nullable)
	var portable []string
	if !hinted && !slices.ContainsFunc(o, func(p part) bool { return !p.integer }) {
		for _, p := range o {
			portable = append(portable, p.column)
		}
	}
	chunks := make([]Chunk, len(cuts))
	var from boundary
	for i, c := range cuts {
		var args arguments
		var boxes []string
		for _, b := range o.between(from, c.end, true) {
			if hinted {
				b = b.small()
			}
			boxes = append(boxes, b.sql(args.bind))
		}
		where := engine.Condition{SQL: cmp.Or(strings.Join(boxes, " OR "), "FALSE"), Args: args}
		chunks[i] = Chunk{Range: engine.Range{Where: where, Storage: storage, Portable: portable}, Rows: c.rows}
		from = c.end
	}
	return chunks
}
