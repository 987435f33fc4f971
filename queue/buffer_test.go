package queue_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/queue"
)

func TestPositionsAreOrderedBySnapshot(t *testing.T) {
	for _, rising := range [][]string{
		{"", "0", "9", "10"},
		{"", "1:1:", "5:9:5,7,8", "5:9:5,8", "9:9:", "5:10:5,7,8,9"},
	} {
		for i, a := range rising {
			for j, b := range rising {
				assert.Equal(t, i < j, queue.Position{Snapshot: a, Serial: 2}.Before(queue.Position{Snapshot: b, Serial: 1}), "%q, %q", a, b)
			}
		}
	}
}

func ownObjects(t *testing.T, db *dbtest.DB) int64 {
	if db.Dialect == engine.SQLite {
		return db.Int(t, `SELECT count(*) FROM sqlite_master`)
	}
	return db.Int(t, `SELECT count(*) FROM pg_namespace WHERE nspname = 'tablerelay'`)
}

func TestCreateRacesAndDropLeavesNothing(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		a, b := queue.Buffer{DB: db.Engine, Name: "a"}, queue.Buffer{DB: db.Engine, Name: "b"}
		_, err := a.Status(t.Context())
		require.ErrorIs(t, err, queue.ErrNoBuffer)
		_, err = a.Consumer("c").Begin(t.Context())
		require.ErrorIs(t, err, queue.ErrUnknownConsumer)
		require.ErrorIs(t, a.Consumer("c").Register(t.Context()), queue.ErrNoBuffer)

		var group errgroup.Group
		for _, buffer := range []queue.Buffer{a, b, a, b} {
			group.Go(func() error {
				return errors.Join(write(t, buffer, buffer.Create), buffer.Consumer("it's {now}").Register(t.Context()))
			})
		}
		require.NoError(t, group.Wait())
		seal(t, a.Consumer("it's {now}"))

		require.NoError(t, write(t, a, a.Drop))
		_, err = a.Consumer("it's {now}").Begin(t.Context())
		require.ErrorIs(t, err, queue.ErrUnknownConsumer)
		require.Len(t, bufferStatus(t, b).Consumers, 1)
		require.NoError(t, b.Consumer("it's {now}").Unregister(t.Context()))
		require.Empty(t, bufferStatus(t, b).Consumers)
		for range 2 {
			require.NoError(t, write(t, b, b.Drop))
		}
		require.NoError(t, b.Consumer("c").Unregister(t.Context()))
		require.Zero(t, ownObjects(t, db))

		bad := queue.Buffer{DB: db.Engine, Name: `A"; --`}
		require.ErrorContains(t, write(t, bad, bad.Create), "lower-case")
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		c := registered(t, captured(t, db), "c")
		db.Exec(t, `UPDATE `+db.Dialect.Own("buffers").SQL()+` SET format = 99`)
		_, err := c.Begin(t.Context())
		require.ErrorIs(t, err, engine.ErrNewerFormat)
	})
}

func TestPollAndLanes(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		b := captured(t, db)
		db.Exec(t, insertSQL(1, 1, 1))
		c := registered(t, b, "c")
		first, lanes, err := b.Poll(t.Context(), queue.Position{})
		require.NoError(t, err)
		require.Empty(t, lanes)

		db.Exec(t, insertSQL(900, 2, 400))
		require.True(t, reclaim(t, b).Flipped)
		second, _, err := b.Poll(t.Context(), first)
		require.NoError(t, err)
		db.Exec(t, insertSQL(7, 401, 402))
		for since, want := range map[queue.Position][]int{first: {7, 900}, second: {7}} {
			now, lanes, err := b.Poll(t.Context(), since)
			require.NoError(t, err)
			require.Equal(t, want, lanes)
			_, lanes, err = b.Poll(t.Context(), now)
			require.NoError(t, err)
			require.Empty(t, lanes)
		}

		batch := begin(t, c)
		db.Exec(t, insertSQL(7, 403, 403))
		var counts []int64
		err = batch.Query(t.Context(), func(row []engine.Value) error {
			counts = append(counts, row[0].Int())
			return nil
		}, `SELECT (`+batch.Entries(batch.Confirmed, "l.lane", "count(*)")+`)
			FROM (SELECT 1 AS lane UNION ALL SELECT 7 UNION ALL SELECT 900) l`)
		require.NoError(t, err)
		require.Equal(t, []int64{0, 2, 399}, counts)

		_, _, err = b.Poll(t.Context(), queue.Position{Snapshot: "999999999999", Token: "t"})
		require.ErrorIs(t, err, queue.ErrRestored)
	})
}

