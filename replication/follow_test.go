package replication_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/trigger"
)

// toEach runs a test from a source of one dialect to a target of each.
func toEach(t *testing.T, dialect engine.Dialect, test func(t *testing.T, source, target *dbtest.DB)) {
	t.Helper()
	dbtest.Each(t, func(t *testing.T, target *dbtest.DB) { test(t, dbtest.New(t, dialect), target) })
}

// step is a change of the source, after which the target must equal it again.
type step struct {
	sql string
	// reloads says that the change may cost a new load.
	reloads bool
}

// followSteps makes each change under a running replicator.
func followSteps(t *testing.T, source, target *dbtest.DB, steps []step) {
	ctx := bounded(t)
	loads := make(chan string, 1000)
	r := between(t, source, target, replication.Config{Progress: func(p replication.Progress) {
		if strings.HasPrefix(p.Note, "loaded again") {
			loads <- p.Note
		}
	}})
	replicate(t, r)
	require.NoError(t, r.Wait(ctx))
	for _, step := range steps {
		source.Exec(t, step.sql)
		require.NoError(t, r.Wait(ctx), step.sql)
		require.NoError(t, dbtest.Compare(ctx, source, target), step.sql)
		for len(loads) > 0 {
			note := <-loads
			require.True(t, step.reloads, "%s: %s", step.sql, note)
		}
	}
}

func TestPostgresColumnChangesAreFollowed(t *testing.T) {
	t.Parallel()
	toEach(t, engine.Postgres, func(t *testing.T, source, target *dbtest.DB) {
		source.Exec(t, `CREATE TYPE mood AS ENUM ('sad', 'fine');
			CREATE TABLE t (id int PRIMARY KEY, a varchar(3) NOT NULL UNIQUE CHECK (a <> 'no'), n int, m mood);
			INSERT INTO t VALUES (1, 'x', 1, 'sad'), (2, 'y', 2, 'fine')`)
		followSteps(t, source, target, []step{
			{sql: `ALTER TABLE t ADD b text; UPDATE t SET b = 'new' WHERE id = 1`},
			{sql: `ALTER TABLE t ADD c int NOT NULL DEFAULT 7`, reloads: true},
			{sql: `ALTER TABLE t ADD r float8 DEFAULT random()`, reloads: true},
			{sql: `ALTER TABLE t ALTER a TYPE varchar(10); INSERT INTO t (id, a) VALUES (3, 'much wider')`},
			{sql: `ALTER TABLE t ALTER n TYPE bigint USING n * 5000000000`, reloads: true},
			{sql: `ALTER TABLE t ALTER n TYPE bigint USING n + 1`, reloads: true},
			{sql: `ALTER TABLE t ALTER a DROP NOT NULL, DROP CONSTRAINT t_a_check, DROP CONSTRAINT t_a_key;
				INSERT INTO t (id, a) VALUES (4, NULL), (5, 'no'), (6, 'no')`},
			{sql: `ALTER TABLE t RENAME b TO b2; UPDATE t SET b2 = 'renamed'`},
			{sql: `ALTER TABLE t RENAME b2 TO x; ALTER TABLE t RENAME a TO b2; ALTER TABLE t RENAME x TO a; DELETE FROM t WHERE id = 6`},
			{sql: `ALTER TABLE t RENAME id TO t_id; UPDATE t SET t_id = 50 WHERE t_id = 5`},
			{sql: `ALTER TYPE mood ADD VALUE 'glad' BEFORE 'fine'`},
			{sql: `UPDATE t SET m = 'glad' WHERE t_id = 3`},
			{sql: `ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'`, reloads: true},
			{sql: `ALTER TYPE mood RENAME TO feeling; UPDATE t SET m = 'fine' WHERE t_id = 3`, reloads: true},
			{sql: `ALTER TABLE t DROP c; INSERT INTO t (t_id) VALUES (7)`},
			{sql: `ALTER TABLE t ADD c text; INSERT INTO t (t_id, c) VALUES (8, 'another c')`},
			{sql: `VACUUM FULL t`},
			{sql: `ALTER TABLE t RENAME TO u; INSERT INTO u (t_id) VALUES (9)`},
			{sql: `CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)`},
			{sql: `ALTER TABLE u DISABLE TRIGGER USER; DELETE FROM u WHERE t_id = 1; ALTER TABLE u ENABLE TRIGGER USER`, reloads: true},
			{sql: `DO $$ BEGIN EXECUTE (SELECT string_agg(format('DROP TRIGGER %I ON u', tgname), ';') FROM pg_trigger WHERE tgrelid = 'u'::regclass); END $$;
				DELETE FROM u WHERE t_id = 2`, reloads: true},
			{sql: `DELETE FROM u WHERE t_id = 3`},
		})
	})
}

