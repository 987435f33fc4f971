package enginetest

import (
	"errors"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

// build commits a change of schema that must leave nothing out.
func (f *sinkFixture) build(work func(engine.Builder) (omitted []string, err error)) {
	f.Helper()
	require.NoError(f, f.transact(func(tx engine.SinkTx) error {
		omitted, err := work(tx.(engine.Builder))
		require.Empty(f, omitted)
		return err
	}))
}

func (f *sinkFixture) tryBuild(work func(engine.Builder) error) error {
	return f.transact(func(tx engine.SinkTx) error { return work(tx.(engine.Builder)) })
}

func (f *sinkFixture) createBare(t *engine.Table) *engine.Table {
	f.Helper()
	design := f.design(t)
	f.build(func(b engine.Builder) ([]string, error) { return b.Create(f.ctx, design) })
	return design
}

func (f *sinkFixture) createStage(t *engine.Table) *engine.Table {
	f.Helper()
	name := defaultName(f.sink, "stage")
	if db, ok := f.sink.(engine.DB); ok {
		name = db.Dialect().Own("stage")
	}
	require.NoError(f, f.tryBuild(func(b engine.Builder) error { return b.CreateStage(f.ctx, t, name) }))
	return t.Stage(name)
}

func (f *sinkFixture) merges() bool {
	tx := f.begin(engine.Write)
	defer tx.Rollback()
	_, ok := tx.(engine.Merger)
	return ok
}

func (f *sinkFixture) needMerger() {
	if !f.merges() {
		f.Skip("the sink's transactions are no Mergers")
	}
}

func (f *sinkFixture) needSource() engine.Source {
	source, ok := f.sink.(engine.Source)
	if !ok {
		f.Skip("the sink is no Source")
	}
	return source
}

func (f *sinkFixture) described(t *engine.Table) *engine.Table {
	f.Helper()
	found, err := f.needSource().Describe(f.ctx, t.Name.SQL())
	require.NoError(f, err)
	return found
}

func builderChecks() []check[*sinkFixture] {
	return []check[*sinkFixture]{
		{"Create and Drop are transactional", func(f *sinkFixture) {
			t := f.design(f.people("people"))
			tx := f.begin(engine.Write)
			_, err := tx.(engine.Builder).Create(f.ctx, t)
			require.NoError(f, err)
			tx.Rollback()
			require.Nil(f, f.inspect(t).Existing)

			f.create(f.people("people"), row{1, "ann"})
			for range 2 {
				require.NoError(f, f.tryBuild(func(b engine.Builder) error {
					return b.Drop(f.ctx, t.Name)
				}))
				require.Nil(f, f.inspect(t).Existing)
			}
		}},
		{"generated columns are not written", func(f *sinkFixture) {
			source, twice := f.needSource(), intColumn("twice")
			twice.Generated = "n * 2"
			t := f.describe("numbers", engine.Key{"id"}, intColumn("id"), twice, intColumn("n"))
			t.Dialect = source.Dialect()
			t = f.create(t, row{1, 4})
			f.upsert(f.sink, t, row{1, 5})
			requireRows(f.T, queryAlone(f.T, source, "SELECT id, twice, n FROM numbers"), row{1, 10, 5})
		}},
		{"Merge keeps columns that only the target has", func(f *sinkFixture) {
			f.needMerger()
			wide := f.create(f.describe("people", engine.Key{"id"}, intColumn("id"), textColumn("note"), textColumn("name")),
				row{1, "mine", "ann"}, row{2, "mine", "bob"})
			t := f.inspect(f.design(f.people("people"))).Existing
			f.merge(t, f.keys(t, row{1}, row{3}), row{1, "anne"}, row{3, "cy"})
			f.requireRows(wide, row{1, "mine", "anne"}, row{2, "mine", "bob"}, row{3, nil, "cy"})
		}},
		{"a stage is bare, and Merge mends its doubled rows", func(f *sinkFixture) {
			f.needMerger()
			t := f.create(f.people("people"))
			f.insert(f.createStage(t), row{7, "left over"})
			stage := f.createStage(t)
			stage.Column("id").NotNull = false // a sink may check this itself; the stage must not
			f.insert(stage, row{1, "old"}, row{1, "new"}, row{2, "a"}, row{2, "b"}, row{nil, "no key"}, row{3, "cy"})
			f.merge(stage, f.keys(stage, row{1}, row{2}, row{nil}), row{1, "newest"})
			f.requireRows(stage, row{1, "newest"}, row{3, "cy"})
		}},
		{"Publish swaps the rows at its commit", func(f *sinkFixture) {
			f.needMerger()
			t := f.create(f.people("people"), row{1, "ann"}, row{2, "bob"})
			stage := f.createStage(t)
			f.insert(stage, row{2, "bo"}, row{3, "cy"})
			tx := f.begin(engine.Write)
			require.NoError(f, tx.(engine.Builder).Publish(f.ctx, t, stage.Name))
			f.requireRows(t, row{1, "ann"}, row{2, "bob"})
			require.NoError(f, tx.Commit(f.ctx))
			f.requireRows(t, row{2, "bo"}, row{3, "cy"})
			_, err := f.tryInsert(stage, f.feed(stage, row{4, "dee"}))
			require.Error(f, err, "the stage is still there")
		}},
		{"Publish keeps to the Share", func(f *sinkFixture) {
			f.needMerger()
			t := f.shared()
			stage := f.createStage(t)
			f.insert(stage, row{2, "a"})
			require.NoError(f, f.tryBuild(func(b engine.Builder) error { return b.Publish(f.ctx, t, stage.Name) }))
			f.requireRows(t, row{2, "a"}, row{1, "b"})
		}},
		{"CreateIndex builds each index once, under a free name", func(f *sinkFixture) {
			for _, name := range []string{"people", "others"} {
				t := f.people(name)
				t.Indexes = append(t.Indexes, index("by_name", true, "name"))
				t = f.create(t, row{1, "ann"})
				for _, index := range t.Indexes {
					f.build(func(b engine.Builder) ([]string, error) { return b.CreateIndex(f.ctx, t, index) })
				}
				require.NoError(f, f.tryBuild(func(b engine.Builder) error { return b.Analyze(f.ctx, t) }))
				require.Error(f, f.sink.Upsert(f.ctx, t, batch(f.T, row{2, "ann"})), "the unique index is missing")
				require.Len(f, f.described(t).Indexes, 2)
			}
		}},
		{"Alter follows renames and additions and loses nothing", func(f *sinkFixture) {
			numbered := func(t *engine.Table, ids ...int) *engine.Table {
				for i, id := range ids {
					t.Columns[i].ID = id
				}
				return t
			}
			gone := textColumn("gone")
			gone.NotNull = true
			from := f.create(numbered(f.describe("people", engine.Key{"id"}, intColumn("id"), textColumn("name"), gone), 1, 2, 3),
				row{1, "ann", "kept"})
			to := f.design(numbered(f.describe("folk", engine.Key{"id"}, intColumn("id"), textColumn("title"), intColumn("age")), 1, 2, 4))
			f.build(func(b engine.Builder) ([]string, error) { return b.Alter(f.ctx, from, to) })

			f.upsert(f.sink, to, row{2, "bob", 40})
			to.Columns = append(to.Columns, from.Columns[2])
			f.requireRows(to, row{1, "ann", nil, "kept"}, row{2, "bob", 40, nil})
			require.Nil(f, f.inspect(from).Existing)
		}},
		{"Alter relaxes NOT NULL, matching by name", func(f *sinkFixture) {
			from := f.people("people")
			from.Column("name").NotNull = true
			from, to := f.create(from, row{1, "ann"}), f.design(f.people("people"))
			f.build(func(b engine.Builder) ([]string, error) { return b.Alter(f.ctx, from, to) })
			f.upsert(f.sink, to, row{1, nil}, row{2, nil})
			f.requireRows(to, row{1, nil}, row{2, nil})
		}},
		{"foreign keys are added once, and validated", func(f *sinkFixture) {
			parents, children := f.family()
			parents, children = f.create(parents, row{1, "ann"}), f.create(children, row{1, 1}, row{2, 9})
			for range 2 {
				f.build(func(b engine.Builder) ([]string, error) { return b.AddForeignKeys(f.ctx, children) })
			}
			validate := func(b engine.Builder) error { return b.ValidateForeignKeys(f.ctx, children) }
			require.Error(f, f.tryBuild(validate), "a child has no parent")
			f.upsert(f.sink, parents, row{9, "bob"})
			require.NoError(f, f.tryBuild(validate))
			require.Len(f, f.described(children).ForeignKeys, 1)
		}},
		{"SetSequences never goes backwards", func(f *sinkFixture) {
			source := f.needSource()
			id := "INTEGER PRIMARY KEY AUTOINCREMENT"
			if source.Dialect() == engine.Postgres {
				id = "bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY"
			}
			require.NoError(f, execAlone(f.ctx, source, "CREATE TABLE people (id "+id+", name text)"))
			t := f.design(f.described(f.people("people")))
			require.Len(f, t.Sequences, 1)
			f.upsert(f.sink, t, row{9, "copied"})
			for _, last := range []int64{5, 20, 15} {
				t.Sequences[0].Last = &last
				require.NoError(f, errors.Join(
					f.tryBuild(func(b engine.Builder) error { return b.SetSequences(f.ctx, t) }),
					execAlone(f.ctx, source, "INSERT INTO people (name) VALUES ('new')")))
			}
			f.requireRows(t, row{9, "copied"}, row{10, "new"}, row{21, "new"}, row{22, "new"})
		}},
		{"DeleteWhere removes and counts, and Count sees the rest", func(f *sinkFixture) {
			t := f.create(f.people("people"), row{1, "ann"}, row{2, "bob"}, row{3, "cy"}, row{4, "dee"})
			require.NoError(f, f.tryBuild(func(b engine.Builder) error {
				n, err := b.DeleteWhere(f.ctx, t, engine.Condition{SQL: `"id" >= $2 AND "id" < $1`, Args: values(f.T, 4, 2)})
				require.NoError(f, err)
				require.EqualValues(f, 2, n)
				n, err = b.Count(f.ctx, t)
				require.EqualValues(f, 2, n)
				return err
			}))
			f.requireRows(t, row{1, "ann"}, row{4, "dee"})
		}},
	}
}
