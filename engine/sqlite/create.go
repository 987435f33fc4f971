package sqlite

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Create makes each table with its primary key and its foreign keys, since SQLite cannot add either later.
func (s *sinkTx) Create(ctx context.Context, tables ...*engine.Table) (omitted []string, err error) {
	for _, t := range tables {
		t, lacking, err := s.supported(ctx, t)
		if err == nil {
			err = s.tx.run(ctx, createTableSQL(t))
		}
		if err != nil {
			return nil, fmt.Errorf("create table %s: %w", t.Name, err)
		}
		for _, what := range lacking {
			omitted = append(omitted, t.Name.String()+": "+what)
		}
	}
	return omitted, nil
}

// supported is the table without what needs a function or a collation of the source's application.
func (s *sinkTx) supported(ctx context.Context, design *engine.Table) (t *engine.Table, omitted []string, err error) {
	t = new(*design)
	nulls := "NULL AS " + sqltext.Join(append(engine.Names(t.Columns), "rowid"), ", NULL AS ", sqltext.Ident)
	lacks := func(expression, what string) bool {
		_, fault := s.tx.Exec(ctx, sqltext.Fill("SELECT ({expression}\n) FROM (SELECT {nulls}) AS {table} LIMIT 0",
			sqltext.Vars{"expression": expression, "nulls": nulls, "table": sqltext.Ident(t.Name.Name)}))
		if !isUnknown(fault) {
			err = first(err, fault)
			return false
		}
		omitted = append(omitted, what)
		return true
	}
	lacksCollation := func(collation, column string) bool {
		return collation != "" && lacks("'a' < 'b' COLLATE "+collation, "collation "+collation+" of column "+column)
	}
	t.Columns, t.Indexes = slices.Clone(t.Columns), slices.Clone(t.Indexes)
	for i, c := range t.Columns {
		if lacksCollation(c.Collation, c.Name) {
			t.Columns[i].Collation = ""
		}
		if c.Default != "" && lacks(c.Default, "default of column "+c.Name+": "+c.Default) {
			t.Columns[i].Default = ""
		}
	}
	if primary := primaryIndex(t); primary != nil {
		primary.Parts = slices.Clone(primary.Parts)
		for i, part := range primary.Parts {
			if lacksCollation(part.Collation, part.Column) {
				primary.Parts[i].Collation = ""
			}
		}
	}
	t.Checks = slices.DeleteFunc(slices.Clone(t.Checks), func(c engine.Check) bool {
		return lacks(c.Expression, "check "+c.Expression)
	})
	return t, omitted, err
}

func createTableSQL(t *engine.Table) string {
	primary := primaryIndex(t)
	// Only in a column's definition can a key be AUTOINCREMENT, or be an INTEGER that is not the rowid.
	inline := primary != nil && len(primary.Parts) == 1 && primary.Parts[0].Collation == ""
	var items []string
	for _, c := range t.Columns {
		if !inline || c.Name != primary.Parts[0].Column {
			items = append(items, columnSQL(c))
			continue
		}
		key := " PRIMARY KEY"
		if primary.Parts[0].Descending {
			key += " DESC"
		}
		if isRowID(t, c.Name) {
			c.NotNull = false
			if len(t.Sequences) > 0 {
				key += " AUTOINCREMENT"
			}
		}
		items = append(items, columnSQL(c)+key)
	}
	if primary != nil && !inline {
		items = append(items, "PRIMARY KEY ("+sqltext.Join(primary.Parts, ", ", indexPartSQL)+")")
	}
	for _, check := range t.Checks {
		items = append(items, constraintSQL(check.Name, "CHECK ("+check.Expression+")"))
	}
	for _, key := range t.ForeignKeys {
		items = append(items, foreignKeySQL(key))
	}
	var options []string
	if t.WithoutRowID {
		options = append(options, " WITHOUT ROWID")
	}
	if t.Strict {
		options = append(options, " STRICT")
	}
	return sqltext.Fill("CREATE TABLE {table} (\n\t{items}\n){options}", sqltext.Vars{
		"table": inMain(t.Name), "items": strings.Join(items, ",\n\t"), "options": strings.Join(options, ","),
	})
}

func columnSQL(c engine.Column) string {
	sql := sqltext.Ident(c.Name) + typeSQL(c.Type)
	if c.NotNull {
		sql += " NOT NULL"
	}
	if c.Collation != "" {
		sql += " COLLATE " + c.Collation
	}
	switch {
	case c.Generated != "" && c.Virtual:
		sql += " GENERATED ALWAYS AS (" + c.Generated + ") VIRTUAL"
	case c.Generated != "":
		sql += " GENERATED ALWAYS AS (" + c.Generated + ") STORED"
	case c.Default != "":
		sql += " DEFAULT (" + c.Default + ")"
	}
	return sql
}

// typeSQL is a declared type after a column's name. SQLite reports one that was quoted without its quotes.
func typeSQL(declared string) string {
	ws := lex(declared)
	for i, w := range ws {
		modifiers := i > 0 && i == len(ws)-1 && w.isGroup() && strings.Trim(w.Text[1:], "0123456789+-., ") == ")"
		if !modifiers && (w.Class != sqltext.Word || isDigit(w.Text[0]) || startsConstraint(ws[i:])) {
			return " " + sqltext.Ident(declared)
		}
	}
	if len(ws) == 0 {
		return ""
	}
	return " " + ws.in(declared)
}

func constraintSQL(name, definition string) string {
	if name == "" {
		return definition
	}
	return "CONSTRAINT " + sqltext.Ident(name) + " " + definition
}

func foreignKeySQL(key engine.ForeignKey) string {
	parent := sqltext.Ident(key.Parent.Name)
	if len(key.ParentColumns) > 0 {
		parent += " (" + sqltext.Idents(key.ParentColumns) + ")"
	}
	return constraintSQL(key.Name, strings.TrimSpace(sqltext.Fill("FOREIGN KEY ({columns}) REFERENCES {parent} {options}",
		sqltext.Vars{"columns": sqltext.Idents(key.Columns), "parent": parent, "options": key.Options})))
}

func indexPartSQL(part engine.IndexPart) string {
	sql := part.Expression
	if part.Column != "" {
		sql = sqltext.Ident(part.Column)
	} else if part.Collation != "" && !lex(sql).isOperand() {
		sql = "(" + sql + ")"
	}
	if part.Collation != "" {
		sql += " COLLATE " + part.Collation
	}
	if part.Descending {
		sql += " DESC"
	}
	return sql
}

func (s *sinkTx) CreateStage(ctx context.Context, t *engine.Table, stage engine.Name) error {
	bare := t.Stage(stage)
	bare.Columns = slices.Clone(bare.Columns)
	for i := range bare.Columns {
		bare.Columns[i].NotNull, bare.Columns[i].Default = false, ""
	}
	if err := s.Drop(ctx, stage); err != nil {
		return err
	}
	_, err := s.Create(ctx, bare)
	return err
}

func (s *sinkTx) Drop(ctx context.Context, table engine.Name) error {
	return s.tx.run(ctx, "DROP TABLE IF EXISTS "+inMain(table))
}
