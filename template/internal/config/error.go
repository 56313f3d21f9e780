package config

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Error lists everything that is wrong with a config.
type Error struct {
	Source string // where the config came from, if known
	Faults []Fault
}

// Fault is one thing to correct. Its text is safe to print.
type Fault struct {
	Key     string // such as bigquery.dataset_id; empty for the whole file
	Problem string
}

func (f Fault) String() string {
	if f.Key == "" {
		return f.Problem
	}
	return f.Key + ": " + f.Problem
}

func (e *Error) Error() string {
	head := strings.TrimSpace("config " + printable(e.Source))
	if len(e.Faults) == 1 {
		return head + ": " + e.Faults[0].String()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s has %d faults:", head, len(e.Faults))
	for _, fault := range e.Faults {
		text.WriteString("\n  " + fault.String())
	}
	return text.String()
}

func fileError(source, format string, args ...any) *Error {
	return &Error{Source: source, Faults: []Fault{{Problem: printable(fmt.Sprintf(format, args...))}}}
}

type faults []Fault

func (f *faults) add(key, format string, args ...any) {
	*f = append(*f, Fault{Key: key, Problem: printable(fmt.Sprintf(format, args...))})
}

func (f *faults) refuse(key string, value any, allowed string) {
	f.add(key, "%s is not allowed; want %s", show(value), allowed)
}

// under reports whether a key, or one inside it, has a fault already.
func (f faults) under(key string) bool {
	return slices.ContainsFunc(f, func(fault Fault) bool {
		return fault.Key == key || strings.HasPrefix(fault.Key, key+".")
	})
}

var plainKey = regexp.MustCompile(`^[A-Za-z0-9_$-]{1,80}$`)

// child names a key inside parent, which is empty at the top.
func child(parent, key string) string {
	if !plainKey.MatchString(key) {
		key = show(key)
	}
	if parent == "" {
		return key
	}
	return parent + "." + key
}

func element(parent string, i int) string { return fmt.Sprintf("%s[%d]", parent, i) }

// show writes a JSON value briefly.
func show(value any) string {
	switch v := value.(type) {
	case nil:
		return "null"
	case string:
		if runes := []rune(v); len(runes) > 80 {
			return strconv.Quote(string(runes[:80])) + "..."
		}
		return strconv.Quote(v)
	case json.Number:
		return string(v)
	case []any:
		return fmt.Sprintf("a list of %d", len(v))
	case map[string]any:
		return fmt.Sprintf("an object of %d keys", len(v))
	}
	return fmt.Sprint(value)
}

// printable escapes what a terminal or a log would act on.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
