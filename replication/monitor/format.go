package monitor

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// count is a number with its noun: "1 table", "1,200 tables".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// brief is a duration with no more digits than a person wants.
func brief(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%.1f min", d.Minutes())
	}
	return fmt.Sprintf("%.1f h", d.Hours())
}

// compact is a count in a few characters: 950, 1.2k, 3M.
func compact(n float64) string {
	if n < 1000 {
		return fmt.Sprintf("%.0f", n)
	}
	return strings.ReplaceAll(humanize.SIWithDigits(n, 1, ""), " ", "")
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func size(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }
