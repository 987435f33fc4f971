// Package suggest finds the name that a person most likely meant.
package suggest

import (
	"fmt"
	"strings"
)

// Hint is the end of an error message that offers the nearest of the names, or empty if none is near.
func Hint(typed string, names []string) string {
	nearest, limit := "", max(2, len(typed)/3)
	for _, name := range names {
		if d := distance([]rune(strings.ToLower(typed)), []rune(strings.ToLower(name))); d <= limit {
			nearest, limit = name, d-1
		}
	}
	if nearest == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", nearest)
}

// distance counts the insertions, deletions and changes that turn a into b.
func distance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			change := diagonal
			if a[i] != b[j] {
				change++
			}
			diagonal = row[j+1]
			row[j+1] = min(change, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
