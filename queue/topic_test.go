package queue_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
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

func created(t *testing.T, db *dbtest.DB) queue.Topic {
	t.Helper()
	topic := queue.Topic{DB: db.Engine, Name: "events"}
	require.NoError(t, topic.Create(t.Context()))
	return topic
}

func subscribed(t *testing.T, topic queue.Topic, name string, settings queue.Settings) queue.Subscriber {
	t.Helper()
	s, err := topic.Subscribe(t.Context(), name, settings)
	require.NoError(t, err)
	return s
}

func entries(payloads ...string) (all []queue.Entry) {
	for _, payload := range payloads {
		all = append(all, queue.Entry{Payload: []byte(payload)})
	}
	return all
}

func enqueue(t *testing.T, topic queue.Topic, payloads ...string) {
	t.Helper()
	require.NoError(t, topic.Enqueue(t.Context(), entries(payloads...)...))
}

func payloads(entries []queue.Entry) (all []string) {
	for _, entry := range entries {
		all = append(all, string(entry.Payload))
	}
	return all
}

func numbered(n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprint(i))
	}
	return all
}

func topicStatus(t *testing.T, topic queue.Topic) queue.TopicStatus {
	t.Helper()
	status, err := topic.Status(t.Context())
	require.NoError(t, err)
	return status
}

// inbox keeps the packages that its hook, if it has one, accepts.
type inbox struct {
	hook     queue.Packages
	mu       sync.Mutex
	packages [][]string
}

func (in *inbox) handler() queue.Packages {
	return func(ctx context.Context, p *queue.Package) error {
		if in.hook != nil {
			if err := in.hook(ctx, p); err != nil {
				return err
			}
		}
		in.mu.Lock()
		defer in.mu.Unlock()
		in.packages = append(in.packages, payloads(p.Entries))
		return nil
	}
}

func (in *inbox) all() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Concat(in.packages...)
}

func (in *inbox) sizes() (sizes []int) {
	for _, p := range in.packages {
		sizes = append(sizes, len(p))
	}
	return sizes
}

func TestTopicLifecycle(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		ctx := t.Context()
		topic := queue.Topic{DB: db.Engine, Name: "events"}
		require.ErrorIs(t, topic.Enqueue(ctx, queue.Entry{}), queue.ErrNoBuffer)
		_, err := topic.Status(ctx)
		require.ErrorIs(t, err, queue.ErrNoBuffer)
		names, err := queue.Topics(ctx, db.Engine)
		require.NoError(t, err)
		require.Empty(t, names)

		long := queue.Topic{DB: db.Engine, Name: strings.Repeat("z", 40)}
		require.NoError(t, errors.Join(topic.Create(ctx), topic.Create(ctx), long.Create(ctx)))
		names, err = queue.Topics(ctx, db.Engine)
		require.NoError(t, err)
		require.Equal(t, []string{"events", long.Name}, names)

		enqueue(t, topic, "before anyone subscribed")
		first, second := subscribed(t, topic, `it's "$1" {id}`, queue.Settings{}), subscribed(t, topic, "second", queue.Settings{})
		var got inbox
		require.NoError(t, step(t, first, got.handler()))
		require.Equal(t, []string{"before anyone subscribed"}, got.all())
		subscribed(t, topic, first.Name, queue.Settings{PackageSize: 9})
		require.Equal(t, queue.DefaultPackageSize, topicStatus(t, topic).Subscribers[0].Settings.PackageSize)
		require.Equal(t, int64(1), topicStatus(t, topic).Subscribers[1].Waiting)

		require.NoError(t, second.Unsubscribe(ctx))
		require.ErrorIs(t, step(t, second, got.handler()), queue.ErrUnknownConsumer)
		require.ErrorIs(t, second.Pause(ctx), queue.ErrUnknownConsumer)
		require.NoError(t, errors.Join(topic.Drop(ctx), topic.Drop(ctx), long.Drop(ctx)))
		require.Zero(t, ownObjects(t, db))
	})
}

func TestBadInput(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		ctx, topic := t.Context(), created(t, db)
		sub := subscribed(t, topic, "s", queue.Settings{})
		second := func(_ any, err error) error { return err }
		for want, err := range map[string]error{
			"needs a DB":     queue.Topic{Name: "a"}.Create(ctx),
			"lower-case":     queue.Topic{DB: db.Engine, Name: "Events"}.Create(ctx),
			"1 to 40":        queue.Topic{DB: db.Engine, Name: strings.Repeat("z", 41)}.Create(ctx),
			"entry 1":        topic.Enqueue(ctx, queue.Entry{}, queue.Entry{Kind: "a\x00"}),
			"needs a name":   second(topic.Subscribe(ctx, "", queue.Settings{})),
			"package size":   second(topic.Subscribe(ctx, "x", queue.Settings{PackageSize: -1})),
			"delay":          sub.Configure(ctx, func(s *queue.Settings) { s.Delay = -1 }),
			"attempts":       sub.Configure(ctx, func(s *queue.Settings) { s.MaxAttempts = -1 }),
			"none empty":     sub.Configure(ctx, func(s *queue.Settings) { s.Kinds = []string{""} }),
			"number of runs": sub.PauseFor(ctx, -1),
			"neither":        topic.SetEmptying(ctx, "shred"),
			"at least 1":     second(sub.Peek(ctx, 0)),
			"whole number":   second(sub.Log(ctx, time.Now(), time.Now(), time.Millisecond)),
			"ends before":    second(sub.Log(ctx, time.Now(), time.Time{}, 0)),
			"a Subscriber":   step(t, registered(t, captured(t, db), "c"), new(inbox).handler()),
		} {
			require.ErrorContains(t, err, want)
		}
		require.Zero(t, topicStatus(t, topic).Entries)
	})
}

