package cases

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
)

// handOver ends a replication, so that in either mode the copy is the user's.
func (m mode) handOver(t *testing.T, r *replication.Replicator) {
	t.Helper()
	if m.captures {
		require.NoError(t, r.Stop(bounded(t), replication.StopOptions{All: true}))
	}
}

func TestIdentityKeepsItsValuesAndGoesOnAboveThem(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
			key, overriding := "GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "OVERRIDING SYSTEM VALUE"
			if source.Dialect == engine.SQLite {
				key, overriding = "PRIMARY KEY AUTOINCREMENT", ""
			}
			source.Exec(t, `CREATE TABLE things (id integer `+key+`, v text); INSERT INTO things `+overriding+` VALUES (5, 'a'), (9, 'b')`)
			r := between(t, source, target, replication.Config{})
			if m.captures {
				require.NoError(t, r.Once(bounded(t)))
			}
			source.Exec(t, `UPDATE things SET v = 'c' WHERE id = 5`)
			require.NoError(t, m.run(r, bounded(t)))
			m.handOver(t, r)
			assert.Equal(t, []string{"5|c", "9|b"}, target.Strings(t, `SELECT * FROM things ORDER BY id`))
			assert.Greater(t, target.Int(t, `INSERT INTO things (v) VALUES ('next') RETURNING id`), int64(9))
		})
	})
}

func TestGeneratedDroppedAndAllKeyColumns(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, story{
		schema: `CREATE TABLE computed (id integer PRIMARY KEY, twice integer GENERATED ALWAYS AS (v * 2) STORED, v integer);
			CREATE TABLE holed (gone text, id integer PRIMARY KEY, lost integer, v integer);
			ALTER TABLE holed DROP COLUMN gone; ALTER TABLE holed DROP COLUMN lost;
			CREATE TABLE links (a integer, b text, PRIMARY KEY (b, a))`,
		rows: `INSERT INTO computed (id, v) VALUES (1, 10), (2, NULL); INSERT INTO holed VALUES (1, 10), (2, 20);
			INSERT INTO links VALUES (1, 'x'), (2, 'x'), (1, 'y')`,
		changes: []string{
			`UPDATE computed SET v = 4; UPDATE holed SET v = v + 1; UPDATE links SET a = a + 10 WHERE b = 'x'`,
			`DELETE FROM computed WHERE id = 1; DELETE FROM holed WHERE id = 1; DELETE FROM links WHERE a = 1; UPDATE links SET a = a`,
		},
	}.tell)
}

func TestGeneratedKey(t *testing.T) {
	t.Parallel()
	fromEngine(t, engine.Postgres, story{
		schema:  `CREATE TABLE codes (raw text NOT NULL, code text GENERATED ALWAYS AS (lower(raw)) STORED PRIMARY KEY)`,
		rows:    `INSERT INTO codes VALUES ('A'), ('B')`,
		changes: []string{`UPDATE codes SET raw = 'C' WHERE code = 'a'; UPDATE codes SET raw = 'b' WHERE code = 'b'`},
	}.tell)
}

func TestPartitionsAndInheritance(t *testing.T) {
	t.Parallel()
	for name, reading := range readingTypes {
		parallel(t, name, func(t *testing.T) {
			fromEngine(t, engine.Postgres, story{
				schema: `CREATE TABLE sales (id integer, year integer, note text, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
					CREATE TABLE sales_old (note text, year integer NOT NULL, id integer NOT NULL);
					ALTER TABLE sales ATTACH PARTITION sales_old FOR VALUES IN (2020);
					CREATE TABLE sales_new PARTITION OF sales FOR VALUES IN (2021) PARTITION BY HASH (id);
					CREATE TABLE sales_even PARTITION OF sales_new FOR VALUES WITH (MODULUS 2, REMAINDER 0);
					CREATE TABLE sales_odd PARTITION OF sales_new FOR VALUES WITH (MODULUS 2, REMAINDER 1);
					CREATE TABLE sales_rest PARTITION OF sales DEFAULT;
					CREATE TABLE cities (id integer PRIMARY KEY, name text);
					CREATE TABLE capitals (state text, PRIMARY KEY (id)) INHERITS (cities)`,
				rows: `INSERT INTO sales SELECT n, 2020 + n % 3, repeat('x', 200) FROM ` + series(300) + `;
					INSERT INTO cities VALUES (1, 'town'), (2, 'village'); INSERT INTO capitals VALUES (1, 'capital', 'a'), (3, 'seat', 'b'); ANALYZE`,
				changes: []string{`UPDATE sales SET year = year + 1 WHERE id < 50; DELETE FROM sales_old WHERE id > 250;
					UPDATE cities SET name = upper(name); DELETE FROM ONLY cities WHERE id = 1; DELETE FROM cities WHERE id = 3`},
				config: replication.Config{ReadingType: reading, ChunkRows: 40},
				check: func(t *testing.T, copied *dbtest.DB, _ *replication.Replicator) {
					if copied.Dialect == engine.Postgres {
						assert.Equal(t, []string{"100|100|100"}, copied.Strings(t,
							`SELECT (SELECT count(*) FROM sales_old), (SELECT count(*) FROM sales_new), (SELECT count(*) FROM sales_rest)`))
					}
				},
			}.tell)
		})
	}
}

