//go:build linux

package observe

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/monitor"
	"github.com/goccl/goccl/testsuite/internal/hosts"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// command is goccl monitor on a host, or here for nil.
func command(t *testing.T, on *hosts.Host, args ...string) *exec.Cmd {
	t.Helper()
	run := exec.CommandContext
	if on != nil {
		run = on.Command
	}
	cmd := run(t.Context(), procs.Goccl(t), append([]string{"monitor"}, args...)...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "GORACE=atexit_sleep_ms=0", "GOCCL_TOKEN=" + procs.Secret}
	return cmd
}

// prints returns an error unless the command's output matches all patterns.
func prints(cmd *exec.Cmd, patterns ...string) error {
	out, err := cmd.CombinedOutput()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).Match(out) {
			return errors.Join(fmt.Errorf("%q is not in:\n%s", pattern, out), err)
		}
	}
	if strings.Contains(string(out), procs.Secret) || strings.Contains(string(out), "\x1b") {
		return fmt.Errorf("the secret or an escape is in:\n%s", out)
	}
	return nil
}

// background starts a command that ends well when it is interrupted.
func background(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	cmd.Cancel, cmd.Stderr = func() error { return cmd.Process.Signal(os.Interrupt) }, os.Stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait()
		if !cmd.ProcessState.Success() {
			t.Errorf("the monitor ended with %v", cmd.ProcessState)
		}
	})
}

func lines(t *testing.T, cmd *exec.Cmd) *bufio.Scanner {
	t.Helper()
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	background(t, cmd)
	return bufio.NewScanner(out)
}

// The unit tests of goccl monitor check, on a fake clock, that this takes less than two seconds.
// Here the timeout is long, so that a busy machine cannot make a healthy rank look silent.
func TestOneOfEightIsNamed(t *testing.T) {
	procs.Goccl(t)
	procs.TakeTurn(t)
	t.Run("stopped", func(t *testing.T) {
		id, all := start(procs.NewJob(t, 8), "loop")
		all[culprit].Signal(syscall.SIGSTOP)
		// A stop inside a call lets only some ranks finish it, so rank 7 may be one call behind.
		err := prints(command(t, nil, "--job", id, "--timeout", "3s"), "^! rank 5 does not answer", "^5 .* no answer within 3s", `^7 +\S+ +\d+ +waiting +[01] `)
		if err != nil {
			t.Error(err)
		}
		all[culprit].Signal(syscall.SIGCONT)
		procs.Succeed(all...)
	})
	t.Run("late", func(t *testing.T) {
		id, all := start(procs.NewJob(t, 8), "skip")
		await(t, &monitor.Monitor{Job: id}, func(job monitor.Job) bool { return strings.Count(states(job), "waiting") == 7 })
		err := prints(command(t, nil, "--job", id, "--timeout", "1m"), "^! rank 5 is behind", `^7 +\S+ +\d+ +waiting +0 `)
		if err != nil {
			t.Error(err)
		}
		procs.Succeed(all...)
	})
}

func TestMonitorAcrossHosts(t *testing.T) {
	on := hosts.Alike(t, 3, hosts.Spec{})
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Error(err)
		}
	}
	check(prints(command(t, on[0]), "you have no job on this host"))
	check(prints(command(t, on[2], on[1].Address(7001)), "no rank answers at 10.77.0.2:7001", "GOCCL_MONITOR_ADDR"))

	j := procs.Across(t, on, "aabb", on[0].Address(7000), "GOCCL_MONITOR_ADDR=0.0.0.0:7001")
	all := []*procs.Rank{j.Start(0, "loop"), j.Start(2, "loop"), j.Start(3, "loop")}
	eventually(t, func() error {
		return prints(command(t, on[0]), "^! ranks 1-3 have not begun init on this host", "^0 +host0 .* joining ", "^1 .* unseen ")
	})
	all = append(all, j.Start(1, "loop"))
	for _, r := range all {
		r.Line()
	}
	eventually(t, func() error {
		return prints(command(t, on[2], on[1].Address(7001), "--detail"), "observe.test on 4 ranks", `^0 +host0 .*iB/s +all-reduce #\d+ of 1 KiB`,
			"^3 +host1 ", "^  link to rank 2: sent", `^  all-reduce: \d+ done, 0 failed`, "^    all-reduce #.*, int32, max, ")
	})
	wrong := command(t, on[2], on[1].Address(7001))
	wrong.Env = append(wrong.Env, "GOCCL_TOKEN=not-the-one-at-all")
	check(prints(wrong, "at 10.77.0.2:7001: .*secret"))

	// One of the two holds the host's address.
	all[1].Signal(syscall.SIGSTOP)
	all[2].Signal(syscall.SIGSTOP)
	check(prints(command(t, on[2], on[1].Address(7001)), "no answer within 500ms", "try another host"))
	for _, cmd := range []func() *exec.Cmd{
		func() *exec.Cmd { return command(t, on[0]) },
		func() *exec.Cmd { return command(t, on[2], on[1].Address(7001), on[0].Address(7001)) },
	} {
		eventually(t, func() error {
			return prints(cmd(), "^! ranks 2-3 do not answer.*ranks 0-1 have waited", "^3 .* silent ")
		})
	}
	all[1].Signal(syscall.SIGCONT)
	all[2].Signal(syscall.SIGCONT)
	procs.Succeed(all...)
}

