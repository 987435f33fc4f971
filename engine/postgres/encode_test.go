package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func TestEncodeStoresExactlyOrRefuses(t *testing.T) {
	const misfit = "misfit"
	db := newSink(t, "CREATE DOMAIN seconds AS timestamp(0); CREATE DOMAIN days AS interval day;"+
		"CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE visit AS (day date, note text); CREATE DOMAIN reals AS real[]")
	for i, cases := range []struct {
		declared string
		pairs    []any // a value, then its text in the target
	}{
		{"smallint", []any{32767, "32767", 32768, misfit, 2.0, "2", 2.5, misfit, "12", "12", "007", misfit, true, "1"}},
		{"bigint", []any{math.MinInt64, "-9223372036854775808", 1e19, misfit, []byte("1"), misfit}},
		{"real", []any{0.1, "0.1", 0.123456789012, misfit, 16777217, misfit, 1e300, misfit}},
		{"float8", []any{1<<53 + 1, misfit, 5e-324, "5e-324", "NaN", "NaN", math.Inf(-1), "-Infinity", "1.50", "1.5", "0.10000000000000000001", misfit}},
		{"numeric", []any{0.1, "0.1", "-12345.678900", "-12345.678900", "0.00001", "0.00001", 0, "0", 100000000, "100000000", "NaN", "NaN", math.Inf(1), "Infinity", "1e3", misfit}},
		{"numeric(4,2)", []any{99.99, "99.99", 100, misfit, 0.125, misfit, "1.500", "1.50", math.Inf(1), misfit}},
		{"numeric(15,5)", []any{-9999999999.99999, "-9999999999.99999", 1e10, misfit, 1e-5, "0.00001", 1e4, "10000.00000", math.Copysign(0, -1), "0.00000", math.Nextafter(0.3, 1), misfit, math.NaN(), "NaN"}},
		{"numeric(15)", []any{999999999999999.0, "999999999999999", 0.5, misfit}},
		{"boolean", []any{1, "true", false, "false", 2, misfit, "yes", misfit}},
		{"varchar(3)", []any{"äöü", "äöü", "ab  ", misfit, 123, "123", "", ""}},
		{"text", []any{"\\.\t\\N\r\n", "\\.\t\\N\r\n", "a\x00", misfit, "\xff", misfit, []byte("a"), misfit}},
		{"bytea", []any{"a-b", `\x612d62`, []byte{}, `\x`, 12, `\x3132`}},
		{"date", []any{"2024-02-29", "2024-02-29", "2023-02-29", misfit, "2024-01-02 03:04", misfit, "0044-03-15 BC", "0044-03-15 BC", "-infinity", "-infinity", "today", misfit}},
		{"time", []any{"24:00:00", "24:00:00", "03:04:05.60", "03:04:05.6", "24:00:01", misfit, "03:04Z", misfit}},
		{"timestamp", []any{"2024-01-02T03:04", "2024-01-02 03:04:00", "2024-01-02T03:04:05Z", misfit, 1704164645, misfit, "2024-01-02 03:04:05.1234567", misfit, "12000-01-01 00:00:00", "12000-01-01 00:00:00", "infinity", "infinity", "2016-12-31 23:59:60", misfit}},
		{"timestamptz", []any{"2024-01-02 03:04:05+02:30", "2024-01-02 00:34:05+00", "2024-01-02 03:04:05", misfit}},
		{"seconds", []any{"2024-01-02 03:04:05.5", misfit}},
		{"uuid", []any{"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "A0EEBC99-9c0b-4ef8-bb6d-6bb9bd380a11", misfit}},
		{"json", []any{`{"a": 1,"a":2}`, `{"a": 1,"a":2}`, "{", misfit}},
		{"jsonb", []any{`{"n":9007199254740993}`, `{"n": 9007199254740993}`, `[{"a":1,"a":2}]`, misfit, `"\u0000"`, misfit}},
		{"numeric(4,1)[]", []any{"{1.25}", misfit, "{1.2}", "{1.2}"}},
		{"real[]", []any{"{0.123456789012}", misfit, "{0.1, NULL}", "{0.1,NULL}", "{", misfit}},
		{"reals", []any{"{16777217}", misfit, "{1}", "{1}"}},
		{"float8[]", []any{"{9007199254740993}", misfit}},
		{"date[]", []any{`{"2024-01-02 03:04"}`, misfit, "{today}", misfit, "{2024-01-02}", "{2024-01-02}"}},
		{"timestamp[]", []any{`{"2024-01-02 03:04:05+02"}`, misfit, `{"2024-01-02 03:04:05.1234567"}`, misfit}},
		{"daterange", []any{"[2024-01-02 03:04,)", misfit, "[2024-01-02,)", "[2024-01-02,)"}},
		{"interval", []any{"00:00:00.1234567", misfit, 5, misfit, "1 day 02:00:00", "1 day 02:00:00"}},
		{"timetz", []any{"03:04:05", misfit, "03:04:05+02:00", "03:04:05+02", "03:04:05+02", "03:04:05+02"}},
		{"point", []any{"(0.10000000000000000001,2)", misfit, "(1, 2)", "(1,2)"}},
		{"visit", []any{"(2024-01-02 03:04,a)", misfit, `(2024-01-02,"a, b")`, `(2024-01-02,"a, b")`}},
		{"jsonb[]", []any{`{"{\"a\": 1, \"a\": 2}"}`, misfit}},
		{"name[]", []any{"{" + strings.Repeat("n", 64) + "}", misfit}},
		{"varchar(2)[]", []any{`{"a, "}`, misfit}},
		{"mood", []any{"sad", "sad", "glad", misfit}},
		{"text[]", []any{`{"a", "b c"}`, `{a,"b c"}`}},
		{"integer[]", []any{"{ 1, 2 }", "{1,2}", "{1.5}", misfit}},
		{"inet", []any{"10.0.0.1/32", "10.0.0.1/32"}},
		{"interval year", []any{"14 months", misfit}},
		{"days", []any{"1 day 02:00", misfit}},
		{"money[]", []any{"{1.005}", misfit}},
		{"int NOT NULL", []any{nil, misfit}},
	} {
		// A column of a type that only the server reads turns the whole COPY to text.
		for _, other := range []string{"int", "inet"} {
			name := fmt.Sprint("t", i, other)
			db.exec(fmt.Sprintf("CREATE TABLE %s (id int PRIMARY KEY, v %s, other %s)", name, cases.declared, other))
			table := db.table(name)
			from := []engine.Column{{Kind: engine.KindInteger}, {Kind: engine.KindText}, {Kind: engine.KindText}}
			for n := 0; n < len(cases.pairs); n += 2 {
				value, want := cases.pairs[n], cases.pairs[n+1]
				label := fmt.Sprintf("%#v as %s beside %s", value, cases.declared, other)
				err := db.insert(table, sinkFeed(engine.SQLite, from, n, value, nil))
				if want == misfit {
					assert.ErrorIs(t, err, engine.ErrMisfit, label)
					assert.ErrorContains(t, err, fmt.Sprintf("row id=%d, column v", n), label)
					continue
				}
				require.NoError(t, err, label)
				require.NoError(t, engine.Transact(t.Context(), db, engine.Read, func(tx engine.Tx) error {
					row, err := engine.QueryRow(t.Context(), tx, fmt.Sprintf("SELECT v::text FROM %s WHERE id = %d", name, n))
					require.NoError(t, err)
					assert.Equal(t, want, row[0].String(), label)
					return nil
				}))
			}
		}
	}
}

func TestEncodeConfirmsEveryBatchOfATableThatRefersToItself(t *testing.T) {
	db := newOrdinarySink(t, "CREATE TABLE t (id int PRIMARY KEY, next int REFERENCES t, v real[])")
	insert := func(last string) error {
		return db.insert(db.table("t"), engine.Feed{
			Dialect: engine.SQLite, Columns: make([]engine.Column, 3),
			Rows: func(_ context.Context, yield func(*engine.Rows) error) error {
				return errors.Join(yield(sinkRows(3, 1, 2, nil)), yield(sinkRows(3, 2, 1, last)))
			},
		})
	}
	require.ErrorContains(t, insert("{16777217}"), `row id=2, column v: "{16777217}" would become "{1.6777216e+07}"`)
	require.NoError(t, insert("{0.5}"))
	assert.Equal(t, []string{"(1,2,)", "(2,1,{0.5})"}, db.rows("TABLE t"))
}
