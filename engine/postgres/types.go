package postgres

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
)

// object is an entry of the catalog, such as a type, a function or an extension.
type object struct {
	Class uint32 `json:"class"`
	OID   uint32 `json:"oid"`
}

const (
	typeClass    = 1247  // pg_type
	firstUserOID = 16384 // What is below comes with the server.
)

// objectInfo is what objectsSQL says of an object.
type objectInfo struct {
	object
	Needs []object     `json:"needs"`
	Type  *engine.Type `json:"type"` // nil unless a copy must create it

	// The rest is about types.
	Name      string   `json:"name"`
	Extension string   `json:"extension"`
	Base      uint32   `json:"base"`     // of a domain
	Modifier  int32    `json:"modifier"` // of a domain
	Members   []uint32 `json:"members"`  // the types that its values are made of
	Scalar    bool     `json:"scalar"`
	Binary    bool     `json:"binary"`
}

type objectGraph map[object]*objectInfo

// describeObjects describes objects and all that they need.
func (t *tx) describeObjects(ctx context.Context, objects []object) (objectGraph, error) {
	graph := objectGraph{}
	var classes, oids []int64
	for _, o := range objects {
		if graph[o] != nil {
			continue
		}
		graph[o] = &objectInfo{Binary: true}
		// The everyday types need no asking, and most tables have no others.
		if o.Class != typeClass || kindOf(o.OID) == engine.KindOther {
			classes, oids = append(classes, int64(o.Class)), append(oids, int64(o.OID))
		}
	}
	if classes == nil {
		return graph, nil
	}
	return graph, t.Query(ctx, func(row []engine.Value) error {
		info := new(objectInfo)
		err := json.Unmarshal(row[0].Bytes(), info)
		graph[info.object] = info
		return err
	}, objectsSQL, classes, oids)
}

// inOrder lists what must be created for the given objects to exist, each after what it needs.
func (g objectGraph) inOrder(objects []object) []engine.Type {
	var types []engine.Type
	seen := map[object]bool{}
	var visit func([]object)
	visit = func(objects []object) {
		for _, o := range objects {
			if info := g[o]; info != nil && !seen[o] {
				seen[o] = true
				if visit(info.Needs); info.Type != nil {
					types = append(types, *info.Type)
				}
			}
		}
	}
	visit(objects)
	return types
}

// setType fills in all that follows from a column's type.
func (g objectGraph) setType(c *engine.Column, oid uint32, modifier int32) {
	c.TextOnly = g.textOnly(oid)
	for info := g[object{typeClass, oid}]; info != nil && info.Base != 0; info = g[object{typeClass, oid}] {
		oid, modifier = info.Base, max(modifier, info.Modifier)
	}
	c.Kind, c.Precision, c.Scale = kindOf(oid), 0, 0
	if packed := modifier - 4; c.Kind == engine.KindDecimal && packed >= 0 {
		// The scale is a signed number of 11 bits.
		c.Precision, c.Scale = int(packed>>16), int(packed<<21>>21)
	}
}

// textOnly need not mind that arrays and composites carry the OIDs of their members: since version 13 the server
// ignores a mismatch unless both OIDs are its own.
func (g objectGraph) textOnly(oid uint32) bool {
	info := g[object{typeClass, oid}]
	switch {
	case info == nil:
		return false
	case !info.Binary, slices.ContainsFunc(info.Members, g.textOnly):
		return true
	case !info.Scalar:
		return false
	case oid < firstUserOID:
		// These hold OIDs, or mean what a setting says.
		return strings.HasPrefix(info.Name, "reg") || info.Name == "money" || info.Name == "xml"
	}
	return !slices.Contains([]string{"citext", "hstore", "ltree", "postgis", "vector"}, info.Extension)
}

// objectNeedsSQL lists what the object o needs. A member of an extension needs the extension and no more, and a
// function of the user's is not ours to create, so nothing is followed through it.
const objectNeedsSQL = `
SELECT refclassid AS class, refobjid AS oid FROM pg_depend
WHERE classid = o.class AND objid = o.oid AND refclassid = 'pg_extension'::regclass
UNION
SELECT need.* FROM pg_type t, LATERAL (
	SELECT 'pg_type'::regclass::oid, member FROM (` + membersSQL + `) AS members (member)
	UNION ALL
	SELECT refclassid, refobjid FROM (
		SELECT o.class, o.oid
		UNION ALL SELECT 'pg_class'::regclass, t.typrelid WHERE t.typrelid <> 0
		UNION ALL SELECT 'pg_constraint'::regclass, oid FROM pg_constraint WHERE contypid = t.oid
	) AS part (class, oid), LATERAL (
		SELECT refclassid, refobjid FROM pg_depend
		WHERE classid = part.class AND objid = part.oid AND refobjid >= 16384
			AND refclassid NOT IN ('pg_class'::regclass, 'pg_namespace'::regclass)
		OFFSET 0) AS dependency
) AS need
WHERE o.class = 'pg_type'::regclass AND t.oid = o.oid`

const membersSQL = `
SELECT t.typbasetype WHERE t.typbasetype <> 0
UNION ALL SELECT t.typelem WHERE t.typelem <> 0 AND t.typlen = -1
UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid
UNION ALL SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid`

