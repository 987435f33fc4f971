package compression

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// In these statements a row is "marked" if it has the fixed audit values, and its dimensions, key figures and
// timestamp go by the names d0…, k0… and stamp.
const (
	// Sums are made only from what DELETE returns, so they are right whatever writers do meanwhile. A marked row
	// that is alone in its group stays, which is why a second run changes nothing.
	postgresFold = `
WITH raw AS (
  DELETE FROM {rows} t WHERE {slice} AND {old} AND NOT {marked} {unlocked} RETURNING {parts} {whole row}
), sums AS (
  SELECT {d}, {sums}, max(stamp) AS stamp, count(*) AS n FROM raw GROUP BY {d}
), nearby AS (
  SELECT t.tableoid AS rel, t.ctid AS tid, {parts} FROM {rows} t
  WHERE {any marked} AND {slice} AND {marked} AND {old} {skip locked}
), marked AS (
  SELECT * FROM nearby {elsewhere}
), judged AS (
  SELECT rel, tid, {d}, void OR count(*) OVER (PARTITION BY {d}) > 1 AS due
  FROM (SELECT rel, tid, {d}, {void} AS void FROM marked
        UNION ALL SELECT NULL, NULL, {d}, false FROM sums WHERE EXISTS (SELECT FROM marked)) members
), due AS (
  SELECT rel, tid FROM judged WHERE due AND tid IS NOT NULL
), earlier AS (
  DELETE FROM {rows} t
  WHERE t.ctid = ANY (ARRAY(SELECT tid FROM due)) AND (t.tableoid, t.ctid) IN (SELECT rel, tid FROM due) AND {old}
  RETURNING {parts} {whole row}
), groups AS (
  SELECT * FROM sums WHERE NOT EXISTS (SELECT FROM earlier)
  UNION ALL
  SELECT {d}, {sums}, max(stamp), sum(n)::bigint
  FROM (SELECT {d}, {k}, stamp, n FROM sums UNION ALL SELECT {d}, {k}, stamp, 1 FROM earlier) members
  WHERE EXISTS (SELECT FROM earlier) GROUP BY {d}
), stored AS (
  INSERT INTO {table} AS t ({inserted}) OVERRIDING SYSTEM VALUE SELECT {folded values} FROM groups WHERE NOT {void}
  RETURNING t.tableoid AS rel, t.ctid AS tid, {marked} AND {old} AS sound, {parts} {whole row}
) {save} {remember}
SELECT (SELECT coalesce(sum(n), 0)::bigint FROM groups), (SELECT count(*) FROM stored), (
  SELECT ROW({d})::text || ', whose sums are ' || ROW({k})::text FROM (
    SELECT {d}, {k} FROM groups WHERE NOT {void} EXCEPT ALL SELECT {d}, {k} FROM stored WHERE sound) lost LIMIT 1)`

	postgresUnlocked = `
AND (t.tableoid, t.ctid) IN (
  SELECT t.tableoid, t.ctid FROM {rows} t WHERE {slice} AND {old} AND NOT {marked} FOR UPDATE SKIP LOCKED)`

	// OFFSET 0 keeps these as look-ups, where a join could become a scan.
	postgresElsewhere = `
UNION
SELECT found.*
FROM (SELECT {hash of d} AS hash FROM sums UNION SELECT {hash of d} FROM nearby) wanted,
  LATERAL (SELECT rel, tid FROM {directory} WHERE hash = wanted.hash OFFSET 0) entry,
  LATERAL (SELECT t.tableoid, t.ctid, {parts} FROM {rows} t
           WHERE t.ctid = entry.tid AND t.tableoid = entry.rel AND {marked} AND {old} OFFSET 0 {skip locked}) found`

	postgresRemember = `
, remembered AS (
  INSERT INTO {directory}
  SELECT DISTINCT ON (1) {hash of d}, rel, tid
  FROM (SELECT {d}, rel, tid FROM stored UNION ALL SELECT {d}, rel, tid FROM judged WHERE NOT due AND tid IS NOT NULL) s
  ON CONFLICT (hash) DO UPDATE SET rel = excluded.rel, tid = excluded.tid
)`

	postgresSave = `
, saved AS (
  INSERT INTO {backup} SELECT {number}, {w} FROM raw UNION ALL SELECT {number}, {w} FROM earlier
), noted AS (
  INSERT INTO {folded} SELECT {number}, {w} FROM stored
)`

	// Casting finds the sums that their columns cannot hold.
	postgresPredict = `
SET LOCAL work_mem = '256MB'; SET LOCAL jit = off;
SELECT coalesce(sum(n), 0)::bigint, count(*) FILTER (WHERE NOT {void}), min(ROW({d})::text) FILTER (WHERE NOT ({fits}))
FROM (SELECT {d}, {sums}, count(*) AS n, bool_and(marked) AS marked
      FROM (SELECT {parts}, {marked} AS marked FROM {rows} t WHERE {old}) members GROUP BY {d}) groups
WHERE n > 1 OR NOT marked OR {void}`

	postgresList = `
INSERT INTO {journal} SELECT {number}, {t.written} FROM {rows} t WHERE {slice} AND {old} AND NOT {marked}`

	postgresPost = `
WITH stored AS (
  INSERT INTO {table} AS t ({inserted}) OVERRIDING SYSTEM VALUE
  SELECT {values} FROM {journal} t WHERE tablerelay_slice = {number}
  RETURNING {t.kept}, {old} AS tablerelay_old
)
SELECT (SELECT count(*) FROM stored), NOT EXISTS (
  SELECT {kept values} FROM {journal} t WHERE tablerelay_slice = {number}
  EXCEPT ALL SELECT {t.kept} FROM stored t WHERE tablerelay_old)`
)

