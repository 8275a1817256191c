//go:build linux

// Package conformance checks every collective against the oracle, with ranks in
// one process and in many. The table and the random program know nothing of how
// ranks are made.
package conformance

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// A job is what some ranks do with one communicator.
type job struct {
	name string
	// hosts has a letter for each rank, which names its host.
	hosts string
	// real says that those hosts are network namespaces, and are not simulated with GOCCL_HOST_ID.
	real     bool
	settings []string
	run      func(context.Context, *ccl.Comm) error
}

// A row of the table is a sequence of calls under one set of parameters.
type row struct {
	hosts string
	// An empty algorithm or protocol is left to the runtime.
	algorithm, protocol string
	deterministic       bool
	calls               []oracle.Call
}

const (
	maxRanks = 9
	// A row that forces a protocol has this much buffer for each peer, which
	// divides a block of longBlock bytes into several segments.
	bufferPerPeer = 32 << 10
	longBlock     = 3100
)

func (r row) job() job {
	settings := []string{"GOCCL_ALGO=" + r.algorithm, "GOCCL_PROTO=" + r.protocol, fmt.Sprint("GOCCL_DETERMINISTIC=", r.deterministic)}
	if r.protocol != "" {
		settings = append(settings, fmt.Sprint("GOCCL_BUFFSIZE=", bufferPerPeer*max(len(r.hosts)-1, 1)))
	}
	name := fmt.Sprintf("%s,algo=%s,proto=%s", r.hosts, r.algorithm, r.protocol)
	if r.deterministic {
		name += ",deterministic"
	}
	// Nothing separates the calls, so fast ranks run ahead into the next one.
	return job{name: name, hosts: r.hosts, settings: settings, run: func(ctx context.Context, c *ccl.Comm) error {
		for _, call := range r.calls {
			if err := call.Run(ctx, c); err != nil {
				return err
			}
		}
		return nil
	}}
}

// has reports whether the row's algorithm is one of the collective's.
func (r row) has(c tuning.Collective) bool {
	return r.algorithm == "" || slices.ContainsFunc(c.Algorithms(), func(a tuning.Algorithm) bool { return a.String() == r.algorithm })
}

// ordered reports whether the row promises a reduction in rank order that rounds once.
func (r row) ordered(t dtype.Type) bool {
	if r.algorithm == "" {
		return r.deterministic || t.Size() <= 2 && strings.Trim(r.hosts, "a") == ""
	}
	return r.algorithm == tuning.OneShot.String() || r.algorithm == tuning.TwoShot.String()
}

// layouts spreads n ranks over several hosts: in runs of 1, 2 and 3, of which the
// last may be shorter, interleaved, and with a lone rank first.
func layouts(n int) []string {
	var all []string
	for _, hosts := range []string{"abcdefghi", "aabbccdde", "aaabbbccc", "ababababa", "abbcbcccc"} {
		hosts = hosts[:n]
		if strings.Contains(hosts, "b") && !slices.Contains(all, hosts) {
			all = append(all, hosts)
		}
	}
	return all
}

// A generator fills rows with calls. For each form it goes through all types and ops
// in a shuffled order before it repeats any. It draws the other arguments at random.
type generator struct {
	random    *rand.Rand
	remaining map[oracle.Form][]oracle.Call
	covered   map[combination]bool // by a call that is not empty, on more than one rank
}

type combination struct {
	form     oracle.Form
	typ      dtype.Type
	op       dtype.Op
	isStruct bool
}

func newGenerator() *generator {
	return &generator{rand.New(rand.NewPCG(1, 1)), map[oracle.Form][]oracle.Call{}, map[combination]bool{}}
}

func (d *generator) nextCall(f oracle.Form) oracle.Call {
	calls := d.remaining[f]
	if len(calls) == 0 {
		calls = f.Calls()
		d.random.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	}
	d.remaining[f] = calls[1:]
	return calls[0]
}

// These are the classes of length that a call can have.
const (
	empty = iota
	single
	odd
	segmented
	direct // enough for Alloc memory to be used without a copy
)

