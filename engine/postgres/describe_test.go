package postgres

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/pgtest"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

func TestDescribeTable(t *testing.T) {
	db := newSourceDB(t, `
		CREATE TABLE parent ("a)" int, b int, PRIMARY KEY (b, "a)")); CREATE SEQUENCE shared;
		CREATE TABLE t (
			id int8 GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, n serial, m int DEFAULT nextval('shared'),
			price numeric(12, 2) CONSTRAINT positive CHECK (price > 0), s text COLLATE "C", r int4range,
			twice int GENERATED ALWAYS AS (n * 2) STORED,
			CONSTRAINT u UNIQUE (n) INCLUDE (m) DEFERRABLE, CONSTRAINT x EXCLUDE USING gist (r WITH &&));
		ALTER TABLE t DROP gone, ADD CONSTRAINT f FOREIGN KEY (m, n) REFERENCES parent ON DELETE CASCADE NOT VALID;
		CREATE INDEX i ON t (lower(s) text_pattern_ops, n DESC NULLS LAST) WITH (fillfactor = 50) WHERE n > 0;
		CREATE INDEX tablerelay_reading ON t (m); CREATE INDEX invalid ON t (m);
		UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'invalid'::regclass;
		CREATE TRIGGER quiet BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
		CREATE POLICY mine ON t USING (true); SELECT setval('shared', 7)`)
	table := db.table("t")
	public := func(name string) engine.Name { return engine.Name{Schema: "public", Name: name} }
	assert.Equal(t, []engine.Column{
		{Name: "id", ID: 1, Type: "bigint", Kind: engine.KindInteger, NotNull: true, Identity: "ALWAYS"},
		{Name: "n", ID: 3, Type: "integer", Kind: engine.KindInteger, NotNull: true, Default: "nextval('public.t_n_seq'::regclass)"},
		{Name: "m", ID: 4, Type: "integer", Kind: engine.KindInteger, Default: "nextval('public.shared'::regclass)"},
		{Name: "price", ID: 5, Type: "numeric(12,2)", Kind: engine.KindDecimal, Precision: 12, Scale: 2},
		{Name: "s", ID: 6, Type: "text", Kind: engine.KindText, Collation: `"C"`},
		{Name: "r", ID: 7, Type: "int4range", Kind: engine.KindOther},
		{Name: "twice", ID: 8, Type: "integer", Kind: engine.KindInteger, Generated: "(n * 2)"},
	}, table.Columns)
	assert.Equal(t, engine.Key{"id"}, table.Key)
	assert.Equal(t, []engine.Index{
		{Name: "t_pkey", Parts: []engine.IndexPart{{Column: "id"}}, Primary: true, Unique: true, Constraint: true},
		{Name: "i", Where: "(n > 0)", Options: "WITH (fillfactor='50')", Parts: []engine.IndexPart{
			{Expression: "lower(s)", Collation: `"C"`, Class: "text_pattern_ops"}, {Column: "n", Descending: true, Nulls: "LAST"},
		}},
		{Name: "u", Parts: []engine.IndexPart{{Column: "n"}}, Unique: true, Constraint: true, Include: []string{"m"}, Options: "DEFERRABLE"},
		{Name: "x", Parts: []engine.IndexPart{{Column: "r"}}, Constraint: true, Method: "gist", Definition: "EXCLUDE USING gist (r WITH &&)"},
	}, table.Indexes)
	assert.Equal(t, []engine.Check{{Name: "positive", Expression: "(price > (0)::numeric)"}}, table.Checks)
	assert.Equal(t, []engine.ForeignKey{{
		Name: "f", Columns: []string{"m", "n"}, Parent: public("parent"), ParentColumns: []string{"b", "a)"},
		Options: "ON DELETE CASCADE", NotValid: true,
	}}, table.ForeignKeys)
	require.Len(t, table.Sequences, 3)
	assert.True(t, table.Sequences[0].Owned && table.Sequences[1].Owned)
	assert.Equal(t, engine.Sequence{
		Name: public("shared"), Column: "m", Last: new(int64(7)),
		Options: "AS bigint INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1 NO CYCLE",
	}, table.Sequences[2])
	assert.Equal(t, []string{"policy mine", "trigger quiet"}, table.Extras)

	tx := db.open(engine.Read)
	_, err := tx.DescribeAll(t.Context(), []engine.Name{table.Name})
	require.NoError(t, err)
	db.run("SET lock_timeout = '5s'; TRUNCATE t RESTART IDENTITY") // Describing kept no lock, even on a sequence.
}

