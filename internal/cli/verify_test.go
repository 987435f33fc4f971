package cli_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

func TestVerifyTextJSONAndStatus(t *testing.T) {
	t.Parallel()
	source, target := dbtest.Postgres(t), dbtest.SQLite(t)
	stockShop(t, source)
	on := between(source, target)
	succeed(t, on("load")...)
	assert.Regexp(t, `TABLE +COMPARED +PENDING +MISSING +EXTRA +DIFFERENT +RESULT\n\S*customers +1 +0 +0 +0 +0 +equal\n\S*orders +200 +0 +0 +0 +0 +equal\n$`,
		succeed(t, on("verify")...))

	target.Exec(t, `UPDATE orders SET region = NULL, total = 9 WHERE id = 2; DELETE FROM orders WHERE id IN (10, 11); INSERT INTO orders (id) VALUES (0)`)
	differs := run(t, on("verify", "--limit", "3")...)
	assert.Equal(t, 1, differs.status)
	assert.Regexp(t, `orders +200 +0 +2 +1 +1 +differs\n`, differs.stdout)
	assert.Contains(t, differs.stdout, `
public.orders: extra row id=0
public.orders: different row id=2
  region: source "EU", target NULL
  total: source 2, target 9
public.orders: missing row id=10
public.orders: and 1 more row
`)
	assert.Regexp(t, `^tablerelay verify: 4 rows unlike the source; .* writes of your own, which "--repair" would destroy\n$`, differs.stderr)
	assert.NotContains(t, run(t, on("verify", "--limit", "0")...).stdout, "row id")
	succeed(t, on("verify", "--table", "cust*")...)

	asJSON := run(t, on("verify", "--json", "--table", "orders", "--limit", "2")...)
	assert.Equal(t, 1, asJSON.status)
	var reports []struct{ Tables json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(asJSON.stdout), &reports))
	assert.JSONEq(t, `[{"table": {"schema": "public", "name": "orders"}, "copy": {"name": "orders"}, "replicating": false,
		"rows": 200, "pending": 0, "missing": 2, "extra": 1, "different": 1, "remaining": 4, "differences": [
			{"kind": "extra", "key": "id=0", "count": 1},
			{"kind": "different", "key": "id=2", "count": 1, "columns": [
				{"column": "region", "source": "\"EU\"", "target": "NULL"}, {"column": "total", "source": "2", "target": "9"}]}]}]`,
		string(reports[0].Tables))

	assert.Contains(t, refuse(t, on("verify", "--table", "ordres")...), `did you mean "orders"?`)
	assert.Contains(t, refuse(t, on("verify", "--limit", "-1")...), "--limit")
	absent := filepath.Join(t.TempDir(), "absent.db")
	assert.Contains(t, refuse(t, "verify", "--source", source.URL, "--target", "sqlite:"+absent), "no such table")
	assert.NoFileExists(t, absent)

	// An error wins over differences, and hides none.
	target.Exec(t, `DROP TABLE customers`)
	failed := run(t, on("verify")...)
	assert.Equal(t, 2, failed.status)
	assert.Contains(t, failed.stdout, "differs")
	assert.Contains(t, failed.stderr, "customers")

	assert.Regexp(t, `orders +200 +0 +2 +1 +1 +repaired\n`, succeed(t, on("verify", "--repair", "--table", "orders")...))
	dbtest.RequireEqual(t, source, target, "orders")
}

var (
	verifyRows    = flag.Int("verify.rows", 2000, "the rows of the table in TestVerifyALiveReplica")
	verifyTimes   = flag.Int("verify.times", 2, "how often it verifies the healthy replica")
	verifyCommand = flag.String("verify.command", "", "a built tablerelay for it to run, in place of this process")
)

// launch is start, for the command that the flag names.
func launch(t *testing.T, args ...string) *running {
	if *verifyCommand == "" {
		return start(t, args...)
	}
	ctx, cancel := context.WithCancel(t.Context())
	r := &running{interrupt: cancel, done: make(chan struct{})}
	command := exec.CommandContext(ctx, *verifyCommand, args...)
	command.Stdout, command.Stderr = &r.stdout, &r.stderr
	require.NoError(t, command.Start())
	go func() {
		defer close(r.done)
		_ = command.Wait() // the status tells
		r.status = command.ProcessState.ExitCode()
	}()
	t.Cleanup(func() { <-r.done })
	return r
}

func TestVerifyALiveReplica(t *testing.T) {
	t.Parallel()
	source, target, rows := dbtest.Postgres(t), dbtest.Postgres(t), *verifyRows
	source.Exec(t, fmt.Sprintf(`CREATE TABLE orders AS SELECT n::bigint AS id, (n / 7.0)::numeric(12,2) AS amount,
			timestamptz '2020-01-01' + n * interval '1 s' AS placed_at, 'order ' || n AS note FROM generate_series(1, %d) n;
		ALTER TABLE orders ADD PRIMARY KEY (id)`, rows))
	on := between(source, target)
	finish := func(status int, args ...string) string {
		r := launch(t, on(args...)...)
		<-r.done
		require.Equal(t, status, r.status, "%v\n%s%s", args, &r.stdout, &r.stderr)
		t.Logf("%v\n%s", args, &r.stdout)
		return r.stdout.String()
	}
	finish(0, "replicate", "--once")
	launch(t, on("replicate")...).await(t, "live:")

	// The writer keeps to odd ids, and the damage to even ones: a write would mend it.
	writing, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	t.Cleanup(writer.Wait)
	writer.Go(func() {
		statements := []string{
			`UPDATE orders SET amount = amount + 1 WHERE id = $1`, `DELETE FROM orders WHERE id = $1`,
			`INSERT INTO orders VALUES (-$1::int8, 0, now(), '') ON CONFLICT DO NOTHING`,
		}
		for pace := time.Tick(10 * time.Millisecond); writing.Err() == nil; <-pace {
			_, err := source.SQL.ExecContext(context.Background(), statements[rand.N(len(statements))], rand.N(rows)|1)
			assert.NoError(t, err)
		}
	})

	changed, missing, extra := rows/6*2, rows/3*2, 2*rows
	target.Exec(t, fmt.Sprintf(`UPDATE orders SET note = 'O' || substr(note, 2) WHERE id = %d; DELETE FROM orders WHERE id = %d;
		INSERT INTO orders (id) VALUES (%d)`, changed, missing, extra))
	named := fmt.Sprintf(`
public.orders: different row id=%d
  note: source "order %[1]d", target "Order %[1]d"
public.orders: missing row id=%d
public.orders: extra row id=%d
`, changed, missing, extra)
	assert.True(t, strings.HasSuffix(finish(1, "verify"), named))
	assert.True(t, strings.HasSuffix(finish(0, "verify", "--repair"), "repaired\n"+named))

	for range *verifyTimes {
		var reports []replication.VerifyReport
		require.NoError(t, json.Unmarshal([]byte(finish(0, "verify", "--json")), &reports))
		assert.Greater(t, reports[0].Tables[0].Rows, int64(rows/3))
	}
	stop()
	writer.Wait()
	finish(0, "status", "--wait")
	const digest = `SELECT count(*), sum(hashtextextended(orders::text, 0))::text FROM orders`
	assert.Equal(t, source.Strings(t, digest), target.Strings(t, digest))
}
