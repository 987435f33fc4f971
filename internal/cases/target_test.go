package cases

import (
	"context"
	"database/sql"
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

const usersTables = `(SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND relnamespace::regnamespace::text IN ('public', 'shop'))`

// tableCatalog describes all that a copy from PostgreSQL to PostgreSQL brings.
var tableCatalog = []string{
	`SELECT attrelid::regclass::text, attname::text, format_type(atttypid, atttypmod), attcollation::regcollation::text, attnotnull,
		attidentity::text, attgenerated::text, pg_get_expr(adbin, adrelid)
	FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
	WHERE attnum > 0 AND NOT attisdropped AND attrelid IN ` + usersTables,
	`SELECT conrelid::regclass::text, conname::text, pg_get_constraintdef(oid) FROM pg_constraint WHERE contype <> 'n' AND conrelid IN ` + usersTables,
	`SELECT pg_get_indexdef(indexrelid), indisvalid FROM pg_index WHERE indrelid IN ` + usersTables,
	`SELECT oid::regclass::text, pg_get_partkeydef(oid), pg_get_expr(relpartbound, oid) FROM pg_class WHERE oid IN ` + usersTables,
	`SELECT schemaname::text, sequencename::text, data_type::text, start_value, min_value, max_value, increment_by, cycle, cache_size
	FROM pg_sequences WHERE schemaname <> 'tablerelay'`,
	`SELECT enumtypid::regtype::text, string_agg(enumlabel, ',' ORDER BY enumsortorder) FROM pg_enum GROUP BY 1`,
	`SELECT contypid::regtype::text, pg_get_constraintdef(oid) FROM pg_constraint WHERE contypid <> 0`,
	`SELECT extname::text, extnamespace::regnamespace::text FROM pg_extension`,
}

const sequenceValues = `SELECT schemaname::text, sequencename::text, last_value FROM pg_sequences WHERE schemaname <> 'tablerelay'`

func requireSameCatalog(t *testing.T, source, target *dbtest.DB, queries []string) {
	t.Helper()
	for _, query := range queries {
		want, got := source.Strings(t, query), target.Strings(t, query)
		missing := slices.DeleteFunc(slices.Clone(want), func(line string) bool { return slices.Contains(got, line) })
		surplus := slices.DeleteFunc(got, func(line string) bool { return slices.Contains(want, line) })
		assert.Equal(t, append([]string{}, missing...), append([]string{}, surplus...), query)
	}
}

const shopSchema = userTypes + `
	CREATE SCHEMA shop; CREATE EXTENSION citext SCHEMA shop; CREATE EXTENSION btree_gist;
	CREATE COLLATION shop.bytes (locale = 'C');
	CREATE SEQUENCE shop.countdown AS integer INCREMENT -5 START -10;
	CREATE TABLE shop.customers (
		id bigint GENERATED ALWAYS AS IDENTITY (START 100 INCREMENT 2) PRIMARY KEY,
		email shop.citext NOT NULL UNIQUE,
		name varchar(40) COLLATE shop.bytes DEFAULT 'it''s me' CHECK (name <> ''),
		initial text GENERATED ALWAYS AS (left(name, 1)) STORED,
		ticket integer DEFAULT nextval('shop.countdown'),
		feels mood DEFAULT 'glad', age positive, extra pair[], joined timestamptz(0) NOT NULL DEFAULT now(),
		referrer bigint REFERENCES shop.customers DEFERRABLE INITIALLY DEFERRED);
	CREATE UNIQUE INDEX by_name ON shop.customers (lower(name) text_pattern_ops DESC NULLS LAST) INCLUDE (age) WITH (fillfactor = 70) WHERE age > 17;
	CREATE INDEX by_ticket ON shop.customers USING hash (ticket);
	CREATE TABLE bookings (
		id serial, room integer, during int4range, customer bigint, price numeric(8,2),
		CONSTRAINT one_id UNIQUE (id) DEFERRABLE, EXCLUDE USING gist (room WITH =, during WITH &&),
		CONSTRAINT booked_by FOREIGN KEY (customer) REFERENCES shop.customers MATCH FULL ON DELETE SET NULL);
	CREATE TABLE sales (id serial, year integer, customer bigint REFERENCES shop.customers ON DELETE CASCADE, n integer CHECK (n > 0),
		PRIMARY KEY (id, year)) PARTITION BY RANGE (year);
	CREATE TABLE shop.sales_old PARTITION OF sales FOR VALUES FROM (MINVALUE) TO (2020);
	CREATE TABLE sales_rest PARTITION OF sales DEFAULT;
	CREATE INDEX ON sales (customer);
	CREATE TABLE legacy (id integer PRIMARY KEY, n integer);
	CREATE TABLE strays (id integer PRIMARY KEY, legacy integer);

	INSERT INTO shop.customers (email, name, age, referrer) VALUES ('a@x', 'Ann', 30, 102), ('b@x', 'Bob', 40, 100);
	INSERT INTO bookings (room, during, customer) VALUES (1, '[1,3)', 100), (1, '[3,5)', 102);
	INSERT INTO sales (year, customer, n) VALUES (2019, 100, 1), (2024, 102, 2);
	INSERT INTO legacy VALUES (1, -1); INSERT INTO strays VALUES (1, 99);
	ALTER TABLE legacy ADD CONSTRAINT new_rule CHECK (n > 0) NOT VALID;
	ALTER TABLE strays ADD FOREIGN KEY (legacy) REFERENCES legacy NOT VALID;`

const shopChanges = `INSERT INTO shop.customers (email, name) VALUES ('c@x', 'Cy'); DELETE FROM shop.customers WHERE name = 'Cy';
	INSERT INTO sales (year, customer, n) VALUES (2025, 100, 3); UPDATE shop.customers SET age = 31 WHERE id = 100`

// copyShop copies the source, with changes on the way, and hands the copy over.
func copyShop(t *testing.T, m mode, source, target *dbtest.DB) *replication.Replicator {
	t.Helper()
	r := between(t, source, target, replication.Config{})
	if m.captures {
		require.NoError(t, r.Once(bounded(t)))
	}
	source.Exec(t, shopChanges)
	require.NoError(t, m.run(r, bounded(t)))
	m.handOver(t, r)
	dbtest.RequireEqual(t, source, target)
	return r
}

// eachRole runs a parallel subtest on a PostgreSQL target of a superuser, and on one of an ordinary role.
func eachRole(t *testing.T, test func(t *testing.T, target *dbtest.DB, superuser bool)) {
	parallel(t, "superuser", func(t *testing.T) { test(t, dbtest.Postgres(t), true) })
	parallel(t, "owner", func(t *testing.T) { test(t, dbtest.Open(t, pgtest.Role(t, pgtest.URL(t))), false) })
}

func TestPostgresCopyHasTheSourcesCatalog(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		eachRole(t, func(t *testing.T, target *dbtest.DB, _ bool) {
			source := dbtest.Postgres(t)
			source.Exec(t, shopSchema+`
				CREATE INDEX only_old ON shop.sales_old (n);
				ALTER TABLE shop.sales_old ADD CONSTRAINT small CHECK (n < 100), ADD CONSTRAINT one_n UNIQUE (n, year),
					ADD CONSTRAINT old_legacy FOREIGN KEY (n) REFERENCES legacy`)
			r := copyShop(t, m, source, target)
			requireSameCatalog(t, source, target, append(tableCatalog, sequenceValues))
			assert.Empty(t, notesOf(t, r, "customers")+notesOf(t, r, "sales"))
		})
	})
}

