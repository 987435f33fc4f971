package replication

import (
	"context"
	"fmt"

	"github.com/tablerelay/tablerelay/engine"
)

// destination is a sink with its optional abilities filled in, so that the rest is written once for all sinks.
type destination struct {
	engine.Sink
	transactor engine.Transactor
	designer   engine.Designer // nil if the sink's tables cannot be created
	dialect    engine.Dialect  // empty if the sink is no database
	// exact says that rows commit with their checkpoints.
	exact bool
	info  engine.Info
}

// database is the part of engine.Source by which a sink says what it is.
type database interface {
	Dialect() engine.Dialect
	Info(ctx context.Context) (engine.Info, error)
}

func openDestination(ctx context.Context, sink engine.Sink) (*destination, error) {
	d := &destination{Sink: withTransactions(sink), info: engine.Info{Label: "the target"}}
	_, pretend := d.Sink.(*plainSink)
	d.transactor, d.exact = d.Sink.(engine.Transactor), !pretend
	d.designer, _ = d.Sink.(engine.Designer)
	if db, ok := d.Sink.(database); ok {
		var err error
		if d.info, err = db.Info(ctx); err != nil {
			return nil, fmt.Errorf("target: %w", err)
		}
		d.dialect = db.Dialect()
	}
	return d, nil
}

// writer is a transaction of a destination. Its Builder is nil unless the destination has a designer.
type writer struct {
	engine.SinkTx
	engine.Merger
	engine.Builder
}

// write runs work in a transaction, and commits it if work succeeds.
func (d *destination) write(ctx context.Context, mode engine.Mode, work func(writer) error) error {
	tx, err := d.transactor.BeginWrite(ctx, mode)
	if err != nil {
		return err
	}
	defer tx.Rollback()

	w := writer{SinkTx: tx, Merger: rowMerger{tx}}
	if merger, ok := tx.(engine.Merger); ok {
		w.Merger = merger
	}
	if d.designer != nil {
		builder, ok := tx.(engine.Builder)
		if !ok {
			return fmt.Errorf("%T is a Designer, but its transaction is no Builder", d.Sink)
		}
		w.Builder = builder
	}
	if err := work(w); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// checkpoint reads one checkpoint without locking it.
func (d *destination) checkpoint(ctx context.Context, key string) (string, error) {
	return checkpointValue(ctx, d, key)
}

func checkpointValue(ctx context.Context, sink engine.Sink, key string) (string, error) {
	found, err := sink.Checkpoints(ctx, key)
	for _, checkpoint := range found {
		if checkpoint.Key == key {
			return checkpoint.Value, nil
		}
	}
	return "", err
}

// inspect looks at where the mappings' tables would go. A sink that is no Designer has room for any.
func (d *destination) inspect(ctx context.Context, mappings []*mapping) ([]engine.Site, error) {
	if d.designer == nil {
		return make([]engine.Site, len(mappings)), nil
	}
	designs, sources := make([]*engine.Table, len(mappings)), make([]engine.Feed, len(mappings))
	for i, m := range mappings {
		fresh := mapping{Reads: m.Reads, Design: m.Design}
		designs[i], sources[i] = m.Design, engine.Feed{Dialect: m.Source.Dialect, Columns: fresh.selection().Columns}
	}
	return d.designer.Inspect(ctx, designs, sources)
}
