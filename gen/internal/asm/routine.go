package asm

import (
	"slices"
	"strings"

	"github.com/goccl/goccl/gen/internal/spec"
)

// A job is the kind of work that a routine does. It starts the name of the
// function that finds such routines.
type job string

const (
	reduce job = "reduce"
	copier job = "copy"
	widen  job = "widen"
	narrow job = "narrow"
	weigh  job = "weigh"
)

// A routine is one assembly function in each tier.
type routine struct {
	name    string // without the tier
	job     job
	op      spec.Op // for reduce
	in, out spec.DType
	// serves lists the types that are looked up to find this routine.
	serves []spec.DType
}

func listRoutines(s *spec.Spec) []*routine {
	octet := spec.DType{Size: 1, Kind: "unsigned"}
	routines := []*routine{{name: "copy", job: copier, in: octet, out: octet}}
	for _, op := range s.Ops {
		for _, d := range s.DTypes {
			// The sum and the mean of complex numbers use the routines of their parts.
			if !op.Accepts(d) || d.IsComplex() && op.Name != "prod" {
				continue
			}
			i := slices.IndexFunc(routines, func(r *routine) bool {
				return r.op.Name == op.Name && ignoresSign(op) && r.in.Size == d.Size && r.in.IsInteger() && d.IsInteger()
			})
			if i < 0 {
				i = len(routines)
				name, element := strings.ToLower(op.GoName[:1])+op.GoName[1:]+d.GoName, d
				if d.IsComplex() {
					element = spec.Find(s.DTypes, d.Part)
				}
				routines = append(routines, &routine{name: name, job: reduce, op: op, in: element, out: element})
			}
			routines[i].serves = append(routines[i].serves, d)
		}
	}
	wide := spec.DType{Size: 4, Kind: "float"}
	for _, d := range s.DTypes {
		if d.IsNarrowFloat() {
			routines = append(routines,
				&routine{name: "widen" + d.GoName, job: widen, in: d, out: wide, serves: []spec.DType{d}},
				&routine{name: "narrow" + d.GoName, job: narrow, in: wide, out: d, serves: []spec.DType{d}},
				&routine{name: "weigh" + d.GoName, job: weigh, in: d, out: d, serves: []spec.DType{d}})
		}
	}
	return routines
}

// ignoresSign reports whether signed and unsigned integers give the same bits.
func ignoresSign(op spec.Op) bool {
	return op.Name == "sum" || op.Name == "prod" || strings.HasPrefix(op.Name, "bit")
}

// combines reports whether the routine reads all sources, and not only the first.
func (r *routine) combines() bool { return r.job == reduce || r.job == weigh }

// isComplex reports whether the elements are the parts of complex numbers.
func (r *routine) isComplex() bool { return len(r.serves) > 0 && r.serves[0].IsComplex() }

// comparesKeys reports whether the routine compares floats as integers, which spares it their conversion.
func (r *routine) comparesKeys() bool {
	return r.in.IsNarrowFloat() && (r.op.Name == "min" || r.op.Name == "max")
}

// family names the file that holds the routine.
func (r *routine) family() string {
	switch {
	case !r.combines():
		return "move"
	case r.in.IsFloat():
		return "float"
	}
	return "integer"
}

// hot reports whether the routine is used enough to be worth longer code.
func (r *routine) hot() bool { return r.job == copier || r.op.Name == "sum" }

// hasPairLoop reports whether the loop's own cost matters for two sources. Scaled calls use the products.
func (r *routine) hasPairLoop() bool {
	if r.op.Name == "prod" {
		return !r.in.IsNarrowFloat() && (!r.isComplex() || r.in.Size == 8)
	}
	return r.hot() && r.in.IsFloat() && r.in.Size > 1
}

// unroll is how many vectors the main loop takes at once. The more work each
// one is, the less the loop's own cost matters.
func (r *routine) unroll() int {
	switch {
	case r.comparesKeys():
		return 4
	case isIntegerMean(r.op, r.in), r.combines() && r.in.IsFloat() && r.in.Size == 1:
		return 1
	case r.job == weigh && *r.in.Format == half:
		return 8
	case r.job == widen, r.job == narrow:
		return 2
	case r.isComplex(), r.in.IsNarrowFloat() && r.op.Name == "avg":
		return 2
	case r.in.IsNarrowFloat() || !r.hot():
		return 4
	}
	return 8
}
