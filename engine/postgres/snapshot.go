package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// mark is a snapshot's name, and what it could not see.
type mark struct {
	id       string // for SET TRANSACTION SNAPSHOT
	snapshot string // a pg_snapshot
	// Every transaction or subtransaction that the snapshot could not see, and that may yet commit, is at or above
	// floor or in the array open.
	floor, open string
}

func parseMark(text string) (mark, bool) {
	parts := strings.Fields(text)
	if len(parts) != 4 {
		return mark{}, false
	}
	return mark{parts[0], parts[1], parts[2], parts[3]}, true
}

// A pg_snapshot omits subtransactions, and rows carry their ids. So list all ids that are still open, and only then
// (hence the reference to open) look for a transaction of the snapshot's that has ended meanwhile: its
// subtransactions, which all come after it, may be missing from the list. Where the list would be long, or the
// snapshot is a standby's and names no transaction, all from xmin on is suspect.
const exportSQL = `
WITH snapshot AS MATERIALIZED (
	SELECT s, pg_snapshot_xmin(s)::text::int8 AS low, pg_snapshot_xmax(s)::text::int8 AS high FROM pg_current_snapshot() s
), listed AS MATERIALIZED (
	SELECT *, ARRAY(
		SELECT x FROM generate_series(low, high - 1) x
		WHERE high - low <= 200000 AND x % 4294967296 >= 3 AND pg_xact_status(x::text::xid8) = 'in progress' LIMIT 500
	) AS open FROM snapshot
)
SELECT concat_ws(' ', pg_export_snapshot(), s,
	CASE WHEN cardinality(open) = 500 OR high - low > 200000 OR pg_is_in_recovery() THEN low ELSE LEAST(high, (
		SELECT min(x::text::int8) FROM pg_snapshot_xip(s) x WHERE pg_xact_status(x) <> 'in progress')) END,
	open)
FROM listed`

type snapshot struct {
	engine *Engine
	mark   string
	close  func()
}

// Snapshot exports a snapshot, which any number of readers can share. Until it is closed, vacuum keeps the rows that
// it sees.
func (e *Engine) Snapshot(ctx context.Context, _ int) (engine.Snapshot, error) {
	holder, err := e.beginApart(ctx, engine.Read, holderSettings+catalogSettings+exportSQL)
	if err != nil {
		return nil, err
	}
	return &snapshot{engine: e, mark: holder.opening[0].String(), close: sync.OnceFunc(holder.Rollback)}, nil
}

// Join returns a snapshot that this or another process holds open.
func (e *Engine) Join(mark string) engine.Snapshot {
	return &snapshot{engine: e, mark: mark, close: func() {}}
}

func (s *snapshot) Mark() string { return s.mark }

func (s *snapshot) Close() { s.close() }

