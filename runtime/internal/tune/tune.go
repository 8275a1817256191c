// Package tune picks the algorithm and protocol of a call, by the estimated
// cost of each on the spec's links. Its choice depends only on what all ranks
// have agreed, never on timings.
package tune

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Settings are the same on all ranks of a communicator.
type Settings struct {
	Shape algo.Shape
	// Sharers is how many ranks take turns on a core, at least 1.
	Sharers int
	// MaxSpan is the most chunks that one message can carry.
	MaxSpan int
	// Bandwidth is what the slowest host's NICs carry, in bytes per second, or 0 if unknown.
	Bandwidth int64
	// NICs is how many of them share that, each rank using one. 0 means 1.
	NICs int
	// Capacity is the most bytes in a message under Simple. 0 means the link's chunk.
	Capacity int
	// LocalTCP says that some ranks of one host share no memory, and talk by TCP.
	LocalTCP   bool
	Algorithms param.Selection
	Protocols  param.Selection
	// The tables' entries for this shape stand in for the spec's figures, if all that they name is allowed.
	AlgorithmTable, ProtocolTable param.Table
	// DirectFrom is 0 for the spec's threshold.
	DirectFrom    int64
	Usable        []tuning.Protocol // what every rank can run
	Deterministic bool
	// Wires says what a type travels as between hosts, if it is compressed.
	Wires map[dtype.Type]dtype.Type
}

// shareMemory reports whether no two ranks talk by TCP.
func (s *Settings) shareMemory() bool { return s.Shape.Hosts == 1 && !s.LocalTCP }

func (s *Settings) bandwidth() int64 { return cmp.Or(s.Bandwidth, tuning.TCP.Bandwidth()) }

func (s *Settings) capacity() int {
	link := tuning.SHM
	if s.Shape.MaxLocal == 1 || s.LocalTCP {
		link = tuning.TCP
	}
	return max(cmp.Or(s.Capacity, link.Chunk()), s.MaxSpan*plan.MaxElementSize)
}

// fits reports whether an algorithm's messages do.
func (s *Settings) fits(c tuning.Collective, a tuning.Algorithm) bool {
	return algo.Estimate(c, a, s.Shape).MessageChunks <= s.MaxSpan
}

// frugal reports whether an algorithm keeps a rank's TCP connections few.
func (s *Settings) frugal(c tuning.Collective, a tuning.Algorithm) bool {
	cost := algo.Estimate(c, a, s.Shape)
	peers := cost.Remote.FanOut
	if s.LocalTCP {
		peers += cost.Local.FanOut
	}
	return int64(peers) <= tuning.MaxTCPPeers.Value()
}

// Tuner holds the choices of one communicator.
type Tuner struct {
	tables     []table // by collective
	wires      map[dtype.Type]dtype.Type
	split      tuning.Algorithm
	directFrom int64
}

type table struct {
	// special is for reductions of narrow floats, and for uneven all-to-all.
	// Each is priced when first needed, which keeps init and recovery short.
	usual, special func() ladder
	// widened is special for a reduction whose partial results grow, by that growth.
	widened        map[int]func() ladder
	measuredBelow  [2]int64               // they are the table's below these sizes
	protocolRungs  rungs[tuning.Protocol] // the table's, which hold below protocolsBelow
	protocolsBelow int64
	protocols      []tuning.Protocol // stand-ins, indexed by the spec's choice
	direct         bool
	// among has the candidates of both ladders, and limit what has left those.
	among [2][]tuning.Algorithm
	limit string
}

// New refuses settings that leave a collective nothing to choose from.
func New(s Settings) (*Tuner, error) {
	if s.Deterministic && len(s.Wires) > 0 {
		return nil, fault.New(errcode.InvalidArgument, "%s rounds once, so it excludes %s and %s", param.Deterministic, param.CompressFloat32, param.Compress16Bit)
	}
	t := &Tuner{tables: make([]table, slices.Max(tuning.Collectives())+1), split: splitBy(&s), directFrom: cmp.Or(s.DirectFrom, tuning.DirectFrom.Value())}
	for _, c := range tuning.Collectives() {
		var err error
		if t.tables[c], err = newTable(c, &s); err != nil {
			return nil, err
		}
	}
	if s.Shape.Hosts > 1 && s.Shape.Hosts <= s.MaxSpan && slices.Contains(algorithms(tuning.AllReduce, &s), tuning.Hierarchy) {
		t.wires = s.Wires
	}
	return t, nil
}

