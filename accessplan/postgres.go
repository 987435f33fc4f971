package accessplan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// A migration that holds the table makes planning fail with a passing fault, not wait in the lock's queue.
const postgresLockTimeout = `SET LOCAL lock_timeout = '50ms'`

// The pages are counted now. Statistics give only the rows to a page, and not once the table has doubled.
const postgresSizes = postgresLockTimeout + `;
SELECT c.oid IS NOT NULL,
       pages,
       heap + coalesce(pg_catalog.pg_relation_size(nullif(c.reltoastrelid, 0)), 0),
       CASE WHEN c.relpages > pages / 2 AND c.reltuples >= c.relpages THEN c.reltuples::float8 / c.relpages END,
       CASE WHEN heap <= 1048576 THEN {count} END
FROM pg_catalog.unnest(ARRAY[{names}]::text[]) WITH ORDINALITY AS leaf (name, n)
LEFT JOIN pg_catalog.pg_class c ON c.oid = pg_catalog.to_regclass(leaf.name)
CROSS JOIN LATERAL pg_catalog.pg_relation_size(c.oid) AS heap
CROSS JOIN LATERAL pg_catalog.int8div(heap, pg_catalog.current_setting('block_size')::int8) AS pages
ORDER BY leaf.n`

// samplePages is how many pages are read for the rows to a page, where there are no statistics.
const samplePages = 100

func measurePostgres(ctx context.Context, source engine.Source, t *engine.Table) ([]leaf, error) {
	requests := []Request{{Source: source, Table: t}}
	count := "(SELECT count(*) FROM " + requests[0].from() + ")"
	if t.PartitionBy != "" {
		requests, count = nil, "NULL::int8"
		for _, partition := range t.Partitions {
			if partition.PartitionBy == "" {
				requests = append(requests, Request{Source: source, Table: t, Partition: partition.Name})
			}
		}
	}
	names := sqltext.Join(requests, ", ", func(r Request) string { return sqltext.PostgresString(r.Relation().SQL()) })

	var leaves []leaf
	unknown := map[int]int64{} // the pages of each leaf whose rows are yet to be estimated
	err := engine.Transact(ctx, source, engine.Read, func(tx engine.Tx) error {
		return tx.Query(ctx, func(row []engine.Value) error {
			r := requests[len(leaves)]
			exists, pages, density, counted := row[0].Bool(), row[1].Int(), row[3], row[4]
			l := leaf{partition: r.Partition, bytes: row[2].Int(), pages: pages}
			switch {
			case !exists:
				return fmt.Errorf("%s: %w", r.Relation(), engine.ErrNotFound)
			case !counted.IsNull():
				l.rows = counted.Int()
			case !density.IsNull():
				l.rows = int64(math.Round(density.Float() * float64(pages)))
			case pages > 0:
				unknown[len(leaves)] = pages
			}
			leaves = append(leaves, l)
			return nil
		}, sqltext.Fill(postgresSizes, sqltext.Vars{"names": names, "count": count}))
	})
	if err != nil {
		return nil, err
	}
	for i, pages := range unknown {
		if leaves[i].rows, err = sampleRows(ctx, requests[i], pages); err != nil {
			return nil, err
		}
	}
	return leaves, nil
}

func sampleRows(ctx context.Context, r Request, pages int64) (rows int64, err error) {
	share := min(samplePages/float64(pages), 1)
	err = r.look(ctx, func(tx engine.Tx) error {
		return tx.Query(ctx, func(row []engine.Value) error {
			rows = int64(float64(row[0].Int()) / share)
			return nil
		}, "SELECT count(*) FROM "+r.from()+tableSample(share))
	})
	if share < 1 {
		// The sample may have missed the pages that hold the rows.
		rows = max(rows, pages)
	}
	return rows, err
}

// tableSample reads the same share of the pages each time, so that planning twice gives one plan.
func tableSample(share float64) string {
	return " TABLESAMPLE SYSTEM (" + strconv.FormatFloat(100*share, 'f', -1, 64) + ") REPEATABLE (0)"
}

func countPages(ctx context.Context, r Request) (pages int64, err error) {
	err = r.look(ctx, func(tx engine.Tx) error {
		return tx.Query(ctx, func(row []engine.Value) error {
			pages = row[0].Int()
			return nil
		}, `SELECT pg_catalog.pg_relation_size($1::text::regclass) / pg_catalog.current_setting('block_size')::int8`,
			r.Relation().SQL())
	})
	return pages, err
}

