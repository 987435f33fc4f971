package accessplan

import "context"

// RangeScan divides by physical position: ranges of pages on PostgreSQL, of rowids on SQLite. It needs no index,
// statistics or key. A SQLite table without a readable rowid is divided by its key.
func RangeScan() ReadingType { return rangeScan{} }

type rangeScan struct{}

func (rangeScan) Name() string { return "range-scan" }

func (rangeScan) Split(ctx context.Context, r Request) ([]Chunk, error) {
	switch {
	case r.postgres():
		return splitPages(ctx, r)
	case r.Table.RowID != "":
		return splitRowIDs(ctx, r)
	case Index().fitting(r.Table) != nil:
		return Index().Split(ctx, r)
	default:
		return []Chunk{{Rows: r.Rows}}, nil
	}
}
