package accessplan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// count(*) visits the pages of the smallest index and decodes no row; octet_length loads no overflow page.
const sqliteSize = `
SELECT coalesce(({dense}), (SELECT count(*) FROM {from} {hint})),
       (SELECT coalesce(avg(width), 0.0) FROM (SELECT {width} AS width FROM {from} LIMIT 256))`

// sqliteDense estimates the rows of a large table from 256 windows of 64 rowids, and gives none unless each is nearly
// full. That spares a table which is mostly appended to a pass over all its pages.
const sqliteDense = `
WITH RECURSIVE tablerelay_span(first, length) AS (
	SELECT first, last - first + 1 FROM (` + sqliteSpan + `)
), tablerelay_windows(start, number) AS (
	SELECT first, 1 FROM tablerelay_span WHERE length BETWEEN 100000 AND 1e15
	UNION ALL SELECT first + length * number / 256, number + 1 FROM tablerelay_windows, tablerelay_span WHERE number < 256
), tablerelay_counts(filled) AS MATERIALIZED (
	SELECT (SELECT count(*) FROM {from} WHERE {rowid} BETWEEN tablerelay_windows.start AND tablerelay_windows.start + 63)
	FROM tablerelay_windows
)
SELECT CAST(length * avg(filled) / 64 AS integer) FROM tablerelay_counts, tablerelay_span HAVING min(filled) >= 56`

const sqliteSpan = `SELECT (SELECT min({rowid}) FROM {from}) AS first, (SELECT max({rowid}) FROM {from}) AS last`

// Text from a UTF-16 file is converted as it is read, and as a boundary may then sort elsewhere than its row.
const sqliteCheapKey = `SELECT $1 <= $2 AND encoding = 'UTF-8' FROM pragma_encoding`

// Equal spans of rowids are even enough if at least this share of the rowids is in use.
const denseShare = 0.8

func measureSQLite(ctx context.Context, source engine.Source, t *engine.Table) ([]leaf, error) {
	r := Request{Source: source, Table: t}
	stored := slices.DeleteFunc(slices.Clone(t.Columns), func(c engine.Column) bool { return c.Virtual })
	vars := sqltext.Vars{"from": r.from(), "width": widthOf(t, stored), "rowid": qualified(t, t.RowID), "dense": "NULL", "hint": ""}
	if slices.ContainsFunc(t.Indexes, func(index engine.Index) bool { return needsApplication(t, index) }) {
		vars["hint"] = "NOT INDEXED"
	}
	if t.RowID != "" {
		vars["dense"] = sqltext.Fill(sqliteDense, vars)
	}
	var l leaf
	err := r.look(ctx, func(tx engine.Tx) error {
		return tx.Query(ctx, func(row []engine.Value) error {
			l.rows = row[0].Int()
			l.bytes = int64(float64(l.rows) * (row[1].Float() + float64(len(stored))))
			return nil
		}, sqltext.Fill(sqliteSize, vars))
	})
	return []leaf{l}, err
}

// needsApplication reports whether an index has a collation that is not built in, and that our connection may lack.
func needsApplication(t *engine.Table, index engine.Index) bool {
	return slices.ContainsFunc(index.Parts, func(p engine.IndexPart) bool {
		if column := t.Column(p.Column); column != nil {
			p.Collation = cmp.Or(p.Collation, column.Collation)
		}
		return !slices.Contains([]string{"", `"BINARY"`, `"NOCASE"`, `"RTRIM"`}, strings.ToUpper(p.Collation))
	})
}

// widthOf adds up by halves, since a table may have more columns than an expression may have levels.
func widthOf(t *engine.Table, columns []engine.Column) string {
	if len(columns) == 1 {
		return "coalesce(octet_length(" + qualified(t, columns[0].Name) + "), 0)"
	}
	half := len(columns) / 2
	return "(" + widthOf(t, columns[:half]) + " + " + widthOf(t, columns[half:]) + ")"
}

func rowIDPart(t *engine.Table) part {
	if t.Column(t.RowID) != nil {
		return part{column: t.RowID, value: engine.Quote(t.RowID), integer: true, nullsFirst: true}
	}
	return part{value: qualified(t, t.RowID), position: true, nullsFirst: true}
}

// splitRowIDs works out dense rowids by arithmetic, and walks along others.
func splitRowIDs(ctx context.Context, r Request) ([]Chunk, error) {
	o := order{rowIDPart(r.Table)}
	if r.Filter.SQL != "" {
		return o.split(ctx, r, walkIndex)
	}
	var first, last int64
	err := r.look(ctx, func(tx engine.Tx) error {
		return tx.Query(ctx, func(row []engine.Value) error {
			first, last = row[0].Int(), row[1].Int()
			return nil
		}, sqltext.Fill(sqliteSpan, sqltext.Vars{"from": r.from(), "rowid": qualified(r.Table, r.Table.RowID)}))
	})
	if err != nil {
		return nil, err
	}
	// The difference of two int64s always fits a uint64.
	if float64(r.Rows) < denseShare*float64(uint64(last-first)) {
		return o.split(ctx, r, walkIndex)
	}
	return o.split(ctx, r, func(context.Context, Request, order) ([]cut, error) {
		span := last - first + 1
		n := min(divideUp(span, r.ChunkRows), span)
		cuts := make([]cut, n)
		for i := range n {
			cuts[i].rows = portionOf(r.Rows, i, n)
			if i < n-1 {
				first += portionOf(span, i, n)
				cuts[i].end = boundary{engine.IntValue(first)}
			}
		}
		return cuts, nil
	})
}
