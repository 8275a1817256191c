"""Whole interpreters: what importing costs, and how they end."""

import importlib.metadata
import os
import secrets
import signal
import subprocess
import sys

import pytest

import goccl


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=100)


def test_the_package_needs_neither_torch_nor_numpy():
    program = "import sys, goccl; goccl.init().barrier(); print([m for m in ('torch', 'numpy') if m in sys.modules])"
    assert python(program).stdout == "[]\n"
    assert importlib.metadata.version("goccl") == goccl.__version__


BUSY = """
import goccl, threading
a, b = goccl.init_all(2)
c, d = goccl.init_all(2)
for _ in range(20):
    for comm in (a, b):
        comm.start(lambda g: g.all_reduce(bytearray(1 << 21))).add_done_callback(lambda _: sum(range(1000)))
for comm in (a, b, d):
    comm.start(lambda g: g.recv(bytearray(1), 1))
threading.Thread(target=c.barrier, daemon=True).start()
"""


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("raise SystemExit(3)", 3)])
def test_exit_with_calls_in_progress(ending, status):
    for _ in range(8):
        done = python(BUSY + ending)
        assert (done.returncode, done.stdout, done.stderr) == (status, "", "")


def test_torch_loads_go_late_and_ends_by_ctrl_c():
    program = """
import os, signal, threading, torch, torch.distributed as dist
signal.signal(signal.SIGINT, signal.default_int_handler)
assert "libgoccl" not in open("/proc/self/maps").read()
dist.init_process_group("goccl", store=dist.HashStore(), rank=0, world_size=1)
torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))(torch.ones(1)).backward()
dist.group.WORLD.recv([torch.ones(1)], 0, 1).get_future()
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
dist.group.WORLD.recv([torch.ones(1)], 0, 2).wait()
"""
    done = python(program)
    assert done.returncode == -signal.SIGINT and done.stderr.endswith("KeyboardInterrupt\n"), done.stderr


def on_two_ranks(program, *arguments):
    """Return each rank's exit status, sorted lines of output, and errors."""
    env = {**os.environ, "GOCCL_SIZE": "2", "GOCCL_JOB_ID": secrets.token_hex()}
    command, pipes = [sys.executable, "-c", program, *arguments], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    ranks = [subprocess.Popen(command, env={**env, "GOCCL_RANK": str(rank)}, text=True, **pipes) for rank in range(2)]
    try:
        outputs = [rank.communicate(timeout=100) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    return [(rank.returncode, sorted(out.splitlines()), err) for rank, (out, err) in zip(ranks, outputs, strict=True)]


# The program between these two parts defines calls(), which then runs from every kind of exit hook.
EARLY_HOOKS = """
import atexit, os, sys, threading, time, weakref

rank = int(os.environ["GOCCL_RANK"])

def hook(name):
    time.sleep(0.15 * rank)  # rank 0 waits long enough to check for signals
    calls()
    print(name, flush=True)

class Hook:
    def __del__(self):
        hook("__del__")

early = Hook()
atexit.register(hook, "early atexit")
weakref.finalize(early, hook, "finalize")
"""
LATE_HOOKS = """
atexit.register(hook, "late atexit")
late = Hook()
late.cycle = late
"""
HOOKS_RAN = [(0, ["__del__", "__del__", "early atexit", "finalize", "late atexit"], "")] * 2

ARRAY_CALLS = """
import goccl
comm = goccl.init()
memory = comm.alloc(1)

def calls():
    comm.barrier()
    memory[0] = 1
    comm.start(lambda g: g.all_reduce(memory)).wait()
    assert memory[0] == 2
    if not sys.is_finalizing():
        called = threading.Event()
        comm.start(lambda g: g.barrier()).add_done_callback(lambda _: called.set())
        assert called.wait(20)
"""


@pytest.mark.parametrize("before_exit", ["", "calls()"])
def test_exit_hooks_may_call_a_communicator(before_exit):
    assert on_two_ranks(EARLY_HOOKS + ARRAY_CALLS + LATE_HOOKS + before_exit) == HOOKS_RAN


TORCH_CALLS = """
import torch, torch.distributed as dist
dist.init_process_group("goccl", "file://" + sys.argv[1], rank=rank, world_size=2)

def calls():
    dist.barrier()
    dist.all_reduce(total := torch.ones(1), async_op=True).wait()
    dist.all_reduce(total, async_op=True).get_future().wait()
    (dist.recv if rank else dist.send)(total, 1 - rank)
    assert total.item() == 4

calls()
"""


def test_exit_hooks_may_call_a_process_group(tmp_path):
    assert on_two_ranks(EARLY_HOOKS + TORCH_CALLS + LATE_HOOKS, tmp_path / "store") == HOOKS_RAN


def test_a_finalizer_may_use_what_is_collected_with_it():
    program = """
import gc, goccl

class Trainer:
    def __del__(self):
        self.memory[0] = 1
        self.comm.all_reduce(self.memory)
        print(self.memory[0])

comm = goccl.init()
memory = comm.alloc(1)
trainer = Trainer()
trainer.comm, trainer.memory, trainer.cycle = comm, memory, trainer
del comm, memory, trainer
gc.collect()
"""
    assert on_two_ranks(program) == [(0, ["2"], "")] * 2


def test_exit_closes_a_communicator():
    program = """
import goccl
comm = goccl.init()
try:
    comm.barrier() if comm.rank else None
except goccl.Error as error:
    print("closed" in str(error))
"""
    assert on_two_ranks(program) == [(0, [], ""), (0, ["True"], "")]
