package postgres

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

// sourceDB is an engine under test, and the application's own connections to its database.
type sourceDB struct {
	*Engine
	t   *testing.T
	url string
	app *pgxpool.Pool
}

func newSourceDB(t *testing.T, schema string) sourceDB { return sourceAt(t, pgtest.URL(t), schema) }

func sourceAt(t *testing.T, url, schema string) sourceDB {
	db := sourceDB{Engine: New(pgtest.Pool(t, url)), t: t, url: url, app: pgtest.Pool(t, url)}
	db.run(schema)
	return db
}

func (db sourceDB) run(sql string) {
	db.t.Helper()
	_, err := db.app.Exec(db.t.Context(), sql)
	require.NoError(db.t, err)
}

func (db sourceDB) table(name string) *engine.Table {
	db.t.Helper()
	table, err := db.Describe(db.t.Context(), name)
	require.NoError(db.t, err)
	return table
}

// open begins a transaction, and fixes its snapshot.
func (db sourceDB) open(mode engine.Mode) engine.Tx {
	db.t.Helper()
	tx, err := db.Begin(db.t.Context(), mode)
	require.NoError(db.t, err)
	db.t.Cleanup(tx.Rollback)
	db.ask(tx, "SELECT 1")
	return tx
}

func (db sourceDB) ask(tx engine.Tx, sql string, args ...any) string {
	db.t.Helper()
	row, err := engine.QueryRow(db.t.Context(), tx, sql, args...)
	require.NoError(db.t, err)
	return spellRow(row)
}

func (db sourceDB) await(condition string) {
	db.t.Helper()
	require.Eventually(db.t, func() (met bool) {
		return db.app.QueryRow(db.t.Context(), "SELECT "+condition).Scan(&met) == nil && met
	}, 20*time.Second, 5*time.Millisecond, condition)
}

func spellRow(row []engine.Value) string {
	parts := make([]string, len(row))
	for i, v := range row {
		parts[i] = v.String()
	}
	return strings.Join(parts, "|")
}

func withOption(url, option string) string {
	if strings.Contains(url, "?") {
		return url + "&" + option
	}
	return url + "?" + option
}

func TestArgumentsAndLiteralsComeBack(t *testing.T) {
	db := newSourceDB(t, "")
	tx := db.open(engine.Write)
	for _, c := range []struct {
		typ   string
		value engine.Value
	}{
		{"int8", engine.IntValue(math.MinInt64)}, {"bool", engine.BoolValue(true)}, {"text", engine.Value{}},
		{"float8", engine.FloatValue(5e-324)}, {"float8", engine.FloatValue(math.Inf(1))}, {"float4", engine.FloatValue(float64(float32(1.1)))},
		{"text", engine.TextValue("")}, {"text", engine.TextValue(`it's \' $1 🙂`)},
		{"bytea", engine.BlobValue(nil)}, {"bytea", engine.BlobValue([]byte{0, '\\', 255})},
	} {
		row, err := engine.QueryRow(t.Context(), tx, "SELECT $1::"+c.typ+", "+literal(c.value)+"::"+c.typ, c.value)
		require.NoError(t, err)
		assert.True(t, c.value.Equal(row[0]) && c.value.Equal(row[1]), "%v came back as %v", c.value, row)
	}
	assert.Equal(t, `{1,2}|{"a,b",NULL1,""}|{"\\x00"}|{}|2024-01-02 03:04:05+00:00`,
		db.ask(tx, "SELECT $1::int[], $2::text[], $3::bytea[], $4::text[], $5::timestamptz", []int64{1, 2},
			[]string{"a,b", "NULL1", ""}, [][]byte{{0}}, []string{}, time.Date(2024, 1, 2, 3, 4, 5, 0, time.UTC)))
	_, err := tx.Exec(t.Context(), "SELECT "+literal(engine.TextValue("a\x00b")))
	require.ErrorContains(t, err, "0x00")
	require.ErrorContains(t, tx.Commit(t.Context()), "rolled back")
}

func TestSettingsAreFixedAndDoNotLeak(t *testing.T) {
	for _, bounced := range []bool{false, true} {
		url := pgtest.Role(t, pgtest.URL(t))
		sourceAt(t, url, `CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);
			ALTER ROLE CURRENT_USER SET statement_timeout = 200; ALTER ROLE CURRENT_USER SET TimeZone = 'Asia/Tokyo';
			ALTER ROLE CURRENT_USER SET idle_in_transaction_session_timeout = 200;
			ALTER ROLE CURRENT_USER SET default_transaction_isolation = serializable`)
		if bounced {
			url = pgtest.Bouncer(t, url)
		}
		pool := pgtest.Pool(t, withOption(url, "pool_max_conns=1"))
		db := sourceDB{Engine: New(pool), t: t}
		const show = `SELECT concat_ws(' ', current_setting('statement_timeout'), current_setting('TimeZone'),
			current_setting('transaction_isolation'))`

		_, err := db.Info(t.Context())
		require.NoError(t, err)
		table := db.table("t")
		tx := db.open(engine.Read)
		_, release, err := db.TryLock(t.Context(), "one")
		require.NoError(t, err)
		snapshot, err := db.Snapshot(t.Context(), 1)
		require.NoError(t, err)
		assert.Equal(t, "0 UTC repeatable read", db.ask(tx, show))
		db.ask(tx, "SELECT pg_sleep(0.3)")
		assert.Equal(t, []string{"1"}, db.rows(tx, table, engine.Selection{}))
		_, err = tx.Exec(t.Context(), "COMMIT; BEGIN ISOLATION LEVEL READ COMMITTED")
		require.NoError(t, err)
		assert.Equal(t, "0 UTC read committed", db.ask(tx, show))
		require.NoError(t, tx.Commit(t.Context()))

		tx, err = snapshot.Begin(t.Context())
		require.NoError(t, err, "the holder outlasts the role's idle timeout")
		tx.Rollback()
		snapshot.Close()
		release()

		tx = db.open(engine.Autocommit)
		_, err = tx.Exec(t.Context(), "CREATE INDEX CONCURRENTLY ON t (id)")
		if !bounced {
			require.NoError(t, err)
			assert.Equal(t, "0 UTC read committed", db.ask(tx, show))
		}
		tx.Rollback()

		results, err := pool.Acquire(t.Context())
		require.NoError(t, err)
		after, err := results.Conn().PgConn().Exec(t.Context(), show).ReadAll()
		results.Release()
		require.NoError(t, err)
		assert.Equal(t, "200ms Asia/Tokyo serializable", string(after[0].Rows[0][0]))
	}
}

