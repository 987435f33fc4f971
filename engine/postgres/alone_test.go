package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func TestQueryAlone(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), pgtest.Pool(t, pgtest.URL(t))
	_, err := pool.Exec(ctx, `CREATE TABLE t (n bigint PRIMARY KEY, s text, b bytea);
		SET client_encoding = 'LATIN1'; SET synchronous_commit = off; SET default_transaction_isolation = serializable`)
	require.NoError(t, err)
	query := func(script string) (got []string, err error) {
		err = postgres.New(pool).QueryAlone(ctx, func(row []engine.Value) error {
			for _, v := range row {
				got = append(got, v.Clone().String())
			}
			return nil
		}, script)
		return got, err
	}

	got, err := query(`SET LOCAL work_mem = '7MB'; INSERT INTO t VALUES (-5, 'é;😀', '\x00ff')
		RETURNING n, s, length(s)::bigint, b, (SELECT string_agg(current_setting(name), ' ')
			FROM unnest('{work_mem,synchronous_commit,transaction_isolation}'::text[]) name); -- the end`)
	require.NoError(t, err)
	require.Equal(t, []string{"-5", "é;😀", "3", engine.BlobValue([]byte{0, 0xff}).String(), "7MB on read committed"}, got)

	_, err = query(`INSERT INTO t VALUES (1); INSERT INTO t VALUES (-5)`)
	require.ErrorContains(t, err, "duplicate key")
	_, err = query(`SELECT now()`)
	require.ErrorContains(t, err, "column now")

	_, err = query(`SELECT pg_cancel_backend(pg_backend_pid())::text, pg_sleep(30)::text`)
	require.ErrorContains(t, err, "57014")
	require.False(t, engine.IsPassing(err), "a script that somebody cancelled is not run again")

	var after string
	require.NoError(t, pool.QueryRow(ctx, `SELECT count(*) || current_setting('client_encoding') FROM t`).Scan(&after))
	require.Equal(t, "1LATIN1", after, "only the first script committed, and the one connection is as it was")
}
