package replication

import (
	"context"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
)

// smallTableRows is the size below which building indexes side by side gains less than their transactions cost.
const smallTableRows = 100_000

// indexBuild is an index, and the table or partition that gets it.
type indexBuild struct {
	table *engine.Table
	index engine.Index
}

// toBuild lists the indexes that come after the rows, the key's first.
func (r *record) toBuild() []indexBuild {
	var builds []indexBuild
	for _, index := range r.indexes() {
		if !r.Created {
			// A bare unique index stands in the way of no primary key that the user adds later, by hand or from a dump.
			index.Name, index.Primary, index.Constraint, index.Options = derivedName(r.Design.Name.Name, "relay_key"), false, false, ""
			return []indexBuild{{r.target(), index}}
		}
		builds = append(builds, indexBuild{r.target(), index})
	}
	for _, local := range r.Design.Locals {
		for _, index := range local.Indexes {
			// What could reject a row waits for the handover, since nothing relaxes it when the source does.
			if r.Created && !index.Unique && index.Definition == "" {
				builds = append(builds, indexBuild{local, index})
			}
		}
	}
	return builds
}

// index builds the table's indexes and statistics, and so makes it ready.
func (t *tableLoad) index(ctx context.Context) error {
	var omitted []string
	var indexes []indexBuild
	if t.designer != nil {
		indexes = t.rec.toBuild()
	}
	t.report(Indexing, "")
	if len(indexes) > 1 && max(t.rec.Load.Rows, t.gauge.rows) > smallTableRows {
		tasks, left := make([]task, len(indexes)), make([][]string, len(indexes))
		for i := range indexes {
			tasks[i] = t.task(writing, func(ctx context.Context) error {
				return t.write(ctx, engine.Write, func(w writer) (err error) {
					left[i], err = createIndexes(ctx, w, indexes[i])
					return err
				})
			})
		}
		// The key locks the whole table, so the others come after it.
		for _, wave := range [][]task{tasks[:1], tasks[1:]} {
			if err := t.seat.run(ctx, wave...); err != nil {
				return err
			}
		}
		indexes, omitted = nil, slices.Concat(left...)
	}

	return t.do(ctx, writing, func(ctx context.Context) error {
		var found map[int]mark
		err := t.save(ctx, engine.WriteLazily, func(w writer) (err error) {
			if !t.rec.captured() {
				if found, err = t.allMarks(ctx, w); err != nil {
					return err
				}
			}
			left, err := t.indexAndAnalyze(ctx, w, indexes)
			omitted = append(omitted, left...)
			return err
		}, func(_ *edit, r *record) error {
			if r.Phase = phaseReady; found != nil {
				r.sumUp(found)
			}
			r.note(leftOut(omitted)...)
			return nil
		})
		if err == nil {
			t.announceReady(omitted)
		}
		return err
	})
}

func (t *tableLoad) indexAndAnalyze(ctx context.Context, w writer, builds []indexBuild) (omitted []string, err error) {
	if t.designer == nil {
		return nil, nil
	}
	if omitted, err = createIndexes(ctx, w, builds...); err != nil {
		return nil, err
	}
	return omitted, w.Analyze(ctx, t.rec.target())
}

func createIndexes(ctx context.Context, w writer, builds ...indexBuild) (omitted []string, err error) {
	for _, build := range builds {
		left, err := w.CreateIndex(ctx, build.table, build.index)
		if err != nil {
			return nil, err
		}
		omitted = append(omitted, left...)
	}
	return omitted, nil
}

func (t *tableLoad) announceReady(omitted []string) {
	t.announce(leftOut(omitted)...)
	t.report(Loaded, "")
}
