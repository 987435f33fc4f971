package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/replication"
)

// plainEvery spaces the lines about one table where there is no terminal to draw bars on.
const plainEvery = 5 * time.Second

// progress shows the loads of one route, and sums them up.
type progress struct {
	console *console
	// prefix and suffix tell a table's route, where there are several.
	prefix, suffix string

	mu sync.Mutex
	// tables, notes, began and ended are about the loads since the last summary.
	tables       map[engine.Name]*tableProgress
	notes        []*note
	began, ended time.Time
	underWay     int
	// onWork is called when the next load starts.
	onWork func()
}

type tableProgress struct {
	replication.Progress
	began, shown time.Time
	// found is the rows that earlier runs had loaded.
	found    int64
	underWay bool
}

// note is something to tell about some tables.
type note struct {
	text   string
	tables []string
}

func newProgress(c *console) *progress {
	return &progress{console: c, tables: map[engine.Name]*tableProgress{}}
}

func (p *progress) report(news replication.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	name := p.prefix + news.Table.String() + p.suffix
	if news.Note != "" {
		p.addNote(news)
		if news.State == replication.Loading && !strings.HasPrefix(news.Note, "left out") {
			p.console.say("%s: %s", name, news.Note)
		}
		return
	}

	now := time.Now()
	if p.began.IsZero() {
		p.began = now
	}
	p.ended = now
	t := p.tables[news.Table]
	if t == nil || !t.underWay {
		t = &tableProgress{began: now, shown: now, found: news.Rows}
		p.tables[news.Table] = t
	}
	t.found = min(t.found, news.Rows)
	if t.RowsPerSecond == 0 && news.RowsPerSecond > 0 {
		// The time that it waited for its turn is not its own.
		t.began = now.Add(-time.Duration(float64(news.Rows-t.found) / news.RowsPerSecond * float64(time.Second)))
	}
	entered := t.State != news.State
	t.Progress = news
	p.setUnderWay(t, news.State == replication.Loading || news.State == replication.Indexing)

	if p.console.terminal {
		p.console.showBar(t, t.view(name))
	}
	switch {
	case news.State == replication.Failed:
		p.console.say("%s: failed", name)
	case news.State == replication.Loaded:
		p.console.say("%s: loaded %s in %s", name, count(news.Rows, "row"), brief(now.Sub(t.began)))
	case p.console.terminal:
	case news.State == replication.Indexing && entered && now.Sub(t.began) >= plainEvery:
		p.console.say("%s: building keys and indexes", name)
	case news.State == replication.Loading && news.RowsPerSecond > 0 && now.Sub(t.shown) >= plainEvery:
		t.shown = now
		p.console.say("%s: %d%% of %s, %s, %s left", name, percent(news.Rows, news.TotalRows), count(news.TotalRows, "row"),
			rate(news.RowsPerSecond), brief(news.Left))
	}
}

func (p *progress) setUnderWay(t *tableProgress, underWay bool) {
	switch {
	case underWay && !t.underWay:
		p.underWay++
		if p.onWork != nil {
			p.onWork()
		}
	case !underWay && t.underWay:
		p.underWay--
	}
	t.underWay = underWay
}

func (t *tableProgress) view(name string) barView {
	view := barView{name: name, done: t.Rows, total: t.TotalRows, over: !t.underWay}
	if t.RowsPerSecond > 0 && t.State == replication.Loading {
		view.rate = rate(t.RowsPerSecond)
	}
	switch {
	case t.State == replication.Indexing:
		view.total, view.left = t.Rows, "building keys"
	case t.Chunks > 0 && t.Chunks == t.TotalChunks:
		view.total, view.left = t.Rows, "finishing"
	case t.Left > 0:
		view.left = brief(max(t.Left, time.Second).Round(time.Second)) + " left"
	case t.Rows == t.found:
		view.waiting = true
	}
	return view
}

func (p *progress) addNote(news replication.Progress) {
	i := slices.IndexFunc(p.notes, func(n *note) bool { return n.text == news.Note })
	if i < 0 {
		i, p.notes = len(p.notes), append(p.notes, &note{text: news.Note})
	}
	if n := p.notes[i]; !slices.Contains(n.tables, news.Table.String()) {
		n.tables = append(n.tables, news.Table.String())
	}
}

// untilWork returns a context that ends when a load is under way.
func (p *progress) untilWork(ctx context.Context) (context.Context, context.CancelFunc) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	if p.onWork = cancel; p.underWay > 0 {
		cancel()
	}
	return ctx, cancel
}

// summarize prints what has been loaded since the last summary, if anything, and all that the user should know.
func (p *progress) summarize(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var lines []string
	var loaded, rows, copied int64
	for _, t := range p.tables {
		if rows, copied = rows+t.Rows, copied+t.Rows-t.found; t.State == replication.Loaded {
			loaded++
		}
	}
	if p.underWay > 0 {
		p.ended = time.Now()
	}
	if took := p.ended.Sub(p.began); len(p.tables) > 0 {
		amount := count(loaded, "table") + ", " + count(rows, "row")
		if all := int64(len(p.tables)); loaded < all {
			amount = fmt.Sprintf("%d of %s, %s so far", loaded, count(all, "table"), count(rows, "row"))
		}
		line := fmt.Sprintf("%sLoaded %s, into %s in %s", p.prefix, amount, target, brief(took))
		if copied > 0 && took > 0 {
			line += fmt.Sprintf(" (%s)", rate(float64(copied)/took.Seconds()))
		}
		if copied < rows {
			line += fmt.Sprintf("; an earlier run had loaded %s of them", number(rows-copied))
		}
		lines = append(lines, line+".")
	}
	for _, n := range p.notes {
		line := fmt.Sprintf("%s%s%s: %s", p.prefix, someOf(n.tables), p.suffix, n.text)
		if len(p.tables) > 0 {
			line = "  " + line
		}
		lines = append(lines, line)
	}
	if len(lines) > 0 {
		p.console.print("%s", strings.Join(lines, "\n"))
	}
	p.tables, p.notes, p.began, p.underWay = map[engine.Name]*tableProgress{}, nil, time.Time{}, 0
}

func (all relays) summarize() {
	for _, r := range all {
		for _, to := range r.routes {
			to.progress.summarize(to.Label())
		}
	}
}
