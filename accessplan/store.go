package accessplan

import (
	"context"
	"errors"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// A set whose id is NULL has been discarded, and waits for its portions to be swept. Each staging of a chunk is an
// attempt with portions of its own, and the pointer names the one attempt that counts.
const storeTables = `
CREATE {unlogged} TABLE {sets} (
    generation text PRIMARY KEY, id text UNIQUE, format bigint NOT NULL, origin text NOT NULL, chunks {bytes} NOT NULL);
CREATE {unlogged} TABLE {readers} (
    generation text NOT NULL, reader text NOT NULL, PRIMARY KEY (generation, reader));
CREATE {unlogged} TABLE {pointers} (
    generation text NOT NULL, chunk bigint NOT NULL, attempt text NOT NULL,
    portions bigint NOT NULL, row_count bigint NOT NULL, checksum text NOT NULL, PRIMARY KEY (generation, chunk));
CREATE {unlogged} TABLE {cluster} (
    generation text NOT NULL, chunk bigint NOT NULL, attempt text NOT NULL, portion bigint NOT NULL,
    data {bytes} NOT NULL, PRIMARY KEY (generation, chunk, attempt, portion))`

const (
	sqliteStoreExists = `SELECT 1 FROM sqlite_schema WHERE name = 'tablerelay_cluster_sets'`

	// Unlike to_regclass, a query of the catalog sees what was committed while we waited for the lock.
	postgresStoreExists = `
SELECT 1 FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE nspname = 'tablerelay' AND relname = 'cluster_sets'`

	// Dropping the tables must not queue for long behind a dump, with others queued behind the advisory lock.
	postgresStoreLock = `SET LOCAL lock_timeout = '2s'; SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('tablerelay'))`

	postgresSurroundings = `
SELECT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'tablerelay'),
       EXISTS (SELECT FROM pg_catalog.pg_publication WHERE puballtables)`

	// A schema that an administrator made for the role stays, since the role could not make it again.
	postgresSchemaIsSpare = `
SELECT 1 FROM pg_catalog.pg_namespace n
WHERE nspname = 'tablerelay' AND pg_catalog.pg_has_role(nspowner, 'USAGE')
  AND pg_catalog.has_database_privilege(pg_catalog.current_database(), 'CREATE')
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend WHERE refclassid = n.tableoid AND refobjid = n.oid)`
)

// storeTx is a transaction on a cluster store. Its statements name the store's tables by placeholders.
type storeTx struct{ engine.Tx }

func (tx storeTx) postgres() bool { return tx.Dialect() == engine.Postgres }

func (tx storeTx) fill(statement string) string {
	d := tx.Dialect()
	vars := sqltext.Vars{
		"sets": d.Own("cluster_sets").SQL(), "readers": d.Own("cluster_readers").SQL(),
		"pointers": d.Own("cluster_pointers").SQL(), "cluster": d.Own("cluster").SQL(),
		"bytes": "blob", "hold": "",
	}
	if tx.postgres() {
		vars["bytes"], vars["hold"] = "bytea", "FOR KEY SHARE"
	}
	return sqltext.Fill(statement, vars)
}

func (tx storeTx) exec(ctx context.Context, statement string, args ...any) error {
	_, err := tx.Exec(ctx, tx.fill(statement), args...)
	return err
}

func (tx storeTx) row(ctx context.Context, query string, args ...any) ([]engine.Value, error) {
	return engine.QueryRow(ctx, tx.Tx, tx.fill(query), args...)
}

// texts returns the first column of a query.
func (tx storeTx) texts(ctx context.Context, query string, args ...any) (texts []string, err error) {
	err = tx.Query(ctx, func(row []engine.Value) error {
		texts = append(texts, string(row[0].Bytes()))
		return nil
	}, tx.fill(query), args...)
	return texts, err
}

func (tx storeTx) exists(ctx context.Context) (bool, error) {
	query := sqliteStoreExists
	if tx.postgres() {
		query = postgresStoreExists
	}
	row, err := tx.row(ctx, query)
	return row != nil, err
}

func (tx storeTx) create(ctx context.Context) error {
	if !tx.postgres() {
		return tx.exec(ctx, strings.ReplaceAll(storeTables, "{unlogged}", ""))
	}
	row, err := tx.row(ctx, postgresSurroundings)
	if err != nil {
		return err
	}
	var schema, unlogged string
	if !row[0].Bool() {
		schema = "CREATE SCHEMA tablerelay;"
	}
	if row[1].Bool() {
		// Subscribers lack these tables and would halt at their first row. Unlogged tables are not published, and a
		// crash empties all four together, which reads as a set that is gone.
		unlogged = "UNLOGGED"
	}
	// Portions are compressed already.
	return tx.exec(ctx, schema+strings.ReplaceAll(storeTables, "{unlogged}", unlogged)+
		"; ALTER TABLE {cluster} ALTER data SET STORAGE EXTERNAL")
}

func (tx storeTx) drop(ctx context.Context) error {
	err := tx.exec(ctx, `DROP TABLE {sets}; DROP TABLE {readers}; DROP TABLE {pointers}; DROP TABLE {cluster}`)
	if err != nil || !tx.postgres() {
		return err
	}
	if spare, err := tx.row(ctx, postgresSchemaIsSpare); err != nil || spare == nil {
		return err
	}
	return tx.exec(ctx, "DROP SCHEMA tablerelay")
}

// store is the database that holds the cluster and pointer tables.
type store struct{ engine.DB }

func (s store) transact(ctx context.Context, mode engine.Mode, work func(storeTx) error) error {
	return engine.Transact(ctx, s.DB, mode, func(tx engine.Tx) error { return work(storeTx{tx}) })
}

func (s store) exists(ctx context.Context) (exists bool, err error) {
	err = s.transact(ctx, engine.Read, func(tx storeTx) error {
		exists, err = tx.exists(ctx)
		return err
	})
	return exists, err
}

// manage runs work while nobody else can create, join, leave or remove a set.
func (s store) manage(ctx context.Context, work func(tx storeTx, exists bool) error) error {
	return s.transact(ctx, engine.Write, func(tx storeTx) error {
		if tx.postgres() {
			if err := tx.exec(ctx, postgresStoreLock); err != nil {
				return err
			}
		}
		exists, err := tx.exists(ctx)
		if err != nil {
			return err
		}
		return work(tx, exists)
	})
}

// explain turns the error of a statement whose tables were dropped into ErrGone. Call it holding no connection.
func (s store) explain(ctx context.Context, err error) error {
	if err == nil || engine.IsPassing(err) || errors.Is(err, ErrGone) {
		return err
	}
	if exists, lookErr := s.exists(ctx); engine.IsPassing(lookErr) {
		return lookErr
	} else if lookErr == nil && !exists {
		return ErrGone
	}
	return err
}

// remove runs work, which may mark sets as discarded, and then frees their space: the whole store's if no set is left.
// It changes nothing if there is no store.
func (s store) remove(ctx context.Context, work func(storeTx) error) error {
	if exists, err := s.exists(ctx); err != nil || !exists {
		return err
	}
	var discarded []string
	err := s.manage(ctx, func(tx storeTx, exists bool) error {
		if !exists {
			return nil
		}
		if err := tx.checkFormat(ctx); err != nil {
			return err
		}
		if err := work(tx); err != nil {
			return err
		}
		live, err := tx.row(ctx, `SELECT 1 FROM {sets} WHERE id IS NOT NULL LIMIT 1`)
		if err != nil {
			return err
		}
		if live == nil {
			return tx.drop(ctx)
		}
		discarded, err = tx.texts(ctx, `SELECT generation FROM {sets} WHERE id IS NULL`)
		return err
	})
	if err != nil {
		return err
	}
	for _, generation := range discarded {
		if err := s.explain(ctx, s.sweep(ctx, generation)); err != nil && !errors.Is(err, ErrGone) {
			return err
		}
	}
	return nil
}

func (tx storeTx) checkFormat(ctx context.Context) error {
	row, err := tx.row(ctx, `SELECT max(format) FROM {sets}`)
	if err != nil {
		return err
	}
	return engine.CheckFormat("the cluster store", int(row[0].Int()))
}

// sweep deletes a discarded set a chunk at a time, since a SQLite source's writers wait for each transaction.
func (s store) sweep(ctx context.Context, generation string) error {
	for swept := false; !swept; {
		err := s.transact(ctx, engine.WriteLazily, func(tx storeTx) error {
			first, err := tx.row(ctx, `SELECT chunk FROM {cluster} WHERE generation = $1 ORDER BY chunk LIMIT 1`, generation)
			if err != nil {
				return err
			}
			if swept = first == nil; !swept {
				return tx.exec(ctx, `DELETE FROM {cluster} WHERE generation = $1 AND chunk = $2`, generation, first[0])
			}
			for _, table := range []string{"{pointers}", "{readers}", "{sets}"} {
				if err := tx.exec(ctx, `DELETE FROM `+table+` WHERE generation = $1`, generation); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
