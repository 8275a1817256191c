package comm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
)

// NoColor keeps a rank out of all the new communicators.
const NoColor = -1

// Split returns the communicator of the ranks with this color, or nil for NoColor.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	if err := c.acquire(); err != nil {
		return nil, err
	}
	defer c.release()
	if err := c.takeTurn(ctx, tuning.Split); err != nil {
		return nil, err
	}
	if color < NoColor {
		return nil, c.owner.Refuse(call.Invalid("the color is %d, and must be NoColor or at least 0", color), "%v #%d", tuning.Split, c.collectives.runner.seq+1)
	}
	return c.split(ctx, color, key, 0)
}

// split follows takeTurn. All ranks must pass the same detail.
// If a rank lacks memory, all get an error and the communicator goes on.
func (c *Comm) split(ctx context.Context, color, key int, detail uint64) (*Comm, error) {
	for {
		s := splitter{parent: c, detail: detail}
		child, err := s.attempt(ctx, color, key)
		if !errors.Is(err, errSplitAgain) {
			return child, err
		}
	}
}

var errSplitAgain = errors.New("a rank was lost during the split")

// splitter is one attempt at a split. The ranks all-gather their colors and keys, and each opens its new group and reserves its
// buffers. They then all-gather their addresses, and attach.
//
// With recovery on, the same steps make the first view. A third all-gather then confirms that
// all have attached, and the split begins again if a rank has been lost since the first.
type splitter struct {
	parent *Comm
	detail uint64

	name     uint64 // of the new group, among those that stem from the parent
	live     int    // how many ranks have given a color
	ranks    []int  // the members of the new group in their order, as ranks of the parent
	group    *membership.Group
	view     *membership.Group // nil unless recovery is on and the group has several ranks
	topology topology
	shortage error // that of any rank which has no buffers
}

func (s *splitter) attempt(ctx context.Context, color, key int) (*Comm, error) {
	c := s.parent
	err := s.open(ctx, color, key)
	if err == nil {
		err = s.connect(ctx)
	}
	switch {
	case err != nil:
		s.abandon()
		return nil, err
	case s.group == nil:
		return nil, s.shortage
	case s.shortage != nil:
		s.discard()
		return nil, s.shortage
	}
	return newComm(ctx, c.sharedSettings, s.topology, s.group, s.view)
}

// opened returns the new group and its view, as far as there are any.
func (s *splitter) opened() []*membership.Group {
	switch {
	case s.group == nil:
		return nil
	case s.view == nil:
		return []*membership.Group{s.group}
	}
	return []*membership.Group{s.group, s.view}
}

// discard ends what has been opened, which no member will attach.
func (s *splitter) discard() {
	for _, g := range slices.Backward(s.opened()) {
		g.Discard()
	}
	s.group, s.view = nil, nil
}

// allGather returns every rank's words, one rank after the other. A dead rank's are zero.
func (s *splitter) allGather(ctx context.Context, own ...uint64) ([]uint64, error) {
	c := s.parent
	all := make([]uint64, c.size*len(own))
	copy(all[c.rank*len(own):], own)
	words := call.Buffer{Data: unsafe.Pointer(&all[0]), Count: len(all)}
	return all, c.runCollective(ctx, &call.Args{Collective: tuning.AllReduce, Type: dtype.U64, Op: dtype.BitOr, Dst: words, Src: words, Detail: s.detail, Split: true})
}

// open finds the members of this rank's new group, and opens it. From then on the group gets its members' control messages.
func (s *splitter) open(ctx context.Context, color, key int) error {
	c := s.parent
	all, err := s.allGather(ctx, uint64(color), uint64(key))
	live := *c.live.Load()
	s.name, s.live = c.collectives.runner.history, len(live)
	if err != nil || color == NoColor {
		return err
	}
	s.ranks = make([]int, 0, len(live))
	for _, rank := range live {
		if all[2*rank] == all[2*c.rank] {
			s.ranks = append(s.ranks, rank)
		}
	}
	slices.SortStableFunc(s.ranks, func(a, b int) int { return cmp.Compare(int64(all[2*a+1]), int64(all[2*b+1])) })
	s.group = c.group.Open(s.name, s.ranks)
	if c.recovery != nil && len(s.ranks) > 1 {
		s.view = s.group.OpenFirstView()
	}
	// The group has missed any message that a member has sent it already. Such a member has failed the parent first.
	// No buffers are reserved then, since the member would never give them back.
	if failure := c.group.AsyncError(); failure != nil {
		s.discard()
		return c.group.Fail(failure).ForCall(s.callName())
	}
	return nil
}