func TestRowLevelSecurityIsAnErrorNotAShortCopy(t *testing.T) {
	t.Parallel()
	const hide = `ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`
	dbtest.Each(t, func(t *testing.T, target *dbtest.DB) {
		source := dbtest.Open(t, pgtest.Role(t, pgtest.URL(t)))
		makeOrders(t, source, 10)
		source.Exec(t, `CREATE POLICY europe ON orders USING (region = 'eu');`+hide)
		r := between(t, source, target, replication.Config{})
		for _, m := range modes {
			assert.ErrorContains(t, m.run(r, bounded(t)), "row-level security", m.name)
		}
		assert.Empty(t, ownObjects(t, source))

		source.Exec(t, `ALTER TABLE orders DISABLE ROW LEVEL SECURITY`)
		require.NoError(t, r.Once(bounded(t)))
		source.Exec(t, `UPDATE orders SET amount = 0;`+hide)
		assert.ErrorContains(t, r.Once(bounded(t)), "row-level security")
		assert.EqualValues(t, 10, target.Int(t, `SELECT count(*) FROM orders`))
	})
}

func TestReplacingAParentLeavesItsChildrenAlone(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
			const parent = `CREATE TABLE parent (id integer PRIMARY KEY, v text);`
			source.Exec(t, parent+`INSERT INTO parent VALUES (1, 'new'), (3, 'new')`)
			target.Exec(t, parent+`CREATE TABLE child (id integer REFERENCES parent ON DELETE CASCADE);
				INSERT INTO parent VALUES (1, 'old'), (2, 'old'); INSERT INTO child VALUES (1), (2)`)
			if target.Dialect == engine.Postgres {
				target.Exec(t, `CREATE TABLE heir () INHERITS (parent); INSERT INTO heir VALUES (1, 'heir')`)
			}
			require.ErrorIs(t, m.run(between(t, source, target, replication.Config{}), bounded(t)), replication.ErrUsersTable)
			require.NoError(t, m.run(between(t, source, target, replication.Config{Replace: true}), bounded(t)))
			dbtest.RequireEqual(t, source, target)
			assert.EqualValues(t, 2, target.Int(t, `SELECT count(*) FROM child`))
			if target.Dialect == engine.Postgres {
				assert.EqualValues(t, 1, target.Int(t, `SELECT count(*) FROM heir`))
			}
		})
	})
}

func TestAwkwardNames(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("n", 62)
	names := []string{`a"b`, `it's`, `two words`, `a.b`, `select`, `100%s%I`, `$$ $1 ?`, `x; --`, `back\slash`, `{table}`, `Ünï*[`, long + "1", long + "2"}
	var s story
	s.changes = make([]string, 1)
	for i, name := range names {
		quote := func(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
		table, key, value := quote(name), quote(names[(i+1)%len(names)]), quote(names[(i+2)%len(names)])
		s.schema += fmt.Sprintf("CREATE TABLE %s (%s integer PRIMARY KEY, %s text UNIQUE);", table, key, value)
		s.rows += fmt.Sprintf("INSERT INTO %s VALUES (1, 'a'), (2, 'b'), (3, '%d'); ANALYZE %[1]s;", table, i)
		s.changes[0] += fmt.Sprintf("UPDATE %s SET %s = 4, %s = 'c' WHERE %[2]s = 1; DELETE FROM %[1]s WHERE %[2]s = 2;", table, key, value)
	}
	s.config = replication.Config{ReadingType: readingTypes["index"], ChunkRows: 2}
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		s := s
		if source.Dialect == engine.Postgres {
			s.schema += `CREATE SCHEMA "s ""1"".$$"; CREATE TABLE "s ""1"".$$"."from" ("%" serial PRIMARY KEY)`
			s.rows += `INSERT INTO "s ""1"".$$"."from" DEFAULT VALUES`
		}
		s.tell(t, source, target)
	})
}
