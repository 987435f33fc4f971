package formats

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/replication"
)

// scene is a piece of work that one release begins and another finishes.
type scene struct {
	name  string
	begin func(*testing.T, pair)
	// resume does the rest of the work.
	resume func(context.Context, pair) error
	// finish resumes, and checks the outcome.
	finish func(*testing.T, pair)
}

func scenes(dialect engine.Dialect) []scene {
	load, once := (*replication.Replicator).Load, (*replication.Replicator).Once
	all := []scene{
		midLoad("loading", once, accessplan.Index("id")),
		midLoad("portions", load, accessplan.ClusterPointer{}),
		midReplication(), midDelivery(), compressed(),
	}
	if dialect == engine.SQLite {
		// On PostgreSQL the id of such a set is a digest of OIDs, which no dump keeps.
		all = append(all, midLoad("captured-portions", once, accessplan.ClusterPointer{}))
	}
	return all
}

func (db *database) createItems(t *testing.T) {
	db.Exec(t, `CREATE TABLE items (id integer PRIMARY KEY, name text UNIQUE, price numeric(8,2), note text)`)
	if db.Dialect == engine.Postgres {
		// A chunk is at least a page, and so four rows fill one.
		db.Exec(t, `ALTER TABLE items SET (fillfactor = 10)`)
	}
	db.Exec(t, `
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 16)
		INSERT INTO items SELECT i, 'item ' || i, i * 1.25, $1 FROM n`, strings.Repeat("it's ☃ ", 16))
	db.Exec(t, `ANALYZE items`)
}

const changesSQL = `
	UPDATE items SET price = 0.5 WHERE id IN (3, 14);
	UPDATE items SET id = 100 WHERE id = 2;
	DELETE FROM items WHERE id IN (6, 15);
	INSERT INTO items VALUES (0, 'new', NULL, NULL)`

type job func(*replication.Replicator, context.Context) error

func (j job) run(ctx context.Context, p pair, sink engine.Sink, config replication.Config) error {
	r, err := replication.New(p.source.Engine, sink, config)
	if err != nil {
		return err
	}
	return j(r, ctx)
}

// midLoad stops a load with two chunks in the target.
func midLoad(name string, work job, reading accessplan.ReadingType) scene {
	const chunks, finished = 4, 2
	config := replication.Config{ReadingType: reading, ChunkRows: 4, Limits: replication.Limits{Workers: chunks}}
	_, staging := reading.(accessplan.ClusterPointer)
	s := scene{name: name}
	s.begin = func(t *testing.T, p pair) {
		p.source.createItems(t)
		var inserts atomic.Int64
		sink := enginetest.Inject(p.target.Engine, enginetest.Hooks{Before: func(ctx context.Context, call enginetest.Call) error {
			if call.Op == enginetest.OpInsert && inserts.Add(1) > finished {
				<-ctx.Done()
			}
			return ctx.Err()
		}})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ended := make(chan error, 1)
		go func() { ended <- work.run(ctx, p, sink, config) }()
		require.Eventually(t, func() bool {
			return p.target.count(p.target.checkpoints()+" WHERE key LIKE 'chunk/%'") == finished &&
				(!staging || p.source.count(p.source.Dialect.Own("cluster_pointers").SQL()) == chunks)
		}, time.Minute, 10*time.Millisecond)
		cancel()
		require.ErrorIs(t, <-ended, context.Canceled)
		if len(p.source.tablesWith(t, "lane")) > 0 {
			p.source.Exec(t, changesSQL)
		}
	}
	s.resume = func(ctx context.Context, p pair) error { return work.run(ctx, p, p.target.Engine, config) }
	s.finish = func(t *testing.T, p pair) {
		requireCarriedOn(t, p, s.resume)
		require.Empty(t, p.source.tablesWith(t, "generation"), "the portions are removed")
	}
	return s
}

// midReplication has changes waiting for a table that moves with the head, and for one that stayed behind.
func midReplication() scene {
	var config replication.Config
	catchUp := func(ctx context.Context, p pair) error {
		return job((*replication.Replicator).Once).run(ctx, p, p.target.Engine, config)
	}
	control := func(t *testing.T, p pair, command job) {
		require.NoError(t, command.run(t.Context(), p, p.target.Engine, config))
	}
	begin := func(t *testing.T, p pair) {
		p.source.createItems(t)
		p.source.Exec(t, `CREATE TABLE tags (item integer, tag text, PRIMARY KEY (item, tag)); INSERT INTO tags VALUES (1, 'a'), (2, 'b')`)
		require.NoError(t, catchUp(t.Context(), p))
		control(t, p, func(r *replication.Replicator, ctx context.Context) error { return r.Suspend(ctx, "tags") })
		p.source.Exec(t, `UPDATE tags SET tag = 'c, "d"' WHERE item = 2; UPDATE items SET note = 'applied' WHERE id = 7`)
		require.ErrorIs(t, catchUp(t.Context(), p), replication.ErrSuspended)
		p.source.Exec(t, changesSQL)
		control(t, p, func(r *replication.Replicator, ctx context.Context) error { return r.Resume(ctx) })
	}
	finish := func(t *testing.T, p pair) {
		p.source.Exec(t, `INSERT INTO tags VALUES (3, 'through the old trigger')`)
		requireCarriedOn(t, p, catchUp)
		control(t, p, func(r *replication.Replicator, ctx context.Context) error {
			return r.Stop(ctx, replication.StopOptions{All: true})
		})
		require.Empty(t, p.source.tablesWith(t, "lane"), "capture is removed")
	}
	return scene{"replicating", begin, catchUp, finish}
}

