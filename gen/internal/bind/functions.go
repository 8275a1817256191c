package bind

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/goccl/goccl/gen/internal/spec"
)

// commentWidth is the most characters of text in one line of a C comment.
const commentWidth = 120

// prototypes returns the declarations of one section of a header, each under its comment.
func prototypes(s *spec.Spec, section string) string {
	var text strings.Builder
	for _, f := range s.CFunctions {
		if f.Section != section {
			continue
		}
		if f.Doc != "" {
			fmt.Fprintf(&text, "\n%s\n", comment(f.Doc))
		}
		result := f.Result
		if !strings.HasSuffix(result, "*") {
			result += " "
		}
		params := "void"
		if len(f.Params) > 0 {
			params = strings.Join(f.Params, ", ")
		}
		fmt.Fprintf(&text, "%s%s(%s);\n", result, f.Name, params)
	}
	return strings.TrimSpace(text.String())
}

// comment returns text as a C comment, on one line if it fits.
func comment(text string) string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		last := len(lines) - 1
		if last >= 0 && len(lines[last])+1+len(word) <= commentWidth {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	if len(lines) == 1 {
		return "/* " + lines[0] + " */"
	}
	return "/*\n * " + strings.Join(lines, "\n * ") + "\n */"
}

// macro returns the #define of a constant.
func macro(s *spec.Spec, name string) (string, error) {
	c := spec.Find(s.CConstants, name)
	switch {
	case c.Name == "":
		return "", fmt.Errorf("the spec has no constant %s", name)
	case c.Value == math.MinInt32: // As a literal it would be a long.
		return fmt.Sprintf("#define %s (%d - 1)", name, c.Value+1), nil
	case c.Value < 0:
		return fmt.Sprintf("#define %s (%d)", name, c.Value), nil
	}
	return fmt.Sprintf("#define %s %d", name, c.Value), nil
}

// ctypesNames maps C's types to those of ctypes. Every other pointer is a c_void_p.
var ctypesNames = map[string]string{
	"void":     "None",
	"int":      "c_int",
	"size_t":   "c_size_t",
	"uint64_t": "c_uint64",
	"double":   "c_double",

	"const char *": "c_char_p",
	"const int *":  "POINTER(c_int)",

	"gocclResult_t":      "c_int",
	"gocclDataType_t":    "c_int",
	"gocclRedOp_t":       "c_int",
	"gocclRedFunc_t":     "c_void_p",
	"gocclComm_t":        "c_void_p",
	"gocclWork_t":        "c_void_p",
	"gocclParamHandle_t": "c_void_p",
	"gocclUniqueId":      "UniqueId",
}

// ctypes lists the types of a function's result and parameters, as Python names them.
func ctypes(f spec.CFunction) (string, error) {
	types := []string{f.Result}
	for _, param := range f.Params {
		types = append(types, parse(param).Type)
	}
	var names []string
	for _, cType := range types {
		name, known := ctypesNames[cType]
		if !known && !strings.Contains(cType, "*") {
			return "", fmt.Errorf("%s: %s: ctypes has no type for %q", f.Pos, f.Name, cType)
		}
		names = append(names, cmp.Or(name, "c_void_p"))
	}
	return strings.Join(names, ", "), nil
}
