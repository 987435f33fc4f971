package monitor

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed" // for the page's files
	"encoding/base64"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tablerelay/tablerelay/replication"
)

const (
	targetsPerPage = 10
	tablesPerPage  = 50
	faultsShown    = 10
)

var (
	//go:embed page/page.html
	markup string
	//go:embed page/page.css
	style string
	//go:embed page/page.js
	script string

	// The style and the script are part of the page, so it needs to know no address. Nothing else may run or load.
	contentPolicy = "default-src 'none'; style-src " + digest(style) + "; script-src " + digest(script) +
		"; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(style) }, "script": func() template.JS { return template.JS(script) },
		"brief": brief, "compact": compact, "count": count, "size": size, "number": humanize.Comma, "ago": humanize.Time,
		"chunkMap": chunkMapOf, "underWay": underWay, "loading": loading,
	}).Parse(markup))
)

// digest hashes text as a browser sees it, whatever line ends the checkout gave it.
func digest(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// loading also holds for a load that was suspended or failed halfway.
func loading(t replication.TableStatus) bool { return t.TotalChunks > t.Chunks }

// page is what the template shows: a list of targets, and one of them in full.
type page struct {
	Query       url.Values
	Light       Light
	Controls    bool
	MostWorkers int
	Refresh     time.Duration

	Targets listing[reading]
	Chosen  *reading
	Plots   []plot
	Buffers []buffer
	Tables  listing[Table]
	Faults  []targetFault
}

type buffer struct {
	Bytes, Scale int64
	Active       bool
}

type targetFault struct {
	Fault
	Target string
}

func (m *Monitor) servePage(w http.ResponseWriter, r *http.Request) {
	var html bytes.Buffer
	if err := pageTemplate.Execute(&html, m.pageOf(m.read(), r.URL.Query())); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = html.WriteTo(w) // it fails only when the client has gone
}

func (m *Monitor) pageOf(readings []reading, query url.Values) page {
	const fastest, slowest = 100 * time.Millisecond, 5 * time.Second
	p := page{Query: query, Controls: m.config.Token != "", MostWorkers: mostWorkers, Refresh: min(max(m.config.Interval, fastest), slowest)}
	for i, r := range readings {
		if p.Light = max(p.Light, r.Light); i == 0 || strconv.Itoa(r.ID) == query.Get("target") {
			p.Chosen = &r
		}
		for _, f := range r.Faults {
			p.Faults = append(p.Faults, targetFault{f, r.Status.Target})
		}
	}
	slices.SortStableFunc(p.Faults, func(a, b targetFault) int { return newestFirst(a.Fault, b.Fault) })
	p.Faults = p.Faults[:min(len(p.Faults), faultsShown)]
	p.Targets = list(readings, query, "targets", targetsPerPage, func(r reading) (Verdict, string) {
		return r.Verdict, r.Source + " " + r.Status.Target
	})
	if p.Chosen == nil {
		return p
	}

	p.Plots = plotsOf(*p.Chosen)
	for i, bytes := range p.Chosen.LogBytes {
		p.Buffers = append(p.Buffers, buffer{bytes, max(1, p.Chosen.LogBytes[0]+p.Chosen.LogBytes[1]), i == p.Chosen.ActiveBuffer})
	}
	p.Tables = list(p.Chosen.tables(), query, "tables", tablesPerPage, func(t Table) (Verdict, string) { return t.Verdict, t.Table.String() })
	return p
}

// Choose is the address of this page for another target.
func (p page) Choose(id int) string {
	return link(changed(p.Query, "tables-page", ""), "target", strconv.Itoa(id))
}

// listing is one page of the items that match a search, the worst first.
type listing[T any] struct {
	// Name is the query parameter that holds the Search, and Kept are those that a new search keeps.
	Name, Search string
	Kept         url.Values

	Items                     []T
	Lights                    []lightCount
	All, Matches, First, Last int
	Previous, Next            string
}

type lightCount struct {
	Light Light
	Count int
}

func list[T any](all []T, query url.Values, name string, perPage int, describe func(T) (Verdict, string)) listing[T] {
	pageKey := name + "-page"
	l := listing[T]{Name: name, Search: query.Get(name), Kept: changed(changed(query, name, ""), pageKey, ""), All: len(all)}
	var counts [Red + 1]int
	var matches [Red + 1][]T
	search := strings.ToLower(strings.TrimSpace(l.Search))
	for _, item := range all {
		v, text := describe(item)
		if counts[v.Light]++; strings.Contains(strings.ToLower(text+" "+v.Reason), search) {
			matches[v.Light] = append(matches[v.Light], item)
		}
	}
	for light := Red; light >= Green; light-- {
		if l.Items = append(l.Items, matches[light]...); counts[light] > 0 {
			l.Lights = append(l.Lights, lightCount{light, counts[light]})
		}
	}

	l.Matches = len(l.Items)
	pages := cmp.Or((l.Matches+perPage-1)/perPage, 1)
	number, _ := strconv.Atoi(query.Get(pageKey))
	number = min(max(number, 1), pages)
	l.First, l.Last = (number-1)*perPage+1, min(number*perPage, l.Matches)
	l.Items = l.Items[l.First-1 : l.Last]
	if number > 1 {
		l.Previous = link(query, pageKey, strconv.Itoa(number-1))
	}
	if number < pages {
		l.Next = link(query, pageKey, strconv.Itoa(number+1))
	}
	return l
}

// changed is a query with one parameter changed, or removed if the value is empty.
func changed(query url.Values, key, value string) url.Values {
	query = maps.Clone(query)
	if query.Del(key); value != "" {
		query.Set(key, value)
	}
	return query
}

// link is the address of this page with one parameter changed.
func link(query url.Values, key, value string) string {
	return "?" + changed(query, key, value).Encode()
}
