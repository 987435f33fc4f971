package engine_test

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func distinctValues() []engine.Value {
	return []engine.Value{
		{},
		engine.IntValue(0), engine.IntValue(1), engine.IntValue(math.MinInt64), engine.IntValue(math.MaxInt64),
		engine.FloatValue(0), engine.FloatValue(math.Copysign(0, -1)), engine.FloatValue(1),
		engine.FloatValue(0.30000000000000004), engine.FloatValue(math.SmallestNonzeroFloat64),
		engine.FloatValue(math.MaxFloat64), engine.FloatValue(math.Inf(1)), engine.FloatValue(math.Inf(-1)),
		engine.FloatValue(math.NaN()),
		engine.BoolValue(false), engine.BoolValue(true),
		engine.TextValue(""), engine.TextValue("1"), engine.TextValue("null"), engine.TextValue("a:b\x00é\n\"<"),
		engine.TextValue("\xff"), engine.TextValue("\xfe"),
		engine.BlobValue(nil), engine.BlobValue([]byte("1")), engine.BlobValue([]byte{0, 255}),
	}
}

func requireSurvivesJSON(t *testing.T, value engine.Value) {
	t.Helper()
	stored, err := json.Marshal(value)
	require.NoError(t, err)
	read := engine.TextValue("overwritten")
	require.NoError(t, json.Unmarshal(stored, &read))
	require.True(t, value.Equal(read), "%s came back as %#v", stored, read)
}

func TestValuesStayApartAndSurviveStorage(t *testing.T) {
	for i, value := range distinctValues() {
		for j, other := range distinctValues() {
			assert.Equal(t, i == j, value.Equal(other), "%#v and %#v", value, other)
		}
		requireSurvivesJSON(t, value)
		converted, err := engine.ValueOf(value.Any())
		require.NoError(t, err)
		assert.True(t, value.Equal(converted), "%#v", value)
	}
}

func TestValueOf(t *testing.T) {
	at := time.Date(2024, 1, 2, 4, 4, 5, 6e8, time.FixedZone("", 3600))
	for given, want := range map[any]any{7: int64(7), int32(-7): int64(-7), at: "2024-01-02 03:04:05.6+00:00"} {
		value, err := engine.ValueOf(given)
		require.NoError(t, err)
		assert.Equal(t, want, value.Any())
	}
	_, err := engine.ValueOf(uint64(1))
	assert.ErrorContains(t, err, "uint64")
}

func TestCloneAndAnyOwnTheirBytes(t *testing.T) {
	buffer := []byte("ab")
	value := engine.BlobValue(buffer)
	clone, plain := value.Clone(), value.Any()
	clear(buffer)
	assert.Equal(t, `\x0000`, value.String())
	assert.Equal(t, `\x6162`, clone.String())
	assert.Equal(t, []byte("ab"), plain)
}

func TestDamagedTextIsRefused(t *testing.T) {
	for _, text := range []string{"", "7", "int64:", "int64:9223372036854775808", "float64:x", "bool:2", "blob:f", "hextext:zz"} {
		assert.Error(t, new(engine.Value).UnmarshalText([]byte(text)), text)
	}
}

func FuzzValueUnmarshalText(f *testing.F) {
	for _, value := range distinctValues() {
		text, err := value.MarshalText()
		require.NoError(f, err)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		requireSurvivesJSON(t, engine.TextValue(text))
		requireSurvivesJSON(t, engine.BlobValue(text))
		var value engine.Value
		if value.UnmarshalText(text) == nil {
			requireSurvivesJSON(t, value)
		}
	})
}

func TestCopiesOutliveTheBytesThatAValueRefersTo(t *testing.T) {
	buffer := []byte("old")
	value := engine.TextValue(buffer)
	clone, plain, text := value.Clone(), value.Any(), value.String()
	copy(buffer, "new")
	assert.Equal(t, []any{"new", "old", "old", "old"}, []any{string(value.Bytes()), string(clone.Bytes()), plain, text})
	assert.NotNil(t, engine.BlobValue([]byte{}).Clone().Bytes())
}
