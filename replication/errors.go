package replication

import (
	"errors"
	"fmt"

	"github.com/tablerelay/tablerelay/engine"
)

// Errors that callers tell apart with errors.Is. A restored or replaced source is queue.ErrRestored.
var (
	// ErrUsersTable refuses to load over rows that are not this replication's.
	ErrUsersTable = errors.New(`to overwrite it, use "--replace" (Config.Replace)`)
	// ErrRulesChanged refuses to mix rows made under two sets of rules.
	ErrRulesChanged = errors.New(`go back to the old rules, or run "tablerelay reload" on the table`)
	// ErrSuspended says that a table cannot catch up.
	ErrSuspended = errors.New(`it is suspended; run "tablerelay resume" on it`)
	// ErrReloadDue says that an Applier can no longer follow a table. A Replicator reloads it by itself.
	ErrReloadDue = errors.New("it must be loaded again")
	// ErrUnknownTable says that a command names a table which the replication does not have.
	ErrUnknownTable = errors.New("not a table of this replication")
	// ErrStaleChunk says that a chunk belongs to a plan that has been replaced. It can be discarded.
	ErrStaleChunk = errors.New("the chunk belongs to an older plan")
)

var (
	errStopped = errors.New("the replication was stopped meanwhile")
	errGone    = errors.New(`it is gone from the source; run "tablerelay stop --abandon" on it to keep the copy, ` +
		`or "tablerelay reload" once the table is back`)
)

// TableError is the failure of one table. The others go on.
type TableError struct {
	Table  engine.Name
	Target string
	Err    error
}

func (e *TableError) Error() string { return fmt.Sprintf("%s to %s: %v", e.Table, e.Target, e.Err) }

func (e *TableError) Unwrap() error { return e.Err }