func newTable(c tuning.Collective, s *Settings) (t table, err error) {
	protocols := allowed(s.Protocols, c, s.Usable)
	if len(protocols) == 0 {
		return t, fault.New(errcode.Unsupported, "%s leaves %v none of %v, the protocols that these ranks can run", param.Proto, c, s.Usable)
	}
	for _, p := range tuning.Protocols() {
		// The next protocol up stands in for a forbidden one, else the next one down.
		i, _ := slices.BinarySearch(protocols, p)
		t.protocols = append(t.protocols, protocols[min(i, len(protocols)-1)])
	}
	t.protocolRungs, t.protocolsBelow = fromTable(s.ProtocolTable, c, s, protocols)
	usual := algorithms(c, s)
	if len(usual) == 0 {
		t.usual = func() (none ladder) { return none }
		t.special = t.usual
		return t, nil
	}
	restricted := len(usual) < len(c.Algorithms())
	// A direct plan is allowed if the algorithm with the same bits is.
	twin := tuning.OneShot
	if c == tuning.AllReduce {
		twin = tuning.TwoShot
	}
	t.direct = s.Shape.Ranks > 1 && s.shareMemory() && slices.Contains(usual, twin) && slices.Contains(protocols, tuning.Simple) && algo.Direct(c, 0, 2, 0) != nil

	if s.Deterministic && c.Reduces() {
		if usual = filter(usual, algo.ReducesOnce); len(usual) == 0 {
			return t, fault.New(errcode.InvalidArgument, "%s needs %v, which fold in rank order, but %s allows %v none of them",
				param.Deterministic, filter(c.Algorithms(), algo.ReducesOnce), param.Algo, c)
		}
	}
	fitting := filter(usual, func(a tuning.Algorithm) bool { return s.fits(c, a) })
	if len(fitting) == 0 {
		return t, fault.New(errcode.InvalidArgument, "%s is too small for %v by %v on %d ranks", param.BuffSize, c, usual, s.Shape.Ranks)
	}
	usual = fitting
	switch {
	case s.shareMemory() && !restricted:
		usual = filter(fitting, func(a tuning.Algorithm) bool { return !algo.SavesConnections(c, a) })
	case c != tuning.AllToAll:
		if few := filter(fitting, func(a tuning.Algorithm) bool { return s.frugal(c, a) }); len(few) > 0 {
			usual = few
		}
	}
	special := usual
	switch direct := func(a tuning.Algorithm) bool { return !algo.Relays(a) }; {
	case c == tuning.AllToAll:
		if special = filter(fitting, direct); len(special) == 0 {
			special = filter(c.Algorithms(), direct)
		}
	case c.Reduces() && s.Shape.Hosts == 1 && !restricted:
		special = filter(fitting, algo.ReducesOnce)
	}
	t.among, t.limit = [2][]tuning.Algorithm{usual, special}, limitOf(c, s, restricted)
	// A table may name what the estimates would not have tried.
	t.usual, t.measuredBelow[0] = ladderOf(c, usual, fitting, 1, s)
	if t.special, t.measuredBelow[1] = t.usual, t.measuredBelow[0]; !slices.Equal(special, usual) {
		t.special, t.measuredBelow[1] = ladderOf(c, special, special, 1, s)
	}
	if c.Reduces() {
		tabled := special
		if slices.Equal(special, usual) {
			tabled = fitting
		}
		t.widened = map[int]func() ladder{}
		for growth := 2; growth <= plan.MaxElementSize; growth *= 2 {
			t.widened[growth], _ = ladderOf(c, special, tabled, growth, s)
		}
	}
	return t, nil
}

func ladderOf(c tuning.Collective, candidates, allowed []tuning.Algorithm, growth int, s *Settings) (_ func() ladder, measuredBelow int64) {
	l, below := fromTable(s.AlgorithmTable, c, s, allowed)
	if below == math.MaxInt64 {
		return func() ladder { return l }, below
	}
	return sync.OnceValue(func() ladder { return l.then(below, cheapest(c, candidates, growth, s)) }), below
}

