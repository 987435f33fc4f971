package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/internal/suggest"
)

// mapping is a source table and its rules, worked out. Reads, Design and Target list their columns in one order.
type mapping struct {
	Source *engine.Table   `json:"source"`
	Rules  Rules           `json:"rules"`
	Reads  []engine.Column `json:"reads"`
	Design *engine.Table   `json:"design"`
	// Existing is the target table as we found it, if we did not create it from Design.
	Existing *engine.Table `json:"existing,omitempty"`
	// Widened says that Design has wider types than the source's declared ones propose.
	Widened bool `json:"widened,omitempty"`

	omitted []string
}

// target is the table that rows are written to.
func (m *mapping) target() *engine.Table {
	if m.Existing != nil {
		return m.Existing
	}
	return m.Design
}

// selection selects the rows of the copy.
func (m *mapping) selection() engine.Selection {
	sel := engine.Selection{Filter: m.Rules.Where}
	for i, column := range m.target().Columns {
		if column.Generated == "" {
			sel.Columns = append(sel.Columns, m.Reads[i])
		}
	}
	return sel
}

// keyReads are the reads that give the copy's key.
func (m *mapping) keyReads() []engine.Column {
	names := engine.Names(m.Design.Columns)
	reads := make([]engine.Column, len(m.Design.Key))
	for i, name := range m.Design.Key {
		reads[i] = m.Reads[slices.Index(names, name)]
	}
	return reads
}

// convert applies the Go rule, if there is one, to a feed of selection.
func (m *mapping) convert(feed engine.Feed) engine.Feed {
	if m.Rules.Convert == nil {
		return feed
	}
	return converted(feed, engine.Names(m.keyReads()), m.Rules.Convert)
}

// bind gives stored rules their Go function back.
func (m *mapping) bind(current Rules) error {
	if current.ConvertVersion != m.Rules.ConvertVersion {
		return fmt.Errorf("it was loaded with Go rule %q, and this process has %q: %w",
			m.Rules.ConvertVersion, current.ConvertVersion, ErrRulesChanged)
	}
	m.Rules.Convert = current.Convert
	return nil
}

// mapper works out mappings between one source and one sink.
type mapper struct {
	source    engine.Source
	sink      *destination
	capturing bool
	// chosen holds the rules of the tables that are copied, which are those that a foreign key can point to.
	chosen map[engine.Name]Rules
}

func (p mapper) mapTable(ctx context.Context, table *engine.Table, rules Rules) (*mapping, error) {
	source, err := keyed(table, rules)
	if err != nil {
		return nil, err
	}
	m := &mapping{Source: source, Rules: rules}
	if m.Reads, err = reads(source, rules); err != nil {
		return nil, err
	}
	found, err := p.source.Examine(ctx, source, engine.Selection{Columns: m.Reads, Filter: rules.Where})
	if err != nil {
		// A migration explains any error, so none is final until we know of none.
		switch now, lookErr := describe(ctx, p.source, []engine.Name{table.Name}); {
		case engine.IsPassing(lookErr):
			return nil, lookErr
		case lookErr == nil && now[0] != nil && !sameShape(now[0], table):
			return nil, errSourceChanged
		}
		return nil, err
	}
	m.Reads = found.Columns
	if p.capturing {
		if err := canFollow(source, rules, found.Drift); err != nil {
			return nil, err
		}
	}
	return m, p.design(m)
}

// keyed is the table with the key that the rules name, if they do.
func keyed(table *engine.Table, rules Rules) (*engine.Table, error) {
	named := slices.Concat(rules.Only, rules.Drop, rules.Key)
	for _, rule := range rules.Columns {
		if rule.SQL == "" && rule.Constant.IsNull() && (rule.Type == "" || rules.ConvertVersion == "") {
			named = append(named, rule.Name)
		}
	}
	for _, name := range named {
		if table.Column(name) == nil {
			return nil, fmt.Errorf("a rule names the column %q, which it does not have%s",
				name, suggest.Hint(name, engine.Names(table.Columns)))
		}
	}
	source := *table
	if rules.Key != nil {
		source.Key = rules.Key
	}
	return &source, nil
}

