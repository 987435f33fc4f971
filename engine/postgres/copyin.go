package postgres

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// CopyIn adds rows to a table with COPY. It uses CSV, which fits columns of any type.
func (t *tx) CopyIn(ctx context.Context, table engine.Name, columns []string, rows *engine.Rows) error {
	if err := t.usable(); err != nil {
		return err
	}
	data := make([]byte, 0, 2*rows.Bytes())
	for row := range rows.All() {
		for _, v := range row {
			data = append(appendCSV(data, v), ',')
		}
		data[len(data)-1] = '\n'
	}
	_, err := t.conn.PgConn().CopyFrom(ctx, bytes.NewReader(data),
		fmt.Sprintf("COPY %s (%s) FROM STDIN (FORMAT csv, ENCODING 'UTF8')", table.SQL(), sqltext.Idents(columns)))
	return fault(ctx, err)
}

func appendCSV(data []byte, v engine.Value) []byte {
	switch v.Class() {
	case engine.Null:
		return data
	case engine.Int:
		return strconv.AppendInt(data, v.Int(), 10)
	case engine.Blob:
		return hex.AppendEncode(append(data, `\x`...), v.Bytes())
	default:
		data = append(data, '"')
		data = append(data, bytes.ReplaceAll([]byte(v.String()), []byte(`"`), []byte(`""`))...)
		return append(data, '"')
	}
}
