package verify

import (
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// planSet is a call with its plans, which a test may change.
type planSet struct {
	Call
	plans []*plan.Plan
}

func build(c Call, n int, build func(rank int) *plan.Plan) *planSet {
	s := &planSet{Call: c}
	for rank := range n {
		p := build(rank)
		for i := range p.Steps {
			step := &p.Steps[i]
			step.Srcs, step.Dsts = slices.Clone(step.Srcs), slices.Clone(step.Dsts)
		}
		s.plans = append(s.plans, p)
	}
	return s
}

// by returns an algorithm's plans for one host, with root 0.
func by(c tuning.Collective, a tuning.Algorithm, n int) *planSet {
	return build(Call{Collective: c, ReducesOnce: algo.ReducesOnce(a)}, n, func(rank int) *plan.Plan {
		return algo.Build(algo.Request{Collective: c, Algorithm: a, Rank: rank, Hosts: make([]int, n)})
	})
}

func vVariant(s *planSet) *planSet {
	s.VVariant = true
	return s
}

// compressed is a Compressed ring of three hosts.
func compressed() *planSet {
	return build(Call{Collective: tuning.AllReduce, Compress: true, Hosts: []int{0, 1, 2}}, 3, func(rank int) *plan.Plan {
		return algo.Build(algo.Request{Collective: tuning.AllReduce, Algorithm: tuning.Hierarchy, Rank: rank, Hosts: []int{0, 1, 2}, Compress: true})
	})
}

// staged is the hierarchy, whose every hop between hosts is a stage.
func staged(hosts ...int) *planSet {
	return build(Call{Collective: tuning.AllReduce, Hosts: hosts}, len(hosts), func(rank int) *plan.Plan {
		return algo.Build(algo.Request{Collective: tuning.AllReduce, Algorithm: tuning.Hierarchy, Rank: rank, Hosts: hosts})
	})
}

// delay puts a rank's steps from the i-th on one stage later.
func (s *planSet) delay(rank, i int) {
	for ; i < len(s.plans[rank].Steps); i++ {
		s.step(rank, i).Stage++
	}
}

func direct(c tuning.Collective, n int) *planSet {
	return build(Call{Collective: c, Direct: true, OutOfPlace: c == tuning.AllToAll}, n, func(rank int) *plan.Plan { return algo.Direct(c, rank, n, 0) })
}

func dissemination(n int) *planSet {
	return build(Call{Collective: tuning.Barrier}, n, func(rank int) *plan.Plan { return algo.Barrier(rank, n, 2) })
}

func (s *planSet) step(rank, i int) *plan.Step { return &s.plans[rank].Steps[i] }
func (s *planSet) drop(rank, i int)            { s.plans[rank].Steps = slices.Delete(s.plans[rank].Steps, i, i+1) }

func (s *planSet) insert(rank, i int, steps ...plan.Step) {
	s.plans[rank].Steps = slices.Insert(s.plans[rank].Steps, i, steps...)
}

func (s *planSet) exchange(rank, i, j int) {
	*s.step(rank, i), *s.step(rank, j) = *s.step(rank, j), *s.step(rank, i)
}

func (s *planSet) each(change func(rank int, p *plan.Plan)) {
	for rank, p := range s.plans {
		change(rank, p)
	}
}

// signalAhead has each of two ranks send count signals before it receives the other's.
func (s *planSet) signalAhead(count int) {
	for rank := range 2 {
		other := []plan.Operand{at(plan.Peer, 1-rank, 0)}
		s.plans[rank].Steps = slices.Concat(slices.Repeat([]plan.Step{{Dsts: other}}, count), slices.Repeat([]plan.Step{{Srcs: other}}, count))
	}
}

func at(place plan.Place, rank, chunk int) plan.Operand {
	return plan.Operand{Place: place, Rank: int32(rank), Chunk: int32(chunk), Weight: 1}
}

func move(src plan.Operand, dsts ...plan.Operand) plan.Step {
	return plan.Step{Srcs: []plan.Operand{src}, Dsts: dsts, Count: 1}
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	ring := func() *planSet { return by(tuning.AllReduce, tuning.Ring, 3) }
	oneShot := func(c tuning.Collective) *planSet { return by(c, tuning.OneShot, 3) }
	twoShot := func() *planSet { return by(tuning.AllReduce, tuning.TwoShot, 3) }
	halving := func() *planSet { return by(tuning.AllReduce, tuning.HalvingDoubling, 4) }
	bruck := func() *planSet { return by(tuning.AllToAll, tuning.Bruck, 4) }
	for _, test := range []struct {
		name  string
		set   *planSet
		plant func(s *planSet)
		want  string // the start of the error
	}{
		{"collective without plans", ring(), func(s *planSet) { s.Collective = tuning.Send }, "form: there is no plan for send"},
		{"root out of range", oneShot(tuning.Reduce), func(s *planSet) { s.Root = 3 }, "form: there is no plan for reduce on 3 ranks with root 3"},
		{"missing plan", ring(), func(s *planSet) { s.plans[0] = nil }, "form, rank 0: has no plan"},
		{"too many destinations", ring(), func(s *planSet) { s.step(1, 1).Dsts = slices.Repeat(s.step(1, 1).Dsts, 5) }, "form, rank 1, step 1: has 2 sources and 5 destinations"},
		{"too many chunks", ring(), func(s *planSet) { s.step(1, 1).Count = 4 }, "form, rank 1, step 1: Count 4"},
		{"no destination", ring(), func(s *planSet) { s.step(1, 1).Dsts = nil }, "form, rank 1, step 1: moves data"},
		{"reduction without an op", oneShot(tuning.Gather), func(s *planSet) { s.step(0, 1).Srcs = append(s.step(0, 1).Srcs, at(plan.Input, 0, 0)) }, "form, rank 0, step 1: reduces"},
		{"unknown place", ring(), func(s *planSet) { s.step(1, 0).Dsts[0].Place = 99 }, "form, rank 1, step 0, chunk 0: place 99"},
		{"message to itself", ring(), func(s *planSet) { s.step(1, 0).Dsts[0].Rank = 1 }, "form, rank 1, step 0, chunk 0: cannot use Peer of rank 1"},
		{"another rank's Input", ring(), func(s *planSet) { s.step(1, 0).Srcs[0].Rank = 2 }, "form, rank 1, step 0, chunk 0: cannot use Input of rank 2"},
		{"two Input sources", ring(), func(s *planSet) { s.step(1, 1).Srcs[0] = s.step(1, 1).Srcs[1] }, "form, rank 1, step 1: has 2 Input"},
		{"two messages from one rank", ring(), func(s *planSet) { s.step(1, 1).Srcs[1] = s.step(1, 1).Srcs[0] }, "form, rank 1, step 1, chunk 2: uses a queue of rank 0 twice"},
		{"two Compressed destinations", compressed(), func(s *planSet) { s.step(1, 0).Dsts = append(s.step(1, 0).Dsts, at(plan.Compressed, 0, 0)) }, "form, rank 1, step 0: has 0 Input and 2 Compressed"},
		{"long Compressed message", compressed(), func(s *planSet) { s.step(1, 0).Count = 2 }, "form, rank 1, step 0, chunk 0: has a Compressed message of 2"},
		{"Compressed unasked", compressed(), func(s *planSet) { s.Compress = false }, "form, rank 0, step 0, chunk 2: has a Compressed message, but"},
		{"message in a direct plan", ring(), func(s *planSet) { s.Direct = true }, "form, rank 0, step 0, chunk 2: a direct plan"},
		{"signal from a buffer", ring(), func(s *planSet) { s.step(1, 0).Count = 0 }, "form, rank 1, step 0, chunk 0: only signals"},

		{"Chunks differ", ring(), func(s *planSet) { s.plans[2].Chunks++ }, "header, rank 2: Chunks, MessageChunks and AllPingPong are 4, 1 and false"},
		{"MessageChunks differs", ring(), func(s *planSet) { s.plans[2].MessageChunks++ }, "header, rank 2: Chunks, MessageChunks and AllPingPong are 3, 2 and false"},
		{"AllPingPong differs", halving(), func(s *planSet) { s.plans[2].AllPingPong = false }, "header, rank 2: Chunks, MessageChunks and AllPingPong are 4, 2 and false"},
		{"HasChannels differs", staged(0, 0, 1, 1), func(s *planSet) { s.plans[2].HasChannels = false }, "header, rank 2: HasChannels is false"},
		{"HasChannels of blocks", bruck(), func(s *planSet) { s.each(func(_ int, p *plan.Plan) { p.HasChannels = true }) }, "header, rank 0: has HasChannels, but"},
		{"step in two channels", staged(0, 0, 1, 1, 2, 2), func(s *planSet) { s.step(0, 0).Srcs[0].Chunk = 1 }, "header, rank 0, step 0, chunk 1: its 3 chunks lie in several channels"},
		{"PingPong in a channel", halving(), func(s *planSet) { s.each(func(_ int, p *plan.Plan) { p.HasChannels = true }) }, "header, rank 0, step 0, chunk 2: has a PingPong message within a host"},
		{"no MessageChunks", ring(), func(s *planSet) { s.plans[0].MessageChunks = 0 }, "header, rank 0: Chunks is 3 and MessageChunks is 0"},
		{"Chunks is not the blocks", bruck(), func(s *planSet) { s.plans[0].Chunks = 5 }, "header, rank 0: Chunks is 5 for 4 blocks"},
		{"MessageChunks too small", halving(), func(s *planSet) { s.each(func(_ int, p *plan.Plan) { p.MessageChunks = 1 }) }, "header, rank 0, step 0, chunk 2: has a message of 2 chunks"},
		{"AllPingPong untrue", ring(), func(s *planSet) { s.each(func(_ int, p *plan.Plan) { p.AllPingPong = true }) }, "header, rank 0, step 0, chunk 2: has a Peer message"},

		{"chunk out of range", ring(), func(s *planSet) { s.step(1, 0).Srcs[0].Chunk = 3 }, "bounds, rank 1, step 0, chunk 3: the plan has 3"},
		{"Input written", ring(), func(s *planSet) { s.step(1, 2).Dsts[0].Place = plan.Input }, "bounds, rank 1, step 2, chunk 1: writes Input"},
		{"output of a non-root", oneShot(tuning.Reduce), func(s *planSet) { s.insert(1, 0, move(at(plan.Input, 1, 0), at(plan.Output, 1, 0))) }, "bounds, rank 1, step 0, chunk 0: uses Output"},
		{"input of a non-root", oneShot(tuning.Scatter), func(s *planSet) { s.step(1, 0).Srcs[0] = at(plan.Input, 1, 1) }, "bounds, rank 1, step 0, chunk 1: uses Input"},
		{"beyond a single input block", oneShot(tuning.AllGather), func(s *planSet) { s.step(1, 0).Srcs[0].Chunk = 0 }, "bounds, rank 1, step 0, chunk 0: uses 1 chunks of Input"},
		{"beyond a single output block", oneShot(tuning.Scatter), func(s *planSet) { s.step(0, 2).Count = 2 }, "bounds, rank 0, step 2, chunk 0: uses 2 chunks of Output"},
		{"partial results combined", by(tuning.Scan, tuning.Bruck, 4), func(s *planSet) { s.FoldsInRankOrder = true }, "order, rank 2, step 2, chunk 0: rank 2 ends with (0 (1 2))"},
		{"identity outside a scan", ring(), func(s *planSet) { s.step(1, 0).Srcs[0].Place = plan.Identity }, "form, rank 1, step 0, chunk 0: uses Identity"},
		{"input for the identity", oneShot(tuning.ExclusiveScan), func(s *planSet) { s.step(0, 1).Srcs[0].Place = plan.Input }, "contribution, rank 0, step 1, chunk 0: rank 0 ends with chunk 0 of rank 0"},
		{"identity for a prefix", oneShot(tuning.Scan), func(s *planSet) { s.step(0, 1).Srcs[0].Place = plan.Identity }, "contribution, rank 0, step 1, chunk 0: rank 0 ends without rank 0"},
		{"prefix stored before the input is read", by(tuning.ExclusiveScan, tuning.Ring, 3), func(s *planSet) { s.exchange(1, 1, 2) }, "in place, rank 1, step 2"},
		{"relayed block of a gather's v-variant", by(tuning.Gather, tuning.Binomial, 4), func(s *planSet) { s.VVariant = true }, "length, rank 0"},
		{"Scratch with v-variant blocks", bruck(), func(s *planSet) { s.VVariant = true }, "bounds, rank 0, step 0, chunk 0: uses Scratch"},
		{"peer's buffer out of reach", direct(tuning.AllReduce, 3), func(s *planSet) { s.Direct = false }, "bounds, rank 0, step 0, chunk 0: uses PeerInput"},
		{"peer's output read", direct(tuning.AllReduce, 3), func(s *planSet) { s.step(0, 0).Srcs[1].Place = plan.PeerOutput }, "bounds, rank 0, step 0, chunk 0: reads PeerOutput"},
		{"data in a barrier", dissemination(3), func(s *planSet) { s.step(1, 0).Count = 1 }, "bounds, rank 1, step 0: moves data"},

		{"two chunks in a partitioned step", ring(), func(s *planSet) { s.step(1, 1).Srcs[1].Chunk = 0 }, "length, rank 1, step 1, chunk 0: Input may differ"},
		{"partitioned step wraps", halving(), func(s *planSet) { s.step(0, 0).Srcs[0].Chunk, s.step(0, 0).Dsts[0].Chunk = 3, 3 }, "length, rank 0, step 0, chunk 3: its 2 chunks"},
		{"partitioned step skips", halving(), func(s *planSet) { s.step(0, 1).RunLength = 1 }, "length, rank 0, step 1, chunk 0: its 2 chunks"},
		{"ends name different partitioned chunks", ring(), func(s *planSet) { s.step(1, 0).Srcs[0].Chunk, s.step(1, 0).Dsts[0].Chunk = 2, 2 }, "length, rank 2, step 1, chunk 0: rank 1 sent it as chunk 2 in step 0"},
		{"ends name different v-variant blocks", vVariant(oneShot(tuning.AllGather)), func(s *planSet) { s.step(0, 1).Srcs[0].Chunk, s.step(0, 1).Dsts[0].Chunk = 1, 1 }, "length, rank 0, step 1, chunk 1: rank 2 sent it as chunk 2"},
		{"all-to-all block of another pair", vVariant(oneShot(tuning.AllToAll)), func(s *planSet) { s.step(0, 0).Srcs[0].Chunk, s.step(0, 0).Dsts[0].Chunk = 2, 2 }, "length, rank 0, step 0, chunk 2: a message from or to rank 1"},
		{"two v-variant all-to-all blocks", vVariant(oneShot(tuning.AllToAll)), func(s *planSet) { s.step(0, 2).Count = 2 }, "length, rank 0, step 2, chunk 0: moves 2 blocks"},

		{"PingPong out of turn", halving(), func(s *planSet) { s.insert(0, 1, *s.step(0, 0)) }, "alternation, rank 0, step 1, chunk 2: sends rank 1 another"},
		{"PingPong one way", oneShot(tuning.AllGather), func(s *planSet) { s.drop(0, 1) }, "alternation, rank 0: sends 1 PingPong messages to rank 2, and receives 0"},

		{"two writers", direct(tuning.AllGather, 3), func(s *planSet) { s.insert(1, 1, move(at(plan.Input, 1, 1), at(plan.PeerOutput, 0, 1))) }, "race, rank 1, step 1, chunk 1: uses the output of rank 0"},
		{"direct all-to-all in place", direct(tuning.AllToAll, 3), func(s *planSet) { s.OutOfPlace = false }, "race, rank 0, step 1, chunk 0: reads the input of rank 1, which in place rank 1 writes"},

		{"ends differ in kind", compressed(), func(s *planSet) { s.step(1, 0).Dsts[0].Place = plan.Peer }, "match, rank 2, step 1, chunk 0: receives 1 chunks as Compressed, but rank 1 sent 1 as Peer"},
		{"ends differ in count", halving(), func(s *planSet) { s.step(0, 0).Count = 1 }, "match, rank 1, step 1, chunk 2: receives 2 chunks as PingPong, but rank 0 sent 1"},
		{"last receive dropped", ring(), func(s *planSet) { s.drop(1, 4) }, "match, rank 0, step 3, chunk 2: rank 1 never receives"},

		{"send dropped", oneShot(tuning.Gather), func(s *planSet) { s.drop(1, 0) }, "deadlock, rank 0, step 2, chunk 1: waits for a message from rank 1, which has finished"},
		{"receive before send", by(tuning.AllReduce, tuning.OneShot, 2), func(s *planSet) { s.exchange(0, 0, 1); s.exchange(1, 0, 1) }, "deadlock, rank 0, step 0, chunk 0: waits for a message from rank 1, which in step 0 waits for a message from rank 0"},
		{"long cycle", dissemination(9), func(s *planSet) { s.each(func(rank int, _ *plan.Plan) { s.exchange(rank, 0, 1) }) }, "deadlock, rank 0, step 0, chunk 0: waits for a message from rank 8, which in step 0"},
		{"more sends than the depth", dissemination(2), func(s *planSet) { s.signalAhead(plan.MinDepth + 1) }, "deadlock, rank 0, step 2, chunk 0: waits for room at rank 1"},
		{"source held while waiting for room", dissemination(2), func(s *planSet) {
			s.signalAhead(plan.MinDepth)
			for rank := range 2 {
				other := s.step(rank, 0).Dsts
				s.insert(rank, plan.MinDepth, plan.Step{Srcs: other, Dsts: other})
			}
		}, "deadlock, rank 0, step 2, chunk 0: waits for room at rank 1"},

		{"stage falls", staged(0, 1, 2), func(s *planSet) { s.step(1, 2).Stage = 0 }, "stage, rank 1, step 2: falls to stage 0"},
		{"stage within a host", staged(0, 0, 1), func(s *planSet) { s.delay(1, 1) }, "stage, rank 1, step 1: receives a message 1 stages after rank 0"},
		{"rank without a channel ends early", staged(0, 0, 1), func(s *planSet) { s.step(1, 1).Stage = 0 }, "stage, rank 1, step 1: receives a message -1 stages after rank 0"},
		{"two stages late", staged(0, 1), func(s *planSet) { s.delay(1, 1) }, "stage, rank 1, step 1: receives a message 2 stages after rank 0"},
		{"unequal lags", staged(0, 1, 2), func(s *planSet) { s.step(1, 4).Stage-- }, "stage, rank 1, step 4: receives messages of rank 0 both 1 and 0"},
		{"Scratch with stages", bruck(), func(s *planSet) { s.delay(0, 1) }, "stage, rank 0, step 0, chunk 0: uses Scratch"},
		{"PingPong with stages", halving(), func(s *planSet) { s.delay(0, 1) }, "stage, rank 0, step 0, chunk 2: uses PingPong"},
		{"more in a pass than a link holds", staged(0, 1, 2), func(s *planSet) { s.each(func(_ int, p *plan.Plan) { p.MessageChunks = 1 }) }, "stage, rank 0, step 2, chunk 0: sends rank 1 over 2"},

		{"Output read too soon", ring(), func(s *planSet) { s.step(1, 0).Srcs[0].Place = plan.Output }, "unwritten, rank 1, step 0, chunk 0: reads Output"},
		{"Scratch read too soon", bruck(), func(s *planSet) { s.drop(0, 0) }, "unwritten, rank 0, step 0, chunk 1: reads Scratch"},
		{"broadcast from a non-root's Input", oneShot(tuning.Broadcast), func(s *planSet) { s.insert(1, 0, move(at(plan.Input, 1, 0), at(plan.Output, 1, 0))) }, "bounds, rank 1, step 0, chunk 0: uses Input, which broadcast does not give rank 1"},

		{"block overwritten before it is sent", by(tuning.AllToAll, tuning.Pairwise, 2), func(s *planSet) { s.exchange(1, 1, 2) }, "in place, rank 1, step 2, chunk 0: reads Input, which in place step 1"},
		{"result stored before the input is sent", by(tuning.AllReduce, tuning.OneShot, 2), func(s *planSet) { s.exchange(1, 0, 1) }, "in place, rank 1, step 1, chunk 0:"},
		{"input scaled twice", ring(), func(s *planSet) { s.insert(1, 0, move(at(plan.Input, 1, 0), at(plan.Output, 1, 0))) }, "in place, rank 1, step 1, chunk 0:"},

		{"copy dropped", oneShot(tuning.Gather), func(s *planSet) { s.drop(0, 0) }, "contribution, rank 0, chunk 0: the output is never written"},
		{"contribution dropped", ring(), func(s *planSet) { s.step(1, 1).Srcs = s.step(1, 1).Srcs[:1] }, "contribution, rank 0, step 3, chunk 2: rank 0 ends without rank 1"},
		{"contribution doubled", oneShot(tuning.Reduce), func(s *planSet) {
			s.insert(0, 1, plan.Step{Srcs: []plan.Operand{at(plan.Output, 0, 0), at(plan.Peer, 2, 0)}, Dsts: s.step(0, 0).Dsts, Count: 1})
			s.insert(2, 1, *s.step(2, 0))
		}, "contribution, rank 0, step 1, chunk 0: reduces rank 2 twice"},
		{"one contribution doubled for another", oneShot(tuning.Reduce), func(s *planSet) {
			s.step(2, 0).Dsts = append(s.step(2, 0).Dsts, at(plan.Peer, 1, 0))
			s.step(1, 0).Srcs[0] = at(plan.Peer, 2, 0)
		}, "contribution, rank 0, step 0, chunk 0: rank 0 ends with rank 2 reduced twice"},
		{"wrong block sent", oneShot(tuning.Scatter), func(s *planSet) { s.step(0, 0).Srcs[0].Chunk = 2 }, "contribution, rank 1, step 0, chunk 1: rank 1 ends with chunk 2 of rank 0"},
		{"wrong rank's block kept", oneShot(tuning.Gather), func(s *planSet) { s.step(0, 1).Srcs[0].Rank, s.step(0, 2).Srcs[0].Rank = 1, 2 }, "contribution, rank 0, step 2, chunk 1: rank 0 ends with chunk 2 of rank 2"},

		{"one rank reduces in another order", oneShot(tuning.AllReduce), func(s *planSet) { slices.Reverse(s.step(2, 1).Srcs) }, "order, rank 2, step 1, chunk 0: rank 2 ends with (2 1 0), but rank 0 with (0 1 2)"},
		{"all reduce out of rank order", oneShot(tuning.Reduce), func(s *planSet) { slices.Reverse(s.step(0, 0).Srcs) }, "order, rank 0, step 0, chunk 0: rank 0 ends with (2 1 0), not one reduction"},
		{"reduced at each hop", by(tuning.Reduce, tuning.Ring, 200), func(s *planSet) { s.ReducesOnce = true }, "order, rank 0, step 0, chunk 0: rank 0 ends with (((("},
		{"owner keeps what it has not rounded", compressed(), func(s *planSet) {
			last := s.step(1, 2)
			out, next := last.Dsts[0], last.Dsts[1]
			last.Dsts = last.Dsts[:1]
			s.insert(1, 3, move(out, next))
			s.step(1, 3).Stage = s.step(1, 2).Stage
		}, "order, rank 1, step 2, chunk 1: rank 1 ends with (round((round(2) 0)) 1), but rank 0 with round("},
		{"relay rounds again", compressed(), func(s *planSet) {
			relay := s.step(1, 3)
			out, next := relay.Dsts[0], relay.Dsts[1]
			relay.Dsts = relay.Dsts[:1]
			s.insert(1, 4, move(out, next))
			s.step(1, 4).Stage = s.step(1, 3).Stage
		}, "order, rank 2, step 4, chunk 0: rank 2 ends with round(round("},

		{"wrong weight", ring(), func(s *planSet) { s.step(1, 2).Srcs[0].Weight = 1 }, "weight, rank 1, step 2, chunk 1: source 0 has Weight 1, but holds 2"},

		{"FusedCopy without AllPingPong", ring(), func(s *planSet) { s.step(1, 4).FusedCopy = &s.step(1, 0).Srcs[0] }, "mark, rank 1: has a FusedCopy, which needs"},
		{"FusedCopy on a reduction", twoShot(), func(s *planSet) { s.step(0, 2).FusedCopy = &s.step(0, 0).Srcs[0] }, "mark, rank 0, step 2, chunk 1: has a FusedCopy, but does not just copy"},
		{"FusedCopy of another peer's chunk", twoShot(), func(s *planSet) { s.step(0, 3).FusedCopy = s.step(0, 4).FusedCopy }, "mark, rank 0, step 3, chunk 1: has a FusedCopy that is not what step 1 first sends to rank 2"},
		{"FusedCopy before the last message", by(tuning.AllGather, tuning.OneShot, 2), func(s *planSet) {
			s.each(func(rank int, p *plan.Plan) { s.insert(rank, len(p.Steps), p.Steps...) })
		}, "mark, rank 0, step 1, chunk 0: has a FusedCopy, but step 3 has a later message"},

		{"barrier a round short", dissemination(5), func(s *planSet) { s.each(func(_ int, p *plan.Plan) { p.Steps = p.Steps[:4] }) }, "early, rank 0: can end before rank 1 has begun"},
		{"barrier signals too soon", dissemination(4), func(s *planSet) { s.exchange(1, 1, 2) }, "early, rank 3: can end before rank 0 has begun"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := test.set
			if err := Check(s.Call, s.plans); err != nil {
				t.Fatalf("before the fault: %v", err)
			}
			test.plant(s)
			err := Check(s.Call, s.plans)
			if err == nil || !strings.HasPrefix(err.Error(), test.want) || len(err.Error()) > 300 {
				t.Errorf("got %v, want %s...", err, test.want)
			}
		})
	}
}

