package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	// Writes this large make the cost of a hand-over vanish.
	encodedBytes = 256 << 10

	binaryCopyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	binaryCopyTrailer = "\xff\xff"
)

// codec turns values into those of one column. Its encode method tests whether a value fits.
type codec struct {
	shape
	column engine.Column

	// asked: the user chose the type, or the values are PostgreSQL's, so other usual spellings of a value will do.
	asked bool
	// typeless: the source keeps 12 and '12' apart in this column, so text is never taken for a number.
	typeless bool
	// oneSpelling: the column is in a key whose source tells spellings apart, so only one of them is let in. A change
	// to one row would otherwise replace another.
	oneSpelling bool
	// sameType: the values come from a PostgreSQL column of this very type.
	sameType bool
	// inKey: a change finds its row by this column.
	inKey bool
	// doubtful: only the server reads this type, and only it can tell whether a value that encode lets by is kept.
	doubtful bool

	scratch []byte
}

func newCodec(t *engine.Table, column engine.Column, s shape, dialect engine.Dialect, from engine.Column) *codec {
	native := dialect == engine.Postgres
	c := &codec{shape: s, column: column, asked: native || column.TargetType != ""}
	c.typeless = !c.asked && (from.Kind == engine.KindOther || from.Kind == engine.KindBytes)
	c.inKey = slices.Contains(t.Key, column.Name)
	c.oneSpelling = c.inKey && (!native || from.Kind == engine.KindText)
	c.sameType = native && from.Type == column.Type
	if s.oid == 0 {
		holds, _ := typeHolds(column.Type, from.Type)
		c.doubtful = (!native || !holds) && (c.inKey || !neverRounds(column.Type))
	}
	return c
}

// encode appends the binary form of a value that is not NULL, or for a type that we do not know its text.
func (c *codec) encode(buf []byte, v engine.Value) ([]byte, bool) {
	switch c.oid {
	case pgtype.Int2OID:
		n, ok := c.integer(v)
		return binary.BigEndian.AppendUint16(buf, uint16(n)), ok && n == int64(int16(n))
	case pgtype.Int4OID:
		n, ok := c.integer(v)
		return binary.BigEndian.AppendUint32(buf, uint32(n)), ok && n == int64(int32(n))
	case pgtype.Int8OID:
		n, ok := c.integer(v)
		return binary.BigEndian.AppendUint64(buf, uint64(n)), ok
	case pgtype.Float4OID:
		f, ok := c.float(v)
		return binary.BigEndian.AppendUint32(buf, math.Float32bits(float32(f))), ok && fitsReal(f)
	case pgtype.Float8OID:
		f, ok := c.float(v)
		return binary.BigEndian.AppendUint64(buf, math.Float64bits(f)), ok
	case pgtype.NumericOID:
		return c.appendNumeric(buf, v)
	case pgtype.BoolOID:
		return c.appendBool(buf, v)
	case pgtype.DateOID, pgtype.TimeOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		return c.appendMoment(buf, v)
	case pgtype.UUIDOID:
		return c.appendUUID(buf, v)
	case pgtype.ByteaOID:
		return append(buf, c.spell(v)...), c.takesClass(v, engine.Blob)
	case pgtype.JSONBOID:
		buf = append(buf, 1) // the version of jsonb's binary form
	}
	text := c.spell(v)
	return append(buf, text...), v.Class() != engine.Blob && c.takesClass(v, engine.Text) && c.fitsText(text)
}

// takesClass lets only the column's own class into a key whose source tells 1 from '1'.
func (c *codec) takesClass(v engine.Value, own engine.Class) bool {
	return v.Class() == own || !c.typeless || !c.oneSpelling
}

func (c *codec) fitsText(text []byte) bool {
	if bytes.IndexByte(text, 0) >= 0 || !utf8.Valid(text) {
		return false
	}
	switch c.oid {
	case pgtype.JSONOID, pgtype.JSONBOID:
		return c.sameType && c.oid == pgtype.JSONOID || fitsJSON(text, c.oid == pgtype.JSONBOID)
	case pgtype.NameOID:
		return len(text) <= longestName
	case pgtype.BPCharOID:
		if c.oneSpelling && !c.sameType && bytes.HasSuffix(text, []byte(" ")) {
			return false
		}
	}
	return !c.limited || len(text) <= c.size || utf8.RuneCount(text) <= c.size
}

// spell is a value as text. The result is valid until the next call.
func (c *codec) spell(v engine.Value) []byte {
	switch v.Class() {
	case engine.Int:
		c.scratch = strconv.AppendInt(c.scratch[:0], v.Int(), 10)
	case engine.Float:
		c.scratch = appendShortest(c.scratch[:0], v.Float())
	case engine.Bool:
		c.scratch = strconv.AppendBool(c.scratch[:0], v.Bool())
	default:
		return v.Bytes()
	}
	return c.scratch
}