func TestPartitionChangesAreFollowed(t *testing.T) {
	t.Parallel()
	toEach(t, engine.Postgres, func(t *testing.T, source, target *dbtest.DB) {
		source.Exec(t, `CREATE TABLE p (id int, k int, v text, PRIMARY KEY (id, k)) PARTITION BY RANGE (k);
			CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
			CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20);
			INSERT INTO p SELECT n, n FROM generate_series(0, 19) n`)
		followSteps(t, source, target, []step{
			{sql: `INSERT INTO p1 VALUES (100, 1); UPDATE p2 SET v = 'direct'`},
			{sql: `UPDATE p SET k = 15 WHERE id = 2`},
			{sql: `CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (20) TO (30); INSERT INTO p VALUES (21, 21)`},
			{sql: `CREATE TABLE p4 (v text, k int NOT NULL, id int NOT NULL); INSERT INTO p4 VALUES ('came along', 31, 31);
				ALTER TABLE p ATTACH PARTITION p4 FOR VALUES FROM (30) TO (40); INSERT INTO p VALUES (32, 32)`},
			{sql: `TRUNCATE p3`, reloads: true},
			{sql: `ALTER TABLE p4 RENAME TO p_thirties`, reloads: true},
			{sql: `CREATE TABLE rest PARTITION OF p DEFAULT; INSERT INTO p VALUES (41, 41), (42, 42), (51, 51)`},
			{sql: `CREATE TABLE p5 (LIKE p); DELETE FROM rest WHERE k < 50; INSERT INTO p5 VALUES (41, 41, 'moved');
				ALTER TABLE p ATTACH PARTITION p5 FOR VALUES FROM (40) TO (50)`},
			{sql: `CREATE TABLE p6 PARTITION OF p FOR VALUES FROM (60) TO (70) PARTITION BY HASH (id);
				CREATE TABLE p6a PARTITION OF p6 FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO p VALUES (61, 61)`},
			{sql: `ALTER TABLE p RENAME id TO p_id`, reloads: true},
			{sql: `ALTER TABLE p DETACH PARTITION p1`, reloads: true},
			{sql: `DELETE FROM p1 WHERE p_id = 1; DROP TABLE p2`, reloads: true},
			{sql: `TRUNCATE p; INSERT INTO p VALUES (33, 33)`},
		})
	})
}

