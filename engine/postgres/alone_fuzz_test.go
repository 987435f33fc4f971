package postgres

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzStatements(f *testing.F) {
	f.Add("SELECT ';'; ; SELECT $a$;$a$ -- ;\n; /* ; */ COMMIT")
	f.Fuzz(func(t *testing.T, script string) {
		rest := script + "\n"
		for _, statement := range statements(script) {
			var found bool
			_, rest, found = strings.Cut(rest, strings.TrimSpace(statement))
			require.True(t, found, "%q is not a part of the script, in its order", statement)
		}
	})
}
