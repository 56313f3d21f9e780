package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// target bounds the ratio of a figure and its baseline.
type target struct {
	// speedUp means that the baseline is to cost at least bound times the
	// figure. Otherwise the figure is at most bound times the baseline.
	speedUp bool
	bound   float64
}

func faster(times float64) target { return target{true, times} }
func atMost(times float64) target { return target{false, times} }

// figure is a cost beside its baseline.
type figure struct {
	name, unit      string
	value, baseline float64
	target          target
	// absolute means that the baseline is a limit, and was not measured.
	absolute bool
	// chart is the heading under which the figure is drawn; empty leaves it out.
	chart string
}

func (f figure) ratio() float64 {
	if f.target.speedUp {
		return f.baseline / f.value
	}
	return f.value / f.baseline
}

func (f figure) met() bool {
	switch {
	case f.absolute:
		return f.value <= f.baseline
	case f.target.speedUp:
		return f.ratio() >= f.target.bound
	default:
		return f.value <= f.baseline*f.target.bound
	}
}

// The tables are Markdown, to be pasted into the docs, and aligned for a terminal.
const tableRow = "| %-54s | %12s | %12s | %6s | %-9s | %-6s |\n"

func (b *bench) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(b.out, format, args...) // The exit code still tells the result.
}

func (b *bench) table(title, value, baseline string) {
	b.printf("\n%s\n\n", title)
	b.printf(tableRow, "", value, baseline, "Ratio", "Target", "Met")
	dashes := func(n int) string { return strings.Repeat("-", n) }
	b.printf(tableRow, dashes(54), dashes(11)+":", dashes(11)+":", dashes(5)+":", dashes(9), dashes(6))
}

func (b *bench) add(f figure) {
	b.figures = append(b.figures, f)
	baseline, ratio, goal, met := quantity(f.baseline, f.unit), "", fmt.Sprintf("≤ %g", f.target.bound), "yes"
	switch {
	case f.absolute:
		baseline, goal = "", "≤ "+baseline
	case f.target.speedUp:
		goal = fmt.Sprintf("≥ %g", f.target.bound)
		fallthrough
	default:
		ratio = quantity(f.ratio(), "")
	}
	if !f.met() {
		met = "MISSED"
	}
	b.printf(tableRow, f.name, quantity(f.value, f.unit), baseline, ratio, goal, met)
}

// quantity keeps three digits, or all of a larger whole number.
func quantity(value float64, unit string) string {
	places := 0
	for limit := 100.0; 0 < value && value < limit && places < 6; limit /= 10 {
		places++
	}
	return strings.TrimSpace(strconv.FormatFloat(value, 'f', places, 64) + " " + unit)
}

var errMissed = errors.New("targets were missed")

func verdict(figures []figure) error {
	missed := 0
	for _, f := range figures {
		if !f.met() {
			missed++
		}
	}
	if missed > 0 {
		return fmt.Errorf("%d of %d %w", missed, len(figures), errMissed)
	}
	return nil
}
