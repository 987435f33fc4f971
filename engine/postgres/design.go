package postgres

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// longestName is the length in bytes at which the server cuts a name.
const longestName = 63

// omissions lists what a table's copy goes without.
type omissions []string

func (o *omissions) add(t *engine.Table, format string, args ...any) {
	*o = append(*o, t.Name.String()+": "+fmt.Sprintf(format, args...))
}

func copyDesign(t *engine.Table) *engine.Table {
	d := *t
	d.Columns, d.Indexes, d.Sequences = slices.Clone(t.Columns), slices.Clone(t.Indexes), slices.Clone(t.Sequences)
	return &d
}

// Design implements engine.Designer.
func (e *Engine) Design(t *engine.Table) (*engine.Table, []string, error) {
	for _, name := range t.Key {
		if t.Column(name) == nil {
			return nil, nil, fmt.Errorf("design %s: its key names %s, which is not among its columns", t.Name, name)
		}
	}
	d := copyDesign(t)
	d.Dialect, d.RowID, d.WithoutRowID, d.Strict, d.Extras = engine.Postgres, "", false, false, nil
	var omitted omissions
	for _, extra := range t.Extras {
		omitted.add(t, "%s", extra)
	}
	for i := range d.Columns {
		c := &d.Columns[i]
		c.Expression = ""
		if t.Dialect != engine.Postgres {
			translateColumn(t, c, &omitted)
		} else if c.TargetType != "" {
			setType(c, c.TargetType)
		}
	}
	if t.Dialect != engine.Postgres {
		translateConstraints(t, d, &omitted)
	}
	d.Sequences = slices.DeleteFunc(d.Sequences, func(s engine.Sequence) bool { return d.Column(s.Column) == nil })
	putKeyFirst(d)
	return d, omitted, nil
}

func putKeyFirst(d *engine.Table) {
	if len(d.Key) == 0 {
		return
	}
	key := engine.Index{Name: d.Name.Name + "_key", Unique: true}
	for _, name := range d.Key {
		key.Parts = append(key.Parts, engine.IndexPart{Column: name})
	}
	onKey := func(x engine.Index) bool {
		columns := x.Columns()
		if d.PartitionBy != "" { // the columns of the partition key may follow
			columns = columns[:min(len(columns), len(d.Key))]
		}
		return x.Unique && x.Where == "" && slices.Equal(columns, []string(d.Key))
	}
	i := slices.IndexFunc(d.Indexes, func(x engine.Index) bool { return x.Primary && onKey(x) })
	if i < 0 {
		i = slices.IndexFunc(d.Indexes, onKey)
	}
	if i >= 0 {
		key = d.Indexes[i]
		d.Indexes = slices.Delete(d.Indexes, i, i+1)
	}
	d.Indexes = slices.Insert(d.Indexes, 0, key)
}

// proposeType is the type that a SQLite column's declaration suggests. Its values have the last word, in Widen.
func proposeType(c engine.Column) string {
	switch name, _ := splitType(c.Type); {
	case name == "json" || name == "jsonb":
		return "json" // jsonb would not keep the text
	case c.Kind == engine.KindDecimal && 0 < c.Precision && c.Precision <= 1000 && 0 <= c.Scale && c.Scale <= c.Precision:
		return fmt.Sprintf("numeric(%d,%d)", c.Precision, c.Scale)
	}
	switch c.Kind {
	case engine.KindFloat:
		return "double precision"
	case engine.KindDecimal:
		return "numeric"
	case engine.KindBytes:
		return "bytea"
	case engine.KindBoolean, engine.KindText, engine.KindDate, engine.KindTime, engine.KindTimestamp,
		engine.KindTimestampTZ, engine.KindUUID:
		return string(c.Kind)
	default:
		return "bigint"
	}
}

func translateColumn(t *engine.Table, c *engine.Column, omitted *omissions) {
	from := *c
	*c = engine.Column{Name: from.Name, ID: from.ID, NotNull: from.NotNull, TargetType: from.TargetType}
	if c.TargetType != "" {
		setType(c, c.TargetType)
	} else {
		setType(c, proposeType(from))
	}
	if !plainCollation(from.Collation) {
		omitted.add(t, "collation %s of column %s", from.Collation, c.Name)
	}
	if from.Generated != "" {
		omitted.add(t, "expression of generated column %s", c.Name)
	}
	if t.RowID == c.Name && c.Kind == engine.KindInteger {
		c.Identity, c.NotNull = "BY DEFAULT", true
		return
	}
	if from.Default == "" || strings.EqualFold(from.Default, "NULL") {
		return
	}
	if c.Default = translateDefault(*c, from.Default); c.Default == "" {
		omitted.add(t, "default %s of column %s", from.Default, c.Name)
	}
}

