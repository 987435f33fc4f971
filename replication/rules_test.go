package replication_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

func withRules(table string, rules replication.Rules) replication.Config {
	return replication.Config{PerTable: replication.PerTable{table: {Rules: rules}}}
}

func TestRowsEnterAndLeaveAFilter(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 40)
		where := engine.Condition{
			SQL:  "(region = $1 OR region = $3) AND amount > $2 -- $9",
			Args: []engine.Value{engine.TextValue("eu"), engine.IntValue(100), engine.TextValue(`o'\; --`)},
		}
		r := between(t, source, target, withRules("orders", replication.Rules{Where: where}))
		require.NoError(t, r.Once(ctx))
		require.EqualValues(t, 15, target.Int(t, `SELECT count(*) FROM orders`))

		source.Exec(t, `UPDATE orders SET region = 'us' WHERE id = 12; UPDATE orders SET amount = NULL WHERE id = 14`)
		source.Exec(t, `UPDATE orders SET region = $1 WHERE id = 13`, `o'\; --`)
		require.NoError(t, r.Once(ctx))
		dbtest.RequireEqualQueries(t, source, `SELECT * FROM orders WHERE id = 13 OR id > 14 AND region = 'eu'`, target, `SELECT * FROM orders`)
	})
}

func TestColumnRules(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		source.Exec(t, `CREATE TABLE people (id integer PRIMARY KEY, name text CHECK (name = lower(name)), ssn text UNIQUE, city text, age integer);
			CREATE INDEX people_city ON people (city);
			INSERT INTO people VALUES (1, 'ann', 'secret-1', NULL, 30), (2, 'bo', 'secret-2', 'Oslo', NULL)`)
		r := between(t, source, target, withRules("people", replication.Rules{
			Table: "persons", Drop: []string{"ssn"},
			Columns: []replication.ColumnRule{
				{Name: "id", Rename: "person_id"},
				{Name: "name", SQL: "upper(name)"},
				{Name: "city", Rename: "town", Fill: engine.TextValue("it's unknown")},
				{Name: "age", Type: "text"},
				{Name: "tenant", Constant: engine.IntValue(-7)},
				{Name: "next", SQL: "people.age + 1"},
			},
		}))
		require.NoError(t, r.Once(ctx))
		source.Exec(t, `DELETE FROM people WHERE id = 2; INSERT INTO people VALUES (3, 'cy', 'secret-3', 'Rome', 5)`)
		require.NoError(t, r.Once(ctx))
		require.Equal(t, []string{"1|ANN|it's unknown|30|-7|31", "3|CY|Rome|5|-7|6"},
			target.Strings(t, `SELECT * FROM persons WHERE age || '' = age AND town <> '' ORDER BY person_id`))
		require.Contains(t, strings.Join(statusOf(t, r, "people").Notes, "\n"), "which the rules affect")
	})
}

func TestDroppedColumnReachesNoLogOrStore(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx := bounded(t)
		source.Exec(t, `CREATE TABLE people (id integer PRIMARY KEY, ssn text UNIQUE); INSERT INTO people VALUES (1, 'secret')`)
		target, store := dbtest.SQLite(t), dbtest.SQLite(t)
		config := withRules("people", replication.Rules{Drop: []string{"ssn"}, Convert: func(*replication.Row) error {
			return errors.New("stop, and keep the portions")
		}})
		config.ReadingType = accessplan.ClusterPointer{Store: store.Engine}
		require.ErrorContains(t, between(t, source, target, config).Once(ctx), "keep the portions")

		pointer := config.ReadingType.(accessplan.ClusterPointer)
		sets, err := pointer.Sets(ctx, source.Engine)
		require.NoError(t, err)
		require.Len(t, sets, 1)
		cluster, err := pointer.Open(ctx, source.Engine, sets[0], "test", nil)
		require.NoError(t, err)
		feed, done, err := cluster.Read(ctx, 0)
		require.NoError(t, err)
		defer done()
		var staged []string
		require.NoError(t, feed.Rows(ctx, func(rows *engine.Rows) error {
			staged = append(staged, fmt.Sprint(rows.Row(0)))
			return nil
		}))
		require.Equal(t, []string{"[1]"}, staged)

		source.Exec(t, `UPDATE people SET ssn = 'secret too'; INSERT INTO people VALUES (2, 'secret')`)
		var logged []string
		for _, table := range logTables(source) {
			logged = append(logged, source.Strings(t, `SELECT * FROM `+table.SQL())...)
		}
		require.NotEmpty(t, logged)
		require.NotContains(t, strings.Join(logged, " "), "secret")
	})
}

