package compression

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func FuzzSum(f *testing.F) {
	for _, seed := range []string{"0", "-12.50", ".5", "1.", "1e-300", "+7E2", "010", "0x10", "1/3", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var s sum
		if s.add(engine.TextValue([]byte(text))) == nil {
			require.True(t, s.equals(engine.TextValue([]byte(s.String()))), "%s is printed as %s", text, &s)
		}
	})
}

func FuzzInstant(f *testing.F) {
	for _, seed := range []string{"2024-01-02", "2024-01-02T03:04:05.6-02:30", "2024-01-02 03:04:05.6 +0100 CET m=+0.1", "1704164645.5", "1e999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := instant(engine.TextValue([]byte(text)), time.Second, time.UTC)
		if want, unknown := time.Parse(time.RFC3339Nano, text); err == nil && unknown == nil {
			require.True(t, want.Equal(got), "%s is read as %s", text, got)
		}
	})
}
