package cli_test

import (
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

// closedPort is an address on loopback where nothing listens.
func closedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

func TestUsageErrors(t *testing.T) {
	t.Parallel()
	source := dbtest.SQLite(t)
	stockShop(t, source)
	on := between(source, dbtest.SQLite(t))
	for want, args := range map[string][]string{
		"Did you mean this?":          {"replicat"},
		"no source":                   {"load"},
		"no target":                   {"load", "--source", "sqlite:x"},
		"--source is given twice":     on("load", "--source", "sqlite:x"),
		"is given twice":              {"load", "--source", "sqlite:x", "--target", "sqlite:y", "--target", "sqlite:./y"},
		"--target: expected postgres": on("load", "--target", "copy.db"),
		`did you mean "--workers"?`:   on("load", "--worker", "2"),
		"--workers: expected a whole": on("load", "--workers", "0"),
		`did you mean "index"?`:       on("load", "--reading-type", "indx"),
		"expected TABLE=SQL":          on("load", "--where", "orders"),
		"only flags":                  on("load", "orders"),
		"either --table":              on("stop"),
		"NAME or --all":               on("reload", "--all", "--table", "t"),
		`"workers" not set`:           on("set"),
		"[cron interval]":             on("replicate", "--interval", "1s", "--cron", "@daily"),
		"read the configuration":      {"load", "--config", filepath.Join(t.TempDir(), "none.yaml")},
		"tablerelay.yaml: line 2":     {"load", "--config", writeConfig(t, "name: a\nsorce: b")},
		`did you mean "peek"?`:        {"queue", "peak"},
		`did you mean "restore"?`:     {"compress", "restor"},
		"repeat --table":              on("load", "--table", "a,b"),
		"write [a, b]":                on("load", "--config", writeConfig(t, "tables: a, b")),
	} {
		r := run(t, args...)
		assert.Equal(t, 2, r.status, args)
		assert.Contains(t, r.stderr, want, args)
		assert.Empty(t, r.stdout, args)
	}
}

func TestBadInputChangesNothing(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, source *dbtest.DB) {
		stockShop(t, source)
		filled := dbtest.New(t, source.Dialect)
		filled.Exec(t, `CREATE TABLE orders (id integer PRIMARY KEY, region text, total integer); INSERT INTO orders VALUES (999, 'mine', 1)`)
		missing := filepath.Join(t.TempDir(), "missing.db")
		nowhere, down := &dbtest.DB{URL: "sqlite:" + missing}, &dbtest.DB{URL: "postgres://" + closedPort(t) + "/shop"}

		for _, command := range []string{"check", "load", "replicate"} {
			assert.Regexp(t, "source: (?s).*refused", refuse(t, between(down, nowhere)(command)...))
			assert.Regexp(t, "target: (?s).*refused", refuse(t, between(source, down)(command)...))
			assert.Regexp(t, "source: .*no such file", refuse(t, between(nowhere, filled)(command)...))
			assert.Contains(t, refuse(t, between(source, nowhere)(command, "--table", "ordrs")...), `did you mean "orders"?`)
			assert.Contains(t, refuse(t, between(source, nowhere)(command, "--where", "ordrs=true")...), `did you mean "orders"?`)
			assert.Regexp(t, `regio\b.*region"`, refuse(t, between(source, nowhere)(command, "--where", "orders=regio = 'EU'")...))
			assert.Contains(t, refuse(t, between(source, nowhere)(command, "--key", "orders=idd")...), `did you mean "id"?`)
			assert.Regexp(t, `"--replace"\n`, refuse(t, between(source, filled)(command)...))
			assert.Regexp(t, "own (source|target)|itself", refuse(t, between(source, source)(command, "--replace")...))
		}
		assert.Contains(t, refuse(t, between(nowhere, filled)("status")...), "no such file")
		assert.NoFileExists(t, missing)
		assert.Zero(t, ownObjects(t, source)+ownObjects(t, filled))
		assert.Equal(t, []string{"999|mine|1"}, filled.Strings(t, `SELECT * FROM orders`))
		assert.EqualValues(t, 200, source.Int(t, `SELECT count(*) FROM orders`))

		succeed(t, between(source, filled)("load", "--replace")...)
		dbtest.RequireEqual(t, source, filled)
	})
}

