package compression_test

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/dbtest"
)

// The command line can override these.
func init() {
	must(0, flag.Set("rapid.seed", "5"))
	must(0, flag.Set("rapid.checks", "15"))
	must(0, flag.Set("rapid.nofailfile", "true"))
}

var fact = rapid.Custom(func(t *rapid.T) string {
	from := func(values ...string) string { return rapid.SampledFrom(values).Draw(t, "value") }
	return strings.Join([]string{
		from("'a'", "'b'", "NULL"), from("1", "2", "NULL"), from("0.1", "0.2", "-0.3", "-0.1", "1234567.89", "NULL"),
		from("0", "1", "-1", "NULL"), from("'ann'", "'bob'", "'folded'"),
		from("'2021-01-01 00:00:00'", "'2022-01-01 00:00:00'", "'2023-12-31 23:59:59'", "'2024-01-01 00:00:00'", "NULL"),
	}, ", ")
})

// write is a statement that returns what it adds to the totals.
var write = rapid.Custom(func(t *rapid.T) string {
	target := fmt.Sprintf("id = (SELECT min(id) FROM facts WHERE id >= %d)", rapid.IntRange(1, 70).Draw(t, "id"))
	return rapid.SampledFrom([]string{
		"INSERT INTO facts (account, period, amount, quantity, author, at) VALUES (" + fact.Draw(t, "fact") +
			") RETURNING account, period, " + cents + ", quantity",
		"UPDATE facts SET quantity = coalesce(quantity, 0) + 5 WHERE " + target + " RETURNING account, period, 0, 5",
		"DELETE FROM facts WHERE " + target + " RETURNING account, period, -" + cents + ", -quantity",
	}).Draw(t, "kind")
})

type combination struct {
	account sql.NullString
	period  sql.NullInt64
}

// model holds the totals by the finest combination of dimensions, from which those by each dimension follow.
type model map[combination][2]int64

func (m model) add(db *dbtest.DB, query string) error {
	rows, err := db.SQL.Query(query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var c combination
		var amount, quantity sql.NullInt64
		if err := rows.Scan(&c.account, &c.period, &amount, &quantity); err != nil {
			return err
		}
		m.move(c, [2]int64{amount.Int64, quantity.Int64})
	}
	return rows.Err()
}

func (m model) move(c combination, by [2]int64) {
	if m[c] = [2]int64{m[c][0] + by[0], m[c][1] + by[1]}; m[c] == [2]int64{} {
		delete(m, c)
	}
}

func modelOf(t require.TestingT, db *dbtest.DB) model {
	m := model{}
	require.NoError(t, m.add(db, "SELECT account, period, "+cents+", quantity FROM facts"))
	return m
}

// beside runs work while two writers write, each write set off by one of work's statements. It adds their effect to
// the model.
func beside(rt *rapid.T, db *dbtest.DB, source engine.Source, m model, work func(engine.Source)) {
	var writers errgroup.Group
	tick, effects := make(chan struct{}), []model{{}, {}}
	for _, effect := range effects {
		writes := rapid.SliceOfN(write, 2, 10).Draw(rt, "writes")
		writers.Go(func() error {
			for _, statement := range writes {
				<-tick
				if err := effect.add(db, statement); err != nil {
					return err
				}
			}
			return nil
		})
	}
	every, statements := rapid.IntRange(1, 6).Draw(rt, "every"), 0
	func() {
		defer close(tick)
		work(hooked{source, func(string) error {
			if statements++; statements > 12 && statements%every == 0 {
				select {
				case tick <- struct{}{}:
				default:
				}
			}
			return nil
		}})
	}()
	require.NoError(rt, writers.Wait(), "a writer failed")
	for _, effect := range effects {
		for c, by := range effect {
			m.move(c, by)
		}
	}
}

