package manual

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/goccl/goccl/gen/internal/spec"
)

func backends(p *page, s *spec.Spec) {
	p.block("# Devices and backends")
	p.block("A backend is the library that runs collectives on one kind of device. If a program names no device, goccl uses",
		"the first accelerator in this table that is present. `goccl backend [DEVICE]` shows what it finds on this machine.",
		"[Backends](../backends.md) says how to use them, and how far each has been tested.")
	p.table("Device", "Hardware", "Detected by", "Default backend")
	for _, d := range s.Devices {
		detected := code(d.Nodes...)
		if len(d.Nodes) == 0 {
			detected = "always present"
		}
		if d.PCIVendor != "" {
			detected += " with PCI vendor " + d.PCIVendor
		}
		p.row(names(d.Member), d.Description, detected, code(d.Backend.Name))
	}
	p.block("## Backends")
	p.table("Backend", "Device", "What it is", "Libraries", "Also looked for in")
	for _, b := range s.Backends() {
		p.row(names(b.Member), code(b.Device.Name), b.Description, cmp.Or(code(b.Libraries...), "built in"), code(b.Directories...))
	}
	p.block("## What each backend lacks")
	p.block("A reduction with one of these ops or types fails with `unsupported`. Collectives that only move data take every type. A built-in backend lacks nothing.",
		"The last column says whether goccl can abort a call that is blocked in the library.")
	p.table("Backend", "Missing ops", "Missing types", "Also missing", "Can abort")
	for _, v := range s.Vendors {
		var ops, types []string
		for _, op := range s.Ops {
			if _, has := v.Ops[op.Name]; !has {
				ops = append(ops, op.Name)
			}
		}
		for _, t := range s.DTypes {
			if t.IsReal() && !v.Reducible(t) {
				types = append(types, t.Name)
			}
		}
		p.row(code(v.Name), code(ops...), code(types...), partialSupport(s, v), yesOrNo(v.Symbols["abort"] != ""))
	}
	p.block("## Runtimes")
	p.block("goccl loads the runtime to manage device memory and streams. The variables limit which devices a process sees.")
	p.table("Device", "Runtime", "Visibility variables")
	for _, d := range s.Accelerators() {
		v := spec.Find(s.Vendors, d.Backend.Name)
		p.row(code(d.Name), cmp.Or(code(v.Runtime.Libraries...), "the library of "+code(v.Name)), code(v.Visibility...))
	}
}

// partialSupport lists the types that a vendor lacks only with some ops, or only in older releases.
func partialSupport(s *spec.Spec, v spec.Vendor) string {
	var lacks []string
	for _, op := range s.Ops {
		if types := v.Excludes[op.Name]; len(types) > 0 {
			lacks = append(lacks, code(op.Name)+" of "+code(types...))
		}
	}
	for _, t := range s.DTypes {
		if since, limited := v.Since[t.Name]; limited {
			lacks = append(lacks, code(t.Name)+" before "+release(since))
		}
	}
	return strings.Join(lacks, "; ")
}

// release spells out a number that a vendor's version function reports.
func release(number int) string {
	scale := 10000
	if number < scale {
		scale = 1000
	}
	return fmt.Sprintf("%d.%d.%d", number/scale, number%scale/100, number%100)
}

func errorCodes(p *page, s *spec.Spec) {
	p.block("# Error codes")
	p.block("Every error wraps an `errcode.Code`. Test for one with `errors.Is(err, errcode.Timeout)`, or get it with",
		"`errors.As`. Numbers never change, and those below 100 are NCCL's.")
	p.table("Number", "Name", "In Go", "Meaning", "What to try", "Retry")
	for _, e := range s.Errors {
		p.row(fmt.Sprint(e.Number), names(e.Member), code(e.GoName), e.Description, e.Hint, code(e.Retry))
	}
	p.block("## Retrying")
	p.block("`Code.Retry` returns one of these.")
	p.members("Retry", s.Retries)
}

