package postgres_test

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

// rebuild copies every table as a load would, and returns the source's tables and what was left out.
func rebuild(t *testing.T, source, target sinkDB, decode bool) (tables []*engine.Table, omitted []string) {
	ctx := t.Context()
	read, err := source.Begin(ctx, engine.Read)
	require.NoError(t, err)
	defer read.Rollback()
	names, err := read.Tables(ctx)
	require.NoError(t, err)
	tables, err = read.DescribeAll(ctx, names)
	require.NoError(t, err)
	note := func(more []string, err error) {
		t.Helper()
		require.NoError(t, err)
		omitted = append(omitted, more...)
	}
	require.NoError(t, target.write(func(tx fullSinkTx) error {
		note(tx.Create(ctx, tables...))
		for _, table := range tables {
			feed := read.Read(table, engine.Selection{Columns: table.Written()})
			if decode {
				feed.Copy = nil
			}
			_, err := tx.Insert(ctx, table, feed)
			require.NoError(t, err)
			for _, index := range table.Indexes {
				note(tx.CreateIndex(ctx, table, index))
			}
			require.NoError(t, errors.Join(tx.Analyze(ctx, table), tx.SetSequences(ctx, table)))
		}
		for _, table := range tables {
			note(tx.AddForeignKeys(ctx, table))
			require.NoError(t, tx.ValidateForeignKeys(ctx, table))
		}
		return nil
	}))
	slices.Sort(omitted) // a check that Create left out is tried again with the foreign keys
	return tables, slices.Compact(omitted)
}

func assertRebuilt(t *testing.T, source, target sinkDB, tables []*engine.Table) {
	for _, want := range tables {
		got := target.table(want.Name.SQL())
		for _, table := range []*engine.Table{want, got} {
			table.Extras, table.Locals = nil, nil
			for i := range table.Columns {
				table.Columns[i].ID = 0
			}
		}
		assert.Equal(t, want, got)
		assert.Equal(t, source.rows("TABLE "+want.Name.SQL()), target.rows("TABLE "+want.Name.SQL()))
	}
}

func TestBuildCopiesSchemaAndValues(t *testing.T) {
	source := newSink(t, `
		CREATE SCHEMA "s %"; CREATE TYPE "s %".mood AS ENUM ('sad', 'it''s'); CREATE DOMAIN cents AS numeric(6,2) CHECK (VALUE > 0);
		CREATE TYPE pair AS (m "s %".mood, c cents);
		CREATE TABLE "s %"."a"".$$;{table}" (
			id int GENERATED ALWAYS AS IDENTITY (INCREMENT 2) PRIMARY KEY, gone int, n serial, twice int GENERATED ALWAYS AS (id * 2) STORED,
			moods "s %".mood[], p pair, c cents DEFAULT 1, name text COLLATE "C" UNIQUE DEFERRABLE, r int4range, EXCLUDE USING gist (r WITH &&));
		ALTER TABLE "s %"."a"".$$;{table}" DROP gone;
		CREATE INDEX lowered ON "s %"."a"".$$;{table}" (lower(name) text_pattern_ops DESC NULLS LAST) INCLUDE (n) WITH (fillfactor = 70) WHERE n > 0;
		INSERT INTO "s %"."a"".$$;{table}" (moods, p, name, r) VALUES ('{sad,it''s}', '(sad,1.5)', E'\\.\n', '[1,2)'), (NULL, NULL, '', NULL);
		CREATE TABLE parted (id int PRIMARY KEY, a int REFERENCES "s %"."a"".$$;{table}" ON DELETE CASCADE) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10); CREATE TABLE rest PARTITION OF parted DEFAULT;
		INSERT INTO parted VALUES (1, 1), (20, 3);
		CREATE TABLE vals (j json, b jsonb, z timestamptz, d date, t time, f float8, r real, n numeric, raw bytea, c char(3));
		INSERT INTO vals VALUES ('{"a": 1,"a":2}', '{"n":9007199254740993}', '0044-03-15 01:02:03 BC', 'infinity', '24:00', 'NaN', 0.1, 'NaN', '', 'a'),
			(NULL, NULL, '12000-01-01', '0044-03-15 BC', NULL, 5e-324, '-Infinity', 1234567890123456789012345678901234567890.5, NULL, NULL);
		ALTER TABLE vals ADD CHECK (f = 0) NOT VALID`)
	for _, decode := range []bool{false, true} {
		target := newOrdinarySink(t, "")
		tables, omitted := rebuild(t, source, target, decode)
		assert.Empty(t, omitted)
		assertRebuilt(t, source, target, tables)
	}
}

func TestBuildPagila(t *testing.T) {
	schema, err := os.ReadFile("../../../shared/samples/pagila/pagila-schema.sql")
	if err != nil {
		t.Skip("the Pagila sample is not here")
	}
	sql := regexp.MustCompile(`(?m)^(ALTER .* OWNER TO .*|SET .*|SELECT pg_catalog.set_config.*|GRANT .*|REVOKE .*)$`).ReplaceAll(schema, nil)
	source, target := newSink(t, "SET LOCAL check_function_bodies = off;"+string(sql)), newSink(t, "")
	tables, omitted := rebuild(t, source, target, false)
	assert.Empty(t, omitted)
	assertRebuilt(t, source, target, tables)
}

