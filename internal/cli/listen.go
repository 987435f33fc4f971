package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/tablerelay/tablerelay/internal/config"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/replication/monitor"
)

// tokenVariable holds the dashboard's token. A flag would show it in the list of processes.
const tokenVariable = "TABLERELAY_TOKEN"

// serveDashboard serves the dashboard until stop is called.
func (a *app) serveDashboard(ctx context.Context, dashboard config.Dashboard, all relays) (stop func(), err error) {
	host := dashboard.Address.Host
	address := net.JoinHostPort(cmp.Or(host, "127.0.0.1"), dashboard.Address.Port)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}

	token, given := os.LookupEnv(tokenVariable)
	if token = strings.TrimSpace(token); !given {
		token = rand.Text()
	}
	var replicators []*replication.Replicator
	for _, r := range all {
		replicators = append(replicators, r.Replicator)
	}
	m, err := monitor.New(dashboard.Config(token), replicators...)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}

	server := &http.Server{
		Handler: m, ReadTimeout: 10 * time.Second, WriteTimeout: 2 * time.Minute, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(a.logger().Handler(), slog.LevelWarn),
	}
	if listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		server.Handler = localOnly(m, host)
	} else {
		a.say("warning: anyone who can reach %s can read the dashboard, and its token travels unencrypted", address)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			a.logger().Error("the dashboard has stopped", "error", err)
		}
	})

	switch page := "http://" + listener.Addr().String() + "/"; {
	case !given:
		a.say("dashboard: %s#token=%s", page, token)
	case token == "":
		a.say("dashboard: %s (read-only)", page)
	default:
		a.say("dashboard: %s (the controls take the token in %s)", page, tokenVariable)
	}
	return func() {
		_ = server.Close() // its only error is the listener's, which is of no more use
		serving.Wait()
		m.Close()
	}, nil
}

// localOnly refuses requests that are addressed to another host than loopback or the given one. A web page could
// otherwise read the dashboard, by pointing a name of its own at 127.0.0.1.
func localOnly(next http.Handler, given string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if !net.ParseIP(host).IsLoopback() && !strings.EqualFold(host, "localhost") && (given == "" || !strings.EqualFold(host, given)) {
			http.Error(w, "this dashboard listens on loopback, and answers only to localhost", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}
