package postgres

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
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
		want, _ := new(big.Rat).SetString(text)
		require.Equal(t, want.String(), decodeNumeric(t, d.appendBinary(nil)).String())
	})
}

func decodeNumeric(t *testing.T, encoded []byte) *big.Rat {
	var n pgtype.Numeric
	require.NoError(t, pgtype.NewMap().Scan(pgtype.NumericOID, pgtype.BinaryFormatCode, encoded, &n))
	text, err := n.Value()
	require.NoError(t, err)
	number, _ := new(big.Rat).SetString(text.(string))
	return number
}

func TestFloatIsTheNumericOfItsShortestDecimal(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	fitted := 0
	for range 20_000 {
		c := codec{shape: shape{oid: pgtype.NumericOID, limited: true, size: 1 + random.IntN(18), scale: random.IntN(20) - 2}}
		// Each has about the type's digits, or is a neighbour of such a number.
		most := int64(math.Pow10(min(18, c.size+random.IntN(2))))
		digits := []int64{random.Int64N(most), most - 1, most}[random.IntN(3)] * int64(1-2*random.IntN(2))
		f, err := strconv.ParseFloat(fmt.Sprintf("%de%d", digits, -c.scale-random.IntN(2)), 64)
		require.NoError(t, err)
		f = math.Nextafter(f, []float64{f, f, math.Inf(1), math.Inf(-1)}[random.IntN(4)])

		text := strconv.FormatFloat(f, 'f', -1, 64)
		_, wanted := c.encode(nil, engine.TextValue(text))
		encoded, fits := c.encode(nil, engine.FloatValue(f))
		require.Equal(t, wanted, fits, "%s as %s", text, c.shape)
		if fits {
			fitted++
			want, _ := new(big.Rat).SetString(text)
			require.Equal(t, want.String(), decodeNumeric(t, encoded).String(), "%s as %s", text, c.shape)
		}
	}
	require.Greater(t, fitted, 2_000)
}

func FuzzEncodeMoment(f *testing.F) {
	for _, seed := range []string{"2024-01-02T03:04:05.678-02:30", "1969-12-31T23:59:59Z", "0044-03-15 BC", "24:00", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var m moment
		ok := m.parse([]byte(text))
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
		var m moment
		if ok := m.parse([]byte(text)); !ok || m.day != day {
			t.Fatalf("%s is day %d, not %d (read: %t)", text, day, m.day, ok)
		}
	}
}
