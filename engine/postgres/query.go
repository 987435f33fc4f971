package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// query is a selection on its way to becoming SQL.
type query struct {
	table *engine.Table
	sel   engine.Selection
	// partitioned starts as what the description says. The server has the last word, since FROM ONLY would show a
	// partitioned table as empty.
	partitioned bool
	match       keyMatch
}

func newQuery(t *engine.Table, sel engine.Selection) query {
	switch {
	case sel.Columns != nil:
	case sel.KeysOnly && sel.Keys != nil:
		for _, name := range sel.Keys.Key {
			sel.Columns = append(sel.Columns, columnOf(t, name))
		}
	default:
		sel.Columns = t.Columns
	}
	return query{table: t, sel: sel, partitioned: t.PartitionBy != "" && sel.Range.Partition == engine.Name{}}
}

func columnOf(t *engine.Table, name string) engine.Column {
	if c := t.Column(name); c != nil {
		return *c
	}
	return engine.Column{Name: name}
}

// relation is the table or partition that is read.
func (q query) relation() engine.Name { return cmp.Or(q.sel.Range.Partition, q.table.Name) }

func (q query) from() string {
	if q.partitioned {
		return q.relation().SQL()
	}
	return "ONLY " + q.relation().SQL()
}

// whole reports whether the query takes stored columns of all rows, which COPY can do without a plan.
func (q query) whole() bool {
	names := engine.Names(q.sel.Columns)
	slices.Sort(names)
	return !q.partitioned && !q.sel.Grouped && !q.sel.ByKey && q.sel.Keys == nil && q.sel.Filter.SQL == "" && q.sel.Range.Where.SQL == "" &&
		len(slices.Compact(names)) == len(q.sel.Columns) &&
		!slices.ContainsFunc(q.sel.Columns, func(c engine.Column) bool {
			stored := q.table.Column(c.Name)
			return c.Expression != "" || stored == nil || stored.Generated != ""
		})
}

const roomToSort = "SET LOCAL work_mem = '64MB';"

// build returns the SELECT, and the planner's settings for it.
func (q query) build() (sql, settings string, err error) {
	alias := engine.Quote(q.table.Name.Name)
	columns := make([]string, len(q.sel.Columns))
	for i, c := range q.sel.Columns {
		columns[i] = alias + "." + engine.Quote(c.Name)
		if c.Expression != "" {
			if columns[i], err = (engine.Condition{SQL: c.Expression}).Expand(engine.Postgres, literal); err != nil {
				return "", "", fmt.Errorf("column %s: %w", c.Name, err)
			}
		}
	}
	filter, err := q.sel.Filter.Expand(engine.Postgres, literal)
	if err != nil {
		return "", "", fmt.Errorf("filter: %w", err)
	}
	within, err := q.sel.Range.Where.Expand(engine.Postgres, literal)
	if err != nil {
		return "", "", fmt.Errorf("range: %w", err)
	}
	vars := sqltext.Vars{
		"columns": strings.Join(columns, ", "), "from": q.from(), "table": alias, "where": within + " AND " + filter,
	}
	// The caller's workers are the parallelism; the server's would only add a queue to pass the rows through.
	settings = "SET LOCAL max_parallel_workers_per_gather = 0;"
	statement := `SELECT {columns} FROM {from} AS {table} WHERE {where}`
	if q.sel.Grouped {
		// The planner cannot tell how few groups an expression gives.
		statement, settings = statement+" GROUP BY 1", settings+"SET LOCAL enable_sort = off;"
	}
	if q.sel.ByKey {
		vars["key"] = sqltext.Join(q.table.Key, ", ", func(name string) string { return alias + "." + engine.Quote(name) })
		statement, settings = statement+" ORDER BY {key}", settings+roomToSort
	}
	switch {
	case q.sel.Keys != nil:
		var more string
		statement, more = q.byKeys(vars)
		settings += roomToSort + more
	case q.sel.KeysOnly:
		return "", "", fmt.Errorf("a selection of %s has KeysOnly but no Keys", q.table.Name)
	case q.sel.Range.Storage != "" && q.sel.Range.Where.SQL != "":
		settings += "SET LOCAL enable_seqscan = off;"
	}
	return sqltext.Fill(statement, vars), settings, nil
}

