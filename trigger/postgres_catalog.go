package trigger

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// postgresTable is what the catalog says of a table and of its capture.
type postgresTable struct {
	OID         uint32
	Name        engine.Name
	Partitioned bool

	Lane, Format int // 0 if it is not captured
	ByRow        bool
	Key          engine.Key // as it was when the triggers were last mended
	Triggers     []postgresTrigger
	// ForeignChild says that a foreign table inherits from it. Statement triggers would make its updates fail.
	ForeignChild bool

	Shape   string
	Storage storage
	Uptime  string
	Columns []columnMark
	Leaves  []leafMark
	Types   []postgresType

	Survey postgresSurvey
}

type postgresTrigger struct{ Name, Enabled, Version string }

// postgresType is an enum label or a composite type. Values show what Content holds; only descriptions show Shape.
type postgresType struct{ ID, Content, Shape string }

// postgresCatalog reads only catalog tables, and calls no function that looks past the snapshot or locks a table.
// A row's xmin changes with every ALTER of it, and survives VACUUM.
const postgresCatalog = `
	SELECT json_build_object(
		'oid', c.oid::bigint, 'name', json_build_object('schema', n.nspname, 'name', c.relname),
		'partitioned', c.relkind = 'p', 'lane', k.lane, 'format', k.format, 'byRow', k.by_row, 'key', k.key,
		'storage', json_build_object('file', c.relfilenode::bigint, 'toast', c.reltoastrelid::bigint),
		'uptime', CASE WHEN c.relpersistence = 'u' OR tree.unlogged THEN pg_stat_get_bgwriter_stat_reset_time() END,
		'triggers', (
			SELECT json_agg(json_build_object('name', g.tgname, 'enabled', g.tgenabled, 'version', concat(g.oid, ':', g.xmin))
				ORDER BY g.tgname)
			FROM pg_trigger g WHERE g.tgrelid = c.oid AND g.tgfoid = f.oid),
		'foreignChild', c.relhassubclass AND (
			SELECT bool_or((SELECT child.relkind = 'f' FROM pg_class child WHERE child.oid = i.inhrelid))
			FROM pg_inherits i WHERE i.inhparent = c.oid),
		'columns', attributes.marks, 'leaves', tree.leaves, 'types', types.marks,
		'shape', concat_ws(' | ', n.nspname, c.relname, attributes.shape, tree.shape,
			(SELECT string_agg(concat(o.oid, ':', o.xmin), ' ' ORDER BY o.oid) FROM pg_constraint o WHERE o.conrelid = c.oid),
			(SELECT string_agg(concat(x.indexrelid, x.indisvalid, (SELECT relname FROM pg_class WHERE oid = x.indexrelid)),
				' ' ORDER BY x.indexrelid) FROM pg_index x WHERE x.indrelid = c.oid)),
		'survey', {survey})::text
	FROM ({subjects}) subject(oid)
	CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = subject.oid AND relkind IN ('r', 'p') OFFSET 0) c
	CROSS JOIN LATERAL (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace OFFSET 0) n
	LEFT JOIN LATERAL (SELECT * FROM {captures} WHERE relation = c.oid OFFSET 0) k ON true
	LEFT JOIN LATERAL (
		SELECT oid, prosrc, proowner, pronamespace FROM pg_proc WHERE proname = ('capture_' || k.lane)::name
		AND pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'tablerelay') OFFSET 0) f ON true
	CROSS JOIN LATERAL ({tree}) tree
	CROSS JOIN LATERAL ({attributes}) attributes
	CROSS JOIN LATERAL ({types}) types`

