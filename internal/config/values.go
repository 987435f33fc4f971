package config

import (
	"errors"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/robfig/cron/v3"
	"github.com/xhit/go-str2duration/v2"

	"github.com/tablerelay/tablerelay/engine"
)

// Setter is a value that reads itself from the text of a flag or of the file.
type Setter interface {
	Set(text string) error
}

// Value is a value for the database: text, a number, a boolean or NULL.
type Value struct{ engine.Value }

// Count is a positive whole number: 8, 50_000, 50k or 25M.
type Count int64

// Set implements Setter.
func (c *Count) Set(text string) error {
	n, unit, err := humanize.ParseSI(strings.NewReplacer("_", "", "K", "k").Replace(text))
	// 1.000 is one to some and a thousand to others.
	ambiguous := strings.Contains(text, ".") && !strings.ContainsAny(text, "kKMG")
	if err != nil || unit != "" || ambiguous || n < 1 || n > 1<<53 || math.Abs(n-math.Round(n)) > 1e-6 {
		return errors.New("expected a whole number above zero, such as 8, 50000 or 25M")
	}
	*c = Count(math.Round(n))
	return nil
}

// Size is a positive number of bytes: 500MB or 1.5 GiB.
type Size int64

// Set implements Setter.
func (s *Size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	// The parser drops commas, and would read 1,5GB as 15GB.
	if err != nil || strings.Contains(text, ",") || n == 0 || n > math.MaxInt64 {
		return errors.New("expected a size above zero, such as 500MB or 1.5GiB")
	}
	*s = Size(n)
	return nil
}

// Duration is a positive length of time: 500ms, 90s, 1h30m, 183d, 2w or 10 minutes.
type Duration time.Duration

var unitInWords = regexp.MustCompile(`\b(\d[\d.]*) *(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)our|(d)ay|(w)eek)s?\b`)

// Set implements Setter.
func (d *Duration) Set(text string) error {
	text = unitInWords.ReplaceAllString(text, "$1$2$3$4$5$6")
	parsed, err := str2duration.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || parsed <= 0 {
		return errors.New("expected a duration above zero, such as 30s, 5m, 1h30m or 183d")
	}
	*d = Duration(parsed)
	return nil
}

// Cron is a schedule in cron's syntax.
type Cron struct{ Schedule cron.Schedule }

// Set implements Setter.
func (c *Cron) Set(text string) error {
	errSyntax := errors.New(`expected five fields (minute hour day month weekday) such as "0 2 * * SAT", or a name such as "@daily"`)
	if strings.Contains(text, "TZ=") && !strings.Contains(text, " ") {
		return errSyntax // the parser panics on a zone alone
	}
	schedule, err := cron.ParseStandard(text)
	if err != nil {
		return errSyntax
	}
	if schedule.Next(time.Now()).IsZero() {
		return errors.New("the schedule names a day that never comes")
	}
	c.Schedule = schedule
	return nil
}

// Zone is a time zone by its name.
type Zone struct{ Location *time.Location }

// Set implements Setter.
func (z *Zone) Set(text string) (err error) {
	if z.Location, err = time.LoadLocation(text); err != nil {
		return errors.New("expected a time zone, such as UTC or Europe/Berlin")
	}
	return nil
}

// Instant is a date, or a date and a time, with or without an offset.
type Instant struct{ text, layout string }

// Set implements Setter.
func (i *Instant) Set(text string) error {
	text = strings.ReplaceAll(strings.Replace(text, " ", "T", 1), "/", "-")
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05", time.RFC3339} {
		if _, err := time.Parse(layout, text); err == nil {
			*i = Instant{text, layout}
			return nil
		}
	}
	return errors.New("expected a date or a time, such as 2025-01-01 or 2025-01-01T06:00:00+01:00")
}

// In is the instant, read in the given zone unless it has an offset. It is zero if none was set.
func (i Instant) In(zone *time.Location) time.Time {
	if i.text == "" {
		return time.Time{}
	}
	t, _ := time.ParseInLocation(i.layout, i.text, zone) // Set has parsed it
	return t
}

// TimeUnit is what a numeric timestamp counts.
type TimeUnit time.Duration

// Set implements Setter.
func (u *TimeUnit) Set(text string) error {
	unit, ok := map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}[text]
	if !ok {
		return errors.New("expected one of s, ms, us, ns")
	}
	*u = TimeUnit(unit)
	return nil
}
