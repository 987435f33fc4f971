package accessplan

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func everyClass() []engine.Value {
	return []engine.Value{
		{}, engine.IntValue(math.MinInt64), engine.IntValue(math.MaxInt64), engine.BoolValue(false), engine.BoolValue(true),
		engine.FloatValue(math.NaN()), engine.FloatValue(math.Copysign(0, -1)), engine.TextValue(""),
		engine.TextValue("a\x00\xff"), engine.BlobValue(nil), engine.BlobValue([]byte{0}),
	}
}

func decodeAll(portion []byte) (rows [][]engine.Value, err error) {
	d := decoder{yield: func(batch *engine.Rows) error {
		for row := range batch.All() {
			var kept []engine.Value
			for _, v := range row {
				kept = append(kept, v.Clone())
			}
			rows = append(rows, kept)
		}
		return nil
	}}
	if err = d.decode(portion); err == nil {
		err = d.flush()
	}
	return rows, err
}

func requireRoundTrip(t *testing.T, rows [][]engine.Value) {
	t.Helper()
	var portion []byte
	for _, row := range rows {
		portion = appendRow(portion, row)
	}
	again, err := decodeAll(portion)
	require.NoError(t, err)
	require.Len(t, again, len(rows))
	for i, row := range rows {
		for j, v := range row {
			require.True(t, v.Equal(again[i][j]), "%v came back as %v", v, again[i][j])
		}
	}
}

func TestPortionKeepsEveryClass(t *testing.T) {
	requireRoundTrip(t, [][]engine.Value{everyClass(), everyClass()})
}

func TestAnyChangeBreaksTheSeal(t *testing.T) {
	sealer, err := newSealer()
	require.NoError(t, err)
	unsealer, err := newUnsealer()
	require.NoError(t, err)
	defer unsealer.Close()
	sealed := sealer.seal("here", appendRow(nil, everyClass()))
	for i := range sealed {
		sealed[i] ^= 1
		_, err = unsealer.unseal("here", sealed)
		require.ErrorIs(t, err, ErrDamaged)
		sealed[i] ^= 1
		_, err = unsealer.unseal("here", sealed[:i])
		require.ErrorIs(t, err, ErrDamaged)
	}
	_, err = unsealer.unseal("there", sealed)
	require.ErrorIs(t, err, ErrDamaged)
	plain, err := unsealer.unseal("here", sealed)
	require.NoError(t, err)
	require.Equal(t, appendRow(nil, everyClass()), plain)
}

func FuzzDecode(f *testing.F) {
	portion := appendRow(nil, everyClass())
	for i := range len(portion) + 1 {
		f.Add(portion[:i])
	}
	f.Add([]byte("\x01\x05\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, portion []byte) {
		rows, err := decodeAll(portion)
		if err != nil {
			require.ErrorIs(t, err, ErrDamaged)
		} else if len(rows) > 0 {
			requireRoundTrip(t, rows)
		}
	})
}
