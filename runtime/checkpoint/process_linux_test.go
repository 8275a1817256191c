package checkpoint

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
)

// childPath names a child's directory. It is empty in the parent.
const childPath = "CHECKPOINT_TEST_CHILD"

// child runs the calling test again in a process of its own.
func child(t *testing.T, path string) *exec.Cmd {
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.timeout=2m", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childPath+"="+path)
	return cmd
}

// unavailable skips, unless namespaces are required.
func unavailable(t *testing.T, reason any) {
	t.Helper()
	if os.Getenv("REQUIRE_NAMESPACES") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// adopt gives the test its child's result.
func adopt(t *testing.T, out []byte, err error) {
	t.Helper()
	switch {
	case err != nil:
		t.Fatalf("%v\n%s", err, out)
	case bytes.Contains(out, []byte("--- SKIP")):
		t.Skipf("%s", out)
	}
}

func saveUntilKilled(t *testing.T, s *Store) {
	steps, err := s.Steps()
	must(t, err)
	for step := slices.Max(append(steps, -1)) + 1; ; step++ {
		save(t, s, step)
		fmt.Println("saved", step)
		must(t, s.Prune(2))
	}
}

// killWhileSaving returns the last step whose Save the child saw succeed.
func killWhileSaving(t *testing.T, path string) (saved int) {
	cmd := child(t, path)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	var log []string
	var previous time.Time
	for lines, count := bufio.NewScanner(out), 0; lines.Scan(); {
		log = append(log, lines.Text())
		number, ok := strings.CutPrefix(lines.Text(), "saved ")
		if !ok {
			continue
		}
		saved, err = strconv.Atoi(number)
		must(t, err)
		count++
		switch count {
		case 1:
			previous = time.Now()
			_, err := Open(path)
			wantError(t, err, errcode.InvalidUsage, "in use")
		case 2:
			// The moment scales with the disk's speed, so that it can fall anywhere in a round.
			time.Sleep(rand.N(2*time.Since(previous) + time.Millisecond))
			must(t, cmd.Process.Kill())
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		t.Fatalf("the child ended by itself: %v\n%s", err, strings.Join(log, "\n"))
	}
	return saved
}

func TestKillLeavesWholeSteps(t *testing.T) {
	if path := os.Getenv(childPath); path != "" {
		saveUntilKilled(t, open(t, path))
	}
	path, rounds, interrupted := t.TempDir(), 40, 0
	if testing.Short() {
		rounds = 10
	}
	for range rounds {
		saved := killWhileSaving(t, path)
		before, s := contents(t, path), open(t, path)
		if !slices.Equal(before, contents(t, path)) {
			interrupted++
		}
		files, err := s.dir.list()
		must(t, err)
		newest := files.newest()
		if newest != saved && newest != saved+1 || !slices.Contains(files.manifests, newest-1) || files.drafts != nil || slices.Max(files.blocks) > newest {
			t.Fatalf("after step %d was saved, the files are %v", saved, contents(t, path))
		}
		wantSteps(t, s, files.manifests...)
		must(t, s.Close())
	}
	t.Logf("%d of %d kills left an unfinished save", interrupted, rounds)
}

// saveWithGrowingRoom saves a step with ever more room, until it fits. It must
// have failed both in the blocks and in the manifest, and left nothing each time.
func saveWithGrowingRoom(t *testing.T, s *Store, cause error, leave func(room int)) {
	save(t, s, 1)
	before, failedIn := contents(t, s.path), ""
	// The long name makes the manifest the larger file.
	state := []Slice{Named("w", stateAt(1)), Named(strings.Repeat("n", 30_000), noise(7, 20_000))}
	for room := 0; ; room += 4096 {
		leave(room)
		err := s.Save(t.Context(), 2, state...)
		if err == nil {
			break
		}
		wantError(t, err, errcode.System, "save step 2", cause.Error())
		if after := contents(t, s.path); !errors.Is(err, cause) || !slices.Equal(before, after) {
			t.Fatalf("after %v, the files went from %v to %v", err, before, after)
		}
		wantSteps(t, s, 1)
		failedIn += err.Error()
	}
	if !strings.Contains(failedIn, blocksFile.name(2)) || !strings.Contains(failedIn, draftFile.name(2)) {
		t.Errorf("one of the files never failed: %s", failedIn)
	}
	must(t, s.Restore(t.Context(), 2, state...))
}

func TestLimitOnFileSize(t *testing.T) {
	path := os.Getenv(childPath)
	if path == "" {
		out, err := child(t, t.TempDir()).CombinedOutput()
		adopt(t, out, err)
		return
	}
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }()
	saveWithGrowingRoom(t, open(t, path), syscall.EFBIG, func(room int) {
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(room), Max: limit.Max}))
	})
}

func TestFullDisk(t *testing.T) {
	disk := os.Getenv(childPath)
	if disk == "" {
		cmd := child(t, t.TempDir())
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		out, err := cmd.CombinedOutput()
		if cmd.Process == nil {
			unavailable(t, fmt.Errorf("no private mount namespace: %w", err))
		}
		adopt(t, out, err)
		return
	}
	const size = 2 << 20
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, fmt.Sprint("size=", size)); err != nil {
		unavailable(t, fmt.Errorf("cannot mount a tmpfs: %w", err))
	}
	leave := func(room int) {
		filler := filepath.Join(disk, "filler")
		if err := os.WriteFile(filler, make([]byte, size), 0o666); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk gave %v", err)
		}
		info, err := os.Stat(filler)
		must(t, err)
		must(t, os.Truncate(filler, info.Size()-int64(room)))
	}
	saveWithGrowingRoom(t, open(t, filepath.Join(disk, "a")), syscall.ENOSPC, leave)

	// All but Save work with no room at all, and Prune makes room for it.
	leave(size / 2)
	s := open(t, filepath.Join(disk, "b"))
	save(t, s, 1, 3, 4)
	must(t, s.Close())
	leave(0)
	s = open(t, s.path)
	wantRolledBack(t, rollBack(t, s), 4)
	if err := s.Save(t.Context(), 5, Named("w", stateAt(5))); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("saving gave %v", err)
	}
	must(t, s.Prune(1))
	save(t, s, 5)
	wantSteps(t, s, 4, 5)
}
