package replication_test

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

var repairing = replication.VerifyOptions{Repair: true, Limit: 1000}

func verify(t *testing.T, r *replication.Replicator, options replication.VerifyOptions) replication.VerifyReport {
	t.Helper()
	reports, err := r.Verify(bounded(t), options)
	require.NoError(t, err)
	require.Len(t, reports, 1)
	return reports[0]
}

// findings spells each difference, like "different id=2 note".
func findings(report replication.VerifyReport) (lines []string) {
	for _, table := range report.Tables {
		for _, d := range table.Differences {
			line := string(d.Kind) + " " + d.Key
			for _, c := range d.Columns {
				line += " " + c.Column
			}
			if d.Count > 1 {
				line += fmt.Sprintf(" x%d", d.Count)
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func requireHealthy(t *testing.T, r *replication.Replicator) replication.VerifyReport {
	t.Helper()
	report := verify(t, r, replication.VerifyOptions{})
	require.NotEmpty(t, report.Tables)
	require.Zero(t, report.Remaining(), "%+v", report)
	return report
}

// requireRepairs ends the test unless a repair finds just these differences, and leaves none.
func requireRepairs(t *testing.T, r *replication.Replicator, want ...string) {
	t.Helper()
	report := verify(t, r, repairing)
	require.Equal(t, want, findings(report))
	require.Zero(t, report.Remaining())
}

// eachCopy runs a test in each pairing on a copy that replicates, and on one that is the user's: their repairs differ.
func eachCopy(t *testing.T, test func(t *testing.T, source, target *dbtest.DB, fill func(replication.Config) *replication.Replicator)) {
	for _, how := range []string{"replicated", "loaded"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
				test(t, source, target, func(config replication.Config) *replication.Replicator {
					r := between(t, source, target, config)
					fill := r.Once
					if how == "loaded" {
						fill = r.Load
					}
					require.NoError(t, fill(bounded(t)))
					return r
				})
			})
		})
	}
}

const spoilOrders = `UPDATE orders SET amount = 71, region = 'US' WHERE id = 7; DELETE FROM orders WHERE id = 10;
	INSERT INTO orders VALUES (9999, 'eu', 1, '')`

var spoiltOrders = []string{"different id=7 region amount", "missing id=10", "extra id=9999"}

func TestVerifyNamesAndRepairs(t *testing.T) {
	t.Parallel()
	eachCopy(t, func(t *testing.T, source, target *dbtest.DB, fill func(replication.Config) *replication.Replicator) {
		makeOrders(t, source, 150)
		r := fill(replication.Config{ChunkRows: 60})
		assert.EqualValues(t, 150, requireHealthy(t, r).Tables[0].Rows)

		target.Exec(t, spoilOrders+`; ALTER TABLE orders ADD mine text; UPDATE orders SET mine = 'kept'`)
		table := verify(t, r, replication.VerifyOptions{Limit: 1}).Tables[0]
		assert.Equal(t, []int64{1, 1, 1, 3}, []int64{table.Missing, table.Extra, table.Different, table.Remaining})
		require.Len(t, table.Differences, 1)
		assert.Equal(t, []replication.ColumnDifference{
			{Column: "region", Source: `"us"`, Target: `"US"`}, {Column: "amount", Source: "70", Target: "71"},
		}, table.Differences[0].Columns)

		requireRepairs(t, r, spoiltOrders...)
		dbtest.RequireEqual(t, source, target)
		assert.EqualValues(t, 149, target.Int(t, `SELECT count(mine) FROM orders`))
	})
}

func TestVerifyThroughRules(t *testing.T) {
	t.Parallel()
	for name, convert := range map[string]func(*replication.Row) error{
		"sql": nil,
		"go": func(row *replication.Row) error {
			if row.Get("id").Int() == 20 {
				row.Skip()
			}
			row.Set("amount", engine.IntValue(-row.Get("amount").Int()))
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
				makeOrders(t, source, 20)
				r := between(t, source, target, withRules("orders", replication.Rules{
					Where: engine.Condition{SQL: "region = $1", Args: []engine.Value{engine.TextValue("eu")}},
					Table: "sales", Drop: []string{"note"}, Convert: convert,
					Columns: []replication.ColumnRule{
						{Name: "id", Rename: "sale"}, {Name: "region", SQL: "upper(region)"}, {Name: "tenant", Constant: engine.IntValue(7)},
					},
				}))
				require.NoError(t, r.Once(bounded(t)))
				const all = `SELECT * FROM sales ORDER BY sale`
				right := target.Strings(t, all)
				source.Exec(t, `UPDATE orders SET note = 'on its way' WHERE id = 8`)

				// The source has a row 3, but outside the filter.
				target.Exec(t, `UPDATE sales SET region = 'eu' WHERE sale = 2; INSERT INTO sales VALUES (3, 'US', 30, 7);
					DELETE FROM sales WHERE sale = 4`)
				requireRepairs(t, r, "different sale=2 region", "extra sale=3", "missing sale=4")
				assert.Equal(t, right, target.Strings(t, all))

				_, err := between(t, source, target, replication.Config{}).Verify(bounded(t), replication.VerifyOptions{})
				if convert == nil {
					require.NoError(t, err, "the stored rules are enough")
				} else {
					require.ErrorIs(t, err, replication.ErrRulesChanged)
				}
			})
		})
	}
}

