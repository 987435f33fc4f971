package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// The server sends a message for each row. Gathered to this size, they cost the next hop few system calls.
const relayBytes = 256 << 10

func (t *tx) Read(table *engine.Table, sel engine.Selection) engine.Feed {
	q := newQuery(table, sel)
	feed := engine.Feed{
		Dialect: engine.Postgres,
		Columns: q.sel.Columns,
		Rows: func(ctx context.Context, yield func(*engine.Rows) error) error {
			if len(q.sel.Columns) == 0 {
				return fmt.Errorf("read %s: it has no columns", table.Name)
			}
			return t.read(ctx, q, &batcher{columns: q.sel.Columns, rows: engine.NewRows(len(q.sel.Columns)), yield: yield})
		},
		Copy: func(ctx context.Context, w io.Writer, format engine.CopyFormat) (int64, error) {
			out := &copyRelay{w: w, format: format}
			err := t.read(ctx, q, out)
			return out.count, err
		},
	}
	if !t.ended { // or the connection is another's by now
		feed.CopyVersion = majorVersion(t.conn)
	}
	return feed
}

func (t *tx) read(ctx context.Context, q query, out receiver) (err error) {
	if err := t.usable(); err != nil {
		return err
	}
	if q.sel.Keys != nil && !q.sel.KeysOnly {
		if q.match, err = t.matchKeys(ctx, q); err != nil {
			return err
		}
	}
	if err = t.readOnce(ctx, q, out); errors.Is(err, errOtherForm) {
		q.partitioned = !q.partitioned
		err = t.readOnce(ctx, q, out)
	}
	if err != nil {
		return err
	}
	return out.flush()
}

// receiver is one of the two forms in which a reading delivers.
type receiver interface {
	// request is the messages that ask for the rows of sql. The server answers them with one ReadyForQuery.
	request(q query, sql string) []pgproto3.FrontendMessage
	receive(pgproto3.BackendMessage) error
	flush() error
}

type copyRelay struct {
	w      io.Writer
	format engine.CopyFormat
	buffer []byte
	count  int64
}

func (c *copyRelay) request(q query, sql string) []pgproto3.FrontendMessage {
	what := "(" + sql + ")"
	if q.whole() && len(q.sel.Columns) > 0 {
		what = q.relation().SQL() + " (" + sqltext.Idents(engine.Names(q.sel.Columns)) + ")"
	}
	return []pgproto3.FrontendMessage{
		&pgproto3.Query{String: "COPY " + what + " TO STDOUT (FORMAT " + engine.Quote(string(c.format)) + ")"},
	}
}

func (c *copyRelay) receive(message pgproto3.BackendMessage) error {
	switch message := message.(type) {
	case *pgproto3.CopyData:
		if len(c.buffer)+len(message.Data) > relayBytes {
			if err := c.flush(); err != nil {
				return err
			}
		}
		if len(message.Data) > relayBytes {
			_, err := c.w.Write(message.Data)
			return err
		}
		c.buffer = append(c.buffer, message.Data...)
	case *pgproto3.CommandComplete:
		c.count = pgconn.NewCommandTag(string(message.CommandTag)).RowsAffected()
	}
	return nil
}

func (c *copyRelay) flush() error {
	if len(c.buffer) == 0 {
		return nil
	}
	_, err := c.w.Write(c.buffer)
	c.buffer = c.buffer[:0]
	return err
}

type batcher struct {
	columns []engine.Column
	decoder *rowDecoder
	rows    *engine.Rows
	yield   func(*engine.Rows) error
}

// request asks for bytes in binary, where their text would be twice the size.
func (b *batcher) request(_ query, sql string) []pgproto3.FrontendMessage {
	formats := make([]int16, len(b.columns))
	for i, c := range b.columns {
		if c.Kind == engine.KindBytes {
			formats[i] = pgtype.BinaryFormatCode
		}
	}
	return []pgproto3.FrontendMessage{
		&pgproto3.Parse{Query: sql}, &pgproto3.Bind{ResultFormatCodes: formats},
		&pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{}, &pgproto3.Sync{},
	}
}

func (b *batcher) receive(message pgproto3.BackendMessage) error {
	switch message := message.(type) {
	case *pgproto3.DataRow:
		values, err := b.decoder.decode(message.Values)
		if err != nil {
			return err
		}
		if b.rows.Append(values...); b.rows.Full() {
			return b.flush()
		}
	case *pgproto3.RowDescription:
		b.decoder = &rowDecoder{values: make([]engine.Value, len(b.columns))}
		for i, c := range b.columns {
			field := fieldDecoder{kind: c.Kind, oid: message.Fields[i].DataTypeOID, binary: c.Kind == engine.KindBytes}
			// A column retyped since it was described would be misread, or rounded.
			actual := kindOf(field.oid)
			if actual != c.Kind && (field.binary || c.Kind == engine.KindFloat && c.Expression == "") {
				return fmt.Errorf("column %s is of kind %s, not %s: %w", c.Name, actual, c.Kind, engine.ErrRewritten)
			}
			b.decoder.fields = append(b.decoder.fields, field)
		}
	}
	return nil
}

func (b *batcher) flush() error {
	if b.rows.Len() == 0 {
		return nil
	}
	defer b.rows.Reset()
	return b.yield(b.rows)
}
