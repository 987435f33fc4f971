package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const (
	driverName = "sqlite"
	// Opening a connection parses the whole schema, so a pool of our own keeps enough for a load's workers.
	idleConnections = 8
)

// Engine is a SQLite database. It is safe for concurrent use.
type Engine struct {
	db    *sql.DB
	owned bool
	path  atomic.Pointer[string] // resolved; for a borrowed pool, nil until it is first needed

	// blank, if set, is an empty database that readers see for as long as the file does not exist.
	blank *sql.DB

	// writer queues our own writers, which SQLite would leave to poll for its lock.
	writer  *semaphore.Weighted
	targets atomic.Pointer[targetCache] // nil while a writer has it

	// readers keeps one connection of a limited pool from readers, who may be waiting for a writer.
	readers func() *semaphore.Weighted
}

// New uses a pool of the driver modernc.org/sqlite. It never closes the pool, and each connection goes back with the
// settings that it came with.
func New(db *sql.DB) *Engine {
	return &Engine{db: db, writer: semaphore.NewWeighted(1), readers: sync.OnceValue(func() *semaphore.Weighted {
		if limit := db.Stats().MaxOpenConnections; limit > 0 {
			return semaphore.NewWeighted(int64(max(limit-1, 1)))
		}
		return semaphore.NewWeighted(math.MaxInt64)
	})}
}

// Open uses a file that exists. It never creates the file or changes its journal mode.
func Open(path string) (*Engine, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("open SQLite database: %w", err)
	}
	return open(path)
}

// Create is Open, but a missing file is made, in WAL mode, at the first write. Until then the database reads as empty.
func Create(path string) (*Engine, error) {
	e, err := open(path)
	if err != nil {
		return nil, err
	}
	if e.blank, err = sql.Open(driverName, blankDSN); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

const blankDSN = "file::memory:?_pragma=query_only(1)"

func open(path string) (*Engine, error) {
	if path == "" || path == ":memory:" {
		return nil, errNoFile
	}
	resolved, err := resolve(path)
	if err != nil {
		return nil, fmt.Errorf("open SQLite database %s: %w", path, err)
	}
	if info, err := os.Stat(resolved); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("open SQLite database %s: it is not a file", path)
	}
	db, err := sql.Open(driverName, dsn(resolved, "mode=rw"))
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(idleConnections)
	e := New(db)
	e.owned = true
	e.path.Store(&resolved)
	return e, nil
}

// Close closes what Open or Create opened. It leaves a borrowed pool alone.
func (e *Engine) Close() error {
	switch {
	case !e.owned:
		return nil
	case e.blank != nil:
		return errors.Join(e.db.Close(), e.blank.Close())
	}
	return e.db.Close()
}

// Dialect is engine.SQLite.
func (*Engine) Dialect() engine.Dialect { return engine.SQLite }

// resolve gives the one name of a file that need not exist yet.
func resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(path); err == nil {
			return "", errors.New("it is a link to a file that does not exist")
		}
		dir, name := filepath.Split(path)
		resolved, err = filepath.EvalSymlinks(dir + ".")
		resolved = filepath.Join(resolved, name)
	}
	if err != nil || filepath.IsAbs(resolved) {
		return resolved, err
	}
	// The working directory may itself be named through a link.
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	dir, err = filepath.EvalSymlinks(dir)
	return filepath.Join(dir, resolved), err
}

func dsn(path, options string) string {
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	return fmt.Sprintf("%s?_pragma=busy_timeout(%d)&%s", &uri, busyTimeout.Milliseconds(), options)
}

// unborn reports whether the file is still to be created. An empty one is a creation that was cut short.
func (e *Engine) unborn() bool {
	if e.blank == nil {
		return false
	}
	info, err := os.Stat(*e.path.Load())
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0
}

func (e *Engine) createFile(ctx context.Context) error {
	path := *e.path.Load()
	db, err := sql.Open(driverName, dsn(path, "mode=rwc"))
	if err != nil {
		return err
	}
	// A change of journal mode ignores the busy timeout when another process makes the same change.
	err = retry.Do(ctx, busyTimeout, func() error {
		_, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		return classify(err)
	})
	if err = errors.Join(err, db.Close()); err != nil {
		return fmt.Errorf("create SQLite database %s: %w", path, err)
	}
	return nil
}

var errNoFile = errors.New("an in-memory or temporary SQLite database cannot be used, because readers and the " +
	"writer need connections of their own to one file: use a file, in a temporary folder if need be")

// file is the resolved path of the database.
func (e *Engine) file(ctx context.Context) (string, error) {
	if path := e.path.Load(); path != nil {
		return *path, nil
	}
	var path string
	err := e.look(ctx, func(tx *transaction) error {
		file, err := scalar(ctx, tx, "SELECT file FROM pragma_database_list WHERE name = 'main'")
		path = text(file)
		return err
	})
	if err != nil {
		return "", err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil || !filepath.IsAbs(path) {
		return "", errors.Join(errNoFile, err)
	}
	e.path.Store(&path)
	return path, nil
}

// Info identifies the file. It refuses an in-memory or temporary database.
func (e *Engine) Info(ctx context.Context) (engine.Info, error) {
	path, err := e.file(ctx)
	if err != nil {
		return engine.Info{}, err
	}
	place := sqltext.Digest(path)
	info := engine.Info{ID: place, Place: place, Label: "sqlite:" + path, Connections: e.db.Stats().MaxOpenConnections}
	err = e.look(ctx, func(tx *transaction) error {
		row, err := engine.QueryRow(ctx, tx, "SELECT sqlite_version(), journal_mode FROM pragma_journal_mode")
		if err != nil {
			return err
		}
		info.Version = text(row[0])
		if text(row[1]) != "wal" && !e.unborn() {
			info.Advice = []string{"the file is not in WAL mode, so its writers wait while it is read: " +
				"run PRAGMA journal_mode = WAL, and give the writers a busy timeout"}
		}
		source := engine.SQLite.Own("source")
		if found, err := exists(ctx, tx, source); err != nil || !found {
			return err
		}
		id, err := scalar(ctx, tx, "SELECT id FROM "+inMain(source))
		if !id.IsNull() {
			info.ID = id.String()
		}
		return err
	})
	if err != nil {
		return engine.Info{}, fmt.Errorf("read %s: %w", info.Label, err)
	}
	return info, nil
}