// add completes the call and appends it to the row.
func (d *generator) add(r *row, call oracle.Call, length int) {
	n, size := len(r.hosts), call.Type.Size()
	long := longBlock * max(1, 6-n) // fewer ranks exchange larger chunks
	call.Count = []int{0, 1, 3 + 2*d.random.IntN(40), long/size + 1, int(tuning.DirectFrom.Value())/n/size + 3}[length]
	if c := call.Collective; length >= segmented && (c == tuning.AllReduce || c == tuning.Reduce || c == tuning.Broadcast || call.Scans()) {
		call.Count = call.Count*n + 1 // one block, which algorithms partition into n chunks
	}
	call.Root, call.Seed = d.random.IntN(n), d.random.IntN(1<<20)
	call.Alloc = length == direct || d.random.IntN(32) == 0
	call.Ordered = r.ordered(call.Type)
	r.calls = append(r.calls, call)
	if n > 1 && length != empty {
		d.covered[combination{call.Form, call.Type, call.Op, call.Struct}] = true
	}
}

// uncovered returns a row with each form's types and ops that no row has covered yet.
func (d *generator) uncovered() row {
	r := row{hosts: "aa"}
	for _, f := range oracle.Forms() {
		for _, call := range f.Calls() {
			if !d.covered[combination{f, call.Type, call.Op, call.Struct}] {
				d.add(&r, call, odd)
			}
		}
	}
	return r
}

// fill gives the row every form that has its algorithm, at each length.
func (d *generator) fill(r row, lengths ...int) row {
	for _, f := range oracle.Forms() {
		if !r.has(f.Collective) {
			continue
		}
		inPlace := d.random.IntN(2) == 0
		for _, length := range lengths {
			call := d.nextCall(f)
			call.InPlace, inPlace = inPlace, !inPlace
			d.add(&r, call, length)
		}
	}
	return r
}

// distributeAllReduce adds an all-reduce of every type and op, in place and out of place, each to a random row whose algorithm has one.
func (d *generator) distributeAllReduce(rows []row) {
	for _, call := range (oracle.Form{Collective: tuning.AllReduce}).Calls() {
		for _, call.InPlace = range []bool{false, true} {
			r := &rows[d.random.IntN(len(rows))]
			for !r.has(tuning.AllReduce) {
				r = &rows[d.random.IntN(len(rows))]
			}
			d.add(r, call, []int{odd, odd, odd, segmented}[d.random.IntN(4)])
		}
	}
}

// algorithms lists the algorithms by name, after "" for the runtime's own choice.
func algorithms() []string {
	all := []string{""}
	for _, a := range tuning.Algorithms() {
		all = append(all, a.String())
	}
	return all
}

// product returns a row that forces nothing, and one for each protocol and algorithm.
func (d *generator) product(hosts string) []row {
	rows := []row{d.fill(row{hosts: hosts}, empty, single, odd, segmented, direct)}
	for _, p := range ranks.Protocols() {
		first := len(rows)
		for _, a := range algorithms() {
			rows = append(rows, d.fill(row{hosts: hosts, algorithm: a, protocol: p.String()}, empty, single, odd, segmented))
		}
		d.distributeAllReduce(rows[first:])
	}
	return rows
}

// table returns the rows by rank count. The whole product is too large to run;
// TestTableCoversTheProduct says which parts of it are complete.
func table() map[int][]row {
	d, algorithms, protocols := newGenerator(), algorithms(), ranks.Protocols()
	anyProtocol := func() string { return protocols[d.random.IntN(len(protocols))].String() }

	all, turn := map[int][]row{}, 0
	for n := 1; n <= maxRanks; n++ {
		rows := d.product(strings.Repeat("a", n))
		for i, hosts := range layouts(n) {
			turn++
			rows = append(rows,
				d.fill(row{hosts: hosts, algorithm: tuning.Hierarchy.String(), protocol: anyProtocol()}, empty, single, odd, segmented),
				d.fill(row{hosts: hosts, algorithm: algorithms[turn%len(algorithms)], protocol: anyProtocol(), deterministic: turn%len(algorithms) == 0}, odd, segmented))
			if i == n%len(layouts(n)) {
				rows = append(rows, d.fill(row{hosts: hosts}, odd, segmented, direct))
			}
		}
		all[n] = rows
	}
	// Where a CPU has fewer protocols there are fewer rows, which may not cover every type and op.
	if r := d.uncovered(); len(r.calls) > 0 {
		all[2] = append(all[2], r)
	}
	return all
}
