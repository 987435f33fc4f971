package compression

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
)

// The exponent is short so that no value can ask for a number of unbounded size.
var decimalText = regexp.MustCompile(`^[+-]?(?:\d+\.?(\d*)|\.(\d+))(?:[eE][+-]?\d{1,3})?$`)

// sum adds SQLite's values exactly. A REAL counts as the shortest decimal that reads back as it, so 0.1 + 0.2 is 0.3.
// The zero sum is NULL.
type sum struct {
	total big.Rat
	class engine.Class // the widest among the terms: Int, then Float, then Text
	scale int          // the most decimals among the terms that are text
}

func (s *sum) add(v engine.Value) error {
	var term big.Rat
	switch v.Class() {
	case engine.Null:
		return nil
	case engine.Int:
		term.SetInt64(v.Int())
	default:
		digits := decimalText.FindStringSubmatch(v.String())
		if digits == nil {
			return fmt.Errorf("%.80q is not a number that can be summed", v.String())
		}
		term.SetString(digits[0])
		if v.Class() == engine.Text {
			s.scale = max(s.scale, len(digits[1]), len(digits[2]))
		}
	}
	s.total.Add(&s.total, &term)
	s.class = max(s.class, v.Class())
	return nil
}

func (s *sum) String() string {
	digits, _ := s.total.FloatPrec()
	return s.total.FloatString(max(digits, s.scale))
}

// equals reports whether a stored value is exactly the sum.
func (s *sum) equals(v engine.Value) bool {
	var stored sum
	return stored.add(v) == nil && stored.total.Cmp(&s.total) == 0
}

// value is the sum in the class of its terms, if the column can hold it exactly.
func (s *sum) value(column *engine.Column) (engine.Value, error) {
	var v engine.Value
	switch s.class {
	case engine.Null:
		return v, nil
	case engine.Int:
		v = engine.IntValue(s.total.Num().Int64())
	case engine.Float:
		nearest, _ := s.total.Float64()
		v = engine.FloatValue(nearest)
	default:
		v = engine.TextValue(s.String())
	}
	switch {
	case s.class == engine.Float && !s.equals(v):
		return v, fmt.Errorf("%w: the sum %s of column %q has more digits than a REAL holds; round the amounts, "+
			"or store them as TEXT", ErrInexact, s, column.Name)
	case !s.equals(v), column.Precision > 0 && s.exceeds(column.Precision-column.Scale):
		return v, fmt.Errorf("%w: the sum %s overflows column %q", ErrInexact, s, column.Name)
	}
	return v, nil
}

// exceeds reports whether the sum has more than so many digits before the point.
func (s *sum) exceeds(digits int) bool {
	limit, ok := new(big.Rat).SetString("1e" + strconv.Itoa(digits))
	return ok && new(big.Rat).Abs(&s.total).Cmp(limit) >= 0
}
