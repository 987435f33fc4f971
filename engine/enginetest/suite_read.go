package enginetest

import (
	"errors"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func (f *sourceFixture) drain(rows engine.Feed) (all [][]any, err error) {
	err = rows.Rows(f.ctx, func(b *engine.Rows) error {
		if b.Len() == 0 || b.Width() != len(rows.Columns) {
			return errors.New("a batch is empty, or not as wide as Feed.Columns")
		}
		all = append(all, plainRows(b)...)
		return nil
	})
	return all, err
}

func (f *sourceFixture) requireRead(tx engine.Tx, sel engine.Selection, want ...row) {
	f.Helper()
	got, err := f.drain(tx.Read(f.people, sel))
	require.NoError(f, err)
	requireRows(f.T, got, want...)
}

func (f *sourceFixture) where(sql string, args ...any) engine.Condition {
	return engine.Condition{SQL: sql, Args: values(f.T, args...)}
}

func (f *sourceFixture) examine(sel engine.Selection) engine.Examination {
	f.Helper()
	found, err := f.source.Examine(f.ctx, f.people, sel)
	require.NoError(f, err)
	return found
}

func expression(sql string) engine.Selection {
	return engine.Selection{Columns: []engine.Column{{Name: "value", Expression: sql}}}
}

func readChecks() []check[*sourceFixture] {
	return []check[*sourceFixture]{
		{"a feed reads from the start each time", func(f *sourceFixture) {
			rows := f.begin(engine.Read).Read(f.people, engine.Selection{})
			require.Equal(f, f.source.Dialect(), rows.Dialect)
			require.Equal(f, f.people.Columns, rows.Columns)
			for range 2 {
				got, err := f.drain(rows)
				require.NoError(f, err)
				requireRows(f.T, got, allPeople()...)
			}
		}},
		{"a large table comes in batches, until yield fails", func(f *sourceFixture) {
			f.exec(`
				WITH RECURSIVE long (n, name) AS (SELECT 0, 'x' UNION ALL SELECT n + 1, name || name FROM long WHERE n < 17)
				INSERT INTO people SELECT 100 + ids.n, long.name FROM long, long AS ids WHERE long.n = 17`)
			rows, batches, total := f.begin(engine.Read).Read(f.people, engine.Selection{}), 0, 0
			require.NoError(f, rows.Rows(f.ctx, func(b *engine.Rows) error {
				batches, total = batches+1, total+b.Len()
				return nil
			}))
			require.Equal(f, 3+18, total)
			require.Greater(f, batches, 1)

			enough, calls := errors.New("enough"), 0
			require.ErrorIs(f, rows.Rows(f.ctx, func(*engine.Rows) error {
				calls++
				return enough
			}), enough)
			require.Equal(f, 1, calls)
		}},
		{"a selection picks columns and rows", func(f *sourceFixture) {
			tx := f.begin(engine.Read)
			f.requireRead(tx, engine.Selection{Filter: f.where("id > 9")})
			f.requireRead(tx, engine.Selection{
				Columns: []engine.Column{*f.people.Column("name"), *f.people.Column("id")},
				Filter:  f.where("people.name = $1 OR name IS NULL -- comment", "ann"),
				Range:   engine.Range{Where: f.where("id >= $1", 2)},
			}, row{nil, 3})
			for sql, want := range map[string][]row{"people.id * 2": {{2}, {4}, {6}}, "count(*)": {{3}}} {
				f.requireRead(tx, engine.Selection{Columns: f.examine(expression(sql)).Columns}, want...)
			}
			_, err := f.drain(tx.Read(f.people, engine.Selection{Filter: f.where("id = 1) OR (id = 2")}))
			require.Error(f, err)
		}},
		{"a key set gives each row once", func(f *sourceFixture) {
			f.exec("CREATE TABLE changed (id bigint); INSERT INTO changed VALUES (1), (1), (3), (9)")
			tx := f.begin(engine.Read)
			for _, count := range []int64{0, 4, 1e9} {
				keys := &engine.KeySet{Key: f.people.Key, Query: "SELECT id FROM changed", Count: count}
				f.requireRead(tx, engine.Selection{Keys: keys}, row{1, "ann"}, row{3, nil})
				f.requireRead(tx, engine.Selection{Keys: keys, Filter: f.where("id > $1", 1)}, row{3, nil})

				keys.Query = "SELECT DISTINCT id FROM changed"
				f.requireRead(tx, engine.Selection{Columns: f.people.KeyColumns(), Keys: keys, KeysOnly: true, Filter: f.where("id > 9")},
					row{1}, row{3}, row{9})
			}
		}},
		{"a Read transaction sees one snapshot", func(f *sourceFixture) {
			tx := f.begin(engine.Read)
			f.requireRead(tx, engine.Selection{}, allPeople()...)
			f.exec("UPDATE people SET name = 'new'")
			f.requireRead(tx, engine.Selection{}, allPeople()...)

			// A table that is dropped and made again must not pass for the one that the snapshot saw.
			f.exec("DROP TABLE people; CREATE TABLE people (id bigint NOT NULL PRIMARY KEY, name text)")
			if got, err := f.drain(tx.Read(f.people, engine.Selection{})); !errors.Is(err, engine.ErrRewritten) {
				require.NoError(f, err)
				requireRows(f.T, got, allPeople()...)
			}
		}},
		{"positions hold only under their Storage", func(f *sourceFixture) {
			tx := f.begin(engine.Read)
			storage, err := tx.Storage(f.ctx, f.people.Name)
			require.NoError(f, err)
			require.NotEmpty(f, storage)
			tx.Rollback()
			sel := engine.Selection{Range: engine.Range{Storage: storage}}

			f.exec("DELETE FROM people WHERE id > 1")
			tx = f.begin(engine.Read)
			f.requireRead(tx, sel, row{1, "ann"})
			sel.Range.Storage += "0"
			_, err = f.drain(tx.Read(f.people, sel))
			require.ErrorIs(f, err, engine.ErrRewritten)
		}},
		{"Examine finds faults and drift", func(f *sourceFixture) {
			require.Equal(f, engine.Examination{Columns: f.people.Columns}, f.examine(engine.Selection{}))
			require.Empty(f, f.examine(engine.Selection{Filter: f.where("id > $1 AND name <> 'random()'", 1)}).Drift)
			f.exec("CREATE TABLE others (n bigint)")
			for _, sql := range []string{"random() > 0", "CURRENT_TIMESTAMP > '2020-01-01'", "id IN (SELECT n FROM others)"} {
				require.NotEmpty(f, f.examine(engine.Selection{Filter: f.where(sql)}).Drift, sql)
				require.NotEmpty(f, f.examine(expression(sql)).Drift, sql)
			}
			for _, sql := range []string{"absent > 0", "id >", "id > 0; DELETE FROM people"} {
				for _, sel := range []engine.Selection{{Filter: f.where(sql)}, expression(sql)} {
					_, err := f.source.Examine(f.ctx, f.people, sel)
					require.Error(f, err, sql)
				}
			}
			f.requireIDs(row{1}, row{2}, row{3})
		}},
		{"readers share a Snapshot", func(f *sourceFixture) {
			snapshot, err := f.source.Snapshot(f.ctx, 2)
			require.NoError(f, err)
			defer snapshot.Close()
			f.exec("DELETE FROM people")
			read := func(from engine.Snapshot) engine.Tx {
				tx, err := from.Begin(f.ctx)
				require.NoError(f, err)
				f.Cleanup(tx.Rollback)
				f.requireRead(tx, engine.Selection{}, allPeople()...)
				return tx
			}
			if joiner, ok := f.source.(engine.Joiner); ok {
				joined := joiner.Join(snapshot.Mark())
				read(joined).Rollback()
				joined.Close()
			}
			for range 2 {
				first, second := read(snapshot), read(snapshot)
				require.NoError(f, first.Commit(f.ctx))
				second.Rollback()
			}
		}},
		{"Unchanged never misses a change", func(f *sourceFixture) {
			for _, change := range []string{
				"UPDATE people SET name = 'eve' WHERE id = 1",
				"UPDATE people SET id = 4 WHERE id = 3",
				"DELETE FROM people WHERE id = 2",
			} {
				earlier, err := f.source.Snapshot(f.ctx, 1)
				require.NoError(f, err)
				mark := earlier.Mark()
				earlier.Close()
				f.exec(change)

				later, err := f.source.Snapshot(f.ctx, 1)
				require.NoError(f, err)
				unchanged, err := later.Unchanged(f.ctx, f.people, engine.Selection{}, mark, 3)
				later.Close()
				require.NoError(f, err)
				require.False(f, unchanged, change)
			}
		}},
	}
}
