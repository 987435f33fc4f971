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
	// A record's hash is a weighted sum of its fields' hashes, in which NULL counts as 0. The seed ties each field to
	// its row, or else two rows could swap a value unseen. The first field gives a row of NULLs a hash too.
	hashSQL = `pg_catalog.hash_record_extended(ROW(0{fields}), {seed})`
	// The sum is exact, and only its low 64 bits are kept.
	sumSQL    = `CAST((COALESCE(pg_catalog.sum({hash}), 0) % 18446744073709551616 + 18446744073709551616) % 18446744073709551616 AS text)`
	bucketSQL = `pg_catalog.hashint8({key}) & {mask}`
	// Unlike <> ALL, this is a hash lookup in every version.
	unexcusedSQL = `({key} = ANY ({excused}::int8[])) IS NOT TRUE`
)

// postgresHasher hashes inside both servers. Rows move only from buckets that differ.
type postgresHasher struct {
	*comparison
	// keys and rows hold each side's expressions for the hashes.
	keys, rows map[*side]string
}

// newPostgresHasher returns nil unless the servers can bring every column to a common form.
func newPostgresHasher(c *comparison) *postgresHasher {
	if c.source.probe == "" || c.source.probe != c.copy.probe || c.rec.Rules.Convert != nil {
		return nil
	}
	forms := make([]string, len(c.source.sel.Columns))
	for i, from := range c.source.sel.Columns {
		if forms[i] = commonForm(from, c.copy.sel.Columns[i], c.source.encoding == c.copy.encoding); forms[i] == "" {
			return nil
		}
	}
	hash := func(fields []string, seed string) string {
		return sqltext.Fill(hashSQL, sqltext.Vars{"seed": seed, "fields": sqltext.Join(fields, "", func(f string) string { return ", " + f })})
	}
	// A key of one integer is its own hash.
	isInteger := func(column engine.Column) bool { return column.Kind == engine.KindInteger && column.NotNull }
	ownHash := len(c.key) == 1 && isInteger(c.source.sel.Columns[c.key[0]]) && isInteger(c.copy.sel.Columns[c.key[0]])
	h := &postgresHasher{comparison: c, keys: map[*side]string{}, rows: map[*side]string{}}
	for _, s := range []*side{&c.source, &c.copy} {
		var values, fields, others []string
		for i, column := range s.sel.Columns {
			value := engine.Quote(s.table.Name.Name) + "." + engine.Quote(column.Name)
			if column.Expression != "" {
				value = "CAST(" + column.Expression + " AS " + column.Type + ")"
			}
			values, fields = append(values, value), append(fields, sqltext.Fill(forms[i], sqltext.Vars{"value": value}))
			if !slices.Contains(c.key, i) {
				others = append(others, fields[i])
			}
		}
		if h.keys[s] = hash(pick(fields, c.key), "0"); ownHash {
			h.keys[s] = "CAST(" + values[c.key[0]] + " AS int8)"
		}
		if h.rows[s] = hash(others, h.keys[s]); c.rec.Rules.Key != nil {
			h.rows[s] = hash(nil, hash(fields, "0")) // no index makes such a key unique
		}
	}
	return h
}

// commonForm is SQL for a {value} that has the same hash in both columns exactly when the copy is right, or empty if
// there is none. A type's own hash serves only where it keeps all apart: those of numeric and float do not, and
// those of 64-bit types fold them to 32 bits.
func commonForm(from, to engine.Column, sameEncoding bool) string {
	text := `pg_catalog.textsend(CAST({value} AS text))` // in UTF-8
	if sameEncoding {
		text = `CAST({value} AS text) COLLATE pg_catalog."C"`
	}
	both := func(prefixes ...string) bool {
		has := func(c engine.Column) bool {
			return slices.ContainsFunc(prefixes, func(p string) bool { return c.Type == p || strings.HasPrefix(c.Type, p+"(") })
		}
		return has(from) && has(to)
	}
	switch kind := to.Kind; {
	case both("smallint", "integer"):
		return `CAST({value} AS int4)`
	case both("text", "character varying"):
		return text
	case kind == engine.KindDecimal && (from.Kind == kind || from.Kind == engine.KindInteger):
		if from.Type == to.Type || to.Precision == 0 {
			return `pg_catalog.numeric_send(CAST({value} AS numeric))`
		}
		return `pg_catalog.numeric_send(pg_catalog.trim_scale(CAST({value} AS numeric)))` // the column fixes the scale
	case kind == engine.KindFloat && from.Kind == kind && (from.Type == to.Type || to.Type == "double precision"):
		return `pg_catalog.float8send(CAST({value} AS float8))`
	case from.Kind == kind && formsByKind[kind] != "":
		return formsByKind[kind]
	case from.Type != to.Type:
		return ""
	case from.TextOnly || strings.Contains(from.Type, "."): // the binary form may hold OIDs
		return sqltext.Fill(text, sqltext.Vars{"value": "ROW({value})"})
	}
	return `pg_catalog.record_send(ROW({value}))`
}

var formsByKind = map[engine.Kind]string{
	engine.KindInteger:     `pg_catalog.int8send(CAST({value} AS int8))`,
	engine.KindBoolean:     `CAST({value} AS boolean)`,
	engine.KindBytes:       `CAST({value} AS bytea)`,
	engine.KindDate:        `CAST({value} AS date)`,
	engine.KindUUID:        `CAST({value} AS uuid)`,
	engine.KindTime:        `pg_catalog.time_send({value})`,
	engine.KindTimestamp:   `pg_catalog.timestamp_send({value})`,
	engine.KindTimestampTZ: `pg_catalog.timestamptz_send({value})`,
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
