package main

import (
	"strconv"

	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// A floorTrigger is the least that logs one kind of write: when it fires, and the keys that it logs.
type floorTrigger struct{ when, keys string }

var (
	insertByRow = floorTrigger{`INSERT ON {table} FOR EACH ROW`, `ARRAY[NEW.{key}::text]`}
	updateByRow = floorTrigger{`UPDATE ON {table} FOR EACH ROW`,
		`CASE WHEN OLD.{key} = NEW.{key} THEN ARRAY[NEW.{key}::text] ELSE ARRAY[OLD.{key}::text, NEW.{key}::text] END`}

	insertByStatement = floorTrigger{`INSERT ON {table} REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT`,
		`ARRAY(SELECT {key}::text FROM new_rows)`}
	updateByStatement = floorTrigger{`UPDATE ON {table} REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT`,
		`ARRAY(SELECT {key}::text FROM old_rows UNION ALL SELECT {key}::text FROM new_rows)`}
)

const (
	floorLog = `
		CREATE SCHEMA floor;
		CREATE SEQUENCE floor.active;
		CREATE TABLE floor.log_0 (lane integer, xid xid8 DEFAULT pg_current_xact_id(), keys text[]);
		CREATE INDEX ON floor.log_0 (lane, xid);
		CREATE TABLE floor.log_1 (LIKE floor.log_0 INCLUDING ALL);`

	floorFunction = `
		CREATE FUNCTION floor.{name}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
			IF pg_sequence_last_value('floor.active') = 1 THEN
				INSERT INTO floor.log_1 (lane, keys) VALUES ({lane}, {keys});
			ELSE
				INSERT INTO floor.log_0 (lane, keys) VALUES ({lane}, {keys});
			END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER {name} AFTER {when} EXECUTE FUNCTION floor.{name}();`

	keyedTables = `
		SELECT attrelid::regclass::text, attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
		WHERE contype = 'p' AND connamespace = 'public'::regnamespace`
)

// floorCapture shows the least that capture into a double buffer costs. Its triggers would fail a write after a
// rename, or one too large for an array, and they note no time.
func floorCapture(triggers ...floorTrigger) capturer {
	return func(t *trial, source *database) func(int) {
		script := floorLog
		rows := must(source.SQL.QueryContext(t.ctx, keyedTables))
		defer rows.Close()
		for lane := 1; rows.Next(); lane++ {
			var table, key string
			check(rows.Scan(&table, &key))
			names := sqltext.Vars{"table": table, "key": key}
			for i, g := range triggers {
				script += sqltext.Fill(floorFunction, sqltext.Vars{
					"name": table + strconv.Itoa(i), "lane": strconv.Itoa(lane),
					"when": sqltext.Fill(g.when, names), "keys": sqltext.Fill(g.keys, names),
				})
			}
		}
		check(rows.Err())
		t.exec(source, script)
		return func(changes int) {
			caught := t.count(source, `SELECT sum(cardinality(keys)) FROM floor.log_0`)
			require(caught >= changes, "the triggers logged %d keys of %d", caught, changes)
		}
	}
}
