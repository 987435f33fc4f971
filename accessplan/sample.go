package accessplan

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Rows at even steps through a sorted sample. The ranks tell which leading values of neighbours are equal.
const sampleQuery = `
SELECT {names}, {ranks}, total
FROM (SELECT {values}, row_number() OVER (ORDER BY {order}) - 1 AS n, count(*) OVER () AS total
      FROM {from} WHERE {filter}) AS sorted
WHERE n % {step} = 0
ORDER BY n`

const (
	// Rows of one page tend to be alike, so it is the pages to a cut that make a sample good.
	samplePagesPerCut = 200
	// This many pages are read and sorted in about a second.
	mostSamplePages = 20_000
)

// sample finds a boundary for about each so many rows, in one query that needs no index. SQLite cannot sample, and
// sorts the whole table.
func sample(ctx context.Context, r Request, o order, rows int64) ([]cut, error) {
	from, share := r.from(), 1.0
	if r.postgres() {
		pages, err := countPages(ctx, r)
		if err != nil {
			return nil, err
		}
		share = min(float64(min(samplePagesPerCut*divideUp(r.Rows, rows), mostSamplePages))/float64(max(pages, 1)), 1)
		from += tableSample(share)
	}
	step := max(int64(share*float64(rows)), 1)

	var args arguments
	filter, err := r.Filter.Expand(r.Source.Dialect(), args.bind)
	if err != nil {
		return nil, err
	}
	named := make(order, len(o))
	var values, ranks []string
	for i, p := range o {
		named[i] = p
		named[i].value = fmt.Sprint("v", i)
		values = append(values, p.value+" AS "+named[i].value)
		ranks = append(ranks, "dense_rank() OVER (ORDER BY "+named[:i+1].orderBy()+")")
	}
	query := sqltext.Fill(sampleQuery, sqltext.Vars{
		"names": named.values(), "ranks": strings.Join(ranks, ", "), "values": strings.Join(values, ", "),
		"order": o.orderBy(),
		"from":  from, "filter": filter, "step": strconv.FormatInt(step, 10),
	})

	cuts := []cut{{}}
	var left int64 // the rows of the sample that are in no cut yet
	var last []engine.Value
	err = r.look(ctx, func(tx engine.Tx) error {
		return tx.Query(ctx, func(row []engine.Value) error {
			n := len(o)
			kept, same := make([]engine.Value, len(row)), 0
			for i, v := range row {
				kept[i] = v.Clone()
			}
			for ; last != nil && same < n && row[n+same].Equal(last[n+same]); same++ {
				kept[same] = last[same]
			}
			if last == nil {
				left = row[2*n].Int()
			} else if same < n {
				cuts[len(cuts)-1].end = kept[:n:n]
				cuts = append(cuts, cut{})
			}
			cuts[len(cuts)-1].rows += int64(float64(min(step, left)) / share)
			left, last = left-step, kept
			return nil
		}, query, args.any()...)
	})
	return cuts, err
}
