//go:build linux

package torture

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
)

// concludeReplication lets the targets catch up with a source that stands still, and then cuts over.
func (e *episode) concludeReplication(d dice) {
	e.catchUp()
	e.requireEqual("after catching up")

	source := e.source.connect(e.t)
	log := e.source.Dialect.Own("log_").String()
	e.await("the buffers to be emptied", func() bool {
		e.keepRunning()
		time.Sleep(50 * time.Millisecond)
		return source.Int(e.t, fmt.Sprintf("SELECT (SELECT count(*) FROM %[1]s0) + (SELECT count(*) FROM %[1]s1)", log)) == 0
	})

	// The cutover has a backlog to apply: by itself, or through the running replicator.
	beside := e.mode == replicating && d.chance(50)
	if !beside {
		e.end(e.job)
	}
	last := e.app.connect(d.fork())
	last.attempt("transfer", func() error { return last.run(last.transfer(1, 1), (*sql.Tx).Commit) })
	for d.chance(50) {
		stop := e.spawn("stop", "--all")
		if time.Sleep(d.millis(10, 300)); e.end(stop) {
			e.count("kill -9 of stop")
		}
	}
	require.NoError(e.t, e.finish(e.spawn("stop", "--all")), "stop --all")
	if beside {
		require.NoError(e.t, e.finish(e.job), "the replicator, once all is stopped")
	}
	e.requireEqual("after the cutover")
}

func (e *episode) catchUp() {
	if e.mode == catchingUp {
		e.end(e.job)
		e.resume()
		e.start()
		require.NoError(e.t, e.finish(e.job))
		return
	}
	// The wait knows only the tables that have begun to load.
	e.await("every table to be known", func() bool {
		e.keepRunning()
		return !slices.ContainsFunc(e.targets, func(to *target) bool {
			state := to.state.Load()
			return state == nil || strings.Count(*state, `"chosen"`) < len(bankTables)+len(e.tables)
		})
	})
	e.await("a wait to succeed", func() bool {
		e.resume()
		wait := e.spawn("status", "--wait")
		e.await(wait.name+" to end", func() bool { return e.keepRunning() || wait.ended() })
		if wait.err != nil && !strings.Contains(wait.err.Error(), errInjected.Error()) && !restless.MatchString(wait.err.Error()) {
			e.t.Fatalf("%s: %v", wait.name, wait.err)
		}
		return wait.err == nil
	})
}

// concludeLoad carries on an interrupted load from a source that now stands still, and must get what it holds.
func (e *episode) concludeLoad() {
	load := func() {
		e.start()
		require.NoError(e.t, e.finish(e.job))
	}
	e.end(e.job)
	finished := slices.ContainsFunc(e.targets, func(to *target) bool {
		l, err := lookAt(e.ctx, to.connect(e.t))
		return err == nil && slices.ContainsFunc(l.records, func(r record) bool { return r.Phase == "loaded" })
	})
	// A copy that was finished earlier is rightly older, and so are the portions of an earlier scan.
	if load(); finished || e.portions {
		e.control("reload", "--all")
		load()
	}
	e.requireEqual("after the load")
}

// checkLoaded checks a finished load, whose tables are of one snapshot unless some come from earlier portions,
// or one failed: the others are then handed over without it.
func (e *episode) checkLoaded() {
	for _, to := range e.targets {
		l, err := lookAt(e.ctx, to.connect(e.t))
		require.NoError(e.t, err)
		require.NoError(e.t, l.hasAccounts(e.app.accounts))
		failed := slices.ContainsFunc(l.records, func(r record) bool { return strings.Contains(r.LastError.Text, errInjected.Error()) })
		if !e.portions && !failed {
			require.NoError(e.t, l.balances(e.app.accounts), "after a load")
			e.world.tally.add("looks at a loaded bank", "in "+string(to.Dialect))
		}
	}
}

func (e *episode) requireEqual(when string) {
	e.t.Helper()
	source := e.source.connect(e.t)
	for i, to := range e.targets {
		copied, plain := to.connect(e.t), slices.Clone(bankTables)
		for _, t := range e.tables {
			r, ruled := to.rules[t.name]
			if !ruled {
				plain = append(plain, t.name)
				continue
			}
			columns, err := columnsOf(e.ctx, source.SQL, source.Dialect, t.name)
			require.NoError(e.t, err)
			original, changed := r.queries(t.name, columns)
			require.NoError(e.t, dbtest.CompareQueries(e.ctx, source, original, copied, changed), "%s in target %d, %s", t.name, i, when)
		}
		require.NoError(e.t, dbtest.Compare(e.ctx, source, copied, plain...), "target %d, %s", i, when)
	}
}

// queries spells out what the rules mean: the two must give the same rows.
func (r rules) queries(table string, columns []string) (source, target string) {
	from := slices.DeleteFunc(columns, func(name string) bool { return slices.Contains(r.Drop, name) })
	to := slices.Clone(from)
	for _, rule := range r.Columns {
		if rule.SQL != "" {
			from, to = append(from, rule.SQL+" AS "+rule.Name), append(to, rule.Name)
		} else {
			to[slices.Index(to, rule.Name)] = rule.Rename
		}
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(from, ", "), table, cmp.Or(r.Where, "true")),
		fmt.Sprintf("SELECT %s FROM %s", strings.Join(to, ", "), cmp.Or(r.Rename, table))
}

var ownObjects = map[engine.Dialect]string{
	engine.SQLite: `SELECT name FROM sqlite_master WHERE name LIKE 'tablerelay%'`,
	engine.Postgres: `
		SELECT nspname::text AS name FROM pg_namespace WHERE nspname = 'tablerelay'
		UNION ALL SELECT relname FROM pg_class WHERE relname LIKE 'tablerelay%' OR relnamespace = to_regnamespace('tablerelay')
		UNION ALL SELECT tgname FROM pg_trigger WHERE NOT tgisinternal`,
}

// requireNothingLeft allows only the targets' checkpoints, which say that the copies are the user's.
func (e *episode) requireNothingLeft() {
	require.Empty(e.t, e.source.connect(e.t).Strings(e.t, ownObjects[e.source.Dialect]), "left in the source")
	for i, to := range e.targets {
		require.Empty(e.t, to.connect(e.t).Strings(e.t,
			`SELECT name FROM (`+ownObjects[to.Dialect]+`) o WHERE name <> 'tablerelay' AND name NOT LIKE '%checkpoints%'`), "left in target %d", i)
	}
}
