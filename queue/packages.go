package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
)

// Packages is the Handler for a Subscriber. It cuts each batch into packages, calls the function with each in turn,
// and commits its progress after each; so a crash repeats at most one package.
//
// A package whose call fails or panics is handed over again, before any later entry.
type Packages func(ctx context.Context, p *Package) error

// Package is some entries of a topic, in order.
type Package struct {
	// Entries is never empty. The handler may keep it.
	Entries []Entry

	db           engine.DB
	tx           engine.Tx
	handlerWrote bool
}

// Tx returns the transaction, in the topic's database, that will mark the package as done. What the handler writes in
// it happens exactly once. The handler must neither end it nor use it after returning.
//
// The first call begins it. Until then the processor holds no connection, and on SQLite no lock that producers need.
func (p *Package) Tx(ctx context.Context) (engine.Tx, error) {
	if p.tx == nil {
		tx, err := p.db.Begin(ctx, engine.Write)
		if err != nil {
			return nil, err
		}
		p.tx = tx
	}
	return p.tx, nil
}

func (p *Package) rollback() {
	if p.tx != nil {
		p.tx.Rollback()
		p.tx = nil
	}
}

// Handle delivers all that the batch holds for the subscriber, unless it is paused.
func (handler Packages) Handle(ctx context.Context, batch *Batch) error {
	c := batch.Consumer
	name, ok := strings.CutPrefix(c.Buffer.Name, topicPrefix)
	if !ok || handler == nil {
		return Fatal(errors.New("queue.Packages needs a function, and a Subscriber as the processor's Queue"))
	}
	r := &run{handler: handler, subscriber: Topic{DB: c.Buffer.DB, Name: name}.Subscriber(c.Name), tally: newTally()}
	err := r.work(ctx, batch)

	batch.confirmed, batch.delay, batch.readDelay = r.confirmed, r.delay(), r.subscriber.readDelay
	if r.emptying != "" {
		batch.Consumer.Buffer.Emptying = r.emptying
	}
	interrupted := ctx.Err() != nil
	batch.finish = func(ctx context.Context, emptying time.Duration, failure error) error {
		if interrupted {
			failure = nil
		}
		return r.finish(ctx, emptying, failure)
	}
	return r.subscriber.describe("deliver to", err)
}

// run is one call of Packages.Handle.
type run struct {
	handler    Packages
	subscriber Subscriber
	record
	tally tally

	worked    bool // there was something to deliver
	confirmed bool
	// The text of the statement that saves progress, and of the settings that it last returned.
	saveSQL, encodedSettings string
}

func (r *run) work(ctx context.Context, batch *Batch) (err error) {
	if r.record, err = r.subscriber.read(ctx, batch.Tx); err != nil {
		return err
	}
	if r.paused != 0 {
		batch.Close()
		return r.countDown(ctx)
	}
	if !r.progress.Until.IsZero() {
		// An earlier run left a batch unfinished. It comes first, and after it all that has arrived since.
		batch.Close()
		if err := r.deliver(ctx, batch.Confirmed); err != nil || r.paused != 0 {
			return err
		}
		if batch, err = batch.Consumer.Begin(ctx); err != nil {
			return err
		}
		defer batch.Close()
	}
	started := time.Now()
	r.progress, err = r.subscriber.Topic.dialect().span(ctx, batch, batch.Confirmed)
	if err != nil || r.progress.Last == 0 {
		return err
	}
	if r.progress.Until, err = r.subscriber.Topic.dialect().seal(ctx, batch); err != nil {
		return err
	}
	r.tally.Reading += time.Since(started)
	return r.deliver(ctx, batch.Confirmed)
}

func (r *run) countDown(ctx context.Context) error {
	if r.paused == pausedForGood {
		return nil
	}
	return engine.Transact(ctx, r.subscriber.Topic.DB, engine.WriteLazily, func(tx engine.Tx) error {
		_, err := tx.Exec(ctx, r.subscriber.fill(`UPDATE {subscribers} SET paused = paused - 1 WHERE name = $1 AND paused > 0`),
			r.subscriber.Name)
		return err
	})
}

