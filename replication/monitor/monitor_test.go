package monitor_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/replication/monitor"
)

func TestItFollowsAReplication(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		target := dbtest.New(t, source.Dialect)
		r := shop(t, source, target)
		stop := replicate(t, r)
		require.NoError(t, r.Wait(t.Context()))
		m := watch(t, monitor.Config{Token: token, Interval: often}, r)
		first := await(t, m, 1, is(monitor.Green))
		assert.Equal(t, 3, first.Workers)
		assert.Equal(t, "green\n", ask(m, "GET", "/health").Body.String())

		// The page names a table in this form, in which a * is no glob.
		require.Equal(t, 204, post(m, "/suspend?target=1&table="+url.QueryEscape(first.Tables[0].Table.SQL())).Code)
		tables := m.Snapshot().Targets[0].Tables
		assert.Equal(t, []replication.State{replication.Suspended, replication.Replicating}, []replication.State{tables[0].State, tables[1].State})

		require.Equal(t, 204, post(m, "/suspend?target=1&table=orders").Code)
		source.Exec(t, `INSERT INTO orders VALUES (3), (4), (5)`)
		behind := await(t, m, 1, func(t monitor.Target) bool { return t.Backlog == 3 && t.Latency > 0 })
		assert.Equal(t, monitor.Yellow, behind.Light)
		assert.Equal(t, 200, ask(m, "GET", "/health").Code)
		assert.Regexp(t, `tablerelay_table_backlog_changes\{id="1",name="default",.*orders",target="report"\} 3\n`, ask(m, "GET", "/metrics").Body.String())
		problems, err := testutil.CollectAndLint(m.Collector())
		require.NoError(t, err)
		assert.Empty(t, problems)

		require.Equal(t, 204, post(m, "/resume?target=1").Code)
		caughtUp := await(t, m, 1, func(t monitor.Target) bool { return t.Applied == 3 && t.Backlog == 0 })
		assert.Greater(t, caughtUp.Busy, behind.Busy)
		dbtest.RequireEqual(t, source, target, "orders")

		require.Equal(t, 204, post(m, "/workers?target=1&workers=7").Code)
		assert.Equal(t, 7, r.Workers())
		var decoded monitor.Snapshot
		require.NoError(t, json.Unmarshal(ask(m, "GET", "/status.json").Body.Bytes(), &decoded))
		assert.Equal(t, 7, decoded.Targets[0].Workers)
		assert.Equal(t, monitor.Verdict{Light: monitor.Green, Reason: "replicating"}, decoded.Targets[0].Tables[1].Verdict)

		stop()
		await(t, m, 1, is(monitor.Red))
		health := ask(m, "GET", "/health")
		assert.Equal(t, 503, health.Code)
		assert.Equal(t, "red\nred report: no process is loading or replicating\n", health.Body.String())
	})
}

func TestControlsAreGuarded(t *testing.T) {
	r := shop(t, dbtest.SQLite(t), dbtest.SQLite(t))
	require.NoError(t, r.Once(t.Context()))
	m, readOnly := watch(t, monitor.Config{Token: token}, r), watch(t, monitor.Config{}, r)

	for _, path := range []string{"/suspend?target=1", "/resume?target=1", "/workers?target=1&workers=9"} {
		assert.Equal(t, 401, ask(m, "POST", path).Code)
		assert.Equal(t, 401, post(m, path, "Authorization", "Bearer "+token+"x").Code)
		assert.Equal(t, 403, post(m, path, "Origin", "https://other.example").Code)
		assert.Equal(t, 403, post(m, path, "Sec-Fetch-Site", "same-site").Code)
		assert.Equal(t, 405, ask(m, "GET", path, "Authorization", "Bearer "+token).Code)
		assert.Equal(t, 403, post(readOnly, path, "Authorization", "Bearer ").Code)
	}
	for path, want := range map[string]int{
		"/suspend": 404, "/suspend?target=2": 404, "/suspend?target=1&table=oders": 404, "/suspend?target=1&table=": 404,
		"/suspend?target=1&tables=orders": 400, "/suspend?target=1&table=%zz": 400,
		"/workers?target=1&workers=0": 400, "/workers?target=1&workers=many": 400, "/workers?target=1&workers=1000": 400,
	} {
		assert.Equal(t, want, post(m, path).Code, path)
	}
	request, response := httptest.NewRequest("POST", "/suspend?target=1", strings.NewReader(`{"table":"orders"}`)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+token)
	m.ServeHTTP(response, request)
	assert.Equal(t, 415, response.Code)

	status, err := r.Status(t.Context())
	require.NoError(t, err)
	for _, table := range status[0].Tables {
		assert.Equal(t, replication.Replicating, table.State)
	}
	assert.Equal(t, 3, r.Workers())
	assert.NotContains(t, ask(m, "GET", "/").Body.String(), token)
	assert.NotContains(t, ask(readOnly, "GET", "/").Body.String(), "<button")
}

