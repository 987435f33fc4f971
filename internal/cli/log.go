package cli

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

func (a *app) logger() *slog.Logger { return slog.New(logLines{app: a}) }

// logLines writes the library's log for people: the message, the error as it is, then where it happened.
type logLines struct {
	app *app
	// least is the lowest level that is shown without --verbose.
	least slog.Level
	attrs []slog.Attr
}

func (l logLines) Enabled(_ context.Context, level slog.Level) bool {
	return l.app.verbose || level >= l.least
}

func (l logLines) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logLines{l.app, l.least, slices.Concat(l.attrs, attrs)}
}

func (l logLines) WithGroup(string) slog.Handler { return l }

func (l logLines) Handle(_ context.Context, record slog.Record) error {
	attrs := slices.Clone(l.attrs)
	record.Attrs(func(attr slog.Attr) bool {
		attrs = append(attrs, attr)
		return true
	})
	line := record.Message
	var places []slog.Attr
	for _, attr := range attrs {
		if attr.Key == "table" && record.Level == slog.LevelInfo && !l.app.verbose {
			return nil // progress has told it
		}
		if err, ok := attr.Value.Any().(error); ok {
			line += ": " + explain(err, &pflag.FlagSet{})
		} else {
			places = append(places, attr)
		}
	}
	var unsaid []string
	for _, place := range places {
		// An error about a table names its target.
		if place.Key != "target" || !strings.Contains(line, " "+place.Value.String()+":") {
			unsaid = append(unsaid, fmt.Sprintf("%s %s", place.Key, place.Value))
		}
	}
	if len(unsaid) > 0 {
		line += " (" + strings.Join(unsaid, ", ") + ")"
	}
	switch {
	case record.Level >= slog.LevelError:
		line = "error: " + line
	case record.Level >= slog.LevelWarn:
		line = "warning: " + line
	}
	l.app.say("%s %s", record.Time.Format(time.DateTime), line)
	return nil
}
