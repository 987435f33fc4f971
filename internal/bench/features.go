package main

import (
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/tablerelay/tablerelay/internal/netproxy"
)

// resume kills a load once half its rows are in, and times the next.
func resume(f fixture) contest {
	return func(t *trial) {
		const rowBytes, chunks = 150, 20
		source, target, rows := t.source(f), t.emptyTarget(pg), t.size(f)
		args := []string{"load", "--chunk-rows", strconv.Itoa(max(1, rows/chunks))}

		// At this rate the load takes four seconds at any scale, so that it can be caught in the middle.
		first := t.tablerelay(t.behind(netproxy.Link{BytesPerSecond: rows * rowBytes / 4}, source), target, args...)
		t.await("half of the rows", func() bool {
			first.requireRunning()
			t.sleep(50 * time.Millisecond)
			return t.count(target, `SELECT count(to_regclass('orders'))`) == 1 &&
				t.count(target, `SELECT count(*) FROM orders`) >= rows/2
		})
		first.end(os.Kill)

		t.timeCommand(source, target, args...)
		t.requireFinished(source, target)
		t.requireEqual(source, target)
	}
}

// requireLoaded checks a copy of orders against a table or query of the source.
func (t *trial) requireLoaded(source, target *database, want string) {
	t.requireFinished(source, target)
	requireSame("orders", t.serverDigest(source, want), t.serverDigest(target, "orders"))
}

func loadWhere(f fixture, condition string) contest {
	return func(t *trial) {
		source, target := t.source(f), t.emptyTarget(pg)
		t.timeCommand(source, target, "load", "--where", "orders="+condition)
		t.requireLoaded(source, target, "(SELECT * FROM orders WHERE "+condition+")")
	}
}

func loadInLibrary(jobName string, f fixture, want string) contest {
	return func(t *trial) {
		source, target := t.source(f), t.emptyTarget(pg)
		t.timeJob(job{Name: jobName, Source: source.URL, Target: target.URL})
		t.requireLoaded(source, target, want)
	}
}

// fanOut times some loads, one after another, each into several targets.
func fanOut(f fixture, loads, targetsEach int) contest {
	return func(t *trial) {
		source, targets := t.source(f), make([]*database, loads*targetsEach)
		for i := range targets {
			targets[i] = t.emptyTarget(pg)
		}
		var p *process
		t.time(func() {
			for together := range slices.Chunk(targets, targetsEach) {
				args := []string{"load"}
				for _, target := range together[1:] {
					args = append(args, "--target", target.URL)
				}
				p = t.measured(source, together[0], args...)
				p.wait()
			}
		})
		t.recordMemory(p)
		for _, target := range targets {
			t.requireLoaded(source, target, "orders")
		}
	}
}

func status(b backlog) contest {
	return func(t *trial) {
		source := t.ownSource(b.fixture)
		target := t.replica(source, pg)
		t.write(b, source)
		output := t.timeCommand(source, target, "status", "--json")
		require(int(number(`"backlog":\s*(\d+)`, output)) == t.scaled(b.count), "status gave a wrong backlog:\n%s", output)
	}
}

// smallBatch fails if either server reads more than a few rows of the table for each change.
func smallBatch(t *trial) {
	const changes, readsEach = 100, 20
	f := counters(20_000_000)
	f.least = 200_000 // a smaller table may rightly be scanned
	source := t.keep("small batch source", func(t *trial) *database {
		db := t.create(t.sourceServer, pg, nil)
		t.exec(db, t.fill(f, f.sql))
		return db
	})
	target := t.keep("small batch target", func(t *trial) *database { return t.replica(source, pg) })

	t.exec(source, t.fill(f, `UPDATE counters SET n = n + 1 WHERE id IN (SELECT n * ({rows} / $1) FROM generate_series(1, $1) AS n)`), changes)
	sourceBefore, targetBefore := t.reads(t.sourceServer, source), t.reads(t.targetServer, target)
	t.timeCommand(source, target, once...)
	requireFew := func(side string, before, after reads) {
		require(after.scans == before.scans && after.entries-before.entries <= changes*readsEach,
			"for %d changes the %s made %d sequential scans and read %d index entries",
			changes, side, after.scans-before.scans, after.entries-before.entries)
		require(after.entries > before.entries, "the %s's statistics show no reading at all", side)
	}
	requireFew("source", sourceBefore, t.reads(t.sourceServer, source))
	requireFew("target", targetBefore, t.reads(t.targetServer, target))
	t.requireEqual(source, target)
}

type reads struct{ scans, entries int }

// reads counts what was read of the table counters. A session is sure to have reported only once it has ended.
func (t *trial) reads(on *server, db *database) reads {
	db.hangUp()
	t.await("sessions to end", func() bool {
		return t.count(on.admin, `SELECT count(*) FROM pg_stat_activity WHERE datname = '`+db.name+`'`) == 0
	})
	return reads{
		scans:   t.count(db, `SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'counters'`),
		entries: t.count(db, `SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'counters'`),
	}
}
