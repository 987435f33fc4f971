package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/netproxy"
	"github.com/tablerelay/tablerelay/internal/pgcluster"
)

const (
	pg   = engine.Postgres
	lite = engine.SQLite
)

type server struct {
	*pgcluster.Cluster
	admin *database
}

func (t *trial) startServer() *server {
	cluster := must(pgcluster.Start(t.ctx, "shared_buffers=2GB", "max_wal_size=16GB", "checkpoint_timeout=30min",
		"maintenance_work_mem=512MB", "wal_level=logical", "fsync=on", "timezone=UTC",
		// Or built-in replication could be charged up to five seconds for the start of its worker.
		"wal_retrieve_retry_interval=10ms"))
	t.cleanup(func() { check(cluster.Stop()) })
	return &server{cluster, t.connect("postgres", cluster.URL("postgres"))}
}

// A database is reached through the plain drivers, which share no code with the product.
type database struct {
	*dbtest.DB
	name string
	// digests remembers those of a database that no longer changes, and is nil otherwise.
	digests map[string]digest
}

func (t *trial) connect(name, url string) *database {
	db := &database{DB: must(dbtest.Connect(url)), name: name}
	t.cleanup(func() { check(db.SQL.Close()) })
	return db
}

func (db *database) path() string { return strings.TrimPrefix(db.URL, "sqlite:") }

// hangUp closes the idle connections.
func (db *database) hangUp() {
	db.SQL.SetMaxIdleConns(0)
	db.SQL.SetMaxIdleConns(2)
}

// create makes a database that lasts as long as the trial: a copy of the template, or empty if that is nil.
func (t *trial) create(on *server, dialect engine.Dialect, template *database) *database {
	t.databases++
	name := "bench" + strconv.Itoa(t.databases)
	if template != nil {
		template.hangUp()
	}
	if dialect == lite {
		dir := filepath.Join(t.dir, name)
		check(os.Mkdir(dir, 0o700))
		t.cleanup(func() { check(os.RemoveAll(dir)) })
		db := t.connect(name, "sqlite:"+filepath.Join(dir, "data.db"))
		if template != nil {
			from, to := must(os.Open(template.path())), must(os.Create(db.path()))
			defer from.Close()
			must(io.Copy(to, from))
			check(to.Close())
		}
		return db
	}
	original := "template0"
	if template != nil {
		original = template.name
	}
	t.exec(on.admin, "CREATE DATABASE "+name+" TEMPLATE "+original)
	t.cleanup(func() { t.exec(on.admin, "DROP DATABASE "+name+" WITH (FORCE)") })
	return t.connect(name, on.URL(name))
}

func (t *trial) emptyTarget(dialect engine.Dialect) *database {
	return t.create(t.targetServer, dialect, nil)
}

// keep builds a database the first time that it is asked for, and keeps it for later runs and rows.
func (t *trial) keep(key string, build func(whole *trial) *database) *database {
	if t.kept[key] == nil {
		db := build(t.whole)
		if db.Dialect == pg {
			t.exec(db, "VACUUM (FREEZE, ANALYZE)") // or the first reader, or autovacuum, would do it in a timed run
		}
		t.kept[key] = db
	}
	return t.kept[key]
}

// source is a fixture's database, for a run that only reads it.
func (t *trial) source(f fixture) *database {
	return t.keep(fmt.Sprint(f), func(t *trial) *database {
		db := t.create(t.sourceServer, f.dialect, nil)
		t.exec(db, t.fill(f, f.sql))
		db.digests = map[string]digest{}
		return db
	})
}

// ownSource is a copy of a fixture's database, for a run that changes it.
func (t *trial) ownSource(f fixture) *database {
	return t.create(t.sourceServer, f.dialect, t.source(f))
}

// behind is a PostgreSQL database as it is reached over a link, in each direction.
func (t *trial) behind(link netproxy.Link, db *database) *database {
	proxy := must(netproxy.Start(db.URL))
	t.cleanup(func() { check(proxy.Close()) })
	proxy.Shape(link, link)
	return t.connect(db.name, proxy.URL())
}

// A route is the way by which the command reaches a database.
type route func(*trial, *database) *database

func near(_ *trial, db *database) *database { return db }

func far(t *trial, db *database) *database {
	return t.behind(netproxy.Link{Delay: 10 * time.Millisecond}, db)
}

func (t *trial) exec(db *database, statements string, args ...any) {
	must(db.SQL.ExecContext(t.ctx, statements, args...))
}

func (t *trial) text(db *database, query string) (value string) {
	check(db.SQL.QueryRowContext(t.ctx, query).Scan(&value))
	return value
}

func (t *trial) count(db *database, query string) int { return must(strconv.Atoi(t.text(db, query))) }

// needExtension ends the trial as missing unless the servers could create an extension.
func (t *trial) needExtension(name string) {
	if t.count(t.sourceServer.admin, `SELECT count(*) FROM pg_available_extensions WHERE name = '`+name+`'`) == 0 {
		check(fmt.Errorf("the extension %s is %w", name, pgcluster.ErrMissing))
	}
}
