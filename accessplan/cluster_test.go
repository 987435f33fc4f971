package accessplan_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/internal/retry"
)

func twoChunks() ([]accessplan.Chunk, string, error) {
	return []accessplan.Chunk{{}, {Number: 1}}, "origin", nil
}

func open(t *testing.T, db *dbtest.DB, id, reader string) *accessplan.Cluster {
	t.Helper()
	cluster, err := accessplan.ClusterPointer{}.Open(t.Context(), db.Engine, id, reader, twoChunks)
	require.NoError(t, err)
	return cluster
}

// portions feeds rows that fill a portion each, and then calls end.
func portions(n int, letter string, end func() error) engine.Feed {
	return engine.Feed{Rows: func(_ context.Context, yield func(*engine.Rows) error) error {
		rows := engine.NewRows(2)
		for i := range n {
			rows.Append(engine.IntValue(int64(i)), engine.TextValue(strings.Repeat(letter, 1<<20)))
		}
		if err := yield(rows); err != nil || end == nil {
			return err
		}
		return end()
	}}
}

func stage(t *testing.T, cluster *accessplan.Cluster, chunk int, feed engine.Feed) int64 {
	t.Helper()
	rows, err := cluster.Stage(t.Context(), chunk, feed, nil)
	require.NoError(t, err)
	return rows
}

// readBack gives the start of each row of portions.
func readBack(ctx context.Context, cluster *accessplan.Cluster, chunk int) (got []string, err error) {
	feed, done, err := cluster.Read(ctx, chunk)
	if err != nil {
		return nil, err
	}
	defer done()
	err = feed.Rows(ctx, func(rows *engine.Rows) error {
		for row := range rows.All() {
			got = append(got, fmt.Sprintf("%d%.1s", row[0].Int(), row[1].Bytes()))
		}
		return nil
	})
	return got, err
}

func own(db *dbtest.DB, name string) string { return db.Dialect.Own(name).SQL() }

func TestStagedRowsOutliveTheSource(t *testing.T) {
	for _, elsewhere := range []bool{false, true} {
		dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
			ctx := t.Context()
			orders(t, db, 600)
			var pointer accessplan.ClusterPointer
			store := db
			if elsewhere {
				store = dbtest.New(t, engine.Dialect(pick(db, "sqlite", "postgres")))
				pointer.Store = store.Engine
			}
			source, table := engine.Source(db.Engine), describe(t, db, "t")
			if elsewhere || db.Dialect == engine.Postgres {
				source = limited(t, db, 2) // fewer connections than workers
			}
			cluster, err := pointer.Open(ctx, source, "t", "a", func() ([]accessplan.Chunk, string, error) {
				plan, err := accessplan.AccessPlanner{Source: source, ReadingType: pointer, ChunkRows: 100}.Plan(ctx, table)
				return plan.Chunks, "first", err
			})
			require.NoError(t, err)
			want := make([][]string, len(cluster.Chunks))
			var group errgroup.Group
			for i, chunk := range cluster.Chunks {
				group.Go(func() error {
					tx, err := source.Begin(ctx, engine.Read)
					if err != nil {
						return err
					}
					defer tx.Rollback()
					feed := tx.Read(table, engine.Selection{Range: chunk.Range})
					if want[i], err = collect(ctx, feed); err == nil {
						_, err = cluster.Stage(ctx, i, feed, func() error { return tx.Commit(ctx) })
					}
					return err
				})
			}
			require.NoError(t, group.Wait())
			require.NoError(t, cluster.SetOrigin(ctx, "second"))
			db.Exec(t, `DROP TABLE t`)

			again, err := pointer.Open(ctx, source, "t", "b", nil)
			require.NoError(t, err)
			require.Equal(t, cluster, again)
			staged, err := again.Staged(ctx)
			require.NoError(t, err)
			total := 0
			for i := range again.Chunks {
				feed, done, err := again.Read(ctx, i)
				require.NoError(t, err)
				for range 2 {
					got, err := collect(ctx, feed)
					require.NoError(t, err)
					require.Equal(t, want[i], got)
				}
				done()
				require.EqualValues(t, len(want[i]), staged[i])
				total += len(want[i])
			}
			require.Equal(t, 600, total)

			for _, reader := range []string{"a", "a", "stranger", "b", "b"} {
				gone, err := pointer.Leave(ctx, source, "t", reader)
				require.NoError(t, err)
				require.Equal(t, reader == "b", gone)
			}
			require.Zero(t, ownObjects(t, store))
		})
	}
}

