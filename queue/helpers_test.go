package queue_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/queue"
)

const (
	patience = 60 * time.Second
	glance   = 5 * time.Millisecond
)

func TestMain(m *testing.M) {
	if url := os.Getenv(victimVariable); url != "" {
		fmt.Fprintln(os.Stderr, victim(url))
		os.Exit(1)
	}
	pgtest.Main(m)
}

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

// each runs a test on both engines, beside other tests.
func each(t *testing.T, test func(t *testing.T, db *dbtest.DB)) {
	t.Parallel()
	dbtest.Each(t, test)
}

// captured makes a buffer that an application fills through a trigger, by inserting into the table app.
func captured(t *testing.T, db *dbtest.DB) queue.Buffer {
	t.Helper()
	b := queue.Buffer{DB: db.Engine, Name: "log", Columns: []string{"n bigint NOT NULL", `"a note" text`}, FlipEvery: time.Nanosecond}
	require.NoError(t, write(t, b, b.Create))
	appendRow := b.Append(`lane, n, "a note"`, "VALUES (NEW.lane, NEW.n, NEW.note)")
	db.Exec(t, `CREATE TABLE app (lane integer, n bigint PRIMARY KEY, note text)`)
	if db.Dialect == engine.SQLite {
		db.Exec(t, `CREATE TRIGGER capture AFTER INSERT ON app BEGIN `+appendRow+` END`)
		return b
	}
	db.Exec(t, `CREATE FUNCTION capture() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN `+appendRow+`
		ASSERT FOUND; RETURN NULL; END $$;
		CREATE TRIGGER capture AFTER INSERT ON app FOR EACH ROW EXECUTE FUNCTION capture()`)
	return b
}

func write(t *testing.T, b queue.Buffer, work func(context.Context, engine.Tx) error) error {
	return engine.Transact(t.Context(), b.DB, engine.Write, func(tx engine.Tx) error { return work(t.Context(), tx) })
}

func insertSQL(lane int, from, to int64) string {
	return fmt.Sprintf(`WITH RECURSIVE s(n) AS (SELECT %d UNION ALL SELECT n + 1 FROM s WHERE n < %d)
		INSERT INTO app (lane, n) SELECT %d, n FROM s`, from, to, lane)
}

// open runs a statement in a transaction of the application, and leaves that open.
func open(t *testing.T, db *dbtest.DB, statement string) *sql.Tx {
	t.Helper()
	tx, err := db.SQL.Begin()
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	_, err = tx.Exec(statement)
	require.NoError(t, err)
	return tx
}

func registered(t *testing.T, b queue.Buffer, name string) queue.Consumer {
	t.Helper()
	c := b.Consumer(name)
	require.NoError(t, c.Register(t.Context()))
	return c
}

func begin(t *testing.T, c queue.Consumer) *queue.Batch {
	t.Helper()
	batch, err := c.Begin(t.Context())
	require.NoError(t, err)
	t.Cleanup(batch.Close)
	return batch
}

func seal(t *testing.T, c queue.Consumer) queue.Position {
	t.Helper()
	position, err := begin(t, c).Seal(t.Context(), queue.Position{})
	require.NoError(t, err)
	return position
}

func reclaim(t *testing.T, b queue.Buffer) queue.Reclaimed {
	t.Helper()
	done, err := b.Reclaim(t.Context())
	require.NoError(t, err)
	return done
}

func bufferStatus(t *testing.T, b queue.Buffer) queue.BufferStatus {
	t.Helper()
	status, err := b.Status(t.Context())
	require.NoError(t, err)
	return status
}

func awaitEmpty(t *testing.T, b queue.Buffer, nudge func()) {
	t.Helper()
	for deadline := time.Now().Add(patience); bufferStatus(t, b).Bytes != [2]int64{}; time.Sleep(glance) {
		require.True(t, time.Now().Before(deadline), "the buffer was never emptied")
		nudge()
	}
}

// collector is a handler that keeps its own position, as a replication's does.
type collector struct {
	mu       sync.Mutex
	position queue.Position
	numbers  []int64
}

func (c *collector) Handle(ctx context.Context, batch *queue.Batch) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	since := c.position
	if since.IsZero() {
		since = batch.Confirmed
	}
	if err := batch.Check(ctx, since); err != nil {
		return err
	}
	lanes, err := batch.Lanes(ctx, since)
	if err != nil || len(lanes) == 0 && !since.Before(batch.Confirmed) {
		return err
	}
	var found []int64
	for _, lane := range lanes {
		err := batch.Query(ctx, func(row []engine.Value) error {
			found = append(found, row[0].Int())
			return nil
		}, batch.Entries(since, fmt.Sprint(lane), "n"))
		if err != nil {
			return err
		}
	}
	sealed, err := batch.Seal(ctx, since)
	if err != nil {
		return err
	}
	c.position, c.numbers = sealed, append(c.numbers, found...)
	batch.Done(sealed, sealed)
	return nil
}

func (c *collector) got() []int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(slices.Values(c.numbers))
}

func step(t *testing.T, q queue.Queue, h queue.Handler) error {
	return queue.Processor{Queue: q, Handler: h}.Step(t.Context())
}

// start runs a processor until the returned function is called, or the test ends.
func start(t *testing.T, p queue.Processor) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	if p.Logger == nil {
		p.Logger = quiet()
	}
	go func() { ended <- p.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("Run returned %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func upTo(from, to int64) (numbers []int64) {
	for n := from; n <= to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}
