package trigger

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// postgresObstacles selects a sentence for each thing that keeps us from making or changing our own objects.
const postgresObstacles = `
	SELECT 'the source is a standby, which can have no triggers of its own; connect to the primary' WHERE pg_is_in_recovery()
	UNION ALL
	SELECT format('the source is read-only for this role; run: ALTER ROLE %I SET default_transaction_read_only = off', current_user)
	WHERE current_setting('default_transaction_read_only')::boolean AND NOT pg_is_in_recovery()
	UNION ALL
	SELECT format('the role may not create the schema tablerelay; run: GRANT CREATE ON DATABASE %I TO %I',
		current_database(), current_user)
	WHERE to_regnamespace('tablerelay') IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
	UNION ALL
	SELECT format('the role may not create objects in the schema tablerelay; run: GRANT USAGE, CREATE ON SCHEMA tablerelay TO %I',
		current_user)
	FROM pg_namespace n
	WHERE n.nspname = 'tablerelay' AND NOT (has_schema_privilege(n.oid, 'USAGE') AND has_schema_privilege(n.oid, 'CREATE'))
	UNION ALL
	SELECT DISTINCT format('the tables in the schema tablerelay belong to another role; connect as that, or run: GRANT %I TO %I',
		pg_get_userbyid(c.relowner), current_user)
	FROM pg_class c
	WHERE c.relnamespace = to_regnamespace('tablerelay') AND c.relname IN ('captures', 'buffers')
	AND NOT pg_has_role(c.relowner, 'USAGE')
	UNION ALL
	SELECT format('the role may not write trigger functions; run: GRANT USAGE ON LANGUAGE plpgsql TO %I', current_user)
	WHERE NOT has_language_privilege('plpgsql', 'USAGE')`

// postgresTableObstacles selects the index of a table, and a sentence, for each thing that keeps us from its triggers.
// Only an owner can enable a trigger for replica writes, or drop one.
const postgresTableObstacles = `
	WITH RECURSIVE member(place, oid) AS (
		SELECT place - 1, c.oid
		FROM json_array_elements($1::text::json) WITH ORDINALITY wanted(name, place)
		LEFT JOIN (pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace)
			ON n.nspname = (wanted.name ->> 'schema')::name AND c.relname = (wanted.name ->> 'name')::name
		UNION ALL
		SELECT member.place, c.oid
		FROM member JOIN pg_inherits i ON i.inhparent = member.oid JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition)
	SELECT DISTINCT member.place, CASE
		WHEN c.oid IS NULL THEN NULL
		WHEN c.relkind NOT IN ('r', 'p') THEN
			format('%I.%I is not an ordinary table, so no trigger sees all its changes; load it instead', n.nspname, c.relname)
		WHEN NOT pg_has_role(c.relowner, 'USAGE') THEN
			format('only its owner can manage its triggers; connect as that role, or run: GRANT %I TO %I',
				pg_get_userbyid(c.relowner), current_user)
		WHEN NOT has_schema_privilege(n.oid, 'USAGE') THEN
			format('the role may not use its schema; run: GRANT USAGE ON SCHEMA %I TO %I', n.nspname, current_user)
		WHEN NOT has_table_privilege(c.oid, 'TRIGGER') THEN
			format('the role may not create triggers; run: GRANT TRIGGER ON %I.%I TO %I', n.nspname, c.relname, current_user)
		WHEN NOT has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE') THEN
			format('the role may not lock it; run: GRANT UPDATE ON %I.%I TO %I', n.nspname, c.relname, current_user)
		ELSE '' END
	FROM member LEFT JOIN (pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace) ON c.oid = member.oid
	ORDER BY 1`

func (postgres) check(ctx context.Context, tx engine.Tx, c Capture, tables []*engine.Table) error {
	var faults []error
	err := tx.Query(ctx, func(row []engine.Value) error {
		faults = append(faults, errors.New(row[0].String()))
		return nil
	}, postgresObstacles)
	if err != nil {
		return err
	}
	names, err := tableNames(tables)
	if err != nil {
		return err
	}
	err = tx.Query(ctx, func(row []engine.Value) error {
		switch name := tables[row[0].Int()].Name; {
		case row[1].IsNull():
			faults = append(faults, tableError(name, engine.ErrNotFound))
		case len(row[1].Bytes()) > 0:
			faults = append(faults, tableError(name, errors.New(row[1].String())))
		}
		return nil
	}, postgresTableObstacles, names)
	if err != nil {
		return err
	}
	for _, t := range tables {
		faults = append(faults, tableError(t.Name, checkPostgresKey(t)))
	}
	if !c.AllowPublished {
		faults = append(faults, checkPublications(ctx, tx, c))
	}
	return errors.Join(faults...)
}

// The text of these types depends on the writer's search_path, and on names that can change.
var objectIdentifierTypes = []string{
	"regclass", "regcollation", "regconfig", "regdictionary", "regnamespace", "regoper", "regoperator", "regproc",
	"regprocedure", "regrole", "regtype",
}

func checkPostgresKey(t *engine.Table) error {
	for _, column := range t.KeyColumns() {
		switch {
		case !column.NotNull:
			return fmt.Errorf("column %s of the key may be NULL; make it NOT NULL, or name another key", column.Name)
		case column.Virtual:
			return fmt.Errorf("column %s of the key is virtual, and no trigger can read it; name another key", column.Name)
		}
		for _, name := range objectIdentifierTypes {
			if strings.TrimSuffix(strings.TrimPrefix(column.Type, "pg_catalog."), "[]") == name {
				return fmt.Errorf("column %s of the key is a %s, which has no lasting text; name another key", column.Name, name)
			}
		}
	}
	return nil
}

func checkPublications(ctx context.Context, tx engine.Tx, c Capture) error {
	row, err := engine.QueryRow(ctx, tx,
		`SELECT string_agg(quote_ident(pubname), ', ' ORDER BY pubname) FROM pg_publication WHERE puballtables`)
	if err != nil || row[0].IsNull() {
		return err
	}
	return fmt.Errorf(`%w, and halt those that lack them (%s). Publish a list of tables instead; `+
		"or run this on every subscriber, and confirm that you have (AllowPublished):\n%s%s",
		ErrPublished, row[0], c.buffer().DDL(), postgresSQL(postgresTables, sqltext.Vars{"relation": "text"}))
}
