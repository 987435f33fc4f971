package enginetest

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// SinkHarness tells TestSink how to reach a kind of sink.
type SinkHarness struct {
	// New makes an empty sink. It is called once for each test.
	New func(t *testing.T) engine.Sink

	// Rows returns the committed rows of a table in any order, with the columns of table.Written(), and values as
	// engine.Value.Any gives them. It may be nil if the sink is an engine.DB.
	Rows func(t *testing.T, sink engine.Sink, table *engine.Table) [][]any

	// Create, if not nil, makes a table before its first use, in a sink that is no engine.Designer.
	Create func(t *testing.T, sink engine.Sink, table *engine.Table)
}

// TestSink checks a sink against the contract of engine.Sink, and against those of Transactor, Merger, Designer and
// Builder if it has them. Its tables are in SQLite's dialect, and hold integers, floats, text and blobs.
func TestSink(t *testing.T, harness SinkHarness) {
	open := func(t *testing.T) *sinkFixture {
		return &sinkFixture{T: t, ctx: t.Context(), harness: harness, sink: harness.New(t)}
	}
	part := func(name string, checks []check[*sinkFixture]) {
		t.Run(name, func(t *testing.T) { runChecks(t, open, checks) })
	}
	part("Sink", sinkChecks())

	probe := open(t)
	if _, ok := probe.sink.(engine.Transactor); !ok {
		return
	}
	tx := probe.begin(engine.Write)
	tx.Rollback()
	part("Transactor", transactorChecks())
	if _, ok := tx.(engine.Merger); ok {
		part("Merger", mergerChecks())
	}
	if _, ok := probe.sink.(engine.Designer); ok {
		require.Implements(t, (*engine.Builder)(nil), tx, "the transactions of a Designer are Builders")
		part("Designer", designerChecks())
		part("Builder", builderChecks())
	}
}

type sinkFixture struct {
	*testing.T
	ctx     context.Context
	harness SinkHarness
	sink    engine.Sink
}

func intColumn(name string) engine.Column {
	return engine.Column{Name: name, Type: "BIGINT", Kind: engine.KindInteger}
}

func textColumn(name string) engine.Column {
	return engine.Column{Name: name, Type: "TEXT", Kind: engine.KindText}
}

func index(name string, unique bool, columns ...string) engine.Index {
	made := engine.Index{Name: name, Unique: unique}
	for _, column := range columns {
		made.Parts = append(made.Parts, engine.IndexPart{Column: column})
	}
	return made
}

// describe gives a table as a source would.
func (f *sinkFixture) describe(name string, key engine.Key, columns ...engine.Column) *engine.Table {
	t := &engine.Table{Name: defaultName(f.sink, name), Dialect: engine.SQLite, Columns: columns, Key: key}
	for _, column := range key {
		t.Column(column).NotNull = true
	}
	if len(key) > 0 {
		primary := index(name+"_pkey", true, key...)
		primary.Primary, primary.Constraint = true, true
		t.Indexes = []engine.Index{primary}
	}
	return t
}

// people has the columns id, its key, and name.
func (f *sinkFixture) people(name string) *engine.Table {
	return f.describe(name, engine.Key{"id"}, intColumn("id"), textColumn("name"))
}

// shared has the key (origin, id), and holds one row for the origins a and b each. Its Share is a.
func (f *sinkFixture) shared() *engine.Table {
	t := f.create(f.describe("shared", engine.Key{"origin", "id"}, intColumn("id"), textColumn("origin")),
		row{1, "a"}, row{1, "b"})
	t.Share = &engine.Share{Column: "origin", Value: "a"}
	return t
}

// create makes the table with its indexes and rows, and returns it as the sink knows it.
func (f *sinkFixture) create(t *engine.Table, rows ...row) *engine.Table {
	f.Helper()
	if _, ok := f.sink.(engine.Designer); ok {
		t = f.createBare(t)
		for _, index := range t.Indexes {
			f.build(func(b engine.Builder) ([]string, error) { return b.CreateIndex(f.ctx, t, index) })
		}
	} else if f.harness.Create != nil {
		f.harness.Create(f.T, f.sink, t)
	}
	if len(rows) > 0 {
		f.upsert(f.sink, t, rows...)
	}
	return t
}

func (f *sinkFixture) upsert(sink engine.Sink, t *engine.Table, rows ...row) {
	f.Helper()
	b := batch(f.T, rows...)
	require.NoError(f, sink.Upsert(f.ctx, t, b))
	scribble(b)
}

func (f *sinkFixture) requireRows(t *engine.Table, want ...row) {
	f.Helper()
	if f.harness.Rows != nil {
		requireRows(f.T, f.harness.Rows(f.T, f.sink, t), want...)
		return
	}
	db, ok := f.sink.(engine.DB)
	require.True(f, ok, "SinkHarness.Rows is needed for a sink that is no engine.DB")
	columns := sqltext.Join(t.Written(), ", ", func(c engine.Column) string { return "t." + engine.Quote(c.Name) })
	requireRows(f.T, queryAlone(f.T, db, "SELECT "+columns+" FROM "+t.Name.SQL()+" t"), want...)
}

func (f *sinkFixture) requireCheckpoints(sink engine.Sink, prefix string, want ...engine.Checkpoint) {
	f.Helper()
	got, err := sink.Checkpoints(f.ctx, prefix)
	require.NoError(f, err)
	require.ElementsMatch(f, want, got, "prefix %q", prefix)
}

// concurrently runs work in several goroutines, and repeats it after a passing fault.
func (f *sinkFixture) concurrently(n int, work func(i int) error) {
	f.Helper()
	var group errgroup.Group
	for i := range n {
		group.Go(func() error { return retry.Do(f.ctx, patience, func() error { return work(i) }) })
	}
	require.NoError(f, group.Wait())
}

