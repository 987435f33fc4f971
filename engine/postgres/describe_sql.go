package postgres

const relationsSQL = `
SELECT n.nspname, c.relname, c.relkind::text
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind::text = ANY ($1) AND NOT c.relispartition
	AND n.nspname NOT IN ('information_schema', 'tablerelay') AND n.nspname !~ '^pg_'
	AND NOT EXISTS (
		SELECT FROM pg_catalog.pg_depend
		WHERE classid = 'pg_catalog.pg_class'::regclass AND objid = c.oid AND deptype = 'e')
ORDER BY 1, 2`

const findSchemasSQL = `
SELECT position, n.nspname
FROM pg_catalog.unnest($1::text[]) WITH ORDINALITY AS wanted (name, position)
JOIN pg_catalog.pg_class c ON c.oid = pg_catalog.to_regclass(pg_catalog.quote_ident(name))
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace`

// $1 is the text as given, which may be a name full of dots and quotes; $2 and $3 are its parts as SQL reads them,
// and $4 says that the last was quoted. The lowest rank wins: exact, folded as SQL folds, then any letter case.
const resolveSQL = `
SELECT nspname, relname, spelling * 10000 + COALESCE(CASE WHEN qualified THEN 0 END, place) AS rank
FROM (
	SELECT n.nspname, c.relname, way.*, pg_catalog.array_position(pg_catalog.current_schemas(false), n.nspname) AS place
	FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace,
	LATERAL (VALUES
		(0, true, n.nspname = $2::text AND c.relname = $3::text),
		(0, false, $2 = '' AND c.relname = $3),
		(1, true, n.nspname || '.' || c.relname = $1::text),
		(2, false, c.relname = $1),
		(3, true, n.nspname = lower($2) AND c.relname = CASE WHEN $4::bool THEN $3 ELSE lower($3) END),
		(3, false, NOT $4 AND $2 = '' AND c.relname = lower($3)),
		(4, true, NOT $4 AND lower(n.nspname || '.' || c.relname) = lower($1 COLLATE "C")),
		(4, false, NOT $4 AND lower(c.relname) = lower($1 COLLATE "C"))
	) AS way (spelling, qualified, matches)
	WHERE c.relkind IN ('r', 'p') AND matches
) AS candidate
WHERE qualified OR place IS NOT NULL
ORDER BY rank, 1, 2`

// describeSQL gives each table as the JSON of a described. Columns that only later versions have are read through
// to_jsonb, or from the text of a definition.
const describeSQL = `
SELECT wanted.position, json_build_object(
	'name', json_build_object('schema', n.nspname, 'name', c.relname),
	'partitionBy', CASE WHEN c.relkind = 'p' THEN pg_get_partkeydef(c.oid) END,
	'columns', (` + columnsSQL + `),
	'indexes', (` + indexesSQL + `),
	'checks', (` + checksSQL + `),
	'foreignKeys', (` + foreignKeysSQL + `),
	'sequences', (` + sequencesSQL + `),
	'partitions', CASE WHEN c.relkind = 'p' THEN (` + partitionsSQL + `) END,
	'locals', CASE WHEN c.relkind = 'p' THEN (` + localsSQL + `) END,
	'leafKey', CASE WHEN c.relkind = 'p' THEN (` + leafKeySQL + `) END,
	'extras', (` + extrasSQL + `),
	'needs', (` + needsSQL + `))
FROM unnest($1::name[], $2::name[]) WITH ORDINALITY AS wanted (schema, name, position)
JOIN pg_namespace n ON n.nspname = wanted.schema
JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.name AND c.relkind IN ('r', 'p'),
LATERAL (SELECT CASE WHEN c.relkind <> 'p' THEN '{}' ELSE ARRAY(
	WITH RECURSIVE below (oid, depth) AS (
		SELECT c.oid, 0
		UNION ALL
		SELECT inhrelid, depth + 1 FROM below JOIN pg_inherits ON inhparent = below.oid AND NOT inhdetachpending
	)
	SELECT oid FROM below WHERE depth > 0 ORDER BY depth, oid::regclass::text COLLATE "C") END OFFSET 0
) AS tree (partitions)`

