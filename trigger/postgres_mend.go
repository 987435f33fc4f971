package trigger

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// firing is a mode of ALTER TABLE … ENABLE TRIGGER, with its code in pg_trigger.
type firing struct{ code, clause string }

var (
	onOrigin  = firing{"O", ""}
	onReplica = firing{"R", "REPLICA"}
	always    = firing{"A", "ALWAYS"}
)

type triggerPlan struct {
	purpose    string
	definition string
	firing     firing
}

const (
	everyRow    = `AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW`
	anyTruncate = `AFTER TRUNCATE ON {table} FOR EACH STATEMENT`
)

// postgresTriggers lists a table's triggers. Statement triggers are the cheaper on bulk writes, but miss the writes of
// a logical subscriber and those that come through another member of a partition or inheritance tree.
func postgresTriggers(byRow, keyed bool) []triggerPlan {
	plans := []triggerPlan{{"truncate", anyTruncate, always}}
	if keyed {
		// The pin never fires. It keeps the key's types as they are, and follows its columns through a rename.
		plans = append(plans, triggerPlan{"pin", `AFTER UPDATE OF {key} ON {table} FOR EACH ROW WHEN (false)`, onOrigin})
	}
	if byRow {
		return append(plans, triggerPlan{"row", everyRow, always})
	}
	return append(plans,
		triggerPlan{"row", everyRow, onReplica},
		triggerPlan{"insert", `AFTER INSERT ON {table} REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT`, onOrigin},
		triggerPlan{"delete", `AFTER DELETE ON {table} REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT`, onOrigin},
		triggerPlan{"update", `AFTER UPDATE ON {table} REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT`, onOrigin},
		// The guard never fires. PostgreSQL keeps a table with such a trigger from becoming a partition or a child.
		triggerPlan{"guard", `AFTER DELETE ON {table} REFERENCING OLD TABLE AS old_rows FOR EACH ROW WHEN (false)`, onOrigin},
	)
}

// postgresSurvey is what mending needs beyond a fingerprint.
type postgresSurvey struct {
	Used, Shared bool
	InTree       bool
	Pinned       engine.Key // the key under its present names; empty without the pin
	Body         string     // the trigger function's, as its SHA-256 in hex; empty if it lacks its test of names
	Owner        string     // the trigger function's
	// Unentitled is the owner of a partitioned table if it may not execute the function, and so add no partition.
	Unentitled string
}

const (
	// The planner is not shown how many names there are, so that one plan serves every call.
	postgresNamed = `
		SELECT (
			SELECT r.oid FROM pg_class r WHERE r.relname = (wanted ->> 'name')::name
			AND r.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = (wanted ->> 'schema')::name))
		FROM unnest(ARRAY(SELECT json_array_elements($1::text::json))) wanted OFFSET 0`

	postgresSurveyed = `json_build_object(
		'used', (SELECT true FROM {users} u WHERE u.lane = k.lane AND u.consumer = $2),
		'shared', (SELECT true FROM {users} u WHERE u.lane = k.lane AND u.consumer <> $2 LIMIT 1),
		'inTree', c.relkind = 'p' OR (SELECT true FROM pg_inherits i WHERE i.inhrelid = c.oid LIMIT 1)
			OR (SELECT true FROM pg_inherits i WHERE i.inhparent = c.oid LIMIT 1),
		'pinned', ARRAY(
			SELECT (SELECT a.attname FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum = pinned.attnum)
			FROM unnest((
				SELECT g.tgattr::smallint[] FROM pg_trigger g
				WHERE g.tgrelid = c.oid AND g.tgname = ('tablerelay_' || k.lane || '_pin')::name)) pinned(attnum)),
		'body', (
			SELECT encode(sha256(convert_to(f.prosrc, 'UTF8')), 'hex') FROM pg_proc test
			WHERE test.proname = ('named_' || k.lane)::name AND test.pronamespace = f.pronamespace LIMIT 1),
		'owner', pg_get_userbyid(f.proowner),
		'unentitled', CASE WHEN c.relkind = 'p' AND has_function_privilege(c.relowner, f.oid, 'EXECUTE') IS NOT TRUE
			THEN pg_get_userbyid(c.relowner) END)`
)

func tableNames(tables []*engine.Table) (string, error) {
	names := make([]engine.Name, len(tables))
	for i, t := range tables {
		names[i] = t.Name
	}
	list, err := json.Marshal(names)
	return string(list), err
}

func (postgres) survey(ctx context.Context, tx engine.Tx, l *Log, tables []*engine.Table) ([]site, error) {
	names, err := tableNames(tables)
	if err != nil {
		return nil, err
	}
	found, err := readPostgres(ctx, tx, postgresNamed, postgresSurveyed, names, l.Name)
	if err != nil {
		return nil, err
	}
	byName := make(map[engine.Name]*postgresTable, len(found))
	for _, t := range found {
		byName[t.Name] = t
	}
	sites := make([]site, len(tables))
	for i, described := range tables {
		t := byName[described.Name]
		if t == nil {
			return nil, tableError(described.Name, engine.ErrNotFound)
		}
		if sites[i], err = t.site(l, described); err != nil {
			return nil, tableError(described.Name, err)
		}
	}
	return sites, nil
}