func TestEntriesAreKeptForTheSlowestConsumer(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		b := captured(t, db)
		fast, slow := registered(t, b, "fast"), registered(t, b, "slow")
		var fastGot, slowGot collector
		for round := range int64(3) {
			for n := range int64(2) {
				db.Exec(t, insertSQL(1, 2*round+n, 2*round+n))
				require.NoError(t, step(t, fast, &fastGot))
			}
			require.NotZero(t, bufferStatus(t, b).Bytes)
			require.NoError(t, slow.Register(t.Context()), "registering again moves nothing")
			require.NoError(t, step(t, slow, &slowGot))
			awaitEmpty(t, b, func() { reclaim(t, b) })
			db.Exec(t, "VACUUM")
		}
		require.Equal(t, upTo(0, 5), fastGot.got())
		require.Equal(t, upTo(0, 5), slowGot.got())
		require.Equal(t, int64(2), db.Int(t, `SELECT count(*) FROM `+db.Dialect.Own("buffer_tokens").SQL()))
		require.Zero(t, reclaim(t, b))
	})
}

func TestTokens(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		ctx, b := t.Context(), captured(t, db)
		c := registered(t, b, "c")
		first := seal(t, c)
		db.Exec(t, insertSQL(1, 1, 1))
		early := begin(t, c)
		second := seal(t, c)
		require.Greater(t, second.Serial, first.Serial)

		err := early.Check(ctx, second)
		require.True(t, engine.IsPassing(err), "a token newer than the batch is no sign of a restore: %v", err)
		require.NotErrorIs(t, err, queue.ErrRestored)

		require.NoError(t, c.Confirm(ctx, second, second))
		require.NoError(t, c.Confirm(ctx, first, first))
		batch := begin(t, c)
		require.Equal(t, second, batch.Confirmed)
		require.NoError(t, batch.Check(ctx, second))
		require.NoError(t, batch.Check(ctx, first), "its holder is merely behind")
		_, err = batch.Seal(ctx, first)
		require.ErrorIs(t, err, queue.ErrGone)

		for _, serial := range []int64{second.Serial, second.Serial + 9} {
			other := queue.Position{Snapshot: second.Snapshot, Serial: serial, Token: "from another history"}
			require.ErrorIs(t, begin(t, c).Check(ctx, other), queue.ErrRestored)
		}
		require.ErrorIs(t, c.Confirm(ctx, second, queue.Position{Serial: 99, Token: "lost"}), queue.ErrRestored)

		batch = begin(t, c)
		require.NoError(t, c.Unregister(ctx))
		_, err = batch.Seal(ctx, second)
		require.ErrorIs(t, err, queue.ErrUnknownConsumer)
	})
}

func TestBatchesSealSideBySide(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		c := registered(t, captured(t, db), "c")
		var group errgroup.Group
		for range 4 {
			group.Go(func() error {
				for range 10 {
					batch, err := c.Begin(t.Context())
					if err != nil {
						return err
					}
					sealed, err := batch.Seal(t.Context(), queue.Position{})
					if err != nil {
						return err
					}
					if err := c.Confirm(t.Context(), sealed, sealed); err != nil {
						return err
					}
				}
				return nil
			})
		}
		require.NoError(t, group.Wait())
		require.Equal(t, int64(40), begin(t, c).Confirmed.Serial)
	})
}

func TestCapGivesUpOnlyOnTheConsumerThatHoldsTheSpace(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		ctx, b := t.Context(), captured(t, db)
		healthy, stuck := registered(t, b, "healthy"), registered(t, b, "stuck")
		var healthyGot, stuckGot collector
		db.Exec(t, insertSQL(1, 1, 1))
		require.NoError(t, errors.Join(step(t, stuck, &stuckGot), step(t, healthy, &healthyGot)))
		db.Exec(t, insertSQL(1, 2, 2000))
		require.NoError(t, step(t, healthy, &healthyGot))
		db.Exec(t, insertSQL(1, 2001, 2001))

		lapsed, err := b.Cap(ctx, 10<<20)
		require.NoError(t, err)
		require.Empty(t, lapsed)

		reading := begin(t, stuck)
		for _, want := range [][]string{{"stuck"}, nil} {
			lapsed, err = b.Cap(ctx, 32<<10)
			require.NoError(t, err)
			require.Equal(t, want, lapsed)
		}
		require.NoError(t, step(t, healthy, &healthyGot))
		awaitEmpty(t, b, func() { reclaim(t, b) })
		require.Equal(t, upTo(1, 2001), healthyGot.got())

		_, err = reading.Seal(ctx, stuckGot.position)
		require.ErrorIs(t, err, queue.ErrGone, "the table was emptied under this reader")
		require.ErrorIs(t, step(t, stuck, &stuckGot), queue.ErrGone)
	})
}