// postgresFolder folds each slice in one statement, in the server.
type postgresFolder struct {
	*layout
	vars   sqltext.Vars
	census census

	// These start as in the config, and change when a slice gives way.
	sliceRows int
	period    string
	shrunk    bool
}

func newPostgresFolder(ctx context.Context, l *layout, cutoff time.Time) (*postgresFolder, error) {
	f := &postgresFolder{layout: l, vars: postgresVars(l.table), sliceRows: l.SliceRows, period: l.Period}
	limit, err := f.limit(cutoff)
	if err != nil {
		return nil, err
	}
	if err := f.nameParts(); err != nil {
		return nil, err
	}
	f.vars["old"] = of("t", l.Timestamp) + " < " + limit
	f.vars["marked"] = "(true" + sqltext.Join(l.auditColumns(), "", f.andFixed) + ")"
	f.vars["directory"] = directory(l.table).SQL()
	f.vars["inserted"] = sqltext.Idents(l.inserted())
	f.vars["bytes"] = sqltext.Join(l.table.Columns, " + ", func(c engine.Column) string {
		return "coalesce(pg_column_size(" + of("t", c.Name) + "), 0)::bigint"
	})
	stamp, fixed := l.fixed[l.Timestamp]
	if !fixed {
		return f, nil
	}
	return f, transact(ctx, l.db, engine.Read, func(tx engine.Tx) error {
		row, err := engine.QueryRow(ctx, tx, fmt.Sprintf("SELECT CAST(%s AS %s) < %s",
			postgresLiteral(stamp), l.table.Column(l.Timestamp).Type, limit))
		if err == nil && !row[0].Bool() {
			return l.errFixedTimestamp(cutoff)
		}
		return err
	})
}

// limit is the cut-off as a value of the timestamp column's kind.
func (f *postgresFolder) limit(cutoff time.Time) (string, error) {
	const wallClock = "2006-01-02 15:04:05.999999"
	switch column := f.table.Column(f.Timestamp); column.Kind {
	case engine.KindTimestampTZ:
		return "timestamptz '" + cutoff.UTC().Format(wallClock) + "+00'", nil
	case engine.KindTimestamp:
		return "timestamp '" + cutoff.In(f.Location).Format(wallClock) + "'", nil
	case engine.KindDate:
		return "date '" + cutoff.In(f.Location).Format(time.DateOnly) + "'", nil
	case engine.KindInteger, engine.KindDecimal, engine.KindFloat:
		if f.TimeUnit == 0 {
			return "", fmt.Errorf("column %q: %w", column.Name, errNoTimeUnit)
		}
		units := big.NewRat(cutoff.UnixMicro(), int64(f.TimeUnit))
		units.Mul(units, big.NewRat(int64(time.Microsecond), 1))
		digits, _ := units.FloatPrec()
		return units.FloatString(digits), nil
	default:
		return "", fmt.Errorf("Config.Timestamp: column %q is of type %s, not a timestamp, a date or a number",
			column.Name, column.Type)
	}
}

// andFixed is the test that a column has its fixed value. It is never NULL.
func (f *postgresFolder) andFixed(name string) string {
	column, value := f.table.Column(name), f.fixed[name]
	if value.IsNull() {
		return " AND " + of("t", name) + " IS NULL"
	}
	asText := ""
	if column.Kind == engine.KindOther {
		asText = "::text" // json has no equality
	}
	return fmt.Sprintf(" AND %s%s IS NOT DISTINCT FROM CAST(%s AS %s)%[2]s",
		of("t", name), asText, postgresLiteral(value), column.Type)
}

// nameParts sets the placeholders that speak of d0…, k0… and stamp.
func (f *postgresFolder) nameParts() error {
	var parts, d, k, sums, zero, fits []string
	values := map[string]string{f.Timestamp: "stamp"}
	for i, name := range f.Dimensions {
		values[name] = fmt.Sprint("d", i)
		d, parts = append(d, values[name]), append(parts, of("t", name)+" AS "+values[name])
	}
	for i, name := range f.KeyFigures {
		column, alias := f.table.Column(name), fmt.Sprint("k", i)
		cast, ok := exactCast(column)
		if !ok {
			return fmt.Errorf("Config.KeyFigures: column %q is of type %s, which is not a number", name, column.Type)
		}
		values[name] = alias
		k, parts = append(k, alias), append(parts, of("t", name)+cast+" AS "+alias)
		sums = append(sums, fmt.Sprintf("sum(%s) AS %[1]s", alias))
		zero = append(zero, fmt.Sprintf("coalesce(%s, 0) = 0", alias))
		fits = append(fits, fmt.Sprintf("CAST(%s AS %s)%s IS NOT DISTINCT FROM %[1]s", alias, column.Type, cast))
	}
	for name, value := range f.fixed {
		values[name] = postgresLiteral(value)
	}
	f.vars["parts"] = strings.Join(parts, ", ") + ", " + of("t", f.Timestamp) + " AS stamp"
	f.vars["d"], f.vars["k"], f.vars["sums"] = strings.Join(d, ", "), strings.Join(k, ", "), strings.Join(sums, ", ")
	f.vars["fits"] = strings.Join(fits, " AND ")
	f.vars["void"] = fmt.Sprintf("(%t AND %s)", !f.KeepZeros, strings.Join(zero, " AND "))
	f.vars["folded values"] = sqltext.Join(f.inserted(), ", ", func(name string) string { return values[name] })
	return nil
}

