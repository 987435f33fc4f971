package config_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/config"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"source: sqlite:a.db\ntargets: [sqlite:b.db]\nworkers: 8\ninterval: 5m\n",
		"per-table:\n  t: &rules {where: 'a > ${LIMIT} AND b = $${x}', drop: [a]}\n  u: {<<: *rules, reading-type: index}\n",
		"targets: &self [*self]", "per-table: &self {<<: *self}", "workers: !!str\n---\nname:", "",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		file, err := config.Parse(text, ".", func(name string) (string, bool) { return "7", name == "LIMIT" })
		if err == nil {
			require.NotNil(t, file)
		} else {
			require.NotEmpty(t, err.Error())
		}
	})
}

func FuzzParseDatabase(f *testing.F) {
	for _, seed := range []string{"", "p@ss", "a/b?c#d", "%zz", "' host=x", "5/x?y="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, start string) {
		if strings.Contains(start, "user=") {
			t.Skip("what follows may rightly be read as a user's name")
		}
		const secret = "Secret4711"
		db, err := config.ParseDatabase("postgres://ann:"+start+secret+"@localhost:5432/shop", ".")
		if err != nil {
			require.NotContains(t, err.Error(), secret)
		}
		require.NotContains(t, db.Label, secret)

		escaped := url.URL{Scheme: "postgres", User: url.UserPassword("ann", start+secret), Host: "localhost:5432", Path: "shop"}
		if db, err = config.ParseDatabase(escaped.String(), "."); err == nil {
			require.Equal(t, "postgres://localhost:5432/shop", db.Label)
		}
	})
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"50_000", "1.5M", "1.5 GiB", "1h30m", "9999999999w", "0 2 * * SAT", "TZ=UTC", "2025/01/01 06:00", "NaN"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var count config.Count
		require.Equal(t, count.Set(text) == nil, count > 0)
		var size config.Size
		require.Equal(t, size.Set(text) == nil, size > 0)
		var duration config.Duration
		require.Equal(t, duration.Set(text) == nil, duration > 0)
		var cron config.Cron
		require.Equal(t, cron.Set(text) == nil, cron.Schedule != nil)
		var instant config.Instant
		require.Equal(t, instant.Set(text) == nil, instant != config.Instant{})
	})
}
