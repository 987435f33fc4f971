package sqlite

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
)

// described is a table as it is in the file.
type described struct {
	*engine.Table
	sql     string
	text    tableText
	primary engine.Key
}

func (t *transaction) describe(ctx context.Context, s schema, o object) (*described, error) {
	options := lex(o.sql)
	options = options[slices.IndexFunc(options, word.isGroup)+1:]
	d := &described{sql: o.sql, text: parseTable(o.sql), Table: &engine.Table{
		Name:         engine.Name{Name: o.name},
		Dialect:      engine.SQLite,
		WithoutRowID: options.index("WITHOUT") >= 0,
		Strict:       options.index("STRICT") >= 0,
	}}
	for _, step := range []func(context.Context, *transaction, schema) error{
		d.readColumns, d.readIndexes, d.readForeignKeys, d.readSequence,
	} {
		if err := step(ctx, t, s); err != nil {
			return nil, fmt.Errorf("describe %s: %w", o.name, err)
		}
	}
	for _, check := range d.text.checks {
		d.Checks = append(d.Checks, check.Check)
	}
	for _, trigger := range s.triggers[fold(o.name)] {
		d.Extras = append(d.Extras, "trigger "+trigger.name)
	}
	if d.text.onConflict {
		d.Extras = append(d.Extras, "ON CONFLICT clauses")
	}
	return d, nil
}

const selectColumns = `
SELECT name, type, "notnull", dflt_value, hidden = 2, pk FROM pragma_table_xinfo($1, 'main') ORDER BY cid`

func (d *described) readColumns(ctx context.Context, tx *transaction, _ schema) error {
	d.primary = make(engine.Key, len(d.text.columns))
	keyLength := 0
	err := tx.Query(ctx, func(row []engine.Value) error {
		if len(d.Columns) == len(d.text.columns) {
			return fmt.Errorf("cannot find column %s in the table's definition", row[0])
		}
		written := d.text.columns[len(d.Columns)]
		d.Columns = append(d.Columns, withType(engine.Column{
			Name:      text(row[0]),
			NotNull:   row[2].Bool(),
			Default:   defaultExpression(text(row[3])),
			Virtual:   row[4].Bool(),
			Collation: quotedCollation(written.collation, "BINARY"),
			Generated: written.generated,
		}, text(row[1])))
		if place := int(row[5].Int()); place > 0 && place <= len(d.primary) {
			d.primary[place-1], keyLength = text(row[0]), max(keyLength, place)
		}
		return nil
	}, selectColumns, d.Name.Name)
	d.primary = slices.Clip(d.primary[:keyLength])
	return err
}

const selectIndexes = `
SELECT i.name, i."unique", i.origin, p.seqno, p.name, p."desc", p.coll
FROM pragma_index_list($1, 'main') AS i, pragma_index_xinfo(i.name, 'main') AS p
WHERE p.key AND i.name NOT GLOB 'tablerelay_*'
ORDER BY i.origin <> 'pk', i.name, p.seqno`

func (d *described) readIndexes(ctx context.Context, tx *transaction, s schema) error {
	var written []string
	err := tx.Query(ctx, func(row []engine.Value) error {
		name, origin, place := text(row[0]), text(row[2]), int(row[3].Int())
		if place == 0 {
			index := engine.Index{Name: name, Unique: row[1].Bool(), Primary: origin == "pk", Constraint: origin != "c"}
			written, index.Where = parseIndex(s.byName[fold(name)].sql)
			d.Indexes = append(d.Indexes, index)
		}
		part, own := engine.IndexPart{Column: text(row[4]), Descending: row[5].Bool()}, "BINARY"
		switch {
		case !row[4].IsNull():
			own = collationName(d.Column(part.Column).Collation)
		case place < len(written):
			part.Expression = written[place]
		default:
			return fmt.Errorf("cannot find part %d of index %s in its definition", place+1, name)
		}
		part.Collation = quotedCollation(text(row[6]), own)
		index := &d.Indexes[len(d.Indexes)-1]
		index.Parts = append(index.Parts, part)
		return nil
	}, selectIndexes, d.Name.Name)
	if err != nil {
		return err
	}
	d.findRowID()
	d.findKey()
	return nil
}

func (d *described) findRowID() {
	// The only primary key without an index is the rowid itself.
	if len(d.primary) > 0 && primaryIndex(d.Table) == nil {
		d.RowID = d.primary[0]
		d.Column(d.RowID).NotNull = true
		d.Indexes = slices.Insert(d.Indexes, 0, engine.Index{
			Name: d.Name.Name + "_pkey", Parts: plainParts(d.primary), Primary: true, Unique: true, Constraint: true,
		})
	} else if !d.WithoutRowID {
		d.RowID = hiddenRowID(d.Table)
	}
}

