//go:build interop && linux

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
)

// runOnHosts starts a job of n ranks on each of count new hosts. prefix is the variables and the goccl command, and
// rest is the flags and the program.
func runOnHosts(t *testing.T, count, n int, prefix []string, rest ...string) []*process {
	t.Helper()
	var parts []*process
	for i, h := range hosts.Alike(t, count, hosts.Spec{}) {
		run := []string{"run", "-n", fmt.Sprint(n)}
		if count > 1 {
			run = append(run, fmt.Sprint("--nnodes=", count), fmt.Sprint("--node-rank=", i), "--rendezvous=host0:7000")
		}
		parts = append(parts, start(t, h, slices.Concat([]string{token, "OMP_NUM_THREADS=1"}, prefix, run, rest)...))
	}
	return parts
}

// onOneHostAndTwo runs test for a job of two ranks in each of its two placements.
func onOneHostAndTwo(t *testing.T, test func(t *testing.T, count, n int)) {
	t.Run("one host", func(t *testing.T) { test(t, 1, 2) })
	t.Run("two hosts", func(t *testing.T) { test(t, 2, 1) })
}

func TestRunServesEveryCallOfPyTorchsStore(t *testing.T) {
	t.Parallel()
	script := inRepository(t, "testsuite/interop/testdata/store_client.py")
	out := output(runOnHosts(t, 1, 1, []string{goccl}, pythonProgram(t, "python"), script)...)
	if !strings.Contains(out, "results agree") {
		t.Errorf("the script did not finish:\n%s", out)
	}
}

// glooDDP knows nothing of goccl.
const glooDDP = `
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
model(torch.tensor([[2.0 * dist.get_rank()]])).sum().backward()
print(f"rank {os.environ['RANK']} has {model.module.weight.grad.item()}\n", end="")
dist.barrier()
dist.destroy_process_group()
`

func TestRunStartsAGlooProgram(t *testing.T) {
	t.Parallel()
	onOneHostAndTwo(t, func(t *testing.T, count, n int) {
		parts := runOnHosts(t, count, n, []string{goccl}, pythonProgram(t, "python"), "-c", glooDDP)
		wantLines(t, output(parts...), "has 1.0", 0, 1)
	})
}

func TestRunLeavesTheStoreAtTheUsersAddress(t *testing.T) {
	t.Parallel()
	parts := runOnHosts(t, 2, 1, []string{"MASTER_ADDR=host0", "MASTER_PORT=7001", goccl}, pythonProgram(t, "python"), "-c", glooDDP)
	wantLines(t, output(parts...), "has 1.0", 0, 1)
}

func TestRunStartsTheDDPExample(t *testing.T) {
	t.Parallel()
	onOneHostAndTwo(t, func(t *testing.T, count, n int) {
		parts := runOnHosts(t, count, n, withPackage(t, goccl), pythonProgram(t, "python"), example(t, "ddp"))
		wantLines(t, output(parts...), fitted, 0, 1)
	})
}

// replacedRank kills rank argv[1] once it has set a key. Its replacement hands that key's value to the survivor.
const replacedRank = `
import os, signal, sys, torch.distributed as dist
store, rank, _ = next(dist.rendezvous("env://"))
if os.environ["GOCCL_RESTART_COUNT"] == "1":
    store.set("after", store.get("before"))
elif rank == int(sys.argv[1]):
    store.get("survivor")
    store.set("before", "the old key")
    store.get("before")
    os.kill(os.getpid(), signal.SIGKILL)
else:
    store.set("survivor", "connected")
print(f"rank {rank} has {store.get('after').decode()}\n", end="")
store.set(f"done {rank}", "")
store.wait(["done 0", "done 1"])
`

func TestRunKeepsTheStoreForAReplacement(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"0", "1"} {
		t.Run("rank "+victim, func(t *testing.T) {
			onOneHostAndTwo(t, func(t *testing.T, count, n int) {
				parts := runOnHosts(t, count, n, []string{goccl}, "--max-restarts=1", pythonProgram(t, "python"), "-c", replacedRank, victim)
				wantLines(t, output(parts...), "has the old key", 0, 1)
			})
		})
	}
}

// lateRank has rank 1 make its first connection well after rank 0 has set a key and ended.
const lateRank = `
import os, time, torch.distributed as dist
if os.environ["RANK"] == "1":
    time.sleep(3)
store, rank, _ = next(dist.rendezvous("env://"))
if rank == 0:
    store.set("key", "the key")
print(f"rank {rank} has {store.get('key').decode()}\n", end="")
`

func TestRunKeepsTheStoreAfterTheFirstHostsRanksEnd(t *testing.T) {
	t.Parallel()
	parts := runOnHosts(t, 2, 1, []string{goccl}, pythonProgram(t, "python"), "-c", lateRank)
	wantLines(t, output(parts...), "has the key", 0, 1)
}
