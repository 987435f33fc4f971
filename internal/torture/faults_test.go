//go:build linux

package torture

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine/enginetest"
)

// faults lists what can happen in this episode, each as often as it should be drawn.
func (e *episode) faults() []func(dice) {
	all := []func(dice){e.kill, e.kill, e.reload}
	if e.embedded {
		all = append(all[1:], slices.Repeat([]func(dice){e.inject}, 6)...)
	} else {
		all = append(all, e.kill, e.kill, e.takeOver)
	}
	if e.mode != loading {
		all = append(all, e.suspendOrResume)
	}
	for _, s := range e.servers() {
		for _, fault := range []func(dice, *server){e.terminate, e.cut, e.crash} {
			all = append(all, func(d dice) {
				e.job.disturbed.Store(true)
				fault(d, s)
			})
		}
	}
	return all
}

func (e *episode) count(fault string) {
	e.note("fault: %s", fault)
	e.world.tally.add("faults", fault)
}

// end kills a job, and reports whether it was still running.
func (e *episode) end(j *job) bool {
	if j.ended() {
		return false
	}
	j.kill()
	_ = e.finish(j) // it says that it was killed
	return true
}

func (e *episode) kill(dice) {
	if !e.end(e.job) {
		return
	}
	if e.embedded {
		e.count("cancelled context")
	} else {
		e.count("kill -9")
	}
	e.start()
}

// takeOver starts a second process, and kills the first while the second stands by.
func (e *episode) takeOver(d dice) {
	first := e.job
	e.start()
	time.Sleep(d.millis(0, 400))
	if e.end(first) {
		e.count("kill -9 beside a standby")
	}
}

func (e *episode) terminate(d dice, s *server) {
	ended, err := s.admin(fmt.Sprintf(`
		SELECT pg_terminate_backend(pid) FROM (
			SELECT pid FROM pg_stat_activity WHERE application_name = 'tablerelay' ORDER BY %s LIMIT %d) chosen`,
		pick(d, "state = 'idle'", "backend_start", "query_start DESC"), pick(d, 1, 2, 100)))
	require.NoError(e.t, err)
	if ended > 0 {
		e.count("terminated backends of the " + s.name)
	}
}

func (e *episode) cut(d dice, s *server) {
	e.count("cut connections to the " + s.name)
	s.proxy.SetDown(true)
	time.Sleep(pick(d, 0, d.millis(1, 200)))
	s.proxy.SetDown(false)
}

func (e *episode) crash(_ dice, s *server) {
	e.count("immediate restart of the " + s.name)
	s.crash(e.t)
}

// inject sets a trap, which counts as a fault when it springs.
func (e *episode) inject(d dice) {
	if e.mode == replicating && d.chance(50) {
		e.awaitProgress() // or nearly all would spring during loads, and few in a batch
	}
	next := &trap{op: enginetest.AnyOp, spared: d.IntN(20), after: d.chance(50), passing: d.chance(85)}
	if d.chance(70) {
		next.spared = d.IntN(3)
		next.op = pick(d, enginetest.OpCommit, enginetest.OpCommit, enginetest.OpCommit, enginetest.OpSave, pick(d,
			enginetest.OpInsert, enginetest.OpMerge, enginetest.OpCreate, enginetest.OpAlter, enginetest.OpCreateStage,
			enginetest.OpPublish, enginetest.OpDrop, enginetest.OpCreateIndex, enginetest.OpAnalyze, enginetest.OpInspect))
	}
	for last := next; d.chance(40); last = last.then {
		last.then = &trap{op: enginetest.AnyOp, spared: d.IntN(6), after: d.chance(50), passing: true}
	}
	e.traps.add(next)
}

func (e *episode) anyTable(d dice) string {
	if d.chance(25) {
		return pick(d, bankTables...)
	}
	return pick(d, e.tables...).name
}

// control runs a command, and reports whether the replication had come far enough to know its table.
func (e *episode) control(args ...string) bool {
	e.t.Helper()
	err := e.finish(e.spawn(args...))
	if err != nil && !strings.Contains(err.Error(), "not a table of this replication") {
		e.t.Fatalf("%s: %v", args[0], err)
	}
	return err == nil
}

func (e *episode) reload(d dice) {
	table := e.anyTable(d)
	if e.mode == loading && slices.Contains(bankTables, table) {
		return // loaded by itself, it would be of another snapshot than the rest of the bank
	}
	if e.control("reload", "--table", table) {
		e.count("reload")
	}
}

func (e *episode) suspendOrResume(d dice) {
	table := e.anyTable(d)
	if e.suspended {
		e.resume()
	} else if e.suspended = e.control("suspend", "--table", table); e.suspended {
		e.everSuspended = true
		e.count("suspend and resume")
	}
}

func (e *episode) resume() {
	e.control("resume")
	e.suspended = false
}
