package trigger

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/sqltext"
)

func FuzzFingerprint(f *testing.F) {
	f.Add([]byte(`{"shape":"a","triggers":"b","storage":{"file":7},"columns":[{"id":1,"name":"k","type":20}],"leaves":[{"id":9}]}`))
	f.Add([]byte(`{"types":{"label 1":"red"},"fault":"gone"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var first, second Fingerprint
		if json.Unmarshal(text, &first) != nil {
			return
		}
		stored, err := json.Marshal(first)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(stored, &second))
		require.True(t, first.Equal(second))
		require.False(t, second.Since(first).Shape)
	})
}

func FuzzCutsShort(f *testing.F) {
	for _, seed := range []string{"SELECT RAISE(IGNORE)", "raise /* ' */ (fail, 'x')", "'"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		require.True(t, cutsShort("SELECT RAISE(FAIL, 'no'); "+sql))
		require.False(t, cutsShort("SELECT "+sqltext.SQLiteString(sql)))
	})
}
