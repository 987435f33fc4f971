package trigger

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// probe finds, in a BEFORE trigger, the row with which NEW collides in a unique index.
type probe struct {
	table *engine.Table
	index engine.Index
	// inputs are all the columns on which the index depends, and indirect those that it uses in an expression, its own
	// or a generated column's. An update trigger must name them all, or SQLite computes generated columns from NULLs.
	inputs, indirect []string
}

func newProbe(t *engine.Table, index engine.Index) probe {
	p := probe{table: t, index: index}
	pending := []string{index.Where}
	for _, part := range index.Parts {
		pending = append(pending, part.Expression)
		if column := t.Column(part.Column); column != nil {
			pending = append(pending, column.Generated)
			p.inputs = append(p.inputs, column.Name)
		}
	}
	for ; len(pending) > 0; pending = pending[1:] {
		for _, name := range p.mentioned(pending[0]) {
			if !slices.Contains(p.indirect, name) {
				p.indirect = append(p.indirect, name)
				pending = append(pending, t.Column(name).Generated)
			}
		}
	}
	p.inputs = slices.Compact(slices.Sorted(slices.Values(append(p.inputs, p.indirect...))))
	return p
}

func (p probe) mentioned(sql string) []string {
	return slices.DeleteFunc(engine.Names(p.table.Columns), func(name string) bool { return !engine.SQLite.Mentions(sql, name) })
}

// matches gives conditions on the table, under the name "other", one of which holds for a colliding row.
//
// NEW's columns have no affinity, which an expression may count on; a CAST restores it, but alters a value that is
// not of the column's class. So an index on an expression is probed both ways.
func (p probe) matches() []string {
	return slices.Compact([]string{p.match(false), p.match(true)})
}

func (p probe) match(withAffinity bool) string {
	var terms []string
	if p.index.Where != "" {
		terms = append(terms, p.portable(p.index.Where))
	}
	for _, part := range p.index.Parts {
		var collate string
		if part.Collation != "" {
			collate = " COLLATE " + part.Collation
		}
		if part.Column == "" {
			expression := p.portable(part.Expression)
			terms = append(terms, expression+collate+" = "+p.onNew(expression, withAffinity))
			continue
		}
		value := "NEW." + engine.Quote(part.Column)
		if column := p.table.Column(part.Column); replacesNull(column) && isConstant(column.Default) {
			value = fmt.Sprintf("coalesce(%s, %s)", value, column.Default)
		}
		terms = append(terms, "other."+engine.Quote(part.Column)+collate+" = "+value)
	}
	return strings.Join(terms, " AND ")
}

// onNew evaluates an expression for NEW, but only if SQLite would: it may raise an error for a row that the index's
// predicate leaves out, or that a check rejects and OR IGNORE then skips.
func (p probe) onNew(expression string, withAffinity bool) string {
	var conditions []string
	for _, check := range p.table.Checks {
		columns := p.mentioned(check.Expression)
		if len(columns) > 0 && !slices.ContainsFunc(columns, func(name string) bool { return !slices.Contains(p.indirect, name) }) &&
			!mentionsRowID(check.Expression) {
			conditions = append(conditions, "coalesce("+p.portable(check.Expression)+", 1)")
		}
	}
	if p.index.Where != "" {
		conditions = append(conditions, p.portable(p.index.Where))
	}
	for _, condition := range slices.Backward(conditions) {
		expression = fmt.Sprintf("CASE WHEN %s THEN %s END", condition, expression)
	}
	if len(p.indirect) == 0 {
		return "(" + expression + ")"
	}
	return fmt.Sprintf("(SELECT %s FROM (SELECT %s))", expression, sqltext.Join(p.indirect, ", ", func(name string) string {
		value := "NEW." + engine.Quote(name)
		if declared := p.table.Column(name).Type; withAffinity && declared != "" {
			value = fmt.Sprintf("CAST(%s AS %s)", value, engine.Quote(declared))
		}
		return value + " AS " + engine.Quote(name)
	}))
}

func mentionsRowID(sql string) bool {
	return slices.ContainsFunc([]string{"rowid", "_rowid_", "oid"}, func(name string) bool { return engine.SQLite.Mentions(sql, name) })
}

// doubt is a condition under which NEW does not tell what the index will hold, or "" if there is none: REPLACE is
// about to put a default that we cannot foresee in place of a NULL, or an expression uses a rowid that is yet to come.
func (p probe) doubt(update bool) string {
	var doubts []string
	for _, name := range p.inputs {
		switch column := p.table.Column(name); {
		case name == p.table.RowID:
			if !update {
				doubts = append(doubts, "NEW."+engine.Quote(name)+" = -1")
			}
		case replacesNull(column) && (!isConstant(column.Default) || slices.Contains(p.indirect, name)):
			doubts = append(doubts, "NEW."+engine.Quote(name)+" IS NULL")
		}
	}
	return strings.Join(doubts, " OR ")
}

func replacesNull(column *engine.Column) bool { return column.NotNull && column.Default != "" }

// isConstant reports whether a default is made of strings and numbers alone.
func isConstant(sql string) bool {
	for token := range sqltext.SQLite.Tokens(sql) {
		number := token.Class == sqltext.Word && '0' <= token.Text[0] && token.Text[0] <= '9'
		if token.Class == sqltext.QuotedName || token.Class == sqltext.Word && !number {
			return false
		}
	}
	return true
}

// portable makes an expression from the schema fit to stand, in parentheses, in a trigger. There the table has
// another name, and the application may have forbidden strings in double quotes.
func (p probe) portable(sql string) string {
	var tokens []sqltext.Token
	for token := range sqltext.SQLite.Tokens(sql) {
		if token.Class == sqltext.Space {
			token.Text = " "
		}
		tokens = append(tokens, token)
	}
	next := func(i int) int {
		for i++; i < len(tokens) && tokens[i].Class == sqltext.Space; {
			i++
		}
		return i
	}
	var out strings.Builder
	var previous sqltext.Token
	for i := 0; i < len(tokens); i++ {
		token, name := tokens[i], fold(tokens[i].Name())
		followedBy := func(text string) bool { return next(i) < len(tokens) && tokens[next(i)].Is(text) }
		isColumn := slices.ContainsFunc(p.table.Columns, func(c engine.Column) bool { return fold(c.Name) == name })
		switch {
		case followedBy(".") && (name == fold(p.table.Name.Name) || name == "main"):
			i = next(i)
		case token.Text[0] == '"' && !isColumn && !followedBy("(") && !previous.Is("COLLATE") && !mentionsRowID(token.Text):
			out.WriteString(sqltext.SQLiteString(token.Name()))
		default:
			out.WriteString(token.Text)
		}
		if token.Class != sqltext.Space {
			previous = token
		}
	}
	return "(" + out.String() + ")"
}
