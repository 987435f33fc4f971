package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Defaults of a subscriber.
const (
	DefaultPackageSize = 500
	DefaultPauseRuns   = 100
)

const pausedForGood = -1

// Subscriber is a named consumer of a topic, and the Queue of a Processor whose Handler is Packages. Its methods work
// from any process, whether or not the processor is running.
type Subscriber struct {
	Topic Topic
	Name  string
}

// Settings are a subscriber's. They are stored in the database, and a running processor follows a change from its
// next package on.
type Settings struct {
	// PackageSize is the most entries in a package. Zero means DefaultPackageSize.
	PackageSize int `json:"packageSize"`

	// Delay is the least time between two runs. The longer of this and Processor.Delay holds.
	Delay time.Duration `json:"delay"`

	// Kinds are the kinds of entry to take; the others are passed over for good. None means all but Metric.
	Kinds []string `json:"kinds,omitempty"`

	// MaxAttempts, if not zero, asks for dead letters. The entries of a package that has failed this many times
	// are handed over one by one, and one that fails this many times alone is set aside. Errors marked by
	// engine.Passing or Fatal do not count.
	MaxAttempts int `json:"maxAttempts"`
}

func (s Settings) encode() (string, error) {
	switch {
	case s.PackageSize < 0:
		return "", errors.New("the package size is negative")
	case s.Delay < 0:
		return "", errors.New("the delay is negative")
	case s.MaxAttempts < 0:
		return "", errors.New("the number of attempts is negative")
	case slices.ContainsFunc(s.Kinds, func(kind string) bool { return kind == "" || !isText(kind) }):
		return "", fmt.Errorf("the kinds %q must be UTF-8 without NUL, and none empty", s.Kinds)
	}
	s.PackageSize = cmp.Or(s.PackageSize, DefaultPackageSize)
	encoded, err := json.Marshal(s)
	return string(encoded), err
}

// Subscriber names a subscriber of the topic. It touches no database.
func (t Topic) Subscriber(name string) Subscriber { return Subscriber{Topic: t, Name: name} }

// Subscribe registers a subscriber with these settings. One that exists keeps its place and its stored settings;
// Configure changes those.
//
// A new subscriber gets every entry that is committed from now on, and those for which another still waits. The first
// gets all that were enqueued before it came.
func (t Topic) Subscribe(ctx context.Context, name string, settings Settings) (Subscriber, error) {
	s := t.Subscriber(name)
	return s, s.use(ctx, "register", engine.Write, func(tx engine.Tx) error {
		encoded, err := settings.encode()
		if err != nil {
			return err
		}
		b := t.buffer()
		if err := b.dialect().lockSchema(ctx, tx); err != nil {
			return err
		}
		state, err := b.readState(ctx, tx, "")
		if err != nil {
			return err
		}
		start := state.oldest()
		if len(state.Consumers) == 0 || start.IsZero() {
			start = t.dialect().start()
		}
		// Starting the version at the time keeps a processor of an earlier subscriber of this name fenced out.
		now := time.Now().UnixMicro()
		_, err = tx.Exec(ctx, t.fill(`INSERT INTO {subscribers} VALUES ($1, $2, 0, $3, '{}', 0) ON CONFLICT DO NOTHING`),
			name, encoded, now)
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, t.fill(`INSERT INTO {consumers} VALUES ($1, $2, $3, 0, '', $4) ON CONFLICT DO NOTHING`),
			b.Name, name, start.Snapshot, now)
		return err
	})
}

// Subscription makes a Subscriber a Queue.
func (s Subscriber) Subscription() Consumer { return s.Topic.buffer().Consumer(s.Name) }

// Unsubscribe forgets the subscriber with its dead letters and run log, and releases the entries that it waits for.
func (s Subscriber) Unsubscribe(ctx context.Context) error {
	return s.use(ctx, "remove", engine.Write, func(tx engine.Tx) error {
		_, err := tx.Exec(ctx, s.fill(`
			DELETE FROM {subscribers} WHERE name = {subscriber};
			DELETE FROM {dead} WHERE subscriber = {subscriber};
			DELETE FROM {runs} WHERE subscriber = {subscriber};
			DELETE FROM {failures} WHERE subscriber = {subscriber}`))
		if err != nil {
			return err
		}
		return s.Subscription().unregister(ctx, tx)
	})
}

// Configure changes the stored settings.
func (s Subscriber) Configure(ctx context.Context, change func(*Settings)) error {
	return s.use(ctx, "configure", engine.Write, func(tx engine.Tx) error {
		if _, err := tx.Exec(ctx, s.fill(`UPDATE {subscribers} SET paused = paused WHERE name = $1`), s.Name); err != nil {
			return err
		}
		r, err := s.read(ctx, tx)
		if err != nil {
			return err
		}
		change(&r.settings)
		encoded, err := r.settings.encode()
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, s.fill(`UPDATE {subscribers} SET settings = $2 WHERE name = $1`), s.Name, encoded)
		return err
	})
}

