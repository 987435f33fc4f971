package replication_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

func TestARateLeavesOutTheWaitForATurn(t *testing.T) {
	t.Parallel()
	source := dbtest.SQLite(t)
	source.Exec(t, `CREATE TABLE a (id INTEGER PRIMARY KEY); CREATE TABLE b (id INTEGER PRIMARY KEY);
		INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)`)
	// With one worker, the later table's chunk cannot begin before the earlier one's has been reported.
	var ends []time.Time
	var lastRate float64
	r := between(t, source, dbtest.SQLite(t), replication.Config{
		Limits: replication.Limits{Workers: 1},
		Progress: func(p replication.Progress) {
			if p.State == replication.Loading && p.Chunks == 1 {
				ends, lastRate = append(ends, time.Now()), p.RowsPerSecond
			}
		},
	})
	require.NoError(t, r.Load(bounded(t)))
	require.Len(t, ends, 2)
	assert.GreaterOrEqual(t, lastRate, 1/ends[1].Sub(ends[0]).Seconds())
}
