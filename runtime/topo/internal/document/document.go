// Package document parses XML and JSON into one kind of tree, in which every element and
// field has its line number. Decoding into structs would lose the lines, which errors must name.
// Every value is kept as text, so a number reads the same with or without quotes.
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
func Read(path string) (string, error) { return textfile.Read(path, maxSize) }

// Error is a mistake on one line.
type Error struct {
	Line      int
	Problem   string
	Malformed bool // the text is not valid XML or JSON
	Truncated bool // the text is malformed because it ends too soon
}

func (e *Error) Error() string { return fmt.Sprintf("%d: %s", e.Line, e.Problem) }

func tooDeep(line int) *Error {
	return &Error{Line: line, Problem: fmt.Sprintf("nested deeper than the limit of %d levels", maxDepth)}
}

func truncated(text string) *Error {
	text = strings.TrimRight(text, " \t\n")
	problem := "the file ends too soon"
	if text == "" {
		problem = "the file is empty"
	}
	return &Error{Line: 1 + strings.Count(text, "\n"), Problem: problem, Malformed: true, Truncated: true}
}

// Element is an XML element or a JSON object. An object's Name is the key whose
// value is that object, or a list that contains it.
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

// All returns the children that have the given name.
func (e *Element) All(name string) (children []*Element) {
	for _, child := range e.Children {
		if child.Name == name {
			children = append(children, child)
		}
	}
	return children
}

// Reader reads the fields of elements and keeps the first error, so that its caller
// need check only once, at the end. A field that is empty counts as absent.
type Reader struct {
	err    error
	claims map[string]claim
}

type claim struct {
	line int
	by   string
}

// Err returns the first error, which is an *Error, or nil.
func (r *Reader) Err() error { return r.err }

// Fail records an error on the given line, unless there already is one.
func (r *Reader) Fail(line int, format string, args ...any) {
	if r.err == nil {
		r.err = &Error{Line: line, Problem: fmt.Sprintf(format, args...)}
	}
}

// Claim records that the element described by "by" uses a thing that must be unique,
// such as a rank. A second claim to the same thing is an error that names both lines.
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

// Text returns a field's value. A JSON list reads as "[...]", and an object as "{...}".
func (r *Reader) Text(e *Element, name string) string { return r.field(e, name).value }

// Refuse records that a field is missing or wrong. want describes a valid value.
func (r *Reader) Refuse(e *Element, name, want string) {
	f := r.field(e, name)
	if f.value == "" {
		r.Fail(e.Line, "%s is missing; want %s", name, want)
		return
	}
	r.Fail(f.line, "%s is %.80q; want %s", name, f.value, want)
}

// Int returns a field's whole number, which must lie between least and most.
// It returns fallback if the field is absent or wrong.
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

// Hex returns a field's hexadecimal number, which must fit into the given number of bits.
// It returns fallback if the field is absent or wrong.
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
