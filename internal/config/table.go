package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/suggest"
)

// Table holds the settings of the tables that a name or a glob matches.
type Table struct {
	Where     []Condition `yaml:"where"`
	Only      []string    `yaml:"only"`
	Drop      []string    `yaml:"drop"`
	Columns   []Column    `yaml:"columns"`
	Schema    string      `yaml:"schema"`
	Rename    string      `yaml:"rename"`
	Key       []string    `yaml:"key"`
	Origin    *Origin     `yaml:"origin"`
	Partition *Partition  `yaml:"partition"`

	Priority      *int        `yaml:"priority"`
	Workers       Count       `yaml:"workers"`
	Reading       Reading     `yaml:"reading-type"`
	ChunkRows     Count       `yaml:"chunk-rows"`
	Delimitations []Condition `yaml:"delimitations"`
}

// Condition is SQL with arguments for $1, $2 and so on.
type Condition struct {
	SQL  string  `yaml:"sql,short,required"`
	Args []Value `yaml:"args"`
}

// Column changes a column or adds one.
type Column struct {
	Name     string `yaml:"name,required"`
	Rename   string `yaml:"rename"`
	Type     string `yaml:"type"`
	SQL      string `yaml:"sql"`
	Constant *Value `yaml:"constant"`
	Fill     *Value `yaml:"fill"`
}

func (c *Column) check() error {
	switch {
	case *c == Column{Name: c.Name}:
		return errors.New("give rename, type, sql, constant or fill")
	case c.SQL != "" && c.Constant != nil:
		return errors.New("give sql or constant, not both")
	case c.Constant != nil && c.Constant.IsNull(), c.Fill != nil && c.Fill.IsNull():
		return errors.New(`constant and fill cannot be null; to empty a column, write sql: "NULL"`)
	}
	return nil
}

// Origin is a column that tells which source a row came from.
type Origin struct {
	Column string `yaml:"column,required"`
	Value  string `yaml:"value,required"`
}

// Partition divides a copy by hash or by range.
type Partition struct {
	Column string   `yaml:"column,required"`
	Hash   Count    `yaml:"hash"`
	Bounds []string `yaml:"bounds"`
}

func (p *Partition) check() error {
	if (p.Hash == 0) == (len(p.Bounds) == 0) {
		return errors.New("give either hash or bounds")
	}
	return nil
}

// ReadingName names a reading type.
type ReadingName string

const (
	readAuto           = "auto"
	readRangeScan      = "range-scan"
	readIndex          = "index"
	readClusterPointer = "cluster-pointer"
)

// ReadingNames lists the reading types.
func ReadingNames() []string { return []string{readAuto, readRangeScan, readIndex, readClusterPointer} }

// Set accepts one of ReadingNames.
func (n *ReadingName) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(ReadingNames(), text) {
		return fmt.Errorf("expected one of %s%s", strings.Join(ReadingNames(), ", "), suggest.Hint(text, ReadingNames()))
	}
	*n = ReadingName(text)
	return nil
}

// Reading is a reading type with its options.
type Reading struct {
	Name      ReadingName `yaml:"type,short,required"`
	Columns   []string    `yaml:"columns"`
	Temporary bool        `yaml:"temporary"`
	Store     Database    `yaml:"store"`
}

func (r *Reading) check() error {
	switch {
	case r.Name != readIndex && (r.Columns != nil || r.Temporary):
		return errors.New("columns and temporary go with the type index")
	case r.Name != readClusterPointer && r.Store != Database{}:
		return errors.New("store goes with the type cluster-pointer")
	}
	return nil
}

// OpenStore opens the database of a cluster store.
type OpenStore func(Database) (engine.DB, error)

// readingType is nil where the planner is to choose.
func (r Reading) readingType(open OpenStore) (accessplan.ReadingType, error) {
	switch {
	case r.Name == readRangeScan:
		return accessplan.RangeScan(), nil
	case r.Name == readIndex && r.Temporary:
		return accessplan.Index(r.Columns...).Temporary(), nil
	case r.Name == readIndex:
		return accessplan.Index(r.Columns...), nil
	case r.Store != Database{}:
		store, err := open(r.Store)
		return accessplan.ClusterPointer{Store: store}, err
	case r.Name == readClusterPointer:
		return accessplan.ClusterPointer{}, nil
	}
	return nil, nil
}
