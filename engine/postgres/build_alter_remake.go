package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// dependentsSQL lists what hangs on a column, apart from the indexes and checks of the whole table.
const dependentsSQL = `
WITH columns AS (
	SELECT attrelid, attnum, attacl FROM pg_attribute
	WHERE attname = {column} AND attrelid IN (SELECT {table} UNION SELECT relid FROM pg_partition_tree({table})))
SELECT pg_describe_object(classid, objid, 0) FROM columns
JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
WHERE classid <> 'pg_attrdef'::regclass
	AND NOT EXISTS (SELECT FROM pg_index JOIN pg_class c ON c.oid = indexrelid
		WHERE classid = 'pg_class'::regclass AND c.oid = objid AND (indrelid = {table} OR relispartition))
	AND NOT EXISTS (SELECT FROM pg_constraint k
		WHERE classid = 'pg_constraint'::regclass AND k.oid = objid AND contype <> 'f' AND (conrelid = {table} OR coninhcount > 0))
UNION SELECT 'a grant on the column' FROM columns WHERE cardinality(attacl) > 0
UNION SELECT 'the replica identity' FROM columns JOIN pg_index ON indrelid = attrelid WHERE indisreplident AND attnum = ANY (indkey)
ORDER BY 1`

// remakeColumn drops a generated column and adds it with another expression, then puts back what went with it.
func (a *alteration) remakeColumn(ctx context.Context, c engine.Column) error {
	dependents, err := a.query(ctx, "LOCK TABLE "+a.next.Name.SQL(),
		sqltext.Fill(dependentsSQL, sqltext.Vars{"table": regclassSQL(a.next.Name), "column": sqltext.PostgresString(c.Name)}))
	if err != nil {
		return err
	}
	if len(dependents) > 0 {
		return fmt.Errorf("its expression has changed, and the target cannot follow without dropping %s; "+
			"drop the column there and add it again as %s%s", sqltext.Join(dependents, ", ", func(row []string) string { return row[0] }),
			c.Type, a.generatedSQL(c))
	}
	before, err := a.actual(ctx, a.next.Name)
	if err != nil {
		return err
	}
	column := *before.Column(c.Name)
	column.Generated = c.Generated
	add := "ADD COLUMN " + bareColumnSQL(column) + a.generatedSQL(column)
	if column.NotNull {
		add += " NOT NULL"
	}
	if err := a.apply(ctx, []string{alterSQL(a.next, "DROP COLUMN "+engine.Quote(c.Name)), alterSQL(a.next, add)}); err != nil {
		return err
	}
	var statements []string
	for _, index := range before.Indexes {
		if !slices.ContainsFunc(a.target.Indexes, func(x engine.Index) bool { return x.Name == index.Name }) {
			statements = append(statements, createIndexSQL(a.next, index))
		}
	}
	for _, check := range before.Checks {
		if slices.Contains(a.target.Checks, check) {
			continue
		}
		add := alterSQL(a.next, "ADD "+checkSQL(check))
		if check.NotValid {
			add += " NOT VALID"
		}
		statements = append(statements, add)
	}
	return a.apply(ctx, statements)
}
