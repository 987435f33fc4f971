package cli_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/cli"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// longEnough bounds a wait that fails only if something hangs.
const longEnough = 2 * time.Minute

// result is how a command ended.
type result struct {
	status         int
	stdout, stderr string
}

// run runs a command to its end.
func run(t *testing.T, args ...string) result {
	t.Helper()
	return start(t, args...).wait(t)
}

// succeed runs a command that must exit with 0, and returns its stdout.
func succeed(t *testing.T, args ...string) string {
	t.Helper()
	r := run(t, args...)
	require.Equal(t, 0, r.status, "%v\n%s%s", args, r.stdout, r.stderr)
	return r.stdout
}

// refuse runs a command that must exit with 2, and returns its stderr.
func refuse(t *testing.T, args ...string) string {
	t.Helper()
	r := run(t, args...)
	require.Equal(t, 2, r.status, "%v\n%s%s", args, r.stdout, r.stderr)
	return r.stderr
}

// running is a command in the background. The test's end interrupts it.
type running struct {
	stdout, stderr output
	interrupt      context.CancelFunc
	done           chan struct{}
	status         int
}

func start(t *testing.T, args ...string) *running {
	ctx, cancel := context.WithCancel(t.Context())
	r := &running{interrupt: cancel, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.status = cli.Execute(ctx, args, &r.stdout, &r.stderr)
	}()
	t.Cleanup(func() { <-r.done })
	return r
}

func (r *running) wait(t *testing.T) result {
	t.Helper()
	select {
	case <-r.done:
	case <-time.After(longEnough):
		require.FailNow(t, "the command did not end", r.stderr.String())
	}
	return result{r.status, r.stdout.String(), r.stderr.String()}
}

// await returns once the command has written the text.
func (r *running) await(t *testing.T, text string) {
	t.Helper()
	for deadline := time.After(longEnough); ; {
		ended := false
		select {
		case <-r.done:
			ended = true
		case <-deadline:
			ended = true
		case <-time.After(5 * time.Millisecond):
		}
		all := r.stdout.String() + r.stderr.String()
		if strings.Contains(all, text) {
			return
		}
		require.False(t, ended, "the command never said %q:\n%s", text, all)
	}
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func writeConfig(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tablerelay.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
