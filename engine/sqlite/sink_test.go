package sqlite_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/dbtest"
)

func TestAffinityNeverChangesAValue(t *testing.T) {
	for _, c := range []struct {
		declared string
		value    any
	}{
		{"INTEGER)", "007"}, {"INTEGER)", " 7"}, {"REAL)", 1<<53 + 1}, {"NUMERIC)", "0.12345678901234567891"},
		{"DATE)", "1e3"}, {"INTEGER PRIMARY KEY)", nil}, {"INTEGER PRIMARY KEY)", 1.5}, {"INT) STRICT", "x"},
		{"NOT NULL ON CONFLICT REPLACE DEFAULT 1)", nil},
	} {
		d := newDB(t, "CREATE TABLE t (id INT, v "+c.declared)
		table := d.table("t")
		table.Key = engine.Key{"id"}
		err := d.insert(table, fromPostgres(feed(2, 7, c.value), engine.Column{}, engine.Column{Kind: engine.KindText}))
		require.ErrorIs(t, err, engine.ErrMisfit, c)
		require.ErrorContains(t, err, "row id=7, column v")
	}
	d := newDB(t, "CREATE TABLE t (v TEXT)")
	require.ErrorIs(t, d.insert(d.table("t"), feed(1, 7)), engine.ErrMisfit)
}

func TestARefusedRowIsNamed(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, v UNIQUE ON CONFLICT REPLACE)")
	var values []any
	for id := range 200 {
		values = append(values, id, id%150)
	}
	require.ErrorContains(t, d.insert(d.table("t"), feed(2, values...)), "row id=150:")
}

func TestOverlappingLoad(t *testing.T) {
	const blind = "CREATE TABLE t (k TEXT COLLATE NOCASE PRIMARY KEY, v)"
	d := newDB(t, blind)
	design := d.table("t")
	require.Error(t, d.insert(design, feed(2, "ab", 1, "ab", 2)))
	design.Overlapping = true
	require.NoError(t, d.insert(design, feed(2, "ab", 1, "AB", 2, "c", 3, "c", 4)), "the key was respelt during the load")
	require.NoError(t, d.merge(design, feed(1, "ab", "AB", "c"), feed(2, "AB", 2, "c", 4)))
	require.Equal(t, []string{"'AB' 2", "'c' 4"}, d.query("SELECT * FROM t ORDER BY k"))

	require.Error(t, d.insert(design, fromPostgres(feed(2, "de", 1, "DE", 2))), "the source tells them apart")
	design.Columns[0].Collation = ""
	require.Error(t, d.insert(design, feed(2, "de", 1, "DE", 2)), "the source tells them apart")
}

func TestMergeMatchesSpelling(t *testing.T) {
	for _, index := range []string{"", "CREATE INDEX i ON t (k)", "CREATE INDEX i ON t (k COLLATE RTRIM, v)"} {
		d := newDB(t, `CREATE TABLE t (k COLLATE NOCASE, v);
			INSERT INTO t VALUES ('ab', 1), ('AB', 2), ('ab', 3), (1, 4), (1.0, 5), ('1', 6), (NULL, 7), (x'6162', 8);`+index)
		table := d.table("t")
		table.Key = engine.Key{"k"}
		require.NoError(t, d.merge(table, feed(1, "ab", "ab", 1, nil, "absent"), feed(2, "ab", 9)))
		require.Equal(t, []string{"2", "5", "6", "8", "9"}, d.query("SELECT v FROM t ORDER BY v"), index)
	}
}

func TestMergeKeepsTheTargetsOwnColumns(t *testing.T) {
	d := newDB(t, `CREATE TABLE t (own INTEGER PRIMARY KEY, k TEXT UNIQUE, u UNIQUE, note DEFAULT fresh);
		INSERT INTO t VALUES (1, 'a', 1, 'mine'), (2, 'gone', 3, ''), (3, 'b', 2, NULL)`)
	design := &engine.Table{Name: engine.Name{Name: "t"}, Key: engine.Key{"k"}, Columns: []engine.Column{{Name: "k"}, {Name: "u"}}}
	rows := feed(2, "new", 3, "a", 2, "b", 1)
	want := []string{"1 'a' 2 'mine'", "3 'b' 1 NULL", "4 'new' 3 'fresh'"}
	require.NoError(t, d.merge(design, feed(1, "a", "b", "gone", "new"), rows))
	require.Equal(t, want, d.query("SELECT * FROM t"))

	stage := engine.SQLite.Own("stage")
	require.NoError(t, d.write(func(tx fullTx) error {
		require.NoError(t, tx.CreateStage(t.Context(), design, stage))
		require.NoError(t, second(tx.Insert(t.Context(), design.Stage(stage), rows)))
		return tx.Publish(t.Context(), design, stage)
	}))
	require.Equal(t, want, d.query("SELECT * FROM t"))
}