func TestEntriesArriveExactlyAndInOrder(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		topic := created(t, db)
		odd := []queue.Entry{
			{Kind: "event", Payload: []byte{}}, {Kind: "it's \"\\N\",\n😀", Payload: []byte("\x00\xff\\.\n")}, {Kind: `\.`, Payload: []byte("NULL")},
		}
		sub := subscribed(t, topic, "s", queue.Settings{})
		many := slices.Repeat(odd, 400)
		require.NoError(t, errors.Join(topic.Enqueue(t.Context(), queue.Entry{}), topic.Enqueue(t.Context()),
			topic.Enqueue(t.Context(), odd...), topic.Enqueue(t.Context(), many...)))

		var kept []queue.Entry
		got := inbox{hook: func(_ context.Context, p *queue.Package) error {
			kept = append(kept, p.Entries...)
			return nil
		}}
		require.NoError(t, step(t, sub, got.handler()))
		require.Equal(t, []int{500, 500, 204}, got.sizes())
		for i, want := range slices.Concat(odd[:1], odd, many) {
			require.WithinDuration(t, time.Now(), kept[i].Enqueued, time.Hour)
			want.ID, want.Enqueued = int64(i+1), kept[i].Enqueued
			require.Equal(t, want, kept[i])
		}
	})
}

func TestLargePayloadsMakeSmallPackages(t *testing.T) {
	t.Parallel()
	topic := created(t, dbtest.Postgres(t))
	sub := subscribed(t, topic, "s", queue.Settings{})
	large := queue.Entry{Payload: bytes.Repeat([]byte("x"), 6<<20)}
	require.NoError(t, topic.Enqueue(t.Context(), large, large, large, large, queue.Entry{}))
	var got inbox
	require.NoError(t, step(t, sub, got.handler()))
	require.Equal(t, []int{3, 2}, got.sizes())
}

func TestEnqueueInTheCallersTransaction(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		ctx, topic := t.Context(), created(t, db)
		sub := subscribed(t, topic, "s", queue.Settings{})
		for _, commit := range []bool{false, true} {
			var wrapped engine.Tx
			var end func() error
			if db.Dialect == engine.SQLite {
				tx := open(t, db, "SELECT 1")
				if wrapped, end = sqlite.Wrap(tx), tx.Rollback; commit {
					end = tx.Commit
				}
			} else {
				tx, err := pgtest.Pool(t, db.URL).Begin(ctx)
				require.NoError(t, err)
				if wrapped, end = postgres.Wrap(tx), func() error { return tx.Rollback(ctx) }; commit {
					end = func() error { return tx.Commit(ctx) }
				}
			}
			err := errors.Join(topic.EnqueueTx(ctx, wrapped, entries(fmt.Sprint(commit))...),
				topic.EnqueueTx(ctx, wrapped, entries(numbered(40)...)...))
			require.NoError(t, errors.Join(err, end()))
		}
		var got inbox
		require.NoError(t, step(t, sub, got.handler()))
		require.Equal(t, append([]string{"true"}, numbered(40)...), got.all())
	})
}

func TestKinds(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		topic := created(t, db)
		for _, kind := range []string{"", queue.Metric, "it's"} {
			require.NoError(t, topic.Enqueue(t.Context(), queue.Entry{Kind: kind, Payload: []byte(kind)}))
		}
		cases := map[string]struct{ kinds, want []string }{
			"default": {nil, []string{"", "it's"}},
			"metrics": {[]string{queue.Event, queue.Metric}, []string{"", queue.Metric}},
			"quoted":  {[]string{"it's"}, []string{"it's"}},
			"none":    {[]string{"other"}, nil},
		}
		for name, c := range cases {
			subscribed(t, topic, name, queue.Settings{Kinds: c.kinds})
		}
		for name, c := range cases {
			var got inbox
			require.NoError(t, step(t, topic.Subscriber(name), got.handler()))
			require.Equal(t, c.want, got.all(), name)
		}
		b := topic.Subscriber("none").Subscription().Buffer
		awaitEmpty(t, b, func() { reclaim(t, b) })
	})
}

func TestAFailureRepeatsOnePackageAndUndoesItsWrites(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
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

func TestPauseAndSettingsTakeHoldWithinABatch(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		// The handler uses the processor's only connection.
		if db.Dialect == engine.SQLite {
			db.SQL.SetMaxOpenConns(1)
			db.Engine = sqlite.New(db.SQL)
		} else {
			separator := "?"
			if strings.Contains(db.URL, "?") {
				separator = "&"
			}
			db.Engine = postgres.New(pgtest.Pool(t, db.URL+separator+"pool_max_conns=1"))
		}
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
