package postgres

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// QueryAlone runs a script in a Write transaction of its own, in one round trip with its commit. So an error from
// each undoes nothing. The rows come in binary, and may have only columns of type bigint, text and bytea.
func (e *Engine) QueryAlone(ctx context.Context, each func(row []engine.Value) error, script string) error {
	pooled, err := e.pool.Acquire(ctx)
	if err != nil {
		return fault(ctx, err)
	}
	t := &tx{conn: pooled.Conn(), release: pooled.Release}
	defer t.Rollback()

	setup := statements("BEGIN ISOLATION LEVEL READ COMMITTED;" + basicSettings(t.conn, engine.Write))
	var batch pgconn.Batch
	for _, statement := range slices.Concat(setup, statements(script+"\n;COMMIT")) {
		batch.ExecParams(statement, nil, nil, nil, []int16{pgtype.BinaryFormatCode})
	}
	var readErr error
	results := t.conn.PgConn().ExecBatch(ctx, &batch)
	answered := 0
	for ; results.NextResult(); answered++ {
		if readErr == nil {
			readErr = readBinary(results.ResultReader(), each)
		}
		_, _ = results.ResultReader().Close() // the batch keeps the error
	}
	switch err := fault(ctx, results.Close()); {
	case err != nil && answered < len(setup):
		return passingIfTimedOut(err)
	case err != nil:
		return err
	}
	return readErr
}

// statements splits a script, since the protocol that has binary results takes one at a time.
func statements(script string) (all []string) {
	var statement strings.Builder
	for token := range sqltext.Postgres.Tokens(script + "\n;") {
		switch {
		case !token.Is(";"):
			statement.WriteString(token.Text)
		case strings.TrimSpace(statement.String()) != "":
			all = append(all, statement.String())
			statement.Reset()
		}
	}
	return all
}

func readBinary(result *pgconn.ResultReader, each func(row []engine.Value) error) error {
	fields := result.FieldDescriptions()
	row := make([]engine.Value, len(fields))
	for result.NextRow() {
		for i, raw := range result.Values() {
			switch oid := fields[i].DataTypeOID; {
			case raw == nil:
				row[i] = engine.Value{}
			case oid == pgtype.Int8OID:
				row[i] = engine.IntValue(int64(binary.BigEndian.Uint64(raw)))
			case oid == pgtype.TextOID:
				row[i] = engine.TextValue(raw)
			case oid == pgtype.ByteaOID:
				row[i] = engine.BlobValue(raw)
			default:
				return fmt.Errorf("column %s is not of type bigint, text or bytea", fields[i].Name)
			}
		}
		if err := each(row); err != nil {
			return err
		}
	}
	return nil
}
