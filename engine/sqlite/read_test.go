package sqlite_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/sqlite"
)

func TestKeysFindEachRowOnce(t *testing.T) {
	for _, definition := range []string{
		"(a COLLATE NOCASE, b, v, PRIMARY KEY (a, b))",
		"(a, b, v, UNIQUE (b, a COLLATE NOCASE))",
		"(a COLLATE NOCASE, b, v)",
		"(a, b, v PRIMARY KEY, rowid, UNIQUE (a, b)) WITHOUT ROWID",
	} {
		d := newDB(t, "CREATE TABLE t "+definition+`; INSERT INTO t (a, b, v) VALUES ('ab', 1, 1), (NULL, 1, 2), (NULL, 1, 3), ('c', 1, 4), ('d', 1, 5);
			CREATE TABLE log (a COLLATE NOCASE, b); INSERT INTO log VALUES ('AB', 1), ('ab', 1), ('ab', 1), ('ab', 1.0), (NULL, 1), ('d', 1)`)
		keys := &engine.KeySet{Key: engine.Key{"a", "b"}, Query: "SELECT a, b FROM log"}
		require.ElementsMatch(t, []string{"1", "2", "3"}, d.read("t", engine.Selection{
			Columns: []engine.Column{{Name: "v"}}, Keys: keys,
			Filter: engine.Condition{SQL: `a IS NOT $1 AND t."b" = 1`, Args: []engine.Value{engine.TextValue("d")}},
		}), definition)
		require.ElementsMatch(t, []string{"'AB' 1", "'ab' 1", "'ab' 1f", "NULL 1", "'d' 1"},
			d.read("t", engine.Selection{Keys: keys, KeysOnly: true}))
	}
}

func TestKeysOfATableAnalysedWithOneRow(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (0); ANALYZE; INSERT INTO t VALUES (1), (2)")
	keys := &engine.KeySet{Key: engine.Key{"id"}, Query: "SELECT 2 AS id UNION ALL SELECT 2 UNION ALL SELECT NULL"}
	require.Equal(t, []string{"2"}, d.read("t", engine.Selection{Keys: keys}))
}

func TestStorage(t *testing.T) {
	d := newDB(t, "CREATE TABLE heap (a); CREATE TABLE keyed (id INTEGER PRIMARY KEY); INSERT INTO heap VALUES (1)")
	rewritten := func(table, script string) bool {
		tx := d.reader()
		storage, err := tx.Storage(t.Context(), engine.Name{Name: table})
		require.NoError(t, err)
		tx.Rollback()
		d.exec(script)
		tx = d.reader()
		defer tx.Rollback()
		_, err = drain(t.Context(), tx.Read(d.table(table), engine.Selection{Range: engine.Range{Storage: storage}}))
		if err != nil {
			require.ErrorIs(t, err, engine.ErrRewritten)
		}
		return err != nil
	}
	require.False(t, rewritten("heap", `INSERT INTO heap VALUES (2); CREATE TABLE tablerelay_log (a PRIMARY KEY);
		CREATE TRIGGER tablerelay_t AFTER INSERT ON heap BEGIN SELECT 1; END`))
	require.False(t, rewritten("keyed", "VACUUM"))
	require.True(t, rewritten("heap", "VACUUM"))
	require.True(t, rewritten("heap", "VACUUM; CREATE TABLE tablerelay_more (a)"))
	require.True(t, rewritten("heap", "DROP TABLE heap; CREATE TABLE heap (a)"))
}

