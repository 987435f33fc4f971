package cli

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"

	"github.com/tablerelay/tablerelay/internal/config"
)

func number(n int64) string { return humanize.Comma(n) }

// count is a number with its noun: "1 row", "1,200 rows".
func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(int64(n)) + " " + noun
}

func size(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

func percent(done, total int64) int64 { return min(100*done/max(total, 1), 100) }

func rate(rowsPerSecond float64) string {
	if rowsPerSecond < 1000 {
		return fmt.Sprintf("%.0f rows/s", rowsPerSecond)
	}
	value, prefix := humanize.ComputeSI(rowsPerSecond)
	return fmt.Sprintf("%.1f%s rows/s", value, prefix)
}

// brief is a duration with no more digits than a person wants.
func brief(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	case d < time.Hour:
		return d.Round(time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}

func moment(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.Local().Format(time.DateTime)
}

// someOf lists names, or the first few of many.
func someOf(names []string) string {
	const most = 5
	names = slices.Sorted(slices.Values(names))
	if len(names) <= most+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// shortLabel names a database where there is little room: by the last part of its label, if no other ends alike.
func shortLabel[T any](url config.Database, all []T, urlOf func(T) config.Database) string {
	short := filepath.Base(url.Label)
	if slices.ContainsFunc(all, func(other T) bool { return urlOf(other) != url && filepath.Base(urlOf(other).Label) == short }) {
		return url.Label
	}
	return short
}

// grid is a table of results. A heading that starts with > puts its column to the right, as numbers want.
type grid struct {
	right []bool
	rows  [][]string
}

func newGrid(headings ...string) *grid {
	g := &grid{right: make([]bool, len(headings))}
	for i := range headings {
		headings[i], g.right[i] = strings.CutPrefix(headings[i], ">")
	}
	g.add(headings...)
	return g
}

func (g *grid) add(cells ...string) {
	for i, cell := range cells {
		cells[i] = strings.NewReplacer("\n", " ", "\t", " ").Replace(cell)
	}
	g.rows = append(g.rows, cells)
}

func (g *grid) String() string {
	widths := make([]int, len(g.right))
	for _, row := range g.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], runewidth.StringWidth(cell))
		}
	}
	lines := make([]string, len(g.rows))
	for n, row := range g.rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = runewidth.FillRight(cell, widths[i]); g.right[i] {
				cells[i] = runewidth.FillLeft(cell, widths[i])
			}
		}
		lines[n] = strings.TrimRight(strings.Join(cells, "  "), " ")
	}
	return strings.Join(lines, "\n")
}

// printList prints what a call returned, as JSON or as a grid.
func printList[T any](a *app, items []T, err error, asJSON bool, ifEmpty string, g *grid, cells func(T) []string) error {
	switch {
	case err != nil:
		return err
	case asJSON:
		return a.printJSON(append([]T{}, items...)) // never null
	case len(items) == 0:
		a.print("%s", ifEmpty)
		return nil
	}
	for _, item := range items {
		g.add(cells(item)...)
	}
	a.print("%s", g)
	return nil
}
