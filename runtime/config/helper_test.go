package config

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
)

// sandbox is a process with no variables, files, plugins or cached values.
type sandbox struct {
	testing.TB
	home string

	mu  sync.Mutex
	log []string
}

// isolate makes a sandbox that knows the spec's parameters and the extra ones.
func isolate(t testing.TB, extra ...param.Definition) *sandbox {
	s := &sandbox{TB: t, home: t.TempDir()}
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); name != "TMPDIR" {
			t.Setenv(name, "")
			os.Unsetenv(name)
		}
	}
	t.Setenv("HOME", s.home)
	r := newRegistry(append(param.Definitions(), extra...), filepath.Join(s.home, "system.conf"))
	realProcess, realLogger := process, slog.Default()
	process = func() *registry { return r }
	slog.SetDefault(slog.New(logRecorder{slog.DiscardHandler, s}))
	t.Cleanup(func() {
		process = realProcess
		slog.SetDefault(realLogger)
	})
	return s
}

type logRecorder struct {
	slog.Handler
	sandbox *sandbox
}

func (logRecorder) Enabled(context.Context, slog.Level) bool { return true }

func (h logRecorder) Handle(_ context.Context, r slog.Record) error {
	h.sandbox.mu.Lock()
	defer h.sandbox.mu.Unlock()
	h.sandbox.log = append(h.sandbox.log, r.Message)
	return nil
}

// setenv sets NAME=VALUE pairs.
func (s *sandbox) setenv(pairs ...string) {
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		s.Setenv(name, text)
	}
}

// write puts a file in the home directory and returns its path.
func (s *sandbox) write(name, content string) string {
	path := filepath.Join(s.home, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		s.Fatal(err)
	}
	return path
}

func (s *sandbox) load(options map[string]string) *Values {
	s.Helper()
	v, err := Load(options)
	if err != nil {
		s.Fatal(err)
	}
	return v
}

// wantLog checks that each text was logged exactly once, and nothing else.
func (s *sandbox) wantLog(texts ...string) {
	s.Helper()
	ok := len(s.log) == len(texts)
	for _, text := range texts {
		ok = ok && slices.ContainsFunc(s.log, func(line string) bool { return strings.Contains(line, text) })
	}
	if !ok {
		s.Errorf("logged %q, want a line each for %q", s.log, texts)
	}
}

// wantInvalid checks for an invalid-argument error that has all the texts.
func wantInvalid(t testing.TB, err error, texts ...string) {
	t.Helper()
	var code errcode.Code
	if !errors.Is(err, errcode.InvalidArgument) || !errors.As(err, &code) || code != errcode.InvalidArgument {
		t.Fatalf("got %v, want an invalid-argument error", err)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q lacks %q", err, text)
		}
	}
}
