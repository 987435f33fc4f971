package postgres

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Predict implements engine.Predictor. It takes a connection only for types whose text the server rewrites.
func (e *Engine) Predict(ctx context.Context, t *engine.Table, from engine.Feed, rows *engine.Rows) ([]int, error) {
	var s *sinkTx
	defer func() {
		if s != nil {
			s.Rollback()
		}
	}()
	return predict(ctx, t, from, rows, func() (_ *sinkTx, err error) {
		if s == nil {
			s, err = e.beginSink(ctx, engine.WriteLazily, "")
		}
		return s, err
	})
}

func (s *sinkTx) Predict(ctx context.Context, t *engine.Table, from engine.Feed, rows *engine.Rows) ([]int, error) {
	return predict(ctx, t, from, rows, func() (*sinkTx, error) { return s, nil })
}

func predict(ctx context.Context, t *engine.Table, from engine.Feed, rows *engine.Rows, server func() (*sinkTx, error),
) (misfits []int, err error) {
	var encoded []byte
	for i, column := range t.Columns {
		base, err := baseShape(ctx, column, server)
		if err != nil {
			return nil, err
		}
		c := newCodec(t, column, base, from.Dialect, from.Columns[i])
		var inputs []string
		var places []int
		for n := range rows.Len() {
			value := &rows.Row(n)[i]
			if value.IsNull() {
				continue
			}
			var fits bool
			if encoded, fits = c.encode(encoded[:0], *value); !fits {
				misfits = append(misfits, n)
			} else if !c.foresee(value, encoded) {
				inputs, places = append(inputs, string(c.input(*value))), append(places, n)
			}
		}
		if inputs == nil {
			continue
		}
		s, err := server()
		if err != nil {
			return nil, err
		}
		stored, err := s.readBack(ctx, c, readBackSQL, inputs)
		if err != nil {
			return nil, err
		}
		refusals, err := s.confirm(ctx, c, inputs)
		if err != nil {
			return nil, err
		}
		for j, n := range places {
			if stored[j].IsNull() || refusals[j] != nil {
				misfits = append(misfits, n)
			} else {
				rows.Row(n)[i] = stored[j]
			}
		}
	}
	return misfits, nil
}

// baseShape is the shape of a column's type, through any domains.
func baseShape(ctx context.Context, column engine.Column, server func() (*sinkTx, error)) (shape, error) {
	if declared := parseShape(column.Type); declared.oid != 0 {
		return declared, nil
	}
	s, err := server()
	if err != nil {
		return shape{}, err
	}
	answers, err := s.run(ctx, "SELECT CAST(NULL AS "+column.Type+") WHERE false")
	if err != nil {
		return shape{}, err
	}
	return wireShape(answers[0].fields[0].DataTypeOID, answers[0].fields[0].TypeModifier), nil
}

// foresee turns a value that fits into what it reads back as, or reports that only the server can tell.
func (c *codec) foresee(v *engine.Value, encoded []byte) bool {
	switch c.oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		n, _ := c.integer(*v)
		*v = engine.IntValue(n)
	case pgtype.Float4OID:
		f, _ := c.float(*v)
		*v = engine.FloatValue(float64(float32(f)))
	case pgtype.Float8OID:
		f, _ := c.float(*v)
		*v = engine.FloatValue(f)
	case pgtype.BoolOID:
		*v = engine.BoolValue(encoded[0] == 1)
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.JSONOID:
		if v.Class() != engine.Text {
			*v = engine.TextValue(bytes.Clone(encoded))
		}
	case pgtype.ByteaOID:
		if v.Class() != engine.Blob {
			*v = engine.BlobValue(bytes.Clone(encoded))
		}
	default:
		return false
	}
	return true
}

const readBackSQL = `SELECT CAST(input AS {type}) FROM pg_catalog.unnest($1::text[]) WITH ORDINALITY AS given(input, n) ORDER BY n`

// readBack has the server read texts as the column's type. Those that it refuses give NULL.
func (s *sinkTx) readBack(ctx context.Context, c *codec, query string, inputs []string) (stored []engine.Value, err error) {
	cast := func() error {
		return s.tx.Query(ctx, func(row []engine.Value) error {
			stored = append(stored, row[0].Clone())
			return nil
		}, sqltext.Fill(query, sqltext.Vars{"type": c.typeName()}), inputs)
	}
	if c.oid != 0 { // encode has checked them
		err = cast()
		return stored, err
	}
	if _, err := s.tx.Exec(ctx, "SAVEPOINT tablerelay_predict"); err != nil {
		return nil, err
	}
	refusal := cast()
	const badData, brokenConstraint = "22", "23"
	if state := sqlState(refusal); refusal != nil && !strings.HasPrefix(state, badData) && !strings.HasPrefix(state, brokenConstraint) {
		return nil, refusal
	}
	if _, err := s.tx.Exec(ctx, "ROLLBACK TO tablerelay_predict; RELEASE tablerelay_predict"); err != nil || refusal == nil {
		return stored, err
	}
	if len(inputs) == 1 {
		return []engine.Value{{}}, nil
	}
	stored = nil
	for half := range slices.Chunk(inputs, (len(inputs)+1)/2) {
		part, err := s.readBack(ctx, c, query, half)
		if err != nil {
			return nil, err
		}
		stored = append(stored, part...)
	}
	return stored, nil
}
