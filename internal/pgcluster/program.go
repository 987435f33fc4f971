package pgcluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// ErrMissing says that a program is not installed.
var ErrMissing = errors.New("not installed")

// Program finds one of PostgreSQL's programs, such as initdb or pgbench, or pgbouncer. It looks first beside the
// server, so that the versions match, and then in PATH.
func Program(name string) (string, error) {
	dir, err := serverDir()
	if err != nil {
		return "", err
	}
	// Debian puts pgbouncer in /usr/sbin, which only root has in PATH.
	for _, candidate := range []string{filepath.Join(dir, name), name, filepath.Join("/usr/sbin", name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is %w", name, ErrMissing)
}

// serverDir is PG_BIN, or else where PATH has initdb, or else the newest of Debian's folders.
func serverDir() (string, error) {
	if dir := os.Getenv("PG_BIN"); dir != "" {
		// A mistyped PG_BIN is no reason to skip tests or to try another version, so it is not ErrMissing.
		if _, err := exec.LookPath(filepath.Join(dir, "initdb")); err != nil {
			return "", fmt.Errorf("PG_BIN must be the folder that holds initdb: %w", err)
		}
		return dir, nil
	}
	if initdb, err := exec.LookPath("initdb"); err == nil {
		initdb, err = filepath.EvalSymlinks(initdb)
		return filepath.Dir(initdb), err
	}
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		return "", fmt.Errorf("PostgreSQL is %w: no initdb in PG_BIN, PATH or /usr/lib/postgresql", ErrMissing)
	}
	return filepath.Dir(slices.MaxFunc(found, cmp.Compare)), nil
}
