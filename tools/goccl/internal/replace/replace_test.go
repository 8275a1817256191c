package replace

import (
	"errors"
	"os"
	"testing"
)

func TestALinkStaysALink(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.MkdirAll("a/b", 0o700), os.Symlink("a/b", "dir"), os.Symlink("../file", "a/b/link"), os.Symlink("loop", "loop")); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"new", "replaced"} {
		err := errors.Join(Check("dir/link"), File("dir/link", []byte(text)))
		if got, _ := os.ReadFile("a/file"); err != nil || string(got) != text {
			t.Errorf("got %q (%v), want %q", got, err, text)
		}
	}
	if Check("loop") == nil || File("loop", nil) == nil {
		t.Error("a loop of links was accepted")
	}
}

func TestAReadOnlyFileIsRefused(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may write any file")
	}
	t.Chdir(t.TempDir())
	if err := os.WriteFile("file", nil, 0o400); err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{Check("file"), File("file", []byte("new"))} {
		if !errors.Is(err, os.ErrPermission) {
			t.Errorf("got %v", err)
		}
	}
}
