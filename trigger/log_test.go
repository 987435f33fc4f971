package trigger_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/trigger"
)

const plainTable = `CREATE TABLE t (id integer PRIMARY KEY, v integer NOT NULL DEFAULT 0);`

func TestWritesLogTheirKeys(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, plainTable)
		w := watch(t, db, "a", "t")
		s := w.logs(`INSERT INTO t (id) VALUES (1), (2), (3)`, "1 2 3")
		require.EqualValues(t, 3, s.Keys)
		require.WithinDuration(t, time.Now(), s.Oldest, time.Minute)
		require.Equal(t, db.Dialect == engine.SQLite, s.Removals)
		require.Equal(t, s.Removals, len(s.removed) > 0)

		s = w.logs(`UPDATE t SET v = 1 WHERE id = 1`, "1")
		require.EqualValues(t, 1, s.Keys, "an unchanged key is logged once")
		require.True(t, s.Removals)
		require.Equal(t, []string{"1"}, s.removed)

		w.logs(`UPDATE t SET id = 20 WHERE id = 2`, "2 20")
		w.logs(`INSERT INTO t (id) VALUES (1), (4) ON CONFLICT (id) DO UPDATE SET v = 2`, "1 4")
		require.Zero(t, w.logs(`UPDATE t SET v = 1 WHERE id = 99; DELETE FROM t WHERE id = 99`, "").Change)
		w.logs(`BEGIN; SAVEPOINT s; INSERT INTO t (id) VALUES (5); ROLLBACK TO s; INSERT INTO t (id) VALUES (6); COMMIT`, "6")
		w.logs(`DELETE FROM t`, "1 20 3 4 6")
		w.logs(`VACUUM`, "")
	})
}

