package cli_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/internal/dbtest"
)

// dashboard is a running "replicate --listen :0".
type dashboard struct {
	*running
	flags       []string
	page, token string
}

func startDashboard(t *testing.T) dashboard {
	source := dbtest.SQLite(t)
	source.Exec(t, `CREATE TABLE orders (id INTEGER PRIMARY KEY); INSERT INTO orders VALUES (1)`)
	flags := []string{"--source", source.URL, "--target", dbtest.SQLite(t).URL}
	r := start(t, append([]string{"replicate", "--listen", ":0"}, flags...)...)
	r.await(t, "live:")
	found := regexp.MustCompile(`dashboard: (http://127\.0\.0\.1:\d+/)(?:#token=(\w+))?`).FindStringSubmatch(r.stderr.String())
	require.NotNil(t, found, r.stderr.String())
	return dashboard{r, flags, found[1], found[2]}
}

func (d dashboard) ask(t *testing.T, method, path, host, token string) int {
	request, err := http.NewRequestWithContext(t.Context(), method, d.page+path, nil)
	require.NoError(t, err)
	request.Host, request.Close = host, true
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	require.NoError(t, err)
	return response.StatusCode
}

func TestListenServesOnLoopbackWithAPrintedToken(t *testing.T) {
	t.Setenv("TABLERELAY_TOKEN", "") // so that the test's end puts it back
	require.NoError(t, os.Unsetenv("TABLERELAY_TOKEN"))
	d := startDashboard(t)
	require.GreaterOrEqual(t, len(d.token), 26)

	for host, want := range map[string]int{
		"": 200, "localhost:9000": 200, "LOCALHOST": 200, "[::1]:80": 200,
		"other.example": 403, "localhost.other.example:80": 403, "127.0.0.1.other.example": 403,
	} {
		assert.Equal(t, want, d.ask(t, "GET", "status.json", host, ""), host)
	}
	assert.Equal(t, 401, d.ask(t, "POST", "suspend?target=1", "", "wrong"))
	assert.Equal(t, 204, d.ask(t, "POST", "suspend?target=1", "", d.token))
	assert.Contains(t, succeed(t, append([]string{"status"}, d.flags...)...), "suspended")

	d.interrupt()
	assert.Equal(t, 0, d.wait(t).status)
	again, err := net.Listen("tcp", strings.Trim(strings.TrimPrefix(d.page, "http:"), "/"))
	require.NoError(t, err, "the port is free again")
	require.NoError(t, again.Close())
}

func TestListenTakesItsTokenFromTheEnvironment(t *testing.T) {
	t.Setenv("TABLERELAY_TOKEN", "open-sesame")
	d := startDashboard(t)
	assert.Equal(t, 204, d.ask(t, "POST", "workers?target=1&workers=2", "", "open-sesame"))
	assert.NotContains(t, d.stderr.String(), "open-sesame")

	t.Setenv("TABLERELAY_TOKEN", "")
	d = startDashboard(t)
	assert.Contains(t, d.stderr.String(), "read-only")
	assert.Equal(t, 403, d.ask(t, "POST", "suspend?target=1", "", ""))
}

func TestListenFromTheFile(t *testing.T) {
	t.Parallel()
	source := dbtest.SQLite(t)
	stockShop(t, source)
	on := between(source, dbtest.SQLite(t))
	assert.Contains(t, refuse(t, on("replicate", "--config", writeConfig(t, "listen: {address: ':0', red-after: 1s}"))...), "(1s) cannot be less")

	file := writeConfig(t, "listen: :0")
	assert.NotContains(t, run(t, on("replicate", "--once", "--config", file)...).stderr, "dashboard")
	start(t, on("replicate", "--config", file)...).await(t, "dashboard: http://127.0.0.1:")
}

func TestListenFailsBeforeAnythingChanges(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	source := dbtest.SQLite(t)
	source.Exec(t, `CREATE TABLE orders (id INTEGER PRIMARY KEY)`)

	for address, want := range map[string]string{"8080": "such as :8080", taken.Addr().String(): "--listen: listen tcp"} {
		assert.Contains(t, refuse(t, "replicate", "--source", source.URL, "--target", dbtest.SQLite(t).URL, "--listen", address), want)
	}
	assert.EqualValues(t, 1, source.Int(t, `SELECT count(*) FROM sqlite_schema`))
}
