package compression

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// layout is a Config that has been checked against its table.
type layout struct {
	Config
	db    engine.Source
	table *engine.Table
	fixed map[string]engine.Value
	// triggers are the table's own that fire on insert or delete.
	triggers []string
}

func newLayout(db engine.Source, table *engine.Table, config Config) (*layout, error) {
	roles, err := config.roles()
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		if table.Column(name) == nil {
			return nil, fmt.Errorf("there is no column %q, which Config.%s names; the table has %s",
				name, roles[name], sqltext.Idents(engine.Names(table.Columns)))
		}
	}
	l := &layout{Config: config, db: db, table: table}
	var forgotten []string
	for _, column := range table.Columns {
		role := roles[column.Name]
		if role == "" && column.Generated == "" {
			forgotten = append(forgotten, column.Name)
		} else if err := l.checkRole(column, role); err != nil {
			return nil, err
		}
	}
	if forgotten != nil {
		return nil, fmt.Errorf("nothing says what becomes of %s: name every column as a dimension, a key figure, "+
			"an audit column, the timestamp or the surrogate key", sqltext.Idents(forgotten))
	}
	l.fixed, err = config.fixedValues()
	return l, err
}

func (l *layout) checkRole(c engine.Column, role string) error {
	generated := c.Generated != ""
	switch {
	case generated && (role == "Audit" || role == "Surrogate" || c.Name == l.Timestamp):
		return fmt.Errorf("column %q is generated, so a folded row cannot be given its value as Config.%s asks", c.Name, role)
	case !generated && role == "Derived":
		return fmt.Errorf("Config.Derived: column %q is not generated", c.Name)
	case role == "" && l.usesKeyFigure(c):
		return fmt.Errorf("column %q is generated from a key figure: name it in KeyFigures to have its total "+
			"checked, or in Derived if its total may change", c.Name)
	case role == "Audit" && c.NotNull && l.Audit[c.Name] == nil:
		return fmt.Errorf("Config.Audit: column %q is NOT NULL and needs a value", c.Name)
	case role == "Surrogate" && c.Default == "" && c.Identity == "" && c.Name != l.table.RowID:
		return fmt.Errorf("Config.Surrogate: column %q has no default or identity to give it a fresh value", c.Name)
	}
	return nil
}

func (l *layout) usesKeyFigure(c engine.Column) bool {
	return slices.ContainsFunc(slices.Concat(l.KeyFigures, l.Derived), func(figure string) bool {
		return l.table.Dialect.Mentions(c.Generated, figure)
	})
}

// inserted lists the columns for which a folded or posted row is given values.
func (l *layout) inserted() []string {
	return slices.DeleteFunc(engine.Names(l.table.Written()), func(name string) bool { return name == l.Surrogate })
}

func (l *layout) isKeyFigure(column string) bool { return slices.Contains(l.KeyFigures, column) }

func (l *layout) auditColumns() []string { return slices.Sorted(maps.Keys(l.fixed)) }

// cutoffAt is the cut-off of a run that starts now, to the microsecond that PostgreSQL keeps.
func (l *layout) cutoffAt(now time.Time) time.Time {
	if !l.Cutoff.IsZero() {
		return l.Cutoff.UTC().Truncate(time.Microsecond)
	}
	return now.Add(-l.Retention).UTC().Truncate(time.Microsecond)
}

func (l *layout) errFixedTimestamp(cutoff time.Time) error {
	return fmt.Errorf("Config.Audit: the fixed timestamp %s is not before the cut-off %s, so later runs would not "+
		"merge the folded rows", l.fixed[l.Timestamp], cutoff.Format(time.RFC3339))
}

// directory names the table that tells, while a run lasts, where the folded row of each group is. It lets a group
// span slices without a search of the table. Its entries are only hints: each row is judged again when it is read.
func directory(table *engine.Table) engine.Name {
	return table.Dialect.Own("compression_groups_" + sqltext.Digest(table.Name.SQL()))
}

// signature lists the columns that a backup holds, with their types.
func signature(table *engine.Table) []string {
	var columns []string
	for _, c := range table.Written() {
		columns = append(columns, strings.TrimSpace(engine.Quote(c.Name)+" "+c.Type))
	}
	return columns
}

// of qualifies columns by an alias.
func of(alias string, columns ...string) string {
	return sqltext.Join(columns, ", ", func(name string) string { return alias + "." + engine.Quote(name) })
}

// fill fills a statement from several sets of placeholders. Later sets win.
func fill(statement string, sets ...sqltext.Vars) string {
	all := sqltext.Vars{}
	for _, vars := range sets {
		maps.Copy(all, vars)
	}
	return sqltext.Fill(statement, all)
}
