package trigger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
)

// sqliteKeyColumns is the most that a key can have. Each that is unused costs an entry one byte.
const sqliteKeyColumns = 16

// sqlite logs one key to an entry, in columns without affinity, so that each value keeps its class and its bytes.
type sqlite struct{}

func sqliteSQL(statement string, more ...sqltext.Vars) string {
	return fill(engine.SQLite, statement, append(more, sqltext.Vars{
		"source": engine.SQLite.Own("source").SQL(), "member": strconv.Itoa(memberLane),
	})...)
}

// keySlots names the first n of an entry's columns for a key.
func keySlots(n int) []string {
	slots := make([]string, n)
	for i := range slots {
		slots[i] = "k" + strconv.Itoa(i+1)
	}
	return slots
}

func (sqlite) columns() []string {
	return append([]string{"at REAL", "op INTEGER"}, keySlots(sqliteKeyColumns)...)
}

// The lock is the whole file's anyway, and each commit makes every connection parse the schema again.
func (sqlite) together() int { return 20 }

// exclude has nothing to do, since a Write transaction is the only one.
func (sqlite) exclude(context.Context, engine.Tx) error { return nil }

func (sqlite) check(ctx context.Context, tx engine.Tx, _ Capture, tables []*engine.Table) error {
	var faults []error
	row, err := engine.QueryRow(ctx, tx, `PRAGMA query_only`)
	if err != nil {
		return err
	}
	if row[0].Bool() {
		faults = append(faults, errors.New("the source is opened read-only, and capture needs to add triggers to it"))
	}
	schema, err := readSQLiteSchema(ctx, tx, wholeSchema)
	if err != nil {
		return err
	}
	for _, t := range tables {
		switch table := schema.table(t.Name.Name); {
		case table == nil:
			faults = append(faults, tableError(t.Name, engine.ErrNotFound))
		case table.virtual:
			faults = append(faults, tableError(t.Name, errors.New("a virtual table can have no triggers; load it instead")))
		case len(t.Key) > sqliteKeyColumns:
			faults = append(faults, tableError(t.Name,
				fmt.Errorf("the key has %d columns, and the log has room for %d; name a shorter key", len(t.Key), sqliteKeyColumns)))
		}
	}
	return errors.Join(faults...)
}

func (sqlite) installed(ctx context.Context, tx engine.Tx) (bool, error) {
	row, err := engine.QueryRow(ctx, tx, `SELECT 1 FROM pragma_table_info($1) LIMIT 1`, engine.SQLite.Own("captures").Name)
	return row != nil, err
}

func (sqlite) identify(ctx context.Context, tx engine.Tx) error {
	if _, err := tx.Exec(ctx, sqliteSQL(`CREATE TABLE IF NOT EXISTS {source} (id TEXT NOT NULL)`)); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, sqliteSQL(`INSERT INTO {source} SELECT $1 WHERE NOT EXISTS (SELECT 1 FROM {source})`), rand.Text())
	return err
}

// The row of the member lane counts in "seal" the triggers that we have dropped, and in "builds" the lanes that have
// been given out. AUTOINCREMENT would leave sqlite_sequence behind.
func (sqlite) create(ctx context.Context, tx engine.Tx, _ queue.Buffer) error {
	_, err := tx.Exec(ctx, sqliteSQL(`
		CREATE TABLE {captures} (
		  lane INTEGER PRIMARY KEY, format INTEGER NOT NULL, name TEXT NOT NULL, key TEXT NOT NULL,
		  seal TEXT NOT NULL, builds INTEGER NOT NULL);
		CREATE TABLE {users} (lane INTEGER, consumer TEXT, PRIMARY KEY (lane, consumer)) WITHOUT ROWID;
		INSERT INTO {captures} VALUES ({member}, {format}, '', '[]', '', 0)`))
	return err
}

func (sqlite) drop(ctx context.Context, tx engine.Tx, _ bool) error {
	_, err := tx.Exec(ctx, sqliteSQL(`DROP TABLE IF EXISTS {users}; DROP TABLE IF EXISTS {captures}; DROP TABLE IF EXISTS {source}`))
	return err
}

func (sqlite) release(ctx context.Context, tx engine.Tx, lane int) error {
	each := func(separator, format string) string {
		return sqltext.Join(sqlitePurposes, separator, func(purpose string) string { return fmt.Sprintf(format, triggerName(lane, purpose)) })
	}
	_, err := tx.Exec(ctx, sqliteSQL(`
		UPDATE {captures} SET seal = seal + (SELECT count(*) FROM sqlite_master WHERE type = 'trigger' AND name IN ({names}))
		WHERE lane = {member};
		{drops}`, sqltext.Vars{"names": each(", ", "'%s'"), "drops": each("; ", "DROP TRIGGER IF EXISTS %s")}))
	return err
}

// Every key counts as a removal, since REPLACE makes an insert of an update. Day 2440587.5 is the start of 1970.
const sqliteChanges = `
	SELECT l.value, (
		SELECT CASE WHEN count(*) > 0 THEN json_object(
			'keys', sum(e.op = {removed}), 'removals', 1, 'whole', sum(e.op = {whole}),
			'oldest', CAST(round((min(e.at) - 2440587.5) * 86400000) AS INTEGER) * 1000) END
		FROM ({entries}) e)
	FROM json_each('[{lanes}]') l`

func (sqlite) changesSQL(b *queue.Batch, since queue.Position, lanes []int) string {
	return sqliteSQL(sqliteChanges, sqltext.Vars{"entries": b.Entries(since, "l.value", "at, op"), "lanes": laneList(lanes)})
}

func (sqlite) keysSQL(entries string, key []engine.Column) string {
	columns := keySlots(len(key))
	for i, column := range key {
		columns[i] = fmt.Sprintf("e.%s AS %s", columns[i], engine.Quote(column.Name))
	}
	return sqltext.Fill(`SELECT {columns} FROM ({entries}) e`, sqltext.Vars{"columns": commas(columns), "entries": entries})
}
