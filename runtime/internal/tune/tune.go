// Package tune picks the algorithm and protocol of a call. Its choice depends
// only on what all ranks have agreed, never on timings.
package tune

import (
	"fmt"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Settings are the same on all ranks of a communicator.
type Settings struct {
	Size          int
	Algorithms    param.Selection
	Protocols     param.Selection
	Usable        []tuning.Protocol // what every rank can run
	Deterministic bool
}

// Choice is how one call is carried out.
type Choice struct {
	Algorithm tuning.Algorithm
	Protocol  tuning.Protocol
	// Stream writes the result past the cache.
	Stream bool
	// Direct has the ranks first find out whether all their buffers are shared.
	Direct bool
}

// Tuner holds the choices of one communicator.
type Tuner struct {
	small, large tuning.Algorithm
	smallLimit   int64
	protocols    []tuning.Protocol // stand-ins, indexed by the spec's choice
}

// New refuses settings that leave nothing to choose from.
func New(s Settings) (*Tuner, error) {
	algorithms := allowed(s.Algorithms, tuning.Algorithms())
	if s.Deterministic {
		algorithms = slices.DeleteFunc(algorithms, func(a tuning.Algorithm) bool { return !foldsInRankOrder(a) })
		if len(algorithms) == 0 {
			return nil, fault.New(errcode.InvalidArgument, "%s needs %v or %v, which fold in rank order, but %s allows neither",
				param.Deterministic, tuning.OneShot, tuning.TwoShot, param.Algo)
		}
	}
	if len(algorithms) == 0 {
		return nil, fault.New(errcode.InvalidArgument, "%s leaves all-reduce none of %v", param.Algo, tuning.Algorithms())
	}
	protocols := allowed(s.Protocols, s.Usable)
	if len(protocols) == 0 {
		return nil, fault.New(errcode.Unsupported, "%s leaves all-reduce none of %v, the protocols that these ranks can run", param.Proto, s.Usable)
	}

	t := &Tuner{
		small:      first(algorithms, tuning.OneShot, tuning.TwoShot),
		large:      first(algorithms, tuning.TwoShot, tuning.Ring),
		smallLimit: tuning.OneShotLimit.Value() / int64(max(s.Size-1, 1)),
	}
	for _, p := range tuning.Protocols() {
		// The next protocol up stands in for a forbidden one, else the next one down.
		i, _ := slices.BinarySearch(protocols, p)
		t.protocols = append(t.protocols, protocols[min(i, len(protocols)-1)])
	}
	return t, nil
}

// AllReduce chooses for a buffer of the given size.
func (t *Tuner) AllReduce(bytes int64) Choice {
	p, _ := tuning.SHM.Protocol(bytes)
	c := Choice{Algorithm: t.small, Protocol: t.protocols[p], Stream: bytes >= tuning.StreamFrom.Value()}
	if bytes > t.smallLimit {
		c.Algorithm = t.large
		c.Direct = bytes >= tuning.DirectFrom.Value() && c.Algorithm == tuning.TwoShot && c.Protocol == tuning.Simple
	}
	return c
}

func foldsInRankOrder(a tuning.Algorithm) bool {
	switch a {
	case tuning.OneShot, tuning.TwoShot:
		return true
	case tuning.Ring:
	}
	return false
}

// allowed returns the members of all that a selection leaves to all-reduce.
func allowed[T fmt.Stringer](s param.Selection, all []T) []T {
	names, restricted := s[tuning.AllReduce]
	return slices.DeleteFunc(slices.Clone(all), func(m T) bool { return restricted && !slices.Contains(names, m.String()) })
}

// first returns the first preferred algorithm that is allowed, else any allowed one.
func first(allowed []tuning.Algorithm, preferred ...tuning.Algorithm) tuning.Algorithm {
	for _, a := range preferred {
		if slices.Contains(allowed, a) {
			return a
		}
	}
	return allowed[0]
}
