package checkpoint

import (
	"os"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/checkpoint"
)

// version1 returns a copy of directories that the last release of format version 1
// wrote, and that must never change. Its job of 4 ranks saved steps 1 and 2, was
// restarted, and saved step 3. Then rank 2 was killed in the Save of step 4.
func version1(t *testing.T) disk { return copyOf(t, "testdata/v1") }

// version2 returns a copy of the same job's directories in format version 2.
func version2(t *testing.T) disk { return copyOf(t, "testdata/v2") }

func copyOf(t *testing.T, path string) disk {
	d := newDisk(t)
	must(t, os.CopyFS(d.path, os.DirFS(path)))
	return d
}

func TestVersion1OpensWhole(t *testing.T) { opensWhole(t, version1(t)) }

func TestVersion2OpensWhole(t *testing.T) {
	d := version2(t)
	opensWhole(t, d)
	d.refused(2, "*", errcode.InvalidUsage, []int{0, 1}, "rank 0 of 4")
	d.train(4, 3, 5)
}

func opensWhole(t *testing.T, d disk) {
	for rank, want := range [][]int{{3, 4}, {3, 4}, {2, 3}, {3, 4}} {
		store, err := checkpoint.Open(d.of(rank))
		must(t, err)
		steps, err := store.Steps()
		must(t, err)
		if !slices.Equal(steps, want) {
			t.Errorf("rank %d has steps %v, want %v", rank, steps, want)
		}
		for _, step := range steps {
			got := trainer{shard: make([]int64, 1), table: make([]float32, 3)}
			must(t, store.Restore(t.Context(), step, got.state()...))
			if got.shard[0] != int64(100*rank+step) || !slices.Equal(got.table, []float32{1, 2, 3}) {
				t.Errorf("step %d of rank %d holds %v and %v", step, rank, got.shard, got.table)
			}
		}
		must(t, store.Close())
	}
}

func TestVersion1ResumesAndIsThenProtected(t *testing.T) {
	d := version1(t)
	d.killInSave(4, 3, 4, []int{0})
	d.train(4, 3, 4)
	d.refused(2, "*", errcode.InvalidUsage, []int{0, 1}, "rank 0 of 4")
	d.train(4, 4, 6)
}

func TestVersion1WithALostDirectoryIsKept(t *testing.T) {
	d := version1(t)
	must(t, os.RemoveAll(d.of(2)))
	d.refused(4, "*.manifest", errcode.InconsistentData, []int{2}, "none to restore on rank 2")
}