func TestWhatIsLeftOutIsListed(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, target *dbtest.DB) {
		source := dbtest.Postgres(t)
		source.Exec(t, `CREATE FUNCTION double(integer) RETURNS integer IMMUTABLE RETURN 2 * $1;
			CREATE TABLE absent (id integer PRIMARY KEY);
			CREATE TABLE a (id integer PRIMARY KEY);
			CREATE TABLE things (id integer PRIMARY KEY, size integer DEFAULT double(1) CONSTRAINT modest CHECK (double(size) < 9), other integer REFERENCES absent);
			ALTER TABLE things ADD scan oid DEFAULT lo_create(0);
			CREATE INDEX doubled ON things (double(size));
			CREATE TRIGGER quiet BEFORE UPDATE ON things FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
			CREATE POLICY mine ON things USING (true);
			INSERT INTO things (id) VALUES (1)`)
		var told []string
		r := between(t, source, target, replication.Config{Tables: []string{"a", "things"}, Progress: collectNotes(&told)})
		require.NoError(t, r.Load(bounded(t)))
		dbtest.RequireEqual(t, source, target, "things")
		for _, what := range []string{"size", "modest", "doubled", "quiet", "mine", "absent", "large objects"} {
			assert.Regexp(t, "left out: .*"+what, notesOf(t, r, "things"))
		}
		assert.ElementsMatch(t, statusOf(t, r, "things").Notes, told)
		assert.Empty(t, notesOf(t, r, "a"))
	})
}