const postgresTree = `
	WITH RECURSIVE member(oid) AS (
		SELECT c.oid WHERE c.relkind = 'p'
		UNION ALL
		SELECT unnest(ARRAY(SELECT i.inhrelid FROM pg_inherits i WHERE i.inhparent = member.oid AND NOT i.inhdetachpending))
		FROM member)
	SELECT array_agg(m.oid) AS members, bool_or(m.relpersistence = 'u') AS unlogged,
		string_agg(concat_ws(' ', m.oid, m.nspname, m.relname), ', ' ORDER BY m.oid) AS shape,
		json_agg(json_build_object(
			'id', m.oid::bigint, 'name', json_build_object('schema', m.nspname, 'name', m.relname),
			'storage', json_build_object('file', m.relfilenode::bigint, 'toast', m.reltoastrelid::bigint),
			'row', (SELECT concat(g.oid, ':', g.xmin) FROM pg_trigger g
				WHERE g.tgrelid = m.oid AND g.tgname = ('tablerelay_' || k.lane || '_row')::name AND g.tgenabled = 'A'),
			'truncate', (SELECT concat(g.oid, ':', g.xmin) FROM pg_trigger g
				WHERE g.tgrelid = m.oid AND g.tgname = ('tablerelay_' || k.lane || '_truncate')::name AND g.tgenabled = 'A')
		) ORDER BY m.oid) FILTER (WHERE m.relkind <> 'p') AS leaves
	FROM member CROSS JOIN LATERAL (
		SELECT r.*, (SELECT nspname FROM pg_namespace WHERE oid = r.relnamespace)
		FROM pg_class r WHERE r.oid = member.oid OFFSET 0) m`

// A partitioned table has no rows, so only its leaves note a default that older rows take.
const postgresAttributes = `
	SELECT
		json_agg(json_build_object(
			'id', a.attnum, 'name', a.attname, 'type', a.atttypid::bigint, 'version', a.version,
			'default', a.def::bigint, 'generated', a.attgenerated <> '',
			'filled', a.atthasmissing OR c.relkind = 'p' AND (
				SELECT bool_or(l.atthasmissing) FROM pg_attribute l WHERE l.attrelid = ANY (tree.members) AND l.attname = a.attname)
		) ORDER BY a.attnum) AS marks,
		string_agg(concat_ws(' ', a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation, a.attnotnull,
			a.attidentity, a.attgenerated, a.def), ', ' ORDER BY a.attnum) AS shape,
		array_agg(a.atttypid) FILTER (WHERE a.atttypid >= 16384) AS own_types
	FROM (
		SELECT attnum, attname, atttypid, atttypmod, attcollation, attnotnull, attidentity, attgenerated, atthasmissing,
			xmin::text::bigint AS version,
			CASE WHEN atthasdef THEN (SELECT d.oid FROM pg_attrdef d WHERE d.adrelid = attrelid AND d.adnum = attnum) END AS def
		FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped OFFSET 0) a`

// postgresTypes follows the user's types, whose OIDs start at 16384, through domains, arrays, composites and ranges.
const postgresTypes = `
	WITH RECURSIVE reached(oid) AS (
		SELECT unnest(attributes.own_types)
		UNION
		SELECT unnest((
			SELECT ARRAY[y.typbasetype, y.typelem]
				|| ARRAY(SELECT a.atttypid FROM pg_attribute a WHERE a.attrelid = y.typrelid AND a.attnum > 0)
				|| ARRAY(SELECT r.rngsubtype FROM pg_range r WHERE y.oid IN (r.rngtypid, r.rngmultitypid))
			FROM pg_type y WHERE y.oid = reached.oid))
		FROM reached WHERE reached.oid >= 16384)
	SELECT json_agg(mark ORDER BY mark.id) AS marks
	FROM reached CROSS JOIN LATERAL (
		SELECT 'label ' || e.oid, e.enumlabel::text, '' FROM pg_enum e WHERE e.enumtypid = reached.oid
		UNION ALL
		SELECT 'type ' || y.oid, layout.content, concat_ws(' ', y.xmin, layout.shape,
			(SELECT string_agg(o.oid::text, ' ' ORDER BY o.oid) FROM pg_constraint o WHERE o.contypid = y.oid))
		FROM pg_type y CROSS JOIN LATERAL (
			SELECT string_agg(concat_ws(':', a.attnum, a.atttypid, a.atttypmod), ' ' ORDER BY a.attnum) AS content,
				string_agg(a.attname, ' ' ORDER BY a.attnum) AS shape
			FROM pg_attribute a WHERE a.attrelid = y.typrelid AND a.attnum > 0 AND NOT a.attisdropped) layout
		WHERE y.oid = reached.oid
		OFFSET 0) mark(id, content, shape)
	WHERE reached.oid >= 16384`

