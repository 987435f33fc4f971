package compression

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
)

var errNoTimeUnit = errors.New("the timestamp is a number, and its unit cannot be guessed; set Config.TimeUnit")

// isoText matches ISO 8601 as SQLite's date functions read it, and what Go's drivers store for a time.Time:
// 2024-01-02 03:04:05.6 +0100 CET m=+0.1.
var isoText = regexp.MustCompile(
	`^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(?:([Zz])|([+-]\d\d):?(\d\d)?(?: [\w+-]+(?: m=\S+)?)?)?)?$`)

// instant reads a timestamp as SQLite stores it. A bare date counts as the end of its day, so that it is old only
// when all of that day is.
func instant(v engine.Value, unit time.Duration, zone *time.Location) (time.Time, error) {
	text := v.String()
	parts := isoText.FindStringSubmatch(text)
	if parts == nil {
		return unixInstant(v, unit)
	}
	date, clock, seconds, utc, hours, minutes := parts[1], parts[2], parts[3], parts[4], parts[5], parts[6]
	if clock == "" {
		clock, seconds = "23:59", ":59.999999999"
	}
	if seconds == "" {
		seconds = ":00"
	}
	wall := date + " " + clock + seconds
	switch {
	case utc != "":
		return time.Parse(time.DateTime, wall)
	case hours != "":
		return time.Parse(time.DateTime+"-0700", wall+hours+minutes+strings.Repeat("0", 2-len(minutes)))
	}
	return time.ParseInLocation(time.DateTime, wall, zone)
}

func unixInstant(v engine.Value, unit time.Duration) (time.Time, error) {
	var number sum
	if number.add(v) != nil {
		return time.Time{}, fmt.Errorf("%.80q is neither an ISO 8601 time nor a number", v.String())
	}
	if unit == 0 {
		return time.Time{}, errNoTimeUnit
	}
	nanos := new(big.Int).Mul(number.total.Num(), big.NewInt(int64(unit)))
	nanos.Div(nanos, number.total.Denom())
	seconds, nanos := new(big.Int).DivMod(nanos, big.NewInt(int64(time.Second)), new(big.Int))
	const year10000 = 253_402_300_800
	if seconds.CmpAbs(big.NewInt(year10000)) >= 0 {
		return time.Time{}, fmt.Errorf("%s is no date in units of %s; check Config.TimeUnit", v, unit)
	}
	return time.Unix(seconds.Int64(), nanos.Int64()), nil
}
