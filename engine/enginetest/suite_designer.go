package enginetest

import (
	"encoding/json"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func (f *sinkFixture) design(t *engine.Table) *engine.Table {
	f.Helper()
	design, omitted, err := f.sink.(engine.Designer).Design(t)
	require.NoError(f, err)
	require.Empty(f, omitted)
	return design
}

func (f *sinkFixture) inspect(design *engine.Table) engine.Site {
	f.Helper()
	sites, err := f.sink.(engine.Designer).Inspect(f.ctx, []*engine.Table{design}, []engine.Feed{f.feed(design)})
	require.NoError(f, err)
	require.Len(f, sites, 1)
	return sites[0]
}

// family is the table children, whose column parent refers to the table parents.
func (f *sinkFixture) family() (parents, children *engine.Table) {
	parents = f.people("parents")
	children = f.describe("children", engine.Key{"id"}, intColumn("id"), intColumn("parent"))
	children.ForeignKeys = []engine.ForeignKey{
		{Name: "children_parent", Columns: []string{"parent"}, Parent: parents.Name, ParentColumns: []string{"id"}},
	}
	return parents, children
}

func designerChecks() []check[*sinkFixture] {
	return []check[*sinkFixture]{
		{"Design keeps names and order and puts the key first", func(f *sinkFixture) {
			for _, dialect := range []engine.Dialect{engine.SQLite, engine.Postgres} {
				parents, t := f.family()
				t.Dialect, t.Key = dialect, engine.Key{"parent", "id"}
				t.Column("parent").NotNull = true
				t.Indexes = []engine.Index{index("by_parent", false, "parent"), index("by_key", true, t.Key...)}
				before, err := json.Marshal(t)
				require.NoError(f, err)

				design := f.design(t)
				require.Equal(f, t.Name, design.Name)
				require.Equal(f, t.Key, design.Key)
				require.Equal(f, []string{"id", "parent"}, engine.Names(design.Columns))
				require.Len(f, design.ForeignKeys, 1)
				require.Equal(f, parents.Name, design.ForeignKeys[0].Parent)
				require.Len(f, design.Indexes, 2)
				require.True(f, design.Indexes[0].Unique)
				require.Equal(f, []string(t.Key), design.Indexes[0].Columns())

				after, err := json.Marshal(t)
				require.NoError(f, err)
				require.JSONEq(f, string(before), string(after), "Design changed its argument")
			}
		}},
		{"Widen makes room for every value", func(f *sinkFixture) {
			design := f.design(f.describe("mixed", nil, intColumn("fits"), intColumn("mixed")))
			widen := func(rows engine.Feed) (*engine.Table, []string) {
				wider, changes, err := f.sink.(engine.Designer).Widen(f.ctx, design, rows)
				require.NoError(f, err)
				return wider, changes
			}
			same, changes := widen(f.feed(design, row{1, 2}))
			require.Equal(f, design.Columns, same.Columns)
			require.Empty(f, changes)

			rows := f.feed(design, row{1, nil}, row{2, "many"})
			wider, changes := widen(rows)
			require.Equal(f, design.Columns[0], wider.Columns[0])
			require.Equal(f, design.Columns[1].Type != wider.Columns[1].Type, len(changes) > 0, "changes: %q", changes)
			f.build(func(b engine.Builder) ([]string, error) { return b.Create(f.ctx, wider) })
			if f.merges() {
				_, err := f.tryInsert(wider, rows)
				require.NoError(f, err)
				f.requireRows(wider, row{1, nil}, row{2, "many"})
			}

			design.Columns[1].TargetType = design.Columns[1].Type
			pinned, _ := widen(rows)
			require.Equal(f, design.Columns, pinned.Columns, "a column with a TargetType stays")
		}},
		{"Inspect tells the state of a site", func(f *sinkFixture) {
			design := f.design(f.people("people"))
			for range 2 {
				require.Equal(f, engine.Site{}, f.inspect(design))
			}
			f.create(f.people("people"))
			site := f.inspect(design)
			require.NoError(f, site.Err)
			require.NotNil(f, site.Existing)
			require.Equal(f, []string{"id", "name"}, engine.Names(site.Existing.Columns))
			require.True(f, site.HasUnique)
			require.False(f, site.HasRows || site.Ordered)

			f.upsert(f.sink, design, row{1, "ann"})
			require.True(f, f.inspect(design).HasRows)
			require.False(f, f.inspect(f.create(f.describe("events", nil, textColumn("what")))).HasUnique)

			lacking := f.design(f.describe("people", engine.Key{"id"}, intColumn("id"), textColumn("nickname")))
			require.ErrorContains(f, f.inspect(lacking).Err, "nickname")
		}},
		{"Inspect looks only at the Share", func(f *sinkFixture) {
			t := f.shared()
			require.True(f, f.inspect(t).HasRows)
			t.Share.Value = "c"
			require.False(f, f.inspect(t).HasRows)
		}},
	}
}
