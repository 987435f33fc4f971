package monitor_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
	"github.com/tablerelay/tablerelay/replication/monitor"
)

// tab is a page in headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(t *testing.T) tab {
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("TABLERELAY_REQUIRE_POSTGRES") != "1" {
		t.Skip("chromium is not installed")
	}
	require.NoError(t, err)

	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1200, 1000), chromedp.WSURLReadTimeout(longEnough),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it will not start otherwise
	)
	ctx, cancel := context.WithTimeout(context.Background(), 2*longEnough)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := tab{t, ctx}
	b.do()
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b tab) eval(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	require.NoError(b.t, err)
	return text
}

// sees waits until an element shows a text.
func (b tab) sees(selector, text string) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(c *assert.CollectT) {
		shown, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector)))
		require.NoError(c, err)
		assert.Contains(c, shown, text)
	}, longEnough, often)
}

func TestTheDashboardInABrowser(t *testing.T) {
	b := newTab(t)
	const markup = `<img src=x> "&+; </script>`
	source, target := dbtest.SQLite(t), dbtest.SQLite(t)
	source.Exec(t, `CREATE TABLE orders (id INTEGER PRIMARY KEY);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400) INSERT INTO orders SELECT i FROM n`)
	gate := make(chan struct{})
	r, err := replication.New(source.Engine, target.Engine, replication.Config{ChunkRows: 100, Limits: replication.Limits{
		Workers: 1,
		Throttle: func(ctx context.Context) error {
			select {
			case <-gate:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		},
	}})
	require.NoError(t, err)
	replicate(t, r)
	mux := http.NewServeMux()
	mux.Handle("/admin/relay/", watch(t, monitor.Config{Token: token, Interval: often}, r))
	server := httptest.NewServer(mux)
	defer server.Close()

	listening, deaf := context.WithCancel(b.ctx)
	console, complaints := chromedp.Console(listening), make(chan []string, 1)
	go func() {
		var all []string
		for message, err := range console {
			if err == nil && message.Type != "debug" { // those are hints on style
				all = append(all, message.Text)
			}
		}
		complaints <- all
	}()
	const orders, workers = `tr[data-key=orders]`, chromedp.CSS(`#workers input`)
	b.do(chromedp.Navigate(server.URL + "/admin/relay/#token=" + token))
	assert.Empty(t, b.eval("location.hash"))

	// Progress moves by itself, and what is being typed stays.
	b.sees(orders, "0 of 4 chunks")
	b.do(chromedp.SendKeys(chromedp.CSS(`#tables [type=search]`), "half-typ"))
	for chunks := 1; chunks <= 2; chunks++ {
		gate <- struct{}{}
		b.sees(orders, fmt.Sprintf("%d of 4 chunks", chunks))
		assert.Equal(t, fmt.Sprint(chunks), b.eval(`document.querySelector(".map .done").getAttribute("d").match(/M/g).length`))
	}
	assert.Equal(t, "half-typ", b.eval("document.activeElement.value"))
	close(gate)
	b.sees(orders+" .green", "OK")

	b.do(chromedp.Click(chromedp.CSS(orders + " button")))
	b.sees(orders, "suspended")
	source.Exec(t, `INSERT INTO orders VALUES (401), (402)`)
	b.sees(orders+" [data-label=Backlog]", "2")
	b.sees(orders+" .yellow", "Notice")
	assert.EqualValues(t, 400, target.Int(t, `SELECT count(*) FROM orders`))

	b.do(chromedp.Click(chromedp.CSS(orders + " button")))
	b.sees(orders, "replicating")
	b.sees(orders+" [data-label=Backlog]", "0")
	dbtest.RequireEqual(t, source, target)

	b.eval(`document.querySelector("#workers input").select()`)
	b.do(chromedp.SendKeys(workers, "5\r"))
	b.sees("#notice", "workers is set")
	assert.Equal(t, 5, r.Workers())

	// A name stays text, on the page and on its way back.
	source.Exec(t, `CREATE TABLE `+engine.Quote(markup)+` (id INTEGER PRIMARY KEY)`)
	const odd = `tr[data-key^="<img"]`
	b.sees(odd+"[data-state=replicating] .name", markup)
	b.do(chromedp.Click(chromedp.CSS(odd + " button")))
	b.sees(odd, "suspended")
	b.sees(orders, "replicating")
	assert.Equal(t, "0", b.eval("document.images.length"))

	b.do(chromedp.EmulateViewport(360, 700))
	assert.Equal(t, "true", b.eval("document.documentElement.scrollWidth <= innerWidth"))
	deaf()
	assert.Empty(t, <-complaints, "no script error, and nothing that the content policy refuses")

	b.do(chromedp.SendKeys(chromedp.CSS("#token"), "wrong"), chromedp.Click(chromedp.CSS(odd+" button")))
	b.sees("#notice", "the token is missing or wrong")
	server.Close()
	b.sees("#offline:not([hidden])", "does not answer")
}
