package main

import (
	"fmt"

	"github.com/tablerelay/tablerelay/engine"
)

// loadedCopy is a right copy of a fixture.
func (t *trial) loadedCopy(f fixture, to engine.Dialect) *database {
	return t.keep(fmt.Sprint("copy", f, to), func(t *trial) *database {
		source, target := t.source(f), t.emptyTarget(to)
		t.tablerelay(source, target, "load").wait()
		t.requireEqual(source, target)
		return target
	})
}

// verify times "tablerelay verify" on a right copy, and then checks that it does notice a wrong one.
func verify(f fixture, to engine.Dialect) contest {
	return func(t *trial) {
		source, target := t.source(f), t.loadedCopy(f, to)
		t.timeCommand(source, target, "verify")

		t.exec(target, t.fill(f, `UPDATE orders SET customer_id = customer_id + 1 WHERE id = {rows}`))
		t.cleanup(func() { t.exec(target, t.fill(f, `UPDATE orders SET customer_id = customer_id - 1 WHERE id = {rows}`)) })
		t.requireNoticed(source, target)
	}
}

// verifyTables is verify for many tables that are replicating.
func verifyTables(f fixture) contest {
	return func(t *trial) {
		source := t.ownSource(f)
		target := t.replica(source, pg)
		t.timeCommand(source, target, "verify")

		t.exec(target, t.fill(f, `UPDATE t{rows} SET name = '' WHERE id = 1`))
		t.requireNoticed(source, target)
	}
}

func (t *trial) requireNoticed(source, target *database) {
	const exitDifferences = 1
	p := t.tablerelay(source, target, "verify")
	<-p.done
	require(p.cmd.ProcessState.ExitCode() == exitDifferences, "verify missed a changed row: %v %s", p.err, &p.stderr)
}

// summedHash asks both servers at once.
func summedHash(f fixture) contest {
	return func(t *trial) {
		const query = `SELECT count(*) || ' ' || sum(hashtextextended(o::text, 0)) FROM orders o`
		source, target := t.source(f), t.loadedCopy(f, pg)
		var want, got string
		t.time(func() {
			hashed := background(func() { want = t.text(source, query) })
			got = t.text(target, query)
			hashed()
		})
		require(want == got, "the hashes differ: %s and %s", want, got)
	}
}