func TestDescribedTypesCanBeCreatedAndRelayed(t *testing.T) {
	const create = `CREATE TABLE t (k pair[], r span, m span_multirange, d price, c citext, s text COLLATE blind, u uuid DEFAULT uuid_generate_v4(),
		o regclass[], a aclitem, w money, i isbn);`
	source := newSourceDB(t, `CREATE EXTENSION citext; CREATE EXTENSION pg_trgm; CREATE EXTENSION "uuid-ossp"; CREATE EXTENSION isn;`+blindCollation+`
		CREATE TYPE mood AS ENUM ('b', 'it''s'); CREATE DOMAIN amount AS numeric(9, 2) DEFAULT 1 CHECK (VALUE > 0);
		CREATE DOMAIN price AS amount; CREATE TYPE pair AS (m mood[], p price, s text COLLATE "C");
		CREATE TYPE span AS RANGE (subtype = float8, subtype_diff = float8mi);`+create+`
		CREATE INDEX ON t USING gist ((c::text) gist_trgm_ops (siglen = 32));
		INSERT INTO t (k, r, m, c) VALUES (ARRAY[('{b}', 2, 'x')::pair], '[1,2)', '{[1,2)}', 'Ab')`)
	table := source.table("t")
	assert.Equal(t, "public.gist_trgm_ops (siglen=32)", table.Indexes[0].Parts[0].Class)
	assert.Equal(t, engine.Column{Name: "d", ID: 4, Type: "public.price", Kind: engine.KindDecimal, Precision: 9, Scale: 2}, *table.Column("d"))
	for i, c := range table.Columns {
		assert.Equal(t, i >= 7, c.TextOnly, c.Name)
	}

	target := newSourceDB(t, sqltext.Join(table.Types, ";", func(t engine.Type) string { return t.Create })+";"+create+
		"CREATE INDEX ON t USING gist ((c::text) gist_trgm_ops)")
	assert.Len(t, table.Types, 10)
	assert.ElementsMatch(t, table.Types, target.table("t").Types)

	target.run("ALTER TABLE t DROP a, DROP i") // Binary COPY wants a reader for every column, listed or not.
	sel := engine.Selection{Columns: table.Columns[:7]}
	var data bytes.Buffer
	from, to := source.open(engine.Read), target.open(engine.Write)
	_, err := from.Read(table, sel).Copy(t.Context(), &data, engine.CopyBinary)
	require.NoError(t, err)
	conn, _ := Unwrap(to)
	_, err = conn.PgConn().CopyFrom(t.Context(), &data, "COPY t (k, r, m, d, c, s, u) FROM STDIN (FORMAT binary)")
	require.NoError(t, err)
	assert.Equal(t, source.rows(from, table, sel), target.rows(to, table, sel))
}

func TestFindTables(t *testing.T) {
	db := newSourceDB(t, partitionedSchema+`CREATE TABLE "Orders" (a int UNIQUE, b int NOT NULL UNIQUE); CREATE TABLE orders ();
		CREATE TABLE "Ab" (); CREATE TABLE "aB" (); CREATE TABLE "Only" (); CREATE VIEW v AS SELECT 1;
		CREATE SCHEMA tablerelay; CREATE TABLE tablerelay.own (); CREATE TEMP TABLE brief ()`)
	names, err := db.open(engine.Read).Tables(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "Ab Only Orders aB orders p p3", sqltext.Join(names, " ", func(n engine.Name) string { return n.Name }))
	for given, want := range map[string]string{"Orders": "Orders", "ORDERS": "orders", `public."Orders"`: "Orders", "PUBLIC.only": "Only"} {
		assert.Equal(t, want, db.table(given).Name.Name)
	}
	for _, missing := range []string{"v", `"only"`, "own", "", `"`, "a.b.c"} {
		_, err = db.Describe(t.Context(), missing)
		require.ErrorIs(t, err, engine.ErrNotFound, missing)
	}
	_, err = db.Describe(t.Context(), "ab")
	require.ErrorContains(t, err, "could mean")

	assert.Equal(t, engine.Key{"b"}, db.table("Orders").Key)
	p := db.table("p")
	assert.Equal(t, engine.Key{"id"}, p.Key)
	assert.Equal(t, "RANGE (id)", p.PartitionBy)
	assert.Equal(t, engine.Partition{Name: engine.Name{Schema: "public", Name: "p1"}, Parent: p.Name, Bound: "FOR VALUES FROM (0) TO (10)"}, p.Partitions[0])
	db.run("ALTER TABLE p ATTACH PARTITION p3 DEFAULT")
	assert.Empty(t, db.table("p").Key)
}