func TestReadersLeaveAConnectionForWriters(t *testing.T) {
	db := sourceAt(t, withOption(pgtest.URL(t), "pool_max_conns=2"), "")
	db.open(engine.Read)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := db.Begin(ctx, engine.Read)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.False(t, engine.IsPassing(err))
	db.open(engine.Write)
}

func TestWrapAndCopyIn(t *testing.T) {
	db := newSourceDB(t, "CREATE TABLE t (n int, s text, b bytea)")
	own, err := db.app.Begin(t.Context())
	require.NoError(t, err)
	wrapped := Wrap(own)
	rows := engine.NewRows(3)
	rows.Append(engine.IntValue(1), engine.TextValue("\\.\n\"a\","), engine.BlobValue([]byte{0}))
	rows.Append(engine.Value{}, engine.TextValue(""), engine.BlobValue(nil))
	require.NoError(t, wrapped.(*tx).CopyIn(t.Context(), engine.Name{Name: "t"}, []string{"n", "s", "b"}, rows))
	require.NoError(t, wrapped.Commit(t.Context()))
	wrapped.Rollback()
	tables, err := wrapped.DescribeAll(t.Context(), []engine.Name{{Name: "t"}, {Name: "missing"}})
	require.NoError(t, err)
	assert.Nil(t, tables[1])
	assert.Equal(t, []string{"1|\\.\n\"a\",|\\x00", `NULL||\x`}, db.rows(wrapped, tables[0], engine.Selection{}))
	conn, _ := Unwrap(wrapped)
	assert.Same(t, own.Conn(), conn)
	require.NoError(t, own.Rollback(t.Context()))
	assert.Equal(t, "0", db.ask(db.open(engine.Read), "SELECT count(*) FROM t"))
}

func TestFaultsThatPass(t *testing.T) {
	cluster := pgtest.Start(t)
	db := sourceAt(t, cluster.URL(t), "CREATE TABLE t (id int)")
	table, tx := db.table("t"), db.open(engine.Read)
	held, release, err := db.TryLock(t.Context(), "one")
	require.NoError(t, err)
	defer release()
	snapshot, err := db.Snapshot(t.Context(), 1)
	require.NoError(t, err)
	defer snapshot.Close()
	_, err = db.open(engine.Write).Exec(t.Context(), "SELECT 1/0")
	assert.False(t, engine.IsPassing(err))

	before, err := db.Info(t.Context())
	require.NoError(t, err)

	cluster.Crash(t)
	<-held.Done()
	assert.True(t, engine.IsPassing(context.Cause(held)))
	_, err = readRows(t.Context(), tx.Read(table, engine.Selection{}))
	assert.True(t, engine.IsPassing(err), err)
	assert.True(t, engine.IsPassing(tx.Commit(t.Context())))
	_, err = db.Begin(t.Context(), engine.Write)
	assert.True(t, engine.IsPassing(err), err)

	cluster.Restart(t)
	_, err = snapshot.Begin(t.Context())
	require.ErrorIs(t, err, engine.ErrSnapshotLost)
	after, err := db.Info(t.Context())
	require.NoError(t, err)
	assert.Equal(t, before, after)
}

func TestOpen(t *testing.T) {
	for _, url := range []string{"postgres://u:s3cret@127.0.0.1:port/d", "postgres://u:s3/cret@127.0.0.1/d", "password='s3cret"} {
		_, err := Open(t.Context(), url)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "s3")
	}
	url := pgtest.URL(t)
	for url, size := range map[string]int{url: 64, withOption(url, "pool_max_conns=3"): 3} {
		e, err := Open(t.Context(), url)
		require.NoError(t, err)
		info, err := e.Info(t.Context())
		e.Close()
		require.NoError(t, err)
		assert.Equal(t, size, info.Connections)
	}
	e, err := Open(t.Context(), withOption(url, "user=nobody"))
	require.NoError(t, err)
	defer e.Close()
	_, err = e.Info(t.Context())
	require.Error(t, err)
	assert.False(t, engine.IsPassing(err))
}

func TestLockHasOneHolder(t *testing.T) {
	db := newSourceDB(t, "")
	held, release, err := db.TryLock(t.Context(), "one")
	require.NoError(t, err)
	_, _, err = db.TryLock(t.Context(), "one")
	require.ErrorIs(t, err, engine.ErrLocked)
	db.await(`backend_xmin IS NULL FROM pg_stat_activity JOIN pg_locks USING (pid)
		WHERE locktype = 'advisory' AND datname = current_database()`)
	release()
	require.ErrorIs(t, context.Cause(held), context.Canceled)
	_, release, err = db.TryLock(t.Context(), "one")
	require.NoError(t, err)
	release()
}
