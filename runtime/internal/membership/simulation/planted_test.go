package simulation

import (
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/runtime/internal/membership/reconfig"
)

// plantedFault tampers with the inputs or outputs of every rank's reconfig.Node. Each function may be nil.
type plantedFault struct {
	state      func(*reconfig.CallState)
	membership func(*reconfig.Membership)
	output     func(*process, *reconfig.Output)
}

// dropping returns a fault that loses the messages of one kind.
func dropping(kind reconfig.Kind) plantedFault {
	return plantedFault{output: func(_ *process, out *reconfig.Output) {
		out.Send = slices.DeleteFunc(out.Send, func(e reconfig.Envelope) bool { return e.Message.Kind == kind })
	}}
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	for _, c := range []struct {
		name    string
		fault   plantedFault
		symptom string
	}{
		{"ranks do not report the result that they hold", plantedFault{state: func(s *reconfig.CallState) { s.Holds = false }}, "which a rank has returned"},
		{"a rank completes any call whose result it holds", plantedFault{output: func(p *process, out *reconfig.Output) {
			if out.Done != nil && p.call.Holds {
				out.Done.Complete = p.call.Returned + 1
			}
		}}, "two views of one generation"},
		{"a lost rank is left out without a vote", plantedFault{membership: func(m *reconfig.Membership) { m.Evicted = m.Lost }}, "has not been evicted"},
		{"a rank uses a view as soon as it is decided", plantedFault{output: func(p *process, out *reconfig.Output) {
			if out.Open != nil {
				out.Open, out.Done = nil, out.Open
			}
		}}, "two views of one generation"},
		{"a waiting round probes nobody", plantedFault{output: func(_ *process, out *reconfig.Output) { out.Probe = nil }}, "not settled"},
		{"a rank that closes does not say so unasked", plantedFault{output: func(p *process, out *reconfig.Output) {
			if p.closed {
				out.Send = nil
			}
		}}, "not settled"},
		{"no rank asks for a round", dropping(reconfig.Request), "not settled"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for seed := 1; seed <= fullSeeds; seed++ {
				if err := simulate(seed, c.fault, nil); err != nil && strings.Contains(err.Error(), c.symptom) {
					t.Logf("seed %d: %v", seed, err)
					return
				}
			}
			t.Errorf("no seed up to %d fails with %q", fullSeeds, c.symptom)
		})
	}
}
