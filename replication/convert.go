package replication

import (
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
)

// Row is a row on its way, as Rules.Convert sees it. It and its values are valid only during that call. Columns go
// by their names in the source, or in the rule that added them; an unknown name stops the table.
type Row struct {
	columns []engine.Column
	key     engine.Key
	values  []engine.Value
	skipped bool
}

// Get returns the value of a column.
func (r *Row) Get(column string) engine.Value { return r.values[r.index(column)] }

// Set changes the value of a column. A key cannot change, since a delete brings no row to convert.
func (r *Row) Set(column string, value engine.Value) {
	i := r.index(column)
	if slices.Contains(r.key, column) && !value.Equal(r.values[i]) {
		panic(fmt.Sprintf("column %s is part of the key, which a Go rule cannot change", column))
	}
	r.values[i] = value
}

// Skip leaves the row out of the target.
func (r *Row) Skip() { r.skipped = true }

func (r *Row) index(column string) int {
	for i := range r.columns {
		if r.columns[i].Name == column {
			return i
		}
	}
	panic(fmt.Sprintf("the row has no column %q", column))
}

// converted passes a feed through a Go rule.
func converted(feed engine.Feed, key engine.Key, convert func(*Row) error) engine.Feed {
	read := feed.Rows
	feed.Copy, feed.Columns = nil, slices.Clone(feed.Columns)
	for i, column := range feed.Columns {
		if !slices.Contains(key, column.Name) {
			feed.Columns[i].Type = "" // it no longer vouches for the values, so the target checks them
		}
	}
	feed.Rows = func(ctx context.Context, yield func(*engine.Rows) error) error {
		row := Row{columns: feed.Columns, key: key}
		out := engine.NewRows(len(feed.Columns))
		return read(ctx, func(in *engine.Rows) error {
			out.Reset()
			for values := range in.All() {
				row.values, row.skipped = append(row.values[:0], values...), false
				if err := row.apply(convert); err != nil {
					return engine.NewRowError(key, feed.Columns, values, "", err)
				}
				if !row.skipped {
					out.Append(row.values...)
				}
			}
			if out.Len() == 0 {
				return nil
			}
			return yield(out)
		})
	}
	return feed
}

func (r *Row) apply(convert func(*Row) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the Go rule panicked: %v", cause)
		}
	}()
	return convert(r)
}
