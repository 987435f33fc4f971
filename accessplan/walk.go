package accessplan

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const (
	stepQuery  = `SELECT {values} FROM {from} WHERE {filter} AND {box} ORDER BY {order} LIMIT 1 OFFSET {skip}`
	countQuery = `SELECT count(*) FROM (SELECT 1 FROM {from} WHERE {filter} AND {box} LIMIT {skip}) AS few`

	// Under a filter that keeps little, one step could cross the whole table and hold up a migration all the while.
	postgresStepTimeout = `SET LOCAL statement_timeout = '1s'`
)

// walkIndex finds exact boundaries in one pass along the index, a short transaction for each. On PostgreSQL a sample
// first marks off the access plans, so that they can be walked side by side.
func walkIndex(ctx context.Context, r Request, o order) ([]cut, error) {
	stretches := []cut{{}}
	if r.postgres() && r.Workers > 1 && r.Rows > r.PlanRows && r.PlanRows > r.ChunkRows {
		var err error
		if stretches, err = sample(ctx, r, o, r.PlanRows); err != nil {
			return nil, err
		}
	}
	cuts := make([][]cut, len(stretches))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(r.Workers, 1))
	for i, stretch := range stretches {
		group.Go(func() (err error) {
			w := walker{Request: r, order: o, end: stretch.end}
			if i > 0 {
				w.at = stretches[i-1].end
			}
			cuts[i], err = w.walk(ctx)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(cuts...), err
}

// walker moves along one stretch of an order.
type walker struct {
	Request
	order   order
	at, end boundary
	// wary is set once a step has taken too long. From then on no statement passes more than a chunk of the index.
	wary bool
}

func (w *walker) walk(ctx context.Context) ([]cut, error) {
	var cuts []cut
	for {
		// Steps start after the last boundary, so they advance even among equal rows. Its own row is in the chunk.
		var rows int64
		if w.at != nil {
			rows = 1
		}
		next, passed, err := w.advance(ctx, w.ChunkRows-rows)
		if err != nil {
			return nil, err
		}
		if next == nil {
			return append(cuts, cut{w.end, rows + passed}), nil
		}
		cuts, w.at = append(cuts, cut{next, w.ChunkRows}), next
	}
}

// advance passes skip rows that meet the filter, and returns the next. If there is none it says how many it passed.
func (w *walker) advance(ctx context.Context, skip int64) (next boundary, passed int64, err error) {
	if !w.wary {
		limited := w.postgres() && w.Filter.SQL != ""
		next, passed, err = w.step(ctx, w.order.between(w.at, w.end, false), w.Filter, skip, limited)
		if w.wary = limited && timedOut(err) && ctx.Err() == nil; !w.wary {
			return next, passed, err
		}
	}
	passed = 0
	for from, inclusive := w.at, false; ; inclusive = true {
		horizon, err := w.horizon(ctx, from)
		if err != nil {
			return nil, 0, err
		}
		to := horizon
		if to == nil {
			to = w.end
		}
		next, n, err := w.step(ctx, w.order.between(from, to, inclusive), w.Filter, skip-passed, false)
		if passed += n; err != nil || next != nil || horizon == nil {
			return next, passed, err
		}
		from = horizon
	}
}

// horizon is the row a chunk's length after from, whatever the filter, or nil if the stretch ends before it.
func (w walker) horizon(ctx context.Context, from boundary) (boundary, error) {
	w.at = from
	horizon, _, err := w.step(ctx, w.order.between(from, w.end, false), engine.Condition{}, w.ChunkRows, false)
	return horizon, err
}

// step asks box by box: each is one stretch of the index, which their union would not be to a query planner.
func (w walker) step(ctx context.Context, boxes []box, filter engine.Condition, skip int64, limited bool) (
	next boundary, passed int64, err error,
) {
	err = w.look(ctx, func(tx engine.Tx) error {
		if limited {
			if _, err := tx.Exec(ctx, postgresStepTimeout); err != nil {
				return err
			}
		}
		for _, b := range boxes {
			row, err := w.ask(ctx, tx, stepQuery, b, filter, skip-passed)
			if err != nil {
				return err
			}
			if row != nil {
				next = w.respell(row)
				return nil
			}
			if row, err = w.ask(ctx, tx, countQuery, b, filter, skip-passed); err != nil {
				return err
			}
			passed += row[0].Int()
		}
		return nil
	})
	return next, passed, err
}

func (w walker) ask(ctx context.Context, tx engine.Tx, query string, b box, filter engine.Condition, skip int64) (
	[]engine.Value, error,
) {
	var args arguments
	where, err := filter.Expand(tx.Dialect(), args.bind)
	if err != nil {
		return nil, err
	}
	vars := sqltext.Vars{
		"from": w.from(), "filter": where, "box": b.sql(&args), "order": w.order.orderBy(),
		"skip": strconv.FormatInt(skip, 10),
	}
	if query == stepQuery {
		values := []string{w.order.values()}
		for _, neighbour := range w.neighbours() {
			for i, p := range w.order[:len(w.order)-1] {
				values = append(values, p.is(neighbour[i])(&args))
			}
		}
		vars["values"] = strings.Join(values, ", ")
	}
	return engine.QueryRow(ctx, tx, sqltext.Fill(query, vars), args.any()...)
}

func (w walker) neighbours() []boundary {
	return slices.DeleteFunc([]boundary{w.at, w.end}, func(b boundary) bool { return b == nil })
}

// respell turns a row of stepQuery into a boundary, with its neighbours' spelling of the leading values that the
// database found equal to theirs.
func (w walker) respell(row []engine.Value) boundary {
	n := len(w.order)
	found, same := boundary(row[:n:n]), row[n:]
	for k, neighbour := range w.neighbours() {
		for i := 0; i < n-1 && same[k*(n-1)+i].Bool(); i++ {
			found[i] = neighbour[i]
		}
	}
	return found
}
