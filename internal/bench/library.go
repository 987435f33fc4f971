package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/cli"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

// jobVariable makes this program do a job in place of the benchmark.
const jobVariable = "TABLERELAY_BENCH_JOB"

// A job is a call of the library. It runs in a process of its own, so that its memory and its profile are its own.
type job struct {
	Name           string
	Source, Target string
	Args           []string
	Count, PerCall int
	Duration       time.Duration
	Backup         bool
	Profile        string
}

// run returns the exit status. Every job but the command prints the seconds that it took.
func (j job) run(ctx context.Context) int {
	start := time.Now()
	switch j.Name {
	case "command":
		return cli.Execute(ctx, j.Args, os.Stdout, os.Stderr)
	case "load":
		j.load(ctx, replication.Rules{})
	case "sql-rule":
		j.load(ctx, replication.Rules{Columns: []replication.ColumnRule{{Name: "status", SQL: "upper(status)"}}})
	case "go-rule":
		j.load(ctx, replication.Rules{Convert: func(row *replication.Row) error {
			row.Set("status", engine.TextValue(bytes.ToUpper(row.Get("status").Bytes())))
			return nil
		}})
	case "floor-load":
		j.floorLoad(ctx)
	case "enqueue":
		j.enqueue(ctx)
	case "drain":
		j.drain(ctx)
	case "steady":
		j.steady(ctx)
	case "compress":
		j.compress(ctx)
	default:
		require(false, "no job is called %q", j.Name)
	}
	fmt.Print(time.Since(start).Seconds())
	return 0
}

func (j job) load(ctx context.Context, rules replication.Rules) {
	config := replication.Config{PerTable: replication.PerTable{"orders": {Rules: rules}}}
	check(must(replication.New(open(ctx, j.Source), open(ctx, j.Target), config)).Load(ctx))
}

// open gives an engine that lasts as long as the job's process.
func open(ctx context.Context, url string) dbtest.Engine {
	if path, ok := strings.CutPrefix(url, "sqlite:"); ok {
		return must(sqlite.Create(path))
	}
	return must(postgres.Open(ctx, url))
}

// serveJob does this process's job, if it has one, and exits.
func serveJob() {
	text, given := os.LookupEnv(jobVariable)
	if !given {
		return
	}
	status := 2
	err := catch(func() {
		var j job
		check(json.Unmarshal([]byte(text), &j))
		if j.Profile != "" {
			check(os.MkdirAll(filepath.Dir(j.Profile), 0o755))
			check(pprof.StartCPUProfile(must(os.Create(j.Profile))))
			defer pprof.StopCPUProfile()
		}
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		defer stop()
		status = j.run(ctx)
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

func (t *trial) startJob(j job) *process {
	return t.spawn([]string{jobVariable + "=" + string(must(json.Marshal(j)))}, must(os.Executable()))
}

// timeJob records the time and memory of a job.
func (t *trial) timeJob(j job) {
	t.settle()
	j.Profile = t.profile
	p := t.startJob(j)
	t.record(elapsed, must(strconv.ParseFloat(p.wait(), 64)))
	t.recordMemory(p)
}