func TestOnlyOneWholeStagingIsSeen(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		ctx, cluster, broken := t.Context(), open(t, db, "t", "a"), errors.New("broken")
		_, err := cluster.Stage(ctx, 0, portions(2, "x", func() error { return broken }), nil)
		require.ErrorIs(t, err, broken)
		_, err = cluster.Stage(ctx, 0, portions(1, "x", nil), func() error { return broken })
		require.ErrorIs(t, err, broken)
		staged, err := cluster.Staged(ctx)
		require.NoError(t, err)
		require.Empty(t, staged)
		_, err = readBack(ctx, cluster, 0)
		require.Error(t, err)

		overtaken := portions(3, "y", func() error {
			_, err := cluster.Stage(ctx, 0, portions(2, "z", nil), nil)
			return err
		})
		require.EqualValues(t, 2, stage(t, cluster, 0, overtaken))
		got, err := readBack(ctx, cluster, 0)
		require.NoError(t, err)
		require.Equal(t, []string{"0z", "1z"}, got)
		require.EqualValues(t, 2, db.Int(t, `SELECT count(*) FROM `+own(db, "cluster")+` WHERE length(data) < 1000`))
		require.EqualValues(t, 2, db.Int(t, `SELECT count(*) FROM `+own(db, "cluster")))

		_, err = cluster.Stage(ctx, 1, portions(2, "x", nil), func() error {
			db.Exec(t, `DELETE FROM `+own(db, "cluster")+` WHERE chunk = 1 AND portion = 0`)
			return nil
		})
		require.True(t, engine.IsPassing(err), "a pointer to lost portions is not committed: %v", err)
		require.Zero(t, stage(t, cluster, 1, portions(0, "", nil)))
		staged, err = cluster.Staged(ctx)
		require.NoError(t, err)
		require.Equal(t, map[int]int64{0: 2, 1: 0}, staged)
	})
}

func TestDamageIsNeverData(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		names := strings.NewReplacer("{cluster}", own(db, "cluster"), "{pointers}", own(db, "cluster_pointers"))
		for _, damage := range []string{
			`UPDATE {cluster} SET data = substr(data, 1, length(data) - 1)`,
			`DELETE FROM {cluster} WHERE portion = 1`,
			`UPDATE {cluster} SET portion = portion + 10; UPDATE {cluster} SET portion = 11 - portion`,
			`UPDATE {cluster} SET data = (SELECT data FROM {cluster} WHERE chunk = 1) WHERE portion = 0`,
			`UPDATE {pointers} SET portions = 1, row_count = 1`,
		} {
			cluster := open(t, db, "t", "a")
			stage(t, cluster, 0, portions(2, "x", nil))
			stage(t, cluster, 1, portions(1, "y", nil))
			db.Exec(t, names.Replace(damage))
			got, err := readBack(t.Context(), cluster, 0)
			require.ErrorIs(t, err, accessplan.ErrDamaged, damage)
			require.Subset(t, []string{"0x"}, got)
			require.NoError(t, cluster.Discard(t.Context()))
		}

		// A set that cannot be opened cannot be discarded by its reader, so Open does that.
		first := open(t, db, "t", "a")
		db.Exec(t, `UPDATE `+own(db, "cluster_sets")+` SET chunks = substr(chunks, 1, 40)`)
		_, err := accessplan.ClusterPointer{}.Open(t.Context(), db.Engine, "t", "a", twoChunks)
		require.ErrorIs(t, err, accessplan.ErrDamaged)
		require.NotEqual(t, first.Generation, open(t, db, "t", "a").Generation)

		db.Exec(t, `UPDATE `+own(db, "cluster_sets")+` SET format = format + 1`)
		_, err = accessplan.ClusterPointer{}.Open(t.Context(), db.Engine, "t", "a", twoChunks)
		require.ErrorIs(t, err, engine.ErrNewerFormat)
	})
}

