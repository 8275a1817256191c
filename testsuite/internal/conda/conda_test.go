//go:build linux

package conda

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestInstall(t *testing.T) {
	bin, cache := t.TempDir(), t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("XDG_CACHE_HOME", cache)
	conda := func(script string) {
		if err := os.WriteFile(filepath.Join(bin, "conda"), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	_, err := Install(t.Context(), "mpich", io.Discard)
	wantError(t, err, "needs micromamba, mamba or conda")

	conda(`/bin/mkdir "$5"; echo no space left; exit 1`)
	_, err = Install(t.Context(), "mpich", io.Discard)
	wantError(t, err, "no space left")

	// The failed attempt's folder is cleared, and a finished one is kept.
	for _, script := range []string{`/bin/mkdir "$5" && echo "$6 $7 $8 $9" > "$5/args"`, "exit 1"} {
		conda(script)
		if _, err := Install(t.Context(), "mpich", io.Discard); err != nil {
			t.Fatal(err)
		}
	}
	args, err := os.ReadFile(filepath.Join(cache, "goccl", "peers", "mpich", "args"))
	if want := "--override-channels --channel conda-forge mpich\n"; string(args) != want {
		t.Errorf("got arguments %q and error %v, want %q", args, err, want)
	}
}
