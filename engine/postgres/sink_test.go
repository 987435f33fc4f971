package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

// sinkDB is a database under test, with shorthands that fail the test.
type sinkDB struct {
	*postgres.Engine
	t    *testing.T
	pool *pgxpool.Pool
}

type fullSinkTx interface {
	engine.SinkTx
	engine.Merger
	engine.Builder
}

func sinkAt(t *testing.T, url, setup string) sinkDB {
	pool := pgtest.Pool(t, url)
	db := sinkDB{postgres.New(pool), t, pool}
	db.exec(setup)
	return db
}

func newSink(t *testing.T, setup string) sinkDB { return sinkAt(t, pgtest.URL(t), setup) }

func newOrdinarySink(t *testing.T, setup string) sinkDB {
	return sinkAt(t, pgtest.Role(t, pgtest.URL(t)), setup)
}

func (db sinkDB) exec(sql string) {
	db.t.Helper()
	_, err := db.pool.Exec(db.t.Context(), sql)
	require.NoError(db.t, err)
}

// rows gives the rows of a query as sorted text.
func (db sinkDB) rows(query string) []string {
	db.t.Helper()
	rows, _ := db.pool.Query(db.t.Context(), `SELECT q::text COLLATE "C" FROM (`+query+`) q ORDER BY 1`, pgx.QueryExecModeSimpleProtocol)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(db.t, err)
	return texts
}

func (db sinkDB) table(name string) *engine.Table {
	db.t.Helper()
	table, err := db.Describe(db.t.Context(), name)
	require.NoError(db.t, err)
	return table
}

func (db sinkDB) write(work func(fullSinkTx) error) error {
	tx, err := db.BeginWrite(db.t.Context(), engine.WriteLazily)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := work(tx.(fullSinkTx)); err != nil {
		return err
	}
	return tx.Commit(db.t.Context())
}

func (db sinkDB) insert(table *engine.Table, feed engine.Feed) error {
	return db.write(func(tx fullSinkTx) error {
		_, err := tx.Insert(db.t.Context(), table, feed)
		return err
	})
}

func (db sinkDB) merge(table *engine.Table, keys, rows engine.Feed) error {
	return db.write(func(tx fullSinkTx) error {
		_, err := tx.Merge(db.t.Context(), table, engine.Change{Keys: &keys, Rows: rows})
		return err
	})
}

func (db sinkDB) site(design *engine.Table) engine.Site {
	db.t.Helper()
	sites, err := db.Inspect(db.t.Context(), []*engine.Table{design}, []engine.Feed{{Dialect: engine.Postgres, Columns: design.Written()}})
	require.NoError(db.t, err)
	return sites[0]
}

func sinkRows(width int, values ...any) *engine.Rows {
	rows := engine.NewRows(width)
	for _, value := range values {
		v, err := engine.ValueOf(value)
		if err != nil {
			panic(err)
		}
		rows.Append(v)
	}
	return rows
}

func sinkFeed(dialect engine.Dialect, columns []engine.Column, values ...any) engine.Feed {
	return engine.Feed{Dialect: dialect, Columns: columns, Rows: func(_ context.Context, yield func(*engine.Rows) error) error {
		if len(values) == 0 {
			return nil
		}
		return yield(sinkRows(len(columns), values...))
	}}
}

func keysFor(t *engine.Table, values ...any) engine.Feed {
	return sinkFeed(engine.Postgres, t.KeyColumns(), values...)
}

func rowsFor(t *engine.Table, values ...any) engine.Feed {
	return sinkFeed(engine.Postgres, t.Written(), values...)
}

