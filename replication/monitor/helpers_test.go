package monitor_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/replication/monitor"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	token = "open-sesame"
	// longEnough bounds a wait that fails only if something hangs.
	longEnough = 2 * time.Minute
	often      = 20 * time.Millisecond
)

// shop fills a source with two small tables, and returns a Replicator of it.
func shop(t *testing.T, source, target *dbtest.DB) *replication.Replicator {
	source.Exec(t, `CREATE TABLE orders (id integer PRIMARY KEY); INSERT INTO orders VALUES (1), (2);
		CREATE TABLE "order*" (id integer PRIMARY KEY)`)
	r, err := replication.New(source.Engine, target.Engine, replication.Config{Label: "report", Limits: replication.Limits{Workers: 3}})
	require.NoError(t, err)
	return r
}

// replicate runs a Replicator until stop is called or the test ends.
func replicate(t *testing.T, r *replication.Replicator) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert.ErrorIs(t, r.Replicate(ctx), context.Canceled)
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

func watch(t *testing.T, config monitor.Config, replicators ...*replication.Replicator) *monitor.Monitor {
	m, err := monitor.New(config, replicators...)
	require.NoError(t, err)
	t.Cleanup(m.Close)
	return m
}

// await returns the target with an ID once it passes a test.
func await(t *testing.T, m *monitor.Monitor, id int, test func(monitor.Target) bool) (found monitor.Target) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		snapshot := m.Snapshot()
		for _, found = range snapshot.Targets {
			if found.ID == id && test(found) {
				return
			}
		}
		c.Errorf("the last snapshot: %+v", snapshot)
	}, longEnough, often)
	return found
}

func is(light monitor.Light) func(monitor.Target) bool {
	return func(t monitor.Target) bool { return t.Current && t.Light == light }
}

// ask sends a request straight to a handler. Headers come as name, value.
func ask(h http.Handler, method, path string, headers ...string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	h.ServeHTTP(response, request)
	return response
}

func post(h http.Handler, path string, headers ...string) *httptest.ResponseRecorder {
	return ask(h, "POST", path, append([]string{"Authorization", "Bearer " + token}, headers...)...)
}
