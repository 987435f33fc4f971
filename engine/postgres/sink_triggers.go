package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// firingSQL names the user's triggers and rules that fire while we write to the tables in tree.oids.
const firingSQL = `
SELECT format('trigger %I', g.tgname) FROM pg_trigger g JOIN pg_proc f ON f.oid = g.tgfoid
WHERE g.tgrelid = ANY (tree.oids) AND NOT g.tgisinternal AND g.tgenabled IN ('A', {firing})
	AND g.tgtype & 28 <> 0 AND f.pronamespace IS DISTINCT FROM to_regnamespace('tablerelay')
UNION
SELECT format('rule %I', r.rulename) FROM pg_rewrite r WHERE r.ev_class = c.oid AND r.ev_enabled IN ('A', {firing})`

// A deferrable unique or exclusion constraint is enforced by a trigger, which is switched off with all the others.
const unenforcedSQL = `
SELECT tgconstraint FROM pg_trigger
WHERE tgrelid = ANY (tree.oids) AND tgfoid = 'pg_catalog.unique_key_recheck'::regproc AND tgenabled NOT IN ('A', {firing})`

const treeSQL = `
pg_class c, LATERAL (SELECT ARRAY(SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid)) AS oids) tree`

const triggersSQL = `
SELECT name FROM ` + treeSQL + `, LATERAL (` + firingSQL + `) firing (name) WHERE c.oid = {oid};
SELECT k.conname, k.conrelid::regclass, coalesce(pg_get_expr(i.indpred, i.indrelid), 'TRUE'), parts.list, parts.clash
FROM ` + treeSQL + `, pg_constraint k JOIN pg_index i ON i.indexrelid = k.conindid, LATERAL (
	SELECT string_agg(format('%s AS k%s', pg_get_indexdef(i.indexrelid, p, false), p), ', ' ORDER BY p),
		string_agg(format('(a.k%1$s OPERATOR(%2$s.%3$s) b.k%1$s OR %4$L AND a.k%1$s IS NULL AND b.k%1$s IS NULL)',
			p, o.oprnamespace::regnamespace, o.oprname, coalesce(to_jsonb(i) ->> 'indnullsnotdistinct', 'false')), ' AND ')
	FROM generate_series(1, i.indnkeyatts) p JOIN pg_operator o ON o.oid = coalesce(k.conexclop[p], (
		SELECT amopopr FROM pg_opclass l JOIN pg_amop ON amopfamily = opcfamily
		WHERE l.oid = i.indclass[p - 1] AND amoplefttype = opcintype AND amoprighttype = opcintype AND amopstrategy = 3))
) parts (list, clash)
WHERE c.oid = {oid} AND k.oid = ANY (ARRAY(` + unenforcedSQL + `))`

// constraint is a unique or exclusion constraint of a table or leaf, as pieces of clashSQL.
type constraint struct{ name, leaf, predicate, parts, clash string }

// firing is the state in which a trigger fires for us, besides "always".
func (s *sinkTx) firing() string {
	if s.replica {
		return "'R'"
	}
	return "'O'"
}

func (s *sinkTx) refuseFiring(obstacles []string) error {
	advice := "drop or disable that, or " + s.replicaAdvice()
	if s.replica {
		advice = "it is set to fire for replicas too; make it an ordinary one with ALTER TABLE … ENABLE"
	}
	return fmt.Errorf("%s; %s", strings.Join(obstacles, "; "), advice)
}

// lookAtTriggers is repeated for every write, since the user may add a trigger at any time.
func (d *destination) lookAtTriggers(ctx context.Context) error {
	answers, err := d.run(ctx, sqltext.Fill(triggersSQL, sqltext.Vars{"oid": regclassSQL(d.table.Name), "firing": d.firing()}))
	if err != nil {
		return err
	}
	var obstacles []string
	for _, row := range answers[0].rows {
		obstacles = append(obstacles, "its "+row[0]+" would fire")
	}
	if obstacles != nil {
		return fmt.Errorf("target table %s: %w", d.table.Name, d.refuseFiring(obstacles))
	}
	for _, row := range answers[1].rows {
		d.unenforced = append(d.unenforced, constraint{row[0], row[1], row[2], row[3], row[4]})
	}
	return nil
}

const clashSQL = `
SELECT a.key
FROM (SELECT ctid AS place, {key} AS key, {parts} FROM ONLY {leaf} WHERE ({predicate}) AND {written}) a
JOIN (SELECT ctid AS place, {parts} FROM ONLY {leaf} WHERE {predicate}) b ON {clash} AND a.place <> b.place
LIMIT 1`

// enforce does the work of the constraints whose triggers are off, for the rows that came from the table fresh.
func (d *destination) enforce(ctx context.Context, fresh string) error {
	key := sqltext.Idents(d.table.Key)
	vars := sqltext.Vars{"key": "concat_ws(', ', NULL" + clause(",", key) + ")", "written": "TRUE"}
	unfindable := func(c engine.Column) bool { return !c.NotNull || c.Generated != "" }
	if key != "" && !slices.ContainsFunc(d.table.KeyColumns(), unfindable) {
		vars["written"] = "(" + key + ") IN (SELECT " + key + " FROM " + fresh + ")"
	}
	for _, c := range d.unenforced {
		vars["leaf"], vars["predicate"], vars["parts"], vars["clash"] = c.leaf, c.predicate, c.parts, c.clash
		clashes, err := d.query(ctx, sqltext.Fill(clashSQL, vars))
		if err != nil {
			return err
		}
		if len(clashes) > 0 {
			row := &engine.RowError{Err: errors.New("it conflicts with another row under the target's constraint " + c.name)}
			if key != "" {
				row.Key = pairKey(strings.Join(d.table.Key, ", "), clashes[0][0])
			}
			return row
		}
	}
	return nil
}
