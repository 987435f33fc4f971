package queue_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/queue"
)

func TestAFailureRepeatsOnePackageAndUndoesItsWrites(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		limitToOneConnection(t, db)
		topic := created(t, db)
		sub := subscribed(t, topic, "s", queue.Settings{PackageSize: 2})
		db.Exec(t, `CREATE TABLE sink (payload text)`)
		enqueue(t, topic, "a", "b", "c", "d", "e")
		var calls []string
		handler := queue.Packages(func(ctx context.Context, p *queue.Package) error {
			calls = append(calls, strings.Join(payloads(p.Entries), ""))
			tx, err := p.Tx(ctx)
			require.NoError(t, err)
			_, err = tx.Exec(ctx, `INSERT INTO sink VALUES ($1)`, calls[len(calls)-1])
			require.NoError(t, err)
			switch len(calls) {
			case 2:
				return errors.New("the store is down\x00\xff")
			case 3:
				panic("the handler is broken")
			}
			return nil
		})
		require.ErrorContains(t, step(t, sub, handler), "the store is down")
		enqueue(t, topic, "f")
		waiting, err := sub.Peek(t.Context(), 10)
		require.NoError(t, err)
		require.Equal(t, []string{"c", "d", "e", "f"}, payloads(waiting))
		require.Equal(t, int64(4), topicStatus(t, topic).Subscribers[0].Waiting)

		require.ErrorContains(t, step(t, sub, handler), "the handler is broken")
		require.NoError(t, step(t, sub, handler))
		require.Equal(t, []string{"ab", "cd", "cd", "cd", "e", "f"}, calls)
		require.Equal(t, []string{"ab", "cd", "e", "f"}, db.Strings(t, `SELECT payload FROM sink ORDER BY 1`))

		status := topicStatus(t, topic).Subscribers[0]
		require.Equal(t, int64(2), status.FailedToday+status.FailedYesterday)
		require.Len(t, status.Failures, 2)
		require.Contains(t, status.Failures[0].Error, "panicked: the handler is broken")
		require.WithinDuration(t, time.Now(), status.LastProcessed, time.Hour)
		recent := status.Recent
		require.Equal(t, []int64{3, 2, 4, 6, 6}, []int64{recent.Runs, recent.Failed, recent.Packages, recent.Entries, recent.Calls})
		require.Positive(t, min(recent.Reading, recent.Handling, recent.Emptying))
		require.GreaterOrEqual(t, recent.Running, recent.Reading+recent.Handling+recent.Emptying)
	})
}

func TestAnOvertakenProcessorCommitsNothing(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		topic := created(t, db)
		sub := subscribed(t, topic, "s", queue.Settings{})
		db.Exec(t, `CREATE TABLE sink (n integer)`)
		enqueue(t, topic, "a")
		store := queue.Packages(func(ctx context.Context, p *queue.Package) error {
			tx, err := p.Tx(ctx)
			if err == nil {
				_, err = tx.Exec(ctx, `INSERT INTO sink VALUES (1)`)
			}
			return err
		})
		err := step(t, sub, queue.Packages(func(ctx context.Context, p *queue.Package) error {
			require.NoError(t, step(t, sub, store))
			return store(ctx, p)
		}))
		require.ErrorContains(t, err, "another processor")
		require.Equal(t, int64(1), db.Int(t, `SELECT count(*) FROM sink`))
	})
}

func TestAnOvertakenProcessorStopsAfterItsPackage(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		topic := created(t, db)
		sub := subscribed(t, topic, "s", queue.Settings{PackageSize: 1})
		enqueue(t, topic, "a", "b", "c")
		var faster inbox
		slower := inbox{hook: func(context.Context, *queue.Package) error { return step(t, sub, faster.handler()) }}
		require.ErrorContains(t, step(t, sub, slower.handler()), "another processor")
		require.NoError(t, step(t, sub, faster.handler()))
		require.Equal(t, []string{"a"}, slower.all())
		require.Equal(t, []string{"a", "b", "c"}, faster.all())
	})
}

func TestDeadLetters(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		ctx, topic := t.Context(), created(t, db)
		sub, other := subscribed(t, topic, "s", queue.Settings{PackageSize: 4, MaxAttempts: 2}), subscribed(t, topic, "other", queue.Settings{})
		all := []string{"a", "bad1", "b", "bad2", "c", "d"}
		enqueue(t, topic, all...)
		outage := inbox{hook: func(context.Context, *queue.Package) error { return engine.Passing(errors.New("down")) }}
		for range 5 {
			require.Error(t, step(t, sub, outage.handler()))
		}

		got := inbox{hook: func(_ context.Context, p *queue.Package) error {
			if i := slices.IndexFunc(p.Entries, func(e queue.Entry) bool { return len(e.Payload) > 1 }); i >= 0 {
				return fmt.Errorf("cannot store %s", p.Entries[i].Payload)
			}
			return nil
		}}
		for range 4 {
			require.ErrorContains(t, step(t, sub, got.handler()), "cannot store")
		}
		require.NoError(t, step(t, sub, got.handler()))
		require.Equal(t, [][]string{{"a"}, {"b"}, {"c", "d"}}, got.packages)
		status := topicStatus(t, topic).Subscribers[1]
		require.Equal(t, []int64{2, 2}, []int64{status.DeadLetters, status.Recent.SetAside})

		letters, err := sub.DeadLetters(ctx, 2, 10)
		require.NoError(t, err)
		require.Len(t, letters, 1)
		require.Equal(t, []string{"bad2", "cannot store bad2"}, []string{string(letters[0].Payload), letters[0].Error})
		for _, ids := range [][]int64{{letters[0].ID}, nil} {
			n, err := sub.PutBack(ctx, ids...)
			require.NoError(t, err)
			require.Equal(t, int64(1), n)
		}
		var mended, otherGot inbox
		require.NoError(t, errors.Join(step(t, sub, mended.handler()), step(t, other, otherGot.handler())))
		require.Equal(t, []string{"bad2", "bad1"}, mended.all())
		require.Equal(t, all, otherGot.all())
		require.Zero(t, topicStatus(t, topic).Subscribers[1].DeadLetters)
	})
}

