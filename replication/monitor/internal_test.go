package monitor

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/replication"
)

func TestVerdicts(t *testing.T) {
	type table = replication.TableStatus
	late := func(d time.Duration) table { return table{State: replication.Replicating, Backlog: 1, Latency: d} }
	hourly, now := replication.Every(time.Hour), time.Now()
	for _, c := range []struct {
		table  table
		adjust func(*judge)
		want   Verdict
	}{
		{late(9 * time.Second), nil, Verdict{Green, "following the source"}},
		{late(10 * time.Second), nil, Verdict{Yellow, "t: 10.0 s behind"}},
		{late(5 * time.Minute), nil, Verdict{Red, "t: 5.0 min behind"}},
		{late(59 * time.Minute), func(j *judge) { j.schedule = hourly }, Verdict{Green, "following the source"}},
		{late(61 * time.Minute), func(j *judge) { j.schedule = hourly }, Verdict{Yellow, "t: 1.0 min behind"}},
		{table{State: replication.Loading, Latency: time.Hour}, nil, Verdict{Yellow, "t: loading"}},
		{table{State: replication.Suspended, Latency: time.Hour}, nil, Verdict{Yellow, "t: suspended; its changes are kept"}},
		{table{State: replication.Failed, LastError: "no room"}, nil, Verdict{Red, "t: failed: no room"}},
		{table{State: replication.Stopped}, func(j *judge) { j.status.Running = false }, Verdict{Green, "finished; the copy is yours"}},
		{late(0), func(j *judge) { j.status.Running = false }, Verdict{Red, "no process is loading or replicating"}},
		{late(0), func(j *judge) { j.askedAt = now.Add(-6 * time.Second) }, Verdict{Yellow, "no answer for 6.0 s"}},
		{late(0), func(j *judge) { j.status.LastError, j.status.LastErrorAt = "cut", now }, Verdict{Yellow, "recent error: cut"}},
		{late(0), func(j *judge) { j.status.LastError, j.status.LastErrorAt = "cut", now.Add(-time.Hour) }, Verdict{Green, "following the source"}},
	} {
		c.table.Table.Name = "t"
		j := judge{config: Config{YellowAfter: 10 * time.Second, RedAfter: 5 * time.Minute}, now: now}
		j.add(now, replication.Status{Running: true, Tables: []table{c.table}}, nil)
		if c.adjust != nil {
			c.adjust(&j)
		}
		assert.Equal(t, c.want, j.target())
	}
}

func TestRates(t *testing.T) {
	var s seen
	start := time.Now()
	add := func(second int, loaded, applied int64, busy time.Duration) {
		s.add(start.Add(time.Duration(second)*time.Second),
			replication.Status{Applied: applied, Busy: busy, Tables: []replication.TableStatus{{RowsLoaded: loaded}}}, nil)
	}
	add(0, 500, 1000, time.Hour) // what was done before the first sample is no throughput
	add(2, 700, 1000, time.Hour)
	add(4, 0, 1000, time.Hour) // a reload
	add(6, 0, 1100, time.Hour+3*time.Second)

	var loads []float64
	for _, p := range s.points {
		loads = append(loads, p.load)
	}
	assert.Equal(t, []float64{0, 0, 0.5, 1}, loads)
	rows, load := recent(s.points)
	assert.InDelta(t, 50, rows, 1e-9)
	assert.InDelta(t, 0.5, load, 1e-9)

	for i := range 2 * keptPoints {
		add(7+i, 0, 0, 0)
	}
	assert.Len(t, s.points, keptPoints)
}

func TestChunkMap(t *testing.T) {
	assert.Equal(t, chunkMap{Cells: 3, Done: "M0 0h.8v1h-.8zM2 0h.8v1h-.8z", Waiting: "M1 0h.8v1h-.8z"},
		chunkMapOf(replication.TableStatus{TotalChunks: 3, Finished: []int{0, 2}}))
	many := chunkMapOf(replication.TableStatus{TotalChunks: 2 * mostCells, Finished: []int{0, 1, 5}})
	assert.Equal(t, []string{"M0 0h.8v1h-.8z", "M2 0h.8v1h-.8z"}, []string{many.Done, many.Partly})
}

func TestThePageStaysSmallWithManyTablesAndTargets(t *testing.T) {
	status := replication.Status{Running: true}
	for i := range 1000 {
		status.Tables = append(status.Tables, replication.TableStatus{
			Table: engine.Name{Name: fmt.Sprintf("table%03d", i)}, State: replication.Loading, TotalChunks: 5000,
			Workers: map[string]int{"<host>": 7},
		})
	}
	status.Tables[999].State = replication.Failed
	readings := make([]reading, 200)
	for i := range readings {
		readings[i].ID, readings[i].Status = i+1, status
		readings[i].Status.Target, readings[i].judge.status = fmt.Sprintf("branch%03d", i), status
	}
	readings[150].Light = Red
	render := func(query string) string {
		values, err := url.ParseQuery(query)
		require.NoError(t, err)
		var html strings.Builder
		require.NoError(t, pageTemplate.Execute(&html, (&Monitor{config: Config{Token: "x"}}).pageOf(readings, values)))
		return html.String()
	}

	first := render("")
	assert.Less(t, len(first), 150_000)
	for _, want := range []string{"branch150", "table999", "1–50 of 1000", "1–10 of 200", "&lt;host&gt; <b>7</b>", `href="?tables-page=2"`} {
		assert.Contains(t, first, want)
	}
	assert.NotContains(t, first, "table500")
	assert.Contains(t, render("tables=TABLE50"), "table500")
	assert.Contains(t, render("tables=nothing"), "No tables match")
	assert.Contains(t, render("tables-page=99&targets-page=-1"), "951–1000 of 1000")
	assert.Contains(t, render("target=77"), "<h2>branch076</h2>")
}
