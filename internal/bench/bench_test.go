package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/pgcluster"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func TestMain(m *testing.M) {
	serveJob()
	pgtest.Main(m)
}

// tiny asks for profiles, which spares the tests a build of the command.
func tiny(t *testing.T, only string) options {
	pgtest.Program(t, "initdb")
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	return options{only: only, peers: "*", runs: 1, scale: 0.0002, profiles: t.TempDir()}
}

func TestSomeRowsRun(t *testing.T) {
	o := tiny(t, "load-sqlite,catchup-insert,queue-drain,compress,go-rule")
	var out, log strings.Builder
	assert.NoError(t, run(t.Context(), o, &out, &log), log.String())
	assert.Regexp(t, `\| Catch up one insert of 1M rows \| [\d.]+ s \| built-in logical replication \| [\d.]+ s \| [\d.]+× \| 2× \| 4× \|`,
		out.String())
	profile, err := os.ReadFile(filepath.Join(o.profiles, "compress.pprof"))
	assert.NoError(t, err)
	assert.NotEmpty(t, profile)
}

func TestFloorLoadsEveryPart(t *testing.T) {
	o := tiny(t, "load-from-sqlite")
	o.peers, o.scale = "the least load", 0.05
	var out, log strings.Builder
	assert.NoError(t, run(t.Context(), o, &out, &log), log.String())
	assert.Regexp(t, `\| the least load \| [\d.]+ s \|`, out.String())
}

func TestChecksCatchAWrongCopy(t *testing.T) {
	const swap = `UPDATE orders SET customer_id = (SELECT customer_id FROM orders o WHERE o.id = 3 - orders.id) WHERE id <= 2`
	harms := []struct {
		to        engine.Dialect
		sql, want string
	}{
		{pg, swap, "wrong result"},
		{pg, `ALTER TABLE orders SET UNLOGGED`, "not logged"},
		{pg, `ALTER TABLE orders DROP CONSTRAINT orders_pkey`, "not keyed"},
		{pg, `DELETE FROM pg_statistic`, "not analysed"},
		{lite, `UPDATE orders SET note = '' WHERE note IS NULL`, "wrong result"},
		{lite, `UPDATE orders SET ratio = ratio + 1e-15 WHERE id = 1`, "wrong result"},
		{lite, `DELETE FROM sqlite_stat1`, "not analysed"},
	}
	b := &bench{options: tiny(t, ""), log: io.Discard}
	assert.NoError(t, b.try(t.Context(), "", func(whole *trial) {
		b.start(whole)
		f := orders(500_000)
		for _, harm := range harms {
			source, right := whole.source(f), whole.loadedCopy(f, harm.to)
			assert.ErrorContains(t, b.try(t.Context(), "", func(t *trial) {
				target := t.create(t.targetServer, harm.to, right)
				t.exec(target, harm.sql)
				t.requireFinished(source, target)
				t.requireEqual(source, target)
			}), harm.want, harm.sql)
		}
	}))
}

func TestTable(t *testing.T) {
	seconds := func(values ...float64) *score {
		return &score{figures: []figure{elapsed}, values: map[figure][]float64{elapsed: values}}
	}
	ours := seconds(9, 1, 2)
	ours.values[memory] = []float64{20, 120, 30}
	r := row{work: "Work", peers: []peer{{"a | b", nil, 2, 4}, {"c", nil, 2, 4}, {"d", nil, 2, 4}, {"e", nil, 2, 4}, {"f", nil, 2, 4}}}
	o := outcome{ours, seconds(3), seconds(3, 5), seconds(8), {err: pgcluster.ErrMissing}, {err: io.EOF}}

	var out strings.Builder
	printRow(&out, r, o)
	assert.Equal(t, `| Work | 2.00 s | a \| b | 3.00 s | 1.50× | 2× | 4× | SHORT | 120 MB, OVER |
|  |  | c | 4.00 s | 2.00× | 2× | 4× | reached |  |
|  |  | d | 8.00 s | 4.00× | 2× | 4× | aim reached |  |
|  |  | e | missing |  | 2× | 4× |  |  |
|  |  | f | FAILED |  | 2× | 4× |  |  |
`, out.String())
	assert.True(t, o.failed())
	assert.False(t, o[:5].failed())
}

func TestChoose(t *testing.T) {
	rows, err := choose("catchup-*,long")
	assert.NoError(t, err)
	assert.Len(t, rows, 4)
	_, err = choose("load,lod")
	assert.ErrorContains(t, err, `"lod"`)
}
