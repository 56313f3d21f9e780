package launch

import (
	"context"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/util/hooks"
	beamlog "github.com/apache/beam/sdks/v2/go/pkg/beam/log"

	"github.com/driftsink/driftsink/template/internal/version"
)

// workerLogHook names the harness hook that sends a worker's slog records to
// Dataflow. It has to be a hook: on a worker beam.Init replaces the default
// logger and never returns.
const workerLogHook = "driftsink_logging"

// maxBeamNotice is the size past which a notice from Beam is a dump of the
// graph or the job. Both are also staged as files.
const maxBeamNotice = 2 << 10

func init() {
	hooks.RegisterHook(workerLogHook, func([]string) hooks.Hook {
		return hooks.Hook{Init: func(ctx context.Context) (context.Context, error) {
			slog.SetDefault(slog.New(harnessHandler{format: newJSONHandler}))
			slog.InfoContext(ctx, "driftsink worker "+version.String(), "version", version.String())
			return ctx, nil
		}}
	})
}

// logAsJSON sends the records of slog, the log package and Beam to standard error.
func logAsJSON() {
	logger := slog.New(newJSONHandler(os.Stderr))
	slog.SetDefault(logger)
	beamlog.SetLogger(beamLogger{logger})
}

// newJSONHandler writes the lines that Cloud Logging reads a level from.
func newJSONHandler(w io.Writer) slog.Handler {
	return slog.NewJSONHandler(w, &slog.HandlerOptions{ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
		if len(groups) > 0 {
			return attr
		}
		if level, ok := attr.Value.Any().(slog.Level); ok && attr.Key == slog.LevelKey {
			name, _ := severity(level)
			return slog.String("severity", name)
		}
		if attr.Key == slog.MessageKey {
			attr.Key = "message"
		}
		if attr.Value.Kind() == slog.KindDuration {
			attr.Value = slog.StringValue(attr.Value.String())
		}
		return attr
	}})
}

// severity returns a level as Cloud Logging and Beam know it.
func severity(level slog.Level) (string, beamlog.Severity) {
	switch {
	case level >= slog.LevelError:
		return "ERROR", beamlog.SevError
	case level >= slog.LevelWarn:
		return "WARNING", beamlog.SevWarn
	case level >= slog.LevelInfo:
		return "INFO", beamlog.SevInfo
	default:
		return "DEBUG", beamlog.SevDebug
	}
}

// beamLogger holds its own logger: Beam's default one calls slog's default,
// which on a worker calls Beam's.
type beamLogger struct{ logger *slog.Logger }

func (b beamLogger) Log(ctx context.Context, sev beamlog.Severity, _ int, message string) {
	level := slog.LevelInfo
	switch {
	case sev >= beamlog.SevError:
		level = slog.LevelError
	case sev == beamlog.SevWarn:
		level = slog.LevelWarn
	case sev == beamlog.SevDebug || len(message) > maxBeamNotice:
		level = slog.LevelDebug
	}
	b.logger.Log(ctx, level, message, "logger", "beam")
}

// harnessHandler hands records to Beam's harness, which adds the step and the
// bundle from the context. The harness takes only text, so the text is the JSON line.
type harnessHandler struct {
	format func(io.Writer) slog.Handler
}

func (harnessHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}

func (h harnessHandler) Handle(ctx context.Context, record slog.Record) error {
	var line strings.Builder
	if err := h.format(&line).Handle(ctx, record); err != nil {
		return err
	}
	// The frames of Logger.log and of slog.Info lie between this one and the caller's.
	const depth = 3
	_, sev := severity(record.Level)
	beamlog.Output(ctx, sev, depth, strings.TrimSuffix(line.String(), "\n"))
	return nil
}

func (h harnessHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return harnessHandler{format: func(w io.Writer) slog.Handler { return h.format(w).WithAttrs(attrs) }}
}

func (h harnessHandler) WithGroup(name string) slog.Handler {
	return harnessHandler{format: func(w io.Writer) slog.Handler { return h.format(w).WithGroup(name) }}
}
