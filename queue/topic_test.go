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
	large := queue.Entry{Payload: bytes.Repeat([]byte("x"), 3<<20)}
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
