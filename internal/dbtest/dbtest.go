// Package dbtest gives tests a database of either engine, and an independent judge of whether a copy is right.
package dbtest

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

// Engine is all that both engines are.
type Engine interface {
	engine.Source
	engine.Sink
	engine.Transactor
	engine.Designer
}

// DB is a database, as tablerelay and as its application reach it.
type DB struct {
	// Engine has connections of its own. It is nil in a DB from Connect.
	Engine Engine
	// URL is postgres://… or sqlite:PATH.
	URL     string
	Dialect engine.Dialect
	// SQL is the application's connections.
	SQL *sql.DB
}

// Postgres makes an empty PostgreSQL database. The package's TestMain must call pgtest.Main.
func Postgres(t testing.TB) *DB {
	t.Helper()
	return Open(t, pgtest.URL(t))
}

// SQLite makes an empty SQLite file in WAL mode.
func SQLite(t testing.TB) *DB {
	t.Helper()
	url := "sqlite:" + filepath.Join(t.TempDir(), "test.db")
	db := Open(t, url)
	db.Exec(t, "PRAGMA journal_mode = WAL")
	return db
}

// New makes an empty database of a dialect.
func New(t testing.TB, dialect engine.Dialect) *DB {
	t.Helper()
	if dialect == engine.SQLite {
		return SQLite(t)
	}
	return Postgres(t)
}

// Open opens a database until the test ends. A SQLite file keeps its journal mode.
func Open(t testing.TB, url string) *DB {
	t.Helper()
	connect := func() *DB {
		db, err := Connect(url)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, db.SQL.Close()) })
		return db
	}
	db := connect()
	if db.Dialect == engine.SQLite {
		db.Engine = sqlite.New(connect().SQL)
	} else {
		db.Engine = postgres.New(pgtest.Pool(t, url))
	}
	return db
}

// Connect opens a database with a plain driver only, which is enough for Compare. The caller closes its SQL.
func Connect(url string) (*DB, error) {
	db := &DB{URL: url, Dialect: engine.Postgres}
	driver, address := "pgx", url
	if path, ok := strings.CutPrefix(url, "sqlite:"); ok {
		db.Dialect = engine.SQLite
		path = strings.NewReplacer("%", "%25", "?", "%3f", "#", "%23").Replace(path)
		driver, address = "sqlite", "file:"+path+"?_pragma=busy_timeout(30000)&_txlock=immediate"
	}
	var err error
	db.SQL, err = sql.Open(driver, address)
	return db, err
}

// Each runs a parallel subtest on an empty database of each engine.
func Each(t *testing.T, test func(t *testing.T, db *DB)) {
	for _, dialect := range dialects() {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			test(t, New(t, dialect))
		})
	}
}

// Pairs runs a parallel subtest, named like postgres_to_sqlite, on two empty databases of each pairing.
func Pairs(t *testing.T, test func(t *testing.T, source, target *DB)) {
	for _, from := range dialects() {
		for _, to := range dialects() {
			t.Run(fmt.Sprintf("%s_to_%s", from, to), func(t *testing.T) {
				t.Parallel()
				test(t, New(t, from), New(t, to))
			})
		}
	}
}

func dialects() []engine.Dialect { return []engine.Dialect{engine.Postgres, engine.SQLite} }

// Exec runs a statement, or without arguments several. Arguments are $1, $2 and so on.
func (db *DB) Exec(t testing.TB, query string, args ...any) {
	t.Helper()
	_, err := db.SQL.ExecContext(context.Background(), query, args...)
	require.NoError(t, err, "%.500s", query)
}

// Int is the one value of a query.
func (db *DB) Int(t testing.TB, query string, args ...any) int64 {
	t.Helper()
	var n int64
	require.NoError(t, db.SQL.QueryRowContext(context.Background(), query, args...).Scan(&n), query)
	return n
}

// Strings is the rows of a query, each as its values joined by "|", with NULL spelt out. Values are as the driver
// gives them, so cast dates to text.
func (db *DB) Strings(t testing.TB, query string, args ...any) []string {
	t.Helper()
	var lines []string
	err := scan(context.Background(), db.SQL, query, args, func(row []any) {
		values := make([]string, len(row))
		for i, value := range row {
			switch value := value.(type) {
			case nil:
				values[i] = "NULL"
			case []byte:
				values[i] = string(value)
			default:
				values[i] = fmt.Sprint(value)
			}
		}
		lines = append(lines, strings.Join(values, "|"))
	})
	require.NoError(t, err, query)
	return lines
}

func scan(ctx context.Context, db *sql.DB, query string, args []any, each func(row []any)) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	row, pointers := make([]any, len(columns)), make([]any, len(columns))
	for i := range row {
		pointers[i] = &row[i]
	}
	for rows.Next() {
		if err := rows.Scan(pointers...); err != nil {
			return err
		}
		each(row)
	}
	return rows.Err()
}
