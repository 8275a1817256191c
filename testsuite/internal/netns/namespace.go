//go:build linux

package netns

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
)

// namespace is a set of a network, a UTS and a mount namespace, with the process that keeps them alive.
type namespace struct {
	holder  *exec.Cmd
	input   io.Closer // the holder exits when this closes
	nsenter string
	once    sync.Once
}

func newNamespace() (*namespace, error) {
	nsenter, err := exec.LookPath("nsenter")
	if err != nil {
		return nil, err
	}
	s := &namespace{holder: exec.Command("cat"), nsenter: nsenter}
	// Package syscall also makes the mounts private, so none reaches the machine.
	s.holder.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWNS}
	if s.input, err = s.holder.StdinPipe(); err != nil {
		return nil, err
	}
	if err := s.holder.Start(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *namespace) pid() int { return s.holder.Process.Pid }

// Command is like exec.CommandContext for a program on this host. The command's
// process becomes the program, so Env, Dir, ExtraFiles and signals work as usual.
func (s *namespace) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	// Entering a mount namespace moves to its root, so env moves back.
	const enter = `pid=$1; shift; exec "$0" --target "$pid" --net --uts --mount /usr/bin/env -C "$PWD" "$@"`
	path, err := exec.LookPath(program)
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", enter, s.nsenter, strconv.Itoa(s.pid()), path}, args...)...)
	if err != nil {
		cmd.Err = err
	}
	return cmd
}

// Shell runs a script on this host, with args as $1 and so on, until a command fails.
func (s *namespace) Shell(script string, args ...string) error {
	script = "PATH=$PATH:/usr/sbin:/sbin\n" + script
	out, err := s.Command(context.Background(), "/bin/sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(out))
	}
	return nil
}

func (s *namespace) close() {
	s.once.Do(func() {
		s.killProcesses()
		s.input.Close()
		_ = s.holder.Wait()
	})
}

// killProcesses kills the processes in the network namespace, except the holder.
// All of them were started by Command, directly or not.
func (s *namespace) killProcesses() {
	network := func(pid int) string {
		link, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
		return link
	}
	own := network(s.pid())
	if own == "" {
		return
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != s.pid() && network(pid) == own {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}
