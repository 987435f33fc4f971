package postgres

import (
	"bytes"
	"encoding/binary"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	secondMicros = 1_000_000
	daySeconds   = 24 * 60 * 60
	dayMicros    = daySeconds * secondMicros

	// PostgreSQL counts days from 2000-01-01. The rest are the ends of its ranges in that count.
	millenniumFromMarch = 2483590 // that day, as momentScanner.date counts
	earliestDay         = -2451545
	endOfTimestamps     = 106751983
	endOfDates          = 2145031949
)

// moment is an ISO 8601 date, time of day, or both.
type moment struct {
	hasDate, hasTime, hasZone bool

	day    int64
	micros int64 // since midnight
	offset int64 // of the zone, in microseconds
	digits int   // of the second, without trailing zeros
	// unusual: not as PostgreSQL would print it.
	unusual bool
}

// momentScanner reads fixed forms. Once it has failed it stays so.
type momentScanner struct {
	rest   []byte
	failed bool
}

func (s *momentScanner) skip(b byte) bool {
	found := len(s.rest) > 0 && s.rest[0] == b
	if found {
		s.rest = s.rest[1:]
	}
	return found
}

func (s *momentScanner) expect(b byte) { s.failed = !s.skip(b) || s.failed }

// number reads from least to most digits, and returns their value and their count.
func (s *momentScanner) number(least, most int) (value int64, count int) {
	for _, digit := range s.rest[:min(most, len(s.rest))] {
		if digit-'0' > 9 {
			break
		}
		value, count = 10*value+int64(digit-'0'), count+1
	}
	s.rest, s.failed = s.rest[count:], s.failed || count < least
	return value, count
}

func (s *momentScanner) pair(largest int64) int64 {
	if len(s.rest) < 2 {
		s.failed = true
		return 0
	}
	tens, ones := s.rest[0]-'0', s.rest[1]-'0'
	value := int64(10*tens + ones)
	s.rest, s.failed = s.rest[2:], s.failed || max(tens, ones) > 9 || value > largest
	return value
}

func parseMoment(text []byte) (m moment, ok bool) {
	text, beforeChrist := bytes.CutSuffix(text, []byte(" BC"))
	s := momentScanner{rest: text}
	m.hasDate = len(text) > 2 && text[2] != ':'
	m.hasTime = !m.hasDate
	if m.hasDate {
		m.day = s.date(beforeChrist)
		m.unusual = s.skip('T')
		m.hasTime = m.unusual || s.skip(' ')
	}
	if m.hasTime {
		s.clock(&m)
		s.zone(&m)
	}
	inDay := m.micros < dayMicros || m.micros == dayMicros && !m.hasDate
	return m, !s.failed && len(s.rest) == 0 && inDay && (m.hasDate || !beforeChrist)
}

func (s *momentScanner) date(beforeChrist bool) int64 {
	padded := len(s.rest) > 0 && s.rest[0] == '0'
	year, digits := s.number(4, 7)
	s.expect('-')
	month := s.pair(12)
	s.expect('-')
	day := s.pair(31)
	s.failed = s.failed || year == 0 || month == 0 || padded && digits > 4
	if beforeChrist {
		year = 1 - year
	}
	s.failed = s.failed || day == 0 || day > 28 && time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC).Day() != int(day)

	// Years are counted from March of 4801 BC, so that none in range is negative and each ends with its leap day.
	year, month = year+4800-(14-month)/12, (month+9)%12
	return 365*year + year/4 - year/100 + year/400 + (153*month+2)/5 + day - millenniumFromMarch
}

func (s *momentScanner) clock(m *moment) {
	hour := s.pair(24)
	s.expect(':')
	m.micros = (60*hour + s.pair(59)) * 60 * secondMicros
	if !s.skip(':') {
		m.unusual = true
		return
	}
	m.micros += s.pair(59) * secondMicros
	if !s.skip('.') {
		return
	}
	fraction, digits := s.number(1, 9)
	for ; digits > 0 && fraction%10 == 0; digits-- {
		fraction, m.unusual = fraction/10, true
	}
	m.digits = digits
	for ; digits < 6; digits++ {
		fraction *= 10
	}
	m.micros += fraction
	s.failed = s.failed || m.digits > 6
}

func (s *momentScanner) zone(m *moment) {
	m.hasZone = len(s.rest) > 0
	if !m.hasZone {
		return
	}
	m.unusual = m.unusual || string(s.rest) != "+00:00"
	if s.skip('Z') {
		return
	}
	sign := int64(-1)
	if !s.skip('-') {
		s.expect('+')
		sign = 1
	}
	minutes := 60 * s.pair(15)
	if s.skip(':') || len(s.rest) > 0 {
		minutes += s.pair(59)
	}
	m.offset = sign * minutes * 60 * secondMicros
}

func (c *codec) appendMoment(buf []byte, v engine.Value) ([]byte, bool) {
	if v.Class() != engine.Text {
		return buf, false
	}
	m, ok := parseMoment(v.Bytes())
	if !ok {
		return c.appendInfinity(buf, v.Bytes())
	}
	ok = m.hasZone == (c.oid == pgtype.TimestamptzOID) && m.hasDate == (c.oid != pgtype.TimeOID) &&
		m.digits <= c.secondDigits() && m.day >= earliestDay
	if c.oneSpelling && (m.unusual || m.hasTime == (c.oid == pgtype.DateOID)) {
		return buf, false
	}
	if c.oid == pgtype.DateOID {
		return binary.BigEndian.AppendUint32(buf, uint32(m.day)), ok && m.micros == 0 && m.day < endOfDates
	}
	micros := m.day*dayMicros + m.micros - m.offset
	inRange := m.day < endOfTimestamps && earliestDay*dayMicros <= micros && micros < endOfTimestamps*dayMicros
	return binary.BigEndian.AppendUint64(buf, uint64(micros)), ok && inRange
}

func (c *codec) appendInfinity(buf, text []byte) ([]byte, bool) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	ok := string(text) == "infinity" && c.oid != pgtype.TimeOID
	var wrap uint32 // the smallest integer is one past the largest
	if negative {
		wrap = 1
	}
	if c.oid == pgtype.DateOID {
		return binary.BigEndian.AppendUint32(buf, math.MaxInt32+wrap), ok
	}
	return binary.BigEndian.AppendUint64(buf, math.MaxInt64+uint64(wrap)), ok
}
