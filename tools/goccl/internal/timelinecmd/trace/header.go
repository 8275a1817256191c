package trace

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	format    = 1 // the newest format that this release reads
	maxRanks  = 1 << 20
	maxHeader = 1 << 20 // bytes
)

// errNewer marks a file that has a newer format. Skipping it could silently show an older run.
var errNewer = errors.New("use a newer goccl")

type header struct {
	Format  float64 `json:"format"`
	Version string  `json:"version"`
	Job     string  `json:"job"`
	Name    string  `json:"name"`
	Rank    *int    `json:"rank"`
	Size    int     `json:"size"`
	Host    string  `json:"host"`
	Process int     `json:"process"`
	Began   string  `json:"began"`
}

// file is one rank's trace of one job. Its contents are empty until load.
type file struct {
	header
	contents
	path  string
	bytes int64
	began time.Time
}

// open reads a file's first event. An error does not repeat the path.
func open(path string) (*file, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	in, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer in.Close()
	f := &file{path: path, bytes: info.Size()}
	return f, f.readHeader(bufio.NewReader(decoded(io.LimitReader(in, maxHeader))))
}

// decoded returns a file's text in UTF-8. A byte order mark selects the file's encoding.
func decoded(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

// IsTrace reports whether a file is a trace, of any format.
func IsTrace(path string) bool {
	_, err := open(path)
	return err == nil || errors.Is(err, errNewer)
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func (f *file) readHeader(in *bufio.Reader) error {
	start, _ := in.Peek(4)
	switch {
	case len(start) == 0:
		return errors.New("it is empty")
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return errors.New("it is compressed: unpack it first")
	case bytes.IndexByte(start, 0) >= 0:
		return errors.New("it is not text, or it is UTF-16 without a byte order mark: save it as UTF-8")
	}
	decoder := json.NewDecoder(in)
	if token, _ := decoder.Token(); token != json.Delim('[') {
		return errors.New("it is not a goccl trace, which is a JSON array")
	}
	var first struct {
		Name, Ph string
		Args     *header
	}
	first.Args = &f.header
	err := decoder.Decode(&first)
	mistyped, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err != nil && !isMistyped:
		return fmt.Errorf("its first event cannot be read: %w", err)
	case first.Name != "goccl" || first.Ph != "M":
		return errors.New(`it is not a goccl trace, whose first event is named "goccl"`)
	case f.Format > format:
		return fmt.Errorf("it has trace format %v, from goccl %q, and this goccl reads up to format %d: %w", f.Format, f.Version, format, errNewer)
	case isMistyped:
		return fmt.Errorf("in its first event, %s", typeErrorText(mistyped))
	}
	return f.checkHeader()
}

func typeErrorText(err *json.UnmarshalTypeError) string {
	return fmt.Sprintf("%q cannot be a JSON %s", strings.ToLower(err.Field[strings.LastIndex(err.Field, ".")+1:]), err.Value)
}

func (f *file) checkHeader() (err error) {
	switch {
	case f.Format != format:
		return errors.New(`its first event has no valid "format"`)
	case f.Job == "":
		return errors.New(`its first event has no "job"`)
	case f.Rank == nil:
		return errors.New(`its first event has no "rank"`)
	case *f.Rank < 0 || *f.Rank >= f.Size || f.Size > maxRanks:
		return fmt.Errorf("its first event claims rank %d of %d", *f.Rank, f.Size)
	}
	if f.began, err = time.Parse(time.RFC3339Nano, strings.Replace(f.Began, " ", "T", 1)); err != nil {
		return fmt.Errorf(`its "began" is %q, not a time such as 2026-01-31T09:30:00Z`, f.Began)
	}
	f.began = f.began.UTC()
	return nil
}
