package accessplan

import (
	"context"
	"errors"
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
	runQuery   = `
SELECT place FROM (SELECT ctid AS place, row_number() OVER (ORDER BY ctid) AS n FROM {from} WHERE {filter} AND {box}) AS run
WHERE n % {skip} = 0 ORDER BY n`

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
		// A walk that goes in a circle comes to meet the boundary that is halfway back.
		if len(cuts) > 0 && slices.EqualFunc(next, cuts[len(cuts)/2].end, engine.Value.Equal) {
			return nil, errors.New("values that are read from its index do not sort as their rows do, " +
				"as with malformed text in a UTF-16 file; mend them, or use range-scan")
		}
		cuts, w.at = append(cuts, cut{next, w.ChunkRows}), next
		run, err := w.crossRun(ctx)
		if err != nil {
			return nil, err
		}
		cuts = append(cuts, run...)
	}
}

// crossRun cuts the rest of a run of equal values in one pass if only ctids tell its rows apart. No index has those in
// order, so each step would sort the run anew.
func (w *walker) crossRun(ctx context.Context) (cuts []cut, err error) {
	last := len(w.order) - 1
	if tie := w.order[last]; !tie.position || !tie.loose {
		return nil, nil
	}
	var args arguments
	vars, err := w.vars(w.order.between(w.at, w.end, false)[0], w.Filter, w.ChunkRows, &args)
	if err != nil {
		return nil, err
	}
	err = w.look(ctx, func(tx engine.Tx) error {
		return tx.Query(ctx, func(row []engine.Value) error {
			w.at = append(w.at[:last:last], row[0].Clone())
			cuts = append(cuts, cut{w.at, w.ChunkRows})
			return nil
		}, sqltext.Fill(runQuery, vars), args.any()...)
	})
	return cuts, err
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
func (w *walker) horizon(ctx context.Context, from boundary) (boundary, error) {
	scout := *w
	scout.at = from
	horizon, _, err := scout.step(ctx, w.order.between(from, w.end, false), engine.Condition{}, w.ChunkRows, false)
	return horizon, err
}

// step asks box by box: each is one stretch of the index, which their union would not be to a query planner.
func (w *walker) step(ctx context.Context, boxes []box, filter engine.Condition, skip int64, limited bool) (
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

func (w *walker) ask(ctx context.Context, tx engine.Tx, query string, b box, filter engine.Condition, skip int64) (
	[]engine.Value, error,
) {
	var args arguments
	vars, err := w.vars(b, filter, skip, &args)
	if err != nil {
		return nil, err
	}
	if query == stepQuery {
		values := []string{w.order.values()}
		for _, neighbour := range w.neighbours() {
			for i, p := range w.order[:len(w.order)-1] {
				values = append(values, p.is(neighbour[i])(args.bind))
			}
		}
		vars["values"] = strings.Join(values, ", ")
	}
	return engine.QueryRow(ctx, tx, sqltext.Fill(query, vars), args.any()...)
}

func (w *walker) vars(b box, filter engine.Condition, skip int64, args *arguments) (sqltext.Vars, error) {
	where, err := filter.Expand(w.Source.Dialect(), args.bind)
	sorted := w.order
	if sorted[b.fixed].loose {
		// Within a run the key's own index gives the order, but PostgreSQL does not see that a NULL is constant.
		sorted = sorted[slices.IndexFunc(sorted, func(p part) bool { return p.loose }):]
	}
	return sqltext.Vars{
		"from": w.from(), "filter": where, "box": b.sql(args.bind), "order": sorted.orderBy(),
		"skip": strconv.FormatInt(skip, 10),
	}, err
}

func (w *walker) neighbours() []boundary {
	return slices.DeleteFunc([]boundary{w.at, w.end}, func(b boundary) bool { return b == nil })
}

// respell turns a row of stepQuery into a boundary, with its neighbours' spelling of the leading values that the
// database found equal to theirs.
func (w *walker) respell(row []engine.Value) boundary {
	n := len(w.order)
	found, same := boundary(row[:n:n]), row[n:]
	for k, neighbour := range w.neighbours() {
		for i := 0; i < n-1 && same[k*(n-1)+i].Bool(); i++ {
			found[i] = neighbour[i]
		}
	}
	return found
}
