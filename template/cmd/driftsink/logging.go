package main

import (
	"context"
	"io"
	"log/slog"
	"runtime"
	"strings"
)

const modulePath = "github.com/driftsink/driftsink/"

// setUpLogging shows driftsink's own warnings, or with verbose every log. The
// standard log package follows slog's default, at level Info.
func setUpLogging(stderr io.Writer, verbose bool) {
	if verbose {
		slog.SetDefault(slog.New(slog.NewTextHandler(stderr, nil)))
		return
	}
	if isTerminal(stderr) {
		stderr = overProgress{stderr}
	}
	slog.SetDefault(slog.New(ownLogs{slog.NewTextHandler(stderr, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
			if len(groups) == 0 && a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	})}))
}

// ownLogs drops what other modules log.
type ownLogs struct{ slog.Handler }

func (h ownLogs) Handle(ctx context.Context, r slog.Record) error {
	caller, _ := runtime.CallersFrames([]uintptr{r.PC}).Next()
	if !strings.HasPrefix(caller.Function, modulePath) && !strings.HasPrefix(caller.Function, "main.") {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h ownLogs) WithAttrs(attrs []slog.Attr) slog.Handler {
	return ownLogs{h.Handler.WithAttrs(attrs)}
}

func (h ownLogs) WithGroup(name string) slog.Handler { return ownLogs{h.Handler.WithGroup(name)} }

// overProgress clears the line of a progress bar before each write.
type overProgress struct{ terminal io.Writer }

func (o overProgress) Write(p []byte) (int, error) {
	if _, err := o.terminal.Write(append([]byte("\r\x1b[K"), p...)); err != nil {
		return 0, err
	}
	return len(p), nil
}
