package replication

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// mostInQuery is the number of excused keys that each chunk's statement may list.
const mostInQuery = 100_000

// PostgreSQL's 64-bit hash functions never change, since they place rows in partitions; but they follow the
// processor's byte order.
const postgresProbe = `SELECT pg_catalog.hashtextextended('the order of bytes' COLLATE pg_catalog."C", 0),
	pg_catalog.current_setting('server_encoding')`

const (
	// Unlike a XOR of its fields, a row's hash is not linear: two rows cannot swap a value unseen in the sum.
	rowHashSQL = `pg_catalog.hashint4extended(0, {fields})`
	// The sum is exact, and only its low 64 bits are kept.
	sumSQL    = `CAST((COALESCE(pg_catalog.sum({hash}), 0) % 18446744073709551616 + 18446744073709551616) % 18446744073709551616 AS text)`
	bucketSQL = `{key} & {mask}`
	// Unlike <> ALL, this is a hash lookup in every version.
	unexcusedSQL = `({key} = ANY ({excused}::int8[])) IS NOT TRUE`
)

// seedStep gives each column a seed of its own, so that no two can swap their values unseen. Any odd number will do
// that keeps 1,600 of them within an int4.
const seedStep = 1_000_003

// postgresHasher hashes inside both servers. Rows move only from buckets that differ.
type postgresHasher struct {
	*comparison
	// keys and rows hold each side's expressions for the hashes.
	keys, rows map[*side]string
}

// newPostgresHasher returns nil unless the servers can hash every column alike.
func newPostgresHasher(c *comparison) *postgresHasher {
	if c.source.probe == "" || c.source.probe != c.copy.probe || c.rec.Rules.Convert != nil {
		return nil
	}
	hashes := make([]string, len(c.source.sel.Columns))
	for i, from := range c.source.sel.Columns {
		if hashes[i] = valueHash(from, c.copy.sel.Columns[i], c.source.encoding == c.copy.encoding); hashes[i] == "" {
			return nil
		}
	}
	xor := func(fields []string) string { return "(" + strings.Join(fields, " # ") + ")" }
	h := &postgresHasher{comparison: c, keys: map[*side]string{}, rows: map[*side]string{}}
	for _, s := range []*side{&c.source, &c.copy} {
		fields := make([]string, len(hashes))
		for i, column := range s.sel.Columns {
			value := engine.Quote(s.table.Name.Name) + "." + engine.Quote(column.Name)
			if column.Expression != "" {
				value = "CAST(" + column.Expression + " AS " + column.Type + ")"
			}
			fields[i] = sqltext.Fill("COALESCE("+hashes[i]+", 0)", sqltext.Vars{"value": value, "seed": strconv.Itoa((i + 1) * seedStep)})
		}
		h.keys[s], h.rows[s] = xor(pick(fields, c.key)), sqltext.Fill(rowHashSQL, sqltext.Vars{"fields": xor(fields)})
	}
	return h
}

// valueHash is SQL that hashes a {value} under a {seed}, alike in both columns exactly when the copy is right, or empty
// if there is none. This is all the work that a row costs, so it hashes values where they lie, with no record or text
// of the whole. But a type's own hash serves only where it keeps all values apart: that of numeric ignores the sign
// and the scale, that of float takes -0 for 0, and those of bigint and the times fold them to 32 bits.
func valueHash(from, to engine.Column, sameEncoding bool) string {
	text := textHash
	if !sameEncoding {
		text = func(value string) string { return bytesHash(`pg_catalog.textsend(CAST(` + value + ` AS text))`) } // in UTF-8
	}
	isText := func(c engine.Column) bool {
		return c.Type == "text" || strings.HasPrefix(c.Type, "character varying") && c.Kind == engine.KindText
	}
	switch kind := to.Kind; {
	case isText(from) && isText(to):
		return text(`{value}`)
	case kind == engine.KindDecimal && (from.Kind == kind || from.Kind == engine.KindInteger):
		if from.Type == to.Type || to.Precision == 0 {
			return textHash(`{value}`)
		}
		return textHash(`pg_catalog.trim_scale(CAST({value} AS numeric))`) // the column fixes the scale
	case kind == engine.KindFloat && from.Kind == kind && (from.Type == to.Type || to.Type == "double precision"):
		const float = `CAST({value} AS float8)`
		return `CASE WHEN ` + float + ` <> 0 THEN pg_catalog.hashfloat8extended(` + float + `, {seed}) ELSE ` + textHash(float) + ` END`
	case from.Kind == kind && hashesByKind[kind] != "":
		return hashesByKind[kind]
	case from.Type != to.Type:
		return ""
	case from.TextOnly || strings.Contains(from.Type, "."): // the binary form may hold OIDs
		return text(`ROW({value})`)
	}
	return bytesHash(`pg_catalog.record_send(ROW({value}))`)
}

