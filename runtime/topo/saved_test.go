package topo

import (
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/goccl/goccl/generated/errcode"
)

// asSaved returns a text as various editors save it.
func asSaved(text string) map[string]string {
	windows := "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
	inUTF16 := func(order binary.AppendByteOrder, text string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	return map[string]string{
		"plain":        text,
		"BOM and CRLF": windows,
		"CR":           strings.ReplaceAll(text, "\n", "\r"),
		"UTF-16LE":     inUTF16(binary.LittleEndian, windows),
		"UTF-16BE":     inUTF16(binary.BigEndian, windows),
	}
}

// saveOld writes a file that nobody has touched for an hour.
func saveOld(t *testing.T, text string) string {
	file := save(t, text)
	if err := os.Chtimes(file, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	return file
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if !errors.Is(err, errcode.InvalidArgument) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an invalid argument with %q", err, want)
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	large := save(t, "")
	if err := os.Truncate(large, 16<<20+1); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		large:                    "limit of 16 MiB",
		t.TempDir():              "not a regular file",
		large + "x":              "no such file",
		saveOld(t, "{\x00}\x00"): "UTF-16 without a byte order mark",
	} {
		_, err := ReadHost(file)
		refused(t, err, want)
		_, err = ReadRankTable(t.Context(), file)
		refused(t, err, want)
	}
}
