package enginetest

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

// SourceHarness tells TestSource how to reach a kind of source.
type SourceHarness struct {
	// New makes a source over a new, empty database, in which the suite may create tables, and write while it reads.
	New func(t *testing.T) engine.Source
}

// TestSource checks a source against the contracts of engine.Source and of its transactions, snapshots and locks.
func TestSource(t *testing.T, harness SourceHarness) {
	open := func(t *testing.T) *sourceFixture {
		f := &sourceFixture{T: t, ctx: t.Context(), harness: harness, source: harness.New(t)}
		f.exec(`
			CREATE TABLE people (id bigint NOT NULL PRIMARY KEY, name text);
			INSERT INTO people VALUES (1, 'ann'), (2, ''), (3, NULL)`)
		f.people = f.describe("people")
		return f
	}
	t.Run("DB", func(t *testing.T) { runChecks(t, open, dbChecks()) })
	t.Run("Catalog", func(t *testing.T) { runChecks(t, open, catalogChecks()) })
	t.Run("Read", func(t *testing.T) { runChecks(t, open, readChecks()) })
}

type sourceFixture struct {
	*testing.T
	ctx     context.Context
	harness SourceHarness
	source  engine.Source
	people  *engine.Table
}

func allPeople() []row { return []row{{1, "ann"}, {2, ""}, {3, nil}} }

func (f *sourceFixture) exec(sql string) {
	f.Helper()
	require.NoError(f, execAlone(f.ctx, f.source, sql))
}

func (f *sourceFixture) describe(name string) *engine.Table {
	f.Helper()
	t, err := f.source.Describe(f.ctx, name)
	require.NoError(f, err)
	return t
}

func (f *sourceFixture) begin(mode engine.Mode) engine.Tx {
	f.Helper()
	tx, err := f.source.Begin(f.ctx, mode)
	require.NoError(f, err)
	f.Cleanup(tx.Rollback)
	return tx
}

func (f *sourceFixture) requireIDs(want ...row) {
	f.Helper()
	requireRows(f.T, queryAlone(f.T, f.source, "SELECT id FROM people"), want...)
}

func dbChecks() []check[*sourceFixture] {
	return []check[*sourceFixture]{
		{"Info tells databases apart", func(f *sourceFixture) {
			info := func(source engine.Source) engine.Info {
				info, err := source.Info(f.ctx)
				require.NoError(f, err)
				require.NotContains(f, []string{info.ID, info.Place, info.Label, info.Version}, "")
				return info
			}
			first, other := info(f.source), info(f.harness.New(f.T))
			f.exec("DELETE FROM people")
			require.Equal(f, first, info(f.source))
			require.NotEqual(f, first.ID, other.ID)
			require.NotEqual(f, first.Place, other.Place)
		}},
		{"arguments go by number, and values keep their class", func(f *sourceFixture) {
			tx := f.begin(engine.Read)
			require.Equal(f, f.source.Dialect(), tx.Dialect())
			requireRows(f.T, query(f.T, tx, `
				SELECT CAST($3 AS text), CAST($2 AS double precision), CAST($1 AS bigint), CAST($1 AS bigint) + 1,
					CAST($4 AS text), CAST($5 AS text), '$1'`,
				int64(1)<<62, 0.30000000000000004, "é'?", nil, engine.TextValue("")),
				row{"é'?", 0.30000000000000004, int64(1) << 62, int64(1)<<62 + 1, nil, "", "$1"})
		}},
		{"Exec counts, and the commit decides", func(f *sourceFixture) {
			for i, mode := range []engine.Mode{engine.Write, engine.WriteLazily} {
				tx := f.begin(mode)
				n, err := tx.Exec(f.ctx, "DELETE FROM people WHERE id > $1", i)
				require.NoError(f, err)
				require.EqualValues(f, 3-i, n)
				f.requireIDs(row{1}, row{2}, row{3})
				if i > 0 {
					require.NoError(f, tx.Commit(f.ctx))
				}
				tx.Rollback()
			}
			f.requireIDs(row{1})
		}},
		{"Autocommit is no transaction", func(f *sourceFixture) {
			tx := f.begin(engine.Autocommit)
			for _, sql := range []string{"DELETE FROM people WHERE id > 1", "VACUUM"} {
				_, err := tx.Exec(f.ctx, sql)
				require.NoError(f, err)
			}
			tx.Rollback()
			f.requireIDs(row{1})
		}},
		{"statements may be several, and may commit", func(f *sourceFixture) {
			tx := f.begin(engine.Write)
			_, err := tx.Exec(f.ctx, "DELETE FROM people WHERE id = 1; COMMIT; BEGIN; DELETE FROM people WHERE id = 2")
			require.NoError(f, err)
			requireRows(f.T, query(f.T, tx, "UPDATE people SET id = 4; SELECT id FROM people"), row{4})
			tx.Rollback()
			f.requireIDs(row{2}, row{3})
		}},
		{"Query stops at the first error", func(f *sourceFixture) {
			enough, calls := errors.New("enough"), 0
			err := f.begin(engine.Read).Query(f.ctx, func([]engine.Value) error {
				calls++
				return enough
			}, "SELECT id FROM people")
			require.ErrorIs(f, err, enough)
			require.Equal(f, 1, calls)

			err = execAlone(f.ctx, f.source, "SELECT * FROM absent")
			require.ErrorContains(f, err, "absent")
			require.False(f, engine.IsPassing(err))
		}},
		{"Rollback works under an ended context", func(f *sourceFixture) {
			ctx, cancel := context.WithCancel(f.ctx)
			defer cancel()
			tx, err := f.source.Begin(ctx, engine.Write)
			require.NoError(f, err)
			defer tx.Rollback()
			_, err = tx.Exec(ctx, "DELETE FROM people")
			require.NoError(f, err)
			cancel()
			_, err = tx.Exec(ctx, "DELETE FROM people")
			require.ErrorIs(f, err, context.Canceled)
			tx.Rollback()
			f.exec("DELETE FROM people WHERE id > 1")
			f.requireIDs(row{1})
		}},
		{"a lock has one holder", func(f *sourceFixture) {
			lock := func(name string) (context.Context, func()) {
				held, release, err := f.source.TryLock(f.ctx, name)
				require.NoError(f, err)
				return held, release
			}
			held, release := lock("a/b")
			_, _, err := f.source.TryLock(f.ctx, "a/b")
			require.ErrorIs(f, err, engine.ErrLocked)
			_, releaseOther := lock("a/B")
			releaseOther()
			require.NoError(f, held.Err())
			release()
			_, release = lock("a/b")
			release()
		}},
	}
}

