package trigger_test

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/trigger"
)

func await(t *testing.T, db *dbtest.DB, count string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); db.Int(t, count) == 0; time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), count)
	}
}

func TestWritersPassWhileWeWaitForALock(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	db.Exec(t, plainTable)
	capture, table := trigger.Capture{Source: db.Engine}, describe(t, db, "t")
	beside := func(work func(context.Context) error) {
		exec, commit := begin(t, db, `DELETE FROM t WHERE id < 0`)
		done := make(chan error, 1)
		go func() { done <- work(t.Context()) }()
		await(t, db, `SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND NOT granted`)
		db.Exec(t, `SET LOCAL lock_timeout = '20s'; UPDATE t SET v = 1`)
		require.Empty(t, done)
		exec(`INSERT INTO t SELECT count(*) FROM t`)
		commit()
		require.NoError(t, <-done)
	}
	beside(func(ctx context.Context) error { _, err := capture.Install(ctx, "a", table); return err })

	_, commit := begin(t, db, `LOCK t`)
	impatient := trigger.Capture{Source: db.Engine, Patience: time.Nanosecond}
	second, err := impatient.Install(t.Context(), "b", table)
	require.NoError(t, err, "a capture that is in place needs no lock")
	require.NoError(t, second.Close(t.Context()))
	commit()
	_, commit = begin(t, db, `SELECT FROM t`)
	require.ErrorContains(t, impatient.Log("a").Close(t.Context()), "public.t: lock the table")
	commit()

	beside(capture.Log("a").Close)
	require.Empty(t, ours(t, db))
}

func TestOrdinaryOwner(t *testing.T) {
	t.Parallel()
	admin := dbtest.Postgres(t)
	owner := dbtest.Open(t, pgtest.Role(t, admin.URL))
	role, database := owner.Strings(t, `SELECT current_user`)[0], owner.Strings(t, `SELECT current_database()`)[0]
	admin.Exec(t, `CREATE TABLE theirs (id int PRIMARY KEY)`)
	owner.Exec(t, partitionedTable+`CREATE TABLE plain (id int PRIMARY KEY, n int, r regclass NOT NULL);
		REVOKE TRIGGER ON low FROM CURRENT_USER; REVOKE CREATE ON DATABASE `+engine.Quote(database)+` FROM CURRENT_USER`)
	capture := trigger.Capture{Source: owner.Engine}

	require.ErrorContains(t, capture.Check(t.Context(), describe(t, owner, "theirs")), "public.theirs: only its owner")
	plain := describe(t, owner, "plain")
	for key, want := range map[string]string{"n": "may be NULL", "r": "no lasting text"} {
		plain.Key = engine.Key{key}
		require.ErrorContains(t, capture.Check(t.Context(), plain), want)
	}
	_, err := capture.Install(t.Context(), "a", describe(t, owner, "t"))
	require.Error(t, err)
	require.Empty(t, ours(t, admin))
	for line := range strings.Lines(err.Error()) {
		_, grant, _ := strings.Cut(line, "run: ")
		admin.Exec(t, grant)
	}
	watch(t, owner, "a", "t").logs(`INSERT INTO t VALUES (1)`, "1")
	watch(t, owner, "b", "plain").logs(`INSERT INTO plain VALUES (2, 0, 't')`, "2")
	require.NoError(t, capture.Log("a").Close(t.Context()))
	require.NoError(t, capture.Log("b").Close(t.Context()))
	require.Empty(t, ours(t, admin))

	w := watch(t, admin, "a", "t")
	owner.Exec(t, `CREATE TABLE later PARTITION OF t DEFAULT; INSERT INTO later VALUES (9999)`)
	require.Equal(t, []string{"9999"}, w.next().keys, "the owner can add a partition under another role's capture")

	admin.Exec(t, `ALTER ROLE `+engine.Quote(role)+` SET default_transaction_read_only = on`)
	err = trigger.Capture{Source: dbtest.Open(t, owner.URL).Engine}.Check(t.Context())
	require.ErrorContains(t, err, "read-only")
	require.ErrorContains(t, err, "belong to another role")
}

