package checkpoint

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestPruneFreesPartOfAFile(t *testing.T) {
	probe, err := os.Create(filepath.Join(t.TempDir(), "probe"))
	must(t, err)
	defer probe.Close()
	if err := unix.Fallocate(int(probe.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, holeAlignment); errors.Is(err, errors.ErrUnsupported) {
		t.Skip("the file system cannot make holes")
	}
	s := open(t, t.TempDir())
	save(t, s, 1, 3)
	must(t, s.Prune(1))
	wantSteps(t, s, 3)
	var stat syscall.Stat_t
	must(t, syscall.Stat(fileOf(s, blocksFile, 1), &stat))
	if used := stat.Blocks * 512; used >= 2*defaultBlockSize {
		t.Errorf("one block is in use, but its file takes %d bytes", used)
	}
}
