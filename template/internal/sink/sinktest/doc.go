// Package sinktest is the conformance suite that every sink passes, against
// the local services and with rows from the real encoder. It has only tests.
package sinktest
