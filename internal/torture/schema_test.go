//go:build linux

package torture

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
)

// The bank. Money only moves between checking and savings, and each move adds a row to the journal that is never
// written again, so no later write can hide its loss.
const openingBalance = 1000

var bankTables = []string{"checking", "savings", "journal", "holders"}

func bankSQL(d dice, accounts int) string {
	var script strings.Builder
	for _, name := range bankTables[:2] {
		fmt.Fprintf(&script, `
			CREATE TABLE %[1]s (id bigint PRIMARY KEY, holder integer NOT NULL UNIQUE, balance bigint NOT NULL);
			WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %[2]d)
			INSERT INTO %[1]s SELECT i, i, %[3]d FROM n;`, name, accounts, openingBalance)
	}
	fmt.Fprintf(&script, `
		CREATE TABLE holders (holder integer PRIMARY KEY);
		INSERT INTO holders SELECT holder FROM savings;
		CREATE TABLE journal (id bigint PRIMARY KEY, holder integer NOT NULL %s, amount bigint NOT NULL);`,
		pick(d, "", "REFERENCES holders"))
	return script.String()
}

// keyKind is a type of key, with the values that a number stands for.
type keyKind struct {
	columns, types []string
	// values are SQL in which # is the number.
	values []string
}

var keyKinds = map[engine.Dialect][]keyKind{
	engine.Postgres: {
		{[]string{"k"}, []string{"bigint"}, []string{"#"}},
		{[]string{"k"}, []string{"text"}, []string{"'ké''y ' || #"}},
		{[]string{"k"}, []string{"uuid"}, []string{"md5('#')::uuid"}},
		{[]string{"k"}, []string{"numeric"}, []string{"#.0"}},
		{[]string{"k"}, []string{"timestamptz"}, []string{"timestamptz '2020-01-01 00:00+00' + # * interval '1.5 seconds'"}},
		{[]string{"k", "k2"}, []string{"integer", "text"}, []string{"# / 7", "'part ' || # % 7"}},
	},
	engine.SQLite: {
		{[]string{"k"}, []string{"INTEGER"}, []string{"#"}},
		{[]string{"k"}, []string{"TEXT"}, []string{"'ké''y ' || #"}},
		{[]string{"k"}, []string{"BLOB"}, []string{"CAST('#' AS BLOB)"}},
		{[]string{"k", "k2"}, []string{"INTEGER", "TEXT"}, []string{"# / 7", "'part ' || (# % 7)"}},
	},
}

func (k keyKind) list() string { return strings.Join(k.columns, ", ") }

func (k keyKind) of(n int) string {
	return strings.ReplaceAll(strings.Join(k.values, ", "), "#", strconv.Itoa(n))
}

// valueKind is a type of column, with awkward values in which # is a drawn number.
type valueKind struct {
	name   string
	values []string
}

var valueKinds = map[engine.Dialect][]valueKind{
	engine.Postgres: {
		{"bigint", []string{"#", "-#", "9223372036854775807"}},
		{"text", []string{"'#'", "''", `E'tab\t \\N "#" ☃\n'`, "(SELECT string_agg(md5(i::text), '') FROM generate_series(#, # + 99) i)"}},
		{"numeric", []string{"#.10", "#.1", "'NaN'", "123456789012345678901234567890.#"}},
		{"numeric(12,2)", []string{"#.25", "0", "-#.01"}},
		{"double precision", []string{"# / 7.0", "'NaN'", "'-Infinity'", "1e-300"}},
		{"boolean", []string{"true", "false"}},
		{"bytea", []string{`'\x00ff'`, "''", "sha256('#')"}},
		{"timestamptz", []string{"to_timestamp(#.25)", "'infinity'"}},
		{"date", []string{"date '2000-01-01' + #"}},
		{"jsonb", []string{`'{"a": [#, null]}'`, "'null'"}},
		{"integer[]", []string{"'{#,NULL}'", "'{}'"}},
	},
	engine.SQLite: {
		{"INTEGER", []string{"#", "-#", "9223372036854775807"}},
		{"TEXT", []string{"'#'", "''", `'tab' || char(9) || '\N "#" ☃'`, "hex(zeroblob(# % 3000))"}},
		{"REAL", []string{"# / 7.0", "1e-300", "#"}},
		{"BLOB", []string{"x'00ff'", "x''", "CAST('#' AS BLOB)"}},
	},
}

func (v valueKind) draw(d dice) string {
	if d.chance(15) {
		return "NULL"
	}
	return strings.ReplaceAll(pick(d, v.values...), "#", strconv.Itoa(d.IntN(1e6)))
}

// table is a drawn table. Beside its key it has r, by which writers pick rows; n, which rules use; code, which may be
// unique; and the values c0, c1 and so on.
type table struct {
	name    string
	dialect engine.Dialect
	rows    int
	key     keyKind
	values  []valueKind

	keyless, unique, partitioned, withoutRowID bool
}