// The planner cannot tell how many keys there are, so each statement leaves it only one way. COALESCE keeps it from
// an index on the filter.
const (
	// One descent of the index for all keys, which it sorts and deduplicates itself.
	byArraySQL = `SELECT {columns} FROM {from} AS {table}
WHERE {table}.{key} = ANY (ARRAY(SELECT {values} FROM ({keys}) AS k)) AND COALESCE({where}, false)`

	// One probe for each key, in the order of the index. OFFSET keeps the join from being turned round.
	byProbesSQL = `SELECT {columns}
FROM (SELECT DISTINCT {values} FROM ({keys}) AS k ORDER BY {positions}) AS "tablerelay keys" ({aliases}),
LATERAL (SELECT * FROM {from} AS {table} WHERE {equal} AND COALESCE({where}, false) OFFSET 0) AS {table}`

	// With no index, one scan of the table.
	byScanSQL = `SELECT {columns} FROM {from} AS {table}
WHERE EXISTS (SELECT FROM (SELECT {values} FROM ({keys}) AS k) AS "tablerelay keys" ({aliases}) WHERE {equal})
AND {where}`

	keysOnlySQL = `SELECT {columns}
FROM (SELECT DISTINCT ON ({spellings}) {key} FROM ({keys}) AS k ORDER BY {spellings}) AS {table}`
)

func (q query) byKeys(vars sqltext.Vars) (statement, settings string) {
	key := q.sel.Keys.Key
	var values, positions, aliases, equal, spellings []string
	for i, name := range key {
		column, comparison := columnOf(q.table, name), q.match.comparisons[name]
		value, alias := "k."+engine.Quote(name), fmt.Sprintf(`"tablerelay key %d"`, i+1)
		spellings = append(spellings, value)
		if !hasOneSpelling(column) {
			spellings = append(spellings, fmt.Sprintf(`pg_catalog.concat(%s) COLLATE pg_catalog."C"`, value))
		}
		value += comparison.cast
		if column.Collation != "" {
			value += " COLLATE " + column.Collation
		}
		values, positions, aliases = append(values, value), append(positions, fmt.Sprint(i+1)), append(aliases, alias)
		equal = append(equal, fmt.Sprintf("%s.%s%s %s %s",
			vars["table"], engine.Quote(name), comparison.cast, cmp.Or(comparison.operator, "="), alias))
	}
	vars["keys"], vars["key"], vars["equal"] = q.sel.Keys.Query+"\n", sqltext.Idents(key), strings.Join(equal, " AND ")
	vars["values"], vars["positions"] = strings.Join(values, ", "), strings.Join(positions, ", ")
	vars["aliases"], vars["spellings"] = strings.Join(aliases, ", "), strings.Join(spellings, ", ")

	// A bitmap that outgrows its memory would compare each row of a page with every key.
	const indexOnly = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;"
	switch {
	case q.sel.KeysOnly:
		return keysOnlySQL, ""
	case !q.match.indexed:
		return byScanSQL, "SET LOCAL enable_nestloop = off;"
	case len(key) == 1 && !q.partitioned && q.match.comparisons == nil &&
		q.sel.Keys.Count <= arrayLimit(columnOf(q.table, key[0])):
		return byArraySQL, indexOnly
	}
	return byProbesSQL, indexOnly
}

// arrayLimit is how many keys are safe in one array, which the server holds in memory and caps at 1 GB.
func arrayLimit(c engine.Column) int64 {
	switch c.Kind {
	case engine.KindOther, "":
		return -1 // It may be an array itself.
	case engine.KindText, engine.KindBytes, engine.KindDecimal:
		return 100_000
	default:
		return 4_000_000
	}
}