func TestSQLiteMigrationsAreFollowed(t *testing.T) {
	t.Parallel()
	toEach(t, engine.SQLite, func(t *testing.T, source, target *dbtest.DB) {
		source.Exec(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT, n INTEGER); INSERT INTO t VALUES (1, 'x', 1), (2, 'y', 2.5)`)
		followSteps(t, source, target, []step{
			{sql: `ALTER TABLE t ADD b TEXT DEFAULT 'old'; INSERT INTO t (id, b) VALUES (3, 'new')`, reloads: true},
			{sql: `ALTER TABLE t RENAME a TO a2; UPDATE t SET a2 = 'z' WHERE id = 1`, reloads: true},
			{sql: `BEGIN; CREATE TABLE new_t (id INTEGER PRIMARY KEY, a2 TEXT, n INTEGER, c TEXT NOT NULL);
				INSERT INTO new_t SELECT id, upper(a2), n, 'c' FROM t; DROP TABLE t; ALTER TABLE new_t RENAME TO t; COMMIT`, reloads: true},
			{sql: `CREATE UNIQUE INDEX t_a2 ON t (a2); INSERT OR REPLACE INTO t VALUES (4, 'Z', 4, 'd')`, reloads: true},
			{sql: `INSERT OR REPLACE INTO t VALUES (5, 'Y', 5, 'e')`},
			{sql: `VACUUM; DELETE FROM t WHERE id = 3`},
			{sql: `ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (6, 'w', 6, 'f')`, reloads: true},
			{sql: `CREATE TABLE fresh (id INTEGER PRIMARY KEY); INSERT INTO fresh VALUES (1)`},
		})
	})
}

func TestSQLiteColumnThatIsReplacedByItsLikeIsFollowed(t *testing.T) {
	t.Parallel()
	const drop, add = `ALTER TABLE orders DROP note;`, `ALTER TABLE orders ADD note text;`
	const fill = `UPDATE orders SET note = 'note ' || id`
	t.Run("while replicating", func(t *testing.T) {
		toEach(t, engine.SQLite, func(t *testing.T, source, target *dbtest.DB) {
			makeOrders(t, source, 5)
			followSteps(t, source, target, []step{
				{sql: `BEGIN;` + drop + add + `COMMIT`},
				{sql: fill},
				{sql: `BEGIN;` + drop + add + fill + ` WHERE id = 2; COMMIT`},
			})
		})
	})
	t.Run("between two runs", func(t *testing.T) {
		toEach(t, engine.SQLite, func(t *testing.T, source, target *dbtest.DB) {
			makeOrders(t, source, 5)
			ctx, r := bounded(t), between(t, source, target, replication.Config{})
			require.NoError(t, r.Once(ctx))
			source.Exec(t, drop+add)
			require.EqualValues(t, 1, statusOf(t, r, "orders").Backlog)
			require.NoError(t, r.Stop(ctx, stopAll))
			dbtest.RequireEqual(t, source, target)
		})
	})
	t.Run("with a batch in between", func(t *testing.T) {
		source, target := dbtest.SQLite(t), dbtest.SQLite(t)
		source.Exec(t, `CREATE TABLE other (id integer PRIMARY KEY)`)
		makeOrders(t, source, 5)
		require.NoError(t, between(t, source, target, replication.Config{}).Once(bounded(t)))
		log := trigger.Capture{Source: source.Engine}.Log(source.Strings(t, `SELECT name FROM tablerelay_buffer_consumers`)[0])
		p := queue.Processor{Queue: log, Handler: replication.Applier{Source: source.Engine, Sink: target.Engine}.Session()}
		require.NoError(t, p.Step(bounded(t)))
		source.Exec(t, drop+`INSERT INTO other VALUES (1)`)
		require.ErrorIs(t, p.Step(bounded(t)), replication.ErrReloadDue)
	})
	for _, reading := range []accessplan.ReadingType{accessplan.Index(), accessplan.ClusterPointer{}} {
		t.Run("during a load by "+reading.Name(), func(t *testing.T) {
			toEach(t, engine.SQLite, func(t *testing.T, source, target *dbtest.DB) {
				makeOrders(t, source, 40)
				replace := onCall(3, func() { source.Exec(t, drop+add) })
				config := replication.Config{ReadingType: reading, ChunkRows: 10, Limits: replication.Limits{Workers: 1, Throttle: replace}}
				require.NoError(t, between(t, source, target, config).Once(bounded(t)))
				dbtest.RequireEqual(t, source, target)
			})
		})
	}
}

func TestTablesThatSwapNamesAreFollowed(t *testing.T) {
	t.Parallel()
	const tables = `CREATE TABLE a (id integer PRIMARY KEY, v text); INSERT INTO a VALUES (1, 'a'), (2, 'a');
		CREATE TABLE b (id integer PRIMARY KEY, v text); INSERT INTO b VALUES (2, 'b'), (3, 'b');
		CREATE TABLE c (id integer PRIMARY KEY, v text); INSERT INTO c VALUES (4, 'c')`
	const swap = `BEGIN; ALTER TABLE a RENAME TO x; ALTER TABLE b RENAME TO a; ALTER TABLE x RENAME TO b; COMMIT`
	t.Run("alike", func(t *testing.T) {
		dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
			source.Exec(t, tables)
			followSteps(t, source, target, []step{
				{sql: swap, reloads: true},
				{sql: `INSERT INTO a VALUES (5, 'new'); DELETE FROM b WHERE id = 1`},
				{sql: strings.Replace(swap, `x RENAME TO b`, `c RENAME TO b; ALTER TABLE x RENAME TO c`, 1), reloads: true},
				{sql: `UPDATE a SET v = '1'; UPDATE b SET v = '2'; UPDATE c SET v = '3'`},
			})
		})
	})
	for name, columns := range map[string]string{
		"with other columns": `id integer PRIMARY KEY, v text, n integer`, "with another key": `id integer, v text PRIMARY KEY`,
	} {
		t.Run(name, func(t *testing.T) {
			dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
				source.Exec(t, tables+`; DROP TABLE b; CREATE TABLE b (`+columns+`); INSERT INTO b (id, v) VALUES (2, 'b')`)
				r := between(t, source, target, replication.Config{})
				require.NoError(t, r.Once(bounded(t)))
				source.Exec(t, swap)
				require.ErrorContains(t, r.Once(bounded(t)), "the target's")
				require.Equal(t, []string{"1|a", "2|a"}, target.Strings(t, `SELECT * FROM a ORDER BY id`))
			})
		})
	}
	t.Run("with other rules", func(t *testing.T) {
		dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
			source.Exec(t, tables)
			r := between(t, source, target, withRules("a", replication.Rules{Where: engine.Condition{SQL: "id > 1"}}))
			require.NoError(t, r.Once(bounded(t)))
			source.Exec(t, swap)
			require.Error(t, r.Once(bounded(t)))
			require.Equal(t, []string{"2|b", "3|b"}, target.Strings(t, `SELECT * FROM b ORDER BY id`))
		})
	})
}

func TestDroppedColumnStaysOnTheTarget(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		source.Exec(t, `CREATE TABLE t (id integer PRIMARY KEY, gone text NOT NULL, n integer); INSERT INTO t VALUES (1, 'kept', 1)`)
		r := between(t, source, target, replication.Config{})
		require.NoError(t, r.Once(ctx))
		source.Exec(t, `ALTER TABLE t DROP COLUMN gone; UPDATE t SET n = 2; INSERT INTO t VALUES (2, 2)`)
		require.NoError(t, r.Once(ctx))
		require.Equal(t, []string{"1|kept|2", "2|NULL|2"}, target.Strings(t, `SELECT id, gone, n FROM t ORDER BY id`))
	})
}

func TestChangesThatCannotBeFollowedStopOneTable(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ change, want string }{
		"table dropped":   {`DROP TABLE t`, "gone from the source"},
		"key dropped":     {`ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 2, 2)`, "its key changed"},
		"key column gone": {`ALTER TABLE t DROP id CASCADE; INSERT INTO t VALUES (2, 2)`, "its key changed"},
		"filter's name":   {`ALTER TABLE t RENAME a TO z; ALTER TABLE t RENAME b TO a`, "now another column"},
		"filter's column": {`ALTER TABLE t RENAME a TO z; INSERT INTO t VALUES (2, 2, 2)`, `"a"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, source, target := bounded(t), dbtest.Postgres(t), dbtest.Postgres(t)
			source.Exec(t, `CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 1, 1); CREATE TABLE other (id int PRIMARY KEY)`)
			r := between(t, source, target, withRules("t", replication.Rules{Where: engine.Condition{SQL: "a > 0"}}))
			require.NoError(t, r.Once(ctx))
			source.Exec(t, c.change+`; INSERT INTO other VALUES (1)`)
			require.ErrorContains(t, r.Once(ctx), c.want)
			dbtest.RequireEqual(t, source, target, "other")
			require.Equal(t, []string{"1|1|1"}, target.Strings(t, `SELECT * FROM t`))

			if name == "key dropped" {
				require.NoError(t, r.Reload(ctx, "t"))
				require.NoError(t, r.Once(ctx))
				dbtest.RequireEqual(t, source, target)
			}
			require.NoError(t, r.Stop(ctx, replication.StopOptions{All: true, Abandon: true}))
			require.Empty(t, ownObjects(t, source))
		})
	}
}

