package dbtest

import (
	"encoding/hex"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// form brings a value that is not NULL to the spelling in which it is compared across engines. What it cannot read
// it leaves as it is, to show as a difference.
type form func(cell) cell

// pgType is the type of a PostgreSQL column; for a domain, its base type.
type pgType struct {
	oid      uint32
	modifier int32
}

// asDocumented accepts only the form that the manual promises for a copy in SQLite.
func (t pgType) asDocumented() (fromPostgres, fromSQLite form) {
	const headerSize, exactDigits = 4, 15
	switch t.oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return func(c cell) cell { return cell{integer, c.content} }, same
	case pgtype.BoolOID:
		return boolean, same
	case pgtype.Float4OID:
		return floating, only(single, float)
	case pgtype.Float8OID:
		return floating, only(floating, float)
	case pgtype.NumericOID:
		if t.modifier >= headerSize && (t.modifier-headerSize)>>16 <= exactDigits {
			return decimal, only(decimal, integer, float)
		}
	case pgtype.TimestamptzOID:
		return fullOffset, same
	case pgtype.TimetzOID:
		return offsetMinutes, same
	case pgtype.ByteaOID:
		return unhex, same
	}
	return same, same
}

// byMeaning accepts any SQLite value that a column of this type holds without loss.
func (t pgType) byMeaning() (fromPostgres, fromSQLite form) {
	const day, minute, second = "2006-01-02", " 15:04", " 15:04:05.999999999"
	var both form
	switch t.oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return decimal, wholeDecimal
	case pgtype.BoolOID:
		return boolean, same
	case pgtype.Float4OID:
		return floating, single
	case pgtype.ByteaOID:
		return unhex, spelt(blob)
	case pgtype.Float8OID:
		both = floating
	case pgtype.NumericOID:
		both = decimal
	case pgtype.DateOID, pgtype.TimestampOID:
		both = instant(day+second, day+minute, day)
	case pgtype.TimestamptzOID:
		read := instant(day+second+"Z07:00", day+second+"Z07", day+minute+"Z07:00", day+second, day+minute, day)
		return func(c cell) cell { return read(fullOffset(c)) }, read
	case pgtype.TimeOID:
		both = instant(second[1:], minute[1:])
	case pgtype.UUIDOID:
		both = func(c cell) cell { return cell{c.class, strings.ToLower(c.content)} }
	default:
		return same, only(spelt(text), integer, float)
	}
	return both, both
}

func same(c cell) cell { return c }

func only(f form, classes ...string) form {
	return func(c cell) cell {
		if slices.Contains(classes, c.class) {
			return f(c)
		}
		return c
	}
}

// spelt moves a value to the class text or blob, where a number is in plain notation.
func spelt(class string) form {
	return func(c cell) cell { return cell{class, only(decimal, float)(c).content} }
}

func boolean(c cell) cell {
	if c.content == "t" {
		return cell{integer, "1"}
	}
	return cell{integer, "0"}
}

func unhex(c cell) cell {
	raw, err := hex.DecodeString(strings.TrimPrefix(c.content, `\x`))
	if err != nil {
		return c
	}
	return cell{blob, string(raw)}
}

func fullOffset(c cell) cell { return cell{text, strings.Replace(c.content, "+00", "+00:00", 1)} }

// offsetMinutes completes an offset of whole hours, such as +02.
func offsetMinutes(c cell) cell {
	if strings.LastIndexAny(c.content, "+-") == len(c.content)-len("+02") {
		c.content += ":00"
	}
	return c
}

// floating leaves NaN as text, and drops the sign of zero, as a REAL column of SQLite does.
func floating(c cell) cell {
	f, err := strconv.ParseFloat(c.content, 64)
	switch {
	case err != nil, math.IsNaN(f), c.class == blob:
		return c
	case c.class == integer && strconv.FormatFloat(f, 'f', 0, 64) != c.content:
		return c
	case f == 0:
		return cell{float, "0"}
	}
	return cell{float, strconv.FormatFloat(f, 'g', -1, 64)}
}

// single takes a float4 both as its shortest digits, 0.1, and as its exact value, 0.10000000149011612.
func single(c cell) cell {
	c = floating(c)
	if f, _ := strconv.ParseFloat(c.content, 64); c.class == float && float64(float32(f)) == f {
		return floating(cell{float, strconv.FormatFloat(f, 'g', -1, 32)})
	}
	return c
}

// decimal reads a real as its shortest digits.
func decimal(c cell) cell {
	if c.class == float && strings.HasSuffix(c.content, "Inf") {
		return cell{text, strings.TrimPrefix(c.content, "+") + "inity"}
	}
	n, ok := new(big.Rat).SetString(c.content)
	if !ok || c.class == blob {
		return c
	}
	digits, _ := n.FloatPrec()
	return cell{"number", n.FloatString(digits)}
}

// wholeDecimal reads a whole real as its exact value, which above 2^53 its shortest digits are not.
func wholeDecimal(c cell) cell {
	if f, _ := strconv.ParseFloat(c.content, 64); c.class == float && f == math.Trunc(f) {
		c.content = strconv.FormatFloat(f, 'f', 0, 64)
	}
	return decimal(c)
}

func instant(layouts ...string) form {
	return only(func(c cell) cell {
		for _, layout := range layouts {
			if at, err := time.Parse(layout, strings.Replace(c.content, "T", " ", 1)); err == nil {
				return cell{"time", at.UTC().Format(time.RFC3339Nano)}
			}
		}
		return c
	}, text)
}
