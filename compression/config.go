package compression

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// DefaultRetention is half a year.
const DefaultRetention = 183 * 24 * time.Hour

const (
	// A slice this large is summed in the server's memory, in seconds.
	postgresSliceRows = 3_000_000
	// A slice holds SQLite's one write lock, so it must end long before a writer's busy timeout does.
	sqliteSliceRows = 2_000
)

// Config says what to compress. Every column of the table must be named in it, in its exact spelling.
type Config struct {
	// Table is named as a person would: facts, finance.facts, or with SQL's double quotes.
	Table string
	// Dimensions say which old rows belong together. They are compared as GROUP BY compares them.
	Dimensions []string
	// KeyFigures are summed exactly.
	KeyFigures []string
	// Audit maps each audit column to its value in a folded row: nil, or anything that engine.ValueOf takes. A
	// string is converted as the database converts a literal.
	Audit map[string]any
	// Timestamp is the column that tells a row's age. A folded row has the latest of its group, unless the column
	// is in Audit too. A row where it is NULL is never old.
	Timestamp string
	// Surrogate is a column that gets a fresh value from its default, its identity or SQLite's rowid.
	Surrogate string
	// Derived lists generated columns that are computed from key figures, and whose totals may change, such as a
	// ratio. Generated columns that use no key figure need no mention.
	Derived []string

	// Retention is how long rows stay as they are. The default is DefaultRetention.
	Retention time.Duration
	// Cutoff, in place of Retention, is the instant before which rows are old.
	Cutoff time.Time
	// TimeUnit must be set if timestamps are numbers that count from 1970: time.Second, time.Millisecond,
	// time.Microsecond or time.Nanosecond.
	TimeUnit time.Duration
	// Location is the zone of timestamps that name none. The default is UTC.
	Location *time.Location

	// Period is a dimension to slice by. By default slices follow the order in which rows are stored.
	Period string
	// SliceRows is about the most rows in one transaction: by default 3,000,000 on PostgreSQL and 2,000 on SQLite.
	SliceRows int

	// KeepZeros keeps the groups whose key figures all sum to zero.
	KeepZeros bool
	// NoBackup discards the replaced rows, so that the run cannot be restored.
	NoBackup bool
	// FireTriggers accepts a table that has insert or delete triggers of its own. They fire for every row that is
	// removed or added.
	FireTriggers bool

	// Progress, if set, is called after each slice that changed rows has committed.
	Progress func(Report)
}

func (c Config) withDefaults(dialect engine.Dialect) Config {
	c.Dimensions, c.KeyFigures = slices.Clone(c.Dimensions), slices.Clone(c.KeyFigures)
	c.Derived, c.Audit = slices.Clone(c.Derived), maps.Clone(c.Audit)
	c.Location = cmp.Or(c.Location, time.UTC)
	if c.Cutoff.IsZero() {
		c.Retention = cmp.Or(c.Retention, DefaultRetention)
	}
	if dialect == engine.SQLite {
		c.SliceRows = cmp.Or(c.SliceRows, sqliteSliceRows)
	}
	c.SliceRows = cmp.Or(c.SliceRows, postgresSliceRows)
	return c
}

func (c Config) validate() error {
	units := []time.Duration{0, time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}
	switch {
	case c.Table == "":
		return errors.New("Config.Table is required")
	case len(c.Dimensions) == 0:
		return errors.New("Config.Dimensions needs at least one column")
	case len(c.KeyFigures) == 0:
		return errors.New("Config.KeyFigures needs at least one column")
	case c.Timestamp == "":
		return errors.New("Config.Timestamp is required")
	case c.Retention < 0:
		return errors.New("Config.Retention is negative")
	case c.Retention != 0 && !c.Cutoff.IsZero():
		return errors.New("Config.Retention and Config.Cutoff are both set; choose one")
	case !slices.Contains(units, c.TimeUnit):
		return errors.New("Config.TimeUnit must be a second, a millisecond, a microsecond or a nanosecond")
	case c.SliceRows < 0:
		return errors.New("Config.SliceRows is negative")
	case c.Period != "" && !slices.Contains(c.Dimensions, c.Period):
		return fmt.Errorf("Config.Period: %q must be one of the Dimensions", c.Period)
	}
	if _, err := c.roles(); err != nil {
		return err
	}
	_, err := c.fixedValues()
	return err
}

// roles maps each column that the config names to the field that names it.
func (c Config) roles() (map[string]string, error) {
	roles := map[string]string{}
	var err error
	claim := func(field string, columns ...string) {
		for _, column := range columns {
			if other, taken := roles[column]; taken && err == nil {
				err = fmt.Errorf("column %q is already in %s, and cannot be in Config.%s too", column, other, field)
			}
			roles[column] = field
		}
	}
	claim("Dimensions", c.Dimensions...)
	claim("KeyFigures", c.KeyFigures...)
	claim("Audit", slices.Sorted(maps.Keys(c.Audit))...)
	claim("Derived", c.Derived...)
	if c.Surrogate != "" {
		claim("Surrogate", c.Surrogate)
	}
	if role := roles[c.Timestamp]; role != "Dimensions" && role != "Audit" {
		claim("Timestamp", c.Timestamp)
	}
	return roles, err
}

func (c Config) fixedValues() (map[string]engine.Value, error) {
	fixed := map[string]engine.Value{}
	for column, given := range c.Audit {
		value, err := engine.ValueOf(given)
		switch {
		case err != nil:
			return nil, fmt.Errorf("Config.Audit: column %q: %w", column, err)
		case value.Class() == engine.Text && bytes.IndexByte(value.Bytes(), 0) >= 0:
			return nil, fmt.Errorf("Config.Audit: the text for column %q holds a NUL byte", column)
		case value.IsNull() && column == c.Timestamp:
			return nil, fmt.Errorf("Config.Audit: the timestamp %q cannot be fixed to NULL", column)
		}
		fixed[column] = value
	}
	return fixed, nil
}

// digest is the same for two configs if one can finish a run that the other began.
func (c Config) digest(table *engine.Table) string {
	return sqltext.Digest(fmt.Sprintf("%q %q %#v %q %q %v %v %v %v %v %v %q",
		c.Dimensions, c.KeyFigures, c.auditText(), c.Timestamp, c.Surrogate, c.Retention, c.Cutoff.UTC(),
		c.TimeUnit, c.Location, c.KeepZeros, c.NoBackup, signature(table)))
}

func (c Config) auditText() map[string]string {
	text := map[string]string{}
	for column, given := range c.Audit {
		value, _ := engine.ValueOf(given) // validated by New
		text[column] = value.String()
	}
	return text
}
