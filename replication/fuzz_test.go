package replication

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func FuzzDecodeRecord(f *testing.F) {
	f.Add(encode(record{Format: engine.FormatVersion, Phase: phaseLoading, Load: load{ID: "a", Chunks: 2}}))
	for _, seed := range []string{`{"format":99,"phase":{}}`, `{"format":`, `{"format":1}`, "null", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, second record
		if decode(text, &first) != nil || first.Format > engine.FormatVersion {
			return
		}
		require.NoError(t, decode(encode(first), &second))
		require.Equal(t, encode(first), encode(second))
	})
}

func FuzzSpelling(f *testing.F) {
	f.Add(int64(-1), 0.1, true, []byte("a\x00"), []byte{})
	f.Fuzz(func(t *testing.T, n int64, x float64, b bool, text, blob []byte) {
		row := []engine.Value{engine.IntValue(n), engine.TextValue(text), {}, engine.BlobValue(blob), engine.FloatValue(x), engine.BoolValue(b)}
		back := unspell(spelling(row))
		require.Len(t, back, len(row))
		for i, v := range row {
			require.Equal(t, v.Class(), back[i].Class())
			require.Equal(t, v.String(), back[i].String())
		}
	})
}
