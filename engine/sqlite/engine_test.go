package sqlite_test

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/sqlite"
)

func borrow(t *testing.T, dsn string) *sql.DB {
	t.Helper()
	pool, err := sql.Open("sqlite", dsn)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	pool.SetMaxOpenConns(1)
	return pool
}

func TestCreateLeavesNoFileUntilAWrite(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	path := filepath.Join(dir, "a b#%41&=é.db")
	require.ErrorIs(t, second(sqlite.Open(path)), os.ErrNotExist)
	require.Error(t, second(sqlite.Create(filepath.Join(dir, "missing", "x.db"))))
	e, err := sqlite.Create(path)
	require.NoError(t, err)
	defer e.Close()

	before, err := e.Info(ctx)
	require.NoError(t, err)
	require.Empty(t, before.Advice)
	require.NoError(t, second(e.Checkpoints(ctx, "")))
	require.ErrorIs(t, second(e.Describe(ctx, "t")), engine.ErrNotFound)
	snapshot, err := e.Snapshot(ctx, 2)
	require.NoError(t, err)
	snapshot.Close()
	_, release, err := e.TryLock(ctx, "x")
	require.NoError(t, err)
	release()
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, files)

	require.NoError(t, e.Save(ctx, engine.Checkpoint{Key: "k", Value: "v"}))
	require.Equal(t, []string{"'wal'"}, db{e, t, path}.query("PRAGMA journal_mode"))
	require.NoError(t, os.Symlink(path, filepath.Join(dir, "link")))
	after, err := sqlite.New(borrow(t, filepath.Join(dir, "link"))).Info(ctx)
	require.NoError(t, err)
	require.Equal(t, before.Place, after.Place)
}

func TestInfo(t *testing.T) {
	for _, dsn := range []string{":memory:", "file::memory:?cache=shared", "", "file:/x?vfs=memdb"} {
		require.ErrorContains(t, second(sqlite.New(borrow(t, dsn)).Info(t.Context())), "in-memory or temporary", dsn)
	}
	d := newDB(t, "CREATE TABLE tablerelay_source (id); INSERT INTO tablerelay_source VALUES ('abc'); PRAGMA journal_mode = DELETE")
	info, err := d.Info(t.Context())
	require.NoError(t, err)
	require.Equal(t, "abc", info.ID)
	require.Len(t, info.Advice, 1)
}

func TestBorrowedPoolKeepsItsSettings(t *testing.T) {
	ctx := t.Context()
	pool := borrow(t, filepath.Join(t.TempDir(), "x.db")+"?_pragma=foreign_keys(1)&_pragma=synchronous(0)&_pragma=busy_timeout(7)")
	settings := func() (values []string) {
		for _, name := range []string{"busy_timeout", "foreign_keys", "synchronous", "cache_size", "journal_mode", "analysis_limit"} {
			var value string
			require.NoError(t, pool.QueryRowContext(ctx, "PRAGMA "+name).Scan(&value))
			values = append(values, value)
		}
		return values
	}
	before := settings()
	d := db{Engine: sqlite.New(pool), t: t}
	d.exec(`CREATE TABLE p (id INTEGER PRIMARY KEY); CREATE TABLE c (p REFERENCES p ON DELETE CASCADE);
		INSERT INTO p VALUES (1); INSERT INTO c VALUES (1)`)
	p := d.table("p")
	require.NoError(t, d.Truncate(ctx, p))
	require.NoError(t, d.write(func(tx fullTx) error { return tx.Analyze(ctx, p) }))
	require.Equal(t, []string{"1"}, d.query("SELECT * FROM c"), "nothing cascades")
	require.Error(t, d.insert(p, feed(1, 1, 1)))
	require.NoError(t, d.Close())
	require.Equal(t, before, settings())
}

