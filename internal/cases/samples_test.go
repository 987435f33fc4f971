package cases

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

// sample reads a file of the public sample databases, which are kept beside the repository.
func sample(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", "..", "..", "shared", "samples", name))
	if os.IsNotExist(err) {
		t.Skipf("the sample %s is absent", name)
	}
	require.NoError(t, err)
	return string(content)
}

func psql(t *testing.T, db *dbtest.DB, script string) {
	t.Helper()
	cmd := exec.CommandContext(bounded(t), pgtest.Program(t, "psql"), "-X", "-q", "-v", "ON_ERROR_STOP=1", db.URL)
	cmd.Env, cmd.Stdin = append(os.Environ(), "PGCLIENTENCODING=UTF8"), strings.NewReader(script)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// dropPagilasTwinIndexes drops one of each pair of identical indexes, since a copy gets only the other.
func dropPagilasTwinIndexes(t *testing.T, db *dbtest.DB) {
	for month := range 6 {
		db.Exec(t, fmt.Sprintf("DROP INDEX payment_p2022_%02d_customer_id_idx", month+1))
	}
}

func TestSampleDatabases(t *testing.T) {
	t.Parallel()
	samples := map[string]struct {
		open    func(t *testing.T) *dbtest.DB
		changes string
		// next inserts a row, and returns an id that must be nextID.
		next   string
		nextID int64
		// orphan breaks a foreign key.
		orphan string
	}{
		"chinook in sqlite": {
			open: func(t *testing.T) *dbtest.DB {
				path := filepath.Join(t.TempDir(), "chinook.db")
				require.NoError(t, os.WriteFile(path, []byte(sample(t, "chinook/Chinook_Sqlite.sqlite")), 0o600))
				return dbtest.Open(t, "sqlite:"+path)
			},
			changes: `UPDATE Track SET UnitPrice = 1.29 WHERE GenreId = 2; DELETE FROM PlaylistTrack WHERE PlaylistId = 5;
				INSERT INTO Artist VALUES (500, 'Björk'); UPDATE Employee SET ReportsTo = 8, HireDate = '2024-01-02 00:00:00' WHERE EmployeeId = 1`,
			next: `INSERT INTO "Artist" ("Name") VALUES ('next') RETURNING "ArtistId"`, nextID: 501,
			orphan: `UPDATE "Album" SET "ArtistId" = 9999`,
		},
		"chinook in postgres": {
			open: func(t *testing.T) *dbtest.DB {
				_, script, _ := strings.Cut(sample(t, "chinook/Chinook_PostgreSql.sql"), `\c chinook;`)
				db := dbtest.Postgres(t)
				psql(t, db, script)
				return db
			},
			changes: `UPDATE track SET unit_price = 1.29 WHERE genre_id = 2; DELETE FROM playlist_track WHERE playlist_id = 5;
				INSERT INTO artist VALUES (500, 'Björk'); UPDATE employee SET reports_to = 8, hire_date = now() WHERE employee_id = 1`,
			next: `INSERT INTO artist VALUES (501, 'next') RETURNING artist_id`, nextID: 501,
			orphan: `UPDATE album SET artist_id = 9999`,
		},
		"pagila": {
			open: func(t *testing.T) *dbtest.DB {
				script := sample(t, "pagila/pagila-schema.sql") + sample(t, "pagila/pagila-data.sql")
				db := dbtest.Postgres(t)
				psql(t, db, script)
				return db
			},
			changes: `UPDATE film SET rating = 'R', special_features = special_features || '{"a, b"}', title = title || '!' WHERE film_id < 50;
				UPDATE payment SET payment_date = '2022-07-15' WHERE customer_id = 1; DELETE FROM payment WHERE customer_id = 2;
				UPDATE language SET language_id = 60 WHERE language_id = 6;
				INSERT INTO actor (first_name, last_name) VALUES ('A', 'B'), ('C', 'D'); DELETE FROM actor WHERE first_name = 'C'`,
			next: `INSERT INTO actor (first_name, last_name, last_update) VALUES ('E', 'F', '2024-01-02') RETURNING actor_id`, nextID: 203,
			orphan: `UPDATE city SET country_id = 9999`,
		},
	}
	for name, s := range samples {
		parallel(t, name, func(t *testing.T) {
			ctx, source := bounded(t), s.open(t)
			loaded := dbtest.Postgres(t)
			require.NoError(t, between(t, source, loaded, replication.Config{}).Load(ctx))
			dbtest.RequireEqual(t, source, loaded)

			pg, lite := dbtest.Postgres(t), dbtest.SQLite(t)
			r := between(t, source, pg, replication.Config{})
			_, err := r.Join(lite.Engine, replication.Config{})
			require.NoError(t, err)
			require.NoError(t, r.Once(ctx))
			source.Exec(t, s.changes)
			require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true}))
			assert.Empty(t, ownObjects(t, source))

			for _, target := range []*dbtest.DB{pg, lite} {
				dbtest.RequireEqual(t, source, target)
				assert.Equal(t, s.nextID, target.Int(t, s.next))
			}
			if name == "pagila" {
				dropPagilasTwinIndexes(t, source)
			}
			for _, target := range []*dbtest.DB{pg, loaded} {
				assert.Zero(t, target.Int(t, `SELECT count(*) FROM pg_constraint WHERE NOT convalidated`))
				_, err = target.SQL.ExecContext(ctx, s.orphan)
				assert.ErrorContains(t, err, "violates foreign key")
				if source.Dialect == engine.Postgres {
					requireSameCatalog(t, source, target, tableCatalog)
				}
			}
			assert.Empty(t, lite.Strings(t, `PRAGMA foreign_key_check`))
			lite.SQL.SetMaxOpenConns(1)
			lite.Exec(t, `PRAGMA foreign_keys = ON`)
			_, err = lite.SQL.ExecContext(ctx, s.orphan)
			assert.ErrorContains(t, err, "FOREIGN KEY")
		})
	}
}
