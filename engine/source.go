package engine

import "context"

// DB is a database that runs SQL. The features keep their own statements for each dialect, and run them through it.
type DB interface {
	Locker
	Dialect() Dialect

	// Begin starts a transaction with fixed settings: UTF-8, UTC, ISO dates, exact floats, no statement or idle
	// timeout, and an error where row-level security would hide rows. None of them outlives it.
	Begin(ctx context.Context, mode Mode) (Tx, error)
}

// Mode is a kind of transaction. None is SERIALIZABLE, which could abort the application's writers.
type Mode uint8

// The modes.
const (
	// Read sees one snapshot throughout. On PostgreSQL it is REPEATABLE READ, and may write too.
	Read Mode = iota
	// Write is READ COMMITTED on PostgreSQL and IMMEDIATE on SQLite. Its commit is durable.
	Write
	// WriteLazily is Write, but a crash of the server may take back its commit, until a later durable one.
	WriteLazily
	// Autocommit is no transaction, for statements that refuse one. Commit and Rollback only release it. On PostgreSQL
	// its Exec gives way, with a passing fault, to a session that waits for a table's lock.
	Autocommit
)

// Tx is a transaction on one connection, for one goroutine at a time.
//
// Statements name their arguments $1, $2 and so on in every dialect. An argument is nil, an int, int64, float64,
// bool, string, []byte or Value; on PostgreSQL also a time.Time or a slice of int64, string or []byte.
type Tx interface {
	Catalog
	Dialect() Dialect

	// Exec runs a statement and returns the number of rows that it changed. Without arguments it may be several,
	// which take one round trip and may include COMMIT and BEGIN, to go on in a new transaction on this connection.
	Exec(ctx context.Context, sql string, args ...any) (int64, error)

	// Query calls each for every row. Values are valid until each returns, and each must not use the transaction.
	// PostgreSQL's values have the classes given under Kind. Without arguments sql may be several statements, of
	// which at most one gives rows.
	Query(ctx context.Context, each func(row []Value) error, sql string, args ...any) error

	// Read selects from a table. Each reading of the feed holds the table's lock, and that of any table in
	// Selection.Keys, only while it lasts. It never queues for the table's lock, gives way to a session that waits
	// for it (both are passing faults), and fails with ErrRewritten rather than return rows that are not those of
	// the transaction's snapshot.
	Read(t *Table, sel Selection) Feed

	// Storage identifies the physical layout of a table or leaf partition. It changes when positions may have.
	Storage(ctx context.Context, table Name) (string, error)

	Commit(ctx context.Context) error
	// Rollback ends the transaction and frees its connection, whatever the state of any context. After Commit it
	// does nothing.
	Rollback()
}

// Catalog describes tables.
type Catalog interface {
	// Tables lists the user's tables in order of name: not views, partitions, or the objects of the system, of an
	// extension or of tablerelay.
	Tables(ctx context.Context) ([]Name, error)

	// Others finds the user's relations that can be queried but not copied, and says what each is: "a view".
	Others(ctx context.Context) (map[Name]string, error)

	// DescribeAll describes tables in a fixed number of round trips. The entry of one that does not exist is nil.
	DescribeAll(ctx context.Context, names []Name) ([]*Table, error)
}

// Source is a database that tables can be copied from.
type Source interface {
	DB

	// Info identifies the database. It changes nothing, and refuses a version or a kind that cannot work.
	Info(ctx context.Context) (Info, error)

	// Describe describes one table, named as a person would: orders, sales.orders, or with SQL's double quotes.
	// The exact spelling wins over another letter case. A missing table is ErrNotFound.
	Describe(ctx context.Context, name string) (*Table, error)

	// Examine checks a selection without reading rows: that its SQL is sound, and that the role may read every row.
	// A missing privilege is an error that holds the GRANT.
	Examine(ctx context.Context, t *Table, sel Selection) (Examination, error)

	// Snapshot fixes the present state for up to the given number of readers at a time. It holds no connection of
	// the caller's pool.
	Snapshot(ctx context.Context, readers int) (Snapshot, error)
}

// Info identifies a database.
type Info struct {
	// ID is PostgreSQL's system identifier and database OID. For SQLite it is the id that capture stores in the
	// file, in column id of the table Own("source"), or else Place.
	ID string
	// Place is the same for two engines exactly when they reach the same database.
	Place string
	// Label names the database for people. It holds no password.
	Label   string
	Version string
	// Connections is the size of the pool, or 0 if it has no limit.
	Connections int
	// Advice lists settings that could hurt a live source, such as a SQLite file that is not in WAL mode.
	Advice []string
}

// Examination is what Source.Examine found.
type Examination struct {
	// Columns are the selection's, with the type of each Expression filled in.
	Columns []Column
	// Drift, if not empty, says why the selection could give another result for a row that has not changed: it reads
	// another table, the clock or chance.
	Drift string
}

// Snapshot is one state of a source, shared by the workers of a load.
type Snapshot interface {
	// Begin starts a Read transaction that sees the snapshot, or fails with ErrSnapshotLost.
	Begin(ctx context.Context) (Tx, error)

	// Mark names the snapshot in a form that can be stored.
	Mark() string

	// Unchanged reports whether a selection provably has the same rows now as in an earlier snapshot, where it had
	// the given number of them. It moves no rows.
	Unchanged(ctx context.Context, t *Table, sel Selection, mark string, rows int64) (bool, error)

	Close()
}

// Joiner is a Source whose snapshots other processes can read.
type Joiner interface {
	// Join returns the open snapshot with the given mark. Closing the result leaves that snapshot open.
	Join(mark string) Snapshot
}

// Locker elects one holder of a name among all processes that use a database.
type Locker interface {
	// TryLock takes the lock or fails with ErrLocked. The lock ends with its process, and holds no connection of the
	// caller's pool. The returned context ends, with a passing fault as its cause, if the lock is lost.
	TryLock(ctx context.Context, name string) (held context.Context, release func(), err error)
}

// Transact runs work in a transaction, and commits it if work succeeds.
func Transact(ctx context.Context, db DB, mode Mode, work func(Tx) error) error {
	tx, err := db.Begin(ctx, mode)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// QueryRow returns a copy of the last row of a query, or nil if it has none.
func QueryRow(ctx context.Context, tx Tx, sql string, args ...any) ([]Value, error) {
	var last []Value
	err := tx.Query(ctx, func(row []Value) error {
		last = last[:0]
		for _, v := range row {
			last = append(last, v.Clone())
		}
		return nil
	}, sql, args...)
	return last, err
}