func TestErrorsAreWordedForTheCommandLine(t *testing.T) {
	t.Parallel()
	source := dbtest.Postgres(t)
	stockShop(t, source)
	assert.Contains(t, refuse(t, "compress", "restore", "--source", source.URL, "--table", "order"), `did you mean "orders"?`)
	assert.Contains(t, refuse(t, "compress", "--source", source.URL, "--table", "orders", "--dimensions", "id",
		"--key-figures", "totl", "--timestamp", "region"), "--key-figures names")

	address, err := url.Parse(source.URL)
	require.NoError(t, err)
	address.Path, address.RawQuery = "/shopp", "sslmode=prefer"
	said := refuse(t, "plan", "--source", address.String())
	assert.Contains(t, said, `"shopp" does not exist`)
	assert.NotContains(t, said, "TLS")
}

func TestLibpqsVariablesAndFiles(t *testing.T) {
	cluster := pgtest.Start(t)
	source := dbtest.Open(t, cluster.URL(t))
	database := source.Strings(t, `SELECT current_database()`)[0]
	source.Exec(t, `CREATE TABLE orders (id integer); CREATE ROLE app LOGIN PASSWORD 'p@ss/w'; GRANT SELECT ON orders TO app`)
	require.NoError(t, os.WriteFile(filepath.Join(cluster.Server.DataDir(), "pg_hba.conf"), []byte("host all all 127.0.0.1/32 scram-sha-256"), 0o600))
	cluster.Restart(t)
	port := strconv.Itoa(cluster.Server.Port())

	t.Setenv("PGSERVICEFILE", writeConfig(t, "[shop]\nhost=127.0.0.1\nuser=app\nport="+port+"\ndbname="+database))
	t.Setenv("PGPASSFILE", writeConfig(t, ""))
	t.Setenv("PGPASSWORD", "")
	assert.Contains(t, refuse(t, "plan", "--source", "service=shop"), "password authentication failed")
	assert.Contains(t, refuse(t, "plan", "--source", "service=shopp"), "is not in PGSERVICEFILE")

	t.Setenv("PGPASSFILE", writeConfig(t, "127.0.0.1:"+port+":*:app:p@ss/w"))
	assert.Contains(t, succeed(t, "plan", "--source", "service=shop"), "public.orders")

	for name, value := range map[string]string{
		"PGPASSFILE": writeConfig(t, ""), "PGPASSWORD": "p@ss/w", "PGHOST": "127.0.0.1", "PGPORT": port, "PGUSER": "app", "PGDATABASE": database,
	} {
		t.Setenv(name, value)
	}
	assert.Contains(t, succeed(t, "plan", "--source", "postgres://"), "public.orders")
}

func TestMissingPrivilege(t *testing.T) {
	t.Parallel()
	source := dbtest.Postgres(t)
	stockShop(t, source)
	target := filepath.Join(t.TempDir(), "copy.db")
	on := between(&dbtest.DB{URL: pgtest.Role(t, source.URL)}, &dbtest.DB{URL: "sqlite:" + target})
	for _, command := range []string{"check", "load", "replicate"} {
		assert.Regexp(t, `GRANT SELECT.*orders`, refuse(t, on(command)...))
	}
	assert.NoFileExists(t, target)
	assert.Zero(t, ownObjects(t, source))
}