func TestTotalsSurviveWritersAndCrashes(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		createFacts(t, db)
		ctx, crashes := t.Context(), 0
		rapid.Check(t, func(rt *rapid.T) {
			db.Exec(t, pick(db, "TRUNCATE facts RESTART IDENTITY; DROP SCHEMA IF EXISTS tablerelay CASCADE", "DELETE FROM facts"))
			if db.Dialect == engine.SQLite { // or each check would have more tables to look through than the last
				for _, own := range db.Strings(t, "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'facts'") {
					db.Exec(t, "DROP TABLE "+own)
				}
			}
			insertFacts(t, db, rapid.SliceOfN(fact, 25, 60).Draw(rt, "facts")...)
			config := factsConfig()
			config.SliceRows = rapid.IntRange(8, 30).Draw(rt, "slice rows")
			config.Period = rapid.SampledFrom([]string{"", "", "period"}).Draw(rt, "period")
			config.KeepZeros = rapid.Bool().Draw(rt, "keep zeros")
			original, want := allRows(t, db), modelOf(rt, db)
			crash := func(points int) engine.Source {
				return crashing(db.Engine, int(rapid.Uint64().Draw(rt, "crash")*0x9e3779b97f4a7c15>>32)%points)
			}
			survive := func(_ compression.Report, err error) {
				if errors.Is(err, errCrash) {
					crashes++
				} else {
					require.NoError(rt, err)
				}
			}
			finish := func() {
				survive(compressor(t, db.Engine, config).Run(ctx))
				require.Equal(rt, want, modelOf(rt, db))
				require.Empty(rt, db.Strings(t, `SELECT account, period FROM facts WHERE at < '2024-01-01' GROUP BY 1, 2
					HAVING count(*) > 1 OR min(author) <> 'folded'`))
			}

			// Alone: crash, finish, crash while restoring, and get the very rows back.
			survive(compressor(t, crash(80), config).Run(ctx))
			require.Equal(rt, want, modelOf(rt, db))
			finish()
			if !assert.ObjectsAreEqual(original, allRows(t, db)) {
				restored, err := compression.Restore(ctx, crash(40), "facts", 0)
				survive(restored, err)
				require.Equal(rt, want, modelOf(rt, db))
				survive(compression.Restore(ctx, db.Engine, "facts", restored.ID))
			}
			require.Equal(rt, original, allRows(t, db))

			for range 2 {
				beside(rt, db, crash(100), want, func(source engine.Source) {
					survive(compressor(t, source, config).Run(ctx))
				})
				require.Equal(rt, want, modelOf(rt, db))
			}
			finish()
		})
		assert.Greater(t, crashes, 10)
	})
}

func TestLostAnswersToCommitsAreHarmless(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		fillFacts(t, db)
		original, sums, config, commits := allRows(t, db), totals(t, db), factsConfig(), 0
		config.SliceRows = 60
		flaky := hooked{db.Engine, func(sql string) error {
			if sql == "committed" {
				if commits++; commits%2 == 1 {
					return engine.Passing(errCrash)
				}
			}
			return nil
		}}
		_, err := compressor(t, flaky, config).Run(t.Context())
		require.NoError(t, err)
		assert.Len(t, allRows(t, db), 30+12)
		_, err = compression.Restore(t.Context(), flaky, "facts", 0)
		require.NoError(t, err)
		assert.Equal(t, original, allRows(t, db))

		require.NoError(t, compressor(t, flaky, config).Ledger().Post(t.Context()))
		assert.Len(t, allRows(t, db), 120+2*90)
		assert.Equal(t, sums, totals(t, db))
		runs, err := compression.Runs(t.Context(), db.Engine, "facts")
		require.NoError(t, err)
		assert.Len(t, runs, 2)
	})
}

const victimURL = "COMPRESSION_TEST_VICTIM"

func killedConfig() compression.Config {
	config := factsConfig()
	config.Cutoff, config.SliceRows = time.Time{}, 25
	return config
}

// runUntilKilled is the child process. It halts with its second slice written and not committed.
func runUntilKilled(url string) {
	var db engine.Source
	if path, ok := strings.CutPrefix(url, "sqlite:"); ok {
		db = must(sqlite.Open(path))
	} else {
		db = must(postgres.Open(context.Background(), url))
	}
	config, committed := killedConfig(), false
	config.Progress = func(compression.Report) { committed = true }
	must(must(compression.New(hooked{db, func(sql string) error {
		if committed && sql == "COMMIT" {
			fmt.Println("halted")
			must(io.ReadAll(os.Stdin))
		}
		return nil
	}}, config)).Run(context.Background()))
	os.Exit(1)
}

func TestKilledRunResumesAtItsCutoff(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		fillFacts(t, db)
		sums := totals(t, db)
		child := exec.CommandContext(t.Context(), os.Args[0])
		child.Env, child.Stderr = append(os.Environ(), victimURL+"="+db.URL), os.Stderr
		defer must(child.StdinPipe()).Close()
		output := bufio.NewScanner(must(child.StdoutPipe()))
		require.NoError(t, child.Start())
		require.True(t, output.Scan())
		require.NoError(t, child.Process.Kill())
		require.Error(t, child.Wait())
		require.Equal(t, sums, totals(t, db))

		killed := must(compression.Runs(t.Context(), db.Engine, "facts"))[0]
		assert.Equal(t, compression.Folding, killed.State)
		assert.Equal(t, 1, killed.Slices)
		// This row is old by now, and was not when the run began.
		insertFacts(t, db, "'late', 1, 0, 0, 'ann', '"+killed.Cutoff.Format("2006-01-02 15:04:05.999999")+"'")

		var resumed compression.Report
		var err error
		require.Eventually(t, func() bool { // the server takes a moment to notice the death
			resumed, err = compressor(t, db.Engine, killedConfig()).Run(t.Context())
			return !errors.Is(err, engine.ErrLocked)
		}, time.Minute, 10*time.Millisecond)
		require.NoError(t, err)
		assert.Equal(t, killed.ID, resumed.ID)
		assert.Equal(t, killed.Cutoff, resumed.Cutoff)
		assert.Equal(t, sums, totals(t, db))
		assert.Len(t, allRows(t, db), 12+1)
		restore(t, db, "facts")
		assert.Len(t, allRows(t, db), 120+1)
	})
}
