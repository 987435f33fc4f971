//go:build unix

package sqlite

import (
	"errors"
	"os"
	"syscall"

	"github.com/tablerelay/tablerelay/engine"
)

// lockFile uses flock, which unlike fcntl excludes other holders in the same process too.
func lockFile(path string) (*os.File, error) {
	for {
		file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o644)
		if err != nil {
			return nil, err
		}
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		// The last holder may have removed the file after we opened it.
		if err == nil && stillLocked(file) {
			return file, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = engine.ErrLocked
		}
		if err = first(err, file.Close()); err != nil {
			return nil, err
		}
	}
}

// stillLocked reports whether the file that we hold is the one that others would open.
func stillLocked(file *os.File) bool {
	held, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(file.Name())
	return err == nil && os.SameFile(held, named)
}
