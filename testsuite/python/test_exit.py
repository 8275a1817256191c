"""Whole interpreters: what importing costs, and how they end."""

import importlib.metadata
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