func TestGoRule(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 4)
		source.Exec(t, `CREATE TABLE notes (id integer PRIMARY KEY)`)
		rules := replication.Rules{
			Drop: []string{"note"}, Columns: []replication.ColumnRule{{Name: "label", Type: "text"}},
			Convert: func(row *replication.Row) error {
				switch amount := row.Get("amount").Int(); amount {
				case 20:
					row.Skip()
				case -1:
					return errors.New("negative")
				case -2:
					panic("boom")
				case -3:
					row.Set("id", engine.IntValue(0))
				default:
					row.Set("label", engine.TextValue(fmt.Sprintf("%s/%d", row.Get("region"), amount)))
				}
				return nil
			},
		}
		r := between(t, source, target, withRules("orders", rules))
		require.NoError(t, r.Once(ctx))
		source.Exec(t, `UPDATE orders SET amount = 20 WHERE id = 3; UPDATE orders SET amount = 21 WHERE id = 2`)
		require.NoError(t, r.Once(ctx))
		want := []string{"1|us/10", "2|eu/21", "4|eu/40"}
		require.Equal(t, want, target.Strings(t, `SELECT id, label FROM orders ORDER BY id`))

		for amount, cause := range map[int]string{-1: "negative", -2: "the Go rule panicked: boom", -3: "the Go rule panicked: column id is part of the key"} {
			source.Exec(t, fmt.Sprintf(`UPDATE orders SET amount = %d WHERE id = 4; INSERT INTO notes VALUES (%[1]d)`, amount))
			require.ErrorContains(t, r.Once(ctx), "row id=4: "+cause)
			require.Equal(t, replication.Failed, statusOf(t, r, "orders").State)
			dbtest.RequireEqual(t, source, target, "notes")
		}
		source.Exec(t, `UPDATE orders SET amount = 40 WHERE id = 4`)
		require.NoError(t, r.Once(ctx))
		require.Equal(t, want, target.Strings(t, `SELECT id, label FROM orders ORDER BY id`))
	})
}

func TestRulesThatCannotBeFollowedAreRefused(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 4)
		source.Exec(t, `CREATE TABLE vips (id integer PRIMARY KEY)`)
		for _, c := range []struct {
			want  string
			rules replication.Rules
		}{
			{"drift", replication.Rules{Where: engine.Condition{SQL: "id IN (SELECT id FROM vips)"}}},
			{"drift", replication.Rules{Columns: []replication.ColumnRule{{Name: "seen", SQL: "CURRENT_TIMESTAMP"}}}},
			{"deletes could not find", replication.Rules{Columns: []replication.ColumnRule{{Name: "id", SQL: "id / 2"}}}},
			{"deletes could not find", replication.Rules{Drop: []string{"id"}}},
		} {
			r := between(t, source, dbtest.SQLite(t), withRules("orders", c.rules))
			require.ErrorContains(t, r.Once(ctx), c.want)
			require.Empty(t, ownObjects(t, source))
			require.NoError(t, r.Load(ctx), "a single load needs no key, and cannot drift")
		}
		mistyped := withRules("orders", replication.Rules{Drop: []string{"noet"}})
		require.ErrorContains(t, between(t, source, dbtest.SQLite(t), mistyped).Load(ctx), `did you mean "note"?`)
	})
}

