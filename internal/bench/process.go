package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/internal/pgcluster"
)

// A process is a running program. It ends with its trial at the latest.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
	done           chan struct{}
	err            error
	// peakMB is valid once done is closed.
	peakMB float64
}

func (t *trial) spawn(env []string, program string, args ...string) *process {
	p := &process{cmd: exec.CommandContext(t.ctx, program, args...), done: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), env...)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	p.cmd.WaitDelay = time.Second
	check(p.cmd.Start())

	exited := make(chan error)
	go func() { exited <- p.cmd.Wait() }()
	go func() {
		defer close(p.done)
		// The peak that wait4 reports would include this program's own, which a child inherits.
		for {
			select {
			case p.err = <-exited:
				return
			case <-time.After(10 * time.Millisecond):
				status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
				if _, peak, found := strings.Cut(string(status), "VmHWM:"); found {
					kilobytes, _ := strconv.ParseFloat(strings.Fields(peak)[0], 64)
					p.peakMB = kilobytes / 1024
				}
			}
		}
	}()
	t.cleanup(func() { <-p.done })
	return p
}

// wait requires the program to succeed, and returns its output.
func (p *process) wait() string {
	<-p.done
	const shown = 2000
	said := p.stdout.String() + p.stderr.String()
	require(p.err == nil, "%s: %v\n%s", filepath.Base(p.cmd.Path), p.err, said[max(0, len(said)-shown):])
	return p.stdout.String()
}

func (p *process) running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// requireRunning ends the trial if the program has ended.
func (p *process) requireRunning() {
	if !p.running() {
		require(false, "%s ended too soon: %s", filepath.Base(p.cmd.Path), p.wait())
	}
}

// end sends a signal and waits for the program to go.
func (p *process) end(signal os.Signal) {
	p.requireRunning()
	check(p.cmd.Process.Signal(signal))
	<-p.done
}

func (t *trial) recordMemory(p *process) {
	if p.peakMB > 0 {
		t.record(memory, p.peakMB)
	}
}

// need ends the trial as missing unless a program is installed.
func (t *trial) need(program string) { must(pgcluster.Program(program)) }

// shell runs a script, in which $SOURCE and $TARGET are URLs or file names and $WORK is an empty folder.
func (t *trial) shell(source, target *database, script string) string {
	// The server's own folder comes first, since Debian's PATH has slow wrappers.
	env := []string{
		"PATH=" + filepath.Dir(must(pgcluster.Program("psql"))) + ":" + os.Getenv("PATH"),
		"WORK=" + must(os.MkdirTemp(t.dir, "work")),
	}
	for name, db := range map[string]*database{"SOURCE": source, "TARGET": target} {
		if db != nil {
			env = append(env, name+"="+strings.TrimPrefix(db.URL, "sqlite:"))
		}
	}
	const prelude = `set -eo pipefail; cd "$WORK"; psql() { command psql -Xq -v ON_ERROR_STOP=1 "$@"; }; `
	return t.spawn(env, "bash", "-c", prelude+script).wait()
}

func (t *trial) startCommand(profile string, source, target *database, args []string) *process {
	args = slices.Concat(args, []string{"--source", source.URL, "--target", target.URL})
	if t.command == "" {
		return t.startJob(job{Name: "command", Args: args, Profile: profile})
	}
	return t.spawn(nil, t.command, args...)
}

// tablerelay starts the command.
func (t *trial) tablerelay(source, target *database, args ...string) *process {
	return t.startCommand("", source, target, args)
}

// measured starts the command for a run that counts, under the profiler if that was asked for.
func (t *trial) measured(source, target *database, args ...string) *process {
	return t.startCommand(t.profile, source, target, args)
}

// timeCommand records the time and memory of the command, from its start to its exit, and returns its output.
func (t *trial) timeCommand(source, target *database, args ...string) (output string) {
	var p *process
	t.time(func() {
		p = t.measured(source, target, args...)
		output = p.wait()
	})
	t.recordMemory(p)
	return output
}

// processorTime is what some processes and their children, living and dead, have used so far.
func processorTime(pids ...int) time.Duration {
	// Fields of /proc/PID/stat, counted from the one after the name.
	const parent, firstTime, lastTime, tick = 1, 11, 14, 10 * time.Millisecond
	files := must(filepath.Glob("/proc/[0-9]*/stat"))
	require(files != nil, "processor time is measured only on Linux")
	var total time.Duration
	for _, file := range files {
		stat, err := os.ReadFile(file)
		if err != nil {
			continue // it has just ended
		}
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		pid := must(strconv.Atoi(filepath.Base(filepath.Dir(file))))
		if slices.Contains(pids, pid) || slices.Contains(pids, must(strconv.Atoi(fields[parent]))) {
			for _, ticks := range fields[firstTime : lastTime+1] {
				total += time.Duration(must(strconv.Atoi(ticks))) * tick
			}
		}
	}
	return total
}
