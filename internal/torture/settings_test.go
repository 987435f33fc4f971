//go:build linux

package torture

import (
	"path/filepath"

	"github.com/tablerelay/tablerelay/engine"
)

// settings is the command's configuration file. It is written as JSON, which is YAML too.
type settings struct {
	Source        string                   `json:"source"`
	Targets       []targetSettings         `json:"targets"`
	Workers       int                      `json:"workers"`
	ChunkRows     int                      `json:"chunk-rows"`
	RowsPerSecond int                      `json:"rows-per-second,omitempty"`
	Interval      string                   `json:"interval,omitempty"`
	PerTable      map[string]tableSettings `json:"per-table"`
}

type targetSettings struct {
	URL      string           `json:"url"`
	PerTable map[string]rules `json:"per-table"`
}

type tableSettings struct {
	Reading reading `json:"reading-type"`
}

type reading struct {
	Type      string   `json:"type"`
	Columns   []string `json:"columns,omitempty"`
	Temporary bool     `json:"temporary,omitempty"`
	Store     string   `json:"store,omitempty"`
}

type rules struct {
	Where     string       `json:"where,omitempty"`
	Drop      []string     `json:"drop,omitempty"`
	Columns   []columnRule `json:"columns,omitempty"`
	Rename    string       `json:"rename,omitempty"`
	Partition *partition   `json:"partition,omitempty"`
}

type columnRule struct {
	Name   string `json:"name"`
	Rename string `json:"rename,omitempty"`
	Type   string `json:"type,omitempty"`
	SQL    string `json:"sql,omitempty"`
}

type partition struct {
	Column string `json:"column"`
	Hash   int    `json:"hash"`
}

func (e *episode) drawSettings(d dice) settings {
	s := settings{
		Source: e.source.relayURL, Workers: pick(d, 1, 2, 4, 8), ChunkRows: pick(d, 50, 200, 5000),
		RowsPerSecond: pick(d, 0, 0, 3000), PerTable: map[string]tableSettings{},
	}
	if e.mode == replicating && d.chance(10) {
		s.Interval = "300ms"
	}

	usual := reading{Type: pick(d, "auto", "range-scan", "index", "cluster-pointer")}
	if e.portions = usual.Type == "cluster-pointer"; e.portions && d.chance(50) {
		usual.Store = "sqlite:" + filepath.Join(e.dir, "store.db")
	}
	for _, name := range bankTables {
		s.PerTable[name] = tableSettings{usual}
	}
	for _, t := range e.tables {
		switch {
		case usual.Type == "index" && (t.keyless || d.chance(40)):
			s.PerTable[t.name] = tableSettings{reading{Type: "index", Columns: []string{pick(d, "r", "n", "code")}, Temporary: true}}
		default:
			s.PerTable[t.name] = tableSettings{usual}
		}
	}

	for _, to := range e.targets {
		for _, t := range e.tables {
			if d.chance(40) {
				to.rules[t.name] = drawRules(d, t, to.Dialect)
			}
		}
		s.Targets = append(s.Targets, targetSettings{to.relayURL, to.rules})
	}
	return s
}

func drawRules(d dice, t *table, target engine.Dialect) (r rules) {
	if d.chance(50) {
		r.Where = "n % 3 <> 0"
	}
	if d.chance(30) {
		r.Drop = []string{"c0"}
	}
	if d.chance(30) {
		r.Columns = append(r.Columns, columnRule{Name: "r", Rename: "row_number"})
	}
	if d.chance(30) {
		r.Columns = append(r.Columns, columnRule{Name: "twice", SQL: "n * 2", Type: "bigint"})
	}
	if d.chance(30) {
		r.Rename = t.name + "_copy"
	}
	if target == engine.Postgres && d.chance(25) {
		r.Partition = &partition{pick(d, "k", "n"), 3}
	}
	return r
}
