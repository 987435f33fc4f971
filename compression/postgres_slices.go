package compression

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const (
	// A slice of this many rows ends before it would have to give way.
	briefSliceRows = 20_000

	postgresMeasure = `
SET LOCAL jit = off;
SELECT count(*), coalesce(sum({bytes}), 0)::bigint, count(*) FILTER (WHERE {old}), count(*) FILTER (WHERE {marked} AND {old}),
  pg_relation_filenode(t.tableoid)::text
FROM {rows} t GROUP BY t.tableoid`

	postgresFiles = `SELECT pg_relation_filenode(id)::text FROM ` + postgresTree + ` tree(id)`

	postgresLeafBlocks = `
SELECT pg_relation_size(id) / current_setting('block_size')::bigint FROM ` + postgresTree + ` tree(id)`

	postgresPeriods = `
SELECT {period}::text, count(*), min(t.ctid)::text, max(t.ctid)::text
FROM {rows} t WHERE {old} GROUP BY {period} ORDER BY {period}`

	postgresIndex = `
DROP TABLE IF EXISTS {directory};
CREATE UNLOGGED TABLE {directory} AS
  SELECT DISTINCT ON (1) {hash} AS hash, t.tableoid AS rel, t.ctid AS tid FROM {rows} t
  WHERE {any marked} AND {marked} AND {old};
ALTER TABLE {directory} ADD PRIMARY KEY (hash)`
)

// census is what measuring found out about the table.
type census struct {
	rows, old, marked int64
	files             []string // of the partitions with old rows; a rewrite replaces them, and moves the rows
}

// scan reads the table at READ COMMITTED. A snapshot from before it waited for a migration's lock would see the
// rewritten table as empty.
func (f *postgresFolder) scan(ctx context.Context, work func(engine.Tx) error) error {
	return transact(ctx, f.db, engine.Write, work)
}

func (f *postgresFolder) measure(ctx context.Context) (size Size, err error) {
	err = f.scan(ctx, func(tx engine.Tx) error {
		size, f.census = Size{}, census{}
		return tx.Query(ctx, func(leaf []engine.Value) error {
			size.Rows += leaf[0].Int()
			size.Bytes += leaf[1].Int()
			f.census.rows = size.Rows
			f.census.old += leaf[2].Int()
			f.census.marked += leaf[3].Int()
			if leaf[2].Int() > 0 {
				f.census.files = append(f.census.files, leaf[4].String())
			}
			return nil
		}, fill(postgresMeasure, f.vars))
	})
	// A first run need not look for rows that earlier ones folded.
	f.vars["any marked"] = fmt.Sprint(f.census.marked > 0)
	return size, err
}

// sliced reports whether the table is cut up. A few old rows in a large table are one slice, until that must give way.
func (f *postgresFolder) sliced() bool {
	return f.census.old > int64(f.sliceRows) || f.shrunk && f.census.rows > int64(f.sliceRows)
}

// spans reports whether a group can lie in several slices.
func (f *postgresFolder) spans() bool { return f.period == "" && f.sliced() }

// shrink makes later slices smaller, unless they are brief already.
func (f *postgresFolder) shrink() bool {
	scanned := f.census.rows // one period may be most of the table
	if f.spans() {
		scanned = int64(f.sliceRows)
	}
	if scanned <= briefSliceRows {
		return false
	}
	smaller := max(int(min(scanned, int64(f.sliceRows))/16), briefSliceRows)
	f.sliceRows, f.period, f.shrunk = min(f.sliceRows, smaller), "", true
	return true
}

func (f *postgresFolder) index(ctx context.Context) error {
	if !f.spans() {
		return nil
	}
	var columns, parts []string
	for i, name := range f.Dimensions {
		cast := f.hashableCast(ctx, name)
		columns, parts = append(columns, of("t", name)+cast), append(parts, fmt.Sprint("d", i, cast))
	}
	f.vars["hash"] = "hash_record_extended(ROW(" + strings.Join(columns, ", ") + "), 0)"
	f.vars["hash of d"] = "hash_record_extended(ROW(" + strings.Join(parts, ", ") + "), 0)"
	return transact(ctx, f.db, engine.Write, func(tx engine.Tx) error {
		_, err := tx.Exec(ctx, fill(postgresIndex, f.vars))
		return err
	})
}

