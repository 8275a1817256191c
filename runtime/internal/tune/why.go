package tune

import (
	"fmt"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
)

// WhyAlgorithm gives the reason for Algorithm's choice.
func (t *Tuner) WhyAlgorithm(c tuning.Collective, bytes int64, typ dtype.Type, op dtype.Op) string {
	table := &t.tables[c]
	rungs, which := t.ladder(c, typ, op)
	among, measuredBelow := table.among[which], table.measuredBelow[which]
	sizes := "at every size"
	for i, r := range rungs {
		if last := i+1 == len(rungs); bytes >= r.from && !last {
			sizes = fmt.Sprintf("from %d to %d B", r.from, rungs[i+1].from-1)
		} else if bytes >= r.from && i > 0 {
			sizes = fmt.Sprintf("from %d B up", r.from)
		}
	}
	if bytes < measuredBelow {
		return fmt.Sprintf("%s names it %s", param.AlgoTable, sizes)
	}
	if len(among) == 1 {
		return fmt.Sprintf("it is the only one that %s", table.limit)
	}
	return fmt.Sprintf("it has the lowest estimated cost %s among %v, those that %s", sizes, among, table.limit)
}

// limitOf says what has narrowed a collective's algorithms down.
func limitOf(c tuning.Collective, s *Settings, restricted bool) string {
	switch {
	case restricted:
		return fmt.Sprint(param.Algo, " leaves")
	case s.Deterministic && c.Reduces():
		return fmt.Sprint(param.Deterministic, " leaves")
	}
	return "this layout and type allow"
}

// WhyProtocol gives the reason for Protocol's choice.
func (t *Tuner) WhyProtocol(c tuning.Collective, bytes int64) string {
	if bytes < t.tables[c].protocolsBelow {
		return fmt.Sprint(param.ProtoTable, " names it for this size")
	}
	if usual, _ := tuning.SHM.Protocol(bytes); usual != t.Protocol(c, bytes) {
		return fmt.Sprintf("%s or a rank's CPU rules out %v", param.Proto, usual)
	}
	return "it is the one for this size"
}
