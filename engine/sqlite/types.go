package sqlite

import (
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
)

// affinity is the storage class to which a column converts the values that it can.
type affinity uint8

const (
	affinityNone affinity = iota
	affinityText
	affinityNumeric // INTEGER affinity stores values in the same way
	affinityReal
)

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}

// affinityOf follows SQLite's rules, in their order.
func affinityOf(declared string, strict bool) affinity {
	switch name := fold(declared); {
	case strings.Contains(name, "int"):
		return affinityNumeric
	case containsAny(name, "char", "clob", "text"):
		return affinityText
	case name == "", strings.Contains(name, "blob"), strict && name == "any":
		return affinityNone
	case containsAny(name, "real", "floa", "doub"): //nolint:misspell // SQLite looks for just these letters.
		return affinityReal
	}
	return affinityNumeric
}

// withType is the column with a declared type, and with the kind that it proposes.
func withType(c engine.Column, declared string) engine.Column {
	name, modifiers, _ := strings.Cut(fold(declared), "(")
	c.Type, c.Kind, c.Precision, c.Scale = declared, kindOf(strings.Join(strings.Fields(name), " ")), 0, 0
	if c.Kind == engine.KindDecimal {
		precision, scale, _ := strings.Cut(strings.TrimSuffix(modifiers, ")"), ",")
		// SQLite ignores modifiers, so one that is not a number is as good as none.
		c.Precision, _ = strconv.Atoi(strings.TrimSpace(precision))
		c.Scale, _ = strconv.Atoi(strings.TrimSpace(scale))
	}
	return c
}

func kindOf(name string) engine.Kind {
	switch name {
	case "bool", "boolean":
		return engine.KindBoolean
	case "numeric", "decimal", "dec", "number":
		return engine.KindDecimal
	case "date":
		return engine.KindDate
	case "time":
		return engine.KindTime
	case "datetime", "timestamp", "timestamp without time zone":
		return engine.KindTimestamp
	case "timestamptz", "timestamp with time zone":
		return engine.KindTimestampTZ
	case "uuid":
		return engine.KindUUID
	case "point", "interval":
		return engine.KindOther
	}
	switch {
	case strings.Contains(name, "int"):
		return engine.KindInteger
	case affinityOf(name, false) == affinityText:
		return engine.KindText
	case affinityOf(name, false) == affinityReal:
		return engine.KindFloat
	case containsAny(name, "blob", "binary", "bytea"):
		return engine.KindBytes
	}
	return engine.KindOther
}
