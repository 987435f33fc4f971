//go:build linux

package torture

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/netproxy"
)

// mode is the command that an episode runs again and again.
type mode string

const (
	replicating mode = "replicate"
	catchingUp  mode = "replicate --once"
	loading     mode = "load"
)

// calm is a time without faults: the buffers flip and are emptied only in a process that lives for some seconds.
const calm = 2500 * time.Millisecond

// episode is one schema, one configuration and one series of faults, from empty databases to the cutover.
type episode struct {
	t     *testing.T
	world *world
	// ctx ends when any goroutine calls fail.
	ctx  context.Context
	fail context.CancelCauseFunc
	dir  string
	log  *log.Logger

	mode               mode
	embedded, portions bool
	poolSize           int32
	configPath         string
	source             *database
	targets            []*target
	tables             []*table
	app                *application

	job                      *job
	jobs                     []*job
	traps                    traps
	suspended, everSuspended bool
	// followed says that a target has been seen to replicate.
	followed atomic.Bool
}

type database struct {
	*dbtest.DB
	// relayURL is the address that tablerelay is given.
	relayURL string
}

// connect makes new connections, which no crash has broken.
func (db *database) connect(t *testing.T) *dbtest.DB {
	fresh, err := dbtest.Connect(db.URL)
	require.NoError(t, err)
	t.Cleanup(func() { fresh.SQL.Close() })
	return fresh
}

func runEpisode(t *testing.T, w *world, seed uint64) {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	e := &episode{t: t, world: w}
	e.ctx, e.fail = context.WithCancelCause(context.Background())
	defer e.fail(nil)
	e.openLog(seed)
	e.setUp(d.fork())

	stopLooking := e.startLooking()
	defer stopLooking()
	stopWriting := e.app.start(d.fork())
	defer stopWriting()
	defer e.wrapUp()

	e.start()
	faults := e.faults()
	for range d.between(10, 24) {
		time.Sleep(pick(d, d.millis(0, 40), d.millis(0, 300), d.millis(0, 300)))
		e.keepRunning()
		switch fault, n := pick(d, faults...), d.IntN(100); {
		case n < 12 && e.mode == replicating:
			e.awaitProgress()
		case n < 16:
			time.Sleep(calm)
		default:
			fault(d.fork())
		}
	}
	e.traps.clear()
	if e.mode == replicating && e.embedded && e.source.Dialect == engine.Postgres {
		// Only here can a watchedConn strike.
		e.awaitProgress()
		time.Sleep(2 * calm)
	}
	writing := e.spawnWait(stopWriting)
	require.NoError(t, e.finish(writing))

	if e.mode == loading {
		e.concludeLoad()
	} else {
		e.concludeReplication(d.fork())
	}
	e.requireNothingLeft()
	stopLooking()
	require.NoError(t, context.Cause(e.ctx))
}

func (e *episode) setUp(d dice) {
	e.mode = pick(d, replicating, replicating, replicating, replicating, catchingUp, loading)
	e.embedded, e.poolSize = d.chance(40), pick[int32](d, 4, 16)
	dialect := func() engine.Dialect { return pick(d, engine.Postgres, engine.Postgres, engine.SQLite) }
	e.source = e.newDatabase(d, dialect(), e.world.source, "source.db")
	e.source.DB = e.source.connect(e.t)
	for i := range pick(d, 1, 1, 1, 2, 3) {
		to := &target{database: e.newDatabase(d, dialect(), e.world.target, fmt.Sprintf("target%d.db", i)), rules: map[string]rules{}}
		e.targets = append(e.targets, to)
		e.world.tally.add("copies", fmt.Sprintf("%s to %s", e.source.Dialect, to.Dialect))
	}
	for _, s := range []*server{e.world.source, e.world.target} {
		link := netproxy.Link{Delay: pick(d, 0, 0, 0, time.Millisecond)}
		s.proxy.Shape(link, link)
	}

	e.app = &application{episode: e, accounts: pick(d, 10, 100, 600), asynchronous: pick(d, 0, 30, 100)}
	e.app.commitNow = [2]chan chan struct{}{make(chan chan struct{}), make(chan chan struct{})}
	e.app.ids.Store(int64(e.app.accounts))
	if e.source.Dialect == engine.SQLite {
		e.source.Exec(e.t, "PRAGMA journal_mode = WAL")
	}
	e.source.Exec(e.t, bankSQL(d, e.app.accounts))
	for i := range d.between(1, 3) {
		t := drawTable(d, e.source.Dialect, fmt.Sprintf("t%d", i))
		e.tables = append(e.tables, t)
		e.note("%d rows in: %s", t.rows, t.createSQL())
		e.source.Exec(e.t, t.createSQL())
		if t.rows > 0 {
			e.source.Exec(e.t, "INSERT "+t.into(d, 0, t.rows, 0))
		}
	}

	text, err := json.Marshal(e.drawSettings(d))
	require.NoError(e.t, err)
	e.configPath = filepath.Join(e.dir, "tablerelay.yaml")
	require.NoError(e.t, os.WriteFile(e.configPath, text, 0o600))
	e.note("settings: %s", text)

	kind := string(e.mode)
	if e.embedded {
		kind += ", embedded"
	}
	e.world.tally.add("episodes", kind)
	e.t.Logf("%s, from %s to %d targets", kind, e.source.Dialect, len(e.targets))
}

