package checkpoint

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
)

func TestStepsSurviveReopening(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "rank 0") + "/"
	s := open(t, path)
	wantSteps(t, s)
	save(t, s, 0, 1, 999_999_999_999, 1_000_000_000_000, math.MaxInt)
	must(t, s.Close())
	wantSteps(t, open(t, path), 0, 1, 999_999_999_999, 1_000_000_000_000, math.MaxInt)
}

func TestRestoreMatchesSlicesByName(t *testing.T) {
	s := open(t, t.TempDir())
	odd := "../\x00\xff" + strings.Repeat("n", maxStringSize-5)
	must(t, s.Save(t.Context(), 1, Named("a", []float64{1.5, -2}), Named[int8]("empty", nil), Named("unread", []int8{1}), Named(odd, []int32{7})))
	length, err := s.Len(1, "a")
	must(t, err)
	a, b := make([]float64, length), []int32{0}
	must(t, s.Restore(t.Context(), 1, Named(odd, b), Named("empty", []int8{}), Named("a", a)))
	if !slices.Equal(a, []float64{1.5, -2}) || b[0] != 7 {
		t.Errorf("restored %v and %v", a, b)
	}
}

func TestOnlyChangedBlocksAreWritten(t *testing.T) {
	const block = defaultBlockSize
	s, data := open(t, t.TempDir()), noise(0, 8*block+10)
	var saved [][]byte
	for step, c := range []struct {
		change  func()
		written int
	}{
		{func() {}, 8*block + 10},
		{func() {}, 0},
		{func() { data[3*block]++ }, block},
		{func() { data[block-1]++; data[block]++ }, 2 * block},
		{func() { data[len(data)-1]++ }, 10},
		{func() { data = append(data, 1) }, 11},
		{func() { data = data[block:] }, 0},
		{func() { clear(data[:4*block]) }, block},
	} {
		c.change()
		must(t, s.Save(t.Context(), step, Named("w", data)))
		saved = append(saved, slices.Clone(data))
		if written, _ := os.ReadFile(fileOf(s, blocksFile, step)); len(written) != c.written {
			t.Errorf("step %d wrote %d bytes, want %d", step, len(written), c.written)
		}
		must(t, s.Close())
		s = open(t, s.path)
	}
	for step, want := range saved {
		wantData(t, s, step, want)
	}
}

func TestBadArgumentsChangeNothing(t *testing.T) {
	s, ctx, kept := open(t, t.TempDir()), t.Context(), []int32{9}
	must(t, s.Save(ctx, 5, Named("a", []int32{1}), Named("b", []float32{1, 2})))
	before, a := contents(t, s.path), Named("a", kept)
	var noContext context.Context
	_, noPath := Open("")
	_, noName := s.Len(5, "c")
	for text, err := range map[string]error{
		"path is empty":                               noPath,
		"the context is nil":                          s.Save(noContext, 6, a),
		"save step -1: the step is neg":               s.Save(ctx, -1, a),
		"save step 5: step 5 is already":              s.Save(ctx, 5, a),
		"save step 4: step 5 is already":              s.Save(ctx, 4, a),
		"slice 1 has no name":                         s.Save(ctx, 6, a, Slice{}),
		"has 65536 bytes":                             s.Save(ctx, 6, Named(strings.Repeat("n", maxStringSize+1), kept)),
		`two slices are named "a"`:                    s.Restore(ctx, 5, a, a),
		`named "c"; it has ["a" "b"]`:                 noName,
		`no slice named "d"`:                          s.Restore(ctx, 5, a, Named("d", kept)),
		"2 of float32, but the slice is 2 of int32":   s.Restore(ctx, 5, a, Named("b", make([]int32, 2))),
		"2 of float32, but the slice is 3 of float32": s.Restore(ctx, 5, a, Named("b", make([]float32, 3))),
		"keep is 0":                                   s.Prune(0),
		"discard from step -1":                        s.Discard(-1),
	} {
		wantError(t, err, errcode.InvalidArgument, text)
		if errors.Is(err, ErrNoStep) {
			t.Errorf("%v wraps ErrNoStep", err)
		}
	}
	_, noLen := s.Len(6, "a")
	for _, err := range []error{noLen, s.Restore(ctx, 4, a), s.Restore(ctx, -1, a)} {
		wantError(t, err, errcode.InvalidArgument, s.path, "there is no step")
		if !errors.Is(err, ErrNoStep) {
			t.Errorf("%v does not wrap ErrNoStep", err)
		}
	}
	if after := contents(t, s.path); kept[0] != 9 || !slices.Equal(before, after) {
		t.Errorf("the slice is %v, and the files went from %v to %v", kept, before, after)
	}
}

