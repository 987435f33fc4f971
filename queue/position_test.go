package queue

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzPosition(f *testing.F) {
	f.Add("10:20:10,14", "12:20:14")
	f.Add("7", "-7")
	f.Add("1:2:3'); --", "")
	f.Fuzz(func(t *testing.T, a, b string) {
		p, q := Position{Snapshot: a}, Position{Snapshot: b}
		require.False(t, p.Before(q) && q.Before(p))
		require.GreaterOrEqual(t, p.view().horizon, int64(0))
		require.Subset(t, p.view().open, p.view().endedBy(q.view()))
		require.Empty(t, p.view().endedBy(p.view()))
	})
}
