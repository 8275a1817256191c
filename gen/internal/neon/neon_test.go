package neon

import (
	"strings"
	"testing"

	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

func TestRefusesWhatItCannotCompute(t *testing.T) {
	s, err := spec.Load("../../../spec")
	if err != nil {
		t.Fatal(err)
	}
	member := spec.Member{Entry: spec.Entry{Name: "novel"}, GoName: "Novel"}
	withOp, withFormat := *s, *s
	withOp.Ops = []spec.Op{{Member: member, Kinds: []string{"signed"}}}
	withFormat.DTypes = []spec.DType{{Member: member, Size: 1, Kind: "float", Format: &spec.Format{ExponentBits: 3, MantissaBits: 4}}}
	for name, s := range map[string]*spec.Spec{"op": &withOp, "format": &withFormat} {
		if err := Kernels(s, output.Files{}); err == nil || !strings.Contains(err.Error(), "novel") {
			t.Errorf("an unknown %s gives %v", name, err)
		}
	}
}

func TestRefusesToShareARegister(t *testing.T) {
	var e emitter
	for range registers {
		e.temporary()
	}
	if _, err := e.text("f"); err != nil {
		t.Errorf("all registers as temporaries give %v", err)
	}
	e.keepOnly()
	e.newFixed()
	if _, err := e.text("f"); err == nil {
		t.Error("a fixed register was also a temporary one")
	}
}

// The words are from the GNU assembler. There is one for each way to encode a size.
func TestEncode(t *testing.T) {
	for _, c := range []struct {
		mnemonic string
		size     int
		operands []vector
		want     string
	}{
		{"bit", 1, []vector{1, 2, 31}, "WORD $0x6ebf1c41 // bit v1.16b, v2.16b, v31.16b"},
		{"addhn", 2, []vector{1, 2, 31}, "WORD $0x0e7f4041 // addhn v1.4h, v2.4s, v31.4s"},
		{"uxtl2", 4, []vector{30, 2}, "WORD $0x6f20a45e // uxtl2 v30.2d, v2.4s"},
		{"fadd", 8, []vector{1, 2, 31}, "WORD $0x4e7fd441 // fadd v1.2d, v2.2d, v31.2d"},
	} {
		if got, err := encode(c.mnemonic, c.size, c.operands...); got != c.want {
			t.Errorf("got %q (%v), want %q", got, err, c.want)
		}
	}
}