func TestSchemaChangeDuringTheLoad(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{
		"added":   `ALTER TABLE orders ADD extra integer DEFAULT 3`,
		"renamed": `ALTER TABLE orders RENAME amount TO total`,
		"table":   `ALTER TABLE orders RENAME TO sales`,
		"vacuum":  `DELETE FROM orders WHERE id % 3 = 0`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
				makeOrders(t, source, 400)
				config := replication.Config{ChunkRows: 100, Limits: replication.Limits{Workers: 1}}
				config.Limits.Throttle = onCall(2, func() {
					source.Exec(t, change)
					if name == "vacuum" {
						source.Exec(t, map[engine.Dialect]string{engine.Postgres: `VACUUM FULL orders`, engine.SQLite: `VACUUM`}[source.Dialect])
					}
				})
				require.NoError(t, between(t, source, target, config).Once(bounded(t)))
				dbtest.RequireEqual(t, source, target)
			})
		})
	}
}

func TestSQLiteMigrationWhoseScratchTableWasPickedUp(t *testing.T) {
	t.Parallel()
	for _, scratch := range []string{"new_t", "tmp"} { // before and after the table, in order of name
		t.Run(scratch, func(t *testing.T) {
			t.Parallel()
			ctx, source, target := bounded(t), dbtest.SQLite(t), dbtest.SQLite(t)
			source.Exec(t, `CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2)`)
			r := between(t, source, target, replication.Config{})
			for _, change := range []string{
				`CREATE TABLE scratch (id INTEGER PRIMARY KEY, c TEXT); INSERT INTO scratch SELECT id, 'c' FROM t`,
				`DROP TABLE t; ALTER TABLE scratch RENAME TO t`,
				`DELETE FROM t WHERE id = 1`,
			} {
				source.Exec(t, strings.ReplaceAll(change, "scratch", scratch))
				require.NoError(t, r.Once(ctx), change)
				dbtest.RequireEqual(t, source, target)
			}
			require.NoError(t, r.Stop(ctx, stopAll))
			require.Empty(t, ownObjects(t, source))
		})
	}
}

