package cli

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
)

func (a *app) logger() *slog.Logger { return slog.New(logLines{app: a}) }

// logLines writes the library's log for people: the message, the error as it is, then where it happened.
type logLines struct {
	app   *app
	attrs []slog.Attr
}

func (l logLines) Enabled(_ context.Context, level slog.Level) bool {
	return l.app.verbose || level >= slog.LevelInfo
}

func (l logLines) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logLines{l.app, slices.Concat(l.attrs, attrs)}
}

func (l logLines) WithGroup(string) slog.Handler { return l }

func (l logLines) Handle(_ context.Context, record slog.Record) error {
	attrs := slices.Clone(l.attrs)
	record.Attrs(func(attr slog.Attr) bool {
		attrs = append(attrs, attr)
		return true
	})
	line := record.Message
	var places []string
	for _, attr := range attrs {
		if attr.Key == "table" && record.Level == slog.LevelInfo && !l.app.verbose {
			return nil // progress has told it
		}
		if err, ok := attr.Value.Any().(error); ok {
			line += ": " + err.Error()
		} else {
			places = append(places, fmt.Sprintf("%s %s", attr.Key, attr.Value))
		}
	}
	if len(places) > 0 {
		line += " (" + strings.Join(places, ", ") + ")"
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
