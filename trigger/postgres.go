package trigger

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
)

// postgres logs keys as text, many to an entry. A composite key is a row of a two-dimensional array.
type postgres struct{}

func postgresSQL(statement string, more ...sqltext.Vars) string {
	return fill(engine.Postgres, statement, more...)
}

func (postgres) columns() []string { return []string{"at timestamptz", "op integer", "keys text[]"} }

// Holding several tables' locks at once could deadlock with the application.
func (postgres) together() int { return 1 }

func (postgres) exclude(ctx context.Context, tx engine.Tx) error {
	_, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('tablerelay'))`)
	return err
}

// installed reads the catalog, since a backend's cache may not know yet what the last holder of the lock did.
func (postgres) installed(ctx context.Context, tx engine.Tx) (bool, error) {
	name := engine.Postgres.Own("captures")
	row, err := engine.QueryRow(ctx, tx, `
		SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2`,
		name.Schema, name.Name)
	return row != nil, err
}

func (postgres) identify(context.Context, engine.Tx) error { return nil }

// A regclass follows its table through a rename, and through a dump. Subscribers, which need not have the table under
// that name, keep it as text.
const postgresTables = `CREATE TABLE IF NOT EXISTS {captures} (
  lane integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, format integer NOT NULL,
  relation {relation}, key text[] NOT NULL, by_row boolean NOT NULL);
CREATE TABLE IF NOT EXISTS {users} (lane integer, consumer text, PRIMARY KEY (lane, consumer));
`

func (postgres) create(ctx context.Context, tx engine.Tx, buffer queue.Buffer) error {
	script := postgresSQL(postgresTables, sqltext.Vars{"relation": "regclass NOT NULL UNIQUE"})
	for _, table := range buffer.Tables() {
		// Compressing an entry would cost the writer more than all the rest.
		script += sqltext.Fill(`ALTER TABLE {table} SET (toast_tuple_target = 8160), ALTER keys SET STORAGE EXTERNAL;`,
			sqltext.Vars{"table": table.SQL()})
	}
	_, err := tx.Exec(ctx, script)
	return err
}

func (postgres) drop(ctx context.Context, tx engine.Tx, installed bool) error {
	if !installed {
		return nil
	}
	_, err := tx.Exec(ctx, postgresSQL(`SET LOCAL lock_timeout = '100ms'; DROP TABLE {users}, {captures}`))
	return err
}

func (postgres) release(ctx context.Context, tx engine.Tx, lane int) error {
	tables, err := readPostgresLanes(ctx, tx, []int{lane})
	if err != nil {
		return err
	}
	// CASCADE finds our triggers wherever they are, on detached partitions too.
	drop := fmt.Sprintf(`SET LOCAL lock_timeout = '100ms'; DROP FUNCTION IF EXISTS %s(), %s CASCADE`,
		functionName(lane).SQL(), nameTest(lane).SQL())
	if len(tables) == 0 {
		_, err := tx.Exec(ctx, drop)
		return err
	}
	t := tables[0]
	if err = t.lock(ctx, tx, "ACCESS EXCLUSIVE", t.tree()); err == nil {
		_, err = tx.Exec(ctx, drop)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", t.Name, err)
	}
	return nil
}

// The first lock stops no writer, so we can wait for it until autovacuum has given way, which it does after
// deadlock_timeout. Writers do queue behind the second, so that wait is short.
const postgresLock = `
	DO $$ BEGIN PERFORM set_config('lock_timeout',
		(extract(epoch FROM current_setting('deadlock_timeout')::interval) * 1000 + 500)::bigint::text, true); END $$;
	LOCK TABLE {all} IN SHARE UPDATE EXCLUSIVE MODE;
	SET LOCAL lock_timeout = {first_wait};
	LOCK TABLE {first} IN {mode} MODE;
	SET LOCAL lock_timeout = {other_wait};
	LOCK TABLE {all} IN {mode} MODE;
	SELECT to_regclass({name})::oid = {oid}`

// lockMillis is how long writers may queue behind us for a table, and again for all its partitions together.
const lockMillis = 100

// lock locks members of the table's tree, and makes sure that its name still means the same table.
func (t *postgresTable) lock(ctx context.Context, tx engine.Tx, mode string, members []engine.Name) error {
	only := func(name engine.Name) string { return "ONLY " + name.SQL() }
	row, err := engine.QueryRow(ctx, tx, sqltext.Fill(postgresLock, sqltext.Vars{
		"first": only(members[0]), "all": sqltext.Join(members, ", ", only), "mode": mode,
		"first_wait": strconv.Itoa(lockMillis), "other_wait": strconv.Itoa(max(lockMillis/len(members), 1)),
		"name": sqltext.PostgresString(t.Name.SQL()), "oid": fmt.Sprint(t.OID),
	}))
	switch {
	case engine.IsPassing(err):
		return fmt.Errorf("lock the table, which a long transaction may be holding (see pg_stat_activity): %w", err)
	case err == nil && !row[0].Bool():
		return engine.Passing(errors.New("the table was replaced while we waited for its lock"))
	}
	return err
}

const postgresChanges = `
	SELECT l.lane, (
		SELECT json_build_object(
			'keys', coalesce(sum(array_length(e.keys, 1)), 0),
			'removals', count(*) FILTER (WHERE e.op <> {inserted}),
			'whole', count(*) FILTER (WHERE e.op = {whole}),
			'broken', count(*) FILTER (WHERE e.op = {broken}),
			'oldest', (extract(epoch FROM min(e.at)) * 1000000)::bigint)::text
		FROM ({entries}) e HAVING count(*) > 0)
	FROM unnest(ARRAY[{lanes}]) l(lane)`

func (postgres) changesSQL(b *queue.Batch, since queue.Position, lanes []int) string {
	return postgresSQL(postgresChanges,
		sqltext.Vars{"entries": b.Entries(since, "l.lane", "at, op, keys"), "lanes": laneList(lanes)})
}

// A column that is added again has another number, which the fingerprint shows.
func (postgres) alterationsSQL() string { return "" }

func (postgres) replaced(context.Context, *queue.Batch, queue.Position, []int) ([]int, error) {
	return nil, nil
}

// keysSQL unnests the columns of a composite key side by side, so no text is parsed twice.
func (postgres) keysSQL(entries string, key []engine.Column) string {
	var typed, unnested []string
	for i, column := range key {
		array := "e.keys"
		if len(key) > 1 {
			array = fmt.Sprintf("e.keys[:][%d:%[1]d]", i+1)
		}
		unnested = append(unnested, fmt.Sprintf("pg_catalog.unnest(%s) AS k%d", array, i))
		typed = append(typed, fmt.Sprintf("CAST(k.k%d AS %s) AS %s", i, column.Type, engine.Quote(column.Name)))
	}
	return sqltext.Fill(`SELECT {typed} FROM (SELECT {unnested} FROM ({entries}) e) k`,
		sqltext.Vars{"typed": commas(typed), "unnested": commas(unnested), "entries": entries})
}