func (t *postgresTable) column(name string) *columnMark {
	if i := slices.IndexFunc(t.Columns, func(c columnMark) bool { return c.Name == name }); i >= 0 {
		return &t.Columns[i]
	}
	return nil
}

func (t *postgresTable) site(l *Log, described *engine.Table) (site, error) {
	function := postgresFunction{buffer: l.Buffer, lane: t.Lane, table: t}
	for _, name := range described.Key {
		present, column := t.column(name), described.Column(name)
		if present == nil || column == nil {
			return site{}, fmt.Errorf("the key names %s, which is no column of the table", name)
		}
		function.key = append(function.key, keyColumn{name: name, number: present.ID, oid: present.Type, kind: column.Kind})
	}

	s := site{Captured: t.captured(), used: t.Survey.Used, shared: t.Survey.Shared, key: t.Survey.Pinned}
	if len(s.key) == 0 {
		s.key = t.Key
		s.keyLost = slices.ContainsFunc(t.Key, func(name string) bool { return t.column(name) == nil })
	}
	rebuild := t.Lane == 0 || t.fault() != "" || !slices.Equal(s.key, described.Key)
	unwatched := slices.ContainsFunc(t.Leaves, func(leaf leafMark) bool { return leaf.Truncate == "" })
	if rebuild || unwatched || t.Survey.Unentitled != "" || t.Survey.Body != fmt.Sprintf("%x", sha256.Sum256([]byte(function.body()))) {
		s.mend = func(ctx context.Context, tx engine.Tx) (int, error) { return t.mend(ctx, tx, function, rebuild) }
	}
	return s, nil
}

// mend touches a trigger that is in place only to rebuild, since every consumer takes that for a gap in the log.
func (t *postgresTable) mend(ctx context.Context, tx engine.Tx, function postgresFunction, rebuild bool) (int, error) {
	var unwatched []engine.Name
	for _, leaf := range t.Leaves {
		if leaf.Truncate == "" {
			unwatched = append(unwatched, leaf.Name)
		}
	}
	byRow, locked := t.ByRow, unwatched
	if rebuild {
		byRow, locked = t.Survey.InTree, t.tree()
	}
	plans := postgresTriggers(byRow, len(function.key) > 0)
	surplus := slices.DeleteFunc(slices.Clone(t.Triggers), func(g postgresTrigger) bool {
		return slices.ContainsFunc(plans, func(p triggerPlan) bool { return g.Name == triggerName(t.Lane, p.purpose) })
	})
	if len(locked) > 0 {
		mode := "SHARE ROW EXCLUSIVE"
		if rebuild && len(surplus) > 0 {
			mode = "ACCESS EXCLUSIVE"
		}
		if err := t.lock(ctx, tx, mode, locked); err != nil {
			return 0, err
		}
	}

	key := make([]string, len(function.key))
	for i, column := range function.key {
		key[i] = column.name
	}
	lane, err := t.record(ctx, tx, key, byRow)
	if err != nil {
		return 0, err
	}
	function.lane = lane
	var script strings.Builder
	script.WriteString(function.definition())
	if t.Survey.Owner != "" { // whose rights the call has
		fmt.Fprintf(&script, "ALTER FUNCTION %s OWNER TO %s;\n", nameTest(lane).SQL(), engine.Quote(t.Survey.Owner))
	}
	if t.Survey.Unentitled != "" {
		fmt.Fprintf(&script, "GRANT EXECUTE ON FUNCTION %s() TO %s;\n", functionName(lane).SQL(), engine.Quote(t.Survey.Unentitled))
	}
	if rebuild {
		for _, g := range surplus {
			fmt.Fprintf(&script, "DROP TRIGGER %s ON %s;\n", engine.Quote(g.Name), t.Name.SQL())
		}
		for _, plan := range plans {
			script.WriteString(plan.create(lane, t.Name, key))
		}
	}
	// Partitions inherit row triggers, but not this one.
	for _, leaf := range unwatched {
		script.WriteString(triggerPlan{"truncate", anyTruncate, always}.create(lane, leaf, key))
	}
	_, err = tx.Exec(ctx, script.String())
	return lane, err
}

// record stores how the table is captured, and returns its lane.
func (t *postgresTable) record(ctx context.Context, tx engine.Tx, key []string, byRow bool) (int, error) {
	statement := `UPDATE {captures} SET key = $2, by_row = $3 WHERE relation = $1::bigint::oid RETURNING lane`
	if t.Lane == 0 {
		statement = `INSERT INTO {captures} (format, relation, key, by_row) VALUES ({format}, $1::bigint::oid, $2, $3) RETURNING lane`
	}
	row, err := engine.QueryRow(ctx, tx, postgresSQL(statement), int64(t.OID), key, byRow)
	if err != nil {
		return 0, err
	}
	return int(row[0].Int()), nil
}

func (p triggerPlan) create(lane int, table engine.Name, key []string) string {
	statement := "CREATE OR REPLACE TRIGGER {name} " + p.definition + " EXECUTE FUNCTION {function}();\n"
	if p.firing != onOrigin {
		statement += "ALTER TABLE {table} ENABLE {firing} TRIGGER {name};\n"
	}
	return sqltext.Fill(statement, sqltext.Vars{
		"name": triggerName(lane, p.purpose), "table": table.SQL(), "key": sqltext.Idents(key),
		"function": functionName(lane).SQL(), "firing": p.firing.clause,
	})
}