func TestUsersTableKeepsItsOwnColumnsAndGetsAKey(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		makeOrders(t, source, 20)
		target.Exec(t, `CREATE TABLE orders (mine text DEFAULT 'unseen', note text, amount numeric, region text, id bigint)`)
		r := between(t, source, target, replication.Config{})
		require.NoError(t, r.Once(bounded(t)))
		target.Exec(t, `UPDATE orders SET mine = 'seen'`)
		source.Exec(t, `UPDATE orders SET amount = 1 WHERE id = 1; INSERT INTO orders VALUES (21, 'eu', 2, '')`)
		require.NoError(t, r.Once(bounded(t)))
		dbtest.RequireEqual(t, source, target)
		assert.Equal(t, []string{"seen", "unseen"}, target.Strings(t, `SELECT mine FROM orders WHERE id IN (1, 21) ORDER BY id`))
		_, err := target.SQL.ExecContext(bounded(t), `INSERT INTO orders (id) VALUES (1)`)
		assert.Regexp(t, "(?i)unique", err)
	})
}

func TestUsersTableThatCannotHoldTheValuesIsRefused(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	narrower := map[string]string{
		"bigint": "integer", "numeric(12,4)": "numeric(10,2)", "text": "varchar(10)", "timestamptz": "timestamp",
		"timestamp": "timestamp(0)", "float8": "real", "bigint[]": "integer[]", "json": "jsonb",
		"interval": "interval day", "tsrange": "daterange", "tstzrange": "tsrange", "numeric": "money",
	}
	for from, to := range narrower {
		source.Exec(t, `CREATE TABLE "`+from+`" (id integer PRIMARY KEY, v `+from+`)`)
		target.Exec(t, `CREATE TABLE "`+from+`" (id integer PRIMARY KEY, v `+to+`)`)
	}
	for _, m := range modes {
		err := m.run(between(t, source, target, replication.Config{}), bounded(t))
		for from := range narrower {
			assert.ErrorContains(t, err, "target table public."+from+": column v is")
		}
	}
	assert.Empty(t, append(ownObjects(t, source), ownObjects(t, target)...))
}

func TestUsersTypeOfTheSameNameMustHoldTheValues(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	types := []struct{ name, source, target, value string }{
		{"instant", "DOMAIN %s AS timestamp", "DOMAIN %s AS timestamp(0)", "2024-01-02 03:04:05.6"},
		{"prices", "DOMAIN %s AS numeric[]", "DOMAIN %s AS numeric(4,1)[]", "{1.25}"},
		{"amount", "TYPE %s AS (n numeric(8,4), unit text)", "TYPE %s AS (n numeric(8,2), unit text)", "(1.2345,kg)"},
		{"place", "TYPE %s AS (x integer, y integer)", "TYPE %s AS (y integer, x integer)", "(1,2)"},
		{"period", "TYPE %s AS RANGE (subtype = bigint)", "TYPE %s AS RANGE (subtype = float8)", "[1,2)"},
		{"good_wider", "DOMAIN %s AS varchar(2) NOT NULL CHECK (VALUE <> '')", `DOMAIN %s AS varchar(9) COLLATE "C" DEFAULT 'a'`, "ab"},
		{"good_same", `TYPE %s AS ("a, AS" numeric(8,4), b text COLLATE "C")`, `TYPE %s AS ("a, AS" numeric(8,4), b text)`, "(1.2345,b)"},
	}
	for _, typ := range types {
		source.Exec(t, fmt.Sprintf("CREATE "+typ.source+"; CREATE TABLE %[1]s_rows (v %[1]s); INSERT INTO %[1]s_rows VALUES ('%s')", typ.name, typ.value))
		target.Exec(t, fmt.Sprintf("CREATE "+typ.target, typ.name))
	}
	err := between(t, source, target, replication.Config{}).Load(bounded(t))
	for _, typ := range types[:5] {
		assert.ErrorContains(t, err, "the target's type public."+typ.name+" is not the source's")
	}
	assert.Empty(t, ownObjects(t, target))
	require.NoError(t, between(t, source, target, replication.Config{Tables: []string{"good_*"}}).Load(bounded(t)))
	dbtest.RequireEqual(t, source, target, "good_wider_rows", "good_same_rows")
}

