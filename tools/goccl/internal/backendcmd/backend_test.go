package backendcmd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/goccl/goccl/generated/backend"
)

// TestMain lets a script's directory stand for the machine's root.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"backend": func() {
		cmd := command(".")
		cmd.SilenceUsage = true
		if cmd.Execute() != nil {
			os.Exit(1)
		}
	}})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true})
}

func TestLoaderCache(t *testing.T) {
	m := machine{root: t.TempDir()}
	for path, content := range map[string]string{
		"etc/ld.so.cache":     "glibc-ld.so.cache1.1\x00/removed/libnccl.so.2\x00/opt/nv/libnccl.so.2\x00",
		"opt/nv/libnccl.so.2": "",
	} {
		path = filepath.Join(m.root, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := m.library(backend.NCCL), "/opt/nv/libnccl.so.2"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