// requireCarriedOn marks a copied row that the source never changes. Starting over would end equal too, but lose the mark.
func requireCarriedOn(t *testing.T, p pair, resume func(context.Context, pair) error) {
	id := p.target.Int(t, `SELECT min(id) FROM items WHERE id % 4 = 1`)
	p.target.Exec(t, `UPDATE items SET price = -price WHERE id = $1`, id)
	require.NoError(t, resume(t.Context(), p))
	require.Equal(t, id, p.target.Int(t, `SELECT coalesce(min(id), 0) FROM items WHERE price < 0`), "the table was loaded again")
	p.target.Exec(t, `UPDATE items SET price = -price WHERE id = $1`, id)
	dbtest.RequireEqual(t, p.source.DB, p.target.DB)
}

// midDelivery stops a subscriber inside a batch, with a dead letter behind it and a later entry waiting.
func midDelivery() scene {
	topic := func(p pair) queue.Topic { return queue.Topic{DB: p.source.Engine, Name: "events"} }
	enqueue := func(t *testing.T, p pair, payloads ...string) {
		for _, payload := range payloads {
			require.NoError(t, topic(p).Enqueue(t.Context(), queue.Entry{Payload: []byte(payload)}))
		}
	}
	deliver := func(ctx context.Context, p pair, take func(payload string) error) error {
		return queue.Processor{Queue: topic(p).Subscriber("mailer"), Handler: queue.Packages(func(_ context.Context, one *queue.Package) error {
			return take(string(one.Entries[0].Payload))
		})}.Step(ctx)
	}
	begin := func(t *testing.T, p pair) {
		require.NoError(t, topic(p).Create(t.Context()))
		_, err := topic(p).Subscribe(t.Context(), "mailer", queue.Settings{PackageSize: 1, MaxAttempts: 1})
		require.NoError(t, err)
		enqueue(t, p, "delivered", "refused", "interrupted", "\x00\xff")
		stop := errors.New("stop")
		require.ErrorIs(t, deliver(t.Context(), p, func(payload string) error {
			return map[string]error{"refused": errors.New("no such template"), "interrupted": queue.Fatal(stop)}[payload]
		}), stop)
		enqueue(t, p, "waiting")
	}
	resume := func(ctx context.Context, p pair) error {
		return deliver(ctx, p, func(string) error { return nil })
	}
	finish := func(t *testing.T, p pair) {
		enqueue(t, p, "new")
		var got []string
		for range 2 { // the batch that was begun, and the next
			require.NoError(t, deliver(t.Context(), p, func(payload string) error {
				got = append(got, payload)
				return nil
			}))
		}
		require.Equal(t, []string{"interrupted", "\x00\xff", "waiting", "new"}, got)
		letters, err := topic(p).Subscriber("mailer").DeadLetters(t.Context(), 0, 10)
		require.NoError(t, err)
		require.Len(t, letters, 1)
		require.Equal(t, "refused", string(letters[0].Payload))
	}
	return scene{"queue", begin, resume, finish}
}

// compressed is a compression run that can still be undone.
func compressed() scene {
	begin := func(t *testing.T, p pair) {
		p.source.Exec(t, `
			CREATE TABLE facts (id integer, price numeric(8,2), changed_at timestamp);
			INSERT INTO facts VALUES (1, 0.25, '2020-01-05 10:00:00'), (1, 0.5, '2020-01-09 10:00:00'), (2, 7.75, '2020-01-06 10:00:00')`)
		c, err := compression.New(p.source.Engine, compression.Config{
			Table: "facts", Dimensions: []string{"id"}, KeyFigures: []string{"price"}, Timestamp: "changed_at",
		})
		require.NoError(t, err)
		_, err = c.Run(t.Context())
		require.NoError(t, err)
	}
	undo := func(ctx context.Context, p pair) error {
		_, err := compression.Restore(ctx, p.source.Engine, "facts", 0)
		return err
	}
	finish := func(t *testing.T, p pair) {
		require.Equal(t, 2, p.source.count("facts"))
		require.NoError(t, undo(t.Context(), p))
		require.Equal(t, []string{"1|25", "1|50", "2|775"}, p.source.Strings(t, `SELECT id, CAST(price * 100 AS integer) FROM facts ORDER BY price`))
	}
	return scene{"compressed", begin, undo, finish}
}