func TestDescribePagila(t *testing.T) {
	schema, err := os.ReadFile("../../../shared/samples/pagila/pagila-schema.sql")
	if err != nil {
		t.Skip("the Pagila sample is not here")
	}
	db := newSourceDB(t, string(schema))
	tx := db.open(engine.Read)
	names, err := tx.Tables(t.Context())
	require.NoError(t, err)
	tables, err := tx.DescribeAll(t.Context(), names)
	require.NoError(t, err)
	require.Len(t, tables, 15)
	for _, table := range tables {
		assert.NotEmpty(t, table.Key, table.Name)
	}
	assert.Equal(t, "mpaa_rating year", sqltext.Join(db.table("film").Types, " ", func(t engine.Type) string { return t.Name.Name }))
	assert.NotEmpty(t, db.table("payment").Partitions)
}

func TestExamine(t *testing.T) {
	db := newSourceDB(t, `CREATE TABLE t (id int, s text, at timestamptz);
		CREATE FUNCTION steady(int) RETURNS int IMMUTABLE RETURN $1; CREATE FUNCTION to_char(int) RETURNS int STABLE RETURN $1`)
	table := db.table("t")
	for filter, drifts := range map[string]bool{
		"id > 1": false, "at::date > '2024-01-01'": false, "concat(s, id) || id <> to_char(at, 'YYYY')": false, "s = 'now'": false,
		"steady(id) = 1": false, "at + interval '1 day' > '2024-01-01'::date AND extract(year FROM at) = 1": false, "s <> '{SUBLINK '": false,
		"id IN (SELECT 1)": true, "at > now()": true, "at > 'today'": true, "at > 'now'::text::date": true, "at > CURRENT_DATE": true,
		"random() > 0.5": true, "s = CURRENT_USER": true, "s = current_setting('work_mem')": true, "to_char(id) = 1": true,
		"age(at) > '1 day'": true, "at > $1": true,
	} {
		args := []engine.Value{engine.TextValue("yesterday")}
		found, err := db.Examine(t.Context(), table, engine.Selection{Filter: engine.Condition{SQL: filter, Args: args}})
		require.NoError(t, err, filter)
		assert.Equal(t, drifts, found.Drift != "", "%s: %s", filter, found.Drift)
	}
	found, err := db.Examine(t.Context(), table, engine.Selection{Columns: []engine.Column{
		table.Columns[0], {Name: "n", Expression: "id::numeric(5, 1)"}, {Name: "m", Expression: "id::money"}, {Name: "d", Expression: "now()"},
	}})
	require.NoError(t, err)
	assert.Equal(t, engine.Column{Name: "n", Expression: "id::numeric(5, 1)", Type: "numeric(5,1)", Kind: engine.KindDecimal, Precision: 5, Scale: 1}, found.Columns[1])
	assert.True(t, found.Columns[2].TextOnly)
	assert.Contains(t, found.Drift, "now")
	_, err = db.Examine(t.Context(), table, engine.Selection{Filter: engine.Condition{SQL: "missing = 1"}})
	require.ErrorContains(t, err, "missing")
}

func TestExamineNamesTheGrant(t *testing.T) {
	owner := newSourceDB(t, "CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 id")
	db := sourceAt(t, pgtest.Role(t, owner.url), "")
	table := db.table("s.t")
	_, err := db.Examine(t.Context(), table, engine.Selection{})
	require.ErrorContains(t, err, "GRANT USAGE ON SCHEMA s")
	_, grants, _ := strings.Cut(err.Error(), "run:")
	owner.run(grants)
	_, err = db.Examine(t.Context(), table, engine.Selection{})
	require.NoError(t, err)

	owner.run("ALTER TABLE s.t ENABLE ROW LEVEL SECURITY")
	_, err = db.Examine(t.Context(), table, engine.Selection{})
	require.ErrorContains(t, err, "BYPASSRLS")
	_, err = readRows(t.Context(), db.open(engine.Read).Read(table, engine.Selection{}))
	require.ErrorContains(t, err, "row-level security")
}

func TestExamineRefusesAnUnloggedTableOnAStandby(t *testing.T) {
	cluster := pgtest.Start(t)
	url := cluster.URL(t)
	primary := sourceAt(t, url, "CREATE UNLOGGED TABLE fleeting (id int); CREATE TABLE lasting (id int)")
	fleeting, lasting := primary.table("fleeting"), primary.table("lasting")
	require.NoError(t, os.WriteFile(filepath.Join(cluster.Server.DataDir(), "standby.signal"), nil, 0o644))
	cluster.Restart(t)

	standby := New(pgtest.Pool(t, url))
	_, err := standby.Examine(t.Context(), fleeting, engine.Selection{})
	require.ErrorContains(t, err, "connect to the primary")
	_, err = standby.Examine(t.Context(), lasting, engine.Selection{})
	require.NoError(t, err)
}
