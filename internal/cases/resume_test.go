package cases

import (
	"bufio"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/replication"
)

// metered is a source that counts the rows which it gives.
type metered struct {
	engine.Source
	rows atomic.Int64
}

func (m *metered) Begin(ctx context.Context, mode engine.Mode) (engine.Tx, error) {
	tx, err := m.Source.Begin(ctx, mode)
	return meteredTx{tx, &m.rows}, err
}

func (m *metered) Snapshot(ctx context.Context, readers int) (engine.Snapshot, error) {
	snapshot, err := m.Source.Snapshot(ctx, readers)
	return meteredSnapshot{snapshot, &m.rows}, err
}

type meteredSnapshot struct {
	engine.Snapshot
	rows *atomic.Int64
}

func (m meteredSnapshot) Begin(ctx context.Context) (engine.Tx, error) {
	tx, err := m.Snapshot.Begin(ctx)
	return meteredTx{tx, m.rows}, err
}

type meteredTx struct {
	engine.Tx
	rows *atomic.Int64
}

func (m meteredTx) Read(t *engine.Table, sel engine.Selection) engine.Feed {
	inner := m.Tx.Read(t, sel)
	feed := inner
	feed.Rows = func(ctx context.Context, yield func(*engine.Rows) error) error {
		return inner.Rows(ctx, func(rows *engine.Rows) error {
			m.rows.Add(int64(rows.Len()))
			return yield(rows)
		})
	}
	if inner.Copy != nil {
		feed.Copy = func(ctx context.Context, w io.Writer, format engine.CopyFormat) (int64, error) {
			n, err := inner.Copy(ctx, w, format)
			m.rows.Add(n)
			return n, err
		}
	}
	return feed
}

// letOlderWritersEnd waits for other tests' transactions. One that ends just as a snapshot is taken casts doubt on
// every row written since it began.
func letOlderWritersEnd(t *testing.T, db *dbtest.DB) {
	if db.Dialect == engine.Postgres {
		now := db.Int(t, `SELECT pg_current_xact_id()::text::int8`)
		for db.Int(t, `SELECT pg_snapshot_xmin(pg_current_snapshot())::text::int8`) <= now {
			require.NoError(t, retry.Sleep(bounded(t), 10*time.Millisecond))
		}
	}
}

// interrupt runs with one worker, and cancels the run before it reads a chunk once it has read so many rows.
func interrupt(t *testing.T, m mode, source, target *dbtest.DB, config replication.Config, rows int64) {
	t.Helper()
	letOlderWritersEnd(t, source)
	ctx, cancel := context.WithCancel(bounded(t))
	defer cancel()
	counted := &metered{Source: source.Engine}
	config.Limits = replication.Limits{Workers: 1, Throttle: func(ctx context.Context) error {
		if counted.rows.Load() >= rows {
			cancel()
		}
		return ctx.Err()
	}}
	require.ErrorIs(t, m.run(newReplicator(t, counted, target.Engine, config), ctx), context.Canceled)
}

// finish runs to the end, checks the copy, and returns the number of rows that it read.
func finish(t *testing.T, m mode, source, target *dbtest.DB, config replication.Config) int64 {
	t.Helper()
	counted := &metered{Source: source.Engine}
	require.NoError(t, m.run(newReplicator(t, counted, target.Engine, config), bounded(t)))
	dbtest.RequireEqual(t, source, target)
	return counted.rows.Load()
}

func TestLoadStoppedAtFourFifthsReadsOnlyTheRest(t *testing.T) {
	t.Parallel()
	const rows = 1000
	for name, reading := range readingTypes {
		parallel(t, name, func(t *testing.T) {
			eachMode(t, func(t *testing.T, m mode) {
				dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
					target := dbtest.New(t, source.Dialect)
					makeOrders(t, source, rows)
					config := replication.Config{ReadingType: reading, ChunkRows: rows / 10}
					if name == "cluster-pointer" && source.Dialect == engine.SQLite && !m.captures {
						// SQLite can only tell that a whole file is unchanged, so a scan that writes to it must start over.
						config.ReadingType = accessplan.ClusterPointer{Store: dbtest.SQLite(t).Engine}
					}
					interrupt(t, m, source, target, config, rows*3/4+1)
					if m.captures {
						source.Exec(t, `UPDATE orders SET amount = 0 WHERE id IN (1, 999)`)
					}
					read := finish(t, m, source, target, config)
					assert.Positive(t, read)
					assert.LessOrEqual(t, read, int64(rows/4+10))
					assert.Zero(t, finish(t, m, source, target, config), "a finished run does nothing")
				})
			})
		})
	}
}

