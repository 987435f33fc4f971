//go:build linux

package torture

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/pgtest"
)

var (
	duration  = flag.Duration("duration", time.Minute, "start episodes for this long")
	firstSeed = flag.Uint64("seed", 0, "the first episode's seed; each later one has the next number (default: random)")
	replay    = flag.Bool("replay", false, "give every episode the same seed")
	keepGoing = flag.Bool("keep-going", false, "go on after an episode fails")
	hangAfter = flag.Duration("hang", 2*time.Minute, "how long any step may take")
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestTorture(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a minute")
	}
	seed := *firstSeed
	if seed == 0 {
		seed = 1 + rand.Uint64N(1e9)
	}
	t.Logf("seed %d", seed)
	w := &world{source: startServer(t, "source"), target: startServer(t, "target"), command: buildCommand(t)}

	began := time.Now()
	defer func() { t.Logf("in %s:\n%s", time.Since(began).Round(time.Second), &w.tally) }()
	for first := true; first || time.Since(began) < *duration; first = false {
		passed := t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { runEpisode(t, w, seed) })
		if !passed && !*keepGoing {
			return
		}
		if !*replay {
			seed++
		}
	}
}

// world is what all episodes share.
type world struct {
	source, target *server
	command        string
	tally          tally
}

func buildCommand(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "tablerelay")
	output, err := exec.Command("go", "build", "-o", path, "../../cmd/tablerelay").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
}

// tally counts what has happened, by group and kind.
type tally struct {
	mu     sync.Mutex
	counts map[string]map[string]int
}

func (t *tally) add(group, kind string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]map[string]int{}
	}
	if t.counts[group] == nil {
		t.counts[group] = map[string]int{}
	}
	t.counts[group][kind]++
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var report strings.Builder
	for _, group := range slices.Sorted(maps.Keys(t.counts)) {
		total, lines := 0, ""
		for _, kind := range slices.Sorted(maps.Keys(t.counts[group])) {
			total += t.counts[group][kind]
			lines += fmt.Sprintf("  %8d %s\n", t.counts[group][kind], kind)
		}
		fmt.Fprintf(&report, "%d %s\n%s", total, group, lines)
	}
	return report.String()
}

// dice is one stream of an episode's random numbers. Each goroutine has its own, so that timing changes no draw.
type dice struct{ *rand.Rand }

func (d dice) fork() dice               { return dice{rand.New(rand.NewPCG(d.Uint64(), d.Uint64()))} }
func (d dice) chance(percent int) bool  { return d.IntN(100) < percent }
func (d dice) between(from, to int) int { return from + d.IntN(to-from+1) }

func (d dice) millis(from, to int) time.Duration {
	return time.Duration(d.between(from*1000, to*1000)) * time.Microsecond
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
