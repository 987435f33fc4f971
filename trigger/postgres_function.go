package trigger

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
)

// entryValues is the most that one entry holds. So many integers take a quarter of a page, and so many UUIDs one.
const entryValues = 160

const pgClass = "'1259'::pg_catalog.oid"

// postgresFunction writes the function behind all of a table's triggers.
//
// It runs with its owner's rights under the writer's search_path, since a SET clause would slow every write. So it
// must qualify every function, type and operator, and use none of the syntax that looks an operator up by itself:
// IN, BETWEEN, NULLIF, IS DISTINCT FROM, and CASE with an operand.
type postgresFunction struct {
	buffer queue.Buffer
	lane   int
	table  *postgresTable
	key    []keyColumn
}

type keyColumn struct {
	name   string
	number int
	oid    uint32
	kind   engine.Kind
}

func functionName(lane int) engine.Name { return engine.Postgres.Own("capture_" + strconv.Itoa(lane)) }

// nameTest names the function that tests whether a column and its table are called what they were. It reads the
// catalog, yet is declared IMMUTABLE, so that a writer runs it when it plans a call and not on every write. That is sound
// because the call names the table as a regclass constant: any ALTER of the table discards the plan.
func nameTest(lane int) engine.Name { return engine.Postgres.Own("named_" + strconv.Itoa(lane)) }

func (f postgresFunction) definition() string {
	return sqltext.Fill(`
		CREATE OR REPLACE FUNCTION {test}(relation pg_catalog.regclass, attnum integer, address pg_catalog.text[])
		RETURNS boolean IMMUTABLE
		RETURN (pg_catalog.pg_identify_object_as_address({pg_class}, relation::pg_catalog.oid, attnum)).object_names
			OPERATOR(pg_catalog.=) address;
		SET LOCAL check_function_bodies = off;
		CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER {settings} AS {body};
		REVOKE ALL ON FUNCTION {name}(), {test} FROM PUBLIC;
	`, sqltext.Vars{
		"name": functionName(f.lane).SQL(), "test": nameTest(f.lane).SQL(), "pg_class": pgClass,
		"settings": f.settings(), "body": sqltext.PostgresString(f.body()),
	})
}

// settings fixes those on which the key's text depends, and no others.
func (f postgresFunction) settings() string {
	has := func(kinds ...engine.Kind) bool {
		return slices.ContainsFunc(f.key, func(c keyColumn) bool { return slices.Contains(kinds, c.kind) })
	}
	var clauses []string
	if has(engine.KindOther, engine.KindDate, engine.KindTimestamp, engine.KindTimestampTZ) {
		clauses = append(clauses, "SET DateStyle = 'ISO'")
	}
	if has(engine.KindOther, engine.KindTimestampTZ) {
		clauses = append(clauses, "SET TimeZone = 'UTC'")
	}
	if has(engine.KindOther, engine.KindFloat) {
		clauses = append(clauses, "SET extra_float_digits = 3")
	}
	if has(engine.KindOther) {
		// Either form of bytea reads back the same, but not every form of an interval or of money does.
		clauses = append(clauses, "SET IntervalStyle = 'postgres' SET lc_monetary FROM CURRENT")
	}
	return strings.Join(clauses, " ")
}

