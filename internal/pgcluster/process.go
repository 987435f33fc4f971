package pgcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

const pollInterval = 10 * time.Millisecond

var errExited = errors.New("exited")

// home is a temporary directory, with the account that owns it and runs programs in it.
type home struct {
	dir   string
	owner account
}

func newHome() (*home, error) {
	owner, err := serverAccount()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tablerelay-pg-")
	if err != nil {
		return nil, err
	}
	h := &home{dir: dir, owner: owner}
	if err := owner.give(dir); err != nil {
		return nil, errors.Join(err, h.remove())
	}
	return h, nil
}

func (h *home) remove() error { return os.RemoveAll(h.dir) }

func (h *home) logPath() string { return filepath.Join(h.dir, "log") }

func (h *home) log() string {
	text, _ := os.ReadFile(h.logPath())
	return string(text)
}

// run runs a program to its end.
func (h *home) run(ctx context.Context, program string, args ...string) error {
	p, err := h.start(exec.CommandContext(ctx, program, args...), syscall.SIGTERM)
	if err != nil {
		return err
	}
	<-p.done
	if p.err != nil {
		return fmt.Errorf("%s: %w\n%s", program, errors.Join(p.err, ctx.Err()), h.log())
	}
	return nil
}

// start starts a program, which is sent the signal last if this process dies first.
func (h *home) start(cmd *exec.Cmd, last syscall.Signal) (*process, error) {
	log, err := os.OpenFile(h.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = h.dir, log, log
	// PGPORT, PGOPTIONS and their like are meant for the user's own server.
	cmd.Env = []string{"LC_ALL=C", "TZ=UTC"}
	for _, name := range []string{"PATH", "LD_LIBRARY_PATH", "SYSTEMROOT"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.SysProcAttr = h.owner.attributes()
	dieWithParent(cmd.SysProcAttr, last)

	p := &process{home: h, cmd: cmd, last: last, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent whose death Linux signals is the thread, so keep it for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
		}
	}()
	return p, <-started
}

type process struct {
	home *home
	cmd  *exec.Cmd
	last syscall.Signal
	done chan struct{}
	err  error // set before done is closed
}

func (p *process) pid() int { return p.cmd.Process.Pid }

// await waits until the process is ready. If it fails, the process is gone.
func (p *process) await(ctx context.Context, ready func() bool) error {
	for !ready() {
		select {
		case <-p.done:
			return fmt.Errorf("%s %w (%s):\n%s", p.cmd.Path, errExited, p.cmd.ProcessState, p.home.log())
		case <-ctx.Done():
			p.end(p.last)
			return fmt.Errorf("wait for %s: %w", p.cmd.Path, ctx.Err())
		case <-time.After(pollInterval):
		}
	}
	return nil
}

// end signals the process, if it still runs, and waits for it.
func (p *process) end(signal syscall.Signal) {
	if p.cmd.Process.Signal(signal) != nil {
		_ = p.cmd.Process.Kill() // Windows knows no other signal
	}
	<-p.done
}
