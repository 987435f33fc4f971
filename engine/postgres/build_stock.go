package postgres

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// stock is what a target already has of the things that some tables need.
type stock struct {
	schemas   map[string]bool
	relations map[engine.Name]bool
	types     map[engine.Name]bool
	labels    map[engine.Name][]string
	published bool

	made       map[engine.Name]bool  // the sequences that provide created
	identities map[identityOf]string // the options of identity columns
}

type identityOf struct {
	table  engine.Name
	column string
}

const stockSQL = `
SELECT 'schema', nspname, '', '', 0::real FROM pg_namespace WHERE nspname = ANY ({schemas}::name[])
UNION ALL SELECT 'relation', nspname, relname, '', 0 FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relname = ANY ({names}::name[])
UNION ALL SELECT 'type', nspname, typname, '', 0 FROM pg_type JOIN pg_namespace n ON n.oid = typnamespace
	WHERE typname = ANY ({types}::name[])
UNION ALL SELECT 'type', nspname, collname, '', 0 FROM pg_collation JOIN pg_namespace n ON n.oid = collnamespace
	WHERE collname = ANY ({types}::name[])
UNION ALL SELECT 'type', '', extname, '', 0 FROM pg_extension
UNION ALL SELECT 'label', nspname, typname, enumlabel, enumsortorder
	FROM pg_enum JOIN pg_type t ON t.oid = enumtypid JOIN pg_namespace n ON n.oid = typnamespace
	WHERE typname = ANY ({types}::name[])
UNION ALL SELECT 'publication', '', '', '', 0 FROM pg_publication
ORDER BY 5`

func (s *sinkTx) takeStock(ctx context.Context, relations, types []engine.Name, first ...string) (*stock, error) {
	var schemas, names, typeNames []string
	for _, name := range relations {
		schemas, names = append(schemas, name.Schema), append(names, name.Name)
	}
	for _, name := range types {
		schemas, typeNames = append(schemas, name.Schema), append(typeNames, name.Name)
	}
	rows, err := s.query(ctx, append(first, sqltext.Fill(stockSQL, sqltext.Vars{
		"schemas": textArraySQL(slices.Compact(schemas)), "names": textArraySQL(names), "types": textArraySQL(typeNames),
	}))...)
	k := &stock{
		schemas: map[string]bool{"": true}, relations: map[engine.Name]bool{}, types: map[engine.Name]bool{},
		labels: map[engine.Name][]string{}, made: map[engine.Name]bool{}, identities: map[identityOf]string{},
	}
	for _, row := range rows {
		switch name := (engine.Name{Schema: row[1], Name: row[2]}); row[0] {
		case "schema":
			k.schemas[name.Schema] = true
		case "relation":
			k.relations[name] = true
		case "type":
			k.types[name] = true
		case "label":
			k.labels[name] = append(k.labels[name], row[3])
		default:
			k.published = true
		}
	}
	return k, err
}

// lacksCommon reports whether a table needs something made that others may be making too.
func (k *stock) lacksCommon(t *engine.Table) bool {
	return t.Share != nil || !k.schemas[t.Name.Schema] ||
		slices.ContainsFunc(t.Partitions, func(p engine.Partition) bool { return !k.schemas[p.Name.Schema] }) ||
		slices.ContainsFunc(t.Sequences, func(q engine.Sequence) bool {
			return !k.relations[q.Name] && (!q.Owned || !k.schemas[q.Name.Schema])
		}) ||
		slices.ContainsFunc(t.Types, func(y engine.Type) bool {
			return !k.types[stockName(y)] || !slices.Equal(k.labels[y.Name], y.Labels)
		})
}

func stockName(y engine.Type) engine.Name {
	if y.Form == "extension" {
		y.Name.Schema = "" // a database has it once, in whatever schema
	}
	return y.Name
}

func (k *stock) schema(name string) []string {
	if k.schemas[name] {
		return nil
	}
	k.schemas[name] = true
	return []string{"CREATE SCHEMA " + engine.Quote(name)}
}