var hashesByKind = map[engine.Kind]string{
	engine.KindInteger: integerHash(`{value}`),
	engine.KindBoolean: integerHash(`CAST(CAST({value} AS boolean) AS int4)`),
	engine.KindBytes:   bytesHash(`CAST({value} AS bytea)`),
	engine.KindUUID:    `pg_catalog.uuid_hash_extended({value}, {seed})`,
	engine.KindDate: `CASE WHEN pg_catalog.isfinite({value}) THEN ` + integerHash(`{value} - DATE '2000-01-01'`) +
		` ELSE ` + textHash(`{value}`) + ` END`,
	engine.KindTime:        textHash(`pg_catalog.encode(pg_catalog.time_send({value}), 'hex')`),
	engine.KindTimestamp:   textHash(`pg_catalog.encode(pg_catalog.timestamp_send({value}), 'hex')`),
	engine.KindTimestampTZ: textHash(`pg_catalog.encode(pg_catalog.timestamptz_send({value}), 'hex')`),
}

// integerHash gives the value as the seed, of which all 64 bits count.
func integerHash(value string) string {
	return `pg_catalog.hashint4extended({seed}, CAST(` + value + ` AS int8))`
}

func textHash(value string) string {
	return `pg_catalog.hashtextextended(CAST(` + value + ` AS text) COLLATE pg_catalog."C", {seed})`
}

// bytesHash needs a record, since SQL cannot call the hash of bytea before PostgreSQL 18.
func bytesHash(value string) string {
	return `pg_catalog.hash_record_extended(ROW(` + value + `), {seed})`
}

func (h *postgresHasher) coarse() bool { return true }

func integerColumn(sql string) engine.Column {
	return engine.Column{Name: "value", Kind: engine.KindInteger, Expression: sql}
}

func (h *postgresHasher) bucket(s *side) string {
	return sqltext.Fill(bucketSQL, sqltext.Vars{"key": h.keys[s], "mask": strconv.Itoa(buckets - 1)})
}

func (h *postgresHasher) hashKeys(ctx context.Context, tx engine.Tx, sel engine.Selection, each func(int64)) error {
	sel.Columns = []engine.Column{integerColumn(h.keys[&h.source])}
	return tx.Read(h.source.table, sel).Rows(ctx, func(rows *engine.Rows) error {
		for row := range rows.All() {
			each(row[0].Int())
		}
		return nil
	})
}

// selection selects the rows of a chunk that are not excused, and that meet a further condition.
func (h *postgresHasher) selection(s *side, chunk engine.Range, also string) (sel engine.Selection, err error) {
	var unexcused engine.Condition
	if len(s.excused) > 0 {
		unexcused.SQL = sqltext.Fill(unexcusedSQL, sqltext.Vars{"key": h.keys[s], "excused": arraySQL(s.excused)})
	}
	sel = s.sel
	sel.Range = chunk
	sel.Filter, err = engine.Postgres.And(sel.Filter, engine.Condition{SQL: also}, unexcused)
	return sel, err
}

func arraySQL[N int | int64](numbers []N) string {
	return "'{" + sqltext.Join(numbers, ",", func(n N) string { return strconv.FormatInt(int64(n), 10) }) + "}'"
}

func (h *postgresHasher) tally(ctx context.Context, tx engine.Tx, s *side, chunk engine.Range, byBucket bool, into *tallies) error {
	sel, err := h.selection(s, chunk, "")
	if err != nil {
		return err
	}
	bucket := "0"
	if sel.Grouped = byBucket; byBucket {
		bucket = h.bucket(s)
	}
	sel.Columns = []engine.Column{
		integerColumn(bucket), integerColumn("pg_catalog.count(*)"),
		{Name: "sum", Kind: engine.KindText, Expression: sqltext.Fill(sumSQL, sqltext.Vars{"hash": h.rows[s]})},
	}
	return tx.Read(s.table, sel).Rows(ctx, func(rows *engine.Rows) error {
		for row := range rows.All() {
			sum, err := strconv.ParseUint(row[2].String(), 10, 64)
			if err != nil {
				return err
			}
			into.add(int(row[0].Int()), row[1].Int(), sum)
		}
		return nil
	})
}

func (h *postgresHasher) fetch(ctx context.Context, tx engine.Tx, s *side, chunk engine.Range, wanted []int, each rowFunc) error {
	sel, err := h.selection(s, chunk, fmt.Sprintf("(%s) = ANY (%s::int4[])", h.bucket(s), arraySQL(wanted)))
	if err != nil {
		return err
	}
	return h.local.read(ctx, tx, s, sel, each)
}

// A row's text tells all values apart, where a type may have no equality, or one that takes two values for one.
const amongSQL = `CAST(ROW({columns}) AS text) COLLATE pg_catalog."C" IN (SELECT CAST(ROW({columns}) AS text) FROM ({rows}) AS wrong)`

// postgresAmong is true of a row that is identical to one of these.
func postgresAmong(columns []engine.Column, rows *engine.Rows) engine.Condition {
	return engine.Condition{SQL: sqltext.Fill(amongSQL, sqltext.Vars{
		"columns": sqltext.Idents(engine.Names(columns)),
		"rows":    keysSQL(&engine.Table{Dialect: engine.Postgres, Columns: columns}, slices.Collect(rows.All())),
	})}
}
