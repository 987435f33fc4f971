package sqlite

import (
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// tableText is what only the text of a CREATE TABLE tells, with the places that Alter may have to edit.
type tableText struct {
	columns       []columnText
	checks        []checkText
	deferred      []bool // for each foreign key, in the order written
	autoincrement bool
	onConflict    bool
}

type columnText struct {
	collation string
	generated string
	typeSpan  span
	notNull   []span
}

type checkText struct {
	engine.Check
	span
}

// parseTable reads a statement that SQLite has accepted. Given anything else it finds what it can.
func parseTable(sql string) tableText {
	var table tableText
	items := lex(sql).group().inside().split(",")
	for i, item := range items {
		if item[0].isAny("CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN") {
			if i > 0 && (len(item) == 2 && item[0].Is("CHECK") || len(item) == 4 && item[2].Is("CHECK")) {
				item[0].from = items[i-1].end() // A check that stands alone goes with its comma.
			}
			table.parseConstraints(sql, item, &columnText{})
			continue
		}
		end := 1
		for end < len(item) && !startsConstraint(item[end:]) {
			end++
		}
		column := columnText{typeSpan: span{item[0].to, item[end-1].to}}
		table.parseConstraints(sql, item[end:], &column)
		table.columns = append(table.columns, column)
	}
	return table
}

func startsConstraint(ws words) bool {
	return ws[0].isAny("CONSTRAINT", "PRIMARY", "NOT", "NULL", "UNIQUE", "CHECK", "DEFAULT", "COLLATE", "REFERENCES",
		"DEFERRABLE", "AS") || ws[0].Is("GENERATED") && ws.at(1).Is("ALWAYS")
}

func (t *tableText) parseConstraints(sql string, ws words, column *columnText) {
	for i, w := range ws {
		next := ws.at(i + 1)
		start, name := w.from, ""
		if ws.at(i - 2).Is("CONSTRAINT") {
			start, name = ws[i-2].from, ws[i-1].name()
		}
		switch {
		case w.Is("CHECK") && next.isGroup():
			check := engine.Check{Name: name, Expression: next.inside().in(sql)}
			t.checks = append(t.checks, checkText{check, span{start, next.to}})
		case w.Is("NOT") && next.Is("NULL"):
			if ws.at(i+2).Is("ON") && i+4 < len(ws) {
				next = ws[i+4] // ON CONFLICT and its action
			}
			column.notNull = append(column.notNull, span{start, next.to})
		case w.Is("COLLATE"):
			column.collation = next.name()
		case w.Is("AS"):
			column.generated = next.inside().in(sql)
		case w.Is("REFERENCES"):
			t.deferred = append(t.deferred, false)
		case w.Is("DEFERRABLE") && len(t.deferred) > 0:
			t.deferred[len(t.deferred)-1] = !ws.at(i-1).Is("NOT") && next.Is("INITIALLY") && ws.at(i+2).Is("DEFERRED")
		case w.Is("AUTOINCREMENT"), w.Is("KEY") && next.inside().index("AUTOINCREMENT") >= 0:
			t.autoincrement = true
		case w.Is("ON") && next.Is("CONFLICT"):
			t.onConflict = true
		}
	}
}

// parseIndex gives the text of each part of a CREATE INDEX, without its order and collation, and its predicate.
func parseIndex(sql string) (parts []string, where string) {
	ws := lex(sql)
	for _, part := range ws.group().inside().split(",") {
		if len(part) > 1 && part[len(part)-1].isAny("ASC", "DESC") {
			part = part[:len(part)-1]
		}
		// In a || b COLLATE c, the collation belongs to b and not to the index.
		if n := len(part) - 2; part.at(n).Is("COLLATE") && part[:n].isOperand() {
			part = part[:n]
		}
		parts = append(parts, part.in(sql))
	}
	return parts, ws.after("WHERE").in(sql)
}

// defaultExpression makes an expression of a column's default, where SQLite takes a lone name for a string.
func defaultExpression(stored string) string {
	ws := lex(stored)
	lone := ws.at(0)
	isName := lone.Class == sqltext.QuotedName || lone.Class == sqltext.Word && !isDigit(lone.Text[0]) &&
		!lone.isAny("NULL", "TRUE", "FALSE", "CURRENT_TIME", "CURRENT_DATE", "CURRENT_TIMESTAMP")
	if len(ws) == 1 && isName {
		return sqltext.SQLiteString(lone.name())
	}
	return ws.in(stored)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// triggerText is what a trigger's body does that matters to a copy.
type triggerText struct {
	writes  []string // folded names of tables and views
	ignores bool     // it can skip a row with RAISE(IGNORE)
}

func parseTrigger(sql string) triggerText {
	var trigger triggerText
	ws := flatten(sql)
	for i, w := range ws {
		startsStatement := ws.at(i-1).isAny("BEGIN", ";")
		switch {
		case w.Is("RAISE") && ws.at(i+2).Is("IGNORE"):
			trigger.ignores = true
		case w.Is("UPDATE") && startsStatement && ws.at(i+1).Is("OR"):
			trigger.writes = append(trigger.writes, tableAt(ws, i+3))
		case w.Is("INTO"), w.Is("UPDATE") && startsStatement, w.Is("FROM") && ws.at(i-1).Is("DELETE"):
			trigger.writes = append(trigger.writes, tableAt(ws, i+1))
		}
	}
	return trigger
}

func tableAt(ws words, i int) string {
	if ws.at(i + 1).Is(".") {
		i += 2
	}
	return fold(ws.at(i).name())
}

// flatten lists the tokens of all levels, without their places.
func flatten(sql string) words {
	var all words
	for token := range sqltext.SQLite.Tokens(sql) {
		if token.Class != sqltext.Space {
			all = append(all, word{Token: token})
		}
	}
	return all
}

// quotedCollation is a collation as engine.Table has it: quoted, and empty if it is the one that applies anyway.
func quotedCollation(name, otherwise string) string {
	if name == "" || strings.EqualFold(name, otherwise) {
		return ""
	}
	return sqltext.Ident(name)
}

// collationName is the name in the first of the quoted collations that is set.
func collationName(quoted ...string) string {
	for _, collation := range quoted {
		if collation != "" {
			return lex(collation).at(0).name()
		}
	}
	return "BINARY"
}
