//go:build unix

package kernels

import (
	"bytes"
	"os"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

const (
	margin = 2 * lineBytes
	canary = 0xa5
)

var canaries = bytes.Repeat([]byte{canary}, margin)

func reserve(t *testing.T, n int) []byte {
	mem, err := unix.Mmap(-1, 0, n, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(mem) })
	return mem
}

func open(t *testing.T, mem []byte) []byte {
	if err := unix.Mprotect(mem, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	return mem
}

// An arena is memory between two pages that fault when touched.
type arena []byte

// newArenas makes room for count buffers of up to n bytes.
func newArenas(t *testing.T, count, n int) []arena {
	page := os.Getpagesize()
	n = (n + 2*margin + page - 1) / page * page
	mem := reserve(t, count*(n+page)+page)
	arenas := make([]arena, count)
	for i := range arenas {
		arenas[i] = open(t, mem[page+i*(n+page):][:n:n])
	}
	return arenas
}

// A placement is a buffer's distance from the first guard page or, if negative,
// one less than minus its distance from the second.
type placement int

var placements = rapid.OneOf(rapid.Just[placement](0), rapid.Just[placement](-1),
	rapid.Map(rapid.IntRange(-margin, margin), func(n int) placement { return placement(n) }))

// A guarded buffer has canaries wherever it does not touch a guard page.
type guarded struct{ before, data, after []byte }

func (a arena) place(at placement, n int) guarded {
	start := int(at)
	if at < 0 {
		start += len(a) - n + 1
	}
	end := start + n
	g := guarded{a[max(start-margin, 0):start], a[start:end], a[end:min(end+margin, len(a))]}
	copy(g.before, canaries)
	copy(g.after, canaries)
	return g
}

func (g guarded) intact() bool {
	return bytes.HasPrefix(canaries, g.before) && bytes.HasPrefix(canaries, g.after)
}

// checkGuarded is rapid.Check with faults turned into failures that it can shrink.
func checkGuarded(t *testing.T, property func(*rapid.T)) {
	rapid.Check(t, func(t *rapid.T) {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		property(t)
	})
}
