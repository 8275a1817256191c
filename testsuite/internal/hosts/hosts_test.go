//go:build linux

package hosts

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// TestMain is also the programs "listen ADDRESS", which greets one caller, and "dial ADDRESS".
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "listen" && os.Args[1] != "dial" {
		os.Exit(m.Run())
	}
	if os.Args[1] == "dial" {
		conn := must(net.DialTimeout("tcp", os.Args[2], time.Minute))
		must(io.Copy(os.Stdout, conn))
		return
	}
	listener := must(net.Listen("tcp", os.Args[2]))
	fmt.Print("!")
	must(fmt.Fprint(must(listener.Accept()), must(os.Hostname())))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func listen(t *testing.T, h *Host, address string) {
	t.Helper()
	cmd := h.Command(t.Context(), os.Args[0], "listen", address)
	out := must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	if _, err := out.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
}

func wantOutput(t *testing.T, cmd *exec.Cmd, want string) {
	t.Helper()
	if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), want) {
		t.Errorf("%q printed %q, want %q", cmd.Args[5:], out, want)
	}
}

func TestHostsReachEachOtherByName(t *testing.T) {
	for name, spec := range map[string]Spec{
		"IPv4": {}, "IPv6": {Family: IPv6}, "cluttered": {Family: DualStack, Docker: true, DeadEnd: true, Rate: 1e9},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := Alike(t, 2, spec)
			listen(t, h[1], h[1].Address(7000))
			wantOutput(t, h[0].Command(t.Context(), os.Args[0], "dial", "host1:7000"), "host1")
		})
	}
}

func TestSpec(t *testing.T) {
	t.Parallel()
	h := New(t, Spec{Name: "twin", EtcHosts: "127.0.1.1 twin", Docker: true, DeadEnd: true, Rate: 1e8}, Spec{Name: "twin", DeadEnd: true})
	for script, want := range map[string]string{
		"getent hosts $(uname -n)":          "127.0.1.1",
		"echo /sys/class/net/d*":            "/sys/class/net/dead0 /sys/class/net/docker0",
		"ip address show dev docker0":       "172.17.0.1/16",
		"tc qdisc show dev eth0":            "rate 100Mbit",
		"echo [$(ip route show default)]":   "[]",
		"echo [$(ip -6 address show eth0)]": "[]",
	} {
		wantOutput(t, h[0].Command(t.Context(), "sh", "-c", script), want)
	}
	listen(t, h[1], ":7000")
	wantOutput(t, h[0].Command(t.Context(), os.Args[0], "dial", "10.66.0.2:7000"), "no route to host")
}

func TestCommandIsOrdinary(t *testing.T) {
	t.Parallel()
	cmd := New(t, Spec{})[0].Command(t.Context(), "sh", "-c", `echo "$$ $(pwd -P) $A $1"`, "sh", "two words")
	cmd.Dir, cmd.Env = "/usr", []string{"A=b"}
	out, err := cmd.Output()
	if want := fmt.Sprintln(cmd.Process.Pid, "/usr b two words"); err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}

func TestProcessesEndWithTheTest(t *testing.T) {
	t.Parallel()
	var cmd *exec.Cmd
	t.Run("hosts", func(inner *testing.T) {
		cmd = New(inner, Spec{})[0].Command(t.Context(), "sh", "-c", "echo; exec sleep 600")
		out := must(cmd.StdoutPipe())
		if err := cmd.Start(); err != nil {
			inner.Fatal(err)
		}
		must(out.Read(make([]byte, 1)))
	})
	if cmd == nil {
		t.Skip("no hosts")
	}
	if err := cmd.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Errorf("got %v, want it killed", err)
	}
}