func TestStatements(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (at DATETIME); INSERT INTO t VALUES ('2024-01-02T03:04:05Z'), ('2024-01-02 03:04')")
	require.Equal(t, []string{`'b' 1 'b' \x NULL`}, d.query("SELECT $2, $1, $2, $3, $4", true, "b", []byte{}, nil))
	dates := []string{"'2024-01-02 03:04'", "'2024-01-02T03:04:05Z'"}
	require.Equal(t, dates, d.query("SAVEPOINT s; SELECT at FROM t ORDER BY at; RELEASE s"))

	own, err := borrow(t, d.path).BeginTx(t.Context(), nil)
	require.NoError(t, err)
	tx := sqlite.Wrap(own)
	require.NoError(t, second(tx.Exec(t.Context(), "DELETE FROM t WHERE at > $1", "2024-01-02T")))
	require.NoError(t, tx.Commit(t.Context()))
	tx.Rollback()
	rows, err := drain(t.Context(), tx.Read(d.table("t"), engine.Selection{}))
	require.NoError(t, err)
	require.Equal(t, dates[:1], rows)
	require.NoError(t, own.Rollback())
	require.Len(t, d.query("SELECT * FROM t"), 2)
}

func TestLocksPassAndContextsInterrupt(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (a)")
	stale := d.reader()
	d.exec("INSERT INTO t VALUES (1)")
	require.True(t, engine.IsPassing(second(stale.Exec(t.Context(), "INSERT INTO t VALUES (2)"))))
	require.NoError(t, second(stale.Exec(t.Context(), "COMMIT; BEGIN IMMEDIATE; INSERT INTO t VALUES (2)")))
	require.NoError(t, stale.Commit(t.Context()))

	tx, err := d.Begin(t.Context(), engine.Write)
	require.NoError(t, err)
	defer tx.Rollback()
	require.NoError(t, second(d.Checkpoints(t.Context(), "")))
	brief, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, second(tx.Exec(brief, "INSERT INTO t SELECT count(*) FROM "+series(1e15))), context.DeadlineExceeded)
	require.ErrorIs(t, second(d.Begin(brief, engine.Write)), context.DeadlineExceeded)
}

func TestNothingCommitsAfterSQLiteRollsBack(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (a); CREATE TRIGGER no BEFORE INSERT ON t WHEN new.a = 5 BEGIN SELECT RAISE(ROLLBACK, 'no'); END")
	table := d.table("t")
	require.Error(t, d.write(func(tx fullTx) error {
		require.Error(t, second(tx.Insert(t.Context(), table, feed(1, 1, 2, 3, 4, 5, 6, 7, 8))))
		require.Error(t, tx.Save(t.Context(), engine.Checkpoint{Key: "done", Value: "yes"}))
		return nil
	}))
	require.Empty(t, d.query("SELECT * FROM t"))
}

const holdVariable = "TABLERELAY_TEST_HOLD"

func TestLockEndsWithItsProcess(t *testing.T) {
	if path := os.Getenv(holdVariable); path != "" {
		e, err := sqlite.Open(path)
		require.NoError(t, err)
		_, release, err := e.TryLock(t.Context(), "x")
		require.NoError(t, err)
		defer release()
		fmt.Println("held")
		require.NoError(t, second(io.ReadAll(os.Stdin)))
		return
	}
	d := newDB(t, "CREATE TABLE t (a)")
	holder := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	holder.Env = append(os.Environ(), holdVariable+"="+d.path)
	require.NoError(t, second(holder.StdinPipe()))
	out, err := holder.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, holder.Start())
	require.NoError(t, second(bufio.NewReader(out).ReadString('\n')))
	_, _, err = d.TryLock(t.Context(), "x")
	require.ErrorIs(t, err, engine.ErrLocked)
	require.NoError(t, holder.Process.Kill())
	require.Error(t, holder.Wait())

	held, release, err := d.TryLock(t.Context(), "x")
	require.NoError(t, err)
	defer release()
	_, _, err = d.TryLock(t.Context(), "x")
	require.ErrorIs(t, err, engine.ErrLocked)
	files, err := filepath.Glob(d.path + "-*.lock")
	require.NoError(t, err)
	require.NoError(t, os.Remove(files[0]))
	<-held.Done()
	require.True(t, engine.IsPassing(context.Cause(held)))
}
