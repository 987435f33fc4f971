package sqlite

import (
	"errors"
	"os"
	"syscall"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	deleteOnClose    = 0x04000000
	sharingViolation = syscall.Errno(32)
)

// lockFile opens the file without sharing it. Windows removes it when it is closed.
func lockFile(path string) (*os.File, error) {
	name, err := syscall.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := syscall.CreateFile(name, syscall.GENERIC_READ, 0, nil, syscall.OPEN_ALWAYS, deleteOnClose, 0)
	if errors.Is(err, sharingViolation) {
		return nil, engine.ErrLocked
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(handle), path), nil
}

// stillLocked is true, since nobody else can remove a file that is not shared.
func stillLocked(*os.File) bool { return true }
