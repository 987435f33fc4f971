package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

func (s *sinkTx) Merge(ctx context.Context, t *engine.Table, change engine.Change) (int64, error) {
	d, err := s.open(ctx, t)
	if err != nil {
		return 0, err
	}
	if err := d.mayDelete(); err != nil {
		return 0, err
	}
	old, err := d.scope(ctx, change)
	if err != nil {
		return 0, err
	}
	if d.unenforced == nil && (d.plain() || len(old.conditions) == 0) {
		return d.load(ctx, t.Name.SQL(), change.Rows, d.deletes(old, "")...)
	}
	fresh := s.temporary()
	n, err := d.load(ctx, fresh, change.Rows, d.likeness(fresh, engine.Names(t.Written())))
	if err != nil {
		return 0, err
	}
	if n > inlineKeys && len(t.Key) > 0 {
		if err := d.sample(ctx, fresh); err != nil {
			return 0, err
		}
	}
	return n, d.replace(ctx, old, fresh)
}

// plain reports whether deleting a row and inserting it again is as good as an update. That is the fastest way, and
// lets rows swap unique values.
func (d *destination) plain() bool {
	return len(d.extras) == 0 && !d.referenced || len(d.table.Key) == 0
}

// likeness makes an empty temporary table with some of the table's columns.
func (d *destination) likeness(name string, columns []string) string {
	return fmt.Sprintf("CREATE TEMP TABLE %s ON COMMIT DROP AS SELECT %s FROM %s WITH NO DATA",
		name, sqltext.Idents(columns), d.only)
}

func (d *destination) deletes(set rowSet, suffix string) []string {
	var statements []string
	for _, condition := range set.conditions {
		using := ""
		if set.from != "" {
			using = " USING " + set.from
		}
		statements = append(statements, "DELETE FROM "+d.only+" t"+using+" WHERE "+condition+suffix)
	}
	return statements
}

func (d *destination) remove(ctx context.Context, set rowSet) (int64, error) {
	if err := d.mayDelete(); err != nil {
		return 0, err
	}
	return d.exec(ctx, d.deletes(set, "")...)
}

// replace puts the rows of the table fresh in the place of old.
func (d *destination) replace(ctx context.Context, old rowSet, fresh string) error {
	vars := sqltext.Vars{
		"table": d.table.Name.SQL(), "only": d.only, "fresh": fresh, "old": d.temporary(),
		"columns": sqltext.Idents(engine.Names(d.table.Written())), "n.columns": qualified("n", engine.Names(d.table.Written())),
	}
	var statements []string
	switch {
	case d.plain(), len(old.conditions) == 0:
		statements = append(d.deletes(old, ""), sqltext.Fill(insertFreshSQL, vars))
	case d.referenced:
		statements = d.updateInPlace(old, vars)
	default:
		statements = d.carryExtras(old, vars)
	}
	if _, err := d.exec(ctx, statements...); err != nil {
		return err
	}
	return d.enforce(ctx, fresh)
}

const insertFreshSQL = `INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {n.columns} FROM {fresh} n`

// Rows that are new get the defaults of the extra columns. The old rows may hold a key twice.
const carryExtrasSQL = `
INSERT INTO {table} ({columns}, {extras}) OVERRIDING SYSTEM VALUE
SELECT {n.columns}, {o.extras}
FROM {fresh} n JOIN (SELECT DISTINCT ON ({o.key}) * FROM {old} o) o ON {o.key} = {n.key};
` + insertFreshSQL + ` WHERE NOT EXISTS (SELECT FROM {old} o WHERE {o.key} = {n.key});
DROP TABLE {old}`

// carryExtras deletes and inserts too, but takes the values of the target's own columns along.
func (d *destination) carryExtras(old rowSet, vars sqltext.Vars) []string {
	kept := slices.Concat([]string(d.table.Key), d.extras)
	statements := []string{d.likeness(vars["old"], kept)}
	for _, remove := range d.deletes(old, " RETURNING "+qualified("t", kept)) {
		statements = append(statements, "WITH gone AS ("+remove+") INSERT INTO "+vars["old"]+" SELECT * FROM gone")
	}
	vars["extras"], vars["o.extras"] = sqltext.Idents(d.extras), qualified("o", d.extras)
	vars["o.key"], vars["n.key"] = d.keySpelling("o"), d.keySpelling("n")
	return append(statements, sqltext.Fill(carryExtrasSQL, vars))
}

