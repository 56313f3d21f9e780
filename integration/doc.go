// Package integration tests the two built binaries from outside, as users run
// them. The files harness*_test.go hold what the tests share.
//
// The binaries are built once per run, unless DRIFTSINK_BIN and TEMPLATE_BIN
// name them. The tests behind the build tag heavy need the tools that .ci/run
// installs; the one behind the tag live needs a Google Cloud project.
package integration