func TestUsersGeneratedColumnCannotStandForAStoredOne(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		const generated = ` (id integer PRIMARY KEY, total integer GENERATED ALWAYS AS (id * 2) STORED);`
		source.Exec(t, `CREATE TABLE stored (id integer PRIMARY KEY, total integer); INSERT INTO stored VALUES (1, 5);
			CREATE TABLE computed`+generated+`INSERT INTO computed (id) VALUES (1)`)
		target.Exec(t, `CREATE TABLE stored`+generated+`CREATE TABLE computed`+generated)
		for _, m := range modes {
			assert.ErrorContains(t, m.run(between(t, source, target, replication.Config{}), bounded(t)), "column total is generated", m.name)
		}
		require.NoError(t, between(t, source, target, replication.Config{Tables: []string{"computed"}}).Load(bounded(t)))
		dbtest.RequireEqual(t, source, target, "computed")
	})
}

func TestSequencesGoOnWhereTheSourcesWould(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	source.Exec(t, `CREATE TABLE restarted (id serial); INSERT INTO restarted DEFAULT VALUES; ALTER SEQUENCE restarted_id_seq RESTART 5000;
		CREATE TABLE falling (id integer GENERATED ALWAYS AS IDENTITY (INCREMENT -2)); ALTER TABLE falling ALTER id RESTART -70;
		CREATE TABLE unused (id integer GENERATED ALWAYS AS IDENTITY (START 40));
		CREATE TABLE sentinel (id serial); INSERT INTO sentinel VALUES (DEFAULT), (2147483647);
		CREATE TABLE manual (id integer); CREATE SEQUENCE manual_id_seq OWNED BY manual.id; INSERT INTO manual VALUES (nextval('manual_id_seq'))`)
	finish(t, loading, source, target, replication.Config{})
	for table, next := range map[string]int64{"restarted": 5000, "falling": -70, "unused": 40, "sentinel": 2, "manual": 2} {
		assert.Equal(t, []string{fmt.Sprint(next)}, target.Strings(t, `SELECT nextval(pg_get_serial_sequence($1, 'id'))`, table), table)
	}
}

const (
	familySchema = `CREATE TABLE parents (id integer PRIMARY KEY, v integer);
		CREATE TABLE children (id integer PRIMARY KEY, parent integer REFERENCES parents, sibling integer REFERENCES children);`
	familyRows = `INSERT INTO parents VALUES (1, 1), (2, 2); INSERT INTO children VALUES (1, 1, 2), (2, 2, 1), (3, 2, NULL)`
	spoiler    = `CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = 0; RETURN NEW; END';
		CREATE TRIGGER spoil BEFORE INSERT OR UPDATE ON parents FOR EACH ROW EXECUTE FUNCTION spoil()`
)

func TestUsersForeignKeysStayTrue(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		eachRole(t, func(t *testing.T, target *dbtest.DB, _ bool) {
			source := dbtest.Postgres(t)
			source.Exec(t, familySchema+familyRows)
			target.Exec(t, familySchema)
			config := replication.Config{ReadingType: readingTypes["index"], ChunkRows: 1}
			finish(t, m, source, target, config)
			if m.captures {
				source.Exec(t, `INSERT INTO parents VALUES (3, 3); UPDATE children SET parent = 3 WHERE parent = 2;
					DELETE FROM parents WHERE id = 2; UPDATE parents SET v = 9`)
				finish(t, m, source, target, config)
			}
		})
	})
}

func TestUsersTriggerNeverChangesARow(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"before", "later"} {
		parallel(t, when, func(t *testing.T) {
			eachRole(t, func(t *testing.T, target *dbtest.DB, superuser bool) {
				source := dbtest.Postgres(t)
				source.Exec(t, familySchema+familyRows)
				target.Exec(t, familySchema)
				r := between(t, source, target, replication.Config{})
				if when == "later" {
					require.NoError(t, r.Once(bounded(t)))
				}
				target.Exec(t, spoiler)
				source.Exec(t, `UPDATE parents SET v = 7`)
				if superuser {
					require.NoError(t, r.Once(bounded(t)))
					dbtest.RequireEqual(t, source, target)
					target.Exec(t, `ALTER TABLE parents ENABLE ALWAYS TRIGGER spoil`)
					source.Exec(t, `UPDATE parents SET v = 8`)
				}
				assert.ErrorContains(t, r.Once(bounded(t)), "trigger spoil would fire")
				assert.Zero(t, target.Int(t, `SELECT count(*) FROM parents WHERE v = 0`))

				target.Exec(t, `ALTER TABLE parents DISABLE TRIGGER spoil`)
				require.NoError(t, r.Once(bounded(t)))
				dbtest.RequireEqual(t, source, target)
			})
		})
	}
}