func TestLoadStoppedAfterItsScanDoesNotReadTheSourceAgain(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
			target := dbtest.SQLite(t)
			makeOrders(t, source, 1000)
			config := replication.Config{ReadingType: accessplan.ClusterPointer{}, ChunkRows: 100, Limits: replication.Limits{Workers: 1}}
			sink := enginetest.Inject(target.Engine, enginetest.Hooks{Before: enginetest.FailNth(enginetest.OpInsert, 9, errInjected)})
			require.ErrorIs(t, m.run(newReplicator(t, source.Engine, sink, config), bounded(t)), errInjected)
			assert.Zero(t, finish(t, m, source, target, config))
		})
	})
}

func TestScanIntoItsOwnSQLiteSourceEndsBeforeAnyRowIsLoaded(t *testing.T) {
	t.Parallel()
	for name, chunks := range map[string]int{"at the first chunk": 0, "at four fifths": 8} {
		parallel(t, name, func(t *testing.T) {
			fromEngine(t, engine.SQLite, func(t *testing.T, source, target *dbtest.DB) {
				makeOrders(t, source, 1000)
				config := replication.Config{ReadingType: accessplan.ClusterPointer{}, ChunkRows: 100, Limits: replication.Limits{Workers: 2}}
				sink := enginetest.Inject(target.Engine, enginetest.Hooks{Before: enginetest.FailNth(enginetest.OpInsert, chunks+1, errInjected)})
				require.ErrorIs(t, newReplicator(t, source.Engine, sink, config).Load(bounded(t)), errInjected)
				assert.Zero(t, finish(t, loading, source, target, config))
			})
		})
	}
}

func TestKilledAfterTwoOfFourChunks(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
			makeOrders(t, source, 1000)
			letOlderWritersEnd(t, source)
			child := childJob{Source: source.URL, Target: target.URL, Captures: m.captures, ChunkRows: 270, HangAt: 3}.command(t)
			out, err := child.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, child.Start())
			require.True(t, bufio.NewScanner(out).Scan())
			require.NoError(t, child.Process.Kill())
			require.Error(t, child.Wait())

			status := statusOf(t, between(t, source, target, replication.Config{}), "orders")
			require.Equal(t, [2]int{2, 4}, [2]int{status.Chunks, status.TotalChunks})
			assert.Equal(t, 1000-status.RowsLoaded, finish(t, m, source, target, replication.Config{}))
		})
	})
}

func TestChangedKeyRangesAreRedoneOneByOne(t *testing.T) {
	t.Parallel()
	fromEngine(t, engine.Postgres, func(t *testing.T, source, target *dbtest.DB) {
		makeOrders(t, source, 1000)
		var notes []string
		config := replication.Config{ReadingType: accessplan.Index(), ChunkRows: 100, Progress: collectNotes(&notes)}
		interrupt(t, loading, source, target, config, 800)
		source.Exec(t, `UPDATE orders SET amount = 0 WHERE id = 150; DELETE FROM orders WHERE id = 450`)
		assert.InDelta(t, 400, finish(t, loading, source, target, config), 5)
		assert.Contains(t, notes, "2 of 8 finished chunks changed in the source, and are loaded again")
	})
}

func collectNotes(notes *[]string) func(replication.Progress) {
	return func(p replication.Progress) {
		if p.Note != "" {
			*notes = append(*notes, p.Note)
		}
	}
}

func TestChangedPhysicalRangesRedoTheTableAndSayWhy(t *testing.T) {
	t.Parallel()
	dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
		source.Exec(t, `CREATE TABLE notes (id integer, note text); INSERT INTO notes SELECT n, '`+wideText+`' FROM `+series(400)+`; ANALYZE`)
		var notes []string
		config := replication.Config{ReadingType: accessplan.RangeScan(), ChunkRows: 100, Progress: collectNotes(&notes)}
		interrupt(t, loading, source, target, config, 200)
		source.Exec(t, `UPDATE notes SET note = note || '!' WHERE id = 1`)
		assert.EqualValues(t, 400, finish(t, loading, source, target, config))
		assert.Contains(t, notes, "loaded again: the source changed since the snapshot of the interrupted load, which is gone")
	})
}

