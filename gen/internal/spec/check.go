package spec

import (
	"errors"
	"fmt"
	"strings"
)

// violations collects broken rules, so that one run reports them all.
type violations []error

func (v *violations) add(e Entry, format string, args ...any) {
	*v = append(*v, fmt.Errorf("%s: %s: %s", e.Pos, e.Name, fmt.Sprintf(format, args...)))
}

func (s *Spec) check() error {
	var v violations
	for _, members := range [][]Member{
		Members(s.DTypes), Members(s.Ops), Members(s.Errors), Members(s.Links), Members(s.Thresholds),
		s.Tiers, s.Protocols, s.Algorithms, s.Collectives, s.Timeouts,
	} {
		v.checkUnique(members)
	}
	for _, d := range s.DTypes {
		if d.IsFloat() != (d.Format != nil) {
			v.add(d.Entry, "floats, and only floats, have a format")
		}
	}
	for _, l := range s.Links {
		v.checkRanges(l)
	}
	return errors.Join(v...)
}

func (v *violations) checkUnique(members []Member) {
	owners := map[string]Entry{}
	for _, m := range members {
		claims := []string{fmt.Sprint("number ", m.Number), "Go name " + m.GoName}
		for _, spelling := range append([]string{m.Name}, m.Aliases...) {
			claims = append(claims, "spelling "+strings.ToLower(spelling))
		}
		for _, claim := range claims {
			if owner, taken := owners[claim]; taken {
				v.add(m.Entry, "%s is taken by %s (%s)", claim, owner.Name, owner.Pos)
			}
			owners[claim] = m.Entry
		}
	}
}

func (v *violations) checkRanges(l Link) {
	var covered int64
	for i, r := range l.Ranges {
		switch last := i == len(l.Ranges)-1; {
		case r.From > covered:
			v.add(l.Entry, "gap: no protocol for sizes from %d to %d", covered, r.From-1)
		case r.From < covered:
			v.add(l.Entry, "overlap: %s starts at %d, but the range before it ends at %d", r.Protocol, r.From, covered)
		case last && r.Below != 0:
			v.add(l.Entry, "gap: no protocol for sizes from %d up", r.Below)
		case !last && r.Below == 0:
			v.add(l.Entry, "overlap: %s has no end, but is not the last range", r.Protocol)
			return
		}
		covered = r.Below
	}
}