func TestExamine(t *testing.T) {
	d := newDB(t, `CREATE TABLE t (a TEXT, "date" DATE, "x`+"`"+`y"); CREATE TABLE u (b)`)
	table := d.table("t")
	examine := func(filter string) (engine.Examination, error) {
		return d.Examine(t.Context(), table, engine.Selection{Filter: engine.Condition{SQL: filter, Args: []engine.Value{engine.TextValue("NOW")}}})
	}
	for filter, drifts := range map[string]bool{
		`a IN ('now', 'select') AND "x` + "`" + `y" = 1`: false, `date(date, '+1 day') > $1`: false, "strftime('%Y', a) = '1'": false,
		"a IN u": true, "EXISTS (SELECT 1 FROM u)": true, "a > date()": true, "a > (datetime('now', '-1 day'))": true,
		"a > unixepoch($1)": true, "a > strftime('%Y')": true, "a < CURRENT_DATE": true, `abs("random"()) > 1`: true,
	} {
		found, err := examine(filter)
		require.NoError(t, err, filter)
		require.Equal(t, drifts, found.Drift != "", filter)
	}
	for _, filter := range []string{`"typo" = 'x'`, "a = ?", "a = :a", "1); DROP TABLE u; --", "a = $2"} {
		require.Error(t, second(examine(filter)), filter)
	}
	found, err := d.Examine(t.Context(), table, engine.Selection{Columns: []engine.Column{
		{Name: "c", Expression: "CAST(a AS NUMERIC(5, 2))"}, {Name: "d", Expression: `(t."date")`}, {Name: "e", Expression: "a + 1"},
	}})
	require.NoError(t, err)
	require.Equal(t, "5 date other", fmt.Sprint(found.Columns[0].Precision, " ", found.Columns[1].Kind, " ", found.Columns[2].Kind))
}

func TestSnapshotReadersAgreeUnderWrites(t *testing.T) {
	for _, journal := range []string{"WAL", "DELETE"} {
		d := newDB(t, "PRAGMA journal_mode = "+journal+"; CREATE TABLE t (n); INSERT INTO t VALUES (0)")
		pool := borrow(t, d.path+"?_pragma=synchronous(0)&_pragma=busy_timeout(30)")
		writing, stop := context.WithCancel(t.Context())
		var writer errgroup.Group
		writer.Go(func() error {
			for writing.Err() == nil {
				if _, err := pool.ExecContext(t.Context(), "UPDATE t SET n = n + 1"); err != nil && journal == "WAL" {
					return err
				}
			}
			return nil
		})
		for range map[string]int{"WAL": 10, "DELETE": 1}[journal] {
			snapshot, err := d.Snapshot(t.Context(), 3)
			if journal == "DELETE" && engine.IsPassing(err) {
				continue // A writer that never pauses can starve readers of such a file.
			}
			require.NoError(t, err)
			seen := map[int64]bool{}
			for range 6 {
				tx, err := snapshot.Begin(t.Context())
				require.NoError(t, err)
				row, err := engine.QueryRow(t.Context(), tx, "SELECT n FROM t")
				require.NoError(t, err)
				seen[row[0].Int()] = true
				tx.Rollback()
			}
			require.Len(t, seen, 1)
			snapshot.Close()
			require.ErrorIs(t, second(snapshot.Begin(t.Context())), engine.ErrSnapshotLost)
		}
		stop()
		require.NoError(t, writer.Wait())
	}
}

func TestUnchangedIsAProof(t *testing.T) {
	for _, journal := range []string{"WAL", "DELETE"} {
		d := newDB(t, "PRAGMA journal_mode = "+journal+"; CREATE TABLE t (n); INSERT INTO t VALUES (0)")
		mark := ""
		unchanged := func() bool {
			e, err := sqlite.Open(d.path)
			require.NoError(t, err)
			defer e.Close()
			snapshot, err := e.Snapshot(t.Context(), 2)
			require.NoError(t, err)
			defer snapshot.Close()
			same, err := snapshot.Unchanged(t.Context(), nil, engine.Selection{}, mark, 1)
			require.NoError(t, err)
			mark = snapshot.Mark()
			return same
		}
		for range 3 {
			require.False(t, unchanged())
			require.True(t, unchanged())
			d.exec("UPDATE t SET n = n + 1")
		}
		require.NoError(t, d.Close())
		require.False(t, unchanged())
		require.True(t, unchanged(), "opening and closing is no change")
	}
}
