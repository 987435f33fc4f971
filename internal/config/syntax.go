package config

import (
	"bytes"
	"fmt"
	"regexp"
	"unicode/utf8"
)

var (
	syntaxError   = regexp.MustCompile(`(?s)^(?:yaml: )?(line \d+: )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)'`)
	badEncoding   = regexp.MustCompile(`UTF-|surrogate|^invalid Unicode|^control`)
	badEscape     = regexp.MustCompile(`escape|hexd`)
)

// explainSyntax adds the likely cause to the parser's error, and the line where the parser gives none.
func explainSyntax(text []byte, err error) error {
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, problem := parts[1], parts[2]
	lineOf := func(faulty func(line []byte) bool) string {
		for i, line := range bytes.Split(text, []byte("\n")) {
			if faulty(line) {
				return fmt.Sprintf("line %d: ", i+1)
			}
		}
		return ""
	}

	advice := "look for a tab, a no-break space, a wrong indent or a value that needs quotes"
	switch anchor := unknownAnchor.FindStringSubmatch(problem); {
	case anchor != nil:
		line = lineOf(func(line []byte) bool { return bytes.Contains(line, []byte("*"+anchor[1])) })
		problem, advice = "unknown anchor", "a value that starts with * must be in quotes"
	case badEncoding.MatchString(problem):
		line = lineOf(func(line []byte) bool { return !utf8.Valid(line) })
		advice = "save the file as UTF-8"
	case line == "":
		line = "line 1: " // the parser counts from 0, and takes that for no line
	}
	if badEscape.MatchString(problem) {
		advice = "put a value with backslashes in single quotes, not double"
	}
	return fmt.Errorf("%s%s; %s", line, problem, advice)
}