func TestNoPasswordAnywhere(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	address := closedPort(t)
	host, port, _ := net.SplitHostPort(address)
	sound := dbtest.SQLite(t)
	stockShop(t, sound)
	for _, form := range []string{
		"postgres://u:SECRET@ADDRESS/d", "postgres://ADDRESS/d?password=SECRET", "host=HOST port=PORT password=SECRET",
		"postgres://u:SECRET@ADDRESS/d?sslmode=odd", "postgres://u:SECRET%zz@ADDRESS/d", "postgres://u:SECRET@HOST:port/d",
		"postgres://HOST:PORT/SECRET@ADDRESS/d", "host=HOST port=PORT password='SECRET", "postgre://u:SECRET@ADDRESS/d", "u:SECRET@ADDRESS/d",
	} {
		bad := strings.NewReplacer("SECRET", secret, "ADDRESS", address, "HOST", host, "PORT", port).Replace(form)
		on := between(sound, dbtest.SQLite(t))
		for _, args := range [][]string{
			{"load", "-v", "--source", bad, "--target", sound.URL}, {"status", "--json", "--source", sound.URL, "--target", bad},
			{"queue", "status", "--source", bad}, {"plan", "--config", writeConfig(t, "source: "+bad)},
			{bad}, {"queue", bad}, {"load", bad}, {"load", "-source=" + bad}, {"load", "--sorce=" + bad}, {"load", "--config", bad},
			{"load", "--workers", bad}, on("load", "--table", bad),
		} {
			r := run(t, args...)
			assert.Equal(t, 2, r.status, args)
			assert.NotContains(t, r.stdout+r.stderr, secret, args)
		}
	}

	// Nor in what works, or is stored.
	source, target := dbtest.Postgres(t), dbtest.Postgres(t)
	stockShop(t, source)
	withPassword := func(db *dbtest.DB) *dbtest.DB {
		u, err := url.Parse(db.URL)
		require.NoError(t, err)
		if _, has := u.User.Password(); !has {
			u.User = url.UserPassword(u.User.Username(), secret)
		}
		return &dbtest.DB{URL: u.String()}
	}
	u, err := url.Parse(withPassword(source).URL)
	require.NoError(t, err)
	password, _ := u.User.Password()
	on := between(withPassword(source), withPassword(target))
	for _, args := range [][]string{on("check"), on("replicate", "--once", "-v"), on("status"), on("status", "--json"), on("plan", "--json")} {
		r := run(t, args...)
		assert.Zero(t, r.status, r.stderr)
		assert.NotContains(t, r.stdout+r.stderr, password)
	}
	for _, db := range []*dbtest.DB{source, target} {
		stored := db.Strings(t, `SELECT schema_to_xml('tablerelay', true, false, '')::text`)[0]
		assert.Contains(t, stored, "postgres://")
		assert.NotContains(t, stored, password)
	}
}

func TestHelpAndCompletion(t *testing.T) {
	t.Parallel()
	listed := regexp.MustCompile(`(?m)^([a-z-]+)\t`)
	var visit func(path ...string) int
	visit = func(path ...string) int {
		assert.Regexp(t, `Examples:\n +tablerelay `+strings.Join(path, " "), succeed(t, append(path, "--help")...))
		visited := 1
		for _, sub := range listed.FindAllStringSubmatch(succeed(t, append(append([]string{"__complete"}, path...), "")...), -1) {
			if name := sub[1]; name != "help" && name != "completion" && !strings.HasPrefix(name, "-") {
				visited += visit(append(path[:len(path):len(path)], name)...)
			}
		}
		return visited
	}
	assert.GreaterOrEqual(t, visit(), 23)
	assert.Contains(t, succeed(t, "__complete", "load", "--reading-type", ""), "auto\nrange-scan\nindex\ncluster-pointer\n")
	assert.Equal(t, ":4\n", succeed(t, "__complete", "load", "--table", ""), "a table's name is not completed as a file's")
	assert.Contains(t, succeed(t, "completion", "bash"), "tablerelay")
	assert.Contains(t, succeed(t, "--version"), "tablerelay version")
}
