//go:build linux

package torture

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
)

// spareColumns are the names that migrations add, drop and rename. They are few, so that a dropped one comes back.
var spareColumns = []string{"x0", "x1", "x2"}

// migrate changes a table's definition or storage. Only one client migrates, so what it reads stays true.
func (c *client) migrate() {
	if c.settled.Load() {
		return
	}
	t, postgres := pick(c.dice, c.tables...), c.source.Dialect == engine.Postgres
	alone := func(kind, statement string) {
		c.note("application: %s", statement)
		c.attempt(kind, func() error {
			_, err := c.db.ExecContext(c.ctx, statement)
			return err
		})
	}
	switch n := c.IntN(100); {
	case n < 15 && postgres:
		alone("vacuum", "VACUUM FULL "+pick(c.dice, t.name, t.name, pick(c.dice, bankTables...)))
	case n < 20 && postgres:
		alone("vacuum", "VACUUM ANALYZE "+t.name)
	case n < 12:
		alone("vacuum", "VACUUM")
	case n < 35:
		steps := []string{"DELETE FROM " + t.name, "INSERT " + t.into(c.dice, 0, 1+t.rows/2, 0)}
		if postgres {
			steps[0] = "TRUNCATE " + t.name
		}
		c.note("application: %s", steps[0])
		c.attempt("truncate", func() error { return c.run(steps[:c.between(1, 2)], (*sql.Tx).Commit) })
	default:
		c.attempt("column change", func() error {
			columns, err := columnsOf(c.ctx, c.db, t.dialect, t.name)
			if err != nil {
				return err
			}
			steps := c.changeColumn(t, columns)
			c.note("application: %.200s", strings.Join(steps, "; "))
			return c.run(steps, pick(c.dice, (*sql.Tx).Commit, (*sql.Tx).Commit, (*sql.Tx).Commit, (*sql.Tx).Rollback))
		})
	}
}

func (c *client) changeColumn(t *table, columns []string) []string {
	name, other, kind := pick(c.dice, spareColumns...), pick(c.dice, spareColumns...), pick(c.dice, valueKinds[t.dialect]...)
	alter := "ALTER TABLE " + t.name + " "
	add := alter + "ADD COLUMN " + name + " " + kind.name
	fill := fmt.Sprintf("UPDATE %s SET %s = %s WHERE n %% 4 = %d", t.name, name, kind.draw(c.dice), c.IntN(4))
	switch n := c.IntN(100); {
	case !slices.Contains(columns, name) && n < 25:
		return []string{alter + "ADD COLUMN " + name + " integer DEFAULT 7"}
	case !slices.Contains(columns, name):
		return []string{add, fill}[:c.between(1, 2)]
	case n < 35 && !slices.Contains(columns, other):
		return []string{alter + "RENAME COLUMN " + name + " TO " + other}
	case n < 50 && t.dialect == engine.Postgres:
		return []string{fmt.Sprintf("%sALTER COLUMN %[2]s DROP DEFAULT, ALTER COLUMN %[2]s TYPE text USING left(%[2]s::text, 9) || n", alter, name)}
	case n < 65:
		return []string{alter + "DROP COLUMN " + name, add, fill}
	default:
		return []string{alter + "DROP COLUMN " + name}
	}
}

func columnsOf(ctx context.Context, db *sql.DB, dialect engine.Dialect, table string) ([]string, error) {
	query := `SELECT group_concat(name, ',') FROM pragma_table_info($1)`
	if dialect == engine.Postgres {
		query = `SELECT string_agg(attname, ',') FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped`
	}
	var list string
	err := db.QueryRowContext(ctx, query, table).Scan(&list)
	return strings.Split(list, ","), err
}