// provide makes the schemas, types and sequences that tables need and the target lacks. An enum that is there gets the
// labels that it is missing.
func (s *sinkTx) provide(ctx context.Context, tables []*engine.Table, omitted *omissions) (*stock, error) {
	var relations, types []engine.Name
	for _, t := range tables {
		relations = append(relations, t.Name)
		for _, p := range t.Partitions {
			relations = append(relations, p.Name)
		}
		for _, sequence := range t.Sequences {
			relations = append(relations, sequence.Name)
		}
		for _, needed := range t.Types {
			types = append(types, needed.Name)
		}
	}
	k, err := s.takeStock(ctx, relations, types)
	if err == nil && slices.ContainsFunc(tables, k.lacksCommon) {
		// The lock is held from here on, so that two transactions never create one thing.
		k, err = s.takeStock(ctx, relations, types, lockSQL("pg_advisory_xact_lock", "create"))
	}
	if err != nil {
		return nil, err
	}
	var statements []string
	for _, name := range relations {
		statements = append(statements, k.schema(name.Schema)...)
	}
	if _, err := s.exec(ctx, statements...); err != nil {
		return nil, err
	}
	statements = nil
	for _, t := range tables {
		for _, needed := range t.Types {
			if err := s.provideType(ctx, t, k, needed, omitted); err != nil {
				return nil, err
			}
		}
		for _, sequence := range t.Sequences {
			c := t.Column(sequence.Column)
			if c != nil && (hasDefault(*c) || sequence.Owned && c.Identity == "") && !k.relations[sequence.Name] {
				k.relations[sequence.Name], k.made[sequence.Name] = true, true
				statements = append(statements, "CREATE SEQUENCE "+sequence.Name.SQL()+" "+sequence.Options)
			}
		}
	}
	_, err = s.exec(ctx, statements...)
	return k, err
}

func (s *sinkTx) provideType(ctx context.Context, t *engine.Table, k *stock, needed engine.Type, omitted *omissions) error {
	name := stockName(needed)
	if k.types[name] {
		return s.addLabels(ctx, k, needed)
	}
	k.types[name], k.labels[name] = true, needed.Labels
	if _, err := s.exec(ctx, k.schema(needed.Name.Schema)...); err != nil {
		return err
	}
	// If a column needs it, its table fails next, and names it.
	err := s.try(ctx, needed.Create)
	if needed.Form == "extension" && (lacking(err) || sqlState(err) == stateNoPrivilege) {
		omitted.add(t, "extension %s (%v)", name, err)
		return nil
	} else if err != nil {
		return fmt.Errorf("create %s %s for %s: %w; make it in the target beforehand", needed.Form, name, t.Name, err)
	}
	return nil
}

func (s *sinkTx) addLabels(ctx context.Context, k *stock, enum engine.Type) error {
	var statements []string
	for i, label := range slices.Backward(enum.Labels) {
		if slices.Contains(k.labels[enum.Name], label) {
			continue
		}
		statement := "ALTER TYPE " + enum.Name.SQL() + " ADD VALUE " + sqltext.PostgresString(label)
		if i+1 < len(enum.Labels) {
			statement += " BEFORE " + sqltext.PostgresString(enum.Labels[i+1])
		}
		statements, k.labels[enum.Name] = append(statements, statement), append(slices.Clip(k.labels[enum.Name]), label)
	}
	if _, err := s.exec(ctx, statements...); err != nil {
		return fmt.Errorf("the target's type %s lacks labels of the source's enum: %w", enum.Name, err)
	}
	return nil
}

// An identity takes its type from its column.
var sequenceType = regexp.MustCompile(`\bAS \w+`)

// nameIdentities keeps the options of identity columns, and their sequences' names where those are free.
func (k *stock) nameIdentities(t *engine.Table) {
	for _, sequence := range t.Sequences {
		c := t.Column(sequence.Column)
		if c == nil || c.Identity == "" || c.TargetType != "" {
			continue
		}
		options := sequenceType.ReplaceAllString(sequence.Options, "")
		if sequence.Name.Schema == t.Name.Schema && strings.HasPrefix(sequence.Name.Name, t.Name.Name+"_") && !k.relations[sequence.Name] {
			k.relations[sequence.Name] = true
			options += " SEQUENCE NAME " + sequence.Name.SQL()
		}
		if strings.TrimSpace(options) != "" {
			k.identities[identityOf{t.Name, c.Name}] = " (" + options + ")"
		}
	}
}

func (k *stock) ownSequences(t *engine.Table) []string {
	var statements []string
	for _, sequence := range t.Sequences {
		if sequence.Owned && k.made[sequence.Name] && sequence.Name.Schema == t.Name.Schema {
			statements = append(statements,
				"ALTER SEQUENCE "+sequence.Name.SQL()+" OWNED BY "+t.Name.SQL()+"."+engine.Quote(sequence.Column))
		}
	}
	return statements
}

// partitions makes some partitions of a table. Where there are publications, every table that holds rows gets a replica
// identity: it would refuse deletes until its key is built.
func (k *stock) partitions(t *engine.Table, partitions []engine.Partition) []string {
	var statements []string
	identify := func(name engine.Name, partitionBy string) {
		if k.published && partitionBy == "" {
			statements = append(statements, "ALTER TABLE "+name.SQL()+" REPLICA IDENTITY FULL")
		}
	}
	identify(t.Name, t.PartitionBy)
	for _, p := range partitions {
		statements = append(statements,
			"CREATE TABLE "+p.Name.SQL()+" PARTITION OF "+p.Parent.SQL()+" "+p.Bound+clause("PARTITION BY", p.PartitionBy))
		identify(p.Name, p.PartitionBy)
	}
	return statements
}