// Pause stops delivery after the package in hand, until Resume. Producers go on.
func (s Subscriber) Pause(ctx context.Context) error { return s.setPaused(ctx, "pause", pausedForGood) }

// PauseFor is Pause for a number of runs, after which delivery resumes by itself. Zero means DefaultPauseRuns.
// While paused, a processor runs once a second, or once a Delay if that is longer.
func (s Subscriber) PauseFor(ctx context.Context, runs int) error {
	if runs < 0 {
		return s.describe("pause", errors.New("the number of runs is negative"))
	}
	return s.setPaused(ctx, "pause", cmp.Or(runs, DefaultPauseRuns))
}

// Resume ends a pause.
func (s Subscriber) Resume(ctx context.Context) error { return s.setPaused(ctx, "resume", 0) }

func (s Subscriber) setPaused(ctx context.Context, operation string, runs int) error {
	return s.use(ctx, operation, engine.Write, func(tx engine.Tx) error {
		n, err := tx.Exec(ctx, s.fill(`UPDATE {subscribers} SET paused = $2 WHERE name = $1`), s.Name, runs)
		if err == nil && n == 0 {
			return ErrUnknownConsumer
		}
		return err
	})
}

// progress is how far a subscriber has come in a batch that is not yet confirmed.
type progress struct {
	// Until ends the batch, which starts at the confirmed position. It is zero between batches.
	Until Position `json:"until,omitzero"`
	// The batch's entries that are left have ids above After and up to Last.
	After int64 `json:"after,omitempty"`
	Last  int64 `json:"last,omitempty"`

	// Attempts counts the failures of the next package. Entries with ids up to Suspect go one by one.
	Attempts int   `json:"attempts,omitempty"`
	Suspect  int64 `json:"suspect,omitempty"`
}

// record is a subscriber's row.
type record struct {
	settings Settings
	emptying Emptying
	paused   int64 // runs left, or pausedForGood
	// version rises with each write of progress, which succeeds only for the processor that knows it.
	version   int64
	progress  progress
	processed int64
}

func (s Subscriber) read(ctx context.Context, tx engine.Tx) (record, error) {
	row, err := engine.QueryRow(ctx, tx, s.fill(`
		SELECT s.settings, s.progress, t.emptying, s.paused, s.version, s.processed
		FROM {subscribers} s, {settings} t WHERE s.name = $1`), s.Name)
	if err != nil {
		return record{}, err
	}
	if row == nil {
		return record{}, ErrUnknownConsumer
	}
	r := record{emptying: Emptying(text(row[2])), paused: row[3].Int(), version: row[4].Int(), processed: row[5].Int()}
	err = errors.Join(json.Unmarshal(row[0].Bytes(), &r.settings), json.Unmarshal(row[1].Bytes(), &r.progress))
	return r, err
}

// delay is the least time until the next run. A countdown of runs must not pass faster for a busier topic.
func (r record) delay() time.Duration {
	if r.paused != 0 {
		return max(r.settings.Delay, stepEvery)
	}
	return r.settings.Delay
}

func (s Subscriber) readDelay(ctx context.Context) (delay time.Duration, err error) {
	err = engine.Transact(ctx, s.Topic.DB, engine.Read, func(tx engine.Tx) error {
		r, err := s.read(ctx, tx)
		delay = r.delay()
		return err
	})
	return delay, err
}

// takes is a condition that picks the subscriber's entries. One that was put back is for its recipient alone.
func (s Subscriber) takes(settings Settings) string {
	literal := s.Topic.buffer().dialect().literal
	kinds := "kind <> " + literal(Metric)
	if len(settings.Kinds) > 0 {
		kinds = "kind IN (" + sqltext.Join(settings.Kinds, ", ", literal) + ")"
	}
	return "coalesce(recipient = " + literal(s.Name) + ", " + kinds + ")"
}

func (s Subscriber) fill(statement string, more ...sqltext.Vars) string {
	vars := sqltext.Vars{"subscriber": s.Topic.buffer().dialect().literal(s.Name)}
	return s.Topic.fill(statement, append(more, vars)...)
}

func (s Subscriber) use(ctx context.Context, operation string, mode engine.Mode, work func(engine.Tx) error) error {
	return s.Topic.use(ctx, fmt.Sprintf("%s subscriber %q of", operation, s.Name), mode, func(tx engine.Tx) error {
		if err := validConsumer(s.Name); err != nil {
			return err
		}
		return work(tx)
	})
}

func (s Subscriber) describe(operation string, err error) error {
	return s.Topic.describe(fmt.Sprintf("%s subscriber %q of", operation, s.Name), err)
}
