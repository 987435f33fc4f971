package main

import (
	"math/rand/v2"
	"os"
	"time"
)

var (
	medianDelay = figure{"median delay", "%.0f ms", 100, 20}
	worstDelay  = figure{"p99 delay", "%.0f ms", 500, 100}
	idleShare   = figure{"share of a core when idle, servers included", "%.1f%%", 5, 1}
)

// A follower keeps a new target current until it is stopped.
type follower func(t *trial, source *database) (target *database, stop func())

func builtInFollower(t *trial, source *database) (*database, func()) {
	return t.subscriber(source), func() {}
}

func ourFollower(t *trial, source *database) (*database, func()) {
	target, p := t.follow(source)
	return target, func() { t.interrupt(p) }
}

// follow starts "tablerelay replicate", and returns once it applies changes.
func (t *trial) follow(source *database) (target *database, p *process) {
	target = t.replica(source, pg)
	p = t.measured(source, target, "replicate")
	probe := t.sendProbe(source)
	t.await("the first change", func() bool { p.requireRunning(); return t.lastProbe(target) == probe })
	return target, p
}

func (t *trial) interrupt(p *process) {
	p.end(os.Interrupt)
	t.recordMemory(p)
}

func (t *trial) sendProbe(source *database) int {
	return t.count(source, `INSERT INTO probe SELECT coalesce(max(id), 0) + 1 FROM probe RETURNING id`)
}

// recordDelays commits probes for a time, and records how long each takes to be seen in the target. Probes go at
// random times and do not wait for one another, so that a stall counts as often as an application would meet it.
func (t *trial) recordDelays(source, target *database, d time.Duration) {
	const meanGap, pollEvery = 20 * time.Millisecond, 2 * time.Millisecond
	type probe struct {
		id        int
		committed time.Time
	}
	probes := make(chan probe, 1<<16)
	sent := background(func() {
		defer close(probes)
		for start := time.Now(); time.Since(start) < d; t.sleep(rand.N(2 * meanGap)) {
			id := t.sendProbe(source)
			probes <- probe{id, time.Now()}
		}
	})
	var delays []float64
	arrived := 0
	for p := range probes {
		for arrived < p.id {
			require(time.Since(p.committed) < time.Minute, "a change did not arrive within a minute")
			if arrived = t.lastProbe(target); arrived < p.id {
				t.sleep(pollEvery)
			}
		}
		delays = append(delays, time.Since(p.committed).Seconds()*1000)
	}
	sent()
	t.record(medianDelay, quantile(delays, 0.5))
	t.record(worstDelay, quantile(delays, 0.99))
}

func delayUnderLoad(follow follower) contest {
	return func(t *trial) {
		source := t.ownSource(bank)
		t.exec(source, probeTable)
		target, stop := follow(t, source)
		t.settle()

		var rate float64
		loaded := background(func() { rate = t.pgbench(source, t.window(10), "--rate 1000 --protocol prepared") })
		t.recordDelays(source, target, t.window(10))
		loaded()
		require(rate >= 900, "pgbench reached only %.0f transactions/s, so the delay says nothing; is the machine busy?", rate)

		last := t.sendProbe(source)
		t.await("the last change", func() bool { return t.lastProbe(target) == last })
		stop()
		t.requireEqual(source, target)
	}
}

func followManyTables(t *trial) {
	source := t.ownSource(manyTables(999, 10))
	t.exec(source, probeTable)
	target, p := t.follow(source)
	t.exec(source, "VACUUM ANALYZE") // or autovacuum's work on the new catalog rows would count as ours
	t.settle()
	t.recordDelays(source, target, t.window(10))

	t.sleep(t.window(3)) // the log is still being emptied
	pids := []int{p.cmd.Process.Pid, t.sourceServer.PID(), t.targetServer.PID()}
	before := processorTime(pids...)
	idle := t.window(60) // so many tables are looked over only a few times a minute
	t.sleep(idle)
	t.record(idleShare, 100*float64(processorTime(pids...)-before)/float64(idle))

	t.interrupt(p)
	t.requireEqual(source, target)
}
