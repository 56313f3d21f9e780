// Package emulatortest starts the local services for one test.
package emulatortest

import (
	"testing"

	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/emulator"
)

// Start serves what cfg needs from memory until the test ends. A nil cfg is config.Default.
func Start(t testing.TB, cfg *config.Config) *emulator.Emulator {
	t.Helper()
	return StartWith(t, emulator.Options{Config: cfg})
}

// StartWith is Start for a test that needs a folder, faults or a clock.
func StartWith(t testing.TB, o emulator.Options) *emulator.Emulator {
	t.Helper()
	e, err := emulator.Start(o)
	if err != nil {
		t.Fatalf("start the local services: %v", err)
	}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Errorf("stop the local services: %v", err)
		}
	})
	return e
}
