package manual

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/testsuite/internal/procs"
)

func TestMain(m *testing.M) { procs.Main(m, nil) }

// A module is a reader's own, named train, in which goccl is this working tree.
type module struct {
	t   *testing.T
	dir string
}

func newModule(t *testing.T) module {
	clone, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	m := module{t, t.TempDir()}
	// A workspace stands in for the guide's replace line, since go mod tidy may need the network.
	if out, err := m.shell("go mod init train && go work init . '" + clone + "'"); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return m
}

func (m module) shell(command string) (string, error) {
	ctx, cancel := context.WithTimeout(m.t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	cmd.Dir = m.dir
	cmd.Env = append(os.Environ(), "GOWORK=", "GOFLAGS=-buildvcs=false", "GORACE=atexit_sleep_ms=0",
		"PATH="+filepath.Dir(procs.Goccl(m.t))+":"+os.Getenv("PATH"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// save writes a block to the file that it is meant for.
func (m module) save(b block) {
	name := "main.go"
	if strings.Contains(b.text, `"testing"`) {
		name = "main_test.go"
	}
	if err := os.WriteFile(filepath.Join(m.dir, name), []byte(b.text), 0o666); err != nil {
		m.t.Fatal(err)
	}
}

// expect runs a command, which must print the lines of want in any order. A line that ends
// in " ..." gives only its start. The command must fail just if want has the launcher's report.
func (m module) expect(command, want string) {
	m.t.Helper()
	got, err := m.shell(command)
	same := slices.EqualFunc(slices.Sorted(strings.Lines(got)), slices.Sorted(strings.Lines(want)), func(got, want string) bool {
		start, cut := strings.CutSuffix(want, " ...\n")
		return got == want || cut && strings.HasPrefix(got, start)
	})
	if fails := strings.Contains("\n"+want, "\ngoccl: "); !same || fails != (err != nil) {
		m.t.Fatalf("$ %s\n%sended with %v; want:\n%s", command, got, err, want)
	}
}

func TestREADMEProgram(t *testing.T) {
	t.Parallel()
	blocks := read(t, "README.md").blocks
	i := slices.IndexFunc(blocks, func(b block) bool { return b.language == "go" })
	if i < 0 {
		t.Fatal("README.md has no program")
	}
	m := newModule(t)
	m.save(blocks[i])
	m.expect("go build && goccl run -n 4 --no-prefix -- ./train", strings.Repeat("[4 6]\n", 4))
}

// TestGuide follows the guide: it saves each go block, and types the commands of each console block.
func TestGuide(t *testing.T) {
	t.Parallel()
	m, typed := newModule(t), false
	for _, b := range read(t, "docs/guide.md").blocks {
		switch b.language {
		case "go":
			m.save(b)
		case "console":
			for _, step := range strings.Split(b.text, "$ ")[1:] {
				command, want, _ := strings.Cut(step, "\n")
				m.expect(command, want)
				typed = true
			}
		}
	}
	if !typed {
		t.Error("the guide has no console block")
	}
}
