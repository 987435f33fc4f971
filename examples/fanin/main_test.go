package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestRun(t *testing.T) {
	var out strings.Builder
	run(t.Context(), &out, pgtest.URL(t))
	require.Equal(t, "lisbon 1, lisbon 2, lisbon 3, oslo 2, oslo 3, rome 3\n", out.String())
}
