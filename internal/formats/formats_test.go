package formats

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

var write = flag.Bool("write", false, "write the fixtures that the present format version lacks")

func TestMain(m *testing.M) { pgtest.Main(m) }

// fixture is a scene as one format version left it in one engine.
type fixture struct {
	scene
	version int
	dialect engine.Dialect
}

func (f fixture) path(role string) string {
	return filepath.Join("testdata", fmt.Sprint("v", f.version), string(f.dialect), f.name+"."+role+".sql")
}

func eachFixture(t *testing.T, version int, test func(*testing.T, fixture)) {
	for _, dialect := range []engine.Dialect{engine.Postgres, engine.SQLite} {
		for _, s := range scenes(dialect) {
			t.Run(fmt.Sprintf("v%d_%s_%s", version, dialect, s.name), func(t *testing.T) { test(t, fixture{s, version, dialect}) })
		}
	}
}

func TestThePresentFormatHasItsFixtures(t *testing.T) {
	eachFixture(t, engine.FormatVersion, func(t *testing.T, f fixture) {
		if _, err := os.Stat(f.path("source")); err == nil {
			return
		}
		require.True(t, *write, "%s is missing; run: go test ./internal/formats -write", f.path("source"))
		p := newPair(t, f.dialect)
		f.begin(t, p)
		p.save(t, f)
	})
}

func TestEveryFormatIsResumed(t *testing.T) {
	for version := 1; version <= engine.FormatVersion; version++ {
		eachFixture(t, version, func(t *testing.T, f fixture) { f.finish(t, restore(t, f)) })
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	message := fmt.Sprintf("has format version 99, and this release reads up to %d: upgrade tablerelay", engine.FormatVersion)
	eachFixture(t, engine.FormatVersion, func(t *testing.T, f fixture) {
		p := restore(t, f)
		stamps := p.stamps(t)
		require.NotEmpty(t, stamps)
		for _, s := range stamps {
			s.set(t, engine.FormatVersion, 99)
			before := p.userRows(t)
			err := f.resume(t.Context(), p)
			require.ErrorIs(t, err, engine.ErrNewerFormat, s.update)
			require.ErrorContains(t, err, message, s.update)
			require.Equal(t, before, p.userRows(t), s.update)
			s.set(t, 99, engine.FormatVersion)
		}
		// The refusals have spoilt nothing for the release that can read the state.
		f.finish(t, p)
	})
}

// stamp is a place that holds a format version.
type stamp struct {
	db *database
	// update changes the version from $old to $new.
	update string
}

func (s stamp) set(t *testing.T, from, to int) {
	s.db.Exec(t, strings.NewReplacer("$old", fmt.Sprint(from), "$new", fmt.Sprint(to)).Replace(s.update))
}

// stamps asks the catalog, so that no new kind of state escapes the test.
func (p pair) stamps(t *testing.T) (stamps []stamp) {
	for _, db := range []*database{p.source, p.target} {
		for _, table := range db.tablesWith(t, "format") {
			stamps = append(stamps, stamp{db, "UPDATE " + table + " SET format = $new" + keepingBirth(table) + " WHERE format = $old"})
			if table != db.checkpoints() {
				continue
			}
			for _, prefix := range db.Strings(t, `SELECT DISTINCT substr(key, 1, 4) FROM `+table+` WHERE value LIKE '{"format":%'`) {
				stamps = append(stamps, stamp{db, "UPDATE " + table +
					` SET value = replace(value, '{"format":$old,', '{"format":$new,') WHERE key LIKE '` + prefix + `%'`})
			}
		}
	}
	return stamps
}

func (p pair) userRows(t *testing.T) (rows []string) {
	for _, db := range []*database{p.source, p.target} {
		for _, table := range db.tablesWith(t, "price") {
			rows = append(rows, db.Strings(t, "SELECT * FROM "+table+" ORDER BY id")...)
		}
	}
	return rows
}