func TestBuildLeavesOutWhatTheTargetLacks(t *testing.T) {
	source := newSink(t, `CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1;
		CREATE TABLE t (id int PRIMARY KEY DEFAULT f(1) CHECK (f(id) > 0), n int DEFAULT 7 CHECK (n > 0));
		CREATE INDEX ON t (f(n)); INSERT INTO t DEFAULT VALUES`)
	target := newSink(t, "CREATE TABLE t_pkey ()")
	tables, omitted := rebuild(t, source, target, false)
	assert.Len(t, omitted, 3)
	require.NoError(t, target.write(func(tx fullSinkTx) error {
		_, err := tx.CreateIndex(t.Context(), tables[0], tables[0].Indexes[0])
		return err
	}))
	got := target.table("t")
	assert.Equal(t, []any{"7", 1, 1}, []any{got.Columns[1].Default, len(got.Checks), len(got.Indexes)})
}

func TestBuildAlterFollowsTheSource(t *testing.T) {
	source := newSink(t, `CREATE TYPE mood AS ENUM ('b');
		CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL CHECK (a > 0), b varchar(2) DEFAULT 'x', c text NOT NULL, m mood, UNIQUE (id, b)) PARTITION BY LIST (id);
		CREATE TABLE one PARTITION OF t FOR VALUES IN (1); CREATE TABLE two PARTITION OF t FOR VALUES IN (2);
		INSERT INTO t VALUES (1, 1, 'b', 'old', 'b'), (2, 2, 'b', 'old', 'b')`)
	target := newOrdinarySink(t, "")
	tables, _ := rebuild(t, source, target, false)
	source.exec(`ALTER TYPE mood ADD VALUE 'a' BEFORE 'b'; ALTER TABLE t RENAME TO u; ALTER TABLE u DROP CONSTRAINT t_id_b_key;
		ALTER TABLE u RENAME a TO x; ALTER TABLE u RENAME b TO a; ALTER TABLE u RENAME x TO b;
		ALTER TABLE u ALTER b TYPE bigint, ALTER b DROP NOT NULL, ALTER a TYPE text, DROP c; ALTER TABLE u ADD c text;
		DROP TABLE two; CREATE TABLE more PARTITION OF u FOR VALUES IN (2, 3)`)
	next := source.table("u")
	alter := func(old, next *engine.Table) error {
		return target.write(func(tx fullSinkTx) error { _, err := tx.Alter(t.Context(), old, next); return err })
	}
	require.NoError(t, alter(tables[0], next))
	require.NoError(t, alter(next, next))
	target.exec("INSERT INTO u (id, m) VALUES (3, 'a')")
	assert.Equal(t, []string{"(1,1,b,old,b,)", "(3,,x,,a,)"}, target.rows("TABLE u"))
	got := target.table("u")
	assert.Equal(t, []any{"bigint", 1, 1}, []any{got.Column("b").Type, len(got.Indexes), len(got.Checks)})

	source.exec("ALTER TABLE u ALTER b TYPE smallint")
	require.ErrorContains(t, alter(next, source.table("u")), "cannot hold")
}

func TestBuildAlterKeepsWhatHangsOnAGeneratedColumn(t *testing.T) {
	schema := func(factor string) string {
		return `CREATE TABLE t (id int PRIMARY KEY, g int NOT NULL GENERATED ALWAYS AS (id * ` + factor + `) STORED CHECK (g > 0),
				UNIQUE (id, g)) PARTITION BY LIST (id);
			CREATE TABLE one PARTITION OF t DEFAULT; CREATE INDEX ON t (abs(g)) WHERE g > 1; INSERT INTO t VALUES (1);`
	}
	source, changed, target := newSink(t, schema("2")), newSink(t, schema("3")), newOrdinarySink(t, "")
	tables, _ := rebuild(t, source, target, false)
	alter := func() error {
		return target.write(func(tx fullSinkTx) error { _, err := tx.Alter(t.Context(), tables[0], changed.table("t")); return err })
	}
	if target.rows("SELECT current_setting('server_version_num')::int < 170000")[0] == "(t)" {
		target.exec("CREATE VIEW report AS SELECT g FROM t; CREATE INDEX own ON one (g)")
		assert.ErrorContains(t, alter(), "without dropping index own, rule _RETURN on view report; drop the column there")
		target.exec("DROP VIEW report; DROP INDEX own")
	}
	require.NoError(t, alter())
	assertRebuilt(t, changed, target, []*engine.Table{changed.table("t")})
}

func TestBuildAlterMovesACheckToTheColumnThatWasAddedAgain(t *testing.T) {
	source := newSink(t, "CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED CHECK (g < 9))")
	target := newOrdinarySink(t, "")
	tables, _ := rebuild(t, source, target, false)
	source.exec("ALTER TABLE t DROP g; ALTER TABLE t ADD g int GENERATED ALWAYS AS (id * 3) STORED CHECK (g < 9)")
	require.NoError(t, target.write(func(tx fullSinkTx) error { _, err := tx.Alter(t.Context(), tables[0], source.table("t")); return err }))
	_, err := target.pool.Exec(t.Context(), "INSERT INTO t (id) VALUES (3)")
	require.ErrorContains(t, err, "t_g_check")
}