func plainCollation(quoted string) bool {
	return quoted == "" || strings.EqualFold(strings.Trim(quoted, `"`), "BINARY")
}

// translateDefault returns the counterpart of a SQLite default, or nothing.
func translateDefault(c engine.Column, sql string) string {
	const nowInUTC = "date_trunc('second', now() AT TIME ZONE 'UTC')"
	switch upper := strings.ToUpper(sql); {
	case upper == "CURRENT_TIMESTAMP" && c.Kind == engine.KindTimestamp:
		return nowInUTC
	case upper == "CURRENT_TIMESTAMP" && c.Kind == engine.KindText:
		return "to_char(" + nowInUTC + ", 'YYYY-MM-DD HH24:MI:SS')"
	case upper == "CURRENT_DATE" && c.Kind == engine.KindDate:
		return nowInUTC + "::date"
	case upper == "CURRENT_TIME" && c.Kind == engine.KindTime:
		return nowInUTC + "::time"
	}
	v, ok := parseSQLiteLiteral(sql)
	if !ok {
		return ""
	}
	fit := &codec{shape: parseShape(c.Type), column: c}
	if _, ok := fit.encode(nil, v); !ok {
		return ""
	}
	return sqltext.PostgresString(string(fit.input(v)))
}

func parseSQLiteLiteral(sql string) (engine.Value, bool) {
	sql = strings.TrimSpace(sql)
	if strings.HasPrefix(sql, "(") && strings.HasSuffix(sql, ")") {
		sql = strings.TrimSpace(sql[1 : len(sql)-1])
	}
	if n, err := strconv.ParseInt(sql, 10, 64); err == nil {
		return engine.IntValue(n), true
	}
	if f, err := strconv.ParseFloat(sql, 64); err == nil && !strings.ContainsAny(sql, "xXnN_") && !math.IsInf(f, 0) {
		return engine.FloatValue(f), true
	}
	if strings.EqualFold(sql, "TRUE") {
		return engine.IntValue(1), true
	}
	if strings.EqualFold(sql, "FALSE") {
		return engine.IntValue(0), true
	}
	if len(sql) < 2 {
		return engine.Value{}, false
	}
	if quoted, blob := strings.CutPrefix(strings.ToLower(sql), "x'"); blob && strings.HasSuffix(quoted, "'") {
		var v engine.Value
		err := v.UnmarshalText([]byte("blob:" + quoted[:len(quoted)-1]))
		return v, err == nil
	}
	text := strings.ReplaceAll(sql[1:len(sql)-1], "''", "'")
	return engine.TextValue(text), sqltext.SQLiteString(text) == sql
}

func translateConstraints(t, d *engine.Table, omitted *omissions) {
	for _, check := range t.Checks {
		omitted.add(t, "check (%s)", check.Expression)
	}
	d.Checks, d.Indexes, d.Sequences = nil, nil, nil
	for _, index := range t.Indexes {
		if translated, ok := translateIndex(d, index); ok {
			d.Indexes = append(d.Indexes, translated)
		} else {
			omitted.add(t, "index %s", index.Name)
		}
	}
	for _, c := range d.Columns {
		if c.Identity == "" {
			continue
		}
		counter := engine.Sequence{Column: c.Name, Owned: true}
		if i := slices.IndexFunc(t.Sequences, func(s engine.Sequence) bool { return s.Column == c.Name }); i >= 0 {
			counter.Last = t.Sequences[i].Last
		}
		d.Sequences = append(d.Sequences, counter)
	}
}

func translateIndex(d *engine.Table, from engine.Index) (engine.Index, bool) {
	index := engine.Index{Name: from.Name, Primary: from.Primary, Unique: from.Unique, Constraint: from.Constraint || from.Primary}
	if strings.HasPrefix(index.Name, "sqlite_") {
		index.Name = ""
	}
	if from.Where != "" || from.Columns() == nil {
		return index, false
	}
	for _, part := range from.Parts {
		c := d.Column(part.Column)
		if c == nil || parseShape(c.Type).oid == pgtype.JSONOID && !from.Unique || !plainCollation(part.Collation) && !from.Primary {
			return index, false
		}
		index.Parts = append(index.Parts, engine.IndexPart{Column: c.Name, Descending: part.Descending && !index.Constraint})
	}
	for _, part := range index.Parts {
		c := d.Column(part.Column)
		// SQLite lets NULL into a primary key. One that is met is a misfit, which Widen answers.
		c.NotNull = c.NotNull || index.Primary
		if c.Type == "json" && c.TargetType == "" { // it has no order
			setType(c, "text")
		}
	}
	return index, true
}
