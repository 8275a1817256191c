// Package bpftrace runs bpftrace on goccl's probes, for the tests of packages directly under testsuite.
package bpftrace

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// required is the variable that, if set, turns a skip into a failure.
const required = "REQUIRE_BPFTRACE"

// Example returns the manual's command line, with the path of a program or a library in place of ./train.
func Example(t *testing.T, path string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/observing.md")
	if err != nil {
		t.Fatal(err)
	}
	line := regexp.MustCompile(`(?m)^bpftrace -e .*$`).Find(page)
	if line == nil {
		t.Fatal("the manual has no example for bpftrace")
	}
	return strings.ReplaceAll(string(line), "./train", path)
}

// Run runs a bpftrace command line for as long as a job runs, and returns the output of both.
func Run(t *testing.T, line, job string, env ...string) string {
	t.Helper()
	if _, err := exec.LookPath("bpftrace"); err != nil || os.Geteuid() != 0 {
		const needs = "needs root and bpftrace (apt-get install bpftrace)"
		//nolint:forbidigo // it steers tests, and is no parameter
		if os.Getenv(required) != "" {
			t.Fatal(needs)
		}
		t.Skip(needs)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "sh", "-c", "exec "+line+` -c "$0"`, job)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), env...), &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", line, err, out, &stderr)
	}
	t.Log(&stderr)
	return string(out)
}

// Calls adds up each histogram in the output of the manual's example, and returns the sums by the call's name.
func Calls(output string) map[string]int {
	title, bucket := regexp.MustCompile(`^@us\[(.*)\]:`), regexp.MustCompile(`^\[.*[\])] +(\d+) \|`)
	calls, name := map[string]int{}, ""
	for line := range strings.Lines(output) {
		if m := title.FindStringSubmatch(line); m != nil {
			name = m[1]
		} else if m := bucket.FindStringSubmatch(line); m != nil {
			n, _ := strconv.Atoi(m[1]) // The pattern allows only digits.
			calls[name] += n
		}
	}
	return calls
}
