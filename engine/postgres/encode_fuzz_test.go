package postgres

import (
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func FuzzEncodeNumeric(f *testing.F) {
	for _, seed := range []string{"0", "-12345.67890", "0.00001", "10000", "1.", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, ok := parseDecimal([]byte(text))
		if !ok || len(text) > 1000 {
			return
		}
		var n pgtype.Numeric
		require.NoError(t, pgtype.NewMap().Scan(pgtype.NumericOID, pgtype.BinaryFormatCode, d.appendBinary(nil), &n))
		decoded, err := n.Value()
		require.NoError(t, err)
		want, _ := new(big.Rat).SetString(text)
		got, _ := new(big.Rat).SetString(decoded.(string))
		require.Zero(t, want.Cmp(got))
	})
}

func FuzzEncodeMoment(f *testing.F) {
	for _, seed := range []string{"2024-01-02T03:04:05.678-02:30", "1969-12-31T23:59:59Z", "0044-03-15 BC", "24:00", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, ok := parseMoment([]byte(text))
		if want, err := time.Parse(time.RFC3339Nano, text); ok && err == nil {
			const millenniumUnixDay = 10957
			require.Equal(t, want.UnixMicro(), (m.day+millenniumUnixDay)*dayMicros+m.micros-m.offset)
		}
	})
}

func FuzzDesignParsers(f *testing.F) {
	for _, seed := range []string{"Numeric (10, 2)", "timestamp(3) with time zone", "char", "'it''s'", "x'00'", "(1.5)", "'"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		printed := parseShape(text).String()
		require.Equal(t, printed, parseShape(printed).String())
		if v, ok := parseSQLiteLiteral(text); ok {
			require.NotEqual(t, engine.Null, v.Class())
		}
	})
}

func TestDatesAreCountedAsTheCalendarDoes(t *testing.T) {
	millennium := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	for day := int64(earliestDay); day < 4_000_000; day += 97 {
		date, era := millennium.AddDate(0, 0, int(day)), ""
		year := date.Year()
		if year < 1 {
			year, era = 1-year, " BC"
		}
		text := fmt.Sprintf("%04d%s%s", year, date.Format("-01-02"), era)
		if m, ok := parseMoment([]byte(text)); !ok || m.day != day {
			t.Fatalf("%s is day %d, not %d (read: %t)", text, day, m.day, ok)
		}
	}
}
