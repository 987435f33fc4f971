package queue_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/queue"
)

func TestLateCommitterAcrossFlips(t *testing.T) {
	t.Parallel()
	for _, lanes := range []string{"", "VALUES (1), (2)"} {
		db := dbtest.Open(t, pgtest.Role(t, pgtest.URL(t)))
		b := captured(t, db)
		b.Lanes = lanes
		c := registered(t, b, "c")
		var got collector
		var flips, emptyings int
		round := func(n int64) {
			db.Exec(t, insertSQL(1, n, n))
			batch := begin(t, c)
			require.NoError(t, got.Handle(t.Context(), batch))
			require.NoError(t, c.Confirm(t.Context(), got.position, got.position))
			done := reclaim(t, b)
			require.False(t, done.Overdue, "no pause frees a writer's lock")
			if done.Flipped {
				flips++
			}
			if done.Emptied {
				emptyings++
			}
			require.Contains(t, got.got(), n, "an open transaction holds up nobody else")
		}

		// This one has its id, and writes only after several flips; the other holds a table throughout.
		idle := open(t, db, "SELECT pg_current_xact_id()")
		for n := range int64(3) {
			round(n)
		}
		require.Equal(t, []int{3, 3}, []int{flips, emptyings})
		_, err := idle.Exec(insertSQL(2, 100, 100))
		require.NoError(t, err)
		writer, aborted := open(t, db, insertSQL(2, 101, 101)), open(t, db, insertSQL(2, 999, 999))
		for n := range int64(3) {
			round(3 + n)
		}
		require.Equal(t, 3, emptyings)
		_, err = writer.Exec(insertSQL(2, 102, 102))
		require.NoError(t, err)
		require.NoError(t, idle.Commit())
		require.NoError(t, writer.Commit())
		require.NoError(t, aborted.Rollback())
		require.False(t, reclaim(t, b).Emptied)

		round(6)
		require.Equal(t, append(upTo(0, 6), 100, 101, 102), got.got())
		awaitEmpty(t, b, func() { reclaim(t, b) })
	}
}

func TestReadersPutEmptyingOffOnlyWhileTheyRead(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	b := captured(t, db)
	c := registered(t, b, "c")
	db.Exec(t, insertSQL(1, 1, 1))
	batch := begin(t, c)
	require.NoError(t, batch.Query(t.Context(), func([]engine.Value) error { return nil }, batch.Entries(batch.Confirmed, "1", "n")))
	_, err := batch.Lanes(t.Context(), batch.Confirmed)
	require.NoError(t, err)

	dump := open(t, db, "SELECT * FROM "+b.Tables()[0].SQL())
	require.NoError(t, step(t, c, &collector{}))
	require.Equal(t, queue.Reclaimed{Busy: true, Overdue: true}, reclaim(t, b))
	require.NoError(t, dump.Commit())
	require.True(t, reclaim(t, b).Emptied, "the open batch holds no lock")
}

// blocks is the number of pages that a query touches.
func blocks(t *testing.T, batch *queue.Batch, query string) int {
	var plans []struct {
		Plan struct {
			Hit  int `json:"Shared Hit Blocks"`
			Read int `json:"Shared Read Blocks"`
		}
	}
	err := batch.Query(t.Context(), func(row []engine.Value) error { return json.Unmarshal(row[0].Bytes(), &plans) },
		"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) "+query)
	require.NoError(t, err)
	return plans[0].Plan.Hit + plans[0].Plan.Read
}

func TestSmallReadsStaySmallBesideABacklogAndAnOpenTransaction(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	b := captured(t, db)
	b.Lanes = "VALUES (1), (2), (3)"
	c := registered(t, b, "c")
	bulk := func(lane int) string {
		return fmt.Sprintf(`INSERT INTO %s (lane, n) SELECT %d, generate_series(1, 30000)`, b.Tables()[0].SQL(), lane)
	}
	open(t, db, bulk(2))
	ending := open(t, db, insertSQL(1, 1, 1))
	db.Exec(t, bulk(1))
	db.Exec(t, "ANALYZE")
	since := seal(t, c)
	require.NoError(t, ending.Commit())
	db.Exec(t, insertSQL(3, 2, 2))

	batch := begin(t, c)
	require.Less(t, blocks(t, batch, batch.Entries(since, "1", "n")), 20)
	require.Less(t, blocks(t, batch, b.LanesSQL(since, batch.Position)), 60)
	lanes, err := batch.Lanes(t.Context(), since)
	require.NoError(t, err)
	require.Equal(t, []int{1, 3}, lanes)
}