func drawTable(d dice, dialect engine.Dialect, name string) *table {
	t := &table{name: name, dialect: dialect, rows: pick(d, 0, 20, 200, 200, 1500), key: pick(d, keyKinds[dialect]...)}
	for range d.between(1, 4) {
		t.values = append(t.values, pick(d, valueKinds[dialect]...))
	}
	t.keyless = d.chance(12)
	t.partitioned = dialect == engine.Postgres && d.chance(25)
	t.withoutRowID = dialect == engine.SQLite && !t.keyless && d.chance(30)
	t.unique = !t.partitioned && d.chance(70)
	return t
}

// number draws from so few that keys and codes often come back after they were deleted.
func (t *table) number(d dice) int { return d.IntN(t.rows*3/2 + 20) }

func (t *table) createSQL() string {
	var parts []string
	for i, column := range t.key.columns {
		parts = append(parts, column+" "+t.key.types[i]+" NOT NULL")
	}
	parts = append(parts, "r integer NOT NULL", "n integer NOT NULL", "code bigint")
	if t.unique {
		parts[len(parts)-1] += " UNIQUE"
	}
	for i, value := range t.values {
		parts = append(parts, fmt.Sprintf("c%d %s", i, value.name))
	}
	if !t.keyless {
		parts = append(parts, "PRIMARY KEY ("+t.key.list()+")")
	}
	sql := fmt.Sprintf("CREATE TABLE %s (%s)", t.name, strings.Join(parts, ", "))
	if t.withoutRowID {
		sql += " WITHOUT ROWID"
	}
	if t.partitioned {
		sql += " PARTITION BY HASH (k)"
		for i := range 2 {
			sql += fmt.Sprintf("; CREATE TABLE %[1]s_part%[2]d PARTITION OF %[1]s FOR VALUES WITH (MODULUS 2, REMAINDER %[2]d)", t.name, i)
		}
	}
	return sql
}

// into is what follows INSERT for count rows from a number on. Their codes are the numbers plus shift.
func (t *table) into(d dice, from, count, shift int) string {
	columns := t.key.list() + ", r, n, code"
	for i := range t.values {
		columns += fmt.Sprintf(", c%d", i)
	}
	rows := make([]string, count)
	for i := range rows {
		row := fmt.Sprintf("%s, %d, %d, %d", t.key.of(from+i), from+i, d.IntN(1000), from+i+shift)
		for _, value := range t.values {
			row += ", " + value.draw(d)
		}
		rows[i] = "(" + row + ")"
	}
	return fmt.Sprintf("INTO %s (%s) VALUES %s", t.name, columns, strings.Join(rows, ", "))
}

// some is a condition that picks a row, a few, or many.
func (t *table) some(d dice) string {
	from := t.number(d)
	return fmt.Sprintf("r BETWEEN %d AND %d", from, from+pick(d, 0, 0, 3, 10, t.rows/5))
}

// write draws one step of a transaction, and names its kind.
func (t *table) write(d dice) (kind string, statements []string) {
	a, b := t.number(d), t.number(d)
	swap := func(columns string, value func(int) string) (steps []string) {
		const aside = 1_000_000
		for _, move := range [][2]int{{a, aside + a}, {b, a}, {aside + a, b}} {
			steps = append(steps, fmt.Sprintf("UPDATE %[1]s SET %[2]s WHERE (%[3]s) = (%[4]s)",
				t.name, assign(columns, value(move[1])), columns, value(move[0])))
		}
		return steps
	}
	switch n := d.IntN(100); {
	case n < 25 && t.keyless:
		return "insert", []string{"INSERT " + t.into(d, a, d.between(1, 3), 0) + " ON CONFLICT DO NOTHING"}
	case n < 8 && t.dialect == engine.SQLite:
		return "replace", []string{"REPLACE " + t.into(d, a, d.between(1, 5), d.IntN(5))}
	case n < 25:
		return "insert", []string{"INSERT " + t.into(d, a, pick(d, 1, 5, 1+t.rows/5), 0) + " ON CONFLICT DO NOTHING"}
	case n < 55:
		i := d.IntN(len(t.values))
		return "update", []string{fmt.Sprintf("UPDATE %s SET n = n + 1, c%d = %s WHERE %s", t.name, i, t.values[i].draw(d), t.some(d))}
	case n < 65:
		return "delete", []string{fmt.Sprintf("DELETE FROM %s WHERE %s", t.name, t.some(d))}
	case n < 70 && t.key.types[0] == "numeric":
		return "key respelt", []string{fmt.Sprintf("UPDATE %s SET k = round(k, %d) WHERE %s", t.name, d.IntN(3), t.some(d))}
	case n < 80:
		return "key change", []string{fmt.Sprintf("UPDATE %s SET %s WHERE r = %d", t.name, assign(t.key.list(), t.key.of(b)), a)}
	case n < 88:
		return "key swap", swap(t.key.list(), t.key.of)
	default:
		return "unique swap", swap("code", strconv.Itoa)
	}
}

func assign(columns, values string) string {
	if strings.Contains(columns, ",") {
		return "(" + columns + ") = (" + values + ")"
	}
	return columns + " = " + values
}
