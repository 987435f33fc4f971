package formats

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

// save writes a file for each database that holds anything.
func (p pair) save(t *testing.T, f fixture) {
	dump := map[engine.Dialect]func(*database, *testing.T) string{
		engine.Postgres: (*database).dumpPostgres, engine.SQLite: (*database).dumpSQLite,
	}[f.dialect]
	for _, db := range []*database{p.source, p.target} {
		if len(db.tablesWith(t, "format")) == 0 {
			continue
		}
		require.NoError(t, os.MkdirAll(filepath.Dir(f.path(db.role)), 0o755))
		require.NoError(t, os.WriteFile(f.path(db.role), []byte(dump(db, t)), 0o644))
	}
}

// dumpNoise is what only psql or one version of the server understands, and comments.
var dumpNoise = regexp.MustCompile(`(?m)^(--|\\|SET |SELECT pg_catalog.set_config).*\n+`)

// passTransactionsSQL uses up transaction ids, so that those in a dump lie in the past of the server that reads it.
const passTransactionsSQL = `DO $$ BEGIN WHILE pg_current_xact_id() < '%d' LOOP COMMIT; END LOOP; END $$;`

func (db *database) dumpPostgres(t *testing.T) string {
	dump, err := exec.Command(pgtest.Program(t, "pg_dump"), "--inserts", "--no-owner", db.URL).Output()
	require.NoError(t, err)
	pass := fmt.Sprintf(passTransactionsSQL, db.Int(t, `SELECT pg_current_xact_id()::text::bigint`))
	return pass + "\n" + strings.TrimSpace(strings.ReplaceAll(dumpNoise.ReplaceAllString(string(dump), ""), ";\n\n\n", ";\n")) + "\n"
}

// dumpSQLite keeps the order of triggers, which capture relies on.
func (db *database) dumpSQLite(t *testing.T) string {
	const objects = `FROM sqlite_master WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite%'`
	statements := db.Strings(t, `SELECT sql `+objects+` AND type = 'table' ORDER BY rowid`)
	for _, table := range db.Strings(t, `SELECT name `+objects+` AND type = 'table' ORDER BY rowid`) {
		values := db.Strings(t, `SELECT format('quote("%w")', name) FROM pragma_table_info($1)`, table)
		for _, row := range db.Strings(t, `SELECT concat_ws(', ', `+strings.Join(values, ", ")+`) FROM `+engine.Quote(table)) {
			statements = append(statements, "INSERT INTO "+engine.Quote(table)+" VALUES ("+row+")")
		}
	}
	statements = append(statements, db.Strings(t, `SELECT sql `+objects+` AND type <> 'table' ORDER BY rowid`)...)
	return strings.Join(statements, ";\n") + ";\n"
}
