package postgres

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
)

// Beyond this a float no longer tells neighbouring integers apart.
const exactInFloat = 1 << 53

func (c *codec) integer(v engine.Value) (int64, bool) {
	switch v.Class() {
	case engine.Int, engine.Bool:
		return v.Int(), true
	case engine.Float:
		f := v.Float()
		return int64(f), f == math.Trunc(f) && math.Abs(f) <= exactInFloat
	case engine.Text:
		d, ok := parseDecimal(v.Bytes())
		if !ok || c.typeless || len(d.significant()) > 0 || c.oneSpelling && len(d.fraction) > 0 {
			return 0, false
		}
		signed, _, _ := bytes.Cut(v.Bytes(), []byte("."))
		n, err := strconv.ParseInt(string(signed), 10, 64)
		return n, err == nil
	default:
		return 0, false
	}
}

func (c *codec) float(v engine.Value) (float64, bool) {
	switch v.Class() {
	case engine.Float:
		return v.Float(), true
	case engine.Int:
		return float64(v.Int()), -exactInFloat <= v.Int() && v.Int() <= exactInFloat
	case engine.Text:
		text := v.Bytes()
		f, err := strconv.ParseFloat(string(text), 64)
		if d, ok := parseDecimal(text); ok && !c.oneSpelling && len(d.fraction) > 0 {
			text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
		}
		return f, err == nil && !c.typeless && bytes.Equal(text, c.spell(engine.FloatValue(f)))
	default:
		return 0, false
	}
}

// fitsReal accepts a float that has the same bits, or the same shortest decimal, in single precision.
func fitsReal(f float64) bool {
	single := float64(float32(f))
	if single == f || math.IsNaN(f) {
		return true
	}
	var a, b [32]byte
	return bytes.Equal(strconv.AppendFloat(a[:0], single, 'e', -1, 32), strconv.AppendFloat(b[:0], f, 'e', -1, 64))
}

// appendShortest writes the shortest decimal that reads back as f.
func appendShortest(buf []byte, f float64) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(buf, "Infinity"...)
	case math.IsInf(f, -1):
		return append(buf, "-Infinity"...)
	}
	return strconv.AppendFloat(buf, f, 'f', -1, 64)
}

func (c *codec) appendBool(buf []byte, v engine.Value) ([]byte, bool) {
	if v.Class() == engine.Text && c.asked && !c.oneSpelling {
		switch string(v.Bytes()) {
		case "true", "t", "TRUE", "1":
			return append(buf, 1), true
		case "false", "f", "FALSE", "0":
			return append(buf, 0), true
		}
	}
	whole := v.Class() == engine.Int || v.Class() == engine.Bool
	return append(buf, byte(v.Int())), whole && (v.Int() == 0 || v.Int() == 1)
}

func (c *codec) appendUUID(buf []byte, v engine.Value) ([]byte, bool) {
	text := v.Bytes()
	if v.Class() != engine.Text || len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return buf, false
	}
	for _, part := range [...][]byte{text[:8], text[9:13], text[14:18], text[19:23], text[24:]} {
		var err error
		if buf, err = hex.AppendDecode(buf, part); err != nil {
			return buf, false
		}
	}
	return buf, c.asked && !c.oneSpelling || !bytes.ContainsAny(text, "ABCDEF")
}

// fitsJSON accepts valid JSON. As jsonb it may not repeat a key, of which the server would keep only the last, nor
// hold a NUL.
func fitsJSON(text []byte, jsonb bool) bool {
	if valid := json.Valid(text); !valid || !jsonb {
		return valid
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return fitsJSONB(decoder)
}

func fitsJSONB(decoder *json.Decoder) bool {
	token, err := decoder.Token()
	if text, ok := token.(string); ok {
		return !bytes.ContainsRune([]byte(text), 0)
	}
	if _, nested := token.(json.Delim); !nested {
		return err == nil
	}
	seen := map[string]bool{}
	for decoder.More() {
		if token == json.Delim('{') {
			name, _ := decoder.Token()
			key, ok := name.(string)
			if !ok || seen[key] || bytes.ContainsRune([]byte(key), 0) {
				return false
			}
			seen[key] = true
		}
		if !fitsJSONB(decoder) {
			return false
		}
	}
	_, err = decoder.Token()
	return err == nil
}