func checkpoint(key, value string) engine.Checkpoint {
	return engine.Checkpoint{Key: key, Value: value}
}

func sinkChecks() []check[*sinkFixture] {
	return []check[*sinkFixture]{
		{"Upsert replaces by key and may be repeated", func(f *sinkFixture) {
			t := f.create(f.people(`odd "name"; $1 %s {x}`), row{1, "ann"}, row{2, "bob"})
			for range 2 {
				f.upsert(f.sink, t, row{2, nil}, row{3, "cy"})
				f.requireRows(t, row{1, "ann"}, row{2, nil}, row{3, "cy"})
			}
		}},
		{"Upsert keeps values exactly", func(f *sinkFixture) {
			rows := []row{
				{int64(math.MinInt64), "", []byte{}, math.SmallestNonzeroFloat64},
				{int64(math.MaxInt64), nil, nil, nil},
				{1, "\\N\t\\.\r\n'\"🙂", []byte{0, 255, '\\'}, math.Inf(-1)},
				{2, "007", []byte("text"), 0.30000000000000004},
				{3, strings.Repeat("long ", 20_000), []byte{0}, 2.0},
			}
			f.requireRows(f.create(f.describe("samples", engine.Key{"id"}, intColumn("id"), textColumn("select"),
				engine.Column{Name: "Raw Data", Type: "BLOB", Kind: engine.KindBytes},
				engine.Column{Name: "score", Type: "REAL", Kind: engine.KindFloat}), rows...), rows...)
		}},
		{"Upsert without a key adds", func(f *sinkFixture) {
			t := f.create(f.describe("events", nil, textColumn("what")), row{"a"}, row{"a"})
			f.upsert(f.sink, t, row{"a"})
			f.requireRows(t, row{"a"}, row{"a"}, row{"a"})
		}},
		{"keys come in the order of Key", func(f *sinkFixture) {
			t := f.create(f.describe("pairs", engine.Key{"b", "a"}, textColumn("a"), textColumn("b")),
				row{"x", "y"}, row{"y", "x"}, row{"xy", ""}, row{"", "xy"}, row{"X", "y"})
			f.upsert(f.sink, t, row{"y", "x"})
			require.NoError(f, f.sink.Delete(f.ctx, t, batch(f.T, row{"y", "x"})))
			f.requireRows(t, row{"y", "x"}, row{"xy", ""}, row{"", "xy"}, row{"X", "y"})
		}},
		{"Delete ignores absent keys", func(f *sinkFixture) {
			t := f.create(f.people("people"), row{1, "ann"}, row{2, "bob"}, row{3, "cy"})
			for range 2 {
				require.NoError(f, f.sink.Delete(f.ctx, t, batch(f.T, row{1}, row{9}, row{3})))
				f.requireRows(t, row{2, "bob"})
			}
		}},
		{"Truncate empties one table", func(f *sinkFixture) {
			t, other := f.create(f.people("people"), row{1, "ann"}), f.create(f.people("others"), row{1, "bob"})
			require.NoError(f, f.sink.Save(f.ctx, checkpoint("people", "1")))
			for range 2 {
				require.NoError(f, f.sink.Truncate(f.ctx, t))
				f.requireRows(t)
			}
			f.requireRows(other, row{1, "bob"})
			f.requireCheckpoints(f.sink, "", checkpoint("people", "1"))
		}},
		{"Truncate keeps to the Share", func(f *sinkFixture) {
			t := f.shared()
			require.NoError(f, f.sink.Truncate(f.ctx, t))
			f.requireRows(t, row{1, "b"})
		}},
		{"Save replaces and removes", func(f *sinkFixture) {
			f.requireCheckpoints(f.sink, "")
			require.NoError(f, f.sink.Save(f.ctx, checkpoint("absent", "")))
			require.NoError(f, f.sink.Save(f.ctx, checkpoint("a", "1"), checkpoint("b", "2"), checkpoint("c", "007")))
			large := checkpoint("a", strings.Repeat(`{"é":"\'"}`, 10_000))
			require.NoError(f, f.sink.Save(f.ctx, large, checkpoint("b", "")))
			require.NoError(f, f.sink.Save(f.ctx))
			f.requireCheckpoints(f.sink, "", large, checkpoint("c", "007"))
		}},
		{"a prefix is plain text", func(f *sinkFixture) {
			prefixes := []string{"a/", "A/", "a%", "a_", `a\`, "a*", "a[", "a'", "é"}
			for _, prefix := range prefixes {
				require.NoError(f, f.sink.Save(f.ctx, checkpoint(prefix, "1"), checkpoint(prefix+"🙂", "2")))
			}
			for _, prefix := range prefixes {
				f.requireCheckpoints(f.sink, prefix, checkpoint(prefix, "1"), checkpoint(prefix+"🙂", "2"))
			}
			f.requireCheckpoints(f.sink, "/")
		}},
		{"it is safe for concurrent use", func(f *sinkFixture) {
			t := f.create(f.people("people"))
			var rows []row
			var saved []engine.Checkpoint
			for i := range 6 {
				rows, saved = append(rows, row{i, "name"}), append(saved, checkpoint(fmt.Sprint(i), "done"))
			}
			f.concurrently(len(rows), func(i int) error {
				if err := f.sink.Upsert(f.ctx, t, batch(f.T, rows[i])); err != nil {
					return err
				}
				return f.sink.Save(f.ctx, saved[i])
			})
			f.requireRows(t, rows...)
			f.requireCheckpoints(f.sink, "", saved...)
		}},
	}
}
