package replication_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/internal/relaytest"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/trigger"
)

var (
	bounded       = relaytest.Bounded
	newReplicator = relaytest.NewReplicator
	between       = relaytest.Between
	series        = relaytest.Series
	statusOf      = relaytest.StatusOf
	ownObjects    = relaytest.OwnObjects
	onCall        = relaytest.OnCall
	withParameter = relaytest.WithParameter
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// replicate runs Replicate until stop is called or the test ends. It must then have ended for no other reason.
func replicate(t *testing.T, r *replication.Replicator) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	result := make(chan error, 1)
	go func() { result <- r.Replicate(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			assert.ErrorIs(t, err, context.Canceled)
		}
	})
	t.Cleanup(stop)
	return stop
}

// makeOrders makes a table whose rows are wide enough for a few hundred to span several pages.
func makeOrders(t *testing.T, db *dbtest.DB, rows int) {
	t.Helper()
	db.Exec(t, `CREATE TABLE orders (id integer PRIMARY KEY, region text NOT NULL, amount integer, note text)`)
	db.Exec(t, fmt.Sprintf(`INSERT INTO orders SELECT n, CASE n %% 2 WHEN 0 THEN 'eu' ELSE 'us' END, n * 10, '%0200d' FROM %s`, 0, series(rows)))
}

// logTables names the two buffers of a source's log.
func logTables(source *dbtest.DB) [2]engine.Name {
	return trigger.Capture{Source: source.Engine}.Log("").Buffer.Tables()
}
