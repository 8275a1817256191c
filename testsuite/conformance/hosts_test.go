//go:build linux

package conformance

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
)

// Both layouts have hosts of 1, 2 and 3 ranks.
const (
	contiguous  = "abbccc"
	interleaved = "cbcacb"
)

// realJobs returns a suite for ranks in separate network namespaces, placed as in layout. Each
// algorithm also gets messages that are large enough to be spread over a link's sockets.
func realJobs(layout string, sockets int) func(int) []job {
	return func(n int) (jobs []job) {
		d := newGenerator()
		rows := append(d.product(layout), d.fill(row{hosts: layout, deterministic: true}, odd, segmented))
		for _, a := range algorithms()[1:] {
			rows = append(rows, d.fill(row{hosts: layout, algorithm: a}, direct))
		}
		for _, r := range rows {
			j := r.job().with(fmt.Sprint("GOCCL_SOCKETS_PER_PEER=", sockets))
			j.real = true
			jobs = append(jobs, j)
		}
		return sampleIfShort(jobs, n)
	}
}

func TestTableAcrossHosts(t *testing.T) {
	on := hosts.Alike(t, 3, hosts.Spec{})
	for suite, layout := range map[string]string{"contiguous": contiguous, "interleaved": interleaved} {
		t.Run(suite, func(t *testing.T) {
			var starters []starter
			for _, letter := range layout {
				starters = append(starters, on[letter-'a'].Command)
			}
			runProcesses(t, suite, starters, "GOCCL_COMM_ID="+on[layout[0]-'a'].Address(7000), "GOCCL_TOKEN="+rand.Text())
		})
	}
}
