package engine_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func condition(sql string, args ...int64) engine.Condition {
	c := engine.Condition{SQL: sql}
	for _, arg := range args {
		c.Args = append(c.Args, engine.IntValue(arg))
	}
	return c
}

func TestExpand(t *testing.T) {
	const refused = ""
	for _, c := range []struct{ sql, postgres, sqlite string }{
		{"a = $2 OR b IN ($1, $2)", "a = 20 OR b IN (10, 20)", "a = 20 OR b IN (10, 20)"},
		{`"$1;" = '$1)' /* $1 */ -- $3 (`, `"$1;" = '$1)' /* $1 */ -- $3 (`, `"$1;" = '$1)' /* $1 */ -- $3 (`},
		{"a$1 = $1", "a$1 = 10", "a$1 = 10"},
		{"a[$1]", "a[10]", "a[$1]"},
		{"a = $x$;$x$", "a = $x$;$x$", refused},
		{`a = E'\''`, `a = E'\''`, refused},
		{"a /* /* */", refused, "a /* /* */"},
		{"a -- \r; b", refused, "a -- \r; b"},
		{"a) OR (b", refused, refused},
		{"(a", refused, refused},
		{"a)", refused, refused},
		{"a; DROP TABLE t", refused, refused},
		{"a = 'open", refused, refused},
		{"a = $0", refused, refused},
		{"a = $3", refused, refused},
		{"a = $99999999999999999999", refused, refused},
	} {
		for dialect, want := range map[engine.Dialect]string{engine.Postgres: c.postgres, engine.SQLite: c.sqlite} {
			got, err := condition(c.sql, 10, 20).Expand(dialect, engine.Value.String)
			if want == refused {
				assert.Error(t, err, "%s: %q", dialect, c.sql)
			} else if assert.NoError(t, err, dialect) {
				assert.Equal(t, "("+want+"\n)", got, dialect)
			}
		}
	}
	got, err := engine.Condition{}.Expand(engine.SQLite, nil)
	require.NoError(t, err)
	assert.Equal(t, "(TRUE)", got)
}

func TestAnd(t *testing.T) {
	got, err := engine.Postgres.And(condition("a = $2 OR a = $1", 1, 2), engine.Condition{}, condition("b = $1 -- why", 3))
	require.NoError(t, err)
	assert.Equal(t, condition("(a = $1 OR a = $2\n) AND (b = $3 -- why\n)", 2, 1, 3), got)

	got, err = engine.Postgres.And(engine.Condition{}, engine.Condition{})
	require.NoError(t, err)
	assert.Zero(t, got)

	_, err = engine.Postgres.And(condition("a = $1", 1), condition("b = $1"))
	assert.ErrorContains(t, err, "has 0 arguments")
}

// What Expand accepts must leave its surroundings alone: a parameter that follows it is still one.
func FuzzExpand(f *testing.F) {
	for _, sql := range []string{"a = $1", "'$1' -- c", "$q$)$q$", "a) OR (b", `E'\'`, "[a)] /* /* */", "$1$2"} {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		for _, dialect := range []engine.Dialect{engine.Postgres, engine.SQLite} {
			first, err := condition(sql, 1, 2).Expand(dialect, func(engine.Value) string { return " NULL " })
			if err != nil {
				continue
			}
			whole, err := condition(first+" AND $1", 7).Expand(dialect, engine.Value.String)
			require.NoError(t, err)
			require.Equal(t, "("+first+" AND 7\n)", whole)
			if sql != "" && !strings.Contains(sql, "$") {
				require.Equal(t, "("+sql+"\n)", first)
			}
		}
	})
}
