// Package harness starts brokers and client programs as real processes and talks to them over
// sockets. It never imports weir, so whatever it does to weir it can do to Apache Kafka.
//
// Functions that take a testing.TB fail the test and clean up after it. The others return errors,
// and serve the benchmark too.
package harness

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Broker names an implementation of the Kafka protocol.
type Broker string

// The brokers that the harness can start.
const (
	Weir  Broker = "weir"
	Kafka Broker = "kafka"
)

// Target is the broker under test, from COMPAT_BROKER.
func Target() Broker { return Broker(cmp.Or(os.Getenv("COMPAT_BROKER"), string(Weir))) }

// ExternalBootstrap is the address of a cluster that someone else runs, or empty.
func ExternalBootstrap() string { return os.Getenv("COMPAT_BOOTSTRAP") }

// Full reports whether the long suites run too, as under make compat-full.
func Full() bool { return os.Getenv("COMPAT_FULL") != "" }

// FullOnly leaves a test to make compat-full.
func FullOnly(t testing.TB) {
	t.Helper()
	if !Full() {
		t.Skip("runs under make compat-full")
	}
}

// WeirOnly marks a test of something that Kafka deliberately does differently, or does not have.
func WeirOnly(t testing.TB, reason string) {
	t.Helper()
	if Target() != Weir {
		t.Skip("differs from Kafka: " + reason)
	}
}

// Path joins elem to the compat-tests folder.
func Path(elem ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), ".."}, elem...)...)
}
