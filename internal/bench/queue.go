package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
)

const (
	queuedEntries = 500_000
	packageSize   = 500
	// A payload is its entry's number in ten digits, and then dots.
	payloadBytes, numberBytes = 100, 10
	payloadSQL                = `rpad(lpad(n::text, 10, '0'), 100, '.')`
)

var padding = bytes.Repeat([]byte{'.'}, payloadBytes-numberBytes)

// A tally counts payloads, which must come whole, once each and in order.
type tally int

func (n *tally) take(payload []byte) error {
	*n++
	if len(payload) == payloadBytes && bytes.Equal(payload[numberBytes:], padding) {
		if number, _ := strconv.Atoi(string(payload[:numberBytes])); number == int(*n) {
			return nil
		}
	}
	return fmt.Errorf("entry %d came as %q", *n, payload)
}

func (n *tally) handle(_ context.Context, p *queue.Package) error {
	for _, entry := range p.Entries {
		if err := n.take(entry.Payload); err != nil {
			return queue.Fatal(err)
		}
	}
	return nil
}

// read takes the payloads that a query gives, and reports whether there were any.
func (n *tally) read(ctx context.Context, conn *pgx.Conn, query string, args ...any) bool {
	before := *n
	rows := must(conn.Query(ctx, query, args...))
	defer rows.Close()
	for rows.Next() {
		check(n.take(rows.RawValues()[0]))
	}
	check(rows.Err())
	return *n > before
}

func (n *tally) requireAll(count int) {
	require(int(*n) == count, "%d entries of %d arrived", *n, count)
}

func (j job) subscriber(ctx context.Context) queue.Subscriber {
	topic := queue.Topic{DB: open(ctx, j.Source), Name: "bench"}
	check(topic.Create(ctx))
	return must(topic.Subscribe(ctx, "bench", queue.Settings{PackageSize: packageSize}))
}

func enqueueAfter(ctx context.Context, topic queue.Topic, last, count int) {
	entries := make([]queue.Entry, count)
	for i := range entries {
		entries[i].Payload = fmt.Appendf(make([]byte, 0, payloadBytes), "%0*d%s", numberBytes, last+1+i, padding)
	}
	check(topic.Enqueue(ctx, entries...))
}

func (j job) enqueue(ctx context.Context) {
	topic := j.subscriber(ctx).Topic
	for sent := 0; sent < j.Count; sent += j.PerCall {
		enqueueAfter(ctx, topic, sent, min(j.PerCall, j.Count-sent))
	}
}

func (j job) drain(ctx context.Context) {
	var got tally
	subscriber := queue.Topic{DB: open(ctx, j.Source), Name: "bench"}.Subscriber("bench")
	check(queue.Processor{Queue: subscriber, Handler: queue.Packages(got.handle)}.Step(ctx))
	got.requireAll(j.Count)
}

// steady enqueues 5,000 entries a second beside a running processor.
func (j job) steady(ctx context.Context) {
	const perCall, every = 50, 10 * time.Millisecond
	subscriber, calls := j.subscriber(ctx), int(j.Duration/every)
	var got tally
	errDone := errors.New("all have arrived")
	processed := background(func() {
		err := queue.Processor{Queue: subscriber, Handler: queue.Packages(func(ctx context.Context, p *queue.Package) error {
			if err := got.handle(ctx, p); err != nil || int(got) < calls*perCall {
				return err
			}
			return queue.Fatal(errDone)
		})}.Run(ctx)
		require(errors.Is(err, errDone), "the processor ended: %v", err)
	})
	start := time.Now()
	for call := range calls {
		time.Sleep(time.Until(start.Add(time.Duration(call) * every)))
		enqueueAfter(ctx, subscriber.Topic, call*perCall, perCall)
	}
	processed()
}

func enqueue(in engine.Dialect, entries, perCall int) contest {
	return func(t *trial) {
		db := t.create(t.sourceServer, in, nil)
		t.timeJob(job{Name: "enqueue", Source: db.URL, Count: t.scaled(entries), PerCall: perCall})
		t.startJob(job{Name: "drain", Source: db.URL, Count: t.scaled(entries)}).wait()
	}
}

