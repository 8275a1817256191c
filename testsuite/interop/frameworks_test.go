//go:build interop && linux

package interop

import (
	"regexp"
	"slices"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
)

// observer runs the program in argv[1] unchanged. It then prints the backend and size of DDP's group,
// a digest of all the inputs that the model got, and a digest of its weights after every step.
const observer = `
import hashlib, runpy, sys, torch, torch.distributed as dist
from torch.optim.optimizer import register_optimizer_step_post_hook

groups, inputs, weights = set(), hashlib.sha256(), hashlib.sha256()

def before_forward(module, arguments):
    if isinstance(module, torch.nn.parallel.DistributedDataParallel):
        groups.add(f"{dist.get_backend(module.process_group)} of {module.process_group.size()}")
    if isinstance(module, torch.nn.Linear):
        inputs.update(arguments[0].numpy().tobytes())

def after_step(optimizer, *_):
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            weights.update(parameter.detach().numpy().tobytes())

torch.nn.modules.module.register_module_forward_pre_hook(before_forward)
register_optimizer_step_post_hook(after_step)
runpy.run_path(sys.argv[1], run_name="__main__")
print(f"groups {sorted(groups)}, inputs {inputs.hexdigest()}, weights {weights.hexdigest()}\n", end="")
`

var observation = regexp.MustCompile(`groups \['goccl of 2'\], inputs (\w+), weights (\w+)`)

// wantTrainingTogether checks that 2 ranks have fitted the line over goccl. Each alone would fit it too,
// so they must also have had the same weights at every step, although their data differed.
func wantTrainingTogether(t *testing.T, out string) {
	t.Helper()
	wantLines(t, out, fitted, 0, 1)
	ranks := observation.FindAllStringSubmatch(out, -1)
	if len(ranks) != 2 {
		t.Fatalf("want 2 ranks whose DDP used goccl in:\n%s", out)
	}
	if ranks[0][1] == ranks[1][1] || ranks[0][2] != ranks[1][2] {
		t.Errorf("want different inputs and equal weights in:\n%s", out)
	}
}

func TestFrameworks(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"accelerated", "hf_trainer", "lightning_trainer"} {
		train := func(t *testing.T, launcher ...string) {
			t.Parallel()
			offline := []string{"HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1"}
			program := []string{pythonProgram(t, "python"), "-c", observer, example(t, name)}
			words := withPackage(t, slices.Concat(offline, launcher, program)...)
			wantTrainingTogether(t, output(start(t, hosts.New(t, hosts.Spec{})[0], words...)))
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Run("torchrun", func(t *testing.T) { train(t, torchrun(t), "--nproc-per-node=2", "--no-python") })
			eachMPI(t, func(t *testing.T, m mpi) { train(t, m.command(t, "-n", "2")...) })
		})
	}
}

// placed prints the result of an all-reduce, and where torchrun's variables say that the rank is.
const placed = `
import os, torch, torch.distributed as dist
dist.init_process_group("goccl", "goccl://")
total = torch.ones(1)
dist.all_reduce(total)
place = "{LOCAL_RANK} of {LOCAL_WORLD_SIZE} on node {GROUP_RANK} of {GROUP_WORLD_SIZE}, with {MASTER_ADDR}".format(**os.environ)
print(f"rank {os.environ['RANK']} has {total.item()} as {place}\n", end="")
dist.destroy_process_group()
`

func TestGocclInitMethodOnTwoHosts(t *testing.T) {
	t.Parallel()
	m, h := mpis[0], hosts.Alike(t, 2, hosts.Spec{})
	options := m.remote(writeAgent(t, h))
	for _, name := range []string{"GOCCL_TOKEN", "GOCCL_COMM_ID", "GOCCL_CONNECT_TIMEOUT", "PYTHONPATH"} {
		options = append(options, m.export(name)...)
	}
	options = append(options, "-n", "3", pythonProgram(t, "python"), "-c", placed)
	words := withPackage(t, slices.Concat([]string{token, "GOCCL_COMM_ID=host0:7000"}, m.command(t, options...))...)
	out := output(start(t, h[0], words...))
	wantLines(t, out, "has 3.0 as 0 of 2 on node 0 of 2, with host0", 0)
	wantLines(t, out, "has 3.0 as 1 of 2 on node 0 of 2, with host0", 1)
	wantLines(t, out, "has 3.0 as 0 of 1 on node 1 of 2, with host0", 2)
}