func TestPublishManyBatches(t *testing.T) {
	d := newDB(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (0, 0);
		CREATE TABLE stage AS SELECT n AS id, zeroblob(iif(n = 50, 5000000, 30000)) AS v FROM `+series(100))
	table := d.table("t")
	require.NoError(t, d.write(func(tx fullTx) error { return tx.Publish(t.Context(), table, engine.Name{Name: "stage"}) }))
	require.Equal(t, []string{"100 5050 7970000"}, d.query("SELECT count(*), sum(id), sum(length(v)) FROM t"))
}

func TestInspect(t *testing.T) {
	const table = "CREATE TABLE t (A TEXT); CREATE TABLE log (t); "
	design := &engine.Table{Name: engine.Name{Name: "t"}, Columns: []engine.Column{{Name: "a", Type: "INTEGER"}}}
	for script, fault := range map[string]string{
		"CREATE VIEW t AS SELECT 1 AS a": "is a view",
		"CREATE TABLE t (b)":             "no column a",
		"CREATE TABLE t (a, b NOT NULL)": "NOT NULL",
		table + "CREATE TRIGGER x AFTER INSERT ON t BEGIN UPDATE OR FAIL 'T' SET a = 1; END": "would write",
		table + "CREATE TRIGGER x BEFORE DELETE ON t BEGIN SELECT RAISE(IGNORE); END":        "can skip",
		table + `CREATE TRIGGER x AFTER INSERT ON t BEGIN INSERT INTO log VALUES (1); END;
			CREATE TRIGGER y AFTER INSERT ON log BEGIN DELETE FROM t; END`: "would write",
		table + "CREATE TRIGGER x AFTER UPDATE ON t BEGIN INSERT INTO log (t) VALUES (new.a); END": "",
	} {
		sites, err := newDB(t, script).Inspect(t.Context(), []*engine.Table{design}, nil)
		require.NoError(t, err)
		if fault != "" {
			require.ErrorContains(t, sites[0].Err, fault)
			continue
		}
		require.NoError(t, sites[0].Err)
		require.Equal(t, "TEXT", sites[0].Existing.Columns[0].Type)
	}
	sites, err := newDB(t, "").Inspect(t.Context(), []*engine.Table{design, {Name: engine.Name{Name: "T"}}}, nil)
	require.NoError(t, err)
	require.ErrorContains(t, sites[1].Err, "for one")
}

func TestAlterKeepsWhatIsTheUsers(t *testing.T) {
	d := newDB(t, `CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, a NUMERIC(5,2) NOT NULL, b, gone NOT NULL CHECK (gone > 0), CHECK (id < 99));
		CREATE UNIQUE INDEX lost ON t (b); INSERT INTO t VALUES (1, 12.5, 'b', 1), (50, 1, 1, 1); DELETE FROM t WHERE id = 50`)
	before := d.table("t")
	for i := range before.Columns {
		before.Columns[i].ID = i + 1
	}
	d.exec(`CREATE INDEX mine ON t (a); CREATE VIEW v AS SELECT a FROM t; CREATE TABLE child (p REFERENCES t);
		CREATE TRIGGER log AFTER INSERT ON t BEGIN INSERT INTO child VALUES (new.id); END`)
	after := *before
	after.Name.Name, after.Checks, after.Indexes = "u", nil, before.Indexes[:1]
	after.Columns = []engine.Column{
		before.Columns[0], {Name: "b", ID: 2, Type: "TEXT"}, {Name: "a", ID: 3}, {Name: "c", ID: 5, NotNull: true, Default: "7"},
		{Name: "d", ID: 6, NotNull: true},
	}
	require.NoError(t, d.write(func(tx fullTx) error { return second(tx.Alter(t.Context(), before, &after)) }))
	d.exec("INSERT INTO u (a) VALUES ('b'); INSERT INTO u (id, gone) VALUES (100, 0)")
	require.Equal(t, []string{"1 '12.50' 'b' 1 7 NULL", "51 NULL 'b' NULL 7 NULL"}, d.query("SELECT id, b, a, gone, c, d FROM u LIMIT 2"))
	require.Equal(t, []string{"51", "100"}, d.query("SELECT * FROM child"))
	require.Len(t, d.query("SELECT * FROM v"), 3)
	require.Equal(t, "u", d.table("child").ForeignKeys[0].Parent.Name)
	require.Equal(t, "mine", d.table("u").Indexes[1].Name)
	require.Equal(t, []string{"'ok'"}, d.query("PRAGMA integrity_check"))

	narrow := after
	narrow.Columns = slices.Clone(after.Columns)
	narrow.Columns[1].Type = "INTEGER"
	require.ErrorContains(t, d.write(func(tx fullTx) error { return second(tx.Alter(t.Context(), &after, &narrow)) }), "cannot go from")
}

func TestANewColumnNeverShowsADroppedOnesValues(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, left_behind, early); INSERT INTO t VALUES (1, 'old', NULL)")
	after := d.table("t")
	before := *after
	before.Columns = after.Columns[:1]
	require.NoError(t, d.write(func(tx fullTx) error { return second(tx.Alter(t.Context(), &before, after)) }))
	require.Equal(t, []string{"id", "left_behind_dropped", "early", "left_behind"}, engine.Names(d.table("t").Columns))
	require.Equal(t, []string{"1 'old' NULL NULL"}, d.query("SELECT * FROM t"))
}

func TestCreateNamesTheTableOfWhatItLeavesOut(t *testing.T) {
	t.Parallel()
	tx, err := dbtest.SQLite(t).Engine.(*sqlite.Engine).BeginWrite(t.Context(), engine.Write)
	require.NoError(t, err)
	defer tx.Rollback()
	table := func(name, collation string) *engine.Table {
		return &engine.Table{
			Name: engine.Name{Name: name}, Dialect: engine.SQLite, Columns: []engine.Column{{Name: "v", Type: "TEXT", Collation: collation}},
		}
	}
	omitted, err := tx.(engine.Builder).Create(t.Context(), table("a", ""), table("b", `"theirs"`))
	require.NoError(t, err)
	require.Equal(t, []string{`b: collation "theirs" of column v`}, omitted)
}
