package compression

import (
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const (
	postgresCreateSchema = `
DO $$ BEGIN
  PERFORM pg_advisory_xact_lock(hashtext('tablerelay'));
  IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'tablerelay') THEN
    CREATE SCHEMA tablerelay;
  END IF;
END $$`

	// This reads the catalog itself: to_regclass may not yet know of a table that was made while we waited for a lock.
	postgresFindTable = `
SELECT c.relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = (parse_ident($1))[1]::name AND c.relname = (parse_ident($1))[2]::name`

	postgresTree = `(SELECT $1::text::regclass UNION SELECT relid FROM pg_partition_tree($1::text::regclass))`

	postgresReferrers = `
SELECT DISTINCT conrelid::regclass::text FROM pg_constraint WHERE contype = 'f' AND confrelid IN ` + postgresTree

	// Bits 4 and 8 of tgtype are INSERT and DELETE.
	postgresTriggers = `
SELECT DISTINCT g.tgname::text
FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid JOIN pg_namespace n ON n.oid = p.pronamespace
WHERE NOT g.tgisinternal AND g.tgenabled IN ('O', 'A') AND g.tgtype & 12 <> 0 AND n.nspname <> 'tablerelay'
  AND g.tgrelid IN ` + postgresTree

	// Events 3 and 4 are INSERT and DELETE.
	postgresRules = `
SELECT rulename::text FROM pg_rewrite WHERE ev_class = $1::text::regclass AND ev_type IN ('3', '4') AND ev_enabled <> 'D'`

	postgresWrites = `
SELECT sum(pg_stat_get_xact_tuples_inserted(id) + pg_stat_get_xact_tuples_updated(id)
           + pg_stat_get_xact_tuples_deleted(id))::bigint
FROM ` + postgresTree + ` tree(id)`

	// The lock timeout is far below any deadlock timeout, so that in a deadlock we give way and the writer goes on.
	postgresLock = `
SET LOCAL lock_timeout = '20ms'; SET LOCAL work_mem = '256MB'; SET LOCAL jit = off;
LOCK TABLE {rows} IN ROW EXCLUSIVE MODE`

	// The planner cannot know how many rows a slice has, and a nested loop over two sets of them would never end.
	postgresNoLoops = `SET LOCAL enable_nestloop = off`

	// This fires deferred triggers too.
	postgresCheckNow = `SET CONSTRAINTS ALL IMMEDIATE`

	postgresCreateCopy = `
CREATE TABLE {copy} AS SELECT 0 AS tablerelay_slice, {written} FROM {rows} WITH NO DATA;
CREATE INDEX {index} ON {copy} USING brin (tablerelay_slice) WITH (autosummarize = on)`

	// Rows are compared as text, which every type has, and which tells 1.0 from 1.00.
	postgresRemoveFolded = `
WITH found AS (
  SELECT DISTINCT ON (f.ctid) t.tableoid AS rel, t.ctid AS tid
  FROM {folded} f JOIN {rows} t ON {same key} ROW({t.written})::text COLLATE "C" = ROW({f.written})::text COLLATE "C"
  WHERE f.tablerelay_slice = {number}
), removed AS (
  DELETE FROM {rows} t
  WHERE t.ctid = ANY (ARRAY(SELECT tid FROM found)) AND (t.tableoid, t.ctid) IN (SELECT rel, tid FROM found)
  RETURNING 1
)
SELECT (SELECT count(*) FROM removed), (SELECT count(*) FROM {folded} WHERE tablerelay_slice = {number})`

	postgresPutBack = `
WITH stored AS (
  INSERT INTO {table} AS t ({written}) OVERRIDING SYSTEM VALUE
  SELECT {written} FROM {backup} WHERE tablerelay_slice = {number}
  RETURNING hashtextextended(ROW({t.written})::text COLLATE "C", 0) AS digest
)
SELECT count(*), coalesce(sum(digest), 0) = (
  SELECT sum(hashtextextended(ROW({f.written})::text COLLATE "C", 0)) FROM {backup} f WHERE tablerelay_slice = {number})
FROM stored`
)

// postgresVars gives the placeholders that depend on the table alone.
func postgresVars(table *engine.Table) sqltext.Vars {
	written := engine.Names(table.Written())
	rows := table.Name.SQL()
	if table.PartitionBy == "" {
		rows = "ONLY " + rows // the rows of an inheritance child are not its parent's
	}
	return sqltext.Vars{
		"table": table.Name.SQL(), "rows": rows,
		"written": sqltext.Idents(written), "t.written": of("t", written...), "f.written": of("f", written...),
	}
}

func lockPostgresTable(ctx context.Context, tx engine.Tx, table *engine.Table) error {
	_, err := tx.Exec(ctx, fill(postgresLock, postgresVars(table)))
	return err
}

func countPostgresWrites(ctx context.Context, tx engine.Tx, table *engine.Table, work func() error) (int64, error) {
	before, err := engine.QueryRow(ctx, tx, postgresWrites, table.Name.SQL())
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	if _, err := tx.Exec(ctx, postgresCheckNow); err != nil {
		return 0, err
	}
	after, err := engine.QueryRow(ctx, tx, postgresWrites, table.Name.SQL())
	if err != nil {
		return 0, err
	}
	return after[0].Int() - before[0].Int(), nil
}

func undoPostgres(ctx context.Context, tx engine.Tx, table *engine.Table, slice sqltext.Vars) (change, error) {
	vars := postgresVars(table)
	key := slices.DeleteFunc(slices.Clone(table.Key), func(c string) bool { return table.Column(c).Generated != "" })
	vars["same key"] = sqltext.Join(key, "", func(c string) string {
		return fmt.Sprintf("%s = %s AND ", of("t", c), of("f", c))
	})
	counts, err := engine.QueryRow(ctx, tx, postgresNoLoops+";"+fill(postgresRemoveFolded, vars, slice))
	if err != nil {
		return change{}, err
	}
	if missing := counts[1].Int() - counts[0].Int(); missing != 0 {
		return change{}, errFoldedRowsGone(missing, slice[foldedTable])
	}
	stored, err := engine.QueryRow(ctx, tx, fill(postgresPutBack, vars, slice))
	if err != nil {
		return change{}, errPuttingBack(err)
	}
	if !stored[1].Bool() {
		return change{}, errAlteredOnReturn
	}
	return change{removed: counts[0].Int(), added: stored[0].Int()}, nil
}

// postgresLiteral is a value as a literal that takes the type of the column that it meets.
func postgresLiteral(v engine.Value) string {
	if v.IsNull() {
		return "NULL"
	}
	return sqltext.PostgresString(v.String())
}