func TestOddNamesAndCompositeKeys(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		const name, first, second = `"a""b. $$;%s{=}\'"`, `"%1$I 'x'\{key}"`, `"keys"`
		db.Exec(t, fmt.Sprintf(`CREATE TABLE %s (%s text NOT NULL, names int, %s text NOT NULL, PRIMARY KEY (%[3]s, %[2]s))`,
			name, first, second))
		w := watch(t, db, `it's`, name)
		w.logs(`INSERT INTO `+name+` VALUES ('{"a,\', 1, 'NULL'), ('', 2, '}')`, `NULL|{"a,\ }|`)
		w.logs(`UPDATE `+name+` SET keys = 'k' WHERE names = 2`, `}| k|`)
		s := w.after(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
			INSERT INTO ` + name + ` SELECT 'x' || i, 3, 'y' FROM n`)
		require.Len(t, s.keys, 200)
		require.Contains(t, s.keys, "y|x200")
	})
}

func TestKeylessTable(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, `CREATE TABLE t (v integer)`)
		w := watch(t, db, "a", "t")
		for _, sql := range []string{`INSERT INTO t VALUES (1)`, `UPDATE t SET v = 2`, `DELETE FROM t`} {
			s := w.after(sql)
			require.True(t, s.Whole, sql)
			require.Zero(t, s.Keys)
		}
		w.logs(`DELETE FROM t`, "")
	})
}

func TestConsumersShareACapture(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		ctx := t.Context()
		db.Exec(t, plainTable)
		capture := trigger.Capture{Source: db.Engine}
		a, b := watch(t, db, "a", "t"), watch(t, db, "b", "t")
		require.Equal(t, a.table, b.table)
		require.EqualValues(t, 1, a.logs(`INSERT INTO t VALUES (1, 10)`, "1").Keys)

		byValue := describe(t, db, "t")
		byValue.Key = engine.Key{"v"}
		_, err := capture.Install(ctx, "c", byValue)
		require.ErrorIs(t, err, trigger.ErrOtherKey)
		_, err = capture.Log("c").Begin(ctx)
		require.ErrorIs(t, err, queue.ErrUnknownConsumer, "a failed Install leaves no consumer to hold the log")

		require.NoError(t, a.log.Close(ctx))
		b.logs(`INSERT INTO t VALUES (2, 20)`, "1 2")
		b.key = byValue.Key
		require.Equal(t, b.table.Lane, b.add().Lane)
		require.True(t, b.next().Rows, "the only user may change the key")
		b.logs(`INSERT INTO t VALUES (3, 30)`, "30")

		require.NoError(t, b.log.Remove(ctx, b.table.Lane, 99))
		tables, err := b.log.Tables(ctx)
		require.NoError(t, err)
		require.Empty(t, tables)
		require.Greater(t, b.add().Lane, b.table.Lane)

		for range 2 {
			require.NoError(t, b.log.Close(ctx))
			require.Empty(t, ours(t, db))
		}
		db.Exec(t, `INSERT INTO t VALUES (4, 40)`)
		tables, err = b.log.Tables(ctx)
		require.NoError(t, err)
		require.Empty(t, tables)
		_, err = b.log.Add(ctx, byValue)
		require.ErrorIs(t, err, queue.ErrUnknownConsumer)
	})
}

func TestMendingHidesNothingFromOthers(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, plainTable)
		a, b := watch(t, db, "a", "t"), watch(t, db, "b", "t")
		drop := `DROP TRIGGER tablerelay_1_insert`
		if db.Dialect == engine.Postgres {
			drop += ` ON t`
		}
		require.True(t, a.after(drop+`; INSERT INTO t (id) VALUES (1)`).Rows)
		require.True(t, a.next().Rows, "until it is mended")
		a.table = a.add()
		a.logs(`INSERT INTO t (id) VALUES (2)`, "2")
		require.True(t, b.next().Rows)
		b.table = b.add()
		a.logs(`INSERT INTO t (id) VALUES (3)`, "3")
	})
}

func TestRenamedAndDroppedTable(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, plainTable)
		w, other := watch(t, db, "a", "t"), watch(t, db, "b", "t")
		s := w.after(`ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME id TO n; INSERT INTO u (n) VALUES (1)`)
		require.True(t, s.Shape)
		require.EqualValues(t, 1, s.Keys)
		tables, err := other.log.Tables(t.Context())
		require.NoError(t, err)
		require.Equal(t, "u", tables[0].Name.Name)
		w.table = w.add()
		w.logs(`INSERT INTO u (n) VALUES (2)`, "2")

		require.True(t, w.after(`DROP TABLE u`).Rows)
		require.Zero(t, w.table.Name)
		require.NoError(t, w.log.Close(t.Context()))
		require.NoError(t, other.log.Close(t.Context()))
		require.Empty(t, ours(t, db))
	})
}

func TestManyTables(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		ctx := t.Context()
		var tables []*engine.Table
		for i := range 22 {
			db.Exec(t, fmt.Sprintf(`CREATE TABLE t%d (id integer PRIMARY KEY)`, i))
			tables = append(tables, describe(t, db, fmt.Sprint("t", i)))
		}
		log, err := trigger.Capture{Source: db.Engine}.Install(ctx, "a", append(tables[:1:1], tables...)...)
		require.NoError(t, err)
		captured, err := log.Tables(ctx)
		require.NoError(t, err)
		require.Len(t, captured, len(tables))
		var lanes []int
		for i, c := range captured {
			require.Equal(t, tables[i].Name, c.Name)
			lanes = append(lanes, c.Lane)
		}
		db.Exec(t, `INSERT INTO t21 VALUES (1)`)
		batch, err := log.Begin(ctx)
		require.NoError(t, err)
		defer batch.Close()
		changes, err := trigger.Changes(ctx, batch, batch.Confirmed, lanes)
		require.NoError(t, err)
		require.Len(t, changes, 1)
		require.Equal(t, lanes[21], changes[0].Lane)
	})
}

func TestInstallAndCloseBesideOthers(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, plainTable+`INSERT INTO t (id) VALUES (1)`)
		table := describe(t, db, "t")
		var consumers, writer errgroup.Group
		turn := make(chan struct{}, 100)
		writer.Go(func() error {
			for range turn {
				if _, err := db.SQL.ExecContext(t.Context(), `UPDATE t SET v = v + 1`); err != nil {
					return err
				}
			}
			return nil
		})
		for _, name := range []string{"a", "b", "c"} {
			consumers.Go(func() error {
				for range 3 {
					turn <- struct{}{}
					log, err := trigger.Capture{Source: db.Engine}.Install(t.Context(), name, table)
					if err != nil {
						return err
					}
					turn <- struct{}{}
					if err := log.Close(t.Context()); err != nil {
						return err
					}
				}
				return nil
			})
		}
		require.NoError(t, consumers.Wait())
		close(turn)
		require.NoError(t, writer.Wait())
		require.Empty(t, ours(t, db))
	})
}

func TestIdentify(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		capture := trigger.Capture{Source: db.Engine}
		id, err := capture.Identify(t.Context())
		require.NoError(t, err)
		log, err := capture.Install(t.Context(), "a")
		require.NoError(t, err)
		info, err := db.Engine.Info(t.Context())
		require.NoError(t, err)
		require.Equal(t, id, info.ID)
		if db.Dialect == engine.SQLite {
			require.NotEqual(t, info.Place, id)
		}
		require.NoError(t, log.Close(t.Context()))
		require.Empty(t, ours(t, db))
	})
}

func TestBadInputChangesNothing(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, plainTable)
		capture, table := trigger.Capture{Source: db.Engine}, describe(t, db, "t")
		_, err := capture.Install(t.Context(), "", table)
		require.ErrorContains(t, err, "needs a name")
		table.Key = engine.Key{"nothing"}
		_, err = capture.Install(t.Context(), "a", table)
		require.ErrorContains(t, err, "t: the key names nothing")
		table.Key = engine.Key{"id", "id"}
		require.ErrorContains(t, capture.Check(t.Context(), table), "twice")
		table.Key, table.Name.Name = nil, "missing"
		require.ErrorIs(t, capture.Check(t.Context(), table), engine.ErrNotFound)
		require.Empty(t, ours(t, db))
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, plainTable)
		w := watch(t, db, "a", "t")
		db.Exec(t, `UPDATE `+db.Dialect.Own("captures").SQL()+` SET format = format + 1`)
		_, err := w.log.Add(t.Context(), w.describe())
		require.ErrorIs(t, err, engine.ErrNewerFormat)
	})
}
