package spec

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// word matches a name that users can write in a list, a selection or a flag.
var word = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)

// violations collects broken rules, so that one run reports them all.
type violations []error

func (v *violations) add(e Entry, format string, args ...any) {
	*v = append(*v, fmt.Errorf("%s: %s: %s", e.Pos, e.Name, fmt.Sprintf(format, args...)))
}

func (s *Spec) check() error {
	var v violations
	for _, members := range [][]Member{
		Members(s.DTypes), Members(s.Ops), Members(s.Errors), Members(s.Links),
		s.Tiers, s.Protocols, s.Algorithms, Members(s.Collectives), s.Timeouts,
		s.Retries, Members(s.Devices), Members(s.Backends()), Members(s.ParamTypes), Members(s.Parsers), s.ParamFlags, Members(s.Functions),
	} {
		v.checkUnique(members)
	}
	for _, d := range s.DTypes {
		if d.IsFloat() != (d.Format != nil) {
			v.add(d.Entry, "floats, and only floats, have a format")
		}
		if part := Find(s.DTypes, d.Part); d.IsComplex() != (part.IsFloat() && 2*part.Size == d.Size) {
			v.add(d.Entry, "complex types, and only those, have a part, which is a float of half their size")
		}
	}
	for _, l := range s.Links {
		v.checkRanges(l)
	}
	for _, d := range s.Devices {
		v.checkDevice(d)
	}
	v.checkThresholds(s.Thresholds)
	v.checkVendors(s)
	v.checkParams(s)
	return errors.Join(v...)
}

func (v *violations) checkUnique(members []Member) {
	owners := map[string]Entry{}
	for _, m := range members {
		v.claim(owners, m.Entry, fmt.Sprint("number ", m.Number))
		v.claim(owners, m.Entry, "Go name "+m.GoName)
		for _, spelling := range append([]string{m.Name}, m.Aliases...) {
			v.checkWord(m.Entry, spelling)
			v.claim(owners, m.Entry, "spelling "+strings.ToLower(spelling))
		}
	}
}

func (v *violations) checkWord(e Entry, name string) {
	if !word.MatchString(name) {
		v.add(e, "%q must be letters and digits, with only _ . or - among them", name)
	}
}

// claim makes e the owner of what, which must have had none.
func (v *violations) claim(owners map[string]Entry, e Entry, what string) {
	if owner, taken := owners[what]; taken {
		v.add(e, "%s is taken by %s (%s)", what, owner.Name, owner.Pos)
	}
	owners[what] = e
}

func (v *violations) checkThresholds(thresholds []Threshold) {
	owners := map[string]Entry{}
	for _, t := range thresholds {
		v.checkWord(t.Entry, t.Name)
		v.claim(owners, t.Entry, "Go name "+t.GoName)
	}
}

func (v *violations) checkDevice(d Device) {
	if (len(d.Nodes) == 0) != (len(d.Backend.Libraries) == 0) {
		v.add(d.Entry, "an accelerator needs both nodes to detect it by and libraries")
	}
	for _, pattern := range d.Nodes {
		if _, err := path.Match(pattern, ""); err != nil {
			v.add(d.Entry, "node %q: %v", pattern, err)
		}
	}
}

func (v *violations) checkParams(s *Spec) {
	owners := map[string]Entry{}
	for _, p := range s.Params {
		typ := Find(s.ParamTypes, p.Type)
		v.claim(owners, p.Entry, "Go name "+p.GoName)
		for _, alias := range p.Aliases {
			v.claim(owners, p.Entry, "alias "+alias.Name)
			if alias.Unit != "" && !slices.Contains(typ.Units, alias.Unit) {
				v.add(p.Entry, "alias %s: %q is not a unit of type %s", alias.Name, alias.Unit, p.Type)
			}
		}
		for _, choice := range p.Choices {
			v.checkWord(p.Entry, choice)
			v.claim(owners, p.Entry, "choice "+strings.ToLower(choice)+" of "+p.Name)
			if _, hidden := p.Synonyms[strings.ToLower(choice)]; hidden {
				v.add(p.Entry, "a synonym hides the choice %s", choice)
			}
		}
		if p.Type == "timeouts" && !slices.EqualFunc(p.Choices, s.Timeouts, func(choice string, part Member) bool { return choice == part.Name }) {
			v.add(p.Entry, "the choices of type timeouts are the rows of table timeouts, in order")
		}
		if only := Find(s.Parsers, p.Parser).Type; only != "" && only != p.Type {
			v.add(p.Entry, "parser %s is for type %s, not %s", p.Parser, only, p.Type)
		}
		if !typ.Bounded && p.Min+p.Max != "" {
			v.add(p.Entry, "type %s takes no min or max", p.Type)
		}
		if typ.Choices == "required" && len(p.Choices) == 0 || typ.Choices == "none" && len(p.Choices) > 0 {
			v.add(p.Entry, "the choices of type %s are %s", p.Type, typ.Choices)
		}
		if p.Example == p.Default {
			v.add(p.Entry, "the example must differ from the default")
		}
		if p.MustAgree && p.MayDiffer {
			v.add(p.Entry, "mustAgree and mayDiffer exclude each other")
		}
		if p.Secret && (p.MustAgree || p.Default != "") {
			v.add(p.Entry, "a secret has no default and cannot be must-agree, since both are shown")
		}
		if r := Find(s.Params, p.Replacement); p.Replacement != "" && (r.Type != p.Type || r.Replacement != "" || r.Secret != p.Secret) {
			v.add(p.Entry, "replacement %s must be a parameter of the same type and secrecy that is not deprecated", p.Replacement)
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
