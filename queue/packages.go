package queue

import (
	"context"
	"errors"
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

	db engine.DB
	tx engine.Tx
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
