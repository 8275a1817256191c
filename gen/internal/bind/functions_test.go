package bind

import (
	"strings"
	"testing"

	"github.com/goccl/goccl/gen/internal/fixture"
	"github.com/goccl/goccl/gen/internal/spec"
)

func function(name, section, result, doc string, params ...string) spec.CFunction {
	return spec.CFunction{Entry: spec.Entry{Name: name}, Section: section, Result: result, Doc: doc, Params: params}
}

func TestPrototypes(t *testing.T) {
	long := strings.Repeat("x", commentWidth)
	s := &spec.Spec{CFunctions: []spec.CFunction{
		function("first", "a", "const char *", "Two\nlines.", "int n", "void *p"),
		function("second", "a", "void", ""),
		function("elsewhere", "b", "int", ""),
		function("third", "a", "int", long+" y"),
	}}
	want := "/* Two lines. */\nconst char *first(int n, void *p);\nvoid second(void);\n\n/*\n * " + long + "\n * y\n */\nint third(void);"
	if got := prototypes(s, "a"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestCtypes(t *testing.T) {
	f := function("f", "a", "void", "", "const char *key", "const char *const *params", "int (*check)(void *arg)", "gocclUniqueId id", "gocclUniqueId *out", "size_t n")
	const want = "None, c_char_p, c_void_p, c_void_p, UniqueId, c_void_p, c_size_t"
	if got, err := ctypes(f); got != want || err != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	_, err := ctypes(function("f", "a", "int", "", "float x"))
	fixture.WantError(t, err, `no type for "float"`)
}
