package queue

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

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
	for r.delivering() {
		if err := r.deliverKinds(ctx, since, r.settings.Kinds); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) delivering() bool { return !r.progress.Until.IsZero() && r.paused == 0 }

// deliverKinds also stops if the kinds are changed, since what it has read ahead is then of no use.
func (r *run) deliverKinds(ctx context.Context, since Position, kinds []string) error {
	// A package that was handled is marked so even if the context has ended meanwhile.
	windUp, cancel := outlast(ctx, windUpTime)
	defer cancel()
	entries := newReader(ctx, r.subscriber.newScanner(r.settings, since, r.progress))
	defer entries.close()
	for r.delivering() && slices.Equal(kinds, r.settings.Kinds) {
		if err := ctx.Err(); err != nil {
			return err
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

// attempt is one package on its way through the handler.
type attempt struct {
	*Package
	// These are noted beforehand, since the handler may change Entries.
	count  int
	lastID int64
	// next is the progress once the package is done with.
	next progress
}

func (r *run) deliverPackage(ctx, windUp context.Context, from *reader) error {
	size := r.settings.PackageSize
	if r.progress.After < r.progress.Suspect {
		size = 1
	}
	started := time.Now()
	entries, last, err := from.next(ctx, size)
	if r.tally.Reading += time.Since(started); err != nil {
		return err
	}
	a := attempt{Package: &Package{Entries: entries, db: r.subscriber.Topic.DB}, count: len(entries)}
	defer a.rollback()
	if a.count == 0 {
		return r.save(windUp, a.Package, progress{}, false)
	}
	if a.lastID = entries[a.count-1].ID; !last {
		a.next = r.progress
		a.next.After, a.next.Attempts = a.lastID, 0
	}
	if err := r.call(ctx, a.Package); err != nil {
		return r.fail(ctx, a, err)
	}
	handlerWrote := a.tx != nil
	switch err := r.save(windUp, a.Package, a.next, true); {
	case err == nil:
		r.tally.Packages++
		r.tally.Entries += int64(a.count)
		return nil
	case handlerWrote && !errors.Is(err, errOvertaken):
		// The handler's writes can fail as late as the commit, on a deferred constraint.
		return r.fail(ctx, a, err)
	default:
		return err
	}
}

func (r *run) call(ctx context.Context, p *Package) error {
	started := time.Now()
	err := recovering(func() error { return r.handler(ctx, p) })
	r.tally.Calls++
	r.tally.Handling += time.Since(started)
	return err
}

// fail counts a failure against a package, and returns it unless the package's one entry can now be set aside.
func (r *run) fail(ctx context.Context, a attempt, failure error) error {
	if a.rollback(); ctx.Err() != nil {
		return failure
	}
	stay := r.progress
	if limit := r.settings.MaxAttempts; limit > 0 && !engine.IsPassing(failure) && !isFatal(failure) {
		switch stay.Attempts++; {
		case stay.Attempts < limit:
		case a.count > 1:
			stay.Attempts, stay.Suspect = 0, a.lastID
		default:
			return r.setAside(ctx, a, failure)
		}
	}
	// Saving the batch's bounds even so keeps the package the same from one attempt to the next.
	if err := r.save(ctx, a.Package, stay, false); err != nil && !errors.Is(err, errOvertaken) {
		return errors.Join(failure, err)
	}
	return failure
}

func (r *run) setAside(ctx context.Context, a attempt, failure error) error {
	tx, err := a.Tx(ctx)
	if err != nil {
		return err
	}
	// After Recover, an entry may have been set aside once already.
	_, err = tx.Exec(ctx, r.subscriber.fill(`
		INSERT INTO {dead}
		SELECT $1, {id}, kind, payload, enqueued, $3, $4
		FROM (SELECT * FROM {table0} UNION ALL SELECT * FROM {table1}) entries WHERE {id} = $2
		ON CONFLICT (subscriber, id) DO UPDATE SET failed = excluded.failed, error = excluded.error`),
		r.subscriber.Name, a.lastID, time.Now().UnixMicro(), storable(failure))
	if err != nil {
		return err
	}
	if err := r.save(ctx, a.Package, a.next, false); err != nil {
		return err
	}
	r.tally.SetAside++
	return r.log(ctx, failure)
}

const saveProgress = `
	UPDATE {subscribers} SET version = version + 1, progress = {progress}, processed = {when}
	WHERE name = {name} AND version = {version} RETURNING settings, paused`

// save commits the package's transaction with the new progress, and learns of changed settings in the same statement.
// Zero progress ends the batch, and confirms it.
func (r *run) save(ctx context.Context, p *Package, next progress, processed bool) error {
	encoded, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if r.saveSQL == "" {
		r.saveSQL = r.subscriber.Topic.fill(saveProgress)
	}
	when := r.processed
	if processed {
		when = time.Now().UnixMicro()
	}
	literal := r.subscriber.Topic.buffer().dialect().literal
	statement := sqltext.Fill(r.saveSQL, sqltext.Vars{
		"name": literal(r.subscriber.Name), "version": number(r.version), "progress": literal(string(encoded)), "when": number(when),
	})
	row, err := r.commit(ctx, p, statement, next.Until.IsZero())
	if err != nil {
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

// commit ends the package's transaction with the statement that saves progress, and returns that statement's row.
func (r *run) commit(ctx context.Context, p *Package, statement string, endsBatch bool) (row []engine.Value, err error) {
	if p.tx == nil && !endsBatch {
		// Nothing else is in the transaction, so it can commit before we know whether we were overtaken.
		err = r.subscriber.Topic.queryAlone(ctx, engine.Write, func(saved []engine.Value) error {
			row = []engine.Value{saved[0].Clone(), saved[1]}
			return nil
		}, statement)
		if err == nil && row == nil {
			err = errOvertaken
		}
		return row, err
	}
	tx, err := p.Tx(ctx)
	if err != nil {
		return nil, err
	}
	if row, err = engine.QueryRow(ctx, tx, statement); err != nil {
		return nil, err
	}
	if row == nil {
		return nil, errOvertaken
	}
	if endsBatch {
		if err := r.subscriber.Subscription().confirm(ctx, tx, r.progress.Until, r.progress.Until); err != nil {
			return nil, err
		}
	}
	return row, tx.Commit(ctx)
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
