package sqlite

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Design translates a table to SQLite. One that is SQLite's already stays as it is.
func (*Engine) Design(t *engine.Table) (design *engine.Table, omitted []string, err error) {
	if err := checkNames(t); err != nil {
		return nil, nil, err
	}
	d := designer{from: t, to: &engine.Table{
		Name: t.Name, Dialect: engine.SQLite, Key: slices.Clone(t.Key), Share: t.Share,
	}}
	for _, column := range t.Columns {
		d.addColumn(column)
	}
	for _, index := range t.Indexes {
		d.addIndex(index)
	}
	d.putKeyFirst()
	d.chooseRowID()
	d.addConstraints()
	for _, extra := range t.Extras {
		d.omit("%s", extra)
	}
	if t.PartitionBy != "" {
		d.omit("partitioning by %s", t.PartitionBy)
	}
	return d.to, d.omitted, nil
}

func checkNames(t *engine.Table) error {
	if isReserved(t.Name.Name) {
		return fmt.Errorf("SQLite keeps the name %s for itself: rename the table", t.Name)
	}
	if len(t.Written()) == 0 {
		return fmt.Errorf("%s has no stored column, and a SQLite table needs one", t.Name)
	}
	seen := map[string]string{}
	for _, column := range t.Columns {
		if other, ok := seen[fold(column.Name)]; ok {
			return fmt.Errorf("SQLite takes the columns %s and %s of %s for one: rename one", other, column.Name, t.Name)
		}
		seen[fold(column.Name)] = column.Name
	}
	for _, name := range t.Key {
		if t.Column(name) == nil {
			return fmt.Errorf("the key of %s names %s, which is not one of its columns", t.Name, name)
		}
	}
	return nil
}

type designer struct {
	from, to *engine.Table
	omitted  []string
}

func (d *designer) native() bool { return d.from.Dialect == engine.SQLite }

func (d *designer) omit(format string, args ...any) {
	d.omitted = append(d.omitted, fmt.Sprintf(format, args...))
}

func (d *designer) has(columns []string) bool {
	return !slices.ContainsFunc(columns, func(name string) bool { return d.to.Column(name) == nil })
}

func (d *designer) addColumn(from engine.Column) {
	to := from
	if !d.native() {
		to = engine.Column{Name: from.Name, ID: from.ID, NotNull: from.NotNull, TargetType: from.TargetType}
		to.Type = translateType(from)
		var ok bool
		if to.Default, ok = translateDefault(from); !ok && !d.isCounted(from.Name) {
			d.omit("default of column %s: %s", from.Name, from.Default)
		}
		if from.Collation != "" {
			d.omit("collation %s of column %s", from.Collation, from.Name)
		}
	}
	if from.TargetType != "" {
		to.Type = from.TargetType
	}
	to.Expression = ""
	d.to.Columns = append(d.to.Columns, withType(to, to.Type))
}

func (d *designer) isCounted(column string) bool {
	return slices.ContainsFunc(d.from.Sequences, func(s engine.Sequence) bool { return s.Column == column })
}

func translateType(c engine.Column) string {
	switch {
	case c.Kind == engine.KindInteger:
		return "INTEGER"
	case c.Kind == engine.KindBoolean:
		return "BOOLEAN"
	case c.Kind == engine.KindFloat:
		return "REAL"
	case c.Kind == engine.KindBytes:
		return "BLOB"
	case c.Kind == engine.KindDecimal && c.Precision > 0 && c.Precision <= floatDigits && c.Precision-c.Scale <= 18:
		return fmt.Sprintf("NUMERIC(%d,%d)", c.Precision, c.Scale)
	}
	return "TEXT"
}

// translateDefault gives the counterpart of a PostgreSQL default that is a literal, with a cast or without.
func translateDefault(c engine.Column) (sql string, ok bool) {
	literal, cast := c.Default, ""
	for token := range sqltext.Postgres.Tokens(c.Default) {
		if token.Class == sqltext.String || token.Is("NULL") {
			literal, cast = token.Text, c.Default[len(token.Text):]
		}
		break
	}
	typeName, isCast := strings.CutPrefix(cast, "::")
	if cast != "" && (!isCast || strings.ContainsAny(typeName, ":'+-*/|%<>=")) {
		return "", false
	}
	if literal == "" || strings.EqualFold(literal, "NULL") {
		return "", true
	}
	value, quoted := literal, strings.HasPrefix(literal, "'")
	if quoted {
		value = lex(literal).at(0).name()
	}
	switch {
	case c.Kind == engine.KindBoolean:
		return map[string]string{"true": "1", "false": "0"}[value], value == "true" || value == "false"
	case translateType(c) != "TEXT" && c.Kind != engine.KindBytes:
		if !looksNumeric([]byte(value)) {
			return "", false
		}
		return value, true
	case c.Kind == engine.KindBytes:
		digits, isHex := strings.CutPrefix(value, `\x`)
		if _, err := hex.DecodeString(digits); err != nil || !isHex {
			return "", false
		}
		return "x'" + digits + "'", true
	case !quoted && !looksNumeric([]byte(value)):
		return "", false
	case c.Kind == engine.KindTimestampTZ && strings.HasSuffix(value, "+00"):
		value += ":00"
	}
	return sqltext.SQLiteString(value), true
}

