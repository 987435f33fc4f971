package queue

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// The run log has a row for each second of the last hour, and for each minute before that. These bound its size.
const (
	secondsKept  = time.Hour
	minutesKept  = 31 * 24 * time.Hour
	failuresKept = 200
	errorBytes   = 4 << 10

	// A long run is logged as it goes.
	tallyEvery = time.Second

	// Above this load a processor has little room to catch up after a burst or an outage.
	highLoad = 0.8
)

// Totals sums a subscriber's runs. A run that found nothing to do is not counted.
type Totals struct {
	Runs   int64 `json:"runs"`
	Failed int64 `json:"failed"` // runs that ended in an error

	Packages int64 `json:"packages"` // handled with success
	Entries  int64 `json:"entries"`  // in those packages
	Calls    int64 `json:"calls"`    // of the handler, failed ones included
	SetAside int64 `json:"setAside"` // entries that became dead letters

	Reading  time.Duration `json:"reading"`
	Handling time.Duration `json:"handling"`
	Emptying time.Duration `json:"emptying"`
	// Running is all time spent in runs: the three above, and committing progress.
	Running time.Duration `json:"running"`
}

// counterNames are the columns of the run log, in the order of Totals.counters.
var counterNames = []string{
	"runs", "failed", "packages", "entries", "calls", "set_aside", "reading", "handling", "emptying", "running",
}

func (t *Totals) counters() []*int64 {
	return []*int64{
		&t.Runs, &t.Failed, &t.Packages, &t.Entries, &t.Calls, &t.SetAside,
		(*int64)(&t.Reading), (*int64)(&t.Handling), (*int64)(&t.Emptying), (*int64)(&t.Running),
	}
}

// tally is what a run has done since it last logged.
type tally struct {
	Totals
	since time.Time
}

func newTally() tally { return tally{since: time.Now()} }

// Summary is the run log for one period.
type Summary struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	Totals
	// Load is the share of the period that was spent running, from 0 to 1.
	Load float64 `json:"load"`
	// Advice says what to change if Load is above 0.8.
	Advice string `json:"advice,omitempty"`
}

const addToRuns = `
	INSERT INTO {runs} AS r {rows} ON CONFLICT (subscriber, width, slot) DO UPDATE SET {sums}`

func (s Subscriber) addToRuns(rows string) string {
	return s.fill(addToRuns, sqltext.Vars{"rows": rows, "sums": sqltext.Join(counterNames, ", ", func(name string) string {
		return name + " = r." + name + " + excluded." + name
	})})
}

// log adds what was done between two times. The running time is spread over the seconds in which it was spent, so that
// load is right at any granularity; the rest counts for the last second.
func (s Subscriber) log(ctx context.Context, done Totals, from, to time.Time, failure error) error {
	from = to.Add(-to.Sub(from)).Round(0) // by the monotonic clock, in case the wall clock was set meanwhile
	to = to.Round(0)
	name := s.Topic.buffer().dialect().literal(s.Name)
	var rows []string
	for slot := from.Unix(); slot <= to.Unix(); slot++ {
		var part Totals
		end := time.Unix(slot+1, 0)
		if slot == to.Unix() {
			part, end = done, to
		}
		part.Running, from = end.Sub(from), end
		counters := sqltext.Join(part.counters(), ", ", func(n *int64) string { return number(*n) })
		rows = append(rows, fmt.Sprintf("(%s, 1, %d, %s)", name, slot, counters))
	}
	return engine.Transact(ctx, s.Topic.DB, engine.WriteLazily, func(tx engine.Tx) error {
		if err := s.tidyLog(ctx, tx, to); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, s.addToRuns("VALUES "+strings.Join(rows, ", "))); err != nil || failure == nil {
			return err
		}
		return s.logFailure(ctx, tx, to, failure)
	})
}

// tidyLog folds old seconds into minutes, and drops old minutes. It has work about once a minute.
func (s Subscriber) tidyLog(ctx context.Context, tx engine.Tx, now time.Time) error {
	fold := now.Add(-secondsKept).Truncate(time.Minute).Unix()
	due, err := engine.QueryRow(ctx, tx,
		s.fill(`SELECT 1 FROM {runs} WHERE subscriber = $1 AND width = 1 AND slot < $2 LIMIT 1`), s.Name, fold)
	if err != nil || due == nil {
		return err
	}
	vars := sqltext.Vars{"fold": number(fold), "drop": number(now.Add(-minutesKept).Unix()), "sums": sumCounters()}
	_, err = tx.Exec(ctx, s.addToRuns(s.fill(`
		SELECT subscriber, 60, slot / 60 * 60, {sums} FROM {runs}
		WHERE subscriber = {subscriber} AND width = 1 AND slot < {fold} GROUP BY 1, 3`, vars))+s.fill(`;
		DELETE FROM {runs} WHERE subscriber = {subscriber} AND width = 1 AND slot < {fold};
		DELETE FROM {runs} WHERE subscriber = {subscriber} AND width = 60 AND slot < {drop}`, vars))
	return err
}