const wideText = "A row this wide lets a few hundred of its kind span several pages, so that they can be divided by position. " +
	"A row this wide lets a few hundred of its kind span several pages."

func TestRewriteBetweenTwoRuns(t *testing.T) {
	t.Parallel()
	for name, reading := range readingTypes {
		parallel(t, name, func(t *testing.T) {
			eachMode(t, func(t *testing.T, m mode) {
				dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
					target := dbtest.SQLite(t)
					source.Exec(t, `CREATE TABLE notes (id bigint NOT NULL PRIMARY KEY, note text);
						INSERT INTO notes SELECT n, '`+wideText+`' FROM `+series(600)+`; DELETE FROM notes WHERE id < 200; ANALYZE`)
					config := replication.Config{ReadingType: reading, ChunkRows: 100}
					interrupt(t, m, source, target, config, 150)
					source.Exec(t, map[engine.Dialect]string{engine.Postgres: "VACUUM FULL notes", engine.SQLite: "VACUUM"}[source.Dialect])
					finish(t, m, source, target, config)
				})
			})
		})
	}
}

const terminateOthers = `SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
	WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'`

func TestSnapshotsConnectionIsTerminated(t *testing.T) {
	t.Parallel()
	for name, reading := range readingTypes {
		parallel(t, name, func(t *testing.T) {
			source, target := dbtest.Postgres(t), dbtest.Postgres(t)
			source.SQL.SetMaxOpenConns(1)
			makeOrders(t, source, 400)
			terminate := onCall(3, func() {
				assert.Positive(t, source.Int(t, terminateOthers))
				source.Exec(t, `UPDATE orders SET id = -id WHERE id IN (1, 399)`)
			})
			finish(t, loading, source, target, replication.Config{
				ReadingType: reading, ChunkRows: 80, Limits: replication.Limits{Workers: 1, Throttle: terminate},
			})
		})
	}
}

func TestTemporaryIndexIsDroppedAfterACrash(t *testing.T) {
	t.Parallel()
	endings := map[string]func(t *testing.T, m mode, source, target *dbtest.DB, config replication.Config){
		"run again": func(t *testing.T, m mode, source, target *dbtest.DB, config replication.Config) {
			finish(t, m, source, target, config)
		},
		"run otherwise": func(t *testing.T, m mode, source, target *dbtest.DB, _ replication.Config) {
			finish(t, m, source, target, replication.Config{})
		},
		"stop": func(t *testing.T, _ mode, source, target *dbtest.DB, _ replication.Config) {
			require.NoError(t, between(t, source, target, replication.Config{}).Stop(bounded(t), replication.StopOptions{All: true, Abandon: true}))
		},
	}
	for name, end := range endings {
		parallel(t, name, func(t *testing.T) {
			eachMode(t, func(t *testing.T, m mode) {
				dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
					target := dbtest.SQLite(t)
					makeOrders(t, source, 300)
					indexes := `SELECT count(*) FROM pg_indexes WHERE tablename = 'orders' AND indexdef LIKE '%amount%'`
					if source.Dialect == engine.SQLite {
						indexes = `SELECT count(*) FROM sqlite_schema WHERE type = 'index' AND tbl_name = 'orders'`
					}
					config := replication.Config{ReadingType: accessplan.Index("amount").Temporary(), ChunkRows: 100}
					interrupt(t, m, source, target, config, 100)
					require.EqualValues(t, 1, source.Int(t, indexes))
					end(t, m, source, target, config)
					assert.Zero(t, source.Int(t, indexes))
					assert.Zero(t, target.Int(t, `SELECT count(*) FROM sqlite_schema WHERE type = 'index' AND tbl_name = 'orders'`))
				})
			})
		})
	}
}

func TestDamagedPortionIsAnErrorAndTheNextRunSucceeds(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
			store := dbtest.SQLite(t)
			makeOrders(t, source, 300)
			config := replication.Config{
				ReadingType: accessplan.ClusterPointer{Store: store.Engine}, ChunkRows: 100, Limits: replication.Limits{Workers: 1},
			}
			damage := onCall(1, func() {
				store.Exec(t, `UPDATE tablerelay_cluster SET data = CAST(substr(data, 1, 30) || 'xx' || substr(data, 33) AS BLOB) WHERE chunk = 1`)
			})
			sink := enginetest.Inject(target.Engine, enginetest.Hooks{After: func(ctx context.Context, call enginetest.Call) error {
				if call.Op == enginetest.OpInsert {
					return damage(ctx)
				}
				return nil
			}})
			require.ErrorIs(t, m.run(newReplicator(t, source.Engine, sink, config), bounded(t)), accessplan.ErrDamaged)
			assert.EqualValues(t, 300, finish(t, m, source, target, config))
			assert.Empty(t, ownObjects(t, store))
		})
	})
}

