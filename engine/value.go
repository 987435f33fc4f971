package engine

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"
)

// Class says which Go type a Value holds.
type Class uint8

// The classes.
const (
	Null  Class = iota
	Int         // int64
	Float       // float64
	Bool        // bool
	Text        // []byte; UTF-8, unless SQLite was given something else
	Blob        // []byte
)

// Value is one value of a row. The zero Value is NULL. A Value refers to its bytes and does not own them: those of a
// row belong to its Rows.
type Value struct {
	// content is a []byte without its capacity. That keeps a Value to four words, the most that the compiler holds in
	// registers; with five, every path that handles rows is a quarter slower. It must never escape as a string.
	content string
	number  uint64
	class   Class
}

func contentOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// IntValue makes an Int.
func IntValue(n int64) Value { return Value{class: Int, number: uint64(n)} }

// FloatValue makes a Float.
func FloatValue(f float64) Value { return Value{class: Float, number: math.Float64bits(f)} }

// BoolValue makes a Bool.
func BoolValue(b bool) Value {
	if b {
		return Value{class: Bool, number: 1}
	}
	return Value{class: Bool}
}

// TextValue makes a Text. A []byte is not copied.
func TextValue[T string | []byte](text T) Value {
	return Value{class: Text, content: contentOf([]byte(text))}
}

// BlobValue makes a Blob. The bytes are not copied, and nil is an empty Blob.
func BlobValue(b []byte) Value { return Value{class: Blob, content: contentOf(b)} }

// ValueOf converts nil, an int, int32, int64, float64, bool, string, []byte, time.Time or Value.
func ValueOf(v any) (Value, error) {
	switch v := v.(type) {
	case nil:
		return Value{}, nil
	case Value:
		return v, nil
	case int:
		return IntValue(int64(v)), nil
	case int32:
		return IntValue(int64(v)), nil
	case int64:
		return IntValue(v), nil
	case float64:
		return FloatValue(v), nil
	case bool:
		return BoolValue(v), nil
	case string:
		return TextValue(v), nil
	case []byte:
		return BlobValue(v), nil
	case time.Time:
		return TextValue(v.UTC().Format("2006-01-02 15:04:05.999999999-07:00")), nil
	}
	return Value{}, fmt.Errorf("a %T cannot be a column value", v)
}

// Class says what the value holds.
func (v Value) Class() Class { return v.class }

// IsNull reports whether the value is NULL.
func (v Value) IsNull() bool { return v.class == Null }

// Int is the number in an Int, or 0 or 1 for a Bool.
func (v Value) Int() int64 { return int64(v.number) }

// Float is the number in a Float.
func (v Value) Float() float64 { return math.Float64frombits(v.number) }

// Bool is the truth of a Bool or an Int.
func (v Value) Bool() bool { return v.number != 0 }

// Bytes is the content of a Text or a Blob, not a copy.
func (v Value) Bytes() []byte { return unsafe.Slice(unsafe.StringData(v.content), len(v.content)) }

// Any is a copy of the value as nil, int64, float64, bool, string or []byte.
func (v Value) Any() any {
	switch v.class {
	case Int:
		return v.Int()
	case Float:
		return v.Float()
	case Bool:
		return v.Bool()
	case Text:
		return strings.Clone(v.content)
	case Blob:
		return append([]byte{}, v.content...)
	default:
		return nil
	}
}

// Clone is the value with bytes of its own.
func (v Value) Clone() Value {
	v.content = contentOf(bytes.Clone(v.Bytes())) // Empty bytes stay apart from nil.
	return v
}

// Equal reports whether two values have the same class and the same bits.
func (v Value) Equal(w Value) bool { return v == w }

// String is the value for people to read.
func (v Value) String() string {
	switch v.class {
	case Null:
		return "NULL"
	case Blob:
		return `\x` + hex.EncodeToString(v.Bytes())
	default:
		return fmt.Sprint(v.Any())
	}
}

// MarshalText writes the value with its class, so that it comes back exactly.
func (v Value) MarshalText() ([]byte, error) {
	switch {
	case v.class == Null:
		return []byte("null"), nil
	case v.class == Text && utf8.Valid(v.Bytes()):
		return fmt.Appendf(nil, "text:%s", v.Bytes()), nil
	case v.class == Text:
		return fmt.Appendf(nil, "hextext:%x", v.Bytes()), nil
	case v.class == Blob:
		return fmt.Appendf(nil, "blob:%x", v.Bytes()), nil
	default:
		return fmt.Appendf(nil, "%[1]T:%[1]v", v.Any()), nil
	}
}

// UnmarshalText reads what MarshalText wrote.
func (v *Value) UnmarshalText(text []byte) error {
	var parsed any
	var err error
	tag, content, _ := strings.Cut(string(text), ":")
	switch tag {
	case "null":
	case "int64":
		parsed, err = strconv.ParseInt(content, 10, 64)
	case "float64":
		parsed, err = strconv.ParseFloat(content, 64)
	case "bool":
		parsed, err = strconv.ParseBool(content)
	case "text":
		parsed = content
	case "hextext":
		var raw []byte
		raw, err = hex.DecodeString(content)
		parsed = string(raw)
	case "blob":
		parsed, err = hex.DecodeString(content)
	default:
		err = fmt.Errorf("unknown class %q", tag)
	}
	if err != nil {
		return fmt.Errorf("read a stored value: %w", err)
	}
	*v, err = ValueOf(parsed)
	return err
}
