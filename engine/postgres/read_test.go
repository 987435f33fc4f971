package postgres

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func readRows(ctx context.Context, feed engine.Feed) (spelt []string, err error) {
	err = feed.Rows(ctx, func(rows *engine.Rows) error {
		for row := range rows.All() {
			spelt = append(spelt, spellRow(row))
		}
		return nil
	})
	return spelt, err
}

// rows reads a selection both ways, and returns what Rows gave.
func (db sourceDB) rows(tx engine.Tx, table *engine.Table, sel engine.Selection) []string {
	db.t.Helper()
	feed := tx.Read(table, sel)
	rows, err := readRows(db.t.Context(), feed)
	require.NoError(db.t, err)
	var text bytes.Buffer
	count, err := feed.Copy(db.t.Context(), &text, engine.CopyText)
	require.NoError(db.t, err)
	require.EqualValues(db.t, len(rows), count)
	require.Equal(db.t, len(rows), strings.Count(text.String(), "\n"))
	return rows
}

func TestReadValues(t *testing.T) {
	cases := [][3]string{ // type, input, output if it differs
		{"jsonb", `{"n": 9007199254740993}`}, {"json", `{ "a":1,  "a":2}`}, {"timestamp", "infinity"}, {"timestamptz", "-infinity"},
		{"timestamptz", "0044-03-15 01:00:00+01 BC", "0044-03-15 00:00:00+00:00 BC"}, {"date", "12000-01-02"},
		{"timestamptz", "2024-01-02 03:04:05.6+00:00"}, {"time", "24:00:00"}, {"timetz", "03:04:05-02:00"}, {"timetz", "03:04:05+05:30"},
		{"interval", "-1 days -02:00:00"}, {"float8", "NaN"}, {"float8", "-Inf"}, {"float8", "5e-324"}, {"float8", "0.30000000000000004"},
		{"numeric", "NaN"}, {"numeric", "1234567890123456789012345678901234567.890"}, {"text", ""}, {"text", "\\N\t\\.\né"},
		{"bytea", `\x`}, {"bytea", `\x005c`}, {"bool", "false"}, {"int8", "-9223372036854775808"}, {"money", "$1.50"},
	}
	var columns, want []string
	for i, c := range cases {
		columns = append(columns, literal(engine.TextValue(c[1]))+"::"+c[0]+" AS "+engine.Quote(strings.Repeat("c", i+1)))
		if want = append(want, c[1]); c[2] != "" {
			want[i] = c[2]
		}
	}
	url := pgtest.URL(t, pgtest.Latin1)
	sourceAt(t, withOption(url, "client_encoding=UTF8"), "CREATE TABLE t AS SELECT "+strings.Join(columns, ", ")+"; INSERT INTO t DEFAULT VALUES")
	db := sourceAt(t, withOption(url, "DateStyle=German&TimeZone=Asia/Tokyo&extra_float_digits=-3&IntervalStyle=sql_standard"), "")
	assert.Equal(t, []string{strings.Join(want, "|"), strings.Repeat("|NULL", len(cases))[1:]},
		db.rows(db.open(engine.Read), db.table("t"), engine.Selection{}))
}

func TestReadLargeValue(t *testing.T) {
	db := newSourceDB(t, `CREATE TABLE t AS SELECT n, repeat('x', CASE n WHEN 500 THEN 3000000 ELSE 1000 END) FROM generate_series(1, 1000) n`)
	table, tx := db.table("t"), db.open(engine.Read)
	rows := db.rows(tx, table, engine.Selection{})
	assert.Len(t, rows[499], len("500|")+3000000)
	assert.Len(t, rows[500], len("501|")+1000)

	var ours, theirs bytes.Buffer
	_, err := tx.Read(table, engine.Selection{}).Copy(t.Context(), &ours, engine.CopyBinary)
	require.NoError(t, err)
	conn, _ := Unwrap(tx)
	_, err = conn.PgConn().CopyTo(t.Context(), &theirs, "COPY t TO STDOUT (FORMAT binary)")
	require.NoError(t, err)
	assert.True(t, bytes.Equal(theirs.Bytes(), ours.Bytes()))
}