func (d *described) findKey() {
	if len(d.primary) > 0 {
		d.Key = d.primary
		return
	}
	unfit := func(name string) bool { return !d.Column(name).NotNull || d.Column(name).Generated != "" }
	for _, index := range d.Indexes {
		columns := index.Columns()
		usable := index.Unique && index.Where == "" && columns != nil && !slices.ContainsFunc(columns, unfit)
		if usable && (d.Key == nil || len(columns) < len(d.Key)) {
			d.Key = columns
		}
	}
}

// SQLite numbers foreign keys from the last to the first. One that names no columns means the parent's primary key.
const selectForeignKeys = `
SELECT f.seq, f."table", f."from",
	coalesce((SELECT p.name FROM pragma_table_xinfo(f."table", 'main') AS p
		WHERE iif(f."to" IS NULL, p.pk = f.seq + 1, p.name = f."to" COLLATE NOCASE)), f."to"),
	f.on_update, f.on_delete
FROM pragma_foreign_key_list($1, 'main') AS f
ORDER BY f.id DESC, f.seq`

func (d *described) readForeignKeys(ctx context.Context, tx *transaction, s schema) error {
	if len(d.text.deferred) == 0 {
		return nil
	}
	return tx.Query(ctx, func(row []engine.Value) error {
		if row[0].Int() == 0 {
			var options []string
			for i, event := range []string{"ON UPDATE ", "ON DELETE "} {
				if action := text(row[4+i]); action != "NO ACTION" {
					options = append(options, event+action)
				}
			}
			if n := len(d.ForeignKeys); n < len(d.text.deferred) && d.text.deferred[n] {
				options = append(options, "DEFERRABLE INITIALLY DEFERRED")
			}
			parent := engine.Name{Name: text(row[1])}
			if o, ok := s.byName[fold(parent.Name)]; ok {
				parent.Name = o.name
			}
			d.ForeignKeys = append(d.ForeignKeys, engine.ForeignKey{Parent: parent, Options: strings.Join(options, " ")})
		}
		key := &d.ForeignKeys[len(d.ForeignKeys)-1]
		key.Columns = append(key.Columns, text(row[2]))
		if !row[3].IsNull() {
			key.ParentColumns = append(key.ParentColumns, text(row[3]))
		}
		return nil
	}, selectForeignKeys, d.Name.Name)
}

func (d *described) readSequence(ctx context.Context, tx *transaction, _ schema) error {
	if !d.text.autoincrement {
		return nil
	}
	last, err := scalar(ctx, tx, "SELECT max(seq) FROM main.sqlite_sequence WHERE name = $1", d.Name.Name)
	counter := engine.Sequence{Name: engine.Name{Name: d.Name.Name + "_" + d.RowID + "_seq"}, Column: d.RowID, Owned: true}
	if last.Class() == engine.Int {
		counter.Last = new(last.Int())
	}
	d.Sequences = []engine.Sequence{counter}
	return err
}

// findColumn finds a column as SQLite would, in any letter case.
func findColumn(t *engine.Table, name string) *engine.Column {
	if exact := t.Column(name); exact != nil {
		return exact
	}
	if i := slices.IndexFunc(t.Columns, func(c engine.Column) bool { return sameName(c.Name, name) }); i >= 0 {
		return &t.Columns[i]
	}
	return nil
}

// hiddenRowID is a name of the rowid that no column has taken, if there is one.
func hiddenRowID(t *engine.Table) string {
	for _, name := range []string{"rowid", "_rowid_", "oid"} {
		if findColumn(t, name) == nil {
			return name
		}
	}
	return ""
}

// isRowID reports whether a column is the table's INTEGER PRIMARY KEY.
func isRowID(t *engine.Table, column string) bool { return t.RowID != "" && sameName(t.RowID, column) }

func primaryIndex(t *engine.Table) *engine.Index {
	if i := slices.IndexFunc(t.Indexes, func(index engine.Index) bool { return index.Primary }); i >= 0 {
		return &t.Indexes[i]
	}
	return nil
}

func plainParts(columns []string) []engine.IndexPart {
	parts := make([]engine.IndexPart, len(columns))
	for i, name := range columns {
		parts[i].Column = name
	}
	return parts
}
