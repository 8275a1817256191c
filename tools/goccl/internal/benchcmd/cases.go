package benchcmd

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/generated/dtype"
)

// none is the type or reduction of a collective that has none, and noRoot its
// root, as nccl-tests prints them.
const (
	none   = "none"
	noRoot = -1
)

// testCase is what one run over the sizes reduces or moves.
type testCase struct {
	element *element
	op      operation
}

// operation is a value of --op.
type operation struct {
	dtype.Op
	scaled bool // each rank multiplies its input by a factor of its own first
}

var mulSum = operation{dtype.Sum, true}

func (op operation) String() string {
	if op.scaled {
		return "mulsum"
	}
	return op.Op.String()
}

// operations returns the reductions that c has.
func operations(c collective) []operation {
	var ops []operation
	for _, op := range dtype.Ops() {
		if op != dtype.Avg || !c.kind.IsScan() {
			ops = append(ops, operation{Op: op})
		}
	}
	if !c.vVariant && !c.kind.IsScan() {
		ops = append(ops, mulSum)
	}
	return ops
}

// findCases pairs the types with the reductions that are defined on them.
func findCases(c collective, typeNames, opNames []string) ([]testCase, error) {
	types, err := choose("datatype", typeNames, elements, func(name string) (*element, bool) {
		t, ok := dtype.ParseType(name)
		i := slices.IndexFunc(elements, func(e *element) bool { return e.Type == t })
		return elements[max(i, 0)], ok && i >= 0
	})
	if err != nil {
		return nil, err
	}
	ops, err := choose("op", opNames, operations(c), func(name string) (operation, bool) {
		if strings.EqualFold(name, mulSum.String()) {
			return mulSum, slices.Contains(operations(c), mulSum)
		}
		op, ok := dtype.ParseOp(name)
		return operation{Op: op}, ok && slices.Contains(operations(c), operation{Op: op})
	})
	if err != nil {
		return nil, err
	}
	if !c.movesData() {
		types = types[:1]
	}
	var cases []testCase
	for _, t := range types {
		if !c.kind.Reduces() {
			cases = append(cases, testCase{element: t})
			continue
		}
		for _, op := range ops {
			if op.Accepts(t.Type) {
				cases = append(cases, testCase{t, op})
			}
		}
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("--op %v is not defined on --datatype %v", ops[0], types[0])
	}
	return cases, nil
}

// choose returns the values that names stand for.
func choose[T fmt.Stringer](flag string, names []string, all []T, parse func(string) (T, bool)) ([]T, error) {
	if len(names) == 0 {
		names = []string{""}
	}
	var chosen []T
	for _, name := range names {
		if strings.EqualFold(name, "all") {
			chosen = append(chosen, all...)
			continue
		}
		value, ok := parse(name)
		if !ok {
			return nil, fmt.Errorf("--%s has %q, but takes all, or some of %v", flag, name, all)
		}
		chosen = append(chosen, value)
	}
	return chosen, nil
}

// rootFlag is a rank, or allRanks for each in turn.
type rootFlag int

func (r *rootFlag) Set(text string) error {
	rank, err := strconv.Atoi(text)
	switch {
	case strings.EqualFold(text, "all"):
		rank = allRanks
	case err != nil || rank < allRanks:
		return errors.New("want a rank, or all")
	}
	*r = rootFlag(rank)
	return nil
}

func (r rootFlag) String() string {
	if r == allRanks {
		return "all"
	}
	return strconv.Itoa(int(r))
}

func (rootFlag) Type() string { return "rank" }

// roots returns those that c is to be run with.
func (r rootFlag) roots(c collective, ranks int) ([]int, error) {
	switch {
	case !c.kind.HasRoot():
		return []int{noRoot}, nil
	case int(r) >= ranks:
		return nil, fmt.Errorf("--root is %d, but the last rank is %d", r, ranks-1)
	case r != allRanks:
		return []int{int(r)}, nil
	}
	roots := make([]int, ranks)
	for rank := range roots {
		roots[rank] = rank
	}
	return roots, nil
}
