package monitor_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/replication/monitor"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db"))
	check(err)
	defer db.Close()
	_, err = db.Exec(`CREATE TABLE orders (id INTEGER PRIMARY KEY); INSERT INTO orders VALUES (1), (2)`)
	check(err)
	r, err := replication.New(sqlite.New(db), new(enginetest.Recorder), replication.Config{})
	check(err)
	check(r.Load(context.Background()))

	m, err := monitor.New(monitor.Config{Token: os.Getenv("DASHBOARD_TOKEN")}, r)
	check(err)
	defer m.Close()
	mux := http.NewServeMux()
	mux.Handle("/replication/", m)

	for !m.Snapshot().Targets[0].Current { // the first sample is under way
		time.Sleep(10 * time.Millisecond)
	}
	orders := m.Snapshot().Targets[0].Tables[0]
	fmt.Println(orders.Table, orders.Light, orders.Reason, orders.RowsLoaded)

	health := httptest.NewRecorder()
	mux.ServeHTTP(health, httptest.NewRequest("GET", "/replication/health", nil))
	fmt.Print(health.Code, " ", health.Body)
	// Output:
	// orders green loaded 2
	// 200 green
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