func TestCopyThatChangedBetweenTwoRunsIsNeverTakenForWhole(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Each(t, func(t *testing.T, target *dbtest.DB) {
			source := dbtest.SQLite(t)
			changes := map[string]string{
				"emptied": `DELETE FROM emptied`,
				"dropped": `DROP TABLE dropped`,
				"remade":  `DROP TABLE remade; CREATE TABLE remade (id bigint, region text, amount bigint, note text, mine text)`,
				"thinned": `DELETE FROM thinned WHERE id = 1`,
				"filled":  `INSERT INTO filled VALUES (-1, 'mine', 0, '')`,
			}
			for name := range changes {
				makeTable(t, source, name, 20)
			}
			var written sync.Map
			sink := onInsert(target, func(_ context.Context, table string) error {
				if _, again := written.LoadOrStore(table, true); again {
					return errInjected
				}
				return nil
			})
			config := replication.Config{ChunkRows: 10, Limits: replication.Limits{Workers: 1}}
			require.ErrorIs(t, m.run(newReplicator(t, source.Engine, sink, config), bounded(t)), errInjected)
			for _, change := range changes {
				target.Exec(t, change)
			}

			r := between(t, source, target, config)
			err := m.run(r, bounded(t))
			assert.ErrorContains(t, err, "thinned holds 19 rows, but the load wrote 20")
			assert.ErrorContains(t, err, "filled holds 21 rows, but the load wrote 20")
			dbtest.RequireEqual(t, source, target, "emptied", "dropped", "remade")
			assert.Contains(t, notesOf(t, r, "emptied"), "loaded again: the target's table was emptied or dropped")
			assert.Zero(t, target.Int(t, `SELECT count(mine) FROM remade`))
			assert.EqualValues(t, 1, target.Int(t, `SELECT count(*) FROM filled WHERE region = 'mine'`))

			target.Exec(t, `DELETE FROM thinned; DROP TABLE filled`)
			finish(t, m, source, target, config)
		})
	})
}

func TestForeignKeyComesOnceItsFailedParentIsLoaded(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	source.Exec(t, familySchema+familyRows)
	sink := onInsert(target, func(_ context.Context, table string) error {
		return map[string]error{"parents": errInjected}[table]
	})
	require.ErrorIs(t, newReplicator(t, source.Engine, sink, replication.Config{}).Load(bounded(t)), errInjected)
	finish(t, loading, source, target, replication.Config{})
	requireSameCatalog(t, source, target, tableCatalog)
}

func TestRowThatWasMendedInTheSourceIsNotTakenFromItsPortion(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
			target, store := dbtest.SQLite(t), dbtest.SQLite(t)
			makeOrders(t, source, 200)
			target.Exec(t, `CREATE TABLE orders (id integer, region text, amount bigint CHECK (amount <> 1500), note text)`)
			config := replication.Config{ReadingType: accessplan.ClusterPointer{Store: store.Engine}, ChunkRows: 60}
			require.ErrorContains(t, m.run(between(t, source, target, config), bounded(t)), "id=150")
			source.Exec(t, `UPDATE orders SET amount = 0 WHERE id = 150`)
			finish(t, m, source, target, config)
			assert.Empty(t, ownObjects(t, store))
		})
	})
}

func TestKeyThatCouldNotBeBuiltIsOnceTheSourceIsMended(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
			source.Exec(t, `CREATE TABLE people (code integer NOT NULL, name text); INSERT INTO people VALUES (1, 'Ann'), (2, 'Bob'), (2, 'Cy')`)
			config := replication.Config{PerTable: replication.PerTable{"people": {Rules: replication.Rules{Key: []string{"code"}}}}}
			require.ErrorContains(t, m.run(between(t, source, target, config), bounded(t)), "code=2")
			source.Exec(t, `UPDATE people SET code = 3 WHERE name = 'Cy'`)
			finish(t, m, source, target, config)
		})
	})
}
