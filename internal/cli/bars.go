package cli

import (
	"fmt"
	"io"
	"math"
	"sync/atomic"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

const (
	// mostBars fits any terminal. Tables that have not begun to move get only the first few, so that hundreds
	// which wait their turn never crowd out those at work.
	mostBars        = 12
	mostWaitingBars = 4
	nameWidth       = 32
)

// barView is what a bar shows.
type barView struct {
	name        string
	done, total int64
	rate, left  string
	waiting     bool
	over        bool
}

// bars are the progress bars on a terminal. The console's mutex guards them.
type bars struct {
	container *mpb.Progress
	shown     map[any]*bar
	hidden    map[any]bool
	places    int
	// footer counts the hidden tables. It outlives the bars, so there is always a frame to carry the last lines.
	footer *mpb.Bar
	more   atomic.Int64
}

type bar struct {
	*mpb.Bar
	view atomic.Pointer[barView]
}

func newBars(terminal io.Writer) *bars {
	b := &bars{container: mpb.New(mpb.WithOutput(terminal), mpb.WithAutoRefresh()), shown: map[any]*bar{}, hidden: map[any]bool{}}
	b.footer = b.container.New(0, mpb.NopStyle(), mpb.BarPriority(math.MaxInt32), mpb.PrependDecorators(decor.Any(func(decor.Statistics) string {
		if more := b.more.Load(); more > 0 {
			return "and " + count(more, "more table")
		}
		return ""
	})))
	return b
}

func (b *bars) show(id any, view barView) {
	one := b.shown[id]
	delete(b.hidden, id)
	switch {
	case view.over && one != nil:
		one.Abort(true)
		delete(b.shown, id)
	case view.over:
	case one == nil && (len(b.shown) >= mostBars || view.waiting && len(b.shown) >= mostWaitingBars):
		b.hidden[id] = true
	default:
		if one == nil {
			one = b.add(view)
			b.shown[id] = one
		}
		if was := one.view.Swap(&view); was.waiting && !view.waiting {
			one.SetPriority(b.nextPlace(view))
		}
		one.SetTotal(max(view.total, 1), false)
		one.SetCurrent(view.done)
	}
	b.more.Store(int64(len(b.hidden)))
}

func (b *bars) add(view barView) *bar {
	one := &bar{}
	one.view.Store(&view)
	column := func(alignment int, text func(*barView) string) decor.Decorator {
		return decor.Any(func(decor.Statistics) string { return text(one.view.Load()) }, decor.WC{C: decor.DSyncWidth | alignment})
	}
	one.Bar = b.container.New(0, mpb.BarStyle().Lbound("").Filler("━").Tip("━").Padding("·").Rbound(""),
		mpb.BarWidth(40), mpb.BarPriority(b.nextPlace(view)),
		mpb.PrependDecorators(column(decor.DindentRight, func(v *barView) string { return abridge(v.name) })),
		mpb.AppendDecorators(
			column(0, func(v *barView) string { return fmt.Sprintf("%3d%%", percent(v.done, v.total)) }),
			column(0, func(v *barView) string { return "  " + v.rate }),
			column(decor.DindentRight, func(v *barView) string { return "  " + v.left }),
		),
	)
	return one
}

// nextPlace keeps the bars in the order in which they began to move, above those that wait.
func (b *bars) nextPlace(view barView) int {
	b.places++
	if view.waiting {
		return math.MaxInt32/2 + b.places
	}
	return b.places
}

func (b *bars) writeAbove(line string) {
	_, _ = io.WriteString(b.container, line) // it fails only once the terminal has
}

func (b *bars) end() {
	for _, one := range b.shown {
		one.Abort(true)
	}
	b.footer.Abort(true)
	b.container.Wait()
}

// abridge keeps both ends of a long name, since either may be what tells it from the others.
func abridge(name string) string {
	width := runewidth.StringWidth(name)
	if width <= nameWidth {
		return name
	}
	return runewidth.Truncate(name, nameWidth/2, "…") + runewidth.TruncateLeft(name, width-nameWidth/2, "")
}
