//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

const application = `
	CREATE TABLE customers (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text UNIQUE, changes integer DEFAULT 0);
	CREATE TABLE orders (id serial PRIMARY KEY, customer bigint REFERENCES customers ON DELETE CASCADE);
	CREATE INDEX ON orders (customer);
	CREATE SEQUENCE invoice START 4711;
	CREATE VIEW buyers AS SELECT name FROM customers JOIN orders ON customer = customers.id;
	CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN new.changes = old.changes + 1; RETURN new; END';
	CREATE TRIGGER touch BEFORE UPDATE ON customers FOR EACH ROW EXECUTE FUNCTION touch();
	INSERT INTO customers (name) VALUES ('Ann');
	INSERT INTO orders (customer) VALUES (1);
	SELECT nextval('invoice')`

// testCutover runs the shell commands of the manual as they stand there, as an ordinary role.
func testCutover(t *testing.T, binary string) {
	page, err := os.ReadFile("../../docs/operating.md")
	require.NoError(t, err)
	section, _, _ := strings.Cut(string(page), "\n## States")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1)
	require.Len(t, blocks, 7)
	check, replicate, compare, stop, before, after := blocks[1][1], blocks[2][1], blocks[3][1], blocks[4][1], blocks[5][1], blocks[6][1]

	source, target := dbtest.Open(t, pgtest.Role(t, pgtest.URL(t))), dbtest.Open(t, pgtest.Role(t, pgtest.URL(t)))
	source.Exec(t, application)
	dump := pgtest.Program(t, "pg_dump")
	path := strings.Join([]string{filepath.Dir(binary), filepath.Dir(dump), os.Getenv("PATH")}, ":")
	inShell := func(script string) []string {
		return []string{"PATH=" + path, "OLD=" + source.URL, "NEW=" + target.URL, "bash", "-e", "-o", "pipefail", "-c", script}
	}

	mustRun(t, "env", inShell(before+check)...)
	replicator := exec.CommandContext(t.Context(), "env", inShell("exec "+replicate)...)
	require.NoError(t, replicator.Start())
	mustRun(t, "env", inShell(compare)...)
	source.Exec(t, `UPDATE customers SET name = 'Amy'; INSERT INTO orders (customer) VALUES (1)`)
	mustRun(t, "env", inShell(stop+after)...)
	require.NoError(t, replicator.Wait())

	whole := func(db *dbtest.DB) string {
		text := mustRun(t, dump, "--no-owner", "--exclude-schema=tablerelay", "--dbname", db.URL)
		return regexp.MustCompile(`(?m)^\\(un)?restrict .*`).ReplaceAllString(string(text), "") // its key is random
	}
	assert.Equal(t, whole(source), whole(target))
}
