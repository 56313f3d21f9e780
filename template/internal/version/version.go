// Package version tells which build of driftsink is running.
package version

import "runtime/debug"

// stamped is set by a release build:
//
//	-ldflags "-X github.com/driftsink/driftsink/template/internal/version.stamped=v1.2.3"
var stamped string

// String returns the stamped version, else the module version that the Go
// toolchain recorded, else "dev".
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

// UserAgent returns the user agent for calls to Google's APIs.
func UserAgent() string {
	return "driftsink/" + String()
}
