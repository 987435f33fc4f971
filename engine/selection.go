package engine

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Selection says what to read of a table. The zero value reads all of it. SQL in it may name the table's columns
// bare, or qualified by the table's name without its schema.
type Selection struct {
	// Columns are the values of each row; nil means all columns. An Expression may be an aggregate.
	Columns []Column  `json:"columns,omitempty"`
	Filter  Condition `json:"filter,omitzero"`
	Range   Range     `json:"range,omitzero"`
	// Grouped gives one row for each value of the first column. The others must be aggregates. It excludes Keys.
	Grouped bool `json:"-"`
	// ByKey asks PostgreSQL for the rows in the order of the table's Key, which must have an index. It excludes
	// aggregates and Keys.
	ByKey bool `json:"-"`

	// Keys, if set, keeps only the rows that have one of these keys, each row once.
	Keys *KeySet `json:"-"`
	// KeysOnly reads Keys itself in place of the table, whether or not the rows exist. Columns can then use only the
	// key, and Filter and Range do not apply.
	KeysOnly bool `json:"-"`
}

// KeySet is a set of keys that the source can produce itself.
type KeySet struct {
	Key Key
	// Query has one column for each of Key, of that name and type. It may repeat a key.
	Query string
	// Count is about the number of rows of Query. It tells the engine whether scanning the table could pay.
	Count int64
}

// Range is the part of a table that one chunk reads.
type Range struct {
	// Partition is the leaf to read; zero means the table itself.
	Partition Name      `json:"partition,omitzero"`
	Where     Condition `json:"where,omitzero"`

	// Storage is set when Where names physical positions. It is the value of Tx.Storage for which they hold; under
	// any other, reading fails with ErrRewritten.
	Storage string `json:"storage,omitempty"`

	// Portable lists the columns of Where if it does no more than compare integers, so that it picks the same rows
	// from a copy in any engine. Such a chunk can be redone by itself.
	Portable []string `json:"portable,omitempty"`
}

// Condition is a boolean SQL expression with arguments, which it names $1, $2 and so on in every dialect.
// The zero Condition is true.
type Condition struct {
	SQL  string  `json:"sql"`
	Args []Value `json:"args,omitempty"`
}

// Expand returns the condition in parentheses, with each parameter replaced by what bind makes of its argument.
// It refuses text that is not one self-contained expression.
func (c Condition) Expand(d Dialect, bind func(Value) string) (string, error) {
	if c.SQL == "" {
		return "(TRUE)", nil
	}
	var out strings.Builder
	depth, closed := 0, false
	// The closing parenthesis comes out as a token only if no string or comment swallows it.
	for token := range d.syntax().Tokens("(" + c.SQL + "\n)") {
		switch {
		case closed, token.Is(";"):
			return "", fmt.Errorf("%q: %w", c.SQL, errNotExpression)
		case token.Is("("):
			depth++
		case token.Is(")"):
			depth--
			closed = depth == 0
		case token.Class == sqltext.Parameter:
			n, err := strconv.Atoi(token.Text[1:])
			if err != nil || n < 1 || n > len(c.Args) {
				return "", fmt.Errorf("%q uses %s, but has %d arguments", c.SQL, token.Text, len(c.Args))
			}
			token.Text = bind(c.Args[n-1])
		}
		out.WriteString(token.Text)
	}
	if !closed {
		return "", fmt.Errorf("%q: %w", c.SQL, errNotExpression)
	}
	return out.String(), nil
}

var errNotExpression = errors.New("not one SQL expression: check its quotes, parentheses and semicolons")

// And joins conditions, and renumbers their parameters.
func (d Dialect) And(conditions ...Condition) (Condition, error) {
	var all Condition
	var parts []string
	for _, c := range conditions {
		if c.SQL == "" {
			continue
		}
		part, err := c.Expand(d, func(v Value) string {
			all.Args = append(all.Args, v)
			return "$" + strconv.Itoa(len(all.Args))
		})
		if err != nil {
			return Condition{}, err
		}
		parts = append(parts, part)
	}
	all.SQL = strings.Join(parts, " AND ")
	return all, nil
}

// Mentions reports whether SQL of this dialect could refer to the named column or table.
func (d Dialect) Mentions(sql, name string) bool { return d.syntax().Mentions(sql, name) }

func (d Dialect) syntax() sqltext.Syntax {
	if d == SQLite {
		return sqltext.SQLite
	}
	return sqltext.Postgres
}