func TestReadOddNames(t *testing.T) {
	db := newSourceDB(t, "")
	long := strings.Repeat("n", 62)
	for _, name := range []string{`a "b"`, "a.b", "select", `%s $$ ; {table} \ '`, long + "1", long + "2", "k", "BEGIN"} {
		q := engine.Quote(name)
		db.run("CREATE SCHEMA " + q + "; CREATE TABLE " + q + "." + q + " (" + q + " int PRIMARY KEY, x int);" +
			"INSERT INTO " + q + "." + q + " VALUES (1, 1), (2, 2)")
		table, tx := db.table(q+"."+q), db.open(engine.Read)
		assert.Equal(t, table, db.table(name+"."+name))
		for _, count := range []int64{1, 1 << 40} {
			assert.Equal(t, []string{"2|2"}, db.rows(tx, table, engine.Selection{
				Filter: engine.Condition{SQL: q + "." + q + " > $1 -- why", Args: []engine.Value{engine.IntValue(1)}},
				Keys:   &engine.KeySet{Key: table.Key, Query: "SELECT generate_series(1, 3) AS " + q, Count: count},
			}))
		}
		tx.Rollback()
	}
}

const partitionedSchema = `
CREATE TABLE p (id int, v text) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p (PRIMARY KEY (id)) FOR VALUES FROM (0) TO (10);
CREATE TABLE p2 PARTITION OF p (PRIMARY KEY (id)) FOR VALUES FROM (10) TO (20);
CREATE TABLE p3 (id int, v text);
INSERT INTO p VALUES (1, 'a'), (11, 'b'); INSERT INTO p3 VALUES (21, 'c');`

func TestReadTrees(t *testing.T) {
	db := newSourceDB(t, partitionedSchema+"CREATE TABLE child () INHERITS (p3); INSERT INTO child VALUES (5, 'x')")
	p, tx := db.table("p"), db.open(engine.Read)
	assert.Equal(t, []string{"21|c"}, db.rows(tx, db.table("p3"), engine.Selection{}))
	assert.Equal(t, []string{"1|a", "11|b"}, db.rows(tx, p, engine.Selection{}))
	assert.Equal(t, []string{"11|b"}, db.rows(tx, p, engine.Selection{Keys: &engine.KeySet{Key: p.Key, Query: "SELECT 11 AS id"}}))
	storage, err := tx.Storage(t.Context(), p.Partitions[1].Name)
	require.NoError(t, err)
	assert.Equal(t, []string{"11|b"}, db.rows(tx, p, engine.Selection{Range: engine.Range{
		Partition: p.Partitions[1].Name, Storage: storage, Where: engine.Condition{SQL: "p.ctid >= '(0,0)'"},
	}}))
	p.PartitionBy = ""
	assert.Len(t, db.rows(tx, p, engine.Selection{}), 2, "partitioned, whatever the description says")
}

// On a server built without ICU, the collation is an ordinary one.
const blindCollation = `DO $$ BEGIN
	CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN CREATE COLLATION blind (locale = 'C');
END $$;`

