package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(path)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func noise(seed, size int) []byte {
	var key [32]byte
	le.PutUint64(key[:], uint64(seed))
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(data)
	return data
}

const stateSize = 3*defaultBlockSize + 100

// stateAt has a block that never changes, one that changes every third step, and two that always do.
func stateAt(step int) []byte {
	return slices.Concat(noise(-1, defaultBlockSize), noise(-2-step/3, defaultBlockSize), noise(step, defaultBlockSize+100))
}

func save(t testing.TB, s *Store, steps ...int) {
	t.Helper()
	for _, step := range steps {
		must(t, s.Save(t.Context(), step, Named("w", stateAt(step))))
	}
}

// wantSteps checks that the store has just these steps, and that each holds its stateAt.
func wantSteps(t testing.TB, s *Store, want ...int) {
	t.Helper()
	steps, err := s.Steps()
	if err != nil || !slices.Equal(steps, want) {
		t.Fatalf("the steps are %v (%v), want %v", steps, err, want)
	}
	for _, step := range steps {
		wantData(t, s, step, stateAt(step))
	}
}

func wantData(t testing.TB, s *Store, step int, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	must(t, s.Restore(t.Context(), step, Named("w", got)))
	if !bytes.Equal(got, want) {
		t.Fatalf("step %d restores other data than was saved", step)
	}
}

// wantError returns the ranks at fault.
func wantError(t testing.TB, err error, code errcode.Code, texts ...string) []int {
	t.Helper()
	e, ok := errors.AsType[*ccl.Error](err)
	if !ok || e.Code != code || !errors.Is(err, code) {
		t.Fatalf("got %v, want a *ccl.Error with the code %s", err, code.String())
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("%q lacks %q", err, text)
		}
	}
	return e.Ranks
}

func fileOf(s *Store, k fileKind, step int) string { return filepath.Join(s.path, k.name(step)) }

// contents lists a directory's files with their sizes.
func contents(t testing.TB, path string) (files []string) {
	t.Helper()
	entries, err := os.ReadDir(path)
	must(t, err)
	for _, entry := range entries {
		info, err := entry.Info()
		must(t, err)
		files = append(files, fmt.Sprint(entry.Name(), " ", info.Size()))
	}
	return files
}

func rewrite(t testing.TB, file string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	must(t, os.WriteFile(file, change(data), 0o666))
}

func flipLast(data []byte) []byte {
	data[len(data)-1] ^= 1
	return data
}
