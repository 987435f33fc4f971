package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/queue"
)

func TestQueue(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		ctx := t.Context()
		on := func(args ...string) []string {
			return slices.Concat([]string{"queue"}, args, []string{"--source", db.URL})
		}
		assert.Contains(t, succeed(t, on("status")...), "no topic")
		assert.Contains(t, refuse(t, on("peek")...), "no topic")

		topic := queue.Topic{DB: db.Engine, Name: "events"}
		require.NoError(t, topic.Create(ctx))
		archive, err := topic.Subscribe(ctx, "archive", queue.Settings{})
		require.NoError(t, err)
		require.NoError(t, topic.Enqueue(ctx, queue.Entry{Payload: []byte("first\x1b[2J")}, queue.Entry{Payload: []byte("second")}))
		status := func() queue.TopicStatus {
			var all []queue.TopicStatus
			require.NoError(t, json.Unmarshal([]byte(succeed(t, on("status", "--json")...)), &all))
			require.Len(t, all, 1)
			return all[0]
		}

		assert.Regexp(t, `archive +active +2 `, succeed(t, on("status")...))
		peeked := succeed(t, on("peek", "--limit", "1")...)
		assert.Contains(t, peeked, "first")
		assert.NotRegexp(t, "second|\x1b", peeked)

		succeed(t, on("pause")...)
		assert.Regexp(t, `archive +paused +2 `, succeed(t, on("status")...))
		succeed(t, on("pause", "--countdown")...)
		assert.EqualValues(t, 100, status().Subscribers[0].PausedRuns)
		succeed(t, on("pause", "--runs", "7")...)
		assert.EqualValues(t, 7, status().Subscribers[0].PausedRuns)
		succeed(t, on("resume")...)
		assert.False(t, status().Subscribers[0].Paused)

		refuse(t, on("set")...)
		succeed(t, on("set", "--package-size", "1", "--delay", "2s", "--kinds", "event,metric", "--max-attempts", "1", "--emptying", "delete")...)
		assert.Equal(t, queue.Delete, status().Emptying)
		assert.Equal(t, queue.Settings{PackageSize: 1, Delay: 2 * time.Second, Kinds: []string{"event", "metric"}, MaxAttempts: 1},
			status().Subscribers[0].Settings)
		succeed(t, on("set", "--delay", "0", "--kinds", "")...)
		assert.Equal(t, queue.Settings{PackageSize: 1, MaxAttempts: 1}, status().Subscribers[0].Settings)

		assert.Contains(t, succeed(t, on("log")...), "Nothing ran")
		processor := queue.Processor{Queue: archive, Handler: queue.Packages(func(_ context.Context, p *queue.Package) error {
			if string(p.Entries[0].Payload) == "second" {
				return assert.AnError
			}
			return nil
		})}
		for steps := 0; processor.Step(ctx) != nil; steps++ {
			require.Less(t, steps, 5)
		}
		var log []queue.Summary
		require.NoError(t, json.Unmarshal([]byte(succeed(t, on("log", "--json", "--since", "1d")...)), &log))
		require.Len(t, log, 1)
		assert.EqualValues(t, 1, log[0].Entries)
		assert.Contains(t, succeed(t, on("log", "--every", "1m")...), "HANDLING")
		assert.Regexp(t, `second +assert.AnError`, succeed(t, on("peek", "--dead-letters")...))
		assert.Contains(t, succeed(t, on("resume", "--dead-letters")...), "Put back 1 dead letter")

		_, err = topic.Subscribe(ctx, "search", queue.Settings{})
		require.NoError(t, err)
		assert.Contains(t, refuse(t, on("pause")...), "give --subscriber: one of archive, search")
		assert.Contains(t, refuse(t, on("pause", "--subscriber", "serch")...), `did you mean "search"?`)
		assert.Contains(t, refuse(t, on("status", "--topic", "event")...), `did you mean "events"?`)
		assert.NotContains(t, succeed(t, on("status", "--subscriber", "search")...), "archive")
	})
}

func TestCompress(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		db.Exec(t, `CREATE TABLE facts (account text, amount integer, who text, note text, at timestamp);
			INSERT INTO facts VALUES ('rent', 100, 'ann', 'a', '2020-01-05 00:00:00'), ('rent', -10, 'bob', 'b', '2020-01-09 00:00:00'),
				('rent', 5, 'cy', 'c', '2999-01-01 00:00:00')`)
		rows := func() []string { return db.Strings(t, `SELECT amount, who, note FROM facts ORDER BY amount`) }
		original, folded := rows(), []string{"5|cy|c", "90|-|NULL"}
		flags := func(more ...string) []string {
			return append([]string{"compress", "--source", db.URL, "--table", "facts", "--dimensions", "account", "--key-figures", "amount",
				"--audit", "who=-", "--timestamp", "at"}, more...)
		}

		assert.Contains(t, refuse(t, flags()...), "note")
		assert.Contains(t, refuse(t, flags("--cron", "@yearly")...), "note", "a schedule is checked at its start")
		assert.Regexp(t, `(?s)would fold.*before +3 .*after +2 `, succeed(t, flags("--audit", "note", "--dry-run")...))
		assert.Contains(t, succeed(t, flags("--audit", "note", "--cutoff", "2019-01-01", "--dry-run")...), "nothing to fold")
		assert.Equal(t, original, rows())
		assert.Contains(t, succeed(t, flags("--audit", "note", "--retention", "30d")...), "run 1 folded")
		assert.Equal(t, folded, rows())
		assert.Regexp(t, `1 +\S*facts +done`, succeed(t, "compress", "runs", "--source", db.URL))

		file := writeConfig(t, fmt.Sprintf(`
source: %s
compress: {table: facts, dimensions: account, key-figures: amount, audit: {who: "-", note: null}, timestamp: at, cron: "@every 1s"}`, db.URL))
		succeed(t, "compress", "restore", "--config", file)
		assert.Equal(t, original, rows())
		assert.Contains(t, refuse(t, "compress", "--config", file, "--table", "fact"), `did you mean "facts"?`)

		scheduled := start(t, "compress", "--config", file)
		scheduled.await(t, "run 2 folded")
		scheduled.interrupt()
		assert.Zero(t, scheduled.wait(t).status)
		assert.Equal(t, folded, rows())

		var reports []compression.Report
		require.NoError(t, json.Unmarshal([]byte(succeed(t, "compress", "--config", file, "--once", "--json")), &reports))
		require.Len(t, reports, 1)
		assert.Zero(t, reports[0].Removed)
		succeed(t, "compress", "drop-backup", "--config", file, "--run", "2")
		assert.Contains(t, refuse(t, "compress", "restore", "--config", file, "--run", "2"), "no backup")
	})
}
