package cli

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/config"
	"github.com/tablerelay/tablerelay/replication"
)

// relay is one source with its Replicator and its targets.
type relay struct {
	*replication.Replicator
	url    config.Database
	source database
	// routes are in the order of Replicator.Targets.
	routes []*route
}

// route leads from a relay's source to one target.
type route struct {
	*replication.Target
	url    config.Database
	sink   database
	config replication.Config
	// progress shows the route's loads.
	progress *progress
}

// relays is all that the flags and the file describe: every source to every target.
type relays []*relay

// adjustment lets a command change a route's config before its Replicator is made.
type adjustment func(ctx context.Context, from *relay, to *route) error

// withRelays makes the RunE of a replication command. It is the one place where flags and the file become engines
// and Replicators.
func (a *app) withRelays(o *options, work func(context.Context, relays) error, adjust ...adjustment) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		file, err := o.settings()
		if err != nil {
			return err
		}
		if err := checkRoutes(file, o.sourceOnly); err != nil {
			return err
		}
		if err := distributeAsFiled(command.Flags(), file.Distribution); err != nil {
			return err
		}
		dbs := &databases{tolerant: o.tolerant}
		defer dbs.close()

		ctx := command.Context()
		var all relays
		for _, source := range file.Sources {
			r := &relay{url: source.URL}
			if r.source, err = dbs.open(ctx, source.URL, asSource); err != nil {
				return err
			}
			for _, target := range file.Targets {
				to, err := a.newRoute(ctx, dbs, file, source, target, o.sourceOnly)
				if err != nil {
					return err
				}
				if err := r.join(ctx, to, adjust); err != nil {
					return err
				}
			}
			all = append(all, r)
		}
		return explainCommas(work(ctx, all), o.tables, file.Tables)
	}
}

// explainCommas adds to the error about a table that was not found, where its name looks like a list.
func explainCommas(err error, flagged, filed []string) error {
	if !errors.Is(err, engine.ErrNotFound) && !errors.Is(err, replication.ErrUnknownTable) {
		return err
	}
	blamed := func(name string) bool { return strings.Contains(name, ",") && strings.Contains(err.Error(), name) }
	switch {
	case slices.ContainsFunc(flagged, blamed):
		return fmt.Errorf("%w; for several tables, repeat --table", err)
	case slices.ContainsFunc(filed, blamed):
		return fmt.Errorf("%w; for several tables, write [a, b]", err)
	}
	return err
}

func checkRoutes(file *config.File, sourceOnly bool) error {
	if len(file.Targets) == 0 && !sourceOnly {
		return errors.New("no target: give --target URL, or a --config file that names one")
	}
	if len(file.Targets) == 0 {
		file.Targets = []config.Target{{}}
	}
	seen := map[string]bool{}
	for _, source := range file.Sources {
		for _, target := range file.Targets {
			route := source.URL.Label + " to " + target.URL.Label
			if seen[route] {
				return fmt.Errorf("%s is given twice", route)
			}
			seen[route] = true
		}
	}
	return nil
}

func (a *app) newRoute(ctx context.Context, dbs *databases, file *config.File, source config.Source, target config.Target,
	sourceOnly bool,
) (to *route, err error) {
	to = &route{url: target.URL, progress: newProgress(a.console)}
	if len(file.Sources) > 1 {
		to.progress.prefix = shortLabel(source.URL, file.Sources, func(s config.Source) config.Database { return s.URL }) + ": "
	}
	if len(file.Targets) > 1 {
		to.progress.suffix = " → " + shortLabel(target.URL, file.Targets, func(t config.Target) config.Database { return t.URL })
	}
	to.config, err = file.Replication(source, target, func(url config.Database) (engine.DB, error) { return dbs.open(ctx, url, asStore) })
	if err != nil {
		return nil, err
	}
	to.config.Logger = a.logger()
	if len(file.Sources) > 1 {
		to.config.Logger = to.config.Logger.With("source", source.URL.Label)
	}

	if sourceOnly {
		nowhere := sql.OpenDB(unreachable{errors.New("this command uses no target")})
		dbs.closers = append(dbs.closers, func() { nowhere.Close() })
		to.sink = unopened{sqlite.New(nowhere), target.URL.Dialect}
		return to, nil
	}
	to.sink, err = dbs.open(ctx, target.URL, asTarget)
	if pg, ok := to.sink.(*postgres.Engine); ok {
		pg.AllowPublished = file.AllowsPublished(target)
	}
	return to, err
}

// unopened stands for a target of which only the engine matters, as it does to the choice of a reading type.
type unopened struct {
	*sqlite.Engine
	dialect engine.Dialect
}

func (u unopened) Dialect() engine.Dialect { return u.dialect }

func (r *relay) join(ctx context.Context, to *route, adjust []adjustment) (err error) {
	to.config.Progress = r.report
	for _, change := range adjust {
		if err := change(ctx, r, to); err != nil {
			return err
		}
	}
	r.routes = append(r.routes, to)
	if r.Replicator != nil {
		to.Target, err = r.Join(to.sink, to.config)
	} else if r.Replicator, err = replication.New(r.source, to.sink, to.config); err == nil {
		to.Target = r.Targets()[0]
	}
	return err
}

func (r *relay) report(p replication.Progress) {
	for _, to := range r.routes {
		if to.url.Label == p.Target {
			to.progress.report(p)
		}
	}
}

// each works on all sources at once, and joins their errors.
func (all relays) each(work func(*relay) error) error {
	errs := make([]error, len(all))
	var group sync.WaitGroup
	for i, r := range all {
		group.Go(func() {
			if errs[i] = work(r); errs[i] != nil && len(all) > 1 {
				errs[i] = fmt.Errorf("from %s: %w", r.url, errs[i])
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

// control is each for a command on named tables, which only some sources may have.
func (all relays) control(work func(*relay) error) error {
	unknown := make(chan error, len(all))
	err := all.each(func(r *relay) error {
		err := work(r)
		if errors.Is(err, replication.ErrUnknownTable) {
			unknown <- err
			return nil
		}
		return err
	})
	if len(unknown) == len(all) {
		return <-unknown
	}
	return err
}

// gather asks all sources at once for a result per target, and returns them in order.
func gather[T any](all relays, ask func(*relay) ([]T, error)) ([]T, error) {
	var mu sync.Mutex
	answers := map[*relay][]T{}
	err := all.each(func(r *relay) error {
		answer, err := ask(r)
		mu.Lock()
		defer mu.Unlock()
		answers[r] = answer
		return err
	})
	results := []T{}
	for _, r := range all {
		results = append(results, answers[r]...)
	}
	return results, err
}
