package tune

import (
	"fmt"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
)

// WhyAlgorithm gives the reason for Algorithm's choice.
func (t *Tuner) WhyAlgorithm(c tuning.Collective, bytes int64, typ dtype.Type, op dtype.Op) string {
	algorithms := &t.collectives[c].algorithms
	choice := algorithms.of(c, typ, op)
	sizes := describeRange(choice.table(), bytes)
	switch {
	case bytes < choice.measuredBelow:
		return fmt.Sprintf("%s names it %s", param.AlgoTable, sizes)
	case len(choice.candidates) == 1:
		return fmt.Sprintf("it is the only one that %s", algorithms.restriction)
	}
	return fmt.Sprintf("it has the lowest estimated cost %s among %v, those that %s", sizes, choice.candidates, algorithms.restriction)
}

// describeRange names the range of a table that contains a size.
func describeRange(table sizeTable[tuning.Algorithm], bytes int64) string {
	i := table.index(bytes)
	switch {
	case i+1 < len(table):
		return fmt.Sprintf("from %d to %d B", table[i].from, table[i+1].from-1)
	case i > 0:
		return fmt.Sprintf("from %d B up", table[i].from)
	}
	return "at every size"
}

// describeRestriction says what has narrowed a collective's algorithms down.
func describeRestriction(c tuning.Collective, s *Settings) string {
	switch {
	case s.restricts(c):
		return fmt.Sprint(param.Algo, " leaves")
	case s.Deterministic && c.Reduces():
		return fmt.Sprint(param.Deterministic, " leaves")
	}
	return "this layout and type allow"
}

// WhyProtocol gives the reason for Protocol's choice.
func (t *Tuner) WhyProtocol(c tuning.Collective, bytes int64) string {
	if bytes < t.collectives[c].protocols.measuredBelow {
		return fmt.Sprint(param.ProtoTable, " names it for this size")
	}
	preferred, _ := t.link.Protocol(bytes)
	if preferred != t.Protocol(c, bytes) {
		return fmt.Sprintf("%s or a rank's CPU rules out %v", param.Proto, preferred)
	}
	return fmt.Sprintf("it is the one for this size on %v", t.link)
}
