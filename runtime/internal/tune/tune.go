// Package tune chooses the algorithm and the protocol of a call.
//
// The algorithm is the one with the lowest estimated time. Package algo counts each
// algorithm's messages and bytes, and this package turns the counts into a time with
// the latency and bandwidth of each link's class in the spec. The protocol follows
// from that class's size ranges. A table from goccl tune overrides either choice.
//
// Every rank chooses for itself, and all must choose alike. So a choice depends only on
// Settings, never on a timing, and estimates are compared as integers.
package tune

import (
	"cmp"
	"math"
	"slices"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Tuner holds the choices of one communicator. It is safe for concurrent use.
type Tuner struct {
	collectives  []choices   // indexed by collective
	link         tuning.Link // whose ranges choose the protocol of a collective
	wireTypes    map[dtype.Type]dtype.Type
	directFrom   int64
	barrierRadix int
}

// choices are the decisions for one collective.
type choices struct {
	protocols  protocolChoice
	algorithms algorithmChoices
	// allowsDirect says that the settings let the ranks work on each other's buffers.
	allowsDirect bool
}

// New returns an error if the settings leave some collective no algorithm or no protocol.
func New(s Settings) (*Tuner, error) {
	if s.Deterministic && len(s.WireTypes) > 0 {
		return nil, fault.New(errcode.InvalidArgument, "%s does not allow lossy compression: turn it off, or unset %s and %s",
			param.Deterministic, param.CompressFloat32, param.Compress16Bit)
	}
	t := &Tuner{
		collectives:  make([]choices, slices.Max(tuning.Collectives())+1),
		link:         s.nearestLink(),
		directFrom:   cmp.Or(s.DirectFrom, tuning.DirectFrom.Value()),
		barrierRadix: barrierRadix(&s),
	}
	for _, c := range tuning.Collectives() {
		protocols, err := newProtocolChoice(c, &s)
		if err != nil {
			return nil, err
		}
		algorithms, err := newAlgorithmChoices(c, &s)
		if err != nil {
			return nil, err
		}
		t.collectives[c] = choices{protocols, algorithms, allowsDirect(c, &s)}
	}
	if allowsCompression(&s) {
		t.wireTypes = s.WireTypes
	}
	return t, nil
}

// Algorithm chooses for a call. If the collective has a block for each rank, bytes is the size of one block.
func (t *Tuner) Algorithm(c tuning.Collective, bytes int64, typ dtype.Type, op dtype.Op) tuning.Algorithm {
	return t.collectives[c].algorithms.of(c, typ, op).table().at(bytes)
}

// Protocol chooses for a collective of the given size, by the ranges of the link
// between the communicator's closest ranks.
func (t *Tuner) Protocol(c tuning.Collective, bytes int64) tuning.Protocol {
	return t.ProtocolOn(t.link, c, bytes)
}

// ProtocolOn chooses for a call that uses only links of one class, as a send does.
func (t *Tuner) ProtocolOn(link tuning.Link, c tuning.Collective, bytes int64) tuning.Protocol {
	return t.collectives[c].protocols.at(link, bytes)
}

// BarrierRadix returns the radix of the dissemination barrier.
func (t *Tuner) BarrierRadix() int { return t.barrierRadix }

// barrierRadix returns the radix with the lowest estimated time. Over a network it is 2, which needs the fewest connections.
func barrierRadix(s *Settings) int {
	best, lowest := 2, int64(math.MaxInt64)
	for radix := 2; s.allShareMemory() && radix <= s.Placement.Ranks; radix++ {
		estimate := sharedMemoryTime(algo.BarrierCost(s.Placement.Ranks, radix), s).at(0)
		if estimate < lowest {
			best, lowest = radix, estimate
		}
	}
	return best
}

// PerPair chooses for a v-variant of which plan.HasPairCounts holds. A rank knows only its
// own counts, so the choice cannot depend on them. It is made for one full chunk.
func (t *Tuner) PerPair(c tuning.Collective) (tuning.Algorithm, tuning.Protocol) {
	bytes := int64(tuning.SHM.Chunk())
	algorithm := t.collectives[c].algorithms.perPair.table().at(bytes)
	return algorithm, t.Protocol(c, bytes)
}

// Direct reports whether the ranks should first find out if all their buffers come
// from Alloc, and if so work on each other's buffers in place of sending messages.
//
// A direct plan reduces in rank order, and must give the same bits as the algorithm that
// it replaces. So that algorithm must reduce in rank order too, or the result must not
// depend on the order. In the second case only a hierarchy that the estimates chose is
// replaced: they know nothing of direct plans, whereas a user's table is to be obeyed.
func (t *Tuner) Direct(c tuning.Collective, bytes int64, typ dtype.Type, op dtype.Op) bool {
	choices := &t.collectives[c]
	if bytes < t.directFrom || !choices.allowsDirect || op == plan.FuncOp {
		return false
	}
	a := t.Algorithm(c, bytes, typ, op)
	if !c.Reduces() || algo.ReducesOnce(a) {
		return true
	}
	anyOrder := typ.IsInteger() || typ == dtype.Bool || op == dtype.Min || op == dtype.Max
	estimated := bytes >= choices.algorithms.usual.measuredBelow
	return anyOrder && a == tuning.Hierarchy && estimated
}

// allowsDirect reports whether the collective has a direct plan, and the user
// allows the algorithm and the protocol that give the same bits.
func allowsDirect(c tuning.Collective, s *Settings) bool {
	if s.Placement.Ranks == 1 || !s.allShareMemory() {
		return false
	}
	equivalent := tuning.OneShot
	if c == tuning.AllReduce {
		equivalent = tuning.TwoShot
	}
	return slices.Contains(s.allowedAlgorithms(c), equivalent) &&
		slices.Contains(selected(s.Protocols, c, s.Usable), tuning.Simple) &&
		algo.Direct(c, 0, 2, 0) != nil
}

// Wire returns the type that a call's data crosses hosts as, and whether it is
// compressed at all. A compressed call uses the hierarchy.
func (t *Tuner) Wire(c tuning.Collective, bytes int64, typ dtype.Type, op dtype.Op) (dtype.Type, bool) {
	isSum := op == dtype.Sum || op == dtype.Avg
	if c != tuning.AllReduce || !isSum || bytes < tuning.CompressFrom.Value() {
		return 0, false
	}
	wire, ok := t.wireTypes[typ]
	return wire, ok
}

// allowsCompression reports whether an all-reduce crosses hosts and can use the hierarchy.
func allowsCompression(s *Settings) bool {
	return s.Placement.Hosts > 1 && s.Placement.Hosts <= s.MaxMessageChunks &&
		slices.Contains(s.allowedAlgorithms(tuning.AllReduce), tuning.Hierarchy)
}
