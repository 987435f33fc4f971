package postgres

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tablerelay/tablerelay/engine"
)

// shape is a built-in type whose range of values we know. The zero shape stands for any other type.
type shape struct {
	oid uint32
	// limited says that the type has a modifier: size is then a length, a precision, or the digits of a second.
	limited     bool
	size, scale int
}

type knownType struct {
	oid   uint32
	kind  engine.Kind
	names []string // the first is the one that the server prints
}

var knownTypes = []knownType{
	{pgtype.Int2OID, engine.KindInteger, []string{"smallint", "int2"}},
	{pgtype.Int4OID, engine.KindInteger, []string{"integer", "int", "int4"}},
	{pgtype.Int8OID, engine.KindInteger, []string{"bigint", "int8"}},
	{pgtype.BoolOID, engine.KindBoolean, []string{"boolean", "bool"}},
	{pgtype.Float4OID, engine.KindFloat, []string{"real", "float4"}},
	{pgtype.Float8OID, engine.KindFloat, []string{"double precision", "float8", "float"}},
	{pgtype.NumericOID, engine.KindDecimal, []string{"numeric", "decimal"}},
	{pgtype.TextOID, engine.KindText, []string{"text"}},
	{pgtype.VarcharOID, engine.KindText, []string{"character varying", "varchar"}},
	{pgtype.BPCharOID, engine.KindText, []string{"character", "char", "bpchar"}},
	{pgtype.NameOID, engine.KindOther, []string{"name"}},
	{pgtype.ByteaOID, engine.KindBytes, []string{"bytea"}},
	{pgtype.DateOID, engine.KindDate, []string{"date"}},
	{pgtype.TimeOID, engine.KindTime, []string{"time without time zone", "time"}},
	{pgtype.TimestampOID, engine.KindTimestamp, []string{"timestamp without time zone", "timestamp"}},
	{pgtype.TimestamptzOID, engine.KindTimestampTZ, []string{"timestamp with time zone", "timestamptz"}},
	{pgtype.UUIDOID, engine.KindUUID, []string{"uuid"}},
	{pgtype.JSONOID, engine.KindOther, []string{"json"}},
	{pgtype.JSONBOID, engine.KindOther, []string{"jsonb"}},
}

var typeModifier = regexp.MustCompile(`\(\s*(\d{1,8})\s*(?:,\s*(-?\d{1,4})\s*)?\)`)

// splitType separates "Numeric (10, 2)" into its lower-case name and its modifier.
func splitType(declared string) (name string, modifier shape) {
	if m := typeModifier.FindStringSubmatch(declared); m != nil {
		modifier.limited = true
		modifier.size, _ = strconv.Atoi(m[1])
		modifier.scale, _ = strconv.Atoi(m[2])
		declared = strings.Replace(declared, m[0], " ", 1)
	}
	return strings.ToLower(strings.Join(strings.Fields(declared), " ")), modifier
}

// parseShape reads a type as the server prints it, or as a person writes it.
func parseShape(declared string) shape {
	name, s := splitType(strings.TrimPrefix(declared, "pg_catalog."))
	switch {
	case name == "float" && s.limited && s.size <= 24:
		return shape{oid: pgtype.Float4OID}
	case name == "float":
		return shape{oid: pgtype.Float8OID}
	case (name == "char" || name == "character") && !s.limited:
		return shape{oid: pgtype.BPCharOID, limited: true, size: 1}
	}
	for _, known := range knownTypes {
		if slices.Contains(known.names, name) {
			s.oid = known.oid
			return s
		}
	}
	return shape{}
}

// wireShape reads a type as a row description gives it, where a domain appears as its base type.
func wireShape(oid uint32, modifier int32) shape {
	const header = 4 // lengths and precisions are stored with the size of a varlena's header added
	s := shape{oid: oid, limited: modifier >= 0}
	switch kind := s.known().kind; {
	case kind == "":
		return shape{}
	case !s.limited:
	case kind == engine.KindDecimal:
		s.size, s.scale = int((modifier-header)>>16), int(((modifier-header)&0x7ff)^1024)-1024
	case kind == engine.KindText:
		s.size = int(modifier - header)
	default:
		s.size = int(modifier)
	}
	return s
}

func (s shape) known() knownType {
	for _, known := range knownTypes {
		if known.oid == s.oid {
			return known
		}
	}
	return knownType{names: []string{""}}
}

