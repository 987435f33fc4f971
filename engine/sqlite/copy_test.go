package sqlite_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/sqlite"
)

// copyAll copies every table, and requires the same rows and the same description.
func copyAll(t *testing.T, source db) db {
	t.Helper()
	target, tx := newDB(t, ""), source.reader()
	names, err := tx.Tables(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, names)
	tables, err := tx.DescribeAll(t.Context(), names)
	require.NoError(t, err)
	comparable := func(table engine.Table) engine.Table {
		table.Indexes, table.Extras = nil, nil
		return table
	}
	anonymous := func(table *engine.Table) (indexes []engine.Index) {
		for _, index := range table.Indexes {
			index.Name, index.Constraint = "", false
			indexes = append(indexes, index)
		}
		return indexes
	}
	for _, table := range tables {
		name := table.Name.SQL()
		require.Empty(t, target.build(target.design(table), tx.Read(table, engine.Selection{Columns: table.Written()})))
		require.Equal(t, comparable(*table), comparable(*target.table(name)))
		require.ElementsMatch(t, anonymous(table), anonymous(target.table(name)))
		require.Equal(t, source.query("SELECT * FROM "+name+" ORDER BY 1, 2"), target.query("SELECT * FROM "+name+" ORDER BY 1, 2"))
	}
	require.NoError(t, target.write(func(tx fullTx) error {
		for _, table := range tables {
			require.NoError(t, tx.ValidateForeignKeys(t.Context(), table))
		}
		return nil
	}))
	return target
}

func TestCopyKeepsSchemaAndValues(t *testing.T) {
	source := newDB(t, `
CREATE TABLE "a ""b"".c%;{table}" ( -- a comment, with (
	id INTEGER, [select] VARCHAR ( 10 ) COLLATE nocase CONSTRAINT n NOT NULL DEFAULT plain UNIQUE, 'at' DATETIME DEFAULT CURRENT_TIMESTAMP,
	n "odd; type" DEFAULT (-1 + 2) CHECK (n <> ')'), twice INT AS (id * 2) STORED, half GENERATED ALWAYS AS (id / 2),
	p REFERENCES PARENT ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED, q,
	PRIMARY KEY (id AUTOINCREMENT), CONSTRAINT "c 1" CHECK (id > 0 /* , */), FOREIGN KEY (q) REFERENCES parent (K));
CREATE UNIQUE INDEX ix ON "a ""b"".c%;{table}" (lower([select]) COLLATE rtrim DESC, n || id COLLATE nocase, at COLLATE nocase) WHERE n > 0 -- why
;
INSERT INTO "a ""b"".c%;{table}" (id, [select], at) VALUES (1, 'a', '2024-01-02T03:04:05Z'), (2, 'b', '2024-01-02 03:04'), (3, 'c', 1704164645), (90, 'd', NULL);
DELETE FROM "a ""b"".c%;{table}" WHERE id = 90;
CREATE TABLE parent (k TEXT COLLATE nocase, v ANY, PRIMARY KEY (k DESC)) STRICT, WITHOUT ROWID;
INSERT INTO parent VALUES ('a', '007'), ('b', 7.0);
CREATE TABLE quirk (id INTEGER PRIMARY KEY DESC, rowid BLOB);
INSERT INTO quirk VALUES (NULL, 'a-b'), (NULL, x''), ('x', ''), (2.5, CAST(x'6100ff62' AS TEXT)), (5000000000, -0.0), (-9223372036854775808, 9e999);
CREATE VIRTUAL TABLE search USING fts5(body); CREATE VIEW v AS SELECT 1; CREATE TABLE tablerelay_own (a)`)
	target := copyAll(t, source)
	require.Equal(t, []string{"NULL 'a-b'", `NULL \x`, "'x' ''", "2.5f 'a\x00\xffb'", "5000000000 -0f", "-9223372036854775808 +Inff"},
		target.read("quirk", engine.Selection{}))
	require.Equal(t, "_rowid_", target.table("QUIRK").RowID)

	odd := target.table(`a "b".c%;{table}`)
	require.Equal(t, engine.Column{
		Name: "select", Type: "VARCHAR ( 10 )", Kind: engine.KindText, NotNull: true, Collation: `"nocase"`, Default: "'plain'",
	}, odd.Columns[1])
	require.Equal(t, []engine.Check{{Expression: "n <> ')'"}, {Name: "c 1", Expression: "id > 0"}}, odd.Checks)
	parent := engine.Name{Name: "parent"}
	require.Equal(t, []engine.ForeignKey{
		{Columns: []string{"p"}, Parent: parent, ParentColumns: []string{"k"}, Options: "ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED"},
		{Columns: []string{"q"}, Parent: parent, ParentColumns: []string{"k"}},
	}, odd.ForeignKeys)
	require.EqualValues(t, 90, *odd.Sequences[0].Last)
	require.ErrorContains(t, second(source.Describe(t.Context(), "search")), "virtual table")
	require.ErrorContains(t, second(source.Describe(t.Context(), "search_data")), "virtual table")

	target.exec("UPDATE " + odd.Name.SQL() + " SET q = 'orphan' WHERE id = 2")
	require.ErrorContains(t, target.write(func(tx fullTx) error { return tx.ValidateForeignKeys(t.Context(), odd) }), "row id=2, column q")
}

