package textfile

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
)

const clean = "# größe 😀\nA=4M\n\nB=x y\n"

func save(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestFilesFromAnyEditorReadAlike(t *testing.T) {
	windows := "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")
	for name, content := range map[string]string{
		"clean":        clean,
		"BOM and CRLF": windows,
		"CR":           strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":     inUTF16(binary.LittleEndian, windows),
		"UTF-16BE":     inUTF16(binary.BigEndian, windows),
	} {
		if got, err := Read(save(t, content), 1<<20); got != clean || err != nil {
			t.Errorf("%s: got %q (%v)", name, got, err)
		}
	}
}

func TestUTF16WithoutAByteOrderMarkIsRefused(t *testing.T) {
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		path := save(t, inUTF16(order, clean))
		if _, err := Read(path, 1<<20); !errors.Is(err, ErrNotText) || !strings.Contains(err.Error(), path) {
			t.Errorf("%v: got %v", order, err)
		}
	}
}

// A random secret would lose most of its entropy if invalid UTF-8 were replaced.
func TestBinaryContentIsUnchanged(t *testing.T) {
	const content = "\x80\x00\xf6\r\xdf\xff\xfe"
	if got, err := ReadUnchecked(save(t, content), 1<<20); got != content || err != nil {
		t.Errorf("got %q (%v)", got, err)
	}
}