func TestChangedRulesAskForAReload(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		makeOrders(t, source, 10)
		require.NoError(t, between(t, source, target, withRules("orders", replication.Rules{Where: engine.Condition{SQL: "id < 3"}})).Once(ctx))

		changed := between(t, source, target, withRules("orders", replication.Rules{
			Where: engine.Condition{SQL: "id > 5"}, Columns: []replication.ColumnRule{{Name: "twice", SQL: "2 * id"}},
		}))
		require.ErrorIs(t, changed.Once(ctx), replication.ErrRulesChanged)
		require.EqualValues(t, 2, target.Int(t, `SELECT count(*) FROM orders`))

		require.NoError(t, changed.Reload(ctx, "orders"))
		require.NoError(t, changed.Once(ctx))
		dbtest.RequireEqualQueries(t, source, `SELECT id, 2 * id FROM orders WHERE id > 5`, target, `SELECT id, twice FROM orders`)

		// Stop needs no rules but the stored ones.
		source.Exec(t, `UPDATE orders SET id = id + 100 WHERE id IN (1, 6)`)
		require.NoError(t, between(t, source, target, replication.Config{}).Stop(ctx, replication.StopOptions{All: true}))
		dbtest.RequireEqualQueries(t, source, `SELECT id, 2 * id FROM orders WHERE id > 5`, target, `SELECT id, twice FROM orders`)
	})
}

func TestPartitionedCopy(t *testing.T) {
	t.Parallel()
	for name, partition := range map[string]*replication.Partitioning{
		"hash":  {Column: "id", Hash: 3},
		"range": {Column: "amount", Bounds: []string{"100", "200"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
				ctx, target := bounded(t), dbtest.Postgres(t)
				makeOrders(t, source, 30)
				r := between(t, source, target, withRules("orders", replication.Rules{Schema: "mart", Partition: partition}))
				require.NoError(t, r.Once(ctx))
				source.Exec(t, `UPDATE orders SET amount = NULL WHERE id = 30; UPDATE orders SET amount = 999 WHERE id = 1`)
				require.NoError(t, r.Once(ctx))
				dbtest.RequireEqualQueries(t, source, `SELECT * FROM orders`, target, `SELECT * FROM mart.orders`)
				require.EqualValues(t, 3, target.Int(t, `SELECT count(DISTINCT tableoid) FROM mart.orders`))
			})
		})
	}
}

func TestTablesWithNoPrimaryKey(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		source.Exec(t, `CREATE TABLE by_index (code text NOT NULL UNIQUE, n integer); INSERT INTO by_index VALUES ('a', 1), ('b', 2);
			CREATE TABLE by_name (code text NOT NULL, n integer); INSERT INTO by_name VALUES ('a', 1), ('b', 2);
			CREATE TABLE bag (code text, n integer); INSERT INTO bag VALUES ('a', 1), ('a', 1), (NULL, NULL)`)
		r := between(t, source, target, withRules("by_name", replication.Rules{Key: []string{"code"}}))
		require.NoError(t, r.Once(ctx))
		for _, table := range []string{"by_index", "by_name", "bag"} {
			source.Exec(t, fmt.Sprintf(`UPDATE %s SET n = 5 WHERE code = 'a'; DELETE FROM %[1]s WHERE code = 'b'; INSERT INTO %[1]s VALUES ('c', 3)`, table))
		}
		require.NoError(t, r.Once(ctx))
		dbtest.RequireEqual(t, source, target)
	})

	t.Run("large", func(t *testing.T) {
		t.Parallel()
		source := dbtest.Postgres(t)
		source.Exec(t, `CREATE TABLE bag AS SELECT generate_series(0, 100000) AS n`)
		require.ErrorContains(t, between(t, source, dbtest.SQLite(t), replication.Config{}).Once(bounded(t)), "name a key in its rules")
		require.Empty(t, ownObjects(t, source))
	})
}

func TestDroppedColumnStaysOutUnderAnotherName(t *testing.T) {
	t.Parallel()
	ctx, source, target := bounded(t), dbtest.Postgres(t), dbtest.SQLite(t)
	source.Exec(t, `CREATE TABLE people (id int PRIMARY KEY, ssn text); INSERT INTO people VALUES (1, 'secret')`)
	r := between(t, source, target, withRules("people", replication.Rules{Drop: []string{"ssn"}}))
	require.NoError(t, r.Once(ctx))
	source.Exec(t, `ALTER TABLE people RENAME ssn TO old_ssn; ALTER TABLE people ADD ssn bytea; UPDATE people SET ssn = 'sealed'`)
	require.ErrorContains(t, r.Once(ctx), `"ssn", which is now another column`)
	require.Equal(t, []string{"1"}, target.Strings(t, `SELECT * FROM people`))
}
