package sqlite

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func scratch(t *testing.T, script string) *transaction {
	t.Helper()
	e, err := Create(filepath.Join(t.TempDir(), "test.db"))
	require.NoError(t, err)
	tx, err := e.begin(t.Context(), engine.Write, nil)
	require.NoError(t, err)
	t.Cleanup(func() {
		tx.Rollback()
		require.NoError(t, e.Close())
	})
	require.NoError(t, tx.run(t.Context(), script))
	return tx
}

func TestKeysUseTheIndex(t *testing.T) {
	for _, definition := range []string{
		"(k INTEGER PRIMARY KEY, v)", "(k TEXT COLLATE NOCASE PRIMARY KEY, v)", "(k, v, UNIQUE (k COLLATE RTRIM))",
		"(k NUMERIC, v, PRIMARY KEY (k COLLATE NOCASE)) WITHOUT ROWID",
	} {
		// The statistics of a tiny table invite a scan.
		tx := scratch(t, "CREATE TABLE log (k); CREATE TABLE t "+definition+"; CREATE INDEX v ON t (v); INSERT INTO t VALUES (1, 1), (2, 2); ANALYZE")
		sql, _, err := tx.selectSQL(t.Context(), &engine.Table{Name: engine.Name{Name: "t"}}, engine.Selection{
			Columns: []engine.Column{{Name: "v"}}, Filter: engine.Condition{SQL: "v = 1"},
			Keys: &engine.KeySet{Key: engine.Key{"k"}, Query: "SELECT k FROM log"},
		})
		require.NoError(t, err)
		plan := ""
		require.NoError(t, tx.Query(t.Context(), func(row []engine.Value) error {
			plan += text(row[3]) + "\n"
			return nil
		}, "EXPLAIN QUERY PLAN "+sql))
		require.Regexp(t, `SEARCH t .*\((k|rowid)=\?\)`, plan, definition)
	}
}

// SQLite itself is the judge: whatever fit accepts must come back just as fit said.
func TestFitForetellsAffinity(t *testing.T) {
	values := []any{
		0, 1 << 53, 1<<53 + 1, math.MaxInt64, math.MinInt64, true, []byte{}, []byte("1"), 1.0, 0.1, 1e18, -0x1p63, 0x1p63, 5e-324,
		math.Copysign(0, -1), math.Inf(1), math.NaN(), "Inf", "0x10", "1e999", "12.50", "9223372036854775808", "1_000",
	}
	pieces := []string{"", " ", "-", "0", "7", ".", "e", "\x00", "x"}
	for _, a := range pieces {
		for _, b := range pieces {
			for _, c := range pieces {
				values = append(values, a+b+c, "1"+a+b+c)
			}
		}
	}
	tx := scratch(t, "CREATE TABLE t (a INTEGER, b REAL, c TEXT, d)")
	for column, declared := range map[string]string{"a": "INTEGER", "b": "REAL", "c": "TEXT", "d": ""} {
		s := slot{affinity: affinityOf(declared, false)}
		var want []engine.Value
		var args []any
		for _, v := range values {
			value, err := engine.ValueOf(v)
			require.NoError(t, err)
			if stored, ok := s.fit(value); ok {
				want, args = append(want, stored), append(args, stored)
			}
		}
		_, err := tx.Exec(t.Context(), fmt.Sprintf("DELETE FROM t; INSERT INTO t (%s) VALUES %s", column, valueLists(1, len(args))), args...)
		require.NoError(t, err)
		require.NoError(t, tx.Query(t.Context(), func(row []engine.Value) error {
			require.True(t, want[0].Equal(row[0]), "%s: %q became %q", declared, want[0], row[0])
			want = want[1:]
			return nil
		}, "SELECT "+column+" FROM t ORDER BY rowid"))
		require.Empty(t, want)
	}
}

func FuzzParsers(f *testing.F) {
	f.Add("CREATE TABLE t (a INT CONSTRAINT n NOT NULL ON CONFLICT FAIL, [b,] AS (a || ')'), CONSTRAINT c CHECK (a > 0) /* ( */)")
	f.Add("CREATE INDEX i ON t (lower(a) COLLATE nocase DESC, 'b') WHERE a > date($1) -- x")
	f.Add("CREATE TRIGGER x AFTER UPDATE ON t BEGIN UPDATE OR IGNORE u SET a = RAISE(IGNORE); END; SELECT 1")
	f.Fuzz(func(t *testing.T, sql string) {
		table := parseTable(sql)
		var edits []edit
		for _, column := range table.columns {
			require.Contains(t, sql, column.generated)
			require.LessOrEqual(t, column.typeSpan.from, column.typeSpan.to)
		}
		for _, check := range table.checks {
			require.Contains(t, sql[check.from:check.to], check.Expression)
			edits = []edit{{span: check.span}}
		}
		require.LessOrEqual(t, len(applyEdits(sql, edits)), len(sql))
		parts, where := parseIndex(sql)
		for _, part := range append(append(parts, where), statements(sql)...) {
			require.True(t, strings.Contains(sql, part))
		}
		parseTrigger(sql)
		defaultExpression(sql)
		typeSQL(sql)
		drift(engine.Condition{SQL: sql})
		translateDefault(engine.Column{Default: sql})
	})
}