func TestVerifyKeylessTablesAsMultisets(t *testing.T) {
	t.Parallel()
	eachCopy(t, func(t *testing.T, source, target *dbtest.DB, fill func(replication.Config) *replication.Replicator) {
		source.Exec(t, `CREATE TABLE bag (a text, n integer); INSERT INTO bag VALUES ('a', 1), ('a', 1), ('b', 2), ('c', 3), (NULL, NULL)`)
		r := fill(replication.Config{})
		// Two more of a row would cancel out in a XOR.
		target.Exec(t, `DELETE FROM bag WHERE a = 'a' OR a IS NULL; UPDATE bag SET a = 'C' WHERE a = 'c';
			INSERT INTO bag VALUES ('a', 1), ('b', 2), ('b', 2)`)
		requireRepairs(t, r, `missing a=NULL, n=NULL`, `extra a="C", n=3`, `missing a="a", n=1`, `extra a="b", n=2 x2`, `missing a="c", n=3`)
		dbtest.RequireEqual(t, source, target)
	})
}

func TestVerifyTouchesOnlyItsOwnShare(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, north, target *dbtest.DB) {
		ctx, south := bounded(t), dbtest.New(t, north.Dialect)
		join := func(source *dbtest.DB, shop string) *replication.Replicator {
			source.Exec(t, `CREATE TABLE sales (id integer PRIMARY KEY, n integer); INSERT INTO sales VALUES (1, 1), (2, 2);
				CREATE TABLE bag (n integer); INSERT INTO bag VALUES (1)`)
			r := between(t, source, target, withRules("*", replication.Rules{Origin: &engine.Share{Column: "shop", Value: shop}}))
			require.NoError(t, r.Once(ctx))
			return r
		}
		fromNorth, fromSouth := join(north, "north"), join(south, "it's south")
		require.NoError(t, fromSouth.Stop(ctx, replication.StopOptions{All: true}))
		target.Exec(t, `UPDATE sales SET n = 9 WHERE id = 1; UPDATE sales SET id = 3 WHERE id = 2; INSERT INTO bag SELECT * FROM bag`)
		rowsOf := func(shop string) []string {
			return target.Strings(t, `SELECT id, n FROM sales WHERE shop = $1 UNION ALL SELECT 0, n FROM bag WHERE shop = $1 ORDER BY 1`, shop)
		}
		right, wrong := []string{"0|1", "1|1", "2|2"}, []string{"0|1", "0|1", "1|9", "3|2"}

		_, err := between(t, north, target, replication.Config{Name: "other"}).Verify(ctx, repairing)
		require.ErrorContains(t, err, "shared among sources")

		requireRepairs(t, fromNorth, `extra n=1, shop="north"`,
			`different shop="north", id=1 n`, `missing shop="north", id=2`, `extra shop="north", id=3`)
		assert.Equal(t, right, rowsOf("north"))
		assert.Equal(t, wrong, rowsOf("it's south"))
		assert.Len(t, findings(verify(t, fromSouth, repairing)), 4)
		assert.Equal(t, right, rowsOf("north"))
		assert.Equal(t, right, rowsOf("it's south"))
	})
}

func TestVerifyACopyThatOthersMade(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		makeOrders(t, source, 20)
		makeOrders(t, target, 20)
		target.Exec(t, spoilOrders)
		_, err := between(t, source, target, withRules("ordres", replication.Rules{Drop: []string{"note"}})).Verify(bounded(t), repairing)
		require.ErrorContains(t, err, "matches no table")

		r := between(t, source, target, replication.Config{})
		assert.Equal(t, spoiltOrders, findings(verify(t, r, replication.VerifyOptions{})))
		assert.Empty(t, append(ownObjects(t, source), ownObjects(t, target)...))
		requireRepairs(t, r, spoiltOrders...)
		dbtest.RequireEqual(t, source, target)
	})
}