func types(p *page, s *spec.Spec) {
	p.block("# Element types and reductions")
	p.block("Reductions take these types, and calls that only move data also take [structs and arrays](../collectives.md#types) of them.",
		"The numbers are those of the C interface.")
	p.table("Number", "Type", "In Go", "Bytes", "Meaning")
	for _, d := range s.DTypes {
		p.row(fmt.Sprint(d.Number), names(d.Member), code(d.Element), fmt.Sprint(d.Size), d.Description)
	}
	p.block("A reduction combines the ranks' elements with one of these ops.")
	p.table("Number", "Reduction", "In Go", "Kinds of type", "Meaning")
	for _, op := range s.Ops {
		p.row(fmt.Sprint(op.Number), names(op.Member), code(op.GoName), strings.Join(op.Kinds, ", "), op.Description)
	}
}

func tuning(p *page, s *spec.Spec) {
	p.block("# Methods, links and thresholds")
	p.block("This page lists the algorithms that goccl chooses from, and the numbers that are built into it.",
		"[Tuning](../tuning.md) says how to change its choices. A *measured* value comes from goccl's benchmarks. A *nominal*",
		"one is a vendor's rating, or a choice that no measurement backs. Values may change in any release.")
	p.block("## Methods")
	p.block("A method is a collective with one of its algorithms. Buffer lengths are in elements, for a call of `count` on `n` ranks.")
	p.table("Collective", "Meaning", "Length of `src`", "Length of `dst`", "Algorithms")
	for _, c := range s.Collectives {
		p.row(names(c.Member), c.Description, bufferLength(c.Src), bufferLength(c.Dst), strings.Join(c.By, ", "))
	}
	p.block("`GOCCL_ALGO` takes these names.")
	p.members("Algorithm", s.Algorithms)
	p.block("A protocol is the way in which a message and its ready flag lie in shared memory. `GOCCL_PROTO` takes these names.")
	p.members("Protocol", s.Protocols)
	p.block("A CPU tier is the instruction set that reductions and copies use. goccl takes the last one that the CPU has.")
	p.members("CPU tier", s.Tiers)
	p.block("## Links")
	p.block("goccl estimates an algorithm's time from these figures. Its own transports are `shm` and `tcp`; the other links",
		"describe the hardware in a topology. A chunk is the usual limit on the size of one message.")
	p.table("Link", "Meaning", "Latency", "Bandwidth", "Chunk")
	for _, l := range s.Links {
		p.row(names(l.Member), l.Description, quantity(l.Latency, "nanoseconds"), quantity(l.Bandwidth, "bytes per second"), quantity(l.Chunk, "bytes"))
	}
	p.block("## Protocol by size")
	p.block("Unless a parameter says otherwise, a call's size and its link decide its protocol.")
	p.table("Link", "Protocol", "From (bytes)", "To (bytes)", "Origin")
	for _, l := range s.Links {
		for _, r := range l.Ranges {
			last := "any"
			if r.Below != 0 {
				last = fmt.Sprint(r.Below - 1)
			}
			p.row(code(l.Name), code(r.Protocol), fmt.Sprint(r.From), last, r.Origin)
		}
	}
	p.block("## Thresholds")
	p.block("A threshold is a size, count or time that is compiled into goccl. Ranks may run different builds, but init fails",
		"if those differ in a threshold that must agree, or in the figures of the `shm` or `tcp` link.")
	p.table("Threshold", "Value", "Must agree", "Meaning")
	for _, t := range s.Thresholds {
		p.row(code(t.Name), quantity(t.Quantity, t.Unit), yesOrNo(t.MustAgree), t.Description)
	}
}

func yesOrNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

func bufferLength(b spec.Buffer) string {
	text := map[string]string{"one": "`count`", "per-rank": "`n` × `count`"}[b.Blocks]
	if b.Elsewhere != b.Blocks {
		text += " on the root"
	}
	return text
}

// quantity formats a value in its unit, with its origin.
func quantity(f spec.Quantity, unit string) string {
	text := fmt.Sprint(f.Value, " ", unit)
	switch {
	case unit == "nanoseconds":
		text = time.Duration(f.Value).String()
	case unit == "bytes per second":
		text = fmt.Sprintf("%g GB/s", float64(f.Value)/1e9)
	case unit == "bytes" && f.Value%(1<<20) == 0:
		text = fmt.Sprint(f.Value>>20, " MiB")
	case unit == "bytes" && f.Value%(1<<10) == 0:
		text = fmt.Sprint(f.Value>>10, " KiB")
	}
	return text + " (" + f.Origin + ")"
}
