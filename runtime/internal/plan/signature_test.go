package plan

import (
	"fmt"
	"math"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

// A spec that outgrows a field of the signature fails here.
func TestSignatureHoldsEveryMember(t *testing.T) {
	for _, c := range tuning.Collectives() {
		for _, a := range tuning.Algorithms() {
			for _, p := range tuning.Protocols() {
				s := Sign(math.MaxUint32, c, a, p, MaxCount, dtype.U16, dtype.BitXor)
				if s.Seq() != math.MaxUint32 || s.Collective() != c || s.Method() != fmt.Sprintf("%v with %v", a, p) {
					t.Errorf("%v, %v, %v comes back as %s, %s", c, a, p, s.Name(), s.Method())
				}
			}
		}
	}
	got := Sign(1, tuning.AllReduce, 0, 0, MaxCount, dtype.U16, dtype.BitXor).Arguments()
	if want := "all-reduce(281474976710655 × uint16, bitxor)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReachedWraps(t *testing.T) {
	if !Reached(5, 5) || !Reached(1, math.MaxUint32) || Reached(math.MaxUint32, 1) || Reached(4, 5) {
		t.Error("counters do not compare across the wrap")
	}
}
