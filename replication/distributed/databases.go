package distributed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/replication"
)

const ownSchema = "tablerelay"

// Databases are where a load is shared. The coordinator and its workers must reach the same ones, by any route. The
// pools stay the caller's.
//
// None can be SQLite: other machines cannot reach a file or share its snapshot, and it has one writer at a time.
type Databases struct {
	Source, Target *pgxpool.Pool

	// Jobs holds River's tables. The default is Target.
	Jobs *pgxpool.Pool
	// Schema names a schema of Jobs in which the application keeps River's tables, and migrates them itself. By
	// default they are in the schema tablerelay, and the coordinator migrates them.
	Schema string
}

// site is what a coordinator and its workers agree on.
type site struct {
	Databases
	// queue is named after source, target and replication, so that a worker gets only jobs for its own.
	queue  string
	logger *slog.Logger
	// client inserts and changes jobs, and works none.
	client *river.Client[pgx.Tx]
}

func openSite(ctx context.Context, databases Databases, config replication.Config) (*site, error) {
	if databases.Source == nil || databases.Target == nil {
		return nil, errors.New("a distributed load needs both a Source and a Target")
	}
	if err := checkReadingTypes(config); err != nil {
		return nil, err
	}
	source, err := postgres.New(databases.Source).Info(ctx)
	if err != nil {
		return nil, fmt.Errorf("source: %w", err)
	}
	target, err := postgres.New(databases.Target).Info(ctx)
	if err != nil {
		return nil, fmt.Errorf("target: %w", err)
	}

	s := &site{
		Databases: databases,
		queue:     "tablerelay_" + sqltext.Digest(source.Place, target.Place, cmp.Or(config.Name, replication.DefaultName)),
		logger:    cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
	}
	s.Jobs, s.Schema = cmp.Or(s.Jobs, s.Target), cmp.Or(s.Schema, ownSchema)
	settings := s.riverConfig()
	settings.Hooks = []rivertype.Hook{river.HookInsertBeginFunc(makeAvailable)}
	s.client, err = river.NewClient(riverpgxv5.New(s.Jobs), settings)
	return s, err
}

func (s *site) riverConfig() *river.Config {
	return &river.Config{Schema: s.Schema, Logger: s.riverLogger(), FetchCooldown: river.FetchCooldownMin}
}

func checkReadingTypes(config replication.Config) error {
	types := []accessplan.ReadingType{config.ReadingType}
	for _, table := range config.PerTable {
		types = append(types, table.ReadingType)
	}
	for _, reading := range types {
		if _, staged := reading.(accessplan.ClusterPointer); staged {
			return errors.New("the cluster-pointer reading type cannot be distributed, since one process stages and " +
				"writes its portions; choose another type, or load from one machine")
		}
	}
	return nil
}

// riverLogger leaves out River's routine.
func (s *site) riverLogger() *slog.Logger { return slog.New(warnings{s.logger.Handler()}) }

type warnings struct{ slog.Handler }

func (w warnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}

// jobsFault marks an error from the jobs' database as passing, unless the server has refused the request itself.
func jobsFault(err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("the job queue: %w", err)
	var server *pgconn.PgError
	// Connection, rollback, resources, busy object and intervention.
	if errors.As(err, &server) && !slices.Contains([]string{"08", "40", "53", "55", "57"}, server.Code[:2]) {
		return err
	}
	return engine.Passing(err)
}