func TestCopyChinook(t *testing.T) {
	content, err := os.ReadFile("../../../shared/samples/chinook/Chinook_Sqlite.sqlite")
	if err != nil {
		t.Skip("the Chinook sample is not there")
	}
	path := filepath.Join(t.TempDir(), "chinook.db")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	e, err := sqlite.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	copyAll(t, db{e, t, path})
}

func TestWhatTheTargetLacksIsLeftOut(t *testing.T) {
	d := newDB(t, "")
	design := d.design(&engine.Table{
		Name: engine.Name{Name: "t"}, Dialect: engine.SQLite, Key: engine.Key{"a"},
		Columns: []engine.Column{{Name: "a", Collation: `"own"`, Default: "own()"}},
		Checks:  []engine.Check{{Expression: "own(a)"}, {Expression: "t.a > 0"}},
		Indexes: []engine.Index{{Name: "t", Parts: []engine.IndexPart{{Expression: "own(a)"}}}},
	})
	require.Len(t, d.build(design, feed(1, 1)), 4)
	require.Len(t, d.table("t").Checks, 1)
	require.ErrorContains(t, d.insert(design, feed(1, 1)), "row a=1")
}

func TestFromPostgres(t *testing.T) {
	d := newDB(t, "")
	table := &engine.Table{
		Name: engine.Name{Name: "t"}, Dialect: engine.Postgres, Key: engine.Key{"id"},
		Columns: []engine.Column{
			{Name: "id", Kind: engine.KindInteger, Default: "nextval('s'::regclass)"},
			{Name: "price", Kind: engine.KindDecimal, Precision: 15, Scale: 2, Default: "'-1.50'::numeric"},
			{Name: "long", Kind: engine.KindDecimal, Default: "0.10"},
			{Name: "ratio", Kind: engine.KindFloat},
			{Name: "paid", Kind: engine.KindBoolean, Default: "true"},
			{Name: "at", Kind: engine.KindTimestampTZ, Default: "now()"},
			{Name: "note", Kind: engine.KindText, Default: "'it''s'::character varying(9)"},
		},
		Indexes: []engine.Index{
			{Name: "gin", Method: "gin", Parts: []engine.IndexPart{{Column: "note"}}},
			{Name: "t_pkey", Primary: true, Unique: true, Parts: []engine.IndexPart{{Column: "id"}}},
		},
		Sequences: []engine.Sequence{{Column: "id", Last: new(int64(40))}},
	}
	design, omitted, err := d.Design(table)
	require.NoError(t, err)
	require.Equal(t, []string{"default of column at: now()", "index gin"}, omitted)
	d.build(design, fromPostgres(feed(7,
		1, "9999999999999.99", "1.10", math.NaN(), false, nil, "007",
		2, "NaN", "NaN", 5.0, true, nil, "",
		3, "10.00", nil, math.Inf(-1), nil, nil, nil), table.Columns...))
	d.exec("INSERT INTO t DEFAULT VALUES")
	require.Equal(t, []string{
		"1 9.99999999999999e+12f '1.10' 'NaN' 0 NULL '007'", "2 'NaN' 'NaN' 5f 1 NULL ''", "3 10 NULL -Inff NULL NULL NULL",
		"41 -1.5f '0.10' NULL 1 NULL 'it's'",
	}, d.query("SELECT * FROM t"))

	negativeZero := fromPostgres(feed(7, 4, nil, nil, math.Copysign(0, -1), nil, nil, nil), table.Columns...)
	require.ErrorIs(t, d.insert(design, negativeZero), engine.ErrMisfit)
	wider, changes, err := d.Widen(t.Context(), design, negativeZero)
	require.NoError(t, err)
	require.Len(t, changes, 1)
	require.NoError(t, d.write(func(tx fullTx) error { return second(tx.Alter(t.Context(), design, wider)) }))
	require.NoError(t, d.insert(wider, negativeZero))
	require.Equal(t, []string{"5f", "-0f"}, d.query("SELECT ratio FROM t WHERE id IN (2, 4)"))

	table.Columns[1].Name = "ID"
	_, _, err = d.Design(table)
	require.ErrorContains(t, err, "for one")
}