// exactCast turns a key figure into a type that sums exactly. A float counts as the decimal that it prints as.
func exactCast(c *engine.Column) (cast string, ok bool) {
	switch {
	case c.Kind == engine.KindInteger, c.Kind == engine.KindDecimal:
		return "", true
	case c.Kind == engine.KindFloat:
		return "::text::numeric", true
	case c.Type == "money":
		return "::numeric", true
	}
	return "", false
}

func (f *postgresFolder) fold(ctx context.Context, tx engine.Tx, run *record, slice string, wary bool) (change, error) {
	vars := run.vars(engine.Postgres, run.Slices+1)
	vars["slice"] = slice
	var whole, w []string
	for i, column := range f.table.Written() {
		w = append(w, fmt.Sprint("w", i))
		whole = append(whole, ", "+of("t", column.Name)+" AS "+w[i])
	}
	vars["w"] = strings.Join(w, ", ")
	include := func(name string, wanted bool, clause string) {
		if vars[name] = ""; wanted {
			vars[name] = clause
		}
	}
	include("whole row", !f.NoBackup, strings.Join(whole, ""))
	include("save", !f.NoBackup, fill(postgresSave, f.vars, vars))
	include("skip locked", wary, "FOR UPDATE SKIP LOCKED")
	include("unlocked", wary, fill(postgresUnlocked, f.vars, vars))
	include("elsewhere", f.spans(), fill(postgresElsewhere, f.vars, vars))
	include("remember", f.spans(), fill(postgresRemember, f.vars, vars))

	return watch(ctx, tx, f.table, f.triggers, func() (change, error) {
		row, err := engine.QueryRow(ctx, tx, postgresNoLoops+";"+fill(postgresFold, f.vars, vars))
		if errors.Is(err, errGaveWay) && f.shrink() {
			return change{}, errStaleSlices
		}
		if err != nil {
			return change{}, err
		}
		if !row[2].IsNull() {
			return change{}, errNotStored(row[2].String())
		}
		return change{removed: row[0].Int(), added: row[1].Int()}, nil
	})
}

func errNotStored(group string) error {
	return fmt.Errorf("%w: the table does not store the folded row of group %s as it is given: a column's type "+
		"rounds it, or a trigger or a generated column alters it", ErrInexact, group)
}

func (f *postgresFolder) predict(ctx context.Context) (predicted change, err error) {
	err = f.scan(ctx, func(tx engine.Tx) error {
		row, err := engine.QueryRow(ctx, tx, fill(postgresPredict, f.vars))
		if err != nil {
			return err
		}
		if !row[2].IsNull() {
			return errNotStored(row[2].String())
		}
		predicted = change{removed: row[0].Int(), added: row[1].Int()}
		return nil
	})
	return predicted, err
}

func (f *postgresFolder) list(ctx context.Context, tx engine.Tx, run *record, slice string) (int64, error) {
	return tx.Exec(ctx, fill(postgresList, f.vars, run.vars(engine.Postgres, run.Pages+1), sqltext.Vars{"slice": slice}))
}

func (f *postgresFolder) post(ctx context.Context, tx engine.Tx, run *record, page int, reversed bool) error {
	value := func(name string) string {
		if fixed, ok := f.fixed[name]; ok && !reversed {
			return postgresLiteral(fixed)
		}
		if reversed && f.isKeyFigure(name) {
			return of("t", name) + " * -1" // money has no unary minus
		}
		return of("t", name)
	}
	kept := slices.DeleteFunc(f.inserted(), func(name string) bool {
		return !f.isKeyFigure(name) && !slices.Contains(f.Dimensions, name)
	})
	vars := run.vars(engine.Postgres, page)
	vars["values"] = sqltext.Join(f.inserted(), ", ", value)
	vars["t.kept"], vars["kept values"] = of("t", kept...), sqltext.Join(kept, ", ", value)
	_, err := watch(ctx, tx, f.table, f.triggers, func() (change, error) {
		row, err := engine.QueryRow(ctx, tx, fill(postgresPost, f.vars, vars))
		if err != nil {
			return change{}, err
		}
		if !row[1].Bool() {
			return change{}, errPostingAltered
		}
		return change{added: row[0].Int()}, nil
	})
	return err
}
