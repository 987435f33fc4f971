package monitor

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tablerelay/tablerelay/replication"
)

// mostWorkers guards the source against a slip of the finger.
const mostWorkers = 256

var errWorkers = fmt.Errorf("workers must be a number from 1 to %d", mostWorkers)

// ServeHTTP goes by the last element of the path alone, which is why any prefix will do.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	r = r.Clone(r.Context())
	_, last := path.Split(r.URL.Path)
	r.URL.Path, r.URL.RawPath = path.Clean("/"+last), ""
	m.handler.ServeHTTP(w, r)
}

func (m *Monitor) routes() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.Collector())

	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", m.servePage)
	mux.HandleFunc("GET /status.json", m.serveStatus)
	mux.HandleFunc("GET /health", m.serveHealth)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("POST /suspend", m.control(func(ctx context.Context, w *watch, r *http.Request) error {
		return w.target.Suspend(ctx, r.Form["table"]...)
	}))
	mux.Handle("POST /resume", m.control(func(ctx context.Context, w *watch, r *http.Request) error {
		return w.target.Resume(ctx, r.Form["table"]...)
	}))
	mux.Handle("POST /workers", m.control(func(ctx context.Context, w *watch, r *http.Request) error {
		workers, err := strconv.Atoi(r.Form.Get("workers"))
		if err != nil || workers < 1 || workers > mostWorkers {
			return errWorkers
		}
		return w.source.SetWorkers(ctx, workers)
	}))
	return http.NewCrossOriginProtection().Handler(mux)
}

func (m *Monitor) serveStatus(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(m.Snapshot()) // it fails only when the client has gone
}

func (m *Monitor) serveHealth(w http.ResponseWriter, _ *http.Request) {
	var worst Light
	var reasons strings.Builder
	for _, r := range m.read() {
		if worst = max(worst, r.Light); r.Light != Green {
			fmt.Fprintf(&reasons, "%s %s: %s\n", r.Light, r.Status.Target, strings.Join(strings.Fields(r.Reason), " "))
		}
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if worst == Red {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintf(w, "%s\n%s", worst, &reasons)
}

// control runs a command on one target, for a request that has the token.
func (m *Monitor) control(command func(context.Context, *watch, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if m.config.Token == "" {
			http.Error(w, "this dashboard has no token, and so is read-only", http.StatusForbidden)
			return
		}
		if !m.hasToken(r) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
			return
		}
		// A table that got lost in a malformed request would turn one table into all.
		if r.ContentLength != 0 && !strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
			http.Error(w, "the body must be application/x-www-form-urlencoded", http.StatusUnsupportedMediaType)
			return
		}
		if err := parseControl(r); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		id, _ := strconv.Atoi(r.Form.Get("target"))
		watch := m.find(id)
		if watch == nil {
			http.Error(w, "target must be the id of a target in status.json", http.StatusNotFound)
			return
		}

		ctx, cancel := context.WithTimeout(r.Context(), m.config.Timeout)
		defer cancel()
		switch err := command(ctx, watch, r); {
		case err == nil:
			m.sample(ctx, watch) // so that the next page shows the effect
			w.WriteHeader(http.StatusNoContent)
		case errors.Is(err, errWorkers):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, replication.ErrUnknownTable):
			http.Error(w, err.Error(), http.StatusNotFound)
		default:
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}
}

func parseControl(r *http.Request) error {
	if err := r.ParseForm(); err != nil {
		return err
	}
	for name := range r.Form {
		if name != "target" && name != "table" && name != "workers" {
			return fmt.Errorf("%q is no parameter; there are target, table and workers", name)
		}
	}
	return nil
}

// hasToken compares digests, so that the time taken does not tell even the token's length.
func (m *Monitor) hasToken(r *http.Request) bool {
	token, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	given, wanted := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(m.config.Token))
	return subtle.ConstantTimeCompare(given[:], wanted[:]) == 1 && bearer
}