func (s shape) String() string {
	name := s.known().names[0]
	switch {
	case !s.limited && s.oid == pgtype.BPCharOID:
		return "bpchar"
	case !s.limited:
		return name
	case s.oid == pgtype.NumericOID:
		return fmt.Sprintf("numeric(%d,%d)", s.size, s.scale)
	case strings.HasPrefix(name, "time"):
		return strings.Replace(name, " ", fmt.Sprintf("(%d) ", s.size), 1)
	}
	return fmt.Sprintf("%s(%d)", name, s.size)
}

// secondDigits is how many digits of a second a time or timestamp keeps.
func (s shape) secondDigits() int {
	if s.limited {
		return min(s.size, 6)
	}
	return 6
}

// integerDigits is the length of the largest value of an integer type, and 0 for other types.
func (s shape) integerDigits() int {
	switch s.oid {
	case pgtype.Int2OID:
		return 5
	case pgtype.Int4OID:
		return 10
	case pgtype.Int8OID:
		return 19
	}
	return 0
}

func (s shape) endlessText() bool {
	return s.oid == pgtype.TextOID || s.oid == pgtype.VarcharOID && !s.limited
}

// holds reports whether s can store every value of from exactly.
func (s shape) holds(from shape) bool {
	digits := from.integerDigits()
	switch {
	case s.endlessText():
		return from.oid != pgtype.ByteaOID
	case s.oid == 0 || from.oid == 0:
		return false
	case s == from:
		return true
	}
	switch s.oid {
	case pgtype.Int4OID, pgtype.Int8OID:
		return digits > 0 && digits <= s.integerDigits()
	case pgtype.Float4OID:
		return from.oid == pgtype.Int2OID
	case pgtype.Float8OID:
		return digits > 0 && digits <= 10 || from.oid == pgtype.Float4OID
	case pgtype.NumericOID:
		if digits > 0 {
			from = shape{oid: pgtype.NumericOID, limited: true, size: digits}
		}
		return from.oid == s.oid &&
			(!s.limited || from.limited && from.scale <= s.scale && from.size-from.scale <= s.size-s.scale)
	case pgtype.VarcharOID:
		return from.known().kind == engine.KindText && from.limited && from.size <= s.size
	case pgtype.BPCharOID:
		return from.oid == s.oid && (!s.limited || from.limited && from.size <= s.size)
	case pgtype.TimeOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		return from.oid == s.oid && from.secondDigits() <= s.secondDigits() ||
			from.oid == pgtype.DateOID && s.oid == pgtype.TimestampOID
	case pgtype.JSONOID:
		return from.oid == pgtype.JSONBOID
	}
	return false
}

// typeHolds compares two declared types. When sure is false only the values can tell.
func typeHolds(to, from string) (holds, sure bool) {
	if to == from {
		return true, true
	}
	toElement, toArray := strings.CutSuffix(to, "[]")
	fromElement, fromArray := strings.CutSuffix(from, "[]")
	if toArray && fromArray {
		return typeHolds(toElement, fromElement)
	}
	toName, toModifier := splitType(to)
	fromName, fromModifier := splitType(from)
	toShape, fromShape := parseShape(to), parseShape(from)
	if toShape.oid == 0 && toName == fromName { // interval(3), bit varying(8)
		return !toModifier.limited || fromModifier.limited && fromModifier.size <= toModifier.size, true
	}
	holds = toShape.holds(fromShape) || to == "interval" && strings.HasPrefix(from, "interval ")
	// The server alone reads other built-in types, and drops what they have no room for: daterange takes a tsrange.
	unchecked := toShape.oid == 0 && !strings.Contains(to+from, ".") && fromShape.known().kind != engine.KindText
	return holds, holds || unchecked || toShape.oid != 0 && fromShape.oid != 0
}

// setType gives a column another type.
func setType(c *engine.Column, declared string) {
	s := parseShape(declared)
	c.Type, c.Kind, c.Precision, c.Scale, c.TextOnly = declared, engine.KindOther, 0, 0, s.oid == 0
	if s.oid != 0 {
		c.Type, c.Kind = s.String(), s.known().kind
	}
	if c.Kind == engine.KindDecimal {
		c.Precision, c.Scale = s.size, s.scale
	}
	if c.Kind != engine.KindText {
		c.Collation = ""
	}
	if c.Kind != engine.KindInteger {
		c.Identity = ""
	}
}
