package engine

import (
	"slices"

	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Dialect names a kind of database.
type Dialect string

// The dialects.
const (
	Postgres Dialect = "postgres"
	SQLite   Dialect = "sqlite"
)

// Quote quotes an identifier for use in SQL.
func Quote(identifier string) string { return sqltext.Ident(identifier) }

// Name names a table, or another object that lives in a schema. Schema is empty on SQLite.
type Name struct {
	Schema string `json:"schema,omitempty"`
	Name   string `json:"name"`
}

// String is the name as people write it.
func (n Name) String() string {
	if n.Schema == "" {
		return n.Name
	}
	return n.Schema + "." + n.Name
}

// SQL is the name quoted for use in a statement.
func (n Name) SQL() string {
	if n.Schema == "" {
		return Quote(n.Name)
	}
	return Quote(n.Schema) + "." + Quote(n.Name)
}

// Own is the name of one of tablerelay's own objects in a database of this dialect.
func (d Dialect) Own(name string) Name {
	if d == SQLite {
		return Name{Name: "tablerelay_" + name}
	}
	return Name{Schema: "tablerelay", Name: name}
}

// Table describes a table. It is plain data, and is stored in checkpoints. Every piece of SQL in it is in its
// Dialect, with names qualified so that it means the same under any search path.
type Table struct {
	Name    Name     `json:"name"`
	Dialect Dialect  `json:"dialect"`
	Columns []Column `json:"columns"`

	// Key is the primary key or, failing that, the columns of a unique index that is whole, valid and over NOT NULL
	// columns. It is empty if there is neither.
	Key Key `json:"key,omitempty"`

	Indexes     []Index      `json:"indexes,omitempty"` // the primary key's included
	Checks      []Check      `json:"checks,omitempty"`
	ForeignKeys []ForeignKey `json:"foreignKeys,omitempty"`
	Sequences   []Sequence   `json:"sequences,omitempty"`
	Types       []Type       `json:"types,omitempty"` // what must exist before the table, in order of creation

	// PartitionBy is what follows PARTITION BY. Partitions lists the whole tree, parents first. The rows of a
	// partitioned table are those of its partitions; the rows of an inheritance child are not its parent's.
	PartitionBy string      `json:"partitionBy,omitempty"`
	Partitions  []Partition `json:"partitions,omitempty"`
	// Locals has an entry for each partition with indexes, checks or foreign keys of its own, which holds only those.
	Locals []*Table `json:"locals,omitempty"`

	// RowID is, on SQLite, a name under which the rowid can be read. It is the key column if that is an INTEGER
	// PRIMARY KEY, and empty if there is no rowid or columns hide all its names.
	RowID        string `json:"rowID,omitempty"`
	WithoutRowID bool   `json:"withoutRowID,omitempty"`
	Strict       bool   `json:"strict,omitempty"`

	// Share is set on a target table that several sources fill. Whatever would touch all rows touches only these.
	Share *Share `json:"share,omitempty"`

	// Overlapping, on a table given to Merger.Insert, says that rows may repeat a key, and that a Merge will follow
	// that replaces every such key.
	Overlapping bool `json:"-"`

	// Extras names what the table has and no copy gets, such as its triggers and policies.
	Extras []string `json:"extras,omitempty"`
}

// Key lists the columns that identify a row.
type Key []string

// Share is the part of a table whose Column holds Value.
type Share struct {
	Column string `json:"column"`
	Value  string `json:"value"`
}

// Column describes a column of a table or of a selection.
type Column struct {
	Name string `json:"name"`
	ID   int    `json:"id,omitempty"` // on PostgreSQL the attribute number, which survives a rename
	Type string `json:"type"`         // as declared, modifiers included
	Kind Kind   `json:"kind"`

	// Precision and Scale are those of a Decimal; Precision is 0 if it has none.
	Precision int `json:"precision,omitempty"`
	Scale     int `json:"scale,omitempty"`

	// TextOnly marks a PostgreSQL type whose binary form is missing, or differs between databases or versions.
	TextOnly bool `json:"textOnly,omitempty"`

	NotNull   bool   `json:"notNull,omitempty"`
	Collation string `json:"collation,omitempty"` // quoted; empty for the type's default
	Default   string `json:"default,omitempty"`
	Identity  string `json:"identity,omitempty"`  // "ALWAYS" or "BY DEFAULT"
	Generated string `json:"generated,omitempty"` // the expression of a generated column
	Virtual   bool   `json:"virtual,omitempty"`   // a generated column that is not stored

	// Expression, in a Selection, is SQL to read in place of the column of this name.
	Expression string `json:"expression,omitempty"`

	// TargetType, in a table given to Designer.Design, is the type that the user asked for, in the target's dialect.
	// It stays set in the result: such a column is checked value by value, never refused for its type.
	TargetType string `json:"targetType,omitempty"`
}

// Kind is the family of a column's type. For PostgreSQL it fixes the Class of the column's values; a domain has the
// kind of its base type. SQLite can store any class in any column, so there it is only what the declared type
// proposes.
type Kind string

// The kinds. Those from Decimal on are read from PostgreSQL as Text.
const (
	KindInteger     Kind = "integer"     // Int
	KindBoolean     Kind = "boolean"     // Bool
	KindFloat       Kind = "float"       // Float
	KindBytes       Kind = "bytes"       // Blob
	KindDecimal     Kind = "decimal"     // every digit: 12.50
	KindText        Kind = "text"        // text, varchar and char
	KindDate        Kind = "date"        // 2024-01-02
	KindTime        Kind = "time"        // 03:04:05.6
	KindTimestamp   Kind = "timestamp"   // 2024-01-02 03:04:05.6
	KindTimestampTZ Kind = "timestamptz" // 2024-01-02 03:04:05.6+00:00, always in UTC
	KindUUID        Kind = "uuid"        // lower case, with hyphens
	KindOther       Kind = "other"       // PostgreSQL's own text form; on SQLite, no or an unknown declared type
)

// Index describes an index, or the constraint that it backs.
type Index struct {
	Name  string      `json:"name"`
	Parts []IndexPart `json:"parts"`

	Primary    bool `json:"primary,omitempty"`
	Unique     bool `json:"unique,omitempty"`     // true of a primary key too
	Constraint bool `json:"constraint,omitempty"` // declared as a constraint, not by CREATE INDEX

	Method  string   `json:"method,omitempty"` // empty for a B-tree
	Include []string `json:"include,omitempty"`
	Where   string   `json:"where,omitempty"`

	// Options follows the column lists in PostgreSQL: NULLS NOT DISTINCT, WITH (…), DEFERRABLE.
	Options string `json:"options,omitempty"`
	// Definition is the whole text of a constraint that the other fields cannot express, such as EXCLUDE.
	Definition string `json:"definition,omitempty"`
}

// IndexPart is a column or an expression of an index.
type IndexPart struct {
	Column     string `json:"column,omitempty"`
	Expression string `json:"expression,omitempty"`
	Collation  string `json:"collation,omitempty"` // quoted; empty for the column's own
	Descending bool   `json:"descending,omitempty"`
	Class      string `json:"class,omitempty"` // an operator class other than the default
	Nulls      string `json:"nulls,omitempty"` // "FIRST" or "LAST", if not the default
}

// Columns lists the index's columns, or nothing if a part is an expression.
func (i Index) Columns() []string {
	names := make([]string, len(i.Parts))
	for n, part := range i.Parts {
		if part.Column == "" {
			return nil
		}
		names[n] = part.Column
	}
	return names
}

// Check is a check constraint.
type Check struct {
	Name       string `json:"name,omitempty"`
	Expression string `json:"expression"`
	NotValid   bool   `json:"notValid,omitempty"`
}

// ForeignKey is a foreign key constraint.
type ForeignKey struct {
	Name          string   `json:"name,omitempty"`
	Columns       []string `json:"columns"`
	Parent        Name     `json:"parent"`
	ParentColumns []string `json:"parentColumns"`
	Options       string   `json:"options,omitempty"` // MATCH, ON UPDATE, ON DELETE and DEFERRABLE clauses
	NotValid      bool     `json:"notValid,omitempty"`
}

// Sequence is a counter that feeds a column: an identity, a sequence in its default, or SQLite's AUTOINCREMENT.
type Sequence struct {
	Name    Name   `json:"name"`
	Column  string `json:"column"`
	Owned   bool   `json:"owned,omitempty"`
	Options string `json:"options,omitempty"` // AS, INCREMENT, MINVALUE and so on
	Last    *int64 `json:"last,omitempty"`    // the last value handed out when it was described, if any
}

// Type is something that a table's columns need: an extension, collation, enum, domain, composite or range.
type Type struct {
	Name   Name     `json:"name"`
	Form   string   `json:"form"`
	Create string   `json:"create"`
	Labels []string `json:"labels,omitempty"` // of an enum, in order
}

// Partition is a member of a partition tree.
type Partition struct {
	Name        Name   `json:"name"`
	Parent      Name   `json:"parent"`
	Bound       string `json:"bound"`                 // FOR VALUES …, or DEFAULT
	PartitionBy string `json:"partitionBy,omitempty"` // empty for a leaf, which holds rows
}

// Column finds a column by its exact name, or returns nil.
func (t *Table) Column(name string) *Column {
	if i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return &t.Columns[i]
	}
	return nil
}

// Written lists the columns for which a sink is given values, in the order of those values: all but the generated.
func (t *Table) Written() []Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool { return c.Generated != "" })
}

// IsPrimary reports whether a key is that of the table's primary index.
func (t *Table) IsPrimary(key Key) bool {
	return slices.ContainsFunc(t.Indexes, func(i Index) bool { return i.Primary && slices.Equal(i.Columns(), key) })
}

// KeyColumns lists the columns of the key, in its order.
func (t *Table) KeyColumns() []Column {
	columns := make([]Column, len(t.Key))
	for i, name := range t.Key {
		columns[i] = *t.Column(name)
	}
	return columns
}

// Names lists the names of columns.
func Names(columns []Column) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	return names
}
