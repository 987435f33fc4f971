package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/mattn/go-isatty"
)

// console is all output. It is safe for concurrent use, and keeps lines from tearing the bars.
type console struct {
	stdout, stderr io.Writer
	terminal       bool
	secrets        *strings.Replacer

	mu     sync.Mutex
	bars   *bars // nil while none are shown
	err    error // the first failure to write a result
	closed bool
}

func newConsole(stdout, stderr io.Writer, args []string) *console {
	file, ok := stderr.(*os.File)
	terminal := ok && isatty.IsTerminal(file.Fd()) && os.Getenv("TERM") != "dumb"
	return &console{stdout: stdout, stderr: stderr, terminal: terminal, secrets: secretsIn(args)}
}

var credentials = regexp.MustCompile(`(?is)://.*:.*@|^[^\s:=]+:[^/\\].*@|password\s*=`)

// secretsIn hides the arguments that hold a password. No address is ever printed as it was given, but one that
// strays to the place of a table, a file or a command would be.
func secretsIn(args []string) *strings.Replacer {
	const hidden = "(an address)"
	var pairs []string
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			_, arg, _ = strings.Cut(arg, "=")
		}
		if !credentials.MatchString(arg) {
			continue
		}
		pairs = append(pairs, strconv.Quote(arg), hidden, arg, hidden)
		// --where and its like cut their value at the first =.
		if head, _, _ := strings.Cut(arg, "="); credentials.MatchString(head) {
			pairs = append(pairs, head, hidden)
		}
	}
	return strings.NewReplacer(pairs...)
}

// clean makes text safe to show: names and errors come from databases, and could hold a terminal's escapes.
func (c *console) clean(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, c.secrets.Replace(text))
}

// say writes a line of progress or log to stderr.
func (c *console) say(format string, args ...any) {
	line := c.clean(fmt.Sprintf(format, args...)) + "\n"
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
	case c.bars != nil:
		c.bars.writeAbove(line)
	default:
		_, _ = io.WriteString(c.stderr, line) // there is nowhere to report it
	}
}

// acknowledgeInterrupt answers the first Ctrl-C.
func (c *console) acknowledgeInterrupt() {
	c.mu.Lock()
	if c.terminal && !c.closed {
		_, _ = io.WriteString(c.stderr, "\r") // the echo of ^C has moved the cursor, and would shift the next frame
	}
	c.mu.Unlock()
	c.say("stopping; a second Ctrl-C ends it at once")
}

// print writes a line of the result to stdout.
func (c *console) print(format string, args ...any) {
	c.write(c.clean(fmt.Sprintf(format, args...)) + "\n")
}

// printJSON writes the result as JSON.
func (c *console) printJSON(result any) error {
	text, err := json.MarshalIndent(result, "", "  ")
	if err == nil {
		c.write(string(text) + "\n")
	}
	return err
}

func (c *console) write(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// stdout may be the same terminal. Bars come back with the next progress.
	c.dropBars()
	if _, err := io.WriteString(c.stdout, text); c.err == nil {
		c.err = err
	}
}

func (c *console) outputError() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// showBar adds, moves or removes the bar of a table.
func (c *console) showBar(id any, view barView) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bars == nil && !view.over && !c.closed {
		c.bars = newBars(c.stderr)
	}
	if c.bars != nil {
		view.name = c.clean(view.name)
		c.bars.show(id, view)
	}
}

func (c *console) endBars() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropBars()
}

func (c *console) dropBars() {
	if c.bars != nil {
		c.bars.end()
		c.bars = nil
	}
}

func (c *console) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropBars()
	c.closed = true
}