// algorithms returns the allowed ones. A setting that names none of a
// collective's is meant for other collectives, and leaves it all.
func algorithms(c tuning.Collective, s *Settings) []tuning.Algorithm {
	if some := allowed(s.Algorithms, c, c.Algorithms()); len(some) > 0 {
		return some
	}
	return c.Algorithms()
}

// Algorithm chooses for a call on a buffer, or on blocks, of the given size.
func (t *Tuner) Algorithm(c tuning.Collective, bytes int64, typ dtype.Type, op dtype.Op) tuning.Algorithm {
	rungs, _ := t.ladder(c, typ, op)
	return rungs.at(bytes)
}

// ladder returns the choices for a kind of call, and their index in the table's among and measuredBelow.
func (t *Tuner) ladder(c tuning.Collective, typ dtype.Type, op dtype.Op) (ladder, int) {
	table := &t.tables[c]
	_, growth := plan.Widening(typ, op)
	switch {
	case c.Reduces() && growth > 1:
		return table.widened[growth](), 1
	case c.Reduces() && typ.IsNarrowFloat():
		return table.special(), 1
	}
	return table.usual(), 0
}

// Split names the algorithm of a split's all-gathers, which no parameter restricts.
func (t *Tuner) Split() tuning.Algorithm { return t.split }

func splitBy(s *Settings) tuning.Algorithm {
	switch {
	case s.frugal(tuning.AllGather, tuning.OneShot):
		return tuning.OneShot
	case s.fits(tuning.AllGather, tuning.Bruck):
		return tuning.Bruck
	}
	return tuning.Ring
}

// UnevenAllToAll chooses without a size, since each rank knows only its own blocks.
func (t *Tuner) UnevenAllToAll() (tuning.Algorithm, tuning.Protocol) {
	bytes := int64(tuning.SHM.Chunk())
	return t.tables[tuning.AllToAll].special().at(bytes), t.Protocol(tuning.AllToAll, bytes)
}

// Protocol chooses for a call of the given size.
func (t *Tuner) Protocol(c tuning.Collective, bytes int64) tuning.Protocol {
	if table := &t.tables[c]; bytes < table.protocolsBelow {
		return table.protocolRungs.at(bytes)
	}
	p, _ := tuning.SHM.Protocol(bytes)
	return t.tables[c].protocols[p]
}

// Direct reports whether the ranks should first find out if all their buffers are shared.
// A direct plan folds in rank order, and must give the bits of the algorithm that it stands in for.
// So that algorithm must fold in rank order too, or be a hierarchy that the estimates chose for a
// result that does not depend on the order. The estimates price only the way through messages.
func (t *Tuner) Direct(c tuning.Collective, bytes int64, typ dtype.Type, op dtype.Op) bool {
	table := &t.tables[c]
	if bytes < t.directFrom || !table.direct {
		return false
	}
	a := t.Algorithm(c, bytes, typ, op)
	anyOrder := !typ.IsFloat() || op == dtype.Min || op == dtype.Max
	return !c.Reduces() || algo.ReducesOnce(a) || anyOrder && a == tuning.Hierarchy && bytes >= table.measuredBelow[0]
}

// Wire returns the type that a call's data crosses hosts as, if it is to be
// compressed. The call then uses the hierarchy.
func (t *Tuner) Wire(c tuning.Collective, bytes int64, typ dtype.Type, op dtype.Op) (dtype.Type, bool) {
	if bytes < tuning.CompressFrom.Value() || c != tuning.AllReduce || op != dtype.Sum && op != dtype.Avg {
		return 0, false
	}
	wire, ok := t.wires[typ]
	return wire, ok
}

// allowed returns the members of all that a selection leaves to a collective.
func allowed[T fmt.Stringer](s param.Selection, c tuning.Collective, all []T) []T {
	names, restricted := s[c]
	return filter(all, func(m T) bool { return !restricted || slices.Contains(names, m.String()) })
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(m T) bool { return !keep(m) })
}