func (e *episode) newDatabase(d dice, dialect engine.Dialect, s *server, file string) *database {
	direct := "sqlite:" + filepath.Join(e.dir, file)
	proxied := direct
	if dialect == engine.Postgres {
		direct, proxied = s.database(e.t, d.chance(50))
	}
	return &database{&dbtest.DB{URL: direct, Dialect: dialect}, proxied}
}

// servers lists those that the episode uses.
func (e *episode) servers() (used []*server) {
	if e.source.Dialect == engine.Postgres {
		used = append(used, e.world.source)
	}
	if slices.ContainsFunc(e.targets, func(to *target) bool { return to.Dialect == engine.Postgres }) {
		used = append(used, e.world.target)
	}
	return used
}

func (e *episode) start() {
	if e.embedded {
		e.job = e.embed()
	} else {
		e.job = e.spawn(strings.Fields(string(e.mode))...)
	}
}

// spawnWait makes a job of a wait, so that it can be found to hang.
func (e *episode) spawnWait(wait func()) *job {
	j := &job{name: "the application", done: make(chan struct{})}
	go func() {
		defer close(j.done)
		wait()
	}()
	return j
}

var (
	outage = regexp.MustCompile(`(?i)injected fault|connect|conn closed|EOF|broken pipe|SQLSTATE 57P`)
	// restless is how a run that is to end gives up on a table whose definition never stands still.
	restless = regexp.MustCompile(`it kept changing while it was being loaded|it must be loaded again`)
)

// keepRunning starts the job again if it has ended, and had reason to. It reports whether it ended well.
func (e *episode) keepRunning() (succeeded bool) {
	e.t.Helper()
	j := e.job
	if _, rest, lost := strings.Cut(j.output.String(), "replication has ended for one target"); lost && !j.ended() {
		cause, _, _ := strings.Cut(rest, "\n")
		e.end(j)
		j.err = errors.New(cause)
	}
	if !j.ended() {
		return false
	}
	switch {
	case j.err == nil && e.mode == loading:
		e.checkLoaded()
		e.control("reload", "--all")
	case j.err == nil && e.mode == catchingUp:
	case j.err == nil, strings.Count(j.output.String(), "live: ") >= len(e.targets):
		e.t.Fatalf("%s ended by itself: %v", j.name, j.err)
	case j.disturbed.Load() && outage.MatchString(j.err.Error()):
		// A database that fails at the start is an error, since its address may be wrong.
	case e.mode != replicating && restless.MatchString(j.err.Error()):
	case e.mode == catchingUp && e.everSuspended && strings.Contains(j.err.Error(), "it is suspended"):
	default:
		e.t.Fatalf("%s failed: %v", j.name, j.err)
	}
	e.start()
	return j.err == nil
}

func (e *episode) note(format string, args ...any) { e.log.Printf(format, args...) }

// openLog makes the episode's folder, which stays if it fails.
func (e *episode) openLog(seed uint64) {
	var err error
	e.dir, err = os.MkdirTemp("", fmt.Sprintf("torture-%d-", seed))
	require.NoError(e.t, err)
	file, err := os.Create(filepath.Join(e.dir, "episode.log"))
	require.NoError(e.t, err)
	e.log = log.New(file, "", log.Ltime|log.Lmicroseconds)
	e.t.Cleanup(func() {
		require.NoError(e.t, file.Close())
		if e.t.Failed() {
			e.t.Logf("logs, goroutine dumps and SQLite files are in %s\nreplay: make torture REPLAY=%d", e.dir, seed)
			return
		}
		require.NoError(e.t, os.RemoveAll(e.dir))
	})
}

// wrapUp ends all jobs, after saving the evidence of a failure.
func (e *episode) wrapUp() {
	if e.t.Failed() {
		e.note("FAILED")
		e.saveEvidence()
	}
	e.fail(nil)
	for _, j := range e.jobs {
		j.kill()
		select {
		case <-j.done:
		case <-time.After(*hangAfter):
			e.t.Errorf("hang: %s cannot be ended", j.name)
		}
	}
}

func (e *episode) saveEvidence() {
	save := func(name, text string) {
		if err := os.WriteFile(filepath.Join(e.dir, name), []byte(text), 0o600); err != nil {
			e.t.Log(err)
		}
	}
	var goroutines strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&goroutines, 2) // a Builder takes any write
	save("goroutines.txt", goroutines.String())
	for _, s := range e.servers() {
		// The server's log is the one place where both tablerelay's statements and the application's can be seen.
		_, _ = s.admin(`DO $$ BEGIN RAISE LOG 'activity: %', (
			SELECT string_agg(concat_ws(' | ', pid, application_name, state, wait_event, pg_blocking_pids(pid), left(query, 300)), E'\n')
			FROM pg_stat_activity WHERE datname IS NOT NULL); END $$`)
		text := s.Server.Log()
		save(s.name+".log", text[max(0, len(text)-1<<20):])
	}
	for i, to := range e.targets {
		if state := to.state.Load(); state != nil {
			save(fmt.Sprintf("target%d.json", i), *state)
		}
	}
	for _, j := range e.jobs {
		if j.dump(); !e.embedded {
			select {
			case <-j.done:
			case <-time.After(5 * time.Second):
			}
		}
	}
}