func TestReadByKeys(t *testing.T) {
	db := newSourceDB(t, `CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext;
		CREATE TYPE mood AS ENUM ('a', 'b'); CREATE DOMAIN felt AS mood;`+blindCollation)
	for _, c := range []struct {
		typ, filler, keys string
		spellings         int
	}{
		{"int", "n + 1", "('1'), ('1'), (NULL)", 2},
		{"numeric", "n + 1", "('1.0'), ('1.00'), ('1.0')", 2},
		{"ext.citext", "n", "('AB'), ('Ab')", 2},
		{"text COLLATE blind", "n", "('AB'), ('Ab')", 2},
		{"bpchar", "n", "('a'), ('a ')", 2},
		{"int[]", "ARRAY[n]", "('{1,2}'), ('{1,2}')", 1},
		{"felt", "'b' WHERE n = 1", "('a'), ('a')", 1},
	} {
		for _, index := range []string{"PRIMARY KEY (k)", "PRIMARY KEY (k, j)", "UNIQUE (k)", "CHECK (true)"} {
			typ, _, _ := strings.Cut(c.typ, " ")
			keys := "SELECT k::" + typ + ", 0 AS j FROM (VALUES " + c.keys + ") v (k)"
			filler, where, _ := strings.Cut(c.filler, " WHERE")
			db.run("DROP TABLE IF EXISTS t; CREATE TABLE t (k " + c.typ + ", j int DEFAULT 0, " + index + "); INSERT INTO t " + keys +
				" LIMIT 1; INSERT INTO t SELECT " + filler + " FROM generate_series(1, 300) n " + strings.Replace(where, "n", "WHERE n", 1))
			table, tx := db.table("t"), db.open(engine.Read)
			sel := engine.Selection{Keys: &engine.KeySet{Key: engine.Key{"k"}, Query: keys, Count: 3}}
			if table.Key != nil {
				sel.Keys.Key = table.Key
			}
			const work = "SELECT seq_tup_read + COALESCE(idx_tup_fetch, 0) FROM pg_stat_xact_user_tables WHERE relid = 't'::regclass"
			assert.Len(t, db.rows(tx, table, sel), 1, "%s, %s", c.typ, index)
			if index != "CHECK (true)" {
				assert.Equal(t, "2", db.ask(tx, work), "rows touched by two readings: %s, %s", c.typ, index)
			}
			sel.KeysOnly = true
			assert.Len(t, db.rows(tx, table, sel), c.spellings, "%s, %s", c.typ, index)
			tx.Rollback()
		}
	}
}

func TestPhysicalRangeIsNoScan(t *testing.T) {
	db := newSourceDB(t, "CREATE TABLE t AS SELECT generate_series(1, 1000) id")
	table, tx := db.table("t"), db.open(engine.Read)
	storage, err := tx.Storage(t.Context(), table.Name)
	require.NoError(t, err)
	sel := engine.Selection{Range: engine.Range{Storage: storage, Where: engine.Condition{SQL: "ctid >= '(0,3)'"}}}
	assert.Len(t, db.rows(tx, table, sel), 998)
	assert.Equal(t, "true", db.ask(tx, "SELECT pg_stat_get_xact_tuples_returned('t'::regclass) <= 2 * 998"), "rows touched")
	tx.Rollback()
	db.run("VACUUM FULL t")
	_, err = readRows(t.Context(), db.open(engine.Read).Read(table, sel))
	require.ErrorIs(t, err, engine.ErrRewritten)
}

func TestReadRefusesWhatTheSnapshotCannotSee(t *testing.T) {
	db := newSourceDB(t, "")
	for _, c := range []struct {
		table, change string
		want          error
	}{
		{"t", "TRUNCATE s.t", engine.ErrRewritten},
		{"t", "ALTER TABLE s.t ALTER a TYPE int8", engine.ErrRewritten},
		{"t", "ALTER TABLE s.t RENAME TO x; ALTER TABLE s.u RENAME TO t", engine.ErrRewritten},
		{"t", "ALTER SCHEMA s RENAME TO old; ALTER SCHEMA other RENAME TO s", engine.ErrRewritten},
		{"t", "DROP TABLE s.t; CREATE TABLE s.t (a int, b int)", engine.ErrRewritten},
		{"t", "ALTER TABLE s.t RENAME a TO x; ALTER TABLE s.t RENAME b TO a; ALTER TABLE s.t RENAME x TO b", engine.ErrRewritten},
		{"t", "ALTER TABLE s.t DROP b, ADD b int", engine.ErrRewritten},
		{"t", "DROP TABLE s.t", engine.ErrNotFound},
		{"t", "ALTER TABLE s.t ADD c int; CREATE INDEX ON s.t (a); DELETE FROM s.t", nil},
		{"p", "TRUNCATE s.p1", engine.ErrRewritten},
		{"p", "ALTER TABLE s.p DETACH PARTITION s.p1", engine.ErrRewritten},
		{"p", "ALTER TABLE s.p ATTACH PARTITION s.p3 DEFAULT", engine.ErrRewritten},
	} {
		db.run(`DROP SCHEMA IF EXISTS s, other, old CASCADE; CREATE SCHEMA s; CREATE SCHEMA other; SET LOCAL search_path = s;
			CREATE TABLE t AS SELECT 1 a, 2 b; CREATE TABLE u AS TABLE t; CREATE TABLE other.t AS TABLE t;` + partitionedSchema)
		table, tx := db.table("s."+c.table), db.open(engine.Read)
		db.rows(tx, table, engine.Selection{})
		db.run(c.change) // It would wait for ever if a reading had kept its lock.
		rows, err := readRows(t.Context(), tx.Read(table, engine.Selection{}))
		require.ErrorIs(t, err, c.want, c.change)
		assert.Equal(t, c.want != nil, rows == nil, c.change)
		db.ask(tx, "SELECT 1")
		tx.Rollback()
	}
}

