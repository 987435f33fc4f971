package postgres

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// literal is a value as a literal with no type, which takes the one that its place calls for.
func literal(v engine.Value) string {
	if v.IsNull() {
		return "NULL"
	}
	// A bare NUL would end the statement; spelt out, the server refuses it by name.
	return strings.ReplaceAll(sqltext.PostgresString(v.String()), "\x00", `\000`)
}

type parameters struct {
	values  [][]byte
	types   []uint32
	formats []int16
}

// bind sends bytes as bytea, and all else as text with no type.
func bind(types *pgtype.Map, args []any) (parameters, error) {
	p := parameters{make([][]byte, len(args)), make([]uint32, len(args)), make([]int16, len(args))}
	for i, arg := range args {
		var err error
		switch arg.(type) {
		case [][]byte:
			p.types[i], p.formats[i] = pgtype.ByteaArrayOID, pgtype.BinaryFormatCode
			p.values[i], err = types.Encode(p.types[i], p.formats[i], arg, nil)
		case []int64:
			p.values[i], err = types.Encode(pgtype.Int8ArrayOID, pgtype.TextFormatCode, arg, nil)
		case []string:
			p.values[i], err = types.Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, arg, nil)
		default:
			var v engine.Value
			switch v, err = engine.ValueOf(arg); v.Class() {
			case engine.Null:
			case engine.Blob:
				p.types[i], p.formats[i] = pgtype.ByteaOID, pgtype.BinaryFormatCode
				if p.values[i] = v.Bytes(); p.values[i] == nil {
					p.values[i] = []byte{}
				}
			default:
				p.values[i] = append([]byte{}, v.String()...)
			}
		}
		if err != nil {
			return parameters{}, fmt.Errorf("argument $%d: %w", i+1, err)
		}
	}
	return p, nil
}

// kindOf is the kind of a type that is not a domain.
func kindOf(oid uint32) engine.Kind {
	switch oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return engine.KindInteger
	case pgtype.BoolOID:
		return engine.KindBoolean
	case pgtype.Float4OID, pgtype.Float8OID:
		return engine.KindFloat
	case pgtype.ByteaOID:
		return engine.KindBytes
	case pgtype.NumericOID:
		return engine.KindDecimal
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID:
		return engine.KindText
	case pgtype.DateOID:
		return engine.KindDate
	case pgtype.TimeOID:
		return engine.KindTime
	case pgtype.TimestampOID:
		return engine.KindTimestamp
	case pgtype.TimestamptzOID:
		return engine.KindTimestampTZ
	case pgtype.UUIDOID:
		return engine.KindUUID
	}
	return engine.KindOther
}

// rowDecoder turns the fields of one row after another into values, which last until the next row.
type rowDecoder struct {
	fields []fieldDecoder
	values []engine.Value
}

type fieldDecoder struct {
	kind    engine.Kind
	oid     uint32
	binary  bool // only ever bytes
	scratch []byte
}

func decoderOfFields(fields []pgconn.FieldDescription) *rowDecoder {
	d := &rowDecoder{make([]fieldDecoder, len(fields)), make([]engine.Value, len(fields))}
	for i, field := range fields {
		d.fields[i] = fieldDecoder{kind: kindOf(field.DataTypeOID), oid: field.DataTypeOID}
	}
	return d
}

func (d *rowDecoder) decode(row [][]byte) ([]engine.Value, error) {
	for i, raw := range row {
		var err error
		if d.values[i], err = d.fields[i].decode(raw); err != nil {
			return nil, fmt.Errorf("column %d is not of kind %s: %w", i+1, d.fields[i].kind, err)
		}
	}
	return d.values, nil
}

func (f *fieldDecoder) decode(raw []byte) (engine.Value, error) {
	switch {
	case raw == nil:
		return engine.Value{}, nil
	case f.binary:
		return engine.BlobValue(raw), nil
	case f.kind == engine.KindInteger:
		n, err := strconv.ParseInt(string(raw), 10, 64)
		return engine.IntValue(n), err
	case f.kind == engine.KindBoolean:
		b, err := strconv.ParseBool(string(raw))
		return engine.BoolValue(b), err
	case f.kind == engine.KindFloat:
		bits := 64
		if f.oid == pgtype.Float4OID {
			bits = 32
		}
		x, err := strconv.ParseFloat(string(raw), bits)
		return engine.FloatValue(x), err
	case f.kind == engine.KindBytes:
		var err error
		f.scratch, err = hex.AppendDecode(f.scratch[:0], bytes.TrimPrefix(raw, []byte(`\x`)))
		return engine.BlobValue(f.scratch), err
	case f.oid == pgtype.TimestamptzOID, f.oid == pgtype.TimetzOID:
		return engine.TextValue(f.withOffsetMinutes(raw)), nil
	}
	return engine.TextValue(raw), nil
}

// withOffsetMinutes turns an offset of +02 into +02:00, which ISO 8601 readers such as SQLite's insist on.
func (f *fieldDecoder) withOffsetMinutes(raw []byte) []byte {
	moment := bytes.TrimSuffix(raw, []byte(" BC"))
	if n := len(moment); n < 3 || moment[n-3] != '+' && moment[n-3] != '-' {
		return raw
	}
	f.scratch = append(append(append(f.scratch[:0], moment...), ":00"...), raw[len(moment):]...)
	return f.scratch
}
