package cli_test

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/procs"
)

// printThenCrash never flushes. It prints a line, waits for SIGUSR1, prints another, and crashes.
const printThenCrash = `#include <signal.h>
#include <stdio.h>
int main(void) {
	sigset_t set;
	int sig;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigprocmask(SIG_BLOCK, &set, NULL);
	printf("first\n");
	sigwait(&set, &sig);
	printf("last\n");
	return raise(SIGKILL);
}`

func TestPrintfShowsAtOnceAndSurvivesACrash(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "crash")
	cc := exec.CommandContext(t.Context(), "cc", "-o", program, "-x", "c", "-")
	cc.Stdin = bytes.NewBufferString(printThenCrash)
	if out, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("cc: %v\n%s", err, out)
	}
	j := start(t, "run", "-n", "2", program)
	expect := func(text string) {
		t.Helper()
		if got, want := slices.Sorted(slices.Values(j.lines(2))), []string{"[0] " + text, "[1] " + text}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect("first")
	j.signal(syscall.SIGUSR1)
	expect("last")
	j.wait(137, "was killed by SIGKILL")
}

func TestOutputKeepsEveryByte(t *testing.T) {
	t.Parallel()
	want := make([]byte, 1<<20)
	for i := range want {
		want[i] = byte(i + i>>8)
	}
	want = append(want, "\r\n\t\n"...)
	file := filepath.Join(t.TempDir(), "bytes")
	if err := os.WriteFile(file, want, 0o600); err != nil {
		t.Fatal(err)
	}
	j := start(t, "run", "-n", "1", "--no-prefix", "cat", file)
	if got, err := io.ReadAll(j.stdout); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %d bytes and %v, which differ from the %d that were written", len(got), err, len(want))
	}
	j.wait(0, "")
}

func TestRunWithoutPseudoTerminals(t *testing.T) {
	t.Parallel()
	// The mount hides the pseudo-terminals only in a mount namespace of its own.
	inContainer := []string{"--mount", "--map-root-user", "sh", "-c", `mount -t tmpfs none /dev/pts && exec "$@"`, "sh"}
	if out, err := exec.CommandContext(t.Context(), "unshare", append(inContainer, "true")...).CombinedOutput(); err != nil {
		if os.Getenv("REQUIRE_NAMESPACES") != "" {
			t.Fatalf("unshare: %v\n%s", err, out)
		}
		t.Skipf("no mount namespace: %v", err)
	}
	j := startCommand(t, "unshare", append(inContainer, procs.Goccl(t), "run", "-n", "2", "--no-prefix", "sh", "-c", "test -p /dev/stdout && echo pipe")...)
	if got := j.lines(2); !slices.Equal(got, []string{"pipe", "pipe"}) {
		t.Errorf("got %q", got)
	}
	j.wait(0, "no pseudo-terminal for rank 0")
	if notes := bytes.Count(j.stderr.Bytes(), []byte("\n")); notes != 1 {
		t.Errorf("got %d notes, want 1:\n%s", notes, &j.stderr)
	}
}
