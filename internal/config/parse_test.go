package config_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/config"
)

const awkward = "a: b # c\n- [d], {e} 'f' \"g\" *h ${I}"

func parse(text string) (*config.File, error) {
	return config.Parse([]byte(text), "/etc/relay", func(name string) (string, bool) {
		value, set := map[string]string{"AWKWARD": awkward, "EIGHT": "8", "EMPTY": "", "URL": "postgres://u:hunter2@h/d"}[name]
		return value, set
	})
}

func mustParse(t *testing.T, text string) *config.File {
	t.Helper()
	file, err := parse(text)
	require.NoError(t, err)
	return file
}

func TestFaultsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\nworker: 2":                       `line 2: unknown key "worker"; did you mean "workers"?`,
		"chunk_rows: 2":                            `did you mean "chunk-rows"?`,
		"per-table:\n  t:\n    were: x":            `line 3: unknown key "were"; did you mean "where"?`,
		"target:\n  url: sqlite:a\n  log-cap: 1GB": `line 3: unknown key "log-cap"; expected one of`,
		"\nworkers: many":                          "line 2: workers: expected a whole number",
		"workers: 0":                               "above zero",
		"workers: -1":                              "above zero",
		"workers: 1m":                              "above zero",
		"chunk-rows: 1.000":                        "line 1: chunk-rows",
		"chunk-rows: 1,5":                          "line 1: chunk-rows",
		"log-cap: 1,5GB":                           "line 1: log-cap: expected a size",
		"interval: 5":                              "line 1: interval: expected a duration",
		"cron: every day":                          "line 1: cron: expected five fields",
		"cron: TZ=UTC":                             "line 1: cron: expected five fields",
		"cron: 0 0 30 2 *":                         "never comes",
		"interval: 1s\ncron: '@daily'":             "not both",
		"replace: maybe":                           "line 1: replace: expected true or false",
		"replace: ${EMPTY}":                        "expected true or false",
		"reading-type: indx":                       `did you mean "index"?`,
		"reading-type: {type: range-scan, temporary: true}": "go with the type index",
		"name: a\ntables:\n":                                      "line 2: tables: it has no value",
		"tables: []":                                              "the list is empty",
		"tables:\n - a: b":                                        "line 2: tables: expected one value",
		"per-table: [a]":                                          "expected settings",
		"per-table:\n  t:\n    where: ${EMPTY}":                   "line 3: where: it is empty",
		"per-table:\n  t:\n    where: !deleted and x":             "must be in quotes",
		"per-table:\n  t: {drop: a}\n  t: {drop: b}":              "line 3: t: it is already given on line 2",
		"per-table: {t: {columns: {rename: a}}}":                  "name is missing",
		"per-table: {t: {columns: {name: a, fill: 0123}}}":        "put it in quotes",
		"per-table: {t: {columns: {name: a, fill: null}}}":        "cannot be null",
		"per-table: {t: {where: {sql: a, args: [1e400, 0x1]}}}":   "put it in quotes",
		"per-table: {t: {partition: {column: a}}}":                "either hash or bounds",
		"source: sqlite:a\nsources: [sqlite:b]":                   "line 2: sources: it is given twice",
		"source: shop.db":                                         "line 1: source: expected postgres://",
		"name: a\n\nsource: postgres://u:${MISSING}@h/d":          "line 3: source: the environment variable MISSING is not set",
		"name: ${A:-b}":                                           "write a variable as ${NAME}",
		"name: a\n---\nname: b":                                   "line 3: a second document",
		"name: a\n\ttables: b":                                    "line 2",
		"# nothing":                                               "no settings",
		"compress: {table: t, retention: 1d, cutoff: 2020-01-01}": "not both",
		"compress: {table: t, cutoff: 01/02/2020}":                "expected a date",
	} {
		_, err := parse(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestSyntaxFaultsNameTheirLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\r\ntables: stra\xdfe\r\n": "^line 2: .*save the file as UTF-8",
		`source: "sqlite:C:\data\a.db"`:    "^line 1: .*single quotes",
		"name: a\n\ntables: *_log":         "^line 3: .*starts with \\* must be in quotes",
		"```yaml\nname: a\n```":            "^line 1: found character",
	} {
		_, err := parse(text)
		require.Error(t, err, text)
		assert.Regexp(t, want, err.Error())
	}
}