func TestTransactionOutlivesFailedReadings(t *testing.T) {
	db := newSourceDB(t, "CREATE TABLE t AS SELECT generate_series(1, 30000) id")
	table, tx := db.table("t"), db.open(engine.Read)

	refused := errors.New("refused")
	require.ErrorIs(t, tx.Read(table, engine.Selection{}).Rows(t.Context(), func(*engine.Rows) error { return refused }), refused)
	_, err := readRows(t.Context(), tx.Read(table, engine.Selection{Filter: engine.Condition{SQL: "1 / (id - 9) = 0"}}))
	require.ErrorContains(t, err, "division by zero")

	require.ErrorContains(t, tx.Read(table, engine.Selection{}).Rows(t.Context(), func(*engine.Rows) error {
		_, err := tx.Exec(t.Context(), "SELECT 1")
		return err
	}), "while it was delivering")

	migration := db.open(engine.Write)
	db.ask(migration, "LOCK t")
	_, err = readRows(t.Context(), tx.Read(table, engine.Selection{}))
	assert.True(t, engine.IsPassing(err), err)
	migration.Rollback()

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		db.await("count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()")
	}()
	_, err = tx.Read(table, engine.Selection{Filter: engine.Condition{SQL: "pg_sleep(600) IS NULL"}}).Copy(ctx, io.Discard, engine.CopyBinary)
	require.ErrorIs(t, err, context.Canceled)
	assert.False(t, engine.IsPassing(err))

	assert.Len(t, db.rows(tx, table, engine.Selection{}), 30000)
}

func TestReadingGivesWay(t *testing.T) {
	for name, expression := range map[string]string{"slow server": "pg_sleep(600)", "stalled consumer": "repeat('x', 100000)"} {
		for _, route := range []string{"direct", "bounced"} {
			t.Run(name+" "+route, func(t *testing.T) {
				t.Parallel()
				db := newSourceDB(t, "CREATE TABLE t AS SELECT generate_series(1, 10000) id")
				url := db.url
				if route == "bounced" {
					url = pgtest.Bouncer(t, url)
				}
				db.Engine = New(pgtest.Pool(t, withOption(url, "pool_max_conns=1")))
				table := db.table("t")
				feed := db.open(engine.Read).Read(table, engine.Selection{Columns: []engine.Column{{Name: "x", Expression: expression}}})
				migrated, result := make(chan struct{}), make(chan error, 1)
				go func() {
					result <- feed.Rows(t.Context(), func(*engine.Rows) error { <-migrated; return nil })
				}()
				db.await("count(*) = 1 FROM pg_locks WHERE relation = 't'::regclass AND database = (SELECT oid FROM pg_database WHERE datname = current_database())")
				_, err := db.app.Exec(t.Context(), "SET lock_timeout = '20s'; ALTER TABLE t ADD y int")
				close(migrated)
				assert.ErrorIs(t, <-result, errGaveWay)
				require.NoError(t, err)
			})
		}
	}
}
