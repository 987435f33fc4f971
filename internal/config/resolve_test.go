package config_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/config"
	"github.com/tablerelay/tablerelay/replication"
)

func resolve(t *testing.T, file *config.File, source, target int) replication.Config {
	t.Helper()
	c, err := file.Replication(file.Sources[source], file.Targets[target], nil)
	require.NoError(t, err)
	return c
}

func TestEverySettingReachesTheLibrary(t *testing.T) {
	file := mustParse(t, `
source: {url: "postgres://h:1/a", schema: s, origin: {column: shop, value: x}, allow-published: true}
target: postgres://u:hunter2@h:1/b
name: n
tables: t
replace: true
reading-type: range-scan
chunk-rows: 1
plan-rows: 2
patience: 3s
interval: 4s
workers: 5
rows-per-second: 6
bytes-per-second: 7B
log-cap: 8B
per-table:
  t:
    where: {sql: a = $1, args: 1}
    only: [a, b]
    drop: c
    columns: [{name: a, rename: r, type: text, sql: b, fill: ""}, {name: k, constant: 2}]
    schema: ts
    rename: tn
    key: a
    origin: {column: o, value: v}
    partition: {column: a, bounds: [1, 2]}
    priority: -1
    workers: 2
    reading-type: {type: index, columns: a, temporary: true}
    chunk-rows: 3
    delimitations: [a < 1]
`)
	assert.Equal(t, replication.Config{
		Name: "n", Label: "postgres://h:1/b", Tables: []string{"t"}, Replace: true, ReadingType: accessplan.RangeScan(),
		ChunkRows: 1, PlanRows: 2, Patience: 3 * time.Second, Schedule: replication.Every(4 * time.Second),
		Limits: replication.Limits{Workers: 5, RowsPerSecond: 6, BytesPerSecond: 7}, LogCap: 8, AllowPublished: true,
		PerTable: replication.PerTable{
			"*": {Rules: replication.Rules{Schema: "s", Origin: &engine.Share{Column: "shop", Value: "x"}}},
			"t": {
				Rules: replication.Rules{
					Where: engine.Condition{SQL: "a = $1", Args: []engine.Value{engine.IntValue(1)}},
					Only:  []string{"a", "b"}, Drop: []string{"c"}, Schema: "ts", Table: "tn", Key: []string{"a"},
					Columns: []replication.ColumnRule{
						{Name: "a", Rename: "r", Type: "text", SQL: "b", Fill: engine.TextValue("")}, {Name: "k", Constant: engine.IntValue(2)},
					},
					Origin: &engine.Share{Column: "o", Value: "v"}, Partition: &replication.Partitioning{Column: "a", Bounds: []string{"1", "2"}},
				},
				Priority: -1, Workers: 2, ReadingType: accessplan.Index("a").Temporary(), ChunkRows: 3,
				Delimitations: []engine.Condition{{SQL: "a < 1"}},
			},
		},
	}, resolve(t, file, 0, 0))
	assert.False(t, file.AllowsPublished(file.Targets[0]), "the source's confirmation is not the target's")
}

func TestLayers(t *testing.T) {
	const text = `
source: {url: sqlite:s.db, workers: 2, chunk-rows: 20}
workers: 1
chunk-rows: 10
replace: true
interval: 1s
reading-type: {type: index, temporary: true}
per-table: {t: {where: top, drop: a}}
targets:
  - sqlite:a.db
  - {url: sqlite:b.db, chunk-rows: 30, cron: "@daily", per-table: {t: {where: tenant, drop: b}}}
`
	file := mustParse(t, text)
	a, b := resolve(t, file, 0, 0), resolve(t, file, 0, 1)
	assert.Equal(t, []int64{2, 20, 30}, []int64{int64(a.Limits.Workers), a.ChunkRows, b.ChunkRows})
	assert.Equal(t, replication.Every(time.Second), a.Schedule)
	assert.Zero(t, b.Schedule.Next(time.Now()).Hour())
	assert.Equal(t, "top", a.PerTable["t"].Where.SQL)
	assert.Regexp(t, `(?s)top.*AND.*tenant`, b.PerTable["t"].Where.SQL)
	assert.Equal(t, []string{"a", "b"}, b.PerTable["t"].Drop)

	file.Override(*mustParse(t, `{target: sqlite:b.db, workers: 9, chunk-rows: 90, replace: false, reading-type: index, per-table: {t: {where: flag}}}`))
	require.Len(t, file.Targets, 1)
	b = resolve(t, file, 0, 0)
	assert.Equal(t, []int64{9, 90}, []int64{int64(b.Limits.Workers), b.ChunkRows})
	assert.False(t, b.Replace)
	assert.Equal(t, accessplan.Index().Temporary(), b.ReadingType)
	assert.Regexp(t, `(?s)tenant.*AND.*flag`, b.PerTable["t"].Where.SQL)
	assert.NotContains(t, b.PerTable["t"].Where.SQL, "top")

	file.Override(*mustParse(t, `{target: sqlite:moved.db, reading-type: auto}`))
	b = resolve(t, file, 0, 0)
	assert.Equal(t, "sqlite:/etc/relay/moved.db", b.Label)
	assert.Equal(t, []string{"a", "b"}, b.PerTable["t"].Drop, "the only target keeps its rules at another address")
	assert.Nil(t, b.ReadingType)
}

func TestCompression(t *testing.T) {
	filed := mustParse(t, `
compress:
  table: t
  dimensions: [a]
  key-figures: b
  audit: {c: null, d: x}
  timestamp: e
  surrogate: f
  derived: g
  retention: 2w
  time-unit: ms
  time-zone: Etc/GMT-2
  period: a
  slice-rows: 5
  keep-zeros: true
  no-backup: true
  fire-triggers: true
`).Compress[0]
	flags := mustParse(t, `compress: {table: t, cutoff: 2020-01-02, no-backup: false, dimensions: [a, h], audit: {d: 1}}`).Compress[0]
	got := filed.With(flags).Config()
	assert.Equal(t, compression.Config{
		Table: "t", Dimensions: []string{"a", "h"}, KeyFigures: []string{"b"}, Audit: map[string]any{"c": engine.Value{}, "d": engine.IntValue(1)},
		Timestamp: "e", Surrogate: "f", Derived: []string{"g"}, Cutoff: time.Date(2020, 1, 1, 22, 0, 0, 0, time.UTC).In(got.Location),
		TimeUnit: time.Millisecond, Location: filed.TimeZone.Location, Period: "a", SliceRows: 5, KeepZeros: true, FireTriggers: true,
	}, got)
	assert.Equal(t, 14*24*time.Hour, filed.Config().Retention)
}
