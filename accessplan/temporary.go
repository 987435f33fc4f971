package accessplan

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const temporaryPrefix = "tablerelay_reading_"

var temporaryName = regexp.MustCompile("^" + temporaryPrefix + "[0-9a-f]{20}$")

func isTemporary(index string) bool { return temporaryName.MatchString(index) }

// The temporary indexes of a source: schema, name, validity, and the schema and name of their table, in a row for
// each level of a partition tree. Neither query locks a table.
const (
	postgresTemporaries = `
SELECT n.nspname::text, c.relname::text, i.indisvalid, tn.nspname::text, t.relname::text
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_index i ON i.indexrelid = c.oid
CROSS JOIN LATERAL (SELECT i.indrelid UNION SELECT pg_catalog.pg_partition_ancestors(i.indrelid)::oid) AS above (oid)
JOIN pg_catalog.pg_class t ON t.oid = above.oid
JOIN pg_catalog.pg_namespace tn ON tn.oid = t.relnamespace
WHERE c.relname >= 'tablerelay_reading_' AND c.relname < 'tablerelay_reading_g'
  AND pg_catalog.pg_has_role(c.relowner, 'USAGE')`

	sqliteTemporaries = `
SELECT '', name, 1, '', tbl_name FROM sqlite_schema WHERE type = 'index' AND name GLOB 'tablerelay_reading_*'`
)

// Prepare makes a temporary index if the reading type asks for one, the table has none that fits, and it needs more
// than one chunk. Call it before Plan, and Release after the load.
//
// PostgreSQL builds the index concurrently, which waits for every older snapshot in the database: hold none.
func (p AccessPlanner) Prepare(ctx context.Context, t *engine.Table) error {
	if err := p.prepare(ctx, t); err != nil {
		return fmt.Errorf("make a temporary index on %s: %w", t.Name, err)
	}
	return nil
}

func (p AccessPlanner) prepare(ctx context.Context, t *engine.Table) error {
	x, ok := p.ReadingType.(IndexReading)
	if !ok || !x.temporary || len(x.over(t)) == 0 || x.fitting(t) != nil {
		return nil
	}
	if err := p.Check(t); err != nil {
		return err
	}
	leaves, err := p.measure(ctx, t)
	if leaves = slices.DeleteFunc(leaves, leaf.fits); err != nil || len(leaves) == 0 {
		return err
	}
	return changeIndexes(ctx, p.Source, t, func(ctx context.Context, made map[engine.Name]bool) error {
		for _, l := range leaves {
			r := p.request(t, l)
			index := x.temporaryIndex(r)
			name := engine.Name{Schema: r.Relation().Schema, Name: index.Name}
			valid, exists := made[name]
			if valid {
				continue
			}
			if exists {
				if err := dropIndex(ctx, p.Source, name); err != nil {
					return err
				}
			}
			err := changeIndex(ctx, p.Source, "CREATE INDEX {concurrently} {index} ON {table} ({columns})", sqltext.Vars{
				"index": engine.Quote(index.Name), "table": r.Relation().SQL(), "columns": sqltext.Idents(index.Columns()),
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Release drops the table's temporary indexes, whatever the reading type is now, and also those that a crashed process
// left. Where there are none it costs one query.
func (p AccessPlanner) Release(ctx context.Context, t *engine.Table) error {
	if err := release(ctx, p.Source, t); err != nil {
		return fmt.Errorf("drop the temporary index on %s: %w", t.Name, err)
	}
	return nil
}

// ReleaseAll is Release for all tables of a source. Where there is nothing to drop it costs one query.
func ReleaseAll(ctx context.Context, source engine.DB) error {
	if err := release(ctx, source, nil); err != nil {
		return fmt.Errorf("drop temporary indexes: %w", err)
	}
	return nil
}

func release(ctx context.Context, source engine.DB, t *engine.Table) error {
	if made, err := temporaryIndexes(ctx, source, t); err != nil || len(made) == 0 {
		return err
	}
	return changeIndexes(ctx, source, t, func(ctx context.Context, made map[engine.Name]bool) error {
		for name := range made {
			if err := dropIndex(ctx, source, name); err != nil {
				return err
			}
		}
		return nil
	})
}

// temporaryIndex ends in the key on PostgreSQL, so that it also delivers the parts of a long run of one value.
func (x IndexReading) temporaryIndex(r Request) *engine.Index {
	columns := slices.Clone(x.over(r.Table))
	for _, name := range r.Table.Key {
		if r.postgres() && !slices.Contains(columns, name) {
			columns = append(columns, name)
		}
	}
	index := &engine.Index{Name: temporaryPrefix + sqltext.Digest(r.Relation().SQL(), sqltext.Idents(columns))}
	for _, name := range columns {
		index.Parts = append(index.Parts, engine.IndexPart{Column: name})
	}
	return index
}

// temporaryIndexes maps those of a table, or of all tables if t is nil, to whether they are valid.
func temporaryIndexes(ctx context.Context, source engine.DB, t *engine.Table) (map[engine.Name]bool, error) {
	query := sqliteTemporaries
	if source.Dialect() == engine.Postgres {
		query = postgresTemporaries
	}
	made := map[engine.Name]bool{}
	return made, engine.Transact(ctx, source, engine.Read, func(tx engine.Tx) error {
		return tx.Query(ctx, func(row []engine.Value) error {
			name := func(i int) engine.Name {
				return engine.Name{Schema: string(row[i].Bytes()), Name: string(row[i+1].Bytes())}
			}
			if isTemporary(name(0).Name) && (t == nil || name(3) == t.Name) {
				made[name(0)] = row[2].Bool()
			}
			return nil
		}, query)
	})
}

// changeIndexes lets one process at a time work on a source's temporary indexes. An index that is being built looks
// like one that a crash left invalid, and two concurrent builds can deadlock.
func changeIndexes(ctx context.Context, source engine.DB, t *engine.Table,
	work func(context.Context, map[engine.Name]bool) error,
) error {
	var backoff retry.Backoff
	held, unlock, err := source.TryLock(ctx, temporaryPrefix)
	for errors.Is(err, engine.ErrLocked) {
		if err = backoff.Wait(ctx); err == nil {
			held, unlock, err = source.TryLock(ctx, temporaryPrefix)
		}
	}
	if err != nil {
		return err
	}
	defer unlock()
	made, err := temporaryIndexes(held, source, t)
	if err == nil {
		err = work(held, made)
	}
	if err != nil && held.Err() != nil {
		return context.Cause(held)
	}
	return err
}

func dropIndex(ctx context.Context, source engine.DB, index engine.Name) error {
	return changeIndex(ctx, source, "DROP INDEX {concurrently} IF EXISTS {index}", sqltext.Vars{"index": index.SQL()})
}

func changeIndex(ctx context.Context, source engine.DB, statement string, vars sqltext.Vars) error {
	mode := engine.Write
	vars["concurrently"] = ""
	if source.Dialect() == engine.Postgres {
		mode, vars["concurrently"] = engine.Autocommit, "CONCURRENTLY"
	}
	return engine.Transact(ctx, source, mode, func(tx engine.Tx) error {
		_, err := tx.Exec(ctx, sqltext.Fill(statement, vars))
		return err
	})
}
