package tune

import (
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
)

func only(names ...string) param.Selection { return param.Selection{tuning.AllReduce: names} }

func tuner(t *testing.T, s Settings) *Tuner {
	t.Helper()
	s.Size = 5
	if s.Usable == nil {
		s.Usable = tuning.Protocols()
	}
	tuner, err := New(s)
	if err != nil {
		t.Fatal(err)
	}
	return tuner
}

func TestDefaultsFollowTheSpec(t *testing.T) {
	tuner := tuner(t, Settings{})
	limit, direct, stream := tuning.OneShotLimit.Value()/4, tuning.DirectFrom.Value(), tuning.StreamFrom.Value()
	for _, bytes := range []int64{0, 8, 256, limit, limit + 1, direct - 1, direct, stream - 1, stream} {
		want := Choice{Algorithm: tuning.TwoShot, Direct: bytes >= direct, Stream: bytes >= stream}
		want.Protocol, _ = tuning.SHM.Protocol(bytes)
		if bytes <= limit {
			want.Algorithm = tuning.OneShot
		}
		if got := tuner.AllReduce(bytes); got != want {
			t.Errorf("%d bytes: got %+v, want %+v", bytes, got, want)
		}
	}
}

func TestForcedChoicesHoldAtEverySize(t *testing.T) {
	for _, a := range tuning.Algorithms() {
		for _, p := range tuning.Protocols() {
			tuner := tuner(t, Settings{Algorithms: only(a.String()), Protocols: only(p.String())})
			for bytes := int64(1); bytes < 1<<40; bytes *= 2 {
				got := tuner.AllReduce(bytes)
				if got.Algorithm != a || got.Protocol != p || got.Direct && (a != tuning.TwoShot || p != tuning.Simple) {
					t.Errorf("%v with %v at %d bytes: got %+v", a, p, bytes, got)
				}
			}
		}
	}
}

func TestUnusableProtocolIsAvoidedOrRefused(t *testing.T) {
	usable := []tuning.Protocol{tuning.LL, tuning.Simple}
	tuner := tuner(t, Settings{Usable: usable})
	for bytes := range int64(1 << 16) {
		if tuner.AllReduce(bytes).Protocol == tuning.LL128 {
			t.Fatalf("LL128 at %d bytes", bytes)
		}
	}
	if _, err := New(Settings{Size: 2, Usable: usable, Protocols: only("LL128")}); err == nil || fault.From(err).Code != errcode.Unsupported {
		t.Errorf("got %v", err)
	}
}

func TestDeterministicAvoidsRing(t *testing.T) {
	got := tuner(t, Settings{Deterministic: true, Algorithms: only("OneShot", "Ring")}).AllReduce(1 << 30)
	if got.Algorithm != tuning.OneShot {
		t.Errorf("got %v", got.Algorithm)
	}
}
