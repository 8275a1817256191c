//go:build linux

// Package hosts gives a test several hosts, as package netns makes them.
package hosts

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/netns"
)

// These are the types of package netns.
type (
	Spec = netns.Spec
	Host = netns.Host
)

// These are the values of Spec.Family.
const (
	IPv4      = netns.IPv4
	IPv6      = netns.IPv6
	DualStack = netns.DualStack
)

// required is the variable that, if set, turns a skip into a failure.
const required = "REQUIRE_NAMESPACES"

// New returns a host for each spec. They end with the test, and so does all that
// runs on them. It skips the test where hosts cannot be made.
func New(t testing.TB, specs ...Spec) []*Host {
	t.Helper()
	network, err := netns.New(specs...)
	//nolint:forbidigo // it steers tests, and is no parameter
	if errors.Is(err, netns.ErrUnavailable) && os.Getenv(required) == "" {
		t.Skipf("needs root and iproute2: %v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(network.Close)
	return network.Hosts
}

// Alike returns n hosts that have the same spec.
func Alike(t testing.TB, n int, spec Spec) []*Host {
	t.Helper()
	return New(t, slices.Repeat([]Spec{spec}, n)...)
}

// Need skips the test, as New would, unless a program is installed.
func Need(t testing.TB, program string) {
	t.Helper()
	_, err := exec.LookPath(program)
	//nolint:forbidigo // it steers tests, and is no parameter
	if err != nil && os.Getenv(required) == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