// A NOT NULL constraint that is NOT VALID, as version 18 allows, promises nothing of the rows.
const columnsSQL = `
SELECT json_agg(json_build_object(
	'name', a.attname, 'id', a.attnum, 'type', format_type(a.atttypid, a.atttypmod),
	'typeOID', a.atttypid::int8, 'modifier', a.atttypmod,
	'notNull', a.attnotnull AND NOT EXISTS (
		SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND NOT convalidated AND conkey[1] = a.attnum),
	'collation', CASE WHEN a.attcollation <> 0 THEN (
		SELECT a.attcollation::regcollation::text FROM pg_type WHERE oid = a.atttypid AND typcollation <> a.attcollation) END,
	CASE WHEN a.attgenerated = '' THEN 'default' ELSE 'generated' END, CASE WHEN a.atthasdef THEN (
		SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum) END,
	'virtual', a.attgenerated = 'v',
	'identity', CASE a.attidentity WHEN 'a' THEN 'ALWAYS' WHEN 'd' THEN 'BY DEFAULT' END
) ORDER BY a.attnum)
FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped`

// An index that tablerelay made for a reading is not the table's own.
const indexesSQL = `
SELECT json_agg(json_build_object(
	'name', ic.relname, 'primary', i.indisprimary, 'unique', i.indisunique, 'constraint', k.oid IS NOT NULL,
	'method', (SELECT amname FROM pg_am WHERE oid = ic.relam AND amname <> 'btree'),
	'where', pg_get_expr(i.indpred, c.oid),
	'definition', CASE WHEN i.indisexclusion THEN pg_get_constraintdef(k.oid) END,
	'options', concat_ws(' ',
		CASE WHEN i.indisunique AND (to_jsonb(i) -> 'indnullsnotdistinct') = 'true' THEN 'NULLS NOT DISTINCT' END,
		(SELECT 'WITH (' || string_agg(format('%I=%L', option_name, option_value), ', ') || ')'
			FROM pg_options_to_table(ic.reloptions)),
		CASE WHEN k.condeferrable THEN 'DEFERRABLE' END, CASE WHEN k.condeferred THEN 'INITIALLY DEFERRED' END),
	'include', (
		SELECT json_agg((SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = i.indkey[p]) ORDER BY p)
		FROM generate_series(i.indnkeyatts, i.indnatts - 1) p),
	'parts', (
		SELECT json_agg(json_build_object(
			'column', a.attname,
			'expression', CASE WHEN i.indkey[p] = 0 THEN pg_get_indexdef(i.indexrelid, p + 1, false) END,
			'collation', CASE WHEN i.indcollation[p] NOT IN (0, COALESCE(a.attcollation, 100))
				THEN i.indcollation[p]::regcollation::text END,
			'descending', i.indoption[p] & 1 = 1,
			'nulls', CASE i.indoption[p] & 3 WHEN 1 THEN 'LAST' WHEN 2 THEN 'FIRST' END,
			'class', (
				SELECT CASE WHEN opcnamespace = 'pg_catalog'::regnamespace THEN '' ELSE opcnamespace::regnamespace || '.' END
					|| quote_ident(opcname) || COALESCE(' (' || array_to_string(attoptions, ', ') || ')', '')
				FROM pg_opclass o, pg_attribute
				WHERE o.oid = i.indclass[p] AND attrelid = i.indexrelid AND attnum = p + 1
					AND (NOT opcdefault OR attoptions IS NOT NULL))
		) ORDER BY p)
		FROM generate_series(0, i.indnkeyatts - 1) p
		LEFT JOIN LATERAL (
			SELECT attname, attcollation FROM pg_attribute WHERE attrelid = c.oid AND attnum = i.indkey[p] OFFSET 0) a ON true)
) ORDER BY NOT i.indisprimary, ic.relname)
FROM pg_index i JOIN pg_class ic ON ic.oid = i.indexrelid
LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.conindid = i.indexrelid AND k.contype IN ('p', 'u', 'x')
WHERE i.indrelid = c.oid AND i.indisvalid AND (i.indisunique OR ic.relname !~ '^tablerelay_')`

