// Package textfile reads the text files that users write.
//
// A byte order mark selects UTF-8 or UTF-16. Without one, the bytes are taken as they are.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNotText is the cause of Read's error for a file that contains a zero byte.
var ErrNotText = errors.New("it has a zero byte, so it is not text, or it is UTF-16 without a byte order mark; save it as UTF-8")

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Read returns the text of a regular file, with a line feed as its only line ending.
// It refuses a file of more than limit bytes, which must be a whole number of MiB.
func Read(path string, limit int64) (string, error) {
	text, err := ReadUnchecked(path, limit)
	if err != nil {
		return "", err
	}
	if strings.Contains(text, "\x00") {
		return "", fmt.Errorf("%s: %w", path, ErrNotText)
	}
	return lineEndings.Replace(text), nil
}

// ReadUnchecked is Read for a file that may also be binary, such as a secret.
// It accepts zero bytes and leaves line endings as they are.
func ReadUnchecked(path string, limit int64) (string, error) {
	data, err := readRegular(path, limit)
	if err != nil {
		return "", err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(text), err
}

// readRegular refuses a pipe, which could block and would be empty when it is read again.
func readRegular(path string, limit int64) ([]byte, error) {
	if path == os.DevNull {
		return nil, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	}
	return data, err
}