// A small statement costs one test and one INSERT. Its plan stops after an entry's worth of rows, so it suits a
// statement of any size; a large statement, and any after a rename, is planned when it runs.
const keyedBody = `
DECLARE
  names pg_catalog.text[];
  packed pg_catalog.text[];
BEGIN
  IF TG_NAME {=} '{update_trigger}' AND {named} THEN
    {log_update}
  ELSIF TG_NAME {=} '{insert_trigger}' AND {named} THEN
    {log_insert}
  ELSIF TG_NAME {=} '{delete_trigger}' AND {named} THEN
    {log_delete}
  ELSIF TG_NAME {=} '{row_trigger}' AND {named} THEN
    {log_row}
  ELSIF TG_OP {=} 'TRUNCATE' THEN
    {log_truncate}
    RETURN NULL;
  END IF;
  IF FOUND THEN
    RETURN NULL;
  END IF;

  {skip_empty}

  IF {named} THEN
    names := ARRAY[{names}];
  ELSE
    names := ARRAY(
      SELECT (pg_catalog.pg_identify_object_as_address({pg_class}, TG_RELID, pinned.attnum)).object_names[3]
      FROM pg_catalog.pg_trigger pin, pg_catalog.unnest(pin.tgattr) pinned(attnum)
      WHERE pin.tgrelid {=} TG_RELID AND pin.tgname {=} '{pin_trigger}'
      AND pg_catalog.has_column_privilege(TG_RELID, pinned.attnum, 'SELECT') IS NOT NULL);
  END IF;
  IF NOT pg_catalog.cardinality(names) {=} {width} THEN
    {log_broken}
    RETURN NULL;
  END IF;

  FOR packed IN EXECUTE pg_catalog.concat_ws(' UNION ',
    CASE WHEN NOT TG_OP {=} 'INSERT' THEN
      pg_catalog.format({pack}, CASE WHEN TG_LEVEL {=} 'ROW' THEN '(SELECT ($1).*)' ELSE 'old_rows' END, {arguments}) END,
    CASE WHEN NOT TG_OP {=} 'DELETE' THEN
      pg_catalog.format({pack}, CASE WHEN TG_LEVEL {=} 'ROW' THEN '(SELECT ($2).*)' ELSE 'new_rows' END, {arguments}) END)
  USING OLD, NEW LOOP
    {log_packed}
  END LOOP;
  RETURN NULL;
END`

const (
	// OFFSET 0 keeps each array from being made once for every mention of it.
	smallWrite = `SELECT {head}, {op}, k.keys
      FROM (SELECT ARRAY(SELECT {key} FROM {rows} r LIMIT {limit}) OFFSET 0) k(keys)
      WHERE pg_catalog.array_length(k.keys, 1) {<} {limit}`

	smallUpdate = `SELECT {head}, {removed}, CASE WHEN k.was {=} k.now THEN k.was ELSE pg_catalog.array_cat(k.was, k.now) END
      FROM (SELECT ARRAY(SELECT {key} FROM old_rows r LIMIT {limit}), ARRAY(SELECT {key} FROM new_rows r LIMIT {limit})
        OFFSET 0) k(was, now)
      WHERE pg_catalog.array_length(k.was, 1) {<} {limit}`

	// Naming the table makes an ALTER of it discard the cached plan, which has the types of OLD's and NEW's fields.
	rowWrite = `SELECT {head}, {op}, CASE
        WHEN TG_OP {=} 'INSERT' THEN ARRAY[{new}]
        WHEN TG_OP {=} 'DELETE' OR {old} {=} {new} THEN ARRAY[{old}]
        ELSE ARRAY[{old}, {new}] END
      WHERE '{oid}'::pg_catalog.regclass IS NOT NULL`

	// Old and new rows come in the same order, so the UNION of their entries holds an unchanged one once.
	packRows = `SELECT {keys} FROM (SELECT {columns}, pg_catalog.row_number() OVER () {/} {size} AS entry FROM %1$s r) r GROUP BY r.entry`
)

// Statement triggers fire even if no row was written.
const skipEmpty = `IF TG_LEVEL {=} 'STATEMENT' THEN
    IF TG_OP {=} 'INSERT' THEN
      PERFORM FROM new_rows LIMIT 1;
    ELSE
      PERFORM FROM old_rows LIMIT 1;
    END IF;
    IF NOT FOUND THEN
      RETURN NULL;
    END IF;
  END IF;`

// A keyless table logs only that it changed.
const keylessBody = `
BEGIN
  IF TG_OP {=} 'TRUNCATE' THEN
    {log_truncate}
    RETURN NULL;
  END IF;
  {skip_empty}
  {log_whole}
  RETURN NULL;
END`

