package monitor

import (
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/replication"
)

// Collector gives the metrics, for a registry of your choice. A scrape asks no database.
func (m *Monitor) Collector() prometheus.Collector {
	c := &collector{monitor: m}
	define := func(kind prometheus.ValueType, name, help string, labels ...string) metric {
		desc := prometheus.NewDesc("tablerelay_"+name, help, append([]string{"id", "name", "source", "target"}, labels...), nil)
		c.all = append(c.all, desc)
		return metric{desc, kind}
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	c.up = define(gauge, "up", "Whether the latest sample of the target worked.")
	c.light = define(gauge, "light", "The target's light: 0 green, 1 yellow, 2 red.")
	c.sampled = define(gauge, "sample_timestamp_seconds", "When the figures were read.")
	c.running = define(gauge, "running", "Whether a process is loading or replicating.")
	c.workers = define(gauge, "workers", "The number of workers that loads have.")
	c.backlog = define(gauge, "backlog_changes", "Changes that are logged and not yet applied.")
	c.latency = define(gauge, "latency_seconds", "The age of the oldest change that is not yet applied.")
	c.applied = define(counter, "applied_changes_total", "Changes applied.")
	c.busy = define(counter, "busy_seconds_total", "Time spent applying changes. Its rate is the processor's load.")
	c.buffer = define(gauge, "buffer_bytes", "The size of each of the source's two buffers, which its targets share.", "buffer")
	c.tables = define(gauge, "tables", "The number of tables in each state.", "state")
	c.tableLight = define(gauge, "table_light", "The table's light: 0 green, 1 yellow, 2 red.", "table")
	c.tableBacklog = define(gauge, "table_backlog_changes", "The table's changes that are not yet applied.", "table")
	c.tableLatency = define(gauge, "table_latency_seconds", "The age of the table's oldest change that is not yet applied.", "table")
	c.tableRows = define(gauge, "table_loaded_rows", "The rows that the table's running load has copied.", "table")
	c.tableChunks = define(gauge, "table_loaded_ratio", "The share of chunks that the table's running load has copied.", "table")
	return c
}

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

type collector struct {
	monitor *Monitor
	all     []*prometheus.Desc

	up, light, sampled, running, workers, backlog, latency, applied, busy, buffer, tables metric
	tableLight, tableBacklog, tableLatency, tableRows, tableChunks                        metric
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.all {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, r := range c.monitor.read() {
		own := []string{strconv.Itoa(r.ID), r.Name, r.Source, r.Status.Target}
		c.collect(r, func(m metric, value float64, labels ...string) {
			labels = slices.Concat(own, labels)
			for i, label := range labels {
				labels[i] = strings.ToValidUTF8(label, "\uFFFD")
			}
			out <- prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
		})
	}
}

func (c *collector) collect(r reading, send func(metric, float64, ...string)) {
	send(c.up, truth(r.Current))
	send(c.light, float64(r.Light))
	if !r.Current {
		return // old figures would pass for new
	}
	send(c.sampled, float64(r.SampledAt.UnixMilli())/1000)
	send(c.running, truth(r.Running))
	send(c.workers, float64(r.Workers))
	send(c.backlog, float64(r.Backlog))
	send(c.latency, r.Latency.Seconds())
	send(c.applied, float64(r.Applied))
	send(c.busy, r.Busy.Seconds())
	for i, bytes := range r.LogBytes {
		send(c.buffer, float64(bytes), strconv.Itoa(i))
	}

	states := map[replication.State]int{
		replication.Loading: 0, replication.Indexing: 0, replication.Loaded: 0, replication.Replicating: 0,
		replication.Suspended: 0, replication.Failed: 0, replication.Stopped: 0,
	}
	// A table may have an old copy that is the user's beside its present one, and a series must be unique.
	byName := map[string]Table{}
	for _, table := range r.tables() {
		states[table.State]++
		if name := table.Table.String(); byName[name].Table == (engine.Name{}) || underWay(table.TableStatus) {
			byName[name] = table
		}
	}
	for state, n := range states {
		send(c.tables, float64(n), string(state))
	}
	for name, table := range byName {
		send(c.tableLight, float64(table.Light), name)
		send(c.tableBacklog, float64(table.Backlog), name)
		send(c.tableLatency, table.Latency.Seconds(), name)
		if table.State == replication.Loading {
			send(c.tableRows, float64(table.RowsLoaded), name)
			send(c.tableChunks, float64(table.Chunks)/float64(max(table.TotalChunks, 1)), name)
		}
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