const objectsSQL = `
WITH RECURSIVE closure (class, oid) AS (
	SELECT * FROM unnest($1::oid[], $2::oid[])
	UNION
	SELECT need.* FROM closure o, LATERAL (` + objectNeedsSQL + `) AS need
)
SELECT json_build_object(
	'class', o.class::int8, 'oid', o.oid::int8,
	'needs', (
		SELECT json_agg(json_build_object('class', class::int8, 'oid', oid::int8) ORDER BY class, oid)
		FROM (` + objectNeedsSQL + `) AS need),
	'name', t.typname, 'extension', owner.name, 'base', t.typbasetype::int8, 'modifier', t.typtypmod,
	'members', (SELECT json_agg(member::int8) FROM (` + membersSQL + `) AS members (member)),
	'scalar', t.typtype = 'b' AND NOT (t.typelem <> 0 AND t.typlen = -1),
	'binary', t.typsend::oid <> 0 AND t.typreceive::oid <> 0 AND t.typtype <> 'p',
	'type', CASE
		WHEN o.oid < 16384 OR owner.name IS NOT NULL THEN NULL
		WHEN o.class = 'pg_extension'::regclass THEN (` + extensionSQL + `)
		WHEN o.class = 'pg_collation'::regclass THEN (` + collationSQL + `)
		WHEN t.typtype IN ('e', 'd', 'c', 'r') THEN (` + userTypeSQL + `)
	END)
FROM closure o
LEFT JOIN LATERAL (SELECT * FROM pg_type WHERE o.class = 'pg_type'::regclass AND oid = o.oid OFFSET 0) t ON true,
LATERAL (SELECT (
	SELECT extname FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
	WHERE classid = o.class AND objid = o.oid AND deptype = 'e') OFFSET 0
) AS owner (name)`

const extensionSQL = `
SELECT json_build_object(
	'name', json_build_object('schema', nspname, 'name', extname), 'form', 'extension',
	'create', format('CREATE EXTENSION IF NOT EXISTS %I WITH SCHEMA %I', extname, nspname))
FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace WHERE e.oid = o.oid`

// The column that holds an ICU locale has had three names.
const collationSQL = `
SELECT json_build_object(
	'name', json_build_object('schema', nspname, 'name', collname), 'form', 'collation',
	'create', format('CREATE COLLATION %I.%I (%s)', nspname, collname, concat_ws(', ',
		CASE collprovider WHEN 'i' THEN 'provider = icu' WHEN 'b' THEN 'provider = builtin' END,
		CASE WHEN collprovider IN ('i', 'b')
			THEN format('locale = %L', COALESCE(fields ->> 'colllocale', fields ->> 'colliculocale', collcollate::text))
			ELSE format('lc_collate = %L, lc_ctype = %L', collcollate, collctype) END,
		'rules = ' || quote_literal(fields ->> 'collicurules'),
		CASE WHEN NOT collisdeterministic THEN 'deterministic = false' END)))
FROM pg_collation l JOIN pg_namespace n ON n.oid = collnamespace, to_jsonb(l) AS fields WHERE l.oid = o.oid`

// A domain's check that is NOT VALID is left out: rows may break it, and no copy of them could be stored. The row
// type of a table is not a type to create.
const userTypeSQL = `
SELECT json_build_object(
	'name', json_build_object('schema', nspname, 'name', t.typname),
	'form', CASE t.typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN 'domain' WHEN 'c' THEN 'composite' ELSE 'range' END,
	'labels', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
	'create', CASE t.typtype
		WHEN 'e' THEN format('CREATE TYPE %I.%I AS ENUM (%s)', nspname, t.typname, (
			SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))
		WHEN 'd' THEN concat_ws(' ',
			format('CREATE DOMAIN %I.%I AS %s', nspname, t.typname, format_type(t.typbasetype, t.typtypmod)),
			(SELECT 'COLLATE ' || t.typcollation::regcollation FROM pg_type
				WHERE oid = t.typbasetype AND typcollation <> t.typcollation),
			'DEFAULT ' || pg_get_expr(t.typdefaultbin, 0),
			CASE WHEN t.typnotnull THEN 'NOT NULL' END,
			(SELECT string_agg(format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), ' ' ORDER BY conname)
				FROM pg_constraint WHERE contypid = t.oid AND contype = 'c' AND convalidated))
		WHEN 'c' THEN format('CREATE TYPE %I.%I AS (%s)', nspname, t.typname, (
			SELECT string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod), (
				SELECT 'COLLATE ' || attcollation::regcollation FROM pg_type WHERE oid = atttypid AND typcollation <> attcollation
			)), ', ' ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped))
		ELSE format('CREATE TYPE %I.%I AS RANGE (%s)', nspname, t.typname, (
			SELECT concat_ws(', ', 'subtype = ' || rngsubtype::regtype, 'multirange_type_name = ' || rngmultitypid::regtype,
				(SELECT format('subtype_opclass = %s.%I', opcnamespace::regnamespace, opcname)
					FROM pg_opclass WHERE oid = rngsubopc AND NOT opcdefault),
				'collation = ' || NULLIF(NULLIF(rngcollation, 0), 100)::regcollation,
				'subtype_diff = ' || NULLIF(rngsubdiff::oid, 0)::regproc)
			FROM pg_range WHERE rngtypid = t.oid))
	END)
FROM pg_namespace n
WHERE n.oid = t.typnamespace AND (t.typtype <> 'c' OR (SELECT relkind FROM pg_class WHERE oid = t.typrelid) = 'c')`
