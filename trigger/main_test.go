package trigger_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/trigger"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// watcher follows one table as a replicator would.
type watcher struct {
	t     *testing.T
	db    *dbtest.DB
	log   *trigger.Log
	key   engine.Key // nil for the table's own
	table trigger.Captured
	since queue.Position
}

// seen is what one batch holds.
type seen struct {
	trigger.Change
	trigger.Drift
	keys, removed []string // sorted and distinct; the values of a key are joined by "|"
}

func describe(t *testing.T, db *dbtest.DB, name string) *engine.Table {
	t.Helper()
	table, err := db.Engine.Describe(t.Context(), name)
	require.NoError(t, err)
	return table
}

func watch(t *testing.T, db *dbtest.DB, consumer, name string, key ...string) *watcher {
	t.Helper()
	log, err := trigger.Capture{Source: db.Engine}.Install(t.Context(), consumer)
	require.NoError(t, err)
	w := &watcher{t: t, db: db, log: log, key: key}
	w.table.Name = describe(t, db, name).Name
	w.table = w.add()
	batch, err := log.Begin(t.Context())
	require.NoError(t, err)
	defer batch.Close()
	w.since = batch.Position
	return w
}

func (w *watcher) describe() *engine.Table {
	w.t.Helper()
	table := describe(w.t, w.db, w.table.Name.SQL())
	if w.key != nil {
		table.Key = w.key
	}
	return table
}

func (w *watcher) add() trigger.Captured {
	w.t.Helper()
	captured, err := w.log.Add(w.t.Context(), w.describe())
	require.NoError(w.t, err)
	return captured[0]
}

// after runs SQL as the application, and reads the next batch.
func (w *watcher) after(sql string) seen {
	w.t.Helper()
	w.db.Exec(w.t, sql)
	return w.next()
}

func (w *watcher) next() (s seen) {
	t, ctx := w.t, w.t.Context()
	t.Helper()
	batch, err := w.log.Begin(ctx)
	require.NoError(t, err)
	defer batch.Close()

	lanes := []int{w.table.Lane}
	now, err := trigger.Inspect(ctx, batch.Tx, lanes)
	require.NoError(t, err)
	s.Drift = now[0].Print.Since(w.table.Print)
	require.Equal(t, s.Rows, s.Reason != "")
	stored, err := json.Marshal(now[0])
	require.NoError(t, err)
	w.table = trigger.Captured{}
	require.NoError(t, json.Unmarshal(stored, &w.table))
	require.True(t, w.table.Print.Equal(now[0].Print))

	changes, err := trigger.Changes(ctx, batch, w.since, lanes)
	require.NoError(t, err)
	if len(changes) > 0 {
		s.Change = changes[0]
	}
	w.requireSameAmongMany(batch, changes)
	if s.Keys > 0 && !s.Rows {
		table := w.describe()
		s.keys = w.read(batch, trigger.Keys(batch, w.since, s.Change, table, false))
		s.removed = w.read(batch, trigger.Keys(batch, w.since, s.Change, table, true))
	}
	w.since, err = batch.Seal(ctx, w.since)
	require.NoError(t, err)
	require.NoError(t, w.log.Confirm(ctx, w.since, w.since))
	return s
}

// requireSameAmongMany asks again among a thousand quiet lanes, which Changes reads in another way.
func (w *watcher) requireSameAmongMany(batch *queue.Batch, alone []trigger.Change) {
	w.t.Helper()
	var lanes []int
	for quiet := range 1000 {
		lanes = append(lanes, 1000+quiet)
	}
	among, err := trigger.Changes(w.t.Context(), batch, w.since, append(lanes, w.table.Lane))
	require.NoError(w.t, err)
	require.Len(w.t, among, len(alone))
	for i, change := range among {
		change.Oldest = alone[i].Oldest // of a replaced column, it is the time of asking
		require.Equal(w.t, alone[i], change)
	}
}

func (w *watcher) read(batch *queue.Batch, set *engine.KeySet) (keys []string) {
	w.t.Helper()
	columns := sqltext.Join(set.Key, ", ", func(name string) string { return "k." + engine.Quote(name) })
	require.NoError(w.t, batch.Query(w.t.Context(), func(row []engine.Value) error {
		keys = append(keys, sqltext.Join(row, "|", engine.Value.String))
		return nil
	}, "SELECT "+columns+" FROM ("+set.Query+") k"))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// logs requires that SQL logs just these keys, which spaces separate, and needs no reload.
func (w *watcher) logs(sql, keys string) seen {
	w.t.Helper()
	s := w.after(sql)
	require.Empty(w.t, s.Reason, sql)
	require.False(w.t, s.Whole || s.Broken, sql)
	require.ElementsMatch(w.t, strings.Fields(keys), s.keys, sql)
	return s
}

// ours lists what capture has left in a database.
func ours(t *testing.T, db *dbtest.DB) []string {
	if db.Dialect == engine.SQLite {
		return db.Strings(t, `SELECT name FROM sqlite_master WHERE name LIKE 'tablerelay%' OR name = 'sqlite_sequence'`)
	}
	return db.Strings(t, `SELECT nspname FROM pg_namespace WHERE nspname = 'tablerelay'
		UNION ALL SELECT tgname FROM pg_trigger WHERE tgname LIKE 'tablerelay%'`)
}
