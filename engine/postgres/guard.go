package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// A query finds its table, files and columns by the catalog as it is now, and its rows by the snapshot. The guard
// compares the two: it reads the catalog's tables, which obey the snapshot, and calls its functions, which do not.
// It gives no row if the name meant no table, or another, in the snapshot.
const guardSQL = `
SELECT c.relkind = 'p', c.oid || '/' || c.relfilenode,
	c.relfilenode = COALESCE(pg_catalog.pg_relation_filenode(c.oid), 0)
	AND (pg_catalog.pg_identify_object_as_address('pg_catalog.pg_namespace'::regclass, c.relnamespace, 0)).object_names
		= ARRAY[(SELECT nspname::text FROM pg_catalog.pg_namespace WHERE oid = c.relnamespace)]
	AND {count} = (
		SELECT pg_catalog.count(*) FROM pg_catalog.pg_attribute a
		WHERE a.attrelid = c.oid AND a.attname = ANY (ARRAY[{columns}]::name[]) AND a.attname::text =
			(pg_catalog.pg_identify_object_as_address('pg_catalog.pg_class'::regclass, c.oid, a.attnum)).object_names[3])
	AND {partitions}
FROM pg_catalog.pg_class c WHERE c.oid = {relation}::regclass AND c.relname = {name}::name`

const samePartitionsSQL = `ARRAY(
	WITH RECURSIVE tree (oid) AS (
		SELECT c.oid
		UNION ALL
		SELECT inhrelid FROM tree JOIN pg_catalog.pg_inherits ON inhparent = tree.oid AND NOT inhdetachpending
	)
	SELECT oid || '/' || (SELECT relfilenode FROM pg_catalog.pg_class p WHERE p.oid = tree.oid) FROM tree ORDER BY oid
) = ARRAY(
	SELECT relid::oid || '/' || COALESCE(pg_catalog.pg_relation_filenode(relid), 0)
	FROM pg_catalog.pg_partition_tree(c.oid) ORDER BY relid::oid
)`

// errOtherForm says that a table is partitioned though its description is not, or the reverse.
var errOtherForm = errors.New("the table is not partitioned as described")

// guard is the statement that checks the query whose text is sql.
func (q query) guard(sql string) string {
	mentioned := map[string]bool{}
	for token := range sqltext.Postgres.Tokens(sql) {
		switch token.Class {
		case sqltext.Word:
			mentioned[strings.ToLower(token.Text)] = true
		case sqltext.QuotedName:
			mentioned[token.Name()] = true
		default:
		}
	}
	var columns []string
	for _, c := range q.table.Columns {
		if mentioned[c.Name] {
			columns = append(columns, sqltext.PostgresString(c.Name))
		}
	}
	partitions := "true"
	if q.partitioned {
		partitions = samePartitionsSQL
	}
	return sqltext.Fill(guardSQL, sqltext.Vars{
		"relation": sqltext.PostgresString(q.relation().SQL()), "name": sqltext.PostgresString(q.relation().Name),
		"columns": strings.Join(columns, ", "), "count": fmt.Sprint(len(columns)), "partitions": partitions,
	})
}

// verdict judges the guard's row, which is nil if it gave none.
func (q query) verdict(row [][]byte) error {
	switch {
	case row == nil:
		return engine.ErrRewritten
	case (string(row[0]) == "t") != q.partitioned:
		return errOtherForm
	case string(row[2]) != "t", q.sel.Range.Storage != "" && q.sel.Range.Storage != string(row[1]):
		return engine.ErrRewritten
	}
	return nil
}

func (t *tx) Storage(ctx context.Context, table engine.Name) (string, error) {
	row, err := engine.QueryRow(ctx, t, `
		SELECT r::oid || '/' || COALESCE(pg_catalog.pg_relation_filenode(r), 0) FROM pg_catalog.to_regclass($1) r`,
		table.SQL())
	if err != nil {
		return "", err
	}
	if row[0].IsNull() {
		return "", fmt.Errorf("%s: %w", table, engine.ErrNotFound)
	}
	return row[0].String(), nil
}
