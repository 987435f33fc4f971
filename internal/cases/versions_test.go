package cases

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

// otherVersionVariable names the folder with the programs of a second major version of PostgreSQL.
const otherVersionVariable = "PG_OTHER_BIN"

// release is a server of one major version.
type release struct {
	major int64
	url   func(t testing.TB, options ...string) string
}

func (r release) database(t *testing.T) *dbtest.DB { return dbtest.Open(t, r.url(t)) }

func twoReleases(t *testing.T) (older, newer release) {
	dir := os.Getenv(otherVersionVariable)
	if dir == "" {
		t.Skipf("%s does not name a second PostgreSQL", otherVersionVariable)
	}
	identify := func(r release) release {
		r.major = r.database(t).Int(t, `SELECT current_setting('server_version_num')::int / 10000`)
		return r
	}
	older = identify(release{url: pgtest.URL}) // starts the shared cluster, before PG_BIN changes
	t.Setenv("PG_BIN", dir)
	newer = identify(release{url: pgtest.Start(t).URL})
	require.NotEqual(t, older.major, newer.major, "%s must name another major version", otherVersionVariable)
	if older.major > newer.major {
		return newer, older
	}
	return older, newer
}

func TestAcrossMajorVersions(t *testing.T) {
	older, newer := twoReleases(t)
	values := postgresValuesStory()
	for name, fill := range map[string]func(t *testing.T, db *dbtest.DB){
		"values": func(t *testing.T, db *dbtest.DB) { db.Exec(t, values.schema+values.rows) },
		"schema": func(t *testing.T, db *dbtest.DB) { db.Exec(t, shopSchema) },
		"pagila": func(t *testing.T, db *dbtest.DB) {
			psql(t, db, sample(t, "pagila/pagila-schema.sql")+sample(t, "pagila/pagila-data.sql"))
			dropPagilasTwinIndexes(t, db)
		},
	} {
		t.Run(fmt.Sprintf("%s from %d to %d and back", name, older.major, newer.major), func(t *testing.T) {
			original := older.database(t)
			fill(t, original)
			source := original
			for _, target := range []*dbtest.DB{newer.database(t), older.database(t)} {
				require.NoError(t, between(t, source, target, replication.Config{}).Load(bounded(t)))
				dbtest.RequireEqual(t, original, target)
				requireSameCatalog(t, original, target, append(tableCatalog, sequenceValues))
				source = target
			}
		})
	}

	t.Run("an infinite interval is never made finite", func(t *testing.T) {
		if older.major >= 17 || newer.major < 17 {
			t.Skip("infinite intervals came with version 17")
		}
		source := newer.database(t)
		source.Exec(t, `CREATE TABLE waits (id integer PRIMARY KEY, span interval); INSERT INTO waits VALUES (1, '1 day'), (2, 'infinity');
			CREATE TABLE lists (id integer PRIMARY KEY, spans interval[]); INSERT INTO lists VALUES (3, '{-infinity}')`)
		for _, m := range modes {
			err := m.run(between(t, source, older.database(t), replication.Config{}), bounded(t))
			assert.ErrorContains(t, err, "row id=2, column span:", m.name)
			assert.ErrorContains(t, err, "row id=3, column spans:", m.name)
		}
	})

	t.Run("what the older lacks is listed", func(t *testing.T) {
		if older.major > 14 || newer.major < 18 {
			t.Skip("it takes versions 14 and 18")
		}
		source, target := newer.database(t), older.database(t)
		source.Exec(t, `CREATE TABLE stays (room int4range, during daterange, code integer CONSTRAINT one_code UNIQUE NULLS NOT DISTINCT,
				twice integer GENERATED ALWAYS AS (code * 2) VIRTUAL, CONSTRAINT wish CHECK (code < 0) NOT ENFORCED,
				CONSTRAINT one_guest PRIMARY KEY (room, during WITHOUT OVERLAPS));
			INSERT INTO stays VALUES ('[1,2)', '[2024-01-01,2024-01-05)', 7)`)
		r := between(t, source, target, replication.Config{})
		require.NoError(t, r.Load(bounded(t)))
		dbtest.RequireEqual(t, source, target)
		for _, what := range []string{"one_code", "wish", "one_guest"} {
			assert.Regexp(t, "left out: .*"+what, notesOf(t, r, "stays"))
		}
		assert.EqualValues(t, 2, target.Int(t, `SELECT count(*) FROM pg_index WHERE indrelid = 'stays'::regclass AND indisunique`))
	})
}
