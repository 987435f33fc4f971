package sqlite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// analysisLimit is the number of rows of each index that ANALYZE samples, as SQLite's manual advises.
const analysisLimit = 1000

func (s *sinkTx) CreateIndex(ctx context.Context, t *engine.Table, index engine.Index) (omitted []string, err error) {
	d, err := s.target(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(d.Indexes, func(has engine.Index) bool { return serves(has, index) }) {
		return nil, nil
	}
	vars := sqltext.Vars{
		"unique": "", "where": "", "name": sqltext.Ident(s.freeIndexName(t.Name, index)),
		"table": sqltext.Ident(t.Name.Name), "parts": sqltext.Join(index.Parts, ", ", indexPartSQL),
	}
	if index.Unique {
		vars["unique"] = "UNIQUE "
	}
	if index.Where != "" {
		vars["where"] = " WHERE " + index.Where
	}
	err = s.tx.run(ctx, sqltext.Fill("CREATE {unique}INDEX main.{name} ON {table} ({parts}){where}", vars))
	switch plain := plainParts(index.Columns()); {
	case isUnknown(err) && index.Unique && index.Where == "" && len(plain) > 0 && !slices.Equal(plain, index.Parts):
		// This may be the key's index, and what is unique under any collation is unique byte for byte.
		index.Parts = plain
		_, err = s.CreateIndex(ctx, t, index)
		return []string{"collation of index " + index.Name}, err
	case isUnknown(err):
		return []string{fmt.Sprintf("index %s: %v", index.Name, err)}, nil
	case isRowFault(err):
		return nil, s.blameDouble(ctx, t, index, err)
	}
	return nil, err
}

// serves reports whether an index that a table has makes the wanted one needless.
func serves(has, wanted engine.Index) bool {
	return (has.Unique || !wanted.Unique) && has.Where == wanted.Where &&
		slices.EqualFunc(has.Parts, wanted.Parts, func(a, b engine.IndexPart) bool {
			return sameName(a.Column, b.Column) && a.Expression == b.Expression && sameName(a.Collation, b.Collation) &&
				(a.Descending == b.Descending || len(has.Parts) == 1)
		})
}

// freeIndexName is needed because all tables and indexes of a file share one namespace.
func (s *sinkTx) freeIndexName(table engine.Name, index engine.Index) string {
	wanted := index.Name
	if wanted == "" || isReserved(wanted) || isOwn(wanted) {
		wanted = indexName(table, index.Columns())
	}
	name := wanted
	for n := 2; s.cache.schema.byName[fold(name)].form != ""; n++ {
		name = fmt.Sprintf("%s_%d", wanted, n)
	}
	return name
}

const selectDouble = `
SELECT +{key} FROM {table} WHERE ({where}) AND ({parts}) = ({parts}) GROUP BY {parts} HAVING count(*) > 1 LIMIT 1`

// blameDouble names a row that kept a unique index from being built.
func (s *sinkTx) blameDouble(ctx context.Context, t *engine.Table, index engine.Index, cause error) error {
	key, where := t.KeyColumns(), "1"
	if len(key) == 0 {
		key = t.Columns[:1]
	}
	if index.Where != "" {
		where = index.Where
	}
	row, err := engine.QueryRow(ctx, s.tx, sqltext.Fill(selectDouble, sqltext.Vars{
		"table": inMain(t.Name), "key": sqltext.Join(engine.Names(key), ", +", sqltext.Ident), "where": where,
		"parts": sqltext.Join(index.Parts, ", ", func(part engine.IndexPart) string {
			part.Descending = false
			return indexPartSQL(part)
		}),
	}))
	if err != nil {
		return errors.Join(cause, err)
	}
	if row == nil {
		return cause
	}
	return engine.NewRowError(t.Key, key, row, "", cause)
}

func (s *sinkTx) Analyze(ctx context.Context, t *engine.Table) error {
	return s.with(ctx, pragma{"analysis_limit", analysisLimit}, func() error {
		return s.tx.run(ctx, "ANALYZE "+inMain(t.Name))
	})
}

// with changes a setting for the length of some work.
func (s *sinkTx) with(ctx context.Context, setting pragma, work func() error) error {
	was, err := scalar(ctx, s.tx, "PRAGMA "+setting.name)
	if err != nil {
		return err
	}
	if err = s.tx.run(ctx, setting.sql()); err == nil {
		err = work()
	}
	return first(err, s.raw.run(context.WithoutCancel(ctx), pragma{setting.name, was.Int()}.sql()))
}

const (
	addSequence = `
INSERT INTO main.sqlite_sequence (name, seq)
SELECT $1, 0 WHERE NOT EXISTS (SELECT 1 FROM main.sqlite_sequence WHERE name = $1)`
	raiseSequence = `
UPDATE main.sqlite_sequence SET seq = max(seq, $2, (SELECT coalesce(max(t.{rowid}), 0) FROM {table} AS t))
WHERE name = $1`
)

// SetSequences has work only with AUTOINCREMENT; any other rowid follows the highest by itself.
func (s *sinkTx) SetSequences(ctx context.Context, t *engine.Table) error {
	d, err := s.target(ctx, t.Name)
	if err != nil || !d.text.autoincrement {
		return err
	}
	var last int64
	for _, counter := range t.Sequences {
		if counter.Last != nil && isRowID(d.Table, counter.Column) {
			last = max(last, *counter.Last)
		}
	}
	if _, err := s.tx.Exec(ctx, addSequence, d.Name.Name); err != nil {
		return err
	}
	vars := sqltext.Vars{"table": inMain(d.Name), "rowid": sqltext.Ident(d.RowID)}
	_, err = s.tx.Exec(ctx, sqltext.Fill(raiseSequence, vars), d.Name.Name, last)
	return err
}

// AddForeignKeys can only list those that are missing: Create has made all that SQLite can.
func (s *sinkTx) AddForeignKeys(ctx context.Context, t *engine.Table) (omitted []string, err error) {
	d, err := s.target(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	for _, key := range t.ForeignKeys {
		if !hasForeignKey(d.ForeignKeys, key) {
			omitted = append(omitted, describeForeignKey(key)+", which SQLite cannot add to a table that exists")
		}
	}
	return omitted, nil
}

func hasForeignKey(keys []engine.ForeignKey, wanted engine.ForeignKey) bool {
	return slices.ContainsFunc(keys, func(key engine.ForeignKey) bool {
		return sameName(key.Parent.Name, wanted.Parent.Name) && slices.EqualFunc(key.Columns, wanted.Columns, sameName)
	})
}

const selectOrphan = `
SELECT c.rowid FROM pragma_foreign_key_check($1, 'main') AS c WHERE c.fkid = $2 LIMIT 1`

func (s *sinkTx) ValidateForeignKeys(ctx context.Context, t *engine.Table) error {
	d, err := s.target(ctx, t.Name)
	if err != nil {
		return err
	}
	for i, key := range d.ForeignKeys {
		if !hasForeignKey(t.ForeignKeys, key) {
			continue
		}
		orphan, err := engine.QueryRow(ctx, s.tx, selectOrphan, d.Name.Name, len(d.ForeignKeys)-1-i)
		if err != nil {
			return fmt.Errorf("check the %s: %w", describeForeignKey(key), err)
		}
		if orphan != nil {
			fault := &engine.RowError{
				Column: strings.Join(key.Columns, ", "),
				Err:    fmt.Errorf("the %s finds no row there", describeForeignKey(key)),
			}
			if d.RowID != "" {
				fault.Key = d.RowID + "=" + orphan[0].String()
			}
			return fault
		}
	}
	return nil
}
