package queue

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/tablerelay/tablerelay/engine"
)

// Errors that callers tell apart with errors.Is.
var (
	// ErrNoBuffer says that the buffer, or the queue, has not been created.
	ErrNoBuffer = errors.New("it does not exist in this database")

	// ErrUnknownConsumer says that the consumer is not registered.
	ErrUnknownConsumer = errors.New("the consumer is not registered")

	// ErrGone says that entries which a reader still needed may have been emptied.
	ErrGone = errors.New("the entries after this position are no longer kept")

	// ErrRestored says that the database is not the one in which a position was taken, or has gone back in time.
	ErrRestored = errors.New("the database was restored or replaced")

	// ErrPublished says that a publication FOR ALL TABLES would send a new topic's tables to subscribers that lack
	// them, and so halt those.
	ErrPublished = errors.New("a publication FOR ALL TABLES would send the queue's tables to its subscribers")

	errPanicked  = errors.New("the handler panicked")
	errOvertaken = errors.New("another processor has moved this subscriber on")
	errStale     = errors.New("the position was sealed after this batch began; begin another")
)

// recovering calls a handler, and makes its panic a failure like any other.
func recovering(handle func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v\n%s", errPanicked, cause, debug.Stack())
		}
	}()
	return handle()
}

type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// Fatal marks a handler's error as one that trying again cannot cure. Processor.Run returns it.
func Fatal(err error) error {
	if err == nil {
		return nil
	}
	return fatalError{err}
}

func isFatal(err error) bool {
	var fatal fatalError
	return errors.As(err, &fatal) || errors.Is(err, ErrRestored) || errors.Is(err, engine.ErrNewerFormat)
}
