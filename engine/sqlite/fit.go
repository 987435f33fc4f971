package sqlite

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
)

// slot is a column of a target. It works out in advance what SQLite would store, so that no affinity acts unseen.
type slot struct {
	column   *engine.Column
	affinity affinity
	notNull  bool
	only     engine.Class // the one class that a STRICT column or a rowid takes; Null if it takes any

	// decimal says that text is a number whose trailing zeros mean nothing.
	decimal bool
	// keepsClass forbids even a faithful change between text and number, since in SQLite '7' and 7 are two values.
	keepsClass bool
}

// slotsFor matches columns of a design, and the feed that fills them, with the table as it is.
func slotsFor(actual *engine.Table, columns []engine.Column, feed engine.Feed) ([]slot, error) {
	slots := make([]slot, len(columns))
	for i, c := range columns {
		column := findColumn(actual, c.Name)
		if column == nil {
			return nil, fmt.Errorf("table %s has no column %s", actual.Name, c.Name)
		}
		fed := c
		if len(feed.Columns) == len(columns) {
			fed = feed.Columns[i]
		}
		slots[i] = slot{
			column:     column,
			affinity:   affinityOf(column.Type, actual.Strict),
			notNull:    column.NotNull,
			decimal:    fed.Kind == engine.KindDecimal && feed.Dialect != engine.SQLite || c.TargetType != "" && c.Kind == engine.KindDecimal,
			keepsClass: feed.Dialect == engine.SQLite && c.TargetType == "",
		}
		if actual.Strict || isRowID(actual, column.Name) {
			slots[i].only = strictClass(column.Type)
		}
	}
	return slots, nil
}

func strictClass(declared string) engine.Class {
	switch fold(declared) {
	case "int", "integer":
		return engine.Int
	case "real":
		return engine.Float
	case "text":
		return engine.Text
	case "blob":
		return engine.Blob
	}
	return engine.Null
}

// fit is the value as the column stores it, if that loses nothing.
func (s *slot) fit(v engine.Value) (stored engine.Value, ok bool) {
	switch v.Class() {
	case engine.Null:
		return v, !s.notNull
	case engine.Int, engine.Bool:
		stored, ok = s.fitInt(v.Int())
	case engine.Float:
		stored, ok = s.fitFloat(v.Float())
	case engine.Text:
		stored, ok = s.fitText(v)
	case engine.Blob:
		stored, ok = v, true
	}
	return stored, ok && (s.only == engine.Null || s.only == stored.Class())
}

func (s *slot) fitInt(n int64) (engine.Value, bool) {
	switch s.affinity {
	case affinityText:
		return engine.TextValue(strconv.AppendInt(nil, n, 10)), !s.keepsClass
	case affinityReal:
		f := float64(n)
		return engine.FloatValue(f), f < 1<<63 && int64(f) == n
	default:
		return engine.IntValue(n), true
	}
}

func (s *slot) fitFloat(f float64) (engine.Value, bool) {
	switch {
	case math.IsNaN(f):
		return engine.TextValue("NaN"), true // SQLite would store NULL.
	case s.affinity == affinityNone:
	case s.affinity == affinityText:
		return engine.TextValue(strconv.AppendFloat(nil, f, 'g', -1, 64)), !s.keepsClass
	case f == 0 && math.Signbit(f):
		return engine.Value{}, false // It would be stored as the integer 0.
	case s.affinity == affinityNumeric && f == math.Trunc(f) && math.Abs(f) < 1<<63:
		return engine.IntValue(int64(f)), true
	}
	return engine.FloatValue(f), true
}

// A float keeps any 15 decimal digits.
const floatDigits = 15

// fitText lets text become a number only if that number, written out, is the text again.
func (s *slot) fitText(v engine.Value) (engine.Value, bool) {
	digits := v.Bytes()
	if s.affinity == affinityNone || s.affinity == affinityText || !looksNumeric(digits) {
		return v, true
	}
	if s.keepsClass {
		return v, false
	}
	if s.decimal && bytes.IndexByte(digits, '.') >= 0 && !bytes.ContainsAny(digits, "eE") {
		digits = bytes.TrimSuffix(bytes.TrimRight(digits, "0"), []byte("."))
	}
	var spelling [32]byte
	if bytes.IndexByte(digits, '.') < 0 {
		n, err := strconv.ParseInt(string(digits), 10, 64)
		if err == nil && bytes.Equal(strconv.AppendInt(spelling[:0], n, 10), digits) {
			return s.fitInt(n)
		}
	}
	f, err := strconv.ParseFloat(string(digits), 64)
	exact := s.decimal && len(digits) <= floatDigits && !bytes.ContainsAny(digits, "eE") ||
		bytes.Equal(strconv.AppendFloat(spelling[:0], f, 'f', -1, 64), digits)
	if err != nil || !exact {
		return v, false
	}
	return s.fitFloat(f)
}

// looksNumeric reports whether a numeric affinity could take text for a number.
func looksNumeric(text []byte) bool {
	i := 0
	skip := func(belongs func(byte) bool) int {
		start := i
		for i < len(text) && belongs(text[i]) {
			i++
		}
		return i - start
	}
	take := func(a, b byte) bool {
		found := i < len(text) && (text[i] == a || text[i] == b)
		if found {
			i++
		}
		return found
	}
	skip(isSpace)
	take('+', '-')
	digits := skip(isDigit)
	if take('.', '.') {
		digits += skip(isDigit)
	}
	if take('e', 'E') {
		if take('+', '-'); skip(isDigit) == 0 {
			return false
		}
	}
	skip(isSpace)
	return digits > 0 && (i == len(text) || text[i] == 0)
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }

var errNull = errors.New("the value is NULL and the column is NOT NULL")

// misfit explains why fit refused a value.
func (s *slot) misfit(v engine.Value) error {
	if v.IsNull() {
		return fmt.Errorf("%w: %w", errNull, engine.ErrMisfit)
	}
	return fmt.Errorf("a column of type %s would change or refuse the value %.80q, and one with no type would keep it: %w",
		s.column.Type, v, engine.ErrMisfit)
}
