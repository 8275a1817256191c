"""Times the recovery of DDP from the loss of its last rank, in four ways. `make bench-recovery` runs it.

Both times count from the kill: until the survivors have finished a step, and until all ranks have finished one together.
The second includes the start of a new Python process. torchrun gets its best case, a checkpoint of the step before the kill.
"""

import argparse
import itertools
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler

import goccl.torch

FATAL_STEP = 20
BATCH = 8
WAYS = {
    "elastic": "goccl.torch.Elastic",
    "goccl": "goccl, reconfigure",
    "gloo": "Gloo, reconfigure",
    "torchrun": "Gloo, torchrun's restart",
}


class Trainer:
    """One rank's model and data. It records the times in files, by the host's monotonic clock."""

    def __init__(self, options):
        self.folder = options.folder
        self.rank = int(os.environ["RANK"])
        self.size = int(os.environ["WORLD_SIZE"])
        self.is_restarted = (self.folder / "killed").exists()
        layer = nn.TransformerEncoderLayer(options.width, 4, 4 * options.width, batch_first=True)
        self.module = nn.TransformerEncoder(layer, options.layers)
        self.optimizer = torch.optim.AdamW(self.module.parameters())
        self.data = torch.randn(100 * self.size * BATCH, 16, options.width)

    def take_step(self, model, step, batch=None):
        """Report whether the benchmark is over, which all ranks do in the same step."""
        if step == FATAL_STEP and self.rank == self.size - 1 and not self.is_restarted:
            self._record("killed")
            os.kill(os.getpid(), signal.SIGKILL)
        self.optimizer.zero_grad()
        model(self.data[:BATCH] if batch is None else batch).square().mean().backward()
        self.optimizer.step()
        if step < FATAL_STEP:
            return False
        if self.rank < self.size - 1:
            self._record(f"survivor-{self.rank}")
        is_over = dist.get_world_size() == self.size and (step > FATAL_STEP or self.is_restarted)
        if is_over:
            self._record(f"all-{self.rank}")
        return is_over

    def _record(self, event):
        now = time.monotonic()
        if not (self.folder / event).exists():
            (self.folder / event).write_text(repr(now))


def with_elastic(trainer):
    dist.init_process_group("goccl")
    model = DDP(trainer.module, init_sync=False)
    loader = DataLoader(trainer.data, BATCH, sampler=DistributedSampler(trainer.data))
    for step, batch in goccl.torch.Elastic(model, loader, trainer.optimizer, epochs=sys.maxsize):
        if trainer.take_step(model, step, batch):
            break


def with_reconfigure(trainer, backend):
    """The survivors know which rank will die, so unlike Elastic they need not agree on that."""
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), timeout=timedelta(seconds=60))
    dist.init_process_group(backend, store=store, rank=trainer.rank, world_size=trainer.size, enable_reconfigure=True)

    def regroup(uuid, size):
        store.set(f"handle/{uuid}/{trainer.rank}", dist._get_reconfigure_handle())
        handles = [store.get(f"handle/{uuid}/{rank}").decode() for rank in range(size)]
        dist._reconfigure(uuid, handles).wait()
        return DDP(trainer.module, init_sync=size == trainer.size)

    def take_replacement_in(step):
        model = regroup(3, trainer.size)
        state = [step, trainer.optimizer.state_dict()]
        dist.broadcast_object_list(state, 0)
        if trainer.is_restarted:
            trainer.optimizer.load_state_dict(state[1])
        trainer.take_step(model, state[0])

    if trainer.is_restarted:
        take_replacement_in(None)
        return
    model = regroup(1, trainer.size)
    try:
        for step in range(FATAL_STEP + 1):
            trainer.take_step(model, step)
    except RuntimeError:
        dist.group.WORLD.abort()  # With Gloo, a survivor may be waiting for this rank, and not for the dead one.
    model._remove_autograd_hooks()
    model = regroup(2, trainer.size - 1)
    for step in itertools.count(FATAL_STEP):
        trainer.take_step(model, step)
        has_asked = torch.tensor(trainer.rank == 0 and store.check([f"handle/3/{trainer.size - 1}"]))
        dist.broadcast(has_asked, 0)
        if has_asked:
            model._remove_autograd_hooks()
            take_replacement_in(step + 1)
            return


def with_restart(trainer):
    # torchrun's store keeps the addresses of the first attempt, which Gloo must not read again.
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    attempt = dist.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
    dist.init_process_group("gloo", store=attempt, rank=trainer.rank, world_size=trainer.size)
    checkpoint = trainer.folder / "checkpoint"
    if trainer.is_restarted:
        module_state, optimizer_state = torch.load(checkpoint)
        trainer.module.load_state_dict(module_state)
        trainer.optimizer.load_state_dict(optimizer_state)
    model = DDP(trainer.module)
    if not trainer.is_restarted:
        for step in range(FATAL_STEP):
            trainer.take_step(model, step)
        if trainer.rank == 0:
            torch.save([trainer.module.state_dict(), trainer.optimizer.state_dict()], checkpoint)
        dist.barrier()
    trainer.take_step(model, FATAL_STEP)


def run_rank(options):
    trainer = Trainer(options)
    if options.way == "elastic":
        with_elastic(trainer)
    elif options.way == "torchrun":
        with_restart(trainer)
    else:
        with_reconfigure(trainer, options.way)
    dist.barrier()
    dist.destroy_process_group()


def measure(options, way):
    """Run one job, and return its two times in seconds."""
    if way == "torchrun":
        launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", "--max-restarts=1"]
        launcher += [f"--nproc-per-node={options.ranks}"]
    else:
        launcher = [options.goccl, "run", "-n", str(options.ranks), "--max-restarts", "1", "--", sys.executable]
    with tempfile.TemporaryDirectory() as folder:
        program = [__file__, f"--way={way}", f"--folder={folder}", f"--width={options.width}", f"--layers={options.layers}"]
        env = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        job = subprocess.run(launcher + program, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if job.returncode != 0:
            sys.exit(f"{WAYS[way]} has failed:\n{job.stdout}")

        def last(pattern):
            return max(float(path.read_text()) for path in Path(folder).glob(pattern))

        return last("survivor-*") - last("killed"), last("all-*") - last("killed")


def compare(options):
    ways = [way for way in options.only if hasattr(dist, "_reconfigure") or way not in ("goccl", "gloo")]
    times = {way: [] for way in ways}
    for _ in range(options.rounds):
        for way in ways:
            times[way].append(measure(options, way))
    print(f"PyTorch {torch.__version__}, {options.ranks} ranks, {options.layers} transformer layers of width {options.width}")
    print(f"Milliseconds from the kill to the end of a step; the median of {options.rounds} rounds, and their range\n")
    print("| | Survivors | All ranks |\n|---|---|---|")
    for way in ways:
        columns = [[1000 * seconds for seconds in column] for column in zip(*times[way], strict=True)]
        cells = [f"{statistics.median(column):.0f} ({min(column):.0f} to {max(column):.0f})" for column in columns]
        print(f"| {WAYS[way]} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--goccl", default="goccl", help="the path of the goccl command")
    parser.add_argument("--ranks", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--way", choices=WAYS, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.way is None:
        compare(options)
    else:
        run_rank(options)


if __name__ == "__main__":
    main()
