package queue

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// This many rows in one INSERT spread the cost of preparing it, and their parameters are still quick to bind.
const sqliteInsertRows = 32

type sqliteTopic struct{}

func (sqliteTopic) start() Position             { return Position{Snapshot: "0"} }
func (sqliteTopic) id() string                  { return "seq" }
func (sqliteTopic) ddl(t Topic) string          { return t.tablesDDL("blob") }
func (sqliteTopic) dropSQL(Topic) string        { return "" }
func (sqliteTopic) ordered(query string) string { return query }

func (sqliteTopic) columns() []string {
	return []string{"enqueued INTEGER NOT NULL", "kind TEXT NOT NULL", "recipient TEXT", "payload BLOB NOT NULL"}
}

func (sqliteTopic) refusePublication(context.Context, Topic, engine.Tx) error         { return nil }
func (sqliteTopic) prepareEmptying(context.Context, Topic, engine.Tx, Emptying) error { return nil }
func (sqliteTopic) adopt(context.Context, Topic, engine.Tx) error                     { return nil }

func (sqliteTopic) enqueue(ctx context.Context, t Topic, tx engine.Tx, entries []Entry, now int64) error {
	var statement string
	var args []any
	for some := range slices.Chunk(entries, sqliteInsertRows) {
		if len(args) != 1+2*len(some) {
			rows := make([]string, len(some))
			for i := range rows {
				rows[i] = fmt.Sprintf("(0, $1, $%d, $%d)", 2*i+2, 2*i+3)
			}
			statement = t.buffer().Append("lane, enqueued, kind, payload", "VALUES "+strings.Join(rows, ", "))
			statement = strings.TrimSuffix(statement, ";")
		}
		args = append(args[:0], now)
		for _, entry := range some {
			args = append(args, entry.kind(), entry.payload())
		}
		if _, err := tx.Exec(ctx, statement, args...); err != nil {
			return err
		}
	}
	return nil
}

func (sqliteTopic) putBack(ctx context.Context, t Topic, tx engine.Tx, where string) (int64, error) {
	vars := sqltext.Vars{"where": where}
	_, err := tx.Exec(ctx, t.buffer().Append("lane, enqueued, kind, payload, recipient",
		t.fill(`SELECT 0, enqueued, kind, payload, subscriber FROM {dead} WHERE {where} ORDER BY id`, vars)))
	if err != nil {
		return 0, err
	}
	return tx.Exec(ctx, t.fill(`DELETE FROM {dead} WHERE {where}`, vars))
}

func (sqliteTopic) span(_ context.Context, batch *Batch, since Position) (progress, error) {
	if !since.Before(batch.Position) {
		return progress{}, nil
	}
	return progress{Until: batch.Position, After: since.view().horizon, Last: batch.Position.view().horizon}, nil
}

// seal needs no token: a crash that takes back entries takes back the progress that was written after them.
func (sqliteTopic) seal(_ context.Context, batch *Batch) (Position, error) {
	batch.Close()
	return batch.Position, nil
}

// within has a unary plus so that a narrower range beside it is the one that SQLite scans.
func (sqliteTopic) within(since, until Position) string {
	return "+seq > " + number(since.view().horizon) + " AND +seq <= " + number(until.view().horizon)
}
