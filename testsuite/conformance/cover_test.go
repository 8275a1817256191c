//go:build linux

package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func TestTableCoversTheProduct(t *testing.T) {
	seen := map[string]bool{}
	see := func(parts ...any) { seen[fmt.Sprintln(parts...)] = true }
	want := func(parts ...any) {
		t.Helper()
		if key := fmt.Sprintln(parts...); !seen[key] {
			t.Error("the table lacks", key)
		}
	}
	for n, rows := range table() {
		for _, r := range rows {
			for _, k := range r.calls {
				if k.Count == 0 {
					continue
				}
				see(k.Form, r.algorithm, r.protocol, n)
				see(k.Form, r.algorithm, "in place", k.InPlace, "several hosts", strings.Contains(r.hosts, "b"))
				see(k.Form, r.algorithm, r.hosts)
				see(k.Form, "alloc", k.Alloc, n)
				if n > 1 {
					see(k.Form, k.Type, k.Op, k.Struct)
				}
				if k.Form == (oracle.Form{Collective: tuning.AllReduce}) {
					see(k.Type, k.Op, "in place", k.InPlace, r.protocol, n)
				}
			}
		}
	}

	for _, f := range oracle.Forms() {
		for _, k := range f.Calls() {
			want(f, k.Type, k.Op, k.Struct)
		}
		for _, a := range f.Collective.Algorithms() {
			for _, inPlace := range []bool{false, true} {
				want(f, a, "in place", inPlace, "several hosts", false)
				want(f, a, "in place", inPlace, "several hosts", true)
			}
		}
		for n := 1; n <= maxRanks; n++ {
			want(f, "alloc", true, n)
			for _, p := range ranks.Protocols() {
				want(f, "", p, n)
				for _, a := range f.Collective.Algorithms() {
					want(f, a, p, n)
				}
			}
			for _, hosts := range layouts(n) {
				if (row{algorithm: tuning.Hierarchy.String()}).has(f.Collective) {
					want(f, tuning.Hierarchy, hosts)
				}
			}
		}
	}
	for n := 1; n <= maxRanks; n++ {
		for _, p := range ranks.Protocols() {
			for _, k := range (oracle.Form{Collective: tuning.AllReduce}).Calls() {
				want(k.Type, k.Op, "in place", false, p, n)
				want(k.Type, k.Op, "in place", true, p, n)
			}
		}
	}
}