func TestIndexesAndDefaultsThatComeLaterReachTheCopy(t *testing.T) {
	t.Parallel()
	toEach(t, engine.Postgres, func(t *testing.T, source, target *dbtest.DB) {
		ctx := bounded(t)
		source.Exec(t, `CREATE TABLE t (id int PRIMARY KEY, a int, b text DEFAULT 'old'); INSERT INTO t VALUES (1, 1), (2, 1)`)
		r := between(t, source, target, replication.Config{})
		require.NoError(t, r.Once(ctx))
		source.Exec(t, `DELETE FROM t WHERE id = 2; ALTER TABLE t ADD UNIQUE (a), ALTER b SET DEFAULT 'new', ALTER a SET NOT NULL`)
		require.NoError(t, r.Stop(ctx, stopAll))
		dbtest.RequireEqual(t, source, target)

		_, err := target.SQL.ExecContext(ctx, `INSERT INTO t VALUES (3, 1, NULL)`)
		require.Error(t, err, "the new unique constraint holds")
		if target.Dialect == engine.Postgres {
			require.Equal(t, []string{"new"}, target.Strings(t, `INSERT INTO t VALUES (4, 4) RETURNING b`))
			require.Contains(t, strings.Join(statusOf(t, r, "t").Notes, "\n"), "NOT NULL of column a")
		}
	})
}

func TestGeneratedColumnThatGetsAnotherExpression(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		change := `CREATE TABLE new_t (id integer PRIMARY KEY, g integer GENERATED ALWAYS AS (id * 3) STORED);
			INSERT INTO new_t SELECT id FROM t; DROP TABLE t; ALTER TABLE new_t RENAME TO t`
		if source.Dialect == engine.Postgres && source.Int(t, `SELECT current_setting('server_version_num')::int`) >= 170000 {
			change = `ALTER TABLE t ALTER g SET EXPRESSION AS (id * 3)`
		}
		ctx, r := bounded(t), between(t, source, target, replication.Config{})
		source.Exec(t, `CREATE TABLE t (id integer PRIMARY KEY, g integer GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO t VALUES (1)`)
		require.NoError(t, r.Once(ctx))
		source.Exec(t, change)
		require.NoError(t, r.Reload(ctx))
		if source.Dialect == engine.SQLite && target.Dialect == engine.SQLite {
			require.ErrorContains(t, r.Once(ctx), "drop the table, and load it again")
			target.Exec(t, `DROP TABLE t`)
		}
		require.NoError(t, r.Once(ctx))
		source.Exec(t, `INSERT INTO t VALUES (2)`)
		require.NoError(t, r.Once(ctx))
		require.Equal(t, []string{"3", "6"}, target.Strings(t, `SELECT g FROM t ORDER BY id`))
	})
}

func TestColumnFilledJustBeforeALoadsFirstPositionArrives(t *testing.T) {
	t.Parallel()
	for _, reading := range []accessplan.ReadingType{accessplan.RangeScan(), accessplan.ClusterPointer{}} {
		t.Run(reading.Name(), func(t *testing.T) {
			t.Parallel()
			source, target := dbtest.Postgres(t), dbtest.Postgres(t)
			source.Exec(t, `CREATE TABLE other (id integer PRIMARY KEY)`)
			require.NoError(t, between(t, source, target, replication.Config{}).Once(bounded(t)))
			makeOrders(t, source, 10)

			// The table has been described and captured. The others move on, and take its starting position along.
			log := trigger.Capture{Source: source.Engine}.Log(source.Strings(t, `SELECT name FROM tablerelay.buffer_consumers`)[0])
			migrate := sync.OnceFunc(func() {
				source.Exec(t, `ALTER TABLE orders ADD extra integer; UPDATE orders SET extra = id; INSERT INTO other VALUES (1)`)
				applier := replication.Applier{Source: source.Engine, Sink: target.Engine}
				assert.NoError(t, queue.Processor{Queue: log, Handler: applier}.Step(bounded(t)))
			})
			sink := enginetest.Inject(target.Engine, enginetest.Hooks{Before: func(_ context.Context, call enginetest.Call) error {
				if call.Op == enginetest.OpCreate {
					migrate()
				}
				return nil
			}})
			require.NoError(t, newReplicator(t, source.Engine, sink, replication.Config{ReadingType: reading}).Once(bounded(t)))
			dbtest.RequireEqual(t, source, target)
		})
	}
}
