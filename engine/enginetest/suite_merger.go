package enginetest

import (
	"context"
	"errors"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func (f *sinkFixture) feed(t *engine.Table, rows ...row) engine.Feed {
	return feed(f.T, t.Written(), rows...)
}

func (f *sinkFixture) keys(t *engine.Table, keys ...row) *engine.Feed {
	return new(feed(f.T, t.KeyColumns(), keys...))
}

func (f *sinkFixture) tryInsert(t *engine.Table, rows engine.Feed) (n int64, err error) {
	err = f.transact(func(tx engine.SinkTx) error {
		n, err = tx.(engine.Merger).Insert(f.ctx, t, rows)
		return err
	})
	return n, err
}

func (f *sinkFixture) insert(t *engine.Table, rows ...row) {
	f.Helper()
	n, err := f.tryInsert(t, f.feed(t, rows...))
	require.NoError(f, err)
	require.EqualValues(f, len(rows), n, "rows inserted")
}

func (f *sinkFixture) tryMerge(t *engine.Table, change engine.Change) (n int64, err error) {
	err = f.transact(func(tx engine.SinkTx) error {
		n, err = tx.(engine.Merger).Merge(f.ctx, t, change)
		return err
	})
	return n, err
}

// merge replaces the rows with the given keys by rows, all of which differ from those stored.
func (f *sinkFixture) merge(t *engine.Table, keys *engine.Feed, rows ...row) {
	f.Helper()
	n, err := f.tryMerge(t, engine.Change{Keys: keys, Rows: f.feed(t, rows...)})
	require.NoError(f, err)
	require.EqualValues(f, len(rows), n, "rows written")
}

func (f *sinkFixture) mergeAll(t *engine.Table, rows ...row) {
	f.Helper()
	_, err := f.tryMerge(t, engine.Change{All: true, Rows: f.feed(t, rows...)})
	require.NoError(f, err)
}

func mergerChecks() []check[*sinkFixture] {
	return []check[*sinkFixture]{
		{"Insert adds and counts", func(f *sinkFixture) {
			t := f.create(f.people("people"), row{1, "ann"})
			f.insert(t)
			f.insert(t, row{2, ""}, row{3, nil}, row{4, "dee"})
			f.requireRows(t, row{1, "ann"}, row{2, ""}, row{3, nil}, row{4, "dee"})
		}},
		{"two rows with one key are an error", func(f *sinkFixture) {
			t := f.create(f.people("people"))
			twins := f.feed(t, row{1, "ann"}, row{1, "bob"})
			_, err := f.tryInsert(t, twins)
			require.Error(f, err, "Insert")
			_, err = f.tryMerge(t, engine.Change{Keys: f.keys(t, row{1}), Rows: twins})
			require.Error(f, err, "Merge")
			f.upsert(f.sink, t, row{1, "old"})
			_, err = f.tryMerge(t, engine.Change{Keys: f.keys(t, row{1}), Rows: twins})
			require.Error(f, err, "Merge over a stored row")
			f.requireRows(t, row{1, "old"})
		}},
		{"a value that does not fit is a RowError", func(f *sinkFixture) {
			t := f.people("people")
			t.Column("name").NotNull = true
			t = f.create(t)
			rows := f.feed(t, row{1, "ann"}, row{2, nil})
			_, insertErr := f.tryInsert(t, rows)
			_, mergeErr := f.tryMerge(t, engine.Change{Keys: f.keys(t, row{1}, row{2}), Rows: rows})
			for _, err := range []error{insertErr, mergeErr} {
				var rowErr *engine.RowError
				require.ErrorAs(f, err, &rowErr)
				require.ErrorIs(f, err, engine.ErrMisfit)
				require.Equal(f, []string{"id=2", "name"}, []string{rowErr.Key, rowErr.Column})
				require.False(f, engine.IsPassing(err))
			}
			f.requireRows(t)
		}},
		{"a feed's fault comes back as it is", func(f *sinkFixture) {
			t := f.create(f.people("people"), row{1, "ann"})
			lost := errors.New("source lost")
			failing := func(sound engine.Feed) engine.Feed {
				broken := sound
				broken.Rows = func(ctx context.Context, yield func(*engine.Rows) error) error {
					return errors.Join(sound.Rows(ctx, yield), engine.Passing(lost))
				}
				return broken
			}
			rows := failing(f.feed(t, row{2, "bob"}))
			_, insertErr := f.tryInsert(t, rows)
			_, rowsErr := f.tryMerge(t, engine.Change{All: true, Rows: rows})
			_, keysErr := f.tryMerge(t, engine.Change{Keys: new(failing(*f.keys(t, row{1}))), Rows: f.feed(t)})
			for _, err := range []error{insertErr, rowsErr, keysErr} {
				require.ErrorIs(f, err, lost)
				require.True(f, engine.IsPassing(err))
			}
			f.requireRows(t, row{1, "ann"})
		}},
		{"Merge replaces and removes what Keys names", func(f *sinkFixture) {
			t := f.create(f.people("people"), row{1, "ann"}, row{2, "bob"}, row{3, "cy"})
			f.merge(t, f.keys(t, row{1}, row{2}, row{2}, row{nil}, row{4}, row{9}), row{2, "bo"}, row{4, "dee"})
			f.requireRows(t, row{2, "bo"}, row{3, "cy"}, row{4, "dee"})
			f.merge(t, nil, row{5, "eve"})
			f.merge(t, f.keys(t, row{3}))
			f.merge(t, f.keys(t))
			f.requireRows(t, row{2, "bo"}, row{4, "dee"}, row{5, "eve"})
		}},
		{"a transaction may merge a table twice", func(f *sinkFixture) {
			t := f.create(f.people("people"), row{1, "ann"})
			require.NoError(f, f.transact(func(tx engine.SinkTx) error {
				m := tx.(engine.Merger)
				_, first := m.Merge(f.ctx, t, engine.Change{Keys: f.keys(t, row{1}, row{2}), Rows: f.feed(t, row{2, "bob"})})
				_, second := m.Merge(f.ctx, t, engine.Change{Keys: f.keys(t, row{1}), Rows: f.feed(t, row{1, "again"})})
				return errors.Join(first, second)
			}))
			f.requireRows(t, row{1, "again"}, row{2, "bob"})
		}},
		{"rows may swap unique values", func(f *sinkFixture) {
			t := f.people("people")
			t.Indexes = append(t.Indexes, index("people_name", true, "name"))
			t = f.create(t, row{1, "ann"}, row{2, "bob"}, row{3, "cy"})
			f.merge(t, f.keys(t, row{1}, row{2}, row{3}, row{4}), row{4, "cy"}, row{1, "bob"}, row{2, "ann"})
			f.requireRows(t, row{1, "bob"}, row{2, "ann"}, row{4, "cy"})

			_, err := f.tryMerge(t, engine.Change{Keys: f.keys(t, row{5}), Rows: f.feed(t, row{5, "cy"})})
			require.Error(f, err, "a collision with a row that stays must not displace it")
		}},
		{"All replaces every row", func(f *sinkFixture) {
			t := f.create(f.people("people"), row{1, "ann"}, row{2, "bob"})
			f.mergeAll(t, row{2, "bo"}, row{3, "cy"})
			f.requireRows(t, row{2, "bo"}, row{3, "cy"})
			f.mergeAll(t)
			f.requireRows(t)

			keyless := f.create(f.describe("events", nil, textColumn("what")), row{"a"}, row{"b"})
			f.mergeAll(keyless, row{"a"}, row{"a"})
			f.requireRows(keyless, row{"a"}, row{"a"})
		}},
		{"All keeps to the Share", func(f *sinkFixture) {
			t := f.shared()
			f.mergeAll(t, row{2, "a"})
			f.requireRows(t, row{2, "a"}, row{1, "b"})
		}},
	}
}
