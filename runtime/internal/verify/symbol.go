package verify

import (
	"slices"
	"strconv"
	"strings"
)

// symbol is what a chunk holds. A contribution, which is one chunk of one rank's
// input, is negative. A positive symbol is the number of a node.
type symbol int32

const (
	unwritten symbol = 0
	// identity is the first node, which is the reduction of no operands.
	identity symbol = 1
)

// node is a reduction of its operands in order. With only one operand it is a rounding.
type node struct {
	end    int32 // where its operands end in symbols.operands; they start at the previous node's end
	weight int32 // the contributions in it
}

// symbols holds the nodes of a run. A copy of a chunk shares its node, so two
// ranks' results need a deep comparison only if each rank computed its own.
type symbols struct {
	chunks   int
	nodes    []node
	operands []symbol
}

func newSymbols(chunks int) symbols { return symbols{chunks: chunks, nodes: make([]node, identity+1)} }

func (t *symbols) contribution(rank, chunk int) symbol { return ^symbol(rank*t.chunks + chunk) }

// origin is the inverse of contribution.
func (t *symbols) origin(s symbol) (rank, chunk int) { return int(^s) / t.chunks, int(^s) % t.chunks }

func (t *symbols) reduction(operands []symbol) symbol {
	var weight int32
	for _, o := range operands {
		weight += t.weight(o)
	}
	t.operands = append(t.operands, operands...)
	t.nodes = append(t.nodes, node{int32(len(t.operands)), weight})
	return symbol(len(t.nodes) - 1)
}

func (t *symbols) round(s symbol) symbol { return t.reduction([]symbol{s}) }

func (t *symbols) weight(s symbol) int32 {
	if s < 0 {
		return 1
	}
	return t.nodes[s].weight
}

func (t *symbols) operandsOf(s symbol) []symbol {
	if s < 0 {
		return nil
	}
	return t.operands[t.nodes[s-1].end:t.nodes[s].end]
}

// appendContributions appends the contributions in s, from left to right.
func (t *symbols) appendContributions(list []symbol, s symbol) []symbol {
	if s < 0 {
		return append(list, s)
	}
	for _, o := range t.operandsOf(s) {
		list = t.appendContributions(list, o)
	}
	return list
}

// same reports whether two symbols are one expression, and so have the same bits.
func (t *symbols) same(a, b symbol) bool {
	if a == b || a < 0 || b < 0 {
		return a == b
	}
	return slices.EqualFunc(t.operandsOf(a), t.operandsOf(b), t.same)
}

// format returns an expression with ranks for contributions: "(round((0 1)) 2)".
func (t *symbols) format(s symbol) string {
	if s == identity {
		return "identity"
	}
	var operands []string
	for _, o := range t.operandsOf(s) {
		operands = append(operands, t.format(o))
	}
	switch len(operands) {
	case 0:
		rank, _ := t.origin(s)
		return strconv.Itoa(rank)
	case 1:
		return "round(" + operands[0] + ")"
	}
	return "(" + strings.Join(operands, " ") + ")"
}