func TestDurationsInWords(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"10 minutes": 10 * time.Minute, "5mins": 5 * time.Minute, "183 days": 183 * 24 * time.Hour, "1 hour 30 min": 90 * time.Minute,
		"1.5 seconds": 1500 * time.Millisecond, "1 week": 7 * 24 * time.Hour, "5ms": 5 * time.Millisecond, "6 months": 0, "5 minutess": 0,
	} {
		var d config.Duration
		assert.Equal(t, want == 0, d.Set(text) != nil, text)
		assert.Equal(t, want, time.Duration(d), text)
	}
}

func TestNoFaultShowsAPassword(t *testing.T) {
	for _, text := range []string{
		"workers: postgres://u:hunter2@h/d", "workers: ${URL}", "replace: ${URL}", "cron: ${URL}", "reading-type: ${URL}",
		"postgres://u:hunter2@h/d", "source:postgres://u:hunter2@h/d: x", "source: {postgres://u:hunter2@h/d}",
		"source: postgres://u:hunter2@h:port/d", "source: mysql://u:hunter2@h/d", "per-table: ${URL}",
		"compress: {table: t, time-zone: '${URL}'}", "source: host=h password='hunter2",
	} {
		_, err := parse(text)
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "hunter2", text)
	}
}

func TestValues(t *testing.T) {
	file := mustParse(t, `
name: ${AWKWARD}
tables: [no, 007, "$${A}", "a$1"]
workers: ${EIGHT}
chunk-rows: 50_000
plan-rows: 2.5M
rows-per-second: 10K
bytes-per-second: 500MB
log-cap: 1.5 GiB
interval: 183d
patience: 1h 30m
replace: Yes
reading-type: Index
compress: {table: t, cutoff: 2025/01/31 06:00}
per-table:
  a: &shared {where: {sql: x, args: [1, -0.50, "007", true, null, 2025-01-01, no, "${EIGHT}"]}, workers: 1}
  b: {<<: *shared, workers: 2}
`)
	assert.Equal(t, awkward, file.Name)
	assert.Equal(t, []string{"no", "007", "${A}", "a$1"}, file.Tables)
	assert.Equal(t, config.Limits{Workers: 8, RowsPerSecond: 10_000, BytesPerSecond: 500_000_000, LogCap: 3 << 29}, file.Limits)
	assert.Equal(t, []config.Count{50_000, 2_500_000}, []config.Count{file.ChunkRows, file.PlanRows})
	assert.EqualValues(t, 183*24*time.Hour, file.Interval)
	assert.EqualValues(t, 90*time.Minute, file.Patience)
	assert.True(t, *file.Replace)
	assert.EqualValues(t, "index", file.Reading.Name)
	assert.Equal(t, time.Date(2025, 1, 31, 6, 0, 0, 0, time.UTC), file.Compress[0].Cutoff.In(time.UTC))

	var args []any
	for _, arg := range file.PerTable["b"].Where[0].Args {
		args = append(args, arg.Any())
	}
	assert.Equal(t, []any{int64(1), -0.5, "007", true, nil, "2025-01-01", "no", "8"}, args)
	assert.EqualValues(t, 2, file.PerTable["b"].Workers)
}