func sumCounters() string {
	return sqltext.Join(counterNames, ", ", func(name string) string { return "CAST(sum(" + name + ") AS bigint)" })
}

func (s Subscriber) logFailure(ctx context.Context, tx engine.Tx, when time.Time, failure error) error {
	_, err := tx.Exec(ctx, s.fill(`INSERT INTO {failures} VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`),
		s.Name, when.UnixMicro(), storable(failure))
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, s.fill(`
		DELETE FROM {failures} WHERE subscriber = $1
		AND failed <= (SELECT failed FROM {failures} WHERE subscriber = $1 ORDER BY failed DESC LIMIT 1 OFFSET $2)`),
		s.Name, failuresKept)
	return err
}

// storable is an error's text, cut to a bounded length, as both engines can store it.
func storable(err error) string {
	message := err.Error()
	return strings.ToValidUTF8(strings.ReplaceAll(message[:min(len(message), errorBytes)], "\x00", "\uFFFD"), "\uFFFD")
}

// Log sums the run log from one time up to another, in periods of the given length; zero means one period. Periods in
// which nothing ran are left out. Times count in whole seconds for the last hour, and in whole minutes before that;
// the log goes back 31 days.
func (s Subscriber) Log(ctx context.Context, from, to time.Time, every time.Duration) (summaries []Summary, err error) {
	err = s.use(ctx, "read the log of", engine.Read, func(tx engine.Tx) error {
		r, err := s.read(ctx, tx)
		if err != nil {
			return err
		}
		summaries, err = s.summarise(ctx, tx, r, from, to, every)
		return err
	})
	return summaries, err
}

func (s Subscriber) summarise(ctx context.Context, tx engine.Tx, r record, from, to time.Time, every time.Duration) ([]Summary, error) {
	switch {
	case to.Before(from):
		return nil, errors.New("the interval ends before it starts")
	case every < 0 || every%time.Second != 0:
		return nil, fmt.Errorf("a period of %v is not a whole number of seconds", every)
	}
	first, end := from.Unix(), to.Add(time.Second-1).Unix()
	period := int64(every / time.Second)
	if period == 0 {
		period = max(end-first, 1)
	}
	var summaries []Summary
	err := tx.Query(ctx, func(row []engine.Value) error {
		start := first + row[0].Int()*period
		// A period that is shorter than a row of the log takes that row's length.
		summary := Summary{From: time.Unix(start, 0), To: time.Unix(max(min(start+period, end), start+row[1].Int()), 0)}
		for i, counter := range summary.counters() {
			*counter = row[2+i].Int()
		}
		elapsed := min(summary.To.Sub(summary.From), time.Since(summary.From).Abs())
		summary.Load = min(float64(summary.Running)/float64(max(elapsed, 1)), 1)
		summary.Advice = summary.advice(r)
		summaries = append(summaries, summary)
		return nil
	}, s.fill(`
		SELECT (slot - {first}) / {period}, max(width), {sums} FROM {runs}
		WHERE subscriber = {subscriber} AND width IN (1, 60) AND slot >= {first} AND slot < {end} GROUP BY 1 ORDER BY 1`,
		sqltext.Vars{"first": "(" + number(first) + ")", "end": number(end), "period": number(period), "sums": sumCounters()}))
	return summaries, err
}

// advice names the setting that bears on the largest share of the time.
func (s Summary) advice(r record) string {
	if s.Load <= highLoad {
		return ""
	}
	full := 2*s.Entries >= s.Packages*int64(r.settings.PackageSize)
	rest := s.Running - s.Handling - s.Emptying
	var change string
	switch {
	case s.Calls > 2*s.Packages && s.Failed > 0:
		change = "most calls of the handler fail: mend it, or limit the attempts so that bad entries are set aside"
	case s.Emptying > max(s.Handling, rest) && r.emptying == Delete:
		change = "emptying takes the most time: change the emptying method to truncate"
	case !full:
		change = "packages are small: set a longer delay, so that each run finds more entries"
	case s.Handling >= max(rest, s.Emptying) || s.Calls == 0:
		change = "the handler takes the most time: raise the package size, take fewer kinds, or make the handler faster"
	default:
		change = "reading and committing take the most time: raise the package size"
	}
	return fmt.Sprintf("load is %.0f%%, and %s", 100*s.Load, change)
}
