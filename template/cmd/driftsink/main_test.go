package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// asCommand makes the test binary run as driftsink, so that tests see real exit codes, signals and logs.
const asCommand = "DRIFTSINK_TEST_AS_COMMAND"

const (
	exampleConfig = "../../../examples/config.json"
	exampleOrders = "../../../examples/orders.jsonl"
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

// process is one run of the command.
type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

func newProcess(t *testing.T, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), os.Args[0], args...)}
	// With one endpoint set, no client ever looks for credentials or calls Google.
	p.Env = append(os.Environ(), asCommand+"=1", "PUBSUB_EMULATOR_HOST=127.0.0.1:0", "STORAGE_EMULATOR_HOST=",
		"BIGQUERY_EMULATOR_HOST=", "BIGQUERY_STORAGE_EMULATOR_HOST=")
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	return p
}

// expect runs the process, or waits for it, and checks its exit code and that its output holds each text.
func (p *process) expect(t *testing.T, code int, texts ...string) string {
	t.Helper()
	if p.Process == nil {
		fatalIf(t, p.Start())
	}
	_ = p.Wait()
	all := p.stdout.String() + p.stderr.String()
	if got := p.ProcessState.ExitCode(); got != code {
		t.Fatalf("%q exited %d, want %d:\n%s", p.Args[1:], got, code, all)
	}
	for _, text := range texts {
		if !strings.Contains(all, text) {
			t.Errorf("%q did not print %q:\n%s", p.Args[1:], text, all)
		}
	}
	return p.stdout.String()
}

func fatalIf(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tempFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.json")
	fatalIf(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestExitCodes(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	wrong := tempFile(t, `{"pubsub_subscription": "x", "bigqeury": {}}`)
	for _, test := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"--version"}, 0, "driftsink "},
		{[]string{"validate", exampleConfig}, 0, "writes your-project:shop.orders"},
		{[]string{"validate", wrong}, 2, "has 3 faults:\n  bigqeury: unknown key; did you mean \"bigquery\"?\n"},
		{[]string{"validate", missing}, 2, "no such file"},
		{[]string{"validate"}, 2, "takes one argument"},
		{[]string{"validate", "--online", "--write-method", "x", exampleConfig}, 2, "unknown write method"},
		{[]string{"qeury"}, 2, "query"},
		{[]string{"query", "--\x1b[2J"}, 2, `\x1b[2J`},
		{[]string{"query", "--format", "csv", "SELECT 1"}, 2, "want table or jsonl"},
		{[]string{"query", "--dir", missing, "SELECT 1"}, 1, "no local tables"},
		{[]string{"schema", "--dir", "", "events"}, 2, "the path is empty"},
		{[]string{"emulate", "--dir", wrong}, 2, "cannot be used as a folder"},
		{[]string{"emulate", "--faults", "many"}, 2, "want an integer"},
		{[]string{"emulate", "--dir", missing, "--config", wrong}, 2, "has 3 faults"},
	} {
		newProcess(t, test.args...).expect(t, test.code, test.want)
	}
	if _, err := os.Stat(missing); err == nil {
		t.Error("a command that failed made a folder")
	}
}

func TestHelpHasExamplesAndNoBeamFlags(t *testing.T) {
	for _, newCommand := range commands {
		var out strings.Builder
		name := newCommand().Name()
		code := run(t.Context(), []string{name, "--help"}, &out, &out)
		if help := out.String(); code != 0 || !strings.Contains(help, "Examples:\n") || strings.Contains(help, "--runner string") {
			t.Errorf("%s --help exited %d:\n%s", name, code, help)
		}
	}
}