const checksSQL = `
SELECT json_agg(json_build_object(
	'name', conname, 'expression', pg_get_expr(conbin, conrelid), 'notValid', NOT convalidated) ORDER BY conname)
FROM pg_constraint k
WHERE conrelid = c.oid AND contype = 'c' AND (convalidated OR (to_jsonb(k) -> 'conenforced') IS DISTINCT FROM 'false')`

// A key to a partitioned table has a hidden copy for each partition, whose parent is on the same table.
const foreignKeysSQL = `
SELECT json_agg(json_build_object(
	'name', k.conname, 'notValid', NOT k.convalidated,
	'parent', (
		SELECT json_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), 'name', relname)
		FROM pg_class WHERE oid = k.confrelid),
	'columns', (SELECT json_agg(attname ORDER BY array_position(k.conkey, attnum))
		FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = ANY (k.conkey)),
	'parentColumns', (SELECT json_agg(attname ORDER BY array_position(k.confkey, attnum))
		FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = ANY (k.confkey)),
	'options', regexp_replace(pg_get_constraintdef(k.oid), '^(([^")]|"[^"]*")*[)]){2} ?| ?NOT VALID$', '', 'g')
) ORDER BY k.conname)
FROM pg_constraint k
WHERE k.conrelid = c.oid AND k.contype = 'f'
	AND (k.conparentid = 0 OR (SELECT conrelid FROM pg_constraint WHERE oid = k.conparentid) <> c.oid)`

// pg_sequence_last_value keeps its lock to the end of the transaction, savepoint or not, so a sequence is read as a
// table wherever the role may. One that was restarted counts as having handed out the value before its next.
const sequencesSQL = `
SELECT json_agg(json_build_object(
	'name', (
		SELECT json_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), 'name', relname)
		FROM pg_class WHERE oid = s.seqrelid),
	'column', (SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = link.attnum),
	'owned', link.owned,
	'options', format('AS %s INCREMENT BY %s MINVALUE %s MAXVALUE %s START WITH %s CACHE %s %sCYCLE',
		s.seqtypid::regtype, s.seqincrement, s.seqmin, s.seqmax, s.seqstart, s.seqcache,
		CASE WHEN NOT s.seqcycle THEN 'NO ' END),
	'last', CASE
		WHEN c.relpersistence <> 'p' AND pg_is_in_recovery() OR pg_relation_filenode(s.seqrelid) IS NULL THEN NULL
		WHEN has_sequence_privilege(s.seqrelid, 'SELECT')
			AND (SELECT has_schema_privilege(relnamespace, 'USAGE') FROM pg_class WHERE oid = s.seqrelid)
		THEN substring(query_to_xml(format(
			'SELECT CASE WHEN is_called THEN last_value WHEN last_value NOT IN (%s, %s, %s) THEN last_value - (%s) END AS last_value FROM %s',
			s.seqstart, s.seqmin, s.seqmax, s.seqincrement, s.seqrelid::regclass),
			false, true, '')::text FROM '<last_value>(.*)</last_value>')::int8
		WHEN has_sequence_privilege(s.seqrelid, 'SELECT, USAGE') THEN pg_sequence_last_value(s.seqrelid) END
) ORDER BY link.attnum, s.seqrelid)
FROM (
	SELECT sequence, attnum, bool_or(owned) AS owned FROM (
		SELECT objid, refobjsubid, true FROM pg_depend
		WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND refobjsubid > 0
			AND classid = 'pg_class'::regclass AND deptype IN ('a', 'i')
		UNION ALL
		SELECT refobjid, adnum, false FROM pg_attrdef d, LATERAL (
			SELECT refobjid FROM pg_depend
			WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid AND refclassid = 'pg_class'::regclass OFFSET 0) used
		WHERE adrelid = c.oid
	) AS link (sequence, attnum, owned) GROUP BY 1, 2
) AS link JOIN pg_sequence s ON s.seqrelid = link.sequence`

