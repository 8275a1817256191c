//go:build interop && linux

package interop

import (
	"fmt"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
)

func torchrun(t *testing.T) string { return pythonProgram(t, "torchrun") }

func TestTorchrun(t *testing.T) {
	t.Parallel()
	h, torchrun := hosts.New(t, hosts.Spec{})[0], torchrun(t)
	ranks := start(t, h, torchrun, "--nproc-per-node=3", "--no-python", rank)
	table := start(t, h, bench(torchrun, "--standalone", "--nproc-per-node=2", "--no-python")...)
	wantRanks(t, output(ranks), 0, 0, 0)
	wantBench(t, output(table), 2)
}

func TestTorchrunOnTwoHosts(t *testing.T) {
	t.Parallel()
	torchrun := torchrun(t)
	t.Run("static", func(t *testing.T) {
		var agents []*process
		for i, h := range hosts.Alike(t, 2, hosts.Spec{Docker: true}) {
			agents = append(agents, start(t, h, token, torchrun, "--nnodes=2", fmt.Sprint("--node-rank=", i), "--master-addr=host0",
				"--nproc-per-node=2", "--no-python", rank))
		}
		wantRanks(t, output(agents...), 0, 0, 1, 1)
	})
	t.Run("c10d", func(t *testing.T) {
		var agents []*process
		for _, h := range hosts.Alike(t, 2, hosts.Spec{}) {
			agents = append(agents, start(t, h, bench(token, torchrun, "--nnodes=2", "--rdzv-backend=c10d", "--rdzv-endpoint=host1:29400", "--rdzv-id=7",
				"--nproc-per-node=2", "--no-python")...))
		}
		wantBench(t, output(agents...), 4)
	})
}
