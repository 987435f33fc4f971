package layout

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The libraries that the core may import, as prefixes of import paths.
const (
	pgx    = "github.com/jackc/pgx/v5"
	sqlite = "modernc.org/sqlite"
	zstd   = "github.com/klauspost/compress/zstd"
	xSync  = "golang.org/x/sync"
	xTime  = "golang.org/x/time"
	xSys   = "golang.org/x/sys" // for file locks; SQLite's driver brings it anyway
)

// rule says what a public package may use.
type rule struct {
	// below lists the public packages that it may depend on, directly or through others.
	below []string
	// libraries lists those that it, and the internal packages that it reaches, may import besides x/sync and x/time.
	libraries []string
}

func rules() map[string]rule {
	features := []string{"engine", "accessplan", "queue", "trigger", "compression"}
	all := append(slices.Clip(features), "replication")
	return map[string]rule{
		"engine":            {},
		"engine/postgres":   {[]string{"engine"}, []string{pgx}},
		"engine/sqlite":     {[]string{"engine"}, []string{sqlite, xSys}},
		"engine/enginetest": {[]string{"engine"}, []string{"github.com/stretchr/testify"}},
		"accessplan":        {[]string{"engine"}, []string{zstd}},
		"queue":             {[]string{"engine"}, nil},
		"compression":       {[]string{"engine"}, nil},
		"trigger":           {[]string{"engine", "queue"}, nil},
		"replication":       {features, nil},

		"replication/monitor":     {all, []string{"github.com/prometheus/client_golang", "github.com/dustin/go-humanize"}},
		"replication/distributed": {append(slices.Clip(all), "engine/postgres"), []string{pgx, "github.com/riverqueue/river"}},
	}
}

func under(path string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return path == prefix || strings.HasPrefix(path, prefix+"/") })
}

func TestImportsRunOneWay(t *testing.T) {
	byPath := map[string]pkg{}
	for _, p := range list(t, "-deps", "./...") {
		byPath[p.ImportPath] = p
	}
	for _, p := range public(t) {
		rule, known := rules()[p.short()]
		assert.True(t, known, "%s is a new public package: give it a rule", p.short())

		importers := []pkg{p}
		for _, dep := range p.Deps {
			switch short, ours := strings.CutPrefix(dep, module); {
			case ours && isInternal(dep):
				importers = append(importers, byPath[dep])
			case ours:
				assert.Contains(t, rule.below, short, "%s may not depend on %s", p.short(), short)
			}
		}
		for _, importer := range importers {
			for _, path := range importer.Imports {
				allowed := byPath[path].Standard || strings.HasPrefix(path, module) || under(path, append(rule.libraries, xSync, xTime))
				assert.True(t, allowed, "%s may not use %s, which %s imports", p.short(), path, importer.short())
			}
		}
	}
}

func TestTheCommandIsMainOnly(t *testing.T) {
	for _, path := range list(t, "./cmd/tablerelay")[0].Imports {
		if strings.Contains(path, ".") {
			assert.Equal(t, module+"internal/cli", path)
		}
	}
}

// The modules are listed, not the forbidden ones, so that SQLite, River, Prometheus and whatever comes next all fail.
func TestAPostgresProgramLinksOnlyWhatItNeeds(t *testing.T) {
	needed := []string{strings.TrimSuffix(module, "/"), "github.com/jackc", "github.com/klauspost/compress", "golang.org/x"}
	for _, p := range list(t, "-deps", "./engine/postgres", "./replication", "./compression", "./queue") {
		assert.True(t, p.Standard || under(p.Module.Path, needed), "it links %s", p.ImportPath)
	}
}

func TestASQLiteProgramLinksNoPostgresDriver(t *testing.T) {
	for _, p := range list(t, "-deps", "./engine/sqlite", "./replication", "./compression", "./queue") {
		assert.False(t, under(p.ImportPath, []string{pgx}), "it links %s", p.ImportPath)
	}
}
