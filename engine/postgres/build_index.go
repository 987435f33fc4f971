package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// actual describes a table as the target has it.
func (s *sinkTx) actual(ctx context.Context, name engine.Name) (*engine.Table, error) {
	tables, err := s.tx.DescribeAll(ctx, []engine.Name{name})
	if err != nil {
		return nil, err
	}
	if tables[0] == nil {
		return nil, fmt.Errorf("target table %s: %w", name, engine.ErrNotFound)
	}
	return tables[0], nil
}

// takeTurns keeps the sources of a shared table from building the same thing twice.
func takeTurns(t *engine.Table) []string {
	if t.Share == nil {
		return nil
	}
	return []string{lockSQL("pg_advisory_xact_lock", "build "+t.Name.SQL())}
}

func (s *sinkTx) CreateIndex(ctx context.Context, t *engine.Table, index engine.Index) ([]string, error) {
	indexed, err := s.ask(ctx, append(takeTurns(t), "SELECT EXISTS (SELECT FROM pg_index WHERE indrelid = "+regclassSQL(t.Name)+")")...)
	if err != nil {
		return nil, err
	}
	if indexed {
		actual, err := s.actual(ctx, t.Name)
		if err != nil || slices.ContainsFunc(actual.Indexes, func(x engine.Index) bool { return alikeIndexes(x, index) }) {
			return nil, err
		}
		if index.Primary && slices.ContainsFunc(actual.Indexes, func(x engine.Index) bool { return x.Primary }) {
			index.Primary, index.Constraint = false, true
		}
	}
	if len(index.Name) > longestName {
		index.Name = ""
	}
	err = s.try(ctx, createIndexSQL(t, index))
	if state := sqlState(err); state == stateTableExists || state == stateObjectExists {
		unnamed := index
		unnamed.Name = "" // the server picks one that is free
		err = s.try(ctx, createIndexSQL(t, unnamed))
	}

	var omitted omissions
	onKey := len(t.Key) > 0 && index.Unique && slices.Equal(index.Columns(), []string(t.Key))
	plain := plainUnique(index)
	switch {
	case err == nil:
	case sqlState(err) == stateNotSupported && index.Unique: // it lacks the columns by which the target is partitioned
		omitted.add(t, "uniqueness of index %s (%v)", index.Name, err)
		index.Primary, index.Unique, index.Constraint, index.Options = false, false, false, ""
		more, err := s.CreateIndex(ctx, t, index)
		return append(omitted, more...), err
	case lacking(err) && index.Unique && index.Columns() != nil && createIndexSQL(t, plain) != createIndexSQL(t, index):
		omitted.add(t, "all of index %s but its columns' uniqueness (%v)", index.Name, err)
		more, err := s.CreateIndex(ctx, t, plain)
		return append(omitted, more...), err
	case (lacking(err) || sqlState(err) == stateTooLarge) && !onKey:
		omitted.add(t, "index %s (%v)", index.Name, err)
	default:
		return nil, fmt.Errorf("index %s: %w", t.Name, err)
	}
	return omitted, nil
}

// plainUnique is what any version can make of a unique index on columns.
func plainUnique(index engine.Index) engine.Index {
	plain := engine.Index{Name: index.Name, Primary: index.Primary, Unique: true, Constraint: index.Constraint, Where: index.Where}
	for _, name := range index.Columns() {
		plain.Parts = append(plain.Parts, engine.IndexPart{Column: name})
	}
	return plain
}

func alikeIndexes(a, b engine.Index) bool {
	const nullsEqual = "NULLS NOT DISTINCT"
	return a.Unique == b.Unique && a.Method == b.Method && a.Where == b.Where && a.Definition == b.Definition &&
		slices.Equal(a.Parts, b.Parts) && slices.Equal(a.Include, b.Include) &&
		strings.Contains(a.Options, nullsEqual) == strings.Contains(b.Options, nullsEqual)
}

func createIndexSQL(t *engine.Table, index engine.Index) string {
	columns := "(" + sqltext.Join(index.Parts, ", ", indexPartSQL) + ")"
	if len(index.Include) > 0 {
		columns += " INCLUDE (" + sqltext.Idents(index.Include) + ")"
	}
	constraint := index.Definition
	switch {
	case constraint != "":
	case index.Primary:
		constraint = "PRIMARY KEY " + columns + clause("", index.Options)
	case index.Unique && index.Constraint:
		// A constraint has this option before its columns, and an index after them.
		options, nullsEqual := strings.CutPrefix(index.Options, "NULLS NOT DISTINCT")
		if nullsEqual {
			columns = "NULLS NOT DISTINCT " + columns
		}
		constraint = "UNIQUE " + columns + clause("", options)
	}
	if constraint != "" {
		return alterSQL(t, "ADD "+constraintSQL(index.Name, constraint))
	}
	create := "CREATE INDEX"
	if index.Unique {
		create = "CREATE UNIQUE INDEX"
	}
	if index.Name != "" {
		create += " " + engine.Quote(index.Name)
	}
	return create + " ON " + t.Name.SQL() + clause("USING", index.Method) + " " + columns +
		clause("", index.Options) + clause("WHERE", index.Where)
}

func indexPartSQL(part engine.IndexPart) string {
	sql := engine.Quote(part.Column)
	if part.Column == "" {
		sql = "(" + part.Expression + ")"
	}
	sql += clause("COLLATE", part.Collation) + clause("", part.Class)
	if part.Descending {
		sql += " DESC"
	}
	return sql + clause("NULLS", part.Nulls)
}
