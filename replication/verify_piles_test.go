package replication

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPilesAreSmallAndKeepKeysTogether(t *testing.T) {
	t.Parallel()
	const keys, rowBytes = 300, 40_000
	p := newPiles()
	defer p.close()
	p.largest = 5 * rowBytes
	values := strings.Repeat("v", rowBytes)
	for _, sourceKey := range []string{"source", ""} {
		for key := range keys {
			require.NoError(t, p.add(suspect{strconv.Itoa(key), values, sourceKey}))
		}
	}
	seen := 0
	require.NoError(t, p.each(func(read func(func(suspect) error) error) error {
		part := map[string][]string{}
		err := read(func(row suspect) error {
			assert.Len(t, row.values, rowBytes)
			part[row.key] = append(part[row.key], row.sourceKey)
			return nil
		})
		for _, sides := range part {
			assert.Equal(t, []string{"source", ""}, sides)
		}
		assert.LessOrEqual(t, len(part), 2)
		seen += len(part)
		return err
	}))
	assert.Equal(t, keys, seen)
}
