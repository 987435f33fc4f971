package sqlite

import (
	"context"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// lookup is the way to find the rows that have a key.
type lookup struct {
	key     engine.Key
	indexed bool
	// hint names the index, since stale statistics could make SQLite scan the table for every key.
	hint string
	// collations are the index's, by folded column name. A comparison under any other cannot use it.
	collations map[string]string
}

// The second half is an INTEGER PRIMARY KEY, if the table has one.
const selectLookups = `
SELECT i.name, i."unique", p.name, p.coll, p.seqno
FROM pragma_index_list($1, 'main') AS i, pragma_index_xinfo(i.name, 'main') AS p
WHERE p.key AND NOT i.partial
UNION ALL
SELECT NULL, 1, name, 'BINARY', 0 FROM pragma_table_xinfo($1, 'main')
WHERE pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list($1, 'main') WHERE origin = 'pk')
ORDER BY 2 DESC, 1, 5`

// lookup finds an index that starts with all of the key, or a unique one over a part of it.
func (t *transaction) lookup(ctx context.Context, table engine.Name, key engine.Key) (lookup, error) {
	type candidate struct {
		lookup
		unique, strayed bool
	}
	var candidates []candidate
	err := t.Query(ctx, func(row []engine.Value) error {
		if row[4].Int() == 0 {
			c := candidate{key: key, indexed: true, collations: map[string]string{}, unique: row[1].Bool()}
			if !row[0].IsNull() {
				c.hint = "INDEXED BY " + sqltext.Ident(text(row[0]))
			}
			candidates = append(candidates, c)
		}
		c, column := &candidates[len(candidates)-1], text(row[2])
		c.strayed = c.strayed || !slices.ContainsFunc(key, func(name string) bool { return sameName(name, column) })
		if !c.strayed {
			c.collations[fold(column)] = text(row[3])
		}
		return nil
	}, selectLookups, table.Name)
	for _, c := range candidates {
		if len(c.collations) == len(key) || c.unique && !c.strayed {
			return c.lookup, err
		}
	}
	return lookup{key: key}, err
}

// plannerSeeks reports whether a join will find rows by rowid, which no hint can demand. If the table was last analysed
// with a single row, SQLite scans it for every key.
func (t *transaction) plannerSeeks(ctx context.Context, table engine.Name) (bool, error) {
	if analysed, err := exists(ctx, t, engine.Name{Name: "sqlite_stat1"}); err != nil || !analysed {
		return true, err
	}
	tiny, err := scalar(ctx, t,
		"SELECT 1 FROM main.sqlite_stat1 WHERE tbl = $1 COLLATE NOCASE AND CAST(stat AS INTEGER) < 2", table.Name)
	return !tiny.Bool(), err
}

// match is the condition that a row of the aliased table has these key values, byte for byte. NULL matches NULL.
func (l lookup) match(alias string, values []string) string {
	var terms []string
	for i, name := range l.key {
		column := alias + "." + sqltext.Ident(name)
		// The unary plus keeps affinities out of the comparison.
		if collation, ok := l.collations[fold(name)]; ok {
			terms = append(terms, column+" IS +"+values[i]+" COLLATE "+sqltext.Ident(collation))
		}
		terms = append(terms, values[i]+" COLLATE BINARY IS +"+column)
	}
	return strings.Join(terms, " AND ")
}

// matchExactly is match, but it tells 1 from 1.0 too.
func (l lookup) matchExactly(alias string, values []string) string {
	condition := l.match(alias, values)
	for i, name := range l.key {
		condition += " AND typeof(" + alias + "." + sqltext.Ident(name) + ") = typeof(" + values[i] + ")"
	}
	return condition
}