func TestVerifyRefuses(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx, target := bounded(t), dbtest.New(t, source.Dialect)
		failure := func(to *dbtest.DB, config replication.Config, tables ...string) error {
			_, err := between(t, source, to, config).Verify(ctx, replication.VerifyOptions{Tables: tables, Repair: true})
			return err
		}
		makeOrders(t, source, 3)
		require.ErrorIs(t, failure(target, replication.Config{}), engine.ErrNotFound)
		require.ErrorContains(t, failure(source, replication.Config{}), "its own target")
		require.NoError(t, between(t, source, target, replication.Config{}).Once(ctx))
		require.ErrorIs(t, failure(target, replication.Config{}, "ordres"), replication.ErrUnknownTable)
		require.ErrorContains(t, failure(target, replication.Config{Name: "other"}), `by the replication "default"`)
	})
}

func TestVerifySeesColumnsAddedAfterALoad(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		makeOrders(t, source, 4)
		require.NoError(t, between(t, source, target, withRules("orders", replication.Rules{Where: engine.Condition{SQL: "id < 3"}})).Load(bounded(t)))
		r := between(t, source, target, replication.Config{})
		source.Exec(t, `ALTER TABLE orders ADD till integer; UPDATE orders SET till = 5 WHERE id > 1`)
		_, err := r.Verify(bounded(t), replication.VerifyOptions{})
		require.ErrorContains(t, err, "has no column till")
		target.Exec(t, `ALTER TABLE orders ADD till integer`)
		requireRepairs(t, r, "different id=2 till")
		dbtest.RequireEqualQueries(t, source, `SELECT * FROM orders WHERE id < 3`, target, `SELECT * FROM orders`)
	})
}

func TestRepairUnderForeignKeysInForce(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.Open(t, pgtest.Role(t, pgtest.URL(t)))
	source.Exec(t, `CREATE TABLE a (id serial PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY REFERENCES a);
		CREATE TABLE c (id int PRIMARY KEY REFERENCES b);
		INSERT INTO a DEFAULT VALUES; INSERT INTO b VALUES (1); INSERT INTO c VALUES (1)`)
	r := between(t, source, target, replication.Config{})
	require.NoError(t, r.Load(bounded(t)))
	source.Exec(t, `TRUNCATE a, b, c; INSERT INTO a DEFAULT VALUES; INSERT INTO b VALUES (2); INSERT INTO c VALUES (2)`)
	requireRepairs(t, r, "extra id=1", "missing id=2", "extra id=1", "missing id=2", "extra id=1", "missing id=2")
	dbtest.RequireEqual(t, source, target)
	assert.EqualValues(t, 3, target.Int(t, `INSERT INTO a DEFAULT VALUES RETURNING id`))
}

func TestRepairNamesARowThatDoesNotFit(t *testing.T) {
	t.Parallel()
	source, target := dbtest.SQLite(t), dbtest.Postgres(t)
	makeOrders(t, source, 3)
	r := between(t, source, target, replication.Config{})
	require.NoError(t, r.Load(bounded(t)))
	source.Exec(t, `UPDATE orders SET amount = 20.4 WHERE id = 2`)
	reports, err := r.Verify(bounded(t), repairing)
	require.ErrorIs(t, err, engine.ErrMisfit)
	assert.ErrorContains(t, err, "row id=2, column amount")
	assert.Equal(t, []string{"different id=2 amount"}, findings(reports[0]))
	assert.EqualValues(t, 1, reports[0].Remaining())
}

func TestRepairRewritesOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	source.Exec(t, `CREATE TABLE parts (id int PRIMARY KEY, note text, twice int GENERATED ALWAYS AS (2 * id) STORED) PARTITION BY HASH (id);
		CREATE TABLE even PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE odd PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO parts SELECT n, repeat('x', 200) FROM generate_series(1, 5000) n`)
	r := between(t, source, target, replication.Config{ChunkRows: 1000})
	require.NoError(t, r.Once(bounded(t)))
	target.Exec(t, `UPDATE parts SET note = overlay(note PLACING 'y' FROM 100) WHERE id = 2500;
		CREATE TABLE before AS SELECT id, xmin::text AS version FROM parts`)

	differences := verify(t, r, repairing).Tables[0].Differences
	require.Len(t, differences, 1)
	assert.Equal(t, `…"`+strings.Repeat("x", 32)+"y"+strings.Repeat("x", 31)+`"…`, differences[0].Columns[0].Target)
	assert.Equal(t, []string{"2500"}, target.Strings(t, `SELECT id FROM parts JOIN before USING (id) WHERE parts.xmin::text <> version`))
	dbtest.RequireEqual(t, source, target)
}
