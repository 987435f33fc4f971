package replication

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Rules say how a table changes on its way. One set serves its load, replication and verification. All but Convert
// run in the source's query, and keep the fast path. Columns go by their names in the source.
type Rules struct {
	// Where keeps only some rows. A row that stops matching is deleted from the target.
	Where engine.Condition `json:"where,omitzero"`

	// Only, if not empty, lists the source columns to copy. Drop lists those never to read.
	Only    []string     `json:"only,omitempty"`
	Drop    []string     `json:"drop,omitempty"`
	Columns []ColumnRule `json:"columns,omitempty"`

	// Schema and Table name the copy.
	Schema string `json:"schema,omitempty"`
	Table  string `json:"table,omitempty"`

	// Key names columns that identify a row, for a table with no primary key.
	Key []string `json:"key,omitempty"`

	// Origin lets several sources fill one table: it adds a text column to the key, holding this source's Value.
	Origin *engine.Share `json:"origin,omitempty"`

	// Partition partitions a PostgreSQL copy.
	Partition *Partitioning `json:"partition,omitempty"`

	// Convert may change or skip each row, after the other rules. Workers call it concurrently, and it must give the
	// same result for the same row. An error or a panic stops the table.
	Convert func(*Row) error `json:"-"`
	// ConvertVersion stands for Convert's code, which cannot be compared: change it to have a reload asked for.
	ConvertVersion string `json:"convertVersion,omitempty"`
}

// ColumnRule changes a column, or adds one if the source has none of that Name.
type ColumnRule struct {
	Name   string `json:"name"`
	Rename string `json:"rename,omitempty"`
	// Type is the column's type in the target. A value that it cannot hold exactly stops the table.
	Type string `json:"type,omitempty"`

	// SQL computes the value from the source's row; Constant fixes it.
	SQL      string       `json:"sql,omitempty"`
	Constant engine.Value `json:"constant,omitzero"`
	// Fill takes the place of NULL.
	Fill engine.Value `json:"fill,omitzero"`
}

// Partitioning divides a copy by one column, either by hash or by range.
type Partitioning struct {
	Column string `json:"column"`
	// Hash is the number of hash partitions.
	Hash int `json:"hash,omitempty"`
	// Bounds are the ascending values at which one range ends and the next begins. The first and last are open.
	Bounds []string `json:"bounds,omitempty"`
}

// TableConfig holds the settings of one table.
type TableConfig struct {
	Rules

	// Priority orders planning and loading, lower first. Among equals the biggest table goes first.
	Priority int
	// Workers limits the workers on this table.
	Workers int

	// ReadingType, ChunkRows and Delimitations are given to the AccessPlanner by a Replicator.
	ReadingType   accessplan.ReadingType
	ChunkRows     int64
	Delimitations []engine.Condition
}

// PerTable holds settings by a table's name in the source, with or without its schema, or by a glob. All entries
// that match apply: filters and lists add up, and otherwise a name wins over a glob.
type PerTable map[string]TableConfig

func (p PerTable) of(dialect engine.Dialect, table engine.Name) (TableConfig, error) {
	patterns := slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(s string) bool { return closeness(s, table) == unrelated })
	slices.SortStableFunc(patterns, func(a, b string) int { return closeness(a, table) - closeness(b, table) })

	var all TableConfig
	var filters []engine.Condition
	for _, pattern := range patterns {
		next := p[pattern]
		filters = append(filters, next.Where)
		all.add(next)
	}
	var err error
	all.Where, err = dialect.And(filters...)
	if all.Convert != nil && all.ConvertVersion == "" {
		all.ConvertVersion = "unversioned"
	}
	return all, err
}

