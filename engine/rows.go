package engine

import (
	"context"
	"io"
	"iter"
)

const (
	// A batch this large spreads the cost of a call to a sink, and several of them still fit the processor's cache.
	batchBytes = 512 << 10
	valueBytes = 32
)

// Rows is a batch of rows. Whoever fills it owns it and reuses it: a receiver may read it until its call returns, and
// must Clone any Value that it keeps.
type Rows struct {
	width  int
	values []Value
	arena  []byte
	size   int
}

// NewRows makes an empty batch of rows with the given number of columns.
func NewRows(width int) *Rows { return &Rows{width: width} }

// Append adds values, row after row, and copies their bytes.
func (r *Rows) Append(values ...Value) {
	for _, v := range values {
		if n := len(v.content); n > 0 {
			if n > cap(r.arena)-len(r.arena) {
				// Earlier values keep the old arena alive, so nothing is copied twice.
				r.arena = make([]byte, 0, max(n, min(2*cap(r.arena), batchBytes), 1024))
			}
			start := len(r.arena)
			r.arena = append(r.arena, v.content...)
			v.content = contentOf(r.arena[start:])
			r.size += n
		}
		r.values = append(r.values, v)
	}
}

// Adopt is Append without the copy, for values whose bytes nothing will change.
func (r *Rows) Adopt(values ...Value) {
	for _, v := range values {
		r.size += len(v.content)
	}
	r.values = append(r.values, values...)
}

// Width is the number of columns.
func (r *Rows) Width() int { return r.width }

// Len is the number of rows.
func (r *Rows) Len() int { return len(r.values) / r.width }

// Row is the i-th row.
func (r *Rows) Row(i int) []Value { return r.values[i*r.width : (i+1)*r.width : (i+1)*r.width] }

// All yields each row.
func (r *Rows) All() iter.Seq[[]Value] {
	return func(yield func([]Value) bool) {
		for i := range r.Len() {
			if !yield(r.Row(i)) {
				return
			}
		}
	}
}

// Bytes is about the size of the data.
func (r *Rows) Bytes() int { return r.size + 8*len(r.values) }

// Full reports whether the batch should be handed on. Ask between rows.
func (r *Rows) Full() bool { return r.size+valueBytes*len(r.values) >= batchBytes }

// Reset empties the batch and keeps its buffers, unless one huge value made them.
func (r *Rows) Reset() {
	clear(r.values)
	r.values, r.arena, r.size = r.values[:0], r.arena[:0], 0
	if cap(r.arena) > batchBytes {
		r.arena = nil
	}
}

// Feed is rows waiting to be read. Nothing happens until Rows or Copy is called, and each call reads from the start.
type Feed struct {
	// Dialect and Columns say where the values come from.
	Dialect Dialect
	Columns []Column

	// Rows calls yield with each batch, none of them empty, one call at a time. It stops at yield's first error and
	// returns it.
	Rows func(ctx context.Context, yield func(*Rows) error) error

	// Copy, if not nil, writes the same rows undecoded, in a format of PostgreSQL's COPY, in large writes. It returns
	// their number.
	Copy func(ctx context.Context, w io.Writer, format CopyFormat) (int64, error)
	// CopyVersion is the major version of the server that Copy reads from.
	CopyVersion int
}

// CopyFormat is a format of PostgreSQL's COPY.
type CopyFormat string

// The formats.
const (
	CopyBinary CopyFormat = "binary"
	CopyText   CopyFormat = "text"
)
