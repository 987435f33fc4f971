package accessplan

import (
	"context"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	// A chunk costs a transaction on each side, which is nothing beside 4 MB. Past 16 MB, PostgreSQL's COPY
	// writes out its own earlier pages, waiting for the WAL to do so, and the key's build must read them back.
	leastChunkBytes = 4 << 20
	mostChunkBytes  = 15 << 20
	// Between those sizes a table gets this many chunks, two for each of eight workers.
	spread = 16
)

// leaf is a table or partition that holds rows, with estimates of its size.
type leaf struct {
	partition   engine.Name // zero for the table itself
	rows, bytes int64
	pages       int64 // on PostgreSQL, without TOAST
	chunkRows   int64
}

// outgrowsPages reports whether the rows of one page are several chunks' worth, by the values that they keep elsewhere.
func (l leaf) outgrowsPages() bool { return l.pages > 0 && l.bytes/l.pages > 2*leastChunkBytes }

func (l leaf) fits() bool     { return l.rows <= l.chunkRows }
func (l leaf) width() float64 { return float64(l.bytes) / float64(max(l.rows, 1)) }

// measure returns at least one leaf. A partitioned table that fits in one chunk is one leaf.
func (p AccessPlanner) measure(ctx context.Context, t *engine.Table) ([]leaf, error) {
	measure := measureSQLite
	if p.Source.Dialect() == engine.Postgres {
		measure = measurePostgres
	}
	leaves, err := measure(ctx, p.Source, t)
	if err != nil {
		return nil, err
	}
	var whole leaf
	for _, l := range leaves {
		whole.rows += l.rows
		whole.bytes += l.bytes
	}
	chunkBytes := min(max(whole.bytes/spread, leastChunkBytes), mostChunkBytes)
	size := func(l *leaf) {
		switch {
		case p.ChunkRows > 0:
			l.chunkRows = p.ChunkRows
		case l.bytes <= chunkBytes:
			l.chunkRows = max(l.rows, 1)
		default:
			l.chunkRows = max(int64(float64(chunkBytes)/l.width()), 1)
		}
	}
	if size(&whole); whole.fits() {
		return []leaf{whole}, nil
	}
	for i := range leaves {
		size(&leaves[i])
	}
	return leaves, nil
}

func divideUp(a, b int64) int64 { return (a-1)/b + 1 }

// portionOf is the i-th of n even parts of total.
func portionOf(total, i, n int64) int64 {
	if i < total%n {
		return total/n + 1
	}
	return total / n
}
