package engine_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func TestRowsCopyTheirBytesAsTheyGrow(t *testing.T) {
	rows := engine.NewRows(2)
	sizes := []int{0, 1, 1000, 100, 5000, 1 << 20, 3}
	for range 2 {
		for i, size := range sizes {
			buffer := bytes.Repeat([]byte{byte(i + 1)}, size)
			rows.Append(engine.IntValue(int64(i)), engine.BlobValue(buffer))
			clear(buffer)
		}
		require.Equal(t, len(sizes), rows.Len())
		for i, row := range slices.Collect(rows.All()) {
			require.EqualValues(t, i, row[0].Int())
			require.True(t, row[1].Equal(engine.BlobValue(bytes.Repeat([]byte{byte(i + 1)}, sizes[i]))), "row %d", i)
		}
		assert.Greater(t, rows.Bytes(), 1<<20)
		rows.Reset()
		assert.Zero(t, rows.Len()+rows.Bytes())
	}
}

func TestAdoptedBytesAreSharedAndCounted(t *testing.T) {
	rows, buffer := engine.NewRows(2), make([]byte, 1<<20)
	rows.Adopt(engine.IntValue(1), engine.BlobValue(buffer))
	assert.Same(t, &buffer[0], &rows.Row(0)[1].Bytes()[0])
	assert.True(t, rows.Full())
}

func TestAppendingToARowLeavesTheNextAlone(t *testing.T) {
	rows := engine.NewRows(1)
	rows.Append(engine.TextValue("a"), engine.TextValue("b"))
	_ = append(rows.Row(0), engine.TextValue("x"))
	_ = append(rows.Row(0)[0].Bytes(), 'x')
	assert.Equal(t, "b", rows.Row(1)[0].String())
}

func TestRowsFillUpAndThenReuseTheirBuffers(t *testing.T) {
	for _, value := range []engine.Value{{}, engine.BlobValue(make([]byte, 1000))} {
		rows := engine.NewRows(1)
		fill := func() {
			rows.Reset()
			for n := 0; !rows.Full() && n < 1e6; n++ {
				rows.Append(value)
			}
		}
		fill()
		require.True(t, rows.Full())
		assert.Less(t, rows.Bytes(), 1<<20)
		assert.Zero(t, testing.AllocsPerRun(5, fill))
	}
}
