package main

import (
	"log"
	"log/slog"
	"strings"
	"testing"
)

func TestTableAlignsAndEscapes(t *testing.T) {
	var out strings.Builder
	fatalIf(t, writeTable(&out, []string{"名前", "b"}, [][]string{{"\x1b[m", "\u202e"}, {"abcdefghijk", "x"}}, 8))
	want := "名前      b\n--------  ------\n\\x1b[m    \\u202e\nabcdefg…  x\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", out.String(), want)
	}
}

func TestCommandsCanBePasted(t *testing.T) {
	for arg0, want := range map[string]string{
		"bin/driftsink":                                          "bin/driftsink",
		"/my tools/driftsink":                                    "'/my tools/driftsink'",
		"/tmp/go-build123/b001/exe/driftsink":                    "go run .",
		"/cache/ab/" + strings.Repeat("ab", 32) + "-d/driftsink": "go run .",
	} {
		if got := program(arg0); got != want {
			t.Errorf("%s gave %s, want %s", arg0, got, want)
		}
	}
	if got, want := selectCommand("it's", "*", "a-b_view"), ` query --dir 'it'\''s' 'SELECT * FROM "a-b_view" LIMIT 10'`; !strings.HasSuffix(got, want) {
		t.Errorf("got %s, want%s", got, want)
	}
}

func TestOnlyOwnWarningsShow(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	var out strings.Builder
	setUpLogging(&out, false)
	slog.Info("progress")
	log.Print("a library")
	slog.NewLogLogger(slog.Default().Handler(), slog.LevelError).Print("own")
	fatalIf(t, slog.Default().Handler().Handle(t.Context(), slog.Record{Level: slog.LevelError, Message: "from elsewhere"}))
	slog.With("table", "t").Warn("stalled")
	if got, want := out.String(), "level=ERROR msg=own\nlevel=WARN msg=stalled table=t\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