func TestRestoredDumpTakesWrites(t *testing.T) {
	t.Parallel()
	db, restored := dbtest.Postgres(t), dbtest.Postgres(t)
	db.Exec(t, partitionedTable+`CREATE TABLE plain (gone int, id int PRIMARY KEY, v int); ALTER TABLE plain DROP gone`)
	watch(t, db, "a", "t")
	watch(t, db, "a", "plain")
	dump, err := exec.CommandContext(t.Context(), pgtest.Program(t, "pg_dump"), db.URL).Output()
	require.NoError(t, err)
	restore := exec.CommandContext(t.Context(), pgtest.Program(t, "psql"), "-X", "-v", "ON_ERROR_STOP=1", restored.URL)
	restore.Stdin = bytes.NewReader(dump)
	output, err := restore.CombinedOutput()
	require.NoError(t, err, "%s", output)

	restored.Exec(t, `INSERT INTO t VALUES (1, 0); INSERT INTO plain VALUES (2, 0); UPDATE plain SET v = 1; DELETE FROM t`)
	require.ElementsMatch(t, []string{"{1}", "{2}", "{2}", "{1}"},
		restored.Strings(t, `SELECT keys::text FROM tablerelay.log_0 UNION ALL SELECT keys::text FROM tablerelay.log_1`))
	require.NoError(t, trigger.Capture{Source: restored.Engine}.Log("a").Close(t.Context()))
	require.Empty(t, ours(t, restored))
}

func TestLogicalReplication(t *testing.T) {
	t.Parallel()
	cluster := pgtest.Start(t, "wal_level=logical", "max_wal_senders=4", "wal_retrieve_retry_interval=50ms")
	publisher, subscriber := dbtest.Open(t, cluster.URL(t)), dbtest.Open(t, cluster.URL(t))
	publisher.Exec(t, plainTable+`CREATE PUBLICATION everything FOR ALL TABLES; INSERT INTO t VALUES (1), (2)`)
	publisher.Exec(t, `SELECT pg_create_logical_replication_slot('s', 'pgoutput')`)
	subscriber.Exec(t, plainTable)

	w := watch(t, subscriber, "a", "t")
	subscriber.Exec(t, fmt.Sprintf(`CREATE SUBSCRIPTION s CONNECTION '%s' PUBLICATION everything WITH (create_slot = false)`, publisher.URL))
	await(t, subscriber, `SELECT count(*) FROM pg_subscription_rel WHERE srsubstate = 'r'`)
	require.Equal(t, []string{"1", "2"}, w.next().keys)
	publisher.Exec(t, `UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4)`)
	await(t, subscriber, `SELECT count(*) FROM t WHERE id = 4`)
	require.Equal(t, []string{"1", "2", "3", "4"}, w.next().keys)
	publisher.Exec(t, `TRUNCATE t; INSERT INTO t VALUES (5)`)
	await(t, subscriber, `SELECT count(*) FROM t WHERE id = 5`)
	require.True(t, w.next().Whole)
	require.NoError(t, w.log.Close(t.Context()))

	capture := trigger.Capture{Source: publisher.Engine}
	_, err := capture.Install(t.Context(), "a", describe(t, publisher, "t"))
	require.ErrorIs(t, err, trigger.ErrPublished)
	require.Empty(t, ours(t, publisher))
	_, ddl, _ := strings.Cut(err.Error(), "\n")
	subscriber.Exec(t, ddl)
	capture.AllowPublished = true
	log, err := capture.Install(t.Context(), "a", describe(t, publisher, "t"))
	require.NoError(t, err)
	publisher.Exec(t, `INSERT INTO t VALUES (6)`)
	require.NoError(t, log.Close(t.Context()))
	publisher.Exec(t, `INSERT INTO t VALUES (7)`)
	await(t, subscriber, `SELECT count(*) FROM t WHERE id = 7`)
}

func TestFunctionsDependOnNothingOfTheUsers(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t)
	db.Exec(t, plainTable+`CREATE FUNCTION same(text[], text[]) RETURNS boolean RETURN true;
		CREATE OPERATOR = (LEFTARG = text[], RIGHTARG = text[], FUNCTION = same)`)
	w := watch(t, db, "a", "t")
	w.logs(`DROP FUNCTION same CASCADE; INSERT INTO t VALUES (1)`, "1")
}

func TestAnotherRoleMendsALostFunction(t *testing.T) {
	t.Parallel()
	admin := dbtest.Postgres(t)
	owner := dbtest.Open(t, pgtest.Role(t, admin.URL))
	role, database := engine.Quote(owner.Strings(t, `SELECT current_user`)[0]), engine.Quote(owner.Strings(t, `SELECT current_database()`)[0])
	admin.Exec(t, `GRANT CREATE ON DATABASE `+database+` TO `+role+`; GRANT ALL ON SCHEMA public TO `+role)
	owner.Exec(t, plainTable+`CREATE TABLE u (id integer PRIMARY KEY)`)
	w := watch(t, owner, "a", "t")

	admin.Exec(t, `DROP FUNCTION tablerelay.named_1`)
	watch(t, admin, "b", "t")
	w.logs(`INSERT INTO t VALUES (1)`, "1")
	watch(t, owner, "c", "u").logs(`INSERT INTO u VALUES (2)`, "2")
}