func TestNearFaultsAreAccepted(t *testing.T) {
	for _, test := range []struct {
		name   string
		set    *planSet
		change func(s *planSet)
	}{
		{"as many sends as the depth", dissemination(2), func(s *planSet) { s.signalAhead(plan.MinDepth) }},
		{"input overwritten, out of place", by(tuning.AllToAll, tuning.Pairwise, 2), func(s *planSet) {
			s.exchange(1, 1, 2)
			s.step(1, 1).FusedCopy = nil // The step no longer has the last message.
			s.OutOfPlace = true
		}},
		{"input read after its copy", by(tuning.Gather, tuning.OneShot, 2), func(s *planSet) { s.insert(0, 0, *s.step(0, 0)) }},
		{"ends name different equal blocks", by(tuning.Gather, tuning.OneShot, 2), func(s *planSet) { s.step(1, 0).Dsts[0].Chunk = 0 }},
	} {
		s := test.set
		test.change(s)
		if err := Check(s.Call, s.plans); err != nil {
			t.Errorf("%s: %v", test.name, err)
		}
	}
}

// No plan has a needless step or operand, so the loss of any one must be caught.
func TestEveryLossIsCaught(t *testing.T) {
	const n = 5
	for _, c := range tuning.Collectives() {
		for _, a := range c.Algorithms() {
			s := by(c, a, n)
			for rank, p := range s.plans {
				for i, step := range p.Steps {
					losses := []plan.Step{{}}
					for k := range step.Srcs {
						losses = append(losses, plan.Step{Srcs: slices.Delete(slices.Clone(step.Srcs), k, k+1), Dsts: step.Dsts, Count: step.Count, RunLength: step.RunLength})
					}
					for k := range step.Dsts {
						losses = append(losses, plan.Step{Srcs: step.Srcs, Dsts: slices.Delete(slices.Clone(step.Dsts), k, k+1), Count: step.Count, RunLength: step.RunLength})
					}
					for _, p.Steps[i] = range losses {
						if Check(s.Call, s.plans) == nil {
							t.Errorf("%v by %v: rank %d, step %d passes as %+v", c, a, rank, i, p.Steps[i])
						}
					}
					p.Steps[i] = step
				}
			}
		}
	}
}
