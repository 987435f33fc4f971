package replication

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCensusBetween(t *testing.T) {
	t.Parallel()
	of := func(rows string) census {
		c := census{}
		for _, row := range rows {
			c[int64(row)]++
		}
		return c
	}
	for _, c := range []struct {
		name, before, held, after string
		ok                        bool
	}{
		{"appended to", "aab", "aabc", "aabcd", true},
		{"deleted from", "abc", "ab", "a", true},
		{"one row updated twice", "a1", "a2", "a3", true},
		{"a steady row is missing", "aab", "abc", "aabcd", false},
		{"a steady row is changed", "ab1", "aB2", "ab3", false},
		{"a steady row is doubled", "ab", "abb", "abcd", false},
		{"an extra row beside appends", "ab", "abx", "abcd", false},
		{"an extra row beside deletes", "abc", "ax", "a", false},
		{"an extra row beside an update", "a1", "a2x", "a3", false},
	} {
		_, _, ok := of(c.held).between(of(c.before), of(c.after))
		assert.Equal(t, c.ok, ok, c.name)
	}
	steady, pending, _ := of("aab2").between(of("aab1"), of("aab3c"))
	assert.Equal(t, []int64{3, 2}, []int64{steady, pending})
}
