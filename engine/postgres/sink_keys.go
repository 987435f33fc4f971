package postgres

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Up to here, keys cost less inside the statement than a temporary table does.
const (
	inlineKeys     = 10_000
	inlineKeyBytes = 1 << 20
)

// rowSet is some rows of a table that is called t: those that meet any of the conditions, joined to from if it is set.
type rowSet struct {
	from       string
	conditions []string
}

// scope is the rows that a change replaces.
func (d *destination) scope(ctx context.Context, change engine.Change) (rowSet, error) {
	share := "TRUE"
	if d.table.Share != nil {
		share = "t." + shareCondition(d.table)
	}
	switch {
	case change.All:
		return rowSet{conditions: []string{share}}, nil
	case change.Keys == nil:
		return rowSet{}, nil
	case len(d.table.Key) == 0:
		return rowSet{}, fmt.Errorf("%s has no key by which to find rows", d.table.Name)
	}
	e, err := d.encoder(d.table.KeyColumns(), *change.Keys)
	if err != nil {
		return rowSet{}, err
	}
	keys := keyReader{encoder: e}
	for i, c := range e.codecs {
		c.column.NotNull = false
		// The server would fail on a key that it cannot read as a type unknown to us, so such keys stay text.
		if c.oid == 0 && !c.sameType || c.oid == pgtype.JSONOID {
			keys.asText = append(keys.asText, d.table.Key[i])
			c.shape = shape{oid: pgtype.TextOID}
		}
	}
	from, err := keys.send(ctx, d, *change.Keys)
	if err != nil || from == "" {
		return rowSet{}, err
	}
	set := rowSet{from: from, conditions: []string{share + " AND " + d.sameKey("t", "k", keys.asText)}}
	if keys.sawNull {
		set.conditions = append(set.conditions, share+" AND "+d.sameNullKey("t", "k"))
	}
	return set, nil
}

// spelledKeys lists the key's columns in which equal values may be spelt differently.
func (d *destination) spelledKeys() []string {
	return slices.DeleteFunc(slices.Clone(d.table.Key), func(name string) bool {
		kind := d.shapes[name].known().kind
		return kind != "" && kind != engine.KindText && kind != engine.KindDecimal && kind != engine.KindFloat &&
			kind != engine.KindOther
	})
}

// sameKey compares keys without NULLs: by equality, which an index serves, and then by spelling.
func (d *destination) sameKey(a, b string, asText []string) string {
	var terms []string
	for _, name := range d.table.Key {
		if !slices.Contains(asText, name) {
			terms = append(terms, fmt.Sprintf("%s.%s = %s.%[2]s", a, engine.Quote(name), b))
		}
	}
	for _, name := range d.spelledKeys() {
		term := `%s.%s::text COLLATE "C" = %s.%[2]s::text COLLATE "C"`
		if slices.Contains(asText, name) { // a row shows a value as it prints, whereas a cast gives an inet a mask
			term = `ROW(%s.%s)::text COLLATE "C" = ROW(%s.%[2]s)::text COLLATE "C"`
		}
		terms = append(terms, fmt.Sprintf(term, a, engine.Quote(name), b))
	}
	return strings.Join(terms, " AND ")
}

// sameNullKey compares keys that hold a NULL, in a way that can still be hashed.
func (d *destination) sameNullKey(a, b string) string {
	hasNull := func(alias string) string {
		return sqltext.Join(d.table.Key, " OR ", func(name string) string { return alias + "." + engine.Quote(name) + " IS NULL" })
	}
	return fmt.Sprintf("(%s) AND (%s) AND %s = %s", hasNull(a), hasNull(b), d.keySpelling(a), d.keySpelling(b))
}

// keySpelling is one text that tells all keys apart.
func (d *destination) keySpelling(alias string) string {
	return "ROW(" + qualified(alias, d.table.Key) + `)::text COLLATE "C"`
}

func qualified(alias string, names []string) string {
	return sqltext.Join(names, ", ", func(name string) string { return alias + "." + engine.Quote(name) })
}

