package topocmd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// treeNode is one line of the tree.
type treeNode struct {
	name     string
	facts    []string
	children []*treeNode
}

// edge is a connection that is not part of the tree, such as an NVLink.
type edge struct {
	from, to *treeNode
	label    string
}

// newNode leaves out the facts that are "".
func newNode(name string, facts ...string) *treeNode {
	return &treeNode{name: name, facts: slices.DeleteFunc(facts, func(fact string) bool { return fact == "" })}
}

func (p *treeNode) add(child *treeNode) *treeNode {
	p.children = append(p.children, child)
	return child
}

// unlessZero formats a value, unless it is zero.
func unlessZero[T comparable](format string, value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func (p *treeNode) text() string {
	var b strings.Builder
	p.write(&b, "", "")
	return b.String()
}

func (p *treeNode) write(b *strings.Builder, first, later string) {
	fmt.Fprintf(b, "%s%s%s\n", first, words.Printable(p.name), unlessZero(": %s", words.Printable(strings.Join(p.facts, ", "))))
	for i, child := range p.children {
		if i < len(p.children)-1 {
			child.write(b, later+"├─ ", later+"│  ")
		} else {
			child.write(b, later+"└─ ", later+"   ")
		}
	}
}

func (p *treeNode) dot(edges []edge) string {
	var b strings.Builder
	b.WriteString("graph topology {\n\trankdir=LR\n\tnode [shape=box]\n")
	ids := map[*treeNode]int{}
	var declare func(*treeNode)
	declare = func(p *treeNode) {
		id := len(ids)
		ids[p] = id
		fmt.Fprintf(&b, "\tn%d [label=%q]\n", id, strings.Join(append([]string{p.name}, p.facts...), "\n"))
		for _, child := range p.children {
			declare(child)
			fmt.Fprintf(&b, "\tn%d -- n%d\n", id, ids[child])
		}
	}
	declare(p)
	for _, e := range edges {
		if _, declared := ids[e.to]; !declared {
			declare(e.to)
		}
		fmt.Fprintf(&b, "\tn%d -- n%d [label=%q, style=dashed, constraint=false]\n", ids[e.from], ids[e.to], e.label)
	}
	return b.String() + "}\n"
}
