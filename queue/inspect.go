package queue

import (
	"context"
	"errors"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Status reports load over this long.
const recentLoad = 5 * time.Minute

// TopicStatus is the state of a topic.
type TopicStatus struct {
	Name     string   `json:"name"`
	Emptying Emptying `json:"emptying"`
	// Active is the table that producers append to: 0 or 1.
	Active int `json:"active"`
	// Entries and Bytes are each table's. They include entries that are done but not yet emptied.
	Entries     [2]int64           `json:"entries"`
	Bytes       [2]int64           `json:"bytes"`
	Subscribers []SubscriberStatus `json:"subscribers"`
}

// SubscriberStatus is the state of a subscriber.
type SubscriberStatus struct {
	Name     string   `json:"name"`
	Settings Settings `json:"settings"`

	// Waiting counts the entries of its kinds that it has yet to handle.
	Waiting     int64 `json:"waiting"`
	DeadLetters int64 `json:"deadLetters"`
	// LastProcessed is when its last entry was handled; zero if none was.
	LastProcessed time.Time `json:"lastProcessed,omitzero"`

	Paused bool `json:"paused"`
	// PausedRuns is the number of runs until it resumes by itself; zero if it will not.
	PausedRuns int64 `json:"pausedRuns,omitempty"`

	// FailedToday and FailedYesterday count failed runs, by the caller's local time.
	FailedToday     int64 `json:"failedToday"`
	FailedYesterday int64 `json:"failedYesterday"`
	// Failures are the errors of those two days, newest first, up to 200.
	Failures []Failure `json:"failures,omitempty"`

	// Recent is the run log of the last five minutes, with its load and any advice.
	Recent Summary `json:"recent"`
}

// Failure is an error that a run met.
type Failure struct {
	Time  time.Time `json:"time"`
	Error string    `json:"error"`
}

// DeadLetter is an entry that was set aside, with its last error.
type DeadLetter struct {
	Entry
	Failure
}

// Status describes the topic and its subscribers. It counts the entries, so its cost grows with the backlog.
func (t Topic) Status(ctx context.Context) (TopicStatus, error) {
	status := TopicStatus{Name: t.Name}
	err := t.use(ctx, "look at", engine.Read, func(tx engine.Tx) error {
		s, err := t.buffer().readStateAndSizes(ctx, tx)
		if err != nil {
			return err
		}
		if err := s.sound(); err != nil {
			return err
		}
		row, err := engine.QueryRow(ctx, tx, t.buffer().dialect().briefly(t.fill(
			`SELECT emptying, (SELECT count(*) FROM {table0}), (SELECT count(*) FROM {table1}) FROM {settings}`)))
		if err != nil {
			return err
		}
		status.Active, status.Bytes = s.Active, s.Bytes
		status.Emptying, status.Entries = Emptying(text(row[0])), [2]int64{row[1].Int(), row[2].Int()}
		for _, c := range s.Consumers {
			subscriber, err := t.Subscriber(c.Name).status(ctx, tx, c.Confirmed, s.Position)
			if err != nil {
				return err
			}
			status.Subscribers = append(status.Subscribers, subscriber)
		}
		return nil
	})
	return status, err
}

func (s Subscriber) status(ctx context.Context, tx engine.Tx, confirmed, now Position) (SubscriberStatus, error) {
	r, err := s.read(ctx, tx)
	if err != nil {
		return SubscriberStatus{}, err
	}
	status := SubscriberStatus{Name: s.Name, Settings: r.settings, Paused: r.paused != 0, PausedRuns: max(r.paused, 0)}
	if r.processed != 0 {
		status.LastProcessed = time.UnixMicro(r.processed)
	}
	handled := "FALSE"
	if p := r.progress; !p.Until.IsZero() {
		handled = s.Topic.dialect().within(confirmed, p.Until) + " AND " + s.Topic.dialect().id() + " <= " + number(p.After)
	}
	b, today := s.Topic.buffer(), startOfDay(time.Now(), 0)
	vars := sqltext.Vars{
		"entries": b.entriesSQL(confirmed, now, "0", "*"), "takes": s.takes(r.settings), "handled": handled,
		"today": number(today.Unix()), "yesterday": number(startOfDay(today, -1).Unix()),
	}
	row, err := engine.QueryRow(ctx, tx, b.dialect().briefly(s.fill(`
		SELECT (SELECT count(*) FROM ({entries}) e WHERE {takes} AND NOT ({handled})),
			(SELECT count(*) FROM {dead} WHERE subscriber = {subscriber}),
			CAST(coalesce(sum(failed) FILTER (WHERE slot >= {today}), 0) AS bigint),
			CAST(coalesce(sum(failed) FILTER (WHERE slot < {today}), 0) AS bigint)
		FROM {runs} WHERE subscriber = {subscriber} AND width IN (1, 60) AND slot >= {yesterday}`, vars)))
	if err != nil {
		return status, err
	}
	status.Waiting, status.DeadLetters = row[0].Int(), row[1].Int()
	status.FailedToday, status.FailedYesterday = row[2].Int(), row[3].Int()
	err = tx.Query(ctx, func(row []engine.Value) error {
		status.Failures = append(status.Failures, Failure{Time: time.UnixMicro(row[0].Int()), Error: text(row[1])})
		return nil
	}, s.fill(`SELECT failed, error FROM {failures} WHERE subscriber = $1 AND failed >= $2 ORDER BY failed DESC`),
		s.Name, startOfDay(today, -1).UnixMicro())
	if err != nil {
		return status, err
	}
	status.Recent.To = time.Now()
	status.Recent.From = status.Recent.To.Add(-recentLoad)
	recent, err := s.summarise(ctx, tx, r, status.Recent.From, status.Recent.To, 0)
	if len(recent) > 0 {
		status.Recent = recent[0]
	}
	return status, err
}

func startOfDay(t time.Time, daysLater int) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day()+daysLater, 0, 0, 0, 0, t.Location())
}

