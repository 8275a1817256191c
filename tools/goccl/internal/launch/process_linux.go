package launch

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes this process the parent of any descendant that loses its own.
// An emulator may not know how; then only the ranks' process groups are ended.
func adoptOrphans() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil && !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("adopt the job's orphans: %w", err)
	}
	return nil
}

// killDescendants kills and reaps this process's children, except spare, then
// the children that it adopts from them, and so on. Only unreaped children are
// signalled, so a process id cannot have been reused.
func killDescendants(spare []int) {
	for {
		var killed []int
		for _, pid := range children() {
			if !slices.Contains(spare, pid) && unix.Kill(pid, unix.SIGKILL) == nil {
				killed = append(killed, pid)
			}
		}
		if len(killed) == 0 {
			return
		}
		for _, pid := range killed {
			_, _ = unix.Wait4(pid, nil, 0, nil)
		}
	}
}

// killGroup kills a process group and reaps this process's children in it. It
// signals only while there is such a child, so the id cannot have been reused.
func killGroup(group int) {
	for {
		pid, err := unix.Wait4(-group, nil, unix.WNOHANG, nil)
		if err != nil {
			return
		}
		if pid == 0 {
			if unix.Kill(-group, unix.SIGKILL) != nil {
				return
			}
			_, _ = unix.Wait4(-group, nil, 0, nil)
		}
	}
}

func children() []int { return processesWhose(statParent) }

// processesWhose returns the processes in whose /proc/PID/stat the given field is this process's id.
func processesWhose(field int) []int {
	entries, _ := os.ReadDir("/proc")
	self := os.Getpid()
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && statField(pid, field) == self {
			pids = append(pids, pid)
		}
	}
	return pids
}

// isExiting reports whether the kernel has begun to tear pid down. Its peers can
// notice that, and exit, before it can be reaped.
func isExiting(pid int) bool {
	const pfExiting = 0x4
	return statField(pid, statFlags)&pfExiting != 0
}

// Fields of /proc/PID/stat, counted from the one after the command's name.
const (
	statParent  = 1
	statSession = 3
	statFlags   = 6
)

// statField returns a numeric field of /proc/PID/stat, or 0 if the process is gone.
func statField(pid, field int) int {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if field >= len(fields) {
		return 0
	}
	value, _ := strconv.Atoi(fields[field])
	return value
}
