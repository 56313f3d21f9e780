package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// cost is what one round took.
type cost struct {
	// cpu is user and system time, of all threads.
	cpu, wall   time.Duration
	messages    int
	allocations uint64
	peakBytes   int64
}

func (c cost) micros() float64    { return c.cpu.Seconds() * 1e6 / float64(c.messages) }
func (c cost) megabytes() float64 { return float64(c.peakBytes) / 1e6 }

type candidate func(context.Context) (cost, error)

// compare lets the candidates take turns, so that a busy spell hits them all.
// Noise only adds time and allocations, so it keeps the least; of the peaks
// of memory, which vary both ways, it keeps the median.
func compare(ctx context.Context, rounds int, candidates ...candidate) ([]cost, error) {
	best, peaks := make([]cost, len(candidates)), make([][]int64, len(candidates))
	for round := range rounds {
		for i, measure := range candidates {
			c, err := measure(ctx)
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			} else if err != nil {
				return nil, err
			}
			if round == 0 {
				best[i] = c
			}
			best[i].cpu, best[i].allocations = min(best[i].cpu, c.cpu), min(best[i].allocations, c.allocations)
			peaks[i] = append(peaks[i], c.peakBytes)
		}
	}
	for i := range best {
		slices.Sort(peaks[i])
		best[i].peakBytes = peaks[i][rounds/2]
	}
	return best, nil
}

// cpuTime returns what this process has used so far.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a wrong argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// runProcess measures a command from its start to its end. If there is a
// done, the command is interrupted once that returns true.
func runProcess(cmd *exec.Cmd, messages int, done func() bool) (cost, error) {
	var logs bytes.Buffer
	cmd.Stderr = &logs
	started := time.Now()
	if err := cmd.Start(); err != nil {
		return cost{}, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for c := (cost{messages: messages}); ; {
		c.peakBytes = max(c.peakBytes, peakSoFar(cmd.Process.Pid))
		select {
		case <-time.After(5 * time.Millisecond):
			if done != nil && done() {
				done = nil
				_ = cmd.Process.Signal(os.Interrupt) // If it has ended, Wait says why.
			}
		case err := <-ended:
			if err != nil {
				return cost{}, fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, logs.Bytes()[max(logs.Len()-2000, 0):])
			}
			state := cmd.ProcessState
			c.cpu, c.wall = state.UserTime()+state.SystemTime(), time.Since(started)
			if usage, ok := state.SysUsage().(*syscall.Rusage); ok && runtime.GOOS == "darwin" {
				c.peakBytes = usage.Maxrss
			}
			return c, nil
		}
	}
}

// peakSoFar returns the most resident memory that a process has had, on Linux.
// There the figure that comes with its exit is at least its parent's.
func peakSoFar(pid int) int64 {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status") // It may have ended.
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	number, _, _ := strings.Cut(rest, "kB")
	kibibytes, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	return kibibytes << 10
}

// The binaries, by their packages within the module.
const (
	commandLine    = "template/cmd/driftsink"
	templateBinary = "template"
)

// build compiles a binary of this checkout, once, and returns its path.
func (b *bench) build(ctx context.Context, pkg string) (string, error) {
	path := filepath.Join(b.dir, filepath.Base(pkg))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/driftsink/driftsink/"+pkg).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s (run bench within a checkout): %w\n%s", pkg, err, out)
	}
	return path, nil
}

func checkRows(who string, got, want int) error {
	if got != want {
		return fmt.Errorf("%s gave %d rows for %d messages, so its time means nothing", who, got, want)
	}
	return nil
}