// input is what the type's input function reads as a value that fits. The result is valid until the next call.
func (c *codec) input(v engine.Value) []byte {
	switch {
	case c.oid == pgtype.ByteaOID:
		raw := c.spell(v)
		text := hex.AppendEncode(append(c.scratch, `\x`...), raw)
		text, c.scratch = text[len(c.scratch):], text[:0]
		return text
	case c.integerDigits() > 0, c.oid == pgtype.NumericOID && v.Class() == engine.Bool:
		n, _ := c.integer(v)
		v = engine.IntValue(n)
	}
	return c.spell(v)
}

// misfit says why encode refused a value.
func (c *codec) misfit(v engine.Value) error {
	holder := c.column.Type
	if c.oid != 0 {
		holder = c.String()
	}
	var why string
	switch text := v.Bytes(); {
	case v.IsNull():
		why = "NULL in a NOT NULL column"
	case c.typeless && c.oneSpelling:
		why = fmt.Sprintf("%.80q in a key of type %s, which must not mix numbers, text and blobs unless a rule names its type", v, holder)
	case v.Class() == engine.Blob:
		why = fmt.Sprintf("a blob of %d bytes in a column of type %s", len(text), holder)
	case bytes.IndexByte(text, 0) >= 0:
		why = "text holds a NUL byte"
	case !utf8.Valid(text):
		why = "text is not valid UTF-8"
	case v.Class() == engine.Text:
		why = fmt.Sprintf("%.80q in a column of type %s", text, holder)
	default:
		why = fmt.Sprintf("%s in a column of type %s", v, holder)
	}
	return fmt.Errorf("%s: %w", why, engine.ErrMisfit)
}

// encoder writes rows in a format of COPY.
type encoder struct {
	key      engine.Key
	codecs   []*codec
	textOnly bool
}

// format is binary, which costs the server half as much, unless a column has a type that only the server can read.
func (e encoder) format() engine.CopyFormat {
	if e.textOnly || slices.ContainsFunc(e.codecs, func(c *codec) bool { return c.oid == 0 }) {
		return engine.CopyText
	}
	return engine.CopyBinary
}

func (e encoder) columns() []engine.Column {
	columns := make([]engine.Column, len(e.codecs))
	for i, c := range e.codecs {
		columns[i] = c.column
	}
	return columns
}

func (e encoder) write(ctx context.Context, w io.Writer, feed engine.Feed) error {
	appendRow, header, trailer := e.appendBinaryRow, binaryCopyHeader, binaryCopyTrailer
	if e.format() == engine.CopyText {
		appendRow, header, trailer = e.appendTextRow, "", ""
	}
	buf := []byte(header)
	err := feed.Rows(ctx, func(rows *engine.Rows) error {
		if rows.Width() != len(e.codecs) {
			return fmt.Errorf("rows of %d values were given for %d columns", rows.Width(), len(e.codecs))
		}
		for row := range rows.All() {
			var bad int
			if buf, bad = appendRow(buf, row); bad >= 0 {
				c := e.codecs[bad]
				return engine.NewRowError(e.key, e.columns(), row, c.column.Name, c.misfit(row[bad]))
			}
			if len(buf) >= encodedBytes {
				if _, err := w.Write(buf); err != nil {
					return err
				}
				buf = buf[:0]
			}
		}
		return nil
	})
	if err == nil {
		_, err = w.Write(append(buf, trailer...))
	}
	return err
}

// appendBinaryRow also returns the position of a value that does not fit, or -1.
func (e encoder) appendBinaryRow(buf []byte, row []engine.Value) ([]byte, int) {
	buf = binary.BigEndian.AppendUint16(buf, uint16(len(row)))
	for i, v := range row {
		c := e.codecs[i]
		buf = binary.BigEndian.AppendUint32(buf, math.MaxUint32) // the length of NULL
		fits := !c.column.NotNull
		if !v.IsNull() {
			start := len(buf)
			buf, fits = c.encode(buf, v)
			binary.BigEndian.PutUint32(buf[start-4:], uint32(len(buf)-start))
		}
		if !fits {
			return buf, i
		}
	}
	return buf, -1
}

func (e encoder) appendTextRow(buf []byte, row []engine.Value) ([]byte, int) {
	for i, v := range row {
		c := e.codecs[i]
		if v.IsNull() {
			if c.column.NotNull {
				return buf, i
			}
			buf = append(buf, "\\N\t"...)
			continue
		}
		tried, fits := c.encode(buf, v)
		if buf = tried[:len(buf)]; !fits {
			return buf, i
		}
		for _, b := range c.input(v) {
			switch b {
			case '\\', '\t':
				buf = append(buf, '\\', b)
			case '\n':
				buf = append(buf, `\n`...)
			case '\r':
				buf = append(buf, `\r`...)
			default:
				buf = append(buf, b)
			}
		}
		buf = append(buf, '\t')
	}
	buf[len(buf)-1] = '\n'
	return buf, -1
}
