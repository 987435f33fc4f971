package replication

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// longestName is PostgreSQL's limit on an identifier, in bytes.
const longestName = 63

// design works out the copy's table: the source's as the rules leave it, translated by the sink.
func (p mapper) design(m *mapping) error {
	table := *m.Source
	table.Name = m.Rules.targetName(table.Name, p.sink.dialect)
	table.Extras = nil
	d := draft{Table: &table, source: m.Source, rules: m.Rules, omitted: slices.Clone(m.Source.Extras)}

	if err := d.setColumns(m.Reads, p.sink.dialect); err != nil {
		return err
	}
	d.setIndexes()
	d.setChecks()
	d.setForeignKeys(p.chosen, p.sink.dialect)
	d.setSequences()
	d.setPartitions()
	d.setLocals(p.chosen, p.sink.dialect)
	d.setOrigin()

	m.Design, m.omitted = d.Table, d.omitted
	if p.sink.designer != nil {
		design, omitted, err := p.sink.designer.Design(d.Table)
		if err != nil {
			return err
		}
		m.Design, m.omitted = design, append(m.omitted, omitted...)
	}
	if m.Rules.Partition == nil {
		return nil
	}
	return m.Rules.Partition.apply(m.Design, m.Rules)
}

// draft is a copy's table in the making, still in the source's dialect. What depends on a column that the rules
// change could reject good rows, and is left out.
type draft struct {
	*engine.Table
	source  *engine.Table
	rules   Rules
	omitted []string
}

func (d *draft) omit(kind, name string) {
	d.omitted = append(d.omitted, strings.TrimSpace(kind+" "+name)+", which the rules affect")
}

// affects reports whether the rules change what a piece of the source's SQL means.
func (d *draft) affects(sql string) bool {
	if sql != "" && d.rules.ConvertVersion != "" {
		return true
	}
	return slices.ContainsFunc(d.source.Columns, func(c engine.Column) bool {
		return (d.rules.drops(c.Name) || d.rules.rule(c.Name).changes()) && d.Dialect.Mentions(sql, c.Name)
	})
}

func (d *draft) setColumns(reads []engine.Column, target engine.Dialect) error {
	d.Columns = nil
	for _, column := range reads {
		rule := d.rules.rule(column.Name)
		column.Name, column.TargetType, column.Expression = rule.targetName(), rule.Type, ""
		if rule.Type != "" {
			column.Default, column.Identity, column.Collation = "", "", ""
		}
		if target != d.Dialect || rule.Type != "" || d.affects(column.Generated) {
			column.Generated, column.Virtual = "", false
		}
		if d.rules.ConvertVersion != "" && !slices.Contains(d.source.Key, rule.Name) {
			column.NotNull = false
		}
		if d.Dialect == engine.SQLite && column.Type == "" && !rule.Constant.IsNull() {
			column.Type, column.Kind = constantType(rule.Constant)
		}
		if d.Column(column.Name) != nil {
			return fmt.Errorf("two columns would be named %s", column.Name)
		}
		d.Columns = append(d.Columns, column)
	}
	d.Key, _ = d.rules.keeps(d.source.Key)
	if d.source.Column(d.RowID) != nil {
		d.RowID = d.rules.rule(d.RowID).targetName()
	}
	if len(d.Key) == 0 {
		d.Key, d.RowID, d.WithoutRowID = nil, "", false
	}
	return nil
}

func constantType(v engine.Value) (string, engine.Kind) {
	switch v.Class() {
	case engine.Int:
		return "INTEGER", engine.KindInteger
	case engine.Bool:
		return "BOOLEAN", engine.KindBoolean
	case engine.Float:
		return "REAL", engine.KindFloat
	case engine.Blob:
		return "BLOB", engine.KindBytes
	default:
		return "TEXT", engine.KindText
	}
}

