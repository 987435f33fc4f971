package main

import (
	"database/sql"
	"fmt"
	"hash/maphash"
	"math"
	"strings"
)

// A digest stands for a set of rows, in any order.
type digest struct {
	rows int64
	hash string
	// rough and ratios leave out what a pipe of text loses: a float's last digits, and NULL as against ''.
	rough  uint64
	ratios float64
}

// remembered takes a digest once for a database that does not change.
func (db *database) remembered(key string, take func() digest) digest {
	d, known := db.digests[key]
	if !known {
		if d = take(); db.digests != nil {
			db.digests[key] = d
		}
	}
	return d
}

// serverDigest hashes a table or a query in parentheses inside PostgreSQL.
func (t *trial) serverDigest(db *database, relation string) digest {
	return db.remembered(relation, func() (d digest) {
		// A record's hash is linear in its fields. Without the second hash, two rows could swap values unseen.
		query := `SELECT count(*), coalesce(sum(hashint8extended(hash_record_extended(r, 0), 0)), 0)::text FROM ` + relation + ` r`
		check(db.SQL.QueryRowContext(t.ctx, query).Scan(&d.rows, &d.hash))
		return d
	})
}

var seed = maphash.MakeSeed()

// ordersDigest hashes what the values of orders mean, in either engine and whatever the columns' types.
func (t *trial) ordersDigest(db *database) digest {
	return db.remembered("meaning", func() (d digest) {
		rows := must(db.SQL.QueryContext(t.ctx, `
			SELECT id, customer_id, status, CAST(amount AS double precision), ratio, CAST(placed_at AS text),
			       CAST(ship_on AS text), CAST(ref AS text), CAST(paid AS text), note
			FROM orders`))
		defer rows.Close()
		type meaning struct {
			id, customer                      int64
			status, placed, shipOn, ref, note string
			cents                             float64
			paid                              bool
		}
		type exactly struct {
			meaning
			amount, ratio  float64
			shipped, noted bool
		}
		// Every form of a time in UTC has the same digits, but for zeros at the end.
		punctuation := strings.NewReplacer("-", "", ":", "", " ", "", "T", "", ".", "", "+", "", "Z", "")
		var (
			e            exactly
			shipOn, note sql.NullString
			paid         string
			hash         uint64
		)
		for rows.Next() {
			check(rows.Scan(&e.id, &e.customer, &e.status, &e.amount, &e.ratio, &e.placed, &shipOn, &e.ref, &paid, &note))
			e.placed = strings.TrimRight(punctuation.Replace(e.placed), "0")
			e.cents, e.paid = math.Round(e.amount*100), paid == "1" || paid == "t" || paid == "true"
			e.shipOn, e.shipped, e.note, e.noted = shipOn.String, shipOn.Valid, note.String, note.Valid
			d.rows++
			d.rough += maphash.Comparable(seed, e.meaning)
			d.ratios += e.ratio
			hash += maphash.Comparable(seed, e)
		}
		check(rows.Err())
		d.hash = fmt.Sprint(hash)
		return d
	})
}

func requireSame(what string, want, got digest) {
	require(want.rows == got.rows && want.hash == got.hash,
		"wrong result in %s: %d rows with hash %s, not %d with %s", what, got.rows, got.hash, want.rows, want.hash)
}

// requireEqual checks that the target has the rows of the source. Where SQLite takes part, that is the table orders.
func (t *trial) requireEqual(source, target *database) {
	if source.Dialect == lite || target.Dialect == lite {
		requireSame("orders", t.ordersDigest(source), t.ordersDigest(target))
		return
	}
	tables := t.text(source, `
		SELECT string_agg(relname, ' ') FROM pg_class
		WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition`)
	for name := range strings.FieldsSeq(tables) {
		requireSame(name, t.serverDigest(source, name), t.serverDigest(target, name))
	}
}

// requireAlike is requireEqual for a peer that goes through text, and is let off what that loses.
func (t *trial) requireAlike(source, target *database) {
	if source.Dialect == pg && target.Dialect == pg {
		t.requireEqual(source, target)
		return
	}
	want, got := t.ordersDigest(source), t.ordersDigest(target)
	require(want.rows == got.rows && want.rough == got.rough && math.Abs(want.ratios-got.ratios) <= 1e-9*want.ratios,
		"wrong result in orders: %+v, not %+v", got, want)
}

// requireFinished checks that a loaded target is logged, keyed, indexed and analysed.
func (t *trial) requireFinished(source, target *database) {
	if target.Dialect == lite {
		require(t.count(target, `SELECT count(*) FROM pragma_table_info('orders') WHERE pk`) == 1, "orders has no key")
		require(t.count(target, `SELECT count(*) FROM sqlite_stat1 WHERE tbl = 'orders'`) > 0, "orders is not analysed")
		return
	}
	unfinished := t.text(target, `
		SELECT coalesce(string_agg(relname || ' is not ' || quality, ', '), '')
		FROM pg_class c, LATERAL (VALUES
			('logged', relpersistence = 'p'),
			('keyed', EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indisvalid)),
			('analysed', pg_relation_size(c.oid) = 0 OR EXISTS (SELECT FROM pg_statistic WHERE starelid = c.oid))
		) AS v(quality, holds)
		WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND NOT holds`)
	require(unfinished == "", "%s", unfinished)
	if source.Dialect == pg {
		const indexes = `SELECT count(*) FROM pg_indexes WHERE schemaname = 'public'`
		want, got := t.count(source, indexes), t.count(target, indexes)
		require(want == got, "the target has %d indexes, not %d", got, want)
	}
}
