package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tablerelay/tablerelay/engine"
)

// widerTypes lists what a column may become, narrowest first. Anything fits the last.
func widerTypes(s shape) []string {
	switch s.known().kind {
	case engine.KindBoolean, engine.KindInteger:
		return []string{"bigint", "numeric", "text", "bytea"}
	case engine.KindFloat, engine.KindDecimal:
		return []string{"numeric", "text", "bytea"}
	case engine.KindDate, engine.KindTimestamp, engine.KindTimestampTZ:
		return []string{"timestamp", "timestamptz", "text", "bytea"}
	default:
		return []string{"text", "bytea"}
	}
}

// contest finds the first of some types that holds every value of a column.
type contest struct {
	candidates []*codec
	sawNull    bool
	sawNumber  bool
}

func (c *contest) try(buf []byte, v engine.Value) []byte {
	if v.IsNull() {
		c.sawNull = true
		return buf
	}
	c.sawNumber = c.sawNumber || v.Class() == engine.Int || v.Class() == engine.Float
	c.candidates = slices.DeleteFunc(c.candidates, func(candidate *codec) bool {
		var fits bool
		buf, fits = candidate.encode(buf[:0], v)
		return !fits
	})
	return buf
}

// Widen implements engine.Designer.
func (e *Engine) Widen(ctx context.Context, design *engine.Table, rows engine.Feed) (*engine.Table, []string, error) {
	written := design.Written()
	if rows.Columns == nil {
		rows.Columns = written
	}
	if len(rows.Columns) != len(written) {
		return nil, nil, fmt.Errorf("widen %s: %d columns were given for %d", design.Name, len(rows.Columns), len(written))
	}
	contests := make([]contest, len(written))
	for i, column := range written {
		own := parseShape(column.Type)
		if column.TargetType != "" || own.oid == 0 {
			continue
		}
		for _, name := range append([]string{column.Type}, widerTypes(own)...) {
			contests[i].candidates = append(contests[i].candidates,
				newCodec(design, column, parseShape(name), rows.Dialect, rows.Columns[i]))
		}
	}
	var buf []byte
	err := rows.Rows(ctx, func(batch *engine.Rows) error {
		for row := range batch.All() {
			for i, v := range row {
				buf = contests[i].try(buf, v)
			}
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}

	wider := copyDesign(design)
	var changes omissions
	for i, column := range written {
		c := wider.Column(column.Name)
		if won := contests[i].candidates; len(won) > 0 && won[0].shape != parseShape(c.Type) {
			widenColumn(wider, c, won[0].shape, &changes)
			if contests[i].sawNumber && (c.Kind == engine.KindText || c.Kind == engine.KindBytes) {
				changes.add(wider, "column %s holds its numbers as their digits, so 1 and '1' look alike", c.Name)
			}
		}
		if contests[i].sawNull && c.NotNull {
			allowNull(wider, c, &changes)
		}
	}
	wider.Sequences = slices.DeleteFunc(wider.Sequences, func(s engine.Sequence) bool {
		return design.Column(s.Column).Identity != "" && wider.Column(s.Column).Identity == ""
	})
	return wider, changes, nil
}

func widenColumn(t *engine.Table, c *engine.Column, to shape, changes *omissions) {
	changes.add(t, "column %s is %s, since %s cannot hold all of its values", c.Name, to, c.Type)
	// A default stays if it is a quoted literal that means the same in the new type.
	literal := len(c.Default) > 1 && c.Default[:2] == "E'"
	if c.Default != "" && (!literal || to.oid == pgtype.ByteaOID || to.oid == pgtype.TimestamptzOID) {
		changes.add(t, "column %s goes without its default", c.Name)
		c.Default = ""
	}
	setType(c, to.String())
}

func allowNull(t *engine.Table, c *engine.Column, changes *omissions) {
	c.NotNull, c.Identity = false, ""
	changes.add(t, "column %s is nullable, since it holds NULL", c.Name)
	for i, index := range t.Indexes {
		if index.Primary && slices.Contains(index.Columns(), c.Name) {
			t.Indexes[i].Primary, t.Indexes[i].Constraint = false, false
			changes.add(t, "the primary key is a unique index, since column %s holds NULL", c.Name)
		}
	}
}