func TestUnusableStores(t *testing.T) {
	closed := open(t, t.TempDir())
	must(t, closed.Close())
	for s, code := range map[*Store]errcode.Code{nil: errcode.InvalidArgument, {}: errcode.InvalidArgument, closed: errcode.InvalidUsage} {
		_, stepsErr := s.Steps()
		_, lenErr := s.Len(0, "a")
		for _, err := range []error{stepsErr, lenErr, s.Save(t.Context(), 0), s.Restore(t.Context(), 0), s.Prune(1), s.Discard(0)} {
			wantError(t, err, code, "the store is")
		}
		must(t, s.Close())
	}
}

func TestOpenRefusesAFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o666))
	for _, path := range []string{file, filepath.Join(file, "below")} {
		_, err := Open(path)
		wantError(t, err, errcode.System, path, "not a directory")
	}
}

func TestOpenReadsAPathAsTheKernelDoes(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("disk/job", 0o777))
	must(t, os.Symlink("disk/job", "link"))
	open(t, "link/../new/0")
	open(t, "plain")
	for _, path := range []string{"disk/new/0", "plain"} {
		_, err := os.Stat(path)
		must(t, err)
	}
}

func TestOneOpenerAtATime(t *testing.T) {
	first := open(t, t.TempDir())
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(first.path, link))
	must(t, os.WriteFile(fileOf(first, draftFile, 1), nil, 0o666))
	for _, path := range []string{first.path, link} {
		_, err := Open(path)
		wantError(t, err, errcode.InvalidUsage, path, "in use")
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			t.Errorf("%v lacks its cause", err)
		}
	}
	if len(contents(t, first.path)) != 1 {
		t.Error("a refused Open removed the owner's draft")
	}
	must(t, first.Close())
	open(t, link)
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	path := t.TempDir()
	for _, name := range []string{"notes", "step-7.blocks", "step-000000000007.manifest.bak", "step--00000000001.draft", "history-1",
		"history-0000000000000001.bak", "history-0000000000000001-rank-2-of-2-job-0-of-2-new", "history-0000000000000001-rank-0-of-2-job-0-of-2-new.bak"} {
		must(t, os.WriteFile(filepath.Join(path, name), []byte("mine"), 0o666))
	}
	before, s := contents(t, path), open(t, path)
	files, err := s.dir.list()
	if err != nil || files.histories != nil {
		t.Errorf("the history files are %v (%v), want none", files.histories, err)
	}
	save(t, s, 1, 2)
	must(t, s.Prune(1))
	wantSteps(t, s, 2)
	must(t, s.Discard(0))
	if after := contents(t, path); !slices.Equal(before, after) {
		t.Errorf("the files went from %v to %v", before, after)
	}
}

// countdown is a context that ends once it has been asked often enough.
type countdown struct {
	context.Context
	left atomic.Int64
}

func endAfter(ctx context.Context, checks int) context.Context {
	c := &countdown{Context: ctx}
	c.left.Store(int64(checks))
	return c
}

func (c *countdown) Err() error {
	if c.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

func TestCancelledSaveLeavesNothing(t *testing.T) {
	s := open(t, t.TempDir())
	save(t, s, 1)
	before := contents(t, s.path)
	for checks := 0; ; checks++ {
		err := s.Save(endAfter(t.Context(), checks), 3, Named("w", stateAt(3)))
		if err == nil && checks > 3 {
			break
		}
		wantError(t, err, errcode.Aborted)
		if after := contents(t, s.path); !errors.Is(err, context.Canceled) || !slices.Equal(before, after) {
			t.Fatalf("after %v, the files went from %v to %v", err, before, after)
		}
	}
	wantSteps(t, s, 1, 3)
	wantError(t, s.Restore(endAfter(t.Context(), 2), 1, Named("w", stateAt(0))), errcode.Aborted)
}

func TestCallsFromSeveralGoroutines(t *testing.T) {
	s := open(t, t.TempDir())
	var calls sync.WaitGroup
	for step := range 8 {
		calls.Go(func() {
			if err := s.Save(t.Context(), step, Named("w", stateAt(step))); err != nil && !errors.Is(err, errcode.InvalidArgument) {
				t.Error(err)
			}
			if err := s.Prune(1); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	wantSteps(t, s, 7)
}