func (d *draft) setIndexes() {
	d.Indexes = nil
	for _, index := range d.source.Indexes {
		// A Go rule may make any values equal but the key's.
		converted := index.Unique && d.rules.ConvertVersion != "" && !slices.Equal(index.Columns(), d.source.Key)
		kept := !converted && !d.affects(index.Where) && !d.affects(index.Definition)
		index.Parts = slices.Clone(index.Parts)
		for i, part := range index.Parts {
			rule := d.rules.rule(part.Column)
			switch {
			case part.Column == "":
				kept = kept && !d.affects(part.Expression)
			case d.rules.drops(part.Column), rule.computes():
				kept = false
			case rule.Type != "":
				index.Parts[i] = engine.IndexPart{Column: rule.targetName(), Descending: part.Descending}
			default:
				index.Parts[i].Column = rule.targetName()
			}
		}
		index.Include, _ = d.rules.keeps(index.Include)
		if kept {
			d.Indexes = append(d.Indexes, index)
		} else {
			d.omit("index", index.Name)
		}
	}
}

func (d *draft) setChecks() {
	d.Checks = nil
	for _, check := range d.source.Checks {
		if d.affects(check.Expression) {
			d.omit("check", check.Name)
		} else {
			d.Checks = append(d.Checks, check)
		}
	}
}

func (d *draft) setForeignKeys(chosen map[engine.Name]Rules, target engine.Dialect) {
	d.ForeignKeys = nil
	for _, key := range d.source.ForeignKeys {
		parent, copied := chosen[key.Parent]
		if !copied {
			d.omitted = append(d.omitted, fmt.Sprintf("foreign key to %s, which is not copied", key.Parent))
			continue
		}
		columns, ours := d.rules.keeps(key.Columns)
		parentColumns, theirs := parent.keeps(key.ParentColumns)
		whole := parent.Where.SQL == "" && parent.ConvertVersion == "" && parent.Partition == nil
		if !ours || !theirs || !whole || d.rules.ConvertVersion != "" || encode(parent.Origin) != encode(d.rules.Origin) {
			d.omit("foreign key to", key.Parent.String())
			continue
		}
		key.Columns, key.ParentColumns, key.Parent = columns, parentColumns, parent.targetName(key.Parent, target)
		d.ForeignKeys = append(d.ForeignKeys, key)
	}
}

func (d *draft) setSequences() {
	d.Sequences = nil
	for _, sequence := range d.source.Sequences {
		names, kept := d.rules.keeps([]string{sequence.Column})
		if !kept || d.rules.rule(sequence.Column).Type != "" {
			continue
		}
		sequence.Column = names[0]
		if d.Column(sequence.Column).Identity != "" {
			sequence.Name = d.moved(sequence.Name)
		} else if d.moved(sequence.Name) != sequence.Name {
			// The column's default names the sequence, so it stays where it is, and may serve other copies too.
			sequence.Owned = false
		}
		d.Sequences = append(d.Sequences, sequence)
	}
}

func (d *draft) setPartitions() {
	if d.rules.Partition != nil || d.affects(d.PartitionBy) ||
		slices.ContainsFunc(d.Partitions, func(p engine.Partition) bool { return d.affects(p.PartitionBy) }) {
		if d.PartitionBy != "" {
			d.omit("partitioning by", d.PartitionBy)
		}
		d.PartitionBy, d.Partitions = "", nil
	}
	d.Partitions = slices.Clone(d.Partitions)
	for i, partition := range d.Partitions {
		d.Partitions[i].Name, d.Partitions[i].Parent = d.moved(partition.Name), d.moved(partition.Parent)
	}
}

// setLocals keeps what single partitions have, if the copy has those partitions and no other source's rows in them.
func (d *draft) setLocals(chosen map[engine.Name]Rules, target engine.Dialect) {
	d.Locals = nil
	for _, local := range d.source.Locals {
		if d.PartitionBy == "" || target != d.Dialect || d.rules.Origin != nil {
			d.omitted = append(d.omitted, fmt.Sprintf("the indexes and constraints of partition %s", local.Name))
			continue
		}
		source := *d.source
		source.Indexes, source.Checks, source.ForeignKeys = local.Indexes, local.Checks, local.ForeignKeys
		part := draft{Table: &engine.Table{Name: d.moved(local.Name), Dialect: d.Dialect}, source: &source, rules: d.rules}
		part.setIndexes()
		part.setChecks()
		part.setForeignKeys(chosen, target)
		d.Locals, d.omitted = append(d.Locals, part.Table), append(d.omitted, part.omitted...)
	}
}

