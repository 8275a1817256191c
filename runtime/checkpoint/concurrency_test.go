package checkpoint

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goccl/goccl/generated/errcode"
)

// concurrencies has the default, one worker with one batch, and several workers with small batches.
var concurrencies = []concurrency{{}, {1, 1 << 30}, {8, 1}, {3, 3 * defaultBlockSize}}

// saveMixedSteps saves steps with new, unchanged, moved, repeated, short and damaged blocks, and restores each. The first
// is large enough for a sync in the background. It returns the SHA-256 of all names and contents in the directory.
func saveMixedSteps(t *testing.T, s *Store) string {
	const block = defaultBlockSize
	large, zeros := noise(1, 80*block+7), make([]byte, 5*block)
	state := []Slice{Named("large", large), Named[byte]("empty", nil), Named("zeros", zeros), Named("copy", large[:2*block])}
	for i := range 50 {
		state = append(state, Named(fmt.Sprint("small", i), noise(i%40, 1+i%40*500)))
	}
	for step, change := range []func(){
		func() {},
		func() {},
		func() { large[0]++; large[40*block]++; zeros[block]++ },
		func() { copy(large, large[3*block:]) },
		func() {
			rewrite(t, fileOf(s, blocksFile, 0), func(data []byte) []byte { return flipLast(data[:70*block]) })
		},
	} {
		change()
		must(t, s.Save(t.Context(), step, state...))
		restored := make([]Slice, len(state))
		for i, slice := range state {
			restored[i] = Named(slice.name, make([]byte, slice.length))
		}
		must(t, s.Restore(t.Context(), step, restored...))
		if !slices.EqualFunc(state, restored, func(a, b Slice) bool { return bytes.Equal(a.bytes, b.bytes) }) {
			t.Fatalf("step %d restores other data than was saved", step)
		}
	}
	entries, err := os.ReadDir(s.path)
	must(t, err)
	var all []byte
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(s.path, entry.Name()))
		must(t, err)
		all = fmt.Appendf(all, "%s %x\n", entry.Name(), sha256.Sum256(data))
	}
	return fmt.Sprintf("%x", sha256.Sum256(all))
}

func TestFilesDoNotDependOnTheWorkers(t *testing.T) {
	// This is the digest of what a sequential Save writes. It must never change.
	const want = "3d4178f04d8d6c7de113dedfa69c0bf30ea4e93ab7227d1f072d4049462adb8a"
	for _, c := range concurrencies {
		s := open(t, t.TempDir())
		s.concurrency = c
		if got := saveMixedSteps(t, s); got != want {
			t.Errorf("with %+v the files have the digest %s, want %s", c, got, want)
		}
	}
}

func TestTheFirstDamagedBlockIsReported(t *testing.T) {
	const size = 40 * defaultBlockSize
	s, data := open(t, t.TempDir()), make([]byte, size)
	must(t, s.Save(t.Context(), 1, Named("w", noise(1, size))))
	rewrite(t, fileOf(s, blocksFile, 1), func(data []byte) []byte { return flipLast(data[:20*defaultBlockSize]) })
	for _, s.concurrency = range concurrencies {
		wantError(t, s.Restore(t.Context(), 1, Named("w", data)), errcode.InconsistentData, fmt.Sprint("at offset ", 19*defaultBlockSize))
		if !bytes.Equal(data, make([]byte, size)) {
			t.Errorf("with %+v the slice changed", s.concurrency)
		}
	}
}

func TestDamageAfterVerificationIsReported(t *testing.T) {
	s := open(t, t.TempDir())
	save(t, s, 1)
	m, err := s.dir.readManifest(1)
	must(t, err)
	r := s.newRestorer(m.entries, []Slice{Named("w", make([]byte, stateSize))})
	must(t, r.verify(t.Context()))
	rewrite(t, fileOf(s, blocksFile, 1), flipLast)
	wantError(t, toPublic(r.fill(t.Context()), s.path, "restore"), errcode.InconsistentData, "do not match their digest")
}

func TestOverlappingSlicesAreFilledInOrder(t *testing.T) {
	const size = 4 * defaultBlockSize
	s, a, b := open(t, t.TempDir()), noise(1, size), noise(2, size)
	must(t, s.Save(t.Context(), 1, Named("a", a), Named("b", b)))
	for _, s.concurrency = range concurrencies {
		data := make([]byte, size+10)
		must(t, s.Restore(t.Context(), 1, Named("b", data[10:]), Named("a", data[:size])))
		if !bytes.Equal(data, slices.Concat(a, b[size-10:])) {
			t.Errorf("with %+v the last slice was overwritten", s.concurrency)
		}
	}
}

// synctest.Test fails if a goroutine is left behind.
func TestCancellationEndsAllWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const blocks = 80
		s, state := open(t, t.TempDir()), Named("w", noise(1, blocks*defaultBlockSize))
		s.concurrency = concurrency{8, 1}
		// Each block takes two checks, so the last of these comes after a sync has started in the background.
		checks := []int{1, 5, blocks, 2*blocks - 5}
		for _, n := range checks {
			wantError(t, s.Save(endAfter(t.Context(), n), 1, state), errcode.Aborted)
			if files := contents(t, s.path); files != nil {
				t.Fatalf("a cancelled save left %v", files)
			}
		}
		must(t, s.Save(t.Context(), 1, state))
		for _, n := range append(checks, 3*blocks) {
			wantError(t, s.Restore(endAfter(t.Context(), n), 1, state), errcode.Aborted)
		}
	})
}

func TestTheErrorIsThatOfTheFirstBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workers = 4
		errs := []error{nil, errors.New("slow"), errors.New("fast"), nil}
		ran := make([]bool, 100)
		err := forEachBatch(context.Background(), workers, make([][]transfer, len(ran)), func(i int, _ []transfer) error {
			ran[i] = true
			time.Sleep(time.Duration(workers-i%workers) * time.Second)
			return errs[i%workers]
		})
		if !errors.Is(err, errs[1]) || ran[2*workers] {
			t.Errorf("got %v after the batches %v, want %v and an early end", err, ran, errs[1])
		}
	})
}

func TestAFailedBackgroundSyncFailsTheFile(t *testing.T) {
	w, failure := fileWriter{dir: open(t, t.TempDir()).dir, name: "file"}, errors.New("the sync failed")
	must(t, w.write([]byte{1}))
	w.syncs.Go(func() error { return failure })
	if err := w.close(nil); !errors.Is(err, failure) {
		t.Errorf("got %v, want %v", err, failure)
	}
}
