package checkpoint

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestPruneKeepsTheNewest(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.Prune(1))
	save(t, s, 1, 2, 3, 4, 5)
	must(t, s.Prune(9))
	wantSteps(t, s, 1, 2, 3, 4, 5)
	must(t, s.Prune(2))
	wantSteps(t, s, 4, 5)
	files, err := s.dir.list()
	if want := []int{1, 3, 4, 5}; err != nil || !slices.Equal(files.blocks, want) {
		t.Errorf("steps %v have files of blocks (%v), want %v", files.blocks, err, want)
	}
}

func TestPruneDoesNotCountADamagedManifest(t *testing.T) {
	s := open(t, t.TempDir())
	save(t, s, 1, 2, 3)
	rewrite(t, fileOf(s, manifestFile, 3), flipLast)
	must(t, s.Prune(1))
	must(t, s.Discard(3))
	wantSteps(t, s, 2)
}

func TestPruneKeepsAHardLinkedCopyIntact(t *testing.T) {
	s, backup := open(t, t.TempDir()), t.TempDir()
	save(t, s, 1)
	for _, k := range []fileKind{manifestFile, blocksFile} {
		must(t, os.Link(fileOf(s, k, 1), filepath.Join(backup, k.name(1))))
	}
	save(t, s, 3)
	must(t, s.Prune(1))
	wantSteps(t, open(t, backup), 1)
}

// Blocks of odd sizes, drawn from a few, share pages and come back after a prune.
func TestMixedCallsKeepEveryStep(t *testing.T) {
	for _, size := range []int{1500, holeAlignment, 9000} {
		s := open(t, t.TempDir())
		random := rand.New(rand.NewPCG(1, uint64(size)))
		s.blockSize = size
		var steps []int
		saved := map[int][]byte{}
		for range 80 {
			step := slices.Max(append(steps, -1)) + 1 + random.IntN(2)
			switch call := random.IntN(10); {
			case call == 0:
				from := max(0, step-random.IntN(4))
				must(t, s.Discard(from))
				steps = slices.DeleteFunc(steps, func(step int) bool { return step >= from })
			case call <= 3:
				must(t, s.Prune(call))
				steps = steps[max(0, len(steps)-call):]
			default:
				saved[step] = nil
				steps = append(steps, step)
				for range random.IntN(10) {
					saved[step] = append(saved[step], noise(random.IntN(10), size)...)
				}
				must(t, s.Save(t.Context(), step, Named("w", saved[step])))
			}
			if got, err := s.Steps(); err != nil || !slices.Equal(got, steps) {
				t.Fatalf("the steps are %v (%v), want %v", got, err, steps)
			}
			for _, step := range steps {
				wantData(t, s, step, saved[step])
			}
		}
	}
}