func catalogChecks() []check[*sourceFixture] {
	return []check[*sourceFixture]{
		{"Tables lists only the user's, in order", func(f *sourceFixture) {
			own := f.source.Dialect().Own("state")
			if own.Schema != "" {
				f.exec("CREATE SCHEMA " + engine.Quote(own.Schema))
			}
			f.exec("CREATE TABLE animals (n bigint); CREATE VIEW a_view AS SELECT 1; CREATE TABLE " + own.SQL() + " (n bigint)")
			names, err := f.begin(engine.Read).Tables(f.ctx)
			require.NoError(f, err)
			require.Equal(f, []engine.Name{defaultName(f.source, "animals"), f.people.Name}, names)
			others, err := f.begin(engine.Read).Others(f.ctx)
			require.NoError(f, err)
			require.Equal(f, map[engine.Name]string{defaultName(f.source, "a_view"): "a view"}, others)
		}},
		{"Describe takes names as people write them", func(f *sourceFixture) {
			f.exec(`CREATE TABLE "Odd.""Name" (n bigint)`)
			require.Equal(f, defaultName(f.source, `Odd."Name`), f.describe(`"Odd.""Name"`).Name)
			for _, name := range []string{"PEOPLE", `"people"`, f.people.Name.String(), f.people.Name.SQL()} {
				require.Equal(f, f.people, f.describe(name))
			}
			_, err := f.source.Describe(f.ctx, "absent")
			require.ErrorIs(f, err, engine.ErrNotFound)
			require.ErrorContains(f, err, "absent")

			tables, err := f.begin(engine.Read).DescribeAll(f.ctx, []engine.Name{defaultName(f.source, "absent"), f.people.Name})
			require.NoError(f, err)
			require.Equal(f, []*engine.Table{nil, f.people}, tables)
		}},
		{"Describe gives columns and constraints", func(f *sourceFixture) {
			f.exec(`CREATE TABLE orders (
				region text NOT NULL, n bigint NOT NULL, total numeric(10,2) DEFAULT 0 CHECK (total >= 0),
				buyer bigint REFERENCES people (id), twice bigint GENERATED ALWAYS AS (n * 2) STORED,
				PRIMARY KEY (n, region))`)
			t := f.describe("orders")
			require.Equal(f, f.source.Dialect(), t.Dialect)
			require.Equal(f, engine.Key{"n", "region"}, t.Key)
			require.Equal(f, []string{"region", "n", "total", "buyer"}, engine.Names(t.Written()))
			region, n, total := t.Columns[0], t.Columns[1], t.Columns[2]
			require.Equal(f, row{engine.KindText, engine.KindInteger, true}, row{region.Kind, n.Kind, n.NotNull})
			require.Equal(f, row{engine.KindDecimal, 10, 2, false}, row{total.Kind, total.Precision, total.Scale, total.NotNull})
			require.Contains(f, total.Default, "0")
			require.Len(f, t.Checks, 1)
			require.Len(f, t.Indexes, 1)
			require.True(f, t.Indexes[0].Primary && t.Indexes[0].Unique)
			require.Len(f, t.ForeignKeys, 1)
			key := t.ForeignKeys[0]
			require.Equal(f, row{[]string{"buyer"}, f.people.Name, []string{"id"}}, row{key.Columns, key.Parent, key.ParentColumns})
		}},
		{"a unique index is a key only if whole and NOT NULL", func(f *sourceFixture) {
			f.exec(`
				CREATE TABLE codes (nullable text UNIQUE, part bigint NOT NULL, code text NOT NULL);
				CREATE UNIQUE INDEX codes_part ON codes (part) WHERE part > 0;
				CREATE UNIQUE INDEX codes_lower ON codes (lower(code))`)
			require.Empty(f, f.describe("codes").Key)
			f.exec("CREATE UNIQUE INDEX codes_code ON codes (code)")
			require.Equal(f, engine.Key{"code"}, f.describe("codes").Key)
		}},
	}
}