// hasOneSpelling reports whether equal values of the column are always identical.
func hasOneSpelling(c engine.Column) bool {
	switch c.Kind {
	case engine.KindDecimal, engine.KindFloat, engine.KindOther, "":
		return false
	case engine.KindText:
		return c.Collation == "" && (c.Type == "text" || strings.HasPrefix(c.Type, "character varying"))
	default:
		return true
	}
}

// keyMatch says how rows are found by their key.
type keyMatch struct {
	indexed     bool
	comparisons map[string]comparison // by column; nil if a plain = does for all
}

type comparison struct{ cast, operator string }

// For each column of a key: its type without domains, that type's own equality, which may be outside the search
// path, and whether every table that holds rows has an index that leads with the key.
const keyMatchSQL = `
WITH RECURSIVE tree (oid) AS (
	SELECT pg_catalog.to_regclass($1)::oid
	UNION ALL
	SELECT c.oid FROM tree JOIN pg_catalog.pg_inherits i ON i.inhparent = tree.oid
	JOIN pg_catalog.pg_class c ON c.oid = i.inhrelid AND c.relispartition
), base (name, type) AS (
	SELECT attname, atttypid FROM pg_catalog.pg_attribute
	WHERE attrelid = pg_catalog.to_regclass($1) AND attname = ANY ($2::name[])
	UNION ALL
	SELECT name, typbasetype FROM base JOIN pg_catalog.pg_type t ON t.oid = type AND typtype = 'd'
)
SELECT base.name, pg_catalog.format_type(t.oid, -1),
	COALESCE((
		SELECT pg_catalog.format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname)
		FROM pg_catalog.pg_opclass c
		JOIN pg_catalog.pg_am am ON am.oid = c.opcmethod AND am.amname = 'btree'
		JOIN pg_catalog.pg_amop a ON a.amopfamily = c.opcfamily AND a.amopstrategy = 3
			AND a.amoplefttype = t.oid AND a.amoprighttype = t.oid
		JOIN pg_catalog.pg_operator o ON o.oid = a.amopopr
		WHERE c.opcintype = t.oid AND c.opcdefault), '='),
	NOT EXISTS (
		SELECT FROM tree JOIN pg_catalog.pg_class leaf USING (oid)
		WHERE leaf.relkind <> 'p' AND NOT EXISTS (
			SELECT FROM pg_catalog.pg_index i
			WHERE i.indrelid = leaf.oid AND i.indisvalid AND i.indpred IS NULL
			AND (i.indisunique OR i.indnkeyatts >= pg_catalog.cardinality($2))
			AND LEAST(i.indnkeyatts, pg_catalog.cardinality($2)) = (
				SELECT pg_catalog.count(*)
				FROM pg_catalog.generate_series(0, LEAST(i.indnkeyatts, pg_catalog.cardinality($2)) - 1) n
				JOIN pg_catalog.pg_attribute a ON a.attrelid = leaf.oid AND a.attnum = i.indkey[n]
				JOIN pg_catalog.pg_opclass c ON c.oid = i.indclass[n] AND c.opcdefault
				JOIN pg_catalog.pg_am am ON am.oid = c.opcmethod AND am.amname = 'btree'
				WHERE a.attname = ANY ($2) AND a.attcollation = i.indcollation[n])))
FROM base JOIN pg_catalog.pg_type t ON t.oid = base.type AND t.typtype <> 'd'`

// matchKeys asks the server only where the description leaves a doubt.
func (t *tx) matchKeys(ctx context.Context, q query) (keyMatch, error) {
	key := q.sel.Keys.Key
	builtIn := !slices.ContainsFunc(key, func(name string) bool { return strings.Contains(columnOf(q.table, name).Type, ".") })
	if builtIn && q.table.IsPrimary(key) {
		return keyMatch{indexed: true}, nil
	}
	match := keyMatch{comparisons: map[string]comparison{}}
	err := t.Query(ctx, func(row []engine.Value) error {
		match.comparisons[row[0].String()] = comparison{cast: "::" + row[1].String(), operator: row[2].String()}
		match.indexed = row[3].Bool()
		return nil
	}, keyMatchSQL, q.relation().SQL(), []string(key))
	if builtIn {
		match.comparisons = nil
	}
	return match, err
}
