package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func TestDesignFromSQLiteAndWiden(t *testing.T) {
	db, ctx := newOrdinarySink(t, ""), t.Context()
	source := &engine.Table{
		Name: engine.Name{Schema: "public", Name: "t"}, Dialect: engine.SQLite, Key: engine.Key{"k"},
		Columns: []engine.Column{
			{Name: "k", Type: "TEXT", Kind: engine.KindText},
			{Name: "n", Type: "INTEGER", Kind: engine.KindInteger, Default: "-1"},
			{Name: "any", Kind: engine.KindOther, Default: "(random())"},
			{Name: "zoned", Type: "DATETIME", Kind: engine.KindTimestamp, Default: "CURRENT_TIMESTAMP"},
			{Name: "mixed", Type: "DATETIME", Kind: engine.KindTimestamp},
			{Name: "raw", Type: "TEXT", Kind: engine.KindText},
			{Name: "ok", Type: "BOOLEAN", Kind: engine.KindBoolean, Default: "TRUE", NotNull: true},
		},
		Indexes: []engine.Index{
			{Name: "partial", Parts: []engine.IndexPart{{Column: "n"}}, Where: "n > 0"},
			{Name: "sqlite_autoindex_t_1", Primary: true, Unique: true, Parts: []engine.IndexPart{{Column: "k"}}},
		},
	}
	design, omitted, err := db.Design(source)
	require.NoError(t, err)
	assert.Equal(t, []string{"public.t: default (random()) of column any", "public.t: index partial"}, omitted)
	feed := sinkFeed(engine.SQLite, source.Columns,
		nil, 1, 1, "2024-01-02T03:04:05Z", "2024-01-02 03:04", "a\x00", 1,
		"a", 2.5, "2", nil, 1704164645, "b", 0)
	wider, changes, err := db.Widen(ctx, design, feed)
	require.NoError(t, err)
	assert.NotEmpty(t, changes)
	var types []string
	for _, c := range wider.Columns {
		types = append(types, c.Type)
	}
	assert.Equal(t, []string{"text", "numeric", "text", "timestamp with time zone", "text", "bytea", "boolean"}, types)
	assert.True(t, design.Indexes[0].Primary && !wider.Indexes[0].Primary && wider.Indexes[0].Unique)

	require.NoError(t, db.write(func(tx fullSinkTx) error { _, err := tx.Create(ctx, design); return err }))
	require.ErrorIs(t, db.insert(design, feed), engine.ErrMisfit)
	require.NoError(t, db.write(func(tx fullSinkTx) error {
		require.NoError(t, tx.Drop(ctx, design.Name))
		_, err := tx.Create(ctx, wider)
		return err
	}))
	require.NoError(t, db.insert(wider, feed))
	db.exec("INSERT INTO t (k) VALUES ('b')")
	assert.Equal(t, []string{"(,1,t)", "(a,2.5,f)", "(b,-1,t)"}, db.rows("SELECT k, n, ok FROM t"))
}

func TestDesignInspectRefuses(t *testing.T) {
	db := newOrdinarySink(t, `CREATE TABLE model (id bigint PRIMARY KEY, n numeric(12,4));
		CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'`)
	design := db.table("model")
	design.Name = engine.Name{Schema: "s", Name: "t"}
	assert.Equal(t, engine.Site{}, db.site(design))
	const like = "CREATE TABLE s.t (LIKE model INCLUDING ALL);"
	for setup, want := range map[string]string{
		"CREATE VIEW s.t AS TABLE model":                                                     "view",
		"CREATE TABLE s.t (id bigint)":                                                       "no column n",
		"CREATE TABLE s.t (id int, n numeric)":                                               "column id is integer",
		"CREATE TABLE s.t (id bigint, n numeric(12,2))":                                      "column n is numeric(12,2)",
		like + "ALTER TABLE s.t ADD mine int NOT NULL":                                       "mine is NOT NULL",
		like + "REVOKE DELETE ON s.t FROM current_user":                                      "GRANT SELECT, INSERT, UPDATE, DELETE ON s.t",
		"REVOKE CREATE ON SCHEMA s FROM current_user":                                        "GRANT USAGE, CREATE ON SCHEMA s",
		like + "ALTER TABLE s.t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY":         "row-level",
		like + "CREATE TRIGGER g BEFORE INSERT ON s.t EXECUTE FUNCTION noop()":               "trigger g would fire",
		like + "CREATE TABLE s.c (id bigint REFERENCES s.t); ALTER TABLE s.t ADD UNIQUE (n)": "swap",
	} {
		db.exec("DROP SCHEMA IF EXISTS s CASCADE; CREATE SCHEMA s;" + setup)
		assert.ErrorContains(t, db.site(design).Err, want, setup)
	}
	db.exec("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY REFERENCES a); ALTER TABLE a ADD FOREIGN KEY (id) REFERENCES b")
	sites, err := db.Inspect(t.Context(), []*engine.Table{db.table("a"), db.table("b")}, nil)
	require.NoError(t, err)
	require.ErrorContains(t, sites[0].Err, "cycle")
	require.ErrorContains(t, sites[1].Err, "cycle")
}

func TestDesignKeepsKeysApart(t *testing.T) {
	db := newSink(t, "CREATE TABLE a (k text PRIMARY KEY); CREATE TABLE b (k timestamp PRIMARY KEY)")
	typeless := []engine.Column{{Name: "k", Kind: engine.KindOther}}
	for name, spellings := range map[string][]any{"a": {"1", 1}, "b": {"2024-01-02 03:04:00", "2024-01-02T03:04"}} {
		table := db.table(name)
		require.NoError(t, db.insert(table, sinkFeed(engine.SQLite, typeless, spellings[0])))
		other := sinkFeed(engine.SQLite, typeless, spellings[1])
		require.ErrorIs(t, db.merge(table, other, other), engine.ErrMisfit)
		require.NoError(t, db.merge(table, other, sinkFeed(engine.SQLite, typeless)))
		assert.Len(t, db.rows("TABLE "+name), 1)
	}
}