func TestRouteThroughPgDump(t *testing.T) {
	t.Parallel()
	everything := append(slices.Clone(tableCatalog), sequenceValues,
		`SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal`,
		`SELECT oid::regprocedure::text FROM pg_proc WHERE pronamespace::regnamespace::text IN ('public', 'shop')`,
		`SELECT viewname::text, definition FROM pg_views WHERE schemaname = 'public'`,
		`SELECT has_table_privilege('pg_monitor', 'sales', 'SELECT')`,
		`SELECT * FROM totals`)
	eachMode(t, func(t *testing.T, m mode) {
		eachRole(t, func(t *testing.T, target *dbtest.DB, _ bool) {
			source := dbtest.Postgres(t)
			source.Exec(t, shopSchema+`
				CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.joined = now() + random() * interval ''1 year''; RETURN NEW; END';
				CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON shop.customers FOR EACH ROW EXECUTE FUNCTION stamp();
				CREATE FUNCTION double(integer) RETURNS integer IMMUTABLE RETURN 2 * $1;
				ALTER TABLE legacy ADD twice integer GENERATED ALWAYS AS (double(n)) STORED;
				CREATE VIEW names AS SELECT id, name FROM shop.customers GROUP BY id;
				CREATE MATERIALIZED VIEW totals AS SELECT sum(n) FROM legacy;
				GRANT SELECT ON sales TO pg_monitor`)
			restore := func(section string) {
				script, err := exec.CommandContext(bounded(t), pgtest.Program(t, "pg_dump"),
					"--section="+section, "--no-owner", "--no-comments", source.URL).Output()
				require.NoError(t, err)
				psql(t, target, string(script))
			}
			restore("pre-data")
			copyShop(t, m, source, target)
			psql(t, target, `SELECT format('DROP INDEX %s', oid::regclass) FROM pg_class WHERE relname LIKE '%\_relay\_key' AND NOT relispartition \gexec`)
			restore("post-data")
			dbtest.RequireEqual(t, source, target)
			requireSameCatalog(t, source, target, everything)
		})
	})
}

func TestReplacingACopyKeepsRowsThatItsChecksExcuse(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	source.Exec(t, `CREATE TABLE legacy (id integer PRIMARY KEY, n integer); INSERT INTO legacy VALUES (1, -1);
		ALTER TABLE legacy ADD CONSTRAINT new_rule CHECK (n > 0) NOT VALID`)
	for range 2 {
		finish(t, loading, source, target, replication.Config{Replace: true})
		requireSameCatalog(t, source, target, tableCatalog)
	}
}

func TestChunksKeepAutovacuumOffTheTableButWaitForNone(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	makeOrders(t, source, 300)
	var vacuum *sql.Tx
	var held []int64
	sink := enginetest.Inject(target.Engine, enginetest.Hooks{After: func(_ context.Context, call enginetest.Call) error {
		if call.Op == enginetest.OpInsert {
			if vacuum != nil {
				assert.NoError(t, vacuum.Rollback())
			}
			vacuum, held = nil, append(held, target.Int(t,
				`SELECT count(*) FROM pg_locks WHERE relation = 'orders'::regclass AND mode = 'ShareUpdateExclusiveLock'
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`))
		}
		return nil
	}})
	limits := replication.Limits{Workers: 1, Throttle: onCall(1, func() {
		var err error
		if vacuum, err = target.SQL.BeginTx(t.Context(), nil); assert.NoError(t, err) {
			_, err = vacuum.ExecContext(t.Context(), `LOCK orders IN SHARE UPDATE EXCLUSIVE MODE`)
			assert.NoError(t, err)
		}
	})}
	require.NoError(t, newReplicator(t, source.Engine, sink, replication.Config{ChunkRows: 100, Limits: limits}).Load(bounded(t)))
	assert.Equal(t, []int64{0, 1, 1}, held)
}