func (c *TableConfig) add(next TableConfig) {
	c.Only = append(c.Only, next.Only...)
	c.Drop = append(c.Drop, next.Drop...)
	c.Columns = append(c.Columns, next.Columns...)
	c.Delimitations = append(c.Delimitations, next.Delimitations...)
	override(&c.Schema, next.Schema)
	override(&c.Table, next.Table)
	override(&c.Origin, next.Origin)
	override(&c.Partition, next.Partition)
	override(&c.Priority, next.Priority)
	override(&c.Workers, next.Workers)
	override(&c.ChunkRows, next.ChunkRows)
	c.ConvertVersion += next.ConvertVersion
	if next.Key != nil {
		c.Key = next.Key
	}
	if next.ReadingType != nil {
		c.ReadingType = next.ReadingType
	}
	if first := c.Convert; first == nil {
		c.Convert = next.Convert
	} else if next.Convert != nil {
		c.Convert = func(row *Row) error {
			if err := first(row); err != nil || row.skipped {
				return err
			}
			return next.Convert(row)
		}
	}
}

func override[T comparable](setting *T, value T) {
	var unset T
	if value != unset {
		*setting = value
	}
}

// How closely a pattern names a table.
const (
	unrelated = iota
	byGlob
	byOtherCase
	byBareName
	byFullName
)

func closeness(pattern string, table engine.Name) int {
	full := table.String()
	switch {
	case pattern == full, pattern == table.SQL():
		return byFullName
	case pattern == table.Name, pattern == engine.Quote(table.Name):
		return byBareName
	case strings.EqualFold(pattern, full), strings.EqualFold(pattern, table.Name):
		return byOtherCase
	case globMatches(pattern, full), globMatches(pattern, table.Name):
		return byGlob
	}
	return unrelated
}

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

func globMatches(pattern, name string) bool {
	// A slash is no separator in a table's name.
	unslash := strings.NewReplacer("/", "\x00").Replace
	matched, _ := path.Match(unslash(pattern), unslash(name))
	return matched && isGlob(pattern)
}

// digest tells whether two sets of rules make the same copy.
func (r Rules) digest() string { return sqltext.Digest(encode(r)) }

// targetName applies the naming rules, and the convention between engines.
func (r Rules) targetName(source engine.Name, target engine.Dialect) engine.Name {
	name := source
	override(&name.Schema, r.Schema)
	override(&name.Name, r.Table)
	switch {
	case target == engine.Postgres && name.Schema == "":
		name.Schema = "public"
	case target == engine.SQLite && (name.Schema == "public" || name.Schema == "" || r.Table != "" && r.Schema == ""):
		name.Schema = ""
	case target == engine.SQLite:
		name = engine.Name{Name: name.Schema + "_" + name.Name}
	}
	return name
}

// rule is the rule for a source column, empty if there is none.
func (r Rules) rule(column string) ColumnRule {
	for _, rule := range slices.Backward(r.Columns) {
		if rule.Name == column {
			return rule
		}
	}
	return ColumnRule{Name: column}
}

func (r Rules) drops(column string) bool {
	return slices.Contains(r.Drop, column) || len(r.Only) > 0 && !slices.Contains(r.Only, column)
}

// names reports whether the rules rely on a column's name. A Go rule may rely on any.
func (r Rules) names(dialect engine.Dialect, column string) bool {
	return r.ConvertVersion != "" || slices.Contains(slices.Concat(r.Only, r.Drop, r.Key), column) ||
		r.Partition != nil && r.Partition.Column == column || dialect.Mentions(r.Where.SQL, column) ||
		slices.ContainsFunc(r.Columns, func(c ColumnRule) bool { return c.Name == column || dialect.Mentions(c.SQL, column) })
}

// keeps gives the target's names for source columns, if they all arrive with their values unchanged.
func (r Rules) keeps(columns []string) ([]string, bool) {
	names := make([]string, len(columns))
	for i, column := range columns {
		rule := r.rule(column)
		if r.drops(column) || rule.computes() {
			return nil, false
		}
		names[i] = rule.targetName()
	}
	return names, true
}

func (c ColumnRule) computes() bool { return c.SQL != "" || !c.Constant.IsNull() || !c.Fill.IsNull() }

func (c ColumnRule) changes() bool { return c.computes() || c.Rename != "" || c.Type != "" }

func (c ColumnRule) targetName() string {
	if c.Rename != "" {
		return c.Rename
	}
	return c.Name
}

// encode is the JSON of our own plain data, which cannot fail to marshal.
func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("encode %T: %v", value, err))
	}
	return string(text)
}