// hashableCast makes a dimension fit for hashing. The few types that have no hash, such as money and bit, have one
// spelling for each value, so their text serves.
func (f *postgresFolder) hashableCast(ctx context.Context, name string) string {
	const probe = `SELECT hash_record_extended(ROW((SELECT {column} FROM {rows} t LIMIT 1)), 0)`
	if f.table.Column(name).Kind == engine.KindOther && transact(ctx, f.db, engine.Read, func(tx engine.Tx) error {
		_, err := engine.QueryRow(ctx, tx, fill(probe, f.vars, sqltext.Vars{"column": of("t", name)}))
		return err
	}) != nil {
		return "::text"
	}
	return ""
}

func (f *postgresFolder) sweep(ctx context.Context, visit func(slice string) error) error {
	if f.census.old == 0 {
		return nil
	}
	if !f.sliced() {
		return visit("true")
	}
	plan := f.blockSlices
	if f.period != "" {
		plan = f.periodSlices
	}
	var all []string
	err := f.scan(ctx, func(tx engine.Tx) (err error) {
		all, err = plan(ctx, tx)
		return err
	})
	if err != nil {
		return err
	}
	for _, slice := range all {
		if err := visit(slice); err != nil {
			return err
		}
	}
	return f.scan(ctx, func(tx engine.Tx) error {
		files, err := texts(ctx, tx, postgresFiles, f.table.Name.SQL())
		if err == nil && slices.ContainsFunc(f.census.files, func(file string) bool { return !slices.Contains(files, file) }) {
			return errStaleSlices
		}
		return err
	})
}

// blockSlices cuts the table into ranges of blocks, so that each block is read by one slice. A range applies to all
// partitions at once.
func (f *postgresFolder) blockSlices(ctx context.Context, tx engine.Tx) (all []string, err error) {
	var leaves []int64
	var blocks int64
	err = tx.Query(ctx, func(row []engine.Value) error {
		leaves = append(leaves, row[0].Int())
		blocks += row[0].Int()
		return nil
	}, postgresLeafBlocks, f.table.Name.SQL())
	sliceBlocks := int64(float64(blocks) * float64(f.sliceRows) / float64(f.census.rows))
	for from := int64(0); ; {
		if leaves = slices.DeleteFunc(leaves, func(size int64) bool { return size <= from }); len(leaves) == 0 {
			return all, err
		}
		to := min(from+max(sliceBlocks/int64(len(leaves)), 1), slices.Max(leaves))
		all = append(all, fmt.Sprintf("t.ctid >= '(%d,0)' AND t.ctid < '(%d,0)'", from, to))
		from = to
	}
}

// periodSlices packs whole periods into slices. Each is bounded by the positions of its rows too, which spares the
// rest of the table a scan when periods were written in order.
func (f *postgresFolder) periodSlices(ctx context.Context, tx engine.Tx) (all []string, err error) {
	period := of("t", f.period)
	var first string
	var rows int64
	var low, high position
	err = tx.Query(ctx, func(row []engine.Value) error {
		from, to, value := parsePosition(row[2]), parsePosition(row[3]), postgresLiteral(row[0])
		if rows == 0 || rows+row[1].Int() > int64(f.sliceRows) || row[0].IsNull() {
			all = append(all, "")
			first, rows, low, high = value, 0, from, to
		}
		rows, low, high = rows+row[1].Int(), min(low, from), max(high, to)
		periods := fmt.Sprintf("%s BETWEEN %s AND %s", period, first, value)
		if row[0].IsNull() {
			periods = period + " IS NULL"
		}
		all[len(all)-1] = fmt.Sprintf("%s AND t.ctid >= '(%d,0)' AND t.ctid < '(%d,0)'", periods, low, high+1)
		return nil
	}, fill(postgresPeriods, f.vars, sqltext.Vars{"period": period}))
	return all, err
}

// position is the block of a row.
type position int64

func parsePosition(ctid engine.Value) (block position) {
	_, _ = fmt.Sscanf(ctid.String(), "(%d,", &block) // the server wrote it
	return block
}
