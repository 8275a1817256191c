//go:build release && linux

package release

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/version"
)

const versionLine = "goccl version " + version.Release + "\n"

// shell runs scripts in one folder, which starts empty. $REPO is the repository.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

// builder has the caller's environment.
func builder(t *testing.T, env ...string) shell {
	t.Helper()
	// Under a git hook, these would point git at the real repository.
	inherited := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "GIT_") })
	return stranger(t, append(inherited, env...)...)
}

// stranger has the system's programs and an empty home.
func stranger(t *testing.T, env ...string) shell {
	t.Helper()
	repository, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	return shell{t, t.TempDir(), slices.Concat([]string{"PATH=/usr/bin:/bin", "HOME=" + t.TempDir()}, env, []string{"REPO=" + repository})}
}

func (s shell) try(script string) (stdout, stderr string, err error) {
	var messages strings.Builder
	cmd := exec.CommandContext(s.t.Context(), "bash", "-e", "-o", "pipefail", "-c", script)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, s.env, &messages
	out, err := cmd.Output()
	return string(out), messages.String(), err
}

// run returns what a script prints, which must have all the texts.
func (s shell) run(script string, texts ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.try(script)
	if err != nil {
		s.t.Fatalf("%s: %v\n%s%s", script, err, stdout, stderr)
	}
	for _, text := range texts {
		if !strings.Contains(stdout, text) {
			s.t.Errorf("%s did not print %q, but\n%s", script, text, stdout)
		}
	}
	return stdout
}

// need skips the test without one of Debian's packages, which the file shows to be there.
func need(t *testing.T, pkg, file string) {
	t.Helper()
	if _, err := os.Stat(file); err != nil {
		t.Skipf("install %s: %v", pkg, err)
	}
}

func (s shell) wantStatic(program string) {
	s.t.Helper()
	file, err := elf.Open(filepath.Join(s.dir, program))
	if err != nil {
		s.t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		s.t.Errorf("%s needs a dynamic loader", program)
	}
}
