package monitor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tablerelay/tablerelay/replication"
)

// The size of a plot, in the units of its viewBox.
const plotWidth, plotHeight = 300, 60

// plot is one figure over time.
type plot struct {
	Title, Hint, Now, Unit, Peak, Span string
	// Line and Area are the points of an SVG polyline and polygon.
	Line, Area string
}

func plotsOf(r reading) []plot {
	seconds := func(s float64) string { return brief(time.Duration(s * float64(time.Second))) }
	// A rate needs two samples, so the first has none.
	rates := r.points
	if len(rates) > 0 && rates[0].span() == 0 {
		rates = rates[1:]
	}
	// The curve is of the figure above it, which evens out the chunks.
	throughput := slices.Clone(rates)
	for i := range throughput {
		throughput[i].rows, _ = recent(rates[:i+1])
	}
	return []plot{
		plot{Title: "Latency", Hint: "The age of the oldest change that is not yet applied", Now: brief(r.Latency)}.
			drawn(r.points, 1, seconds, func(p point) float64 { return p.latency.Seconds() }),
		plot{Title: "Backlog", Hint: "Changes that are logged and not yet applied", Now: compact(float64(r.Backlog)), Unit: "changes"}.
			drawn(r.points, 10, compact, func(p point) float64 { return float64(p.backlog) }),
		plot{Title: "Throughput", Hint: "Rows loaded and changes applied", Now: compact(r.RowsPerSecond), Unit: "rows/s"}.
			drawn(throughput, 10, compact, func(p point) float64 { return p.rows }),
		plot{Title: "Processor load", Hint: "The share of time spent applying changes", Now: percent(r.Load)}.
			drawn(rates, 1, percent, func(p point) float64 { return p.load }),
	}
}

// drawn adds the curve. The scale reaches at least to floor, so that noise does not look like trouble.
func (p plot) drawn(points []point, floor float64, format func(float64) string, value func(point) float64) plot {
	if len(points) < 2 {
		return p
	}
	var peak float64
	for _, at := range points {
		peak = max(peak, value(at))
	}
	start := points[0].at
	span := points[len(points)-1].at.Sub(start)

	const margin = 2 // keeps the stroke inside
	var line strings.Builder
	for _, at := range points {
		x := plotWidth * float64(at.at.Sub(start)) / float64(span)
		y := plotHeight - margin - (plotHeight-2*margin)*value(at)/max(peak, floor)
		fmt.Fprintf(&line, "%.1f,%.1f ", x, y)
	}
	p.Line, p.Peak, p.Span = line.String(), format(peak), brief(span)
	p.Area = fmt.Sprintf("0,%d %s%d,%d", plotHeight, p.Line, plotWidth, plotHeight)
	return p
}

// mostCells is the number of cells that stay distinct on a phone. Beyond it, a cell stands for several chunks.
const mostCells = 48

// chunkMap is a row of cells, one unit wide each, as three SVG paths.
type chunkMap struct {
	Cells                 int
	Done, Partly, Waiting string
}

func chunkMapOf(t replication.TableStatus) chunkMap {
	m := chunkMap{Cells: min(t.TotalChunks, mostCells)}
	finished, all := make([]int, m.Cells), make([]int, m.Cells)
	for chunk := range t.TotalChunks {
		all[chunk*m.Cells/t.TotalChunks]++
	}
	for _, chunk := range t.Finished {
		if chunk < t.TotalChunks {
			finished[chunk*m.Cells/t.TotalChunks]++
		}
	}
	for i := range m.Cells {
		cell := fmt.Sprintf("M%d 0h.8v1h-.8z", i)
		switch finished[i] {
		case all[i]:
			m.Done += cell
		case 0:
			m.Waiting += cell
		default:
			m.Partly += cell
		}
	}
	return m
}
