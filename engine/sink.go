package engine

import "context"

// Sink is the least that can receive a copy. It must be safe for concurrent use. Any call may be repeated after a
// fault, and what a call wrote must be no less durable than a checkpoint saved after it.
type Sink interface {
	// Upsert stores rows, which have the columns of t.Written(), in place of any with the same key. If the table has
	// no key it adds them.
	Upsert(ctx context.Context, t *Table, rows *Rows) error

	// Delete removes the rows with these keys, which have the columns of t.Key. A key that is absent is no error.
	Delete(ctx context.Context, t *Table, keys *Rows) error

	// Truncate removes all rows of the table, or of t.Share if that is set.
	Truncate(ctx context.Context, t *Table) error

	// Checkpoints returns those whose key starts with prefix, in any order. It changes nothing.
	Checkpoints(ctx context.Context, prefix string) ([]Checkpoint, error)

	// Save stores checkpoints, all or none. One with an empty Value is removed.
	Save(ctx context.Context, checkpoints ...Checkpoint) error
}

// Checkpoint is a piece of a replication's state, kept in its target. Both fields are UTF-8 without NUL, and mean
// nothing to the sink.
type Checkpoint struct {
	Key   string
	Value string
}

// Transactor is a Sink with transactions.
type Transactor interface {
	// BeginWrite starts a transaction in mode Write or WriteLazily. The target's own triggers and foreign keys are
	// switched off in it, where the role is allowed to.
	BeginWrite(ctx context.Context, mode Mode) (SinkTx, error)
}

// SinkTx is a transaction of a Sink, for one goroutine at a time.
type SinkTx interface {
	Sink

	// Hold locks a checkpoint's key until the transaction ends, whether or not it exists, and returns its latest
	// value. Shared holders exclude only exclusive ones.
	Hold(ctx context.Context, key string, shared bool) (string, error)

	Commit(ctx context.Context) error
	// Rollback ends the transaction, whatever the state of any context. After Commit it does nothing.
	Rollback()
}

// Merger is a SinkTx that takes whole feeds. Every value arrives exactly, or the call fails with a RowError; two rows
// that the target takes for one are an error too. It reads feeds one at a time.
type Merger interface {
	// Insert adds rows, and returns their number.
	Insert(ctx context.Context, t *Table, rows Feed) (int64, error)

	// Merge applies a change, and returns the number of rows written. Columns that only the target has keep their
	// values, and rows may swap unique values. If the table is Ordered, the caller merges parents first, and the
	// removal of rows waits for Commit.
	Merge(ctx context.Context, t *Table, change Change) (int64, error)
}

// Change replaces some rows of a table.
type Change struct {
	// All says that every row of the table, or of its Share, is replaced.
	All bool
	// Keys, unless All, feeds the keys of the rows that are replaced or removed; nil means none. A key may repeat,
	// hold NULL, or match several rows or none. It matches only its own spelling, whatever the target's collation.
	// The table may have no index on it.
	Keys *Feed
	// Rows feeds the rows to store.
	Rows Feed
}

// Predictor is a Sink that can tell what it would store, so that a copy can be verified although its values changed
// form on the way. If predicting takes a connection, its transactions are Predictors too.
type Predictor interface {
	// Predict replaces each value of rows by what reading it back would give, and stores nothing. The rows have all
	// the columns of t, which has the types of the real table; of from, only Dialect and Columns count. A value that
	// does not fit stays as it is, and the number of its row is among the misfits.
	Predict(ctx context.Context, t *Table, from Feed, rows *Rows) (misfits []int, err error)
}

