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
				s := Signature{Call: CallWord(math.MaxUint32, MaxRoot, c, a, p)}
				root := MaxRoot
				if c.HasVVariant() {
					root -= VVariantFlag
				}
				if s.Seq() != math.MaxUint32 || s.Root() != root || s.IsVVariant() != c.HasVVariant() || s.Collective() != c || s.Algorithm() != a || s.Protocol() != p {
					t.Errorf("%v, %v, %v comes back as %s, %v, %v", c, a, p, s.Name(), s.Algorithm(), s.Protocol())
				}
			}
		}
	}
	s := Signature{Data: DataWord(1<<48-1, dtype.U16, dtype.BitXor)}
	if got := fmt.Sprint(s.Elements(), ", ", s.Op()); got != "281474976710655 × uint16, bitxor" {
		t.Errorf("got %q", got)
	}
}

func TestReachedWraps(t *testing.T) {
	if !Reached(5, 5) || !Reached(1, math.MaxUint32) || Reached(math.MaxUint32, 1) || Reached(4, 5) {
		t.Error("counters do not compare across the wrap")
	}
}
