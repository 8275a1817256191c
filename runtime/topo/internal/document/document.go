// Package document reads XML and JSON into one kind of tree, in which
// everything knows its line and a number is text, with or without quotes.
package document

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/goccl/goccl/runtime/internal/textfile"
)

const (
	maxSize  = 16 << 20
	maxDepth = 64
)

// Read returns the text of a file.
func Read(path string) (string, error) {
	data, err := textfile.Read(path, maxSize)
	return textfile.Newlines(textfile.Decode(data)), err
}

// Error is a mistake on one line.
type Error struct {
	Line    int
	Problem string
	Syntax  bool // the text is not well formed
	Cut     bool // and that is because it ends too soon
}

func (e *Error) Error() string { return fmt.Sprintf("%d: %s", e.Line, e.Problem) }

func tooDeep(line int) *Error {
	return &Error{Line: line, Problem: fmt.Sprintf("nested deeper than the limit of %d levels", maxDepth)}
}

func cutShort(text string) *Error {
	text = strings.TrimRight(text, " \t\n")
	problem := "the file ends too soon"
	if text == "" {
		problem = "the file is empty"
	}
	return &Error{Line: 1 + strings.Count(text, "\n"), Problem: problem, Syntax: true, Cut: true}
}

// Element is an XML element or a JSON object. An object is named by the key
// that holds it, directly or in a list.
type Element struct {
	Name     string
	Line     int
	Children []*Element
	fields   []field
}

// field is an XML attribute or a JSON key.
type field struct {
	name, value string
	line        int
}

// All returns the children of one name.
func (e *Element) All(name string) (children []*Element) {
	for _, child := range e.Children {
		if child.Name == name {
			children = append(children, child)
		}
	}
	return children
}

// Reader takes values from elements and keeps the first mistake that it meets.
// A field that is empty counts as absent.
type Reader struct {
	err    error
	claims map[string]claim
}

type claim struct {
	line int
	by   string
}

// Err returns the first mistake, an *Error, or nil.
func (r *Reader) Err() error { return r.err }

// Fail notes a mistake.
func (r *Reader) Fail(line int, format string, args ...any) {
	if r.err == nil {
		r.err = &Error{Line: line, Problem: fmt.Sprintf(format, args...)}
	}
}

// Claim notes that by, on the given line, takes a thing that only one may have.
func (r *Reader) Claim(thing string, line int, by string) {
	if first, taken := r.claims[thing]; taken {
		r.Fail(line, "%s is claimed twice: by %s on line %d, and by %s on line %d", thing, first.by, first.line, by, line)
		return
	}
	if r.claims == nil {
		r.claims = map[string]claim{}
	}
	r.claims[thing] = claim{line, by}
}

func (r *Reader) field(e *Element, name string) (found field) {
	for _, f := range e.fields {
		if f.name != name {
			continue
		}
		if found.line != 0 {
			r.Fail(f.line, "%s is given twice, on lines %d and %d", name, found.line, f.line)
		}
		found = f
	}
	found.value = strings.TrimSpace(found.value)
	return found
}

// Text returns a field's value. That of a JSON list or object is "[...]" or "{...}".
func (r *Reader) Text(e *Element, name string) string { return r.field(e, name).value }

// Refuse notes that a field's value is not what is wanted.
func (r *Reader) Refuse(e *Element, name, want string) {
	if f := r.field(e, name); f.value == "" {
		r.Fail(e.Line, "%s is missing; want %s", name, want)
	} else {
		r.Fail(f.line, "%s is %.80q; want %s", name, f.value, want)
	}
}

// Int returns a field's number, from least to most. For a field that is absent
// or wrong it returns fallback.
func (r *Reader) Int(e *Element, name string, least, most, fallback int) int {
	text := r.Text(e, name)
	if text == "" {
		return fallback
	}
	if whole, fraction, _ := strings.Cut(text, "."); strings.Trim(fraction, "0") == "" {
		text = whole
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		r.Refuse(e, name, fmt.Sprintf("a whole number from %d to %d", least, most))
		return fallback
	}
	return n
}

// Hex returns a field's hexadecimal number of at most so many bits, or fallback.
func (r *Reader) Hex(e *Element, name string, bits, fallback int) int {
	text := r.Text(e, name)
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(text), "0x"), 16, bits)
	if err != nil {
		r.Refuse(e, name, fmt.Sprintf("up to %d hexadecimal digits", bits/4))
		return fallback
	}
	return int(n)
}