func TestDiscardAndLeave(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		ctx, pointer := t.Context(), accessplan.ClusterPointer{}
		requireGone := func(cluster *accessplan.Cluster) {
			_, err := cluster.Stage(ctx, 1, portions(1, "x", nil), func() error { return cluster.Discard(ctx) })
			require.ErrorIs(t, err, accessplan.ErrGone)
			_, err = cluster.Stage(ctx, 1, portions(1, "x", nil), nil)
			require.ErrorIs(t, err, accessplan.ErrGone)
			_, err = cluster.Staged(ctx)
			require.ErrorIs(t, err, accessplan.ErrGone)
			_, err = readBack(ctx, cluster, 0)
			require.ErrorIs(t, err, accessplan.ErrGone)
			require.ErrorIs(t, cluster.SetOrigin(ctx, "late"), accessplan.ErrGone)
		}
		requireSets := func(want ...string) {
			ids, err := pointer.Sets(ctx, db.Engine)
			require.NoError(t, err)
			require.Equal(t, want, ids)
		}
		first := open(t, db, "t", "a")
		requireGone(first)
		require.Zero(t, ownObjects(t, db))
		requireSets()

		stage(t, open(t, db, "t", "a"), 0, portions(1, "x", nil))
		require.NoError(t, first.Discard(ctx), "an old generation leaves the new one alone")
		open(t, db, "t", "b")
		stage(t, open(t, db, "u", "a"), 0, portions(1, "x", nil))
		requireGone(open(t, db, "v", "a"))
		requireSets("t", "u")

		gone, err := pointer.Leave(ctx, db.Engine, "", "a")
		require.NoError(t, err)
		require.False(t, gone)
		requireSets("t")
		for _, table := range []string{"cluster", "cluster_pointers", "cluster_readers", "cluster_sets"} {
			require.EqualValues(t, 1, db.Int(t, `SELECT count(*) FROM `+own(db, table)), table)
		}

		db.Exec(t, `CREATE TABLE `+own(db, "other")+` (n integer)`)
		gone, err = pointer.Leave(ctx, db.Engine, "", "b")
		require.NoError(t, err)
		require.True(t, gone)
		require.EqualValues(t, 1, ownObjects(t, db), "what other features keep stays")
	})
}

func TestConcurrentOpenersShareOneSet(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		clusters := make([]*accessplan.Cluster, 4)
		var group errgroup.Group
		var asked sync.WaitGroup
		asked.Add(len(clusters))
		for i := range clusters {
			source := dbtest.Open(t, db.URL).Engine
			group.Go(func() (err error) {
				clusters[i], err = accessplan.ClusterPointer{}.Open(t.Context(), source, "t", fmt.Sprint(i),
					func() ([]accessplan.Chunk, string, error) {
						asked.Done()
						asked.Wait()
						return make([]accessplan.Chunk, i+1), fmt.Sprint(i + 1), nil
					})
				return err
			})
		}
		require.NoError(t, group.Wait())
		for i, cluster := range clusters {
			require.Equal(t, clusters[0].Generation, cluster.Generation)
			require.Equal(t, fmt.Sprint(len(cluster.Chunks)), cluster.Origin)
			group.Go(func() error {
				_, err := accessplan.ClusterPointer{}.Leave(t.Context(), db.Engine, "t", fmt.Sprint(i))
				return err
			})
		}
		require.NoError(t, group.Wait())
		require.Zero(t, ownObjects(t, db))
	})
}

func TestStoresThatWouldDeadlockAreRefused(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		_, err := accessplan.ClusterPointer{}.Open(t.Context(), limited(t, db, 1), "t", "a", twoChunks)
		require.ErrorContains(t, err, "put the store in another database")
		require.Zero(t, ownObjects(t, db))
	})
	db := dbtest.Open(t, "sqlite:"+filepath.Join(t.TempDir(), "journal.db"))
	orders(t, db, 1)
	_, err := accessplan.ClusterPointer{}.Open(t.Context(), db.Engine, "t", "a", twoChunks)
	require.ErrorContains(t, err, "journal_mode = WAL")
	require.Zero(t, ownObjects(t, db))
}

func TestStoreAcrossACrash(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	plain, publishing := dbtest.Open(t, pgtest.Role(t, server.URL(t))), dbtest.Open(t, server.URL(t))
	publishing.Exec(t, `CREATE PUBLICATION everything FOR ALL TABLES`)
	unlogged, logged := open(t, publishing, "t", "a"), open(t, plain, "t", "a")
	stage(t, unlogged, 0, portions(2, "x", nil))
	stage(t, logged, 0, portions(2, "x", nil))
	require.Zero(t, publishing.Int(t, `SELECT count(*) FROM pg_publication_tables`))

	server.Crash(t)
	server.Restart(t)
	var got []string
	read := func(cluster *accessplan.Cluster) error {
		return retry.Do(t.Context(), time.Minute, func() (err error) {
			got, err = readBack(t.Context(), cluster, 0)
			return err
		})
	}
	require.NoError(t, read(logged))
	require.Equal(t, []string{"0x", "1x"}, got)
	require.ErrorIs(t, read(unlogged), accessplan.ErrGone)
	require.NotEqual(t, unlogged.Generation, open(t, publishing, "t", "a").Generation)
}
