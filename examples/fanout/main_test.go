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
	run(t.Context(), &out, pgtest.URL(t), pgtest.URL(t))
	require.Equal(t, `loaded: warehouse 3 orders worth 60; europe 2 orders worth 40
suspended: warehouse 4 orders worth 100; europe 2 orders worth 40
resumed: warehouse 4 orders worth 100; europe 3 orders worth 80
`, out.String())
}