const (
	findVanishedSQL = `
INSERT INTO {old} SELECT {t.key} FROM {only} t{from}
WHERE {condition} AND NOT EXISTS (SELECT FROM {fresh} n WHERE {t.spelling} = {n.spelling})`

	// A key that changed only its spelling is still the row that the children refer to.
	respellSQL = `UPDATE {only} t SET ({spelled}) = ROW({n.spelled}) FROM {old} o, {fresh} n WHERE {t=o} AND ({t.key}) = ({n.key})`

	insertMissingSQL = insertFreshSQL + ` WHERE NOT EXISTS (SELECT FROM {only} t WHERE {match}) AND {side}`
	updateChangedSQL = `
UPDATE {only} t SET ({settable}) = ROW({n.settable}) FROM {fresh} n
WHERE {match} AND ROW({t.settable})::text COLLATE "C" <> ROW({n.settable})::text COLLATE "C"`
)

// updateInPlace never removes a row that stays, for other rows refer to it. Those that vanish go at the commit, once
// their children have.
func (d *destination) updateInPlace(old rowSet, vars sqltext.Vars) []string {
	key := d.table.Key
	vars["t.key"], vars["n.key"], vars["from"] = qualified("t", key), qualified("n", key), ""
	vars["t.spelling"], vars["n.spelling"], vars["t=o"] = d.keySpelling("t"), d.keySpelling("n"), d.sameKey("t", "o", nil)
	if old.from != "" {
		vars["from"] = ", " + old.from
	}
	statements := []string{d.likeness(vars["old"], key)}
	add := func(sql string) { statements = append(statements, sqltext.Fill(sql, vars)) }
	for _, vars["condition"] = range old.conditions {
		add(findVanishedSQL)
	}
	if spelled := d.spelledKeys(); len(spelled) > 0 {
		vars["spelled"], vars["n.spelled"] = sqltext.Idents(spelled), qualified("n", spelled)
		add(respellSQL)
	}

	// An identity that is GENERATED ALWAYS cannot be updated. Matching on it turns a change into an error.
	var settable []string
	var fixed string
	for _, c := range d.table.Written() {
		switch {
		case slices.Contains(key, c.Name):
		case c.Identity == "ALWAYS":
			fixed += fmt.Sprintf(" AND t.%s = n.%[1]s", engine.Quote(c.Name))
		default:
			settable = append(settable, c.Name)
		}
	}
	vars["settable"], vars["t.settable"], vars["n.settable"] = sqltext.Idents(settable), qualified("t", settable), qualified("n", settable)
	write := func(match, side string) {
		vars["match"], vars["side"] = match+fixed, side
		add(insertMissingSQL) // first, since an updated row may refer to a new one of the same table
		if len(settable) > 0 {
			add(updateChangedSQL)
		}
	}
	whole := "ROW(" + vars["n.key"] + ") IS NOT NULL"
	write(d.sameKey("t", "n", nil), whole)
	vanished := rowSet{from: vars["old"] + " o", conditions: []string{vars["t=o"]}}
	if slices.ContainsFunc(d.table.KeyColumns(), func(c engine.Column) bool { return !c.NotNull }) {
		write(d.sameNullKey("t", "n"), "NOT "+whole)
		vanished.conditions = append(vanished.conditions, d.sameNullKey("t", "o"))
	}

	// A row that an earlier merge of this transaction left to be deleted may have come back.
	for _, earlier := range d.vanished[d.table.Name] {
		statements = append(statements, fmt.Sprintf("DELETE FROM %s o USING %s n WHERE %s = %s",
			earlier, vars["fresh"], d.keySpelling("o"), d.keySpelling("n")))
	}
	d.vanished[d.table.Name] = append(d.vanished[d.table.Name], vars["old"])
	d.atCommit = append(d.atCommit, d.deletes(vanished, "")...)
	return statements
}