func (s *snapshot) Begin(ctx context.Context) (engine.Tx, error) {
	t, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (s *snapshot) begin(ctx context.Context) (*tx, error) {
	m, ok := parseMark(s.mark)
	if !ok {
		return nil, fmt.Errorf("%w: %q is not a mark of PostgreSQL's", engine.ErrSnapshotLost, s.mark)
	}
	t, err := s.engine.begin(ctx, engine.Read,
		"SET TRANSACTION SNAPSHOT "+sqltext.PostgresString(m.id)+"; SELECT pg_catalog.pg_current_snapshot()")
	if state := sqlState(err); state == "22023" || state == "42704" || state == "55000" || state == "0A000" {
		return nil, fmt.Errorf("%w: %w", engine.ErrSnapshotLost, err)
	}
	if err != nil {
		return nil, err
	}
	// A restarted server gives out the same names again.
	if t.opening[0].String() != m.snapshot {
		t.Rollback()
		return nil, engine.ErrSnapshotLost
	}
	return t, nil
}

// newerSQL is true of a row that the old snapshot may not have seen. A row keeps the low 32 bits of its writer's id,
// even once frozen, so one that is billions of transactions old may be taken for new, but never the reverse.
const newerSQL = `(({row}.xmin::text::int8 - {floor}) & 4294967295 < {span} AND {row}.xmin::text::int8 >= 3
	OR {row}.xmin::text::int8 = ANY ({open}))`

// Values can change with no new row: by a rewrite, which keeps xmin, or in the catalog alone.
const catalogChangedSQL = `
WITH RECURSIVE tree (oid) AS (
	SELECT pg_catalog.to_regclass($1)::oid
	UNION
	SELECT c.oid FROM tree JOIN pg_catalog.pg_inherits ON inhparent = tree.oid
	JOIN pg_catalog.pg_class c ON c.oid = inhrelid AND c.relispartition
), types AS (
	SELECT t.oid, t.typrelid FROM pg_catalog.unnest($2::text[]) name JOIN pg_catalog.pg_type t ON t.oid = pg_catalog.to_regtype(name)
)
SELECT EXISTS (
	SELECT FROM (
		SELECT xmin FROM pg_catalog.pg_class WHERE oid IN (TABLE tree)
		UNION ALL SELECT xmin FROM pg_catalog.pg_inherits WHERE inhrelid IN (TABLE tree)
		UNION ALL SELECT xmin FROM pg_catalog.pg_namespace
			WHERE oid = (SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass($1))
		UNION ALL SELECT xmin FROM pg_catalog.pg_attribute
			WHERE attrelid = ANY (ARRAY(TABLE tree UNION SELECT typrelid FROM types))
		UNION ALL SELECT xmin FROM pg_catalog.pg_enum WHERE enumtypid IN (SELECT oid FROM types)
	) AS entry WHERE {newer})`

func (s *snapshot) Unchanged(ctx context.Context, table *engine.Table, sel engine.Selection, since string, rows int64) (bool, error) {
	old, ok := parseMark(since)
	if !ok || sel.Keys != nil {
		return false, nil
	}
	t, err := s.begin(ctx)
	if err != nil {
		return false, err
	}
	defer t.Rollback()

	if drift, err := t.drift(ctx, newQuery(table, sel)); err != nil || drift != "" {
		return false, err
	}
	newer, err := t.newerThan(ctx, old)
	if err != nil || newer == nil {
		return false, err
	}
	types := []string{}
	for _, typ := range table.Types {
		if typ.Form == "enum" || typ.Form == "composite" {
			types = append(types, typ.Name.SQL())
		}
	}
	changed, err := engine.QueryRow(ctx, t, sqltext.Fill(catalogChangedSQL, sqltext.Vars{"newer": newer("entry")}),
		newQuery(table, sel).relation().SQL(), types)
	if err != nil || changed[0].Bool() {
		return false, err
	}

	sel.Columns = []engine.Column{{Name: "unchanged", Kind: engine.KindBoolean, Expression: fmt.Sprintf(
		"pg_catalog.count(*) = %d AND pg_catalog.bool_or(%s) IS NOT TRUE", rows, newer(engine.Quote(table.Name.Name)))}}
	var unchanged bool
	err = t.Read(table, sel).Rows(ctx, func(result *engine.Rows) error {
		unchanged = result.Row(0)[0].Bool()
		return nil
	})
	if errors.Is(err, engine.ErrRewritten) {
		return false, nil
	}
	return unchanged && err == nil, err
}

// newerThan returns a maker of newerSQL, or nil if the old snapshot is too old to tell, or not in our past.
func (t *tx) newerThan(ctx context.Context, old mark) (func(row string) string, error) {
	bounds, err := engine.QueryRow(ctx, t, `
		SELECT $1::int8, now - $1::int8, ARRAY(SELECT x & 4294967295 FROM pg_catalog.unnest($2::int8[]) x),
			now - pg_catalog.pg_snapshot_xmax($3)::text::int8 BETWEEN 0 AND 2000000000
		FROM CAST(pg_catalog.pg_snapshot_xmax(pg_catalog.pg_current_snapshot())::text AS int8) AS now`,
		old.floor, old.open, old.snapshot)
	if err != nil || !bounds[3].Bool() {
		return nil, err
	}
	return func(row string) string {
		return sqltext.Fill(newerSQL, sqltext.Vars{
			"row": row, "floor": bounds[0].String(), "span": bounds[1].String(), "open": literal(bounds[2]) + "::int8[]",
		})
	}, nil
}
