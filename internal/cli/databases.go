package cli

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/config"
)

// database is what both engines are.
type database interface {
	engine.Source
	engine.Sink
}

// use is what a database is opened for.
type use string

const (
	asSource use = "source" // a SQLite file must exist
	asTarget use = "target"
	asStore  use = "cluster store"
)

// databases opens each database once for each use, so that all who write to a SQLite file take turns in one queue.
// It connects to nothing.
type databases struct {
	tolerant bool // see options
	opened   map[opening]database
	closers  []func()
}

type opening struct {
	url config.Database
	use use
}

func (d *databases) open(ctx context.Context, url config.Database, use use) (database, error) {
	if db, ok := d.opened[opening{url, use}]; ok {
		return db, nil
	}
	db, err := d.openNew(ctx, url, use)
	if err != nil && d.tolerant {
		gone := sql.OpenDB(unreachable{err})
		d.closers = append(d.closers, func() { gone.Close() })
		db, err = sqlite.New(gone), nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", use, err)
	}
	if d.opened == nil {
		d.opened = map[opening]database{}
	}
	d.opened[opening{url, use}] = db
	return db, nil
}

func (d *databases) openNew(ctx context.Context, url config.Database, use use) (database, error) {
	if url.Dialect == engine.Postgres {
		db, err := postgres.Open(ctx, url.Address)
		if err == nil {
			d.closers = append(d.closers, db.Close)
		}
		return db, err
	}
	open := sqlite.Create
	if use == asSource {
		open = sqlite.Open
	}
	db, err := open(url.Address)
	if err == nil {
		d.closers = append(d.closers, func() { db.Close() })
	}
	return db, err
}

// withSource makes the RunE of a command that works on one database.
func withSource(o *options, work func(context.Context, database, *config.File) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		file, err := o.settings()
		if err != nil {
			return err
		}
		if len(file.Sources) > 1 {
			return errors.New("the file has several sources; pick one with --source")
		}
		var dbs databases
		defer dbs.close()
		db, err := dbs.open(command.Context(), file.Sources[0].URL, asSource)
		if err != nil {
			return err
		}
		return work(command.Context(), db, file)
	}
}

func (d *databases) close() {
	for _, closeOne := range d.closers {
		closeOne()
	}
}

// unreachable is a database that answers everything with one error.
type unreachable struct{ err error }

func (u unreachable) Connect(context.Context) (driver.Conn, error) { return nil, u.err }
func (u unreachable) Open(string) (driver.Conn, error)             { return nil, u.err }
func (u unreachable) Driver() driver.Driver                        { return u }
