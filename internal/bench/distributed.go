package main

import (
	"os"
	"strconv"

	"github.com/tablerelay/tablerelay/internal/netproxy"
)

// distributedRows time loads through River.
func distributedRows() []row {
	big, base := orders(5_000_000), orders(1_000_000)
	const withinFifteenPercent = 1 / 1.15
	return []row{
		{name: "distributed-one", work: "Load 5M orders through River, with one worker", ours: oneWorker(big),
			peers: []peer{{name: "our plain load", run: load(big, pg), must: withinFifteenPercent}}},
		{name: "distributed-three", work: "Load 1M orders with three workers, each at 4 MB/s", ours: narrowWorkers(base, 3),
			peers: []peer{{name: "one such worker", run: narrowWorkers(base, 1), must: 2.5}}},
	}
}

func oneWorker(f fixture) contest {
	return func(t *trial) { t.loadThroughRiver(f, 1, near) }
}

// narrowWorkers gives each worker links of its own, slow enough to be the bottleneck. As the manual advises for such
// links, the chunks are small and few run at once, so that the last of them are shared evenly.
func narrowWorkers(f fixture, workers int) contest {
	const chunks = 60
	narrow := func(t *trial, db *database) *database { return t.behind(netproxy.Link{BytesPerSecond: 4_000_000}, db) }
	return func(t *trial) {
		t.loadThroughRiver(f, workers, narrow, "--workers", "2", "--chunk-rows", strconv.Itoa(max(1, t.size(f)/chunks)))
	}
}

// loadThroughRiver times the coordinator, River's migration included, with workers that are started before it.
func (t *trial) loadThroughRiver(f fixture, workers int, way route, flags ...string) {
	source, target := t.source(f), t.emptyTarget(pg)
	running := make([]*process, workers)
	for i := range running {
		running[i] = t.tablerelay(way(t, source), way(t, target), append([]string{"worker"}, flags...)...)
	}
	t.timeCommand(source, target, append([]string{"load", "--distributed"}, flags...)...)
	for _, p := range running {
		p.end(os.Interrupt)
	}
	t.requireFinished(source, target)
	t.requireEqual(source, target)
}
