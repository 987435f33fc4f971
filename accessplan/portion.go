package accessplan

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/klauspost/compress/zstd"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	// A portion is closed after the row that takes it to this size before compression.
	portionBytes = 1 << 20
	// No table of either engine has more columns.
	mostColumns = 1 << 15

	sealVersion = 1
	sealBytes   = 1 + sha256.Size
)

// A sealed piece is a version byte, a checksum and a zstd frame. The checksum also covers the place where the piece
// belongs, so that one which is sound but out of place fails too.
func checksum(place string, frame []byte) []byte {
	sum := sha256.New()
	sum.Write([]byte{sealVersion})
	sum.Write([]byte(place + "\x00"))
	sum.Write(frame)
	return sum.Sum(nil)
}

// sealer reuses one buffer: a result is valid until the next call.
type sealer struct {
	encoder *zstd.Encoder
	sealed  []byte
}

func newSealer() (*sealer, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(portionBytes), zstd.WithEncoderCRC(false))
	return &sealer{encoder: encoder, sealed: make([]byte, sealBytes)}, err
}

func (s *sealer) seal(place string, plain []byte) []byte {
	s.sealed = s.encoder.EncodeAll(plain, s.sealed[:sealBytes])
	s.sealed[0] = sealVersion
	copy(s.sealed[1:], checksum(place, s.sealed[sealBytes:]))
	return s.sealed
}

// unsealer reuses one buffer: a result is valid until the next call.
type unsealer struct {
	*zstd.Decoder
	plain []byte
}

func newUnsealer() (*unsealer, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	return &unsealer{Decoder: decoder}, err
}

func (u *unsealer) unseal(place string, sealed []byte) (plain []byte, err error) {
	if len(sealed) < sealBytes || sealed[0] != sealVersion ||
		!bytes.Equal(sealed[1:sealBytes], checksum(place, sealed[sealBytes:])) {
		return nil, fmt.Errorf("its checksum is wrong: %w", ErrDamaged)
	}
	if u.plain, err = u.DecodeAll(sealed[sealBytes:], u.plain[:0]); err != nil {
		return nil, fmt.Errorf("%w: %w", err, ErrDamaged)
	}
	return u.plain, nil
}

// A portion is the number of columns and then each value, row after row: a tag, and what the tag calls for.
const (
	tagNull  = iota
	tagInt   // a varint
	tagFloat // its eight bytes
	tagFalse
	tagTrue
	tagText // a length and the bytes
	tagBlob // likewise
)

func appendRow(portion []byte, row []engine.Value) []byte {
	if len(portion) == 0 {
		portion = binary.AppendUvarint(portion, uint64(len(row)))
	}
	for _, v := range row {
		switch v.Class() {
		case engine.Null:
			portion = append(portion, tagNull)
		case engine.Int:
			portion = binary.AppendVarint(append(portion, tagInt), v.Int())
		case engine.Float:
			portion = binary.LittleEndian.AppendUint64(append(portion, tagFloat), math.Float64bits(v.Float()))
		case engine.Bool:
			portion = append(portion, tagFalse+byte(v.Int()))
		case engine.Text:
			portion = appendBytes(append(portion, tagText), v.Bytes())
		case engine.Blob:
			portion = appendBytes(append(portion, tagBlob), v.Bytes())
		}
	}
	return portion
}

func appendBytes(portion, b []byte) []byte {
	return append(binary.AppendUvarint(portion, uint64(len(b))), b...)
}

var errMalformed = fmt.Errorf("its rows are malformed: %w", ErrDamaged)

// decoder turns the portions of one chunk into batches.
type decoder struct {
	yield func(*engine.Rows) error
	batch *engine.Rows
	rows  int64
}

func (d *decoder) decode(portion []byte) error {
	width, n := binary.Uvarint(portion)
	if n <= 0 || width == 0 || width > mostColumns || d.batch != nil && d.batch.Width() != int(width) {
		return errMalformed
	}
	if d.batch == nil {
		d.batch = engine.NewRows(int(width))
	}
	row := make([]engine.Value, width)
	for portion = portion[n:]; len(portion) > 0; {
		for i := range row {
			if row[i], n = readValue(portion); n <= 0 {
				return errMalformed
			}
			portion = portion[n:]
		}
		d.rows++
		if d.batch.Append(row...); d.batch.Full() {
			if err := d.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *decoder) flush() error {
	if d.batch == nil || d.batch.Len() == 0 {
		return nil
	}
	defer d.batch.Reset()
	return d.yield(d.batch)
}

// readValue returns the first value and its length, or a length of 0 if there is no sound one.
func readValue(b []byte) (engine.Value, int) {
	if len(b) == 0 {
		return engine.Value{}, 0
	}
	switch tag, b := b[0], b[1:]; tag {
	case tagNull:
		return engine.Value{}, 1
	case tagFalse, tagTrue:
		return engine.BoolValue(tag == tagTrue), 1
	case tagInt:
		if number, n := binary.Varint(b); n > 0 {
			return engine.IntValue(number), 1 + n
		}
	case tagFloat:
		if len(b) >= 8 {
			return engine.FloatValue(math.Float64frombits(binary.LittleEndian.Uint64(b))), 1 + 8
		}
	case tagText, tagBlob:
		length, n := binary.Uvarint(b)
		if n <= 0 || length > uint64(len(b)-n) {
			break
		}
		end := n + int(length)
		if tag == tagText {
			return engine.TextValue(b[n:end]), 1 + end
		}
		return engine.BlobValue(b[n:end]), 1 + end
	}
	return engine.Value{}, 0
}
