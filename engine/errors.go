package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// FormatVersion is the version of all that tablerelay stores in databases.
const FormatVersion = 1

// CheckFormat refuses state that a later release stored.
func CheckFormat(what string, version int) error {
	if version > FormatVersion {
		return fmt.Errorf("%s has format version %d, and this release reads up to %d: %w",
			what, version, FormatVersion, ErrNewerFormat)
	}
	return nil
}

// Errors that callers tell apart with errors.Is.
var (
	ErrNotFound     = errors.New("no such table")
	ErrLocked       = errors.New("another process holds the lock")
	ErrSnapshotLost = errors.New("the source's snapshot is gone")
	ErrRewritten    = errors.New("the table was truncated or rewritten while it was being read")
	ErrNewerFormat  = errors.New("upgrade tablerelay")

	// ErrNarrows is in the error of an Alter whose new type for a column cannot hold the values of the old.
	ErrNarrows = errors.New("the column would have to be replaced")

	// ErrMisfit is in a RowError whose value the column's type, or its NOT NULL, cannot hold exactly.
	ErrMisfit = errors.New("the target cannot store it exactly")
)

type passingError struct{ error }

func (e passingError) Unwrap() error { return e.error }

// Passing marks a fault that may go away by itself: a lost connection, a restart, a deadlock, a busy lock. Engines
// and sinks mark their own.
func Passing(err error) error {
	if err == nil || IsPassing(err) {
		return err
	}
	return passingError{err}
}

// IsPassing decides whether work that failed with err is tried again.
func IsPassing(err error) bool {
	var passing passingError
	return errors.As(err, &passing)
}

// RowError is a fault in one row.
type RowError struct {
	Key    string // id=1841; empty if it is not known
	Column string // empty if the fault is not in one column
	Err    error
}

// NewRowError names a row by its key, or by its first value if the key is not among the columns.
func NewRowError(key Key, columns []Column, row []Value, column string, err error) *RowError {
	var parts []string
	for i, c := range columns {
		if slices.Contains(key, c.Name) {
			parts = append(parts, fmt.Sprintf("%s=%.80s", c.Name, row[i]))
		}
	}
	if parts == nil && len(row) > 0 {
		parts = []string{fmt.Sprintf("%s=%.80s", columns[0].Name, row[0])}
	}
	return &RowError{Key: strings.Join(parts, ", "), Column: column, Err: err}
}

func (e *RowError) Error() string {
	place := strings.TrimSpace("row " + e.Key)
	if e.Column != "" {
		place += ", column " + e.Column
	}
	return place + ": " + e.Err.Error()
}

func (e *RowError) Unwrap() error { return e.Err }
