package step

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"time"

	"belay/internal/redact"
)

// logHandler writes one plain line for people, with secrets masked.
type logHandler struct {
	out        io.Writer
	secrets    *redact.Secrets
	attributes []slog.Attr
}

func (logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h logHandler) Handle(_ context.Context, entry slog.Record) error {
	line := entry.Time.UTC().Format(time.TimeOnly) + " "
	if entry.Level > slog.LevelInfo {
		line += entry.Level.String() + " "
	}
	line += entry.Message
	entry.AddAttrs(h.attributes...)
	entry.Attrs(func(attribute slog.Attr) bool {
		line += " " + attribute.String()
		return true
	})
	_, err := io.WriteString(h.out, h.secrets.Text(line)+"\n")
	return err
}

func (h logHandler) WithAttrs(attributes []slog.Attr) slog.Handler {
	h.attributes = slices.Concat(h.attributes, attributes)
	return h
}

func (h logHandler) WithGroup(string) slog.Handler { return h }