func TestFileSavedOnWindowsReadsTheSame(t *testing.T) {
	const text = "source: sqlite:größe.db\nper-table:\n  straße:\n    where: |\n      a = 'é'\n      and b\n"
	want := mustParse(t, text)
	windows := "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")
	assert.Equal(t, want, mustParse(t, windows))
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		wide, err := binary.Append(nil, order, utf16.Encode([]rune(windows)))
		require.NoError(t, err)
		assert.Equal(t, want, mustParse(t, string(wide)), order)
	}
}

func TestPathsStartAtTheFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "relay.yaml")
	require.NoError(t, os.WriteFile(path, []byte("source: sqlite:data/a.db\nreading-type: {type: cluster-pointer, store: sqlite:b.db}"), 0o600))
	file, err := config.Read(path)
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(dir, "data", "a.db"), file.Sources[0].URL.Address)
	assert.Equal(t, filepath.Join(dir, "b.db"), file.Reading.Store.Address)
}

func TestLabels(t *testing.T) {
	services := filepath.Join(t.TempDir(), "services")
	require.NoError(t, os.WriteFile(services, []byte("[shop]\nhost=served\nport=7\ndbname=s\npassword=hunter2\n"), 0o600))
	t.Setenv("PGSERVICEFILE", services)
	t.Setenv("PGHOST", "ambient")
	t.Setenv("PGPORT", "5432")
	t.Setenv("PGDATABASE", "")
	t.Setenv("HOME", "/home/ann")
	for address, want := range map[string]string{
		"postgres://u:hunter2@h/d":                       "postgres://h:5432/d",
		"postgresql://u:hunter%402@[::1]:6/d":            "postgres://[::1]:6/d",
		"postgres://h/d?password=hunter2&user=me%40corp": "postgres://h:5432/d",
		"postgres://h:1/d?password=hunter2@x":            "postgres://h:1/d",
		"host=h user=u password='hunter2 x'":             "postgres://h:5432/u",
		"postgres:///d":                                  "postgres://ambient:5432/d",
		"service=shop":                                   "postgres://served:7/s",
		"sqlite:a.db":                                    "sqlite:/in/a.db",
		"sqlite:~/a.db":                                  "sqlite:/home/ann/a.db",
		"sqlite://a.db":                                  "sqlite:/in/a.db",
		"sqlite:///x/../a.db":                            "sqlite:/a.db",
	} {
		db, err := config.ParseDatabase(address, "/in")
		require.NoError(t, err, address)
		assert.Equal(t, want, fmt.Sprint(db), address)
	}
	for _, address := range []string{
		"postgres://u:12/hunter2@h/d", "postgres://u:a@hunter2@h/d", "postgres://u:1?hunter2@h/d", "postgres://u:1#hunter2@h/d",
		"postgres://u:hunter2%zz@h/d", "postgres://h/d&password=hunter2", "host=h;password=hunter2", "host=h password=a hunter2 dbname=d",
		"dbname=postgres://u:hunter2@h/d", "u:hunter2@h/d", "sqlite:postgres://u:hunter2@h/d", "sqlite:", "sqlite::memory:", "",
	} {
		_, err := config.ParseDatabase(address, "/in")
		require.Error(t, err, address)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTheManualsYAMLParses(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	top, err := filepath.Glob("../../README.md")
	require.NoError(t, err)
	blocks := 0
	for _, page := range append(pages, top...) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, block := range regexp.MustCompile("(?s)```ya?ml\r?\n(.*?)```").FindAllSubmatch(text, -1) {
			blocks++
			file, err := config.Parse(block[1], ".", func(name string) (string, bool) {
				if strings.Contains(name, "URL") {
					return "postgres://h/d", true
				}
				return "x", true
			})
			require.NoError(t, err, "%s:\n%s", page, block[1])
			for _, source := range file.Sources {
				for _, target := range file.Targets {
					_, err := file.Replication(source, target, func(config.Database) (engine.DB, error) { return nil, nil })
					assert.NoError(t, err, "%s:\n%s", page, block[1])
				}
			}
		}
	}
	assert.GreaterOrEqual(t, blocks, 6)
}
