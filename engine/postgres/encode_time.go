package postgres

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	secondMicros = 1_000_000
	daySeconds   = 24 * 60 * 60
	dayMicros    = daySeconds * secondMicros

	// PostgreSQL counts days from 2000-01-01. The rest are the ends of its ranges in that count.
	millenniumFromMarch = 2483589 // that day, as firstOfMonth counts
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

// parse fills a zero moment.
func (m *moment) parse(text []byte) (ok bool) {
	text, beforeChrist := bytes.CutSuffix(text, []byte(" BC"))
	if m.hasDate = len(text) > 2 && text[2] != ':'; m.hasDate {
		if m.day, text, ok = cutDate(text, beforeChrist); !ok || len(text) == 0 {
			return ok
		}
		if m.unusual = text[0] == 'T'; !m.unusual && text[0] != ' ' {
			return false
		}
		text = text[1:]
	}
	m.hasTime = true
	if text, ok = m.cutClock(text); ok && len(text) > 0 {
		ok = m.readZone(text)
	}
	inDay := m.micros < dayMicros || m.micros == dayMicros && !m.hasDate
	return ok && inDay && (m.hasDate || !beforeChrist)
}

// cutNumber reads up to nine digits, and returns their value and their count.
func cutNumber(text []byte) (value int64, count int, rest []byte) {
	for ; count < min(len(text), 9) && text[count]-'0' <= 9; count++ {
		value = 10*value + int64(text[count]-'0')
	}
	return value, count, text[count:]
}

// pair is the value of two digits, or else too large for any field.
func pair(tens, ones byte) int64 {
	if tens, ones = tens-'0', ones-'0'; max(tens, ones) > 9 {
		return 100
	}
	return int64(10*tens + ones)
}

func cutDate(text []byte, beforeChrist bool) (days int64, rest []byte, ok bool) {
	year, digits, rest := cutNumber(text)
	if digits < 4 || digits > 7 || digits > 4 && text[0] == '0' || len(rest) < 6 || rest[0] != '-' || rest[3] != '-' {
		return 0, nil, false
	}
	month, day := pair(rest[1], rest[2]), pair(rest[4], rest[5])
	ok = year > 0 && 1 <= month && month <= 12 && day > 0
	if beforeChrist {
		year = 1 - year
	}
	days = firstOfMonth(year, month) + day - 1
	return days, rest[6:], ok && (day <= 28 || days < firstOfMonth(year, month+1))
}

// firstOfMonth counts years from March of 4801 BC, so that none in range is negative and each ends with its leap day.
func firstOfMonth(year, month int64) int64 {
	if year, month = year+4800, month-3; month < 0 {
		year, month = year-1, month+12
	}
	return 365*year + year/4 - year/100 + year/400 + (153*month+2)/5 - millenniumFromMarch
}

func (m *moment) cutClock(text []byte) (rest []byte, ok bool) {
	if len(text) < 5 || text[2] != ':' {
		return nil, false
	}
	hour, minute, second := pair(text[0], text[1]), pair(text[3], text[4]), int64(0)
	if rest = text[5:]; len(rest) < 3 || rest[0] != ':' {
		m.unusual = true
	} else if second, rest = pair(rest[1], rest[2]), rest[3:]; len(rest) > 1 && rest[0] == '.' {
		rest = m.cutFraction(rest)
	}
	m.micros += ((60*hour+minute)*60 + second) * secondMicros
	return rest, hour <= 24 && minute < 60 && second < 60 && m.digits <= 6
}

// cutFraction reads a point and its digits. It leaves a point that has none.
func (m *moment) cutFraction(text []byte) []byte {
	fraction, digits, rest := cutNumber(text[1:])
	if digits == 0 {
		return text
	}
	for ; digits > 0 && fraction%10 == 0; digits-- {
		fraction, m.unusual = fraction/10, true
	}
	for m.digits = digits; digits < 6; digits++ {
		fraction *= 10
	}
	m.micros = fraction
	return rest
}

func (m *moment) readZone(text []byte) bool {
	m.hasZone, m.unusual = true, m.unusual || string(text) != "+00:00"
	var minutes int64
	switch n := len(text); {
	case n == len("+hhmm"), n == len("+hh:mm") && text[3] == ':':
		minutes = pair(text[n-2], text[n-1])
	case n != len("+hh"):
		return string(text) == "Z"
	}
	hours := pair(text[1], text[2])
	if m.offset = (60*hours + minutes) * 60 * secondMicros; text[0] == '-' {
		m.offset = -m.offset
	}
	return (text[0] == '+' || text[0] == '-') && hours <= 15 && minutes < 60
}

func (c *codec) appendMoment(buf []byte, v engine.Value) ([]byte, bool) {
	if v.Class() != engine.Text {
		return buf, false
	}
	var m moment
	if !m.parse(v.Bytes()) {
		return c.appendInfinity(buf, v.Bytes())
	}
	ok := m.hasZone == (c.oid == pgtype.TimestamptzOID) && m.hasDate == (c.oid != pgtype.TimeOID) &&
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