func TestItMountsUnderAnyPrefix(t *testing.T) {
	m := watch(t, monitor.Config{}, shop(t, dbtest.SQLite(t), dbtest.SQLite(t)))
	mux := http.NewServeMux()
	mux.Handle("/plain/", m)
	mux.Handle("/health/metrics/", m)
	mux.Handle("/stripped/", http.StripPrefix("/stripped", m))
	mux.Handle("/bare/", http.StripPrefix("/bare/", m))
	for _, prefix := range []string{"/plain/", "/health/metrics/", "/stripped/", "/bare/"} {
		for path, want := range map[string]string{"": "<h1>", "status.json": `{"light"`, "health": "yellow\n", "metrics": "tablerelay_up", "typo": "404"} {
			assert.Contains(t, ask(mux, "GET", prefix+path).Body.String(), want, prefix+path)
		}
	}
}

func TestViewersCostNoSample(t *testing.T) {
	sink := new(enginetest.Recorder)
	r, err := replication.New(dbtest.SQLite(t).Engine, sink, replication.Config{})
	require.NoError(t, err)
	m := watch(t, monitor.Config{Interval: time.Hour}, r)
	await(t, m, 1, is(monitor.Yellow))
	reads := len(sink.Calls(enginetest.OpCheckpoints))
	require.Positive(t, reads)
	for _, path := range []string{"/", "/status.json", "/health", "/metrics"} {
		require.Equal(t, 200, ask(m, "GET", path).Code)
	}
	assert.Len(t, sink.Calls(enginetest.OpCheckpoints), reads)

	global, err := prometheus.DefaultGatherer.Gather()
	require.NoError(t, err)
	for _, family := range global {
		assert.NotContains(t, family.GetName(), "tablerelay")
	}
}

func TestAHungTargetHoldsUpNothing(t *testing.T) {
	var waiting atomic.Int32
	hung := &enginetest.Recorder{Before: func(ctx context.Context, _ enginetest.Call) error {
		waiting.Add(1)
		defer waiting.Add(-1)
		<-ctx.Done()
		return ctx.Err()
	}}
	r, err := replication.New(dbtest.SQLite(t).Engine, hung, replication.Config{Label: "twin"})
	require.NoError(t, err)
	m := watch(t, monitor.Config{Interval: often, Timeout: time.Hour}, r)

	_, err = r.Join(new(enginetest.Recorder), replication.Config{Label: "twin"})
	require.NoError(t, err)
	first := await(t, m, 2, is(monitor.Yellow))
	await(t, m, 2, func(t monitor.Target) bool { return t.SampledAt.After(first.SampledAt) && waiting.Load() > 0 })
	assert.EqualValues(t, 1, waiting.Load(), "samples do not pile up")
	assert.Contains(t, ask(m, "GET", "/").Body.String(), "no answer yet")
	assert.Regexp(t, `tablerelay_up\{id="1".*\} 0\ntablerelay_up\{id="2".*\} 1\n`, ask(m, "GET", "/metrics").Body.String())
	m.Close()
	assert.Zero(t, waiting.Load(), "Close leaves nothing running")

	m = watch(t, monitor.Config{Interval: often, Timeout: often}, r)
	timedOut := await(t, m, 1, func(t monitor.Target) bool { return t.Light == monitor.Red })
	assert.Contains(t, timedOut.Reason, "no answer within 20ms")
	r.Leave(r.Targets()[0])
	require.Eventually(t, func() bool { return len(m.Snapshot().Targets) == 1 }, longEnough, often)
}

func TestAnOutageKeepsTheTablesAndIsRemembered(t *testing.T) {
	var down atomic.Bool
	source := dbtest.SQLite(t)
	source.Exec(t, `CREATE TABLE orders (id integer PRIMARY KEY)`)
	r, err := replication.New(source.Engine, &enginetest.Recorder{Before: func(context.Context, enginetest.Call) error {
		if down.Load() {
			return errors.New("<b>down</b>")
		}
		return nil
	}}, replication.Config{})
	require.NoError(t, err)
	require.NoError(t, r.Load(t.Context()))
	m := watch(t, monitor.Config{Interval: often}, r)
	await(t, m, 1, is(monitor.Green))

	down.Store(true)
	assert.Len(t, await(t, m, 1, func(t monitor.Target) bool { return t.Light == monitor.Red }).Tables, 1)
	assert.NotContains(t, ask(m, "GET", "/metrics").Body.String(), "tablerelay_backlog_changes")
	down.Store(false)
	assert.Len(t, await(t, m, 1, is(monitor.Green)).Faults, 1)
	assert.Contains(t, ask(m, "GET", "/").Body.String(), "&lt;b&gt;down&lt;/b&gt;")
}

func TestNewRefusesNonsense(t *testing.T) {
	_, err := monitor.New(monitor.Config{})
	assert.ErrorContains(t, err, "at least one Replicator")
	r := shop(t, dbtest.SQLite(t), dbtest.SQLite(t))
	_, err = monitor.New(monitor.Config{Interval: -1}, r)
	assert.ErrorContains(t, err, "negative")
	_, err = monitor.New(monitor.Config{YellowAfter: time.Hour}, r)
	assert.ErrorContains(t, err, "RedAfter")
}