func TestCapGivesUpOnAStalledConsumerWithASmallBacklog(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		b := captured(t, db)
		db.Exec(t, insertSQL(1, 1, 2000))
		registered(t, b, "stalled")
		db.Exec(t, insertSQL(1, 2001, 2001))
		require.True(t, reclaim(t, b).Flipped)
		for _, want := range [][]string{nil, {"stalled"}} {
			lapsed, err := b.Cap(t.Context(), 32<<10)
			require.NoError(t, err)
			require.Equal(t, want, lapsed)
			db.Exec(t, `UPDATE `+db.Dialect.Own("buffer_consumers").SQL()+` SET moved = 0`)
		}
	})
}

// Writers, consumers that come late, and reclaimers all overlap; each consumer must get all that follows its Register.
func TestOverlappingConsumers(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		const total = 150
		b := captured(t, db)
		var written atomic.Int64
		var group errgroup.Group
		group.Go(func() error {
			for written.Load() < total {
				if _, err := b.Reclaim(t.Context()); err != nil {
					return err
				}
				time.Sleep(glance)
			}
			return nil
		})
		consumers := map[int64]*collector{}
		for n := range int64(total) {
			if n%50 == 0 {
				consumers[n] = &collector{}
				start(t, queue.Processor{Queue: registered(t, b, fmt.Sprint(n)), Handler: consumers[n]})
			}
			db.Exec(t, insertSQL(int(n%5), n, n))
			written.Add(1)
		}
		require.NoError(t, group.Wait())
		awaitEmpty(t, b, func() {})
		for from, c := range consumers {
			require.Equal(t, upTo(from, total-1), c.got())
		}
	})
}

type sessions struct {
	made   *atomic.Int64
	handle queue.HandlerFunc
}

func (sessions) Handle(context.Context, *queue.Batch) error {
	return queue.Fatal(errors.New("no session"))
}

func (s sessions) Session() queue.Handler {
	s.made.Add(1)
	return s.handle
}

func TestRunRetriesUntilAFatalError(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		c := registered(t, captured(t, db), "c")
		var calls int
		var sealed queue.Position
		last := errors.New("the last straw")
		h := sessions{made: new(atomic.Int64), handle: func(ctx context.Context, batch *queue.Batch) (err error) {
			if calls++; calls < 3 {
				return errors.New("not yet")
			}
			sealed, err = batch.Seal(ctx, batch.Confirmed)
			batch.Done(sealed, sealed)
			return errors.Join(err, queue.Fatal(last))
		}}
		require.ErrorIs(t, queue.Processor{Queue: c, Handler: h, Logger: quiet()}.Run(t.Context()), last)
		require.Equal(t, 3, calls)
		require.Equal(t, int64(1), h.made.Load())
		require.Equal(t, sealed.Token, begin(t, c).Confirmed.Token, "Done counts even beside an error")

		require.ErrorContains(t, queue.Processor{Queue: c}.Run(t.Context()), "Handler")
		require.ErrorContains(t, queue.Processor{Handler: h}.Step(t.Context()), "Queue")
	})
}

func TestStandbyTakesOver(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		c := registered(t, captured(t, db), "c")
		var first, second collector
		stop := start(t, queue.Processor{Queue: c, Handler: &first})
		db.Exec(t, insertSQL(1, 1, 1))
		require.Eventually(t, func() bool { return len(first.got()) == 1 }, patience, glance)

		c.Buffer.DB = dbtest.Open(t, db.URL).Engine
		start(t, queue.Processor{Queue: c, Handler: &second})
		for n := range int64(4) {
			db.Exec(t, insertSQL(1, n+2, n+2))
			require.Eventually(t, func() bool { return len(first.got()) == int(n)+2 }, patience, glance)
		}
		stop()
		db.Exec(t, insertSQL(1, 6, 6))
		require.Eventually(t, func() bool { return len(second.got()) > 0 }, patience, glance)
		require.Equal(t, []int64{6}, second.got())
	})
}
