package postgres

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func FuzzDecodeField(f *testing.F) {
	for _, seed := range []string{"-12", "t", "1e-300", `\x00ff`, "2024-01-02 03:04:05+02", "0044-03-15 00:00:00-05 BC", "+", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		for _, oid := range []uint32{pgtype.Int8OID, pgtype.BoolOID, pgtype.Float4OID, pgtype.ByteaOID, pgtype.TimestamptzOID, pgtype.TextOID} {
			field := fieldDecoder{kind: kindOf(oid), oid: oid}
			v, err := field.decode(append([]byte{}, raw...))
			require.False(t, err == nil && v.IsNull())
			if v.Class() == engine.Text {
				require.Equal(t, strings.ReplaceAll(raw, ":00", ""), strings.ReplaceAll(v.String(), ":00", ""))
			}
		}
	})
}

func FuzzEncodeUUIDAndJSON(f *testing.F) {
	for _, seed := range []string{"123e4567-e89b-12d3-a456-426614174000", `{"a": [1, {"b": null}]}`, `{"a": 1, "a": 2}`, `"\u0000"`, ""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if encoded, ok := new(codec).appendUUID(nil, engine.TextValue(text)); ok {
			require.Equal(t, string(text), pgtype.UUID{Bytes: [16]byte(encoded), Valid: true}.String())
		}
		require.False(t, fitsJSON(text, true) && !json.Valid(text))
	})
}

func FuzzNamesAndMarks(f *testing.F) {
	f.Add("sales", "Order Lines")
	f.Add(`a"."b`, "00000003-1 10:20:14 10 {14}")
	f.Add("a, b", "1, 2")
	f.Fuzz(func(t *testing.T, a, b string) {
		splitName(a)
		if a != "" && b != "" && !strings.Contains(a+b, "\x00") {
			schema, relation, quoted := splitName(engine.Name{Schema: a, Name: b}.SQL())
			require.Equal(t, []any{a, b, true}, []any{schema, relation, quoted})
		}
		require.NotEmpty(t, pairKey(a, b))
		if m, ok := parseMark(b); ok {
			require.Equal(t, strings.Fields(b), []string{m.id, m.snapshot, m.floor, m.open})
		}
	})
}