func TestFollowPrintsJSONInAPipe(t *testing.T) {
	id, all := start(procs.NewJob(t, 2), "loop")
	out := lines(t, command(t, nil, "--job", id[:len(id)-1], "--follow", "--json", "--interval", "250ms"))
	for looks := 0; out.Scan(); looks++ {
		var look struct{ Jobs []monitor.Job }
		if err := json.Unmarshal(out.Bytes(), &look); err != nil || looks > 100 {
			t.Fatal(err, out.Text())
		}
		if looks == 0 {
			if len(look.Jobs) != 1 || look.Jobs[0].ID != id || look.Jobs[0].Ranks[1].Report != nil {
				t.Fatal("the first look is", out.Text())
			}
			procs.Succeed(all...)
		} else if strings.Contains(out.Text(), `"jobs":[]`) {
			return
		}
	}
	t.Error("it ended with the job")
}

func TestFollowRedrawsATerminal(t *testing.T) {
	const height, width = 7, 60
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer screen.Close()
	fd := int(screen.Fd())
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: height + 1, Col: width}))
	terminal, openErr := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	id, _ := start(procs.NewJob(t, 8), "skip")
	await(t, &monitor.Monitor{Job: id}, finding(monitor.KindBehind, []int{culprit}))
	t.Run("monitor", func(t *testing.T) {
		cmd := command(t, nil, "--job", id, "--follow", "--interval", "250ms")
		cmd.Stdout = terminal
		background(t, cmd)
		terminal.Close()
		frames := bufio.NewReader(screen)
		for range 2 {
			var frame string
			for !strings.HasSuffix(frame, "\x1b[J") {
				more, err := frames.ReadString('J')
				frame += more
				if err != nil {
					t.Fatal(err, frame)
				}
			}
			rows := strings.Split(strings.TrimPrefix(frame, "\x1b[H"), "\x1b[K\r\n")
			if !strings.HasPrefix(frame, "\x1b[H") || len(rows) != height+1 || !hasAll(frame, "! rank 5 is behind", "more lines") {
				t.Errorf("a frame is %q", frame)
			}
			for _, row := range rows {
				if len(row) >= width {
					t.Errorf("%q is too long", row)
				}
			}
		}
	})
}

func TestMetrics(t *testing.T) {
	id, _ := start(procs.NewJob(t, 2), "skip")
	out := lines(t, command(t, nil, "--job", id, "--metrics", "0"))
	out.Scan()
	url, found := strings.CutPrefix(out.Text(), "serving ")
	if !found || !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatalf("it says %q", out.Text())
	}
	rank := fmt.Sprintf(`job_id="%s",rank="1"`, id)
	call := `collective="all-reduce",` + rank
	eventually(t, func() error {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || !hasAll(string(body), "# TYPE goccl_call_duration_seconds histogram\n",
			"goccl_rank_up{"+rank+"} 1\n", "goccl_rank_behind_calls{"+rank+"} 1\n", "goccl_call_bytes_total{"+call+"} 3072\n",
			"goccl_call_duration_seconds_bucket{"+call+`,le="+Inf"} 3`+"\n") {
			return fmt.Errorf("got %s (%w)", body, err)
		}
		return nil
	})
}

func TestMonitorRefusesBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"node7":              "is not HOST:PORT",
		"--interval 0":       "must be above 0",
		"--timeout soon":     "want seconds",
		"--metrics=":         "needs a port",
		"--metrics 99999":    "--metrics: .*invalid port",
		"--metrics 0 --json": "none of the others",
	} {
		cmd := command(t, nil, strings.Fields(args)...)
		if err := prints(cmd, want); err != nil || cmd.ProcessState.Success() {
			t.Errorf("%s: %v, %v", args, cmd.ProcessState, err)
		}
	}
}