var errLimit = errors.New("the limit must be at least 1")

// Peek returns the next entries that the subscriber will get, in order, and changes nothing. It returns fewer than
// limit if their payloads pass 8 MB.
func (s Subscriber) Peek(ctx context.Context, limit int) (entries []Entry, err error) {
	err = s.use(ctx, "peek for", engine.Read, func(tx engine.Tx) error {
		if limit < 1 {
			return errLimit
		}
		c := s.Subscription()
		state, err := c.readState(ctx, tx)
		if err != nil {
			return err
		}
		r, err := s.read(ctx, tx)
		if err != nil {
			return err
		}
		since := state.Consumers[0].Confirmed
		batch := &Batch{Tx: tx, Position: state.Position, Consumer: c}
		query := func(each func([]engine.Value) error, sql string) error { return batch.Query(ctx, each, sql) }
		gather := func(p progress) error {
			for scanner := s.newScanner(r.settings, since, p); !scanner.ended(); {
				if _, full := cut(entries, limit); full {
					break
				}
				more, err := scanner.read(query)
				if err != nil {
					return err
				}
				entries = append(entries, more...)
			}
			return nil
		}
		if !r.progress.Until.IsZero() {
			if err := gather(r.progress); err != nil {
				return err
			}
			since = r.progress.Until
		}
		later, err := s.Topic.dialect().span(ctx, batch, since)
		if err != nil {
			return err
		}
		return gather(later)
	})
	n, _ := cut(entries, limit)
	return entries[:n], err
}

// DeadLetters lists up to limit of the entries that were set aside, those with ids above after, in order.
func (s Subscriber) DeadLetters(ctx context.Context, after int64, limit int) (letters []DeadLetter, err error) {
	err = s.use(ctx, "list the dead letters of", engine.Read, func(tx engine.Tx) error {
		if limit < 1 {
			return errLimit
		}
		if _, err := s.read(ctx, tx); err != nil {
			return err
		}
		return tx.Query(ctx, func(row []engine.Value) error {
			letters = append(letters, DeadLetter{
				ID: row[0].Int(), Kind: text(row[1]), Payload: row[2].Clone().Bytes(), Enqueued: time.UnixMicro(row[3].Int()),
				Time: time.UnixMicro(row[4].Int()), Error: text(row[5]),
			})
			return nil
		}, s.fill(`
			SELECT id, kind, payload, enqueued, failed, error FROM {dead} WHERE subscriber = $1 AND id > $2 ORDER BY id LIMIT $3`),
			s.Name, after, limit)
	})
	return letters, err
}

// PutBack enqueues the dead letters with these ids again, or all if none is given, and returns their number. They
// join the end of the queue under new ids, for this subscriber alone.
func (s Subscriber) PutBack(ctx context.Context, ids ...int64) (n int64, err error) {
	err = s.use(ctx, "put back the dead letters of", engine.Write, func(tx engine.Tx) error {
		if _, err := s.read(ctx, tx); err != nil {
			return err
		}
		where := s.fill(`subscriber = {subscriber}`)
		if len(ids) > 0 {
			where += " AND id IN (" + sqltext.Join(ids, ", ", number) + ")"
		}
		n, err = s.Topic.dialect().putBack(ctx, s.Topic, tx, where)
		return err
	})
	return n, err
}
