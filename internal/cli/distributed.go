package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/config"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/replication/distributed"
)

// distribution holds the flags of a load that is shared among machines, and its connections.
type distribution struct {
	on           bool
	jobs, schema string
	takeover     time.Duration

	pools []*pgxpool.Pool
}

// addJobsFlags adds what a coordinator and its workers must agree on. The command must have its RunE.
func (d *distribution) addJobsFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&d.jobs, "jobs", "", "the `URL` of the PostgreSQL database that keeps the jobs (default: the target)")
	flags.StringVar(&d.schema, "jobs-schema", "", "the `SCHEMA` of an application's own River tables (default: ours, in tablerelay)")
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		defer d.close()
		return run(command, args)
	}
}

// addFlags makes a command that loads able to coordinate.
func (d *distribution) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&d.on, "distributed", false, `leave the chunks to "tablerelay worker" processes`)
	d.addJobsFlags(command)
	flags.DurationVar(&d.takeover, "takeover", 0,
		fmt.Sprintf("give a chunk to another worker once it has stood still for `DURATION` (default %s)", distributed.DefaultTakeover))
}

// coordinate is the adjustment of a command with addFlags.
func (d *distribution) coordinate(ctx context.Context, from *relay, to *route) error {
	switch {
	case !d.on && (d.jobs != "" || d.schema != "" || d.takeover != 0):
		return errors.New("--jobs, --jobs-schema and --takeover need --distributed")
	case !d.on:
		return nil
	case d.takeover < 0:
		return errors.New("--takeover cannot be negative")
	}
	databases, err := d.databases(ctx, from, to)
	if err != nil {
		return err
	}
	coordinator, err := distributed.NewCoordinator(ctx, databases, to.config)
	if err != nil {
		return err
	}
	coordinator.Takeover, to.config.Dispatch = d.takeover, coordinator.Dispatch
	return nil
}

func (d *distribution) databases(ctx context.Context, from *relay, to *route) (dbs distributed.Databases, err error) {
	dbs.Schema = d.schema
	if dbs.Source, err = d.open(ctx, from.url); err != nil {
		return dbs, err
	}
	if dbs.Target, err = d.open(ctx, to.url); err != nil || d.jobs == "" {
		return dbs, err
	}
	jobs, err := config.ParseDatabase(d.jobs, ".")
	if err == nil {
		dbs.Jobs, err = d.open(ctx, jobs)
	}
	if err != nil {
		return dbs, fmt.Errorf("--jobs: %w", err)
	}
	return dbs, nil
}

func (d *distribution) open(ctx context.Context, url config.Database) (*pgxpool.Pool, error) {
	// Connections are made on demand, so the size only has to be enough for any --workers.
	const poolSize, connectTimeout = 64, 15 * time.Second
	if url.Dialect != engine.Postgres {
		return nil, fmt.Errorf("%s cannot be part of a distributed load: other machines cannot reach a SQLite file or "+
			"share its snapshot, and it has one writer at a time; load it from one machine, without --distributed", url)
	}
	settings, err := pgxpool.ParseConfig(url.Address)
	if err != nil {
		return nil, fmt.Errorf("the pool options of %s are not valid", url) // the parser's complaint may quote the password
	}
	if !strings.Contains(url.Address, "pool_max_conns") {
		settings.MaxConns = poolSize
	}
	if settings.ConnConfig.ConnectTimeout == 0 {
		settings.ConnConfig.ConnectTimeout = connectTimeout
	}
	settings.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	pool, err := pgxpool.NewWithConfig(ctx, settings)
	if err == nil {
		d.pools = append(d.pools, pool)
	}
	return pool, err
}

func (d *distribution) close() {
	for _, pool := range d.pools {
		pool.Close()
	}
}

// describeWorkers says who loaded a table's chunks, if workers did.
func describeWorkers(t replication.TableStatus) []string {
	var shares []string
	for _, name := range slices.Sorted(maps.Keys(t.Workers)) {
		shares = append(shares, fmt.Sprintf("%s by %s", count(t.Workers[name], "chunk"), name))
	}
	if shares == nil {
		return nil
	}
	return []string{fmt.Sprintf("%s: %s", t.Table, strings.Join(shares, ", "))}
}
