package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Waiting for a lock while holding another could deadlock with a migration; this gives up before the server would
// look for a victim.
const briefWait = "SET LOCAL lock_timeout = '500ms';"

// Partitions are read one by one, so each needs the privilege itself.
const accessSQL = `
WITH RECURSIVE tree (oid) AS (
	SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE nspname = {schema}::name AND relname = {name}::name
	UNION ALL
	SELECT c.oid FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid AND relispartition
)
SELECT quote_ident(current_user), bool_or(relkind = 'p'),
	string_agg(DISTINCT relnamespace::regnamespace::text, ', ') FILTER (WHERE NOT has_schema_privilege(relnamespace, 'USAGE')),
	string_agg(oid::regclass::text, ', ') FILTER (WHERE NOT has_table_privilege(oid, 'SELECT')),
	string_agg(oid::regclass::text, ', ') FILTER (WHERE row_security_active(oid)),
	string_agg(oid::regclass::text, ', ') FILTER (WHERE relpersistence <> 'p' AND relkind = 'r' AND pg_is_in_recovery())
FROM tree JOIN pg_class USING (oid)`

// Examine checks a selection without reading rows. It looks for drift in a temporary view, which it takes back; a
// role that cannot make one is told so in Drift.
func (e *Engine) Examine(ctx context.Context, table *engine.Table, sel engine.Selection) (engine.Examination, error) {
	t, err := e.begin(ctx, engine.Read, "")
	if err != nil {
		return engine.Examination{}, err
	}
	defer t.Rollback()

	q := newQuery(table, sel)
	var found engine.Examination
	q.partitioned, err = t.checkAccess(ctx, q.relation())
	if err == nil && q.whole() { // There is no SQL of the caller's to check.
		return engine.Examination{Columns: slices.Clone(q.sel.Columns)}, nil
	}
	if err == nil {
		found.Columns, err = t.resultColumns(ctx, q)
	}
	if err == nil {
		found.Drift, err = t.drift(ctx, q)
	}
	if err != nil {
		return engine.Examination{}, fmt.Errorf("read %s: %w", table.Name, err)
	}
	return found, nil
}

func (t *tx) checkAccess(ctx context.Context, table engine.Name) (partitioned bool, err error) {
	enter, leave := t.bracket()
	row, err := engine.QueryRow(ctx, t, enter+catalogSettings+sqltext.Fill(accessSQL, sqltext.Vars{
		"schema": sqltext.PostgresString(table.Schema), "name": sqltext.PostgresString(table.Name),
	})+";"+leave)
	if err != nil {
		return false, err
	}
	role, kind, schemas, tables, secured, unlogged := row[0], row[1], row[2], row[3], row[4], row[5]
	var grants string
	if !schemas.IsNull() {
		grants += fmt.Sprintf(" GRANT USAGE ON SCHEMA %s TO %s;", schemas, role)
	}
	if !tables.IsNull() {
		grants += fmt.Sprintf(" GRANT SELECT ON %s TO %s;", tables, role)
	}
	switch {
	case kind.IsNull():
		return false, engine.ErrNotFound
	case grants != "":
		return false, errors.New("permission denied; have the owner run:" + grants)
	case !secured.IsNull():
		return false, fmt.Errorf("row-level security on %s may hide rows from the role %s; "+
			"use a role that it does not apply to, or have a superuser run: ALTER ROLE %[2]s BYPASSRLS", secured, role)
	case !unlogged.IsNull():
		return false, fmt.Errorf("a standby has no rows of the unlogged %s; connect to the primary", unlogged)
	}
	return kind.Bool(), nil
}

// resultColumns starts the query, which checks its SQL and its privileges, and gives each Expression its type.
func (t *tx) resultColumns(ctx context.Context, q query) ([]engine.Column, error) {
	sql, _, err := q.build()
	if err != nil {
		return nil, err
	}
	var fields []pgconn.FieldDescription
	err = t.aside(ctx, briefWait, func() error {
		return t.eachResult(ctx, sql+" LIMIT 0", nil, func(result *pgconn.ResultReader) error {
			fields = slices.Clone(result.FieldDescriptions())
			return nil
		}, func(pgconn.CommandTag) {})
	})
	columns := slices.Clone(q.sel.Columns)
	if err != nil || !slices.ContainsFunc(columns, func(c engine.Column) bool { return c.Expression != "" }) {
		return columns, err
	}

	var types []object
	var oids, modifiers []int64
	for _, field := range fields {
		types = append(types, object{typeClass, field.DataTypeOID})
		oids, modifiers = append(oids, int64(field.DataTypeOID)), append(modifiers, int64(field.TypeModifier))
	}
	return columns, t.aside(ctx, catalogSettings, func() error {
		objects, err := t.describeObjects(ctx, types)
		if err != nil {
			return err
		}
		return t.Query(ctx, func(row []engine.Value) error {
			if i := row[0].Int() - 1; columns[i].Expression != "" {
				columns[i].Type = row[1].String()
				objects.setType(&columns[i], fields[i].DataTypeOID, fields[i].TypeModifier)
			}
			return nil
		}, "SELECT n, format_type(type, modifier) FROM unnest($1::oid[], $2::int4[]) WITH ORDINALITY AS f (type, modifier, n)",
			oids, modifiers)
	})
}
