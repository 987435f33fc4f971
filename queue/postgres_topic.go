package queue

import (
	"context"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// From this many entries on, COPY repays its further round trips.
const postgresCopyFrom = 32

// postgresTopic orders entries by a sequence and not by transaction id, which a producer's transaction may have taken
// long before it enqueued. Snapshots still decide which entries a batch has.
type postgresTopic struct{}

type copier interface {
	CopyIn(ctx context.Context, table engine.Name, columns []string, rows *engine.Rows) error
}

type aloneQuerier interface {
	QueryAlone(ctx context.Context, each func(row []engine.Value) error, script string) error
}

func (postgresTopic) start() Position { return Position{Snapshot: "1:1:"} }
func (postgresTopic) id() string      { return "id" }

func (postgresTopic) columns() []string {
	return []string{"id bigint NOT NULL", "enqueued bigint NOT NULL", "kind text NOT NULL", "payload bytea NOT NULL", "recipient text"}
}

func (postgresTopic) ddl(t Topic) string {
	b, literal := t.buffer(), sqltext.PostgresString
	tables := bothTables("", func(side int) string {
		table := b.Tables()[side]
		return sqltext.Fill(`ALTER TABLE {table} ALTER id SET DEFAULT pg_catalog.nextval({ids});
CREATE INDEX {index} ON {table} (id);
`, sqltext.Vars{"table": table.SQL(), "index": engine.Quote(table.Name + "_id"), "ids": literal(b.own("_ids").SQL())})
	})
	// One statement over both tables would lock both, and overlapping producers would never let either be emptied.
	return t.fill(`CREATE SEQUENCE {ids};
{tables}CREATE FUNCTION {enqueue}(
  text, bytea, bigint DEFAULT (extract(epoch FROM pg_catalog.clock_timestamp()) * 1000000)::bigint, text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
{append}
END $$;
`, sqltext.Vars{"tables": tables, "append": b.Append("kind, payload, enqueued, recipient", "VALUES ($1, $2, $3, $4)")}) +
		t.tablesDDL("bytea")
}

func (postgresTopic) refusePublication(ctx context.Context, t Topic, tx engine.Tx) error {
	row, err := engine.QueryRow(ctx, tx, `SELECT pubname::text FROM pg_catalog.pg_publication WHERE puballtables LIMIT 1`)
	if err != nil || row == nil {
		return err
	}
	return fmt.Errorf("%w; run this on each subscriber to %q, then set AllowPublished:\n%s", ErrPublished, text(row[0]), t.DDL())
}

func (postgresTopic) dropSQL(t Topic) string {
	return t.fill(`DROP FUNCTION {enqueue}; DROP SEQUENCE {ids} CASCADE;`)
}

func (d postgresTopic) enqueue(ctx context.Context, t Topic, tx engine.Tx, entries []Entry, now int64) error {
	if c, ok := tx.(copier); ok && len(entries) >= postgresCopyFrom {
		row, err := engine.QueryRow(ctx, tx, t.fill(`SELECT {pointer}`))
		if err != nil {
			return err
		}
		return d.copyIn(ctx, c, t.buffer().Tables()[pointer(row[0].Int()).active()], entries, now)
	}
	statement := `SELECT ` + t.buffer().own("_enqueue").SQL() + `(kind, payload, $3) FROM unnest($1::text[], $2::bytea[]) e(kind, payload)`
	for some := range slices.Chunk(entries, postgresCopyFrom) {
		kinds, payloads := make([]string, len(some)), make([][]byte, len(some))
		for i, entry := range some {
			kinds[i], payloads[i] = entry.kind(), entry.payload()
		}
		if _, err := tx.Exec(ctx, statement, kinds, payloads, now); err != nil {
			return err
		}
	}
	return nil
}

func (postgresTopic) copyIn(ctx context.Context, tx copier, table engine.Name, entries []Entry, now int64) error {
	rows := engine.NewRows(3)
	for i, entry := range entries {
		rows.Append(engine.TextValue(entry.kind()), engine.BlobValue(entry.Payload), engine.IntValue(now))
		if rows.Full() || i == len(entries)-1 {
			if err := tx.CopyIn(ctx, table, []string{"kind", "payload", "enqueued"}, rows); err != nil {
				return err
			}
			rows.Reset()
		}
	}
	return nil
}

func (postgresTopic) putBack(ctx context.Context, t Topic, tx engine.Tx, where string) (int64, error) {
	row, err := engine.QueryRow(ctx, tx, t.fill(`
		WITH letters AS (DELETE FROM {dead} WHERE {where} RETURNING *)
		SELECT count({enqueue}(kind, payload, enqueued, subscriber)::text) FROM (SELECT * FROM letters ORDER BY id) l`,
		sqltext.Vars{"where": where}))
	if err != nil {
		return 0, err
	}
	return row[0].Int(), nil
}

// prepareEmptying lets autovacuum clear up after DELETE, without the exclusive lock that shortening a table takes.
// Neither option's lock blocks a producer.
func (postgresTopic) prepareEmptying(ctx context.Context, t Topic, tx engine.Tx, emptying Emptying) error {
	_, err := tx.Exec(ctx, t.fill(`
		ALTER TABLE {table0} SET (autovacuum_enabled = {vacuum}, vacuum_truncate = false);
		ALTER TABLE {table1} SET (autovacuum_enabled = {vacuum}, vacuum_truncate = false)`,
		sqltext.Vars{"vacuum": fmt.Sprint(emptying == Delete)}))
	return err
}

// adopt gives all entries a transaction id of this cluster.
func (postgresTopic) adopt(ctx context.Context, t Topic, tx engine.Tx) error {
	_, err := tx.Exec(ctx, t.fill(`
		UPDATE {table0} SET xid = DEFAULT;
		UPDATE {table1} SET xid = DEFAULT;
		UPDATE {buffers} SET born = pg_catalog.pg_current_xact_id()::xid::text WHERE name = {buffer}`))
	return err
}

// A batch of this many entries is worth a second query, if that saves a pass over it.
const postgresSpanSample = 10_000

const postgresExtremes = `
	SELECT least((SELECT min(id) FROM {table0}), (SELECT min(id) FROM {table1})),
		greatest((SELECT max(id) FROM {table0}), (SELECT max(id) FROM {table1}))`

// span may give a range that is too wide, which costs only the reading of entries that are then passed over. A backlog
// that starts near the front of the tables takes their whole range, so that its delivery starts at once.
func (postgresTopic) span(ctx context.Context, batch *Batch, since Position) (progress, error) {
	b := batch.Consumer.Buffer
	var sampled int64
	between := func(query string) (p progress, err error) {
		err = batch.Query(ctx, func(row []engine.Value) error {
			if !row[0].IsNull() {
				p = progress{Until: batch.Position, After: row[0].Int() - 1, Last: row[1].Int()}
			}
			if len(row) > 2 {
				sampled = row[2].Int()
			}
			return nil
		}, b.dialect().probing(query))
		return p, err
	}
	sample, err := between(sqltext.Fill(`SELECT min(id), max(id), count(*) FROM ({ids} LIMIT {limit}) sample`,
		sqltext.Vars{"ids": batch.Entries(since, "0", "id"), "limit": number(postgresSpanSample)}))
	if err != nil || sampled < postgresSpanSample {
		return sample, err
	}
	if whole, err := between(b.fill(postgresExtremes)); err != nil || sample.After-whole.After <= postgresSpanSample {
		return whole, err
	}
	return between(batch.Entries(since, "0", "min(id), max(id)"))
}

func (postgresTopic) seal(ctx context.Context, batch *Batch) (Position, error) {
	return batch.Seal(ctx, batch.Confirmed)
}

func (postgresTopic) within(since, until Position) string {
	seen := func(v view) string {
		return "(xid < " + xid(v.horizon) + " AND xid <> ALL (" + xids(v.open) + "))"
	}
	// IS TRUE hides the condition from the index on xid, whose rows would have to be sorted.
	return "(" + seen(until.view()) + " AND NOT " + seen(since.view()) + ") IS TRUE"
}

func (postgresTopic) ordered(query string) string {
	return "SET LOCAL enable_sort = off; " + postgresBuffer{}.probing(query)
}