// lastXID tells, on a cluster that nobody else uses, whether anything was written.
func lastXID(t *testing.T, db *dbtest.DB) int64 {
	return db.Int(t, `SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint`)
}

func restore(t *testing.T, from *dbtest.DB, url string) *dbtest.DB {
	t.Helper()
	dump, err := exec.Command(pgtest.Program(t, "pg_dump"), from.URL).Output()
	require.NoError(t, err)
	psql := exec.Command(pgtest.Program(t, "psql"), "-X", "-v", "ON_ERROR_STOP=1", url)
	psql.Stdin = bytes.NewReader(dump)
	out, err := psql.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return dbtest.Open(t, url)
}

func TestOnAClusterOfItsOwn(t *testing.T) {
	t.Parallel()
	cluster := pgtest.Start(t, "autovacuum=off", "wal_writer_delay=10s", "bgwriter_lru_maxpages=0")

	t.Run("an idle consumer writes nothing", func(t *testing.T) {
		db := dbtest.Open(t, cluster.URL(t))
		b := captured(t, db)
		c := registered(t, b, "suspended")
		db.Exec(t, insertSQL(1, 1, 1))
		require.True(t, reclaim(t, b).Flipped)
		db.Exec(t, insertSQL(1, 2, 2))
		sub := subscribed(t, created(t, db), "s", queue.Settings{})

		before := lastXID(t, db)
		_, _, err := b.Poll(t.Context(), begin(t, c).Confirmed)
		require.NoError(t, err)
		require.Zero(t, reclaim(t, b))
		require.NoError(t, step(t, sub, new(inbox).handler()))
		require.Equal(t, before, lastXID(t, db))
	})

	t.Run("a crash hands out no transaction id behind a position", func(t *testing.T) {
		url := cluster.URL(t)
		db := dbtest.Open(t, url)
		c := registered(t, captured(t, db), "c")
		burn := func() {
			for range 20 {
				db.Exec(t, `BEGIN; SELECT pg_current_xact_id(); ROLLBACK`)
			}
		}
		crash := func() {
			cluster.Crash(t)
			cluster.Restart(t)
			db = dbtest.Open(t, url)
			c.Buffer.DB = db.Engine
		}

		// The server logs its running transactions now and then, which would flush the ids; hence several tries.
		reused := false
		for try := 0; try < 5 && !reused; try++ {
			burn()
			batch := begin(t, c)
			crash()
			_, err := batch.Seal(t.Context(), queue.Position{})
			require.Error(t, err, "a snapshot from before the crash never becomes a position")
			reused = bufferStatus(t, c.Buffer).Position.Before(batch.Position)
		}
		require.True(t, reused, "without a token the ids are handed out again")

		var got collector
		db.Exec(t, `BEGIN; SET LOCAL synchronous_commit = off; `+insertSQL(1, 1, 1)+`; COMMIT`)
		burn()
		require.NoError(t, got.Handle(t.Context(), begin(t, c)))
		crash()
		db.Exec(t, insertSQL(1, 2, 2))
		require.NoError(t, step(t, c, &got))
		require.Equal(t, upTo(1, 2), got.got())
		require.Equal(t, int64(2), db.Int(t, `SELECT count(*) FROM app`), "what the consumer saw was not taken back")
	})

	t.Run("a crash repeats at most one package", func(t *testing.T) {
		url := cluster.URL(t)
		topic := created(t, dbtest.Open(t, url))
		sub := subscribed(t, topic, "s", queue.Settings{PackageSize: 1})
		enqueue(t, topic, "a", "b", "c", "d")
		var got inbox
		got.hook = func(context.Context, *queue.Package) error {
			if len(got.all()) == 2 {
				cluster.Crash(t)
			}
			return nil
		}
		require.Error(t, step(t, sub, got.handler()))
		cluster.Restart(t)
		sub.Topic.DB = dbtest.Open(t, url).Engine
		require.NoError(t, step(t, sub, got.handler()))
		require.Equal(t, []string{"a", "b", "c", "c", "d"}, got.all())
	})

	t.Run("a dump from a cluster that is further on", func(t *testing.T) {
		ctx, db := t.Context(), dbtest.Postgres(t)
		db.Exec(t, `DO $$ BEGIN FOR i IN 1..1000 LOOP PERFORM pg_current_xact_id(); ROLLBACK; END LOOP; END $$`)
		c := registered(t, captured(t, db), "c")
		topic := created(t, db)
		sub := subscribed(t, topic, "s", queue.Settings{})
		enqueue(t, topic, "before")

		copied := restore(t, db, cluster.URL(t))
		c.Buffer.DB, sub.Topic.DB = copied.Engine, copied.Engine
		enqueue(t, sub.Topic, "after")
		ahead := lastXID(t, db) - lastXID(t, copied)
		require.Positive(t, ahead)
		for range 2 {
			require.ErrorIs(t, queue.Processor{Queue: c, Handler: &collector{}}.Run(ctx), queue.ErrRestored)
			require.ErrorIs(t, step(t, sub, new(inbox).handler()), queue.ErrRestored)
			_, err := c.Buffer.Reclaim(ctx)
			require.ErrorIs(t, err, queue.ErrRestored)
			// It is no better once the new cluster has passed the old positions.
			copied.Exec(t, fmt.Sprintf(`DO $$ BEGIN FOR i IN 0..%d LOOP PERFORM pg_current_xact_id(); ROLLBACK; END LOOP; END $$`, ahead))
		}

		var got inbox
		for range 2 {
			require.NoError(t, sub.Topic.Recover(ctx))
			require.NoError(t, step(t, sub, got.handler()))
		}
		require.Equal(t, []string{"before", "after"}, got.all())
	})
}