func limitToOneConnection(t *testing.T, db *dbtest.DB) {
	if db.Dialect == engine.SQLite {
		pool := dbtest.Open(t, db.URL).SQL
		pool.SetMaxOpenConns(1)
		db.Engine = sqlite.New(pool)
		return
	}
	separator := "?"
	if strings.Contains(db.URL, "?") {
		separator = "&"
	}
	db.Engine = postgres.New(pgtest.Pool(t, db.URL+separator+"pool_max_conns=1"))
}

// The handler uses the processor's only connection.
func TestPauseAndSettingsTakeHoldWithinABatch(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		limitToOneConnection(t, db)
		ctx, topic := t.Context(), created(t, db)
		sub := subscribed(t, topic, "s", queue.Settings{PackageSize: 1})
		enqueue(t, topic, numbered(9)...)
		require.NoError(t, topic.Enqueue(ctx, queue.Entry{Kind: queue.Metric, Payload: []byte("9")}))
		got := inbox{hook: func(ctx context.Context, p *queue.Package) error {
			switch string(p.Entries[0].Payload) {
			case "0":
				return sub.Configure(ctx, func(s *queue.Settings) { s.PackageSize, s.Kinds = 3, []string{queue.Event, queue.Metric} })
			case "1":
				return sub.Pause(ctx)
			}
			return nil
		}}
		steps := func(n int, sizes ...int) queue.SubscriberStatus {
			for range n {
				require.NoError(t, step(t, sub, got.handler()))
			}
			require.Equal(t, sizes, got.sizes())
			return topicStatus(t, topic).Subscribers[0]
		}
		require.True(t, steps(3, 1, 3).Paused)
		require.NoError(t, sub.PauseFor(ctx, 0))
		require.Equal(t, int64(99), steps(1, 1, 3).PausedRuns)
		require.NoError(t, sub.PauseFor(ctx, 2))
		require.False(t, steps(2, 1, 3).Paused)
		steps(1, 1, 3, 3, 3)

		require.NoError(t, errors.Join(sub.Pause(ctx), sub.Resume(ctx)))
		start(t, queue.Processor{Queue: sub, Handler: got.handler()})
		enqueue(t, topic, "10")
		require.Eventually(t, func() bool { return slices.Equal(numbered(11), got.all()) }, patience, glance)
	})
}

func TestRunKeepsTheStoredDelay(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		const delay = 300 * time.Millisecond
		topic := created(t, db)
		sub := subscribed(t, topic, "s", queue.Settings{Delay: delay})
		enqueue(t, topic, "a")
		calls := make(chan time.Time, 2)
		start(t, queue.Processor{Queue: sub, Handler: queue.Packages(func(ctx context.Context, p *queue.Package) error {
			calls <- time.Now()
			if p.Entries[0].ID > 1 {
				return nil
			}
			return topic.Enqueue(ctx, queue.Entry{})
		})})
		first := receive(t, calls)
		require.GreaterOrEqual(t, receive(t, calls).Sub(first), delay)
	})
}

func TestALongDelayCanBeCutShort(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		topic := created(t, db)
		sub := subscribed(t, topic, "s", queue.Settings{Delay: time.Hour})
		enqueue(t, topic, "a")
		var got inbox
		start(t, queue.Processor{Queue: sub, Handler: got.handler()})
		require.Eventually(t, func() bool { return topicStatus(t, topic).Subscribers[0].Recent.Runs == 1 }, patience, glance)
		enqueue(t, topic, "b")
		require.NoError(t, sub.Configure(t.Context(), func(s *queue.Settings) { s.Delay = 0 }))
		require.Eventually(t, func() bool { return len(got.all()) == 2 }, patience, glance)
	})
}

func TestEmptyingByDelete(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		topic := created(t, db)
		fast, slow := subscribed(t, topic, "fast", queue.Settings{}), subscribed(t, topic, "slow", queue.Settings{})
		require.NoError(t, topic.SetEmptying(t.Context(), queue.Delete))
		var got inbox
		enqueue(t, topic, "a", "b")
		require.NoError(t, step(t, slow, got.handler()))
		enqueue(t, topic, "c")
		require.NoError(t, step(t, fast, new(inbox).handler()))
		status := topicStatus(t, topic)
		require.Equal(t, queue.Delete, status.Emptying)
		require.Equal(t, [2]int64{1, 0}, status.Entries)
		require.NoError(t, step(t, slow, got.handler()))
		require.Zero(t, topicStatus(t, topic).Entries)

		enqueue(t, topic, "d")
		require.NoError(t, topic.SetEmptying(t.Context(), queue.Truncate))
		require.NoError(t, errors.Join(step(t, fast, new(inbox).handler()), step(t, slow, got.handler())))
		require.Equal(t, []string{"a", "b", "c", "d"}, got.all())
		awaitEmpty(t, slow.Subscription().Buffer, func() { reclaim(t, slow.Subscription().Buffer) })
	})
}
