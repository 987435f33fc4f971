package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

func printHead(out io.Writer, t *trial) {
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	ram, _ := os.ReadFile("/proc/meminfo")
	fmt.Fprintf(out, "Machine: %s/%s, %d cores, %s, %.0f GB.\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(),
		capture(`model name\s*: (.*)`, string(cpus)), number(`MemTotal:\s*(\d+)`, string(ram))/(1<<20))

	versions := []string{runtime.Version(), "PostgreSQL " + t.text(t.sourceServer.admin, "SHOW server_version")}
	for _, program := range []string{"pgcopydb", "pgloader", "sqlite3", "bucardo"} {
		version := "missing"
		_ = catch(func() {
			t.need(program)
			version = capture(`(?m)(?:^|version "?)(\d+\.[\d.]*\d)`, t.shell(nil, nil, program+" --version 2>&1"))
		})
		versions = append(versions, program+" "+version)
	}
	fmt.Fprintf(out, "Versions: %s.\n", strings.Join(versions, ", "))
	fmt.Fprintf(out, "Medians of %d runs at scale %g. A ratio is the peer's figure over ours; memory is our highest peak.\n\n",
		t.runs, t.scale)
	fmt.Fprintln(out, "| Work | Ours | Peer | Theirs | Ratio | Must reach | Aim | Verdict | Memory |")
	fmt.Fprintln(out, "|---|--:|---|--:|--:|--:|--:|---|--:|")
}

// A line is one figure of ours, beside one peer's.
type line struct{ work, ours, peer, theirs, ratio, must, aim, verdict, memory string }

func printRow(out io.Writer, r row, o outcome) {
	for _, l := range lines(r, o) {
		cells := []string{l.work, l.ours, l.peer, l.theirs, l.ratio, l.must, l.aim, l.verdict, l.memory}
		for _, cell := range cells {
			fmt.Fprint(out, "| ", strings.ReplaceAll(cell, "|", `\|`), " ")
		}
		fmt.Fprintln(out, "|")
	}
}

func lines(r row, o outcome) []line {
	ours := o[0]
	if ours.err != nil {
		return []line{{work: r.work, verdict: "FAILED"}}
	}
	if r.once {
		r.work += " (one run)"
	}
	var all []line
	for _, f := range ours.figures {
		if f == memory {
			continue
		}
		value := ours.median(f)
		first := len(all)
		for i, theirs := range o[1:] {
			all = append(all, versus(f, value, r.peers[i], theirs))
		}
		if len(all) == first {
			all = append(all, line{})
		}
		l := &all[first]
		l.work, l.ours = strings.TrimSuffix(r.work+": "+f.label, ": "), fmt.Sprintf(f.format, value)
		if f.must != 0 {
			l.must, l.aim = goal(f.format, f.must), goal(f.format, f.aim)
			l.verdict = verdict(f.must, f.aim, func(limit float64) bool { return value <= limit })
		}
	}
	if peaks := ours.values[memory]; peaks != nil {
		peak := quantile(peaks, 1)
		if all[0].memory = fmt.Sprintf(memory.format, peak); peak >= memory.must {
			all[0].memory += ", OVER"
		}
	}
	return all
}

func versus(f figure, ours float64, p peer, theirs *score) line {
	l := line{peer: p.name, must: goal("%.3g×", p.must), aim: goal("%.3g×", p.aim)}
	switch {
	case theirs.missing():
		l.theirs = "missing"
	case theirs.err != nil:
		l.theirs = "FAILED"
	default:
		value := theirs.median(f)
		l.theirs = fmt.Sprintf(f.format, value)
		// A difference of two times can drown in noise, and then has no ratio.
		if ours > 0 && value > 0 {
			l.ratio = fmt.Sprintf("%.2f×", value/ours)
			l.verdict = verdict(p.must, p.aim, func(ratio float64) bool { return value/ours >= ratio })
		}
	}
	return l
}

func goal(format string, value float64) string {
	if value == 0 {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func verdict(must, aim float64, reaches func(goal float64) bool) string {
	switch {
	case must != 0 && !reaches(must):
		return "SHORT"
	case aim != 0 && reaches(aim):
		return "aim reached"
	case must != 0:
		return "reached"
	case aim != 0:
		return "below aim"
	}
	return ""
}

// capture is the first group of a pattern's first match, or empty.
func capture(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// number is capture for a number, or 0.
func number(pattern, text string) float64 {
	value, _ := strconv.ParseFloat(capture(pattern, text), 64)
	return value
}