const partitionsSQL = `
SELECT json_agg(json_build_object(
	'name', json_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = p.relnamespace), 'name', p.relname),
	'parent', (
		SELECT json_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), 'name', relname)
		FROM pg_inherits JOIN pg_class ON oid = inhparent WHERE inhrelid = p.oid),
	'bound', pg_get_expr(p.relpartbound, p.oid),
	'partitionBy', pg_get_partkeydef(p.oid)
) ORDER BY position)
FROM unnest(tree.partitions) WITH ORDINALITY AS member (oid, position) JOIN pg_class p USING (oid)`

// Here c is each partition in turn.
const localsSQL = `
SELECT json_agg(json_build_object(
	'name', json_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace), 'name', c.relname),
	'indexes', (` + indexesSQL + ` AND NOT ic.relispartition),
	'checks', (` + checksSQL + ` AND coninhcount = 0),
	'foreignKeys', (` + foreignKeysSQL + ` AND k.conparentid = 0)
) ORDER BY position)
FROM unnest(tree.partitions) WITH ORDINALITY AS member (oid, position) JOIN pg_class c USING (oid)`

// The primary key that all leaves have, if they agree.
const leafKeySQL = `
SELECT CASE WHEN count(DISTINCT key) = 1 AND count(key) = count(*) THEN min(key)::json END
FROM (
	SELECT (
		SELECT json_agg(attname ORDER BY array_position(conkey, attnum))::text
		FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
		WHERE conrelid = leaf.oid AND contype = 'p')
	FROM pg_class leaf WHERE leaf.oid = ANY (tree.partitions) AND leaf.relkind <> 'p'
) AS leaves (key)`

const extrasSQL = `
SELECT json_agg(extra ORDER BY extra COLLATE "C") FROM (
	SELECT format('trigger %I', tgname) || CASE WHEN tgrelid <> c.oid THEN ' of partition ' || tgrelid::regclass ELSE '' END
	FROM pg_trigger
	WHERE tgrelid = ANY (c.oid || tree.partitions) AND NOT tgisinternal AND tgparentid = 0
		AND (SELECT pronamespace::regnamespace::text FROM pg_proc WHERE oid = tgfoid) <> 'tablerelay'
	UNION ALL
	SELECT format('policy %I', polname) FROM pg_policy WHERE polrelid = c.oid
	UNION ALL
	SELECT format('rule %I', rulename) FROM pg_rewrite WHERE ev_class = c.oid
	UNION ALL
	SELECT format('inheritance from %s', inhparent::regclass) FROM pg_inherits WHERE inhrelid = c.oid AND NOT c.relispartition
	UNION ALL
	SELECT format('check %I, which is not enforced', conname) FROM pg_constraint k
	WHERE conrelid = c.oid AND contype = 'c' AND NOT convalidated AND (to_jsonb(k) -> 'conenforced') = 'false'
	UNION ALL
	SELECT format('the large objects that column %I may refer to', attname) FROM pg_attribute
	WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND EXISTS (SELECT FROM pg_largeobject_metadata)
		AND (SELECT 'oid'::regtype IN (oid, typbasetype) FROM pg_type WHERE oid = atttypid)
) AS extras (extra)`

// The types of the columns, and what the table and its defaults, checks and indexes depend on. Objects below
// 16384 come with the server.
const needsSQL = `
SELECT json_agg(json_build_object('class', class::int8, 'oid', oid::int8) ORDER BY class, oid) FROM (
	SELECT 'pg_type'::regclass::oid, atttypid FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
	UNION
	SELECT refclassid, refobjid FROM (
		SELECT 'pg_class'::regclass::oid, c.oid
		UNION ALL SELECT 'pg_attrdef'::regclass, oid FROM pg_attrdef WHERE adrelid = c.oid
		UNION ALL SELECT 'pg_constraint'::regclass, oid FROM pg_constraint WHERE conrelid = c.oid AND contype <> 'f'
		UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid = c.oid AND indisvalid
	) AS part (class, oid), LATERAL (
		SELECT refclassid, refobjid FROM pg_depend
		WHERE classid = part.class AND objid = part.oid AND refobjid >= 16384
			AND refclassid NOT IN ('pg_class'::regclass, 'pg_namespace'::regclass, 'pg_constraint'::regclass)
		OFFSET 0) AS dependency
) AS need (class, oid)`