func (d *designer) addIndex(from engine.Index) {
	columns := from.Columns()
	if d.native() {
		if slices.ContainsFunc(from.Parts, func(p engine.IndexPart) bool { return p.Column != "" && !d.has([]string{p.Column}) }) {
			d.omit("index %s", from.Name)
			return
		}
		d.to.Indexes = append(d.to.Indexes, from)
		return
	}
	if len(columns) == 0 || !d.has(columns) || from.Method != "" || from.Where != "" || from.Definition != "" {
		d.omit("index %s", from.Name)
		return
	}
	to := engine.Index{
		Name: from.Name, Parts: plainParts(columns), Primary: from.Primary, Unique: from.Unique, Constraint: from.Constraint,
	}
	for i, part := range from.Parts {
		to.Parts[i].Descending = part.Descending
	}
	if options := strings.ToUpper(from.Options); containsAny(options, "NULLS NOT DISTINCT", "DEFERRABLE") {
		d.omit("%s of index %s", from.Options, from.Name)
	}
	d.to.Indexes = append(d.to.Indexes, to)
}

// putKeyFirst never makes a new index the primary key: a load drops rows that repeat one, and nothing in the source
// says that this key is unique.
func (d *designer) putKeyFirst() {
	key := d.to.Key
	if len(key) == 0 {
		return
	}
	onKey := func(index engine.Index) bool {
		return index.Unique && index.Where == "" &&
			slices.Equal(slices.Sorted(slices.Values(index.Columns())), slices.Sorted(slices.Values(key)))
	}
	index := engine.Index{Name: indexName(d.to.Name, key), Parts: plainParts(key), Unique: true}
	if primary := primaryIndex(d.to); primary != nil && onKey(*primary) {
		onKey = func(index engine.Index) bool { return index.Primary }
	}
	if i := slices.IndexFunc(d.to.Indexes, onKey); i >= 0 {
		index = d.to.Indexes[i]
		d.to.Indexes = slices.Delete(d.to.Indexes, i, i+1)
	}
	d.to.Indexes = slices.Insert(d.to.Indexes, 0, index)
}

func indexName(table engine.Name, columns []string) string {
	return strings.Join(slices.Concat([]string{table.Name}, columns, []string{"key"}), "_")
}

func (d *designer) chooseRowID() {
	t, primary := d.to, primaryIndex(d.to)
	t.WithoutRowID = d.from.WithoutRowID && primary != nil
	t.Strict = d.from.Strict && !slices.ContainsFunc(t.Columns, func(c engine.Column) bool {
		return strictClass(c.Type) == engine.Null && !sameName(c.Type, "ANY")
	})
	if d.from.Strict && !t.Strict {
		d.omit("STRICT")
		for i, c := range t.Columns {
			if sameName(c.Type, "ANY") {
				t.Columns[i] = withType(c, "") // Only in a STRICT table does ANY keep every value.
			}
		}
	}
	if t.WithoutRowID {
		return
	}
	t.RowID = hiddenRowID(t)
	if primary == nil || len(primary.Parts) != 1 || d.native() && primary.Parts[0].Descending {
		return // By a quirk of SQLite, an INTEGER PRIMARY KEY DESC is not the rowid.
	}
	if column := t.Column(primary.Parts[0].Column); sameName(column.Type, "INTEGER") {
		t.RowID, column.NotNull, primary.Parts = column.Name, true, plainParts(primary.Columns())
	}
}

func (d *designer) addConstraints() {
	for _, check := range d.from.Checks {
		if d.native() {
			d.to.Checks = append(d.to.Checks, check)
		} else {
			d.omit("check %s: %s", check.Name, check.Expression)
		}
	}
	for _, key := range d.from.ForeignKeys {
		if !d.has(key.Columns) || containsAny(strings.ToUpper(key.Options), "MATCH", "(", "ENFORCED") {
			d.omit("%s", describeForeignKey(key))
			continue
		}
		key.NotValid = false
		d.to.ForeignKeys = append(d.to.ForeignKeys, key)
	}
	for _, counter := range d.from.Sequences {
		if isRowID(d.to, counter.Column) && d.to.Sequences == nil {
			counter.Options = ""
			d.to.Sequences = []engine.Sequence{counter}
		} else {
			d.omit("sequence of column %s", counter.Column)
		}
	}
	for _, needed := range d.from.Types {
		if needed.Form == "enum" || needed.Form == "domain" {
			d.omit("rules of %s %s", needed.Form, needed.Name)
		}
	}
}

func describeForeignKey(key engine.ForeignKey) string {
	return fmt.Sprintf("foreign key (%s) to %s", strings.Join(key.Columns, ", "), key.Parent)
}

// Widen takes the type from each column whose affinity would change a value, such as REAL does -0.0, and NOT NULL from
// each that gets a NULL.
func (*Engine) Widen(ctx context.Context, design *engine.Table, rows engine.Feed) (*engine.Table, []string, error) {
	wider := *design
	wider.Columns = slices.Clone(design.Columns)
	slots, err := slotsFor(&wider, design.Written(), rows)
	if err != nil {
		return nil, nil, err
	}
	var changes []string
	err = rows.Rows(ctx, func(batch *engine.Rows) error {
		for row := range batch.All() {
			for i, value := range row {
				s := &slots[i]
				if _, ok := s.fit(value); !ok && s.column.TargetType == "" && !isRowID(design, s.column.Name) {
					changes = append(changes, s.widen(value, design.Strict))
				}
			}
		}
		return nil
	})
	return &wider, changes, err
}

func (s *slot) widen(v engine.Value, strict bool) (change string) {
	if v.IsNull() {
		s.notNull, s.column.NotNull = false, false
		return fmt.Sprintf("column %s allows NULL, since it holds one", s.column.Name)
	}
	change = fmt.Sprintf("column %s takes any value, since %s cannot hold %.80q", s.column.Name, s.column.Type, v)
	typeless := ""
	if strict {
		typeless = "ANY"
	}
	s.affinity, s.only, *s.column = affinityNone, engine.Null, withType(*s.column, typeless)
	return change
}