// Designer is a Sink whose tables tablerelay can create. Its transactions are Builders.
type Designer interface {
	// Design translates a table of any dialect to this one, and lists what has no exact counterpart and is left
	// out. It keeps the names of the table, its columns and the parents of its foreign keys, and the order of the
	// columns. If there is a Key, the first index of the result is unique and on it. It touches no database.
	Design(t *Table) (design *Table, omitted []string, err error)

	// Widen returns the design with types that hold all of the rows, which have the columns of design.Written(),
	// and says what it changed. Columns with a TargetType stay. It touches no database.
	Widen(ctx context.Context, design *Table, rows Feed) (wider *Table, changes []string, err error)

	// Inspect looks at where each design would go, and changes nothing. The entry of a table that can never be
	// written as things stand has an Err, which names the way out. sources[i] feeds designs[i].Written().
	Inspect(ctx context.Context, designs []*Table, sources []Feed) ([]Site, error)
}

// Site is the state of the place where a table is to go.
type Site struct {
	// Existing is nil if there is no such table. Otherwise it is the design, with the types that its columns really
	// have; a column is generated only if it is so in the target.
	Existing *Table
	// HasRows looks only at the design's Share, if it has one.
	HasRows bool
	// HasUnique says that an index or a constraint of the table rejects doubled rows.
	HasUnique bool
	// Volatile says that a crash of the target empties the table, or a partition of it.
	Volatile bool
	// Ordered says that foreign keys from or to the table stay in force while we write. Such tables are written in
	// one transaction, in ascending Depth.
	Ordered bool
	Depth   int

	Err error
}

// Builder is a SinkTx that can change the target's schema. Its methods take what Design made.
type Builder interface {
	// Create makes tables with all that they need, but without the indexes and foreign keys that can come later.
	// It returns what it had to leave out, such as a default that calls a function which the target lacks.
	Create(ctx context.Context, tables ...*Table) (omitted []string, err error)

	// Alter makes a table follow its design from old to new. Columns are matched by ID, or by name if that is 0.
	// It renames the table and columns, adds columns and enum labels, changes types, relaxes NOT NULL and checks,
	// and adds and drops partitions. A column that is gone stays, nullable. It fails rather than narrow a type. New
	// enum labels are usable once the transaction has committed.
	Alter(ctx context.Context, old, new *Table) (omitted []string, err error)

	// CreateStage makes, afresh, a bare table with the columns of t, generated ones included, and no constraint,
	// default or identity. It is written to as t.Stage(stage).
	CreateStage(ctx context.Context, t *Table, stage Name) error

	// Publish replaces all rows of t with those of the stage, as Merge would, and drops the stage. Readers see the
	// old rows until the commit.
	Publish(ctx context.Context, t *Table, stage Name) error

	// Drop drops a table that Create or CreateStage made, if it exists, and nothing that depends on it.
	Drop(ctx context.Context, table Name) error

	// CreateIndex builds an index, unless the table has its like. If the name is taken it picks another. Indexes of
	// one table can be built side by side once the first is there. It returns what it had to leave out.
	CreateIndex(ctx context.Context, t *Table, index Index) (omitted []string, err error)

	// Analyze gathers the table's statistics.
	Analyze(ctx context.Context, t *Table) error

	// SetSequences moves each counter that feeds the table past Sequence.Last and past its column's values, never
	// backwards.
	SetSequences(ctx context.Context, t *Table) error

	// AddForeignKeys adds those of t.ForeignKeys that the table lacks, without checking existing rows where the
	// engine can put that off. It returns what it had to leave out.
	AddForeignKeys(ctx context.Context, t *Table) (omitted []string, err error)

	// ValidateForeignKeys checks the existing rows against t.ForeignKeys, without blocking writers where the engine
	// can.
	ValidateForeignKeys(ctx context.Context, t *Table) error

	// Count returns the number of rows in the table, or in its Share.
	Count(ctx context.Context, t *Table) (int64, error)

	// DeleteWhere removes the rows that meet a condition, and returns their number.
	DeleteWhere(ctx context.Context, t *Table, where Condition) (int64, error)
}

// Stage describes the table that Builder.CreateStage makes for t.
func (t *Table) Stage(name Name) *Table {
	return &Table{Name: name, Dialect: t.Dialect, Columns: t.Columns, Key: t.Key, Strict: t.Strict}
}
