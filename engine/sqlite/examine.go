package sqlite

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/internal/suggest"
)

// Examine checks a selection without reading rows. A name in double quotes must be a column's, never a string.
func (e *Engine) Examine(ctx context.Context, t *engine.Table, sel engine.Selection) (engine.Examination, error) {
	sel.Columns = slices.Clone(selectedColumns(t, sel))
	err := e.look(ctx, func(tx *transaction) error {
		sql, args, err := tx.selectSQL(ctx, t, sel)
		if err == nil {
			_, err = tx.Exec(ctx, sql+" LIMIT 0", args...)
		}
		return err
	})
	if err != nil {
		return engine.Examination{}, fmt.Errorf("select from %s: %w%s", t.Name, err, nearestColumn(t, err))
	}
	found := engine.Examination{Columns: sel.Columns, Drift: cmp.Or(drift(sel.Filter), drift(sel.Range.Where))}
	for i, column := range sel.Columns {
		if column.Expression != "" {
			found.Columns[i] = withType(column, expressionType(t, column.Expression))
			found.Drift = cmp.Or(found.Drift, drift(engine.Condition{SQL: column.Expression}))
		}
	}
	return found, nil
}

var noSuchColumn = regexp.MustCompile(`no such column: "?(?:\w+\.)?([^"\s]+)`)

// nearestColumn offers a name for a mistyped column, as PostgreSQL does by itself.
func nearestColumn(t *engine.Table, err error) string {
	found := noSuchColumn.FindStringSubmatch(err.Error())
	if found == nil || findColumn(t, found[1]) != nil {
		return ""
	}
	return suggest.Hint(found[1], engine.Names(t.Columns))
}

// expressionType is the type of a column, a cast or a literal. SQLite's other expressions have none.
func expressionType(t *engine.Table, sql string) string {
	ws := lex(sql)
	for len(ws) == 1 && ws[0].isGroup() {
		ws = ws[0].inside()
	}
	if len(ws) == 3 && ws[1].Is(".") && sameName(ws[0].name(), t.Name.Name) {
		ws = ws[2:]
	}
	if _, err := strconv.ParseInt(ws.in(sql), 10, 64); err == nil {
		return "INTEGER"
	}
	switch {
	case len(ws) == 2 && ws[0].Is("CAST"):
		return ws[1].inside().after("AS").in(sql)
	case len(ws) != 1:
		return ""
	case ws[0].Class == sqltext.String:
		return "TEXT"
	}
	if column := findColumn(t, ws[0].name()); column != nil {
		return column.Type
	}
	return ""
}

// drift says why an expression could give another result for the same row.
func drift(c engine.Condition) string { return driftIn(lex(c.SQL), c.Args) }

func driftIn(ws words, args []engine.Value) string {
	for i, w := range ws {
		next := ws.at(i + 1)
		function := ""
		if next.isGroup() {
			function = fold(w.name())
		}
		switch {
		case w.Is("SELECT"), w.Is("IN") && !next.isGroup():
			return "it reads another table, or other rows"
		case w.Is("OVER") && ws.at(i-1).isGroup():
			return "it reads other rows"
		case w.isAny("CURRENT_TIME", "CURRENT_DATE", "CURRENT_TIMESTAMP"), readsClock(function, next, args):
			return "it reads the clock"
		case slices.Contains([]string{"random", "randomblob", "changes", "total_changes", "last_insert_rowid"}, function):
			return "it calls " + function + ", which gives another result each time"
		}
		if reason := driftIn(w.inside(), args); reason != "" {
			return reason
		}
	}
	return ""
}

// readsClock reports whether a call is to a date function that is given no time, or the present one.
func readsClock(function string, call word, args []engine.Value) bool {
	timeAt := 0
	switch function {
	case "strftime":
		timeAt = 1
	case "date", "time", "datetime", "julianday", "unixepoch", "timediff":
	default:
		return false
	}
	given := call.inside().split(",")
	if len(given) <= timeAt || slices.Contains([]string{"subsec", "subsecond"}, constant(given[timeAt][0], args)) {
		return true
	}
	return slices.ContainsFunc(flatten(call.Text), func(w word) bool { return constant(w, args) == "now" })
}

// constant is the folded text of a string or of an argument.
func constant(w word, args []engine.Value) string {
	if w.Class == sqltext.String {
		return fold(w.name())
	}
	if w.Class == sqltext.Parameter {
		if n, err := strconv.Atoi(w.Text[1:]); err == nil && n >= 1 && n <= len(args) {
			return fold(text(args[n-1]))
		}
	}
	return ""
}
