// Package sqltext quotes, fills in and tokenises SQL text. It is the one place where identifiers and literals are
// made safe.
package sqltext

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Ident quotes an identifier for either engine. SQLite reads an unknown quoted name as a string, so qualify every
// column that a query reads there.
func Ident(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// Idents quotes names and joins them with commas.
func Idents(names []string) string { return Join(names, ", ", Ident) }

// Join renders each item and joins the results.
func Join[T any](items []T, separator string, render func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = render(item)
	}
	return strings.Join(parts, separator)
}

// SQLiteString is text as a SQLite literal.
func SQLiteString(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// PostgresString is text as a PostgreSQL literal that reads the same under any standard_conforming_strings.
func PostgresString(text string) string {
	return "E" + SQLiteString(strings.ReplaceAll(text, `\`, `\\`))
}

// Vars maps the placeholders of a statement to SQL that is already quoted.
type Vars map[string]string

// Fill replaces each {name} in a statement. It makes one pass, so braces in a replacement stay text.
func Fill(statement string, vars Vars) string {
	pairs := make([]string, 0, 2*len(vars))
	for name, sql := range vars {
		pairs = append(pairs, "{"+name+"}", sql)
	}
	return strings.NewReplacer(pairs...).Replace(statement)
}

// Digest is a short stable name for its parts, safe in an identifier. Names made from it cannot collide when
// PostgreSQL cuts them at 63 bytes.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:10])
}
