package accessplan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	defaultPlanRows = 25_000_000
	defaultWorkers  = 4
)

// AccessPlanner divides tables into access plans, and those into chunks. Only Source is required.
type AccessPlanner struct {
	Source engine.Source

	// ReadingType nil chooses one for each table, and never makes an index or a cluster store.
	ReadingType ReadingType

	// KeyOrder says that the target stores rows fastest in the order of their key, as SQLite does. It bears only on
	// the choice of a reading type.
	KeyOrder bool

	// Filter picks the rows that will be read, so that chunks can be even under it.
	Filter engine.Condition

	// Delimitations make an access plan each. A row that meets several is in the first only, and rows that meet none
	// form a last plan.
	Delimitations []engine.Condition

	// ChunkRows is the number of rows to aim at in a chunk. By default a chunk has 15 MB, or as little as 4 MB where
	// that spreads a smaller table over more workers.
	ChunkRows int64

	// PlanRows is the number of rows to aim at in an access plan, 25 million by default.
	PlanRows int64

	// Workers is the number of queries that planning runs at once, 4 by default.
	Workers int
}

// Plan divides a table. It changes nothing in any database. A table that a migration has locked is a passing fault.
func (p AccessPlanner) Plan(ctx context.Context, t *engine.Table) (Plan, error) {
	plan, err := p.plan(ctx, t)
	if err != nil {
		return Plan{}, fmt.Errorf("plan %s: %w", t.Name, err)
	}
	return plan, nil
}

func (p AccessPlanner) plan(ctx context.Context, t *engine.Table) (Plan, error) {
	if err := p.Check(t); err != nil {
		return Plan{}, err
	}
	scopes, err := p.scopes()
	if err != nil {
		return Plan{}, err
	}
	leaves, err := p.measure(ctx, t)
	if err != nil {
		return Plan{}, err
	}
	reading, reason, err := p.choose(ctx, t, leaves)
	if err != nil {
		return Plan{}, err
	}

	// The workers go to the pieces first; those left over work inside them.
	pieces := make([][]Chunk, len(scopes)*len(leaves))
	workers := cmp.Or(p.Workers, defaultWorkers)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for i := range pieces {
		group.Go(func() (err error) {
			l := leaves[i%len(leaves)]
			r := p.request(t, l)
			r.Workers = max(workers/len(pieces), 1)
			pieces[i], err = split(ctx, reading, r, l, scopes[i/len(leaves)])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Plan{}, err
	}

	plan := Plan{Table: t, ReadingType: reading.Name(), Reason: reason, Planner: p}
	if len(p.Delimitations) > 0 {
		for i, s := range scopes {
			plan.add(s.label, slices.Concat(pieces[i*len(leaves):(i+1)*len(leaves)]...))
		}
		return plan, nil
	}
	for i, l := range leaves {
		plan.addRuns(cmp.Or(l.partition, t.Name).String(), pieces[i], cmp.Or(p.PlanRows, defaultPlanRows))
	}
	return plan, nil
}

// Check finds the settings that Plan would refuse for a table. It touches no database.
func (p AccessPlanner) Check(t *engine.Table) error {
	switch {
	case p.Source == nil:
		return errors.New("AccessPlanner.Source is required")
	case p.ChunkRows < 0, p.PlanRows < 0, p.Workers < 0:
		return fmt.Errorf("AccessPlanner's ChunkRows (%d), PlanRows (%d) and Workers (%d) must not be negative",
			p.ChunkRows, p.PlanRows, p.Workers)
	}
	if index, ok := p.ReadingType.(IndexReading); ok {
		if err := index.validate(t); err != nil {
			return err
		}
	}
	_, err := p.Source.Dialect().And(p.Filter)
	return err
}

func (p AccessPlanner) request(t *engine.Table, l leaf) Request {
	return Request{
		Source: p.Source, Table: t, Partition: l.partition, Filter: p.Filter,
		ChunkRows: l.chunkRows, PlanRows: cmp.Or(p.PlanRows, defaultPlanRows), Workers: 1, Rows: l.rows,
	}
}

// scope is the rows of one delimitation. The scopes of a planner hold every row once.
type scope struct {
	label string
	where engine.Condition
	of    int // the number of scopes
}

func (p AccessPlanner) scopes() ([]scope, error) {
	d := p.Source.Dialect()
	count := len(p.Delimitations) + 1
	var scopes []scope
	var unmet []engine.Condition
	for i, delimitation := range p.Delimitations {
		if delimitation.SQL == "" {
			return nil, fmt.Errorf("delimitation %d is empty", i+1)
		}
		label, err := delimitation.Expand(d, engine.Value.String)
		if err != nil {
			return nil, fmt.Errorf("delimitation %d: %w", i+1, err)
		}
		where, err := d.And(append([]engine.Condition{delimitation}, unmet...)...)
		if err != nil {
			return nil, err
		}
		scopes = append(scopes, scope{label[len("(") : len(label)-len("\n)")], where, count})

		// NOT would lose the rows for which the delimitation is NULL.
		delimitation.SQL = "(" + delimitation.SQL + "\n) IS NOT TRUE"
		unmet = append(unmet, delimitation)
	}
	rest, err := d.And(unmet...)
	return append(scopes, scope{"all other rows", rest, count}), err
}

// split divides the rows that one leaf has in one scope.
func split(ctx context.Context, reading ReadingType, r Request, l leaf, s scope) (chunks []Chunk, err error) {
	d := r.Source.Dialect()
	if l.fits() {
		chunks = []Chunk{{Rows: l.rows / int64(s.of)}}
	} else {
		if r.Filter, err = d.And(r.Filter, s.where); err != nil {
			return nil, err
		}
		if chunks, err = reading.Split(ctx, r); err != nil {
			return nil, err
		}
		if len(chunks) == 0 {
			return nil, fmt.Errorf("reading type %q gave no chunk, and even an empty table needs one", reading.Name())
		}
	}
	for i := range chunks {
		c := &chunks[i]
		c.Range.Partition = l.partition
		c.Bytes = cmp.Or(c.Bytes, int64(float64(c.Rows)*l.width()))
		if s.where.SQL != "" {
			if c.Range.Where, err = d.And(c.Range.Where, s.where); err != nil {
				return nil, err
			}
		}
		// In a copy, Where alone would also pick the rows of other partitions.
		if s.where.SQL != "" || l.partition != (engine.Name{}) {
			c.Range.Portable = nil
		}
	}
	return chunks, nil
}

// add appends one access plan.
func (p *Plan) add(label string, chunks []Chunk) {
	access := AccessPlan{Label: label, Chunks: len(chunks)}
	for _, c := range chunks {
		c.Number, c.AccessPlan = len(p.Chunks), len(p.AccessPlans)
		p.Chunks = append(p.Chunks, c)
		access.Rows += c.Rows
		p.Bytes += c.Bytes
	}
	p.Rows += access.Rows
	p.AccessPlans = append(p.AccessPlans, access)
}

// addRuns appends an access plan for each planRows rows.
func (p *Plan) addRuns(label string, chunks []Chunk, planRows int64) {
	var runs [][]Chunk
	var rows, next int64
	for _, c := range chunks {
		if rows >= next && (c.Rows > 0 || runs == nil) {
			runs, next = append(runs, nil), (rows/planRows+1)*planRows
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], c)
		rows += c.Rows
	}
	for i, run := range runs {
		if len(runs) == 1 {
			p.add(label, run)
		} else {
			p.add(fmt.Sprintf("%s, part %d of %d", label, i+1, len(runs)), run)
		}
	}
}
