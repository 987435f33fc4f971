package enginetest

import (
	"context"
	"sync/atomic"

	"github.com/tablerelay/tablerelay/engine"
)

// Op is the name of a method of a sink or of its transaction.
type Op string

// The operations. A Recorder has the first five.
const (
	OpUpsert      Op = "Upsert"
	OpDelete      Op = "Delete"
	OpTruncate    Op = "Truncate"
	OpCheckpoints Op = "Checkpoints"
	OpSave        Op = "Save"

	OpBeginWrite          Op = "BeginWrite"
	OpHold                Op = "Hold"
	OpCommit              Op = "Commit"
	OpInsert              Op = "Insert"
	OpMerge               Op = "Merge"
	OpInspect             Op = "Inspect"
	OpCreate              Op = "Create"
	OpAlter               Op = "Alter"
	OpCreateStage         Op = "CreateStage"
	OpPublish             Op = "Publish"
	OpDrop                Op = "Drop"
	OpCreateIndex         Op = "CreateIndex"
	OpAnalyze             Op = "Analyze"
	OpSetSequences        Op = "SetSequences"
	OpAddForeignKeys      Op = "AddForeignKeys"
	OpValidateForeignKeys Op = "ValidateForeignKeys"
	OpCount               Op = "Count"
	OpDeleteWhere         Op = "DeleteWhere"

	// AnyOp stands for all of them in FailNth and Recorder.Calls.
	AnyOp Op = ""
)

func (op Op) covers(other Op) bool { return op == AnyOp || op == other }

// Call is one call to a sink.
type Call struct {
	Op Op
	// Table is zero if the call is not about one table.
	Table engine.Name
	// Rows is a copy of the rows of an Upsert or the keys of a Delete, as engine.Value.Any gives them.
	Rows [][]any
	// Checkpoints are those of a Save.
	Checkpoints []engine.Checkpoint
	// Err, in a call that a Recorder lists, is what the call returned.
	Err error
}

// Hook sees a call, and fails it by returning an error. It may block, to hold the call up. Calls from several
// goroutines reach it at once.
type Hook func(ctx context.Context, call Call) error

// FailNth fails the nth call of an operation, counting from 1, and no other. Wrap err in engine.Passing for a fault
// that tablerelay should retry.
func FailNth(op Op, n int, err error) Hook {
	var seen atomic.Int64
	return func(_ context.Context, call Call) error {
		if op.covers(call.Op) && seen.Add(1) == int64(n) {
			return err
		}
		return nil
	}
}

// Hooks surround each call. Either may be nil.
type Hooks struct {
	// Before runs first. If it fails, the call does nothing.
	Before Hook
	// After runs once the call has succeeded. If it fails, the work is done but the caller is told otherwise, as
	// when a connection breaks before the answer arrives.
	After Hook
}

func (h Hooks) around(ctx context.Context, call Call, work func() error) error {
	if h.Before != nil {
		if err := h.Before(ctx, call); err != nil {
			return err
		}
	}
	if err := work(); err != nil || h.After == nil {
		return err
	}
	return h.After(ctx, call)
}

func plainRows(rows *engine.Rows) [][]any {
	plain := make([][]any, 0, rows.Len())
	for row := range rows.All() {
		plain = append(plain, plainRow(row))
	}
	return plain
}

func plainRow(row []engine.Value) []any {
	plain := make([]any, len(row))
	for i, value := range row {
		plain[i] = value.Any()
	}
	return plain
}