// keyReader brings a feed of keys to the server.
type keyReader struct {
	encoder
	asText  []string
	sawNull bool
}

// send returns a relation called k that holds the keys, or nothing if there are none.
func (r *keyReader) send(ctx context.Context, d *destination, feed engine.Feed) (string, error) {
	var feedErr error
	next, stop := iter.Pull(func(yield func(*engine.Rows) bool) {
		feedErr = feed.Rows(ctx, func(rows *engine.Rows) error {
			if !yield(rows) {
				return errReaderLeft
			}
			return nil
		})
	})
	defer stop()
	keys := engine.NewRows(len(r.codecs))
	// fill reports whether the feed may have more.
	fill := func() bool {
		for keys.Len() <= inlineKeys && keys.Bytes() <= inlineKeyBytes {
			rows, more := next()
			if !more {
				return false
			}
			r.keepFitting(keys, rows)
		}
		return true
	}
	if !fill() {
		return r.inline(keys), feedErr
	}

	all := engine.Feed{Rows: func(_ context.Context, yield func(*engine.Rows) error) error {
		for more := true; keys.Len() > 0; more = more && fill() {
			if err := yield(keys); err != nil {
				return err
			}
			keys.Reset()
		}
		return feedErr
	}}
	table := d.temporary()
	columns := sqltext.Join(r.codecs, ", ", func(c *codec) string { return engine.Quote(c.column.Name) + " " + c.typeName() })
	create := fmt.Sprintf("CREATE TEMP TABLE %s (%s) ON COMMIT DROP", table, columns)
	if _, err := d.copyIn(ctx, table, r.encoder, all, create); err != nil {
		return "", err
	}
	return table + " k", d.sample(ctx, table)
}

// keepFitting leaves out the keys that the columns cannot hold, since no row has them.
func (r *keyReader) keepFitting(kept, keys *engine.Rows) {
	var buf []byte
	for key := range keys.All() {
		var bad int
		if buf, bad = r.appendBinaryRow(buf[:0], key); bad < 0 {
			r.sawNull = r.sawNull || slices.ContainsFunc(key, engine.Value.IsNull)
			kept.Append(key...)
		}
	}
}

func (r *keyReader) inline(keys *engine.Rows) string {
	if keys.Len() == 0 {
		return ""
	}
	var arrays, casts []string
	for i, c := range r.codecs {
		array := []byte{'{'}
		for key := range keys.All() {
			if key[i].IsNull() {
				array = append(array, "NULL,"...)
				continue
			}
			array = append(array, '"')
			for _, b := range c.input(key[i]) {
				if b == '"' || b == '\\' {
					array = append(array, '\\')
				}
				array = append(array, b)
			}
			array = append(array, `",`...)
		}
		array[len(array)-1] = '}'
		arrays = append(arrays, "unnest("+sqltext.PostgresString(string(array))+"::text[])")
		casts = append(casts, fmt.Sprintf("%s::%s AS %[1]s", engine.Quote(c.column.Name), c.typeName()))
	}
	return fmt.Sprintf("(SELECT %s FROM ROWS FROM (%s) AS given(%s)) k",
		strings.Join(casts, ", "), strings.Join(arrays, ", "), sqltext.Idents(r.key))
}

// typeName is the column's type without any domain, whose checks a key need not pass.
func (c *codec) typeName() string {
	if c.oid == 0 {
		return c.column.Type
	}
	return c.String()
}

func (s *sinkTx) temporary() string {
	s.temporaries++
	return "pg_temp.tablerelay_" + strconv.Itoa(s.temporaries)
}

// A small sample tells the planner that keys are distinct, and the memory lets it hash a million of them at once.
const sampleKeysSQL = `
SET LOCAL work_mem = '64MB';
SET LOCAL default_statistics_target = 10;
ANALYZE {table} ({key});
SET LOCAL default_statistics_target TO DEFAULT`

func (d *destination) sample(ctx context.Context, table string) error {
	_, err := d.exec(ctx, sqltext.Fill(sampleKeysSQL, sqltext.Vars{"table": table, "key": sqltext.Idents(d.table.Key)}))
	return err
}
