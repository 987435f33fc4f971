//go:build linux

package torture

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/config"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

// embed starts the episode's work in this process, where single calls can be made to fail.
func (e *episode) embed() *job {
	return e.newJob("embedded "+string(e.mode), func(j *job, output io.Writer) func() error {
		ctx, cancel := context.WithCancel(context.Background())
		j.kill = cancel
		return func() error {
			defer cancel()
			p := &program{episode: e, job: j, opened: map[config.Database]dbtest.Engine{}}
			defer p.close()
			r, err := p.replicator(ctx, slog.New(slog.NewTextHandler(output, nil)))
			switch {
			case err != nil:
				return err
			case e.mode == loading:
				return r.Load(ctx)
			case e.mode == catchingUp:
				return r.Once(ctx)
			}
			return r.Replicate(ctx)
		}
	})
}

// program is a user's program that embeds the library.
type program struct {
	*episode
	job     *job
	opened  map[config.Database]dbtest.Engine
	closers []func()
}

func (p *program) close() {
	for _, closeOne := range p.closers {
		closeOne()
	}
}

func (p *program) replicator(ctx context.Context, logger *slog.Logger) (r *replication.Replicator, err error) {
	file, err := config.Read(p.configPath)
	if err != nil {
		return nil, err
	}
	source, err := p.open(ctx, file.Sources[0].URL)
	if err != nil {
		return nil, err
	}
	for _, target := range file.Targets {
		settings, err := file.Replication(file.Sources[0], target, func(url config.Database) (engine.DB, error) { return p.open(ctx, url) })
		if err != nil {
			return nil, err
		}
		settings.Logger = logger
		db, err := p.open(ctx, target.URL)
		if err != nil {
			return nil, err
		}
		sink := enginetest.Inject(db, enginetest.Hooks{Before: p.hook(false), After: p.hook(true)})
		if r == nil {
			r, err = replication.New(source, sink, settings)
		} else {
			_, err = r.Join(sink, settings)
		}
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (p *program) open(ctx context.Context, url config.Database) (dbtest.Engine, error) {
	if db, ok := p.opened[url]; ok {
		return db, nil
	}
	if url.Dialect == engine.SQLite {
		db, err := sqlite.Create(url.Address)
		if err != nil {
			return nil, err
		}
		p.opened[url], p.closers = db, append(p.closers, func() { db.Close() })
		return db, nil
	}
	settings, err := pgxpool.ParseConfig(url.Address + "&application_name=tablerelay")
	if err != nil {
		return nil, err
	}
	settings.MaxConns = p.poolSize
	if url.Address == p.source.relayURL {
		dial := settings.ConnConfig.DialFunc
		settings.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			return watchedConn{conn, p.episode}, err
		}
	}
	pool, err := pgxpool.NewWithConfig(ctx, settings)
	if err != nil {
		return nil, err
	}
	p.opened[url], p.closers = postgres.New(pool), append(p.closers, pool.Close)
	return p.opened[url], nil
}

// watchedConn makes the long transaction commit at the worst moment: when tablerelay has decided to empty a buffer,
// and has not yet locked it. Chance would hardly ever hit that.
type watchedConn struct {
	net.Conn
	*episode
}

func (c watchedConn) Write(message []byte) (int, error) {
	for buffer := range c.app.commitNow {
		if bytes.Contains(message, fmt.Appendf(nil, `TRUNCATE "tablerelay"."log_%d"`, buffer)) && c.app.commitLate(buffer) {
			c.count("commit just before a buffer is emptied")
		}
	}
	return c.Conn.Write(message)
}

var errInjected = errors.New("injected fault")

// trap fails one call to a sink.
type trap struct {
	op enginetest.Op
	// spared is the number of such calls that it lets pass first.
	spared         int
	after, passing bool
	// then is set when this one springs, so that the recovery fails too.
	then *trap
}

type traps struct {
	mu  sync.Mutex
	set []*trap
}

func (t *traps) add(next *trap) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.set = append(t.set, next)
}

func (t *traps) clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.set = nil
}

func (t *traps) spring(op enginetest.Op, after bool) *trap {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, next := range t.set {
		if next.after != after || next.op != op && next.op != enginetest.AnyOp {
			continue
		}
		if next.spared--; next.spared < 0 {
			if t.set = slices.Delete(t.set, i, i+1); next.then != nil {
				t.set = append(t.set, next.then)
			}
			return next
		}
	}
	return nil
}

func (p *program) hook(after bool) enginetest.Hook {
	return func(_ context.Context, call enginetest.Call) error {
		sprung := p.traps.spring(call.Op, after)
		if sprung == nil {
			return nil
		}
		p.job.disturbed.Store(true)
		p.count("error injected at a sink call")
		p.world.tally.add("injected errors", string(call.Op))
		p.note("injected at %s %s: %+v", call.Op, call.Table, *sprung)
		err := fmt.Errorf("%w at %s", errInjected, call.Op)
		if sprung.passing {
			return engine.Passing(err)
		}
		return err
	}
}