// connect reserves and attaches the new group, unless it finds a shortage.
func (s *splitter) connect(ctx context.Context) error {
	c := s.parent
	// Each rank gives the code of why it has no buffers, or 0, and then its address in the group and in the view.
	size, addresses := c.transports.AddressSize(), 1
	if c.recovery != nil {
		addresses = 2
	}
	own := make([]uint64, 1+addresses*size/8)
	shortage := s.reserve(bytesOfWords(own[1:]))
	if shortage != nil {
		own[0] = uint64(fault.From(shortage).Code)
	}
	all, err := s.allGather(ctx, own...)
	if err != nil {
		return err
	}
	if s.hasLostRank() {
		return errSplitAgain
	}
	byRank := slices.AppendSeq(make([][]uint64, 0, c.size), slices.Chunk(all, len(own)))
	s.shortage = s.findShortage(byRank, shortage)
	if s.shortage != nil {
		return nil
	}
	var unattached uint64
	for i, g := range s.opened() {
		if err == nil {
			err = g.Endpoints.Attach(ctx, func(rank int) []byte { return bytesOfWords(byRank[s.ranks[rank]][1:])[i*size:][:size] })
		}
	}
	if err != nil {
		if failure := fault.From(err); failure.Code != errcode.RankFailed || c.recovery == nil {
			return c.group.Fail(s.inParent(failure))
		}
		unattached = 1
	}
	if c.recovery == nil {
		return nil
	}
	all, err = s.allGather(ctx, unattached)
	if err == nil && (s.hasLostRank() || slices.Contains(all, 1)) {
		return errSplitAgain
	}
	return err
}

func (s *splitter) hasLostRank() bool { return len(*s.parent.live.Load()) < s.live }

func bytesOfWords(words []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), 8*len(words))
}

// reserve reserves what has been opened, and writes its addresses one after the other.
func (s *splitter) reserve(addresses []byte) (err error) {
	if s.group == nil {
		return nil
	}
	s.topology, err = s.parent.topologyOf(s.ranks)
	if err != nil {
		return err
	}
	for _, g := range s.opened() {
		address, err := g.Endpoints.Reserve(s.topology.maxLocal)
		if err != nil {
			return err
		}
		addresses = addresses[copy(addresses, address):]
	}
	return nil
}

// findShortage returns an error if any rank has no buffers. own is this rank's reason.
func (s *splitter) findShortage(byRank [][]uint64, own error) error {
	var short []int
	for rank, words := range byRank {
		if words[0] != 0 {
			short = append(short, rank)
		}
	}
	if len(short) == 0 {
		return nil
	}
	err := fault.New(errcode.Code(byRank[short[0]][0]), "check %s and %s there", param.BuffSize, param.BuffSizeMax)
	if own != nil {
		err = fault.From(own)
	}
	return err.In("%s got no buffers", fault.FormatRanks(short)).InCall(s.callName()).Blaming(short...)
}

// inParent turns an error of the new group into one that blames ranks of the parent.
func (s *splitter) inParent(failure *fault.Error) *fault.Error {
	var blamed []int
	for _, rank := range failure.Ranks {
		blamed = append(blamed, s.ranks[rank])
	}
	return failure.In("in the new communicator").InCall(s.callName()).Blaming(blamed...)
}

func (s *splitter) callName() string {
	return fmt.Sprintf("%v #%d", tuning.Split, s.parent.collectives.runner.seq)
}

// abandon gives the new group up. If the parent has failed, the group fails too, since other members
// may have finished and be waiting in it. It then blames the members that are at fault in the parent.
// If none is a member, this rank is the one that the group has lost.
func (s *splitter) abandon() {
	c := s.parent
	if s.group == nil {
		c.group.Decline(s.name)
		return
	}
	if s.view != nil {
		s.view.Close()
	}
	defer s.group.Close()
	cause := c.group.AsyncError()
	if cause == nil {
		return
	}
	rank := slices.Index(s.ranks, c.rank)
	var blamed []int
	for member, inParent := range s.ranks {
		if slices.Contains(cause.Ranks, inParent) {
			blamed = append(blamed, member)
		}
	}
	if blamed == nil {
		blamed = []int{rank}
	}
	_ = s.group.Fail(fault.New(errcode.RankFailed, "rank %d did not finish the split; in the parent, %w", rank, cause).Blaming(blamed...))
}
