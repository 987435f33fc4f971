package enginetest_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
)

// flawedSink breaks the contract in the way that makes the named test of the suite fail.
type flawedSink struct {
	enginetest.Recorder
	flaw string
}

const (
	ignoresShare = "Truncate_keeps_to_the_Share"
	ignoresKey   = "Upsert_replaces_by_key_and_may_be_repeated"
	foldsPrefix  = "a_prefix_is_plain_text"
)

func (s *flawedSink) Truncate(ctx context.Context, t *engine.Table) error {
	if s.flaw == ignoresShare {
		t = &engine.Table{Name: t.Name}
	}
	return s.Recorder.Truncate(ctx, t)
}

func (s *flawedSink) Upsert(ctx context.Context, t *engine.Table, rows *engine.Rows) error {
	if s.flaw == ignoresKey {
		t = &engine.Table{Name: t.Name, Columns: t.Columns}
	}
	return s.Recorder.Upsert(ctx, t, rows)
}

func (s *flawedSink) Checkpoints(ctx context.Context, prefix string) ([]engine.Checkpoint, error) {
	if s.flaw == foldsPrefix {
		prefix = strings.ToLower(prefix)
	}
	return s.Recorder.Checkpoints(ctx, prefix)
}

// A suite that fails would fail this test too, so it runs in a process of its own.
func TestSuiteCatchesFlawedSinks(t *testing.T) {
	const variable = "ENGINETEST_FLAW"
	if flaw := os.Getenv(variable); flaw != "" {
		enginetest.TestSink(t, enginetest.SinkHarness{
			New: func(*testing.T) engine.Sink { return &flawedSink{flaw: flaw} },
			Rows: func(_ *testing.T, sink engine.Sink, table *engine.Table) [][]any {
				return sink.(*flawedSink).Rows(table.Name.String())
			},
		})
		return
	}
	for _, flaw := range []string{ignoresShare, ignoresKey, foldsPrefix} {
		suite := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		suite.Env = append(os.Environ(), variable+"="+flaw)
		out, err := suite.CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), "--- FAIL: "+t.Name()+"/Sink/"+flaw)
	}
}
