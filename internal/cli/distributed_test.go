package cli_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func TestDistributed(t *testing.T) {
	for name, command := range map[string][]string{"load": {"load"}, "replicate": {"replicate", "--once"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, target := dbtest.Postgres(t), dbtest.Postgres(t)
			source.Exec(t, `CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders SELECT generate_series(1, 100)`)
			ends := []string{"--source", source.URL, "--target", target.URL, "--where", "orders=id > 10"}
			shared := ends
			if name == "replicate" {
				shared = slices.Concat(ends, []string{"--jobs", pgtest.URL(t)})
			}

			worker := start(t, slices.Concat([]string{"worker", "--worker-name", "north"}, shared)...)
			succeed(t, slices.Concat(command, []string{"--distributed"}, shared)...)
			dbtest.RequireEqualQueries(t, source, "SELECT * FROM orders WHERE id > 10", target, "SELECT * FROM orders")
			assert.Contains(t, succeed(t, append([]string{"status"}, ends...)...), "public.orders: 1 chunk by north")
			worker.interrupt()
			assert.Zero(t, worker.wait(t).status)
		})
	}
}

func TestDistributedRefusals(t *testing.T) {
	t.Parallel()
	server, file := pgtest.URL(t), dbtest.SQLite(t)
	file.Exec(t, `CREATE TABLE orders (id INTEGER PRIMARY KEY)`)
	absent := filepath.Join(t.TempDir(), "absent.db")
	for _, command := range [][]string{{"load", "--distributed"}, {"replicate", "--distributed"}, {"worker"}} {
		for _, ends := range [][]string{{"--source", file.URL, "--target", server}, {"--source", server, "--target", "sqlite:" + absent}} {
			assert.Contains(t, refuse(t, slices.Concat(command, ends)...), "other machines cannot reach a SQLite file")
		}
	}
	assert.NoFileExists(t, absent)

	load := []string{"load", "--source", server, "--target", pgtest.URL(t)}
	assert.Contains(t, refuse(t, append(load, "--jobs", server)...), "need --distributed")
	assert.Contains(t, refuse(t, append(load, "--distributed", "--reading-type", "cluster-pointer")...), "cannot be distributed")
}
