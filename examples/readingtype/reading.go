package main

import (
	"context"
	"fmt"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
)

// byYear makes a chunk of each year, for a caller who knows the data well enough to need no query.
type byYear struct {
	column      string
	first, last int
}

func (byYear) Name() string { return "by-year" }

// Split covers every row that the table could ever hold: the first chunk also takes NULLs and earlier years, and the
// last one later years.
func (y byYear) Split(_ context.Context, r accessplan.Request) ([]accessplan.Chunk, error) {
	if r.Table.Column(y.column) == nil || y.first >= y.last {
		return nil, fmt.Errorf("reading by year needs a column %s and at least two years", y.column)
	}
	column := engine.Quote(y.column)
	var chunks []accessplan.Chunk
	for year := y.first; year <= y.last; year++ {
		from, to := newYear(year), newYear(year+1)
		where := engine.Condition{SQL: column + " >= $1 AND " + column + " < $2", Args: []engine.Value{from, to}}
		switch year {
		case y.first:
			where = engine.Condition{SQL: column + " < $1 OR " + column + " IS NULL", Args: []engine.Value{to}}
		case y.last:
			where = engine.Condition{SQL: column + " >= $1", Args: []engine.Value{from}}
		}
		chunks = append(chunks, accessplan.Chunk{
			Range: engine.Range{Where: where},
			Rows:  r.Rows / int64(y.last-y.first+1),
		})
	}
	return chunks, nil
}

func newYear(year int) engine.Value { return engine.TextValue(fmt.Sprintf("%04d-01-01", year)) }
