package membership

import (
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// exclusion is the reason why a rank cannot go on in its job. It words that for one
// of the rank's groups, and needs the session's lock.
type exclusion func(g *Group) *fault.Error

func evicted(g *Group) *fault.Error {
	return fault.New(errcode.RankFailed, "rank %d %v", g.rank, errEvicted).Blaming(g.rank)
}

// isolatedFromSeveral says that no other machine answers. There are several, so the fault is most likely this one's.
func isolatedFromSeveral(g *Group) *fault.Error {
	return fault.New(errcode.NoQuorum, "rank %d hears from no other host, so its own, %s, is cut off; the job may be going on without it",
		g.rank, g.session.settings.Load().Hosts[g.session.rank]).Blaming(g.membersOnThisMachine()...)
}

// noQuorum names the ranks that this one has lost. isolated says that those include all on the only other machine.
func noQuorum(isolated bool) exclusion {
	return func(g *Group) *fault.Error {
		var lost []int
		for rank, peer := range g.worldRanks {
			if g.session.causes[peer] != nil || isolated && g.isElsewhere(rank) {
				lost = append(lost, rank)
			}
		}
		err := fault.New(errcode.NoQuorum, "rank %d is cut off from half the job or more, which may be going on without it", g.rank)
		if len(lost) == 0 {
			return err.Blaming(g.rank) // All the ranks that it has lost are in other communicators.
		}
		err.Message += "; it has lost " + fault.FormatRanks(lost)
		return err.Blaming(lost...)
	}
}
