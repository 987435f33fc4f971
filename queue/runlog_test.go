package queue_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/queue"
)

func TestRunLogSumsAtAnyGranularity(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		ctx := t.Context()
		sub := subscribed(t, created(t, db), "s", queue.Settings{})
		origin := time.Now().Add(-3 * time.Hour).Truncate(time.Hour)
		at := func(seconds float64) time.Time { return origin.Add(time.Duration(seconds * float64(time.Second))) }
		loads := func(to float64, every time.Duration) (loads []float64, summaries []queue.Summary) {
			summaries, err := sub.Log(ctx, origin, at(to), every)
			require.NoError(t, err)
			for _, s := range summaries {
				loads = append(loads, s.Load)
			}
			return loads, summaries
		}
		slow := queue.Totals{Runs: 1, Packages: 2, Entries: 1000, Calls: 2, Handling: 8 * time.Second}
		require.NoError(t, sub.AddToLog(ctx, slow, at(0.5), at(9.5), nil))
		require.NoError(t, sub.AddToLog(ctx, queue.Totals{Runs: 1, Packages: 1, Entries: 1, Calls: 1}, at(70), at(70.875), nil))

		got, _ := loads(3, time.Second)
		require.Equal(t, []float64{0.5, 1, 1}, got)
		got, summaries := loads(120, 10*time.Second)
		require.Equal(t, []float64{0.9, 0.0875}, got)
		require.Contains(t, summaries[0].Advice, "load is 90%, and the handler takes the most time")
		require.Empty(t, summaries[1].Advice)
		_, summaries = loads(120, time.Second)
		require.Contains(t, summaries[len(summaries)-1].Advice, "longer delay")
		_, whole := loads(120, 0)
		require.Equal(t, int64(1001), whole[0].Entries)

		rows := func() int64 { return db.Int(t, `SELECT count(*) FROM `+db.Dialect.Own("queue_events_runs").SQL()) }
		require.NoError(t, sub.AddToLog(ctx, slow, at(7200), at(7200.5), nil))
		require.Equal(t, int64(3), rows(), "old seconds become minutes")
		_, folded := loads(120, 0)
		require.Equal(t, whole, folded)
		got, _ = loads(120, time.Second)
		require.InDeltaSlice(t, []float64{9.0 / 60, 0.875 / 60}, got, 1e-9)

		later := origin.AddDate(0, 0, 40)
		require.NoError(t, sub.AddToLog(ctx, slow, later, later, nil))
		require.Equal(t, int64(1), rows())
	})
}

func TestFailuresAreBoundedAndCountedByDay(t *testing.T) {
	t.Parallel()
	topic := created(t, dbtest.Postgres(t))
	sub := subscribed(t, topic, "s", queue.Settings{})
	year, month, day := time.Now().Date()
	fail := func(daysAgo, n int) {
		when := time.Date(year, month, day-daysAgo, 0, 0, 0, n*1000, time.Local)
		require.NoError(t, sub.AddToLog(t.Context(), queue.Totals{Runs: 1, Failed: 1}, when, when, errors.New(fmt.Sprint(n))))
	}
	fail(2, 0)
	fail(1, 0)
	require.Len(t, topicStatus(t, topic).Subscribers[0].Failures, 1)
	for n := range 205 {
		fail(0, n)
	}
	status := topicStatus(t, topic).Subscribers[0]
	require.Equal(t, []int64{205, 1}, []int64{status.FailedToday, status.FailedYesterday})
	require.Len(t, status.Failures, 200)
	require.Equal(t, "204", status.Failures[0].Error)
}
