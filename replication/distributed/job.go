package distributed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/riverqueue/river/rivertype"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
	"github.com/tablerelay/tablerelay/replication"
)

// chunkArgs are a job's arguments. Every release must be able to read them, if only to refuse the job.
type chunkArgs struct {
	Format int    `json:"format"`
	Record string `json:"record"`
	// Plan tells the chunks of one attempt at a table from those of another.
	Plan   string `json:"plan"`
	Number int    `json:"number"`
	// Chunk is a replication.Chunk as JSON text, since jsonb would respell the numbers in its range.
	Chunk string `json:"chunk"`
}

func (chunkArgs) Kind() string { return "tablerelay_chunk" }

func argsOf(chunk replication.Chunk) (chunkArgs, error) {
	text, err := json.Marshal(chunk)
	return chunkArgs{Format: chunk.Format, Record: chunk.Record, Plan: planOf(chunk), Number: chunk.Number, Chunk: string(text)}, err
}

func planOf(chunk replication.Chunk) string { return chunk.Load + " " + chunk.Snapshot }

// River's priorities: a chunk that is tried again goes ahead of all others.
const (
	againPriority = 1
	firstPriority = 2
)

// turn is a table's place in the queue. River has only four priorities, and within one it takes jobs in order of their
// time, so the place is written as a time long past: an hour for each step of priority, and bigger tables earlier.
func turn(chunks []replication.Chunk) time.Time {
	const farthest = 100_000 // hours, or 11 years
	var bytes int64
	for _, chunk := range chunks {
		bytes += chunk.Bytes
	}
	priority := time.Duration(min(max(chunks[0].Priority, -farthest), farthest)) * time.Hour
	size := min(time.Duration(bytes>>16)*time.Microsecond, time.Hour/2)
	return time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC).Add(priority - size)
}

// makeAvailable spares a job whose time has passed the wait for River's scheduler.
func makeAvailable(_ context.Context, job *rivertype.JobInsertParams) error {
	job.State = rivertype.JobStateAvailable
	return nil
}

// verdict is what a worker makes of a chunk that it could not load.
type verdict string

const (
	refused  verdict = "refused"  // not for this worker
	deferred verdict = "deferred" // a passing fault that has not passed yet
	failed   verdict = "failed"   // the table's own error
)

// trouble is a worker's error as it travels to the coordinator, in the job's output.
type trouble struct {
	Verdict verdict `json:"verdict"`
	Worker  string  `json:"worker"`
	Text    string  `json:"text"`
	// Causes names the sentinels in the error.
	Causes []string `json:"causes,omitempty"`
	// Run is when the job was taken. The output outlasts the run that wrote it.
	Run time.Time `json:"run"`
}

// sentinels are the errors by which a load decides how to recover, or a caller what to do.
func sentinels() map[string]error {
	return map[string]error{
		"stale-chunk": replication.ErrStaleChunk, "snapshot-lost": engine.ErrSnapshotLost, "rewritten": engine.ErrRewritten,
		"misfit": engine.ErrMisfit, "not-found": engine.ErrNotFound, "restored": queue.ErrRestored, "gone": queue.ErrGone,
		"no-buffer": queue.ErrNoBuffer, "unknown-consumer": queue.ErrUnknownConsumer,
	}
}

var errOtherFormat = errors.New("run the same release of tablerelay everywhere")

func troubleOf(err error, worker string, run time.Time) *trouble {
	t := &trouble{Verdict: failed, Worker: worker, Run: run, Text: strings.ReplaceAll(err.Error(), "\x00", `\0`)}
	switch {
	case errors.Is(err, replication.ErrRulesChanged):
		// That error's own advice, to reload, is for a coordinator.
		t.Verdict = refused
		t.Text = strings.Replace(t.Text, replication.ErrRulesChanged.Error(), "give it the coordinator's settings", 1)
	case errors.Is(err, errOtherFormat), errors.Is(err, engine.ErrNewerFormat):
		t.Verdict = refused
	case engine.IsPassing(err):
		t.Verdict = deferred
	}
	for name, sentinel := range sentinels() {
		if errors.Is(err, sentinel) {
			t.Causes = append(t.Causes, name)
		}
	}
	return t
}

// troubleIn returns what the job's latest run has reported, or nil.
func troubleIn(job *rivertype.JobRow) *trouble {
	var t trouble
	if json.Unmarshal(job.Output(), &t) != nil || job.AttemptedAt == nil || !t.Run.Equal(*job.AttemptedAt) {
		return nil
	}
	return &t
}

func (t *trouble) Error() string { return fmt.Sprintf("worker %s: %s", t.Worker, t.Text) }

func (t *trouble) Is(target error) bool {
	return slices.ContainsFunc(t.Causes, func(name string) bool { return errors.Is(sentinels()[name], target) })
}