// moved names something that goes along with the table when the rules rename it.
func (d *draft) moved(name engine.Name) engine.Name {
	if name == d.source.Name {
		return d.Name
	}
	override(&name.Schema, d.rules.Schema)
	if d.rules.Table != "" {
		name.Name = derivedName(d.rules.Table, strings.TrimPrefix(name.Name, d.source.Name.Name+"_"))
	}
	return name
}

func derivedName(table, suffix string) string {
	name := table + "_" + suffix
	if len(name) <= longestName {
		return name
	}
	digest := sqltext.Digest(name)
	return strings.ToValidUTF8(name[:longestName-len(digest)], "") + digest
}

// setOrigin puts the origin's column first in all that must be unique, or refers to what is.
func (d *draft) setOrigin() {
	origin := d.rules.Origin
	if origin == nil {
		return
	}
	first := []string{origin.Column}
	d.Share, d.RowID, d.Sequences = origin, "", nil
	for i, column := range d.Columns {
		if column.Identity != "" || slices.ContainsFunc(d.source.Sequences, func(s engine.Sequence) bool {
			return d.rules.rule(s.Column).targetName() == column.Name
		}) {
			d.Columns[i].Identity, d.Columns[i].Default = "", ""
		}
	}
	*d.Column(origin.Column) = engine.Column{Name: origin.Column, Type: "text", Kind: engine.KindText, NotNull: true}
	if d.Key != nil {
		d.Key = slices.Concat(first, d.Key)
	}
	d.Indexes = slices.DeleteFunc(d.Indexes, func(index engine.Index) bool { return index.Definition != "" })
	for i, index := range d.Indexes {
		if index.Unique {
			d.Indexes[i].Parts = slices.Insert(index.Parts, 0, engine.IndexPart{Column: origin.Column})
		}
	}
	for i, key := range d.ForeignKeys {
		d.ForeignKeys[i].Columns = slices.Concat(first, key.Columns)
		d.ForeignKeys[i].ParentColumns = slices.Concat(first, key.ParentColumns)
	}
}

func (p Partitioning) apply(design *engine.Table, rules Rules) error {
	column := design.Column(rules.rule(p.Column).targetName())
	switch {
	case design.Dialect != engine.Postgres:
		return errors.New("only a PostgreSQL target can be partitioned")
	case column == nil:
		return fmt.Errorf("the copy has no column %q to partition by", p.Column)
	case (p.Hash > 0) == (len(p.Bounds) > 0):
		return errors.New("partition either by hash or by bounds")
	}

	method, bounds := "HASH", make([]string, p.Hash)
	for i := range bounds {
		bounds[i] = fmt.Sprintf("FOR VALUES WITH (MODULUS %d, REMAINDER %d)", p.Hash, i)
	}
	if p.Hash == 0 {
		// NULL goes to the default partition, which also takes what lies below the first bound.
		method, bounds = "RANGE", []string{"DEFAULT"}
		for i, from := range p.Bounds {
			to := "MAXVALUE"
			if i+1 < len(p.Bounds) {
				to = sqltext.PostgresString(p.Bounds[i+1])
			}
			bounds = append(bounds, fmt.Sprintf("FOR VALUES FROM (%s) TO (%s)", sqltext.PostgresString(from), to))
		}
	}
	design.PartitionBy = method + " (" + engine.Quote(column.Name) + ")"
	for i, bound := range bounds {
		name := engine.Name{Schema: design.Name.Schema, Name: derivedName(design.Name.Name, "p"+strconv.Itoa(i))}
		design.Partitions = append(design.Partitions, engine.Partition{Name: name, Parent: design.Name, Bound: bound})
	}

	// PostgreSQL wants the partition's column in every unique index.
	for i, index := range design.Indexes {
		if index.Unique && !slices.ContainsFunc(index.Parts, func(p engine.IndexPart) bool { return p.Column == column.Name }) {
			design.Indexes[i].Parts = append(slices.Clone(index.Parts), engine.IndexPart{Column: column.Name})
			design.Indexes[i].Primary = index.Primary && column.NotNull
		}
	}
	return nil
}