func (f postgresFunction) body() string {
	size := max(entryValues/max(len(f.key), 1), 1)
	vars := sqltext.Vars{
		"=": "OPERATOR(pg_catalog.=)", "<": "OPERATOR(pg_catalog.<)", "/": "OPERATOR(pg_catalog./)",
		"head": strconv.Itoa(f.lane) + ", pg_catalog.clock_timestamp()", "oid": fmt.Sprint(f.table.OID), "pg_class": pgClass,
		"size": strconv.Itoa(size), "limit": strconv.Itoa(size + 1), "width": strconv.Itoa(len(f.key)),
	}
	for _, purpose := range []string{"insert", "update", "delete", "row", "pin"} {
		vars[purpose+"_trigger"] = triggerName(f.lane, purpose)
	}
	log := func(query string, more sqltext.Vars) string {
		return f.buffer.Append("lane, at, op, keys", postgresSQL(query, vars, more))
	}
	vars["skip_empty"] = postgresSQL(skipEmpty, vars)
	vars["log_whole"] = log(`VALUES ({head}, {whole}, NULL)`, nil)
	vars["log_truncate"] = vars["log_whole"]
	if f.table.Partitioned {
		// A partition keeps its trigger when it is detached.
		vars["log_truncate"] = log(`SELECT {head}, {whole}, NULL WHERE pg_catalog.pg_partition_root(TG_RELID) IS NOT NULL`, nil)
	}
	if len(f.key) == 0 {
		return postgresSQL(keylessBody, vars)
	}

	op := postgresSQL(`CASE WHEN TG_OP {=} 'INSERT' THEN {inserted} ELSE {removed} END`, vars)
	vars["named"] = f.named(vars)
	vars["key"] = f.text(field("r"))
	vars["log_insert"] = log(smallWrite, sqltext.Vars{"op": opInserted, "rows": "new_rows"})
	vars["log_delete"] = log(smallWrite, sqltext.Vars{"op": opRemoved, "rows": "old_rows"})
	vars["log_update"] = log(smallUpdate, nil)
	vars["log_row"] = log(rowWrite, sqltext.Vars{"op": op, "old": f.text(field("OLD")), "new": f.text(field("NEW"))})
	vars["log_packed"] = log(`VALUES ({head}, {op}, packed)`, sqltext.Vars{"op": op})
	vars["log_broken"] = log(`VALUES ({head}, {broken}, NULL)`, nil)

	var names, arguments, columns []string
	for i, column := range f.key {
		names = append(names, sqltext.PostgresString(column.name))
		arguments = append(arguments, fmt.Sprintf("names[%d]", i+1))
		columns = append(columns, fmt.Sprintf("r.%%%d$I AS k%d", i+2, i))
	}
	vars["names"], vars["arguments"] = commas(names), commas(arguments)
	numbered := func(i int, _ keyColumn) string { return "r.k" + strconv.Itoa(i) }
	keys := "pg_catalog.array_agg(" + f.text(numbered) + ")"
	if len(f.key) == 1 && f.key[0].castsToText() {
		// Groups that hold values, not their text, take a fraction of the memory.
		keys = `pg_catalog.array_agg(r.k0)::pg_catalog.text[] COLLATE pg_catalog."C"`
	}
	vars["pack"] = sqltext.PostgresString(postgresSQL(packRows, vars, sqltext.Vars{"keys": keys, "columns": commas(columns)}))
	return postgresSQL(keyedBody, vars)
}

// named is true until the table or its key is renamed, dropped, or restored under another OID.
func (f postgresFunction) named(vars sqltext.Vars) string {
	return sqltext.Join(f.key, " AND ", func(column keyColumn) string {
		return postgresSQL(
			`{test}('{oid}'::pg_catalog.regclass, {number}, ARRAY[{address}])`,
			vars, sqltext.Vars{
				"test":    nameTest(f.lane).SQL(),
				"number":  strconv.Itoa(column.number),
				"address": sqltext.Join([]string{f.table.Name.Schema, f.table.Name.Name, column.name}, ", ", sqltext.PostgresString),
			})
	})
}

func field(record string) func(int, keyColumn) string {
	return func(_ int, column keyColumn) string { return record + "." + engine.Quote(column.name) }
}

// text is a key as text that compares by its bytes, or as an array of such.
func (f postgresFunction) text(value func(int, keyColumn) string) string {
	parts := make([]string, len(f.key))
	for i, column := range f.key {
		// concat calls the type's output function. A cast may be the user's code, or drop part of the spelling.
		form := `pg_catalog.concat(%s) COLLATE pg_catalog."C"`
		if column.castsToText() {
			form = `%s::pg_catalog.text COLLATE pg_catalog."C"`
		}
		parts[i] = fmt.Sprintf(form, value(i, column))
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return "ARRAY[" + commas(parts) + "]"
}

// castsToText reports whether the type is a built-in one whose cast to text is its output.
func (c keyColumn) castsToText() bool {
	const bigint, smallint, integer, numeric, uuid = 20, 21, 23, 1700, 2950
	return isText(c.oid) || slices.Contains([]uint32{smallint, integer, bigint, numeric, uuid}, c.oid)
}
