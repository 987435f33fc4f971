package replication

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"math"
	"os"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	pileCount = 64
	// A pile goes to a temporary file beyond pileBuffer, and is divided again if it is too large to judge in memory.
	pileBuffer  = 256 << 10
	largestPile = 16 << 20
)

// suspect is a row of a bucket that differs. Each field is a spelling.
type suspect struct {
	// key and values are as the copy holds or would hold them.
	key, values string
	// sourceKey is the key as the source holds it, or empty in a row of the copy.
	sourceKey string
}

// piles sorts suspects into parts of bounded size, with all rows of one key in the same part. So one more scan is
// enough, however much of a table differs.
type piles struct {
	seed    maphash.Seed
	largest int64
	all     [pileCount]pile
}

type pile struct {
	file   *os.File
	buffer []byte
	size   int64
}

func newPiles() *piles { return &piles{seed: maphash.MakeSeed(), largest: largestPile} }

func (p *piles) add(row suspect) (err error) {
	to := &p.all[maphash.String(p.seed, row.key)%pileCount]
	before := len(to.buffer)
	for _, field := range [...]string{row.key, row.values, row.sourceKey} {
		to.buffer = append(binary.AppendUvarint(to.buffer, uint64(len(field))), field...)
	}
	if to.size += int64(len(to.buffer) - before); len(to.buffer) < pileBuffer {
		return nil
	}
	if to.file == nil {
		if to.file, err = os.CreateTemp("", "tablerelay-verify-"); err != nil {
			return fmt.Errorf("put differing rows aside (set TMPDIR to a directory with room): %w", err)
		}
		_ = os.Remove(to.file.Name()) // where an open file can be removed, not even a kill leaves it behind
	}
	_, err = to.file.Write(to.buffer)
	to.buffer = nil
	return err
}

func (p *piles) size() (bytes int64) {
	for i := range p.all {
		bytes += p.all[i].size
	}
	return bytes
}

// each hands over every part, as a function that reads it.
func (p *piles) each(take func(read func(func(suspect) error) error) error) error {
	total := p.size()
	for i := range p.all {
		part := &p.all[i]
		var err error
		if part.size > p.largest && part.size < total { // one that has all has few keys
			err = p.divide(part, take)
		} else if part.size > 0 {
			err = take(part.read)
		}
		if part.close(); err != nil {
			return err
		}
	}
	return nil
}

func (p *piles) divide(part *pile, take func(read func(func(suspect) error) error) error) error {
	smaller := &piles{seed: maphash.MakeSeed(), largest: p.largest}
	defer smaller.close()
	if err := part.read(smaller.add); err != nil {
		return err
	}
	part.close()
	return smaller.each(take)
}

func (p *piles) close() {
	for i := range p.all {
		p.all[i].close()
	}
}

func (p *pile) read(each func(suspect) error) error {
	var from io.Reader = bytes.NewReader(p.buffer)
	if p.file != nil {
		from = io.MultiReader(io.NewSectionReader(p.file, 0, p.size-int64(len(p.buffer))), from)
	}
	in := bufio.NewReader(from)
	for {
		var fields [3]string
		for i := range fields {
			length, err := binary.ReadUvarint(in)
			if errors.Is(err, io.EOF) && i == 0 {
				return nil
			}
			field := make([]byte, length)
			if err == nil {
				_, err = io.ReadFull(in, field)
			}
			if err != nil {
				return fmt.Errorf("read the rows that were put aside: %w", err)
			}
			fields[i] = string(field)
		}
		if err := each(suspect{fields[0], fields[1], fields[2]}); err != nil {
			return err
		}
	}
}

func (p *pile) close() {
	if p.file != nil {
		_ = p.file.Close() // nothing in it is needed any more
		_ = os.Remove(p.file.Name())
	}
	*p = pile{}
}

// unspell is the inverse of spelling.
func unspell(text string) (values []engine.Value) {
	for rest := []byte(text); len(rest) > 0; {
		class := engine.Class(rest[0])
		number, n := binary.Uvarint(rest[1:])
		length, m := binary.Uvarint(rest[1+n:])
		content := rest[1+n+m:][:length]
		rest = rest[1+n+m+len(content):]
		values = append(values, [...]engine.Value{
			engine.Int: engine.IntValue(int64(number)), engine.Float: engine.FloatValue(math.Float64frombits(number)),
			engine.Bool: engine.BoolValue(number != 0), engine.Text: engine.TextValue(content), engine.Blob: engine.BlobValue(content),
		}[class])
	}
	return values
}