// reads lists what to select for each column of the copy.
func reads(source *engine.Table, rules Rules) ([]engine.Column, error) {
	var columns []engine.Column
	for _, column := range source.Columns {
		if !rules.drops(column.Name) {
			columns = append(columns, column)
		}
	}
	for _, rule := range rules.Columns {
		if !slices.Contains(engine.Names(columns), rule.Name) {
			if source.Column(rule.Name) != nil {
				return nil, fmt.Errorf("column %s is dropped, and has a rule too", rule.Name)
			}
			columns = append(columns, engine.Column{Name: rule.Name, Expression: "NULL"})
		}
	}
	for i, column := range columns {
		if rule := rules.rule(column.Name); rule.computes() {
			expression, err := rule.expression(source)
			if err != nil {
				return nil, fmt.Errorf("the rule for column %s: %w", column.Name, err)
			}
			columns[i] = engine.Column{Name: column.Name, ID: column.ID, Expression: expression}
			if rule.SQL == "" && rule.Constant.IsNull() {
				columns[i].Type, columns[i].Kind = column.Type, column.Kind
			}
		}
	}
	if origin := rules.Origin; origin != nil {
		if origin.Column == "" || origin.Value == "" {
			return nil, errors.New("an origin needs a column and a value")
		}
		value := "CAST(" + literal(source.Dialect, engine.TextValue(origin.Value)) + " AS text)"
		columns = append(columns, engine.Column{Name: origin.Column, Expression: value})
	}
	if len(columns) == 0 {
		return nil, errors.New("it has no column to copy")
	}
	return columns, nil
}

func (c ColumnRule) expression(source *engine.Table) (string, error) {
	value := engine.Quote(source.Name.Name) + "." + engine.Quote(c.Name)
	switch {
	case c.SQL != "" && !c.Constant.IsNull():
		return "", errors.New("give either SQL or a constant")
	case c.SQL != "":
		var err error
		if value, err = (engine.Condition{SQL: c.SQL}).Expand(source.Dialect, nil); err != nil {
			return "", err
		}
	case !c.Constant.IsNull():
		value = literal(source.Dialect, c.Constant)
	}
	if !c.Fill.IsNull() {
		value = "COALESCE(" + value + ", " + literal(source.Dialect, c.Fill) + ")"
	}
	return value, nil
}

func literal(dialect engine.Dialect, v engine.Value) string {
	switch class, sqlite := v.Class(), dialect == engine.SQLite; {
	case class == engine.Text && sqlite:
		return sqltext.SQLiteString(v.String())
	case class == engine.Text:
		return sqltext.PostgresString(v.String())
	case class == engine.Blob && sqlite:
		return fmt.Sprintf("x'%x'", v.Bytes())
	case class == engine.Blob:
		return sqltext.PostgresString(v.String()) + "::bytea"
	case class == engine.Float && sqlite:
		return strings.NewReplacer("Inf", "9e999", "NaN", "NULL").Replace(fmt.Sprintf("(%.17e)", v.Float()))
	case class == engine.Float:
		return sqltext.PostgresString(v.String()) + "::float8"
	default:
		return "(" + v.String() + ")"
	}
}

// canFollow refuses rules under which logged keys would not be enough to keep a copy right.
func canFollow(source *engine.Table, rules Rules, drift string) error {
	if drift != "" {
		return fmt.Errorf("its filter or a SQL rule would drift from the source, so it can be loaded but not replicated: %s", drift)
	}
	if _, kept := rules.keeps(source.Key); !kept {
		return fmt.Errorf("a rule drops or computes a column of its key (%s), so deletes could not find their rows; "+
			"keep the key, and compute a new column beside it", strings.Join(source.Key, ", "))
	}
	return nil
}
