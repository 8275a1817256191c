package ptx

import (
	"strings"
	"testing"

	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

func TestRefusesWhatItCannotCompute(t *testing.T) {
	novel := spec.Member{Entry: spec.Entry{Name: "novel"}, GoName: "Novel"}
	tooMany := spec.Threshold{Entry: spec.Entry{Name: "cudaipc-ranks"}, Quantity: spec.Quantity{Value: maxDivisor + 1}}
	for want, change := range map[string]func(*spec.Spec){
		"novel of int8": func(s *spec.Spec) { s.Ops = []spec.Op{{Member: novel, Kinds: []string{"signed", "float"}}} },
		"novel of float16": func(s *spec.Spec) {
			s.Ops = []spec.Op{{Member: novel, Kinds: []string{"signed", "float"}}}
			s.DTypes = []spec.DType{spec.Find(s.DTypes, "float16")}
		},
		"sum of novel": func(s *spec.Spec) {
			s.DTypes = []spec.DType{{Member: novel, Size: 1, Kind: "float", Format: &spec.Format{ExponentBits: 3, MantissaBits: 4}}}
		},
		"cudaipc-ranks": func(s *spec.Spec) { s.Thresholds = []spec.Threshold{tooMany} },
	} {
		s, err := spec.Load("../../../spec")
		if err != nil {
			t.Fatal(err)
		}
		change(s)
		if err := Kernels(s, output.Files{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