// deliver hands over the rest of the batch that starts at since, until it ends or the subscriber is paused.
func (r *run) deliver(ctx context.Context, since Position) error {
	r.worked = true
	// A package that was handled is marked so even if the context has ended meanwhile.
	windUp, cancel := outlast(ctx, windUpTime)
	defer cancel()
	var entries *reader
	var kinds []string
	for !r.progress.Until.IsZero() && r.paused == 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		if entries == nil || !slices.Equal(kinds, r.settings.Kinds) {
			entries, kinds = r.subscriber.newReader(r.settings, since, r.progress), r.settings.Kinds
		}
		if err := r.deliverPackage(ctx, windUp, entries); err != nil {
			return err
		}
		if time.Since(r.tally.since) >= tallyEvery {
			if err := r.log(windUp, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) deliverPackage(ctx, windUp context.Context, entries *reader) error {
	size, db := r.settings.PackageSize, r.subscriber.Topic.DB
	if r.progress.After < r.progress.Suspect {
		size = 1
	}
	if entries.lacks(size) {
		started := time.Now()
		err := engine.Transact(ctx, db, engine.Read, func(tx engine.Tx) error { return entries.fill(ctx, tx, size) })
		if r.tally.Reading += time.Since(started); err != nil {
			return err
		}
	}
	p := &Package{Entries: entries.take(size), db: db}
	defer p.rollback()
	count, next := len(p.Entries), progress{}
	if count == 0 {
		return r.save(windUp, p, next, false)
	}
	last := p.Entries[count-1].ID
	if !entries.exhausted() {
		next = r.progress
		next.After, next.Attempts = last, 0
	}
	failure := r.call(ctx, p)
	if failure == nil {
		failure = r.save(windUp, p, next, true)
		if failure == nil {
			r.tally.Packages++
			r.tally.Entries += int64(count)
			return nil
		}
		// The handler's own writes can fail as late as the commit; anything else is not the package's fault.
		if !p.handlerWrote || errors.Is(failure, errOvertaken) {
			return failure
		}
	}
	p.rollback()
	if ctx.Err() != nil {
		return failure
	}
	return r.fail(ctx, p, failure, count, last, next)
}

func (r *run) call(ctx context.Context, p *Package) (err error) {
	started := time.Now()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v\n%s", cause, debug.Stack())
		}
		p.handlerWrote = p.tx != nil
		r.tally.Calls++
		r.tally.Handling += time.Since(started)
	}()
	return r.handler(ctx, p)
}

// fail counts a failure against a package, and returns it unless the package's one entry can now be set aside.
func (r *run) fail(ctx context.Context, p *Package, failure error, count int, last int64, next progress) error {
	stay := r.progress
	if limit := r.settings.MaxAttempts; limit > 0 && !engine.IsPassing(failure) && !isFatal(failure) {
		switch stay.Attempts++; {
		case stay.Attempts < limit:
		case count > 1:
			stay.Attempts, stay.Suspect = 0, last
		default:
			return r.setAside(ctx, p, last, failure, next)
		}
	}
	// Saving the batch's bounds even so keeps the package the same from one attempt to the next.
	if err := r.save(ctx, p, stay, false); err != nil && !errors.Is(err, errOvertaken) {
		return errors.Join(failure, err)
	}
	return failure
}

func (r *run) setAside(ctx context.Context, p *Package, id int64, failure error, next progress) error {
	tx, err := p.Tx(ctx)
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, r.subscriber.fill(`
		INSERT INTO {dead}
		SELECT $1, {id}, kind, payload, enqueued, $3, $4
		FROM (SELECT * FROM {table0} UNION ALL SELECT * FROM {table1}) entries WHERE {id} = $2`),
		r.subscriber.Name, id, time.Now().UnixMicro(), storable(failure))
	if err != nil {
		return err
	}
	if err := r.save(ctx, p, next, false); err != nil {
		return err
	}
	r.tally.SetAside++
	return r.log(ctx, failure)
}

// save commits the package's transaction with the new progress, and learns of changed settings in the same statement.
// Zero progress ends the batch, and confirms it.
func (r *run) save(ctx context.Context, p *Package, next progress, processed bool) error {
	encoded, err := json.Marshal(next)
	if err != nil {
		return err
	}
	tx, err := p.Tx(ctx)
	if err != nil {
		return err
	}
	if r.saveSQL == "" {
		r.saveSQL = r.subscriber.fill(`
			UPDATE {subscribers} SET version = version + 1, progress = $3, processed = $4 WHERE name = $1 AND version = $2
			RETURNING settings, paused`)
	}
	when := r.processed
	if processed {
		when = time.Now().UnixMicro()
	}
	row, err := engine.QueryRow(ctx, tx, r.saveSQL, r.subscriber.Name, r.version, string(encoded), when)
	if err != nil {
		return err
	}
	if row == nil {
		return errOvertaken
	}
	if next.Until.IsZero() {
		if err := r.subscriber.Subscription().confirm(ctx, tx, r.progress.Until, r.progress.Until); err != nil {
			return err
		}
	}
	if err := tx.Commit(ctx); err != nil {
		return err
	}
	r.version, r.progress, r.processed, r.paused = r.version+1, next, when, row[1].Int()
	r.confirmed = r.confirmed || next.Until.IsZero()
	if string(row[0].Bytes()) == r.encodedSettings {
		return nil
	}
	r.encodedSettings, r.settings = text(row[0]), Settings{}
	return json.Unmarshal(row[0].Bytes(), &r.settings)
}

// finish logs the run, unless it found nothing to do.
func (r *run) finish(ctx context.Context, emptying time.Duration, failure error) error {
	if !r.worked && failure == nil || r.version == 0 {
		return nil
	}
	r.tally.Runs++
	r.tally.Emptying += emptying
	if failure != nil {
		r.tally.Failed++
	}
	return r.subscriber.describe("log a run of", r.log(ctx, failure))
}

func (r *run) log(ctx context.Context, failure error) error {
	sofar := r.tally
	r.tally = newTally()
	return r.subscriber.log(ctx, sofar.Totals, sofar.since, r.tally.since, failure)
}