func readPostgres(ctx context.Context, tx engine.Tx, subjects, survey string, args ...any) ([]*postgresTable, error) {
	var tables []*postgresTable
	err := tx.Query(ctx, func(row []engine.Value) error {
		t := new(postgresTable)
		tables = append(tables, t)
		if err := json.Unmarshal(row[0].Bytes(), t); err != nil {
			return err
		}
		return engine.CheckFormat("the capture of "+t.Name.String(), t.Format)
	}, postgresSQL(postgresCatalog, sqltext.Vars{
		"subjects": postgresSQL(subjects), "survey": postgresSQL(survey),
		"tree": postgresTree, "attributes": postgresAttributes, "types": postgresTypes,
	}), args...)
	return tables, err
}

// readPostgresLanes hides the lanes from the planner, so that one plan serves every call.
func readPostgresLanes(ctx context.Context, tx engine.Tx, lanes []int) ([]*postgresTable, error) {
	return readPostgres(ctx, tx, `
		SELECT (SELECT relation::oid FROM {captures} WHERE lane = wanted) FROM unnest((SELECT $1::text::integer[])) wanted
		OFFSET 0`, "NULL", "{"+laneList(lanes)+"}")
}

func (postgres) inspect(ctx context.Context, tx engine.Tx, lanes []int) (map[int]Captured, error) {
	tables, err := readPostgresLanes(ctx, tx, lanes)
	if err != nil {
		return nil, err
	}
	found := make(map[int]Captured, len(tables))
	for _, t := range tables {
		found[t.Lane] = t.captured()
	}
	return found, nil
}

func (t *postgresTable) captured() Captured {
	m := marks{
		Triggers: sqltext.Digest(fmt.Sprint(t.OID, t.Triggers)), Fault: t.fault(),
		Storage: t.Storage, Uptime: t.Uptime, Columns: t.Columns, Leaves: t.Leaves,
	}
	shape := []string{t.Shape}
	if len(t.Types) > 0 {
		m.Types = make(map[string]string, len(t.Types))
	}
	for _, y := range t.Types {
		shape = append(shape, y.ID, y.Content, y.Shape)
		m.Types[y.ID] = y.Content
	}
	m.Shape = sqltext.Digest(shape...)
	return Captured{Lane: t.Lane, Name: t.Name, Print: Fingerprint{m}}
}

// fault says why the triggers must be made anew, or returns "".
func (t *postgresTable) fault() string {
	for _, want := range postgresTriggers(t.ByRow, len(t.Key) > 0) {
		name := triggerName(t.Lane, want.purpose)
		i := slices.IndexFunc(t.Triggers, func(g postgresTrigger) bool { return g.Name == name })
		switch {
		case i < 0:
			return fmt.Sprintf("trigger %s was dropped", name)
		case t.Triggers[i].Enabled != want.firing.code:
			return fmt.Sprintf("trigger %s was disabled, or enabled in another mode", name)
		}
	}
	for _, leaf := range t.Leaves {
		if leaf.Row == "" {
			return fmt.Sprintf("the trigger on partition %s was disabled, or enabled in another mode", leaf.Name)
		}
	}
	if t.ForeignChild && !t.ByRow {
		return "a foreign table now inherits from the table, which calls for other triggers"
	}
	return ""
}

// tree lists the table and its leaf partitions.
func (t *postgresTable) tree() []engine.Name {
	names := []engine.Name{t.Name}
	for _, leaf := range t.Leaves {
		names = append(names, leaf.Name)
	}
	return names
}
