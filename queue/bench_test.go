package queue_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/queue"
)

// BenchmarkDrain times the delivery of 500,000 entries of 100 bytes in packages of 500, with durable commits.
func BenchmarkDrain(b *testing.B) {
	durable := func(b *testing.B) string {
		return pgtest.Start(b, "fsync=on", "full_page_writes=on", "shared_buffers=512MB", "max_wal_size=16GB").URL(b)
	}
	b.Run("postgres", func(b *testing.B) { drain(b, dbtest.Open(b, durable(b))) })
	b.Run("postgres_skip_locked", func(b *testing.B) { skipLocked(b, pgtest.Pool(b, durable(b))) })
	b.Run("sqlite", func(b *testing.B) { drain(b, dbtest.SQLite(b)) })
}

func drain(b *testing.B, db *dbtest.DB) {
	const total, perTransaction = 500_000, 1000
	ctx, topic := b.Context(), queue.Topic{DB: db.Engine, Name: "events"}
	require.NoError(b, topic.Create(ctx))
	sub, err := topic.Subscribe(ctx, "s", queue.Settings{})
	require.NoError(b, err)
	some := slices.Repeat([]queue.Entry{{Payload: make([]byte, 100)}}, perTransaction)
	var enqueuing time.Duration
	for b.Loop() {
		b.StopTimer()
		started := time.Now()
		for range total / perTransaction {
			require.NoError(b, topic.Enqueue(ctx, some...))
		}
		enqueuing += time.Since(started)
		b.StartTimer()

		var got int
		require.NoError(b, queue.Processor{Queue: sub, Handler: queue.Packages(func(_ context.Context, p *queue.Package) error {
			got += len(p.Entries)
			return nil
		})}.Step(ctx))
		require.Equal(b, total, got)
	}
	log, err := sub.Log(ctx, time.Now().Add(-time.Hour), time.Now(), 0)
	require.NoError(b, err)
	b.ReportMetric(enqueuing.Seconds()/float64(b.N), "enqueuing-s/op")
	b.ReportMetric(log[0].Reading.Seconds()/float64(b.N), "reading-s/op")
	b.ReportMetric(log[0].Emptying.Seconds()/float64(b.N), "emptying-s/op")
}

// skipLocked is the usual queue in a table, for comparison.
func skipLocked(b *testing.B, pool *pgxpool.Pool) {
	ctx := b.Context()
	for b.Loop() {
		b.StopTimer()
		_, err := pool.Exec(ctx, `
			DROP TABLE IF EXISTS jobs;
			CREATE TABLE jobs (id bigserial PRIMARY KEY, payload bytea);
			INSERT INTO jobs (payload) SELECT repeat('x', 100)::bytea FROM generate_series(1, 500000);
			ANALYZE jobs`)
		require.NoError(b, err)
		b.StartTimer()
		for range 1000 {
			rows, err := pool.Query(ctx, `
				DELETE FROM jobs WHERE id = ANY (ARRAY(SELECT id FROM jobs ORDER BY id LIMIT 500 FOR UPDATE SKIP LOCKED))
				RETURNING id, payload`)
			require.NoError(b, err)
			rows.Close()
			require.NoError(b, rows.Err())
			require.Equal(b, int64(500), rows.CommandTag().RowsAffected())
		}
	}
}
