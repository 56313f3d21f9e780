package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// process is a program that a test started. It is killed when the test ends,
// and its standard error is shown if the test failed.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// output can be read while the process writes it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// start runs a program in dir, with env as its whole environment.
func start(t *testing.T, dir string, env []string, program string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = dir, env, &p.stdout, &p.stderr
	p.cmd.WaitDelay = 5 * time.Second
	succeed(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // wait reads the exit code
		close(p.exited)
	}()
	t.Cleanup(func() {
		running := !p.hasExited()
		p.kill()
		if running && t.Failed() {
			t.Logf("standard error of %v:\n%s", p, tail(p.stderr.String()))
		}
	})
	return p
}

func (p *process) String() string {
	return filepath.Base(p.cmd.Path) + " " + strings.Join(p.cmd.Args[1:], " ")
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// wait fails the test unless the process exits with that code.
func (p *process) wait(code int) *process {
	p.t.Helper()
	return p.waitUpTo(patience, code)
}

func (p *process) waitUpTo(limit time.Duration, code int) *process {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(limit):
		p.t.Fatalf("%v still runs after %v", p, limit)
	}
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%v: %v, want exit status %d\n%s\n%s", p, p.cmd.ProcessState, code, tail(p.stdout.String()), tail(p.stderr.String()))
	}
	return p
}

func (p *process) signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("signal %v: %v\n%s", p, err, tail(p.stderr.String()))
	}
}

// stop asks for a clean end, and waits for it.
func (p *process) stop() *process {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	return p.wait(0)
}

// kill sends SIGKILL, and waits until the process is gone.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

// await is eventually, but gives up as soon as the process has exited.
func (p *process) await(check func() error) {
	p.t.Helper()
	eventually(p.t, func() error {
		exited := p.hasExited()
		err := check()
		if err != nil && exited {
			p.t.Fatalf("%v: %v, and %v\n%s", p, p.cmd.ProcessState, err, tail(p.stderr.String()))
		}
		return err
	})
}

// awaitLog waits until standard error holds the text.
func (p *process) awaitLog(text string) {
	p.t.Helper()
	p.await(func() error {
		if !strings.Contains(p.stderr.String(), text) {
			return fmt.Errorf("%q was not logged", text)
		}
		return nil
	})
}

// logLine is a line of the template binary's log. The counts are those of the line "totals".
type logLine struct {
	Severity, Message, Version string

	Messages, Rows, Retries int64
	EmptyMessages           int64            `json:"empty_messages"`
	OverflowValues          int64            `json:"overflow_values"`
	RowsWaiting             int64            `json:"rows_waiting"`
	SchemaChanges           int64            `json:"schema_changes"`
	RowsByTable             map[string]int64 `json:"rows_by_table"`
	DeadLetters             map[string]int64 `json:"dead_letters"`
}

// logs returns the log of a template binary that has exited, and fails the
// test on a line that is not JSON with a severity.
func (p *process) logs() []logLine {
	p.t.Helper()
	var lines []logLine
	for text := range strings.Lines(p.stderr.String()) {
		var head struct{ Severity, Message, Version string }
		if err := json.Unmarshal([]byte(text), &head); err != nil || head.Severity == "" {
			p.t.Fatalf("not a JSON line with a severity (%v): %s", err, tail(text))
		}
		line := logLine{Severity: head.Severity, Message: head.Message, Version: head.Version}
		if line.Message == "totals" {
			succeed(p.t, json.Unmarshal([]byte(text), &line))
		}
		lines = append(lines, line)
	}
	return lines
}

// logged returns the messages of that severity, one per line.
func (p *process) logged(severity string) string {
	p.t.Helper()
	var messages strings.Builder
	for _, line := range p.logs() {
		if line.Severity == severity {
			messages.WriteString(line.Message + "\n")
		}
	}
	return messages.String()
}

// totals returns what a template binary on Prism logged as it ended.
func (p *process) totals() logLine {
	p.t.Helper()
	for _, line := range p.logs() {
		if line.Message == "totals" {
			return line
		}
	}
	p.t.Fatalf("no totals in:\n%s", tail(p.stderr.String()))
	return logLine{}
}
