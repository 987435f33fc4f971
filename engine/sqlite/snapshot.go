package sqlite

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// An attempt to start all readers between two commits takes well under a millisecond.
const alignAttempts = 50

// snapshot is a set of private connections whose read transactions all began on one state.
type snapshot struct {
	db   *sql.DB
	mark string

	mu     sync.Mutex // orders Close with the return of a connection
	idle   chan rawLink
	closed chan struct{}
}

// Snapshot fixes the present state. If commits come too fast to start all readers between two of them, the readers
// take turns on one connection.
func (e *Engine) Snapshot(ctx context.Context, readers int) (engine.Snapshot, error) {
	path, err := e.file(ctx)
	if err != nil {
		return nil, err
	}
	// With mode=ro the last connection to close would leave the files of the WAL behind.
	private := connector{e.db.Driver(), dsn(path, "mode=rw&_pragma=query_only(1)")}
	if e.unborn() {
		private.dsn = blankDSN
	}
	readers = max(readers, 1)
	s := &snapshot{db: sql.OpenDB(private), idle: make(chan rawLink, readers), closed: make(chan struct{})}
	s.db.SetMaxIdleConns(0)
	if err := s.open(ctx, path, readers); err != nil {
		s.Close()
		return nil, fmt.Errorf("take a snapshot of %s: %w", path, classify(err))
	}
	return s, nil
}

// connector opens connections with the functions and collations of the caller's driver.
type connector struct {
	driver driver.Driver
	dsn    string
}

func (c connector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c connector) Driver() driver.Driver                        { return c.driver }

func (s *snapshot) open(ctx context.Context, path string, readers int) error {
	var spare []rawLink
	defer func() {
		for _, link := range spare {
			_ = link.conn.Close() // It has written nothing.
		}
	}()
	for range readers + 1 {
		conn, err := s.db.Conn(ctx)
		if err != nil {
			return err
		}
		spare = append(spare, rawLink{conn})
	}
	before, settled := stampFiles(path)
	if err := retry.Sleep(ctx, settled); err != nil {
		return err
	}
	aligned, frames, err := align(ctx, spare[0], spare[1:])
	if err != nil {
		return err
	}
	s.mark = rand.Text()
	if after, _ := stampFiles(path); frames != "" && after == before {
		s.mark = sqltext.Digest(path, before, frames)
	}
	for _, link := range spare[1 : 1+aligned] {
		s.idle <- link
	}
	spare = append(spare[:1], spare[1+aligned:]...)
	return nil
}

// align begins a transaction on each reader, and returns how many of them provably see one state: all if the witness
// saw no commit meanwhile, or else the first. In the first case it also counts the committed frames of the WAL, since
// a commit shows some time after its last write to the file.
func align(ctx context.Context, witness rawLink, readers []rawLink) (aligned int, frames string, err error) {
	for attempt := 1; ; attempt++ {
		before, err := witness.pragma(ctx, "data_version")
		if err = first(err, readers[0].run(ctx, beginRead)); err != nil {
			return 0, "", err
		}
		frames, after, err := follow(ctx, witness, readers[1:])
		switch {
		case err == nil && after.Equal(before):
			return len(readers), frames, nil
		case engine.IsPassing(err), err == nil && attempt == alignAttempts:
			// Without a WAL, a writer that waits for the first reader keeps the others out.
			return 1, "", nil
		case err != nil:
			return 0, "", err
		}
		for _, reader := range readers {
			if err := reader.run(ctx, "ROLLBACK"); err != nil {
				return 0, "", err
			}
		}
	}
}

func follow(ctx context.Context, witness rawLink, readers []rawLink) (frames string, version engine.Value, err error) {
	// Whoever is in their way is waiting for the first reader, so to wait in turn would only hold that writer up.
	impatient, patient := pragma{"busy_timeout", 0}.sql(), pragma{"busy_timeout", busyTimeout.Milliseconds()}.sql()
	for _, reader := range readers {
		if err := reader.run(ctx, impatient+"; "+beginRead); err != nil {
			return "", version, err
		}
	}
	if err := witness.run(ctx, impatient); err != nil {
		return "", version, err
	}
	wal, err := engine.QueryRow(ctx, &transaction{link: witness}, "PRAGMA main.wal_checkpoint(NOOP)")
	if err != nil {
		return "", version, err
	}
	if busy := wal[0].Bool(); !busy {
		frames = wal[1].String()
	}
	version, err = witness.pragma(ctx, "data_version")
	return frames, version, first(err, witness.run(ctx, patient))
}

// stampFiles describes the database and its WAL so that any write changes the result, once the returned time has
// passed: a file system's clock moves in steps. It must not open the database, since closing it would drop the locks
// of every connection in the process.
func stampFiles(path string) (stamp string, settled time.Duration) {
	for _, name := range []string{path, path + "-wal"} {
		info, err := os.Stat(name)
		if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
			continue // Readers make and remove an empty WAL.
		}
		if err != nil {
			return rand.Text(), 0
		}
		step := 20 * time.Millisecond
		if info.ModTime().Nanosecond() == 0 {
			step = 2 * time.Second
		}
		settled = max(settled, min(step, step-time.Since(info.ModTime())))
		stamp += fmt.Sprintln(name, info.Size(), info.ModTime().UnixNano())
	}
	return stamp, settled
}

func (s *snapshot) Begin(ctx context.Context) (engine.Tx, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-s.closed:
		return nil, engine.ErrSnapshotLost
	case link := <-s.idle:
		if !link.inTransaction(ctx) {
			s.giveBack(link)
			return nil, engine.ErrSnapshotLost
		}
		return &transaction{link: link, guarded: true, private: true, end: func(context.Context, bool) error {
			s.giveBack(link)
			return nil
		}}, nil
	}
}

func (s *snapshot) giveBack(link rawLink) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.closed:
		_ = link.conn.Close() // It has written nothing.
	default:
		s.idle <- link
	}
}

func (s *snapshot) Mark() string { return s.mark }

// Unchanged is true if the file was not written between the two snapshots. SQLite keeps nothing finer.
func (s *snapshot) Unchanged(_ context.Context, _ *engine.Table, _ engine.Selection, mark string, _ int64) (bool, error) {
	return mark == s.mark, nil
}

func (s *snapshot) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.closed:
		return
	default:
		close(s.closed)
	}
	for {
		select {
		case link := <-s.idle:
			_ = link.conn.Close() // It has written nothing.
		default:
			_ = s.db.Close()
			return
		}
	}
}