func TestSinkCheckpoints(t *testing.T) {
	db, ctx := newOrdinarySink(t, ""), t.Context()
	found, err := db.Checkpoints(ctx, "")
	require.NoError(t, err)
	assert.Empty(t, found)
	assert.Empty(t, db.rows("SELECT FROM pg_namespace WHERE nspname = 'tablerelay'"))

	require.NoError(t, db.Save(ctx, engine.Checkpoint{Key: `a%\1`, Value: "x"}, engine.Checkpoint{Key: "ab", Value: "y"},
		engine.Checkpoint{Key: `a%\1`, Value: "it's"}, engine.Checkpoint{Key: `a%\2`, Value: "z"}))
	require.NoError(t, db.Save(ctx, engine.Checkpoint{Key: `a%\2`}))
	found, err = db.Checkpoints(ctx, `a%\`)
	require.NoError(t, err)
	assert.Equal(t, []engine.Checkpoint{{Key: `a%\1`, Value: "it's"}}, found)

	seen := make(chan string)
	require.NoError(t, db.write(func(tx fullSinkTx) error {
		_, err := tx.Hold(ctx, "ab", false)
		go func() {
			var value string
			assert.NoError(t, db.write(func(tx fullSinkTx) (err error) { value, err = tx.Hold(ctx, "ab", true); return err }))
			seen <- value
		}()
		return errors.Join(err, tx.Save(ctx, engine.Checkpoint{Key: "ab", Value: "later"}))
	}))
	assert.Equal(t, "later", <-seen)

	db.exec("UPDATE tablerelay.checkpoints SET format = 99")
	_, err = db.Checkpoints(ctx, "")
	require.ErrorIs(t, err, engine.ErrNewerFormat)
}

func TestSinkNamesTheRowThatTheServerRefuses(t *testing.T) {
	db := newSink(t, "CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n > 0), addr inet)")
	table := db.table("t")
	for want, values := range map[string][]any{
		"row id=1: ERROR: duplicate": {1, 1, nil, 1, 2, nil},
		"row id=7: ERROR: new row":   {1, 1, nil, 7, -1, nil},
		"row id=8, column addr":      {1, 1, nil, 8, 1, "junk"},
	} {
		assert.ErrorContains(t, db.insert(table, rowsFor(table, values...)), want)
	}
	broken := engine.Passing(errors.New("the source is gone"))
	feed := rowsFor(table)
	feed.Rows = func(context.Context, func(*engine.Rows) error) error { return broken }
	assert.Equal(t, broken, db.insert(table, feed))
}

func TestSinkNeverReinterpretsBytes(t *testing.T) {
	source := newSink(t, "CREATE TABLE t (n bigint); INSERT INTO t VALUES (5)")
	target := newSink(t, "CREATE TABLE t (n double precision, mine aclitem)")
	table := source.table("t")
	tx, err := source.Begin(t.Context(), engine.Read)
	require.NoError(t, err)
	defer tx.Rollback()
	require.NoError(t, target.insert(table, tx.Read(table, engine.Selection{})))
	assert.Equal(t, []string{"(5)"}, target.rows("SELECT n FROM t"))
	target.exec("ALTER TABLE t ALTER n TYPE timestamp USING NULL")
	require.ErrorIs(t, target.insert(table, tx.Read(table, engine.Selection{})), engine.ErrMisfit)
}

func TestSinkNoticesARetypedArray(t *testing.T) {
	source := newSink(t, "CREATE TABLE t (n numeric(4,2)[]); INSERT INTO t VALUES ('{1.25}')")
	target := newSink(t, "CREATE TABLE t (n numeric(4,1)[])")
	table := source.table("t")
	tx, err := source.Begin(t.Context(), engine.Read)
	require.NoError(t, err)
	defer tx.Rollback()
	require.ErrorIs(t, target.insert(table, tx.Read(table, engine.Selection{})), engine.ErrMisfit)
}

func TestSinkStopsALongFeedWhenTheServerRefuses(t *testing.T) {
	source := newSink(t, "CREATE TABLE t AS SELECT g AS id, repeat('x', 200) AS pad FROM generate_series(1, 50000) g")
	target := newSink(t, "CREATE TABLE t (id int CHECK (id <> 3), pad text)")
	table := source.table("t")
	tx, err := source.Begin(t.Context(), engine.Read)
	require.NoError(t, err)
	defer tx.Rollback()
	err = target.insert(table, tx.Read(table, engine.Selection{}))
	require.ErrorContains(t, err, "row id=3")
	assert.False(t, engine.IsPassing(err))
}

func TestSinkMergesFewAndManyKeys(t *testing.T) {
	for _, padding := range []int{0, 25_000} {
		for _, extra := range []bool{false, true} {
			t.Run(fmt.Sprint(padding, extra), func(t *testing.T) {
				db := newSink(t, `CREATE TABLE t (a text, b numeric, u int UNIQUE); CREATE TABLE child () INHERITS (t);
					INSERT INTO t VALUES ('x"\', 1.0, 1), ('x"\', 1.00, 2), (NULL, 3, 3), ('y', 4, 4), ('gone', 5, 5), ('gone', 5, 6);
					INSERT INTO child VALUES ('gone', 5, 7)`)
				table := db.table("t")
				table.Key = engine.Key{"a", "b"}
				if extra {
					db.exec("ALTER TABLE t ADD mine text DEFAULT 'new'; UPDATE t SET mine = 'was' || u")
				}
				keys := []any{`x"\`, "1.0", nil, 3, "gone", 5, "gone", 5, "nul\x00", 1, "y", "junk", "z", 9}
				for i := range padding {
					keys = append(keys, "absent", i)
				}
				require.NoError(t, db.merge(table, keysFor(table, keys...), rowsFor(table, `x"\`, "1.0", 3, nil, 3, 1, "z", 9, 9)))
				assert.Equal(t, []string{"(1.0,3)", "(1.00,2)", "(3,1)", "(4,4)", "(5,7)", "(9,9)"}, db.rows("SELECT b, u FROM t"))
				if extra {
					assert.Equal(t, []string{"(1,was3)", "(2,was2)", "(3,was1)", "(4,was4)", "(9,new)"}, db.rows("SELECT u, mine FROM ONLY t"))
				}
				require.NoError(t, db.Truncate(t.Context(), table))
				assert.Equal(t, []string{"(7)"}, db.rows("SELECT u FROM t"))
			})
		}
	}
}

func TestSinkKeepsSpellingsApart(t *testing.T) {
	db := newSink(t, "CREATE EXTENSION citext; CREATE TABLE t (k citext PRIMARY KEY, b bytea); INSERT INTO t VALUES ('ab')")
	table := db.table("t")
	require.ErrorContains(t, db.merge(table, keysFor(table, "AB"), rowsFor(table, "AB", nil)), "row k=AB")
	require.NoError(t, db.merge(table, keysFor(table, "ab", "AB"), rowsFor(table, "AB", nil)))
	require.NoError(t, db.Upsert(t.Context(), table, sinkRows(2, "c", "1", "c", "2", "d", nil)))
	require.NoError(t, db.Delete(t.Context(), table, sinkRows(1, "d", "C")))
	assert.Equal(t, []string{"(AB,)", "(c,2)"}, db.rows("SELECT k, encode(b, 'escape') FROM t"))
}

func TestSinkOrdersWritesUnderForeignKeys(t *testing.T) {
	db, ctx := newOrdinarySink(t, `
		CREATE TABLE parent (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text, boss int REFERENCES parent);
		CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent);
		INSERT INTO parent (name) VALUES ('a'), ('b'); INSERT INTO child VALUES (1, 1), (2, 2)`), t.Context()
	parent, child := db.table("parent"), db.table("child")
	sites, err := db.Inspect(ctx, []*engine.Table{child, parent}, nil)
	require.NoError(t, err)
	for i, site := range sites {
		require.NoError(t, site.Err)
		assert.True(t, site.Ordered && site.HasRows && site.HasUnique)
		assert.Equal(t, 1-i, site.Depth)
	}
	require.NoError(t, db.write(func(tx fullSinkTx) error {
		stage, keys := engine.Postgres.Own("stage"), keysFor(child, 2)
		require.NoError(t, tx.CreateStage(ctx, parent, stage))
		_, err := tx.Insert(ctx, parent.Stage(stage), rowsFor(parent, 1, "A", 9, 9, "c", nil))
		require.NoError(t, err)
		require.NoError(t, tx.Publish(ctx, parent, stage))
		_, err = tx.Merge(ctx, child, engine.Change{Keys: &keys, Rows: rowsFor(child, 2, 9)})
		return err
	}))
	require.NoError(t, db.merge(parent, keysFor(parent, 9), rowsFor(parent, 9, "C", nil)))
	assert.Equal(t, []string{"(1,A,9)", "(9,C,)"}, db.rows("TABLE parent"))

	db.exec("CREATE TABLE mine (parent int REFERENCES parent ON DELETE CASCADE)")
	require.ErrorContains(t, db.site(parent).Err, "cascade")
	require.ErrorContains(t, db.Truncate(ctx, parent), "session_replication_role")
}

func TestSinkSwitchesOffCascadesAndTouchesOnlyItsShare(t *testing.T) {
	db := newSink(t, `CREATE TABLE t (src int, id int PRIMARY KEY); CREATE TABLE mine (id int REFERENCES t ON DELETE CASCADE);
		INSERT INTO t VALUES (1, 1), (2, 2); INSERT INTO mine VALUES (1)`)
	table := db.table("t")
	table.Share = &engine.Share{Column: "src", Value: "1"}
	require.NoError(t, db.site(table).Err)
	require.NoError(t, db.Truncate(t.Context(), table))
	assert.False(t, db.site(table).HasRows)
	assert.Equal(t, []string{"(1)", "(2)"}, db.rows("SELECT id FROM t UNION ALL TABLE mine"))
}

func TestSinkUnderAPublicationOfAllTables(t *testing.T) {
	db, ctx := newSink(t, "CREATE TABLE model (id int PRIMARY KEY); CREATE PUBLICATION everything FOR ALL TABLES"), t.Context()
	table, stage := db.table("model"), engine.Postgres.Own("stage")
	table.Name.Name = "t"
	require.ErrorContains(t, db.site(table).Err, "CREATE TABLE tablerelay.checkpoints")
	require.ErrorContains(t, db.Save(ctx, engine.Checkpoint{Key: "k", Value: "v"}), "AllowPublished")
	db.AllowPublished = true
	require.NoError(t, db.write(func(tx fullSinkTx) error {
		_, err := tx.Create(ctx, table)
		return errors.Join(err, tx.CreateStage(ctx, table, stage))
	}))
	require.NoError(t, db.site(table).Err)
	require.NoError(t, db.merge(table, keysFor(table, 1), rowsFor(table, 1)))
	assert.Equal(t, []string{"(checkpoints)"}, db.rows("SELECT tablename FROM pg_publication_tables WHERE schemaname = 'tablerelay'"))
	require.NoError(t, db.write(func(tx fullSinkTx) error { return tx.Publish(ctx, table, stage) }))
	db.exec("ALTER TABLE t REPLICA IDENTITY DEFAULT")
	require.ErrorContains(t, db.site(table).Err, "replica identity")
}
