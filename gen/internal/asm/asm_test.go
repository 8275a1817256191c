package asm

import (
	"reflect"
	"strings"
	"testing"

	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

func loadSpec(t *testing.T) *spec.Spec {
	t.Helper()
	s, err := spec.Load("../../../spec")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestOutputRepeats(t *testing.T) {
	s, first, second := loadSpec(t), output.Files{}, output.Files{}
	for _, files := range []output.Files{first, second} {
		if err := Kernels(s, files); err != nil {
			t.Fatal(err)
		}
	}
	if !reflect.DeepEqual(first, second) {
		t.Error("two runs differ")
	}
}

func TestRefusesWhatItCannotCompute(t *testing.T) {
	member := spec.Member{Entry: spec.Entry{Name: "novel"}, GoName: "Novel"}
	for name, change := range map[string]func(*spec.Spec){
		"op": func(s *spec.Spec) { s.Ops = []spec.Op{{Member: member, Kinds: []string{"signed"}}} },
		"format": func(s *spec.Spec) {
			s.DTypes = []spec.DType{{Member: member, Size: 1, Kind: "float", Format: &spec.Format{ExponentBits: 3, MantissaBits: 4}}}
		},
	} {
		s := loadSpec(t)
		change(s)
		if err := Kernels(s, output.Files{}); err == nil || !strings.Contains(err.Error(), "novel") {
			t.Errorf("an unknown %s gives %v", name, err)
		}
	}
}

func TestRefusesWhatTheTierLacks(t *testing.T) {
	for want, body := range map[string]func(*emitter){
		"needs AVX512":  func(e *emitter) { e.VPMULLQ(reg.Y0, reg.Y0, reg.Y0) },
		"more than 16 ": func(e *emitter) { e.VADDPS(reg.Y16, reg.Y0, reg.Y0) },
	} {
		e := newEmitter(tiers[0])
		e.Function("f")
		body(e)
		e.RET()
		if _, err := e.compile(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