func TestAnOlderBackupOfPostgresIsNoticed(t *testing.T) {
	t.Parallel()
	cluster := pgtest.Start(t)
	url := cluster.URL(t)
	db := dbtest.Open(t, url)
	c := registered(t, captured(t, db), "c")
	var got collector
	db.Exec(t, insertSQL(1, 1, 1))
	require.NoError(t, step(t, c, &got))
	db.Exec(t, "VACUUM (FULL, FREEZE) tablerelay.buffers")

	// A copy of the files keeps every transaction id, as a base backup does.
	name := url[strings.LastIndex(url, "/")+1:]
	name, _, _ = strings.Cut(name, "?")
	admin := dbtest.Open(t, cluster.URL(t))
	admin.Exec(t, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1`, name)
	admin.Exec(t, `CREATE DATABASE backup TEMPLATE `+name)
	db = dbtest.Open(t, url)
	c.Buffer.DB = db.Engine
	db.Exec(t, insertSQL(1, 2, 2))
	require.NoError(t, step(t, c, &got))

	c.Buffer.DB = dbtest.Open(t, cluster.Server.URL("backup")).Engine
	for range 3 {
		seal(t, c)
	}
	require.ErrorIs(t, step(t, c, &got), queue.ErrRestored)
}

func TestPublicationForAllTables(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), dbtest.Postgres(t)
	db.Exec(t, `CREATE PUBLICATION everything FOR ALL TABLES`)
	topic := queue.Topic{DB: db.Engine, Name: "events"}
	err := topic.Create(ctx)
	require.ErrorIs(t, err, queue.ErrPublished)
	require.ErrorContains(t, err, topic.DDL())
	require.Zero(t, ownObjects(t, db))

	topic.AllowPublished = true
	require.NoError(t, topic.Create(ctx))
	downstream := dbtest.Postgres(t)
	downstream.Exec(t, topic.DDL())
	const columns = `SELECT table_name, column_name, data_type FROM information_schema.columns
		WHERE table_schema = 'tablerelay' ORDER BY 1, 2`
	require.Equal(t, db.Strings(t, columns), downstream.Strings(t, columns))
	require.Empty(t, db.Strings(t, `
		SELECT relname FROM pg_class c WHERE relnamespace = 'tablerelay'::regnamespace AND relkind = 'r' AND relreplident <> 'f'
		AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)`), "every table has a replica identity")
}

func TestThroughAPoolerWithStrictDefaults(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	dbtest.Open(t, url).Exec(t, `DO $$ BEGIN
		EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = serializable', current_database());
		EXECUTE format('ALTER DATABASE %I SET search_path = nowhere', current_database());
	END $$`)
	topic := created(t, dbtest.Open(t, pgtest.Bouncer(t, url)))
	sub := subscribed(t, topic, "s", queue.Settings{})
	enqueue(t, topic, "a", "b")
	var got inbox
	require.NoError(t, step(t, sub, got.handler()))
	require.Equal(t, []string{"a", "b"}, got.all())
	require.Zero(t, topicStatus(t, topic).Entries)
}

func TestProducerOfAnotherRole(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db := dbtest.Open(t, url)
	topic := created(t, db)
	sub := subscribed(t, topic, "s", queue.Settings{})
	producer := dbtest.Open(t, pgtest.Role(t, url))
	db.Exec(t, strings.ReplaceAll(`
		GRANT USAGE ON SCHEMA tablerelay TO app;
		GRANT INSERT ON tablerelay.queue_events_0, tablerelay.queue_events_1 TO app;
		GRANT USAGE ON tablerelay.queue_events_active, tablerelay.queue_events_ids TO app`,
		"app", producer.Strings(t, "SELECT current_user")[0]))

	topic.DB = producer.Engine
	enqueue(t, topic, "one")
	enqueue(t, topic, numbered(100)...)
	producer.Exec(t, `SELECT tablerelay.queue_events_enqueue('event', 'from SQL')`)
	var got []queue.Entry
	require.NoError(t, step(t, sub, queue.Packages(func(_ context.Context, p *queue.Package) error {
		got = append(got, p.Entries...)
		return nil
	})))
	require.Len(t, got, 102)
	require.Equal(t, "from SQL", string(got[101].Payload))
	require.WithinDuration(t, time.Now(), got[101].Enqueued, time.Hour)
}

func TestOrderIsThatOfEnqueuingNotOfTransactionIDs(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), dbtest.Postgres(t)
	topic := created(t, db)
	sub := subscribed(t, topic, "s", queue.Settings{PackageSize: 2})
	var got inbox

	late := open(t, db, `SELECT tablerelay.queue_events_enqueue('event', 'late')`)
	// A wide gap, and entries that are done, lie between the late entry and the next.
	db.Exec(t, `SELECT setval('tablerelay.queue_events_ids', 1e15::bigint)`)
	enqueue(t, topic, "early")
	require.NoError(t, step(t, sub, got.handler()))

	require.NoError(t, engine.Transact(ctx, db.Engine, engine.Write, func(tx engine.Tx) error {
		_, err := tx.Exec(ctx, "SELECT pg_current_xact_id()")
		require.NoError(t, err)
		enqueue(t, topic, "first")
		return topic.EnqueueTx(ctx, tx, queue.Entry{Payload: []byte("second")})
	}))
	require.NoError(t, late.Commit())
	require.NoError(t, step(t, sub, got.handler()))
	require.Equal(t, [][]string{{"early"}, {"late", "first"}, {"second"}}, got.packages)
}

func TestAnEntryThatFailsAtCommitIsSetAside(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	topic := created(t, db)
	sub := subscribed(t, topic, "s", queue.Settings{PackageSize: 1, MaxAttempts: 1})
	db.Exec(t, `CREATE TABLE sink (payload text UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
	enqueue(t, topic, "a", "a", "b")
	require.NoError(t, step(t, sub, queue.Packages(func(ctx context.Context, p *queue.Package) error {
		tx, err := p.Tx(ctx)
		if err == nil {
			_, err = tx.Exec(ctx, `INSERT INTO sink VALUES ($1)`, string(p.Entries[0].Payload))
		}
		return err
	})))
	require.Equal(t, []string{"a", "b"}, db.Strings(t, `SELECT payload FROM sink ORDER BY 1`))
	require.Equal(t, int64(1), topicStatus(t, topic).Subscribers[0].DeadLetters)
}

func TestLargeBatchesBesideEntriesThatAreDone(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	topic := created(t, db)
	sub := subscribed(t, topic, "s", queue.Settings{PackageSize: 3000})
	subscribed(t, topic, "keeps everything", queue.Settings{})
	large := numbered(queue.SpanSample + 1)
	late := open(t, db, `SELECT tablerelay.queue_events_enqueue('event', 'late')`)
	deliver := func(want ...string) {
		var got inbox
		require.NoError(t, step(t, sub, got.handler()))
		require.True(t, slices.Equal(want, got.all()), "got %d entries, want %d", len(got.all()), len(want))
	}
	enqueue(t, topic, "first")
	deliver("first")
	for range 2 { // near the front of the tables, and then far from it
		enqueue(t, topic, large...)
		deliver(large...)
	}
	enqueue(t, topic, large...)
	require.NoError(t, late.Commit())
	deliver(append([]string{"late"}, large...)...)
	deliver()
}

func TestADeadLetterThatIsDeliveredAgainAfterADump(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	topic := created(t, db)
	sub := subscribed(t, topic, "s", queue.Settings{PackageSize: 1, MaxAttempts: 1})
	subscribed(t, topic, "keeps everything", queue.Settings{})
	enqueue(t, topic, "bad", "good")
	got := inbox{hook: func(_ context.Context, p *queue.Package) error {
		if string(p.Entries[0].Payload) == "bad" {
			return errors.New("cannot store it")
		}
		return nil
	}}
	require.NoError(t, step(t, sub, got.handler()))

	sub.Topic.DB = restore(t, db, pgtest.URL(t)).Engine
	require.NoError(t, sub.Topic.Recover(t.Context()))
	require.NoError(t, step(t, sub, got.handler()))
	require.Equal(t, []string{"good", "good"}, got.all())
	require.Equal(t, int64(1), topicStatus(t, sub.Topic).Subscribers[1].DeadLetters)
}
