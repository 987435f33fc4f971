package replication

import (
	"context"
	"maps"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/trigger"
)

func lanesOf(records []*record) []int {
	lanes := make([]int, len(records))
	for i, r := range records {
		lanes[i] = r.Capture.Lane
	}
	return lanes
}

// findChanges sums up the log's entries after since for each record's lane that has any.
func findChanges(ctx context.Context, batch *queue.Batch, since queue.Position, records []*record) (map[int]trigger.Change, error) {
	changes, err := trigger.Changes(ctx, batch, since, lanesOf(records))
	byLane := make(map[int]trigger.Change, len(changes))
	for _, change := range changes {
		byLane[change.Lane] = change
	}
	return byLane, err
}

// backlog sums up the changes that each table has yet to get, by lane.
func backlog(ctx context.Context, batch *queue.Batch, h *head, records []*record) (map[int]trigger.Change, error) {
	bySince := map[queue.Position][]*record{}
	for _, r := range records {
		bySince[r.since(h)] = append(bySince[r.since(h)], r)
	}
	all := map[int]trigger.Change{}
	for since, group := range bySince {
		changes, err := findChanges(ctx, batch, since, group)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, changes)
	}
	return all, nil
}

// merge brings a table to the batch's snapshot, and returns the number of changes. exact says that the table holds
// just what the source held at since, so that a key which was only inserted cannot be in it.
func merge(ctx context.Context, w writer, batch *queue.Batch, r *record, logged trigger.Change, since queue.Position, exact bool) (int64, error) {
	into, keyless := r.into(), len(r.Source.Key) == 0
	replace := func(rows engine.Selection, keys *engine.Selection) (int64, error) {
		change := engine.Change{Rows: r.convert(batch.Tx.Read(r.Source, rows)), All: rows.Keys == nil && keys == nil}
		if keys != nil {
			keys.Columns = r.keyReads()
			feed := batch.Tx.Read(r.Source, *keys)
			change.Keys = &feed
		}
		return w.Merge(ctx, into, change)
	}
	if logged.Whole || logged.Broken || keyless && len(r.Attached) > 0 {
		return replace(r.selection(), nil)
	}

	if logged.Keys > 0 {
		rows := r.selection()
		rows.Keys = trigger.Keys(batch, since, logged, r.Source, false)
		var stale *engine.Selection
		if logged.Removals || !exact {
			stale = &engine.Selection{KeysOnly: true, Keys: trigger.Keys(batch, since, logged, r.Source, exact)}
		}
		if _, err := replace(rows, stale); err != nil {
			return 0, err
		}
	}

	changes := logged.Keys
	for _, partition := range r.Attached {
		rows := r.selection()
		rows.Range.Partition = partition
		written, err := replace(rows, &engine.Selection{Range: rows.Range, Filter: rows.Filter})
		if err != nil {
			return 0, err
		}
		changes += written
	}
	return changes, nil
}
