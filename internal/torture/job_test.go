//go:build linux

package torture

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// job is a run of tablerelay: the real command, or the library in this process.
type job struct {
	name string
	// kill ends it at once. dump, for a process, does too, after printing its goroutines.
	kill, dump func()
	done       chan struct{}
	// err is its last message if it failed. It is set before done is closed.
	err    error
	output output
	// disturbed says that a fault has come between it and a database.
	disturbed atomic.Bool
}

// output keeps what a job says, and copies it to the episode's log.
type output struct {
	log  func(string)
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.log(strings.TrimRight(string(p), "\n"))
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (j *job) ended() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

func (e *episode) newJob(name string, start func(j *job, output io.Writer) (wait func() error)) *job {
	j := &job{name: fmt.Sprintf("%s #%d", name, len(e.jobs)), done: make(chan struct{}), dump: func() {}}
	j.output.log = func(text string) { e.note("%s: %s", j.name, text) }
	e.note("%s starts", j.name)
	wait := start(j, &j.output)
	e.jobs = append(e.jobs, j)
	go func() {
		defer close(j.done)
		j.err = wait()
		e.note("%s ended: %.300v", j.name, j.err)
	}()
	return j
}

// spawn starts the real command.
func (e *episode) spawn(args ...string) *job {
	return e.newJob(strings.Join(args, " "), func(j *job, output io.Writer) func() error {
		cmd := exec.Command(e.world.command, append([]string{"--config", e.configPath}, args...)...)
		cmd.Stdout, cmd.Stderr = output, output
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		require.NoError(e.t, cmd.Start())
		// A signal fails only if the process has ended.
		j.kill = func() { _ = cmd.Process.Kill() }
		j.dump = func() { _ = cmd.Process.Signal(syscall.SIGQUIT) }
		return func() error {
			err := cmd.Wait()
			if _, message, said := strings.Cut(j.output.String(), "tablerelay "+args[0]+": "); said && err != nil {
				return errors.New(strings.TrimSpace(message))
			}
			return err
		}
	})
}

// finish waits for a job's end, and returns its error.
func (e *episode) finish(j *job) error {
	e.t.Helper()
	e.await(j.name+" to end", j.ended)
	return j.err
}

// await waits for a condition. Too long a wait is a hang.
func (e *episode) await(what string, condition func() bool) {
	e.t.Helper()
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		if err := context.Cause(e.ctx); err != nil {
			e.t.Fatal(err)
		}
		if condition() {
			return
		}
		if time.Since(began) > *hangAfter {
			e.t.Fatalf("hang: waited %s for %s", *hangAfter, what)
		}
	}
}
