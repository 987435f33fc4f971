package formats

import (
	"context"
	"testing"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/dbtest"
)

type pair struct{ source, target *database }

// database is known by its role alone, so that it is the same one on every machine.
type database struct {
	*dbtest.DB
	role string
}

func newPair(t *testing.T, dialect engine.Dialect) pair {
	open := func(role string) *database {
		db := &database{dbtest.New(t, dialect), role}
		switch actual := db.Engine.(type) {
		case *postgres.Engine:
			db.Engine = portablePostgres{actual, role}
		case *sqlite.Engine:
			db.Engine = portableSQLite{actual, role}
		}
		return db
	}
	return pair{open("source"), open("target")}
}

type portablePostgres struct {
	*postgres.Engine
	role string
}

func (e portablePostgres) Info(ctx context.Context) (engine.Info, error) {
	info, err := e.Engine.Info(ctx)
	info.ID, info.Place, info.Label = e.role, e.role+"@5432/", "postgres://localhost:5432/"+e.role
	return info, err
}

type portableSQLite struct {
	*sqlite.Engine
	role string
}

func (e portableSQLite) Info(ctx context.Context) (engine.Info, error) {
	info, err := e.Engine.Info(ctx)
	if info.ID == info.Place {
		info.ID = e.role // the file has no id of its own
	}
	info.Place, info.Label = e.role, "sqlite:"+e.role+".db"
	return info, err
}

func (db *database) checkpoints() string { return db.Dialect.Own("checkpoints").String() }

// tablesWith lists the tables that have a column.
func (db *database) tablesWith(t *testing.T, column string) []string {
	if db.Dialect == engine.SQLite {
		return db.Strings(t, `
			SELECT m.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.type = 'table' AND c.name = $1 ORDER BY 1`, column)
	}
	return db.Strings(t, `
		SELECT c.oid::regclass::text FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
		WHERE c.relkind = 'r' AND c.oid >= 16384 AND a.attname = $1 ORDER BY 1`, column)
}

// count is the number of rows, or -1 while there is no such table.
func (db *database) count(from string) (n int) {
	if db.SQL.QueryRow("SELECT count(*) FROM "+from).Scan(&n) != nil {
		return -1
	}
	return n
}
