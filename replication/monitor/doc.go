// Package monitor shows replications to people and to machines: a dashboard, its status as JSON, a health check and
// Prometheus metrics.
//
//	m, err := monitor.New(monitor.Config{Token: token}, replicator)
//	defer m.Close()
//	mux.Handle("/replication/", m)
//	registry.MustRegister(m.Collector())
//
// A [Monitor] is an http.Handler for any prefix that ends in a slash, with or without http.StripPrefix:
//
//	GET  PREFIX/              the dashboard
//	GET  PREFIX/status.json   the [Snapshot]
//	GET  PREFIX/health        200, or 503 while a target is red
//	GET  PREFIX/metrics       the metrics of [Monitor.Collector]
//	POST PREFIX/suspend       target=ID, and any number of table=NAME; none means all
//	POST PREFIX/resume        the same
//	POST PREFIX/workers       target=ID and workers=N, for all targets of its source
//
// A POST needs the header "Authorization: Bearer TOKEN", and is refused if it comes from a page of another origin.
// Reading needs no token: put the handler behind your own login if table names and error texts are private.
//
// The Monitor samples each target in the background, and answers every GET from memory. So viewers and scrapes cost
// the databases nothing, and a database that hangs cannot hang the page. The Replicator need not be the one that
// runs, since all state is in the databases.
package monitor
