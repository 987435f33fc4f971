// Bench times tablerelay and its peers in turn on two servers of its own, checks every result, and prints a table.
//
//	go run ./internal/bench                         the main table
//	go run ./internal/bench -list                   the names of rows and groups
//	go run ./internal/bench -only wide -scale 0.01  a quick try of other features and shapes
//	go run ./internal/bench -only load -peers 'binary*' -scale 10
//
// Run it inside the module, on a quiet machine. Memory and processor time are measured only on Linux. The exit
// status is 1 if a run failed or gave a wrong result; a goal that is missed shows only in the table.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	only     string
	runs     int
	scale    float64
	peers    string
	steady   time.Duration
	profiles string
}

func main() {
	serveJob()

	var o options
	flag.StringVar(&o.only, "only", "main", "rows, groups or globs, with commas between")
	flag.IntVar(&o.runs, "runs", 3, "runs of each contender")
	flag.Float64Var(&o.scale, "scale", 1, "fraction or multiple of the row counts")
	flag.StringVar(&o.peers, "peers", "*", "`glob` of the peers that take part")
	flag.DurationVar(&o.steady, "steady", 10*time.Minute, "length of the row queue-steady")
	flag.StringVar(&o.profiles, "cpuprofile", "", "`folder` that gets ROW.pprof, a profile of our last timed process")
	list := flag.Bool("list", false, "list the rows")
	flag.Parse()

	if *list {
		for _, g := range groups() {
			fmt.Println(g.name)
			for _, r := range g.rows {
				fmt.Printf("  %-24s %s\n", r.name, r.work)
			}
		}
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out, log io.Writer) error {
	if o.runs < 1 || o.scale <= 0 {
		return errors.New("-runs and -scale must be above zero")
	}
	rows, err := choose(o.only)
	if err != nil {
		return err
	}
	b := &bench{options: o, log: log}
	return b.try(ctx, "", func(t *trial) {
		b.start(t)
		printHead(out, t)
		var failed []string
		for _, r := range rows {
			r.peers = slices.DeleteFunc(r.peers, func(p peer) bool { return !matches(o.peers, p.name) })
			outcome := b.play(ctx, r)
			check(ctx.Err())
			printRow(out, r, outcome)
			if outcome.failed() {
				failed = append(failed, r.name)
			}
		}
		require(failed == nil, "runs failed in %s", strings.Join(failed, ", "))
	})
}

func matches(glob, name string) bool {
	matched, _ := path.Match(glob, name) // a malformed one matches nothing
	return matched
}

func choose(only string) ([]row, error) {
	var chosen []row
	for pattern := range strings.SplitSeq(only, ",") {
		before := len(chosen)
		for _, g := range groups() {
			chosen = append(chosen, slices.DeleteFunc(g.rows, func(r row) bool {
				return !matches(pattern, r.name) && pattern != g.name
			})...)
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("no row or group is called %q; see -list", pattern)
		}
	}
	return chosen, nil
}
