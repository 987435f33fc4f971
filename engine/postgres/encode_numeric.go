package postgres

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/tablerelay/tablerelay/engine"
)

// decimal is a number in plain notation.
type decimal struct {
	negative        bool
	whole, fraction []byte // whole is empty for a number below one
}

// parseDecimal takes only what a number prints as, so that "007" and "+7" stay text.
func parseDecimal(text []byte) (d decimal, ok bool) {
	text, d.negative = bytes.CutPrefix(text, []byte("-"))
	var point bool
	d.whole, d.fraction, point = bytes.Cut(text, []byte("."))
	if !onlyDigits(d.whole) || point && !onlyDigits(d.fraction) || d.whole[0] == '0' && len(d.whole) > 1 {
		return d, false
	}
	if d.whole[0] == '0' {
		d.whole = nil
	}
	return d, true
}

func (d decimal) significant() []byte { return bytes.TrimRight(d.fraction, "0") }

func onlyDigits(text []byte) bool {
	for _, b := range text {
		if b < '0' || b > '9' {
			return false
		}
	}
	return len(text) > 0
}

// The sign field and the limits of numeric's binary form.
const (
	numericNegative         = 0x4000
	numericNaN              = 0xC000
	numericInfinity         = 0xD000
	numericNegativeInfinity = 0xF000
	numericWholeDigits      = 131072
	numericFractionDigits   = 16383
)

func (c *codec) appendNumeric(buf []byte, v engine.Value) ([]byte, bool) {
	switch class := v.Class(); {
	case class == engine.Blob, class == engine.Text && c.typeless:
		return buf, false
	case class == engine.Bool:
		v = engine.IntValue(v.Int())
	case class == engine.Float:
		if units, exact := c.units(v.Float()); exact {
			return appendUnits(buf, units, c.scale), true
		}
	}
	text := c.spell(v)
	d, ok := parseDecimal(text)
	if !ok {
		switch string(text) {
		case "NaN":
			return appendNumericHeader(buf, 0, 0, numericNaN, 0), true
		case "Infinity":
			return appendNumericHeader(buf, 0, 0, numericInfinity, 0), !c.limited
		case "-Infinity":
			return appendNumericHeader(buf, 0, 0, numericNegativeInfinity, 0), !c.limited
		}
		return buf, false
	}
	if len(d.whole) > numericWholeDigits || len(d.fraction) > numericFractionDigits || c.limited && !d.fits(c.shape) {
		return buf, false
	}
	if c.oneSpelling && c.limited && v.Class() == engine.Text && len(d.fraction) != max(c.scale, 0) {
		return buf, false
	}
	return d.appendBinary(buf), true
}

// No two decimals of this many digits are the same float.
const distinctDigits = 15

// units counts a float in the last place of a short numeric type, if it is one of the type's values. That is the same
// number as its shortest decimal, at a fifth of the cost.
func (s shape) units(f float64) (units int64, exact bool) {
	if !s.limited || s.scale < 0 || max(s.size, s.scale) > distinctDigits {
		return 0, false
	}
	unit := math.Pow10(s.scale)
	count := math.RoundToEven(f * unit)
	return int64(count), count/unit == f && math.Abs(count) < math.Pow10(s.size)
}

func appendUnits(buf []byte, units int64, scale int) []byte {
	sign, fractionGroups := 0, (scale+3)/4
	if units < 0 {
		sign, units = numericNegative, -units
	}
	var groups [10]byte // for 15 digits, and up to three that fill the last group
	first := len(groups)
	for rest := uint64(units) * uint64(math.Pow10(4*fractionGroups-scale)); rest > 0; rest /= 10_000 {
		first -= 2
		binary.BigEndian.PutUint16(groups[first:], uint16(rest%10_000))
	}
	count := (len(groups) - first) / 2
	return append(appendNumericHeader(buf, count, count-fractionGroups-1, sign, scale), groups[first:]...)
}

// fits allows for a scale that is negative, or greater than the precision.
func (d decimal) fits(s shape) bool {
	fraction := d.significant()
	highest, lowest := len(d.whole), len(fraction) // places before and after the point that are in use
	switch {
	case highest == 0 && lowest == 0:
		return true
	case highest == 0:
		highest = len(bytes.TrimLeft(fraction, "0")) - len(fraction)
	case lowest == 0:
		lowest = len(bytes.TrimRight(d.whole, "0")) - len(d.whole)
	}
	return lowest <= s.scale && highest <= s.size-s.scale
}

// appendBinary writes digits in base 10,000, grouped outwards from the point. The server strips zero groups.
func (d decimal) appendBinary(buf []byte) []byte {
	wholeGroups, sign := (len(d.whole)+3)/4, 0
	if d.negative {
		sign = numericNegative
	}
	buf = appendNumericHeader(buf, wholeGroups+(len(d.fraction)+3)/4, wholeGroups-1, sign, len(d.fraction))
	group, filled := uint16(0), 4*wholeGroups-len(d.whole)
	for _, digits := range [...][]byte{d.whole, d.fraction, []byte("000")} {
		for _, digit := range digits {
			group = 10*group + uint16(digit-'0')
			if filled++; filled == 4 {
				buf, group, filled = binary.BigEndian.AppendUint16(buf, group), 0, 0
			}
		}
	}
	return buf
}

func appendNumericHeader(buf []byte, groups, weight, sign, scale int) []byte {
	return append(buf, byte(groups>>8), byte(groups), byte(weight>>8), byte(weight), byte(sign>>8), byte(sign), byte(scale>>8), byte(scale))
}