// splitPages gives each chunk as many pages as ChunkRows rows take, whatever the filter: its rows may all lie together.
func splitPages(ctx context.Context, r Request) ([]Chunk, error) {
	storage, err := r.storage(ctx)
	if err != nil {
		return nil, err
	}
	pages, err := countPages(ctx, r)
	if err != nil {
		return nil, err
	}
	share, err := filterShare(ctx, r)
	if err != nil {
		return nil, err
	}
	n := max(min(divideUp(r.Rows, r.ChunkRows), pages), 1)
	cuts := make([]cut, n)
	var page int64
	for i := range n {
		cuts[i].rows = portionOf(int64(share*float64(r.Rows)), i, n)
		if page += portionOf(pages, i, n); i < n-1 {
			cuts[i].end = boundary{engine.TextValue(fmt.Sprintf("(%d,0)", page))}
		}
	}
	return order{ctidPart()}.chunks(engine.Postgres, cuts, storage), nil
}

func ctidPart() part { return part{value: "ctid", cast: "pg_catalog.tid", position: true, loose: true} }

// filterShare is the server's guess at the share of the rows that the filter keeps.
func filterShare(ctx context.Context, r Request) (float64, error) {
	if r.Filter.SQL == "" {
		return 1, nil
	}
	var estimates []float64
	err := r.look(ctx, func(tx engine.Tx) error {
		for _, filter := range []engine.Condition{r.Filter, {}} {
			var args arguments
			where, err := filter.Expand(engine.Postgres, args.bind)
			if err != nil {
				return err
			}
			row, err := engine.QueryRow(ctx, tx, "EXPLAIN (FORMAT JSON) SELECT FROM "+r.from()+" WHERE "+where, args.any()...)
			if err != nil {
				return err
			}
			var explained [1]struct {
				Plan struct {
					Rows float64 `json:"Plan Rows"`
				}
			}
			if err := json.Unmarshal(row[0].Bytes(), &explained); err != nil {
				return err
			}
			estimates = append(estimates, explained[0].Plan.Rows)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return min(estimates[0]/max(estimates[1], 1), 1), nil
}

// Even a table that is only appended to is not quite in order, since short rows fill the gaps in earlier pages.
const postgresCheapKey = `
SELECT pg_catalog.pg_relation_size($4::text::regclass)
		<= pg_catalog.pg_size_bytes(pg_catalog.current_setting('effective_cache_size')) / 2
	OR EXISTS (
		SELECT FROM pg_catalog.pg_stats
		WHERE schemaname = $1 AND tablename = $2 AND attname = $3 AND NOT inherited AND correlation > 0.999)`

// For each column: its type below any domains, and the operators of that type's default B-tree class in the order of
// their strategy numbers. Types that borrow a class, as varchar, enums and arrays do, have no operators here.
const postgresComparisons = `
WITH RECURSIVE base AS (
    SELECT attname, atttypid AS type, false AS domain
    FROM pg_catalog.pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0
  UNION ALL
    SELECT attname, typbasetype, true FROM base JOIN pg_catalog.pg_type t ON t.oid = base.type WHERE typtype = 'd'
)
SELECT attname::text, pg_catalog.format('%s.%I', t.typnamespace::regnamespace, t.typname), domain, (
    SELECT pg_catalog.json_agg(pg_catalog.format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
                               ORDER BY amopstrategy)::text
    FROM pg_catalog.pg_opclass c
    JOIN pg_catalog.pg_am am ON am.oid = c.opcmethod AND amname = 'btree'
    JOIN pg_catalog.pg_amop ON amopfamily = opcfamily AND amoplefttype = t.oid AND amoprighttype = t.oid
    JOIN pg_catalog.pg_operator o ON o.oid = amopopr
    WHERE opcdefault AND opcintype = t.oid AND oprnamespace <> 'pg_catalog'::regnamespace)
FROM base JOIN pg_catalog.pg_type t ON t.oid = base.type
WHERE typtype <> 'd'`

// typeParts makes comparisons agree with ORDER BY. A bare operator need not: outside the search path, citext sorts
// case-blind and compares as text.
func typeParts(ctx context.Context, r Request, o order) error {
	return r.look(ctx, func(tx engine.Tx) error {
		return tx.Query(ctx, func(row []engine.Value) error {
			for i := range o {
				p := &o[i]
				if p.column != string(row[0].Bytes()) || p.integer {
					continue
				}
				p.cast = string(row[1].Bytes())
				if row[2].Bool() {
					// A domain over an enum has no operators.
					p.value = "CAST(" + p.value + " AS " + p.cast + ")"
				}
				if !row[3].IsNull() {
					if err := json.Unmarshal(row[3].Bytes(), &p.operators); err != nil {
						return err
					}
				}
			}
			return nil
		}, postgresComparisons, r.Relation().SQL())
	})
}

// timedOut recognises PostgreSQL's query_canceled.
func timedOut(err error) bool {
	var coded interface{ SQLState() string }
	return errors.As(err, &coded) && coded.SQLState() == "57014"
}
