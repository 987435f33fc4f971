package postgres

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Only the server knows which function a name or an operator means, and a view is where it writes that down.
const parseSQL = `
CREATE TEMPORARY VIEW tablerelay_selection ({names}) AS {query};
SELECT ev_action, pg_catalog.pg_get_viewdef(ev_class) FROM pg_catalog.pg_rewrite
WHERE ev_class = 'pg_temp.tablerelay_selection'::regclass`

// The listed functions of the server's are stable only because they follow settings, all of which Begin fixes.
const unsteadyFunctionSQL = `
SELECT oid::regproc::text FROM pg_catalog.pg_proc
WHERE oid = ANY ($1::oid[]) AND provolatile <> 'i' AND NOT (provolatile = 's' AND oid < 16384 AND proname ~
	'^(date|time|timestamp|timestamptz|(date|timestamp|timestamptz)_.*|interval_pl_timestamptz|make_timestamptz|extract'
	'|overlaps|to_(char|date|timestamp|number|jsonb?)|jsonb?_(build|populate|to)_.*|(row|array)_to_json|array_to_string'
	'|concat|concat_ws|format|anytextcat|textanycat|quote_(literal|nullable)|convert(_from|_to)?|length|money|numeric)$')
ORDER BY 1`

var (
	calledFunction = regexp.MustCompile(` :(?:funcid|opfuncid) (\d+)`)
	clockWord      = regexp.MustCompile(`(?i)\b(now|today|tomorrow|yesterday)\b`)
	// The types are date, time, timestamp, timestamptz and timetz.
	textToTime = regexp.MustCompile(`:resulttype (1082|1083|1114|1184|1266) :resultcollid 0 :coerceformat`)
)

// drift says why the filter or an expression could change its mind about a row, or nothing if it cannot.
func (t *tx) drift(ctx context.Context, q query) (why string, err error) {
	if q.sel.Filter.SQL == "" && !slices.ContainsFunc(q.sel.Columns, func(c engine.Column) bool { return c.Expression != "" }) {
		return "", nil
	}
	q.sel.Keys, q.sel.Range.Where = nil, engine.Condition{}
	q.sel.Columns = slices.Clone(q.sel.Columns)
	names := make([]string, len(q.sel.Columns))
	for i := range names {
		names[i] = "c" + strconv.Itoa(i)
		if c := &q.sel.Columns[i]; c.Expression != "" {
			c.Expression = "(" + c.Expression + "\n) IS NULL" // A view cannot have a column of every type.
		}
	}
	sql, _, err := q.build()
	if err != nil {
		return "", err
	}
	var view []engine.Value
	err = t.aside(ctx, briefWait, func() error {
		view, err = engine.QueryRow(ctx, t, sqltext.Fill(parseSQL, sqltext.Vars{"names": strings.Join(names, ", "), "query": sql}))
		return err
	})
	if state := sqlState(err); state == "42501" || state == "25006" {
		return fmt.Sprintf("it cannot be checked without a temporary view (%v); the role needs a writable server and: "+
			"GRANT TEMPORARY ON DATABASE %s TO %s", err, engine.Quote(t.conn.Config().Database), engine.Quote(t.conn.Config().User)), nil
	}
	if err != nil {
		return "", err
	}

	tree, definition := view[0].String(), view[1].String()
	switch clockWords := countClockWords(sql); {
	case strings.Contains(tree, "{SUBLINK "):
		return "it has a subquery, whose result can change while the row does not", nil
	case strings.Contains(tree, "{WINDOWFUNC "):
		return "it has a window function, which reads other rows", nil
	case strings.Contains(tree, "{SQLVALUEFUNCTION "):
		return "it reads the clock or the session, as CURRENT_DATE and CURRENT_USER do", nil
	// Where such a word is taken for a time, the view holds that time in its place.
	case clockWords > countClockWords(definition), clockWords > 0 && textToTime.MatchString(tree):
		return "it reads the clock, through a literal such as 'now' or 'today'", nil
	}
	functions := []string{}
	for _, match := range calledFunction.FindAllStringSubmatch(tree, -1) {
		functions = append(functions, match[1])
	}
	row, err := engine.QueryRow(ctx, t, unsteadyFunctionSQL, functions)
	if err != nil || row == nil {
		return "", err
	}
	return fmt.Sprintf("it calls %s, which is not immutable: it may read the clock, chance, the session or another table", row[0]), nil
}

func countClockWords(sql string) int {
	count := 0
	for token := range sqltext.Postgres.Tokens(sql) {
		if token.Class == sqltext.String {
			count += len(clockWord.FindAllString(token.Text, -1))
		}
	}
	return count
}
