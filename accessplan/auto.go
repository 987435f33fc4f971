package accessplan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
)

// Fetching rows through an index costs several times as much a row as scanning them, and planning has to walk the
// index too.
const indexPaysBelow = 0.1

// sqliteCachedBytes is the largest table that the system's cache is taken to hold: as much as PostgreSQL's default.
const sqliteCachedBytes = 2 << 30

// choose settles the reading type, and says why.
func (p AccessPlanner) choose(ctx context.Context, t *engine.Table, leaves []leaf) (ReadingType, string, error) {
	small := len(leaves) == 1 && leaves[0].fits()
	index, isIndex := p.ReadingType.(IndexReading)
	switch {
	case isIndex && len(index.over(t)) == 0:
		return RangeScan(), "an index reading was asked for, but the table has no key with an index", nil
	case p.ReadingType != nil:
		return p.ReadingType, "it was asked for", nil
	case small:
		return RangeScan(), "the table fits in one chunk", nil
	case t.Dialect == engine.SQLite && t.RowID == "" && len(Index().over(t)) == 0:
		return RangeScan(), "the table has no readable rowid and no key with an index, so it cannot be divided", nil
	case t.Dialect == engine.SQLite && t.RowID == "":
		return Index(), "the table has no readable rowid, and its key is indexed", nil
	case slices.ContainsFunc(leaves, leaf.outgrowsPages) && len(Index().over(t)) > 0:
		return Index(), "its values are so large that whole pages would make too few chunks", nil
	}
	if column := indexedIn(t, p.Delimitations...); column != "" {
		return Index(column), fmt.Sprintf("every delimitation uses %s, whose index spares each a whole scan", column), nil
	}
	if column := indexedIn(t, p.Filter); column != "" && t.Dialect == engine.Postgres {
		biggest := slices.MaxFunc(leaves, func(a, b leaf) int { return cmp.Compare(a.bytes, b.bytes) })
		share, err := filterShare(ctx, p.request(t, biggest))
		if err != nil {
			return nil, "", err
		}
		if share < indexPaysBelow {
			return Index(column), fmt.Sprintf("the filter keeps about %.2g%% of the rows, and %s is indexed",
				100*share, column), nil
		}
	}
	if p.KeyOrder && len(leaves) == 1 && t.IsPrimary(t.Key) && walkable(t, Index()) && !slices.Equal(t.Key, engine.Key{t.RowID}) {
		if cheap, err := keyIsCheapToFollow(ctx, p.request(t, leaves[0]), leaves[0]); cheap || err != nil {
			return Index(), "the target stores rows in the key's order, and the table lies nearly in it or fits the source's cache", err
		}
	}
	return RangeScan(), "reading in physical order is fastest, and needs no index", nil
}

// keyIsCheapToFollow reports whether reading in the key's order would take few more pages from the disk than a scan.
func keyIsCheapToFollow(ctx context.Context, r Request, l leaf) (cheap bool, err error) {
	query, args := sqliteCheapKey, []any{l.bytes, int64(sqliteCachedBytes)}
	if name := r.Relation(); r.postgres() {
		query, args = postgresCheapKey, []any{name.Schema, name.Name, r.Table.Key[0], name.SQL()}
	}
	err = r.look(ctx, func(tx engine.Tx) error {
		row, err := engine.QueryRow(ctx, tx, query, args...)
		cheap = err == nil && row[0].Bool()
		return err
	})
	return cheap, err
}

// walkable reports whether a reading has an index that any connection can use.
func walkable(t *engine.Table, x IndexReading) bool {
	index := x.fitting(t)
	return index != nil && (t.Dialect != engine.SQLite || !needsApplication(t, *index))
}

// indexedIn finds a column that every condition mentions and that leads an index.
func indexedIn(t *engine.Table, conditions ...engine.Condition) string {
	if len(conditions) == 0 {
		return ""
	}
	for _, column := range t.Columns {
		silent := func(c engine.Condition) bool { return !t.Dialect.Mentions(c.SQL, column.Name) }
		if !slices.ContainsFunc(conditions, silent) && walkable(t, Index(column.Name)) {
			return column.Name
		}
	}
	return ""
}