func drain(in engine.Dialect) contest {
	return func(t *trial) {
		db := t.create(t.sourceServer, in, nil)
		t.startJob(job{Name: "enqueue", Source: db.URL, Count: t.scaled(queuedEntries), PerCall: packageSize}).wait()
		t.timeJob(job{Name: "drain", Source: db.URL, Count: t.scaled(queuedEntries)})
	}
}

// drainWith times a peer, whose queue some SQL fills with {rows} entries.
func (t *trial) drainWith(fill string, take func(*pgx.Conn, *tally)) {
	db := t.create(t.sourceServer, pg, nil)
	for statement := range strings.SplitSeq(fill, ";") { // each commits by itself
		t.exec(db, t.fill(fixture{rows: queuedEntries}, statement))
	}
	var got tally
	t.time(func() {
		conn := must(pgx.Connect(t.ctx, db.URL))
		defer conn.Close(t.ctx)
		take(conn, &got)
	})
	got.requireAll(t.scaled(queuedEntries))
}

func drainSkipLocked(t *trial) {
	t.drainWith(`
		CREATE TABLE entries (id bigserial PRIMARY KEY, kind text, enqueued timestamptz, payload text);
		INSERT INTO entries (kind, enqueued, payload) SELECT 'event', now(), `+payloadSQL+` FROM generate_series(1, {rows}) AS n;
		ANALYZE entries`,
		func(conn *pgx.Conn, got *tally) {
			for more := true; more; {
				more = got.read(t.ctx, conn, `
					WITH taken AS (
						DELETE FROM entries
						WHERE id = ANY (ARRAY(SELECT id FROM entries ORDER BY id LIMIT `+strconv.Itoa(packageSize)+` FOR UPDATE SKIP LOCKED))
						RETURNING *)
					SELECT payload, id, kind, enqueued FROM taken ORDER BY id`)
			}
		})
}

func drainPgQ(t *trial) {
	t.needExtension("pgq")
	t.drainWith(`
		CREATE EXTENSION pgq;
		SELECT pgq.create_queue('bench');
		SELECT pgq.register_consumer('bench', 'bench');
		SELECT count(pgq.insert_event('bench', 'event', `+payloadSQL+`)) FROM generate_series(1, {rows}) AS n;
		SELECT pgq.force_tick('bench');
		SELECT pgq.ticker('bench')`,
		func(conn *pgx.Conn, got *tally) {
			var batch int64
			check(conn.QueryRow(t.ctx, `SELECT pgq.next_batch('bench', 'bench')`).Scan(&batch))
			got.read(t.ctx, conn, `SELECT ev_data, ev_id, ev_type, ev_time FROM pgq.get_batch_events($1)`, batch)
			must(conn.Exec(t.ctx, `SELECT pgq.finish_batch($1)`, batch))
		})
}

var (
	earlySize = figure{label: "peak on disk in the first half", format: "%.1f MB"}
	lateSize  = figure{label: "peak on disk in the second half", format: "%.1f MB"}
	// The size saws up and down as the buffers take turns, so two peaks are never quite the same.
	growth       = figure{label: "growth between the halves", format: "%.0f%%", must: 10}
	databaseSize = figure{label: "growth of the whole database in the second half", format: "%.1f MB"}
)

func steadyQueue(t *trial) {
	db := t.create(t.sourceServer, pg, nil)
	p := t.startJob(job{Name: "steady", Source: db.URL, Duration: t.steady, Profile: t.profile})
	var ours, whole []float64
	for ; p.running(); t.sleep(100 * time.Millisecond) {
		ours = append(ours, float64(t.count(db, `
			SELECT coalesce(sum(pg_total_relation_size(oid)), 0) FROM pg_class
			WHERE relnamespace = to_regnamespace('tablerelay') AND relkind = 'r'`))/1e6)
		whole = append(whole, float64(t.count(db, `SELECT pg_database_size(current_database())`))/1e6)
	}
	p.wait()
	half := len(ours) / 2
	require(half > 0, "-steady is too short")
	early, late := slices.Max(ours[:half]), slices.Max(ours[half:])
	t.record(earlySize, early)
	t.record(lateSize, late)
	t.record(growth, 100*(late-early)/early)
	t.record(databaseSize, slices.Max(whole[half:])-slices.Max(whole[:half]))
	t.recordMemory(p)
}
