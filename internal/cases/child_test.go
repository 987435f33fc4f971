package cases

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

// childVariable turns the test binary into a process that runs one job, to be killed or measured.
const childVariable = "TABLERELAY_CASES_CHILD"

var readingTypes = map[string]accessplan.ReadingType{
	"range-scan": accessplan.RangeScan(), "index": accessplan.Index(), "cluster-pointer": accessplan.ClusterPointer{},
}

// childJob is a run in a process of its own, with one worker. It prints the bytes that its heap grew to.
type childJob struct {
	Source, Target string
	Captures       bool
	ChunkRows      int64
	// HangAt, if set, makes it print a line and hang before it reads that chunk.
	HangAt int64
}

func (j childJob) command(t *testing.T) *exec.Cmd {
	job, err := json.Marshal(j)
	require.NoError(t, err)
	cmd := exec.CommandContext(bounded(t), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+string(job)), t.Output()
	return cmd
}

func runChild(job string) int {
	var j childJob
	err := json.Unmarshal([]byte(job), &j)
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute) // in case its parent dies
		defer cancel()
		err = j.run(ctx)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	fmt.Print(memory.HeapSys)
	return 0
}

func (j childJob) run(ctx context.Context) error {
	var engines [2]dbtest.Engine
	for i, url := range []string{j.Source, j.Target} {
		db, err := dbtest.Connect(url)
		if err != nil {
			return err
		}
		if db.Dialect == engine.SQLite {
			engines[i] = sqlite.New(db.SQL)
		} else if engines[i], err = postgres.Open(ctx, url); err != nil {
			return err
		}
	}
	var reads atomic.Int64
	hang := func(ctx context.Context) error {
		if reads.Add(1) == j.HangAt {
			fmt.Println("hanging")
			<-ctx.Done()
		}
		return nil
	}
	r, err := replication.New(engines[0], engines[1], replication.Config{
		ChunkRows: j.ChunkRows, Limits: replication.Limits{Workers: 1, Throttle: hang},
	})
	if err != nil {
		return err
	}
	if j.Captures {
		return r.Once(ctx)
	}
	return r.Load(ctx)
}
