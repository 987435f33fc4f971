package cli

import (
	"errors"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/spf13/pflag"
)

var (
	// The library names a setting by its Go field, alone or after the flag.
	fieldAfterFlag = regexp.MustCompile(`("--[a-z -]+") \(\w+\.\w+\)`)
	configField    = regexp.MustCompile(`\bConfig\.\w+`)
	wordBoundary   = regexp.MustCompile(`([a-z])([A-Z])`)
	// With sslmode=prefer the driver reports its try with TLS, although the next line has the cause.
	triedTLS = regexp.MustCompile(`\t.*: server refused TLS connection\n(\t)`)
)

// explain words an error for somebody who typed a command with these flags.
func explain(err error, flags *pflag.FlagSet) string {
	text := fieldAfterFlag.ReplaceAllString(err.Error(), "$1")
	text = configField.ReplaceAllStringFunc(text, func(field string) string {
		name := strings.ToLower(wordBoundary.ReplaceAllString(strings.TrimPrefix(field, "Config."), "$1-$2"))
		if flags.Lookup(name) == nil {
			return field
		}
		return "--" + name
	})
	text = triedTLS.ReplaceAllString(text, "$1")
	// The server knows the nearest name to a column that is mistyped in SQL.
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && server.Hint != "" && !strings.Contains(text, server.Hint) {
		text = strings.Replace(text, server.Error(), server.Error()+" (hint: "+server.Hint+")", 1)
	}
	return text
}
