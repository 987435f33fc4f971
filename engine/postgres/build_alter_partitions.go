package postgres

import (
	"context"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

func (a *alteration) followPartitions(ctx context.Context) error {
	if a.target.PartitionBy == "" {
		return nil
	}
	var err error
	if a.target, err = a.actual(ctx, a.next.Name); err != nil { // it may have gained columns
		return err
	}
	// The root may have been renamed, so it is no part of what makes two partitions the same.
	among := func(t *engine.Table, p engine.Partition, root engine.Name) bool {
		if p.Parent == root {
			p.Parent = t.Name
		}
		return slices.Contains(t.Partitions, p)
	}
	present := map[engine.Name]bool{}
	for _, p := range a.target.Partitions {
		present[p.Name] = true
	}
	var statements []string
	dropped := map[engine.Name]bool{}
	for _, p := range a.old.Partitions {
		switch {
		case !present[p.Name], a.next.Share != nil: // a shared table's partition holds the rows of other sources too
		case dropped[p.Parent]:
			dropped[p.Name] = true
		case !among(a.next, p, a.old.Name):
			statements, dropped[p.Name] = append(statements, "DROP TABLE "+p.Name.SQL()), true
		}
	}
	added := slices.DeleteFunc(slices.Clone(a.next.Partitions), func(p engine.Partition) bool {
		return !dropped[p.Name] && (present[p.Name] || among(a.old, p, a.next.Name))
	})
	if _, err := a.exec(ctx, statements...); err != nil {
		return err
	}
	for _, p := range added {
		if err := a.addPartition(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

const (
	stateCheckViolated = "23514"

	// The source has moved these rows already, in changes that the target is yet to get.
	leaveDefaultSQL = `
WITH moved AS (DELETE FROM {default} WHERE {belongs} RETURNING {columns})
INSERT INTO {parent} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM moved;
ALTER TABLE {parent} ATTACH PARTITION {default} DEFAULT`
)

// addPartition adds a partition, and gives it those rows of the default partition that belong in it.
func (a *alteration) addPartition(ctx context.Context, p engine.Partition) error {
	create := a.stock.partitions(a.next, []engine.Partition{p})
	err := a.try(ctx, create...)
	i := slices.IndexFunc(a.target.Partitions, func(q engine.Partition) bool { return q.Parent == p.Parent && q.Bound == "DEFAULT" })
	if sqlState(err) != stateCheckViolated || i < 0 {
		return err
	}
	vars := sqltext.Vars{
		"parent": p.Parent.SQL(), "default": a.target.Partitions[i].Name.SQL(), "columns": sqltext.Idents(engine.Names(a.target.Written())),
	}
	rows, err := a.query(ctx, slices.Concat([]string{sqltext.Fill("ALTER TABLE {parent} DETACH PARTITION {default}", vars)}, create,
		[]string{"SELECT pg_get_partition_constraintdef(" + regclassSQL(p.Name) + ")"})...)
	if err != nil {
		return err
	}
	vars["belongs"] = rows[0][0]
	_, err = a.exec(ctx, sqltext.Fill(leaveDefaultSQL, vars))
	return err
}
